package testdeploy

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/daybook/daybook/internal/localstack"
)

// Proxy is a TCP proxy in front of one of the stack's servers. A test injects latency or packet loss into it, to
// simulate a network fault for the programs that connect through it.
type Proxy struct {
	// Env is the environment variable, as NAME=VALUE, that makes a program connect through the proxy.
	Env string

	listenAddress, upstreamAddress string
	proxy                          *toxiproxy.Proxy
}

// StartPostgresProxy starts a proxy in front of the deployment's database.
func (d *Deployment) StartPostgresProxy() (*Proxy, error) {
	return d.startProxy(d.Stack.Postgres.Address, "DATABASE_URL="+d.URL())
}

// StartTemporalProxy starts a proxy in front of the deployment's Temporal server.
func (d *Deployment) StartTemporalProxy() (*Proxy, error) {
	return d.startProxy(d.Stack.Temporal.Address, "TEMPORAL_ADDRESS="+d.Stack.Temporal.Address)
}

// startProxy starts a proxy for the address upstream. directEnv is the environment variable for a direct connection.
func (d *Deployment) startProxy(upstream, directEnv string) (*Proxy, error) {
	port, err := localstack.FindFreePort()
	if err != nil {
		return nil, err
	}
	p := &Proxy{listenAddress: fmt.Sprintf("127.0.0.1:%d", port), upstreamAddress: upstream}
	p.Env = strings.Replace(directEnv, upstream, p.listenAddress, 1)
	d.closers = append(d.closers, func() { p.proxy.Stop() })
	return p, p.startListener()
}

// startListener starts the proxy. It retries while the address is in use, because a child process that is being started
// briefly holds a copy of each of this process's sockets, including a listener that has just been closed.
func (p *Proxy) startListener() (err error) {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(prometheus.NewRegistry()), zerolog.Nop())
	for range 200 {
		p.proxy = toxiproxy.NewProxy(server, p.listenAddress, p.listenAddress, p.upstreamAddress)
		if err = p.proxy.Start(); !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
		time.Sleep(50 * time.Millisecond)
	}
	return err
}

// addToxic adds a fault, which Toxiproxy calls a toxic, to the direction stream.
func (p *Proxy) addToxic(stream, toxic, attributes string) error {
	_, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": {%s}}`, toxic, stream, attributes)))
	return err
}

// AddLatency adds roundTrip to the duration of every round trip.
func (p *Proxy) AddLatency(roundTrip time.Duration) error {
	oneWayLatency := fmt.Sprintf(`"latency": %d`, roundTrip.Milliseconds()/2)
	return errors.Join(
		p.addToxic("upstream", "latency", oneWayLatency),
		p.addToxic("downstream", "latency", oneWayLatency),
	)
}

// DropResponses forwards requests, and silently drops the server's responses.
func (p *Proxy) DropResponses() error { return p.addToxic("downstream", "timeout", `"timeout": 0`) }

// DropAllTraffic simulates a network partition: it drops data in both directions, and no connection is closed or
// refused.
func (p *Proxy) DropAllTraffic() error {
	return errors.Join(p.addToxic("upstream", "timeout", `"timeout": 0`), p.DropResponses())
}

// ClearFaults closes the proxy's connections, and removes its faults so that new connections work normally.
func (p *Proxy) ClearFaults() error {
	p.proxy.Stop()
	return p.startListener()
}

package localstack

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports are the loopback ports that a stack's servers listen on. For a port that is 0, a free one is chosen.
type Ports struct {
	Postgres, Temporal, UI uint16
}

// checkAvailable returns an error if a port is in use or is specified twice. The server would fail to bind it anyway,
// but until then the readiness check could mistake the port's current listener for the stack's server.
func (p Ports) checkAvailable() error {
	for _, server := range []struct {
		name string
		port uint16
	}{{"PostgreSQL", p.Postgres}, {"Temporal", p.Temporal}, {"Temporal's web UI", p.UI}} {
		if server.port == 0 {
			continue
		}
		listener, err := listenOnLoopback(int(server.port))
		if err != nil {
			return fmt.Errorf("%s cannot listen on port %d: %w; stop the process that uses it, or choose another port",
				server.name, server.port, err)
		}
		defer func() { _ = listener.Close() }() // held until return, to detect a duplicate port
	}
	return nil
}

func listenOnLoopback(port int) (net.Listener, error) {
	return net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
}

func choosePort(port uint16) (int, error) {
	if port == 0 {
		return FindFreePort()
	}
	return int(port), nil
}

// nextPort is incremented so that FindFreePort does not return a port again before its first caller has bound it. Its
// initial value is random so that different processes rarely try the same ports.
var nextPort atomic.Uint32

func init() { nextPort.Store(rand.Uint32N(22_000)) }

// FindFreePort returns a loopback port that is not in use. The port is below the kernel's ephemeral range, so no
// outgoing connection can occupy it while a server restarts.
func FindFreePort() (int, error) {
	var err error
	for range 100 {
		port := 10_000 + int(nextPort.Add(1)%22_000)
		var listener net.Listener
		if listener, err = listenOnLoopback(port); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("could not find a free port on 127.0.0.1: %w", err)
}

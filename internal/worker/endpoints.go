package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/temporalclient"
)

// endpoints serves /metrics, /healthz and /readyz.
type endpoints struct {
	server http.Server
	// activities is set only while the worker is polling: it is nil during startup and shutdown.
	activities atomic.Pointer[activities.Activities]
}

// serveEndpoints starts the HTTP server on address, or on loopback if address has no host. An empty address starts no
// server.
func serveEndpoints(address string, metrics *telemetry.Metrics, logger *zap.Logger) (*endpoints, error) {
	e := new(endpoints)
	if address == "" {
		return e, nil
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w: --listen must be host:port or :port, such as :9464: %w", errInvalidOptions, err)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics and health checks: %w; choose another address with --listen", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler)
	mux.HandleFunc("GET /healthz", newProbeHandler(e.checkLiveness))
	mux.HandleFunc("GET /readyz", newProbeHandler(e.checkReadiness))
	e.server.Handler, e.server.ReadHeaderTimeout = mux, 5*time.Second
	go func() { _ = e.server.Serve(listener) }() // it returns an error when the server is closed
	logger.Info("serving /metrics, /healthz and /readyz", zap.Stringer("address", listener.Addr()))
	return e, nil
}

func (e *endpoints) close() { _ = e.server.Close() }

// newProbeHandler returns a handler that responds with "ok", or with status 503 and the error from check.
func newProbeHandler(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// checkLiveness implements /healthz. It fails only for a problem that restarting the worker would fix.
func (e *endpoints) checkLiveness(context.Context) error {
	if a := e.activities.Load(); a != nil {
		return a.Caller.Err()
	}
	return nil
}

// checkReadiness implements /readyz. It fails whenever the worker cannot process tasks. The endpoint is
// unauthenticated, so the error omits the messages of PostgreSQL and Temporal.
func (e *endpoints) checkReadiness(ctx context.Context) error {
	a := e.activities.Load()
	if a == nil {
		return errors.New("the worker is starting or shutting down; see its log for the pending dependency")
	}
	if err := a.Health.Err(); err != nil {
		return errors.New("the worker cannot write to PostgreSQL: " + db.RedactError(err))
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if temporalclient.Ping(ctx, a.Temporal) != nil {
		return errors.New("the worker cannot reach Temporal; check the server, TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE")
	}
	return a.Caller.Err()
}

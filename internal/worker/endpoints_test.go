package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
)

// newUnreachableURL returns a PostgreSQL URL whose socket directory is empty.
func newUnreachableURL(t *testing.T) string {
	return "postgres:///daybook?host=" + url.QueryEscape(t.TempDir())
}

// fakeTemporal is a client for which Ping returns err.
type fakeTemporal struct {
	client.Client
	err error
}

func (f fakeTemporal) DescribeTaskQueue(
	context.Context, string, enums.TaskQueueType,
) (*workflowservice.DescribeTaskQueueResponse, error) {
	return nil, f.err
}

// newPollingWorker returns the endpoints and activities of a worker in the polling, healthy state.
func newPollingWorker(t *testing.T, database *db.DB, caller *isolate.Caller) (*endpoints, *activities.Activities) {
	metrics, err := telemetry.NewMetrics("eu", zap.NewNop())
	require.NoError(t, err)
	a := &activities.Activities{
		Temporal: fakeTemporal{}, Caller: caller,
		Health: activities.NewHealth(database, caller, timeouts.NewDefaultConfig(), zap.NewNop(), metrics),
	}
	e := new(endpoints)
	e.activities.Store(a)
	return e, a
}

func getEndpoint(t *testing.T, address, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	text, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(text)
}

func TestEndpoints(t *testing.T) {
	t.Run("live_but_not_ready_during_startup", func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		options := Options{Region: "eu", DatabaseURL: newUnreachableURL(t), Listen: ":0", Logger: zap.New(core)}
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- Run(ctx, options, timeouts.NewDefaultConfig()) }()
		require.Eventually(t, func() bool { return logs.FilterMessage("waiting for PostgreSQL").Len() > 0 },
			time.Minute, time.Millisecond)

		address := logs.FilterMessageSnippet("serving /metrics").All()[0].ContextMap()["address"].(string)
		require.Regexp(t, `^127\.0\.0\.1:\d+$`, address, "an address with no host is on loopback")
		status, body := getEndpoint(t, address, "/healthz")
		require.Equal(t, http.StatusOK, status)
		require.Equal(t, "ok\n", body)
		status, body = getEndpoint(t, address, "/readyz")
		require.Equal(t, http.StatusServiceUnavailable, status)
		require.Contains(t, body, "starting or shutting down")
		status, body = getEndpoint(t, address, "/metrics")
		require.Equal(t, http.StatusOK, status)
		require.Contains(t, body, `daybook_alarms_total{kind="late",region="eu"} 0`)

		stop()
		require.NoError(t, <-done)
	})

	t.Run("distinguishes_malformed_address_from_address_in_use", func(t *testing.T) {
		_, err := serveEndpoints("9464", nil, zap.NewNop())
		require.ErrorIs(t, err, errInvalidOptions)

		occupied, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { require.NoError(t, occupied.Close()) }()
		_, err = serveEndpoints(occupied.Addr().String(), nil, zap.NewNop())
		require.ErrorContains(t, err, "choose another address with --listen")
		require.NotErrorIs(t, err, errInvalidOptions)
	})

	t.Run("live_but_not_ready_without_temporal", func(t *testing.T) {
		e, a := newPollingWorker(t, nil, new(isolate.Caller))
		require.NoError(t, e.checkReadiness(t.Context()))

		a.Temporal = fakeTemporal{err: errors.New("internal server error")}
		err := e.checkReadiness(t.Context())
		require.ErrorContains(t, err, "cannot reach Temporal")
		require.NotContains(t, err.Error(), "internal server error")
		require.NoError(t, e.checkLiveness(t.Context()))
	})

	t.Run("live_but_not_ready_without_database", func(t *testing.T) {
		database, err := db.Open(newUnreachableURL(t), 1)
		require.NoError(t, err)
		defer database.Close()
		e, a := newPollingWorker(t, database, new(isolate.Caller))
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() { done <- a.Health.WatchDatabase(ctx) }()

		require.Eventually(t, func() bool { return e.checkReadiness(ctx) != nil }, time.Minute, time.Millisecond)
		require.ErrorContains(t, e.checkReadiness(ctx), "cannot write to PostgreSQL")
		require.NoError(t, e.checkLiveness(ctx))
		stop()
		require.ErrorIs(t, <-done, context.Canceled)
	})

	t.Run("not_live_after_too_many_hung_calls", func(t *testing.T) {
		caller := new(isolate.Caller)
		e, _ := newPollingWorker(t, nil, caller)
		synctest.Test(t, func(t *testing.T) { // uses a simulated clock
			release := make(chan struct{})
			defer close(release)
			caller.Processor = statement.Each(func(context.Context, *statement.Statement) error {
				<-release
				return nil
			})
			for range 40 {
				err := caller.Run(
					t.Context(),
					[]*db.Row{{}},
					isolate.Options{CallTimeout: time.Minute},
					nil,
					zap.NewNop(),
				)
				require.ErrorIs(t, err, isolate.ErrProcessor)
			}
			require.ErrorContains(t, e.checkLiveness(t.Context()), "restart this worker")
			require.ErrorContains(t, e.checkReadiness(t.Context()), "restart this worker")
		})
	})
}

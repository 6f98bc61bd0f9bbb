package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// healthProbeCondition matches the session of a worker's health probe in pg_stat_activity.
const healthProbeCondition = `query LIKE '%transaction_read_only%'`

// createLogin creates a login with the owner's privileges and the ALTER ROLE options, and returns its DATABASE_URL
// variable.
func (d *deployment) createLogin(roleOptions string) string {
	d.Exec(
		fmt.Sprintf(
			`CREATE ROLE %s LOGIN PASSWORD 'test' IN ROLE `+testdeploy.Owner+`; ALTER ROLE %[1]s %s`,
			d.Name,
			roleOptions,
		),
	)
	return fmt.Sprintf("DATABASE_URL=postgres://%s:test@%s/%[1]s?sslmode=disable", d.Name, d.Stack.Postgres.Address)
}

func TestWorkerConnection(t *testing.T) {
	t.Parallel()

	t.Run("fails_over_from_unresponsive_host", func(t *testing.T) {
		d := newDeployment(t)
		d.useShortTimeouts()
		proxy := d.mustStartProxy(d.StartPostgresProxy)
		w, baseURL := d.startWorkerWithHTTP(
			strings.Replace(proxy.Env, "/"+d.Name, ","+d.Stack.Postgres.Address+"/"+d.Name, 1),
		)
		d.NoError(proxy.DropAllTraffic())
		d.waitForLog(w, unhealthyMessage)
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)
		d.LoadPool(smallMixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(smallMixedPool)
	})

	t.Run("not_ready_when_connections_are_refused", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 4", "batch_rows = 100")
		_, baseURL := d.startWorkerWithHTTP(d.createLogin("CONNECTION LIMIT 20"))
		d.WaitForQuery(`SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = $1 AND `+healthProbeCondition, d.Name)
		d.Exec(`ALTER ROLE ` + d.Name + ` CONNECTION LIMIT 0`)
		d.Exec(
			`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1 AND NOT `+healthProbeCondition,
			d.Name,
		)
		d.LoadPool(mixedPool)
		wait := d.startDay(testDate)
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusServiceUnavailable)
		_, reason := d.fetchURL(baseURL + "/readyz")
		d.Contains(reason, "53300")

		d.startWorker("us")
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
		d.Exec(`ALTER ROLE ` + d.Name + ` CONNECTION LIMIT 20`)
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)
	})

	t.Run("works_with_limit_below_concurrency", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 1", "batch_rows = 100")
		d.startWorker("eu", d.createLogin("CONNECTION LIMIT 4"), "DAYBOOK_CONCURRENCY=12")
		d.WaitForQuery(`SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = $1 AND `+healthProbeCondition, d.Name)
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("overrides_login_isolation_and_timeouts", func(t *testing.T) {
		d := newDeployment(t)
		d.Exec(`
		CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS
		    $$ BEGIN PERFORM pg_sleep(1.5); RETURN NULL; END $$;
		CREATE TRIGGER delay AFTER INSERT OR UPDATE ON daybook.passes FOR EACH ROW EXECUTE FUNCTION delay();
		CREATE TRIGGER delay AFTER UPDATE ON daybook.settings FOR EACH ROW EXECUTE FUNCTION delay()`)
		d.Env = append(d.Env, d.createLogin("SET default_transaction_isolation = serializable"))
		d.Exec(`ALTER ROLE ` + d.Name + ` SET statement_timeout = '1s'`)
		d.Exec(`ALTER ROLE ` + d.Name + ` SET idle_in_transaction_session_timeout = '1s'`)
		d.runSetup("--deadline", "2m")
		d.startDefaultWorker("eu")
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(mixedPool)
		d.Empty(d.listFailedChecks())
	})

	t.Run("retries_temporal_timeout_at_startup", func(t *testing.T) {
		d := newDeployment(t)
		options, callCount := d.injectTimeoutOnce("DescribeNamespace")
		ctx, stop := context.WithCancel(d.Ctx)
		defer stop()
		ended := make(chan error, 1)
		go func() {
			ended <- daybook.Run(ctx, daybook.Options{DatabaseURL: d.URL(), Temporal: options, Logger: zap.NewNop()})
		}()
		d.WaitUntil("the worker has retried", func() bool { return callCount.Load() > 1 || len(ended) > 0 })
		d.Empty(ended)

		d.LoadPool(smallMixedPool)
		d.runDay(exitOpenExceptions, testDate)
		stop()
		d.NoError(<-ended)
	})
}

// injectTimeoutOnce returns client options that make the first call of methodName time out, and that method's call
// count.
func (d *deployment) injectTimeoutOnce(methodName string) (client.Options, *atomic.Int32) {
	callCount := new(atomic.Int32)
	options := d.Stack.Temporal.NewClientOptions(d.Name)
	timeOutOnce := func(
		ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, call grpc.UnaryInvoker, callOptions ...grpc.CallOption,
	) error {
		if strings.HasSuffix(method, "/"+methodName) && callCount.Add(1) == 1 {
			return status.Error(codes.DeadlineExceeded, "gone")
		}
		return call(ctx, method, request, reply, conn, callOptions...)
	}
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(timeOutOnce)}
	return options, callCount
}

func TestDoctorListsPollingRegions(t *testing.T) {
	markParallel(t)
	// Each poll goes to one partition of a queue, and only the default server configuration has several partitions.
	d := newDeploymentOnStack(t, startServers(t, dedicatedServers{temporal: true}, nil))
	d.runSetup("--cron", neverCron)
	regions := strings.Fields("a b c d e f g h")
	for _, region := range regions {
		d.startDefaultWorker(region)
	}
	d.WaitUntil("doctor lists every region", func() bool {
		return strings.Contains(d.tryStarter("doctor").Stdout, "polling from "+strings.Join(regions, ", "))
	})
}

func TestScheduleBackfillRaisesNoLateAlarm(t *testing.T) {
	d := newDeployment(t)
	r := d.startWebhookReceiver()
	d.startWorker("eu", r.env)
	d.LoadPool(sample.Pool{Date: testDate, Statements: 10, Invalid: 1})
	d.fireSchedule(testDate)
	d.waitForAlarm(r, alarm.Exceptions)
	d.Equal([]alarm.Kind{alarm.Exceptions}, d.listRaisedAlarms())
}

func TestSetupAndPruneReportLockWaits(t *testing.T) {
	d := newDeployment(t)
	d.startDefaultWorker("eu")
	d.LoadPool(sample.Pool{Date: testDate, Statements: 10})
	d.runDay(exitOK, testDate)
	for _, c := range []struct{ holder, command, lock string }{
		{`SELECT daybook.lock_day('2026-01-15')`, "prune --apply", "the lock of the day 2026-01-15"},
		{`SELECT pg_advisory_xact_lock(x'646179626f6f6b32'::bigint)`, "setup", "the lock of another setup"},
		{`LOCK daybook.settings`, "setup", "a lock on "},
	} {
		holder := d.BeginTx()
		// The holder runs a query, so that it is not terminated as an idle lock holder.
		go func() { _, _ = holder.Exec(d.Ctx, c.holder+`; SELECT pg_sleep(600)`) }()
		session := holder.Conn().PgConn().PID()
		d.WaitForQuery(`SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = $1`, session)

		command := d.startStarter(strings.Fields(c.command)...)
		d.waitForLog(&command.stderr, fmt.Sprint("session ", session))
		d.Contains(command.stderr.Log(), "Waiting for "+c.lock)
		d.Exec(`SELECT pg_terminate_backend($1)`, session)
		d.NoError(command.wait().Err())
	}
}

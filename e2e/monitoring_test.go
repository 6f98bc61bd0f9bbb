package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.uber.org/zap"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// waitForMetrics waits until each regular expression in patterns matches a line of the metrics at baseURL.
func (d *deployment) waitForMetrics(baseURL string, patterns ...string) {
	d.T.Helper()
	for _, pattern := range patterns {
		d.WaitUntil("the metrics match "+pattern, func() bool {
			d.Exec(`UPDATE daybook.gauges SET counted_at = '2000-01-01'`) // force the gauges to be recomputed
			_, metrics := d.fetchURL(baseURL + "/metrics")
			return regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(metrics)
		})
	}
}

func TestMetrics(t *testing.T) {
	t.Parallel()

	t.Run("every_worker_serves_alert_gauges", func(t *testing.T) {
		d := newDeployment(t, "continuity = true")
		d.useShortTimeouts()
		_, baseURL := d.startWorkerWithHTTP()
		d.runStarter(exitOK, "consumers", "add", "ledger")
		d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 1, 0, 0, NULL`, `'breaks', 'acct', 'EUR', 5, 0, 0, NULL`,
			`'bad', 'acct', '???', 1, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.Exec(`
		INSERT INTO daybook.pool (id, business_date)
		VALUES ('missed', $1::date + 1), ('early', current_date + 3)`, testDate)

		proxy := d.mustStartProxy(d.StartPostgresProxy)
		idle := d.waitForBaseURL(d.startWorker("us", "DAYBOOK_LISTEN=:0", proxy.Env))
		d.waitForMetrics(idle, `daybook_open_exceptions{region="us"} 1`, `daybook_waiting_rows{region="us"} 2`,
			`daybook_continuity_breaks{region="us"} 1`, `daybook_last_run_seconds{region="us"} \d+\.\d+`,
			`daybook_consumer_lag_changes{consumer="ledger",region="us"} 3`,
			`daybook_consumer_lag_seconds{consumer="ledger",region="us"} \d+\.\d+`)
		d.waitForMetrics(idle, `daybook_unsettled_days{region="us"} 1`)
		_, metrics := d.fetchURL(idle + "/metrics")
		alerted := regexp.MustCompile(`daybook_\w+`).FindAllString(readFile(t, "../deploy/alerts.yml"), -1)
		d.NotEmpty(alerted)
		for _, name := range alerted {
			d.Contains(metrics, "\n"+name+"{", "an alert rule refers to this metric")
		}

		d.NoError(proxy.DropAllTraffic())
		d.WaitUntil("the partitioned worker drops its stale gauges", func() bool {
			_, metrics := d.fetchURL(idle + "/metrics")
			return !strings.Contains(metrics, "daybook_open_exceptions")
		})
		d.NoError(proxy.ClearFaults())
		d.runDay(exitOpenExceptions, testDate.AddDays(1))
		d.readChanges("ledger")
		d.waitForMetrics(baseURL, `daybook_open_exceptions{region="eu"} 2`, `daybook_unsettled_days{region="eu"} 0`,
			`daybook_consumer_lag_seconds{consumer="ledger",region="eu"} 0`)
	})

	t.Run("every_dashboard_query_returns_data", func(t *testing.T) {
		if _, err := exec.LookPath("prometheus"); err != nil {
			t.Skip("prometheus is not installed")
		}
		d := newDeployment(t, "continuity = true")
		_, baseURL := d.startWorkerWithHTTP()
		port, err := localstack.FindFreePort()
		d.NoError(err)
		address := fmt.Sprint("127.0.0.1:", port)
		config := fmt.Sprintf(
			`{global: {scrape_interval: 1s}, scrape_configs: [{job_name: daybook, static_configs: [{targets: [%q]}]}]}`,
			strings.TrimPrefix(baseURL, "http://"),
		)
		prometheus, err := localstack.StartProcess(
			exec.Command("prometheus", "--config.file", d.writeTempFile("prometheus.yml", config),
				"--storage.tsdb.path", t.TempDir(), "--web.listen-address", address),
		)
		d.NoError(err)
		defer prometheus.Kill()
		waitForResult := func(query string) {
			d.WaitUntil("Prometheus returns a value for "+query, func() bool {
				d.Exec(`UPDATE daybook.gauges SET counted_at = '2000-01-01'`)
				response, err := http.PostForm("http://"+address+"/api/v1/query",
					url.Values{"query": {"(" + query + ") >= 0"}})
				if err != nil {
					return false
				}
				body, _ := io.ReadAll(response.Body)
				d.NoError(response.Body.Close())
				d.NotEqual(http.StatusBadRequest, response.StatusCode, "%s", body)
				return strings.Contains(string(body), `"value":`)
			})
		}
		waitForResult("daybook_rows_total") // a rate needs a sample from before the run
		d.runStarter(exitOK, "consumers", "add", "ledger")
		d.LoadPool(smallMixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.runStarter(exitOK, "close", testDate.AddDays(-1).String(), "--reason", "a test")

		dashboard := decodeJSON[struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}](d, readFile(t, "../deploy/dashboard.json"))
		d.NotEmpty(dashboard.Panels)
		for _, panel := range dashboard.Panels {
			d.Len(panel.Targets, 1)
			waitForResult(strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "10m"))
		}
	})
}

func TestAlertRules(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	result := testdeploy.RunCommand(exec.CommandContext(t.Context(),
		"promtool", "test", "rules", "../deploy/alerts_test.yml", "../deploy/alerts_daily_test.yml"))
	require.NoError(t, result.Err(), result.Stdout)
}

func TestTracingInterceptorCoversRunAndBatches(t *testing.T) {
	d := newDeployment(t)
	spans := tracetest.NewSpanRecorder()
	tracing, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{
		Tracer: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("daybook"),
	})
	d.NoError(err)
	options := daybook.Options{
		DatabaseURL: d.URL(),
		Temporal:    d.Stack.Temporal.NewClientOptions(d.Name),
		Logger:      zap.NewNop(),
	}
	options.Temporal.Interceptors = append(options.Temporal.Interceptors, tracing)
	ctx, stop := context.WithCancel(d.Ctx)
	stopped := make(chan error, 1)
	go func() { stopped <- daybook.Run(ctx, options) }()
	d.LoadPool(sample.Pool{Date: testDate, Statements: 10})
	d.runDay(exitOK, testDate)
	stop()
	d.NoError(<-stopped)

	ended := spans.Ended()
	run := slices.IndexFunc(ended, func(s sdktrace.ReadOnlySpan) bool { return s.Name() == "RunWorkflow:StatementDay" })
	d.GreaterOrEqual(run, 0)
	d.True(slices.ContainsFunc(ended, func(s sdktrace.ReadOnlySpan) bool {
		return s.Name() == "RunActivity:"+activities.BatchName &&
			s.SpanContext().TraceID() == ended[run].SpanContext().TraceID()
	}))
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

func TestWorker(t *testing.T) {
	t.Parallel()

	t.Run("waits_for_schema_and_reports_health", func(t *testing.T) {
		markParallel(t)
		d := newEmptyDeployment(t, testutil.Shared)
		proxy := d.mustStartProxy(d.StartPostgresProxy)
		d.useShortTimeouts()
		w := d.launchWorker("testworker", "eu", "DAYBOOK_LISTEN=:0", proxy.Env)
		baseURL := d.waitForBaseURL(w)
		d.waitForLog(w, "starter setup")
		d.waitForHTTPStatus(baseURL+"/healthz", http.StatusOK)
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusServiceUnavailable)

		d.runSetup("--cron", neverCron)
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.Empty(d.listFailedChecks())
		d.Regexp(
			`"msg":"batch written","region":"eu","date":"2026-01-15","run":"[^"]+","generation":1,"batch":1`,
			w.Log(),
		)
		d.Regexp(`"level":"warn".*"count":20,"some_ids":\["\w+","\w+","\w+"\]`, w.Log())

		d.waitForMetrics(baseURL, `daybook_settled_until_timestamp_seconds{region="eu"} 1.7685216e\+09`)
		_, metrics := d.fetchURL(baseURL + "/metrics")
		d.Contains(metrics, `daybook_rows_total{outcome="recorded",region="eu"} 1960`)
		d.Regexp(`temporal_activity_execution_latency\w*\{.*region="eu"`, metrics)

		d.NoError(proxy.DropAllTraffic())
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusServiceUnavailable)
		d.NoError(proxy.ClearFaults())
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)

		d.Exec(`ALTER TABLE daybook.statements DROP CONSTRAINT statements_pkey`)
		d.Contains(d.tryStarter("doctor").Stdout, "ADD PRIMARY KEY (id)")
	})

	t.Run("rejects_newer_schema_and_invalid_settings", func(t *testing.T) {
		d := newDeployment(t)
		d.Exec(`INSERT INTO daybook.migrations (id, version_id, is_applied) VALUES (1000, 1000, true)`)
		for _, c := range []struct {
			region, setting, expectedMessage string
			status                           int
		}{
			{"eu", "", "newer than this program knows", exitFailure},
			{"e u", "", `invalid region "e u"`, exitBadInput},
			{"eu", "&keepalives=1", `not supported: unrecognized configuration parameter "keepalives"`, exitBadInput},
			{"eu", "&work_mem=much", "not supported: invalid value", exitBadInput},
		} {
			w := d.launchWorker("worker", c.region, "DATABASE_URL="+d.URL()+c.setting)
			d.WaitUntil("the worker has exited", w.HasExited)
			d.Contains(w.Log(), c.expectedMessage)
			d.Equal(c.status, w.ProcessState.ExitCode())
		}
	})

	t.Run("exits_on_schema_upgrade", func(t *testing.T) {
		d := newDeployment(t)
		w := d.startDefaultWorker("eu")
		d.Exec(`INSERT INTO daybook.migrations (id, version_id, is_applied) VALUES (1000, 1000, true)`)
		d.WaitUntil("the worker has exited", w.HasExited)
		d.Contains(w.Log(), "the schema has version 1000")
		d.Equal(exitFailure, w.ProcessState.ExitCode())
	})

	t.Run("exits_without_required_processor", func(t *testing.T) {
		d := newDeployment(t)
		early := d.launchWorker("worker", "early")
		d.NoError(early.WaitUntilReady(d.Ctx))
		d.startWorker("eu")
		late := d.launchWorker("worker", "late")
		d.LoadPool(cleanPool)
		d.Equal(map[string]int64{"eu": 2000}, d.runDay(exitOK, testDate).Regions)
		for _, w := range []*testdeploy.Worker{early, late} {
			d.WaitUntil("the worker has exited", w.HasExited)
			d.Contains(w.Log(), "this worker has none")
			d.Equal(exitFailure, w.ProcessState.ExitCode())
		}
	})

	t.Run("respects_concurrency_limit", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 200")
		d.startWorker("eu", "DAYBOOK_CONCURRENCY=3")
		d.LoadPool(cleanPool)
		h := d.blockCalls(func(c processorCall) bool { return c.region == "eu" })
		wait := d.startDay(testDate)
		d.WaitUntil("all of eu's activity slots are in use", func() bool { return d.hook.countCalls() >= 3 })
		d.startWorker("us")
		d.WaitForQuery(`SELECT count(*) = 7 FROM daybook.receipts`)
		h.release()
		wait(exitOK)
		d.Equal(3, d.QueryValue[int](`SELECT count(*) FROM daybook.receipts WHERE region = 'eu'`))
	})

	t.Run("example_builds_as_separate_module", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 200")
		d.Exec(readFile(d.T, "../examples/ledger/ledger.sql"))
		d.Exec(`INSERT INTO daybook.pool (id, business_date) VALUES ('ledger-late', '2026-01-16')`)
		d.runStarter(exitOK, "flags", "set", "charge-fees", "--max-amount", "120")
		d.startExampleWorker()
		d.Equal(model.Counts{Recorded: 1000, Exceptions: 1}, d.runDay(exitOpenExceptions, testDate.AddDays(1)).Counts)
		d.Equal("not in the ledger", d.listExceptions()[0].Reason)
		d.Equal("20150.00", d.QueryValue[string](`SELECT sum(debits)::text FROM daybook.statements`),
			"100 accounts pay a fee of 1.50")

		// A resend is compared by its input, so a later change to the ledger does not make it a conflict.
		d.Exec(
			`UPDATE ledger SET opening = 0; INSERT INTO ledger VALUES ('ledger-late', 'ACCT-late', 'EUR', 0, 0, 0, 0);
	        INSERT INTO daybook.pool (id, business_date) VALUES ('ledger-1', '2026-01-16')`,
		)
		d.Equal(model.Counts{Recorded: 1001, Duplicates: 1}, d.runDay(exitOK, testDate.AddDays(1), "--again").Counts)
	})
}

// buildExample builds examples/ledger into the program "ledger" once, as a separate module, like a user's worker.
var buildExample = sync.OnceValue(func() error {
	const daybook = "github.com/daybook/daybook"
	root, err := filepath.Abs("..")
	if err != nil {
		return err
	}
	module := filepath.Join(binDir, "ledger-module")
	requirements, modErr := os.ReadFile("../go.mod")
	sums, sumErr := os.ReadFile("../go.sum")
	goMod := strings.Replace(string(requirements), daybook, "example.com/ledger", 1) +
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", daybook, root)
	if err := errors.Join(modErr, sumErr,
		os.CopyFS(module, os.DirFS("../examples/ledger")),
		os.WriteFile(filepath.Join(module, "go.mod"), []byte(goMod), 0o600),
		os.WriteFile(filepath.Join(module, "go.sum"), sums, 0o600),
	); err != nil {
		return err
	}
	build := exec.CommandContext(
		context.Background(),
		"go",
		"build",
		"-ldflags=-w",
		"-o",
		filepath.Join(binDir, "ledger"),
	)
	build.Dir = module
	return testdeploy.RunCommand(build).Err()
})

// startExampleWorker starts examples/ledger, with the ledger in the deployment's database.
func (d *deployment) startExampleWorker() {
	d.NoError(buildExample())
	d.NoError(d.launchWorker("ledger", "eu", "LEDGER_URL="+d.URL()).WaitUntilReady(d.Ctx))
}

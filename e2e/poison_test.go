package e2e

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
)

// failOnIDs makes the Processor call fail for every batch that contains one of ids.
func (d *deployment) failOnIDs(fail func(context.Context) error, ids ...string) {
	d.hook.setHandler(func(ctx context.Context, c processorCall) error {
		if slices.ContainsFunc(c.ids, func(id string) bool { return slices.Contains(ids, id) }) {
			return fail(ctx)
		}
		return nil
	})
}

func failWithLongError(context.Context) error {
	return errors.New("no such entry" + strings.Repeat(".", 96_000))
}

func blockUntilCanceled(ctx context.Context) error { <-ctx.Done(); return nil }

func (d *deployment) requireFailingStatements(ids ...string) {
	d.T.Helper()
	var found []string
	for _, e := range d.listExceptions() {
		d.True(e.Retryable)
		d.Contains(e.Reason, "the Processor failed on it")
		found = append(found, e.ID)
	}
	d.ElementsMatch(ids, found)
}

func TestPoisonRow(t *testing.T) {
	t.Parallel()

	t.Run("does_not_block_other_rows", func(t *testing.T) {
		markParallel(t)
		for name, c := range map[string]struct {
			fail     func(context.Context) error
			settings []string
		}{
			"error":        {failWithLongError, nil},
			"call_timeout": {blockUntilCanceled, []string{"call_timeout = '1s'"}},
			// The timeout falls between two heartbeats, which are 2 s apart. A simultaneous heartbeat could cancel the
			// attempt first, and a canceled call is retried.
			"batch_timeout": {blockUntilCanceled, []string{"batch_timeout = '2500ms'"}},
		} {
			t.Run(name, func(t *testing.T) {
				d := newDeployment(t, append([]string{"batch_rows = 200"}, c.settings...)...)
				w := d.startWorker("eu")
				pool := sample.Pool{Date: testDate, Statements: 200}
				d.LoadPool(pool)
				failing := []string{pool.BuildStatement(0).ID, pool.BuildStatement(177).ID}
				d.failOnIDs(c.fail, failing...)

				d.Equal(model.Counts{Recorded: 198, Exceptions: 2}, d.runDay(exitOpenExceptions, testDate).Counts)
				d.requireFailingStatements(failing...)
				d.Less(
					len(slices.MaxFunc(strings.Split(w.Log(), "\n"), func(x, y string) int { return len(x) - len(y) })),
					3000,
				)

				seen := len(d.hook.listProcessedIDs())
				d.Equal(model.Settled, d.runDay(exitOpenExceptions, testDate, "--again").State)
				d.ElementsMatch(failing, d.hook.listProcessedIDs()[seen:])
				d.hook.setHandler(nil)
				d.runDay(exitOK, testDate, "--again")
				d.requireRecordedOnce(pool)
			})
		}
	})

	t.Run("is_isolated_within_six_worker_crashes", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 10000", "batch_attempts = 3")
		d.useShortTimeouts()
		d.LoadPool(sample.Pool{Date: testDate, Statements: 5000})
		d.InsertPoolRows(testDate, `'killer', 'kills', 'EUR', 1, 0, 0, NULL`)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 4999, Seed: 1})
		w := d.startWorker("eu")
		countCrashes := func(passNumber int, wait func(int) dayReport) (crashCount int) {
			d.WaitUntil("the pass has ended", func() bool {
				if w.HasExited() {
					crashCount, w = crashCount+1, d.launchWorker("testworker", "eu")
				}
				return d.QueryValue[bool](
					`SELECT count(*) > 0 FROM daybook.passes WHERE pass_number = $1 AND state <> 'running'`,
					passNumber,
				)
			})
			d.Equal(model.Counts{Recorded: 9999, Exceptions: 1}, wait(exitOpenExceptions).Counts)
			d.requireFailingStatements("killer")
			return crashCount
		}
		d.LessOrEqual(countCrashes(1, d.startDay(testDate)), 6)
		d.Equal(1, countCrashes(2, d.startDay(testDate, "--again")))
	})

	t.Run("is_isolated_in_single_row_batch", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		d.runDay(exitOK, testDate)
		d.failOnIDs(failWithLongError, "late")
		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.requireFailingStatements("late")
	})

	t.Run("processor_outage_creates_no_exceptions", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 3", "batch_rows = 250")
		d.startWorker("eu")
		d.LoadPool(cleanPool)
		d.hook.setHandler(func(ctx context.Context, c processorCall) error {
			if c.number > 2 {
				return failWithLongError(ctx)
			}
			return nil
		})
		failed := d.runDay(exitFailure, testDate)
		d.Equal(model.Counts{Recorded: 500}, failed.Counts)
		d.Contains(failed.Cause, "the Processor returned an error")
		d.Contains(d.getStatus(testDate).Cause, "no such entry")

		d.hook.setHandler(nil)
		d.runDay(exitOK, testDate)
		d.requireRecordedOnce(cleanPool)
	})

	t.Run("abandoned_calls_free_slots_up_to_limit", func(t *testing.T) {
		d := newDeployment(t, "call_timeout = '1s'")
		w, baseURL := d.startWorkerWithHTTP("DAYBOOK_CONCURRENCY=1")
		d.InsertPoolRows(testDate, `'deaf', 'ignores its context', 'EUR', 1, 0, 0, NULL`)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 99})
		d.Equal(model.Counts{Recorded: 99, Exceptions: 1}, d.runDay(exitOpenExceptions, testDate).Counts)
		d.requireFailingStatements("deaf")
		d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)

		d.updateSettings("call_timeout = '50ms'")
		d.Exec(`
		INSERT INTO daybook.pool (id, business_date, account)
		SELECT n, $1, 'ignores its context' FROM generate_series(1, 50) AS n`, testDate.AddDays(1))
		d.runTemporalCLI("workflow", "start", "--task-queue", "daybook", "--type", "StatementDay", "-w",
			model.FormatWorkflowID(testDate.AddDays(1)))
		d.waitForHTTPStatus(baseURL+"/healthz", http.StatusServiceUnavailable)
		status, reason := d.fetchURL(baseURL + "/readyz")
		d.Equal(http.StatusServiceUnavailable, status)
		d.Contains(reason, "restart this worker")
		d.waitForLog(w, "restart this worker")
	})
}

package e2e

import (
	"testing"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
)

// countMisroutedSQL counts the statements that were recorded by a worker outside their region.
const countMisroutedSQL = `
	SELECT count(*)
	FROM daybook.statements AS s
	JOIN daybook.receipts AS r ON s.pool_seq <@ r.recorded_seqs
	WHERE s.region <> r.region`

func TestRouting(t *testing.T) {
	t.Parallel()

	t.Run("by_region_uses_statement_region", func(t *testing.T) {
		d := newDeployment(t, "routing = 'region'", "region_fallback_timeout = '5m'")
		for _, region := range localstack.Regions {
			d.startDefaultWorker(region)
		}
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(mixedPool)
		d.Zero(d.QueryValue[int](countMisroutedSQL))
		d.Empty(d.getStatus(testDate).Fallbacks)
	})

	t.Run("by_region_falls_back_when_region_is_down", func(t *testing.T) {
		d := newDeployment(t, "routing = 'region'", "region_fallback_timeout = '2s'")
		d.useShortTimeouts()
		ap := d.startRegionWorkers()[2]
		release, wait := d.startBlockedRun(mixedPool)
		ap.Kill()
		release()
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)

		var takenOver int64
		for _, in := range d.getStatus(testDate).Fallbacks {
			if in.PreferredRegion == "ap" {
				takenOver += in.Rows
			}
		}
		d.Greater(takenOver, int64(200))
		d.Regexp(`HANDLED FOR(?s:.*)(eu|us) +ap`, d.runStarter(exitOK, "status", testDate.String()).Stdout)
	})

	t.Run("by_region_handles_missing_or_unknown_region", func(t *testing.T) {
		d := newDeployment(
			t,
			"routing = 'region'",
			"region_fallback_timeout = '1s'",
			"batch_window = 4",
			"batch_rows = 100",
		)
		d.startWorker("eu")
		d.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, region)
	        SELECT n, $1, 'acct', 'EUR', 1, 1, 1, (ARRAY[NULL, 'no-workers', 'not a name'])[1 + n % 3]
	        FROM generate_series(1, 3000) AS n`, testDate)
		d.Equal(model.Counts{Recorded: 3000}, d.runDay(exitOK, testDate).Counts)

		queuedForTheRegion := 0
		history := d.Temporal.GetWorkflowHistory(d.Ctx, model.FormatWorkflowID(testDate), "", false, 0)
		for history.HasNext() {
			event, err := history.Next()
			d.NoError(err)
			if event.GetActivityTaskScheduledEventAttributes().
				GetTaskQueue().
				GetName() ==
				"daybook-batches-no-workers" {
				queuedForTheRegion++
			}
		}
		d.Equal(4, queuedForTheRegion, "of its 10 batches only the first window waits for the region")
	})

	t.Run("by_load_gives_slow_worker_fewer_batches", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 100")
		d.startWorker("eu")
		d.startWorker("ap")
		d.LoadPool(cleanPool)
		slow := d.blockCalls(func(c processorCall) bool { return c.region == "ap" })
		wait := d.startDay(testDate)
		d.WaitForQuery(`
		SELECT count(*) >= 17 FROM daybook.receipts`) // ap has two slots, and may have polled for a third batch
		slow.release()

		shares := wait(exitOK).Regions
		d.Less(shares["ap"], shares["eu"])
		d.requireRecordedOnce(cleanPool)
	})
}

package db_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/statement"
)

// concurrentChanges are the changes that can be in flight while testDate is being closed. prepare starts from a day
// that has "a 1", and returns the change's SQL.
var concurrentChanges = map[string]struct {
	prepare func(*fixture) string
	after   ledger
}{
	"a decision that moves a statement out": {func(f *fixture) string {
		f.recordLedger(ledger{"a 1", "a 2"})
		return `SELECT daybook.resolve_exceptions(
		            '2026-01-16', array_agg(seq), true, 'replaced', NULL, 'on-call', 'a test', 0)
		        FROM daybook.exceptions`
	}, ledger{""}},
	"an apply of a preview": {func(f *fixture) string {
		f.setProcessorCredits("2")
		f.runPreview()
		return `SELECT daybook.apply_restatement(1, false, 'applier', 'a test')`
	}, ledger{"a 2"}},
	"an apply that adds": {func(f *fixture) string {
		f.reconcileLedger(ledger{"a 1, b 1"})
		return `SELECT daybook.apply_restatement(1, false, 'applier', 'a test')`
	}, ledger{"a 1, b 1"}},
	"a void": {func(*fixture) string {
		return `SELECT daybook.void_statements('{a}', 'on-call', 'a test')`
	}, ledger{""}},
	"another program's insert": {func(*fixture) string { return insertForeign }, ledger{"a 1, foreign 1"}},
}

// newClosingFixture returns a fixture whose continuity check is disabled, because these tests' balances do not chain.
func newClosingFixture(t *testing.T) *fixture {
	f := newPooledFixture(t)
	f.setContinuity(false)
	return f
}

// newCloseInput returns the input of a closing that skips the reconciliation, for which these tests have no worker.
func newCloseInput(through statement.Date) closing.Input {
	return closing.Input{Through: through, SkipReconcile: true, Author: controllerAuthor}
}

// execUncommitted runs SQL in a transaction that it leaves open.
func (f *fixture) execUncommitted(sql string) pgx.Tx {
	tx := f.BeginTx()
	_, err := tx.Exec(f.Ctx, sql)
	f.NoError(err)
	return tx
}

// beginClosing closes testDate with a dummy seal, in a transaction that it leaves open.
func (f *fixture) beginClosing() pgx.Tx {
	return f.execUncommitted(`
		SELECT daybook.close_days(
		    '2026-01-15', 0, array_agg(business_date), array_agg(revision), '[]', 's', true, 'c', 'why')
		FROM daybook.list_days_to_close(NULL, '2026-01-15')`)
}

// commitWhileBlocked starts operation, requires that it blocks on a lock, commits tx, and returns operation's result.
func (f *fixture) commitWhileBlocked(tx pgx.Tx, operation func() error) error {
	done := make(chan error, 1)
	go func() { done <- operation() }()
	f.waitForBlockOrResult(done)
	f.Empty(done, "the operation did not block")
	f.NoError(tx.Commit(f.Ctx))
	return <-done
}

func TestCloseDaysConcurrency(t *testing.T) {
	t.Parallel()

	t.Run("rejects_change_that_starts_during_commit", func(t *testing.T) {
		t.Parallel()
		for name, concurrent := range concurrentChanges {
			t.Run(name, func(t *testing.T) {
				f := newClosingFixture(t)
				f.recordLedger(ledger{"a 1"})
				change := concurrent.prepare(f)
				err := f.commitWhileBlocked(f.beginClosing(), func() (err error) {
					for timedOut := true; timedOut; timedOut = db.GetSQLState(err) == "55P03" {
						_, err = f.SQL.Exec(f.Ctx, change)
					}
					return err
				})
				f.ErrorContains(err, "2026-01-15 is closed")
				f.Equal(ledger{"a 1"}, f.readLedger(1))
			})
		}
	})

	t.Run("waits_for_and_seals_in_flight_change", func(t *testing.T) {
		t.Parallel()
		for name, concurrent := range concurrentChanges {
			t.Run(name, func(t *testing.T) {
				f := newClosingFixture(t)
				f.recordLedger(ledger{"a 1"})
				var closed closing.Result
				f.NoError(f.commitWhileBlocked(f.execUncommitted(concurrent.prepare(f)), func() (err error) {
					closed, err = closing.CloseDays(f.Ctx, f.newDeployment(), newCloseInput(testDate))
					return err
				}))
				f.Empty(closed.Problems)
				f.Equal(concurrent.after, f.readLedger(1))
				f.requireSealed(closed.Seal)
			})
		}
	})

	t.Run("concurrent_pass_holds_its_rows", func(t *testing.T) {
		t.Parallel()
		for name, prepare := range dayPreparations {
			t.Run("of a day "+name, func(t *testing.T) {
				f := newClosingFixture(t)
				prepare(f)
				closing := f.beginClosing()
				f.insertPoolRow(testDate, "late", "acct")
				var plan model.Plan
				f.NoError(f.commitWhileBlocked(closing, func() (err error) {
					plan, err = f.DB.PlanPass(f.Ctx, "run",
						model.PassRequest{Date: testDate, RequestedAt: f.now.Add(time.Second)})
					return err
				}))
				f.writeAndSettle(testDate, plan)
				f.Equal([]string{"late closed: the day is closed"}, f.describeOpenExceptions())
			})
		}
	})

	t.Run("fails_if_batch_is_in_flight", func(t *testing.T) {
		t.Parallel()
		for name, prepare := range dayPreparations {
			t.Run("of a day "+name, func(t *testing.T) {
				f := newClosingFixture(t)
				prepare(f)
				days, err := f.DB.ListDaysToClose(f.Ctx, testDate)
				f.NoError(err)
				tryToClose := func() error {
					_, err := f.DB.CloseDays(f.Ctx, db.ClosingPeriod{Through: testDate, Days: days, Seal: "s"},
						controllerAuthor)
					return err
				}

				f.insertPoolRow(testDate, "late", "acct")
				plan := f.planFullPass(testDate)
				batch := f.readBatch(testDate, plan, 1)
				f.ErrorIs(tryToClose(), db.ErrChanged)
				f.writeBatch(batch)
				f.True(f.writeAndSettle(testDate, model.Plan{PassID: plan.PassID}).State == model.Settled)
				f.ErrorIs(tryToClose(), db.ErrChanged,
					"the day is ready again, but its revision differs from the hashed one")
			})
		}
	})

	t.Run("does_not_block_nightly_run", func(t *testing.T) {
		f := newClosingFixture(t)
		f.feedAndRun("a 1")
		tonight := testDate.AddDays(1)
		f.Exec(`UPDATE daybook.settings SET since = $1`, tonight)
		closing := f.beginClosing()
		f.insertPoolRow(tonight, "b", "acct")
		f.Equal(model.Counts{Recorded: 1}, f.runIncrementalPass(tonight).Counts)
		f.NoError(closing.Commit(f.Ctx), "the run must not terminate the closing's session")
	})

	t.Run("is_preempted_by_nightly_run", func(t *testing.T) {
		f := newClosingFixture(t)
		f.feedAndRun("a 1")
		tonight := testDate.AddDays(1)
		f.Exec(`UPDATE daybook.settings SET deadline = '1 hour'`)

		// Block the closing in its first day, on a lock that planning does not need.
		deployment, blocker := f.newDeployment(), f.BeginTx()
		deployment.Report = func(message string) {
			if message == "Verifying and hashing 2026-01-15 (day 1 of 1)." {
				_, _ = blocker.Exec(f.Ctx, `LOCK daybook.statements`) // if this fails, the wait below does
			}
		}
		done := make(chan error, 1)
		go func() {
			_, err := closing.CloseDays(f.Ctx, deployment, newCloseInput(testDate))
			done <- err
		}()
		f.waitForLockWaiter()

		f.Exec(
			`INSERT INTO daybook.passes (business_date, pass_number, run_id, requested_at)
			 VALUES ($1, 1, 'run', now())`,
			tonight,
		)
		f.WaitUntil("the closing stops waiting", func() bool { return !f.HasLockWaiter() })
		f.NoError(blocker.Rollback(f.Ctx))
		f.Empty(done)

		f.Exec(`UPDATE daybook.passes SET state = 'settled' WHERE business_date = $1`, tonight)
		f.NoError(<-done)
		f.True(f.GetDay(testDate).Closed)
	})

	t.Run("cancellation_closes_nothing_and_allows_retry", func(t *testing.T) {
		f := newClosingFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		interrupted, interrupt := context.WithCancel(f.Ctx)
		deployment := f.newDeployment()
		deployment.Report = func(string) { interrupt() }
		_, err := closing.CloseDays(interrupted, deployment, newCloseInput(testDate.AddDays(1)))
		f.ErrorIs(err, context.Canceled)
		f.False(f.GetDay(testDate).Closed)
		f.requireSealed(f.closeBooks(testDate.AddDays(1)))
	})

	t.Run("second_closing_continues_from_first", func(t *testing.T) {
		f := newClosingFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		deployment, hasClosed := f.newDeployment(), false
		deployment.Report = func(string) {
			if !hasClosed {
				hasClosed = true
				f.closeBooks(testDate)
			}
		}
		second, err := closing.CloseDays(f.Ctx, deployment, newCloseInput(testDate.AddDays(1)))
		f.NoError(err)
		f.Equal(testDate.AddDays(1), second.From)
		f.requireSealed(second.Seal)
	})

	t.Run("reopening_does_not_wait_for_in_flight_change", func(t *testing.T) {
		f := newClosingFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		f.closeBooks(testDate)
		voiding := f.execUncommitted(`SELECT daybook.void_statements('{b}', 'on-call', 'a test')`)
		f.reopenDays(testDate)
		f.NoError(voiding.Commit(f.Ctx))
		f.False(f.GetDay(testDate).Closed)
	})
}

// dayPreparations put testDate into each state in which it can be closed. By default it precedes the deployment's first
// due day, so it can be closed even if it has never run.
var dayPreparations = map[string]func(*fixture){
	"that has settled":   func(f *fixture) { f.feedAndRun("a 1") },
	"that has never run": func(*fixture) {},
	"that was due": func(f *fixture) {
		f.Exec(`UPDATE daybook.settings SET since = $1`, testDate)
		f.feedAndRun("a 1")
	},
}

package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

func TestVoidStatements(t *testing.T) {
	t.Parallel()

	t.Run("is_versioned_and_never_restored", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.Exec(`SELECT daybook.expect($1, 3)`, testDate)
		before := f.deliverRows(
			[]string{"source: plain 1, plain 1, replaced 1, stays 1", "file: replaced 2", "replace"},
			false,
		)
		f.addConsumer("late", fromNow)

		voided, err := f.DB.VoidStatements(f.Ctx, []string{"replaced", "plain", "plain"},
			model.Author{Actor: "on-call", Reason: "they were tests"})
		f.NoError(err)
		f.Equal([]db.Decimal{"1.00", "2.00"}, []db.Decimal{voided[0].Credits, voided[1].Credits})
		voided, err = f.DB.VoidStatements(f.Ctx, []string{"plain"}, model.Author{Actor: "on-call", Reason: "again"})
		f.NoError(err)
		f.True(voided[0].AlreadyVoid)
		f.ElementsMatch([]string{"removed plain 2", "removed replaced 3"}, f.describeChanges("late"))
		f.Greater(f.GetDay(testDate).Revision, before.Revision)

		history, err := f.DB.GetHistory(f.Ctx, "plain")
		f.NoError(err)
		removal := history.Versions[1]
		f.Equal([]string{"removed", "removed", "by hand", "they were tests"},
			[]string{history.Condition, removal.Kind, removal.Voided, removal.Reason})

		for _, action := range []func(){
			func() {},
			func() { f.runFullPass(testDate) },
			func() { f.deleteStatement("stays"); f.runFullPass(testDate) },
			func() { f.EqualValues(3, f.feedAndRun("plain 1", "replaced 2").Duplicates) },
			func() { f.Positive(f.pruneDay(testDate)) },
			func() { f.runFullPass(testDate) },
			func() { f.EqualValues(7, f.relistAndRun("plain 1", "plain 1", "stays 1").Pool) },
			func() { f.repairDay(testDate) },
		} {
			action()
			f.Equal(ledger{"stays 1"}, f.readLedger(1))
			f.Zero(f.GetDay(testDate).Shortfall + f.GetDay(testDate).OpenExceptions + f.GetDay(testDate).Damaged)
			f.requireConsistent(1)
		}
	})

	t.Run("different_row_for_voided_id_is_conflict", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.feedAndRun("a 1")
		f.NoError(f.voidStatements("a"))
		f.Equal(model.Counts{Recorded: 1, Exceptions: 2}, f.feedAndRun("a 2", "a 3").Counts)
		f.Equal("conflict: a different statement with this ID has been voided",
			f.QueryValue[string](`SELECT DISTINCT kind || ': ' || reason FROM daybook.exceptions`))

		f.NoError(f.decideOldest("kept"))
		f.Equal(ledger{""}, f.readLedger(1))
		f.NoError(f.decideOldest("replaced"))
		f.Equal(ledger{"a 3"}, f.readLedger(1))
		f.EqualValues(1, f.feedAndRun("a 3").Duplicates)
		f.requireConsistent(1)
		f.Positive(f.pruneDay(testDate))
		f.requireConsistent(1)
	})

	t.Run("bulk_replace_uses_only_rows_sent_after_void", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("before 1", "before 2", "after 1", "both 1", "both 2")
		selected := f.QueryValue[[]int64](
			`SELECT array_agg(seq) FROM daybook.filter_open_exceptions($1, NULL, NULL, 'replaced')`,
			testDate,
		)
		f.NoError(f.voidStatements("before", "after", "both"))
		f.Exec(`SELECT daybook.resolve_exceptions($1, $2, false, 'replaced', NULL, 'on-call', 'a test', 1)`, testDate,
			selected)
		f.Equal(ledger{""}, f.readLedger(1))

		f.feedAndRun("after 2", "both 2")
		f.replaceAllConflicts()
		f.Equal(ledger{"after 2, both 2"}, f.readLedger(1))
	})

	t.Run("concurrent_batch_does_not_reinsert_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		f.NoError(f.DB.ImportRows(f.Ctx, parseFeed("a 1")))
		plan := f.planFullPass(testDate)
		batch := f.readBatch(testDate, plan, 1)
		voiding := f.BeginTx()
		_, err := voiding.Exec(f.Ctx, `SELECT daybook.void_statements('{a}', 'on-call', 'a test')`)
		f.NoError(err)

		written := make(chan error, 1)
		go func() { _, err := f.DB.WriteBatch(f.Ctx, batch, "eu"); written <- err }()
		f.waitForBlockOrResult(written)
		f.NoError(voiding.Commit(f.Ctx))
		if err := <-written; err != nil { // a write that timed out on the lock has been retried already
			f.ErrorIs(err, db.ErrChanged)
		}
		f.Equal(model.Counts{Recorded: 1, Duplicates: 1}, f.writeAndSettle(testDate, plan).Counts)
		f.Equal(ledger{""}, f.readLedger(1))
	})

	t.Run("fails_atomically_with_reason", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("fine 1", "missing 1", "altered 1")
		f.deleteStatement("missing")
		f.Exec(`
			UPDATE daybook.statements SET credits = 2 WHERE id = 'altered';
			INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
			VALUES ('foreign', '2026-01-15', 'acct', 'EUR', 0, 1, 0, 1)`)
		for id, reason := range map[string]string{
			"unknown": "no statement has that ID", "missing": "the statement is missing", "altered": "starter repair",
			"foreign": "another program",
		} {
			err := f.voidStatements("fine", id)
			f.ErrorIs(err, db.ErrRefused)
			f.ErrorContains(err, `"`+id+`"`)
			f.ErrorContains(err, reason)
		}
		f.Equal("acct 1", f.describeStatement("fine"))
	})

	t.Run("manual_reinsert_is_damage", func(t *testing.T) {
		f := newPooledFixture(t)
		f.feedAndRun("a 1")
		f.NoError(f.voidStatements("a"))
		f.Exec(`
			INSERT INTO daybook.statements
			SELECT kept.*
			FROM daybook.get_void_record('a'), jsonb_populate_record(NULL::daybook.statements, statement) AS kept`)
		f.Equal("altered", f.verifyDay(testDate)[0].Condition)
		f.EqualValues(1, f.repairDay(testDate).Deleted)
		f.Zero(f.runFullPass(testDate).Damaged)
		f.Equal(ledger{""}, f.readLedger(1))
		f.Empty(f.verifyDay(testDate))
	})

	t.Run("updates_continuity_breaks", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertMovement(testDate, "first", "acct", 0, 10)
		f.insertMovement(testDate.AddDays(1), "second", "acct", 10, 20)
		f.insertMovement(testDate.AddDays(1), "second again", "acct", 10, 20)
		f.insertMovement(testDate.AddDays(2), "third", "acct", 20, 30)
		for i := range 3 {
			f.runFullPass(testDate.AddDays(i))
		}
		f.Equal([]string{"second again"}, f.checkBreaks())
		f.NoError(f.voidStatements("second again"))
		f.Empty(f.checkBreaks())
		f.NoError(f.voidStatements("second"))
		f.Equal([]string{"third"}, f.checkBreaks())
	})

	t.Run("splits_events_by_bytes", func(t *testing.T) {
		f := newFixture(t)
		f.prepareBulkLimit(true, false)
		f.NoError(f.voidStatements(f.QueryValue[[]string](`SELECT array_agg(id) FROM daybook.statements`)...))
		f.Equal(3, f.getLargestEventSize())
	})
}

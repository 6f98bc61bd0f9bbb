package db_test

import (
	"context"
	"slices"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// splitRestatement opens a restatement of testDate, splits it into batches, and returns them.
func (f *fixture) splitRestatement() (batches []model.PreviewBatch) {
	r, err := f.DB.OpenRestatement(f.Ctx, db.RestatementScope{From: testDate, To: testDate}, "previewer")
	f.NoError(err)
	count, err := f.DB.SplitRestatement(f.Ctx, r)
	f.NoError(err)
	for n := range count {
		batches = append(batches, model.PreviewBatch{Restatement: r, Batch: n + 1})
	}
	return batches
}

func (f *fixture) previewBatch(batchID model.PreviewBatch) error {
	var batch db.Batch
	if done, err := f.DB.ReadPreview(f.Ctx, batchID, &batch); err != nil || done {
		return err
	}
	f.runProcessor(&batch)
	return f.DB.WritePreview(f.Ctx, batchID, &batch)
}

func (f *fixture) runPreview() db.RestatementReport {
	batches := f.splitRestatement()
	for _, batchID := range batches {
		f.NoError(f.previewBatch(batchID))
	}
	return f.getReport(batches[0].Number)
}

func (f *fixture) getReport(number int) db.RestatementReport {
	report, err := f.DB.GetRestatementReport(f.Ctx, number)
	f.NoError(err)
	return report
}

func (f *fixture) applyRestatement(number int) error {
	return f.DB.ApplyRestatement(f.Ctx, db.ApplyOptions{Number: number, Actor: "applier", Reason: "a test"})
}

// recordThreeBatches adds a consumer named "mirror", and records a, b and c with credits of 1, one per batch.
func recordThreeBatches(f *fixture) *fixture {
	f.Exec(`SELECT daybook.subscribe('mirror'); UPDATE daybook.settings SET batch_rows = 1`)
	for _, id := range []string{"a", "b", "c"} {
		f.insertPoolRow(testDate, id, "acct")
	}
	f.setProcessorCredits("1")
	f.runFullPass(testDate)
	return f
}

func TestRestatement(t *testing.T) {
	t.Parallel()

	t.Run("applies_exactly_the_previewed_changes", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		before := f.runFullPass(testDate)
		// A preview must add to none of these tables.
		selectRowCount := `
			SELECT (SELECT count(*) FROM daybook.passes)
			     + (SELECT count(*) FROM daybook.receipts)
			     + (SELECT count(*) FROM daybook.events)
			     + (SELECT count(*) FROM daybook.flag_counts)
			     + (SELECT count(*) FROM daybook.versions)`
		rowCount := f.QueryValue[int](selectRowCount)
		f.setProcessor(func(s *statement.Statement) {
			s.Credits = statement.MustAmount(map[string]string{"a": "3", "b": "1", "c": "1"}[s.ID])
			if s.ID == "c" {
				s.Reject("closed")
			}
		})
		report := f.runPreview()
		f.Equal([]int64{1, 1, 1}, []int64{report.Changed, report.Unchanged, report.Rejected})
		f.Equal([]db.Difference{
			{Currency: "EUR", Field: "credits", Statements: 1, Up: new("2.00"), Down: new("0")},
			{Currency: "EUR", Field: "closing", Statements: 1, Up: new("2.00"), Down: new("0")},
		}, report.Differences)
		credits := db.FieldComparison{Name: "credits", Stored: new("1.00"), Incoming: new("3.00"), Differs: true}
		f.Contains(report.Largest[0].Fields, credits)
		f.Equal([]db.Rejection{{Reason: "closed", Statements: 1, ID: "c"}}, report.Rejections)
		f.Equal("acct 1", f.describeStatement("a"))
		f.Equal(rowCount, f.QueryValue[int](selectRowCount))

		f.setProcessorCredits("9")
		f.NoError(f.applyRestatement(report.Number))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal([]string{"acct 3", "acct 1", "acct 1"},
			[]string{f.describeStatement("a"), f.describeStatement("b"), f.describeStatement("c")})
		history, err := f.DB.GetHistory(f.Ctx, "a")
		f.NoError(err)
		f.Len(history.Versions, 2)
		const author = `^applier \(login \w+\), applying restatement 1 as previewed by previewer \(login \w+\)$`
		f.Regexp(author, history.Versions[1].Actor)
		f.Empty(f.verifyDay(testDate))
		f.ErrorIs(f.DB.DiscardRestatement(f.Ctx, report.Number, model.Author{}), db.ErrRefused)

		// Regardless of the current Processor, a restore yields the restated version, and a resend is a duplicate.
		f.deleteStatement("a")
		f.Len(f.verifyDay(testDate), 1)
		f.insertPoolRow(testDate, "a", "acct")
		after := f.runFullPass(testDate)
		f.Equal("acct 3", f.describeStatement("a"))
		f.Equal(model.Counts{Recorded: 3, Duplicates: 1}, after.Counts)
		f.Greater(after.Revision, before.Revision)
		f.Empty(f.verifyDay(testDate))

		f.setProcessorCredits("4")
		f.NoError(f.applyRestatement(f.runPreview().Number))
		f.Equal(3, f.QueryValue[int](`SELECT max(version) FROM daybook.versions WHERE id = 'a'`))
		f.Exec(`SELECT mirror_changes('mirror', 100)`)
		f.Empty(f.QueryValue[[]string](`SELECT mirror_differs('mirror')`))
		f.EqualValues(4, f.pruneDay(testDate))
		f.Empty(f.verifyDay(testDate))
	})

	t.Run("preserves_decisions", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.insertPoolRow(testDate, "a", "decided before")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))

		f.setProcessorCredits("2")
		report := f.runPreview()
		f.insertPoolRow(testDate, "b", "decided since")
		f.setProcessorCredits("1")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.deleteStatement("c")

		f.NoError(f.applyRestatement(report.Number))
		f.Equal([]string{"decided before 2", "decided since 1", ""},
			[]string{f.describeStatement("a"), f.describeStatement("b"), f.describeStatement("c")})
		f.Equal([]string{"b", "c"}, f.getReport(report.Number).SkippedIDs)
	})

	t.Run("stale_preview_does_not_overwrite_newer_one", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.setProcessorCredits("2")
		stale := f.runPreview()
		for _, credits := range []string{"3", "1"} { // this ends at the amounts that the stale preview read
			f.setProcessorCredits(credits)
			f.NoError(f.applyRestatement(f.runPreview().Number))
		}
		f.NoError(f.applyRestatement(stale.Number))
		f.EqualValues(3, f.getReport(stale.Number).SkippedOnApply)
		f.Equal("acct 1", f.describeStatement("a"))
	})

	t.Run("reports_reason_for_refusal", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.setProcessorCredits("2")
		complete, batches := f.runPreview(), f.splitRestatement()
		f.NoError(f.previewBatch(batches[0]))
		f.ErrorContains(f.applyRestatement(batches[0].Number), "is unfinished")
		f.ErrorContains(f.applyRestatement(99), "there is no restatement 99")

		f.Exec(`SELECT daybook.enable_processor()`)
		f.processor = nil
		f.ErrorIs(f.previewBatch(batches[1]), db.ErrNeedsProcessor)

		f.NoError(f.DB.DiscardRestatement(f.Ctx, batches[0].Number, model.Author{}))
		f.ErrorContains(f.previewBatch(batches[1]), "has been discarded")
		f.ErrorContains(f.applyRestatement(batches[0].Number), "is discarded")
		f.Equal(3, f.QueryValue[int](`SELECT count(*) FROM daybook.previewed_changes`),
			"only the other restatement's changes remain")

		f.Exec(`SELECT daybook.unsubscribe('mirror')`)
		f.EqualValues(3, f.pruneDay(testDate))
		f.ErrorContains(f.applyRestatement(complete.Number), "has been pruned")
		_, err := f.DB.OpenRestatement(f.Ctx, db.RestatementScope{From: testDate.AddDays(-1), To: testDate.AddDays(1)},
			"previewer")
		f.ErrorContains(err, "2026-01-15 has been pruned")
	})

	t.Run("does_not_resolve_missing_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		before := testDate.AddDays(-1)
		f.insertPoolRow(before, "a", "lost")
		f.runFullPass(before)
		f.deleteStatement("a")
		f.insertPoolRow(testDate, "a", "another")
		f.runFullPass(testDate)
		f.setProcessorCredits("2")
		f.NoError(f.applyRestatement(f.runPreview().Number))
		f.Zero(f.pruneDay(before), "its row is the only copy")
		f.Len(f.verifyDay(before), 1)
	})

	t.Run("reports_open_conflicts_and_deleted_pool_rows", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.insertPoolRow(testDate, "a", "a conflict")
		f.runFullPass(testDate)
		f.EqualValues(1, f.runPreview().OpenConflicts)

		f.Exec(`SET LOCAL session_replication_role = replica; DELETE FROM daybook.pool WHERE id = 'b'`)
		r, err := f.DB.OpenRestatement(f.Ctx, db.RestatementScope{From: testDate, To: testDate}, "previewer")
		f.NoError(err)
		_, err = f.DB.SplitRestatement(f.Ctx, r)
		f.ErrorContains(err, "deleted manually")
	})

	t.Run("apply_skips_locked_batch_and_retries_it", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.setProcessorCredits("2")
		number := f.runPreview().Number
		f.Exec(`SELECT daybook.apply_restatement($1, false, 'applier', 'a test')`, number)
		other := f.BeginTx()
		_, err := other.Exec(f.Ctx, `SELECT FROM daybook.restatement_batches WHERE batch = 2 FOR UPDATE`)
		f.NoError(err)

		applied := make(chan error, 1)
		go func() { applied <- f.applyRestatement(number) }()
		f.WaitUntil("the apply blocks or returns", func() bool {
			return len(applied) > 0 || f.describeStatement("c") == "acct 2" && f.HasLockWaiter()
		})
		f.Equal("partly applied", f.getReport(number).State)
		f.NoError(other.Rollback(f.Ctx))

		f.NoError(<-applied)
		f.Equal("applied", f.getReport(number).State)
		f.Equal([]string{"a", "b", "c"},
			f.QueryValue[[]string](`SELECT array_agg(id ORDER BY id) FROM daybook.versions WHERE kind = 'replaced'`))
	})

	t.Run("apply_does_not_report_waits_between_its_sessions", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.setProcessorCredits("2")
		number := f.runPreview().Number
		other := f.BeginTx()
		_, err := other.Exec(f.Ctx, `SELECT FROM daybook.statements FOR UPDATE`)
		f.NoError(err)
		applied := make(chan error, 1)
		go func() { applied <- f.applyRestatement(number) }()
		// The first session waits for the statements, and the other two for the first.
		f.WaitForQuery(`
			SELECT count(*) = 3 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)

		var holders []int
		watching, stop := context.WithCancel(f.Ctx)
		f.DB.WatchLocks(watching, func(wait db.LockWait) { holders = append(holders, wait.Session); stop() })
		f.Equal([]int{int(other.Conn().PgConn().PID())}, slices.Compact(holders))
		f.NoError(other.Rollback(f.Ctx))
		f.NoError(<-applied)
	})
}

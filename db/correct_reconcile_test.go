package db_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestReconciliation(t *testing.T) {
	t.Parallel()

	t.Run("reports_each_difference_kind_without_writes", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"same 1, amended 10, deleted 7, moved 3, spoiled 2", "other 1"})
		f.importFileAndRun("from-a-file 1")
		f.feedAndRun("from-a-feeder 1")
		f.pruneDay(testDate)
		tables := map[string]string{
			"daybook.statements": "statements.*", "daybook.days": "days.*", "daybook.pool": "pool.*",
			"daybook.events": "events.*", "daybook.passes": "passes.*",
		}
		before := f.dumpRows(tables)

		report := f.reconcileLedger(ledger{"same 1, amended 14, backdated 20, spoiled -2", "other 1, moved 3"})
		f.Equal("1 added, 2 changed, 1 gone, 2 unchanged, 1 rejected", formatCounts(report))
		f.Equal([]db.AddedOrGoneTotal{
			{Kind: "added", Currency: "EUR", Statements: 1, Credits: "20.00", Debits: "0.00"},
			{Kind: "gone", Currency: "EUR", Statements: 1, Credits: "7.00", Debits: "0.00"},
		}, report.Totals)
		f.Equal([]db.Difference{
			{Currency: "EUR", Field: "business_date", Statements: 1},
			{Currency: "EUR", Field: "credits", Statements: 1, Up: new("4.00"), Down: new("0")},
			{Currency: "EUR", Field: "closing", Statements: 1, Up: new("4.00"), Down: new("0")},
		}, report.Differences)
		var largest []string
		for _, change := range report.Largest {
			largest = append(largest, change.Kind+" "+change.ID)
		}
		f.Equal([]string{"added backdated", "gone deleted", "changed amended", "changed moved"}, largest)
		f.Contains(
			report.Largest[3].Fields,
			db.FieldComparison{
				Name:     "business_date",
				Stored:   new("2026-01-15"),
				Incoming: new("2026-01-16"),
				Differs:  true,
			},
		)
		f.Equal([]db.Rejection{{Reason: "credits -2.00 is negative", Statements: 1, ID: "spoiled"}}, report.Rejections)
		f.Equal([]string{"deleted"}, report.GoneIDs)
		f.Equal(before, f.dumpRows(tables))

		const selectRowCounts = `
			SELECT ARRAY[(SELECT count(*) FROM daybook.source_rows),
			             (SELECT count(*) FROM daybook.previewed_changes),
			             (SELECT count(*) FROM daybook.unlisted_ids)]`
		f.Equal([]int{3, 5, 0}, f.QueryValue[[]int](selectRowCounts), "nothing must be stored for an unchanged row")
		f.NoError(f.DB.DiscardRestatement(f.Ctx, report.Number, model.Author{}))
		f.Equal([]int{0, 0, 0}, f.QueryValue[[]int](selectRowCounts))
	})

	t.Run("result_is_independent_of_pruning", func(t *testing.T) {
		t.Parallel()
		for _, c := range []struct {
			name string
			// history has deliveries as for [fixture.deliverRows], and the actions "keep", "dismiss", "void" and
			// "gone".
			history string
			// source and after are each a [ledger], with "|" between the days. after is the result of an apply with
			// --void.
			source, expected, after string
		}{
			{"an equal row twice", "source: a 1", "a 1, a 1", "1 unchanged", "a 1"},
			{"a new row twice", "source: b 1", "a 1, a 1, b 1", "1 added, 1 unchanged", "a 1, b 1"},
			{"two rows, reordered", "source: a 1, a 2", "a 2, a 1", "1 unchanged, 1 rejected", "a 1"},
			{"two rows, both new", "source: a 1", "a 3, a 2", "1 changed, 1 rejected", "a 3"},
			{"a bad row and a good", "source: a 1", "a -1, a 2", "1 changed, 1 rejected", "a 2"},
			{"an ID on two days", "source: a 1", "a 1|a 1", "1 unchanged, 1 rejected", "a 1|"},
			{"a new ID on two days", "source: b 1", "a 1|a 1", "1 added, 1 gone, 1 rejected", "a 1|"},
			{"moved and now bad", "source: a 1", "|a -1", "1 rejected", "a 1|"},
			{"a file's is not gone", "file: a 1; source: a 1", "", "", "a 1"},
			{"a file's can change", "file: a 1", "a 2", "1 changed", "a 2"},
			{"a file's can move", "file: a 1", "|a 1", "1 changed", "|a 1"},
			{"a file's on two days", "file: a 1", "a 1|a 7", "1 unchanged, 1 rejected", "a 1|"},
			{"an open conflict", "source: a 1; source: a 9", "a 9", "1 changed", "a 9"},
			{"replaced", "source: a 1; file: a 5; replace", "a 1", "1 decided", "a 5"},
			{"replaced, and now equal", "source: a 1; file: a 5; replace", "a 5", "1 unchanged", "a 5"},
			{"replaced, and deleted", "source: a 1; file: a 5; replace", "", "1 gone, 1 overriding", ""},
			{"replaced, and amended", "source: a 1; file: a 5; replace", "a 2", "1 changed, 1 overriding", "a 2"},
			{
				"replaced, and amended by a relist",
				"source: a 1; file: a 5; replace; source: a 2", "a 2", "1 changed, 1 overriding", "a 2",
			},
			{"replaced twice", "source: a 1; file: a 5; replace; file: a 6; replace", "a 1", "1 decided", "a 6"},
			{"replaced after a relist", "source: a 1; source: a 2; file: a 5; replace", "a 2", "1 decided", "a 5"},
			{"replaced, file first", "file: a 1; source: a 1; file: a 5; replace", "a 1", "1 decided", "a 5"},
			{
				"replaced from the source, which changes back",
				"source: a 1; source: a 9; replace", "a 1", "1 changed, 1 overriding", "a 1",
			},
			{
				"replaced from the source, which deletes it",
				"source: a 1; source: a 9; replace", "", "1 gone, 1 overriding", "",
			},
			{"kept", "source: a 1; source: a 9; keep", "a 9", "1 decided", "a 1"},
			{"kept, and amended", "source: a 1; source: a 9; keep", "a 8", "1 changed", "a 8"},
			{"kept against a file", "source: a 1; file: a 9; keep", "a 9", "1 changed", "a 9"},
			{"dismissed", "source: a 1; source: a 9; dismiss", "a 9", "1 decided", "a 1"},
			{"kept, and then gone", "source: a 1; source: a 9; keep; gone", "a 9", "1 added", "a 9"},
			{"gone, and then kept", "source: a 1; gone; source: a 9; keep", "a 9", "1 decided", ""},
			{"gone, and then sent in a file", "source: a 1; gone; file: a 5; replace", "", "", "a 5"},
			{"voided after a relist", "source: a 1; source: a 2; void", "a 2", "1 decided", ""},
			{"voided", "source: a 1; void", "a 1", "1 decided", ""},
			{"voided, and deleted", "source: a 1; void", "", "", ""},
			{"voided, and amended", "source: a 1; void", "a 2", "1 added, 1 overriding", "a 2"},
			{"voided, and moved", "source: a 1; void", "|a 1", "1 added, 1 overriding", "|a 1"},
			{"replaced and voided", "source: a 1; file: a 5; replace; void", "a 1", "1 decided", ""},
		} {
			t.Run(c.name, func(t *testing.T) {
				f := newPooledFixture(t)
				source, after := ledger(strings.Split(c.source, "|")), ledger(strings.Split(c.after, "|"))
				for _, prune := range []bool{false, true} {
					f.Exec(`UPDATE daybook.settings SET batch_rows = 1`)
					for action := range strings.SplitSeq(c.history, "; ") {
						switch action {
						case "keep":
							f.NoError(f.decideOldest("kept"))
						case "dismiss":
							f.NoError(f.decideOldest("dismissed"))
						case "gone":
							f.NoError(f.applyAndVoid(f.reconcileLedger(ledger{""}).Number))
						case "void":
							f.NoError(f.voidStatements("a"))
						default:
							f.deliverRows([]string{action}, prune)
						}
					}
					report := f.reconcileLedger(source)
					f.Equal(c.expected, formatCounts(report), "pruning: %t", prune)
					f.NoError(f.applyAndVoid(report.Number))
					f.Equal(after, f.readLedger(len(after)))

					repeated := f.reconcileLedger(source)
					f.Zero(repeated.Added+repeated.Changed+repeated.Gone, formatCounts(repeated))
					f.Empty(f.verifyDay(testDate))
					f.Exec(restoreInitialState)
				}
			})
		}
	})

	t.Run("decision_on_bare_id_persists_until_lookup_changes", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setLookupProcessor(ledger{"replaced 1, voided 1"})
		f.recordLedger(ledger{"replaced, voided"})
		f.deliverRows([]string{"file: replaced 5", "replace"}, true)
		f.NoError(f.voidStatements("voided"))
		f.Equal([]string{"replaced", "voided"}, f.reconcileLedger(ledger{"replaced, voided"}).DecidedIDs)

		f.setLookupProcessor(ledger{"replaced 2, voided 2"})
		report := f.reconcileLedger(ledger{"replaced, voided"})
		f.Equal("1 added, 1 changed, 2 overriding", formatCounts(report))
	})

	t.Run("new_processor_preserves_decisions_on_complete_rows", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 1, b 1, c 1", "file: a 5", "replace"}, true)
		f.NoError(f.voidStatements("b"))
		f.setProcessorCredits("7")
		f.Equal("1 unchanged, 2 decided", formatCounts(f.reconcileLedger(ledger{"a 1, b 1, c 1"})))
	})

	t.Run("recorded_row_of_repeated_id_stays_unchanged", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1 first, a 1 second"})
		f.setProcessorCredits("7")
		f.Equal("1 unchanged, 1 rejected", formatCounts(f.reconcileLedger(ledger{"a 1 second, a 1 first"})))
	})

	t.Run("reports_moves_across_range_boundary", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"came 1", "left 1", ""})
		second := db.StatementFilter{From: testDate.AddDays(1), To: testDate.AddDays(1)}
		report := f.reconcileWithFilter(second, ledger{"", "came 1", "left 1"})
		f.Equal("1 changed, 1 gone", formatCounts(report))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal(ledger{"", "came 1, left 1", ""}, f.readLedger(3))
	})

	t.Run("account_filter_excludes_other_accounts", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(
			ledger{"same 1 A, leaves 1 A, joins 1 B, moves 1 B, gone 1 A, bad 1 A, b1 1 B, b2 1 B, b3 1 B, b4 1 B", ""},
		)
		report := f.reconcileWithFilter(
			db.StatementFilter{From: testDate, To: testDate.AddDays(1), Account: "A"},
			ledger{
				"same 1 A, leaves 1 B, joins 1 A, bad -1 B, new 1 A, unknown, b1 1 B, b2 2 B, b3 -1 B, b5 1 B",
				"moves 1 A",
			},
		)
		f.Equal("1 added, 3 changed, 1 gone, 1 unchanged, 2 rejected", formatCounts(report))
		f.NoError(f.applyAndVoid(report.Number))
		f.Equal(
			ledger{"b1 1 B, b2 1 B, b3 1 B, b4 1 B, bad 1 A, joins 1 A, leaves 1 B, new 1 A, same 1 A", "moves 1 A"},
			f.readLedger(2),
		)
	})

	t.Run("account_filter_rejects_id_listed_for_other_account", func(t *testing.T) {
		f := newPooledFixture(t)
		source := ledger{"same-day 1 B, same-day 7 A, two-days 1 B", "two-days 7 A"}
		f.recordLedger(source)
		report := f.reconcileWithFilter(db.StatementFilter{From: testDate, To: source.getLastDate(), Account: "A"},
			source)
		f.Equal("2 rejected", formatCounts(report))
	})

	t.Run("rejects_undetected_missing_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, b 1", "c 1"})
		f.pruneDay(testDate.AddDays(1))
		f.deleteWithoutCopy("a")
		f.deleteWithoutCopy("c")
		source := ledger{"a 2, b 1, new 1", "c 2"}
		report := f.reconcileLedger(source)
		f.Equal("1 added, 1 unchanged, 2 rejected", formatCounts(report))
		f.Contains(report.Rejections[0].Reason, "gone missing")

		_, err := f.DB.AcceptLosses(f.Ctx, testDate.AddDays(1), onCallAuthor)
		f.NoError(err)
		f.Equal("2 added, 1 unchanged, 1 rejected", formatCounts(f.reconcileLedger(source)))
		f.Equal(new(report.Number+1), f.getReport(report.Number).Newer)
	})

	t.Run("rejects_damaged_statement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"deleted 1, altered 1"})
		f.deleteStatement("deleted")
		f.Exec(`UPDATE daybook.statements SET credits = 2`)
		report := f.reconcileLedger(ledger{"deleted 1, altered 1"})
		f.Equal("2 rejected", formatCounts(report))
		f.Contains(report.Rejections[0].Reason, "starter verify")
	})

	t.Run("compares_foreign_statement_and_never_reports_it_gone", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`
			INSERT INTO daybook.statements
			    (id, business_date, account, currency, region, opening, credits, debits, closing)
			SELECT id, $1, 'acct', 'EUR', '', 0, 1, 0, 1
			FROM unnest('{same, differs, unlisted}'::text[]) AS id`, testDate)
		report := f.reconcileLedger(ledger{"same 1, differs 2"})
		f.Equal("1 changed, 1 unchanged", formatCounts(report))
		f.NoError(f.applyAndVoid(report.Number))
		f.Equal(ledger{"differs 2, same 1, unlisted 1"}, f.readLedger(1))
	})

	t.Run("stale_listing_reverts_nothing", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, same 1"})
		r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate})
		f.NoError(f.DB.InsertSourceRows(f.Ctx, model.ReconciledDay{Restatement: r, Date: testDate}, db.Origin{},
			func(add db.AddRowFunc) (string, error) {
				f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 2, b 1, same 2"}).Number))
				return ledger{"a 3, same 1"}.newLister(testDate)(add)
			}))
		f.Equal("1 unchanged, 1 skipped", formatCounts(f.finishReconciliation(r)))
	})

	t.Run("has_no_result_until_complete", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, b 1", "c 1"})
		source := ledger{"a 1, new 1", "c 2", ""}
		r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate.AddDays(1)})
		f.ErrorContains(f.insertSourceRows(r, testDate.AddDays(1), source), "a completed step of restatement")
		f.NoError(f.insertSourceRows(r, testDate, source))
		f.ErrorIs(f.insertSourceRows(r, testDate, source), db.ErrChanged)
		f.compareListedBatches(r)

		second := model.ReconciledDay{Restatement: r, Date: testDate.AddDays(1)}
		f.ErrorContains(f.DB.InsertSourceRows(f.Ctx, second, db.Origin{}, func(add db.AddRowFunc) (string, error) {
			_, err := source.newLister(second.Date)(add)
			return "", errors.Join(err, errors.New("the ledger is down"))
		}), "the ledger is down")
		f.ErrorContains(f.DB.FinishReconciliation(f.Ctx, r), "a completed step of restatement")
		f.NoError(f.insertSourceRows(r, second.Date, source))
		f.ErrorContains(f.DB.FinishReconciliation(f.Ctx, r), "a completed step of restatement")
		f.compareListedBatches(r)

		f.ErrorContains(f.applyRestatement(r.Number), "is unfinished")
		unfinished := f.getReport(r.Number)
		f.Empty(formatCounts(unfinished))
		f.Empty(unfinished.GoneIDs)
		f.Equal("1 added, 1 changed, 1 gone, 1 unchanged", formatCounts(f.finishReconciliation(r)))
		f.NoError(f.DB.FinishReconciliation(f.Ctx, r))
		f.NoError(f.DB.AbandonReconciliation(f.Ctx, r))
		f.Equal("previewed", f.getReport(r.Number).State)
		f.Equal("1 added, 1 changed, 1 gone, 1 unchanged", formatCounts(f.getReport(r.Number)))
	})

	t.Run("retry_terminates_only_its_own_frozen_listing", func(t *testing.T) {
		f := newPooledFixture(t)
		r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate})
		beginWithCall := func(call string) pgx.Tx {
			tx, err := f.connectAsOwner().Begin(f.Ctx)
			f.NoError(err)
			_, err = tx.Exec(f.Ctx, `SELECT daybook.`+call)
			f.NoError(err)
			return tx
		}
		frozen := beginWithCall(fmt.Sprintf(`terminate_previous_source_copy(%d)`, r.Number))
		run := beginWithCall(fmt.Sprintf(`terminate_previous_listing('%s')`, testDate))

		f.NoError(f.insertSourceRows(r, testDate, ledger{"a 1"}))
		f.Error(frozen.Commit(f.Ctx))
		f.NoError(run.Commit(f.Ctx))
	})

	t.Run("requires_source_and_ended_days", func(t *testing.T) {
		f := newPooledFixture(t)
		_, err := f.DB.OpenReconciliation(f.Ctx, db.StatementFilter{From: testDate, To: testDate}, "reconciler")
		f.ErrorIs(err, db.ErrRefused)
		f.ErrorContains(err, "has no source")

		f.Exec(`UPDATE daybook.settings SET source = true`)
		_, err = f.DB.OpenReconciliation(f.Ctx,
			db.StatementFilter{From: testDate, To: statement.DateOf(f.now).AddDays(1)}, "me")
		f.ErrorContains(err, "has not ended")
	})

	t.Run("splits_source_rows_by_bytes", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_bytes = 100000`)
		r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate})
		large := strings.Repeat("x", 50_000)
		f.NoError(f.insertSourceRows(r, testDate, ledger{strings.Repeat("a 1 "+large+", ", 6)}))
		f.Equal([]int{2, 2, 2},
			f.QueryValue[[]int](`SELECT array_agg(daybook.count_seqs(seqs)) FROM daybook.restatement_batches`))
	})

	t.Run("batch_scans_only_its_rows_with_stale_statistics", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 100`)
		list := func() model.Restatement {
			r := f.openReconciliation(db.StatementFilter{From: testDate, To: testDate})
			pool := sample.Pool{Date: testDate, Statements: 5000}
			f.NoError(
				f.DB.InsertSourceRows(f.Ctx, model.ReconciledDay{Restatement: r, Date: testDate}, db.Origin{},
					newUTCLister(pool.AddRows)),
			)
			return r
		}
		earlier := list()
		f.Exec(`ANALYZE daybook.source_rows`) // so the planner expects the next reconciliation to have no rows
		f.NoError(f.DB.DiscardRestatement(f.Ctx, earlier.Number, model.Author{}))
		f.Exec(`VACUUM daybook.source_rows`)
		r := list()

		tx := f.BeginTx()
		_, err := tx.Exec(f.Ctx, `SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off`)
		f.NoError(err)
		var plan string
		f.NoError(
			tx.QueryRow(f.Ctx, `EXPLAIN (ANALYZE, FORMAT JSON) `+db.SelectSourceRows, r.Number, 1, testDate).
				Scan(&plan),
		)
		f.Contains(plan, `"Actual Rows": 100`)
		f.NotContains(plan, `"Actual Rows": 5000`)
	})
}

// setLookupProcessor sets a Processor that completes rows with a bare ID from a ledger's first day.
func (f *fixture) setLookupProcessor(l ledger) {
	f.setProcessor(func(s *statement.Statement) {
		for row := range strings.SplitSeq(l[0], ", ") {
			if credits, report := strings.CutPrefix(row, s.ID+" "); report && s.Account == "" {
				populateStatement(s, credits)
			}
		}
	})
}

package db_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// describeChanges reads a consumer's changes, and describes each as its kind, its ID and its version.
func (f *fixture) describeChanges(consumer string) []string {
	return f.QueryValue[[]string](
		`SELECT ARRAY(SELECT concat_ws(' ', kind, id, version) FROM daybook.next_changes($1))`,
		consumer,
	)
}

func TestApplyReconciliation(t *testing.T) {
	t.Parallel()

	t.Run("is_versioned_and_survives_restore_and_relist", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.recordLedger(ledger{"same 1, amended 1, deleted 1 other, moved 1", ""})
		f.addConsumer("late", fromNow)
		source := ledger{"amended 2, backdated 3, same 1", "moved 1"}
		report := f.reconcileLedger(source)

		f.setProcessorCredits("9") // the apply must not call the Processor
		f.NoError(f.applyRestatement(report.Number))
		f.Equal(ledger{"amended 2, backdated 3, deleted 1 other, same 1", "moved 1"}, f.readLedger(2))
		f.EqualValues(1, f.getReport(report.Number).NotVoided)
		for range 2 {
			f.NoError(f.applyAndVoid(report.Number))
		}
		f.Equal(source, f.readLedger(2))
		f.ElementsMatch(
			[]string{"replaced amended 2", "recorded backdated 1", "replaced moved 2", "settled", "removed deleted 2"},
			f.describeChanges("late"),
		)
		f.Equal(model.Counts{Recorded: 5, Exceptions: 1}, f.GetDay(testDate).Counts)
		f.Zero(f.GetDay(testDate).OpenExceptions)
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.source_rows`))
		f.requireConsistent(2)

		for _, id := range []string{"amended", "backdated", "deleted", "moved"} {
			history, err := f.DB.GetHistory(f.Ctx, id)
			f.NoError(err)
			latest := history.Versions[len(history.Versions)-1]
			f.Regexp(`^applier \(login \w+\), applying restatement 1 as previewed by reconciler`, latest.Actor)
			f.Equal("a test", latest.Reason)
			if sent := history.Submissions[len(history.Submissions)-1]; id != "deleted" {
				f.Equal([]any{*latest.Row, "the ledger"}, []any{sent.Row, *sent.Source})
			}
		}

		f.Exec(`DELETE FROM daybook.statements WHERE id <> 'same'`)
		f.runFullPass(testDate)
		f.runFullPass(testDate.AddDays(1))
		f.Equal(source, f.readLedger(2), "a restore must use the applied values, not the Processor's")
		f.processor = nil
		f.Equal("3 unchanged", formatCounts(f.runPreview()))

		for _, prune := range []bool{false, true} {
			if prune {
				f.Positive(f.pruneDay(testDate))
			}
			pool := f.GetDay(testDate).Pool
			f.recordLedger(source)
			f.Equal(pool, f.GetDay(testDate).Pool, "a relist finds nothing new")
			f.Equal("4 unchanged", formatCounts(f.reconcileLedger(source)))
			f.requireConsistent(2)
		}
		f.EqualValues(1, f.relistAndRun("amended 1").OpenExceptions, "a relist must detect a reverted value")
	})

	t.Run("adds_gone_statement_that_reappears", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.recordLedger(ledger{"a 1"})
		f.NoError(f.applyAndVoid(f.reconcileLedger(ledger{""}).Number))
		f.relistAndRun("a 1")
		f.Equal(ledger{""}, f.readLedger(1))

		report := f.reconcileLedger(ledger{"a 1"})
		f.Equal("1 added", formatCounts(report))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal(ledger{"a 1"}, f.readLedger(1))
		f.requireConsistent(1)
	})

	t.Run("skips_statements_changed_since_preview", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"replaced 1, voided 1, lost 1, gone 1, returns 1, plain 1"})
		f.NoError(f.voidStatements("returns"))
		report := f.reconcileLedger(ledger{"replaced 2, voided 2, lost 2, returns 2, new 2, new-and-void 2, plain 2"})
		f.Equal("3 added, 4 changed, 1 gone, 1 overriding", formatCounts(report))

		f.deliverRows([]string{"file: replaced 5, gone 5, returns 5, new 5, new-and-void 5", "replace"}, false)
		f.NoError(f.voidStatements("voided", "new-and-void"))
		f.deleteStatement("lost")
		f.NoError(f.applyAndVoid(report.Number))
		f.Equal(ledger{"gone 5, new 5, plain 2, replaced 5, returns 5"}, f.readLedger(1))
		f.Equal([]string{"gone", "lost", "new", "new-and-void", "replaced", "returns", "voided"},
			f.getReport(report.Number).SkippedIDs)
	})

	t.Run("preserves_later_keep_decision", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 1", "source: a 9"}, false)
		report := f.reconcileLedger(ledger{"a 9"})
		f.NoError(f.decideOldest("kept"))
		f.NoError(f.applyRestatement(report.Number))
		f.Equal([]string{"a"}, f.getReport(report.Number).SkippedIDs)
	})

	t.Run("skips_concurrently_inserted_id", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1"})
		report := f.reconcileLedger(ledger{"a 1, new 2"})
		other := f.BeginTx()
		_, err := other.Exec(f.Ctx, `
			INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
			VALUES ('new', $1, 'acct', 'EUR', 0, 5, 0, 5)`, testDate)
		f.NoError(err)

		applied := make(chan error, 1)
		go func() { applied <- f.applyRestatement(report.Number) }()
		f.WaitUntil("the apply blocks or returns", func() bool {
			return len(applied) > 0 ||
				f.QueryValue[bool](`SELECT pg_sequence_last_value('daybook.pool_seq_seq') > 1`) && f.HasLockWaiter()
		})
		f.NoError(other.Commit(f.Ctx))
		f.NoError(<-applied)
		f.Equal([]string{"new"}, f.getReport(report.Number).SkippedIDs)
		f.EqualValues(1, f.GetDay(testDate).Pool)
	})

	t.Run("succeeds_during_pass", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.Exec(`UPDATE daybook.settings SET deadline = '1 microsecond'`) // or the apply would wait for the pass
		f.NoError(f.DB.ImportRows(f.Ctx, parseFeed("a 1", "b 1")))
		plan := f.planFullPass(testDate)
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 1, c 1"}).Number))
		f.Equal(model.Running, f.GetDay(testDate).State)

		f.Exec(`UPDATE daybook.settings SET source = false`)
		f.Equal(model.Counts{Recorded: 3, Duplicates: 1}, f.writeAndSettle(testDate, plan).Counts)
		f.Equal(1, f.QueryValue[int](`SELECT count(*) FROM daybook.events WHERE kind = 'settled'`))
		f.requireConsistent(1)
	})

	t.Run("changed_statement_does_not_reduce_shortfall", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`SELECT daybook.expect($1, 4)`, testDate)
		f.recordLedger(ledger{"a 1, b 1"})
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 2, b 2, c 1"}).Number))
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 2, b 2, c 2"}).Number))
		f.EqualValues(1, f.GetDay(testDate).Shortfall)
	})

	t.Run("closes_resolved_exceptions_and_withdraws_conflicts", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: same 1, moved-on 1, invalid -1", "source: same 9, moved-on 9, invalid -1"},
			false)
		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"same 9, moved-on 5, invalid 1"}).Number))
		f.Equal([]string{"moved-on"},
			f.QueryValue[[]string](`SELECT array_agg(id) FROM daybook.exceptions WHERE resolution IS NULL`))
		f.Zero(f.replaceAllConflicts())
	})

	t.Run("fails_while_pool_sequence_is_behind", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 1, b 1"}, true)
		report := f.reconcileLedger(ledger{"a 1, b 1, c 1"})
		f.Exec(`SELECT setval('daybook.pool_seq_seq', 1)`)
		f.ErrorIs(f.applyRestatement(report.Number), db.ErrReusedSeqs)
		f.NoError(f.runSetup())
		f.NoError(f.applyRestatement(report.Number))
		f.Equal(ledger{"a 1, b 1, c 1"}, f.readLedger(1))

		f.EqualValues(1, f.pruneDay(testDate))
		f.Exec(`SELECT setval('daybook.pool_seq_seq', 2)`)
		f.True(f.QueryValue[bool](`SELECT daybook.is_sequence_behind()`),
			"the added row's seq is known after it is pruned")
	})

	t.Run("discard_after_partial_apply_publishes_settled", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 1`)
		f.recordLedger(ledger{""})
		f.addConsumer("late", fromNow)
		number := f.reconcileLedger(ledger{"a 1, b 1"}).Number
		f.Exec(`SELECT daybook.apply_restatement($1, false, 'applier', 'a test')`, number)
		for range 2 {
			f.NoError(f.DB.DiscardRestatement(f.Ctx, number, model.Author{}))
		}
		f.Equal([]string{"recorded a 1", "settled"}, f.describeChanges("late"))
	})

	t.Run("void_option_requires_reconciliation", func(t *testing.T) {
		f := recordThreeBatches(newPooledFixture(t))
		f.ErrorContains(f.applyAndVoid(f.runPreview().Number), "is not a reconciliation")
	})

	t.Run("converges_after_random_history", func(t *testing.T) {
		t.Parallel()
		const days = 2
		for seed := range uint64(3 * *caseMultiplier) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				f, random := newMirroredFixture(t), rand.New(rand.NewPCG(seed, 0))
				f.Exec(`UPDATE daybook.settings SET batch_rows = 2`)
				source := generateLedger(random, days)
				f.recordLedger(source)
				pickStoredID := func() []string {
					return f.QueryValue[[]string](
						`SELECT ARRAY(SELECT id FROM daybook.statements ORDER BY md5(id || $1) LIMIT 1)`,
						fmt.Sprint(random.Int()),
					)
				}
				forEachDay := func(action func(statement.Date)) {
					for i := range days {
						action(testDate.AddDays(i))
					}
				}
				actions := []func(){
					func() { source = generateLedger(random, days) },
					func() { f.recordLedger(source) },
					func() { f.importFileAndRun(fmt.Sprint("s", random.IntN(6), " ", random.IntN(3))) },
					func() { f.replaceAllConflicts() },
					func() { f.NoError(f.voidStatements(pickStoredID()...)) },
					func() {
						if err := f.applyRestatement(f.reconcileLedger(source).Number); err != nil {
							f.ErrorContains(err, "may be the new ID of")
						}
					},
					func() { forEachDay(func(d statement.Date) { f.pruneDay(d) }) },
					func() {
						before := f.readLedger(days)
						f.Exec(`DELETE FROM daybook.statements WHERE id = ANY ($1)`, pickStoredID())
						forEachDay(func(d statement.Date) { f.runFullPass(d) })
						f.Equal(before, f.readLedger(days))
					},
				}
				for range 6 {
					for range 6 {
						actions[random.IntN(len(actions))]()
						f.requireConsistent(days)
					}
					f.NoError(f.applyAndVoid(f.reconcileLedger(source).Number))
					f.requireConsistent(days)

					repeated := f.reconcileLedger(source)
					f.Zero(repeated.Added+repeated.Changed+repeated.Gone+repeated.Rejected+repeated.Skipped,
						formatCounts(repeated))
					f.EqualValues(strings.Count(strings.Join(source, ""), "s"), repeated.Unchanged+repeated.Decided)
				}
			})
		}
	})
}

// generateLedger assigns each of six IDs a random day and amount, or omits it.
func generateLedger(random *rand.Rand, days int) ledger {
	rows := make([][]string, days+1)
	for id := range 6 {
		dayIndex := random.IntN(days + 1)
		rows[dayIndex] = append(rows[dayIndex], fmt.Sprint("s", id, " ", random.IntN(3)))
	}
	l := make(ledger, days)
	for i := range l {
		l[i] = strings.Join(rows[i], ", ")
	}
	return l
}

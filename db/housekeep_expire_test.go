package db_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

var nextDay = testDate.AddDays(1)

// populateAllTables puts testDate's IDs, which all begin with "old", and its account "dormant" into every table that
// can contain either. The next day has a conflict with one of the IDs, and a reconciliation proposes to move another
// there.
func (f *fixture) populateAllTables() {
	f.recordLedger(
		ledger{"old-1 1 dormant, old-2 2 dormant, old-3 3 dormant, old-4 4 dormant, old-5 5 dormant", "new 1"},
	)
	f.listAndRun(testDate, ledger{"old-1 6 dormant, old-2 2 dormant, old-2 2 dormant"}.newLister(testDate))
	f.NoError(f.decideOldest("replaced"))
	f.NoError(f.voidStatements("old-3"))
	f.Exec(`UPDATE daybook.statements SET credits = 0 WHERE id = 'old-4'`)
	f.repairDay(testDate)
	f.importAndRun(newFeeStatement("old-6", "dormant", 1))
	_, err := retention.EraseDetails(
		f.Ctx,
		f.newDeployment(),
		retention.EraseInput{ID: "old-6", Apply: true, Author: privacyOfficerAuthor},
	)
	f.NoError(err)
	f.insertPoolRow(nextDay, "old-2", "acct")
	f.runFullPass(nextDay)
	f.NoError(f.decideOldest("kept"))
	report := f.reconcileLedger(ledger{"old-1 9 dormant, old-7 1 dormant, old-8 1", "new 1, old-5 5 dormant"})
	_, err = f.acceptDifferences(report.Number, "old-8")
	f.NoError(err)
	f.NotEmpty(f.checkBreaks())
	_, err = f.DB.AcceptBreaks(f.Ctx, testDate, nil, onCallAuthor)
	f.NoError(err)
	f.EqualValues(1, f.QueryValue[int](`SELECT daybook.prune_day($1, 1, true, NULL, NULL)`, testDate))
}

func (f *fixture) getTotals() []model.Total {
	totals, err := f.DB.GetTotals(f.Ctx, testDate, nextDay)
	f.NoError(err)
	return totals
}

func TestExpiry(t *testing.T) {
	t.Parallel()

	t.Run("deletes_statements_and_keeps_counts_and_seal", func(t *testing.T) {
		f := newPooledFixture(t)
		f.populateAllTables()
		first := f.closeBooks(testDate)
		f.addConsumer("ledger", testDate)
		f.readChanges("ledger", 100)
		before, totals, auditEvents := f.GetDay(testDate), f.getTotals(), f.listAuditEvents()
		f.Equal([]string{
			"acceptances",
			"account_dates",
			"breaks",
			"exceptions",
			"links",
			"pool",
			"previewed_changes",
			"repairs",
			"source_rows",
			"statements",
			"versions",
		}, f.findTablesContaining("dormant"))

		expired, blockers := f.runExpiry()
		f.Equal([]statement.Date{testDate}, expired)
		f.Contains(blockers, "2026-01-16 cannot expire, because it is not closed")
		f.Empty(f.findTablesContaining("dormant"))
		f.Equal([]string{"audit_events", "erasures", "exceptions", "pool"}, f.findTablesContaining("old-"),
			"the audit trail, and the next day's own row")
		f.Equal([]string{"receipt", "settled"},
			f.QueryValue[[]string](`SELECT array_agg(DISTINCT kind) FROM daybook.events`))
		for _, table := range []string{
			"pruned_listings", "erased_rows", "erased_ids", "deleted_ids", "damage", "missing_statement_claims",
		} {
			f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.`+table), table)
		}
		f.Zero(
			f.QueryValue[int](`SELECT sum(length(fingerprints)) FROM daybook.receipts WHERE business_date = $1`,
				testDate),
		)

		after := f.GetDay(testDate)
		f.Greater(after.Revision, before.Revision)
		before.Expired, before.Pruned, before.Revision, before.Breaks = true, before.Pool, after.Revision, new(int64(0))
		f.Equal(before, after)
		f.Equal(totals, f.getTotals())
		f.Subset(f.listAuditEvents(), auditEvents)
		f.Len(f.listAuditEvents(), len(auditEvents)+2, "the setting and the expiry")
		f.Contains(f.listAuditEvents(),
			"daybook: expire its statements, which numbered 5 (statements are kept for 30d)")
		f.Empty(f.readChanges("ledger", 100))

		later := f.closeBooks(nextDay)
		verified, err := check.VerifyRange(
			f.Ctx,
			f.newDeployment(),
			check.VerifyInput{First: testDate, Last: nextDay, Seal: later},
		)
		f.NoError(err)
		f.NoError(verified.Err())
		f.True(verified.Days[0].Expired)
		f.Equal(testDate, verified.SealCheck.ExpiredThrough)
		f.requireSealed(first)
	})

	t.Run("day_is_consistent_after_each_step", func(t *testing.T) {
		f := newPooledFixture(t)
		f.populateAllTables()
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 6, model.Author{Actor: "feeder"}))
		expectedSeal, totals, auditEvents := f.closeBooks(testDate), f.getTotals(), f.listAuditEvents()
		f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
		expired, err := f.DB.ExpireDay(f.Ctx, testDate)
		f.NoError(err)
		f.True(expired)

		steps := 0
		for more := true; more; steps++ {
			f.requireSealed(expectedSeal)
			f.Equal(model.Settled, f.runFullPass(testDate).State)
			f.Zero(f.pruneDay(testDate))
			f.Subset([]check.ProblemKind{check.ProblemExpiryBlocked, check.ProblemSourceDiffers}, f.listProblemKinds())
			f.Equal(totals, f.getTotals())
			f.Len(f.listAuditEvents(), len(auditEvents)+3, "two settings and the expiry")
			f.Equal([]string{"new"}, f.exportIDs(db.StatementFilter{From: testDate}))
			f.Empty(f.exportIDs(db.StatementFilter{Account: "dormant"}))
			more, err = f.DB.DeleteExpiredRows(f.Ctx)
			f.NoError(err)
		}
		f.Greater(steps, 6)
		f.Empty(f.findTablesContaining("dormant"))
	})

	t.Run("reports_blockers", func(t *testing.T) {
		t.Parallel()
		for expected, prepare := range map[string]func(*fixture){
			"is not closed":       func(f *fixture) { f.reopenDays(testDate) },
			"is not settled":      func(f *fixture) { f.insertPoolRow(testDate, "late", "acct") },
			"has open exceptions": func(f *fixture) { f.feedAndRun("late 1") },
			"has IDs with open exceptions on 2026-01-16": func(f *fixture) {
				f.insertPoolRow(nextDay, "a", "acct")
				f.runFullPass(nextDay)
			},
			"is damaged": func(f *fixture) {
				f.execWithGuardDisabled(`UPDATE daybook.statements SET credits = 9 WHERE id = 'a'`)
			},
			"has changes that the consumer late has not read": func(f *fixture) { f.addConsumer("late", testDate) },
			"has changes that the consumer nearly has not read": func(f *fixture) {
				f.addConsumer("nearly", testDate)
				f.Exec(`SELECT daybook.next_changes('nearly', 1)`) // all but "settled"
			},
			"has changes that the consumer current has not read": func(f *fixture) {
				later := newFeeStatement("later", "acct", 1)
				later.Date = nextDay
				f.importStatements(later)
				f.runFullPass(nextDay)
				f.addConsumer("current", statement.Date{})
				f.eraseAccount("acct") // whose one event has the later date
			},
		} {
			t.Run(expected, func(t *testing.T) {
				f := newPooledFixture(t)
				f.importAndRun(newFeeStatement("a", "acct", 1))
				f.closeBooks(testDate)
				prepare(f)
				expired, blockers := f.runExpiry()
				f.Empty(expired)
				f.Contains(blockers, "2026-01-15 cannot expire, because it "+expected)
				f.NotContains(blockers, "\n")
				f.Contains(f.listProblemKinds(), check.ProblemExpiryBlocked)
				f.False(f.QueryValue[bool](`SELECT daybook.expire_day($1)`, testDate), "the guard is in SQL")
			})
		}
	})

	t.Run("requires_retention_setting", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		f.closeBooks(nextDay)
		tryExpire := func(d statement.Date) bool { return f.QueryValue[bool](`SELECT daybook.expire_day($1)`, d) }
		f.False(tryExpire(testDate))
		f.Exec(`UPDATE daybook.settings SET keep_statements = '99y'`)
		f.False(tryExpire(testDate))
		_, err := f.SQL.Exec(f.Ctx, `UPDATE daybook.settings SET keep_statements = '29d'`)
		f.ErrorContains(err, "violates check constraint")

		f.Exec(
			`UPDATE daybook.settings SET keep_statements = (daybook.get_last_ended_day(now()) - $1) || 'd'`,
			testDate,
		)
		f.False(tryExpire(nextDay))
		f.True(tryExpire(testDate))
		f.Exec(`UPDATE daybook.settings SET keep_statements = '30d'`)
		f.False(tryExpire(nextDay), "the previous day's rows are not deleted yet")
	})

	t.Run("id_expires_with_its_last_versioned_day", func(t *testing.T) {
		f := newMirroredFixture(t)
		f.recordLedger(ledger{"forward 1, stays 1", "back 2"})
		f.feedAndRun("back 3")
		f.NoError(f.decideOldest("replaced"))
		f.feedAndRun("back 4")
		f.NoError(f.decideOldest("replaced"))
		f.insertPoolRow(nextDay, "forward", "acct")
		f.runFullPass(nextDay)
		f.NoError(f.decideOldest("replaced"))
		f.requireConsistent(2)
		f.closeAndExpire(testDate)

		f.Equal(ledger{"back 4", "forward 0"}, f.readLedger(2))
		f.EqualValues(5, f.QueryValue[int](`SELECT count(*) FROM daybook.versions`))
		f.Empty(f.verifyDay(nextDay))
		f.addConsumer("new", testDate)
		f.Subset(f.describeChanges("new"), []string{"recorded back 1", "replaced back 2", "replaced back 3"})

		f.closeAndExpire(nextDay)
		for _, table := range []string{"statements", "versions", "events", "pool", "exceptions"} {
			f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.`+table), table)
		}
	})

	t.Run("expired_day_rejects_writes", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1"})
		f.addConsumer("ledger", statement.Date{})
		f.closeAndExpire(testDate)

		_, err := f.DB.ReopenDays(f.Ctx, testDate.AddDays(-3), controllerAuthor)
		f.ErrorContains(err, "2026-01-12 has expired")
		_, err = f.DB.OpenRestatement(f.Ctx, db.RestatementScope{From: testDate, To: nextDay}, "previewer")
		f.ErrorContains(err, "2026-01-15 has expired")
		_, err = f.DB.OpenReconciliation(f.Ctx, db.StatementFilter{From: testDate, To: nextDay}, "reconciler")
		f.ErrorContains(err, "2026-01-15 has expired")
		_, err = f.SQL.Exec(f.Ctx, insertForeign)
		f.ErrorContains(err, "2026-01-15 has expired")

		for _, sentFor := range []statement.Date{testDate, testDate.AddDays(-7)} {
			f.False(f.QueryValue[bool](`SELECT daybook.is_listing_required($1, now(), true, now())`, sentFor))
			f.insertPoolRow(sentFor, "a", "resent")
			f.insertPoolRow(sentFor, "b", "resent")
			f.planFullPass(sentFor) // a pass that never finishes
			f.insertPoolRow(sentFor, "c", "resent")
			plan := f.planFullPass(sentFor)
			d := f.writeAndSettle(sentFor, plan)
			f.Equal(model.Settled, d.State)
			f.EqualValues(3, d.Discarded)
			discarded, err := f.DB.CountDiscardedRows(f.Ctx, sentFor, plan.PassNumber)
			f.NoError(err)
			f.EqualValues(3, discarded)
		}
		f.Exec(`TRUNCATE daybook.statements`)
		f.Empty(f.findTablesContaining("resent"))
		f.Empty(f.readChanges("ledger", 10))
		f.Empty(f.listProblemKinds())
	})

	t.Run("expired_id_is_reusable", func(t *testing.T) {
		f := newPooledFixture(t)
		f.importAndRun(newFeeStatement("erased", "acct", 1), newFeeStatement("void", "other", 1))
		f.NoError(f.voidStatements("void"))
		f.eraseAccount("acct")
		f.closeAndExpire(testDate)

		f.addConsumer("ledger", statement.Date{})
		repeated := []statement.Statement{newFeeStatement("erased", "acct", 2), newFeeStatement("void", "other", 2)}
		repeated[0].Date, repeated[1].Date = nextDay, nextDay
		f.importStatements(repeated...)
		f.runFullPass(nextDay)
		f.Subset(f.describeChanges("ledger"), []string{"recorded erased 1", "recorded void 1"})
		f.EqualValues(2, f.QueryValue[int](`SELECT count(details) FROM daybook.statements`))
	})

	t.Run("releases_erased_id_that_was_only_previewed", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1", "b 1"})
		f.finishReconciliation(f.openReconciliationWithRows(newFeeStatement("only previewed", "private", 1)))
		f.eraseAccount("private")
		f.Exec(`UPDATE daybook.erasures SET begun_at = $1::date`, testDate)
		f.closeAndExpire(testDate)
		f.Equal([]string{"erased_ids"}, f.findTablesContaining("only previewed"))
		f.closeAndExpire(nextDay)
		f.Empty(f.findTablesContaining("only previewed"))
	})

	t.Run("does_not_block_reconciliation_of_later_day", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"stays 1", "back 2, other 1"})
		f.feedAndRun("back 3")
		f.NoError(f.decideOldest("replaced"))
		f.closeAndExpire(testDate)
		found := f.reconcileWithFilter(db.StatementFilter{From: nextDay, To: nextDay}, ledger{"", "back 2, other 7"})
		f.Equal("1 changed, 1 decided", formatCounts(found))
		f.NoError(f.applyRestatement(found.Number))
	})

	t.Run("continuity_uses_expired_closing_balance", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET continuity = false`)
		f.insertMovement(testDate, "a1", "follows", 0, 10)
		f.insertMovement(testDate, "b1", "breaks", 0, 10)
		f.insertMovement(testDate, "c1", "closed", 0, 10)
		f.runFullPass(testDate)
		f.closeAndExpire(testDate)
		f.Exec(`UPDATE daybook.settings SET continuity = true`)

		f.insertMovement(nextDay, "a2", "follows", 10, 20)
		f.insertMovement(nextDay, "b2", "breaks", 11, 20)
		f.runFullPass(nextDay)
		f.Equal([]string{"b2"}, f.checkBreaks())
		f.EqualValues(1, f.claimBreaks("run"), "its alarm does not wait for the expired day")
		found, err := f.DB.ListBreaks(f.Ctx, nextDay)
		f.NoError(err)
		f.Equal([]db.Break{
			{
				ID:              "b2",
				Account:         "breaks",
				Currency:        "EUR",
				Opening:         "11.00",
				PreviousDate:    testDate,
				PreviousClosing: new("10.00"),
			},
		}, found)

		f.Exec(`UPDATE daybook.last_closings SET business_date = business_date - 400`)
		f.insertMovement(nextDay.AddDays(1), "a3", "follows", 20, 30)
		f.runFullPass(nextDay.AddDays(1))
		f.closeAndExpire(nextDay)
		f.EqualValues(2, f.QueryValue[int](`SELECT count(*) FROM daybook.last_closings`),
			"the inactive account's row must be deleted")
	})

	t.Run("preserves_breaks_of_later_days", func(t *testing.T) {
		f := newPooledFixture(t)
		random := rand.New(rand.NewPCG(27, 0))
		const days = 5
		for n := range days {
			for i := range 60 * *caseMultiplier {
				account := fmt.Sprint("account ", random.IntN(40**caseMultiplier))
				f.insertMovement(testDate.AddDays(n), fmt.Sprint(n, "-", i), account, random.IntN(3), random.IntN(3))
			}
			f.runFullPass(testDate.AddDays(n))
		}
		runFullCheck := func(first int) (breaks []db.Break) {
			for n := first; n < days; n++ {
				found, err := f.DB.VerifyContinuity(f.Ctx, testDate.AddDays(n))
				f.NoError(err)
				for _, b := range found {
					if b.PreviousID != nil && !b.PreviousDate.After(testDate.AddDays(first-1)) {
						b.PreviousID = nil
					}
					breaks = append(breaks, b)
				}
			}
			return breaks
		}
		for n := range days - 1 {
			expected := runFullCheck(n + 1)
			f.NotEmpty(expected)
			f.closeAndExpire(testDate.AddDays(n))
			f.Equal(expected, runFullCheck(n+1))
		}
	})

	t.Run("date_index_stays_selective_after_page_reuse", func(t *testing.T) {
		f := newFixture(t)
		record := func(n int) {
			f.LoadPool(sample.Pool{Date: testDate.AddDays(n), Statements: 12_000})
			f.runFullPass(testDate.AddDays(n))
			f.Exec(`VACUUM daybook.statements`)
		}
		f.Exec(
			`ALTER TABLE daybook.statements SET (fillfactor = 30, autovacuum_enabled = off)`,
		) // more pages, fewer rows
		record(0)
		record(1)
		f.closeAndExpire(testDate)
		f.Exec(`VACUUM daybook.statements`)
		record(2)
		f.runExpiry()

		countPagesRead := func(n int) (pages int) {
			tx := f.execUncommitted(`SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0`)
			defer func() { f.NoError(tx.Rollback(f.Ctx)) }()
			var plan []struct {
				Plan struct {
					Pages int `json:"Lossy Heap Blocks"`
				}
			}
			f.NoError(tx.QueryRow(f.Ctx, strings.ReplaceAll(
				`EXPLAIN (ANALYZE, FORMAT JSON) SELECT FROM daybook.statements WHERE business_date = 'DATE'`,
				"DATE", testDate.AddDays(n).String())).Scan(&plan))
			return plan[0].Plan.Pages
		}
		totalPages := f.QueryValue[int](`SELECT pg_relation_size('daybook.statements') / 8192`)
		f.Positive(countPagesRead(1))
		f.Less(countPagesRead(1), totalPages*3/4)
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.stale_summaries`))
	})
}

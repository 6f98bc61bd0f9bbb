package db_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// recordThreeStatements records the statements "a", "b" and "c", and returns their day.
func (f *fixture) recordThreeStatements() model.Day {
	for _, id := range []string{"a", "b", "c"} {
		f.insertPoolRow(testDate, id, "acct")
	}
	return f.runIncrementalPass(testDate)
}

// repairDay is equivalent to "starter repair".
func (f *fixture) repairDay(date statement.Date) db.RepairResult {
	f.NoError(f.DB.RecordDamage(f.Ctx, date))
	repaired, err := f.DB.RepairDay(f.Ctx, date, onCallAuthor)
	f.NoError(err)
	f.NoError(f.DB.RecordDamage(f.Ctx, date))
	return repaired
}

// dumpStatements returns every statement as text, without the time at which it was stored.
func (f *fixture) dumpStatements() []string {
	return f.QueryValue[[]string](`
		SELECT ARRAY(SELECT (to_jsonb(s) - 'recorded_at')::text FROM daybook.statements AS s ORDER BY id)`)
}

func TestDamage(t *testing.T) {
	t.Parallel()

	t.Run("deletion_unsettles_day_until_pass_restores_it", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			deletion string
			pruned   bool
		}{
			"deleted":             {deletion: `DELETE FROM daybook.statements`},
			"deleted after prune": {deletion: `DELETE FROM daybook.statements`, pruned: true},
			"truncated":           {deletion: `TRUNCATE daybook.statements`},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				before, expected := f.recordThreeStatements(), f.dumpStatements()
				if c.pruned {
					f.EqualValues(3, f.pruneDay(testDate))
				}
				f.addConsumer("c", fromNow)
				f.Exec(c.deletion)

				damaged := f.GetDay(testDate)
				f.Equal(model.Waiting, damaged.State)
				f.Greater(damaged.Revision, before.Revision)
				f.EqualValues(3, damaged.Damaged)
				unsettled, err := f.DB.ListUnsettledDates(f.Ctx, testDate)
				f.NoError(err)
				f.Equal([]statement.Date{testDate}, unsettled, "the schedule must start the day")

				plan := f.planRequest(model.PassRequest{Date: testDate, IfUnsettled: true})
				f.GreaterOrEqual(f.GetDay(testDate).Revision, damaged.Revision,
					"planning must not decrease the revision")
				restored := f.writeAndSettle(testDate, plan)
				f.Equal(model.Settled, restored.State)
				f.Zero(restored.Damaged)
				f.Greater(restored.Revision, damaged.Revision)
				f.Equal(expected, f.dumpStatements())
				f.Empty(f.verifyDay(testDate))
				f.Empty(f.readChanges("c", 10), "a restore is not a change")
			})
		}
	})

	t.Run("update_persists_until_repair", func(t *testing.T) {
		t.Parallel()
		const forge = `; UPDATE daybook.statements AS s SET row_digest = daybook.compute_row_digest(s) WHERE id = 'b'`
		for name, edit := range map[string]string{
			"an amount":      `SET credits = 5 WHERE id = 'b'`,
			"details":        `SET details = '{}' WHERE id = 'b'`,
			"its date":       `SET business_date = business_date + 1 WHERE id = 'b'`,
			"its ID":         `SET id = 'renamed' WHERE id = 'b'`,
			"its pool row":   `SET pool_seq = NULL, row_digest = NULL WHERE id = 'b'`,
			"and the digest": `SET credits = 5 WHERE id = 'b'` + forge,
		} {
			for _, pruned := range []bool{false, true} {
				t.Run(fmt.Sprint(name, ", pruned ", pruned), func(t *testing.T) {
					f := newPooledFixture(t)
					before, expected := f.recordThreeStatements(), f.dumpStatements()
					if pruned {
						f.pruneDay(testDate)
					}
					f.addConsumer("c", fromNow)
					f.Exec(`UPDATE daybook.statements ` + edit)
					f.Positive(f.GetDay(testDate).Damaged)
					f.Greater(f.GetDay(testDate).Revision, before.Revision)
					f.Positive(f.runFullPass(testDate).Damaged)
					edited := f.runFullPass(testDate)
					f.Positive(edited.Damaged)
					f.NotEmpty(f.verifyDay(testDate))

					repaired := f.repairDay(testDate)
					f.EqualValues(1, repaired.Restored+repaired.Deleted)
					f.Equal(expected, f.dumpStatements())
					f.Zero(f.GetDay(testDate).Damaged + f.GetDay(testDate.AddDays(1)).Damaged)
					f.Greater(f.GetDay(testDate).Revision, edited.Revision)
					f.Empty(f.verifyDay(testDate))
					f.Zero(f.repairDay(testDate), "there is nothing left to repair")
					f.Empty(f.readChanges("c", 10))
				})
			}
		}
	})

	t.Run("clears_when_statement_is_correct", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordThreeStatements()
		f.Exec(`UPDATE daybook.statements SET account = account`)
		f.Zero(f.GetDay(testDate).Damaged, "an update that changes nothing")
		f.Equal(model.Settled, f.GetDay(testDate).State)

		f.Exec(`UPDATE daybook.statements SET credits = 5`)
		f.Exec(`UPDATE daybook.statements SET credits = 6`)
		f.EqualValues(3, f.GetDay(testDate).Damaged)
		f.Exec(`UPDATE daybook.statements SET credits = 0 WHERE id = 'a'`)
		f.EqualValues(2, f.GetDay(testDate).Damaged, "the edit was reverted")

		f.insertPoolRow(testDate, "b", "what the edit meant")
		f.runIncrementalPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.EqualValues(1, f.GetDay(testDate).Damaged, "an operator replaced it")

		f.deleteStatement("c")
		f.rejectAccount("acct")
		f.EqualValues(1, f.runIncrementalPass(testDate).Damaged, "it cannot be restored")
		f.NoError(f.decideOldest("dismissed"))
		f.Zero(f.GetDay(testDate).Damaged, "an operator accepted its loss")
		f.Zero(f.repairDay(testDate), "and a repair does not undo that")
	})

	t.Run("uncommitted_update_does_not_block_pass_and_is_detected", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordThreeStatements()
		f.Exec(`UPDATE daybook.statements SET credits = 5 WHERE id = 'a'`)
		f.Exec(`UPDATE daybook.statements SET credits = 0 WHERE id = 'a'`)
		commit := f.execWithDeferredCommit(`UPDATE daybook.statements SET credits = 7 WHERE id = 'a'`)
		f.Zero(f.runFullPass(testDate).Damaged)
		commit()
		f.EqualValues(1, f.GetDay(testDate).Damaged)
	})

	t.Run("update_without_trigger_is_verified_and_repaired_from_pool", func(t *testing.T) {
		f := newFixture(t)
		f.recordThreeStatements()
		expected := f.dumpStatements()
		_, err := f.DB.PruneDay(f.Ctx, testDate, 1, true, model.Author{})
		f.NoError(err)
		f.Exec(`ALTER TABLE daybook.statements DISABLE TRIGGER keep_updated;
		        UPDATE daybook.statements SET credits = 5 WHERE id IN ('a', 'b');
		        ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_updated`)
		f.Zero(f.GetDay(testDate).Damaged)
		f.NoError(f.DB.RecordDamage(f.Ctx, testDate))
		f.EqualValues(2, f.GetDay(testDate).Damaged)

		f.Equal(db.RepairResult{Deleted: 1}, f.repairDay(testDate))
		f.Equal("acct 5", f.describeStatement("a"), "it cannot be restored, because its pool row is pruned")
		f.EqualValues(1, f.runIncrementalPass(testDate).Damaged)
		f.Equal(expected[1:], f.dumpStatements()[1:])

		history, err := f.DB.GetHistory(f.Ctx, "b")
		f.NoError(err)
		f.Len(history.Repairs, 1)
		f.EqualValues("5", history.Repairs[0].AlteredStatement.Credits)
		f.Equal([]string{"on-call (login " + testdeploy.Owner + ")", "a test"},
			[]string{history.Repairs[0].Actor, history.Repairs[0].Reason})
	})

	t.Run("statement_restored_from_resend_is_intact", func(t *testing.T) {
		t.Parallel()
		for name, nextStep := range map[string]func(*fixture){
			"an update that changes nothing": func(f *fixture) { f.Exec(`UPDATE daybook.statements SET credits = 0`) },
			"an edit and a repair": func(f *fixture) {
				f.Exec(`UPDATE daybook.statements SET credits = 5`)
				f.EqualValues(1, f.repairDay(testDate).Restored)
			},
			"a prune, a deletion and a run": func(f *fixture) {
				f.EqualValues(1, f.pruneDay(testDate))
				f.deleteStatement("a")
				f.runIncrementalPass(testDate)
			},
			"a replacement": func(f *fixture) {
				f.insertPoolRow(testDate, "a", "another")
				f.runIncrementalPass(testDate)
				f.NoError(f.decideOldest("replaced"))
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				f.resendAfterDeletion("acct")
				f.runIncrementalPass(testDate)
				nextStep(f)
				f.Zero(f.GetDay(testDate).Damaged)
				f.Empty(f.verifyDay(testDate))
			})
		}
	})

	t.Run("unrecoverable_loss_persists_until_accepted", func(t *testing.T) {
		t.Parallel()
		for name, deleteStatement := range map[string]func(*fixture){
			"another statement has its ID": func(f *fixture) { f.resendAfterDeletion("another") },
			"no copy was kept": func(f *fixture) {
				f.insertPoolRow(testDate, "a", "acct")
				f.runIncrementalPass(testDate)
				f.pruneDay(testDate)
				f.Exec(`TRUNCATE daybook.statements`)
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				deleteStatement(f)
				f.Zero(f.repairDay(testDate))
				before := f.runFullPass(testDate)
				f.EqualValues(1, before.Damaged)

				accepted, err := f.DB.AcceptLosses(f.Ctx, testDate,
					model.Author{Actor: "on-call", Reason: "there is no backup"})
				f.NoError(err)
				f.EqualValues(1, accepted)
				after := f.runFullPass(testDate)
				f.Zero(after.Damaged + after.OpenExceptions)
				f.Equal(before.Counts, after.Counts)
				f.Empty(f.verifyDay(testDate))
				f.addConsumer("c", testDate)
				f.Contains(f.readChanges("c", 10), "settled", "the feed does not stop at it")
			})
		}
	})

	t.Run("loss_cannot_be_accepted_during_repair", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordThreeStatements()
		f.deleteStatement("b")
		f.rejectAccount("acct")
		f.EqualValues(1, f.runIncrementalPass(testDate).OpenExceptions)

		commit := f.execWithDeferredCommit(`SELECT daybook.repair_day('2026-01-15', NULL, 'on-call', 'a test')`)
		dismissed := make(chan error, 1)
		go func() { dismissed <- f.decideRow(2, "dismissed") }()
		f.waitForBlockOrResult(dismissed)
		commit()
		f.ErrorIs(<-dismissed, db.ErrRefused)
		f.Zero(f.runFullPass(testDate).OpenExceptions)
		f.Equal("acct 0", f.describeStatement("b"))
	})

	t.Run("deletion_after_date_change_unsettles_original_day", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordThreeStatements()
		f.Exec(`UPDATE daybook.statements SET business_date = business_date + 1 WHERE id = 'a'`)
		f.deleteStatement("a")
		f.Zero(f.runIncrementalPass(testDate).Damaged)
		f.Equal("acct 0", f.describeStatement("a"))
	})

	t.Run("upgrade_detects_it_without_unsettling_days", func(t *testing.T) {
		t.Parallel()
		f := newFormatTwoFixture(t)
		const states = `
			SELECT ARRAY(SELECT ROW(business_date, state, revision)::text FROM daybook.days WHERE pool > 0 ORDER BY 1)`
		edited := f.QueryValue[statement.Date](`
			UPDATE daybook.statements
			SET credits = credits + 1
			WHERE id = (SELECT min(id) FROM daybook.statements WHERE pool_seq IS NOT NULL)
			RETURNING business_date`)
		f.Exec(`INSERT INTO daybook.deletions SELECT DISTINCT business_date FROM daybook.passes`) // as its upgrade did
		before := f.QueryValue[[]string](states)
		f.NoError(f.runSetup())
		f.Equal(before, f.QueryValue[[]string](states))

		for _, date := range f.QueryValue[[]statement.Date](`SELECT array_agg(business_date) FROM daybook.passes`) {
			f.EqualValues(len(f.verifyDay(date)), f.GetDay(date).Damaged, date)
		}
		f.Positive(f.GetDay(edited).Damaged)
	})

	t.Run("count_matches_verification_after_random_history", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("c", fromNow)
		for seed := range 3 * *caseMultiplier {
			random, date := rand.New(rand.NewPCG(uint64(seed), 23)), testDate.AddDays(seed)
			for step := range 50 {
				id := fmt.Sprint(seed, "-", random.IntN(3))
				switch random.IntN(10) {
				case 0, 1:
					f.insertPoolRow(date, id, fmt.Sprint("acct", random.IntN(2)))
				case 2:
					f.deleteStatement(id)
				case 3, 4:
					f.Exec(`UPDATE daybook.statements SET credits = $2 WHERE id = $1`, id, random.IntN(2))
				case 5:
					_, err := f.DB.DecideMatchingExceptions(
						f.Ctx,
						newDecision("replaced"),
						db.ExceptionFilter{Date: date},
					)
					f.NoError(err)
				case 6:
					f.Exec(`SELECT mirror_changes('c', 1000)`)
					f.pruneDay(date)
				case 7:
					f.repairDay(date)
				default:
					f.runIncrementalPass(date)
				}
				f.Equal(len(f.verifyDay(date)) > 0, f.GetDay(date).Damaged > 0, "seed %d, step %d", seed, step)
			}
			f.repairDay(date)
			f.Zero(f.runIncrementalPass(date).Damaged, "seed %d", seed)
		}
		f.Exec(`SELECT mirror_changes('c', 1000)`)
		f.Empty(f.QueryValue[[]string](`SELECT mirror_differs('c')`))
		f.Positive(f.QueryValue[int](`SELECT count(*) FROM daybook.repairs`))
	})

	t.Run("intact_day_is_readable_while_statements_are_locked", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordThreeStatements()

		f.execWithDeferredCommit(`LOCK daybook.statements`) // as VACUUM FULL does

		f.Equal(model.Settled, f.GetDay(testDate).State)
	})
}

// resendAfterDeletion records the statement "a", prunes its row, deletes it during a pass, and recreates it from a
// resend with account. The stored copy refers to the first pool row, and the statement to the second.
func (f *fixture) resendAfterDeletion(account string) {
	f.insertPoolRow(testDate, "a", "acct")
	f.runIncrementalPass(testDate)
	f.EqualValues(1, f.pruneDay(testDate))
	f.insertPoolRow(testDate, "a", account)
	plan := f.planRequest(model.PassRequest{Date: testDate, IfUnsettled: true})
	f.deleteStatement("a")
	f.writeAndSettle(testDate, plan)
}

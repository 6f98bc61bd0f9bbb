package db_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestRestoreStatement(t *testing.T) {
	t.Parallel()

	t.Run("raises_exception_for_different_result", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 7`)
		pool := sample.Pool{Date: testDate, Statements: 30, Invalid: 4}
		f.LoadPool(pool)
		before := f.runFullPass(testDate)
		changed, rejected, moved := pool.BuildStatement(12), pool.BuildStatement(20), pool.BuildStatement(29)
		f.Exec(`DELETE FROM daybook.statements; UPDATE daybook.settings SET batch_rows = 100`)
		moved.Date = testDate.AddDays(1)
		f.NoError(
			f.DB.ImportRows(
				f.Ctx,
				func(add db.AddRowFunc) error { return errors.Join(add(&moved, ""), add(&changed, "")) },
			),
		)
		f.runFullPass(moved.Date)

		plan := f.planFullPass(testDate)
		batch := f.readBatch(testDate, plan, 1)
		for i := range batch.Rows {
			switch row := &batch.Rows[i]; row.Statement.ID {
			case changed.ID:
				row.Statement.Opening = statement.MustAmount("7")
			case rejected.ID:
				row.Invalid = "the Processor rejects it now"
			}
		}
		f.EqualValues(27, f.writeBatch(batch).Restored)
		raised, err := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.NoError(err)
		f.EqualValues(4, raised, "the three missing statements, and the resend of one")
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.statements WHERE id = $1`, changed.ID))

		findExceptionRow := func(s statement.Statement) int64 {
			return f.QueryValue[int64](
				`SELECT seq FROM daybook.exceptions WHERE lost AND resolution IS NULL AND id = $1`,
				s.ID,
			)
		}
		f.NoError(f.decideRow(findExceptionRow(changed), "replaced"))
		f.NoError(f.decideRow(findExceptionRow(moved), "kept"))
		f.Positive(findExceptionRow(rejected))
		after := f.runFullPass(testDate) // this time the Processor accepts the rejected one
		f.Equal(model.Counts{Recorded: 30, Duplicates: 1, Exceptions: 4}, after.Counts)
		f.Equal(before.OpenExceptions, after.OpenExceptions)
		f.Equal("7",
			f.QueryValue[string](`SELECT trim_scale(opening)::text FROM daybook.statements WHERE id = $1`, changed.ID))
		f.Empty(f.verifyDay(testDate))
	})

	t.Run("compares_resend_with_stored_fingerprint", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setProcessorCredits("10")
		f.insertPoolRow(testDate, "a", "acct")
		f.runFullPass(testDate)
		f.EqualValues(1, f.pruneDay(testDate))
		f.setProcessorCredits("999")
		f.insertPoolRow(testDate, "a", "acct")
		f.EqualValues(1, f.runFullPass(testDate).Duplicates)

		f.deleteStatement("a")
		f.EqualValues(1, f.runFullPass(testDate).OpenExceptions)
		f.Empty(f.describeStatement("a"))
		f.setProcessorCredits("10")
		f.Zero(f.runFullPass(testDate).OpenExceptions)
		f.Equal("acct 10", f.describeStatement("a"))
		f.Empty(f.verifyDay(testDate))
	})

	t.Run("reserves_id_until_loss_is_dismissed", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "first")
		f.runFullPass(testDate)
		f.deleteStatement("a")
		f.setProcessor(func(s *statement.Statement) {
			if s.Account == "first" {
				s.Reject("the Processor rejects it now")
			}
		})
		f.insertPoolRow(testDate, "a", "second")
		f.EqualValues(2, f.runFullPass(testDate).OpenExceptions)
		f.insertPoolRow(testDate.AddDays(1), "a", "of another day")
		f.EqualValues(1, f.runFullPass(testDate.AddDays(1)).OpenExceptions)
		f.Empty(f.describeStatement("a"))

		f.NoError(f.decideOldest("dismissed"))
		f.Zero(f.runFullPass(testDate).OpenExceptions)
		f.Equal("second 0", f.describeStatement("a"))
		f.deleteStatement("a")
		f.Len(f.verifyDay(testDate), 1)
		f.runFullPass(testDate)
		f.Equal("second 0", f.describeStatement("a"))
	})

	t.Run("verifies_statement_restored_from_backup", func(t *testing.T) {
		f := newFixture(t)
		f.setProcessorCredits("10")
		f.insertPoolRow(testDate, "a", "acct")
		f.runFullPass(testDate)
		f.Exec(`CREATE TABLE backup AS TABLE daybook.statements; DELETE FROM daybook.statements`)
		f.setProcessorCredits("11")
		f.EqualValues(1, f.runFullPass(testDate).OpenExceptions)

		f.Exec(`INSERT INTO daybook.statements TABLE backup`)
		f.ErrorIs(f.decideOldest("kept"), db.ErrRefused)
		f.Zero(f.runFullPass(testDate).OpenExceptions)
		f.deleteStatement("a")
		f.Len(f.verifyDay(testDate), 1)
	})

	t.Run("requires_equal_resend_if_pruned_without_copy", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "b", "acct")
		f.runFullPass(testDate)
		f.EqualValues(2, f.pruneDay(testDate))
		f.Exec(`TRUNCATE daybook.statements`)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "b", "another")
		f.runFullPass(testDate)
		f.Equal([]db.DamagedStatement{{Row: new(int64(2)), Condition: "missing"}}, f.verifyDay(testDate))
		f.EqualValues(1, f.GetDay(testDate).Damaged)
	})

	t.Run("replacement_affects_only_its_own_days", func(t *testing.T) {
		f := newPooledFixture(t)
		next, other := testDate.AddDays(1), testDate.AddDays(2)
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 1, model.Author{Actor: "feeder"}))
		f.insertPoolRow(testDate, "a", "first")
		f.runFullPass(testDate)
		f.setProcessor(func(s *statement.Statement) { s.Details = []byte("null\n") }) // as json.Encoder writes it
		f.insertPoolRow(next, "a", "replacement")
		f.runFullPass(next)
		f.NoError(f.decideOldest("replaced"))
		f.Empty(f.verifyDay(next))
		f.Zero(f.runFullPass(testDate).Shortfall)
		f.EqualValues(1, f.pruneDay(testDate))

		f.deleteStatement("a")
		f.insertPoolRow(other, "a", "unrelated")
		f.runFullPass(other)
		f.Len(f.verifyDay(next), 1)
		f.deleteStatement("a")
		f.runFullPass(other)
		f.Equal("unrelated 0", f.describeStatement("a"))
	})

	t.Run("random_history_changes_nothing_without_decision", func(t *testing.T) {
		f := newPooledFixture(t)
		for seed := range 5 * *caseMultiplier {
			random, date, id := rand.New(rand.NewPCG(uint64(seed), 0)), testDate.AddDays(seed), fmt.Sprint(seed)
			f.Exec(`UPDATE daybook.settings SET batch_rows = $1`, 1+random.IntN(2)*99)
			expected := "" // the statement that must not change without a decision
			for step := range 40 {
				switch random.IntN(8) {
				case 0, 1:
					f.insertPoolRow(date, id, fmt.Sprint("acct", random.IntN(2)))
				case 2:
					credits := statement.MustAmount(fmt.Sprint(random.IntN(2)))
					rejected := fmt.Sprint("acct", random.IntN(4))
					f.setProcessor(func(s *statement.Statement) {
						s.Credits = credits
						if s.Account == rejected {
							s.Reject("rejected")
						}
					})
				case 3:
					f.deleteStatement(id)
				case 4:
					open, err := f.DB.ListExceptions(f.Ctx, date, false, 100)
					if f.NoError(err); len(open) == 0 {
						continue
					}
					row := open[random.IntN(len(open))].Row
					resolution := []string{"kept", "replaced", "dismissed"}[random.IntN(3)]
					const isLoss = `SELECT lost FROM daybook.exceptions WHERE seq = $1`
					if err := f.decideRow(row, resolution); err != nil {
						f.ErrorIs(err, db.ErrRefused)
					} else if resolution == "replaced" || f.QueryValue[bool](isLoss, row) {
						expected = f.describeStatement(id)
					}
				default:
					isIncremental := random.IntN(2) == 0 &&
						f.QueryValue[bool](`SELECT waiting > 0 FROM daybook.get_day($1)`, date)
					d, actual := f.writeAndSettle(
						date,
						f.planRequest(model.PassRequest{Date: date, IfUnsettled: isIncremental}),
					), f.describeStatement(id)
					if expected == "" {
						expected = actual
					}
					where := fmt.Sprintf("seed %d, step %d", seed, step)
					f.Contains([]string{expected, ""}, actual, where)
					f.Equal(model.Settled, d.State, where)
					f.Equal(actual != expected, len(f.verifyDay(date)) > 0, where)
					f.True(actual == expected || d.OpenExceptions > 0, where)
				}
			}
		}
		const restored = `SELECT count(*) FROM daybook.receipts WHERE restored > 0`
		f.Positive(f.QueryValue[int](restored), "the steps must have restored a statement")
		f.Positive(f.QueryValue[int](`SELECT count(*) FROM daybook.exceptions WHERE lost`), "and failed to restore one")
	})

	// The fast-path insert runs in a subtransaction, so the xmin of its rows differs from that of their receipt.
	t.Run("disables_fast_insert_only_for_batch_with_missing_id", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "missing", "rejected")
		f.runFullPass(testDate)
		f.deleteStatement("missing")
		f.rejectAccount("rejected")
		f.runFullPass(testDate)

		next := testDate.AddDays(1)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 2`)
		for _, id := range []string{"a", "b", "c", "missing"} {
			f.insertPoolRow(next, id, "acct")
		}
		f.EqualValues(1, f.runFullPass(next).OpenExceptions)
		f.Equal([]string{"a", "b"}, f.QueryValue[[]string](`
			SELECT array_agg(id ORDER BY id)
			FROM daybook.statements AS s
			JOIN daybook.receipts AS r ON s.pool_seq <@ r.recorded_seqs
			WHERE s.xmin::text <> r.xmin::text`))
	})
}

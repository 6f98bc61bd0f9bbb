package db_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

func (f *fixture) exportIDs(filter db.StatementFilter) []string {
	ids := []string{}
	f.NoError(
		f.DB.ExportStatements(
			f.Ctx,
			filter,
			func(s *statement.Statement) error { ids = append(ids, s.ID); return nil },
		),
	)
	return ids
}

func TestExportAccount(t *testing.T) {
	t.Parallel()

	t.Run("is_complete_in_every_check_state", func(t *testing.T) {
		f := newPooledFixture(t)
		requireComplete := func(when string, count int) {
			for _, filter := range []db.StatementFilter{
				{}, {From: testDate.AddDays(1)}, {From: testDate, To: testDate.AddDays(2)},
			} {
				filter.Account = "acct"
				f.Equal(f.QueryValue[[]string](`
					SELECT ARRAY(
					    SELECT id
					    FROM daybook.statements
					    WHERE account = 'acct' AND business_date <@ daterange($1, $2, '[]')
					    ORDER BY business_date, id
					)`, filter.From, filter.To), f.exportIDs(filter), "%s, %v", when, filter)
			}
			f.Len(f.exportIDs(db.StatementFilter{Account: "acct"}), count, when)
		}
		const insertManually = `
			INSERT INTO daybook.statements (
			    id, business_date, pool_seq, account, currency, opening, credits, debits, closing
			)
			VALUES ($1, $2, $3, 'acct', 'EUR', 0, 0, 0, 0)`
		for n := range 6 {
			f.insertPoolRow(testDate.AddDays(n), fmt.Sprint("own ", n), "acct")
			f.insertPoolRow(testDate.AddDays(n), fmt.Sprint("other ", n), "other")
			f.runFullPass(testDate.AddDays(n))
		}
		requireComplete("before any check", 6)
		f.NoError(f.DB.CheckContinuity(f.Ctx, testDate.AddDays(1)))
		requireComplete("while the check is behind", 6)
		f.checkBreaks()
		requireComplete("after the check", 6)

		f.insertPoolRow(testDate, "late", "acct")
		f.runFullPass(testDate)
		requireComplete("after a late row", 7)
		f.insertPoolRow(testDate.AddDays(1), "other 1", "acct")
		f.runFullPass(testDate.AddDays(1))
		f.checkBreaks()
		f.NoError(f.decideOldest("replaced"))
		requireComplete("after a correction", 8)
		f.checkBreaks()

		f.Exec(insertManually, "foreign", testDate.AddDays(2), nil)
		requireComplete("after another program's insert", 9)
		_, err := f.DB.VerifyContinuity(f.Ctx, testDate.AddDays(2))
		f.NoError(err)
		requireComplete("when that statement has a stored balance too", 9)
		f.Exec(insertManually, "copied", testDate.AddDays(-9), 1)
		requireComplete("after an insert into a day that never ran", 10)

		f.Exec(`UPDATE daybook.statements SET account = 'acct' WHERE id = 'other 3'`)
		requireComplete("after a manual update", 11)

		f.Exec(`CREATE TABLE backup AS SELECT * FROM daybook.statements WHERE id = 'own 4'`)
		f.deleteStatement("own 4")
		f.rejectAccount("acct")
		f.runFullPass(testDate.AddDays(4))
		f.checkBreaks()
		requireComplete("after a deletion", 10)
		f.Exec(`INSERT INTO daybook.statements TABLE backup; DROP TABLE backup`)
		f.Exec(`SELECT daybook.record_damage($1)`, testDate.AddDays(4))
		requireComplete("when that statement has been restored manually", 11)

		f.Exec(`
			ALTER TABLE daybook.statements DISABLE TRIGGER keep_updated;
			UPDATE daybook.statements SET account = 'acct' WHERE id = 'other 5';
			ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_updated`)
		f.Exec(`SELECT daybook.record_damage($1)`, testDate.AddDays(5))
		requireComplete("when verify has found a change that bypassed the triggers", 12)

		f.setProcessor(func(*statement.Statement) {})
		f.insertPoolRow(testDate, "gone from the pool", "acct")
		f.runIncrementalPass(testDate)
		f.Exec(`SET LOCAL session_replication_role = replica; DELETE FROM daybook.pool WHERE id = 'gone from the pool'`)
		f.checkBreaks()
		requireComplete("when a late row was deleted from the pool before its check", 13)
	})

	t.Run("scans_only_unchecked_days_once", func(t *testing.T) {
		f := newFixture(t)
		for _, n := range []int{0, 1, 2, 4, 6} {
			f.LoadPool(sample.Pool{Date: testDate.AddDays(n), Statements: 200})
			f.runFullPass(testDate.AddDays(n))
		}
		f.NoError(f.DB.CheckContinuity(f.Ctx, statement.Date{}))

		tx := f.BeginTx()
		countRowsRead := func(last statement.Date) int {
			const selectRowsRead = `
				SELECT seq_tup_read + idx_tup_fetch
				FROM pg_stat_xact_user_tables
				WHERE relid = 'daybook.statements'::regclass`
			var before, after int
			f.NoError(tx.QueryRow(f.Ctx, selectRowsRead).Scan(&before))
			_, err := tx.Exec(
				f.Ctx,
				`SELECT FROM daybook.list_account_statements('ACCT-00000007', $1, $2)`,
				testDate,
				last,
			)
			f.NoError(err)
			f.NoError(tx.QueryRow(f.Ctx, selectRowsRead).Scan(&after))
			return after - before
		}
		f.Equal(3, countRowsRead(testDate.AddDays(2)))
		f.LessOrEqual(countRowsRead(testDate.AddDays(7)), 5+1000, "three days in between never ran")
	})

	t.Run("needs_no_privilege_on_continuity_tables", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(f.DB.CreateRoles(f.Ctx))
		f.insertPoolRow(testDate, "a", "acct")
		f.runFullPass(testDate)
		f.checkBreaks()
		for _, role := range []string{"daybook_reader", "daybook_operator"} {
			tx := f.BeginTx()
			_, err := tx.Exec(f.Ctx, `SET LOCAL ROLE `+role)
			f.NoError(err)
			found, err := tx.Exec(f.Ctx, `SELECT FROM daybook.list_account_statements('acct', NULL, NULL)`)
			f.NoError(err)
			f.EqualValues(1, found.RowsAffected(), role)
		}
	})
}

package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

const selectBreaks = `
	SELECT ARRAY(
	    SELECT ROW(id, business_date, account, opening, previous_id, previous_date, previous_closing)::text
	    FROM daybook.breaks
	    ORDER BY id
	)`

// findBreaksInFormatTwo copies source's statements into f, which has format 2's schema, and returns the breaks that its
// check finds. That check resolves ties by pool seq, so the rows are numbered by ID.
func (f *fixture) findBreaksInFormatTwo(source *fixture) []string {
	f.Exec(`TRUNCATE daybook.statements, daybook.links, daybook.linked_days, daybook.breaks`)
	f.Exec(`
		INSERT INTO daybook.statements (
		    id, business_date, account, currency, opening, credits, debits, closing, pool_seq
		)
		SELECT id, business_date, account, currency, opening, credits, debits, closing, row_number() OVER (ORDER BY id)
		FROM jsonb_populate_recordset(NULL::daybook.statements, $1)`,
		source.QueryValue[string](`SELECT jsonb_agg(s)::text FROM daybook.statements AS s`))
	f.Exec(`
		SELECT daybook.check_continuity(business_date, half, true)
		FROM (SELECT DISTINCT business_date FROM daybook.statements ORDER BY 1) AS days,
		     (VALUES (false), (true)) AS halves (half)`)
	return f.QueryValue[[]string](selectBreaks)
}

func TestContinuityAccountDates(t *testing.T) {
	t.Parallel()

	// Format 2's check, which finds an account's days through an index, is the oracle. Each account has no statement on
	// most days and several on others. Days arrive in any order and in parts, and corrections move statements between
	// them.
	t.Run("matches_format_2_oracle", func(t *testing.T) {
		const days, balances = 8, 50
		accounts := 60 * *caseMultiplier
		f, previous := newFixture(t), newFormatTwoFixture(t)
		random := rand.New(rand.NewPCG(24, 0))
		getDate := func(day int) statement.Date { return testDate.AddDays(day * day) }
		var rows []movement
		for a := range accounts {
			balance := 0
			for day := random.IntN(days); day < days; day += random.IntN(1+a%5) + random.IntN(2) {
				next := random.IntN(balances)
				rows = append(rows, movement{fmt.Sprint(len(rows)), fmt.Sprint(a), day, transition{balance, next}})
				balance = next
			}
		}
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })

		// Most rows are in the first part, whose days are checked in date order, as in production.
		order := []int{0, 1, 2, 3, 4, 5, 6, 7}
		late := len(rows) / 5
		lateParts := slices.Collect(slices.Chunk(rows[:late], late/2+1))
		for _, part := range slices.Concat([][]movement{rows[late:]}, lateParts) {
			for _, r := range part {
				f.insertMovement(getDate(r.day), r.id, r.account, r.opening, r.closing)
				if random.IntN(12) == 0 { // correct some row to another day and account
					r = rows[random.IntN(len(rows))]
					f.insertMovement(getDate(random.IntN(days)), r.id, fmt.Sprint(random.IntN(accounts)), r.opening,
						r.closing)
				}
			}
			for _, day := range order {
				f.runIncrementalPass(getDate(day))
				f.checkBreaks()
				_, err := f.DB.DecideMatchingExceptions(
					f.Ctx,
					newDecision("replaced"),
					db.ExceptionFilter{Date: getDate(day)},
				)
				f.NoError(err)
			}
			order = random.Perm(days)

			f.NotEmpty(f.checkBreaks())
			f.Equal(previous.findBreaksInFormatTwo(f), f.QueryValue[[]string](selectBreaks))
		}
	})

	// Two statements of the account on one day rule out the fast path, so the full rule is applied.
	t.Run("lookup_count_is_independent_of_inactive_days", func(t *testing.T) {
		f := newFixture(t)
		countLookups := func(day statement.Date, account string) (count int) {
			f.insertMovement(day, account+" 2", account, 1, 2)
			f.insertMovement(day, account+" 3", account, 2, 3)
			f.runFullPass(day)
			tx := f.BeginTx()
			const selectScanCount = `SELECT pg_stat_get_xact_numscans('daybook.links_by_date'::regclass)`
			var before int
			f.NoError(tx.QueryRow(f.Ctx, selectScanCount).Scan(&before))
			_, err := tx.Exec(f.Ctx, `SELECT daybook.check_continuity($1, daybook.half_of($2), false)`, day, account)
			f.NoError(err)
			f.NoError(tx.QueryRow(f.Ctx, selectScanCount).Scan(&count))
			f.NoError(tx.Commit(f.Ctx))
			f.Empty(f.checkBreaks())
			return count - before
		}
		f.insertMovement(testDate, "soon 1", "soon", 0, 1)
		f.insertMovement(testDate, "late 1", "late", 0, 1)
		f.runFullPass(testDate)
		f.checkBreaks()
		nextDay := countLookups(testDate.AddDays(1), "soon")
		f.Positive(nextDay)

		for n := 2; n < 12; n++ {
			f.runFullPass(testDate.AddDays(n))
		}
		f.checkBreaks()
		f.Equal(nextDay, countLookups(testDate.AddDays(12), "late"))
	})

	t.Run("upgrade_keeps_balances_and_raises_no_alarm", func(t *testing.T) {
		t.Parallel()
		f := newFormatTwoFixture(t)
		old := f.QueryValue[[]string](selectBreaks)
		f.NotEmpty(old)

		f.NoError(f.runSetup())
		f.Exec(`UPDATE daybook.settings SET source = false, processor = false`)
		f.checkBreaks()
		f.Equal(old, f.QueryValue[[]string](selectBreaks))
		f.Zero(f.claimBreaks("after the upgrade"))

		// In format 2's rows, the account "gap" closes at 7 on testDate, and the account "kept" at 1.
		later := testDate.AddDays(5)
		f.insertMovement(later, "follows", "gap", 7, 8)
		f.insertMovement(later, "does not", "kept", 2, 3)
		f.runFullPass(later)
		breaks, err := f.DB.VerifyContinuity(f.Ctx, later)
		f.NoError(err)
		f.Equal([]db.Break{{ID: "does not", Account: "kept", Currency: "EUR", Opening: "2.00",
			PreviousID: new("kept"), PreviousDate: testDate, PreviousClosing: new("1.00")}}, breaks)
	})

	// Format 3 has such days if no check has run since its upgrade from format 2.
	t.Run("upgrade_backfills_uncovered_days", func(t *testing.T) {
		t.Parallel()
		f := newFormatThreeFixture(t)
		const selectLinks = `SELECT ARRAY(SELECT l::text FROM daybook.links AS l ORDER BY 1)`
		links := f.QueryValue[[]string](selectLinks)
		f.Exec(`UPDATE daybook.linked_days SET in_account_dates = NULL; DELETE FROM daybook.account_dates`)
		f.Exec(`DELETE FROM daybook.links WHERE id = 'before'`) // as if format 2's index had hidden it from the check

		f.NoError(f.runSetup())
		f.Equal(links, f.QueryValue[[]string](selectLinks))
		f.Zero(f.QueryValue[int](`
			SELECT count(*)
			FROM daybook.links
			LEFT JOIN daybook.account_dates USING (account, currency)
			WHERE business_date BETWEEN first_date AND last_date IS NOT TRUE`))
	})
}

package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

const accountsDirectory = "../examples/accounts/"

// accountsVariant is one of the example's source queries.
type accountsVariant struct {
	name        string
	schemaFiles []string
	// statementDateSQL is an expression for the date of the statement that must contain the posting p.
	statementDateSQL string
}

var (
	byWrittenTime = accountsVariant{
		"by_written_time", []string{"schema.sql"}, `(p.written_at AT TIME ZONE 'UTC')::date`,
	}
	byValueDate = accountsVariant{"by_value_date", []string{"schema.sql", "value_date_schema.sql"}, `p.value_date`}
)

// accountsLedger is a database with the example's schema, and without Daybook's.
type accountsLedger struct {
	*testutil.Fixture
	variant accountsVariant
	query   string
}

func newAccountsLedger(t *testing.T, variant accountsVariant) accountsLedger {
	f := testutil.NewFixtureFor(t, testutil.NewEmpty(t, &localstack.Stack{Postgres: testutil.Shared.Postgres}))
	for _, name := range variant.schemaFiles {
		f.Exec(readFile(t, accountsDirectory+name))
	}
	return accountsLedger{f, variant, readFile(t, accountsDirectory+variant.name+".sql")}
}

// queryDay runs sql with the parameter and the bounds that a listing of date has, and returns its single value.
func (l accountsLedger) queryDay[T any](date statement.Date, sql string) (value T) {
	l.T.Helper()
	l.NoError(pgx.BeginFunc(l.Ctx, l.SQL, func(tx pgx.Tx) error {
		_, err := tx.Exec(l.Ctx, fmt.Sprintf(
			`SET LOCAL daybook.day_start = '%s 00:00Z'; SET LOCAL daybook.day_end = '%s 00:00Z'`,
			date, date.AddDays(1)))
		l.NoError(err)
		return tx.QueryRow(l.Ctx, sql, date).Scan(&value)
	}))
	return value
}

// listStatements returns the columns of each row that the source query gives for date, separated by spaces.
func (l accountsLedger) listStatements(date statement.Date, columns string) []string {
	return l.queryDay[[]string](date,
		`SELECT array_agg(concat_ws(' ', `+columns+`) ORDER BY id) FROM (`+l.query+`) AS statements`)
}

// planNode is a node in the output of EXPLAIN ANALYZE. Its row counts are averages per loop.
type planNode struct {
	Relation     string     `json:"Relation Name"`
	Loops        float64    `json:"Actual Loops"`
	Rows         float64    `json:"Actual Rows"`
	FilteredRows float64    `json:"Rows Removed by Filter"`
	Children     []planNode `json:"Plans"`
}

func (n planNode) countScannedRows() (rowCount float64) {
	if n.Relation != "" {
		rowCount = (n.Rows + n.FilteredRows) * n.Loops
	}
	for _, child := range n.Children {
		rowCount += child.countScannedRows()
	}
	return rowCount
}

// countScannedRows returns the number of table rows that the source query reads for date.
func (l accountsLedger) countScannedRows(date statement.Date) float64 {
	plans := l.queryDay[[]struct{ Plan planNode }](date, `EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) `+l.query)
	return plans[0].Plan.countScannedRows()
}

// loadHistory inserts dayCount days that end with testDate. Each has the same load: a posting on each of 20 accounts,
// and 10 accounts that open and close. One more account has its only posting on the first day.
func (l accountsLedger) loadHistory(dayCount int) {
	l.Exec(fmt.Sprintf(`
		SET LOCAL TimeZone = UTC;
		CREATE TEMPORARY VIEW days AS SELECT '%s'::date - n AS day FROM generate_series(0, %d - 1) AS n;
		INSERT INTO accounts
		SELECT 'A' || n, 'EUR', 'holder', (SELECT min(day) FROM days) FROM generate_series(0, 20) AS n;
		INSERT INTO accounts
		SELECT day || '/' || n, 'EUR', 'holder', day, day + time '12:00' FROM days, generate_series(1, 10) AS n;
		INSERT INTO postings (account, currency, amount, value_date, written_at)
		SELECT 'A0', 'EUR', 1, min(day), min(day) FROM days;
		INSERT INTO postings (account, currency, amount, value_date, written_at)
		SELECT 'A' || n, 'EUR', n, day, day + n * interval '1 minute'
		FROM days, generate_series(1, 20) AS n
		ORDER BY day, n;
		ANALYZE accounts, postings, value_date_balances`, testDate, dayCount))
}

// buildPostingSQL returns an INSERT of a posting on the account A in EUR. Its arguments are SQL expressions.
func buildPostingSQL(amount, valueDate, writtenAt string) string {
	return fmt.Sprintf(`
		INSERT INTO postings (account, currency, amount, value_date, written_at) VALUES ('A', 'EUR', %s, %s, %s);`,
		amount, valueDate, writtenAt)
}

const (
	openAccountSQL = `INSERT INTO accounts VALUES ('A', 'EUR', 'Ada', '2026-01-14 09:00Z');`
	figureColumns  = `id, opening, credits, debits`
)

func TestAccountsLedger(t *testing.T) {
	t.Parallel()

	t.Run("query_cost_is_independent_of_ledger_age", func(t *testing.T) {
		markParallel(t)
		young, old := newAccountsLedger(t, byValueDate), newAccountsLedger(t, byValueDate)
		young.loadHistory(40)
		old.loadHistory(200)
		for _, variant := range []accountsVariant{byWrittenTime, byValueDate} {
			young.query = readFile(t, accountsDirectory+variant.name+".sql")
			old.query = young.query
			for _, date := range []statement.Date{testDate, testDate.AddDays(-35)} {
				const statementCount, postingCount = 31, 20
				old.Len(old.listStatements(date, "id"), statementCount)
				rowCount := old.countScannedRows(date)
				old.LessOrEqual(rowCount, young.countScannedRows(date), "%s for %s", variant.name, date)
				// A statement needs its account and one balance. The factor 2 allows for EXPLAIN's rounding.
				old.Less(rowCount, 2.0*(2*statementCount+postingCount), "%s for %s", variant.name, date)
			}
		}
	})

	t.Run("later_changes_leave_past_day_unchanged", func(t *testing.T) {
		markParallel(t)
		for _, variant := range []accountsVariant{byWrittenTime, byValueDate} {
			l := newAccountsLedger(t, variant)
			l.Exec(openAccountSQL +
				buildPostingSQL("100", "'2026-01-14'", "'2026-01-14 23:59:59.999999Z'") +
				buildPostingSQL("-30", "'2026-01-15'", "'2026-01-15 00:00Z'") +
				buildPostingSQL("5", "'2026-01-15'", "'2026-01-15 12:00Z'"))
			expected := []string{`20260115-A-EUR 100 5 30 {"postings": [` +
				`{"id": 2, "amount": "-30", "value_date": "2026-01-15"}, ` +
				`{"id": 3, "amount": "5", "value_date": "2026-01-15"}]}`}
			l.Equal(expected, l.listStatements(testDate, figureColumns+", details"))

			l.Exec(buildPostingSQL("-75", "'2026-01-16'", "'2026-01-16 00:00Z'") + `
				UPDATE accounts SET holder = 'Grace', closed_at = '2026-01-17 00:00Z';
				INSERT INTO accounts VALUES ('A', 'USD', 'Grace', '2026-01-16 00:00Z')`)
			l.Equal(expected, l.listStatements(testDate, figureColumns+", details"))
			l.Equal([]string{"20260117-A-EUR", "20260117-A-USD"}, l.listStatements(testDate.AddDays(2), "id"))
			l.Equal([]string{"20260118-A-USD"}, l.listStatements(testDate.AddDays(3), "id"))
		}
	})

	t.Run("value_date_can_precede_account_opening", func(t *testing.T) {
		markParallel(t)
		l := newAccountsLedger(t, byWrittenTime)
		l.Exec(openAccountSQL + buildPostingSQL("100", "'2026-01-14'", "NULL"))
		l.Exec(readFile(t, accountsDirectory+"value_date_schema.sql"))
		l.query = readFile(t, accountsDirectory+"by_value_date.sql")
		l.Exec(buildPostingSQL("7", "'2026-01-10'", "NULL"))
		l.Equal([]string{"20260110-A-EUR 0 7 0"}, l.listStatements(testDate.AddDays(-5), figureColumns))
		l.Equal([]string{"20260115-A-EUR 107 0 0"}, l.listStatements(testDate, figureColumns))
	})

	t.Run("listing_accepts_queries_with_evening_cutoff", func(t *testing.T) {
		markParallel(t)
		endsAt := testDate.Time().Add(22 * time.Hour)
		scope := model.ListingScope{
			Date: testDate, StartsAt: endsAt.AddDate(0, 0, -1), EndsAt: endsAt,
			DefaultZone: "America/New_York", Cutoff: model.Cutoff{Zone: "America/New_York", TimeOfDay: "17:00"},
		}
		for _, variant := range []accountsVariant{byWrittenTime, byValueDate} {
			l := newAccountsLedger(t, variant)
			l.Exec(openAccountSQL + buildPostingSQL("5", "'2026-01-15'", "'2026-01-14 23:00Z'") +
				buildPostingSQL("7", "'2026-01-16'", "'2026-01-15 23:00Z'"))
			if variant.name == byValueDate.name {
				l.query += "/* daybook:confirm date-column */"
			}
			query, err := sqlsource.New("DAYBOOK_SOURCE_URL", l.URL(), l.query)
			l.NoError(err)
			var credits []string
			_, err = query.List(l.Ctx, scope, func(s *statement.Statement) error {
				credits = append(credits, s.Credits.String())
				return nil
			})
			l.NoError(err, variant.name)
			l.Equal([]string{"5"}, credits, variant.name)
		}
	})

	t.Run("serializes_concurrent_writers", func(t *testing.T) {
		markParallel(t)
		l := newAccountsLedger(t, byValueDate)
		l.Exec(openAccountSQL)
		stale, second, first := l.BeginTx(), l.BeginTx(), l.BeginTx()
		_, err := stale.Exec(l.Ctx, `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM postings`)
		l.NoError(err)
		_, err = first.Exec(l.Ctx, buildPostingSQL("1", "'2026-01-14'", "NULL"))
		l.NoError(err)
		secondResult := make(chan error, 1)
		go func() {
			_, err := second.Exec(l.Ctx, buildPostingSQL("20", "'2026-01-15'", "NULL"))
			secondResult <- err
		}()
		l.WaitUntil("the second writer is blocked or done", func() bool {
			return l.HasLockWaiter() || len(secondResult) > 0
		})
		releasedAt := l.QueryValue[time.Time](`SELECT clock_timestamp()`)
		l.NoError(first.Commit(l.Ctx))
		l.NoError(<-secondResult)
		l.NoError(second.Commit(l.Ctx))

		l.Equal([]int{1, 21}, l.QueryValue[[]int](`SELECT array_agg(balance::int ORDER BY written_at) FROM postings`))
		l.True(l.QueryValue[bool](`SELECT written_at > $1 FROM postings WHERE amount = 20`, releasedAt),
			"written_at must be read after the lock is acquired")
		l.Equal([]string{"20260116-A-EUR 21 0 0"}, l.listStatements(testDate.AddDays(1), figureColumns))
		_, err = stale.Exec(l.Ctx, buildPostingSQL("300", "'2026-01-15'", "NULL"))
		const serializationFailure = "40001"
		l.Equal(serializationFailure, db.GetSQLState(err))
	})

	t.Run("rejects_changes_to_history", func(t *testing.T) {
		markParallel(t)
		l := newAccountsLedger(t, byWrittenTime)
		l.Exec(openAccountSQL + buildPostingSQL("1", "'2026-01-15'", "'2026-01-15 12:00Z'"))
		reverse, closeAccount := buildPostingSQL("-1", "'2026-01-15'", "NULL"),
			`UPDATE accounts SET closed_at = clock_timestamp();`
		for _, c := range []struct{ sql, expectedError string }{
			{`UPDATE postings SET amount = 2`, "append-only"},
			{`DELETE FROM postings`, "append-only"},
			{`UPDATE accounts SET opened_at = now()`, "only holder and closed_at"},
			{buildPostingSQL("1", "'2026-01-15'", "'2026-01-15 11:00Z'"), "must follow"},
			{closeAccount, "its balance must be 0"},
			{reverse + `UPDATE accounts SET closed_at = '2026-01-16 00:00Z'`, "its balance must be 0"},
			{reverse + closeAccount + reverse, "is not open"},
			{reverse + closeAccount + `UPDATE accounts SET closed_at = NULL`, "closed_at is final"},
		} {
			_, err := l.SQL.Exec(l.Ctx, c.sql)
			l.ErrorContains(err, c.expectedError, c.sql)
		}
	})
}

const (
	monthDayCount = 30
	// permanentAccountCount accounts are open for the whole month. Only they get backdated postings.
	permanentAccountCount = 30
	// defaultReconcileDays is the default of --reconcile-days.
	defaultReconcileDays = 7
)

type accountKey struct{ account, currency string }

// accountsMonth generates a month of the example's ledger that ends yesterday, and runs a deployment on it.
type accountsMonth struct {
	*deployment
	ledger              accountsLedger
	random              *rand.Rand
	firstDate, lastDate statement.Date
	// openAccounts begins with the permanent accounts. The others follow in the order in which they were opened.
	openAccounts []accountKey
	// clock is the time of the ledger's latest event.
	clock time.Time
}

// newAccountsMonth starts a deployment that has the default settings, except for setupFlags, --source-from and
// schedules that never fire.
func newAccountsMonth(t *testing.T, variant accountsVariant, setupFlags ...string) *accountsMonth {
	markParallel(t)
	yesterday := statement.DateOf(waitForStableDate()).AddDays(-1)
	m := &accountsMonth{
		deployment: wrapDeployment(t, testutil.New(t)), ledger: newAccountsLedger(t, variant),
		random: rand.New(rand.NewPCG(1, 2)), firstDate: yesterday.AddDays(1 - monthDayCount), lastDate: yesterday,
	}
	m.runSetup(append(setupFlags,
		"--cron", neverCron, "--housekeeping", neverCron, "--source", "--source-from", m.firstDate.String())...)
	m.startDefaultWorker("eu", "DAYBOOK_SOURCE_URL="+m.ledger.URL(), "DAYBOOK_SOURCE_QUERY="+m.ledger.query)
	return m
}

func (m *accountsMonth) advanceClock() time.Time {
	m.clock = m.clock.Add(time.Duration(1+m.random.IntN(600)) * time.Second)
	return m.clock
}

func (m *accountsMonth) openAccount(account, currency string) {
	m.ledger.Exec(`INSERT INTO accounts VALUES ($1, $2, 'holder', $3)`, account, currency, m.advanceClock())
	m.openAccounts = append(m.openAccounts, accountKey{account, currency})
}

// closeOldestAccount pays out and closes the oldest account that is not permanent.
func (m *accountsMonth) closeOldestAccount() {
	key, closedAt := m.openAccounts[permanentAccountCount], m.advanceClock()
	m.ledger.Exec(`
		INSERT INTO postings (account, currency, amount, value_date, written_at)
		SELECT $1, $2, -sum(amount), $3, $4 FROM postings WHERE account = $1 AND currency = $2 HAVING sum(amount) <> 0`,
		key.account, key.currency, statement.DateOf(closedAt), closedAt)
	m.ledger.Exec(`UPDATE accounts SET closed_at = $3 WHERE account = $1 AND currency = $2`,
		key.account, key.currency, closedAt)
	m.openAccounts = slices.Delete(m.openAccounts, permanentAccountCount, permanentAccountCount+1)
}

// insertPosting inserts a random amount on one of the first accountCount open accounts.
func (m *accountsMonth) insertPosting(tx pgx.Tx, accountCount int, valueDate statement.Date, writtenAt time.Time) {
	key, cents := m.openAccounts[m.random.IntN(accountCount)], (1+m.random.IntN(50_000))*(1-2*m.random.IntN(2))
	_, err := tx.Exec(m.Ctx, `
		INSERT INTO postings (account, currency, amount, value_date, written_at) VALUES ($1, $2, $3 * 0.01, $4, $5)`,
		key.account, key.currency, cents, valueDate, writtenAt)
	m.NoError(err)
}

// writeDay commits the ledger's events of one day. Unless maxBackdatedDays is 0, two of its postings are backdated: one
// by that many days, and one by at most that many.
func (m *accountsMonth) writeDay(date statement.Date, maxBackdatedDays int) {
	m.clock = date.Time()
	for i := len(m.openAccounts); i < permanentAccountCount; i++ {
		m.openAccount(fmt.Sprint("ACC-", i/2), []string{"EUR", "USD", "GBP"}[i%3])
	}
	if m.random.IntN(2) == 0 {
		m.openAccount("NEW-"+date.String(), "EUR")
	}
	tx := m.ledger.BeginTx()
	for range 20 {
		m.insertPosting(tx, len(m.openAccounts), date, m.advanceClock())
	}
	if maxBackdatedDays > 0 {
		for _, days := range []int{maxBackdatedDays, 1 + m.random.IntN(maxBackdatedDays)} {
			m.insertPosting(tx, permanentAccountCount, date.AddDays(-days), m.advanceClock())
		}
	}
	m.NoError(tx.Commit(m.Ctx))
	if len(m.openAccounts) > permanentAccountCount && m.random.IntN(3) == 0 {
		m.closeOldestAccount()
	}
	m.ledger.Exec(`UPDATE accounts SET holder = $1 WHERE account = 'ACC-0'`, "renamed on "+date.String())
}

// runDayWithOpenTransaction writes a posting just before the cutoff, and commits it while the listing waits.
func (m *accountsMonth) runDayWithOpenTransaction(date statement.Date) {
	tx := m.ledger.BeginTx()
	m.insertPosting(tx, len(m.openAccounts), date, date.AddDays(1).Time().Add(-time.Millisecond))
	wait := m.startDay(date)
	// The pattern matches the query with which a listing polls for the end of those transactions.
	m.WaitForQuery(`
		SELECT state IN ('settled', 'failed') OR EXISTS (
		    SELECT FROM pg_stat_activity WHERE datname = $2 AND query LIKE '%open transactions%')
		FROM daybook.get_day($1)`, date, m.ledger.Name)
	m.NoError(tx.Commit(m.Ctx))
	wait(exitOK)
}

// runMonth writes and runs each day, and then runs housekeeping. Every fourth day has backdated postings, some of them
// by more than --reconcile-days. If repairsBreaks is true, it waits after those days until no continuity break is open.
func (m *accountsMonth) runMonth(repairsBreaks bool) {
	maxBackdatedDays := map[int]int{4: 3, 8: 1, 12: 2, 16: defaultReconcileDays + 3, 20: 3, 24: 1, 28: 2}
	waitForCheck := func(dayCount int) {
		m.WaitForQuery(`
			SELECT bool_and(breaks IS NOT NULL AND (breaks = 0 OR NOT $3))
			FROM generate_series(0, $2 - 1) AS n, daybook.count_breaks($1::date + n) AS breaks`,
			m.firstDate, dayCount, repairsBreaks)
	}
	for i := range monthDayCount {
		date := m.firstDate.AddDays(i)
		m.writeDay(date, maxBackdatedDays[i])
		if i%5 == 4 {
			m.runDayWithOpenTransaction(date)
		} else {
			m.runDay(exitOK, date)
		}
		if repairsBreaks && maxBackdatedDays[i] > 0 {
			waitForCheck(i + 1)
		}
	}
	waitForCheck(monthDayCount)
	m.runStarter(exitOK, "housekeep")
}

// insertMonthEndAdjustment writes a posting today whose value date is older than the days that housekeeping reconciles.
func (m *accountsMonth) insertMonthEndAdjustment() {
	tx := m.ledger.BeginTx()
	m.insertPosting(tx, permanentAccountCount, m.lastDate.AddDays(-defaultReconcileDays-2), time.Now())
	m.NoError(tx.Commit(m.Ctx))
}

// queryExpected returns the single value of sql, which can read the month's expected statements as "statements". They
// are computed from the postings' amounts alone, without the example's queries or its stored balances.
func (m *accountsMonth) queryExpected[T any](sql string) T {
	return m.ledger.QueryValue[T](`
		WITH dated AS (SELECT *, `+m.ledger.variant.statementDateSQL+` AS date FROM postings AS p),
		statements AS (
		    SELECT concat_ws('-', to_char(day, 'YYYYMMDD'), account, currency) AS id, currency,
		           coalesce(sum(amount) FILTER (WHERE date < day), 0) AS opening,
		           coalesce(sum(amount) FILTER (WHERE date = day AND amount > 0), 0) AS credits,
		           coalesce(sum(-amount) FILTER (WHERE date = day AND amount < 0), 0) AS debits,
		           coalesce(sum(amount) FILTER (WHERE date <= day), 0) AS closing,
		           coalesce(jsonb_agg(id ORDER BY written_at) FILTER (WHERE date = day), '[]') AS posting_ids
		    FROM (SELECT $1::date + n AS day FROM generate_series(0, $2 - 1) AS n) AS days
		    JOIN accounts ON day >= (opened_at AT TIME ZONE 'UTC')::date
		                 AND day <= coalesce((closed_at AT TIME ZONE 'UTC')::date, day)
		    LEFT JOIN dated USING (account, currency)
		    GROUP BY day, account, currency
		) `+sql, m.firstDate, monthDayCount)
}

// requireStatementsMatchLedger requires the expected statements, and each posting of the month on exactly one.
func (m *accountsMonth) requireStatementsMatchLedger() {
	m.T.Helper()
	const (
		withStored = `
			WITH statements AS (
			    SELECT *, jsonb_path_query_array(details::jsonb, '$.postings[*].id') AS posting_ids
			    FROM daybook.statements
			) `
		selectPostingIDs = `
			SELECT array_agg(posting_id::bigint ORDER BY posting_id)
			FROM statements, jsonb_array_elements(posting_ids) AS posting_id`
		selectStatements = `
			SELECT array_agg(
			    concat_ws(' ', id, round(opening, 2), round(credits, 2), round(debits, 2), posting_ids)
			    ORDER BY id COLLATE "C")
			FROM statements`
	)
	expectedIDs := m.ledger.QueryValue[[]int64](
		`SELECT array_agg(id ORDER BY id) FROM postings AS p WHERE `+m.ledger.variant.statementDateSQL+` <= $1`,
		m.lastDate)
	m.Equal(expectedIDs, m.QueryValue[[]int64](withStored+selectPostingIDs))
	m.Equal(m.queryExpected[[]string](selectStatements), m.QueryValue[[]string](withStored+selectStatements))
}

// closeResult is the output of "starter close --json".
type closeResult struct {
	Seal   string
	Totals []struct {
		Currency, Opening, Credits, Debits, Closing string
		Statements                                  int
	}
	Problems []struct{ Kind string }
}

func (m *accountsMonth) closeMonth(expectedStatus int) closeResult {
	m.T.Helper()
	result := m.runStarter(expectedStatus, "close", m.lastDate.String(), "--reason", "month end", "--json")
	return decodeJSON[closeResult](m.deployment, result.Stdout)
}

// requireMonthCloses requires that the check passes and the month closes, with the ledger's statements and totals.
func (m *accountsMonth) requireMonthCloses() {
	m.T.Helper()
	m.Empty(m.listProblems())
	m.requireStatementsMatchLedger()

	m.insertMonthEndAdjustment()
	closed := m.closeMonth(exitOK)
	m.NotEmpty(closed.Seal)
	m.Equal(m.queryExpected[closeResult](`
		SELECT json_build_object('totals', json_agg(totals ORDER BY currency))
		FROM (
		    SELECT currency, count(*) AS statements, sum(opening)::text AS opening, sum(credits)::text AS credits,
		           sum(debits)::text AS debits, sum(closing)::text AS closing
		    FROM statements
		    GROUP BY currency
		) AS totals`).Totals, closed.Totals)
	m.requireStatementsMatchLedger()
	m.Empty(m.listProblems())
}

func TestAccountsMonth(t *testing.T) {
	t.Parallel()

	t.Run("by_written_time_closes_with_default_settings", func(t *testing.T) {
		m := newAccountsMonth(t, byWrittenTime)
		m.runMonth(false)
		m.requireMonthCloses()
	})

	t.Run("by_value_date_closes_with_auto_apply", func(t *testing.T) {
		m := newAccountsMonth(t, byValueDate, "--auto-apply", "10")
		m.runMonth(true)
		m.Zero(m.countWorkflows("WorkflowType = 'Alarm'"), "routine backdating must raise no alarm")
		m.requireMonthCloses()
	})

	t.Run("by_value_date_fails_check_and_close_without_auto_apply", func(t *testing.T) {
		m := newAccountsMonth(t, byValueDate)
		m.runMonth(false)
		check := m.runStarter(exitFailure, "status", "--check", "--json")
		sourceDiffers := struct{ Kind string }{"source_differs"}
		m.Contains(decodeJSON[closeResult](m.deployment, check.Stdout).Problems, sourceDiffers)
		refused := m.closeMonth(exitFailure)
		m.Contains(refused.Problems, sourceDiffers)
		m.Empty(refused.Seal)
	})
}

package e2e

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// WHERE conditions that select one day of the table ledger.
const (
	byLocalDate = `booked_at::date = $1`
	byBounds    = `booked_at >= daybook.day_end($1 - 1) AND booked_at < daybook.day_end($1)`
)

const createLedgerSQL = `CREATE TABLE ledger (id text, booked_at timestamptz)`

// buildLedgerQueryEnv returns the DAYBOOK_SOURCE_QUERY variable that selects from the table ledger by condition.
func buildLedgerQueryEnv(condition string) string {
	return `DAYBOOK_SOURCE_QUERY=
		SELECT id, 'acct' AS account, 'EUR' AS currency, 0 AS opening, 1 AS credits, 0 AS debits
		FROM ledger
		WHERE ` + condition
}

func (d *deployment) listStoredIDs(date statement.Date) []string {
	return d.QueryValue[[]string](
		`SELECT array_agg(id ORDER BY id) FROM daybook.statements WHERE business_date = $1`,
		date,
	)
}

func TestSourceQuery(t *testing.T) {
	t.Parallel()

	t.Run("documented_query_runs_on_schedule", func(t *testing.T) {
		d := newDeployment(t)
		query := findCaptures(t, `(?s)DAYBOOK_SOURCE_QUERY="(.*?)"`, readFile(t, "../docs/source.md"))[0]
		ended := d.setCutoffInHours(6).AddDays(-1)
		d.updateSettings("since = '" + ended.String() + "'")
		d.Exec(`
		CREATE TABLE ledger (ref bigint, account char(20), currency char(3), opening numeric(12, 4),
		                     credits integer, debits numeric, booked_on date)`)
		d.Exec(`
		INSERT INTO ledger
		SELECT n, 'ACCT-' || n, 'EUR', 1.5, n, 0, $1::date - n % 2 FROM generate_series(1, 400) AS n`, ended)
		d.Contains(d.runStarter(exitFailure, "doctor").Stdout, "none: files or feeders")
		d.startDefaultWorker("eu", "DAYBOOK_SOURCE_QUERY="+strings.ReplaceAll(query, `\$`, "$")+ // as the shell does
			" /* daybook:confirm date-column */") // the cutoff may be before midnight

		d.runSetup("--cron", everySecondCron)
		d.waitUntilSettled(ended)
		d.Equal(model.Counts{Recorded: 200}, d.getStatus(ended).Counts)
		const stored = `SELECT account || ' ' || closing FROM daybook.statements WHERE id = $1`
		d.Equal("ACCT-2 3.50", d.QueryValue[string](stored, ended.Time().Format("20060102")+"-2"))
	})

	t.Run("invalid_rows_from_other_database_become_exceptions", func(t *testing.T) {
		d := newDeployment(t)
		other := d.createEmptyDatabase()
		other.Exec(`
		ALTER DATABASE ` + other.Name + ` SET DateStyle = German;
		CREATE TABLE source_rows (id text, opening text, details text, invalid text);
		INSERT INTO source_rows
		VALUES ('good', '1', '{"a": 1}', NULL), (NULL, '1', NULL, NULL), ('amount', '1,5', NULL, NULL),
		       ('json', '1', '{', NULL), ('known', '1', NULL, 'it is disputed')`)
		d.NoError(d.launchWorker("worker", "eu", "DAYBOOK_SOURCE_URL="+other.URL(), `DAYBOOK_SOURCE_QUERY=
		SELECT *, $1 AS business_date, 'a' AS account, 'EUR' AS currency, 0 AS credits, 0 AS debits
		FROM source_rows; -- all of it`).WaitUntilReady(d.Ctx))

		d.Equal(model.Counts{Recorded: 1, Exceptions: 4}, d.runDay(exitOpenExceptions, testDate).Counts)
		var reasons []string
		for _, e := range d.listExceptions() {
			reasons = append(reasons, e.Reason)
		}
		d.Equal(
			[]string{
				"incomplete: no id",
				`opening: "1,5" is not an amount`,
				"details are not valid JSON in UTF-8",
				"it is disputed",
			},
			reasons,
		)
	})

	t.Run("invalid_query_fails_day_without_retry", func(t *testing.T) {
		d := newDeployment(t)
		for query, expected := range map[string]string{
			`SELECT $1 AS id, 1 AS amount`:            `"amount" is not one of id, business_date`,
			`SELECT nope AS id`:                       `column "nope" does not exist`,
			`SELECT 1 AS id, $1 - 1 AS business_date`: "a statement of another date",
		} {
			w := d.startDefaultWorker("eu", "DAYBOOK_SOURCE_QUERY="+query)
			actual := d.runDay(exitFailure, testDate)
			d.Contains(actual.Cause, "the source failed")
			d.Contains(actual.Cause, expected)
			d.Zero(actual.Pool)
			d.drainWorker(w)
			d.Equal(1, strings.Count(w.Log(), `"attempt failed"`))
			d.NotContains(w.Log(), unhealthyMessage)
		}
	})

	t.Run("query_that_can_lose_rows_fails_day_without_retry", func(t *testing.T) {
		d := newDeployment(t, "day_ends = '17:00'")
		d.Exec(`CREATE TABLE ledger (id text, booked_on date)`)
		w := d.startDefaultWorker("eu", buildLedgerQueryEnv(`booked_on = $1`))
		d.Contains(d.runDay(exitFailure, testDate).Cause, "add /* daybook:confirm date-column */ to the query")
		d.drainWorker(w)
		d.Equal(1, strings.Count(w.Log(), `"attempt failed"`))
	})

	t.Run("waits_for_open_transaction", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1h'")
		d.Exec(createLedgerSQL)
		tx := d.BeginTx()
		_, err := tx.Exec(d.Ctx, `INSERT INTO ledger VALUES ('late', '2026-01-15 23:59Z')`)
		d.NoError(err)
		d.startDefaultWorker("eu", buildLedgerQueryEnv(byBounds))

		wait := d.startDay(testDate)
		d.WaitForQuery(`
			SELECT count(*) > 0
			FROM pg_stat_activity
			WHERE datname = current_database() AND application_name = 'daybook source' AND query ~ 'open transactions'`)
		d.NoError(tx.Commit(d.Ctx))
		wait(exitOK)
		d.Equal([]string{"late"}, d.listStoredIDs(testDate))
	})

	t.Run("logs_warning_after_wait_timeout", func(t *testing.T) {
		d := newDeployment(t, "deadline = '1s'")
		d.Exec(createLedgerSQL)
		_, err := d.BeginTx().Exec(d.Ctx, `INSERT INTO ledger VALUES ('late', '2026-01-15 23:59Z')`)
		d.NoError(err)
		d.Exec(`INSERT INTO ledger VALUES ('committed', '2026-01-15 12:00Z')`)
		w := d.startDefaultWorker("eu", buildLedgerQueryEnv(byBounds))

		d.startStarter("run", testDate.String()).wait() // the exit status depends on whether the deadline is met
		d.Equal([]string{"committed"}, d.listStoredIDs(testDate))
		d.Contains(w.Log(), "timed out waiting for the source's writes")
	})

	t.Run("uses_deployment_zone_and_preserves_listed_zone", func(t *testing.T) {
		d := newDeployment(t)
		d.createLosAngelesLedger()
		d.startDefaultWorker("eu")
		d.runDay(exitOK, testDate)
		d.Equal([]string{"15"}, d.listStoredIDs(testDate))

		d.updateSettings("zone = 'America/New_York'")
		d.Equal(model.Counts{Recorded: 1}, d.runDay(exitOK, testDate, "--relist").Counts)
		d.runDay(exitOK, testDate.AddDays(2))
		d.Equal([]string{"18"}, d.listStoredIDs(testDate.AddDays(2)))
	})

	t.Run("format_2_listing_preserves_server_zone", func(t *testing.T) {
		d := newDeployment(t)
		d.createLosAngelesLedger()
		d.NotContains(d.listFailedChecks(), "query")
		d.Env = append(d.Env, buildLedgerQueryEnv(byLocalDate+" -- daybook:confirm calendar-date"))
		losAngeles := d.startDefaultWorker("eu", "DAYBOOK_SOURCE_URL="+d.URL()+"&timezone=America/Los_Angeles")
		d.runDay(exitOK, testDate)
		d.drainWorker(losAngeles)
		d.Exec(`UPDATE daybook.listings SET zone = NULL`) // format 2 lists in the server's zone, and stores none

		d.startDefaultWorker("eu")
		d.runDay(exitOK, testDate.AddDays(1))
		d.Equal([][]string{{"16"}, {"17"}}, [][]string{d.listStoredIDs(testDate), d.listStoredIDs(testDate.AddDays(1))})

		d.Env = append(d.Env, buildLedgerQueryEnv(byLocalDate))
		d.Regexp(`FAILED +query .* calendar date of ledger.booked_at in the time zone America/Los_Angeles`,
			d.runStarter(exitFailure, "doctor").Stdout)
	})

	t.Run("doctor_validates_query_and_runs_trial", func(t *testing.T) {
		d := newDeployment(t)
		d.Exec(createLedgerSQL)
		d.Exec(`INSERT INTO ledger SELECT E'row-\033' || n, '2026-01-15 12:00Z' FROM generate_series(1, 7) AS n`)
		d.Env = append(d.Env, buildLedgerQueryEnv(byLocalDate+" FOR UPDATE"))
		d.Contains(d.listFailedChecks(), "query")

		d.Env = append(d.Env, buildLedgerQueryEnv(byLocalDate))
		trial := d.runStarter(
			exitFailure,
			"doctor",
			"--trial",
			testDate.String(),
		).Stdout // there is no worker and no schedule
		d.Contains(trial, "2026-01-15 has 7 rows")
		d.Equal(5, strings.Count(trial, `row-\x1b`))
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.pool`))
	})
}

// createLosAngelesLedger creates a ledger in a database whose time zone is America/Los_Angeles. It has a row at 03:00
// UTC on each day from 15 to 18 January, which is the previous date in that zone.
func (d *deployment) createLosAngelesLedger() {
	d.Exec(createLedgerSQL)
	d.Exec(`
		ALTER DATABASE ` + d.Name + ` SET TimeZone = 'America/Los_Angeles';
		INSERT INTO ledger
		SELECT n, format('2026-01-%s 03:00Z', n)::timestamptz FROM generate_series(15, 18) AS n`)
	d.Env = append(d.Env, buildLedgerQueryEnv(byLocalDate))
}

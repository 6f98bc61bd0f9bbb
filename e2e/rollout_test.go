package e2e

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/demo/incident"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func (d *deployment) getFlagStatus(name string, date statement.Date) db.FlagStatus {
	status := d.runStarter(exitOK, "flags", "status", date.String(), "--json").Stdout
	for _, f := range decodeJSON[struct{ Flags []db.FlagStatus }](d, status).Flags {
		if f.Name == name {
			return f
		}
	}
	d.FailNow("no such flag", name)
	return db.FlagStatus{}
}

func TestFlags(t *testing.T) {
	t.Parallel()

	t.Run("select_percentage_monotonically", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 10000")
		d.startWorker("eu")
		const accounts = 5000
		// runWithRule returns the number of statements for which the Processor saw the flag on. daybook.flag_on must
		// agree on each statement.
		runWithRule := func(date statement.Date, size int, rule ...string) int {
			d.runStarter(exitOK, append([]string{"flags", "set", "marked"}, rule...)...)
			d.LoadPool(sample.Pool{Date: date, Statements: size})
			d.runDay(exitOK, date)
			d.Zero(d.QueryValue[int](`
			SELECT count(*) FROM daybook.statements
			WHERE business_date = $1
			  AND (details IS NOT NULL) <> daybook.flag_on('marked', account, region, credits + debits)`, date))
			on := d.QueryValue[int](`SELECT count(details) FROM daybook.statements WHERE business_date = $1`, date)
			status := d.getFlagStatus("marked", date)
			d.Equal([]int64{int64(on), int64(size - on)}, []int64{status.OnStatements, status.OffStatements})
			return on
		}

		for i, percent := range []int{20, 50, 100} {
			on := runWithRule(testDate.AddDays(i), accounts, "--percent", strconv.Itoa(percent))
			d.InEpsilon(accounts*percent/100, on, 0.1)
			d.Zero(d.QueryValue[int](`SELECT count(*) FROM (
			SELECT account FROM daybook.statements WHERE business_date = $1::date - 1 AND details IS NOT NULL
			EXCEPT
			SELECT account FROM daybook.statements WHERE business_date = $1 AND details IS NOT NULL)
			AS dropped`, testDate.AddDays(i)))
		}

		last := testDate.AddDays(3)
		d.Positive(runWithRule(last, 2000, "--regions", "eu,ap", "--max-amount", "8000"))
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.statements WHERE business_date = $1
	                    AND (details IS NOT NULL) <> (region IN ('eu', 'ap') AND credits + debits <= 8000)`, last))
	})

	t.Run("change_mid_run_affects_later_batches", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.runStarter(exitOK, "flags", "set", "marked", "--percent", "100")
		release, wait := d.startBlockedRun(mixedPool)
		d.runStarter(
			exitOK,
			"flags",
			"set",
			"marked",
			"--percent",
			"0",
			"--by",
			"on-call",
			"--reason",
			"it looks wrong",
		)
		release()
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
		marked := d.QueryValue[int](`SELECT count(details) FROM daybook.statements`)
		d.Positive(marked)
		d.Less(marked, mixedPool.Statements/2)
		d.Regexp(
			`marked +0% of accounts +on-call +it looks wrong`,
			d.runStarter(exitOK, "flags", "history", "marked").Stdout,
		)
	})

	t.Run("guard_disables_faulty_flag", func(t *testing.T) {
		d := newDeployment(t)
		r := d.startWebhookReceiver()
		d.startWorker("eu", r.env)
		pool := sample.Pool{Date: testDate, Statements: 10_000}
		d.LoadPool(pool)
		d.runStarter(exitOK, "flags", "set", "faulty", "--percent", "5", "--guard", "2")
		d.runStarter(exitOK, "flags", "set", "marked", "--percent", "50", "--guard", "2")

		faultyRun := d.runDay(exitOpenExceptions, testDate)
		d.GreaterOrEqual(faultyRun.Exceptions, int64(100), "the guard waits for its minimum sample size")
		d.Less(faultyRun.Exceptions, int64(300), "unguarded it would be about 500")
		d.Contains(d.waitForAlarm(r, alarm.FlagTripped), "faulty")
		faulty := d.getFlagStatus("faulty", testDate)
		d.Zero(faulty.Percent)
		d.Equal("guard", faulty.ChangedBy)
		d.Equal(faultyRun.Exceptions, faulty.OnExceptions)
		d.NotZero(d.getFlagStatus("marked", testDate).Percent, "a flag that causes no exceptions stays on")

		d.runDay(exitOK, testDate, "--again")
		d.requireRecordedOnce(pool)
		d.Equal("retried", d.listExceptions("--all")[0].Resolution)
	})

	t.Run("query_first_makes_resend_an_exception", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.runStarter(exitOK, "flags", "set", "insert-first", "--percent", "0")
		d.LoadPool(mixedPool)
		d.Equal(model.Counts{Recorded: 1960, Exceptions: 40}, d.runDay(exitOpenExceptions, testDate).Counts)
		d.Equal(20, d.QueryValue[int](`SELECT count(*) FROM daybook.exceptions WHERE kind = 'exists'`))

		d.runStarter(exitOK, "flags", "unset", "insert-first")
		d.runDay(exitOpenExceptions, testDate, "--again")
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("invalid_arguments_are_rejected", func(t *testing.T) {
		d := newDeployment(t)
		d.Contains(d.runStarter(exitBadInput, "flags", "set", "insert-frist", "--percent", "5").Stderr, "insert-first")
		d.runStarter(exitBadInput, "flags", "set", "insert-first")
		d.runStarter(exitBadInput, "flags", "unset", "unheard-of")
		d.Contains(d.runStarter(exitBadInput, "flags", "sett").Stderr, "sett")
		d.Len(decodeJSON[[]db.FlagChange](d, d.runStarter(exitOK, "flags", "history", "--json").Stdout), 1)
	})

	t.Run("migrate_accounts_from_lock_based_job", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 1000")
		d.NoError(incident.CreateTables(d.Ctx, d.SQL))
		d.Exec(`CREATE VIEW ledger AS SELECT *, business_date AS booked_on FROM old_design.pool`)
		guide, err := os.ReadFile("../docs/rollout.md")
		d.NoError(err)
		d.startDefaultWorker(
			"eu",
			"DAYBOOK_SOURCE_QUERY="+string(regexp.MustCompile(`-- Daybook's source[^;]*`).Find(guide)),
		)
		const size = 500
		for i, stage := range []struct {
			percent                  string
			minRecorded, maxRecorded int64
		}{{"5", 5, 50}, {"100", size, size}, {"0", 0, 0}} {
			date := testDate.AddDays(i)
			d.Exec(`INSERT INTO old_design.pool SELECT $1::date || '-' || n, $1, 'ACCT-' || n, 'EUR', 'eu', 1, 2, 3
		        FROM generate_series(1, $2::integer) AS n`, date, size)
			d.Exec(`INSERT INTO daybook.flag_changes (name, percent, changed_by, reason, changed_at)
		        VALUES ('to-daybook', $2, 'test', '', daybook.day_end($1) - interval '1 hour')`, date, stage.percent)
			job := &incident.LockJob{
				SQL:           d.SQL,
				Concurrency:   4,
				MigrationFlag: "to-daybook",
				SourceTable: pgx.Identifier{
					"old_design",
					"pool",
				},
				TargetTable: pgx.Identifier{"old_design", "statements"},
			}
			d.NoError(job.Run(d.Ctx, date))
			d.NoError(job.Run(d.Ctx, date))
			d.EqualValues(2, job.DispatchCount.Load())

			d.runStarter(exitOK, "flags", "set", "to-daybook", "--percent", "50") // too late for this day
			actual := d.runDay(exitOK, date)
			d.True(
				stage.minRecorded <= actual.Recorded && actual.Recorded <= stage.maxRecorded,
				"%d at %s%%",
				actual.Recorded,
				stage.percent,
			)
			d.Equal(model.Counts{Recorded: actual.Recorded}, actual.Counts)
			d.Equal([]int{size, size}, d.QueryValue[[]int](`
			SELECT ARRAY[count(*), count(DISTINCT id)]
			FROM (TABLE daybook.statements UNION ALL TABLE old_design.statements) AS both_systems
			WHERE business_date = $1`, date))
		}
	})
}

package e2e

import (
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// requireLedgerEqualsStatements compares the postings of examples/postings with the statements from its start date on.
func (d *deployment) requireLedgerEqualsStatements() {
	d.T.Helper()
	d.Empty(d.QueryValue[[]string](`
		WITH posted AS (
		    SELECT statement_id AS id, business_date, account, currency,
		           sum(amount) AS amount,
		           count(*) FILTER (WHERE NOT reversal) - count(*) FILTER (WHERE reversal) AS times
		    FROM postings
		    GROUP BY 1, 2, 3, 4
		)
		SELECT ARRAY(
		    SELECT format('%s is posted %s times, for %s', id, times, amount)
		    FROM posted
		    FULL JOIN (SELECT * FROM daybook.statements WHERE business_date >= '2026-01-01') AS s
		        USING (id, business_date, account, currency)
		    WHERE (amount, times) IS DISTINCT FROM (coalesce(credits - debits, 0), (credits IS NOT NULL)::integer)
		)`))
}

// startPostingsConsumer starts an instance of examples/postings.
func (d *deployment) startPostingsConsumer() *testdeploy.Worker {
	instance, err := testdeploy.StartCommand(d.NewCommand(d.Ctx, binDir+"/postings", "-page", "20"))
	d.NoError(err)
	d.T.Cleanup(instance.Kill)
	return instance
}

func TestPostingsExample(t *testing.T) {
	t.Parallel()

	t.Run("posts_exactly_once_despite_kills", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.NoError(testdeploy.ExecFiles(d.Ctx, d.SQL, "../examples/postings/ledger.sql"))
		// Without its primary key, the table accepts duplicate postings. The sequence also counts rolled-back postings.
		d.Exec(`ALTER TABLE postings DROP CONSTRAINT postings_pkey, ADD attempt serial`)
		d.Exec(`CREATE INDEX ON postings (statement_id)`)
		getAttemptCount := func() int { return d.QueryValue[int](`SELECT last_value FROM postings_attempt_seq`) }
		random := rand.New(rand.NewPCG(1, 0))

		kills := 0
		for round := 0; kills < 40; round++ {
			pool := sample.Pool{Date: testDate.AddDays(round), Statements: 600, Conflicts: 30}
			d.LoadPool(pool)
			d.runDay(exitOpenExceptions, pool.Date)
			d.runStarter(exitOK, "exceptions", "replace", "--date", pool.Date.String(), "--reason", "a test")
			d.runStarter(exitOK, "void", pool.BuildStatement(0).ID, pool.BuildStatement(599).ID, "--reason", "a test")

			for d.QueryValue[bool](`SELECT lag > 0 FROM daybook.consumers`) {
				before, instances := getAttemptCount(), []*testdeploy.Worker{
					d.startPostingsConsumer(),
					d.startPostingsConsumer(),
				}
				// Poll without sleeping, or the instances would finish before the second poll.
				for getAttemptCount() == before && d.QueryValue[bool](`SELECT lag > 0 FROM daybook.consumers`) {
					d.False(instances[0].HasExited(), instances[0].Log())
				}
				for _, instance := range instances {
					time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
					instance.Kill()
					kills++
				}
			}
			if kills >= 40 && getAttemptCount() == d.QueryValue[int](`SELECT count(*) FROM postings`) {
				kills = 0 // no kill interrupted a page, so start over
			}
		}
		d.requireLedgerEqualsStatements()
		d.Positive(d.QueryValue[int](`SELECT count(*) FROM postings WHERE reversal`))

		last := d.startPostingsConsumer()
		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 0, 7, 0, NULL`)
		d.runDay(exitOK, testDate)
		d.WaitForQuery(`SELECT lag = 0 FROM daybook.consumers`)
		d.sendSignal(last, syscall.SIGTERM)
		<-last.Done()
		d.Equal(exitOK, last.ProcessState.ExitCode(), last.Log())
		d.requireLedgerEqualsStatements()
	})

	t.Run("sql_consumer_reverses_only_posted_rows", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		early := testutil.MustParseDate("2025-12-31")
		d.Exec(`INSERT INTO daybook.pool (business_date, id, account, currency, opening, credits, debits)
	        VALUES ($1, 'before it began', 'acct', 'EUR', 0, 5, 0)`, early)
		d.runDay(exitOK, early)
		for _, file := range []string{"ledger.sql", "post_changes.sql"} {
			d.NoError(testdeploy.ExecFiles(d.Ctx, d.SQL, "../examples/postings/"+file))
		}
		d.InsertPoolRows(testDate, `'a', 'acct', 'EUR', 0, 10, 1, NULL`, `'a', 'acct', 'EUR', 0, 10, 1, NULL`,
			`'a', 'other', 'EUR', 0, 20, 1, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.runStarter(exitOK, "exceptions", "replace", "4", "--reason", "the wrong account")
		d.runStarter(exitOK, "void", "before it began", "--reason", "a test")

		d.Equal([]int{4, 0}, d.QueryValue[[]int](`SELECT ARRAY[post_changes(), post_changes()]`))
		d.Equal(
			"acct 9.00, acct -9.00, other 19.00",
			d.QueryValue[string](
				`SELECT string_agg(account || ' ' || amount, ', ' ORDER BY version, reversal DESC) FROM postings`,
			),
		)
		d.requireLedgerEqualsStatements()
	})
}

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

func TestWorkerFailure(t *testing.T) {
	t.Parallel()

	// This test uses the production timeouts and Temporal's default configuration.
	t.Run("killed_mid_batch_with_production_timeouts", func(t *testing.T) {
		markParallel(t)
		d := newDeploymentOnStack(t, startServers(t, dedicatedServers{temporal: true}, nil))
		d.timeouts = timeouts.NewDefaultConfig()
		d.runSetup("--cron", neverCron)
		eu := d.startRegionWorkers()[0]
		release, wait := d.startBlockedRun(mixedPool)
		eu.Kill()
		release()
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("frozen_worker_writes_nothing_after_resuming", func(t *testing.T) {
		d := newDeployment(t)
		d.useShortTimeouts()
		eu := d.startTwoWorkers()[0]
		release, wait := d.startBlockedRun(mixedPool)
		d.freezeProcess(eu)
		release()
		wait(exitOpenExceptions)
		d.runStarter(exitOK, "prune", "--apply")
		before := d.dumpStatements()

		d.sendSignal(eu, syscall.SIGCONT)
		d.waitForLog(eu, "attempt failed")
		d.drainWorker(eu)
		d.Equal(before, d.dumpStatements())
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("all_killed_mid_write_and_restarted", func(t *testing.T) {
		d := newDeployment(t)
		d.useShortTimeouts()
		workers := d.startTwoWorkers()
		release, wait := d.startBlockedRun(mixedPool)
		waitUntilBlocked, resume := d.blockCommits()
		release()
		waitUntilBlocked()
		for _, w := range workers {
			w.Kill()
		}
		resume()
		d.startTwoWorkers()
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("rolling_restart_drains_running_batches", func(t *testing.T) {
		d := newDeployment(t)
		old := d.startTwoWorkers()
		release, wait := d.startBlockedRun(mixedPool)
		for _, w := range old {
			d.sendSignal(w, syscall.SIGTERM)
			d.waitForLog(w, "draining")
			d.startWorker(w.Region)
		}
		release()
		wait(exitOpenExceptions)
		for _, w := range old {
			d.WaitUntil("the worker has drained", w.HasExited)
			d.Equal(exitOK, w.ProcessState.ExitCode())
			_, logAfterDrain, _ := strings.Cut(w.Log(), "draining")
			d.Contains(logAfterDrain, "batch written")
		}
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("heartbeats_keep_slow_batch_alive", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 1")
		d.timeouts.Heartbeat /= 2
		d.startWorker("eu")
		d.LoadPool(mixedPool)
		d.hook.setHandler(func(_ context.Context, c processorCall) error {
			if c.number == 1 {
				time.Sleep(2 * d.timeouts.Heartbeat)
			}
			return nil
		})
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(mixedPool)
	})
}

func TestNetworkFault(t *testing.T) {
	t.Parallel()

	t.Run("region_partitioned", func(t *testing.T) {
		markParallel(t)
		for server, open := range map[string]func(*testdeploy.Deployment) (*testdeploy.Proxy, error){
			"postgres": (*testdeploy.Deployment).StartPostgresProxy,
			"temporal": (*testdeploy.Deployment).StartTemporalProxy,
		} {
			t.Run(server, func(t *testing.T) {
				d := newDeployment(t)
				d.useShortTimeouts()
				proxy := d.mustStartProxy(func() (*testdeploy.Proxy, error) { return open(d.Deployment) })
				d.startWorker("eu", proxy.Env)
				other := d.startWorker("us")
				release, wait := d.startBlockedRun(mixedPool)
				d.NoError(proxy.DropAllTraffic())
				release()
				wait(exitOpenExceptions)
				d.requireRecordedOnce(mixedPool)

				d.NoError(proxy.ClearFaults())
				d.drainWorker(other)
				next := sample.Pool{Date: testDate.AddDays(1), Statements: 100}
				d.LoadPool(next)
				d.Equal(
					map[string]int64{"eu": 100},
					d.runDay(exitOK, next.Date).Regions,
					"the region must recover without a restart",
				)
			})
		}
	})

	t.Run("commit_response_dropped", func(t *testing.T) {
		d := newDeployment(t)
		d.useShortTimeouts()
		proxy := d.mustStartProxy(d.StartPostgresProxy)
		eu := d.startWorker("eu", proxy.Env)
		d.LoadPool(mixedPool)
		waitUntilBlocked, resume := d.blockCommits()
		wait := d.startDay(testDate)
		waitUntilBlocked()
		d.NoError(proxy.DropResponses())
		resume()
		d.WaitForQuery(`SELECT count(*) > 0 FROM daybook.receipts`)
		d.NotContains(eu.Log(), "batch written")
		d.NoError(proxy.ClearFaults())
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("latency_of_150ms", func(t *testing.T) {
		d := newDeployment(t)
		postgres, temporal := d.mustStartProxy(d.StartPostgresProxy), d.mustStartProxy(d.StartTemporalProxy)
		d.NoError(postgres.AddLatency(150 * time.Millisecond))
		d.NoError(temporal.AddLatency(150 * time.Millisecond))
		d.startRegionWorkers(postgres.Env, temporal.Env)
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.requireRecordedOnce(mixedPool)
	})
}

func TestPostgresFailure(t *testing.T) {
	t.Parallel()

	t.Run("crash_mid_write", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{postgres: true})
		workers := d.startTwoWorkers()
		release, wait := d.startBlockedRun(mixedPool)
		waitUntilBlocked, resume := d.blockCommits()
		release()
		waitUntilBlocked()
		d.NoError(d.Stack.Postgres.Crash())
		resume()
		d.waitForLog(workers[0], unhealthyMessage)
		d.NoError(d.Stack.Postgres.Start(d.Ctx))
		wait(exitOpenExceptions)
		d.resetConnections()
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("connections_become_read_only", func(t *testing.T) {
		d := newDeployment(t)
		workers := d.startTwoWorkers()
		release, wait := d.startBlockedRun(mixedPool)
		execOnServer := func(sql string) { d.NoError(d.Stack.Postgres.Exec(d.Ctx, fmt.Sprintf(sql, d.Name))) }
		execOnServer(`ALTER DATABASE %s SET default_transaction_read_only = on`)
		execOnServer(`
		SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '%s' AND application_name = 'daybook'`)
		release()
		for _, w := range workers {
			d.WaitUntil(
				"the worker logs a read-only error",
				func() bool { return strings.Contains(w.Log(), "read-only") },
			)
		}
		// Open connections stay read-only, like connections to a demoted primary.
		execOnServer(`ALTER DATABASE %s RESET default_transaction_read_only`)
		wait(exitOpenExceptions)
		d.resetConnections()
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("lost_commits_are_rewritten", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		release, wait := d.startBlockedRun(cleanPool)
		d.Exec(`WITH lost AS (DELETE FROM daybook.receipts RETURNING recorded_seqs)
	        DELETE FROM daybook.statements USING lost WHERE pool_seq <@ recorded_seqs`)
		release()
		wait(exitOK)
		d.requireRecordedOnce(cleanPool)
		d.Len(d.getStatus(testDate).Passes, 2)
	})
}

func TestPgBouncerTransactionMode(t *testing.T) {
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			t.Skip("pgbouncer is not installed")
		}
	}
	markParallel(t)
	d := newEmptyDeployment(t, testutil.Shared)
	port, err := localstack.FindFreePort()
	d.NoError(err)
	host, upstreamPort, _ := strings.Cut(testutil.Shared.Postgres.Address, ":")
	config := filepath.Join(t.TempDir(), "pgbouncer.ini")
	d.NoError(os.WriteFile(config, fmt.Appendf(nil, "[databases]\n* = host=%s port=%s user=%s password=%s\n"+
		"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\n"+
		"pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n",
		host, upstreamPort, testdeploy.Owner, testutil.Shared.Postgres.Password, port), 0o600))
	// PgBouncer changes its user, which clears the parent-death signal, so the context has to kill it.
	command := exec.CommandContext(d.Ctx, binary, config)
	if os.Geteuid() == 0 {
		command.Args = append(command.Args, "--user", "nobody")
	}
	bouncer, err := localstack.StartProcess(command)
	d.NoError(err)
	defer bouncer.Kill()

	url := fmt.Sprintf("postgres://%s@127.0.0.1:%d/%s?sslmode=disable", testdeploy.Owner, port, d.Name)
	d.Env = append(d.Env, "DATABASE_URL="+url)
	d.Exec(`ALTER DATABASE ` + d.Name + ` SET lock_timeout = '7min'`)
	// listLockTimeouts returns lock_timeout of each of PgBouncer's four server sessions, opening them if necessary.
	listLockTimeouts := func() (found []string) {
		for range 4 {
			conn, err := pgconn.Connect(d.Ctx, url)
			if err != nil {
				return nil
			}
			defer func() { d.NoError(errors.Join(conn.Exec(d.Ctx, `ROLLBACK`).Close(), conn.Close(d.Ctx))) }()
			results, err := conn.Exec(d.Ctx, `BEGIN; SHOW lock_timeout`).ReadAll()
			d.NoError(err)
			found = append(found, string(results[1].Rows[0][0]))
		}
		return found
	}
	d.WaitUntil("PgBouncer accepts connections", func() bool { return listLockTimeouts() != nil })
	d.runSetup("--cron", neverCron, "--batch-rows", "250")
	d.Equal([]string{"7min", "7min", "7min", "7min"}, listLockTimeouts(), "setup must restore lock_timeout")
	d.startRegionWorkers()
	d.runStarter(exitOK, "import", "../examples/pool.csv")
	d.runDay(exitOK, testDate)
	pool := mixedPool
	pool.Date = testDate.AddDays(1)
	d.LoadPool(pool)
	d.runDay(exitOpenExceptions, pool.Date)
	d.requireRecordedOnce(pool)
}

func TestTemporalOutage(t *testing.T) {
	t.Parallel()

	t.Run("restart_mid_run", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{temporal: true})
		d.useShortTimeouts()
		d.startTwoWorkers()
		release, wait := d.startBlockedRun(mixedPool)
		d.Stack.Temporal.Stop()
		release()
		d.NoError(d.Stack.Temporal.Start(d.Ctx))
		wait(exitOpenExceptions)
		d.requireRecordedOnce(mixedPool)
	})

	t.Run("schedule_catches_up", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{temporal: true})
		pool := sample.Pool{Date: getYesterday(), Statements: 200}
		d.LoadPool(pool)
		// The schedule fires once, while Temporal is down, so only its catch-up can run the day. No worker is running
		// yet.
		scheduled := time.Now().UTC().Add(15 * time.Second)
		d.runSetup("--cron", buildOneTimeCron(scheduled), "--deadline", "1s")
		d.Stack.Temporal.Stop()
		eu := d.launchWorker("worker", "eu")
		d.waitForLog(eu, "waiting for Temporal")
		d.WaitUntil("the scheduled time has passed", func() bool { return time.Since(scheduled) > time.Second })
		d.Contains(d.listProblems("--grace", "1ms"), pool.Date.String()+" missed")

		d.NoError(d.Stack.Temporal.Start(d.Ctx))
		d.waitUntilSettled(pool.Date)
		d.requireRecordedOnce(pool)
		var result workflows.DayResult
		d.NoError(d.Temporal.GetWorkflow(d.Ctx, model.FormatWorkflowID(pool.Date), "").Get(d.Ctx, &result))
		d.True(!result.DeadlineMet || statement.DateOf(scheduled) != pool.Date.AddDays(1),
			"the deadline is measured from the scheduled time")
	})
}

func TestConcurrentInsert(t *testing.T) {
	t.Parallel()

	t.Run("external_writer_commits_same_id", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.InsertPoolRows(
			testDate,
			`'equal', 'acct', 'EUR', 1, 2, 0, '{"n": 1.0}'`,
			`'different', 'acct', 'EUR', 1, 2, 0, NULL`,
			`'free', 'acct', 'EUR', 1, 2, 0, NULL`,
		)
		other := d.BeginTx()
		_, err := other.Exec(d.Ctx, `
		INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing,
		                                details)
		VALUES ('equal', $1, 'acct', 'EUR', 1.000, 2, 0, 3, '{"n": 1}'),
		       ('different', $1, 'acct', 'EUR', 7, 2, 0, 9, NULL)`, testDate)
		d.NoError(err)
		wait := d.startDay(testDate)
		d.waitForBlockedWrite("transactionid")
		d.NoError(other.Commit(d.Ctx))

		d.Equal(model.Counts{Recorded: 1, Duplicates: 1, Exceptions: 1}, wait(exitOpenExceptions).Counts)
		d.Equal("different", d.listExceptions()[0].ID)
		d.Equal("different 9, equal 3, free 3.00",
			d.QueryValue[string](`SELECT string_agg(id || ' ' || closing, ', ' ORDER BY id) FROM daybook.statements`))
		d.runStarter(exitOK, "verify", testDate.String())
	})

	t.Run("opposite_id_order_does_not_deadlock", func(t *testing.T) {
		d := newDeployment(t, "batch_rows = 2000")
		d.startWorker("eu")
		d.startWorker("us")
		// The trigger slows the two inserts so that they overlap.
		d.Exec(`CREATE FUNCTION delay() RETURNS trigger LANGUAGE plpgsql AS
	            $$ BEGIN PERFORM pg_sleep(0.05) WHERE NEW.id LIKE '%00'; RETURN NEW; END $$;
	        CREATE TRIGGER delay BEFORE INSERT ON daybook.statements FOR EACH ROW EXECUTE FUNCTION delay()`)
		const insert = `INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	                SELECT 'id-' || n, $1, 'acct', 'EUR', 1, 1, 1 FROM generate_series($2::integer, $3, $4) AS n`
		d.Exec(insert, testDate, 1, 1000, 1)
		d.Exec(insert, testDate.AddDays(1), 1000, 1, -1)
		h := d.blockCalls(matchAllCalls)
		for i := range 2 {
			d.startWorkflow(model.StartInput{Date: testDate.AddDays(i)})
		}
		d.WaitUntil("both batches have been read", func() bool { return len(d.hook.listProcessedIDs()) >= 2000 })
		h.release()
		d.waitUntilSettled(testDate)
		d.waitUntilSettled(testDate.AddDays(1))

		d.ElementsMatch([]model.Counts{{Recorded: 1000}, {Exceptions: 1000}},
			[]model.Counts{d.getStatus(testDate).Counts, d.getStatus(testDate.AddDays(1)).Counts})
		d.Equal(1000, d.QueryValue[int](`SELECT count(*) FROM daybook.statements`))
		for _, w := range d.workers {
			d.drainWorker(w)
		}
		// A session flushes its deadlock count to pg_stat_database when it exits.
		d.DB.ResetConnections()
		d.WaitForQuery(
			`SELECT count(*) = 0 FROM pg_stat_activity WHERE datname = $1 AND application_name = 'daybook'`,
			d.Name,
		)
		d.Zero(d.QueryValue[int](`SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()`))
	})
}

func TestTimeZoneSettingsDoNotAffectDates(t *testing.T) {
	d := newDeployment(t)
	d.Exec(`ALTER DATABASE ` + d.Name + ` SET timezone = 'America/Santiago'`)
	d.Exec(`ALTER DATABASE ` + d.Name + ` SET datestyle = 'SQL, DMY'`)
	d.Env = append(d.Env, "TZ=Pacific/Kiritimati")
	d.startWorker("eu", "TZ=Europe/Berlin")
	d.startWorker("us", "TZ=America/Los_Angeles")
	// These dates have daylight saving transitions in the United States, in Europe and, at midnight, in Chile.
	for _, text := range []string{"2025-03-09", "2025-03-30", "2025-09-07", "2025-10-26"} {
		pool := sample.Pool{Date: testutil.MustParseDate(text), Statements: 100, Duplicates: 2}
		d.LoadPool(pool)
		d.fireSchedule(pool.Date)
		d.waitUntilSettled(pool.Date)
		d.requireRecordedOnce(pool)
	}
	days := decodeJSON[[]dayReport](d, d.runStarter(exitOK, "status", "--json").Stdout)
	d.Len(slices.DeleteFunc(days, func(r dayReport) bool { return len(r.Regions) == 0 && r.State != model.Settled }), 4)
}

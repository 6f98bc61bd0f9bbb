package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

func (d *deployment) readChanges(consumer string) (changes []db.Change) {
	for line := range strings.Lines(d.runStarter(exitOK, "changes", consumer).Stdout) {
		changes = append(changes, decodeJSON[db.Change](d, line))
	}
	return changes
}

// requireMirrored consumes all changes with [testdeploy.MirrorSQL], and requires that the mirror equals the statements.
func (d *deployment) requireMirrored() {
	d.T.Helper()
	for readCount := 1; readCount > 0; {
		readCount = d.QueryValue[int](`SELECT mirror_changes('mirror', 500)`)
	}
	d.Empty(d.QueryValue[[]string](`SELECT mirror_differs('mirror')`))
}

func TestChanges(t *testing.T) {
	t.Parallel()

	t.Run("acknowledges_only_written_output", func(t *testing.T) {
		d := newDeployment(t)
		d.startWorker("eu")
		d.Contains(d.runStarter(exitBadInput, "changes", "ledger").Stderr, "subscribe first")
		d.runStarter(exitOK, "consumers", "add", "ledger")
		d.LoadPool(cleanPool)
		d.InsertPoolRows(testDate, `E'escape\x1b\u202e', 'acct', 'KWD', 1, 0, 0, '{"n": 1.50}'`)
		d.runDay(exitOK, testDate)

		full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
		d.NoError(err)
		defer func() { _ = full.Close() }()
		command := d.newStarterProcess("changes", "ledger")
		command.Stdout = full
		d.Error(command.Run())
		d.EqualValues(
			2002,
			decodeJSON[[]db.Consumer](d, d.runStarter(exitOK, "consumers", "list", "--json").Stdout)[0].Lag,
		)
		d.Contains(
			d.runStarter(exitOK, "prune", "--apply").Stderr,
			"2026-01-15 is kept until it has been read by ledger",
		)

		output := new(testdeploy.LogBuffer)
		command = d.newStarterProcess("changes", "ledger", "--follow")
		command.Stdout = output
		d.NoError(command.Start())
		d.waitForLog(output, `{"kind":"settled","business_date":"2026-01-15"}`)
		d.Contains(output.Log(),
			`{"kind":"recorded","version":1,"id":"escape\u001b\u202e","business_date":"2026-01-15",`+
				`"account":"acct","currency":"KWD",`+
				`"opening":"1.000","credits":"0.000","debits":"0.000","closing":"1.000","details":{"n":1.50}}`)
		d.LoadPool(sample.Pool{Date: testDate, Statements: 1, Seed: 1})
		d.runDay(exitOK, testDate)
		d.WaitForQuery(`SELECT lag = 0 FROM daybook.consumers`)
		d.NoError(command.Process.Signal(syscall.SIGTERM))
		d.NoError(command.Wait())
		d.Equal(2004, strings.Count(output.Log(), "\n"))
		d.Empty(d.readChanges("ledger"))

		d.runStarter(exitOK, "consumers", "drop", "ledger")
		d.runStarter(exitBadInput, "consumers", "drop", "ledger")
	})

	t.Run("follow_reconnects_and_releases_lock_when_frozen", func(t *testing.T) {
		d := newDeployment(t)
		d.startDefaultWorker("eu")
		d.runStarter(exitOK, "consumers", "add", "ledger")
		follower := d.startFollower("ledger", d.createLogin(`SET idle_in_transaction_session_timeout = '2s'`))

		// Simulate a shutdown: the server terminates its sessions, and then refuses new ones.
		releaseLock := d.holdConsumerLock("ledger")
		d.WaitForQuery(`SELECT bool_or(wait_event_type = 'Lock')` + followerSession)
		d.Exec(`ALTER ROLE ` + d.Name + ` NOLOGIN`)
		d.Exec(`SELECT pg_terminate_backend(pid)` + followerSession)
		d.waitForOutput(follower, "The session with PostgreSQL was lost")
		d.Exec(`ALTER ROLE ` + d.Name + ` LOGIN`)
		d.WaitForQuery(`SELECT bool_or(wait_event_type = 'Lock')` + followerSession)

		// The follower is frozen while it receives a page that is larger than the socket buffers.
		d.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
	        SELECT n, $1, 'acct', 'EUR', 0, 0, 0, to_jsonb(repeat('x', 15000000))
	        FROM generate_series(1, 2) AS n`, testDate)
		d.runDay(exitOK, testDate)
		d.freezeProcess(follower)
		releaseLock()
		d.WaitForQuery(`SELECT count(*) FILTER (WHERE wait_event_type = 'Lock') = 0` + followerSession)
		d.Len(d.readChanges("ledger"), 3)

		d.sendSignal(follower, syscall.SIGCONT)
		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.runDay(exitOK, testDate)
		d.waitForOutput(follower, `"id":"late"`)
	})

	t.Run("follow_reconnects_to_primary_not_standby", func(t *testing.T) {
		d := newDedicatedDeployment(t, dedicatedServers{postgres: true})
		d.runStarter(exitOK, "consumers", "add", "ledger")
		login := d.createLogin("LOGIN")
		bothHosts := strings.Replace(login, "/"+d.Name+"?", ","+d.startStandby().Address+"/"+d.Name+"?", 1)
		releaseLock := d.holdConsumerLock("ledger")
		follower := d.startFollower("ledger", bothHosts)

		d.WaitForQuery(`SELECT bool_or(wait_event_type = 'Lock')` + followerSession)
		d.Exec(`SELECT pg_terminate_backend(pid)` + followerSession)
		d.waitForOutput(follower, "The session with PostgreSQL was lost")
		releaseLock()
		d.waitForOutput(follower, "Reconnected to PostgreSQL")
	})

	t.Run("resumes_mid_batch_after_dump_and_restore", func(t *testing.T) {
		d := newDeployment(t)
		eu := d.startWorker("eu")
		d.Exec(testdeploy.MirrorSQL + `SELECT daybook.subscribe('mirror')`)
		d.LoadPool(mixedPool)
		d.runDay(exitOpenExceptions, testDate)
		d.Exec(`SELECT mirror_changes('mirror', 700)`)
		d.drainWorker(eu)

		url := d.dumpAndRestore()
		d.Env = append(d.Env, "DATABASE_URL="+url)
		d.runSetup("--take-over")
		d.startWorker("eu")
		restored, err := pgxpool.New(d.Ctx, url)
		d.NoError(err)
		defer restored.Close()
		original := d.SQL
		d.SQL = restored
		d.InsertPoolRows(testDate, `'late', 'acct', 'EUR', 1, 0, 0, NULL`)
		d.runDay(exitOpenExceptions, testDate)
		d.requireMirrored()
		d.SQL = original
	})
}

// followerSession is the FROM clause for the session of a follower that uses [deployment.createLogin].
const followerSession = ` FROM pg_stat_activity WHERE usename = current_database()`

// holdConsumerLock acquires the lock of consumer, which blocks its other instances until release is called.
func (d *deployment) holdConsumerLock(consumer string) (release func()) {
	tx := d.BeginTx()
	_, err := tx.Exec(d.Ctx, `SELECT daybook.next_changes($1)`, consumer)
	d.NoError(err)
	return func() { d.NoError(tx.Rollback(d.Ctx)) }
}

// startFollower starts a "starter changes --follow" process with the additional environment variable env.
func (d *deployment) startFollower(consumer, env string) *testdeploy.Worker {
	command := d.newStarterProcess("changes", consumer, "--follow")
	command.Env = append(command.Env, env)
	follower, err := testdeploy.StartCommand(command)
	d.NoError(err)
	d.T.Cleanup(follower.Kill)
	return follower
}

// waitForOutput waits until the follower's output contains text, and requires that the follower is still running.
func (d *deployment) waitForOutput(follower *testdeploy.Worker, text string) {
	d.WaitUntil(
		"the output contains "+text,
		func() bool { return strings.Contains(follower.Log(), text) || follower.HasExited() },
	)
	d.False(follower.HasExited(), follower.Log())
}

func TestShowPrintsStatementHistory(t *testing.T) {
	d := newDeployment(t)
	s := d.startSource(sample.Pool{Date: testDate, Statements: 1})
	id := s.days[testDate][0].ID
	d.startWorker("eu", s.buildEnv("eu"), "DAYBOOK_RELEASE=v1.2.3")
	d.runDay(exitOK, testDate)

	resend, dir := d.runStarter(exitOK, "export", testDate.String()).Stdout, t.TempDir()
	files := map[string]string{"again.csv": resend, "moved.csv": strings.Replace(resend, "ACCT-00000000", "moved", 1)}
	for name, text := range files {
		d.NoError(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	d.runStarter(exitOK, "import", dir+"/again.csv", "../examples/pool.csv", dir+"/moved.csv", "--by", "night shift")
	d.runDay(exitOpenExceptions, testDate)
	d.runStarter(exitOK, "exceptions", "replace", fmt.Sprint(d.listExceptions()[0].Row), "--by", "on-call", "--reason",
		"it has moved")
	d.Exec(`INSERT INTO daybook.pool (id, business_date) VALUES ($1, $2)`, id, testDate.AddDays(9))

	shown := decodeJSON[db.History](d, d.runStarter(exitOK, "show", id, "--json").Stdout)
	d.Len(shown.Versions, 2)
	d.Equal([]string{"ACCT-00000000", "moved", "it has moved"},
		[]string{shown.Versions[0].Account, shown.Versions[1].Account, shown.Versions[1].Reason})
	var sends []string
	for _, send := range shown.Submissions {
		fields := []string{
			send.Outcome,
			derefOrEmpty(send.Source),
			filepath.Base(derefOrEmpty(send.File)),
			derefOrEmpty(send.Region),
			derefOrEmpty(send.Release),
		}
		sends = append(sends, strings.Join(slices.DeleteFunc(fields, func(f string) bool { return f == "" }), " "))
	}
	d.Equal(
		[]string{
			"recorded main.listStatements . eu v1.2.3",
			"duplicate again.csv eu v1.2.3",
			"exception moved.csv eu v1.2.3",
			"waiting .",
		},
		sends,
	)
	d.Equal(fmt.Sprintf("%x", sha256.Sum256([]byte(files["moved.csv"]))), *shown.Submissions[2].SHA256)
	d.Contains(*shown.Submissions[2].AddedBy, "night shift (login ")

	d.runStarter(exitOK, "prune", "--apply")
	text := d.runStarter(exitOK, "show", id).Stdout
	d.Contains(text, "Row 1 has been pruned")
	d.Contains(text, "Row 1 came from the source main.list")
	d.Contains(text, "2026-01-15 has had 1 duplicate pruned")
	d.Contains(text, "closed as replaced by on-call")
	d.Exec(`DELETE FROM daybook.statements WHERE id = $1`, id)
	d.Contains(d.runStarter(exitOK, "show", id).Stdout, "is MISSING")
	d.runStarter(exitBadInput, "show", "never sent")
}

func derefOrEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func TestExportFiltersByAccountAndDateRange(t *testing.T) {
	d := newDeployment(t)
	d.startWorker("eu")
	for i := range 3 {
		d.LoadPool(sample.Pool{Date: testDate.AddDays(i), Statements: 4})
	}
	d.runStarter(exitOK, "backfill", testDate.String(), testDate.AddDays(2).String())
	countLines := func(args ...string) int {
		return strings.Count(d.runStarter(exitOK, append([]string{"export", "--json"}, args...)...).Stdout, "\n")
	}
	d.Equal(3, countLines("--account", "ACCT-00000001"))
	d.Equal(1, countLines(testDate.String(), "--account", "ACCT-00000001"))
	d.Equal(8, countLines("--from", testDate.AddDays(1).String()))
	d.Equal(
		2,
		countLines("--from", testDate.String(), "--to", testDate.AddDays(1).String(), "--account", "ACCT-00000001"),
	)
	d.runStarter(exitBadInput, "export")
	d.runStarter(exitBadInput, "export", testDate.String(), "--to", testDate.String())
}

package db_test

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// openNextRelease opens the fixture's database as a program of the next release, which adds or replaces the files in
// changed.
func (f *fixture) openNextRelease(changed map[string]string) *fixture {
	database, err := db.OpenWithApplicationName("next", f.SQL.Config().ConnString(), 8)
	f.NoError(err)
	f.T.Cleanup(database.Close)
	f.NoError(database.SimulateNextRelease(changed))
	deployment := *f.Deployment
	deployment.DB = database
	return newFixtureFor(f.T, &deployment)
}

// execWithDeferredCommit runs SQL in a transaction that stays open until commit is called or the test ends.
func (f *fixture) execWithDeferredCommit(sql string) (commit func()) {
	tx := f.execUncommitted(sql)
	return func() { f.NoError(tx.Commit(f.Ctx)) }
}

const insertOnePoolRow = `INSERT INTO daybook.pool (id, business_date) VALUES ('slow', '2020-01-01')`

func TestSetup(t *testing.T) {
	t.Parallel()

	t.Run("reapplies_functions", func(t *testing.T) {
		f := newFixture(t)
		before := f.dumpSchema()
		f.Exec(`CREATE OR REPLACE FUNCTION daybook.count_seqs(_seqs int8multirange) RETURNS bigint RETURN 7;
		        CREATE OR REPLACE VIEW daybook.flags AS TABLE daybook.flag_changes;
		        DROP TRIGGER append_only ON daybook.pool`)
		f.NoError(f.runSetup())
		f.Equal(before, f.dumpSchema())
	})

	t.Run("applies_functions_atomically", func(t *testing.T) {
		f := newFixture(t)
		before := f.dumpSchema()
		next := f.openNextRelease(map[string]string{
			"functions/a.sql":   `CREATE FUNCTION daybook.added() RETURNS integer RETURN 1;`,
			"functions/zzz.sql": `SELECT 1 / 0;`,
		})
		f.ErrorContains(next.runSetup(), "division by zero")
		f.Equal(before, f.dumpSchema())
		f.ErrorIs(next.DB.CheckSchema(f.Ctx), db.ErrNoSchema)
	})

	t.Run("lock_wait_does_not_block_other_feeders", func(t *testing.T) {
		f := newFixture(t)
		next := f.openNextRelease(map[string]string{
			"migrations/09001_column.sql": `ALTER TABLE daybook.pool ADD note text;`,
		})
		commit := f.execWithDeferredCommit(insertOnePoolRow)
		waiting, done := make(chan db.LockWait, 10), make(chan error, 1)
		go next.DB.WatchLocks(f.Ctx, func(wait db.LockWait) { waiting <- wait })
		go func() { done <- next.runSetup() }()
		select {
		case wait := <-waiting:
			f.Contains(wait.Lock, "pool")
		case err := <-done:
			f.FailNow("setup was not seen waiting for the feeder", "it returned %v", err)
		}

		f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		f.Empty(done)
		commit()
		f.NoError(<-done)
		f.Exec(`SELECT note FROM daybook.pool`)
	})

	t.Run("builds_index_concurrently_and_resumes", func(t *testing.T) {
		f := newFixture(t)
		next := f.openNextRelease(map[string]string{
			"migrations/09001_by_id.index.sql": `CREATE INDEX CONCURRENTLY by_id ON daybook.pool (id);`,
		})
		commit := f.execWithDeferredCommit(insertOnePoolRow)
		done := make(chan error, 1)
		go func() { done <- next.runSetup() }()
		const building = `
			FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase LIKE 'waiting%'`
		f.WaitForQuery(`SELECT count(*) > 0 ` + building)

		f.LoadPool(sample.Pool{Date: testDate, Statements: 10})
		f.Exec(`SELECT pg_cancel_backend(pid) ` + building)
		f.ErrorContains(<-done, "canceling statement")
		commit()
		f.NoError(next.runSetup())
		f.True(f.QueryValue[bool](`SELECT indisvalid FROM pg_index WHERE indexrelid = 'daybook.by_id'::regclass`))
	})

	t.Run("does_not_lock_unchanged_objects", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		f.execWithDeferredCommit(insertOnePoolRow)
		f.NoError(f.runSetup())
		f.execWithDeferredCommit(`TABLE daybook.flags; TABLE daybook.days; TABLE daybook.statements`)
		f.NoError(f.runSetup())
		f.NoError(f.openNextRelease(nil).runSetup())
	})

	t.Run("scans_no_large_table_while_blocking_writers", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		f.Exec(installScanDetector)
		f.NoError(f.runSetup())

		for _, stalling := range []string{
			`CREATE INDEX ON daybook.statements (account);`,
			`ALTER TABLE daybook.pool ADD token uuid DEFAULT gen_random_uuid();`,
			`ALTER TABLE daybook.statements ADD CHECK (credits >= 0);`,
			`ALTER TABLE daybook.exceptions ADD note text; UPDATE daybook.exceptions SET note = reason;`,
		} {
			next := f.openNextRelease(map[string]string{"migrations/09001_bad.sql": stalling})
			f.ErrorContains(next.runSetup(), "would stall", stalling)
		}
		f.NoError(f.openNextRelease(map[string]string{
			"migrations/09001_column.sql":        `ALTER TABLE daybook.statements ADD note text DEFAULT '';`,
			"migrations/09002_by_note.index.sql": `CREATE INDEX CONCURRENTLY by_note ON daybook.statements (note);`,
		}).runSetup())
	})

	t.Run("superuser_creates_objects_as_schema_owner", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		superuser, err := db.Open(f.SQL.Config().ConnString(), 2)
		f.NoError(err)
		defer superuser.Close()

		f.NoError(superuser.Setup(f.Ctx, func() error { return nil }))
		f.Equal([]string{testdeploy.Owner}, f.QueryValue[[]string](`
			SELECT ARRAY(
			    SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'daybook'::regnamespace
			    UNION
			    SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'daybook'::regnamespace
			)`))
	})

	t.Run("rejects_partial_format_1_installation", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		f.Exec(`DELETE FROM daybook.migrations WHERE version_id > 5`)
		f.ErrorContains(f.runSetup(), `run that release's "starter setup" first`)
	})

	t.Run("waits_for_setup_of_other_release", func(t *testing.T) {
		f := newFixture(t)
		commit := f.execWithDeferredCommit(`SELECT pg_advisory_xact_lock(x'646179626f6f6b32'::bigint)`)
		done := make(chan error, 1)
		go func() { done <- f.runSetup() }()
		const waiting = `
			SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`
		f.WaitUntil("setup blocks or returns", func() bool { return len(done) > 0 || f.QueryValue[bool](waiting) })
		f.Empty(done)
		commit()
		f.NoError(<-done)
	})
}

// installScanDetector makes a transaction fail if it blocks the writers of a large table and then scans that table.
const installScanDetector = `
	CREATE TABLE public.watched (large regclass PRIMARY KEY, scans_before bigint);

	CREATE FUNCTION public.blocks_writers(large regclass) RETURNS boolean LANGUAGE sql AS $$
	    SELECT EXISTS (
	        SELECT
	        FROM pg_locks
	        WHERE pid = pg_backend_pid()
	          AND relation = large
	          AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
	    )
	$$;

	-- Before each DDL statement, note how often the transaction has scanned each table that it has not yet locked.
	CREATE FUNCTION public.watch() RETURNS event_trigger LANGUAGE plpgsql AS $$
	BEGIN
	    -- DROP INDEX CONCURRENTLY must be the first action of its transaction. The others block no table's writers, and
	    -- an upgrade runs hundreds of them.
	    IF tg_tag NOT IN ('DROP INDEX', 'CREATE FUNCTION', 'DROP ROUTINE', 'COMMENT') THEN
	        INSERT INTO public.watched
	        SELECT t, pg_stat_get_xact_numscans(t)
	        FROM unnest('{daybook.pool, daybook.statements, daybook.exceptions, daybook.receipts}'::regclass[]) AS t
	        WHERE NOT public.blocks_writers(t)
	        ON CONFLICT (large) DO UPDATE SET scans_before = excluded.scans_before;
	    END IF;
	END $$;

	-- At the commit, fail if a locked table has been scanned since.
	CREATE FUNCTION public.judge() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
	    IF pg_stat_get_xact_numscans(NEW.large) > (SELECT scans_before FROM public.watched WHERE large = NEW.large)
	       AND public.blocks_writers(NEW.large)
	    THEN
	        RAISE 'this would stall the writers of %', NEW.large;
	    END IF;
	    RETURN NULL;
	END $$;

	CREATE CONSTRAINT TRIGGER judge AFTER INSERT OR UPDATE ON public.watched
	INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.judge();

	CREATE EVENT TRIGGER watch ON ddl_command_start EXECUTE FUNCTION public.watch()`

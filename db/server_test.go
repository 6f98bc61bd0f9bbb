package db_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil"
)

// These tests cover non-default PostgreSQL configurations.

func TestLogicalReplication(t *testing.T) {
	t.Parallel()

	t.Run("every_table_has_replica_identity", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Empty(f.QueryValue[[]string](`
			SELECT ARRAY(
			    SELECT relname::text
			    FROM pg_class
			    WHERE relnamespace = 'daybook'::regnamespace AND relkind IN ('r', 'p')
			      AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
			)`), "give each a primary key, or REPLICA IDENTITY FULL")
	})

	t.Run("publication_allows_upgrade_check_and_discard", func(t *testing.T) {
		t.Parallel()
		f := newFormatOneFixture(t)
		f.Exec(`CREATE PUBLICATION everything FOR ALL TABLES`)
		f.NoError(f.runSetup())
		f.insertMovement(testDate, "a", "acct", 0, 1)
		f.insertMovement(testDate, "b", "acct", 1, 2)
		f.insertMovement(testDate, "c", "acct", 5, 6)
		f.runFullPass(testDate)
		f.Equal([]string{"c"}, f.checkBreaks())
		f.NoError(f.DB.DiscardRestatement(f.Ctx, f.splitRestatement()[0].Number, model.Author{}))
	})
}

// setDefaultTimeouts sets each of settings that the server supports to timeout, for every new session of the database.
func (f *fixture) setDefaultTimeouts(timeout string, settings ...string) {
	for _, setting := range settings {
		if f.QueryValue[bool](`SELECT current_setting($1, true) IS NOT NULL`, setting) {
			f.Exec(fmt.Sprintf(`ALTER DATABASE %s SET %s = '%s'`, f.Name, setting, timeout))
		}
	}
}

func TestServerConfig(t *testing.T) {
	t.Parallel()

	t.Run("upgrade_disables_and_restores_login_timeouts", func(t *testing.T) {
		f := newFixture(t)
		commit := f.execWithDeferredCommit(insertOnePoolRow)
		watcher, err := f.SQL.Acquire(f.Ctx) // like the feeder's, this session begins before the limits
		f.NoError(err)
		defer watcher.Release()
		f.setDefaultTimeouts("1s", "statement_timeout", "lock_timeout", "transaction_timeout")
		next := f.openNextRelease(map[string]string{
			"migrations/09001_by_id.index.sql": `CREATE INDEX CONCURRENTLY by_id ON daybook.pool (id);`,
			"migrations/09002_slow.sql":        `SELECT pg_sleep(1.2);`,
		})
		done := make(chan error, 1)
		go func() { done <- next.runSetup() }()
		f.WaitUntil("the index build exceeds the timeouts", func() (exceeded bool) {
			f.NoError(watcher.QueryRow(f.Ctx, `
				SELECT count(*) > 0
				FROM pg_stat_activity
				WHERE datname = current_database() AND query LIKE 'CREATE INDEX%' AND state = 'active'
				  AND query_start < now() - interval '1.2s'`).Scan(&exceeded))
			return exceeded || len(done) > 0
		})
		commit()
		f.NoError(<-done)
		timeouts, err := next.DB.ListIdleSessionSettings(f.Ctx, "lock_timeout")
		f.NoError(err)
		f.Equal([]string{"1s", "1s"}, timeouts,
			"of the session that held setup's lock, and of the one that did the work")
	})

	t.Run("password_file_is_read_for_each_connection", func(t *testing.T) {
		f := newFixture(t)
		login, passFile := f.Name, filepath.Join(t.TempDir(), "pgpass")
		setPassword := func(verb, password string) {
			f.Exec(fmt.Sprintf(`%s ROLE %s LOGIN PASSWORD '%s'`, verb, login, password))
			f.NoError(os.WriteFile(passFile, []byte("*:*:*:*:"+password), 0o600))
		}
		setPassword("CREATE", "first")
		database, err := db.Open(fmt.Sprintf("postgres://%s@%s/%[1]s?sslmode=disable&passfile=%[3]s",
			login, testutil.Shared.Postgres.Address, passFile), 1)
		f.NoError(err)
		defer database.Close()

		setPassword("ALTER", "second")
		_, err = database.GetIdentity(f.Ctx)
		f.NoError(err)
	})
}

// The other tests' databases allow all connections and have the same roles, so this test checks only its own two.
func TestListDatabasesSharingLogins(t *testing.T) {
	local := newFixture(t)
	other := newFixtureFor(t, testutil.New(t))
	shareLogins := func() bool {
		names, err := local.DB.ListDatabasesSharingLogins(local.Ctx)
		local.NoError(err)
		return slices.Contains(names, other.Name)
	}
	local.NoError(local.DB.CreateRoles(local.Ctx))
	local.False(shareLogins(), "the other does not use the roles")
	local.NoError(other.DB.CreateRoles(local.Ctx))
	local.True(shareLogins())

	for _, f := range []*fixture{local, other} {
		f.Exec(fmt.Sprintf(`
			CREATE ROLE %s LOGIN IN ROLE daybook_operator;
			REVOKE CONNECT ON DATABASE %[1]s FROM PUBLIC;
			GRANT CONNECT ON DATABASE %[1]s TO %[1]s`, f.Name))
	}
	local.Exec(`CREATE ROLE ` + local.Name + `_administrator LOGIN IN ROLE daybook, daybook_operator`)
	local.False(shareLogins())
	local.Exec(fmt.Sprintf(`GRANT CONNECT ON DATABASE %s TO %s`, other.Name, local.Name))
	local.True(shareLogins())
}

package db_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// newPooledFixture is [newFixture] for a test that changes only rows, and neither the schema nor the statistics. The
// database has the objects of [testdeploy.MirrorSQL].
//
// It reuses the database of a finished test, after resetting its rows and sequences. For most tests, cloning a database
// and compiling the SQL functions in new sessions would cost more than the test itself.
func newPooledFixture(t *testing.T) *fixture {
	t.Parallel()
	r := popIdleDatabase()
	if r == nil {
		r = newPooledDatabase(t)
	}
	t.Cleanup(func() {
		if t.Failed() {
			return // it may have left a transaction open
		}
		_, err := r.SQL.Exec(context.Background(), restoreInitialState)
		require.NoError(t, err)
		idleDatabases.Lock()
		defer idleDatabases.Unlock()
		idleDatabases.list = append(idleDatabases.list, r)
	})
	return newFixtureFor(t, r)
}

// idleDatabases are never dropped individually. They are deleted with the server when the tests end.
var idleDatabases struct {
	sync.Mutex
	list []*testdeploy.Deployment
}

func popIdleDatabase() (r *testdeploy.Deployment) {
	idleDatabases.Lock()
	defer idleDatabases.Unlock()
	if last := len(idleDatabases.list) - 1; last >= 0 {
		r, idleDatabases.list = idleDatabases.list[last], idleDatabases.list[:last]
	}
	return r
}

func newPooledDatabase(t *testing.T) *testdeploy.Deployment {
	require.NoError(t, prepareServer()) // before the first session opens
	r, err := testdeploy.New(testutil.NewContext(t), testutil.Shared, testdeploy.EmptyTemplate)
	require.NoError(t, err)
	f := newFixtureFor(t, r)
	f.NoError(f.runSetup())
	f.Exec(testdeploy.MirrorSQL)
	f.Exec(saveInitialState)
	return r
}

const saveInitialState = `
	CREATE TABLE initial_rows AS
	SELECT oid::regclass AS of_table, NULL::jsonb AS rows
	FROM pg_class
	WHERE relnamespace = 'daybook'::regnamespace AND relkind = 'r';

	DO $$
	DECLARE
	    t regclass;
	BEGIN
	    FOR t IN SELECT of_table FROM initial_rows LOOP
	        EXECUTE format('UPDATE initial_rows SET rows = (SELECT jsonb_agg(r) FROM %s AS r) WHERE of_table = $1', t)
	        USING t;
	    END LOOP;
	END $$;

	CREATE TABLE initial_sequences AS
	SELECT format('daybook.%I', sequencename)::regclass AS sequence, start_value, last_value
	FROM pg_sequences
	WHERE schemaname = 'daybook'`

// restoreInitialState uses DELETE, because TRUNCATE would make every session plan its queries again.
const restoreInitialState = `
	SET LOCAL session_replication_role = replica; -- disables foreign keys and the append-only triggers
	DELETE FROM mirror;
	DELETE FROM daybook.statements; -- first, because its triggers still fire and write to other tables

	DO $$
	DECLARE
	    t record;
	BEGIN
	    FOR t IN TABLE initial_rows LOOP
	        EXECUTE format('DELETE FROM %s', t.of_table);
	        CONTINUE WHEN t.rows IS NULL;
	        EXECUTE format(
	            'INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT * FROM jsonb_populate_recordset(NULL::%1$s, $1)',
	            t.of_table) USING t.rows;
	    END LOOP;
	END $$;

	SELECT setval(sequence, coalesce(last_value, start_value), last_value IS NOT NULL) FROM initial_sequences`

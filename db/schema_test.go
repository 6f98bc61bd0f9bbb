package db_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

var update = flag.Bool("update", false, "rewrite schema.dump, if the schema has changed")

// dumpHeading includes a digest, so that two branches that both use the next version number have a merge conflict.
const dumpHeading = `-- Version %d, of digest %.6x. Written by "go test ./db -run Dump -update": do not edit.`

func (f *fixture) dumpSchema() string {
	dump, err := testdeploy.DumpSchema(f.Ctx, testutil.Shared.Postgres, f.Name, "--schema-only")
	f.NoError(err)
	return dump
}

func TestSchemaDump(t *testing.T) {
	fresh, checkedIn := newFixture(t), newEmptyFixture(t)
	fresh.NoError(fresh.DB.CreateRoles(fresh.Ctx))
	expected := fresh.dumpSchema()

	text, err := os.ReadFile("schema.dump")
	require.NoError(t, err)
	heading, body, _ := strings.Cut(string(text), "\n\n")
	var version int
	_, err = fmt.Sscanf(heading, "-- Version %d", &version)
	require.NoError(t, err)
	if *update && (body != expected || version != db.SchemaVersion) {
		require.Greater(t, db.SchemaVersion, version, "the schema has changed, so raise db.SchemaVersion")
		version, body = db.SchemaVersion, expected
		heading = fmt.Sprintf(dumpHeading, version, sha256.Sum256([]byte(body)))
		require.NoError(t, os.WriteFile("schema.dump", []byte(heading+"\n\n"+body), 0o600))
	}
	require.Equal(t, fmt.Sprintf(dumpHeading, db.SchemaVersion, sha256.Sum256([]byte(body))), heading)

	// Each PostgreSQL version formats a dump differently, so load the checked-in dump and dump it again from this
	// server.
	checkedIn.Exec("SET LOCAL check_function_bodies = off;\n" + body)
	require.Equal(t, checkedIn.dumpSchema(), expected,
		`if the change is intended, raise db.SchemaVersion and run "go test ./db -run Dump -update"`)
}

func TestFunctionBodies(t *testing.T) {
	t.Parallel()

	// Setup turns check_function_bodies off, so a mistake in a function that no test calls would otherwise go
	// unnoticed.
	t.Run("are_valid", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(testdeploy.ExecFiles(f.Ctx, f.SQL, "functions/*/*.sql"))
	})

	// PostgreSQL checks only the syntax of a PL/pgSQL body. plpgsql_check also resolves the names in it.
	t.Run("plpgsql_names_resolve", func(t *testing.T) {
		f := newFixture(t)
		if !f.QueryValue[bool](`SELECT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'plpgsql_check')`) {
			t.Skip("the PostgreSQL extension plpgsql_check is not installed")
		}
		f.Exec(`CREATE EXTENSION plpgsql_check SCHEMA public`)
		f.Empty(f.QueryValue[[]string](selectPlpgsqlErrors))

		f.Exec(`ALTER FUNCTION daybook.close_retried_exceptions RENAME TO renamed`)
		f.Regexp(
			`write_batch, line \d+: function daybook.close_retried_exceptions`,
			f.QueryValue[[]string](selectPlpgsqlErrors),
		)
	})
}

// selectPlpgsqlErrors checks each PL/pgSQL function. A trigger function is checked in the context of its trigger with
// the most transition tables.
const selectPlpgsqlErrors = `
	SELECT ARRAY(
	    SELECT format('%s, line %s: %s', p.oid::regproc, found.lineno, found.message)
	    FROM pg_proc AS p
	    LEFT JOIN LATERAL (
	        SELECT * FROM pg_trigger WHERE tgfoid = p.oid ORDER BY num_nulls(tgoldtable, tgnewtable) LIMIT 1
	    ) AS t ON true
	    CROSS JOIN plpgsql_check_function_tb(
	        p.oid, coalesce(t.tgrelid, 0), fatal_errors => false, oldtable => t.tgoldtable, newtable => t.tgnewtable
	    ) AS found
	    WHERE p.pronamespace = 'daybook'::regnamespace
	      AND p.prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
	      AND found.level = 'error'
	)`

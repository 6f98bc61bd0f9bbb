package db_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// formatTemplate is a template database in the state that an earlier release left: its schema, its roles' permissions
// and, optionally, its rows. It is created on first use, because a clone costs less than loading the SQL files.
type formatTemplate struct {
	directory, schemaPattern string
	withRows                 bool

	createOnce sync.Once
	name       string
}

var (
	formatOneTemplate   = formatTemplate{directory: "testdata/format-1/", schemaPattern: "migrations/*.sql"}
	formatTwoTemplate   = formatTemplate{directory: "testdata/format-2/", schemaPattern: "schema.sql", withRows: true}
	formatThreeTemplate = formatTemplate{directory: "testdata/format-3/", schemaPattern: "schema.sql", withRows: true}
)

func newFormatOneFixture(t *testing.T) *fixture   { return formatOneTemplate.newFixture(t) }
func newFormatTwoFixture(t *testing.T) *fixture   { return formatTwoTemplate.newFixture(t) }
func newFormatThreeFixture(t *testing.T) *fixture { return formatThreeTemplate.newFixture(t) }

// newFixture returns a fixture on a clone of the template.
func (template *formatTemplate) newFixture(t *testing.T) *fixture {
	template.createOnce.Do(func() { template.name = template.createDatabase(t) })
	require.NotEmpty(t, template.name, "another test failed to load %s", template.directory)
	deployment, err := testdeploy.New(testutil.NewContext(t), testutil.Shared, template.name)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, deployment.Close()) })
	return newFixtureFor(t, deployment)
}

// createDatabase loads the SQL files into a new database, and returns its name. It is deleted with the server.
func (template *formatTemplate) createDatabase(t *testing.T) string {
	require.NoError(t, prepareServer())
	deployment, err := testdeploy.New(testutil.NewContext(t), testutil.Shared, testdeploy.EmptyTemplate)
	require.NoError(t, err)
	f := newFixtureFor(t, deployment)
	defer f.SQL.Close() // a database that has a session cannot be cloned
	defer f.DB.Close()
	f.NoError(testdeploy.ExecFilesAsOwner(f.Ctx, f.SQL, template.directory+template.schemaPattern))
	if template.withRows {
		f.NoError(testdeploy.ExecFiles(f.Ctx, f.SQL, template.directory+"rows.sql"))
	}
	f.NoError(testdeploy.ExecFilesAsOwner(f.Ctx, f.SQL, template.directory+"roles.sql"))
	return f.Name
}

func TestUpgrade(t *testing.T) {
	t.Parallel()

	t.Run("matches_fresh_schema", func(t *testing.T) {
		fresh := newFixture(t)
		fresh.NoError(fresh.DB.CreateRoles(fresh.Ctx))
		expected := fresh.dumpSchema()
		for name, load := range map[string]func(*testing.T) *fixture{
			"format_1": newFormatOneFixture, "format_2": newFormatTwoFixture, "format_3": newFormatThreeFixture,
		} {
			t.Run(name, func(t *testing.T) {
				f := load(t)
				f.NoError(f.runSetup())
				f.Equal(expected, f.dumpSchema())
				f.Equal(db.SchemaVersion, f.QueryValue[int](`SELECT max(version_id) FROM daybook.migrations`),
					"the programs of formats 1 to 3 refuse any number but 10")
			})
		}
	})

	t.Run("preserves_all_rows", func(t *testing.T) {
		t.Parallel()
		const formatTwoTables = `pool statements receipts batches exceptions listings origins versions events
		subscriptions restatements restatement_batches proposals links breaks expectations flag_tallies`
		for name, c := range map[string]struct {
			load           func(*testing.T) *fixture
			nonEmptyTables string
		}{
			"format_2":               {newFormatTwoFixture, formatTwoTables},
			"format_3_encoded_state": {newFormatThreeFixtureWithEncodedState, formatTwoTables},
			"format_3": {newFormatThreeFixture, formatTwoTables + ` account_dates acts closings
			sealed_days erasures erased_ids expired_days last_closings pruned_listings source_rows`},
		} {
			t.Run(name, func(t *testing.T) {
				f := c.load(t)
				columns := f.QueryValue[[]storedColumn](selectStoredColumns)
				before := f.dumpColumns(columns, nil)
				for table := range strings.FieldsSeq(c.nonEmptyTables) {
					f.NotEmpty(before[table], "the fixture has no row in %s", table)
				}
				f.True(f.QueryValue[bool](`SELECT bool_or(taken > 0) FROM daybook.subscriptions`),
					"a consumer is in the middle of an event")
				f.True(f.QueryValue[bool](`SELECT sum(pruned) > 0 FROM daybook.day_totals`), "it has a pruned day")

				f.NoError(f.runSetup())
				f.Equal(before, f.dumpColumns(columns, convertedColumns))
			})
		}
	})

	t.Run("enables_reconciliation_unless_it_was_set", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			values   []int
			expected int
		}{"never_set": {nil, 7}, "set": {[]int{3}, 3}, "turned_off": {[]int{3, 0}, 0}} {
			t.Run(name, func(t *testing.T) {
				f := newFormatThreeFixture(t)
				for _, value := range c.values {
					f.Exec(`UPDATE daybook.settings SET reconcile_days = $1`, value)
				}
				f.NoError(f.runSetup())
				f.Equal(c.expected, f.QueryValue[int](`SELECT reconcile_days FROM daybook.settings`))
			})
		}
	})

	t.Run("keeps_unapplied_reconciliation_open", func(t *testing.T) {
		f := newFormatThreeFixture(t)
		f.NoError(f.runSetup())
		f.Contains(f.listDifferingRestatements(), 3)

		differing := f.getReport(3)
		f.reconcileEmptySource(differing.From, differing.To)
		f.NotContains(f.listDifferingRestatements(), 3)
		f.ErrorContains(f.applyRestatement(3), "is superseded")
	})

	t.Run("preserves_audit_log", func(t *testing.T) {
		t.Parallel()
		f := newFormatThreeFixtureWithEncodedState(t)
		const selectAuditLog = `SELECT ARRAY(SELECT e::text FROM daybook.audit_log AS e ORDER BY 1)`
		before := f.QueryValue[[]string](selectAuditLog)
		f.NoError(f.runSetup())
		f.Equal(before, f.QueryValue[[]string](selectAuditLog))
		f.Equal([]string{spoofingActor}, f.QueryValue[[]string](`
			SELECT array_agg(DISTINCT actor)
			FROM (
			    SELECT added_by FROM daybook.origins WHERE restatement = 3
			    UNION ALL
			    SELECT closed_by FROM daybook.exceptions WHERE restatement = 3
			) AS applied (actor)`))
	})

	t.Run("runs_conversion_once_and_resumes_after_failure", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`CREATE TABLE conversion_runs (n integer); CREATE TABLE divisor AS SELECT 0 AS n`)
		next := f.openNextRelease(map[string]string{
			fmt.Sprintf("upgrade/%05d_due.sql", db.SchemaVersion+1): `
				INSERT INTO public.conversion_runs VALUES (1); SELECT 1 / n FROM public.divisor;`,
			fmt.Sprintf("upgrade/%05d_done.sql", db.SchemaVersion): `INSERT INTO public.conversion_runs VALUES (2);`,
		})
		f.ErrorContains(next.runSetup(), "division by zero")
		f.ErrorIs(next.DB.CheckSchema(f.Ctx), db.ErrNoSchema)

		f.Exec(`UPDATE divisor SET n = 1`)
		f.NoError(next.runSetup())
		f.NoError(next.runSetup())
		f.NoError(next.DB.CheckSchema(f.Ctx))
		f.Equal([]int{1}, f.QueryValue[[]int](`SELECT array_agg(n) FROM conversion_runs`))
	})
}

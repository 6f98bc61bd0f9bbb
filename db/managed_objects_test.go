package db_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

// renameInSchemaFiles returns the schema files in which old is replaced, in the format that openNextRelease takes.
func (f *fixture) renameInSchemaFiles(old, replacement string) map[string]string {
	paths, err := filepath.Glob("functions/*/*.sql")
	f.NoError(err)
	changed := map[string]string{}
	for _, path := range append(paths, "functions/views.sql", "triggers.sql", "roles.sql") {
		text, err := os.ReadFile(path)
		f.NoError(err)
		if strings.Contains(string(text), old) {
			changed[path] = strings.ReplaceAll(string(text), old, replacement)
		}
	}
	f.NotEmpty(changed, old)
	return changed
}

// createUserObjects creates user-defined objects that are in Daybook's schema or depend on its documented objects.
const createUserObjects = `
	CREATE FUNCTION daybook.users_function() RETURNS date RETURN daybook.closed_through();
	CREATE VIEW daybook.users_view AS SELECT * FROM daybook.days;
	CREATE VIEW public.users_report AS SELECT daybook.day_end(business_date) FROM daybook.statements;
	CREATE FUNCTION daybook.users_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
	CREATE TRIGGER users_trigger AFTER INSERT ON daybook.statements EXECUTE FUNCTION daybook.users_trigger()`

const dropUserObjects = `
	DROP TRIGGER users_trigger ON daybook.statements;
	DROP FUNCTION daybook.users_function, daybook.users_trigger;
	DROP VIEW daybook.users_view, public.users_report`

func TestManagedObjects(t *testing.T) {
	t.Parallel()

	t.Run("rename_preserves_user_objects", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct{ old, replacement string }{
			"function":         {"daybook.close_retried_exceptions", "daybook.renamed"},
			"function_of_view": {"daybook.list_audit_events", "daybook.renamed"},
			"trigger_function": {"daybook.refuse_change", "daybook.renamed"},
			"parameter":        {"_processed", "_renamed"},
			"result_column":    {"last_error text)", "renamed text)"},
			"view":             {"daybook.consumers'", "daybook.renamed'"},
		} {
			t.Run(name, func(t *testing.T) {
				f, fresh := newFixture(t), newEmptyFixture(t)
				changed := f.renameInSchemaFiles(c.old, c.replacement)
				fresh.NoError(fresh.openNextRelease(changed).runSetup())

				f.Exec(createUserObjects)
				f.NoError(f.openNextRelease(changed).runSetup())
				f.Exec(dropUserObjects)
				f.Equal(fresh.dumpSchema(), f.dumpSchema())
			})
		}
	})

	t.Run("unchanged_objects_are_not_recreated", func(t *testing.T) {
		f := newFixture(t)
		const selectOIDs = `SELECT array_agg(object_id ORDER BY object_id)::bigint[] FROM daybook.list_objects()`
		before := f.QueryValue[[]int64](selectOIDs)
		f.NoError(f.openNextRelease(nil).runSetup())
		f.Equal(before, f.QueryValue[[]int64](selectOIDs))
		f.Empty(f.QueryValue[[]string](`SELECT array_agg(identity) FROM daybook.list_objects() WHERE NOT is_managed`))
	})

	t.Run("upgrade_from_format_3_preserves_user_objects", func(t *testing.T) {
		t.Parallel()
		f := newFormatThreeFixture(t)
		f.Exec(createUserObjects)
		f.NoError(f.runSetup())
		f.Exec(dropUserObjects)
	})

	t.Run("upgrade_reports_blocking_user_object", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct{ create, drop, expected string }{
			"view": {
				`CREATE VIEW public.report AS SELECT daybook.own_trigger_comment()`,
				`DROP VIEW public.report`,
				"view public.report depends on function daybook.own_trigger_comment()",
			},
			"function": {
				`CREATE FUNCTION public.discard() RETURNS void BEGIN ATOMIC SELECT daybook.discard_restatement(1); END`,
				`DROP FUNCTION public.discard`,
				"function public.discard() depends on function daybook.discard_restatement(integer)",
			},
			"trigger": {
				`CREATE TRIGGER own AFTER UPDATE ON daybook.settings EXECUTE FUNCTION daybook.switch_capabilities()`,
				`DROP TRIGGER own ON daybook.settings`,
				"trigger own on daybook.settings depends on function daybook.switch_capabilities()",
			},
			"same_name": {
				`CREATE FUNCTION daybook.assert_schema_version() RETURNS integer RETURN 1`,
				`DROP FUNCTION daybook.assert_schema_version`,
				"function daybook.assert_schema_version() has a name that this release defines",
			},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := newFormatThreeFixture(t)
				f.Exec(c.create)
				const selectVersions = `
					SELECT (SELECT max(version_id) FROM daybook.migrations) || v::text FROM daybook.schema_version AS v`
				schema, versions := f.dumpSchema(), f.QueryValue[string](selectVersions)
				f.ErrorContains(f.runSetup(), c.expected)
				f.Equal(schema, f.dumpSchema())
				f.Equal(versions, f.QueryValue[string](selectVersions))

				f.Exec(c.drop)
				f.NoError(f.runSetup())
			})
		}
	})

	t.Run("upgrade_reports_dependents_of_obsolete_view", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`CREATE VIEW public.lag AS SELECT lag FROM daybook.consumers;
		        CREATE FUNCTION public.snapshot() RETURNS daybook.consumers[]
		        LANGUAGE sql AS 'SELECT NULL::daybook.consumers[]'`)
		err := f.openNextRelease(f.renameInSchemaFiles("daybook.consumers'", "daybook.renamed'")).runSetup()
		f.ErrorContains(err, "view public.lag depends on view daybook.consumers")
		f.ErrorContains(err, "function public.snapshot() depends on view daybook.consumers")
		f.NoError(f.DB.CheckSchema(f.Ctx))
	})

	// In format 2, daybook.subscribe has two parameters.
	t.Run("signature_change_preserves_user_grants", func(t *testing.T) {
		t.Parallel()
		f := newFormatTwoFixture(t)
		team, _ := f.createTeamRoles("billing")
		f.Exec(fmt.Sprintf(`
			GRANT USAGE ON SCHEMA daybook TO %[1]q;
			GRANT EXECUTE ON FUNCTION daybook.subscribe TO %[1]q`, team))

		f.NoError(f.runSetup())
		f.NoError(f.execAs(sessionAuthorization, team, `SELECT daybook.subscribe('direct', '2026-01-01')`))
		f.Equal(1, f.QueryValue[int](`SELECT count(*) FROM daybook.consumers WHERE subscribed_by = $1`, team))
		f.ErrorContains(f.execAs(sessionAuthorization, "daybook_reader", `SELECT daybook.subscribe('other')`),
			"permission denied")
		f.NoError(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: "direct", Owner: team}, model.Author{}))
	})
}

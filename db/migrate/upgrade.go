package migrate

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Upgrade upgrades the database to m.Version. If the database already has that version, it reapplies the functions,
// views and triggers. It is safe to interrupt and to repeat. The caller must hold [Migrator.Lock].
func (m Migrator) Upgrade(ctx context.Context, s *Schema) error {
	installed, err := m.readProgress(ctx)
	if err != nil {
		return err
	}
	if installed.version == 0 {
		if err := m.ExecScript(ctx, s.migrations[0].sql); err != nil {
			return fmt.Errorf("creating the schema: %w", err)
		}
		installed = progress{migration: baseline, version: baseline}
	}
	isUpgrade := installed.version < m.Version
	if isUpgrade {
		if err := m.beginUpgrade(ctx, s, installed.version); err != nil {
			return fmt.Errorf("cannot upgrade the schema from version %d to %d: %w", installed.version, m.Version, err)
		}
	}
	for _, migration := range filterAfter(s.migrations, installed.migration) {
		if err := m.runMigration(ctx, migration); err != nil {
			return fmt.Errorf("running the migration %s: %w", migration.file, err)
		}
	}
	if err := m.applyFunctions(ctx, s, isUpgrade); err != nil {
		return fmt.Errorf("applying the functions, views and triggers: %w", err)
	}
	if isUpgrade {
		if err := m.finishUpgrade(ctx, s, installed.version); err != nil {
			return fmt.Errorf("converting the data of schema version %d: %w", installed.version, err)
		}
	}
	return nil
}

// beginUpgrade makes the database reject programs of every other version, and waits for their in-flight writes. It
// changes nothing if a user-defined object blocks the upgrade.
func (m Migrator) beginUpgrade(ctx context.Context, s *Schema, installedVersion int) error {
	// The id is explicit, because the table's sequence is behind after logical replication.
	err := m.ExecScript(ctx, s.formatObjectCheck(installedVersion)+fmt.Sprintf(`
		INSERT INTO daybook.migrations (id, version_id, is_applied)
		SELECT max(id) + 1, %[1]d, true
		FROM daybook.migrations
		HAVING max(version_id) < %[1]d`, m.Version))
	if err != nil {
		return err
	}
	return m.ExecScript(ctx, `LOCK daybook.migrations`) // see daybook.assert_schema_version
}

// finishUpgrade runs the pending conversions and records the new version, in one transaction.
func (m Migrator) finishUpgrade(ctx context.Context, s *Schema, installedVersion int) error {
	var script strings.Builder
	for _, conversion := range filterAfter(s.conversions, installedVersion) {
		script.WriteString(conversion.sql + "\n")
	}
	return m.ExecScript(ctx, script.String()+fmt.Sprintf("UPDATE daybook.schema_version SET version = %d", m.Version))
}

// runMigration runs one migration and records that it has run.
func (m Migrator) runMigration(ctx context.Context, migration numberedScript) error {
	record := fmt.Sprintf("\nUPDATE daybook.schema_version SET migration = %d", migration.number)
	if migration.index == "" {
		return m.ExecScript(ctx, migration.sql+record)
	}
	// A concurrent build is not transactional, so an interrupted one leaves an invalid index.
	dropInvalid := "DROP INDEX CONCURRENTLY IF EXISTS " + pgx.Identifier{"daybook", migration.index}.Sanitize()
	for _, sql := range []string{dropInvalid, migration.sql} {
		if err := m.execWithoutTimeouts(ctx, sql); err != nil {
			return err
		}
	}
	return m.ExecScript(ctx, record)
}

// selectRolesInUse selects whether the roles have been set up in this database. Format 1 does not record that, so a
// grant on the schema also counts.
const selectRolesInUse = `
	SELECT (roles AND to_regrole('daybook_worker') IS NOT NULL)
	    OR EXISTS (
	        SELECT
	        FROM pg_namespace, aclexplode(nspacl)
	        WHERE nspname = 'daybook' AND grantee = to_regrole('daybook_worker')
	    )
	FROM daybook.schema_version`

// applyFunctions updates every function, view and trigger in one transaction, and the roles' permissions if the roles
// are in use. With dropObsolete, it also drops the managed objects that the release does not define.
func (m Migrator) applyFunctions(ctx context.Context, s *Schema, dropObsolete bool) error {
	var withRoles bool
	if err := m.queryRow(ctx, selectRolesInUse, &withRoles); err != nil {
		return err
	}
	// With this check off, a function may call one that a later file defines.
	script := "SET LOCAL check_function_bodies = off;\n" + s.functions + "SELECT daybook.mark_applied_functions();\n"
	if withRoles {
		script += s.roles
	}
	script += s.triggers
	if dropObsolete {
		script = "SELECT daybook.rename_obsolete_objects(" + s.formatDefinitions() + ");\n" + script +
			"SELECT daybook.drop_obsolete_objects();"
	}
	return m.ExecScript(ctx, script)
}

// CreateRoles creates the roles of roles.sql and grants them their permissions. From then on, [Migrator.Upgrade] keeps
// the permissions up to date.
func (m Migrator) CreateRoles(ctx context.Context, s *Schema) error {
	// The script skips daybook_consumer if the login cannot create that role. The cast turns that into an error.
	return m.exec(ctx, DisableTimeouts+`; SET LOCAL lock_timeout = 0;`+s.roles+`SELECT 'daybook_consumer'::regrole`)
}

package migrate

import (
	"context"
	"errors"
	"fmt"
)

// Errors for a schema version that this program does not support.
var (
	ErrNoSchema = errors.New(
		`the database has no daybook schema, or an older one than this program needs; run "starter setup"`)
	ErrNewerSchema = errors.New(
		`the database's schema is newer than this program knows; deploy the release that last ran "starter setup"`)

	errHalfInstalled = errors.New(
		`the setup of an older release stopped before its last migration; run that release's "starter setup" first`)
)

// baseline is the number of format 1's last migration, and of the squashed migration that replaces all ten.
const baseline = 10

// progress is a database's upgrade state. Both fields are 0 if it has no schema.
type progress struct {
	// migration is the last migration that has run.
	migration int
	// version is the schema version of the last completed upgrade.
	version int
}

// readProgress returns [ErrNewerSchema] if an upgrade to a version above m.Version has begun.
func (m Migrator) readProgress(ctx context.Context) (progress, error) {
	var target int
	err := m.queryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM daybook.migrations`, &target)
	switch {
	case hasSQLState(err, codeUndefinedTable):
		return progress{}, nil
	case err != nil:
		return progress{}, err
	case target > m.Version:
		return progress{}, fmt.Errorf("%w (the schema has version %d, and this program needs %d)",
			ErrNewerSchema, target, m.Version)
	case target < baseline:
		return progress{}, errHalfInstalled
	}

	var installed progress
	err = m.queryRow(ctx, `SELECT migration, version FROM daybook.schema_version`, &installed.migration,
		&installed.version)
	if hasSQLState(err, codeUndefinedTable) { // the baseline does not have that table
		return progress{migration: baseline, version: baseline}, nil
	}
	return installed, err
}

// CheckVersion returns nil if the database has exactly m.Version. It returns [ErrNoSchema] if the database needs an
// upgrade, and [ErrNewerSchema] if a later release has begun one.
func (m Migrator) CheckVersion(ctx context.Context) error {
	installed, err := m.readProgress(ctx)
	if err == nil && installed.version != m.Version {
		return ErrNoSchema
	}
	return err
}

// FormatVersionDeclaration returns an SQL statement that declares the program's schema version until the transaction
// ends. The SQL functions that write reject a transaction that declares another version, or none.
func FormatVersionDeclaration(version int) string {
	return fmt.Sprintf(`SELECT set_config('daybook.schema_version', '%d', true)`, version)
}

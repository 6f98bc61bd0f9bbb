package db

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/db/migrate"
	"github.com/daybook/daybook/statement"
)

// Setup upgrades the schema, repairs the pool's sequence if necessary, and then calls afterUpgrade. It holds the setup
// lock until it returns. On a later release's schema it returns [ErrNewerSchema].
func (db *DB) Setup(ctx context.Context, afterUpgrade func() error) error {
	schema, err := migrate.Load(db.schemaFiles)
	if err != nil {
		return err
	}
	m := db.newMigrator(db.pool)
	unlock, err := m.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	if err := m.Upgrade(ctx, schema); err != nil {
		return err
	}
	if err := db.repairSeqs(ctx, m); err != nil {
		return fmt.Errorf("repairing the pool's sequence: %w", err)
	}
	return afterUpgrade()
}

// CreateRoles creates the least-privilege roles of roles.sql. From then on, [DB.Setup] keeps their permissions up to
// date.
func (db *DB) CreateRoles(ctx context.Context) error {
	schema, err := migrate.Load(db.schemaFiles)
	if err != nil {
		return err
	}
	return db.newMigrator(db.pool).CreateRoles(ctx, schema)
}

// ListMissingRoles returns the optional roles of [DB.CreateRoles] that do not exist.
func (db *DB) ListMissingRoles(ctx context.Context) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `
		ARRAY(SELECT name FROM unnest('{daybook_auditor, daybook_controller}'::text[]) AS name
		      WHERE to_regrole(name) IS NULL)`)
}

// repairSeqs advances the pool's sequence past every row, and renumbers the rows that have a reused seq. The sequence
// can be behind after logical replication or a restore.
func (db *DB) repairSeqs(ctx context.Context, m migrate.Migrator) error {
	if err := m.ExecScript(ctx, `SELECT daybook.advance_sequence()`); err != nil {
		return err
	}
	days, err := queryValue[[]statement.Date](ctx, db.pool, `ARRAY(SELECT daybook.list_days_with_reused_seqs())`)
	if err != nil {
		return err
	}
	for _, date := range days {
		if err := m.ExecScript(ctx, fmt.Sprintf(`SELECT daybook.renumber_seqs('%s')`, date)); err != nil {
			return err
		}
	}
	return nil
}

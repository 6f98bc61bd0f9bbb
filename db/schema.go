package db

import (
	"context"
	"embed"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/db/migrate"
)

// SchemaVersion is the version of the schema that this program installs, and the only one that it runs on. Increment it
// with every change to the SQL files.
const SchemaVersion = 38

// The errors of [DB.CheckSchema].
var (
	// ErrNoSchema means that the database needs [DB.Setup].
	ErrNoSchema = migrate.ErrNoSchema
	// ErrNewerSchema means that a later release has run its setup.
	ErrNewerSchema = migrate.ErrNewerSchema
)

// schemaFiles is referred to only by [OpenWithApplicationName], so a program that uses only package feed does not link
// it.
//
//go:embed migrations functions upgrade triggers.sql roles.sql
var schemaFiles embed.FS

// setupRetryInterval is the delay before [DB.Setup] requests a table lock again. Only tests change it.
var setupRetryInterval = time.Second

func (db *DB) newMigrator(connections pool) migrate.Migrator {
	acquire := func(ctx context.Context) (*pgxpool.Conn, error) {
		c, err := connections.acquire(ctx)
		return c.Conn, err
	}
	return migrate.Migrator{Version: db.schemaVersion, Acquire: acquire, RetryInterval: setupRetryInterval}
}

// CheckSchema returns [ErrNoSchema] or [ErrNewerSchema] unless the database has exactly [SchemaVersion].
func (db *DB) CheckSchema(ctx context.Context) error {
	return translateError(db.newMigrator(db.pool).CheckVersion(ctx))
}

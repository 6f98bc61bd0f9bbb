package db

import (
	"context"
	"errors"
	"io/fs"
	"testing/fstest"

	"github.com/daybook/daybook/db/migrate"
)

// With this interval, other sessions still run for as long as each attempt can block them.
func init() { setupRetryInterval = migrate.LockTimeout }

// SelectSourceRows is for a test of the query's plan.
var SelectSourceRows = selectSourceRows

// SimulateNextRelease increments db's schema version, and adds or replaces the schema files in changed.
func (db *DB) SimulateNextRelease(changed map[string]string) error {
	files := fstest.MapFS{}
	err := fs.WalkDir(schemaFiles, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = new(fstest.MapFile)
			files[name].Data, err = schemaFiles.ReadFile(name)
		}
		return err
	})
	if err != nil {
		return err
	}
	for name, text := range changed {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	db.schemaFiles, db.schemaVersion = files, SchemaVersion+1
	return nil
}

// ListIdleSessionSettings returns the value of the setting name in each of db's idle connections.
func (db *DB) ListIdleSessionSettings(ctx context.Context, name string) (values []string, err error) {
	for _, c := range db.pool.AcquireAllIdle(ctx) {
		var value string
		err = errors.Join(err, c.QueryRow(ctx, `SELECT current_setting($1)`, name).Scan(&value))
		values = append(values, value)
		c.Release()
	}
	return values, err
}

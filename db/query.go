package db

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db/migrate"
)

// declareVersion permits a transaction to call the SQL functions that write: see functions/core/schema_version.sql.
var declareVersion = migrate.FormatVersionDeclaration(SchemaVersion)

// newPipeline begins a transaction with the settings that Daybook needs, regardless of the login's defaults. All queued
// statements are sent in one round trip. The settings are transaction-local, as PgBouncer requires.
func newPipeline() *pgx.Batch {
	p := new(pgx.Batch)
	p.Queue(`SET transaction_isolation = 'read committed'`)
	p.Queue(migrate.DisableTimeouts)
	p.Queue(declareVersion)
	return p
}

// disableAllTimeouts is for a long-running transaction that holds no lock that a run needs.
const disableAllTimeouts = migrate.DisableTimeouts + `;
	SET LOCAL idle_in_transaction_session_timeout = 0;
	SET LOCAL lock_timeout = 0;`

// pipelineSender is a [pool] or a [conn].
type pipelineSender interface {
	sendPipeline(context.Context, *pgx.Batch) error
}

// runQuery runs one SQL statement in a [newPipeline] transaction, passes its rows to read, and returns after the
// commit.
func runQuery(ctx context.Context, sender pipelineSender, read func(pgx.Rows) error, sql string, args ...any) error {
	p := newPipeline()
	p.Queue(sql, args...).Query(read)
	return translateError(sender.sendPipeline(ctx, p))
}

// exec runs an SQL statement and ignores its rows.
func (db *DB) exec(ctx context.Context, sql string, args ...any) error {
	return runQuery(ctx, db.pool, func(pgx.Rows) error { return nil }, sql, args...)
}

// queryRows returns a query's rows as structs. Each column is scanned into the field with the same name, ignoring case
// and underscores, unless the field has a db tag. Renaming a field therefore requires renaming its column in the query.
func queryRows[T any](ctx context.Context, sender pipelineSender, sql string, args ...any) (list []T, err error) {
	err = runQuery(ctx, sender, func(rows pgx.Rows) (err error) {
		list, err = pgx.CollectRows(rows, pgx.RowToStructByName[T])
		return err
	}, sql, args...)
	return list, err
}

// queryRow is [queryRows] for a query with exactly one row.
func queryRow[T any](ctx context.Context, sender pipelineSender, sql string, args ...any) (row T, err error) {
	err = runQuery(ctx, sender, func(rows pgx.Rows) (err error) {
		row, err = pgx.CollectExactlyOneRow(rows, pgx.RowToStructByName[T])
		return err
	}, sql, args...)
	return row, err
}

// queryValue returns the value of an SQL expression, or of a query with one row and one column.
func queryValue[T any](ctx context.Context, sender pipelineSender, sql string, args ...any) (T, error) {
	row, err := queryRow[struct{ Value T }](ctx, sender, `SELECT (`+sql+`) AS value`, args...)
	return row.Value, err
}

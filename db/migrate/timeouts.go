package migrate

import "context"

// DisableTimeouts is an SQL statement that disables statement_timeout and transaction_timeout until the transaction
// ends. transaction_timeout exists in PostgreSQL 17 and later.
const DisableTimeouts = `
	SELECT set_config(name, '0', true)
	FROM unnest('{statement_timeout, transaction_timeout}'::text[]) AS name
	WHERE current_setting(name, true) <> '0'`

// setSessionTimeouts sets the session's timeouts to $1. NULL restores their initial values.
const setSessionTimeouts = `
	SELECT set_config(name, $1, false)
	FROM unnest('{statement_timeout, transaction_timeout, lock_timeout}'::text[]) AS name
	WHERE current_setting(name, true) IS NOT NULL`

// execWithoutTimeouts runs a statement that cannot be part of a transaction, with the login's timeouts disabled.
//
// The timeouts must be disabled at session level. The three statements are pipelined, so that the last restores the
// timeouts even if the second fails, and so that PgBouncer routes all three to the same session.
func (m Migrator) execWithoutTimeouts(ctx context.Context, sql string) error {
	conn, err := m.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	pipeline := conn.Conn().PgConn().StartPipeline(ctx)
	queue := func(sql string, args ...[]byte) {
		pipeline.SendQueryParams(sql, args, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	queue(setSessionTimeouts, []byte("0"))
	queue(sql)
	queue(setSessionTimeouts, nil)
	if err := pipeline.Flush(); err != nil {
		return err
	}
	return pipeline.Close() // reads all the results, and returns an error if any statement failed
}

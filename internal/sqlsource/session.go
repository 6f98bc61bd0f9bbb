package sqlsource

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// The session settings that expose the day's bounds to the query.
const (
	startSetting = "daybook.day_start"
	endSetting   = "daybook.day_end"
)

// beginQuery starts the query's transaction. The first two settings make the text format of dates and floats
// independent of the server's configuration. The timeouts terminate the session of a hung worker, which would otherwise
// hold its snapshot and its locks on the source tables.
const beginQuery = `
	BEGIN READ ONLY;
	SET LOCAL DateStyle = ISO;
	SET LOCAL extra_float_digits = 1;
	SET LOCAL tcp_user_timeout = '1min';
	SET LOCAL idle_in_transaction_session_timeout = '1min'`

// session is a read-only transaction on the source server, configured for one day.
type session struct {
	conn  *pgx.Conn
	sql   string
	scope model.ListingScope
	// confirmed has the checks that the query's comments waive.
	confirmed []checkName
	// zone is the transaction's time zone.
	zone string
	// zoneFromURL is true if the URL sets a time zone.
	zoneFromURL bool
	// backlogHidden is copied from [replicationState].
	backlogHidden bool
}

// withSession connects, waits until the server has the day's rows, and calls fn with a new session.
func (q Query) withSession(ctx context.Context, scope model.ListingScope, fn func(session) error) (err error) {
	defer func() { err = markPermanent(translateRowSecurityError(err)) }()
	confirmed, err := parseConfirmations(q.sql)
	if err != nil {
		return err
	}
	config, err := parseURL(q.envName, q.url)
	if err != nil {
		return err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()

	// Wait before BEGIN, because the transaction's snapshot may be taken at its first statement.
	state, err := readReplicationState(ctx, conn)
	if err != nil {
		return markUnreachable(err)
	}
	if err := waitForReplay(ctx, conn, state, q.stallTimeout); err != nil {
		return err
	}
	if err := q.waitForWrites(ctx, conn, scope); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, beginQuery); err != nil {
		return err
	}
	s := session{
		conn: conn, sql: q.sql, scope: scope, confirmed: confirmed,
		zoneFromURL: q.hasURLZone(), backlogHidden: state.backlogHidden,
	}
	err = conn.QueryRow(ctx, `
		SELECT set_config('TimeZone', coalesce(nullif($1, ''), current_setting('TimeZone')), true),
		       set_config('`+startSetting+`', $2, true),
		       set_config('`+endSetting+`', $3, true)`,
		q.selectZone(scope), scope.StartsAt.UTC().Format(time.RFC3339Nano), scope.EndsAt.UTC().Format(time.RFC3339Nano),
	).Scan(&s.zone, nil, nil)
	if err != nil {
		return err
	}
	if err := s.forbidRowSecurity(ctx); err != nil {
		return err
	}
	if err := fn(s); err != nil {
		return err
	}
	// PgBouncer closes its server connection if a client disconnects inside a transaction.
	_, err = conn.Exec(ctx, "ROLLBACK")
	return err
}

// parameterOIDs are the types of the query's parameters.
var parameterOIDs = []uint32{pgtype.DateOID}

// validateQuery validates the query's parameters, columns and row selection without executing it, and returns its
// columns. The transaction's locks prevent the columns from changing afterwards.
func (s session) validateQuery(ctx context.Context) ([]queryColumn, error) {
	description, err := s.conn.PgConn().Prepare(ctx, "", s.sql, parameterOIDs)
	if err != nil {
		return nil, err
	}
	if n := len(description.ParamOIDs); n > 1 {
		return nil, fmt.Errorf("%w: it uses $%d, but the only parameter is $1, the business date", ErrQuery, n)
	}
	columns, err := parseColumns(description.Fields)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrQuery, err)
	}
	return columns, s.checkSelection(ctx)
}

// execute runs sql with the business date as $1.
func (s session) execute(ctx context.Context, sql string) *pgconn.ResultReader {
	return s.conn.PgConn().ExecParams(ctx, sql, [][]byte{[]byte(s.scope.Date.String())}, parameterOIDs, nil, nil)
}

// runQuery executes the query and passes each row to add. columns is the result of [session.validateQuery].
func (s session) runQuery(ctx context.Context, columns []queryColumn, add func(*statement.Statement) error) error {
	rows := s.execute(ctx, s.sql)
	var row statement.Statement
	for rows.NextRow() {
		row = statement.Statement{}
		for i, text := range rows.Values() {
			if err := columns[i].parseValue(&row, text); err != nil && row.Rejection() == "" {
				// The reason is part of the row's input digest, so its wording must not change.
				row.Reject(columns[i].Name + ": " + err.Error())
			}
		}
		if err := add(&row); err != nil {
			return err
		}
	}
	_, err := rows.Close()
	return err
}

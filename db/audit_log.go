package db

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/statement"
)

// AuditEvent is a row of the view daybook.audit_log. A nil field is unknown.
type AuditEvent struct {
	HappenedAt time.Time `json:"happened_at"`
	// Login is the role that PostgreSQL authenticated, and Actor is the name that the user supplied.
	Login        *string         `json:"login"`
	Actor        *string         `json:"who" db:"who"`
	Action       string          `json:"act" db:"act"`
	BusinessDate *statement.Date `json:"business_date"`
	Subject      string          `json:"subject"`
	Reason       *string         `json:"reason"`
}

// StreamAuditEvents passes each audit event to write, oldest first. Unless from is zero, it excludes the events before
// that date in the deployment's time zone.
func (db *DB) StreamAuditEvents(ctx context.Context, from statement.Date, write func(AuditEvent) error) error {
	read := func(rows pgx.Rows) error {
		for rows.Next() {
			event, err := pgx.RowToStructByName[AuditEvent](rows)
			if err != nil {
				return err
			}
			if err := write(event); err != nil {
				return err
			}
		}
		return rows.Err()
	}
	return runQuery(ctx, db.pool, read, `
		SELECT happened_at, login, who, act, business_date, subject, reason
		FROM daybook.audit_log
		WHERE happened_at >= coalesce($1::date::timestamp AT TIME ZONE (SELECT zone FROM daybook.settings), '-infinity')
		ORDER BY happened_at, business_date, subject`, from)
}

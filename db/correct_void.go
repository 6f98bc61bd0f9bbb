package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/model"
)

// VoidedStatement is a voided statement, with its values from before the void.
type VoidedStatement struct {
	StoredStatement
	// Method is "by hand", or "gone" if a reconciliation's apply had already voided the statement.
	Method   string    `json:"voided"`
	VoidedAt time.Time `json:"voided_at"`
	// AlreadyVoid is true if an earlier command voided the statement.
	AlreadyVoid bool `json:"already_void"`
}

// VoidStatements atomically voids the statements with the given ids, and returns them sorted by ID. If any cannot be
// voided, none is.
func (db *DB) VoidStatements(ctx context.Context, ids []string, author model.Author) ([]VoidedStatement, error) {
	voidedNow, err := queryValueWithRetry[[]string](ctx, db, `daybook.void_statements($1, $2, $3)`,
		ids, author.Actor, author.Reason)
	if err != nil {
		return nil, err
	}
	return queryValue[[]VoidedStatement](ctx, db.pool, `
		ARRAY(
		    SELECT statement - 'details' || jsonb_build_object(
		        'voided', how,
		        'voided_at', voided_at,
		        'already_void', id NOT IN (SELECT unnest($2::text[]))
		    )
		    FROM (SELECT DISTINCT unnest($1::text[]) COLLATE "C") AS given (id), daybook.get_void_record(id)
		    ORDER BY id
		)`, ids, voidedNow)
}

package db

import (
	"context"
	"slices"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ErasureScope is the account and the IDs that an erasure covers.
type ErasureScope struct {
	// Account is "" in an erasure of one ID.
	Account string
	IDs     []string
}

// FindAccountIDs returns every ID that has a current or former row with account. It performs full table scans.
func (db *DB) FindAccountIDs(ctx context.Context, account string) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `ARRAY(SELECT daybook.list_account_ids($1))`, account)
}

// TableCount counts the rows of one table that an erasure covers.
type TableCount struct {
	Table string `json:"place" db:"place"`
	Rows  int64  `json:"rows"`
	// WithDetails counts the rows that have details.
	WithDetails int64 `json:"with_details"`
}

// CountRowsToErase counts the rows that an erasure covers, by table. It performs full table scans.
func (db *DB) CountRowsToErase(ctx context.Context, s ErasureScope) ([]TableCount, error) {
	return queryRows[TableCount](
		ctx,
		db.pool,
		`SELECT * FROM daybook.count_rows_to_erase(nullif($1, ''), $2)`,
		s.Account,
		s.IDs,
	)
}

// FindIDsOfOtherAccounts returns the elements of s.IDs whose current statements belong to an account other than
// s.Account.
func (db *DB) FindIDsOfOtherAccounts(ctx context.Context, s ErasureScope) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `
		ARRAY(SELECT id FROM daybook.statements WHERE id = ANY ($2) AND account <> nullif($1, '') ORDER BY id)`,
		s.Account, s.IDs)
}

// ErasureBlocker is a condition in one day that prevents an erasure.
type ErasureBlocker struct {
	// Kind is "waiting", "exceptions", "damaged" or "reconciling".
	Kind string
	Date statement.Date `db:"business_date"`
	Rows int64
	// ID is the statement ID of one of the rows.
	ID string
}

// ListErasureBlockers returns all the conditions that prevent an erasure, oldest day first.
func (db *DB) ListErasureBlockers(ctx context.Context, s ErasureScope) ([]ErasureBlocker, error) {
	return queryRows[ErasureBlocker](ctx, db.pool,
		`SELECT * FROM daybook.list_erasure_blockers(nullif($1, ''), $2)`, s.Account, s.IDs)
}

// BeginErasure records an erasure, and returns its number. It returns [ErrRefused] if the erasure has a blocker.
func (db *DB) BeginErasure(ctx context.Context, s ErasureScope, author model.Author) (int, error) {
	return queryValueWithRetry[int](ctx, db, `daybook.begin_erasure(nullif($1, ''), $2, $3, $4)`,
		s.Account, s.IDs, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

// erasureChunkSize is the maximum number of IDs that one transaction erases. That transaction blocks all batch writes.
const erasureChunkSize = 500

// EraseIDs executes an erasure that [DB.BeginErasure] has recorded. It calls [DB.WaitForRuns] before each step.
func (db *DB) EraseIDs(ctx context.Context, number int, ids []string) error {
	for chunk := range slices.Chunk(ids, erasureChunkSize) {
		parts, err := queryRows[struct{ IDs []string }](ctx, db.pool, `SELECT daybook.split_ids($1) AS ids`, chunk)
		if err != nil {
			return err
		}
		for _, part := range parts {
			if err := db.execAfterRuns(ctx, `SELECT daybook.erase_ids($1, $2)`, number, part.IDs); err != nil {
				return err
			}
		}
	}

	// List the restatements and dates only now. Any that is created later sees the IDs as already erased.
	if err := eraseForEach[int](ctx, db, number, `SELECT number FROM daybook.restatements`,
		`SELECT daybook.erase_restatement_details($1, $2)`); err != nil {
		return err
	}
	if err := eraseForEach[statement.Date](ctx, db, number, `SELECT daybook.list_dates(NULL)`,
		`SELECT daybook.erase_pool_details($1, $2)`); err != nil {
		return err
	}
	return db.execWithRetry(ctx, `SELECT daybook.finish_erasure($1)`, number)
}

// eraseForEach executes eraseSQL for each value that selectSQL returns.
func eraseForEach[T int | statement.Date](ctx context.Context, db *DB, number int, selectSQL, eraseSQL string) error {
	keys, err := queryValue[[]T](ctx, db.pool, `ARRAY(`+selectSQL+`)`)
	for i := 0; i < len(keys) && err == nil; i++ {
		err = db.execAfterRuns(ctx, eraseSQL, number, keys[i])
	}
	return err
}

// ListErasedIDs returns the IDs of the day's statements and versions whose details have been erased.
func (db *DB) ListErasedIDs(ctx context.Context, date statement.Date) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `
		ARRAY(
		    SELECT id FROM daybook.erased_ids WHERE business_date = $1
		    UNION
		    SELECT id FROM daybook.versions WHERE business_date = $1 AND erased_hash IS NOT NULL
		    ORDER BY id
		)`, date)
}

// ListUnfinishedErasures returns the start time of each unfinished erasure, oldest first.
func (db *DB) ListUnfinishedErasures(ctx context.Context) ([]time.Time, error) {
	return queryValue[[]time.Time](ctx, db.pool,
		`ARRAY(SELECT begun_at FROM daybook.erasures WHERE finished_at IS NULL ORDER BY number)`)
}

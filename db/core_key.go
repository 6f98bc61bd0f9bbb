package db

import (
	"context"

	"github.com/daybook/daybook/statement"
)

// KeySize compares the primary key of daybook.statements with the server's memory.
type KeySize struct {
	// Bytes is the size of the key's index at the last VACUUM or ANALYZE.
	Bytes int64
	// MemoryBytes is the setting shared_buffers.
	MemoryBytes int64
}

// GetKeySize reads only the catalog, so it needs no permission and waits for no lock.
func (db *DB) GetKeySize(ctx context.Context) (KeySize, error) {
	return queryRow[KeySize](ctx, db.pool, `
		SELECT coalesce(sum(relpages), 0) * current_setting('block_size')::bigint AS bytes,
		       pg_size_bytes(current_setting('shared_buffers')) AS memory_bytes
		FROM pg_index
		JOIN pg_class ON pg_class.oid = indexrelid
		WHERE indrelid = 'daybook.statements'::regclass AND indisunique`)
}

// IDSpread describes the distribution of a day's IDs in the primary key's index.
type IDSpread struct {
	Date statement.Date
	// ScatteredPercent is the percentage of the IDs that are interleaved with those of earlier days. Each such ID costs
	// the day's run a read and a write of an additional index page.
	ScatteredPercent int
}

// selectIDSpread samples 200 statements of the day. A statement is scattered if the 50th next ID, about half an index
// page later, belongs to an earlier day.
const selectIDSpread = `
	WITH recent AS (
	    SELECT business_date AS date
	    FROM daybook.receipts
	    GROUP BY business_date
	    HAVING sum(recorded) >= 1000
	    ORDER BY business_date DESC
	    LIMIT 1
	), sample AS (
	    SELECT id, business_date AS date
	    FROM daybook.statements
	    WHERE business_date = (TABLE recent)
	    ORDER BY hashtext(id)
	    LIMIT 200
	), compared AS (
	    SELECT date, date > (
	        SELECT business_date
	        FROM daybook.statements
	        WHERE id = (SELECT id FROM daybook.statements WHERE id > sample.id ORDER BY id OFFSET 49 LIMIT 1)
	    ) AS is_scattered
	    FROM sample
	)
	SELECT date, 100 * count(*) FILTER (WHERE is_scattered) / count(*) AS scattered_percent
	FROM compared
	GROUP BY date`

// GetRecentIDSpread samples the latest day that has at least 1,000 statements. If there is none, it returns the zero
// value.
func (db *DB) GetRecentIDSpread(ctx context.Context) (IDSpread, error) {
	spreads, err := queryRows[IDSpread](ctx, db.pool, selectIDSpread)
	if len(spreads) == 0 {
		return IDSpread{}, err
	}
	return spreads[0], err
}

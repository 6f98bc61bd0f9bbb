package db

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db/migrate"
	"github.com/daybook/daybook/statement"
)

// StoredStatement is a current or former row of daybook.statements. Its amounts are text, because another program may
// have stored a number that a [statement.Amount] cannot represent.
type StoredStatement struct {
	ID       string          `json:"id,omitempty"`
	Date     statement.Date  `json:"business_date"`
	Account  string          `json:"account,omitempty"`
	Currency string          `json:"currency,omitempty"`
	Region   string          `json:"region,omitempty"`
	Opening  Decimal         `json:"opening,omitempty"`
	Credits  Decimal         `json:"credits,omitempty"`
	Debits   Decimal         `json:"debits,omitempty"`
	Closing  Decimal         `json:"closing,omitempty"`
	Details  json.RawMessage `json:"details,omitempty"`
}

// Decimal is the text of a numeric. In JSON it is written as a string, so that no reader rounds it to a float.
type Decimal string

// UnmarshalJSON accepts a string or a number.
func (d *Decimal) UnmarshalJSON(text []byte) error {
	if string(text) != "null" {
		*d = Decimal(strings.Trim(string(text), `"`))
	}
	return nil
}

// Change is a row of daybook.next_changes.
type Change struct {
	Kind    string `json:"kind"`
	Version int    `json:"version,omitempty"`
	StoredStatement
	Previous *StoredStatement `json:"previous,omitempty"`
}

const selectNextChanges = `
	SELECT kind, coalesce(version, 0), coalesce(id, ''), business_date,
	       coalesce(account, ''), coalesce(currency, ''), coalesce(region, ''),
	       concat(opening), concat(credits), concat(debits), concat(closing), -- concat turns NULL into ''
	       details, previous
	FROM daybook.next_changes($1, $2)`

// setPageTimeouts lets a consumer instance wait indefinitely for the consumer's lock.
//
// It preserves the login's idle_in_transaction_session_timeout, which releases the lock of a frozen instance. An
// instance that freezes while the server is sending it a page is not idle, so tcp_user_timeout is set to the same
// value.
const setPageTimeouts = migrate.DisableTimeouts + `;
	SET LOCAL lock_timeout = 0;
	SELECT set_config('tcp_user_timeout', idle, true)
	FROM current_setting('idle_in_transaction_session_timeout') AS idle
	WHERE idle <> '0'`

// resetLoginTimeouts restores the login's statement and lock timeouts, for the consumer's own SQL statements.
const resetLoginTimeouts = `
	SET LOCAL statement_timeout TO DEFAULT;
	SET LOCAL lock_timeout TO DEFAULT`

// BeginTx begins a transaction for [ReadNextChanges].
func (db *DB) BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error) {
	return db.pool.BeginTx(ctx, options)
}

// ReadNextChanges reads a page of a consumer's changes. They are acknowledged if tx commits.
func ReadNextChanges(ctx context.Context, tx pgx.Tx, consumer string, limit int) ([]*Change, error) {
	if _, err := tx.Exec(ctx, setPageTimeouts); err != nil {
		return nil, err
	}
	// Read the entire page at once, so that the session is idle if the consumer then hangs.
	rows, _ := tx.Query(ctx, selectNextChanges, consumer, limit) // CollectRows returns the error
	page, err := pgx.CollectRows(rows, scanChange)
	if err != nil || len(page) == 0 {
		return nil, translateError(err)
	}
	_, err = tx.Exec(ctx, resetLoginTimeouts)
	return page, err
}

func scanChange(row pgx.CollectableRow) (*Change, error) {
	c := new(Change)
	return c, row.Scan(
		&c.Kind, &c.Version, &c.ID, &c.Date,
		&c.Account, &c.Currency, &c.Region,
		(*string)(&c.Opening), (*string)(&c.Credits), (*string)(&c.Debits), (*string)(&c.Closing),
		(*[]byte)(&c.Details), &c.Previous)
}

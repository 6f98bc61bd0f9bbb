package db

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// maxRowBytes is the maximum size of a valid pool row. The contents of a larger row are not fetched.
const maxRowBytes = details.MaxBytes + 1<<20

// batchState is the metadata that [DB.ReadBatch] reads before the rows.
type batchState struct {
	Token string
	// Receipt is nil until the batch has been written.
	Receipt *model.Receipt
	// Restoring is whether the batch restores missing statements. It is nil if there is no such batch.
	Restoring *bool
	RowType   processedRowType
}

// selectBatchState returns no row unless the fencing token matches. After a failover a different pass may have the same
// number, and its receipt must not be attributed to this batch.
const selectBatchState = `
	WITH receipt AS (
	    SELECT region, recorded, duplicates, exceptions, restored,
	           passed_on_retry AS healed -- the JSON name of the field
	    FROM daybook.receipts
	    WHERE (business_date, pass_number, batch) = ($1, $2, $4)
	), planned AS (
	    SELECT NOT isempty(restores) AS restoring
	    FROM daybook.batches
	    WHERE (business_date, pass_number, batch) = ($1, $2, $4)
	)
	SELECT token,
	       (SELECT to_jsonb(receipt) FROM receipt) AS receipt,
	       (SELECT restoring FROM planned) AS restoring,
	       (` + selectProcessedRowType + `) AS row_type
	FROM daybook.passes
	WHERE (business_date, pass_number) = ($1, $2) AND daybook.has_pass_token($1, $2, $3)`

// ReadBatch reads a batch's rows and the current flags into b. If the batch has been written already, it returns the
// receipt and reads no rows.
func (db *DB) ReadBatch(ctx context.Context, batchID model.Batch, b *Batch) (*model.Receipt, error) {
	rules, err := db.ListFlags(ctx)
	if err != nil {
		return nil, err
	}
	b.reset(batchID, rules)

	results, err := queryRows[batchState](ctx, db.pool, selectBatchState, batchID.Date, batchID.PassNumber,
		batchID.Token, batchID.Number)
	switch {
	case err != nil:
		return nil, err
	case len(results) == 0 || results[0].Receipt == nil && results[0].Restoring == nil:
		return nil, wrapSentinel(ErrStale,
			`pass %d of %s is no longer running; run "starter status %[2]s" to see the day's state`,
			batchID.PassNumber, batchID.Date)
	case results[0].Receipt != nil:
		return results[0].Receipt, nil
	}
	// Even if the workflow had no token, these rows may be written only to the pass that they were read from.
	b.Token, b.rowType = &results[0].Token, results[0].RowType

	err = db.readRows(ctx, b, `
		SELECT `+rowColumns+`
		FROM daybook.read_batch($1, $2, $4, $5)
		WHERE daybook.has_pass_token($1, $2, $3)`, b.Date, b.PassNumber, b.Token, b.Number, maxRowBytes)
	if err == nil && *results[0].Restoring {
		err = db.readFingerprints(ctx, b)
	}
	return nil, err
}

// readFingerprints sets restoreFingerprint on each row that restores a missing statement.
func (db *DB) readFingerprints(ctx context.Context, b *Batch) error {
	restores, err := queryRows[struct {
		Seq         int64
		Fingerprint []byte
	}](ctx, db.pool, `
		SELECT f.seq, f.fingerprint
		FROM daybook.batches, daybook.list_fingerprints(business_date, restores) AS f
		WHERE (business_date, pass_number, batch) = ($1, $2, $3)`, b.Date, b.PassNumber, b.Number)
	for _, restore := range restores {
		if row := b.findRow(restore.Seq); row != nil {
			row.restoreFingerprint = restore.Fingerprint
		}
	}
	return err
}

// readRows reads the result of a query that selects [rowColumns] into b.
func (db *DB) readRows(ctx context.Context, b *Batch, sql string, args ...any) error {
	p := newPipeline()
	// Once the pool has statistics, the planner overestimates the query's cost and would JIT-compile it every time.
	p.Queue(`
		SELECT set_config(name, 'off', true)
		FROM unnest('{jit, enable_seqscan, enable_bitmapscan}'::text[]) AS name`)
	p.Queue(sql, args...).Query(b.scanRows)
	if err := db.pool.sendPipeline(ctx, p); err != nil {
		return err
	}
	// The index returns the rows in order, but the choice among rows with the same ID must not depend on a query plan.
	slices.SortFunc(b.Rows, func(x, y Row) int { return cmp.Compare(x.Seq, y.Seq) })
	for i := range b.Flags {
		b.Flags[i].States = make([]FlagState, len(b.Rows))
	}
	return nil
}

// FindProbeRow returns the pool row of one recorded statement of date or, if it has none, of the most recent day. It
// returns no rows if there is none. A worker processes it to check that its Processor succeeds on a known valid row.
func (db *DB) FindProbeRow(ctx context.Context, date statement.Date) ([]Row, error) {
	results, err := queryRows[struct {
		Date statement.Date
		Seq  int64
	}](ctx, db.pool, `
		WITH unpruned AS NOT MATERIALIZED (
		    SELECT business_date AS date, pass_number, batch, lower(recorded_seqs) AS seq
		    FROM daybook.receipts AS r
		    WHERE (SELECT true
		           FROM daybook.pool AS p
		           WHERE (p.business_date, p.seq) = (r.business_date, lower(r.recorded_seqs))
		             AND invalid IS DISTINCT FROM daybook.get_erased_text())
		)
		SELECT date, seq
		FROM (
		    (SELECT * FROM unpruned WHERE date = $1 ORDER BY pass_number DESC NULLS LAST, batch DESC LIMIT 1)
		    UNION ALL
		    (SELECT * FROM unpruned ORDER BY date DESC, pass_number DESC NULLS LAST, batch DESC LIMIT 1)
		) AS candidates
		ORDER BY date = $1 DESC
		LIMIT 1`, date)
	if len(results) == 0 {
		return nil, err
	}
	b := Batch{Date: results[0].Date}
	err = runQuery(ctx, db.pool, b.scanRows, `
		SELECT `+rowColumns+`
		FROM daybook.pool
		WHERE (business_date, seq) = ($1, $2)`, b.Date, results[0].Seq)
	return b.Rows, err
}

// rowColumns are the columns that [Batch.scanRows] reads.
const rowColumns = `
	seq, id, account, currency, region, nullif(details, 'null') AS details, invalid, opening, credits, debits, closing`

// scanRows appends a query's rows to b.Rows. For speed it decodes the raw values itself. pgx has requested the numbers
// in binary format, and everything else as text.
func (b *Batch) scanRows(rows pgx.Rows) error {
	fields := rows.FieldDescriptions()
	findColumn := func(name string) int {
		return slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == name })
	}
	seq, id := findColumn("seq"), findColumn("id")
	account, currency, region := findColumn("account"), findColumn("currency"), findColumn("region")
	opening, closing := findColumn("opening"), findColumn("closing")
	credits, debits := findColumn("credits"), findColumn("debits")
	details, invalid := findColumn("details"), findColumn("invalid")

	var amounts amountTexts
	for rows.Next() {
		values := rows.RawValues()
		b.Rows = append(b.Rows, Row{Seq: int64(binary.BigEndian.Uint64(values[seq])), Invalid: string(values[invalid])})
		row := &b.Rows[len(b.Rows)-1]
		s := &row.Statement
		s.ID, s.Date, s.Details = string(values[id]), b.Date, bytes.Clone(values[details])
		s.Account, s.Currency, s.Region = string(values[account]), string(values[currency]), string(values[region])
		s.Opening = row.decodeAmount("opening", values[opening], &amounts.opening)
		s.Credits = row.decodeAmount("credits", values[credits], &amounts.credits)
		s.Debits = row.decodeAmount("debits", values[debits], &amounts.debits)
		s.Closing = row.decodeAmount("closing", values[closing], &amounts.closing)
		row.inputDigest = b.digester.digestInput(s, &amounts, row.Invalid)
	}
	return rows.Err()
}

// decodeAmount decodes a column's numeric, and writes its shortest decimal form to text. If the number is not a valid
// amount, the row becomes invalid. The reason is part of the row's input digest, so its wording must not change.
func (r *Row) decodeAmount(column string, numeric []byte, text *[]byte) statement.Amount {
	*text = pgwire.AppendNumeric((*text)[:0], numeric)
	if len(*text) == 0 {
		return statement.Amount{}
	}
	amount, err := statement.ParseAmount(string(*text))
	switch {
	case err == nil || r.Invalid != "":
	case string(*text) == pgwire.NotANumber:
		r.Invalid = column + ": NaN, infinity or a number with too many digits is not an amount"
	default:
		r.Invalid = column + ": " + err.Error()
	}
	return amount
}

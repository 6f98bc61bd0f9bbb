package db

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/statement"
)

// SendRows encodes a batch as WriteBatch does, and makes PostgreSQL decode it.
func (db *DB) SendRows(ctx context.Context, b *Batch) error {
	b.encodeRows()
	return db.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		b.rowType.registerCodec(conn.Conn().TypeMap())
		_, err := conn.Exec(ctx, `
			SELECT count(opening), count(credits), count(debits), count(closing)
			FROM unnest($1::daybook.processed_row[])`, b.encodedArray)
		return err
	})
}

// SendRowsAsArrays is SendRows with the fastest known pgx encoding: an array for each column, with amounts as text.
// pgx's composite and numeric codecs take twice as long.
func (db *DB) SendRowsAsArrays(ctx context.Context, b *Batch) error {
	b.sortByID()
	n := len(b.Rows)
	seqs, leads, queryFirst, retryable := make([]int64, n), make([]bool, n), make([]bool, n), make([]bool, n)
	texts := func() []string { return make([]string, n) }
	ids, accounts, currencies, regions, reasons := texts(), texts(), texts(), texts(), texts()
	openings, credits, debits, closings := texts(), texts(), texts(), texts()
	details, inputs, stored := make([][]byte, n), make([][]byte, n), make([][]byte, n)
	digests := make([]digest, n)

	var o record
	b.fingerprints = b.fingerprints[:0]
	for i, key := range b.byID {
		row := &b.Rows[key.rowIndex]
		b.fillRecord(&o, row)
		digests[i] = o.rowDigest
		seqs[i], leads[i], queryFirst[i], retryable[i] = row.Seq, row.isFirstForID(), row.QueryFirst, row.Retryable
		ids[i], accounts[i], currencies[i], regions[i], reasons[i] = o.ID, o.Account, o.Currency, o.Region, o.reason
		openings[i], credits[i] = string(o.amounts.opening), string(o.amounts.credits)
		debits[i], closings[i] = string(o.amounts.debits), string(o.amounts.closing)
		details[i], inputs[i], stored[i] = o.Details, row.inputDigest[:], digests[i][:]
	}
	_, err := db.pool.Exec(ctx, `
		SELECT count(opening::numeric), count(credits::numeric), count(debits::numeric), count(closing::numeric)
		FROM (
		    SELECT unnest($1::bigint[]), unnest($2::boolean[]), unnest($3::boolean[]), unnest($4::boolean[]),
		           unnest($5::text[]), unnest($6::text[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
		           unnest($10::text[]) AS opening, unnest($11::text[]) AS credits, unnest($12::text[]) AS debits,
		           unnest($13::text[]) AS closing, unnest($14::jsonb[]), unnest($15::bytea[]), unnest($16::bytea[])
		) AS rows`, seqs, leads, queryFirst, retryable, ids, accounts, currencies, regions, reasons,
		openings, credits, debits, closings, details, inputs, stored)
	return err
}

// ImportBatch inserts a batch's rows into the pool again.
func (db *DB) ImportBatch(ctx context.Context, b *Batch) error {
	return db.ImportRows(ctx, func(add AddRowFunc) (err error) {
		for i := 0; i < len(b.Rows) && err == nil; i++ {
			err = add(&b.Rows[i].Statement, "")
		}
		return err
	})
}

// ImportBatchWithCopyFrom is ImportBatch with pgx's CopyFrom.
func (db *DB) ImportBatchWithCopyFrom(ctx context.Context, b *Batch) error {
	rows := pgx.CopyFromSlice(len(b.Rows), func(i int) ([]any, error) {
		s := &b.Rows[i].Statement
		values := []any{s.ID, s.Date.Time(), s.Account, s.Currency, s.Region}
		for _, amount := range []statement.Amount{s.Opening, s.Credits, s.Debits, s.Closing} {
			var numeric pgtype.Numeric
			if err := numeric.Scan(amount.Format(s.Currency)); err != nil {
				return nil, err
			}
			values = append(values, numeric)
		}
		return append(values, []byte(s.Details), nil), nil
	})
	_, err := db.pool.CopyFrom(ctx, pgx.Identifier{"daybook", "pool"}, PoolColumns, rows)
	return err
}

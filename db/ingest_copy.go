package db

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/statement"
)

// copyTarget is a table that incoming rows are copied into, with its columns and their encoders.
type copyTarget struct {
	table    string
	columns  []string
	encoders []columnEncoder
}

var poolTarget = copyTarget{table: "daybook.pool", columns: PoolColumns, encoders: getColumnEncoders(PoolColumns)}

// runCopyTransaction calls copyRows in a transaction, and then sends the statements queued in final together with the
// COMMIT. Only those statements may acquire a lock that a run needs, because a client can freeze at any point before
// them.
func (db *DB) runCopyTransaction(ctx context.Context, final *pgx.Batch, copyRows func(conn) error) error {
	conn, err := db.pool.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // this closes a connection that is still in a transaction, which rolls it back
	if _, err := conn.Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED;`+disableAllTimeouts+declareVersion); err != nil {
		return err
	}
	if err := copyRows(conn); err != nil {
		return err
	}
	final.Queue(`COMMIT`)
	return translateError(conn.sendPipeline(ctx, final))
}

// copyRows streams feed's rows into a table with one COPY.
func (c conn) copyRows(ctx context.Context, target copyTarget, feed func(add AddRowFunc) error) error {
	reader, writer := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		_, err := c.Conn.Conn().PgConn().CopyFrom(ctx, reader,
			`COPY `+target.table+` (`+strings.Join(target.columns, ", ")+`) FROM STDIN (FORMAT binary)`)
		reader.CloseWithError(err)
		copied <- err
	}()
	err := encodeCopy(writer, target.encoders, feed)
	writer.CloseWithError(err)
	if copyErr := <-copied; err == nil || errors.Is(err, io.ErrClosedPipe) {
		return copyErr
	}
	return err
}

// encodeCopy writes feed's rows to out in COPY's binary format.
func encodeCopy(out io.Writer, encoders []columnEncoder, feed func(add AddRowFunc) error) error {
	const flushSize = 256 << 10
	var w pgwire.Buffer
	flush := func() error {
		_, err := out.Write(w)
		w = w[:0]
		return err
	}
	var row record
	w.BeginCopy()
	err := feed(func(s *statement.Statement, invalid string) error {
		row.Statement, row.reason = s, invalid
		row.decimals, _ = currency.GetDecimals(s.Currency) // an unknown currency is rejected when its day runs
		row.amounts.formatAmounts(s)
		w.BeginCopyRow(len(encoders))
		for _, write := range encoders {
			write(&w, &row)
		}
		if len(w) < flushSize {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	w.EndCopy()
	return flush()
}

package db

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/statement"
)

// AddRowFunc adds one row to the pool. invalid is the reason why the row is invalid if the caller knows one, or "".
type AddRowFunc = func(s *statement.Statement, invalid string) error

// PoolColumns are the columns of daybook.pool that a feeder or a source may fill.
var PoolColumns = []string{
	"id", "business_date", "account", "currency", "region",
	"opening", "credits", "debits", "closing", "details", "invalid",
}

// ImportRows adds to the pool all the rows that feed passes to add, or none if feed fails. As with a feeder's rows, no
// origin is stored.
func (db *DB) ImportRows(ctx context.Context, feed func(add AddRowFunc) error) error {
	return db.runCopyTransaction(ctx, new(pgx.Batch), func(c conn) error { return c.copyRows(ctx, poolTarget, feed) })
}

// Origin identifies the file or the source that rows came from.
type Origin struct {
	Name   string
	SHA256 []byte
}

// FileReader passes a file's rows to add, and then returns the file's origin and the dates of its rows.
type FileReader func(add AddRowFunc) (Origin, []statement.Date, error)

// ImportFiles imports files atomically, and stores the origin of each row.
func (db *DB) ImportFiles(ctx context.Context, actor string, files []FileReader) error {
	return db.runCopyTransaction(ctx, new(pgx.Batch), func(c conn) error {
		var lastSeq *int64 // the highest seq of the preceding files
		for _, file := range files {
			var origin Origin
			var days []statement.Date
			err := c.copyRows(ctx, poolTarget, func(add AddRowFunc) (err error) {
				origin, days, err = file(add)
				return err
			})
			if err == nil {
				err = c.QueryRow(ctx, `SELECT daybook.record_file_origin($1, $2, $3, $4, $5)`,
					days, lastSeq, sanitizeText(origin.Name), origin.SHA256, sanitizeText(actor)).Scan(&lastSeq)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// SanitizeStatement removes from s any value that the pool's columns would reject, because one such value would fail
// the entire COPY. It returns the reason why the row is invalid, or "".
//
// The reason is part of the row's input digest. Rewording one would turn an equal resend into a different row.
func SanitizeStatement(s *statement.Statement) (invalid string) {
	invalid = s.Rejection()
	for _, text := range [...]*string{&s.ID, &s.Account, &s.Currency, &s.Region} {
		if strings.IndexByte(*text, 0) >= 0 || !utf8.ValidString(*text) {
			*text, invalid = sanitizeText(*text), "its text holds a NUL byte or is not UTF-8"
		}
	}
	if err := details.Check(s.Details); err != nil {
		s.Details, invalid = nil, err.Error()
	}
	return sanitizeText(invalid)
}

package db

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// OpenReconciliation creates a restatement whose input will be the source's rows, and returns its number and token.
func (db *DB) OpenReconciliation(ctx context.Context, filter StatementFilter, actor string) (model.Restatement, error) {
	return queryRow[model.Restatement](ctx, db.pool,
		`SELECT number, token FROM daybook.open_reconciliation($1, $2, nullif($3, ''), $4)`,
		filter.From, filter.To, filter.Account, actor)
}

// ListingProgress is the progress of a reconciliation's listings.
type ListingProgress struct {
	// Through is the last listed day, or the day before the range if none is listed.
	Through statement.Date
	// Batches is the number of batches in the listed days.
	Batches int
}

// GetListingProgress returns the progress of a reconciliation's listings. It fails if the reconciliation has been
// discarded.
func (db *DB) GetListingProgress(ctx context.Context, r model.Restatement) (ListingProgress, error) {
	progress, err := queryRows[ListingProgress](ctx, db.pool, `
		SELECT split_through AS through, daybook.count_batches(number) AS batches
		FROM daybook.restatements
		WHERE (number, token) = ($1, $2) AND discarded_at IS NULL`, r.Number, r.Token)
	switch {
	case err != nil:
		return ListingProgress{}, err
	case len(progress) == 0:
		return ListingProgress{}, newDiscardedError(r.Number)
	}
	return progress[0], nil
}

// InsertSourceRows stores the rows from list as a reconciliation's listing of a day, and splits them into batches. A
// row that is the unchanged input of a statement is only counted. It stores nothing if list fails, or if another
// attempt has listed the day.
func (db *DB) InsertSourceRows(ctx context.Context, d model.ReconciledDay, source Origin, list Lister) error {
	matcher, err := db.loadInputMatcher(ctx, d.Date)
	if err != nil {
		return err
	}
	encodeNumber := func(w *pgwire.Buffer, _ *record) { w.WriteInt4(int32(d.Number)) }
	sourceRows := copyTarget{
		table:    "daybook.source_rows",
		columns:  slices.Concat(poolTarget.columns, []string{"restatement"}),
		encoders: slices.Concat(poolTarget.encoders, []columnEncoder{encodeNumber}),
	}
	final := new(pgx.Batch)
	return db.runCopyTransaction(ctx, final, func(c conn) error {
		if _, err := c.Exec(ctx, `SELECT daybook.terminate_previous_source_copy($1)`, d.Number); err != nil {
			return err
		}
		err := c.copyRows(ctx, sourceRows, func(add AddRowFunc) error {
			_, err := list(func(s *statement.Statement, invalid string) error {
				if invalid == "" && matcher.matchRow(s) {
					return nil
				}
				return add(s, invalid)
			})
			return err
		})
		final.Queue(`SELECT daybook.finish_source_copy($1, $2, $3, $4, $5, $6, $7)`,
			d.Number, d.Token, d.Date, source.Name, source.SHA256,
			matcher.collectMatchedSeqs(), matcher.hasUnmatchedStatement())
		return err
	})
}

// RecordSourceRowsError stores the latest error of a reconciliation's listing, which "starter restate show" prints.
func (db *DB) RecordSourceRowsError(ctx context.Context, d model.ReconciledDay, text string) error {
	return db.exec(ctx, `SELECT daybook.record_source_copy_error($1, $2, $3, $4)`,
		d.Number, d.Token, d.Date, sanitizeText(text))
}

// FinishReconciliation completes a reconciliation's result after all its batches are done. It calls [DB.WaitForRuns]
// before each step.
func (db *DB) FinishReconciliation(ctx context.Context, r model.Restatement) error {
	dates, err := queryValue[[]statement.Date](ctx, db.pool,
		`ARRAY(SELECT DISTINCT business_date FROM daybook.restatement_batches WHERE restatement = $1)`, r.Number)
	if err != nil {
		return err
	}
	for _, date := range dates {
		err := db.execAfterRuns(ctx, `SELECT daybook.reject_possibly_missing_rows($1, $2, $3)`, r.Number, r.Token, date)
		if err != nil {
			return err
		}
	}
	return db.execAfterRuns(ctx, `SELECT daybook.finish_reconciliation($1, $2)`, r.Number, r.Token)
}

// AbandonReconciliation discards a reconciliation, unless it has been finished.
func (db *DB) AbandonReconciliation(ctx context.Context, r model.Restatement) error {
	return db.execWithRetry(ctx, `SELECT daybook.abort_reconciliation($1, $2)`, r.Number, r.Token)
}

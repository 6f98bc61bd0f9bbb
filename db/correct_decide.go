package db

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// parallelCorrections is the number of concurrent transactions of [DB.DecideMatchingExceptions] and
// [DB.ApplyRestatement]. Each handles a separate shard of the IDs.
const parallelCorrections = 3

// decisionPart is the exceptions that one transaction closes while it holds their day's lock.
type decisionPart struct {
	Date statement.Date
	Rows []int64
}

func (db *DB) splitDecision(ctx context.Context, rows []int64) ([]decisionPart, error) {
	return queryRows[decisionPart](ctx, db.pool,
		`SELECT business_date AS date, seqs AS rows FROM daybook.split_decision($1)`, rows)
}

// DecideExceptions closes the exceptions of the pool rows in rows, in that order, and returns the number completed. It
// stops with an error at one that cannot be closed with the decision's resolution. One that already has that resolution
// counts as completed, so an interrupted call can be retried.
func (db *DB) DecideExceptions(ctx context.Context, d model.Decision, rows ...int64) (doneCount int, err error) {
	unknown, err := queryValue[*int64](ctx, db.pool, `
		SELECT seq
		FROM unnest($1::bigint[]) WITH ORDINALITY AS given (seq, n)
		WHERE NOT EXISTS (SELECT FROM daybook.exceptions AS e WHERE e.seq = given.seq)
		ORDER BY n
		LIMIT 1`, rows)
	if err != nil {
		return 0, err
	}
	if unknown != nil {
		return 0, newNoExceptionError(*unknown)
	}
	parts, err := db.splitDecision(ctx, rows)
	if err != nil {
		return 0, err
	}
	for _, part := range parts {
		dayFilter := ExceptionFilter{Date: part.Date}
		if _, err := db.resolveExceptions(ctx, d, dayFilter, part.Rows, decisionOptions{isExplicit: true}); err != nil {
			return doneCount, err
		}
		doneCount += len(part.Rows)
	}
	return doneCount, nil
}

// DecideMatchingExceptions closes a day's open exceptions that match filter and accept the decision's resolution, and
// returns their count. Exceptions with the same ID are closed in the order of their last submission, so the latest
// replacement wins. A withdrawn conflict replaces nothing.
func (db *DB) DecideMatchingExceptions(ctx context.Context, d model.Decision, filter ExceptionFilter) (int64, error) {
	var closed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for shard := range parallelCorrections {
		group.Go(func() error { return db.decideShard(ctx, d, filter, shard, &closed) })
	}
	err := group.Wait()
	return closed.Load(), err
}

func (db *DB) decideShard(
	ctx context.Context,
	d model.Decision,
	filter ExceptionFilter,
	shard int,
	closed *atomic.Int64,
) error {
	// Read lastPass first, so that a pass that finishes between the two queries is detected.
	lastPass, err := queryValue[int](ctx, db.pool, `daybook.get_last_finished_pass($1)`, filter.Date)
	if err != nil {
		return err
	}
	// Sorting by ID confines each transaction to a few pages of the ID indexes.
	selected, err := queryValue[[]int64](ctx, db.pool, `
		SELECT array_agg(seq ORDER BY id COLLATE "C", last_sent)
		FROM daybook.filter_open_exceptions($1, nullif($2, ''), $3, $4)
		WHERE abs(hashtext(id) % $5) = $6`,
		filter.Date, filter.Kind, filter.OnlyDiffers, d.Resolution, parallelCorrections, shard)
	if err != nil {
		return err
	}
	parts, err := db.splitDecision(ctx, selected)
	if err != nil {
		return err
	}
	for _, part := range parts {
		if err := db.WaitForRuns(ctx); err != nil {
			return err
		}
		closedCount, err := db.resolveExceptions(ctx, d, filter, part.Rows, decisionOptions{afterPass: lastPass})
		if err != nil {
			return err
		}
		closed.Add(closedCount)
	}
	return nil
}

// decisionOptions describes how the rows of a decision were selected.
type decisionOptions struct {
	// isExplicit is true if the operator listed the rows individually.
	isExplicit bool
	// afterPass is the day's last finished pass at the time of a bulk selection.
	afterPass int
}

// resolveExceptions closes exceptions of one day in one transaction, and returns their count. A row that cannot be
// closed is an error if options.isExplicit is set, and is skipped otherwise.
func (db *DB) resolveExceptions(
	ctx context.Context, d model.Decision, filter ExceptionFilter, rows []int64, options decisionOptions,
) (int64, error) {
	return queryValueWithRetry[int64](ctx, db, `daybook.resolve_exceptions($1, $2, $3, $4, $5, $6, $7, $8)`,
		filter.Date, rows, options.isExplicit, d.Resolution, filter.OnlyDiffers, d.Author.Actor, d.Author.Reason,
		options.afterPass)
}

// ListConflictsWithClosedDays returns the rows of a day's open conflicts whose stored statement is in a closed day.
func (db *DB) ListConflictsWithClosedDays(ctx context.Context, date statement.Date) ([]int64, error) {
	return queryValue[[]int64](ctx, db.pool, `
		ARRAY(
		    SELECT seq
		    FROM daybook.list_open_conflicts($1) AS conflict
		    WHERE daybook.closed_through() IS NOT NULL -- skips every look-up while no day is closed
		      AND (SELECT business_date FROM daybook.statements WHERE id = conflict.id)
		          <= (SELECT daybook.closed_through())
		    ORDER BY seq
		)`, date)
}

// ListWithdrawnConflicts returns the rows of a day's open conflicts that their sender has since retracted.
// [DB.DecideMatchingExceptions] does not use them as replacements.
func (db *DB) ListWithdrawnConflicts(ctx context.Context, date statement.Date) ([]int64, error) {
	return queryValue[[]int64](ctx, db.pool, `daybook.list_seqs(daybook.get_withdrawn_conflict_seqs($1))`, date)
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// compareCount returns an error unless actual equals expected. label names the counted items.
func compareCount(label string, actual, expected int64) error {
	if actual != expected {
		return fmt.Errorf("count of %s is %d, expected %d", label, actual, expected)
	}
	return nil
}

// expectCount returns a step that fails unless the scalar result of query equals expected.
func (b *bench) expectCount(label string, expected int, query string, args ...any) step {
	return func(ctx context.Context) error {
		var actual int64
		if err := b.SQL.QueryRow(ctx, query, args...).Scan(&actual); err != nil {
			return fmt.Errorf("counting %s: %w", label, err)
		}
		return compareCount(label, actual, int64(expected))
	}
}

// expectDayCount returns a step that fails unless the row count in column equals expected for date.
func (b *bench) expectDayCount(date statement.Date, column string, expected int) step {
	return b.expectCount(column+" rows", expected, `SELECT `+column+` FROM daybook.get_day($1)`, date)
}

// condition is a predicate that waitFor polls. An error aborts the wait.
type condition = func(context.Context) (bool, error)

// newQueryCondition returns a condition that is met when query returns true.
func (b *bench) newQueryCondition(query string, args ...any) condition {
	return func(ctx context.Context) (isMet bool, err error) {
		err = b.SQL.QueryRow(ctx, query, args...).Scan(&isMet)
		return isMet, err
	}
}

// waitTimeout bounds the wait for a condition that is never met. It is much longer than any run.
const waitTimeout = time.Hour

// waitFor polls isMet until it returns true or an error. description completes the error prefix "waiting for".
func waitFor(ctx context.Context, description string, isMet condition) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	var conditionErr error
	waitErr := testdeploy.WaitUntil(ctx, func() (done bool) {
		done, conditionErr = isMet(ctx)
		return done || conditionErr != nil
	})
	if err := cmp.Or(conditionErr, waitErr); err != nil {
		return fmt.Errorf("waiting for %s: %w", description, err)
	}
	return nil
}

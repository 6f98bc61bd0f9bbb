package closing

import (
	"context"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/statement"
)

// ReopenResult is the result of [ReopenDays].
type ReopenResult struct {
	// ClosedThrough is the current closing date, or nil if no day is closed.
	ClosedThrough *statement.Date `json:"closed_through"`
	// AlreadyOpen is true if the day was not closed, in which case nothing changed.
	AlreadyOpen bool `json:"already_open"`
	// HeldDays are the open days with rows that arrived while they were closed. A rerun records those rows.
	HeldDays []statement.Date `json:"held_days"`
}

// ReopenDays moves the closing date back to the day before first.
func ReopenDays(
	ctx context.Context,
	d operations.Deployment,
	first statement.Date,
	author model.Author,
) (result ReopenResult, err error) {
	if err := operations.RequireReason(author); err != nil {
		return result, err
	}
	defer d.ReportLockWaits(ctx)()
	reopening, err := d.DB.ReopenDays(ctx, first, author)
	if err != nil {
		return result, err
	}
	if result.AlreadyOpen = reopening.Number == 0; result.AlreadyOpen {
		closings, err := d.DB.ListClosings(ctx)
		if err != nil {
			return result, err
		}
		reopening = check.FindLatestClosing(closings)
	}
	// Repeating the command resends the notice, in case the first attempt failed.
	if !result.AlreadyOpen || reopening.Seal == "" && reopening.ClosedThrough == first.AddDays(-1) {
		text := alarm.FormatText(first, `and every day after it have been reopened. To see why, run "starter audit"`)
		sendNotice(ctx, d, reopening, alarm.Alarm{Kind: alarm.Reopened, Date: first, Text: text})
	}
	result.ClosedThrough = toOptionalDate(reopening.ClosedThrough)
	result.HeldDays, err = d.DB.ListDaysWithHeldRows(ctx, first)
	return result, err
}

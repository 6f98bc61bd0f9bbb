package correct

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// The valid values of an exception filter.
var (
	// ExceptionKinds are the kinds of exception.
	ExceptionKinds = []string{"conflict", "invalid", "exists", "closed"}
	// StatementFields are the fields in which two statements with the same ID can differ.
	StatementFields = []string{
		"business_date", "account", "currency", "region", "opening", "credits", "debits", "closing", "details",
	}
)

// DecideRows closes the exceptions of the given pool rows in order, and returns the updated exceptions.
func DecideRows(
	ctx context.Context,
	d operations.Deployment,
	decision model.Decision,
	rows []int64,
) ([]db.Exception, error) {
	if err := operations.RequireReason(decision.Author); err != nil {
		return nil, err
	}
	if closedCount, err := d.DB.DecideExceptions(ctx, decision, rows...); err != nil {
		if closedCount > 0 {
			d.Reportf("Closed the %s before row %d. That row and those after it were not closed.",
				operations.FormatCount(closedCount, "exception"), rows[closedCount])
		}
		return nil, err
	}
	operations.RequestContinuityCheck(ctx, d)
	return d.DB.ListExceptionsByRow(ctx, rows)
}

// DecideDayInput is a decision that applies to every open exception of one day that matches ExceptionFilter.
type DecideDayInput struct {
	model.Decision
	ExceptionFilter db.ExceptionFilter
	// DryRun only counts the exceptions, and needs no reason.
	DryRun bool
}

// Validate checks the reason, and the date, kind and field names of ExceptionFilter.
func (in DecideDayInput) Validate() error {
	if err := operations.RequireReason(in.Author); err != nil && !in.DryRun {
		return err
	}
	if in.ExceptionFilter.Date.IsZero() {
		return operations.InputErrorf("--date is empty; expected the date of the exceptions to close, as YYYY-MM-DD")
	}
	if kind := in.ExceptionFilter.Kind; kind != "" && !slices.Contains(ExceptionKinds, kind) {
		return operations.InputErrorf(
			"invalid --kind %.40q: expected one of %s",
			kind,
			strings.Join(ExceptionKinds, ", "),
		)
	}
	for _, field := range in.ExceptionFilter.OnlyDiffers {
		if !slices.Contains(StatementFields, field) {
			return operations.InputErrorf("--only-differs: there is no field %.40q; expected any of %s",
				field, strings.Join(StatementFields, ", "))
		}
	}
	return nil
}

// includeClosingField adds "closing" to filter.OnlyDiffers if that has another amount, because the closing balance is
// computed from those amounts.
func includeClosingField(filter db.ExceptionFilter) db.ExceptionFilter {
	isAmount := func(field string) bool { return field == "opening" || field == "credits" || field == "debits" }
	if slices.ContainsFunc(filter.OnlyDiffers, isAmount) {
		filter.OnlyDiffers = slices.Concat(filter.OnlyDiffers, []string{"closing"})
	}
	return filter
}

// DecideDayResult is the result of [DecideDay].
type DecideDayResult struct {
	Date       statement.Date   `json:"date"`
	Resolution model.Resolution `json:"resolution"`
	DryRun     bool             `json:"dry_run"`
	// Closed is the number of exceptions closed, or that a dry run would close. Open is the number that remain open.
	Closed int64 `json:"closed"`
	Open   int64 `json:"open"`
	// Groups summarise what a dry run would close.
	Groups []db.ExceptionGroup `json:"groups,omitzero"`
}

// DecideDay closes the selected exceptions, and skips those that the resolution does not apply to.
func DecideDay(ctx context.Context, d operations.Deployment, in DecideDayInput) (result DecideDayResult, err error) {
	if err := in.Validate(); err != nil {
		return result, err
	}
	filter := includeClosingField(in.ExceptionFilter)
	result = DecideDayResult{Date: filter.Date, Resolution: in.Resolution, DryRun: in.DryRun}
	if err := checkReplaceAllowed(ctx, d, in); err != nil {
		return result, err
	}
	if in.DryRun {
		result.Groups, err = d.DB.ListExceptionGroups(ctx, filter, string(in.Resolution))
	} else {
		operations.ReportActiveRun(ctx, d)
		if result.Closed, err = d.DB.DecideMatchingExceptions(
			ctx,
			in.Decision,
			filter,
		); err != nil &&
			result.Closed > 0 {
			d.Reportf("Closed at least %s before the error. Repeat the command to close the rest.",
				operations.FormatCount(result.Closed, "exception"))
		}
		operations.RequestContinuityCheck(ctx, d)
	}
	if err != nil {
		return result, err
	}

	if in.Resolution == model.Replaced {
		if err := errors.Join(
			reportWithdrawnConflicts(ctx, d, filter.Date),
			reportClosedDayConflicts(ctx, d, filter.Date),
		); err != nil {
			return result, err
		}
	}
	after, err := d.DB.GetDay(ctx, filter.Date)
	if err != nil {
		return result, err
	}
	result.Open = after.OpenExceptions
	for _, group := range result.Groups {
		result.Closed += group.Exceptions
		result.Open -= group.Exceptions
	}
	if after.Closed && after.Damaged > 0 && result.Open > 0 {
		d.Reportf("%s is closed, so the loss of a statement cannot be accepted until it is reopened.", filter.Date)
	}
	return result, nil
}

// checkReplaceAllowed returns an error for a replacement in a closed day. The database would skip every exception
// without an error.
func checkReplaceAllowed(ctx context.Context, d operations.Deployment, in DecideDayInput) error {
	if in.Resolution != model.Replaced {
		return nil
	}
	return d.DB.AssertNotClosed(ctx, in.ExceptionFilter.Date)
}

// reportClosedDayConflicts reports the conflicts that remain open because replacing them would change a closed day.
func reportClosedDayConflicts(ctx context.Context, d operations.Deployment, date statement.Date) error {
	rows, err := d.DB.ListConflictsWithClosedDays(ctx, date)
	if len(rows) > 0 {
		d.Reportf(`Refused: %s that would move a statement out of a closed day. Run "starter exceptions show %d" to `+
			`see the first. Close each with "keep", or have a controller reopen that day.`,
			operations.FormatCount(len(rows), "conflict"), rows[0])
	}
	return err
}

// reportWithdrawnConflicts reports the withdrawn or overruled conflicts, which a whole-day replacement skips.
func reportWithdrawnConflicts(ctx context.Context, d operations.Deployment, date statement.Date) error {
	rows, err := d.DB.ListWithdrawnConflicts(ctx, date)
	if len(rows) > 0 {
		d.Reportf(`Left out: %s that the sender has since withdrawn, or that an operator had already overruled. `+
			`Run "starter exceptions show %d" to see the first. Close each with "keep", or with "replace ROW" if it `+
			`is right after all.`, operations.FormatCount(len(rows), "conflict"), rows[0])
	}
	return err
}

// ExceptionDetail is one exception, compared with the stored statement.
type ExceptionDetail struct {
	db.Exception
	Fields []db.FieldComparison `json:"fields"`
	// Withdrawn is true for an open conflict that a whole-day replacement skips.
	Withdrawn bool `json:"withdrawn,omitempty"`
	// DayIsClosed is true if the exception's date is on or before the closing date.
	DayIsClosed bool `json:"day_is_closed,omitempty"`
}

// GetException returns the exception of a pool row.
func GetException(ctx context.Context, d operations.Deployment, row int64) (e ExceptionDetail, err error) {
	if e.Exception, e.Fields, err = d.DB.GetException(ctx, row); err != nil {
		return e, err
	}
	if e.DayIsClosed, err = d.DB.IsClosed(ctx, e.Date); err != nil || e.Kind != "conflict" || e.ClosedAt != nil {
		return e, err
	}
	withdrawn, err := d.DB.ListWithdrawnConflicts(ctx, e.Date)
	e.Withdrawn = slices.Contains(withdrawn, row)
	return e, err
}

package retention

import (
	"context"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// PruneInput selects the pool rows to prune.
type PruneInput struct {
	// OlderThanDays is the minimum number of days since a day ended.
	OlderThanDays int
	// Limit is the maximum number of rows to delete.
	Limit int64
	// Apply deletes the rows. If it is false, they are only counted.
	Apply  bool
	Author model.Author
}

// Validate checks the age and the limit.
func (in PruneInput) Validate() error {
	switch {
	case in.OlderThanDays < 1:
		return operations.InputErrorf("invalid --older-than of %d days: expected at least 1d", in.OlderThanDays)
	case in.Limit < 1:
		return operations.InputErrorf("invalid --limit %d: expected at least 1 row", in.Limit)
	}
	return nil
}

// PruneResult counts the rows that were removed or, unless Applied, would be.
type PruneResult struct {
	Applied bool                     `json:"applied"`
	Rows    int64                    `json:"rows"`
	Days    []operations.DayRowCount `json:"days"`
}

// PrunePool deletes old pool rows, oldest day first. It selects the days; the database determines, under each day's
// lock, which rows are safe to delete.
func PrunePool(ctx context.Context, d operations.Deployment, in PruneInput) (PruneResult, error) {
	result := PruneResult{Applied: in.Apply, Days: []operations.DayRowCount{}}
	if err := in.Validate(); err != nil {
		return result, err
	}
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return result, err
	}
	defer d.ReportLockWaits(ctx)()
	days, err := d.DB.ListDays(ctx, lastEnded.AddDays(-in.OlderThanDays))
	if err != nil {
		return result, err
	}
	for _, day := range slices.Backward(days) {
		if result.Rows == in.Limit || day.Pool == day.Pruned {
			continue
		}
		consumers, err := d.DB.ListLaggingConsumers(ctx, day.Date)
		if err != nil {
			return result, err
		}
		if len(consumers) > 0 {
			d.Reportf("%s is kept until it has been read by %s.", day.Date, strings.Join(consumers, ", "))
		}
		rows, err := d.DB.PruneDay(ctx, day.Date, in.Limit-result.Rows, in.Apply, in.Author)
		if err != nil {
			return result, err
		}
		if rows > 0 {
			result.Rows += rows
			result.Days = append(result.Days, operations.DayRowCount{Date: day.Date, Rows: rows})
		}
	}
	if result.Rows == in.Limit {
		d.Reportf("The limit of %s was reached, and there may be more; raise --limit, or prune again.",
			operations.FormatCount(in.Limit, "row"))
	}
	return result, nil
}

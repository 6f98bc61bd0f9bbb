package setup

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// reportShorterRetention reports what housekeeping will delete if after has a shorter retention period than before.
// [InstallDeployment] calls it before it stores the settings.
func reportShorterRetention(ctx context.Context, d operations.Deployment, before, after model.Settings) error {
	if after.PoolRetention.IsShorterThan(before.PoolRetention) {
		days, err := d.DB.ListDaysToPrune(ctx, after.PoolRetention)
		if err != nil {
			return err
		}
		var rows int64
		for _, due := range days {
			rows += due.Rows
		}
		d.Reportf("With --keep-pool %s, housekeeping will delete up to %s, of %s. A pruned day cannot be restated.",
			after.PoolRetention, operations.FormatCount(rows, "pool row"), operations.FormatCount(len(days), "day"))
	}
	if !after.StatementRetention.IsShorterThan(before.StatementRetention) {
		return nil
	}
	if err := reportExpirableDays(ctx, d, after.StatementRetention); err != nil {
		return err
	}
	d.Reportf("An expired ID can be used again, so a consumer's idempotency key is now (id, business_date, version).")
	return nil
}

func reportExpirableDays(ctx context.Context, d operations.Deployment, keep model.RetentionPeriod) error {
	due, err := d.DB.ListDaysToExpire(ctx, keep)
	if err != nil {
		return err
	}
	if len(due) == 0 {
		d.Reportf(
			"With --keep-statements %s, no day is old enough yet for housekeeping to delete its statements.",
			keep,
		)
		return nil
	}
	first, last := due[0], due[len(due)-1]
	statements, err := d.DB.CountRecordedStatements(ctx, first, last)
	if err != nil {
		return err
	}
	d.Reportf(
		`With --keep-statements %s, housekeeping will delete %s permanently: those of %s, from %s to %s, as far as `+
			`these are closed and consumers have read them. Run "starter housekeep --dry-run" to see which are.`,
		keep,
		operations.FormatCount(statements, "statement"),
		operations.FormatCount(len(due), "day"),
		first,
		last,
	)
	return nil
}

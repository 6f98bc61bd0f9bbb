package main

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ageDays is the number of days that the age scenario records: three years.
const ageDays = 1095

// benchmarkAge times the query that lists three years of days, each with an expected size. It compares three
// deployments that differ only in the exceptions of their last day.
func benchmarkAge(ctx context.Context, b *bench) (err error) {
	var variants []variant
	for _, lastDay := range []struct {
		name      string
		conflicts int
		replace   bool
	}{
		{name: "with no exceptions"},
		{name: "with conflicts on one day", conflicts: *statements / 20},
		{name: "with replacements on one day", conflicts: *statements / 100, replace: true},
	} {
		deployment, startErr := newBench(ctx, b.Stack, b.BinDir)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, deployment.Close()) }()
		v, prepareErr := deployment.newListDaysVariant(
			ctx,
			"listing the days, "+lastDay.name,
			lastDay.conflicts,
			lastDay.replace,
		)
		if prepareErr != nil {
			return prepareErr
		}
		variants = append(variants, v)
	}
	return b.compareVariants(ctx, variants...)
}

// newListDaysVariant records three years of days and returns the variant that lists them. conflicts is the number of
// conflicts on the last day. If replace is true, all of them are resolved by replacing the stored statements.
func (b *bench) newListDaysVariant(ctx context.Context, name string, conflicts int, replace bool) (variant, error) {
	last, err := b.recordYears(ctx, conflicts)
	if err != nil {
		return variant{}, err
	}
	open := conflicts
	if replace && conflicts > 0 {
		open = 0
		err := b.runStarter("exceptions", "replace", "--date", last.String(), "--reason", "a benchmark")(ctx)
		if err != nil {
			return variant{}, err
		}
	}

	var listed []model.Day
	run := func(ctx context.Context) (err error) {
		listed, err = b.DB.ListDays(ctx, last)
		return err
	}
	check := func(context.Context) error {
		if err := compareCount("days", int64(len(listed)), ageDays); err != nil {
			return err
		}
		return errors.Join(
			compareCount("expected statements that have not arrived", listed[0].Shortfall, 0),
			compareCount("open exceptions", listed[0].OpenExceptions, int64(open)),
		)
	}
	// The replacement requested a continuity check of all days, which must finish before the measurement starts.
	return variant{
		name:  name,
		rows:  ageDays,
		run:   run,
		check: check,
	}, chainSteps(
		b.waitForCheck,
		b.execSQL(`ANALYZE`),
	)(
		ctx,
	)
}

// recordYears records ageDays days in this process and returns the last date. All days are small except the second to
// last. The last day reuses IDs from that day, which creates conflicts that count toward its expected size.
func (b *bench) recordYears(ctx context.Context, conflicts int) (last statement.Date, err error) {
	const reuseIDs = `
		INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		SELECT id, $1, account, currency, opening, credits, debits
		FROM daybook.pool
		WHERE business_date = $1::date - 1
		LIMIT $2`
	buffer := new(db.Batch)
	for daysLeft := ageDays - 1; daysLeft >= 0; daysLeft-- {
		last = b.allocateDate()
		newCount, reusedCount := 100, 0
		switch daysLeft {
		case 1:
			newCount = *statements / 20
		case 0:
			reusedCount = conflicts
		}
		err := chainSteps(
			b.addStatements(last, newCount),
			b.execSQL(reuseIDs, last, reusedCount),
			b.execSQL(`SELECT daybook.expect($1, $2)`, last, newCount+reusedCount),
			func(ctx context.Context) error { return b.runPassInProcess(ctx, last, buffer) },
		)(ctx)
		if err != nil {
			return last, err
		}
	}
	return last, nil
}

// runPassInProcess plans a day, writes its batches and settles it, all in this process.
func (b *bench) runPassInProcess(ctx context.Context, date statement.Date, buffer *db.Batch) error {
	plan, err := b.DB.PlanPass(ctx, "bench", model.PassRequest{Date: date, RequestedAt: time.Now()})
	if err != nil {
		return err
	}
	for _, batch := range listBatches(date, plan) {
		if err := writeBatch(ctx, b.DB, batch, buffer); err != nil {
			return err
		}
	}
	_, err = b.DB.SettlePass(ctx, date, plan.PassID)
	return err
}

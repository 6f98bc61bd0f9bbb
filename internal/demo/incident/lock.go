package incident

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
)

// RunEarlyUnlock reproduces the incident in which a lock is released too early. Every region starts the day at midnight
// by its own clock, and each region's clock lags the previous region's by skew.
func (d Drill) RunEarlyUnlock(
	ctx context.Context,
	pool sample.Pool,
	regionCount int,
	skew time.Duration,
) ([]Observation, error) {
	if err := d.db().ImportRows(ctx, pool.AddRows); err != nil {
		return nil, err
	}
	old := &LockJob{
		SQL:         d.SQL,
		SourceTable: pgx.Identifier{"daybook", "pool"},
		TargetTable: pgx.Identifier{"old_design", "statements"},
		Concurrency: 4,
	}
	if err := runInEachRegion(regionCount, skew, func() error { return old.Run(ctx, pool.Date) }); err != nil {
		return nil, err
	}
	runDaybook := func() error { return d.runDay(ctx, model.StartInput{Date: pool.Date}) }
	if err := runInEachRegion(regionCount, skew, runDaybook); err != nil {
		return nil, err
	}

	const incident = "early lock release"
	dispatches := Observation{Incident: incident, Metric: "times the pool was dispatched", Expected: 1}
	duplicates := Observation{Incident: incident, Metric: "duplicate errors"}
	stored := Observation{Incident: incident, Metric: "statements stored", Expected: int64(pool.Statements)}
	dispatches.Old, duplicates.Old = old.DispatchCount.Load(), old.DuplicateErrors.Load()
	err := errors.Join(
		d.queryCount(ctx, &dispatches.Daybook, `SELECT count(*) FROM daybook.passes WHERE business_date = $1`,
			pool.Date),
		d.queryCount(ctx, &duplicates.Daybook, `
			SELECT duplicates + exceptions FROM daybook.days WHERE business_date = $1`, pool.Date),
		d.queryCount(ctx, &stored.Old, `SELECT count(*) FROM old_design.statements WHERE business_date = $1`,
			pool.Date),
		d.queryCount(ctx, &stored.Daybook, countStatementsSQL, pool.Date),
	)
	return []Observation{dispatches, duplicates, stored}, err
}

// runInEachRegion runs job once for each region, concurrently. The first region starts at the next whole second, which
// simulates midnight, and each of the others starts skew later than the one before.
func runInEachRegion(regionCount int, skew time.Duration, job func() error) error {
	midnight := time.Now().Truncate(time.Second).Add(time.Second)
	var group errgroup.Group
	for region := range regionCount {
		group.Go(func() error {
			time.Sleep(time.Until(midnight.Add(time.Duration(region) * skew)))
			return job()
		})
	}
	return group.Wait()
}

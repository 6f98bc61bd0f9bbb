package main

// The scenarios in this file measure a deployment that deletes rows at the same rate as it records them.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// The retention period in days, and the first timed day of each deployment. Each repetition uses the next day.
const retentionDays, earlyDay, lateDay = 30, 60, 150

// benchmarkRetention compares two deployments with 30-day retention that have run for 60 and 150 days, for both ID
// formats.
func benchmarkRetention(ctx context.Context, b *bench) error {
	if err := b.compareDeploymentAges(ctx, "date-first IDs", dateFirstID); err != nil {
		return err
	}
	return b.compareDeploymentAges(ctx, "random IDs", randomID)
}

func (b *bench) compareDeploymentAges(ctx context.Context, idLabel, idExpression string) (err error) {
	ledgers := []*ledger{
		{idExpression: idExpression, firstTimedDay: earlyDay},
		{idExpression: idExpression, firstTimedDay: lateDay},
	}
	for _, l := range ledgers {
		if l.bench, err = newBench(ctx, b.Stack, b.BinDir); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, l.Close()) }()
		if err := l.recordDaysWithExpiry(ctx); err != nil {
			return err
		}
		var megabytes int
		const size = `SELECT pg_database_size(current_database()) / 1000000`
		if err := l.SQL.QueryRow(ctx, size).Scan(&megabytes); err != nil {
			return err
		}
		fmt.Printf("With %s, the database has %d MB after day %d.\n\n", idLabel, megabytes, l.firstTimedDay)
	}
	constructors := []func(*ledger) variant{
		(*ledger).newRunVariant, (*ledger).newVerifyVariant, (*ledger).newExportDayVariant,
	}
	for _, newVariant := range constructors {
		var variants []variant
		for _, l := range ledgers {
			v := newVariant(l)
			v.name = fmt.Sprintf("%s, %s, day %d", idLabel, v.name, l.firstTimedDay)
			variants = append(variants, v)
		}
		if err := b.compareVariants(ctx, variants...); err != nil {
			return err
		}
	}
	return nil
}

// recordDaysWithExpiry runs the days up to firstTimedDay, and runs housekeeping after each.
func (l *ledger) recordDaysWithExpiry(ctx context.Context) error {
	// All benchmark dates are far in the past, so only the closing date prevents the last 30 days from expiring.
	if err := l.runStarter("setup", "--keep-statements", "30d")(ctx); err != nil {
		return err
	}
	for range l.firstTimedDay {
		if err := chainSteps(
			l.insertNextDay,
			l.settleDay(&l.today),
			l.waitForCheck,
			l.runHousekeeping,
		)(
			ctx,
		); err != nil {
			return err
		}
	}
	return nil
}

// runHousekeeping closes the day that is 30 days old and expires it on the workers. Each simulated day takes seconds,
// so an explicit VACUUM replaces autovacuum.
func (l *ledger) runHousekeeping(ctx context.Context) error {
	steps := []step{l.execSQL(`VACUUM ANALYZE`)}
	if l.datesUsed > retentionDays {
		steps = []step{
			l.runStarter("close", l.today.Date.AddDays(-retentionDays).String(), "--reason", "the benchmark"),
			l.runStarter("housekeep"),
			l.expectCount("statements", retentionDays*l.today.Statements, `SELECT count(*) FROM daybook.statements`),
			steps[0],
		}
	}
	return chainSteps(steps...)(ctx)
}

func (l *ledger) newRunVariant() variant {
	v := l.newDaybookVariant("a run", &l.today)
	v.prepare, v.check = l.insertNextDay, chainSteps(v.check, l.verifyContinuity, l.runHousekeeping)
	return v
}

// getRetainedDate returns the middle date of the retention period.
func (l *ledger) getRetainedDate() statement.Date { return l.today.Date.AddDays(-retentionDays / 2) }

func (l *ledger) newVerifyVariant() variant {
	return variant{
		name: "starter verify",
		rows: l.today.Statements,
		run:  l.runStarter("verify", l.getRetainedDate().String()),
	}
}

func (l *ledger) newExportDayVariant() variant {
	var result testdeploy.Result
	return variant{
		name: "starter export", rows: l.today.Statements,
		run: func(ctx context.Context) error {
			result = l.RunStarter(ctx, "export", "--json", l.getRetainedDate().String())
			return result.Err()
		},
		check: func(context.Context) error {
			return compareCount("statements", int64(strings.Count(result.Stdout, "\n")), int64(l.today.Statements))
		},
	}
}

// benchmarkCleanup times a day's run in isolation, concurrently with an expiry, and concurrently with an erasure. The
// expiry and the erasure each process a day of the same size.
func benchmarkCleanup(ctx context.Context, b *bench) error {
	var old, today sample.Pool
	// prepare records and closes an old day, in which one account has 10% of the statements, and loads the next day.
	prepare := func(ctx context.Context) (err error) {
		old = sample.Pool{Date: b.allocateDate(), Statements: *statements}
		const empty = `
			SET LOCAL session_replication_role = replica;
			TRUNCATE daybook.erasures, daybook.erased_ids, daybook.erased_rows, daybook.expired_days,
			         daybook.last_closings, daybook.verifications`
		err = chainSteps(
			b.resetTables,
			b.truncatePool,
			b.execSQL(empty),
			b.execSQL(`
			INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits, details)
			SELECT md5(n::text), $1, CASE WHEN n % 10 = 0 THEN 'private' ELSE 'OLD-' || n END, 'EUR', 0, 1, 1,
			       CASE WHEN n % 10 = 0 THEN jsonb_build_object('name', md5(n::text)) END
			FROM generate_series(1, $2::integer) AS n`, old.Date, old.Statements),
			b.settleDay(
				&old,
			),
			b.waitForCheck,
			b.runStarter("close", old.Date.String(), "--reason", "the benchmark"),
		)(
			ctx,
		)
		if err != nil {
			return err
		}
		today, err = b.loadPool(ctx, sample.Pool{Statements: *statements})
		return errors.Join(err, b.execSQL(`VACUUM ANALYZE`)(ctx))
	}
	if err := b.runStarter("setup", "--keep-statements", "30d")(ctx); err != nil {
		return err
	}

	isolated := b.newDaybookVariant("a day's run", &today)
	isolated.rows, isolated.prepare = *statements, prepare
	erase := b.runStarter("erase", "--account", "private", "--reason", "the benchmark", "--apply")
	expiring := b.newConcurrentVariant(&isolated, "an expiry", b.runStarter("housekeep"),
		`SELECT daybook.expired_through() IS NOT NULL AND NOT EXISTS (SELECT FROM daybook.links)
		        AND (SELECT max(pruned) > 0 FROM daybook.day_totals)`,
		`SELECT count(*) FROM daybook.expired_days WHERE deleted_at IS NULL`)
	erasing := b.newConcurrentVariant(&isolated, "an erasure", erase,
		`SELECT count(*) > 0 FROM daybook.erased_ids`,
		`SELECT count(*) FROM daybook.erasures WHERE finished_at IS NULL`)
	return b.compareVariants(ctx, isolated, expiring, erasing)
}

// newConcurrentVariant returns a variant of run that is timed while command executes. startedQuery returns true once
// command has reached its main phase, and unfinishedQuery counts its unfinished work.
func (b *bench) newConcurrentVariant(
	run *variant,
	description string,
	command step,
	startedQuery, unfinishedQuery string,
) variant {
	done := make(chan error, 1)
	var startTime time.Time
	v := *run
	v.name = "the same, during " + description
	v.beforeRun = func(ctx context.Context) error {
		startTime = time.Now()
		go func() { done <- command(ctx) }()
		return waitFor(ctx, description+" to start", b.newQueryCondition(startedQuery))
	}
	v.check = func(ctx context.Context) error {
		// The command must still be running, or it did not overlap the entire run.
		if err := b.expectCount(description+" that is unfinished after the run", 1, unfinishedQuery)(ctx); err != nil {
			return err
		}
		if err := <-done; err != nil {
			return err
		}
		fmt.Printf("With the concurrent run, %s took %s.\n\n", description, time.Since(startTime).Round(time.Second))
		return chainSteps(b.expectCount(description+" that is unfinished", 0, unfinishedQuery), run.check)(ctx)
	}
	return v
}

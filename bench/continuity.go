package main

import (
	"context"
	"errors"

	"go.temporal.io/api/serviceerror"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/temporalclient"
)

// benchmarkContinuity times the continuity check of a day whose opening balances equal the previous day's closing
// balances, except for a break injected into one account in 1,000.
func benchmarkContinuity(ctx context.Context, b *bench) error {
	before, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	pool := sample.Pool{Date: b.allocateDate(), Statements: *statements}
	const injectedFilter = `account LIKE '%000'`
	err = b.execSQL(`
		INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits)
		SELECT md5(id), $1, account, currency, region, closing + (`+injectedFilter+`)::integer, debits, credits
		FROM daybook.pool
		ORDER BY seq`, pool.Date)(ctx)
	if err != nil {
		return err
	}

	breaks := (*statements + 999) / 1000
	expectInjectedBreaks := chainSteps(
		b.expectCount("breaks", breaks, `SELECT count(*) FROM daybook.breaks`),
		b.expectCount("injected breaks", breaks, `
			SELECT count(*) FROM daybook.breaks WHERE business_date = $1 AND `+injectedFilter, pool.Date),
	)
	// Each late row has a new account, equal to the row's ID, so none of them is a break.
	addLateRows := b.execSQL(`
		INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		SELECT id, $1, id, 'EUR', 0, 0, 0
		FROM (SELECT gen_random_uuid() FROM generate_series(1, 1000)) AS late (id)`, pool.Date)
	deleteLateRows := b.execSQL(
		`SET LOCAL session_replication_role = replica; DELETE FROM daybook.pool WHERE id = account`,
	)

	dayRun := b.newDaybookVariant("the second day's run", &pool)
	dayRun.prepare = chainSteps(b.resetTables, b.settleDay(&before), deleteLateRows)
	dayRun.run = b.withoutCheck(dayRun.run)
	firstCheck := variant{
		name:  "its continuity check",
		rows:  pool.Statements,
		run:   b.checkContinuity,
		check: expectInjectedBreaks,
	}
	secondCheck := variant{
		name:    "the check after 1,000 late rows",
		rows:    1000,
		prepare: chainSteps(addLateRows, b.withoutCheck(b.runStarter("run", pool.Date.String()))),
		run:     b.checkContinuity,
		check:   chainSteps(expectInjectedBreaks, b.expectUncheckedDays(0)),
	}
	return b.compareVariants(ctx, dayRun, firstCheck, secondCheck)
}

// withoutCheck returns a step that executes run with the continuity check disabled, so that the check can be timed
// separately. It updates the setting with SQL, because "starter setup" would request a check.
func (b *bench) withoutCheck(run step) step {
	return chainSteps(
		b.execSQL(`UPDATE daybook.settings SET continuity = false`),
		run,
		b.execSQL(`UPDATE daybook.settings SET continuity = true`),
	)
}

// checkContinuity requests a continuity check and waits for it to finish. It fails unless exactly one day is unchecked.
func (b *bench) checkContinuity(ctx context.Context) error {
	return chainSteps(b.expectUncheckedDays(1), b.newStarter().RequestContinuityCheck, b.waitForCheck)(ctx)
}

// waitForCheck waits for the continuity check that a run or a command has requested, if there is one.
func (b *bench) waitForCheck(ctx context.Context) error {
	err := b.Temporal.GetWorkflow(ctx, temporalclient.ContinuityID, "").Get(ctx, nil)
	if _, isNotFound := errors.AsType[*serviceerror.NotFound](err); isNotFound {
		return nil
	}
	return err
}

// expectUncheckedDays returns a step that checks how many days have changed since their last continuity check.
func (b *bench) expectUncheckedDays(days int) step {
	return b.expectCount("unchecked days", days, `SELECT cardinality(daybook.unchecked_days('infinity'))`)
}

// withCheck returns a variant that also times the continuity check which follows v's run.
func (b *bench) withCheck(name string, v variant) variant {
	v.name, v.run, v.check = name, chainSteps(v.run, b.waitForCheck), chainSteps(v.check, b.expectUncheckedDays(0))
	return v
}

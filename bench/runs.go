package main

// The scenarios in this file time one run of a day, with different pools and settings.

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/internal/demo/sample"
)

// benchmarkCore compares a day's run with the baseline. It also times the run with its continuity check, a re-run, and
// larger batches.
func benchmarkCore(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	// The rerun starts from the previous variant's stored data. The statement count would match even if the rerun were
	// a no-op, so its check also requires a second pass.
	rerun := b.newDaybookVariant("Daybook, a re-run of the settled day", &pool)
	rerun.prepare = nil
	rerun.check = chainSteps(rerun.check, b.expectCount("days with a second pass", 1, `
		SELECT count(DISTINCT business_date) FROM daybook.passes WHERE pass_number > 1`))

	// This variant changes a setting, and its check restores the default.
	larger := b.newDaybookVariant("Daybook, batches of 25,000", &pool)
	larger.prepare = chainSteps(b.resetTables, b.runStarter("setup", "--batch-rows", "25000"))
	larger.check = chainSteps(larger.check, b.runStarter("setup", "--batch-rows", fmt.Sprint(batchRows)))

	standard := b.newDaybookVariant("Daybook", &pool)
	checked := b.withCheck("Daybook, and its continuity check", standard)
	if err := b.compareVariants(ctx, b.newBaselineVariant(&pool), checked, standard, rerun); err != nil {
		return err
	}
	// Larger batches raise the workers' peak memory, so they run after the peak with default batches is printed.
	b.printPeakMemory()
	defer b.printPeakMemory()
	return b.compareVariants(ctx, b.newBaselineVariant(&pool), larger)
}

// benchmarkRegions compares the two routing modes. Each row has a random region, the worst case for routing by region.
func benchmarkRegions(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	newRoutingVariant := func(mode string) variant {
		v := b.newDaybookVariant("routing by "+mode, &pool)
		v.prepare = chainSteps(b.runStarter("setup", "--routing", mode), b.waitForCheck, b.resetTables)
		return v
	}
	return b.compareVariants(ctx, newRoutingVariant("load"), newRoutingVariant("region"))
}

// benchmarkDuplicates times a pool that contains duplicates of its own rows, the worst case for planning.
// [benchmarkWritePaths] covers duplicates of statements that are already stored.
func benchmarkDuplicates(ctx context.Context, b *bench) error {
	clean, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	resent, err := b.loadPool(
		ctx,
		sample.Pool{Statements: *statements - *statements/100, Duplicates: *statements / 100},
	)
	if err != nil {
		return err
	}
	mixed := b.newDaybookVariant("Daybook, 1% of rows sent twice", &resent)
	mixed.rows = *statements
	return b.compareVariants(ctx, b.newDaybookVariant("Daybook, no duplicates", &clean), mixed)
}

// benchmarkMissingStatement times a run while a statement of an earlier day is missing, and so has a claim to its ID.
func benchmarkMissingStatement(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	missing := b.newDaybookVariant("Daybook, with an old statement missing", &pool)
	missing.prepare = chainSteps(
		b.resetTables,
		b.execSQL(
			`INSERT INTO daybook.missing_statement_claims (id, business_date, seq) VALUES ('missing', $1, 0)`,
			pool.Date.AddDays(-1),
		),
		b.execSQL(`INSERT INTO daybook.deleted_ids (id) VALUES ('missing')`),
	)
	return b.compareVariants(ctx, b.newDaybookVariant("Daybook", &pool), missing)
}

// benchmarkWritePaths compares runs with the insert-first flag on and off, with 0% to 100% of the pool already stored.
func benchmarkWritePaths(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements / 4})
	if err != nil {
		return err
	}
	if err := chainSteps(
		b.settleDay(&pool),
		b.execSQL(`CREATE TABLE saved AS TABLE daybook.statements`),
	)(
		ctx,
	); err != nil {
		return err
	}
	var variants []variant
	for _, percentStored := range []int{0, 1, 50, 100} {
		for _, path := range []struct{ name, percent string }{{"insert first", "100"}, {"query first", "0"}} {
			v := b.newDaybookVariant(fmt.Sprintf("%s, %d%% already stored", path.name, percentStored), &pool)
			v.prepare = chainSteps(
				b.resetTables,
				b.runStarter("flags", "set", "insert-first", "--percent", path.percent),
				b.execSQL(
					`INSERT INTO daybook.statements SELECT * FROM saved WHERE pool_seq % 100 < $1`,
					percentStored,
				),
			)
			variants = append(variants, v)
		}
	}
	return b.compareVariants(ctx, variants...)
}

// benchmarkSmallPool times "starter run" on a pool of 1,000 statements, which shows the fixed cost of a run.
func benchmarkSmallPool(ctx context.Context, b *bench) error {
	pool := sample.Pool{Statements: 1000}
	v := b.newStoreVariant("starter run, from the command to its exit", &pool, func(ctx context.Context) error {
		return b.runStarter("run", pool.Date.String())(ctx)
	})
	v.prepare = b.reloadPool(&pool)
	return b.compareVariants(ctx, v)
}

// benchmarkLargePool compares a day's run with the baseline, on a pool of 10 times -statements rows.
func benchmarkLargePool(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: 10 * *statements})
	if err != nil {
		return err
	}
	defer b.printPeakMemory()
	return b.compareVariants(ctx, b.newBaselineVariant(&pool), b.newDaybookVariant("Daybook", &pool))
}

// benchmarkHistory compares a day's run with the baseline when the pool, statements and baseline tables already contain
// 30 days. Each run uses a new date.
func benchmarkHistory(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	const columns = `account, currency, region, opening, credits, debits, closing`
	// Building the primary keys after loading the rows is faster. Their fill factor simulates an index that grew by
	// random inserts, which is about 70% full.
	err = chainSteps(
		b.execSQL(`
			INSERT INTO daybook.pool (id, business_date, `+columns+`)
			SELECT md5(id || days_back), business_date - days_back, `+columns+`
			FROM generate_series(29, 1, -1) AS days_back,
			     -- The reference to days_back and the OFFSET make PostgreSQL copy one whole day after another.
			     LATERAL (SELECT * FROM daybook.pool WHERE business_date = $1 AND days_back > 0 OFFSET 0) AS original`,
			pool.Date),
		b.execSQL(`ALTER TABLE daybook.statements DROP CONSTRAINT statements_pkey`),
		b.execSQL(`
			INSERT INTO daybook.statements (id, business_date, pool_seq, `+columns+`)
			SELECT id, business_date, seq, `+columns+`
			FROM daybook.pool`),
		b.execSQL(`
			SET maintenance_work_mem = '1GB';
			ALTER TABLE daybook.statements ADD PRIMARY KEY (id) WITH (fillfactor = 70)`),
		b.execSQL(`
			ALTER TABLE bare DROP CONSTRAINT bare_pkey;
			INSERT INTO bare SELECT id, business_date, `+columns+` FROM daybook.pool;
			ALTER TABLE bare ADD PRIMARY KEY (id) WITH (fillfactor = 70)`),
		b.execSQL(`VACUUM ANALYZE`),
	)(ctx)
	if err != nil {
		return err
	}
	baseline, daybook := b.newBaselineVariant(&pool), b.newDaybookVariant("Daybook", &pool)
	baseline.prepare, daybook.prepare = b.reloadPool(&pool), b.reloadPool(&pool)
	return b.compareVariants(ctx, baseline, daybook)
}

package main

import (
	"context"
	"fmt"
)

// benchmarkReconcile times a day that is listed from a SQL query, and then two reconciliations: one with the source
// unchanged, and one with 0.1% of its rows added, 0.1% updated and 0.1% deleted. It then times applying the second.
func benchmarkReconcile(ctx context.Context, b *bench) error {
	listAndRun, date, err := b.newSourceVariant(ctx, *statements)
	if err != nil {
		return err
	}
	changedCount := *statements / 1000
	expectFound := func(column string, count int) step {
		return b.expectCount(column+" statements", count,
			`SELECT sum(`+column+`) FROM daybook.restatement_batches WHERE restatement = `+latestRestatement)
	}
	// Vacuum first, so that autovacuum does not process the previous variant's writes during this measurement.
	vacuum := b.execSQL(`VACUUM ANALYZE`)
	unchanged := variant{
		name:    "starter reconcile, nothing changed",
		rows:    *statements,
		prepare: vacuum,
		run:     b.runStarter("reconcile", date.String()),
		check: chainSteps(
			b.expectCount("unchanged statements", *statements,
				`SELECT unchanged FROM daybook.reconciled_days WHERE restatement = `+latestRestatement),
			b.expectCount("batches", 0,
				`SELECT count(*) FROM daybook.restatement_batches WHERE restatement = `+latestRestatement),
		),
	}
	changed := variant{
		name: "starter reconcile, a thousandth each added, changed and gone",
		rows: *statements,
		// Changing a row's ID produces one added and one gone statement. Each round changes the IDs of different rows.
		prepare: chainSteps(b.execSQL(fmt.Sprintf(`
			UPDATE ledger SET id = 'new ' || id
			WHERE id IN (SELECT id FROM ledger WHERE id NOT LIKE 'new %%' ORDER BY account LIMIT %d);

			UPDATE ledger SET credits = credits + 1, closing = closing + 1
			WHERE id IN (SELECT id FROM ledger WHERE id NOT LIKE 'new %%' ORDER BY id LIMIT %[1]d)`,
			changedCount)), vacuum),
		run: unchanged.run,
		check: chainSteps(
			expectFound("added", changedCount),
			expectFound("changed", changedCount),
			expectFound("gone", changedCount),
		),
	}
	apply := b.newApplyVariant("starter restate apply --void, of those", 3*changedCount, "--void")
	apply.check = expectFound("applied", 3*changedCount)

	defer b.printPeakMemory()
	return b.compareVariants(ctx, listAndRun, unchanged, changed, apply)
}

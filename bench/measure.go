package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
)

// step is one action of a scenario, such as running a command or checking a count.
type step = func(context.Context) error

// chainSteps returns a step that runs steps sequentially and stops at the first error.
func chainSteps(steps ...step) step {
	return func(ctx context.Context) error {
		for _, next := range steps {
			if err := next(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// variant is one measured operation of a scenario. It produces one row of the scenario's table.
type variant struct {
	name string
	// rows is the number of rows that run handles, from which the rate is computed.
	rows int
	// Only run is timed, and the measurement is used only if check succeeds. prepare and check may be nil.
	prepare, run, check step
	// beforeRun, if not nil, is called immediately before run, after the database has become idle.
	beforeRun step
}

// compareVariants runs the variants round-robin for -repeats rounds, so that drift in machine speed affects them
// equally. It then prints a table of their median costs, both absolute and relative to the first variant.
func (b *bench) compareVariants(ctx context.Context, variants ...variant) error {
	costs := make([][]cost, len(variants))
	for range *repeats {
		for i, v := range variants {
			usage, err := b.measureVariant(ctx, v)
			if err != nil {
				return fmt.Errorf("%s: %w", v.name, err)
			}
			log.Printf("%s: %.3f s, and %.2f s in PostgreSQL", v.name, usage.seconds, usage.postgresSeconds)
			costs[i] = append(costs[i], usage)
		}
	}

	fmt.Println("| variant | rows | median (s) | range (s) | time, relative to the first | rows per second | " +
		"time per row, relative | PostgreSQL's processor (s) | relative | WAL bytes per row | relative |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	first, firstRows := computeMedianCost(costs[0]), float64(variants[0].rows)
	for i, v := range variants {
		usage, rows := computeMedianCost(costs[i]), float64(v.rows)
		walRatio := "" // empty for a read-only job
		if first.walBytes > 0 {
			walRatio = fmt.Sprintf("%.2f", usage.walBytes/rows/(first.walBytes/firstRows))
		}
		byTime := func(x, y cost) int { return cmp.Compare(x.seconds, y.seconds) }
		fmt.Printf("| %s | %d | %.3f | %.3f to %.3f | %.3f | %.0f | %.2f | %.2f | %.2f | %.0f | %s |\n",
			v.name, v.rows,
			usage.seconds, slices.MinFunc(costs[i], byTime).seconds, slices.MaxFunc(costs[i], byTime).seconds,
			usage.seconds/first.seconds, rows/usage.seconds, usage.seconds/rows/(first.seconds/firstRows),
			usage.postgresSeconds, usage.postgresSeconds/first.postgresSeconds,
			usage.walBytes/rows, walRatio)
	}
	fmt.Println()
	return nil
}

// computeMedianCost returns the median of each field of costs, computed independently.
func computeMedianCost(costs []cost) cost {
	var seconds, postgresSeconds, walBytes []float64
	for _, c := range costs {
		seconds = append(seconds, c.seconds)
		postgresSeconds = append(postgresSeconds, c.postgresSeconds)
		walBytes = append(walBytes, c.walBytes)
	}
	return cost{computeMedian(seconds), computeMedian(postgresSeconds), computeMedian(walBytes)}
}

func computeMedian[T ~float64 | ~int64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// measureVariant prepares a variant, runs it once and checks the result.
func (b *bench) measureVariant(ctx context.Context, v variant) (cost, error) {
	if v.prepare != nil {
		if err := v.prepare(ctx); err != nil {
			return cost{}, fmt.Errorf("preparing the run: %w", err)
		}
	}
	if err := b.waitForIdleDatabase(ctx); err != nil {
		return cost{}, err
	}
	if v.beforeRun != nil {
		if err := v.beforeRun(ctx); err != nil {
			return cost{}, err
		}
	}
	usage, err := b.measureCost(ctx, v.run)
	if err != nil {
		return cost{}, err
	}
	if v.check != nil {
		if err := v.check(ctx); err != nil {
			return cost{}, fmt.Errorf("checking the result: %w", err)
		}
	}
	return usage, b.waitForCheck(ctx)
}

// waitForIdleDatabase waits for the continuity check and autovacuum to finish, so that background work from the
// previous run does not affect the next. It then forces a checkpoint, as would occur between two nightly runs.
func (b *bench) waitForIdleDatabase(ctx context.Context) error {
	idle := b.newQueryCondition(`SELECT count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'autovacuum worker'`)
	if err := b.waitForCheck(ctx); err != nil {
		return err
	}
	if err := waitFor(ctx, "autovacuum to finish", idle); err != nil {
		return err
	}
	return b.execSQL(`CHECKPOINT`)(ctx)
}

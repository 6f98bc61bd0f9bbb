package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/feed"
	"github.com/daybook/daybook/internal/demo/sample"
)

// benchmarkChanges measures the overhead that a consumer adds to a run, and the rate at which it reads the run's
// changes.
func benchmarkChanges(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: *statements})
	if err != nil {
		return err
	}
	subscribed := b.newDaybookVariant("Daybook, with a consumer subscribed", &pool)
	subscribed.prepare = chainSteps(b.resetTables, b.runStarter("consumers", "add", "ledger"))
	rewind := chainSteps(
		b.runStarter("consumers", "drop", "ledger"),
		b.runStarter("consumers", "add", "ledger", "--from", pool.Date.String()),
	)

	pages := pageReader{db: b.DB, statements: pool.Statements}
	libraryVariant := variant{
		name:    "the package feed, 10,000 a page",
		rows:    pool.Statements,
		prepare: rewind,
		run:     pages.readAll,
		// The feed has one change per statement, plus one for the settlement of the day.
		check: func(context.Context) error {
			return compareCount("changes", pages.changeCount, int64(pool.Statements)+1)
		},
	}

	var memory []int
	command := variant{
		name:    "starter changes",
		rows:    pool.Statements,
		prepare: rewind,
		run: func(ctx context.Context) (err error) {
			memory, err = b.sampleStarterMemory(ctx, "changes", "ledger")
			return err
		},
		check: b.expectCount("unread changes", 0, `SELECT lag FROM daybook.consumers`),
	}

	if err := b.compareVariants(
		ctx,
		b.newDaybookVariant("Daybook", &pool),
		subscribed,
		libraryVariant,
		command,
	); err != nil {
		return err
	}
	if len(pages.firstDecile) > 0 && len(pages.lastDecile) > 0 {
		fmt.Printf(
			"Median time for a page: %s in the first tenth of the changes, and %s in the last tenth.\n",
			computeMedian(
				pages.firstDecile,
			).Round(time.Millisecond),
			computeMedian(pages.lastDecile).Round(time.Millisecond),
		)
	}
	if len(memory) > 0 {
		fmt.Printf("Peak memory of starter changes: %d MB a tenth of the way in, and %d MB at the end.\n",
			memory[len(memory)/10], memory[len(memory)-1])
	}
	return nil
}

// pageReader reads the changes of the consumer "ledger", a page at a time.
type pageReader struct {
	db         *db.DB
	statements int

	// changeCount is the number of changes that the latest call of readAll received.
	changeCount int64
	// firstDecile and lastDecile are the latencies of the full pages in the first and last 10% of the changes.
	firstDecile, lastDecile []time.Duration
}

func (r *pageReader) readAll(ctx context.Context) error {
	r.changeCount = 0
	start := time.Now()
	timePage := func(_ context.Context, _ pgx.Tx, page []feed.Change) error {
		r.changeCount += int64(len(page))
		if len(page) == batchRows && int(r.changeCount) <= max(r.statements/10, batchRows) {
			r.firstDecile = append(r.firstDecile, time.Since(start))
		}
		if len(page) == batchRows && int(r.changeCount) > r.statements*9/10 {
			r.lastDecile = append(r.lastDecile, time.Since(start))
		}
		start = time.Now()
		return nil
	}
	return feed.Consumer{DB: r.db, Name: "ledger", Handle: timePage, PageSize: batchRows}.CatchUp(ctx)
}

// sampleStarterMemory runs the starter command with its output discarded, and returns its peak memory in MB, as sampled
// every 50 ms.
func (b *bench) sampleStarterMemory(ctx context.Context, args ...string) (samples []int, err error) {
	command := b.NewCommand(ctx, filepath.Join(b.BinDir, "starter"), args...)
	if err := command.Start(); err != nil {
		return nil, err
	}
	for {
		time.Sleep(50 * time.Millisecond)
		peak, known := readPeakMemory(command.Process)
		if !known {
			return samples, command.Wait()
		}
		samples = append(samples, peak)
	}
}

// benchmarkShow times "starter show" for a statement that was submitted twice, in a large day with 1% duplicates.
func benchmarkShow(ctx context.Context, b *bench) error {
	pool, err := b.loadPool(ctx, sample.Pool{Statements: 10 * *statements, Duplicates: *statements / 10})
	if err != nil {
		return err
	}
	if err := b.settleDay(&pool)(ctx); err != nil {
		return err
	}
	const anyDuplicate = `
		SELECT id FROM daybook.receipts, daybook.list_pool_rows(business_date, duplicate_seqs) LIMIT 1`
	var id string
	if err := b.SQL.QueryRow(ctx, anyDuplicate).Scan(&id); err != nil {
		return fmt.Errorf("finding a statement that was submitted twice: %w", err)
	}
	return b.compareVariants(ctx, variant{
		name:  "starter show, from the command to its exit",
		rows:  1,
		run:   b.runStarter("show", id),
		check: b.expectCount("submissions", 2, `SELECT count(*) FROM daybook.list_submissions($1)`, id),
	})
}

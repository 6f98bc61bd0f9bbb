package main

// The scenario in this file compares a new deployment with one that has recorded the same accounts for a year.

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/statement"
)

// The two ID formats, as SQL expressions over a date and an account number. Both have 32 characters.
const (
	dateFirstID = `to_char(date, 'YYYYMMDD-') || left(md5(date || '/' || account), 23)`
	randomID    = `md5(date || '/' || account)`
)

// The first timed day of each deployment. Each repetition uses the next day.
const newDeploymentDay, oldDeploymentDay = 3, 365

// ledger is a deployment with one statement per account per day, whose opening balance is the previous closing balance.
type ledger struct {
	*bench
	idExpression string
	// firstTimedDay is the number of the first day that is timed.
	firstTimedDay int
	// today is the latest day in the pool. Its rows come from SQL, so only its date and its size are used.
	today sample.Pool
}

// benchmarkYears times a day's run and its continuity check on day 3 and on day 365, for both ID formats. On the older
// deployment it also times the export of one account, and prints the storage size per statement.
func benchmarkYears(ctx context.Context, b *bench) (err error) {
	newLedger, oldLedger := &ledger{
		idExpression:  dateFirstID,
		firstTimedDay: newDeploymentDay,
	}, &ledger{
		idExpression:  dateFirstID,
		firstTimedDay: oldDeploymentDay,
	}
	newRandomLedger := &ledger{idExpression: randomID, firstTimedDay: newDeploymentDay}
	oldRandomLedger := &ledger{idExpression: randomID, firstTimedDay: oldDeploymentDay}
	var group errgroup.Group
	for _, l := range []*ledger{newLedger, oldLedger, newRandomLedger, oldRandomLedger} {
		if l.bench, err = newBench(ctx, b.Stack, b.BinDir); err != nil {
			return errors.Join(err, group.Wait())
		}
		defer func() { err = errors.Join(err, l.Close()) }()
		group.Go(func() error { return l.recordEarlierDays(ctx) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	for _, variants := range [][]variant{
		{newLedger.newRunAndCheckVariant("date-first IDs"), oldLedger.newRunAndCheckVariant("date-first IDs")},
		{newRandomLedger.newCheckVariant("random IDs"), oldRandomLedger.newCheckVariant("random IDs")},
		{newRandomLedger.newRunAndCheckVariant("random IDs"), oldRandomLedger.newRunAndCheckVariant("random IDs")},
		oldLedger.newExportVariants(),
	} {
		if err := b.compareVariants(ctx, variants...); err != nil {
			return err
		}
	}
	return chainSteps(oldLedger.printSizes("date-first IDs"), oldRandomLedger.printSizes("random IDs"))(ctx)
}

// insertNextDay inserts the next day's statements into the pool, in random account order.
func (l *ledger) insertNextDay(ctx context.Context) error {
	l.today = sample.Pool{Date: l.allocateDate(), Statements: *statements / 50}
	return l.execSQL(`
		INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits)
		SELECT `+l.idExpression+`, date, 'ACCT-' || to_char(account, 'FM00000000'), 'EUR',
		       ('{eu, us, ap}'::text[])[1 + account % 3], 100000.25 + account + 111.11 * $2::integer, 1234.56, 1123.45
		FROM (SELECT $1::date) AS given (date), generate_series(1, $3::integer) AS account
		ORDER BY random()`, l.today.Date, l.datesUsed, l.today.Statements)(ctx)
}

// recordEarlierDays records and checks the days before firstTimedDay. It runs in this process, with the same calls as a
// worker.
func (l *ledger) recordEarlierDays(ctx context.Context) error {
	buffer := new(db.Batch)
	record := func(ctx context.Context) error { return l.runPassInProcess(ctx, l.today.Date, buffer) }
	check := func(ctx context.Context) error { return l.DB.CheckContinuity(ctx, l.today.Date) }
	for range l.firstTimedDay - 1 {
		if err := chainSteps(l.insertNextDay, record, check)(ctx); err != nil {
			return err
		}
	}
	// The simulated days took only minutes, so autovacuum has not run as often as in production.
	return l.execSQL(`VACUUM ANALYZE`)(ctx)
}

// newRunAndCheckVariant returns the variant that runs the next day, and waits for its continuity check.
func (l *ledger) newRunAndCheckVariant(idLabel string) variant {
	v := l.newDaybookVariant("", &l.today)
	v.prepare, v.check = l.insertNextDay, chainSteps(v.check, l.verifyContinuity)
	return l.withCheck(fmt.Sprintf("%s, the run and its check, day %d", idLabel, l.firstTimedDay), v)
}

// newCheckVariant returns the variant that times only the continuity check of the next day, which is first run with the
// check disabled.
func (l *ledger) newCheckVariant(idLabel string) variant {
	return variant{
		name:    fmt.Sprintf("%s, the check alone, day %d", idLabel, l.firstTimedDay),
		rows:    l.today.Statements,
		prepare: chainSteps(l.insertNextDay, l.withoutCheck(l.settleDay(&l.today))),
		run:     l.checkContinuity,
		check:   chainSteps(l.expectUncheckedDays(0), l.verifyContinuity),
	}
}

// verifyContinuity fails unless the continuity check has stored every balance of l.today and found no break.
func (l *ledger) verifyContinuity(ctx context.Context) error {
	const stored = `SELECT count(*) FROM daybook.links WHERE business_date = $1`
	return chainSteps(
		l.expectCount("stored balances", l.today.Statements, stored, l.today.Date),
		l.expectCount("breaks", 0, `SELECT count(*) FROM daybook.breaks`),
	)(ctx)
}

// newExportVariants returns the variants that read one year of one account's statements. Each round uses a different
// account, so its first export has a cold cache and the later ones have a warm cache.
func (l *ledger) newExportVariants() []variant {
	var filter db.StatementFilter
	var accountsUsed int
	var rowCount int64
	scan := func(ctx context.Context) error {
		// Adding 0 prevents use of the date index, which forces a parallel scan, the fastest way to read the whole
		// table.
		const query = `SELECT * FROM daybook.statements WHERE account = $1 AND business_date + 0 BETWEEN $2 AND $3`
		tag, err := l.SQL.Exec(ctx, query, filter.Account, filter.From, filter.To)
		rowCount = tag.RowsAffected()
		return err
	}
	export := func(ctx context.Context) error {
		rowCount = 0
		return l.DB.ExportStatements(ctx, filter, func(*statement.Statement) error { rowCount++; return nil })
	}
	command := func(ctx context.Context) error {
		result := l.RunStarter(ctx, "export", "--json",
			"--account", filter.Account, "--from", filter.From.String(), "--to", filter.To.String())
		rowCount = int64(strings.Count(result.Stdout, "\n"))
		return result.Err()
	}
	newReadVariant := func(name string, run step) variant {
		check := func(context.Context) error { return compareCount("statements", rowCount, oldDeploymentDay) }
		return variant{name: name, rows: oldDeploymentDay, run: run, check: check}
	}

	fullScan := newReadVariant("one account's year, by a full scan of a table that is in memory", scan)
	fullScan.prepare = func(ctx context.Context) error {
		accountsUsed++
		filter.Account = fmt.Sprintf("ACCT-%08d", 1+accountsUsed*997%l.today.Statements)
		filter.From, filter.To = l.today.Date.AddDays(1-oldDeploymentDay), l.today.Date
		return scan(ctx)
	}
	return []variant{
		fullScan,
		newReadVariant("by the export's query, the first time", export),
		newReadVariant("by the export's query, with its pages in memory", export),
		newReadVariant("by starter export, from the command to its exit", command),
	}
}

// printSizes returns a step that prints the bytes that each statement takes, by table, with the tables' indexes.
func (l *ledger) printSizes(idLabel string) step {
	return func(ctx context.Context) error {
		var statements, key, links, pool, all int
		err := l.SQL.QueryRow(ctx, `
			SELECT pg_total_relation_size('daybook.statements') / stored,
			       pg_relation_size('daybook.statements_pkey') / stored,
			       pg_total_relation_size('daybook.links') / stored,
			       pg_total_relation_size('daybook.pool') / stored,
			       pg_database_size(current_database()) / stored
			FROM (SELECT count(*) FROM daybook.statements) AS counted (stored)`).
			Scan(&statements, &key, &links, &pool, &all)
		if err != nil {
			return err
		}
		fmt.Printf("Bytes for each statement, with %s: %d in statements (%d of them in its primary key), "+
			"%d in links, %d in pool, and %d in the whole database.\n", idLabel, statements, key, links, pool, all)
		return nil
	}
}

package incident

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// LockJob models the old midnight job. Every region runs it, and a boolean in the table old_design.lock is meant to let
// only one of them process the day.
type LockJob struct {
	SQL *pgxpool.Pool
	// SourceTable and TargetTable are the tables that the job reads and writes.
	SourceTable, TargetTable pgx.Identifier
	// Concurrency is the number of statements that each run processes concurrently.
	Concurrency int
	// InsertFirst inserts each statement without first querying whether it is already stored.
	InsertFirst bool
	// MigrationFlag is the name of a Daybook feature flag, or empty. The job skips the statements for which that flag
	// is on, because Daybook's source lists them.
	MigrationFlag string

	// DispatchCount counts the runs that acquired the lock and dispatched the day's statements to tasks.
	DispatchCount atomic.Int64
	// DuplicateErrors counts the tasks that found their statement already stored.
	DuplicateErrors atomic.Int64
}

// Run runs the job as one region would at midnight, and waits for its tasks. It does nothing if the lock is held.
func (j *LockJob) Run(ctx context.Context, date statement.Date) error {
	var held bool
	if err := j.SQL.QueryRow(ctx, `SELECT held FROM old_design.lock`).Scan(&held); err != nil || held {
		return err
	}
	if _, err := j.SQL.Exec(ctx, `UPDATE old_design.lock SET held = true`); err != nil {
		return err
	}
	j.DispatchCount.Add(1)
	statements, err := j.listStatements(ctx, date)
	if err != nil {
		return err
	}

	queue := make(chan *statement.Statement, len(statements))
	for i := range statements {
		queue <- &statements[i]
	}
	close(queue)
	tasks, tasksCtx := errgroup.WithContext(ctx)
	for range j.Concurrency {
		tasks.Go(func() error {
			for s := range queue {
				if err := j.StoreStatement(tasksCtx, s); err != nil {
					return err
				}
			}
			return nil
		})
	}
	// The intentional bug: the lock is released as soon as the tasks are queued, long before they are done.
	_, err = j.SQL.Exec(ctx, `UPDATE old_design.lock SET held = false`)
	return errors.Join(err, tasks.Wait())
}

// listStatements returns the statements of date, except those for which MigrationFlag is on.
func (j *LockJob) listStatements(ctx context.Context, date statement.Date) ([]statement.Statement, error) {
	// CollectRows returns the query's error.
	rows, _ := j.SQL.Query(ctx, fmt.Sprintf(`
		SELECT id, account, currency, coalesce(region, ''), opening::text, credits::text, debits::text
		FROM %s
		WHERE business_date = $1
		  AND ($2 = '' OR NOT daybook.flag_on($2, account, region, credits + debits, as_of => daybook.day_end($1)))`,
		j.SourceTable.Sanitize()), date, j.MigrationFlag)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (statement.Statement, error) {
		s := statement.Statement{Date: date}
		err := row.Scan(&s.ID, &s.Account, &s.Currency, &s.Region, &s.Opening, &s.Credits, &s.Debits)
		return s, err
	})
}

// StoreStatement validates s, queries whether it is already stored, and inserts it if not.
func (j *LockJob) StoreStatement(ctx context.Context, s *statement.Statement) error {
	if err := s.Check(); err != nil {
		return err
	}
	table := j.TargetTable.Sanitize()
	var exists bool
	var err error
	if !j.InsertFirst {
		err = j.SQL.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+table+` WHERE id = $1)`, s.ID).Scan(&exists)
	}
	if err == nil && !exists {
		_, err = j.SQL.Exec(ctx, `
			INSERT INTO `+table+` (id, business_date, account, currency, region, opening, credits, debits, closing)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
			s.ID, s.Date, s.Account, s.Currency, s.Region, s.Opening, s.Credits, s.Debits, s.Balance())
	}
	const uniqueViolation = "23505"
	if exists || db.GetSQLState(err) == uniqueViolation {
		j.DuplicateErrors.Add(1)
		return nil
	}
	return err
}

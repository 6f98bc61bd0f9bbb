// Package incident reproduces the two incidents that Daybook exists to prevent, for the command "starter drill":
//
//   - [Drill.RunEarlyUnlock]: a lock is released before the work is done, so several regions process the same day.
//   - [Drill.RunLateWriter]: a stalled worker overwrites newer rows, and cleanup then deletes them.
//
// Each incident is run twice, first against a model of the old design that had it and then against Daybook. The result
// is a list of [Observation] values that compare the two.
//
// The models of the old designs are intentionally incorrect, and exist only here. This package is not part of the
// supported API.
package incident

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/temporalclient"
)

// Drill runs the incidents. It needs a disposable deployment with running workers, and the tables from [CreateTables].
type Drill struct {
	// SQL connects to the same database as Starter. The old designs use it for their tables.
	SQL     *pgxpool.Pool
	Starter temporalclient.Starter
}

// Observation is one metric after an incident, with its value in the old design and in Daybook.
type Observation struct {
	Incident string `json:"incident"`
	Metric   string `json:"what"`
	Old      int64  `json:"old"`
	Daybook  int64  `json:"daybook"`
	// Expected is the value that a correct design produces.
	Expected int64 `json:"right"`
}

// Options configures [RunAll].
type Options struct {
	// DatabaseURL is the URL of Starter's database. It must already have a query string.
	DatabaseURL string
	Starter     temporalclient.Starter
	// Pool describes the rows of each incident. The incidents use Pool.Date and the day before it.
	Pool sample.Pool
	// RegionCount and Skew are passed to [Drill.RunEarlyUnlock].
	RegionCount int
	Skew        time.Duration
	// Logf receives a description of each incident before it runs.
	Logf func(format string, args ...any)
}

// RunAll creates the old designs' tables, runs both incidents, and returns their observations in that order.
func RunAll(ctx context.Context, options Options) ([]Observation, error) {
	sql, err := pgxpool.New(ctx, options.DatabaseURL+"&pool_max_conns=16")
	if err != nil {
		return nil, err
	}
	defer sql.Close()
	if err := CreateTables(ctx, sql); err != nil {
		return nil, err
	}
	drill, pool := Drill{SQL: sql, Starter: options.Starter}, options.Pool

	options.Logf("%d regions start the same day at the next second, by clocks that are %s apart.",
		options.RegionCount, options.Skew)
	earlyUnlock, err := drill.RunEarlyUnlock(ctx, pool, options.RegionCount, options.Skew)
	if err != nil {
		return nil, err
	}

	options.Logf("A worker stalls after reading its batch, and resumes after a newer run has finished and cleaned up.")
	pool.Date = pool.Date.AddDays(-1)
	lateWriter, err := drill.RunLateWriter(ctx, pool)
	return append(earlyUnlock, lateWriter...), err
}

// CreateTables creates the old designs' tables, in the schema old_design.
func CreateTables(ctx context.Context, sql *pgxpool.Pool) error {
	_, err := sql.Exec(ctx, `
		CREATE SCHEMA old_design;
		CREATE TABLE old_design.lock AS SELECT false AS held;
		CREATE TABLE old_design.pool AS
		    SELECT id, business_date, account, currency, region, opening, credits, debits
		    FROM daybook.pool
		    WITH NO DATA;
		CREATE TABLE old_design.statements (LIKE daybook.statements INCLUDING ALL);
		CREATE TABLE old_design.plans (pass_number integer PRIMARY KEY);
		CREATE TABLE old_design.live (id text PRIMARY KEY, pass_number integer NOT NULL)`)
	return err
}

func (d Drill) db() *db.DB { return d.Starter.DB }

// runDay starts a day, unless it is already settled, and waits for the run to finish.
func (d Drill) runDay(ctx context.Context, in model.StartInput) error {
	start, err := d.Starter.Start(ctx, in)
	if err != nil || start.Outcome == model.AlreadySettled {
		return err
	}
	return d.Starter.Temporal.GetWorkflow(ctx, model.FormatWorkflowID(in.Date), start.RunID).Get(ctx, nil)
}

const countStatementsSQL = `SELECT count(*) FROM daybook.statements WHERE business_date = $1`

// queryCount runs query, which must return one integer, and scans it into count.
func (d Drill) queryCount(ctx context.Context, count *int64, query string, args ...any) error {
	return d.SQL.QueryRow(ctx, query, args...).Scan(count)
}

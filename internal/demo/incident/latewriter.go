package incident

import (
	"context"
	"errors"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// RunLateWriter reproduces the late-writer incident. A worker stalls after reading its batch, a newer run records the
// day, and cleanup begins. Then the stalled worker resumes and writes its stale batch.
func (d Drill) RunLateWriter(ctx context.Context, pool sample.Pool) ([]Observation, error) {
	if err := d.db().ImportRows(ctx, pool.AddRows); err != nil {
		return nil, err
	}
	const incident = "late writer"
	stale := Observation{Incident: incident, Metric: "stale rows written"}
	live := Observation{Incident: incident, Metric: "statements left after clean-up", Expected: int64(pool.Statements)}
	var err error
	if stale.Old, err = d.runLateWriterOld(ctx, pool.Date); err != nil {
		return nil, err
	}
	if stale.Daybook, err = d.runLateWriterDaybook(ctx, pool); err != nil {
		return nil, err
	}
	err = errors.Join(
		d.queryCount(ctx, &live.Old, `SELECT count(*) FROM old_design.live`),
		d.queryCount(ctx, &live.Daybook, countStatementsSQL, pool.Date))
	return []Observation{stale, live}, err
}

// runLateWriterOld models the old design, which has no fencing token: a writer checks that its plan is the latest when
// it begins, but not when it writes. Each plan has a passNumber number, and each live row stores the generation of the
// plan that wrote it.
func (d Drill) runLateWriterOld(ctx context.Context, date statement.Date) (staleRows int64, err error) {
	// beginPlan inserts a new plan and reads the day's IDs. The returned function writes them.
	beginPlan := func() (write func() (int64, error), err error) {
		var passNumber int
		var batch []string
		err = d.SQL.QueryRow(ctx, `
			INSERT INTO old_design.plans
			SELECT coalesce(max(pass_number), 0) + 1
			FROM old_design.plans
			RETURNING pass_number, ARRAY(SELECT id FROM daybook.pool WHERE business_date = $1)`, date).
			Scan(&passNumber, &batch)
		return func() (int64, error) {
			written, err := d.SQL.Exec(ctx, `
				INSERT INTO old_design.live
				SELECT unnest($1::text[]), $2
				ON CONFLICT (id) DO UPDATE SET pass_number = excluded.pass_number`, batch, passNumber)
			return written.RowsAffected(), err
		}, err
	}
	writeStalled, err := beginPlan()
	if err != nil {
		return 0, err
	}
	writeNewer, err := beginPlan()
	if err != nil {
		return 0, err
	}
	if _, err := writeNewer(); err != nil {
		return 0, err
	}
	// Cleanup first queries the oldest passNumber in use, and later deletes all older rows. Between the two statements,
	// the stalled writer resets every row to its own, older passNumber.
	var oldestInUse int64
	if err := d.queryCount(ctx, &oldestInUse, `SELECT min(pass_number) FROM old_design.live`); err != nil {
		return 0, err
	}
	if staleRows, err = writeStalled(); err != nil {
		return 0, err
	}
	_, err = d.SQL.Exec(ctx, `DELETE FROM old_design.live WHERE pass_number < $1`, oldestInUse)
	return staleRows, err
}

// runLateWriterDaybook simulates the stalled worker in Daybook, with the ReadBatch and WriteBatch calls of a real
// worker. Between those calls, it runs the day and prunes it.
func (d Drill) runLateWriterDaybook(ctx context.Context, pool sample.Pool) (staleRows int64, err error) {
	request := model.PassRequest{Date: pool.Date, RequestedAt: time.Now().Add(-time.Minute)}
	plan, err := d.db().PlanPass(ctx, "stalled", request)
	if err != nil {
		return 0, err
	}
	var batch db.Batch
	first := model.Batch{Date: pool.Date, PassID: plan.PassID, Number: 1}
	if _, err := d.db().ReadBatch(ctx, first, &batch); err != nil {
		return 0, err
	}
	if err := d.runDay(ctx, model.StartInput{Date: pool.Date}); err != nil {
		return 0, err
	}
	if _, err := d.db().PruneDay(ctx, pool.Date, int64(pool.Statements), true, model.Author{}); err != nil {
		return 0, err
	}
	// The write should fail with db.ErrStale. The receipts show whether it wrote any rows.
	if _, err := d.db().WriteBatch(ctx, &batch, "stalled"); err != nil && !errors.Is(err, db.ErrStale) {
		return 0, err
	}
	err = d.queryCount(ctx, &staleRows, `
		SELECT coalesce(sum(recorded + duplicates + exceptions), 0)
		FROM daybook.receipts
		WHERE business_date = $1 AND pass_number = $2`, pool.Date, plan.PassNumber)
	return staleRows, err
}

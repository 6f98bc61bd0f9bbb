package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// passIDColumns selects a [model.PassID] from a function that returns a pass. If that is NULL, the pass number is 0.
const passIDColumns = `coalesce(pass_number, 0) AS pass_number, token`

// AssertCanStartRun returns an error if the login is not permitted to change statements, and therefore to start a run.
func (db *DB) AssertCanStartRun(ctx context.Context) error {
	return db.exec(ctx, `SELECT daybook.assert_can_start_run()`)
}

// PlanPass opens the day's next pass and splits its rows into batches. It is idempotent: if the request has already
// opened a pass, it returns that pass's plan.
func (db *DB) PlanPass(ctx context.Context, runID string, r model.PassRequest) (model.Plan, error) {
	type openedPass struct {
		model.PassID
		OnlyNew bool
	}
	pass, err := retryOnLockError(ctx, db, func() (openedPass, error) {
		return queryRow[openedPass](ctx, db.pool, `
			SELECT `+passIDColumns+`, is_full IS FALSE AS only_new
			FROM daybook.plan_pass($1, $2, $3, $4, $5, $6)`,
			r.Date, runID, r.RequestedAt, r.IfUnsettled, r.Manual, r.Relist)
	})
	plan := model.Plan{PassID: pass.PassID, OnlyNew: pass.OnlyNew}
	if err != nil || plan.IsSkipped() {
		return plan, err
	}
	// If a later plan has already superseded this one, there are no groups, and SettlePass reports that the pass is
	// stale.
	groups, err := queryRows[struct {
		model.BatchGroup
		Rows int64
	}](ctx, db.pool, `
		SELECT preferred_region, in_order, min(batch) AS first, max(batch) AS last,
		       sum(daybook.count_seqs(seqs))::bigint AS rows
		FROM daybook.batches
		WHERE business_date = $1 AND pass_number = $2 AND daybook.has_pass_token($1, $2, $3)
		GROUP BY preferred_region, in_order
		ORDER BY first`, r.Date, plan.PassNumber, plan.Token)
	for _, group := range groups {
		plan.Groups = append(plan.Groups, group.BatchGroup)
		plan.Rows += group.Rows
	}
	return plan, err
}

// SettlePass checks that every planned row has an outcome, and closes the pass. It returns the number of new exceptions
// since the day last settled.
func (db *DB) SettlePass(ctx context.Context, date statement.Date, pass model.PassID) (newExceptions int64, err error) {
	return queryValueWithRetry[int64](ctx, db, `SELECT daybook.settle_pass($1, $2, $3)`,
		date, pass.PassNumber, pass.Token)
}

// FailPass marks the pass that was requested at requestedAt as failed, if it is still running.
func (db *DB) FailPass(ctx context.Context, date statement.Date, requestedAt time.Time, cause string) error {
	return db.execWithRetry(ctx, `SELECT daybook.fail_pass($1, $2, $3)`, date, requestedAt, cause)
}

// ListPasses returns a day's passes, oldest first.
func (db *DB) ListPasses(ctx context.Context, date statement.Date) ([]model.Pass, error) {
	return queryRows[model.Pass](ctx, db.pool, `
		SELECT pass_number, run_id, state, started_at, ended_at, is_full AS full,
		       coalesce(sum(recorded), 0) AS recorded,
		       coalesce(sum(duplicates), 0) AS duplicates,
		       coalesce(sum(exceptions), 0) AS exceptions,
		       coalesce(sum(passed_on_retry), 0) AS passed_on_retry,
		       p.restored + coalesce(sum(r.restored), 0) AS restored,
		       coalesce(cause, daybook.get_last_pass_error(business_date, pass_number), '') AS cause
		FROM daybook.passes AS p
		LEFT JOIN daybook.receipts AS r USING (business_date, pass_number)
		WHERE business_date = $1
		GROUP BY business_date, pass_number
		ORDER BY pass_number`, date)
}

// ListFallbacks returns the number of a day's rows that each region handled as a fallback for their preferred region.
// Rows that passed on retry are subtracted, because an earlier receipt has already counted them.
func (db *DB) ListFallbacks(ctx context.Context, date statement.Date) ([]model.Fallback, error) {
	return queryRows[model.Fallback](ctx, db.pool, `
		SELECT preferred_region, region, sum(recorded + duplicates + exceptions - passed_on_retry) AS rows
		FROM daybook.receipts
		WHERE business_date = $1 AND preferred_region NOT IN ('', region)
		GROUP BY preferred_region, region
		ORDER BY preferred_region, region`, date)
}

package correct

import (
	"context"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// RepairInput selects the day whose damaged statements are repaired.
type RepairInput struct {
	Date statement.Date
	// AcceptLosses accepts as lost the missing statements that have neither a stored copy nor a pool row.
	AcceptLosses bool
	Author       model.Author
}

// RepairResult holds the counts of a [RepairDay] call and the updated day.
type RepairResult struct {
	model.Day
	db.RepairResult
	LossesAccepted int64 `json:"losses_accepted"`
}

// Err returns an error if statements are still damaged.
func (r RepairResult) Err() error {
	if r.Damaged == 0 {
		return nil
	}
	if r.Closed {
		return fmt.Errorf(`%s still has %s missing or altered, with no copy to restore, and is closed; `+
			`have a controller run "starter reopen %[1]s --reason TEXT", repeat this command, and close the day again`,
			r.Date, operations.FormatCount(r.Damaged, "statement"))
	}
	return fmt.Errorf(`%s still has %s missing or altered, with no copy to restore; run "starter run %[1]s --again", `+
		`which restores from the pool, and then "starter verify %[1]s"; if some remain, see docs/runbook.md`,
		r.Date, operations.FormatCount(r.Damaged, "statement"))
}

// RepairDay verifies a day and restores its damaged statements to the values that Daybook stored. Calling it again
// resumes an interrupted repair.
func RepairDay(ctx context.Context, d operations.Deployment, in RepairInput) (r RepairResult, err error) {
	if err := operations.RequireReason(in.Author); err != nil {
		return r, err
	}
	defer d.ReportLockWaits(ctx)()
	operations.ReportActiveRun(ctx, d)
	if err := d.DB.RecordDamage(ctx, in.Date); err != nil {
		return r, err
	}
	r.RepairResult, err = d.DB.RepairDay(ctx, in.Date, in.Author)
	if r.Restored > 0 {
		operations.RequestContinuityCheck(ctx, d)
	}
	if err == nil && in.AcceptLosses {
		r.LossesAccepted, err = d.DB.AcceptLosses(ctx, in.Date, in.Author)
	}
	if err != nil {
		return r, err
	}
	if err := d.DB.RecordDamage(ctx, in.Date); err != nil {
		return r, err
	}
	r.Day, err = d.DB.GetDay(ctx, in.Date)
	return r, err
}

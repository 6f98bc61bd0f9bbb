package check

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// The kinds of warning about housekeeping and erasure.
const (
	ProblemHousekeepingStopped ProblemKind = "housekeeping_stopped" // it has not run for two days
	ProblemHousekeepingFailed  ProblemKind = "housekeeping_failed"  // its latest run failed
	ProblemExpiryBlocked       ProblemKind = "expiry_held_back"     // its expiry is blocked and overdue
	ProblemErasureUnfinished   ProblemKind = "erasure_unfinished"   // an erasure has begun and has not finished
)

// maxHousekeepingGap tolerates one missed run, as when a daylight saving transition skips its scheduled time.
const maxHousekeepingGap = 50 * time.Hour

// overdueDays is how many days a day's expiry may be blocked before that is a warning. A month is closed only after it
// ends, so some delay is normal with a short retention period.
const overdueDays = 45

// checkHousekeeping adds housekeeping's findings to h, and warns if housekeeping has stopped or failed. Warnings that
// concern no specific day are dated lastEnded.
func checkHousekeeping(ctx context.Context, d operations.Deployment, h *Health, lastEnded statement.Date) error {
	failed, err := d.DB.ListFailedVerifications(ctx)
	if err != nil {
		return err
	}
	for _, f := range failed {
		h.OK = false
		h.Problems = append(h.Problems,
			Problem{f.Date, ProblemDamaged, f.Text + `; after repairing it, run "starter housekeep"`})
	}
	warn := func(date statement.Date, kind ProblemKind, format string, args ...any) {
		h.Warnings = append(h.Warnings, Problem{date, kind, fmt.Sprintf(format, args...)})
	}

	const messagePrefix = "and the days before it are not being maintained, because "
	switch last, err := d.DB.GetHousekeepingStatus(ctx); {
	case err != nil:
		return err
	case last.Elapsed > maxHousekeepingGap:
		warn(lastEnded, ProblemHousekeepingStopped, messagePrefix+`housekeeping has not completed since %s; `+
			`run "starter schedule show" and "starter housekeep"`, operations.FormatTimestamp(last.EndedAt))
	case last.Failure != "":
		warn(lastEnded, ProblemHousekeepingFailed, messagePrefix+`housekeeping failed at %s: %s; `+
			`repair that, and run "starter housekeep"`, operations.FormatTimestamp(last.EndedAt), last.Failure)
	}

	differences, err := ListSourceProblems(ctx, d)
	if err != nil {
		return err
	}
	h.Problems = append(h.Problems, differences...)
	h.OK = h.OK && len(differences) == 0

	unfinished, err := d.DB.ListUnfinishedErasures(ctx)
	if err != nil {
		return err
	}
	for _, startedAt := range unfinished {
		warn(lastEnded, ProblemErasureUnfinished, `or a day before it may still have details that are to be erased, `+
			`because the erasure of %s has not finished; find it with "starter audit", and repeat it`,
			operations.FormatTimestamp(startedAt))
	}
	return warnOfOverdueExpiry(ctx, d, h, lastEnded)
}

func warnOfOverdueExpiry(ctx context.Context, d operations.Deployment, h *Health, lastEnded statement.Date) error {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil || settings.StatementRetention == "" {
		return err
	}
	due, err := d.DB.ListDaysToExpire(ctx, settings.StatementRetention)
	if len(due) == 0 || due[0].After(lastEnded.AddDays(-settings.StatementRetention.CountDays()-overdueDays)) {
		return err
	}
	blockers, err := ListExpiryBlockers(ctx, d, due[0])
	for _, blocker := range blockers {
		h.Warnings = append(h.Warnings, Problem{blocker.Date, ProblemExpiryBlocked, blocker.Text})
	}
	return err
}

// ListExpiryBlockers returns a message for each condition that prevents date from expiring.
func ListExpiryBlockers(
	ctx context.Context,
	d operations.Deployment,
	date statement.Date,
) (messages []model.DayMessage, err error) {
	blockers, err := d.DB.ListExpiryBlockers(ctx, date)
	for _, blocker := range blockers {
		messages = append(messages, model.DayMessage{Date: date, Text: "cannot expire, because it " + blocker})
	}
	return messages, err
}

package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// ProblemKind classifies a [Problem]. Monitoring systems match these values.
type ProblemKind string

// The kinds of problem.
const (
	ProblemFailed      ProblemKind = "failed"       // its last run failed
	ProblemRunning     ProblemKind = "running"      // it is due, and its run has not finished
	ProblemMissed      ProblemKind = "missed"       // it is due, and no run has settled it
	ProblemWaiting     ProblemKind = "waiting"      // it had settled, and more rows have arrived
	ProblemMissingFeed ProblemKind = "missing_feed" // it has fewer statements than its declared or typical count
	ProblemExceptions  ProblemKind = "exceptions"   // it has open exceptions
	ProblemFuture      ProblemKind = "future"       // it has rows, and its date is past the horizon
	ProblemDamaged     ProblemKind = "damaged"      // its statements were changed outside Daybook
	ProblemContinuity  ProblemKind = "continuity"   // it has open continuity breaks
)

// ProblemContinuityStalled is the warning that the continuity check is failing or overdue.
const ProblemContinuityStalled ProblemKind = "continuity_stalled"

// Problem is a condition of a day that requires operator action.
type Problem struct {
	Date statement.Date `json:"date"`
	Kind ProblemKind    `json:"kind"`
	// Text describes the problem and its remedy. It completes a sentence that begins with Date.
	Text string `json:"text"`
}

// Health is the result of [GetHealth].
type Health struct {
	OK       bool      `json:"ok"`
	Problems []Problem `json:"problems"`
	// Warnings affect neither OK nor [Health.Err], except after [Health.WithWarningsAsErrors].
	Warnings []Problem `json:"warnings"`

	strict bool
}

// WithWarningsAsErrors returns a copy of h in which warnings also fail the check.
func (h Health) WithWarningsAsErrors() Health {
	h.strict, h.OK = true, h.OK && len(h.Warnings) == 0
	return h
}

// GetHealth returns the problems and warnings of all days. A day is due once grace has elapsed since its cutoff; a
// grace of 0 means the deployment's deadline. It queries only PostgreSQL, so it works while Temporal and all workers
// are down.
func GetHealth(ctx context.Context, d operations.Deployment, grace time.Duration) (Health, error) {
	settings, err := d.DB.GetSettings(ctx)
	if err != nil {
		return Health{}, err
	}
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return Health{}, err
	}
	lastDue, err := d.DB.GetLastEndedDayWithLag(ctx, cmp.Or(grace, settings.Deadline))
	if err != nil {
		return Health{}, err
	}
	days, err := d.DB.ListDays(ctx, lastEnded.AddDays(1))
	if err != nil {
		return Health{}, err
	}
	farDays, err := d.DB.ListDaysBeyondHorizon(ctx)
	if err != nil {
		return Health{}, err
	}
	health := buildHealth(days, farDays, lastDue)
	if err := checkContinuity(ctx, d, &health); err != nil {
		return Health{}, err
	}
	err = checkHousekeeping(ctx, d, &health, lastEnded)
	return health, err
}

// checkContinuity adds a problem to health for each day with open breaks, and a warning if the check has stalled. It
// uses each day's last completed check, so that breaks stay visible while a new check is pending.
func checkContinuity(ctx context.Context, d operations.Deployment, health *Health) error {
	days, err := d.DB.ListDaysWithBreaks(ctx)
	if err != nil {
		return err
	}
	for _, day := range days {
		health.OK, health.Problems = false, append(health.Problems, NewContinuityProblem(day))
	}
	failure, err := d.DB.GetContinuityFailure(ctx)
	if failure != nil {
		warning := Problem{failure.LastDay, ProblemContinuityStalled, describeContinuityFailure(*failure)}
		health.Warnings = append(health.Warnings, warning)
	}
	return err
}

// NewContinuityProblem returns the problem of a day that has open continuity breaks.
func NewContinuityProblem(day db.DayBreakCount) Problem {
	return Problem{day.Date, ProblemContinuity, DescribeBreaks(day.Date, day.Breaks)}
}

func describeContinuityFailure(failure db.ContinuityFailure) string {
	const messagePrefix = "may have undetected continuity breaks, "
	if failure.LastError != "" {
		return fmt.Sprintf(messagePrefix+`because the workers' check keeps failing: %s; repair that, `+
			`and run "starter run %s --again" if they have stopped retrying`, failure.LastError, failure.LastDay)
	}
	return fmt.Sprintf(messagePrefix+`because the workers' check is over half an hour behind; `+
		`run "starter doctor", and "starter verify %s --continuity" to catch up`, failure.LastDay)
}

func buildHealth(days, farDays []model.Day, lastDue statement.Date) Health {
	health := Health{Problems: []Problem{}, Warnings: []Problem{}}
	for _, d := range farDays {
		text := fmt.Sprintf(`is far in the future, and has %s waiting; if the date is a mistake, `+
			`run "starter exceptions set-aside %s --reason TEXT"; if it is right, run "starter expect %[2]s COUNT"`,
			operations.FormatCount(d.Waiting, "row"), d.Date)
		health.Problems = append(health.Problems, Problem{d.Date, ProblemFuture, text})
	}
	for _, d := range days {
		health.Problems = append(health.Problems, FindProblems(d, !d.Date.After(lastDue))...)
	}
	health.OK = len(health.Problems) == 0
	return health
}

// FindProblems returns the problems of one day. Unless due is true, it reports only a failed run, damaged statements
// and open exceptions.
func FindProblems(d model.Day, due bool) (problems []Problem) {
	add := func(kind ProblemKind, format string, args ...any) {
		problems = append(problems, Problem{d.Date, kind, fmt.Sprintf(format, args...)})
	}
	switch {
	case d.State == model.Failed && d.UnreachableSince != nil:
		wasRelist := !d.Unlisted
		add(ProblemFailed, `failed while its source was unreachable; when it is reachable, run "%s"`,
			operations.FormatRunCommand(d.Date, wasRelist))
	case d.State == model.Failed:
		add(ProblemFailed, `failed; run "starter status %s" to see why`, d.Date)
	case !due || d.State == model.Settled:
	case d.State == model.Running && d.UnreachableSince != nil:
		add(ProblemRunning, `is waiting for its source, which has been unreachable since %s; restore the source, `+
			`and run "starter status %s" to see the error, and whether the run has been terminated`,
			operations.FormatTimestamp(*d.UnreachableSince), d.Date)
	case d.State == model.Running:
		add(ProblemRunning, `is still running, or its run was terminated; run "starter status %s" to see which`, d.Date)
	case d.Unlisted && d.SettledAt != nil:
		add(ProblemMissed, `has never been listed, although the source owes it; run "starter run %s", or, if the `+
			`source does not cover this day, run "starter setup --source-from DATE" with a later date`, d.Date)
	case d.Unlisted:
		add(ProblemMissed, `was missed, and the source has not listed it; run "starter run %s"; but if --cron `+
			`starts each day some time after its cutoff, wait for that, and give this check a longer --grace`, d.Date)
	case d.Ahead:
		add(ProblemMissed, `was recorded ahead, but has not settled since its cutoff; run "starter run %s"`, d.Date)
	case d.SettledAt == nil:
		add(
			ProblemMissed,
			`was missed, and has %s waiting; run "starter run %s"`,
			operations.FormatCount(d.Waiting, "row"),
			d.Date,
		)
	case d.Waiting > 0:
		add(
			ProblemWaiting,
			`has %s waiting; run "starter run %s"`,
			operations.FormatCount(d.Waiting, "late row"),
			d.Date,
		)
	case d.Damaged == 0: // the statements were restored, or were written by another program
		add(ProblemDamaged, `has not run since statements were deleted manually; run "starter run %s"`, d.Date)
	}
	if damage := DescribeDamage(d); damage != "" {
		add(ProblemDamaged, "%s", damage)
	}
	if missing := d.DescribeMissingFeed(); due && missing != "" {
		add(ProblemMissingFeed,
			`is short: %s; import the rest, or run "starter expect %s --acknowledge" if no more will come`,
			missing, d.Date)
	}
	if d.OpenExceptions > 0 {
		add(ProblemExceptions, `has %s; run "starter exceptions list %s"`,
			operations.FormatCount(d.OpenExceptions, "open exception"), d.Date)
	}
	return problems
}

// DescribeDamage completes a sentence about a day that has damaged statements. It returns "" for any other day.
func DescribeDamage(d model.Day) string {
	if d.Damaged == 0 {
		return ""
	}
	next := fmt.Sprintf(`"starter verify %s" to see what to do`, d.Date)
	if d.State == model.Waiting {
		next = fmt.Sprintf(`"starter run %s", which restores missing ones, and then %s`, d.Date, next)
	}
	return fmt.Sprintf("has %s missing or altered; run %s", operations.FormatCount(d.Damaged, "statement"), next)
}

// DescribeBreaks completes a sentence about a day that has open continuity breaks.
func DescribeBreaks(date statement.Date, breaks int64) string {
	count := operations.FormatCount(breaks, "continuity break")
	return fmt.Sprintf(`has %s; run "starter breaks list %s" for details, and then correct the statements or, `+
		`if they are right, run "starter breaks accept %[2]s ID --reason TEXT"`, count, date)
}

// Err returns nil if the check passed, [operations.ErrOpenExceptions] if open exceptions are the only failures, and
// otherwise an error that lists the affected dates.
func (h Health) Err() error {
	failures := h.Problems
	if h.strict {
		failures = slices.Concat(h.Problems, h.Warnings)
	}
	var dates []string
	for _, problem := range failures {
		if date := problem.Date.String(); !slices.Contains(dates, date) {
			dates = append(dates, date)
		}
	}
	switch {
	case len(failures) == 0:
		return nil
	case !slices.ContainsFunc(failures, func(p Problem) bool { return p.Kind != ProblemExceptions }):
		return operations.ErrOpenExceptions
	}
	return fmt.Errorf("these days need attention: %.200s; see the remedies listed above",
		strings.Join(dates, ", "))
}

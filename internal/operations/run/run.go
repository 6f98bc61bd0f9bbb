package run

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

// DefaultParallel is the default number of days that run concurrently.
const DefaultParallel = 2

// Input selects the day that [ExecuteDay] runs.
type Input struct {
	// Date is the day. The zero value means the last day that has ended.
	Date statement.Date
	// Rerun forces a full pass, even if the day is settled.
	Rerun bool
	// Relist repeats the day's source listing.
	Relist bool
}

// Result is the state of a day after a request to run it.
type Result struct {
	model.Day
	// Started is whether this request started a workflow, rather than finding the day running or settled.
	Started bool `json:"started"`
	// Cause is the run's failure message, or "" on success.
	Cause string `json:"cause,omitempty"`
	// relist is whether the request included a relist.
	relist bool
}

// Err is [Results.Err] for one day.
func (r Result) Err() error { return Results{r}.Err() }

// Results are the results of several days, in the order in which the days were started.
type Results []Result

// Err returns the first failure if a day failed, and otherwise [operations.ErrOpenExceptions] if any day has open
// exceptions.
func (results Results) Err() error {
	for _, r := range results {
		if r.Cause != "" {
			return fmt.Errorf("%s: %s\n"+`Once the cause is fixed, run "%s"`,
				r.WorkflowID, r.Cause, operations.FormatRunCommand(r.Date, r.relist))
		}
	}
	if slices.ContainsFunc(results, func(r Result) bool { return r.OpenExceptions > 0 }) {
		return operations.ErrOpenExceptions
	}
	return nil
}

// ListDays returns the Day of each result.
func (results Results) ListDays() (days []model.Day) {
	for _, r := range results {
		days = append(days, r.Day)
	}
	return days
}

// ExecuteDay starts a day unless it is running or settled, and waits for it. A failed day is a result, not an error.
func ExecuteDay(ctx context.Context, d operations.Deployment, in Input) (Result, error) {
	date, err := d.ResolveDate(ctx, in.Date)
	if err != nil {
		return Result{}, err
	}
	start, err := prepareStart(ctx, d, model.StartInput{Date: date, Manual: true, Rerun: in.Rerun, Relist: in.Relist})
	if err != nil {
		return Result{}, err
	}
	return startAndWait(ctx, d, start, true)
}

// ExecutePendingDays runs every day that has ended and is not settled, oldest first. Like a sweep, it does not count as
// a manual request for those days, so days before the source's first date are not listed.
func ExecutePendingDays(ctx context.Context, d operations.Deployment) (Results, error) {
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return nil, err
	}
	start, err := prepareStart(ctx, d, model.StartInput{Date: lastEnded})
	if err != nil {
		return nil, err
	}
	dates, err := d.DB.ListPendingDates(ctx, lastEnded)
	if err != nil {
		return nil, err
	}
	slices.Reverse(dates)
	return ExecuteDays(ctx, d, dates, start, DefaultParallel)
}

// prepareStart rejects a start that the workflow would reject or ignore, and sets in.Cutoff from the settings.
func prepareStart(ctx context.Context, d operations.Deployment, in model.StartInput) (model.StartInput, error) {
	if err := d.DB.AssertCanStartRun(ctx); err != nil {
		return in, err
	}
	settings, err := d.DB.GetSettings(ctx)
	if err != nil {
		return in, err
	}
	lastEnded, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return in, err
	}
	in.Cutoff = settings.Cutoff()
	if err := checkRunnable(in, settings, lastEnded); err != nil {
		return in, err
	}
	if in.Relist {
		if err := d.DB.AssertNotExpired(ctx, in.Date); err != nil {
			return in, err
		}
		d.Reportf(`A relist adds only rows that are new or differ. It cannot see a row that was deleted, or a change ` +
			`behind a bare ID. For those, run "starter reconcile".`)
	}
	return in, nil
}

// checkRunnable allows any day up to the open one, which is the day after lastEnded.
func checkRunnable(in model.StartInput, settings model.Settings, lastEnded statement.Date) error {
	openDay := lastEnded.AddDays(1)
	switch {
	case in.Date.After(openDay):
		return operations.InputErrorf("%s is in the future: the current day is %s, until its cutoff at %s; "+
			"specify that date or an earlier one", in.Date, openDay, settings.Cutoff())
	case in.Relist && !settings.Source:
		return operations.InputErrorf(`--relist needs a source, and this deployment has none; ` +
			`omit it, and add statements with "starter import"`)
	case in.Relist && in.Date.After(lastEnded):
		return operations.InputErrorf(
			"%s cannot be listed until it has ended; wait for its cutoff at %s, or omit --relist",
			in.Date,
			settings.Cutoff(),
		)
	}
	return nil
}

// ExecuteDays runs dates in order, up to parallel at a time. Each starts with a copy of template with Date replaced. A
// failed day does not stop the others.
func ExecuteDays(
	ctx context.Context, d operations.Deployment, dates []statement.Date, template model.StartInput, parallel int,
) (Results, error) {
	starts := make([]model.StartInput, len(dates))
	for i, date := range dates {
		starts[i] = template
		starts[i].Date = date
	}
	return executeStarts(ctx, d, starts, parallel)
}

// executeStarts is [ExecuteDays] with a separate input for each day.
func executeStarts(
	ctx context.Context, d operations.Deployment, starts []model.StartInput, parallel int,
) (Results, error) {
	// Connect once before the goroutines do, so that they share the connection.
	if _, err := d.Connect(ctx); err != nil {
		return nil, err
	}
	results := make(Results, len(starts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, in := range starts {
		group.Go(func() (err error) {
			results[i], err = startAndWait(ctx, d, in, len(starts) == 1)
			return err
		})
	}
	return results, group.Wait()
}

// startAndWait starts the day's workflow if necessary and waits for it. watch is passed to [WaitForDay].
func startAndWait(
	ctx context.Context,
	d operations.Deployment,
	in model.StartInput,
	watch bool,
) (result Result, err error) {
	starter, err := d.NewStarter(ctx)
	if err != nil {
		return result, err
	}
	start, err := starter.Start(ctx, in)
	if err != nil {
		return result, fmt.Errorf(`cannot start %s: %w; run "starter doctor" to check the deployment`, in.Date, err)
	}
	id := model.FormatWorkflowID(in.Date)
	d.Reportf("%s: %s", id, start.Outcome)
	result.Started, result.relist = start.Outcome == model.Started, in.Relist

	var outcome workflows.DayResult
	if start.Outcome != model.AlreadySettled {
		if outcome, result.Cause, err = WaitForDay(ctx, d, start, watch); err != nil {
			return result, err
		}
	}
	if needsAnotherRun(in, result, outcome) {
		d.Reportf("%s: that run has finished, and did not cover this request; starting another", id)
		return startAndWait(ctx, d, in, watch)
	}
	if listing := outcome.Listing; listing.ListedAt != nil {
		d.Reportf("%s: the source listed %s, and %d of them went into the pool",
			id, operations.FormatCount(listing.Listed, "row"), listing.Added)
	}
	if result.Day, err = d.DB.GetDay(ctx, in.Date); err != nil {
		return result, err
	}
	if in.Manual {
		if err := reportIfNeverListed(ctx, d, result.Day); err != nil {
			return result, err
		}
	}
	return finalizeResult(d, result, outcome)
}

// needsAnotherRun reports whether the request joined an existing run that succeeded but did not cover the request.
//
// An existing run never satisfies a relist, because it may have queried the source before the request was made.
func needsAnotherRun(in model.StartInput, result Result, outcome workflows.DayResult) bool {
	if result.Started || result.Cause != "" {
		return false
	}
	stillUnlisted := outcome.Unlisted && outcome.OnlyNew &&
		!outcome.Ahead // a record-ahead run that started after the cutoff
	return in.Relist || in.Rerun && outcome.OnlyNew || stillUnlisted
}

// finalizeResult compares the workflow's outcome with the day's state in PostgreSQL, and reports any remaining work.
func finalizeResult(d operations.Deployment, result Result, outcome workflows.DayResult) (Result, error) {
	id := result.WorkflowID
	switch {
	case result.Cause != "" && result.State != model.Settled:
		result.State = model.Failed // a terminated run cannot record its own failure in PostgreSQL
	case outcome.Ahead:
		d.Reportf(
			"%s: the day has not ended, and will be settled after its cutoff, %s",
			id,
			operations.FormatTimestamp(result.EndsAt),
		)
	case result.SettledAt == nil:
		return result, fmt.Errorf("%s has completed, but not in this database; "+
			"check that DATABASE_URL is the same as the workers'", id)
	case result.Waiting > 0:
		d.Reportf("%s: %s arrived after the run began; run the day again to finish it",
			id, operations.FormatCount(result.Waiting, "row"))
	}
	if missing := result.DescribeMissingFeed(); missing != "" {
		d.Reportf("%s: %s", id, missing)
	}
	if damage := check.DescribeDamage(result.Day); damage != "" {
		d.Reportf("%s: it %s", id, damage)
	}
	return result, nil
}

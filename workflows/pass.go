package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// runPass runs one pass over the day: it lists and plans the day, runs the batches, and settles. planned is true if the
// run continued as new during the pass, and so already has a plan.
func (r *dayRun) runPass(ctx workflow.Context, planned bool) (settled activities.SettleResult, err error) {
	if !planned {
		if err := r.planPass(ctx); err != nil {
			return settled, err
		}
	}
	if err := r.runBatches(ctx); err != nil {
		return settled, err
	}
	if r.Plan.IsSkipped() {
		settled.Day, err = r.readDay(ctx, r.date, maxOutage)
		return settled, err
	}
	r.setPhase(ctx, "settling")
	activityCtx := r.withActivityOptions(ctx, "check that every planned row has an outcome", maxOutage)
	in := activities.SettleInput{Date: r.date, PassID: r.Plan.PassID}
	err = workflow.ExecuteActivity(activityCtx, activities.SettleName, in).Get(ctx, &settled)
	return settled, err
}

// planPass opens a new pass, lists the day if required, and splits the day's pool into batches.
func (r *dayRun) planPass(ctx workflow.Context) error {
	r.PassCount++
	r.RequestedAt = workflow.Now(ctx)
	if r.MustList {
		if err := r.runListing(ctx); err != nil {
			return err
		}
	}
	r.setPhase(ctx, "planning")
	activityCtx := r.withActivityOptions(ctx, "split the pool into batches", maxOutage)
	request := r.in.buildPassRequest(r.date, r.DeadlineStart, r.RequestedAt)
	var plan activities.PlanResult
	if err := workflow.ExecuteActivity(activityCtx, activities.PlanName, request).Get(ctx, &plan); err != nil {
		return err
	}
	r.Plan, r.Groups, r.Failure = plan, nil, ""
	for _, group := range plan.Groups {
		r.Groups = append(r.Groups, &batchGroup{BatchGroup: group, Next: group.First})
	}
	r.Progress.resetForPlan(plan.Plan)
	return nil
}

// runListing copies the day's statements from the source into the pool. It opens the pass, and Plan continues the same
// pass because it has the same RequestedAt.
func (r *dayRun) runListing(ctx workflow.Context) error {
	r.setPhase(ctx, "listing")
	ctx = r.withListingOptions(ctx, ListQueue, "query the source for the day's statements")
	request := r.in.buildPassRequest(r.date, r.DeadlineStart, r.RequestedAt)
	listing := workflow.ExecuteActivity(ctx, activities.ListName, request)

	// While the activity is being retried, show its latest error.
	failures := workflow.GetSignalChannel(ctx, activities.ListingErrorSignal)
	selector := workflow.NewSelector(ctx).
		AddFuture(listing, func(workflow.Future) {}).
		AddReceive(failures, func(workflow.ReceiveChannel, bool) {
			failures.ReceiveAsync(&r.Progress.ListingError)
			r.setPhase(ctx, "listing")
		})
	for !listing.IsReady() {
		selector.Select(ctx)
	}
	r.Progress.ListingError = ""
	return listing.Get(ctx, &r.Progress.Listing)
}

// readDay returns a day's state and counts. It retries until timeout has elapsed.
func (w workflowSet) readDay(ctx workflow.Context, date statement.Date, timeout time.Duration) (model.Day, error) {
	name := activities.ReadDayName
	if predatesChange(ctx, changeReadDayActivity) {
		name = activities.SettleName
	}
	activityCtx := w.withActivityOptions(ctx, "read the state of "+date.String(), timeout)
	var read activities.ReadDayResult
	err := workflow.ExecuteActivity(activityCtx, name, activities.ReadDayInput{Date: date}).Get(ctx, &read)
	return read.Day, err
}

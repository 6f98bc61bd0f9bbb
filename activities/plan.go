package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
)

// The search attributes of a day's workflow.
var (
	DateAttribute    = temporal.NewSearchAttributeKeyKeyword("DaybookDate")
	OutcomeAttribute = temporal.NewSearchAttributeKeyKeyword("DaybookOutcome")
)

// ReadSettingsResult holds the settings that a run needs before the Plan activity, which may be slow, completes.
type ReadSettingsResult struct {
	// Deadline is how long the run may take before an alarm is raised.
	Deadline time.Duration `json:"deadline_ns"`
	// Searchable reports whether the search attributes are registered. Setting an unregistered one would block the
	// workflow.
	Searchable bool `json:"searchable"`
	// MustList reports whether the pass must begin with a listing. It is set only in a deployment with a source.
	MustList bool `json:"must_list,omitempty"`
	// AheadUntil is the day's cutoff if a pass that begins before it cannot settle the day, which is the case with a
	// source or with recording ahead. Otherwise it is zero.
	AheadUntil time.Time `json:"ahead_until,omitzero"`
}

// ReadSettings returns the settings that a run needs before it requests the pass described by in.
func (a *Activities) ReadSettings(ctx context.Context, in model.PassRequest) (ReadSettingsResult, error) {
	return runAttempt(ctx, a, a.newDayLogger(ctx, in.Date), func(ctx context.Context) (ReadSettingsResult, error) {
		settings, err := a.DB.GetSettings(ctx)
		if err != nil {
			return ReadSettingsResult{}, err
		}
		mustList, err := a.DB.IsListingRequired(ctx, in)
		if err != nil {
			return ReadSettingsResult{}, err
		}
		aheadUntil, err := a.DB.GetRecordAheadEnd(ctx, in.Date)
		if err != nil {
			return ReadSettingsResult{}, err
		}
		return ReadSettingsResult{
			Deadline:   settings.Deadline,
			Searchable: a.hasSearchAttributes(ctx),
			MustList:   mustList && !in.Ahead,
			AheadUntil: aheadUntil,
		}, nil
	})
}

// hasSearchAttributes reports whether the namespace is known to have Daybook's search attributes. Listing them requires
// operator permissions. A visibility query does not, and Temporal rejects one that uses an unknown attribute.
func (a *Activities) hasSearchAttributes(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, err := a.Temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{
		Query: fmt.Sprintf("%s = 'none' AND %s = 'none'", DateAttribute.GetName(), OutcomeAttribute.GetName()),
	})
	return err == nil
}

// PlanResult is the result of [Activities.Plan]: the plan, and the settings to run its batches with.
type PlanResult struct {
	model.Plan
	model.Settings
}

// Plan splits the day's pool into batches. It opens the day's next pass, unless the listing has done so.
func (a *Activities) Plan(ctx context.Context, in model.PassRequest) (PlanResult, error) {
	logger := a.newDayLogger(ctx, in.Date)
	return runAttempt(ctx, a, logger, func(ctx context.Context) (PlanResult, error) {
		if err := a.PlanSemaphore.Acquire(ctx, 1); err != nil {
			return PlanResult{}, err
		}
		defer a.PlanSemaphore.Release(1)
		settings, err := a.DB.GetSettings(ctx)
		if err != nil {
			return PlanResult{}, err
		}
		plan, err := a.DB.PlanPass(ctx, getRunID(ctx), in)
		if in.Ahead && errors.Is(err, db.ErrUnlisted) {
			// The day has ended since the run started. The daily schedule, which may be configured to fire after the
			// cutoff, starts its listing.
			return PlanResult{Settings: settings}, nil
		}
		if err == nil && !plan.IsSkipped() {
			logger.Info("pass planned", zap.Int("generation", plan.PassNumber), zap.Int64("rows", plan.Rows))
		}
		return PlanResult{plan, settings}, err
	})
}

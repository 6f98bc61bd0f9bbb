package correct

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/workflows"
)

// PreviewInput selects recorded days to reprocess with the current Processor, without changing their statements.
type PreviewInput struct {
	model.DateRange
	// Flags force a flag on or off for every statement. Each is NAME=on or NAME=off.
	Flags []string
	Actor string
}

// Validate checks the range and the flags.
func (in PreviewInput) Validate() error {
	_, err := in.parseScope()
	return err
}

func (in PreviewInput) parseScope() (db.RestatementScope, error) {
	scope := db.RestatementScope{From: in.First, To: in.Last}
	for _, input := range in.Flags {
		switch name, value, _ := strings.Cut(input, "="); {
		case !flags.NamePattern.MatchString(name) || value != "on" && value != "off":
			return scope, operations.InputErrorf("invalid --flag %.80q: expected NAME=on or NAME=off", input)
		case slices.Contains(scope.FlagsOn, name) || slices.Contains(scope.FlagsOff, name):
			return scope, operations.InputErrorf("--flag specifies %s twice; specify each flag once", name)
		case value == "on":
			scope.FlagsOn = append(scope.FlagsOn, name)
		default:
			scope.FlagsOff = append(scope.FlagsOff, name)
		}
	}
	return scope, operations.ValidateDateRange(in.DateRange)
}

// PreviewResult is the outcome of a preview or a reconciliation. Number is set even after a failure.
type PreviewResult struct {
	Number int
	// Cause is the failure message, or "" on success.
	Cause string
}

// Err returns an error if the workflow failed.
func (r PreviewResult) Err() error {
	if r.Cause == "" {
		return nil
	}
	return fmt.Errorf("restatement %d: %s\nOnce the cause is fixed, repeat the command", r.Number, r.Cause)
}

// PreviewRestatement creates a restatement, starts its preview workflow and waits for it.
func PreviewRestatement(
	ctx context.Context,
	d operations.Deployment,
	in PreviewInput,
) (result PreviewResult, err error) {
	scope, err := in.parseScope()
	if err != nil {
		return result, err
	}
	// Connect first, so that an unreachable Temporal leaves no unfinished restatement behind.
	starter, err := d.NewStarter(ctx)
	if err != nil {
		return result, err
	}
	restatement, err := d.DB.OpenRestatement(ctx, scope, in.Actor)
	if err != nil {
		return result, err
	}
	run, err := starter.StartPreview(ctx, restatement)
	if err != nil {
		return result, newStartError(restatement, err)
	}
	return waitForPreview(ctx, d, starter, restatement, run,
		operations.NewWorkerCheck(starter.Temporal, workflows.BackgroundQueue, temporalclient.ListBackgroundRegions))
}

func newStartError(r model.Restatement, err error) error {
	return fmt.Errorf(`cannot start the workflow of restatement %d: %w; run "starter doctor" to check the deployment`,
		r.Number, err)
}

// waitForPreview waits for the workflow of a preview or a reconciliation, and reports the first of warnings that
// applies.
func waitForPreview(
	ctx context.Context,
	d operations.Deployment,
	starter temporalclient.Starter,
	r model.Restatement,
	run client.WorkflowRun,
	warnings ...operations.WarningCheck,
) (PreviewResult, error) {
	d.Reportf(`%s: started. It continues if you interrupt this command; run "starter restate show %d" to see it.`,
		run.GetID(), r.Number)
	operations.ReportActiveRun(ctx, d)

	defer operations.StartWatcher(
		ctx,
		func(ctx context.Context) { operations.ReportFirstWarning(ctx, d, warnings...) },
	)()
	cause, err := operations.WaitForWorkflow(ctx, d, starter.Temporal, run.GetID(), run.GetRunID(), new(struct{}))
	return PreviewResult{Number: r.Number, Cause: cause}, err
}

// ApplyInput selects the preview or reconciliation whose changes are applied.
type ApplyInput struct {
	Number int
	// Void also voids the statements that a reconciliation found missing from the source.
	Void   bool
	Author model.Author
}

// ApplyRestatement stores a restatement's changes as new versions. Calling it again resumes after an interruption.
func ApplyRestatement(ctx context.Context, d operations.Deployment, in ApplyInput) error {
	if err := operations.RequireReason(in.Author); err != nil {
		return err
	}
	defer operations.RequestContinuityCheck(ctx, d) // after an error too, since some batches may have been stored
	defer d.ReportLockWaits(ctx)()
	operations.ReportActiveRun(ctx, d)
	return d.DB.ApplyRestatement(
		ctx,
		db.ApplyOptions{Number: in.Number, Void: in.Void, Actor: in.Author.Actor, Reason: in.Author.Reason},
	)
}

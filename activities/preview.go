package activities

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// PreviewPlan is the result of [Activities.PlanPreview]: the number of batches, and the settings to run them with.
type PreviewPlan struct {
	Batches int `json:"batches"`
	model.Settings
}

// PlanPreview splits a restatement's days into batches. It skips the days that an earlier call has split.
func (a *Activities) PlanPreview(ctx context.Context, in model.Restatement) (PreviewPlan, error) {
	logger := a.Logger.With(zap.Int("restatement", in.Number))
	return runAttempt(ctx, a, logger, func(ctx context.Context) (plan PreviewPlan, err error) {
		if plan.Batches, err = a.DB.SplitRestatement(ctx, in); err != nil {
			return plan, err
		}
		plan.Settings, err = a.DB.GetSettings(ctx)
		return plan, err
	})
}

// PreviewInput is the input of [Activities.Preview].
type PreviewInput struct {
	model.PreviewBatch
	Limits
}

// Preview reads and processes one batch like [Activities.Batch], but modifies no statement. It stores the outputs that
// differ from the recorded statements. It first waits for any run that is still within its deadline.
func (a *Activities) Preview(ctx context.Context, in PreviewInput) error {
	logger := a.Logger.With(zap.Int("restatement", in.Number), zap.Int("batch", in.Batch))
	_, err := runAttempt(ctx, a, logger, func(ctx context.Context) (struct{}, error) {
		if err := a.DB.WaitForRuns(ctx); err != nil {
			return struct{}{}, err
		}
		attemptState := a.DB.NewPreviewAttemptState(in.PreviewBatch)
		return struct{}{}, a.runBatchAttempt(ctx, attemptState, in.Limits, func(options isolate.Options) error {
			return a.previewBatch(ctx, logger, in.PreviewBatch, options)
		})
	})
	return err
}

// previewBuffers reuses batch buffers between previews. Previews do not use [Slots], so that they never block a day's
// run. The garbage collector frees the buffers when no preview is running.
var previewBuffers = sync.Pool{New: func() any { return new(db.Batch) }}

func (a *Activities) previewBatch(
	ctx context.Context, logger *zap.Logger, id model.PreviewBatch, options isolate.Options,
) error {
	if err := a.PreviewCaller.Err(); err != nil {
		return fmt.Errorf("%w: %w", isolate.ErrProcessor, err)
	}
	batch := previewBuffers.Get().(*db.Batch)
	defer previewBuffers.Put(batch)
	if done, err := a.DB.ReadPreview(ctx, id, batch); err != nil || done {
		return err
	}
	if err := ProcessBatch(statement.WithPreview(ctx), a.PreviewCaller, batch, options, logger); err != nil {
		return err
	}
	return a.DB.WritePreview(ctx, id, batch)
}

package testutil

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// RunPass plans, writes and settles one pass of date in this process, for a test that has no Temporal server.
func RunPass(ctx context.Context, database *db.DB, date statement.Date) error {
	plan, err := database.PlanPass(ctx, "run", model.PassRequest{Date: date, RequestedAt: time.Now()})
	if err != nil {
		return err
	}
	for _, group := range plan.Groups {
		for number := group.First; number <= group.Last; number++ {
			name := model.Batch{Date: date, PassID: plan.PassID, Number: number}
			if err := writeBatch(ctx, database, name); err != nil {
				return err
			}
		}
	}
	_, err = database.SettlePass(ctx, date, plan.PassID)
	return err
}

func writeBatch(ctx context.Context, database *db.DB, name model.Batch) error {
	batch := new(db.Batch)
	if _, err := database.ReadBatch(ctx, name, batch); err != nil {
		return err
	}
	if err := activities.ProcessBatch(ctx, &isolate.Caller{}, batch, isolate.Options{}, zap.NewNop()); err != nil {
		return err
	}
	_, err := database.WriteBatch(ctx, batch, "eu")
	return err
}

package activities

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ReadDayInput is the input of [Activities.ReadDay].
type ReadDayInput struct {
	Date statement.Date `json:"date"`
}

// ReadDayResult is the result of [Activities.ReadDay].
type ReadDayResult struct {
	Day model.Day `json:"day"`
}

// ReadDay returns a day's state and counts. It is read-only.
func (a *Activities) ReadDay(ctx context.Context, in ReadDayInput) (ReadDayResult, error) {
	return runAttempt(ctx, a, a.newDayLogger(ctx, in.Date), func(ctx context.Context) (ReadDayResult, error) {
		d, err := a.DB.GetDay(ctx, in.Date)
		return ReadDayResult{d}, err
	})
}

package ingest

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// SetExpectedCount declares the expected statement count of date, and returns the day with its updated shortfall.
func SetExpectedCount(
	ctx context.Context,
	d operations.Deployment,
	date statement.Date,
	statements int64,
	author model.Author,
) (model.Day, error) {
	// A feeder role may set the count but not read the day, so check the read permission before storing the count.
	if _, err := d.DB.GetDay(ctx, date); err != nil {
		return model.Day{}, err
	}
	if err := d.DB.SetExpectedCount(ctx, date, statements, author); err != nil {
		return model.Day{}, err
	}
	return d.DB.GetDay(ctx, date)
}

// AcknowledgeShortfall sets the expected count of date to the number of statements that have arrived, and returns it.
func AcknowledgeShortfall(
	ctx context.Context,
	d operations.Deployment,
	date statement.Date,
	author model.Author,
) (model.Day, int64, error) {
	arrived, err := d.DB.CountArrivedStatements(ctx, date)
	if err != nil {
		return model.Day{}, 0, err
	}
	after, err := SetExpectedCount(ctx, d, date, arrived, author)
	if after.Unlisted {
		d.Reportf("Warning: the source has not listed %s yet, so this is not the size of the whole day. "+
			"It will not be reported as short, whatever the source returns.", date)
	}
	return after, arrived, err
}

package worker

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/doctor"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

// runTrial lists one day from the worker's source and prints the result. It only reads Daybook's database, and does not
// connect to Temporal. args has the date, or is empty for the last day that has ended.
func runTrial(ctx context.Context, o Options, query *sqlsource.Query, args []string, stdout io.Writer) error {
	source, err := selectSource(o.Source, query)
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalidOptions, err)
	}
	if source == nil {
		return fmt.Errorf("%w: --trial needs a source; set Options.Source or DAYBOOK_SOURCE_QUERY", errInvalidOptions)
	}
	var date statement.Date
	if len(args) > 0 {
		if date, err = statement.ParseDate(args[0]); err != nil {
			return fmt.Errorf("%w: %w", errInvalidOptions, err)
		}
	}
	database, err := db.Open(o.DatabaseURL, 1)
	if err != nil {
		return fmt.Errorf("%w: %w", errInvalidOptions, err)
	}
	defer database.Close()
	if err := database.CheckSchema(ctx); err != nil {
		return err
	}
	settings, err := database.GetSettings(ctx)
	if err != nil {
		return err
	}

	listSource := func(scope model.ListingScope, add db.AddRowFunc) (string, error) {
		list, err := source.NewLister(ctx, database, o.Logger, scope, settings.BatchTimeout)
		if err != nil {
			return "", err
		}
		return list(add)
	}
	var result doctor.CheckResult
	if deployment := (operations.Deployment{DB: database}); query != nil {
		result = doctor.RunQueryTrial(ctx, deployment, date, query)
	} else {
		result = doctor.RunSourceTrial(ctx, deployment, settings, date, listSource)
	}
	if _, err := io.WriteString(stdout, doctor.Diagnosis{result}.FormatText()); err != nil || result.OK {
		return err
	}
	return errors.New("the trial listing failed")
}

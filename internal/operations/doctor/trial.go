package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/statement"
)

// Trial is the result of a dry-run listing of a source.
type Trial struct {
	Date     statement.Date `json:"date"`
	StartsAt time.Time      `json:"starts_at"`
	EndsAt   time.Time      `json:"ends_at"`
	// Zone is the time zone that the source ran in.
	Zone string `json:"zone"`
	Rows int64  `json:"rows"`
	// Invalid counts the rows that could not be read, or that the source marked as invalid.
	Invalid int64 `json:"invalid"`
	// Sample has the first few rows, and the first invalid one.
	Sample []TrialRow `json:"sample"`

	// sourceName is the term for the source in text output.
	sourceName string
}

// TrialRow is a row as it would be inserted into the pool.
type TrialRow struct {
	statement.Statement
	// Invalid is the reason that the row is invalid, or "" if it is valid.
	Invalid string `json:"invalid,omitempty"`
}

// trialSampleRows is the number of leading rows in a trial's sample.
const trialSampleRows = 5

// ListFunc passes the statements of scope to add, and returns the time zone in which it listed them.
type ListFunc func(scope model.ListingScope, add db.AddRowFunc) (zone string, err error)

// RunQueryTrial runs the complete query as a listing would, and stores nothing. A zero date means the last day that has
// ended.
func RunQueryTrial(
	ctx context.Context, d operations.Deployment, date statement.Date, query *sqlsource.Query,
) CheckResult {
	trial, err := runTrial(ctx, d, date, func(scope model.ListingScope, add db.AddRowFunc) (string, error) {
		return query.List(ctx, scope, func(s *statement.Statement) error {
			if err := scope.CheckDate(s); err != nil {
				return fmt.Errorf("the query failed: %w", err)
			}
			return add(s, db.SanitizeStatement(s))
		})
	})
	trial.sourceName = "query"
	return trial.buildResult(err, getQueryRemedy(err))
}

// RunSourceTrial is [RunQueryTrial] for a [statement.Source], which list calls.
func RunSourceTrial(
	ctx context.Context, d operations.Deployment, settings model.Settings, date statement.Date, list ListFunc,
) CheckResult {
	trial, err := runTrial(ctx, d, date, list)
	trial.sourceName, trial.Zone = "Source", cmp.Or(trial.Zone, settings.Zone)
	return trial.buildResult(err, "correct the worker's Source, or check the system that it reads")
}

func runTrial(ctx context.Context, d operations.Deployment, date statement.Date, list ListFunc) (Trial, error) {
	scope, err := getListingScope(ctx, d, date)
	if err != nil {
		return Trial{}, err
	}
	trial := Trial{Date: scope.Date, StartsAt: scope.StartsAt, EndsAt: scope.EndsAt, Sample: []TrialRow{}}
	trial.Zone, err = list(scope, trial.addRow)
	return trial, err
}

func (t *Trial) addRow(s *statement.Statement, invalid string) error {
	t.Rows++
	if invalid != "" {
		t.Invalid++
	}
	if t.Rows <= trialSampleRows || invalid != "" && t.Invalid == 1 {
		row := TrialRow{*s, invalid}
		row.Date, row.Details = t.Date, bytes.Clone(s.Details) // the source may reuse its memory for the next row
		t.Sample = append(t.Sample, row)
	}
	return nil
}

func (t *Trial) buildResult(err error, remedy string) CheckResult {
	result := checkSpec{
		name: "trial",
		successMessage: fmt.Sprintf("%s has %s, of which %d cannot be read or are marked invalid; nothing was stored",
			t.Date, operations.FormatCount(t.Rows, "row"), t.Invalid),
		remedy: remedy,
	}.buildResult(err)
	if err == nil {
		result.Trial = t
	}
	return result
}

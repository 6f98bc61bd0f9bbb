package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// checkSourceWorkers checks that a worker with a source is polling, if settings.Source is set.
func checkSourceWorkers(ctx context.Context, temporal operations.Temporal, settings model.Settings) CheckResult {
	source := checkSpec{
		name:           "source",
		successMessage: "none: files or feeders must fill the pool",
		remedy: `start a worker that has DAYBOOK_SOURCE_QUERY or your own Source; ` +
			`or, to do without a source, run "starter setup --source=false"`,
	}
	if !settings.Source {
		return source.buildResult(nil)
	}
	regions, err := temporalclient.ListSourceRegions(ctx, temporal.Client)
	if err == nil && len(regions) == 0 {
		err = errors.New("the deployment needs a source, but no worker that has it is polling")
	}
	source.successMessage = fmt.Sprintf(
		"it applies from %s, and is in %s",
		settings.SourceFrom,
		strings.Join(regions, ", "),
	)
	return source.buildResult(err)
}

// queryCheckTimeout bounds the source query check, which may wait for a standby to catch up.
const queryCheckTimeout = time.Minute

// checkQuery checks in.Query, if there is one, against the last day that has ended and the open day.
func checkQuery(ctx context.Context, d operations.Deployment, in Input) Diagnosis {
	if in.Query == nil && in.QueryError == nil {
		return nil
	}
	findings, err := sqlsource.CheckResult{}, in.QueryError
	if err == nil {
		findings, err = sampleQuery(ctx, d, in.Query)
	}
	results := Diagnosis{checkSpec{
		name:           "query",
		successMessage: "DAYBOOK_SOURCE_QUERY starts without an error, in the time zone " + findings.Zone,
		remedy:         getQueryRemedy(err),
	}.buildResult(err)}
	if err != nil {
		return results
	}

	if findings.BacklogHidden {
		results = append(results, newWarning("standby",
			"the source is a standby, and its login cannot see what the primary has yet to send, "+
				"so a listing that comes while the standby is catching up may be short",
			"grant pg_read_all_stats to that login, or use the primary"))
	}
	if in.Trial {
		results = append(results, RunQueryTrial(ctx, d, in.TrialDate, in.Query))
	}
	return results
}

func sampleQuery(
	ctx context.Context, d operations.Deployment, query *sqlsource.Query,
) (findings sqlsource.CheckResult, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryCheckTimeout)
	defer cancel()
	ended, err := getListingScope(ctx, d, statement.Date{})
	if err != nil {
		return findings, err
	}
	open, err := getListingScope(ctx, d, ended.Date.AddDays(1))
	if err != nil {
		return findings, err
	}
	return query.Check(ctx, ended, open)
}

// getListingScope returns the parameters of the source listing for date. A zero date means the last day that has ended.
func getListingScope(ctx context.Context, d operations.Deployment, date statement.Date) (model.ListingScope, error) {
	date, err := d.ResolveDate(ctx, date)
	if err != nil {
		return model.ListingScope{}, err
	}
	return d.DB.GetListingScope(ctx, date)
}

func getQueryRemedy(err error) string {
	switch {
	case sqlsource.IsUnreachable(err), errors.Is(err, sqlsource.ErrReplicationLag):
		return "check DAYBOOK_SOURCE_URL, and that its server is up and has caught up with its primary"
	case errors.Is(err, sqlsource.ErrLocked):
		return "try again when the transaction that holds the lock has ended"
	case errors.Is(err, sqlsource.ErrQuery):
		return "change DAYBOOK_SOURCE_QUERY as the error says, here and for every worker (see docs/source.md)"
	}
	return "correct DAYBOOK_SOURCE_QUERY or DAYBOOK_SOURCE_URL; the query must be one SELECT that locks and writes " +
		"nothing, and its login needs permission to run it"
}

package run

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
	"github.com/daybook/daybook/workflows"
)

func listDayDates(days []model.Day) (dates []statement.Date) {
	for _, d := range days {
		dates = append(dates, d.Date)
	}
	return dates
}

func TestCheckRunnable(t *testing.T) {
	lastEnded, open := optest.Jan15, optest.Jan15.AddDays(1)
	for _, c := range []struct {
		in            model.StartInput
		source        bool
		expectedError string
	}{
		{model.StartInput{Date: lastEnded}, false, ""},
		{model.StartInput{Date: open}, false, ""},
		{model.StartInput{Date: open.AddDays(1)}, false, "in the future"},
		{model.StartInput{Date: lastEnded, Relist: true}, true, ""},
		{model.StartInput{Date: lastEnded, Relist: true}, false, "needs a source"},
		{model.StartInput{Date: open, Relist: true}, true, "until it has ended"},
	} {
		err := checkRunnable(c.in, model.Settings{Source: c.source}, lastEnded)
		if c.expectedError == "" {
			require.NoError(t, err)
		} else {
			optest.RequireInputError(require.New(t), err, c.expectedError)
		}
	}
}

func TestNeedsAnotherRun(t *testing.T) {
	rerun, relist := model.StartInput{Rerun: true}, model.StartInput{Relist: true}
	onlyNew := workflows.DayResult{OnlyNew: true}
	listed := workflows.DayResult{Listing: model.Listing{ListedAt: new(time.Now())}}

	require.True(t, needsAnotherRun(rerun, Result{}, onlyNew))
	require.True(t, needsAnotherRun(relist, Result{}, workflows.DayResult{}))
	require.False(t, needsAnotherRun(rerun, Result{}, workflows.DayResult{}), "that run made a full pass")
	require.True(t, needsAnotherRun(relist, Result{}, listed), "that run may have listed the day before the request")
	lateRecordAhead := workflows.DayResult{OnlyNew: true, Unlisted: true}
	require.True(t, needsAnotherRun(model.StartInput{}, Result{}, lateRecordAhead), "that run was only to record ahead")
	require.False(t, needsAnotherRun(model.StartInput{}, Result{}, onlyNew), "that run covered the request")
	require.False(t, needsAnotherRun(rerun, Result{Started: true}, onlyNew), "the request started that run")
	require.False(t, needsAnotherRun(rerun, Result{Cause: "boom"}, onlyNew), "that run failed")
}

func TestFinalizeResult(t *testing.T) {
	t.Run("detects_run_completed_in_another_database", func(t *testing.T) {
		neverSettled := Result{State: model.Waiting}
		_, err := finalizeResult(operations.Deployment{}, neverSettled, workflows.DayResult{})
		require.ErrorContains(t, err, "not in this database")
		_, err = finalizeResult(operations.Deployment{}, neverSettled, workflows.DayResult{Ahead: true})
		require.NoError(t, err)
	})
}

func TestResultsErr(t *testing.T) {
	t.Run("failure_takes_precedence_over_exceptions", func(t *testing.T) {
		clean, open, failed := Result{}, Result{OpenExceptions: 1}, Result{Cause: "boom"}
		require.NoError(t, Results{clean}.Err())
		require.ErrorIs(t, Results{clean, open}.Err(), operations.ErrOpenExceptions)
		require.ErrorContains(t, Results{open, failed}.Err(), "boom")
	})

	t.Run("suggests_relist_after_failed_relist", func(t *testing.T) {
		failed := model.Day{Date: optest.Jan15, State: model.Failed, UnreachableSince: new(time.Now())}
		const plain, relist = `"starter run 2026-01-15"`, `"starter run 2026-01-15 --relist"`
		require.ErrorContains(t, Result{Day: failed, Cause: "boom", relist: true}.Err(), relist)
		require.Contains(t, check.FindProblems(failed, true)[0].Text, relist)

		failed.Unlisted = true
		require.ErrorContains(t, Result{Day: failed, Cause: "boom"}.Err(), plain)
		require.Contains(t, check.FindProblems(failed, true)[0].Text, plain)
	})
}

func TestExecuteDay(t *testing.T) {
	t.Parallel()

	t.Run("starts_day_once_unless_rerun", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.UseFakeTemporal()
		f.LoadPool(sample.Pool{Date: optest.Jan15, Statements: 2})
		for _, c := range []struct{ rerun, starts bool }{{false, true}, {false, false}, {true, true}} {
			result, err := ExecuteDay(f.Ctx, f.Deployment, Input{Date: optest.Jan15, Rerun: c.rerun})
			f.NoError(err)
			f.Equal(c.starts, result.Started)
			f.Equal(model.Settled, result.State)
			f.NoError(result.Err())
		}
	})
}

func TestExecutePendingDays(t *testing.T) {
	t.Parallel()

	t.Run("runs_oldest_first_and_continues_after_failure", func(t *testing.T) {
		f := optest.NewFixture(t)
		fake := f.UseFakeTemporal()
		fake.FailingDate = optest.Jan15
		f.LoadPool(sample.Pool{Date: optest.Jan15, Statements: 1})
		f.RecordPool(sample.Pool{Date: optest.Jan15.AddDays(1), Statements: 1})
		f.LoadPool(sample.Pool{Date: optest.Jan15.AddDays(2), Statements: 1})
		f.LoadPool(sample.Pool{Date: f.GetFarFutureDate(), Statements: 1})

		results, err := ExecutePendingDays(f.Ctx, f.Deployment)
		f.NoError(err)
		f.Equal([]statement.Date{optest.Jan15, optest.Jan15.AddDays(2)}, listDayDates(results.ListDays()))
		f.Equal(model.Failed, results[0].State)
		f.Equal(model.Settled, results[1].State)
		f.ErrorContains(results.Err(), "statements-2026-01-15: the ledger is down")
		f.Equal(
			workflows.DayInput{IfUnsettled: true},
			fake.Started[optest.Jan15],
			"the day was not requested manually, so it is not listed",
		)
	})
}

func TestBackfillDays(t *testing.T) {
	t.Parallel()

	t.Run("skips_settled_days_unless_relisting", func(t *testing.T) {
		f := optest.NewFixture(t)
		fake := f.UseFakeTemporal()
		f.RecordPool(sample.Pool{Date: optest.Jan15.AddDays(1), Statements: 1})
		in := BackfillInput{
			DateRange: model.DateRange{First: optest.Jan15, Last: optest.Jan15.AddDays(2)},
			Parallel:  2,
			Relist:    true,
		}
		relisted, err := ListBackfillDays(f.Ctx, f.Deployment, in)
		f.NoError(err)
		f.Len(relisted, 3)

		in.Relist = false
		results, err := BackfillDays(f.Ctx, f.Deployment, in)
		f.NoError(err)
		f.Equal([]statement.Date{optest.Jan15, optest.Jan15.AddDays(2)}, listDayDates(results.ListDays()))
		f.Equal(workflows.DayInput{IfUnsettled: true, List: true}, fake.Started[optest.Jan15])
	})

	t.Run("lists_settled_day_before_source_from_only_if_empty", func(t *testing.T) {
		f := optest.NewFixture(t)
		fake := f.UseFakeTemporal()
		empty, fed, external := optest.Jan15, optest.Jan15.AddDays(1), optest.Jan15.AddDays(2)
		f.NoError(f.RunPass(empty))
		f.RecordPool(sample.Pool{Date: fed, Statements: 1})
		f.NoError(f.RunPass(external))
		f.Exec(`INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
		        VALUES ('external', $1, 'acct', 'EUR', 1, 0, 0, 1)`, external)
		f.Exec(`UPDATE daybook.settings SET source = true`)

		_, err := BackfillDays(f.Ctx, f.Deployment, BackfillInput{First: empty, Last: external, Parallel: 1})
		f.NoError(err)
		f.Equal(map[statement.Date]workflows.DayInput{empty: {List: true, Relist: true}}, fake.Started)
		f.Regexp(`2026-01-16: the source has never listed this day.* would double.*--relist`, f.GetReports())
	})

	t.Run("rejects_future_range_before_starting", func(t *testing.T) {
		f := optest.NewFixture(t)
		fake := f.UseFakeTemporal()
		lastEnded, err := f.Deployment.ResolveDate(f.Ctx, statement.Date{})
		f.NoError(err)
		_, err = BackfillDays(
			f.Ctx,
			f.Deployment,
			BackfillInput{DateRange: model.DateRange{First: lastEnded, Last: lastEnded.AddDays(3)}, Parallel: 1},
		)
		optest.RequireInputError(f.Assertions, err, "in the future")
		f.Empty(fake.Started)
	})
}

package check

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/correct"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
)

func listKinds(problems []Problem) (kinds []ProblemKind) {
	for _, problem := range problems {
		kinds = append(kinds, problem.Kind)
	}
	return kinds
}

func TestFindProblems(t *testing.T) {
	t.Run("reports_kind_and_remedy", func(t *testing.T) {
		settledAt := new(time.Now())
		for name, c := range map[string]struct {
			day  model.Day
			kind string // the literal that monitoring systems match
			text string
			// evenIfNotDue is whether the problem is also reported before the day is due.
			evenIfNotDue bool
		}{
			"failed":  {model.Day{State: model.Failed}, "failed", `run "starter status 2026-01-15"`, true},
			"running": {model.Day{State: model.Running}, "running", "is still running", false},
			"never run": {
				model.Day{State: model.Waiting, Waiting: 1}, "missed", "was missed, and has 1 row waiting", false,
			},
			"unlisted": {model.Day{State: model.Waiting, Unlisted: true}, "missed", "has not listed it", false},
			"settled without listing": {
				model.Day{State: model.Waiting, Unlisted: true, SettledAt: settledAt}, "missed", "--source-from", false,
			},
			"ahead": {model.Day{State: model.Waiting, Ahead: true}, "missed", "was recorded ahead", false},
			"late rows": {
				model.Day{State: model.Waiting, Waiting: 2, SettledAt: settledAt}, "waiting", "2 late rows", false,
			},
			"short": {
				model.Day{State: model.Settled, Expected: new(int64(10)), Shortfall: 1},
				"missing_feed", "9 of 10", false,
			},
			"empty": {model.Day{State: model.Settled, UnusuallyEmpty: true}, "missing_feed", "--acknowledge", false},
			"small": {
				model.Day{State: model.Settled, SizeAnomaly: &model.SizeAnomaly{Statements: 30, Median: 3000}},
				"missing_feed", "its size is 30, where that weekday usually has 3000", false,
			},
			"empty listing": {
				model.Day{State: model.Settled, EmptyListing: true}, "missing_feed", "listed nothing", false,
			},
			"altered": {
				model.Day{State: model.Settled, Damaged: 1}, "damaged", `run "starter verify 2026-01-15"`, true,
			},
			"deleted": {
				model.Day{State: model.Waiting, Damaged: 3, SettledAt: settledAt},
				"damaged", `run "starter run 2026-01-15"`, true,
			},
			"restored manually": {
				model.Day{State: model.Waiting, SettledAt: settledAt}, "damaged", "has not run since", false,
			},
			"exceptions": {
				model.Day{State: model.Settled, OpenExceptions: 3}, "exceptions", "3 open exceptions", true,
			},
		} {
			t.Run(name, func(t *testing.T) {
				c.day.Date = optest.Jan15
				due := buildHealth([]model.Day{c.day}, nil, optest.Jan15)
				require.False(t, due.OK)
				require.Equal(t, []ProblemKind{ProblemKind(c.kind)}, listKinds(due.Problems))
				require.Contains(t, due.Problems[0].Text, c.text)

				notDue := buildHealth([]model.Day{c.day}, nil, optest.Jan15.AddDays(-1))
				require.Equal(t, c.evenIfNotDue, !notDue.OK)
			})
		}
	})

	t.Run("reports_only_failure_before_due_time", func(t *testing.T) {
		for _, state := range []model.State{model.Waiting, model.Running, model.Settled, model.Failed} {
			d := model.Day{State: state, UnusuallyEmpty: state == model.Waiting}
			require.Equal(t, state == model.Failed, len(FindProblems(d, false)) > 0, state)
			require.Equal(t, state != model.Settled, len(FindProblems(d, true)) > 0, state)
		}
	})
}

func TestGetHealth(t *testing.T) {
	t.Parallel()

	t.Run("open_break_fails_check_until_accepted", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	        SELECT n, $1, 'acct', 'EUR', n, 0, 0
	        FROM generate_series(1, 2) AS n`, optest.Jan15)
		f.NoError(f.RunPass(optest.Jan15))
		f.NoError(f.DB.CheckContinuity(f.Ctx, optest.Jan15))
		f.RecordPool(
			sample.Pool{Date: optest.Jan15, Statements: 1},
		) // the break remains a problem while this row's check is pending

		health, err := GetHealth(f.Ctx, f.Deployment, 0)
		f.NoError(err)
		f.False(health.OK)
		f.ErrorContains(health.Err(), "need attention: 2026-01-15;")
		f.Equal([]ProblemKind{"continuity"}, listKinds(health.Problems))
		f.Contains(health.Problems[0].Text, "starter breaks accept 2026-01-15")
		f.Empty(health.Warnings)

		_, err = f.DB.AcceptBreaks(f.Ctx, optest.Jan15, nil, optest.OnCall)
		f.NoError(err)
		health, err = GetHealth(f.Ctx, f.Deployment, 0)
		f.NoError(err)
		f.True(health.OK)
	})

	t.Run("reports_owed_days_until_source_from_excludes_them", func(t *testing.T) {
		f := optest.NewFixture(t)
		lastEnded, err := f.DB.GetLastEndedDayWithLag(f.Ctx, 0)
		f.NoError(err)
		settled, neverRun := lastEnded.AddDays(-3), lastEnded.AddDays(-2)
		f.RecordPool(sample.Pool{Date: settled, Statements: 1})
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, settled)
		health, err := GetHealth(f.Ctx, f.Deployment, 0)
		f.NoError(err)
		kinds := map[statement.Date]ProblemKind{}
		for _, problem := range health.Problems {
			kinds[problem.Date] = problem.Kind
		}
		f.Subset(kinds, map[statement.Date]ProblemKind{settled: "missed", neverRun: "missed"})

		f.Exec(`UPDATE daybook.settings SET source_from = since`)
		health, err = GetHealth(f.Ctx, f.Deployment, 0)
		f.NoError(err)
		f.Empty(health.Problems)
	})

	t.Run("finds_missed_and_future_days_without_temporal", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.LoadPool(sample.Pool{Date: optest.Jan15, Statements: 1})
		f.LoadPool(sample.Pool{Date: f.GetFarFutureDate(), Statements: 1})

		health, err := GetHealth(f.Ctx, f.Deployment, 0)
		f.NoError(err)
		f.Equal([]ProblemKind{"future", "missed"}, listKinds(health.Problems))

		health, err = GetHealth(f.Ctx, f.Deployment, time.Since(optest.Jan15.Time()))
		f.NoError(err)
		f.Equal([]ProblemKind{"future"}, listKinds(health.Problems), "the missed day is within the grace period")
	})

	t.Run("reports_verified_damage_until_repaired", func(t *testing.T) {
		f := optest.NewFixture(t)
		listProblemKinds := func() []ProblemKind {
			health, err := GetHealth(f.Ctx, f.Deployment, 0)
			f.NoError(err)
			return listKinds(health.Problems)
		}
		f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 3})
		f.Exec(`ALTER TABLE daybook.statements DISABLE TRIGGER keep_updated;
	        UPDATE daybook.statements SET credits = credits + 1 WHERE pool_seq = 1`)
		f.Empty(listProblemKinds())
		_, err := VerifyDay(f.Ctx, f.Deployment, VerifyInput{First: optest.Jan15})
		f.NoError(err)
		f.Equal([]ProblemKind{"damaged"}, listProblemKinds())

		result, err := correct.RepairDay(
			f.Ctx,
			f.Deployment,
			correct.RepairInput{Date: optest.Jan15, AcceptLosses: true, Author: optest.OnCall},
		)
		f.NoError(err)
		f.Zero(result.LossesAccepted, "a run can still restore it")
		f.ErrorContains(result.Err(), `run "starter run 2026-01-15 --again"`)
		f.NoError(f.RunPass(optest.Jan15))
		f.Empty(listProblemKinds())
	})
}

func TestHealth(t *testing.T) {
	t.Run("encodes_empty_lists_as_json_arrays", func(t *testing.T) {
		encoded, err := json.Marshal(buildHealth(nil, nil, optest.Jan15))
		require.NoError(t, err)
		require.JSONEq(t, `{"ok": true, "problems": [], "warnings": []}`, string(encoded))
	})

	t.Run("warnings_fail_only_strict_check", func(t *testing.T) {
		health := Health{OK: true, Warnings: []Problem{{Date: optest.Jan15, Kind: ProblemContinuityStalled}}}
		require.NoError(t, health.Err())
		require.False(t, health.WithWarningsAsErrors().OK)
		require.ErrorContains(t, health.WithWarningsAsErrors().Err(), "need attention: 2026-01-15;")
		health.Problems = []Problem{{Kind: ProblemExceptions}}
		require.NotErrorIs(t, health.WithWarningsAsErrors().Err(), operations.ErrOpenExceptions)
		require.NoError(t, buildHealth(nil, nil, optest.Jan15).WithWarningsAsErrors().Err())
	})

	t.Run("other_problems_take_precedence_over_exceptions", func(t *testing.T) {
		days := []model.Day{{Date: optest.Jan15.AddDays(-1), State: model.Settled, OpenExceptions: 1}}
		require.ErrorIs(t, buildHealth(days, nil, optest.Jan15).Err(), operations.ErrOpenExceptions)

		days = append(days, model.Day{Date: optest.Jan15, State: model.Failed, UnusuallyEmpty: true})
		firstErr := buildHealth(days, nil, optest.Jan15).Err()
		require.NotErrorIs(t, firstErr, operations.ErrOpenExceptions)
		require.ErrorContains(t, firstErr, "need attention: 2026-01-14, 2026-01-15;")
	})
}

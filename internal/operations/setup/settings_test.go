package setup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestDefaultSettings(t *testing.T) {
	t.Parallel()

	t.Run("match_new_database", func(t *testing.T) {
		f := optest.NewFixture(t)
		stored, err := f.DB.GetSettings(f.Ctx)
		f.NoError(err)
		f.Equal(stored, model.DefaultSettings())
		f.NoError(validateSettings(stored))
	})
}

func TestSettingsChange(t *testing.T) {
	t.Run("preserves_unnamed_settings", func(t *testing.T) {
		change := SettingsChange{
			Names:  []string{"attempts", "continuity", "json"},
			Values: model.Settings{Attempts: 3, Window: 7},
		}
		changed, err := change.Apply(model.DefaultSettings())
		require.NoError(t, err)
		expected := model.DefaultSettings()
		expected.Attempts, expected.Continuity = 3, false
		require.Equal(t, expected, changed)
	})

	t.Run("error_names_invalid_flag", func(t *testing.T) {
		for name, values := range map[string]model.Settings{
			"name":             {Name: "two\nlines"},
			"min-size-percent": {MinSizePercent: 101},
			"zone":             {Zone: "CET"},
			"day-ends":         {DayEnds: "5pm"},
			"cron":             {Cron: ""},
			"routing":          {Routing: "random"},
			"window":           {Window: 201},
			"batch-bytes":      {BatchBytes: 99_999},
			"deadline":         {Deadline: time.Microsecond},
			"keep-pool":        {PoolRetention: "6m"},
			"keep-statements":  {StatementRetention: "29d"},
		} {
			_, err := SettingsChange{Names: []string{name}, Values: values}.Apply(model.DefaultSettings())
			optest.RequireInputError(require.New(t), err, "--"+name)
		}
	})

	t.Run("schedule_follows_cutoff_unless_cron_is_set", func(t *testing.T) {
		settings := model.DefaultSettings()
		for _, step := range []struct {
			names        []string
			values       model.Settings
			expectedCron string
		}{
			{[]string{"zone"}, model.Settings{Zone: "Asia/Tokyo"}, ""},
			{[]string{"zone"}, model.Settings{Zone: "UTC"}, model.MidnightCron},
			{
				[]string{"zone", "cron"},
				model.Settings{Zone: "Asia/Tokyo", Cron: model.MidnightCron},
				model.MidnightCron,
			},
			{[]string{"day-ends"}, model.Settings{DayEnds: "01:00"}, model.MidnightCron},
			{[]string{"cron"}, model.Settings{Cron: "0 1 * * *"}, "0 1 * * *"},
			{[]string{"zone", "day-ends"}, model.Settings{Zone: "UTC", DayEnds: "00:00"}, "0 1 * * *"},
			{[]string{"day-ends"}, model.Settings{DayEnds: "17:00"}, "0 1 * * *"},
		} {
			var err error
			settings, err = SettingsChange{Names: step.names, Values: step.values}.Apply(settings)
			require.NoError(t, err)
			require.Equal(t, step.expectedCron, settings.Cron, step)
		}
	})
}

func TestReportShorterRetention(t *testing.T) {
	f := optest.NewFixture(t)
	f.RecordPool(sample.Pool{Date: optest.Jan15, Statements: 3, Duplicates: 1})
	short, long := model.Settings{
		PoolRetention:      "30d",
		StatementRetention: "90d",
	}, model.Settings{
		StatementRetention: "99y",
	}
	f.NoError(reportShorterRetention(f.Ctx, f.Deployment, short, long))
	f.NoError(reportShorterRetention(f.Ctx, f.Deployment, short, short))
	f.Empty(f.GetReports())

	f.NoError(reportShorterRetention(f.Ctx, f.Deployment, long, short))
	f.Contains(f.GetReports(), "delete up to 4 pool rows, of 1 day")
	f.Contains(f.GetReports(), "delete 3 statements permanently: those of 1 day, from 2026-01-15 to 2026-01-15")
}

func TestInstallDeployment(t *testing.T) {
	t.Parallel()

	t.Run("stores_no_settings_on_validation_or_temporal_error", func(t *testing.T) {
		f := optest.NewFixture(t)
		setWindow := func(window int) error {
			change := SettingsChange{Names: []string{"window"}, Values: model.Settings{Window: window}}
			_, err := InstallDeployment(f.Ctx, f.Deployment, Input{Settings: change})
			return err
		}
		optest.RequireInputError(f.Assertions, setWindow(0), "--window")
		f.ErrorIs(setWindow(7), optest.ErrTemporalUnavailable)

		stored, err := f.DB.GetSettings(f.Ctx)
		f.NoError(err)
		f.Equal(model.DefaultSettings(), stored)
	})
}

package setup

import (
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/statement"
)

// applySourceFrom applies "--source --source-from first". Valid settings yield [optest.ErrTemporalUnavailable].
func applySourceFrom(f *optest.Fixture, first statement.Date) error {
	return applyConfiguration(f.Ctx, f.Deployment, Input{Settings: SettingsChange{
		Names:  []string{"source", "source-from"},
		Values: model.Settings{Source: true, SourceFrom: first},
	}})
}

func TestSourceFrom(t *testing.T) {
	t.Parallel()

	t.Run("rejects_new_date_beyond_limit", func(t *testing.T) {
		f := optest.NewFixture(t)
		lastEnded, err := f.DB.GetLastEndedDayWithLag(f.Ctx, 0)
		f.NoError(err)
		optest.RequireInputError(f.Assertions, applySourceFrom(f, lastEnded.AddDays(-1831)), "within 1830 days")
		optest.RequireInputError(f.Assertions, applySourceFrom(f, lastEnded.AddDays(1840)), "within 1830 days")
		f.ErrorIs(applySourceFrom(f, lastEnded.AddDays(-1820)), optest.ErrTemporalUnavailable)

		f.Exec(`UPDATE daybook.settings SET source = true, source_from = $1`, lastEnded.AddDays(-4000))
		f.ErrorIs(applySourceFrom(f, lastEnded.AddDays(-4000)), optest.ErrTemporalUnavailable, "the date is unchanged")
	})

	t.Run("rejects_date_that_covers_filled_day_until_listed", func(t *testing.T) {
		f := optest.NewFixture(t)
		lastEnded, err := f.DB.GetLastEndedDayWithLag(f.Ctx, 0)
		f.NoError(err)
		filled := lastEnded.AddDays(-5)
		f.RecordPool(sample.Pool{Date: filled, Statements: 1})
		f.NoError(f.RunPass(filled.AddDays(1)))

		optest.RequireInputError(f.Assertions, applySourceFrom(f, filled.AddDays(-1)),
			"use --source-from "+filled.AddDays(1).String())
		f.ErrorIs(applySourceFrom(f, filled.AddDays(1)), optest.ErrTemporalUnavailable, "that day settled empty")

		f.Exec(`INSERT INTO daybook.listings (business_date, pass_number, requested_at, region, listed_at)
		        VALUES ($1, 1, now(), 'eu', now())`, filled)
		f.ErrorIs(applySourceFrom(f, filled.AddDays(-1)), optest.ErrTemporalUnavailable)
	})

	t.Run("reports_unlisted_days", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.Exec(`UPDATE daybook.settings SET source = true, source_from = since + 1`)
		f.NoError(reportUnlistedDays(f.Ctx, f.Deployment))
		f.Empty(f.GetReports())

		f.Exec(`UPDATE daybook.settings SET source_from = $1`, optest.Jan15)
		f.NoError(reportUnlistedDays(f.Ctx, f.Deployment))
		f.Regexp(`has yet to list \d+ days, from 2026-01-15`, f.GetReports())
	})
}

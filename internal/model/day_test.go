package model_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
)

func TestWorkflowID(t *testing.T) {
	t.Run("round_trips_date", func(t *testing.T) {
		date := mustParseDate(t, "2026-01-15")
		require.Equal(t, "statements-2026-01-15", model.FormatWorkflowID(date))
		actual, ok := model.ParseWorkflowID("statements-2026-01-15")
		require.True(t, ok)
		require.Equal(t, date, actual)
	})

	// A second valid ID for a day would allow two concurrent runs of it.
	t.Run("rejects_noncanonical_ids", func(t *testing.T) {
		for _, id := range []string{
			"", "statements-", "2026-01-15", "Statements-2026-01-15", "rerun-statements-2026-01-15",
			"statements-2026-01-15-again", "statements-2026-01-15 ", "statements-2026-1-15", "statements-2026-02-30",
		} {
			_, ok := model.ParseWorkflowID(id)
			require.False(t, ok, id)
		}
	})
}

func TestDay(t *testing.T) {
	t.Run("has_ended_at_cutoff", func(t *testing.T) {
		cutoff := mustParseDate(t, "2026-01-15").Time().Add(17 * time.Hour)
		d := model.Day{EndsAt: cutoff}
		require.False(t, d.HasEnded(cutoff.Add(-time.Nanosecond)))
		require.True(t, d.HasEnded(cutoff))
	})

	t.Run("describes_missing_feed", func(t *testing.T) {
		expected := new(int64(1000))
		require.Empty(t, model.Day{}.DescribeMissingFeed())
		require.Empty(t, model.Day{Expected: expected}.DescribeMissingFeed())
		require.Equal(t, "900 of 1000 expected statements have arrived",
			model.Day{Expected: expected, Shortfall: 100}.DescribeMissingFeed())
		require.Empty(t, model.Day{Expected: expected, Shortfall: 100, Unlisted: true}.DescribeMissingFeed())
		require.Contains(t, model.Day{UnusuallyEmpty: true}.DescribeMissingFeed(), "the pool is empty")
		require.Equal(t, "0 of 1000 expected statements have arrived",
			model.Day{Expected: expected, Shortfall: 1000, UnusuallyEmpty: true}.DescribeMissingFeed())
	})
}

func TestReceipt(t *testing.T) {
	t.Run("handled_count_excludes_rows_passed_on_retry", func(t *testing.T) {
		receipt := model.Receipt{
			Recorded: 10, Duplicates: 2, Exceptions: 1,
			PassedOnRetry: 3,
			Restored:      5,
		}
		require.EqualValues(t, 10, receipt.CountHandledRows())
	})
}

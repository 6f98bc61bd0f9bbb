package workflows

import (
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

var preferredQueue = FormatRegionQueue("eu")

// newPreferredRegionEnv returns a testEnv with four batches that prefer the region eu. Each takes duration there, and
// two minutes in any other region.
func newPreferredRegionEnv(t *testing.T, duration time.Duration) *testEnv {
	e := newTestEnv(t)
	e.groups = []model.BatchGroup{{PreferredRegion: "eu", First: 1, Last: 4}}
	e.batchDuration = func(_ model.Batch, queue string) time.Duration {
		if queue == preferredQueue {
			return duration
		}
		return 2 * time.Minute
	}
	return e
}

func TestRunBatches(t *testing.T) {
	t.Run("does_not_fall_back_while_region_progresses", func(t *testing.T) {
		e := newPreferredRegionEnv(t, 4*time.Minute)
		result, err := e.runDay(DayInput{})
		e.NoError(err)
		e.EqualValues(8, result.Seconds/60, "the group exceeds the fallback timeout, but no batch does")
		e.Equal(map[string]int64{preferredQueue: 40}, e.queryProgress().Regions)
		e.Empty(e.listStartedBatches(BatchQueue))
	})

	t.Run("falls_back_after_region_timeout", func(t *testing.T) {
		e := newPreferredRegionEnv(t, 24*time.Hour)
		result, err := e.runDay(DayInput{})
		e.NoError(err)
		e.EqualValues(5+2+2, result.Seconds/60, "the fallback timeout elapses only once")
		e.Equal([]int{1, 2}, e.listStartedBatches(preferredQueue))
		e.Equal(map[string]int64{BatchQueue: 40}, e.queryProgress().Regions)
	})

	t.Run("counts_batch_once_when_regions_race", func(t *testing.T) {
		e := newPreferredRegionEnv(t, 6*time.Minute)
		_, err := e.runDay(DayInput{})
		e.NoError(err)
		e.Equal([]int{1, 2, 3, 4}, e.listStartedBatches(BatchQueue))
		e.Equal(map[string]int64{preferredQueue: 20, BatchQueue: 20}, e.queryProgress().Regions)
	})

	t.Run("falls_back_on_preferred_region_error", func(t *testing.T) {
		cases := map[string]time.Duration{"before_fallback": time.Minute, "after_fallback": 6 * time.Minute}
		for name, duration := range cases {
			t.Run(name, func(t *testing.T) {
				e := newPreferredRegionEnv(t, duration)
				e.batchError = func(_ model.Batch, queue string) error {
					if queue == preferredQueue {
						return errors.New("no ledger here")
					}
					return nil
				}
				_, err := e.runDay(DayInput{})
				e.NoError(err)
				e.Equal(map[string]int64{BatchQueue: 40}, e.queryProgress().Regions)
			})
		}
	})

	t.Run("fails_day_after_other_batches_complete", func(t *testing.T) {
		e := newTestEnv(t)
		e.batchError = failBatch(2)
		_, err := e.runDay(DayInput{})
		e.ErrorContains(err, "1 of 6 batches could not be written; batch 2: no ledger")
		e.Equal(5, e.queryProgress().BatchesDone)
		e.Empty(e.settleInputs)
		e.Len(e.failInputs, 1)
		e.Equal([]alarm.Kind{alarm.Failed}, e.listAlarmKinds())
	})

	t.Run("runs_ordered_group_sequentially_until_failure", func(t *testing.T) {
		e := newTestEnv(t)
		e.groups[0].InOrder, e.batchError = true, failBatch(3)
		_, err := e.runDay(DayInput{})
		e.ErrorContains(err, "batch 3")
		e.Equal([]int{1, 2, 3}, e.listStartedBatches(BatchQueue))
		e.Equal(2*time.Minute, e.batches[2].startOffset)
	})
}

func failBatch(number int) func(model.Batch, string) error {
	return func(batch model.Batch, _ string) error {
		if batch.Number == number {
			return errors.New("no ledger")
		}
		return nil
	}
}

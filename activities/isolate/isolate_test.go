package isolate_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

var (
	noDebits, fee = statement.MustAmount("0"), statement.MustAmount("1")

	errWorkerCrashed = errors.New("the worker crashed")
)

// fakeBatch is a batch whose statements have the IDs "0", "1" and so on. It also implements the Processor, which adds a
// fee to each statement, and holds the state that PostgreSQL would store between attempts.
type fakeBatch struct {
	size int
	// afterProcess is called after the fees are added, and returns the Processor's result. call starts at 1.
	afterProcess func(call int, ids []string) error
	// recordedRows is the result of Options.GetRecordedRow.
	recordedRows []db.Row

	callCount int
	previous  db.PreviousAttempts
	// crashed is set by afterProcess to simulate a worker crash, after which recordCall fails.
	crashed bool
}

func (b *fakeBatch) Process(_ context.Context, statements []*statement.Statement) error {
	ids := make([]string, len(statements))
	for i, s := range statements {
		s.Debits, ids[i] = s.Debits.Add(fee), s.ID
	}
	b.callCount++
	return b.afterProcess(b.callCount, ids)
}

// recordCall simulates the SQL function that records and deletes unfinished calls.
func (b *fakeBatch) recordCall(_ context.Context, rows db.SeqRange, uncounted, returned bool) error {
	if b.crashed {
		return errWorkerCrashed
	}
	delta := 1
	if returned {
		delta = -1
		b.previous.Unfinished = slices.DeleteFunc(b.previous.Unfinished, func(s db.SeqRange) bool { return s == rows })
	} else {
		b.previous.Unfinished = append(b.previous.Unfinished, rows)
	}
	if uncounted {
		b.previous.Uncounted += delta
	}
	return nil
}

// runRetry runs an attempt after the batch's first, with bisection enabled.
func (b *fakeBatch) runRetry(t *testing.T) (reasons map[string]string, err error) {
	previous := b.previous
	previous.Unfinished, b.crashed = slices.Clone(previous.Unfinished), false
	return b.runAttempt(t, isolate.Options{
		PreviousAttempts: previous, RecordCall: b.recordCall,
		GetRecordedRow: func(context.Context, statement.Date) ([]db.Row, error) { return b.recordedRows, nil },
	})
}

// runAttempt returns the reasons of the failing rows by ID. It asserts that every other row was charged exactly once.
func (b *fakeBatch) runAttempt(t *testing.T, options isolate.Options) (reasons map[string]string, err error) {
	t.Helper()
	rows := make([]*db.Row, b.size)
	for i := range rows {
		rows[i] = &db.Row{Seq: int64(i), Statement: statement.Statement{ID: strconv.Itoa(i), Debits: noDebits}}
	}
	accept := func(row *db.Row, output *statement.Statement) { row.Statement = *output }
	if err := (&isolate.Caller{Processor: b}).Run(t.Context(), rows, options, accept, zap.NewNop()); err != nil {
		return nil, err
	}
	reasons = map[string]string{}
	for _, row := range rows {
		if row.Invalid != "" {
			require.True(t, row.Retryable)
			reasons[row.Statement.ID] = row.Invalid
		} else if row.Statement.Debits.Cmp(fee) != 0 {
			t.Fatalf("row %d was charged %s", row.Seq, row.Statement.Debits)
		}
	}
	return reasons, nil
}

// failIf returns an error if fails is true.
func failIf(fails bool) error {
	if fails {
		return errors.New("no")
	}
	return nil
}

// newFailingBatch returns a batch whose Processor fails on rows, and the expected reasons by ID.
func newFailingBatch(size int, rows ...int) (b *fakeBatch, reasons map[string]string) {
	reasons = map[string]string{}
	for _, row := range rows {
		reasons[strconv.Itoa(row)] = db.FailingMark + "no"
	}
	return &fakeBatch{size: size, afterProcess: func(_ int, ids []string) error {
		return failIf(slices.ContainsFunc(ids, func(id string) bool { return reasons[id] != "" }))
	}}, reasons
}

func TestCallerRun(t *testing.T) {
	t.Run("marks_failing_rows_and_processes_others_once", func(t *testing.T) {
		for seed := range uint64(30) {
			random := rand.New(rand.NewPCG(seed, 0))
			size := 20 + random.IntN(1500)
			b, expected := newFailingBatch(size, random.Perm(size)[:1+random.IntN(size/20)]...)
			actual, err := b.runRetry(t)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, expected, actual, "seed %d", seed)
			require.Empty(t, b.previous.Unfinished, "seed %d", seed)
		}
	})

	t.Run("does_not_bisect_on_first_attempt", func(t *testing.T) {
		b, _ := newFailingBatch(100, 7)
		_, err := b.runAttempt(t, isolate.Options{})
		require.ErrorIs(t, err, isolate.ErrProcessor)
		require.Equal(t, 1, b.callCount)
	})

	t.Run("detects_outage_with_probe_rows", func(t *testing.T) {
		b := &fakeBatch{size: 10_000, afterProcess: func(int, []string) error { return failIf(true) }}
		_, err := b.runRetry(t)
		require.ErrorIs(t, err, isolate.ErrProcessor)
		require.Equal(t, 1+8, b.callCount, "expected one call for the batch and one per probe row")
	})

	t.Run("marks_no_valid_row_during_transient_outage", func(t *testing.T) {
		finished := 0
		for outageStart := range 60 {
			for _, length := range []int{1, 2, 5, 30, 1000} {
				b := &fakeBatch{size: 40, afterProcess: func(call int, ids []string) error {
					return failIf(slices.Contains(ids, "7") || outageStart <= call && call < outageStart+length)
				}}
				actual, err := b.runRetry(t)
				if err != nil {
					require.ErrorIs(t, err, isolate.ErrProcessor)
					continue
				}
				finished++
				expected := map[string]string{"7": db.FailingMark + "no"}
				require.Equal(t, expected, actual, "an outage of %d calls from call %d", length, outageStart)
			}
		}
		require.NotZero(t, finished)
	})

	t.Run("treats_over_100_failing_rows_as_outage", func(t *testing.T) {
		var rows []int
		for i := range 101 {
			rows = append(rows, i)
		}
		b, expected := newFailingBatch(1000, rows[:100]...)
		actual, err := b.runRetry(t)
		require.NoError(t, err)
		require.Equal(t, expected, actual)

		b, _ = newFailingBatch(1000, rows...)
		_, err = b.runRetry(t)
		require.ErrorContains(t, err, "more than 100 statements")
	})

	t.Run("marks_no_row_on_nondeterministic_failures", func(t *testing.T) {
		inconsistent := 0
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 0))
			b := &fakeBatch{size: 10_000, afterProcess: func(call int, _ []string) error {
				return failIf(call == 1 || random.IntN(4) == 0)
			}}
			actual, err := b.runRetry(t)
			require.Empty(t, actual, "seed %d", seed)
			if err != nil && strings.Contains(err.Error(), "its failures are nondeterministic") {
				inconsistent++
			}
		}
		require.NotZero(t, inconsistent, "some row should have failed twice by chance")
	})

	t.Run("probes_with_recorded_row_when_all_rows_fail", func(t *testing.T) {
		b, expected := newFailingBatch(2, 0, 1)
		_, err := b.runRetry(t)
		require.ErrorIs(t, err, isolate.ErrProcessor)

		b.recordedRows = []db.Row{{Seq: -1, Statement: statement.Statement{ID: "recorded"}}}
		actual, err := b.runRetry(t)
		require.NoError(t, err)
		require.Equal(t, expected, actual)
	})

	t.Run("treats_panic_on_every_row_as_outage", func(t *testing.T) {
		b := newPanickingBatch(10_000, func(int) bool { return true })
		otherDate := statement.DateOf(time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC))
		b.recordedRows = []db.Row{{Seq: -1, Statement: statement.Statement{ID: "passes", Date: otherDate}}}
		_, err := b.runAttempt(t, isolate.Options{})
		require.ErrorIs(t, err, isolate.ErrProcessor)
		require.Equal(t, 1+8, b.callCount, "expected one call for the batch and one per probe row")
		_, err = b.runRetry(t)
		require.ErrorIs(t, err, isolate.ErrProcessor)

		b.size = 2
		actual, err := b.runRetry(t)
		require.NoError(t, err, "all rows of a batch within maxProbeRows may be poison rows")
		require.Len(t, actual, 2)
	})

	t.Run("marks_unlimited_panicking_rows_when_probe_passes", func(t *testing.T) {
		for _, interval := range []int{2, 3, 25, 125} {
			actual, err := newPanickingBatch(
				1000,
				func(row int) bool { return row%interval == 0 },
			).runAttempt(t, isolate.Options{})
			require.NoError(t, err)
			require.Len(t, actual, 1+999/interval)
		}

		b := newPanickingBatch(200, func(int) bool { return true })
		b.recordedRows = []db.Row{{Seq: -1, Statement: statement.Statement{ID: "of the same day, and passes"}}}
		actual, err := b.runRetry(t)
		require.NoError(t, err)
		require.Len(t, actual, 200)
	})

	t.Run("does_not_treat_known_panics_as_outage", func(t *testing.T) {
		b := newPanickingBatch(50, func(row int) bool { return row != 49 })
		for seq := range int64(49) {
			b.previous.Panicking = append(b.previous.Panicking, seq)
		}
		for _, b.size = range []int{50, 49} { // with a new row, and without
			actual, err := b.runRetry(t)
			require.NoError(t, err)
			require.Len(t, actual, 49)
		}
	})

	t.Run("calls_known_failing_row_separately", func(t *testing.T) {
		b, expected := newFailingBatch(100, 7)
		b.previous.Failing = []int64{7, 8} // row 8 no longer fails
		actual, err := b.runRetry(t)
		require.NoError(t, err)
		require.Equal(t, expected, actual)
		require.Equal(t, 3, b.callCount)
	})

	t.Run("isolates_crashing_row_with_uncounted_attempts", func(t *testing.T) {
		b := &fakeBatch{size: 10_000}
		b.afterProcess = func(_ int, ids []string) error {
			b.crashed = slices.Contains(ids, "4321")
			return nil
		}
		for range 5 {
			_, err := b.runRetry(t)
			require.ErrorIs(t, err, errWorkerCrashed)
		}
		actual, err := b.runRetry(t)
		require.NoError(t, err)
		require.Equal(t, map[string]string{"4321": "the Processor failed on it: " +
			"the call never came back: it killed its worker, or outlasted the batch's timeout"}, actual)
		require.Equal(t, 4, b.previous.Uncounted, "only the first crash precedes a successful probe")
	})

	t.Run("deletes_unfinished_call_on_cancellation", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		b := &fakeBatch{afterProcess: func(int, []string) error {
			cancel()
			return ctx.Err()
		}}
		caller := &isolate.Caller{Processor: b}
		err := caller.Run(ctx, []*db.Row{{Seq: 1}}, isolate.Options{RecordCall: b.recordCall}, nil, zap.NewNop())
		require.ErrorIs(t, err, context.Canceled)
		require.Empty(t, b.previous.Unfinished)
	})

	// These reasons are stored, and compared with those that earlier releases stored.
	t.Run("preserves_stored_reason_text", func(t *testing.T) {
		for expected, injectFailure := range map[string]func() error{
			"the Processor failed on it: no":                     func() error { return errors.New("no") },
			"the Processor panicked: no":                         func() error { panic("no") },
			"the Processor failed on it: it ended its goroutine": func() error { runtime.Goexit(); return nil },
			"the Processor failed on it: " + strings.Repeat("é", 1000): func() error {
				return errors.New(strings.Repeat("é", 1001))
			},
		} {
			b := &fakeBatch{size: 20, afterProcess: func(_ int, ids []string) error {
				if slices.Contains(ids, "7") {
					return injectFailure()
				}
				return nil
			}}
			actual, err := b.runRetry(t)
			require.NoError(t, err)
			require.Equal(t, map[string]string{"7": expected}, actual)
		}
	})

	t.Run("marks_hanging_row_after_call_timeout", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			release := make(chan struct{})
			defer close(release)
			rows := []*db.Row{{Seq: 1}, {Seq: 2, Statement: statement.Statement{ID: "hangs"}}}
			caller := &isolate.Caller{Processor: newHangingProcessor("hangs", release)}
			options := isolate.Options{CallTimeout: time.Minute, RecordCall: new(fakeBatch).recordCall}
			require.NoError(
				t,
				caller.Run(t.Context(), rows, options, func(*db.Row, *statement.Statement) {}, zap.NewNop()),
			)
			require.Empty(t, rows[0].Invalid)
			require.Equal(t, "the Processor failed on it: it did not return within 1m0s", rows[1].Invalid)
		})
	})
}

// newPanickingBatch returns a batch whose Processor panics on the rows for which shouldPanic returns true.
func newPanickingBatch(size int, shouldPanic func(row int) bool) *fakeBatch {
	return &fakeBatch{size: size, afterProcess: func(_ int, ids []string) error {
		for _, id := range ids {
			if row, err := strconv.Atoi(id); err == nil && shouldPanic(row) {
				panic("no")
			}
		}
		return nil
	}}
}

// newHangingProcessor returns a Processor that blocks on the statement with the given id, ignoring its context, until
// release is closed.
func newHangingProcessor(id string, release <-chan struct{}) statement.Processor {
	return statement.Each(func(_ context.Context, s *statement.Statement) error {
		if s.ID == id {
			<-release
		}
		return nil
	})
}

func TestCallerErr(t *testing.T) {
	t.Run("returns_error_above_32_abandoned_calls", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { // synctest uses a fake clock
			release := make(chan struct{})
			caller := &isolate.Caller{Processor: newHangingProcessor("", release)}
			for range 33 {
				require.NoError(t, caller.Err())
				err := caller.Run(
					t.Context(),
					[]*db.Row{{}},
					isolate.Options{CallTimeout: time.Minute},
					nil,
					zap.NewNop(),
				)
				require.ErrorIs(t, err, isolate.ErrProcessor)
				time.Sleep(2 * time.Second)
			}
			require.ErrorContains(t, caller.Err(), "restart this worker")

			close(release)
			synctest.Wait()
			require.NoError(t, caller.Err())
		})
	})
}

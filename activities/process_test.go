package activities

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/statement"
)

func newTestBatch(n int) *db.Batch {
	date := statement.DateOf(time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC))
	batch := &db.Batch{Rows: make([]db.Row, n)}
	for i := range batch.Rows {
		batch.Rows[i].Seq = int64(i)
		batch.Rows[i].Statement = sample.Pool{Date: date}.BuildStatement(i)
		batch.Rows[i].Statement.ID, batch.Rows[i].Statement.Closing = strconv.Itoa(i), statement.Amount{}
	}
	return batch
}

// processFirstAttempt processes batch with the options of a first attempt.
func processFirstAttempt(t *testing.T, processor statement.Processor, batch *db.Batch) error {
	return ProcessBatch(t.Context(), &isolate.Caller{Processor: processor}, batch, isolate.Options{}, zap.NewNop())
}

func TestProcessBatch(t *testing.T) {
	t.Run("marks_processor_errors_retryable", func(t *testing.T) {
		type edit = func(*statement.Statement)
		var (
			noop            = func(*statement.Statement) {}
			corruptCurrency = func(s *statement.Statement) { s.Currency = "???" }
			dropAccount     = func(s *statement.Statement) { s.Account = "" }
			reject          = func(s *statement.Statement) { s.Reject("frozen") }
			changeID        = func(s *statement.Statement) { s.ID = "other" }
			changeDate      = func(s *statement.Statement) { s.Date = s.Date.AddDays(1) }
			addNUL          = func(s *statement.Statement) { s.Details = []byte(`"\u0000"`) }
		)
		for name, c := range map[string]struct {
			input, processor edit
			reason           string
			retryable        bool
		}{
			"invalid_pool_row":         {corruptCurrency, noop, "unknown currency", false},
			"invalid_processor_output": {noop, corruptCurrency, "unknown currency", true},
			"missing_field":            {dropAccount, noop, "no account", true},
			"rejection":                {noop, reject, "frozen", true},
			"changed_id":               {noop, changeID, "the Processor changed the ID or the date", true},
			"changed_date":             {noop, changeDate, "the Processor changed the ID or the date", true},
			"nul_in_details":           {noop, addNUL, "details hold", true},
		} {
			t.Run(name, func(t *testing.T) {
				batch := newTestBatch(1)
				row := &batch.Rows[0]
				c.input(&row.Statement)
				processor := statement.Each(func(_ context.Context, s *statement.Statement) error {
					c.processor(s)
					return nil
				})
				require.NoError(t, processFirstAttempt(t, processor, batch))
				require.Contains(t, row.Invalid, c.reason)
				require.Equal(t, c.retryable, row.Retryable)
				require.Equal(t, "0", row.Statement.ID)
			})
		}
	})

	t.Run("isolates_panic_without_reprocessing_rows", func(t *testing.T) {
		batch, before := newTestBatch(100), newTestBatch(100)
		fee := statement.MustAmount("1")
		require.NoError(t, processFirstAttempt(t, statement.Each(func(_ context.Context, s *statement.Statement) error {
			if s.Debits = s.Debits.Add(fee); s.ID == "61" {
				panic("no")
			}
			return nil
		}), batch))

		for i, row := range batch.Rows {
			if i == 61 {
				require.Equal(t, "the Processor panicked: no", row.Invalid)
				continue
			}
			require.Empty(t, row.Invalid)
			require.Equal(t, "1", row.Statement.Debits.Sub(before.Rows[i].Statement.Debits).String())
		}
	})

	t.Run("counts_flag_by_evaluated_result", func(t *testing.T) {
		batch := newTestBatch(2)
		batch.Rows[0].Statement.Region = "eu"
		rule := flags.Rule{Name: "move", Percent: flags.All, Regions: []string{"eu"}}
		batch.Flags = []db.Flag{{Rule: rule, States: make([]db.FlagState, 2)}}
		require.NoError(
			t,
			processFirstAttempt(t, statement.Each(func(ctx context.Context, s *statement.Statement) error {
				if s.ID == "0" && statement.Flag(ctx, "move", s) {
					s.Region = "us"
				}
				return nil
			}), batch),
		)
		require.Equal(t, []db.FlagState{db.FlagOn, db.FlagUnchecked}, batch.Flags[0].States)
	})
}

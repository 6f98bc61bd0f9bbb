package activities

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func callSource(
	t *testing.T,
	userSource statement.Source,
	date statement.Date,
	timeout time.Duration,
	store db.AddRowFunc,
) error {
	list := func(ctx context.Context, scope model.ListingScope, add func(*statement.Statement) error) (string, error) {
		return "UTC", userSource(ctx, scope.Date, add)
	}
	_, err := Source{List: list}.callList(t.Context(), model.ListingScope{Date: date}, timeout, store, zap.NewNop())
	return err
}

func TestSourceCallList(t *testing.T) {
	t.Run("returns_redacted_error_on_failure_or_timeout", func(t *testing.T) {
		type add = func(*statement.Statement) error
		date := statement.DateOf(time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC))
		for expected, c := range map[string]struct {
			timeout time.Duration
			source  statement.Source
		}{
			"it panicked": {time.Hour, func(context.Context, statement.Date, add) error { panic("over ACCT-7") }},
			"it returned a statement of another date": {
				time.Hour,
				func(_ context.Context, d statement.Date, add add) error {
					_ = add(&statement.Statement{ID: "ACCT-7", Date: d.AddDays(1)}) // this source ignores the error
					return nil
				},
			},
			"timed out after 1ms": {time.Millisecond, func(ctx context.Context, _ statement.Date, _ add) error {
				<-ctx.Done()
				return nil
			}},
			"timed out after 2ms": {2 * time.Millisecond, func(context.Context, statement.Date, add) error {
				<-t.Context().Done()
				return nil
			}},
		} {
			discard := func(*statement.Statement, string) error { return nil }
			err := callSource(t, c.source, date, c.timeout, discard)
			require.ErrorContains(t, toApplicationError(err), "the source failed: "+expected)
			require.NotContains(t, toApplicationError(err).Error(), "ACCT-7")
		}
	})

	t.Run("rejects_add_after_return", func(t *testing.T) {
		var retainedAdd func(*statement.Statement) error
		var reasons []string
		source := func(_ context.Context, _ statement.Date, add func(*statement.Statement) error) error {
			retainedAdd = add
			return add(&statement.Statement{ID: "a\x00b"})
		}
		store := func(_ *statement.Statement, invalid string) error {
			reasons = append(reasons, invalid)
			return nil
		}
		require.NoError(t, callSource(t, source, statement.DateOf(time.Now()), time.Hour, store))
		require.ErrorIs(t, retainedAdd(&statement.Statement{ID: "late"}), errListingEnded)
		require.Equal(t, []string{"its text holds a NUL byte or is not UTF-8"}, reasons)
	})

	t.Run("retries_unreachable_source_with_capped_backoff", func(t *testing.T) {
		unreachableSource := func(context.Context, statement.Date, func(*statement.Statement) error) error {
			return fmt.Errorf("querying ACCT-7: %w", statement.ErrUnreachable)
		}
		err := callSource(t, unreachableSource, statement.DateOf(time.Now()), time.Hour, nil)
		expectedDelays := map[int]time.Duration{0: time.Second, 3: 8 * time.Second, 1000: time.Minute}
		for previousAttempts, expected := range expectedDelays {
			var applicationErr *temporal.ApplicationError
			require.ErrorAs(
				t,
				toApplicationError(retryAfterError{err, computeOutageBackoff(time.Second, previousAttempts)}),
				&applicationErr,
			)
			require.Equal(t, "the source is unreachable: it could not connect to its server", applicationErr.Message())
			require.Equal(t, expected, applicationErr.NextRetryDelay())
			require.False(t, applicationErr.NonRetryable())
		}
	})
}

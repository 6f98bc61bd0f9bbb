package worker

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/temporalclient"
)

// These tests run under synctest, whose clock is simulated.

func TestWaitForDependency(t *testing.T) {
	t.Run("retries_transient_error_and_logs_every_ten_seconds", func(t *testing.T) {
		for _, transient := range []error{errors.New("connection refused"), db.ErrNoSchema} {
			synctest.Test(t, func(t *testing.T) {
				core, logs := observer.New(zap.InfoLevel)
				upAt := time.Now().Add(25 * time.Second)
				require.NoError(
					t,
					waitForDependency(t.Context(), zap.New(core), "PostgreSQL", func(context.Context) error {
						if time.Now().Before(upAt) {
							return transient
						}
						return nil
					}),
				)
				require.WithinDuration(t, upAt, time.Now(), time.Second)
				require.Equal(t, 3, logs.FilterMessage("waiting for PostgreSQL").Len())
			})
		}
	})

	t.Run("returns_permanent_error_immediately", func(t *testing.T) {
		for _, permanent := range []error{
			db.ErrURLSetting, db.ErrNewerSchema, db.ErrNeedsProcessor, temporalclient.ErrAnotherDatabase,
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				attempts := 0
				err := waitForDependency(ctx, zap.NewNop(), "PostgreSQL", func(context.Context) error {
					attempts++
					return fmt.Errorf("wrapped: %w", permanent)
				})
				require.ErrorIs(t, err, permanent)
				require.Equal(t, 1, attempts)
			})
		}
	})

	t.Run("retries_after_attempt_timeout", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
			defer cancel()
			attempts := 0
			err := waitForDependency(ctx, zap.NewNop(), "Temporal", func(ctx context.Context) error {
				attempts++
				<-ctx.Done()
				return ctx.Err()
			})
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.Equal(t, 3, attempts)
		})
	})
}

package activities

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
)

func TestGetCancellationCause(t *testing.T) {
	activityCtx, cancelActivity := context.WithCancelCause(t.Context())
	defer cancelActivity(nil)
	healthCtx, cancelHealth := context.WithCancelCause(activityCtx)
	require.NoError(t, getCancellationCause(activityCtx, healthCtx))

	cancelHealth(io.ErrUnexpectedEOF)
	require.ErrorContains(
		t,
		toApplicationError(getCancellationCause(activityCtx, healthCtx)),
		"lost its connection to PostgreSQL",
	)

	cancelActivity(worker.ErrWorkerShutdown)
	require.ErrorContains(
		t,
		toApplicationError(getCancellationCause(activityCtx, activityCtx)),
		"the attempt was cancelled",
	)
}

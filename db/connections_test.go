package db_test

import (
	"context"
	"testing"

	"github.com/daybook/daybook/internal/testutil"
)

func TestTryNextHost(t *testing.T) {
	f := newPooledFixture(t)
	for failedChecks := 1; failedChecks <= 2; failedChecks++ {
		unresponsive := listenOnLoopback(t)
		database := f.openAtAddress(unresponsive.Addr().String()+","+testutil.Shared.Postgres.Address,
			"&connect_timeout=600")

		check, cancel := context.WithCancel(f.Ctx)
		go func() { _, _ = database.CheckReadiness(check, false) }() // it fails when the test cancels it
		attempt, err := unresponsive.Accept()
		f.NoError(err)
		cancel()
		for range failedChecks {
			database.TryNextHost()
		}
		f.NoError(attempt.Close())

		_, err = database.GetSettings(f.Ctx)
		f.NoError(err, "after %d failed checks", failedChecks)
	}
}

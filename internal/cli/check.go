package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/daybook/daybook/internal/operations/check"
)

// runHealthCheck implements "status --check".
func (a *app) runHealthCheck(ctx context.Context, grace time.Duration, strict bool) error {
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	health, err := check.GetHealth(ctx, a.newDeployment(), grace)
	if err != nil {
		return err
	}
	if strict {
		health = health.WithWarningsAsErrors()
	}
	for _, warning := range health.Warnings {
		a.logf("Warning: %s %s", warning.Date, warning.Text)
	}
	err = printResult(a, health, func(out *textOutput) {
		for _, problem := range health.Problems {
			out.printLine("%s %s", problem.Date, problem.Text)
		}
		if health.OK {
			out.printLine(
				"Every day that is due is settled, none is short or known to be damaged, and no exception is open.",
			)
		}
	})
	return cmp.Or(err, health.Err())
}

package closing

import (
	"context"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
)

// warnOfUnappliedPreviews reports the previews of period's days that have unapplied changes. They do not block the
// closing, because a preview may be only an experiment.
func warnOfUnappliedPreviews(ctx context.Context, d operations.Deployment, period db.ClosingPeriod) {
	// The error is ignored: if the server is unreachable, the caller's next query fails too.
	restatements, _ := d.DB.ListRestatements(ctx)
	for _, r := range restatements {
		isPending := !r.IsReconciliation() && (r.State == "previewed" && r.Changed > 0 || r.State == "partly applied")
		if isPending && r.To.After(period.PreviousClosing.ClosedThrough) && !r.From.After(period.Through) {
			d.Reportf(`Warning: restatement %d has changes that have not been applied; `+
				`run "starter restate show %[1]d" to see them.`, r.Number)
		}
	}
}

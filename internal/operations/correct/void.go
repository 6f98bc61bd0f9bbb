package correct

import (
	"context"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// VoidStatements atomically voids the statements with ids, and records author. If one cannot be voided, none is.
func VoidStatements(
	ctx context.Context,
	d operations.Deployment,
	ids []string,
	author model.Author,
) ([]db.VoidedStatement, error) {
	if err := operations.RequireReason(author); err != nil {
		return nil, err
	}
	defer d.ReportLockWaits(ctx)()
	voided, err := d.DB.VoidStatements(ctx, ids, author)
	if err == nil {
		operations.RequestContinuityCheck(ctx, d)
	}
	return voided, err
}

package correct

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// AcceptInput selects the differences of a reconciliation for which the stored statements stay as they are.
type AcceptInput struct {
	Number int
	// IDs are the statements whose differences are accepted, unless All is set.
	IDs    []string
	All    bool
	Author model.Author
}

// Validate requires a reason, and either IDs or All. An unset variable in a script must not accept every difference.
func (in AcceptInput) Validate() error {
	if in.All == (len(in.IDs) > 0) {
		return operations.InputErrorf("exactly one of ID and --all is needed; after the number, " +
			"specify the IDs of the statements that stay as they are stored, or --all for every difference")
	}
	return operations.RequireReason(in.Author)
}

// AcceptDifferences records that the selected differences from the source are intended. A difference reopens if the
// source changes again.
func AcceptDifferences(ctx context.Context, d operations.Deployment, in AcceptInput) error {
	if err := in.Validate(); err != nil {
		return err
	}
	if in.All {
		in.IDs = nil
	}
	defer d.ReportLockWaits(ctx)()
	accepted, err := d.DB.AcceptDifferences(ctx, in.Number, in.IDs, in.Author)
	if err == nil {
		d.Reportf("Accepted %s.", operations.FormatCount(accepted, "difference"))
	}
	return err
}

package retention

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
)

// EraseInput selects the details to erase: those of Account, or of one ID.
type EraseInput struct {
	Account, ID string
	// Apply performs the erasure. If it is false, the affected rows are only counted.
	Apply  bool
	Author model.Author
}

// Validate requires exactly one of Account and ID, and a reason if Apply is set.
func (in EraseInput) Validate() error {
	switch input := in.Account + in.ID; {
	case (in.Account == "") == (in.ID == ""):
		return operations.InputErrorf("expected exactly one of --account and --id, to select the details to erase")
	case !utf8.ValidString(input) || strings.Contains(input, "\x00") || len(in.ID) > maxIDBytes:
		return operations.InputErrorf("invalid account or ID %.80q; check its spelling", input)
	case in.Apply:
		return operations.RequireReason(in.Author)
	}
	return nil
}

// maxIDBytes is the length of the longest valid ID.
const maxIDBytes = 1024

// EraseResult describes the scope of an erasure, as computed before it began.
type EraseResult struct {
	// Applied is false for a dry run, and if there are problems.
	Applied     bool            `json:"applied"`
	IDs         int             `json:"ids"`
	TableCounts []db.TableCount `json:"places"`
	// OtherAccountsIDs are the account's IDs whose statements now belong to another account. They are erased too.
	OtherAccountsIDs []string `json:"other_accounts_ids"`
	// Problems are the conditions that block the erasure.
	Problems []check.Problem `json:"problems"`
}

// Err returns an error if the erasure was blocked.
func (r EraseResult) Err() error {
	if len(r.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("nothing was erased, because of %s; resolve them, and then repeat the command",
		operations.FormatCount(len(r.Problems), "problem"))
}

// EraseDetails removes the details of an account's statements, or of one ID, from every table. Calling it again resumes
// an interrupted erasure.
func EraseDetails(ctx context.Context, d operations.Deployment, in EraseInput) (result EraseResult, err error) {
	if err := in.Validate(); err != nil {
		return result, err
	}
	defer d.ReportLockWaits(ctx)()
	var scope db.ErasureScope
	var number int
	err = operations.RunWhenIdle(ctx, d, func(ctx context.Context) (err error) {
		scope, result, err = planErasure(ctx, d, in)
		if err == nil && in.Apply && len(result.Problems) == 0 {
			number, err = d.DB.BeginErasure(ctx, scope, in.Author)
		}
		return err
	})
	if err != nil || number == 0 {
		return result, err
	}
	d.Reportf("Erasing the details of %s.", operations.FormatCount(len(scope.IDs), "ID"))
	if err := d.DB.EraseIDs(ctx, number, scope.IDs); err != nil {
		return result, fmt.Errorf("%w\nThe erasure is not finished; repeat the command to finish it", err)
	}
	result.Applied = true
	return result, nil
}

// planErasure computes the scope of an erasure and the problems that block it.
func planErasure(
	ctx context.Context,
	d operations.Deployment,
	in EraseInput,
) (s db.ErasureScope, r EraseResult, err error) {
	s = db.ErasureScope{Account: in.Account, IDs: []string{in.ID}}
	if in.Account != "" {
		if s.IDs, err = d.DB.FindAccountIDs(ctx, in.Account); err != nil {
			return s, r, err
		}
	}
	r = EraseResult{IDs: len(s.IDs), Problems: []check.Problem{}}
	if r.TableCounts, err = d.DB.CountRowsToErase(ctx, s); err != nil {
		return s, r, err
	}
	if r.OtherAccountsIDs, err = d.DB.FindIDsOfOtherAccounts(ctx, s); err != nil {
		return s, r, err
	}
	blockers, err := d.DB.ListErasureBlockers(ctx, s)
	for _, blocker := range blockers {
		r.Problems = append(r.Problems, describeErasureBlocker(blocker))
	}
	if err == nil && len(blockers) == 0 &&
		!slices.ContainsFunc(r.TableCounts, func(p db.TableCount) bool { return p.Rows > 0 }) {
		err = operations.InputErrorf("nothing is stored for %.200q, so there is nothing to erase; "+
			"check its spelling, unless its days have expired", in.Account+in.ID)
	}
	return s, r, err
}

// ProblemReconciling means that an unfinished reconciliation has rows with the IDs. Only an erasure reports it.
const ProblemReconciling check.ProblemKind = "reconciling"

func describeErasureBlocker(o db.ErasureBlocker) check.Problem {
	subject, remedy := operations.FormatCount(o.Rows, "waiting row"), `run "starter run %s"`
	switch check.ProblemKind(o.Kind) {
	case check.ProblemExceptions:
		subject, remedy = operations.FormatCount(
			o.Rows,
			"open exception",
		), `run "starter exceptions list %s", and decide them`
	case check.ProblemDamaged:
		subject, remedy = operations.FormatCount(
			o.Rows,
			"missing or altered statement",
		), `run "starter verify %s" to see what to do`
	case ProblemReconciling:
		subject = operations.FormatCount(o.Rows, "row") + " in an unfinished reconciliation"
		remedy = `wait for that, or find the one of %s with "starter restate list" and discard it`
	default:
	}
	text := fmt.Sprintf("has %s of those IDs, such as %q; %s", subject, o.ID, fmt.Sprintf(remedy, o.Date))
	return check.Problem{Date: o.Date, Kind: check.ProblemKind(o.Kind), Text: text}
}

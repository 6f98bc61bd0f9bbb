package db_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

var controllerAuthor = model.Author{Actor: "controller", Reason: "month end"}

// newDeployment returns the deployment as the starter's commands use it, with Temporal unavailable.
func (f *fixture) newDeployment() operations.Deployment {
	return operations.Deployment{DB: f.DB, Connect: func(context.Context) (operations.Temporal, error) {
		return operations.Temporal{}, errors.New("no Temporal in this test")
	}}
}

// setContinuity sets the continuity setting without an audit event.
func (f *fixture) setContinuity(enabled bool) {
	f.execWithGuardDisabled(fmt.Sprintf(`UPDATE daybook.settings SET continuity = %t`, enabled))
}

// closeBooks is equivalent to "starter close", and returns the seal. The continuity check and the source are disabled
// during the call, because the balances of most fixtures do not chain, and no worker can list.
func (f *fixture) closeBooks(through statement.Date) seal.Hash {
	defer f.setContinuity(f.QueryValue[bool](`SELECT continuity FROM daybook.settings`))
	f.setContinuity(false)
	if first := f.QueryValue[statement.Date](`SELECT source_from FROM daybook.settings`); !first.IsZero() {
		f.execWithGuardDisabled(`UPDATE daybook.settings SET source = false, source_from = NULL`)
		defer f.execWithGuardDisabled(
			fmt.Sprintf(`UPDATE daybook.settings SET source = true, source_from = '%s'`, first),
		)
	}
	closed, err := closing.CloseDays(
		f.Ctx,
		f.newDeployment(),
		closing.Input{Through: through, Author: controllerAuthor},
	)
	f.NoError(err)
	f.Empty(closed.Problems)
	return closed.Seal
}

func (f *fixture) reopenDays(first statement.Date) {
	_, err := f.DB.ReopenDays(f.Ctx, first, controllerAuthor)
	f.NoError(err)
}

// requireSealed requires that testDate verifies against expectedSeal.
func (f *fixture) requireSealed(expectedSeal seal.Hash) {
	verified, err := check.VerifyDay(f.Ctx, f.newDeployment(), check.VerifyInput{First: testDate, Seal: expectedSeal})
	f.NoError(err)
	f.NoError(verified.Err())
}

// requireClosedError requires that err is a refusal because testDate is closed.
func (f *fixture) requireClosedError(err error) {
	f.ErrorIs(err, db.ErrRefused)
	f.ErrorContains(err, "2026-01-15 is closed")
}

// execWithGuardDisabled runs SQL in the replica role, as a bulk-update tool may, so that only the triggers that store
// copies fire.
func (f *fixture) execWithGuardDisabled(sql string) {
	f.Exec(`SET LOCAL session_replication_role = replica;` + sql)
}

// describeOpenExceptions returns the ID, the kind and the reason of each open exception.
func (f *fixture) describeOpenExceptions() []string {
	return f.QueryValue[[]string](`
		SELECT ARRAY(
		    SELECT format('%s %s: %s', id, kind, reason) FROM daybook.exceptions WHERE resolution IS NULL ORDER BY seq
		)`)
}

package sqlsource

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// forbidRowSecurity makes the server reject a query that a policy would filter, also within a view or a function. If
// the query confirms row security, it lets the policies apply instead.
func (s session) forbidRowSecurity(ctx context.Context) error {
	if slices.Contains(s.confirmed, checkRowSecurity) {
		return nil
	}
	_, err := s.conn.Exec(ctx, `SET LOCAL row_security = off`)
	return err
}

// translateRowSecurityError replaces the error that [session.forbidRowSecurity] causes with a refusal. That error has
// the SQLSTATE of any missing privilege and a localized message, so it is identified by the server's routine.
func translateRowSecurityError(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || pgErr.Routine != "check_enable_rls" {
		return err
	}
	return fmt.Errorf("%w: %s", ErrQuery, refusal{
		check:      checkRowSecurity,
		cause:      fmt.Sprintf("row-level security can hide rows from it without an error (%s)", pgErr.Message),
		correction: "use a login that has BYPASSRLS",
		exemption:  "the policies show this login every row that needs a statement",
	})
}

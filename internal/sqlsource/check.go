package sqlsource

import (
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// CheckResult describes a query that passed [Query.Check].
type CheckResult struct {
	// Zone is the time zone in which the query will list the open day.
	Zone string
	// BacklogHidden is true if the server is a standby and the login cannot read how much WAL the primary has not sent
	// yet.
	BacklogHidden bool
}

// Limits of a check, which bound its load on the source server. lock_timeout is shorter than statement_timeout, because
// a query that only waited for a lock has not been checked.
const (
	sampleRows       = 1000
	setLockTimeout   = `SET LOCAL lock_timeout = '1s'`
	setSampleTimeout = `SET LOCAL statement_timeout = '2s'`
)

var errSampleComplete = errors.New("sample row limit reached")

// Check starts a listing of the ended day and aborts it after a sample. The query must be executed, because the server
// rejects writes only at execution time. Check also validates the query for the open day, whose bounds and time zone
// follow the current settings even if those of the ended day do not.
func (q Query) Check(ctx context.Context, ended, open model.ListingScope) (result CheckResult, err error) {
	err = q.withValidatedQuery(ctx, open, func(s session, _ []queryColumn) error {
		result = CheckResult{Zone: s.zone, BacklogHidden: s.backlogHidden}
		return nil
	})
	if err == nil {
		err = q.runSample(ctx, ended)
	}
	const lockNotAvailable = "55P03"
	if db.GetSQLState(err) == lockNotAvailable {
		return result, ErrLocked
	}
	return result, err
}

// withValidatedQuery validates the query under a lock timeout, and then calls fn with its session and columns.
func (q Query) withValidatedQuery(
	ctx context.Context, scope model.ListingScope, fn func(session, []queryColumn) error,
) error {
	return q.withSession(ctx, scope, func(s session) error {
		if _, err := s.conn.Exec(ctx, setLockTimeout); err != nil {
			return err
		}
		columns, err := s.validateQuery(ctx)
		if err != nil {
			return err
		}
		return fn(s, columns)
	})
}

// runSample reads up to sampleRows rows of the query. A statement timeout is not an error.
func (q Query) runSample(ctx context.Context, scope model.ListingScope) error {
	err := q.withValidatedQuery(ctx, scope, func(s session, columns []queryColumn) error {
		if _, err := s.conn.Exec(ctx, setSampleTimeout); err != nil {
			return err
		}
		rows := 0
		return s.runQuery(ctx, columns, func(row *statement.Statement) error {
			if scope.CheckDate(row) != nil { // that error contains row data, which an ErrQuery must not
				return fmt.Errorf(
					"%w: for %s it returns a row whose business_date is another day",
					ErrQuery,
					scope.Date,
				)
			}
			if rows++; rows == sampleRows {
				return errSampleComplete
			}
			return nil
		})
	})
	const queryCanceled = "57014"
	if errors.Is(err, errSampleComplete) || db.GetSQLState(err) == queryCanceled {
		return nil
	}
	return err
}

package activities

import (
	"errors"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/sqlsource"
)

// sourceError describes a source failure. It deliberately wraps no error, so that a connection error from the source's
// database is not classified as a lost connection to Daybook's database.
type sourceError struct {
	// detail may contain statement data, and is written to the log and PostgreSQL. redacted never does, and is written
	// to the workflow history.
	detail, redacted string
	// unreachable is true if the source could not connect to its server, and permanent if a retry would also fail.
	unreachable, permanent bool
}

func (e *sourceError) Error() string { return e.getPrefix() + e.detail }

func (e *sourceError) formatRedacted() string { return e.getPrefix() + e.redacted }

func (e *sourceError) getPrefix() string {
	if e.unreachable {
		return "the source is unreachable: "
	}
	return "the source failed: "
}

// newSourceError classifies an error returned by a source. detail is the error's truncated text.
func newSourceError(err error, detail string) *sourceError {
	e := &sourceError{detail: detail, unreachable: sqlsource.IsUnreachable(err), permanent: sqlsource.IsPermanent(err)}
	switch {
	case errors.Is(err, sqlsource.ErrQuery),
		errors.Is(err, sqlsource.ErrReplicationLag),
		errors.Is(err, sqlsource.ErrNoReceiver):
		e.redacted = err.Error()
	case db.GetSQLState(err) != "":
		e.redacted = db.RedactError(err)
	case e.unreachable, db.IsConnectError(err):
		e.redacted = "it could not connect to its server"
	default:
		e.redacted = "it returned an error"
	}
	return e
}

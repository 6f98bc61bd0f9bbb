package sqlsource

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// An error that wraps one of these contains no row data, so it is safe to store in Temporal's history.
var (
	// ErrQuery means that the query's parameters or columns are invalid, or that it can lose rows.
	ErrQuery = errors.New("DAYBOOK_SOURCE_QUERY cannot be used")
	// ErrReplicationLag means that the server is a standby whose replay is lagging.
	ErrReplicationLag = errors.New("the source server is a standby that is behind")
	// ErrNoReceiver means that the server is a standby that is not connected to its primary.
	ErrNoReceiver = errors.New("the source server is a standby with no WAL receiver, so it may lack recent rows; " +
		"restore its replication, or use the primary")
	// ErrLocked means that a check timed out waiting for a lock.
	ErrLocked = errors.New("DAYBOOK_SOURCE_QUERY could not be checked, because a table that it reads is locked")
)

// IsUnreachable reports whether err means that a source could not connect to its server, a transient outage that should
// be retried. It accepts the errors of any source, not only those of a [Query].
//
// A connection that is lost during a listing is excluded, since the listing itself may be the cause.
func IsUnreachable(err error) bool {
	_, marked := errors.AsType[unreachableError](err)
	network, _ := errors.AsType[*net.OpError](err)
	cannotConnect := marked || db.IsConnectError(err) || network != nil && network.Op == "dial"
	return errors.Is(err, statement.ErrUnreachable) || errors.Is(err, ErrNoReceiver) ||
		cannotConnect && !isPermanentCause(err)
}

// IsPermanent reports whether err is a [Query] failure that recurs until the query, configuration or data is changed.
func IsPermanent(err error) bool {
	_, marked := errors.AsType[permanentError](err)
	return marked
}

type (
	unreachableError struct{ error }
	permanentError   struct{ error }
)

func (e unreachableError) Unwrap() error { return e.error }
func (e permanentError) Unwrap() error   { return e.error }

// markUnreachable wraps the error of a connection's first statement. A proxy or PgBouncer accepts connections while its
// backend server is down, and fails only at the first statement.
func markUnreachable(err error) error { return unreachableError{err} }

func markPermanent(err error) error {
	if errors.Is(err, ErrQuery) || isPermanentCause(err) {
		return permanentError{err}
	}
	return err
}

// permanentSQLStates are the SQLSTATE codes and classes that recur on every attempt.
var permanentSQLStates = []string{
	"0A",    // a feature that is not supported
	"21",    // a subquery with more than one row
	"22",    // a value that cannot be computed or cast
	"25006", // a write in a read-only transaction
	"28",    // an invalid login or password
	"3D",    // no such database
	"3F",    // no such schema
	"42",    // syntax error, undefined table or column, or insufficient privilege
}

// isPermanentCause reports whether the server was reached and err is a non-retryable server or TLS certificate error.
func isPermanentCause(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	if pgErr.Code == "08P01" { // PgBouncer uses this code for nearly all its errors
		permanent := []string{"authentication failed", "no such database", "unsupported startup parameter"}
		return slices.ContainsFunc(permanent, func(text string) bool { return strings.Contains(pgErr.Message, text) })
	}
	return slices.ContainsFunc(
		permanentSQLStates,
		func(code string) bool { return strings.HasPrefix(pgErr.Code, code) },
	)
}

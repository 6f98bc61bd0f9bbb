package db

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// Sentinel errors. Test for them with [errors.Is].
var (
	// ErrStale means that the pass is not the day's running pass: it has ended, or a later one has superseded it.
	ErrStale = errors.New("stale pass")
	// ErrNeedsProcessor means that the deployment requires a Processor and the worker has none.
	ErrNeedsProcessor = errors.New("this deployment has its own Processor and this worker has none: " +
		`deploy your team's worker, or run "starter setup --processor=false" to work without a Processor`)
	// ErrChanged means that a concurrent transaction changed a batch's rows or statements, or the days of a closing.
	// The caller must read them again.
	ErrChanged = errors.New("the batch's rows changed while it was being processed")
	// ErrReusedSeqs means that the pool's sequence has reissued values, for example after a restore. [DB.Setup] repairs
	// it.
	ErrReusedSeqs = errors.New("pool.seq values were reused")
	// ErrUnlisted means that the source must list the day before it can be planned.
	ErrUnlisted = errors.New("the source has not listed the day yet")
	// ErrRefused means that a request violates one of Daybook's rules. It is not retryable.
	ErrRefused = errors.New("refused")
	// ErrURLSetting means that the server or PgBouncer rejected a setting in the connection URL.
	ErrURLSetting = errors.New("DATABASE_URL has a setting that is not supported")

	errReadOnly = errors.New("PostgreSQL is read-only")
)

// PostgreSQL's built-in SQLSTATEs.
const (
	codeInvalidParameterValue = "22023"
	codeReadOnly              = "25006"
	codeIdleInTransaction     = "25P03"
	codeSerializationFailure  = "40001"
	codeDeadlock              = "40P01"
	codeInsufficientPrivilege = "42501"
	codeUndefinedObject       = "42704"
	codeTooManyConnections    = "53300"
	codeLockTimeout           = "55P03"
)

// The SQLSTATEs that Daybook's functions raise.
const (
	codeStale          = "YB001"
	codeNeedsProcessor = "YB002"
	codeRefused        = "YB003"
	codeSchemaVersion  = "YB004"
	codeReusedSeqs     = "YB005"
	codeUnlisted       = "YB006"
	codeFeedStopped    = "YB007"
)

// GetSQLState returns the SQLSTATE of an error from PostgreSQL, and "" for any other.
func GetSQLState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// IsPermissionError reports whether err is an insufficient_privilege error on an established connection.
func IsPermissionError(err error) bool {
	return GetSQLState(err) == codeInsufficientPrivilege && !IsConnectError(err)
}

// publicError is an error whose entire text comes from Daybook, so [RedactError] may quote it.
type publicError struct{ error }

func (e publicError) Unwrap() error { return e.error }

// wrapSentinel adds a formatted detail to a sentinel error. The detail must not contain statement data.
func wrapSentinel(sentinel error, format string, args ...any) error {
	return publicError{fmt.Errorf("%w: %s", sentinel, fmt.Sprintf(format, args...))}
}

// translateError converts the SQLSTATEs that Daybook's SQL functions raise into sentinel errors. It returns other
// errors unchanged.
func translateError(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch pgErr.Code {
	case codeStale:
		return wrapSentinel(ErrStale, "%s", pgErr.Message)
	case codeNeedsProcessor:
		return ErrNeedsProcessor
	case codeRefused:
		return wrapSentinel(ErrRefused, "%s", pgErr.Message)
	case codeReusedSeqs:
		return wrapSentinel(ErrReusedSeqs, "%s", pgErr.Message)
	case codeUnlisted:
		return ErrUnlisted
	case codeFeedStopped, codeSchemaVersion:
		return publicError{errors.New(pgErr.Message)}
	case codeSerializationFailure:
		return ErrChanged
	}
	// pgx forwards any unrecognized URL parameter, and the server or PgBouncer then refuses the connection.
	rejectsSetting := pgErr.Code == codeUndefinedObject || pgErr.Code == codeInvalidParameterValue ||
		strings.HasPrefix(pgErr.Message, "unsupported startup parameter")
	if rejectsSetting && IsConnectError(err) {
		return fmt.Errorf("%w: %s", ErrURLSetting, pgErr.Message) // not a publicError: it quotes part of the URL
	}
	return err
}

// IsConnectError reports whether err is a failure to open a new connection. A server may refuse new connections
// while it still serves those that are open.
func IsConnectError(err error) bool {
	_, failed := errors.AsType[*pgconn.ConnectError](err)
	return failed
}

// isConnectionLost reports whether err is the failure of an established connection. pgx has no error type for that. It
// returns the socket's error after a reset or a keep-alive timeout, io.ErrUnexpectedEOF if the peer closed the
// connection, and ErrConnClosed for any subsequent use.
func isConnectionLost(err error) bool {
	_, fromSocket := errors.AsType[*net.OpError](err)
	interrupted := errors.Is(err, os.ErrDeadlineExceeded) // pgx aborts I/O this way when its context ends
	return fromSocket && !interrupted || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// IsSessionError reports whether err means only that the session is closed or unusable, as after a restart, a failover
// or a timeout. A retry may succeed after [DB.SkipHost].
func IsSessionError(err error) bool {
	code := GetSQLState(err)
	// Class 08 is a connection exception, and 57P is a server shutdown or a terminated session.
	return IsConnectError(err) || isConnectionLost(err) || code == codeReadOnly || code == codeIdleInTransaction ||
		strings.HasPrefix(code, "08") || strings.HasPrefix(code, "57P")
}

// RedactError describes a worker's error for destinations that must not contain statement data, such as Temporal's
// history. It quotes only text that is known to be free of such data, so the caller should log the original error.
//
// It attributes every network error to PostgreSQL. A caller that also connects to other servers must describe their
// errors itself.
func RedactError(err error) string {
	if public, ok := errors.AsType[publicError](err); ok {
		return public.Error()
	}
	for _, public := range []error{
		ErrStale, ErrNeedsProcessor, ErrChanged, ErrReusedSeqs, ErrUnlisted, ErrRefused, ErrURLSetting,
		ErrNoSchema, ErrNewerSchema, errReadOnly,
	} {
		if errors.Is(err, public) {
			return public.Error()
		}
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return redactServerError(pgErr)
	}
	// The order matters. pgx reports a cancellation as a kind of timeout, and either one as a failure to connect.
	switch {
	case errors.Is(err, context.Canceled):
		return "the attempt was cancelled"
	case IsConnectError(err):
		return "the worker could not connect to PostgreSQL" + seeLogSuffix
	case isConnectionLost(err):
		return "the worker lost its connection to PostgreSQL" + seeLogSuffix
	case pgconn.Timeout(err):
		return "the attempt timed out while waiting for PostgreSQL"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "the attempt timed out"
	}
	return "there was an unexpected error" + seeLogSuffix
}

const seeLogSuffix = "; see the worker's log for details"

// quotableClasses are the SQLSTATE classes for connections, transactions, permissions, missing objects, resources and
// locks. PostgreSQL's messages in other classes may contain a column value.
var quotableClasses = []string{"08", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58"}

func redactServerError(err *pgconn.PgError) string {
	raisedByFunction := err.Routine == "exec_stmt_raise" // a trigger can raise any SQLSTATE with any message
	switch {
	case err.Code == codeInsufficientPrivilege && !raisedByFunction:
		return fmt.Sprintf("PostgreSQL: %s (SQLSTATE %s); a worker's login needs the role daybook_worker",
			err.Message, err.Code)
	case len(err.Code) == 5 && slices.Contains(quotableClasses, err.Code[:2]) && !raisedByFunction:
		return fmt.Sprintf("PostgreSQL: %s (SQLSTATE %s)", err.Message, err.Code)
	case err.ConstraintName != "":
		return fmt.Sprintf("PostgreSQL refused a row that violates the constraint %s (SQLSTATE %s)%s",
			err.ConstraintName, err.Code, seeLogSuffix)
	}
	return fmt.Sprintf("PostgreSQL refused the work (SQLSTATE %s)%s", err.Code, seeLogSuffix)
}

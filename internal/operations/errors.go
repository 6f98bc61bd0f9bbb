package operations

import (
	"errors"
	"fmt"
)

// ErrOpenExceptions is returned by a result's Err method when the only problem is that exceptions are open.
var ErrOpenExceptions = errors.New(`there are open exceptions; run "starter exceptions list" to see them`)

// InputError indicates an invalid request, which would fail again if it were retried unchanged.
type InputError struct{ Err error }

func (e InputError) Error() string { return e.Err.Error() }

// Unwrap returns the underlying error.
func (e InputError) Unwrap() error { return e.Err }

// InputErrorf formats an [InputError].
func InputErrorf(format string, args ...any) error {
	return InputError{fmt.Errorf(format, args...)}
}

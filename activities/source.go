package activities

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/daybook/daybook/activities/isolate"
	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Source is a worker's source: the built-in query, or a user-defined [statement.Source].
type Source struct {
	// Origin is stored with the rows that the source lists.
	Origin db.Origin
	// List passes a day's statements to add, and returns the time zone that it used.
	List func(
		ctx context.Context, scope model.ListingScope, add func(*statement.Statement) error,
	) (zone string, err error)
}

// NewLister returns a function that calls the source for scope, with the flag rules in effect at the day's cutoff.
func (source Source) NewLister(
	ctx context.Context, database *db.DB, logger *zap.Logger, scope model.ListingScope, timeout time.Duration,
) (db.Lister, error) {
	rules, err := database.ListFlagsAsOf(ctx, &scope.EndsAt)
	if err != nil {
		return nil, err
	}
	return func(add db.AddRowFunc) (zone string, err error) {
		return source.callList(statement.WithFlags(ctx, newFlagFunc(rules)), scope, timeout, add, logger)
	}, nil
}

var errListingEnded = errors.New("the listing has already ended: a source must add its statements before it returns")

// callList calls source.List, and passes each listed statement to add.
//
// It returns nil only if every statement was added and the source returned nil within timeout. A source that ignores an
// error from add, or returns nil after its context is done, has failed, because its listing may be incomplete.
func (source Source) callList(
	ctx context.Context, scope model.ListingScope, timeout time.Duration, add db.AddRowFunc, logger *zap.Logger,
) (zone string, err error) {
	timeoutMessage := "timed out after " + timeout.String()
	ctx, cancel := context.WithTimeoutCause(
		ctx,
		timeout,
		&sourceError{detail: timeoutMessage, redacted: timeoutMessage},
	)
	defer cancel()

	// The source may call add concurrently, and may still be running after this function returns.
	var mutex sync.Mutex
	var addErr error // once set, it is returned for every further statement
	guardedAdd := func(s *statement.Statement) error {
		mutex.Lock()
		defer mutex.Unlock()
		if addErr == nil {
			addErr = addListedStatement(*s, scope, add)
		}
		return addErr
	}
	var listedZone string // safe to read only after the source has returned
	list := func() (err error) {
		listedZone, err = source.List(ctx, scope, guardedAdd)
		return err
	}
	var failure *isolate.Failure
	select {
	case failure = <-isolate.StartCall("source", list):
	case <-ctx.Done():
	}

	mutex.Lock()
	defer mutex.Unlock()
	defer func() { addErr = errListingEnded }()
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case addErr != nil:
		return "", addErr
	case failure == nil:
		return listedZone, nil
	case failure.Panicked:
		logger.Error(failure.Message, failure.Stack)
		return "", &sourceError{detail: failure.Message, redacted: "it panicked"}
	}
	return "", newSourceError(failure.Cause, failure.Message)
}

// addListedStatement adds a statement from the source to the pool. A zero date defaults to scope.Date.
func addListedStatement(s statement.Statement, scope model.ListingScope, add db.AddRowFunc) error {
	if err := scope.CheckDate(&s); err != nil {
		return &sourceError{detail: err.Error(), redacted: "it returned a statement of another date", permanent: true}
	}
	s.Date = scope.Date
	invalid := db.SanitizeStatement(&s)
	return add(&s, invalid)
}

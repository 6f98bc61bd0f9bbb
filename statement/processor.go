package statement

import "context"

// Processor is a user-defined step in recording statements. It runs on every batch, and the built-in validation
// ([Statement.Check]) always runs on its output.
//
// Process may change any field of a statement except ID and Date. To reject one statement, call [Statement.Reject] on
// it and continue with the rest of the batch.
//
// # Errors
//
// Returning an error retries the whole batch, so return one only for a failure that may be transient, such as a lookup
// timeout. If a call panics, or a batch fails repeatedly (with an error, a timeout or a worker crash), Daybook bisects
// the batch to find the poison rows: the statements on which Process fails. Those become exceptions. If Process also
// fails on other statements, Daybook treats the failure as an outage, and creates no exceptions.
//
// # Repeated and concurrent calls
//
// Process is called concurrently, and at least once for each statement. A statement that has already succeeded may be
// processed again, to distinguish a poison row from an outage. Any side effect outside the batch must therefore be
// idempotent.
//
// Process should return promptly after ctx is done. The timeout for a call defaults to one minute; change it with
// "starter setup --call-timeout".
type Processor interface {
	Process(ctx context.Context, batch []*Statement) error
}

// Each adapts a function that handles one statement to a [Processor]. Use it if you do not need bulk lookups.
type Each func(ctx context.Context, s *Statement) error

// Process calls f for each statement, and stops at the first error.
func (f Each) Process(ctx context.Context, batch []*Statement) error {
	for _, s := range batch {
		if err := f(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

type previewKey struct{}

// IsPreview reports whether the [Processor] that received ctx is being called for "starter restate preview" or
// for a reconciliation, which housekeeping and "starter close" also run. The Processor should then produce its normal
// output, but have no side effects outside its batch. It is not called again when the result is applied, even for an
// added statement.
func IsPreview(ctx context.Context) bool { return ctx.Value(previewKey{}) != nil }

// WithPreview returns a context for which [IsPreview] is true. Use it to test how a [Processor] behaves in a
// preview.
func WithPreview(ctx context.Context) context.Context {
	return context.WithValue(ctx, previewKey{}, true)
}

type flagsKey struct{}

// Flag reports whether the named runtime flag is on for s. Operators turn a flag on for some or all statements with
// "starter flags set", without a deploy. A flag that has never been set is off.
//
// A flag's rules are evaluated against the current fields of s, so set the account, region and amounts first. ctx must
// be the context that the [Processor] or the [Source] received, or one derived from it.
func Flag(ctx context.Context, name string, s *Statement) bool {
	on, found := ctx.Value(flagsKey{}).(func(string, *Statement) bool)
	return found && on(name, s)
}

// WithFlags returns a context in which [Flag] returns the result of on. The worker calls it for every batch. Use it
// to test a [Processor] with a flag on and off.
func WithFlags(ctx context.Context, on func(name string, s *Statement) bool) context.Context {
	return context.WithValue(ctx, flagsKey{}, on)
}

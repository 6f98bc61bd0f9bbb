// Package feed reads Daybook's change feed, a transactional outbox with an event for each statement that is recorded,
// replaced or removed, and for each day that settles. It requires only PostgreSQL and a login with the role
// daybook_consumer.
//
// First create a consumer, which is a name under which Daybook stores a read position:
//
//	starter consumers add ledger
//
// Then configure a [Consumer] with a function that handles a page of changes:
//
//	consumer := feed.Consumer{
//		DB:   pool,
//		Name: "ledger",
//		Handle: func(ctx context.Context, tx pgx.Tx, page []feed.Change) error {
//			for _, change := range page {
//				// Write to your own tables with tx.
//			}
//			return nil
//		},
//	}
//	err := consumer.Run(ctx) // until ctx is cancelled
//
// examples/postings in the repository is a complete program.
//
// # Exactly once
//
// The page is read and acknowledged in the transaction that is passed to the handler. The handler's writes in that
// transaction therefore take effect exactly once, even across crashes.
//
// Any other side effect, such as calling another service or updating a counter in memory, happens at least once: if the
// transaction does not commit, the changes are redelivered. Use a change's ID, date and version as the idempotency key.
// A change is never skipped, so a page on which the handler always fails blocks the consumer.
//
// # Multiple instances
//
// Any number of processes may run the same consumer. A lock serializes them, one page at a time. Set
// idle_in_transaction_session_timeout for their login to more than the longest time that a handler leaves its
// transaction idle, so that a hung instance releases the lock.
package feed

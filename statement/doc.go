// Package statement defines a financial statement, the rules that make one valid, and the two ways to add your own
// code to a Daybook worker: a [Source] and a [Processor]. It does no I/O, so you can test that code without
// PostgreSQL or Temporal.
//
// # Statements
//
// A [Statement] is one account's opening balance, credits and debits for one business [Date]. Money is an [Amount],
// which is an exact decimal and never a float. Every recorded statement has passed [Statement.Check]; one that fails
// becomes an exception, which an operator can inspect and resolve.
//
// # Listing a day's statements
//
// A [Source] is called after a day's cutoff to list that day's statements. It may supply complete statements, or only
// their IDs, in which case the Processor populates the other fields.
//
// # Changing statements before they are recorded
//
// A [Processor] runs before validation. It receives a whole batch, so that it can perform lookups in bulk, and may set
// or change any field except ID and Date. It may reject a statement with [Statement.Reject], and may call [Flag] for a
// staged rollout. [Each] adapts a function that handles one statement to a Processor:
//
//	fee := statement.MustAmount("1.50")
//	processor := statement.Each(func(ctx context.Context, s *statement.Statement) error {
//		if statement.Flag(ctx, "charge-fees", s) {
//			s.Debits = s.Debits.Add(fee)
//		}
//		return nil
//	})
//
// Pass the Source and the Processor to the worker in [github.com/daybook/daybook.Options].
package statement

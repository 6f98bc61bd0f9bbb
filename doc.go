// Package daybook runs a Daybook worker, which records each day's financial statements exactly once in PostgreSQL.
//
// Statements are staged in the pool, an append-only table that is filled from files, by SQL, or by a
// [statement.Source]. After a business day's cutoff, a Temporal workflow splits that day's rows into batches and
// dispatches them to the workers of every region. A worker validates each row, and then records it, counts it as a
// duplicate, or stores it as an exception for an operator to resolve.
//
// # Writing a worker
//
// The module's worker command can be deployed unmodified. Use this package to build a worker with custom code: a
// [statement.Source] that lists each day's statements, or a [statement.Processor] that populates, modifies or rejects
// them before they are recorded.
//
//	func main() {
//		requireAccount := func(ctx context.Context, s *statement.Statement) error {
//			if s.Account == "" {
//				s.Reject("no account")
//			}
//			return nil
//		}
//		daybook.Main(daybook.Options{Processor: statement.Each(requireAccount)})
//	}
//
// [Main] reads flags and environment variables, and shuts down gracefully on SIGTERM. [Run] runs the same worker
// inside an existing program. It has no global state, so the workers of several regions can share a process.
//
// All other operations use the starter command: "starter setup" creates the schema and the schedule, and other
// subcommands import files, rerun days and show their results.
//
// # Compatibility
//
// This package, [github.com/daybook/daybook/statement] and [github.com/daybook/daybook/feed] are the
// supported API. The module's other packages may change in any release.
package daybook

// Package db is the PostgreSQL data access layer of Daybook's programs. It is not part of the supported API.
//
// [Open] returns a [DB]. Most of its methods call one SQL function from the directory db/functions, and those
// functions enforce Daybook's guarantees. Each runs as a single statement, so no lock that a run needs is held across
// a network round trip. None relies on session state, so all work through PgBouncer in transaction mode.
//
// This is one pass over a day, without error handling:
//
//	plan, err := database.PlanPass(ctx, runID, request)      // splits the day's waiting rows into batches
//	receipt, err := database.ReadBatch(ctx, batchID, &batch) // for each batch, on any worker
//	// The worker's Processor and validation modify batch.Rows here.
//	result, err := database.WriteBatch(ctx, &batch, region)
//	newExceptions, err := database.SettlePass(ctx, date, plan.PassID)
//
// A pool row is identified by its sequence number, seq. The token in plan.PassID is a fencing token: after another
// pass has superseded this one, its writes fail with [ErrStale]. A batch's receipt is an idempotency record: a retry
// of a written batch returns the stored receipt.
//
// # Method names
//
//	Get, List, Count, Find  read one value, a slice, a count, or the results of a search
//	Is, Has                 read a boolean
//	Insert, Update, Delete  write rows
//	Record                  store an error, a result or progress for later attempts and for operators
//	Assert, Validate        return an error unless a condition holds
//
// The other methods are named for a domain operation, such as [DB.CloseDays] and [DB.ApplyRestatement].
//
// # Files
//
// A file's name begins with its feature, which is also the name of the directory that contains the feature's SQL.
//
//	core       days and cutoffs, settings, flags, locks, health checks, and statement encoding and digests
//	ingest     loading the pool from files or a source, expected counts, and quarantining rows
//	run        planning a pass, reading and writing its batches, and settling it
//	correct    exceptions, decisions, voids, restatements and reconciliations
//	feed       the change feed, which is a transactional outbox, and its consumers
//	audit      export, totals, verification, continuity, the history of an ID, and the audit log
//	close      closing and reopening the books, and reading the data that a seal covers
//	repair     damaged statements, defects caused by a database restore, and pruning the pool
//	housekeep  scheduled verification, reconciliation and pruning, erasure, and expiry
//
// The other files are shared by all features:
//
//	db.go, connections.go  opening the database, the connection pool, and failover between hosts
//	query.go               running a query and scanning its result
//	errors.go              sentinel errors, error classification, and [RedactError]
//	setup.go, schema.go    installing and upgrading the schema
//
// The subpackage pgwire implements PostgreSQL's binary format, and the subpackage migrate applies the schema.
package db

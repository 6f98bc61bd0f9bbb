// Package operations holds what the rules behind the operator's commands share: the [Deployment] that they act on,
// [InputError], input validation, message formatting, and helpers that wait for runs and workflows. Neither it nor its
// subpackages are part of the supported API.
//
// The rules are in one subpackage per feature:
//
//   - setup installs and upgrades a deployment, and manages its settings and schedules.
//   - doctor diagnoses a deployment's dependencies.
//   - ingest imports files and declares expected statement counts.
//   - run starts days and waits for them.
//   - check reports status and health, and verifies statements, continuity and seals.
//   - correct resolves exceptions, and repairs, restates, reconciles and voids statements.
//   - closing closes and reopens accounting periods.
//   - extract reads statements, totals and the change feed.
//   - retention prunes, expires and erases data, and implements housekeeping.
//   - rollout manages runtime flags.
//
// Each operation is a function that takes a context, a Deployment and a typed input, and returns a typed result. No
// operation parses a command line or prints, so a worker or a test calls it in the same way as the starter command:
//
//	deployment := operations.Deployment{DB: database}
//	health, err := check.GetHealth(ctx, deployment, 0)
//	if err != nil {
//		return err // the check could not be executed
//	}
//	return health.Err() // nil unless a day has a problem
//
// As in that example, a negative outcome such as a failed day is a result and not an error. The result's Err method
// converts it to an error, so that a caller can print the result first. An [InputError] means that the request was
// invalid. Inputs that can be checked without a server have a Validate method, which the operation also calls.
//
// The JSON field names and enumerated values of the results are the commands' --json output, and must not change. The
// SQL functions in package db enforce the guarantees about statements, regardless of how operations call them.
package operations

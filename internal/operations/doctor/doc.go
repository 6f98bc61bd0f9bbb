// Package doctor diagnoses the dependencies of a deployment: PostgreSQL, the schema and its permissions, Temporal, the
// schedules, the workers and the source query.
//
// [Diagnose] returns one [CheckResult] per check, with a remedy for each failure or warning. An unreachable dependency
// is a failed check and not an error. Package check covers the state of the data.
package doctor

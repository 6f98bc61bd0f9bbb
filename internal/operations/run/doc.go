// Package run starts the workflows of days and waits for them.
//
// [ExecuteDay] runs one day, [ExecutePendingDays] runs every unsettled day that has ended, and [BackfillDays] runs a
// date range. A request for a day that is already running joins that run. A failed run is returned as a [Result] with a
// Cause, which [Result.Err] converts to an error.
package run

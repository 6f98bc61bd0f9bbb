// Package closing closes and reopens accounting periods.
//
// [CloseDays] verifies and hashes every open day up to a date, and then stores the closing with its seal. It uses
// optimistic concurrency control: if a day changes before the commit, it retries, and rehashes only the changed days.
// [ReopenDays] moves the closing date back. Both notify the webhook. Package check verifies days against a seal.
package closing

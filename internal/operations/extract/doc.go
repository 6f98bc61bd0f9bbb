// Package extract reads recorded data for use outside Daybook.
//
// [WriteStatements] streams the statements of a day, a date range or an account, and [GetTotals] sums a range by
// currency. Both warn if a selected day is not settled. [WriteChanges] writes a consumer's unread changes as JSON
// Lines, and acknowledges each page after it is flushed.
package extract

// Package check reports the state of days and verifies their statements.
//
// [GetHealth] returns each [Problem] that requires operator action, from stored state in PostgreSQL. [GetDayStatus] and
// [ListRecentDays] describe individual days. [VerifyDay] and [VerifyRange] compare statements with their receipts and
// with a seal, and record the damage that they find for GetHealth. [ListBreaks] and [AcceptBreaks] handle continuity
// breaks.
package check

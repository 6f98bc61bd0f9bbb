// Package correct resolves exceptions and corrects recorded statements. Every change requires an author with a reason,
// which is stored in the audit log.
//
// [DecideRows] and [DecideDay] close exceptions, and [QuarantineRows] dismisses the waiting rows of future days.
// [PreviewRestatement] and [ReconcileDays] compute changes, which [ApplyRestatement] stores as new versions.
// [RepairDay] restores damaged statements, and [VoidStatements] withdraws statements.
package correct

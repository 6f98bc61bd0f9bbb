package cli

import (
	"context"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
)

// maxPrintedIDs is the maximum number of rows in a table of IDs. The JSON output is not truncated.
const maxPrintedIDs = 20

// printRestatement queries the restatement with the given number, and prints it with its previewed changes.
func (a *app) printRestatement(ctx context.Context, number int) error {
	findings, err := a.db.GetRestatementReport(ctx, number)
	if err != nil {
		return err
	}
	return printResult(a, findings, func(out *textOutput) { printFindings(out, findings) })
}

func printRestatements(out *textOutput, restatements []db.Restatement) {
	printTable(out, restatements, func(r db.Restatement) []string {
		return []string{
			formatInt(r.Number), r.Kind, r.State, r.From.String(), r.To.String(), describeOptions(r),
			formatInt(r.Added), formatInt(r.Changed), formatInt(r.Gone), formatInt(r.Unchanged), formatInt(r.Rejected),
			formatInt(r.Applied), formatInt(r.SkippedOnApply),
		}
	}, "number>", "kind", "state", "from", "to", "options",
		"added>", "changed>", "gone>", "unchanged>", "rejected>", "applied>", "skipped>")
}

func describeOptions(r db.Restatement) string {
	var options []string
	if r.Account != "" {
		options = append(options, "account "+r.Account)
	}
	for _, name := range r.FlagsOn {
		options = append(options, name+"=on")
	}
	for _, name := range r.FlagsOff {
		options = append(options, name+"=off")
	}
	return strings.Join(options, " ")
}

func printFindings(out *textOutput, f db.RestatementReport) {
	printRestatements(out, []db.Restatement{f.Restatement})
	printTable(out, f.Totals, func(t db.AddedOrGoneTotal) []string {
		return []string{t.Kind, t.Currency, formatInt(t.Statements), t.Credits, t.Debits}
	}, "", "currency", "statements>", "credits>", "debits>")
	printTable(out, f.Differences, func(d db.Difference) []string {
		return []string{
			d.Currency, d.Field, formatInt(d.Statements), formatOptionalText(d.Up), formatOptionalText(d.Down),
		}
	}, "currency", "changed field", "statements>", "total increase>", "total decrease>")
	for _, change := range f.Largest {
		out.printParagraph("One of the largest differences: %s is %s.", change.ID, change.Kind)
		printFields(out, change.Fields, "previewed")
	}
	printTable(out, f.Rejections, func(r db.Rejection) []string {
		return []string{formatInt(r.Statements), r.ID, r.Reason}
	}, "rejected>", "example id", "reason")
	printIDs(out, f.GoneIDs, "id gone")
	printIDs(out, f.DecidedIDs, "id left as an operator decided")
	printIDs(out, f.OverridingIDs, "id whose decision would be undone")
	printIDs(out, f.SkippedIDs, "id skipped")

	out.printParagraph("Previewed by %s at %s.", f.PreviewedBy, operations.FormatTimestamp(f.PreviewedAt))
	printRestatementNotes(out, f.Restatement)
	if f.IsReconciliation() {
		printReconciliationNotes(out, f)
	} else {
		printPreviewNotes(out, f.Restatement)
	}
	if !f.ClosedDay.IsZero() && f.State != "discarded" {
		out.printLine(
			"Warning: it has changes to %s, which is closed. An apply that includes those is refused as a whole, "+
				"until a controller reopens that day.",
			f.ClosedDay,
		)
	}
	printNextStep(out, f.Restatement)
}

func printIDs(out *textOutput, ids []string, header string) {
	printTable(out, ids[:min(len(ids), maxPrintedIDs)], func(id string) []string { return []string{id} }, header)
	if len(ids) > maxPrintedIDs {
		out.printLine("There are %d more; --json lists them all.", len(ids)-maxPrintedIDs)
	}
}

func printRestatementNotes(out *textOutput, r db.Restatement) {
	switch releases := strings.Join(r.Releases, ", "); {
	case len(r.Releases) > 1:
		out.printLine("Warning: workers of several releases took part, and may process statements differently: %s.",
			releases)
	case releases != "":
		out.printLine("The workers ran the release %s.", releases)
	}
	if r.AppliedBy != "" {
		out.printLine("Applied by %s: %s", r.AppliedBy, r.AppliedReason)
	}
	if r.Rejected > 0 {
		out.printLine("A row that is rejected changes nothing: its statement, if it has one, stays as it is stored.")
	}
	if r.Skipped > 0 {
		out.printLine("The counts exclude %s that changed or went missing during the %s.",
			operations.FormatCount(r.Skipped, "statement"), r.Kind)
	}
	if r.SkippedOnApply > 0 {
		out.printLine(`Skipped %s that had been changed, decided on or damaged by the time of the apply. `+
			`Make a new %s to include them, once "starter verify" passes.`,
			operations.FormatCount(r.SkippedOnApply, "statement"), r.Kind)
	}
}

func printPreviewNotes(out *textOutput, r db.Restatement) {
	if len(r.UncheckedFlags) > 0 && r.Changed+r.Unchanged+r.Rejected > 0 {
		out.printLine(
			"Warning: the Processor never evaluated %s. Check the flag's name, and that its code is deployed.",
			strings.Join(r.UncheckedFlags, " or "),
		)
	}
	if r.OpenConflicts > 0 {
		out.printLine(`Warning: these days have %s, whose incoming statements are not restated. `+
			`If you close any with "starter exceptions replace", preview again.`,
			operations.FormatCount(r.OpenConflicts, "open conflict"))
	}
	if r.State == "previewed" && r.Changed+r.Unchanged+r.Rejected == 0 {
		out.printLine("Daybook has recorded no statement on those days.")
	}
	if r.HasSource {
		out.printLine(
			`A preview starts from the rows in the pool, so it cannot see what the source has added, amended or `+
				`deleted. For that, run "starter reconcile %s %s".`,
			r.From,
			r.To,
		)
	}
}

func printReconciliationNotes(out *textOutput, f db.RestatementReport) {
	if f.Decided > 0 {
		out.printLine(
			"The source differs on %s that an operator has replaced, kept, voided or accepted. Each stays as "+
				"decided, because the source returns the version that the decision rejected.",
			operations.FormatCount(f.Decided, "statement"),
		)
	}
	if f.AppliedAutomatically > 0 {
		out.printLine("Daybook has stored %s without an operator.",
			operations.FormatCount(f.AppliedAutomatically, "statement"))
	}
	if f.UnknownCauseCount > 0 {
		out.printLine("The cause is unknown for %s: the source gives only a part of each, such as its ID, so either "+
			"the source or the Processor may have changed. Such a change is never applied automatically.",
			operations.FormatCount(f.UnknownCauseCount, "changed statement"))
	}
	if len(f.OverridingIDs) > 0 {
		out.printLine("Warning: the changes include %s that an operator had replaced or voided by a decision.",
			operations.FormatCount(len(f.OverridingIDs), "statement"))
	}
	if f.NotVoided > 0 {
		out.printLine(
			"Warning: a statement that is gone may have been archived by the source, or moved to a day outside " +
				"this range. Reconcile a wider range before you void it.",
		)
	}
	if f.Gone > f.NotVoided {
		out.printLine(`It has been applied with --void. "starter show ID" shows who voided each statement, and why.`)
	}
	if f.Superseded > 0 {
		out.printLine("A later reconciliation has superseded %s, which can no longer be applied.",
			operations.FormatCount(f.Superseded, "change"))
	}
	if f.Newer != nil && f.State != "discarded" {
		out.printLine("Restatement %d has reconciled some or all of these days since.", *f.Newer)
	}
	if f.OpenConflicts > 0 {
		out.printLine(`These days also have %s; run "starter exceptions list" to see them.`,
			operations.FormatCount(f.OpenConflicts, "open conflict"))
	}
	if f.State == "previewed" && f.Newer == nil &&
		f.Added+f.Changed+f.Gone+f.Rejected+f.Decided+f.Skipped+f.Superseded == 0 {
		if f.Unchanged > 0 {
			out.printLine("Daybook agrees with the source.")
		} else {
			out.printLine("There was nothing to compare. Check the dates, and the spelling of any --account.")
		}
	}
}

func printNextStep(out *textOutput, r db.Restatement) {
	switch {
	case r.State == "unfinished" && r.Cause != "":
		out.printLine("It cannot be applied, because a step of the %s has failed: %s", r.Kind, r.Cause)
	case r.State == "unfinished":
		out.printLine("It cannot be applied, because the %s is still running or has failed.", r.Kind)
	case r.IsIncompleteReconciliation():
		out.printLine("It has no result, because it was stopped or failed before its end. %s", r.Cause)
	case r.State == "previewed" && r.NotApplied+r.NotVoided > 0, r.State == "partly applied":
		out.printLine(`To store the changes, run "starter restate apply %d --reason TEXT".`, r.Number)
		if r.NotVoided > 0 {
			out.printLine("The statements that are gone stay as they are, unless you add --void.")
		}
		if !r.IsReconciliation() {
			out.printLine(`To drop them, run "starter restate discard %d".`, r.Number)
		}
	case r.State == "applied" && r.NotVoided > 0:
		out.printLine(`To void the %s gone, run "starter restate apply %d --reason TEXT --void".`,
			operations.FormatCount(r.NotVoided, "statement"), r.Number)
	}
	if r.ReconciledAt != nil && r.State != "discarded" && r.NotApplied+r.NotVoided+r.Rejected > 0 {
		out.printLine(`To keep statements as they are stored, run "starter restate accept %d (ID... | --all) `+
			`--reason TEXT".`, r.Number)
	}
}

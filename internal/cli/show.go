package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
)

const showHelp = `Show the history of one statement: whether it is stored intact, each of its versions, each time that
it was submitted and from where, and any exceptions and decisions about it.

ID is the statement's own ID, as in the id column of your files and of "starter export". If the statement has an
open exception, the output includes the "starter exceptions show" command for it. If the statement is missing, run
"starter run DATE --again" to restore it.`

func (a *app) newShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show ID",
		Short:   "Show a statement's history: its versions, its submissions, and the decisions about it",
		Long:    showHelp,
		Example: `  starter show STMT-2026-000123`,
		Args:    newArgsValidator(1, 1, "one statement's ID"),
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			history, err := a.db.GetHistory(ctx, args[0])
			if err != nil {
				return err
			}
			if len(history.Versions)+len(history.Submissions) == 0 {
				return operations.InputErrorf(
					`no statement or pool row has the ID %.200q, unless its day has expired; `+
						`check its spelling, or run "starter export DATE" to see a day's IDs`,
					args[0],
				)
			}
			return printResult(a, history, func(out *textOutput) { printHistory(out, history) })
		}),
	}
}

// conditionText maps a statement's condition to a description, which is printed after its ID.
var conditionText = map[string]string{
	"intact":  "is stored",
	"altered": `has been ALTERED since Daybook stored it; run "starter repair DATE" for its day to restore it`,
	"missing": `is MISSING; run "starter run DATE --again" for its day to restore it`,
	"removed": "went missing, and an operator accepted its loss",
	"foreign": "was stored by another program",
	"none":    "has been submitted, but no statement is stored for it",
}

func describeCondition(history db.History) string {
	if history.Condition == "removed" && history.Versions[len(history.Versions)-1].Voided != "" {
		return "is void"
	}
	return conditionText[history.Condition]
}

// versionActionText maps Version.Voided, which is empty unless the version is a void, to a description of the
// operator's action.
var versionActionText = map[string]string{
	"":        "was decided",
	"by hand": "voided the statement. It was decided",
	"gone":    "voided the statement, which was gone from the source. It was decided",
}

func printHistory(out *textOutput, history db.History) {
	out.printLine("%s %s.", history.ID, describeCondition(history))
	if history.Erased {
		out.printLine(`Its details have been erased; run "starter audit" to see when and why.`)
	}
	printTable(out, history.Versions, func(v db.Version) []string {
		return []string{
			formatInt(v.Version), v.Kind, formatOptionalTimestamp(v.CreatedAt), formatOptionalInt(v.Row),
			v.Date.String(), v.Account, v.Currency, v.Region,
			string(v.Opening), string(v.Credits), string(v.Debits), string(v.Closing), string(v.Details),
		}
	}, "version>", "kind", "stored at", "row>", "date", "account", "currency", "region",
		"opening>", "credits>", "debits>", "closing>", "details")
	printTable(out, history.Submissions, func(s db.Submission) []string {
		return []string{
			formatInt(s.Row), s.Date.String(), s.Outcome, formatOptionalInt(s.Pass),
			formatOptionalText(s.Region), formatOptionalText(s.Release), formatOptionalTimestamp(s.HandledAt),
		}
	}, "row>", "date", "outcome", "pass>", "worker region", "worker release", "handled at")

	out.printLine("")
	for _, s := range history.Submissions {
		out.printLine("Row %d %s.", s.Row, describeOrigin(s))
		if s.Pruned {
			out.printLine("Row %d has been pruned, so its contents are no longer kept.", s.Row)
		}
	}
	for _, e := range history.Exceptions {
		out.printLine("Row %d had an exception, %s: %s", e.Row, e.Kind, e.Reason)
		if e.ClosedAt != nil {
			out.printLine("  It was %s", describeClosing(e))
		} else {
			out.printLine(`  It is open; run "starter exceptions show %d" to see it.`, e.Row)
		}
	}
	for _, v := range history.Versions {
		if v.Actor != "" {
			out.printLine("Version %d %s by %s: %s", v.Version, versionActionText[v.Voided], v.Actor, v.Reason)
		}
		if v.IsErasure {
			out.printLine("Version %d notified consumers of the erasure, and changed nothing else.", v.Version)
		}
	}
	for _, r := range history.Repairs {
		out.printLine("It was repaired at %s by %s: %s", operations.FormatTimestamp(r.RepairedAt), r.Actor, r.Reason)
		if s := r.AlteredStatement; s != nil {
			out.printLine(
				"  It had been altered to: date %s, account %s, currency %s, opening %s, credits %s, debits %s, "+
					"closing %s.",
				s.Date,
				s.Account,
				s.Currency,
				s.Opening,
				s.Credits,
				s.Debits,
				s.Closing,
			)
		}
	}
	for _, d := range history.Pruned {
		out.printLine("%s has had %s pruned. Any that had this ID are not shown.", d.Date,
			operations.FormatCount(d.Duplicates, "duplicate"))
	}
}

func describeOrigin(s db.Submission) string {
	if s.AddedAt == nil {
		return "was inserted with SQL, or by an older release that did not record where rows came from"
	}
	from := "the file " + formatOptionalText(s.File)
	if s.Source != nil {
		from = "the source " + *s.Source
	}
	if digest := formatOptionalText(s.SHA256); digest != "" { // a source that is written in Go has no digest
		from += " (SHA-256 " + digest + ")"
	}
	return fmt.Sprintf("came from %s, added by %s at %s", from, formatOptionalText(s.AddedBy),
		operations.FormatTimestamp(*s.AddedAt))
}

package doctor

import (
	"fmt"
	"strings"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/terminal"
)

// FormatText returns the results as "starter doctor" and a worker's --trial print them. It is safe for a terminal.
func (d Diagnosis) FormatText() string {
	var out strings.Builder
	addLine := func(status, name, line string) {
		fmt.Fprintf(&out, "%-8s%-13s%s\n", status, name, terminal.EscapeText(line))
	}
	for _, result := range d {
		name := result.Check
		if name == PermissionsCheck {
			name = "permissions"
		}
		switch {
		case result.Warning:
			addLine("warning", name, result.Message)
			addLine("", "", "What to do: "+result.Remedy)
		case result.OK:
			addLine("ok", name, result.Message)
		default:
			addLine("FAILED", name, result.Message)
			addLine("", "", "To repair it: "+result.Remedy)
		}
		if t := result.Trial; t != nil {
			addLine("", "", fmt.Sprintf("The day is from %s to %s, and the %s ran in the time zone %s.",
				operations.FormatTimestamp(t.StartsAt), operations.FormatTimestamp(t.EndsAt), t.sourceName, t.Zone))
			if len(t.Sample) > 0 {
				out.WriteString("\n" + formatSample(t.Sample))
			}
		}
	}
	return out.String()
}

func formatSample(sample []TrialRow) string {
	return terminal.FormatTable(sample, func(row TrialRow) []string {
		return []string{
			row.ID, row.Account, row.Currency, row.Region,
			row.Opening.String(), row.Credits.String(), row.Debits.String(), row.Closing.String(),
			string(row.Details), row.Invalid,
		}
	}, "id", "account", "currency", "region", "opening>", "credits>", "debits>", "closing>", "details", "invalid")
}

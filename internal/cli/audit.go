package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

const auditHelp = `Show every manual operation, oldest first, with the login that PostgreSQL authenticated, the name
that was given, and the reason. This covers decisions on exceptions, restatements, voids, repairs, imports, flags,
declared sizes, settings, consumers, closing, reopening and erasures. It also lists what housekeeping has deleted.

The table truncates long text, and --json does not. The view daybook.audit_log has the same rows. For the full
history of one statement, run "starter show ID".`

func (a *app) newAuditCommand() *cobra.Command {
	var from statement.Date
	command := &cobra.Command{
		Use:   "audit",
		Short: "Show the audit trail: each operation with its actor, time and reason",
		Long:  auditHelp,
		Example: `  starter audit
  starter audit --from 2026-01-01 --json`,
		Args: noArgs,
		RunE: a.newRunE(func(ctx context.Context, _ []string) error {
			if err := a.connectDB(ctx); err != nil {
				return err
			}
			if a.jsonOutput {
				return a.printAuditTrailJSON(ctx, from)
			}
			return a.printAuditTrailTables(ctx, from)
		}),
	}
	command.Flags().TextVar(&from, "from", from, "show only events on or after this `date`, as YYYY-MM-DD")
	return command
}

// printAuditTrailJSON streams a JSON array with one audit event per line. A single decision can close a million
// exceptions, so the trail is never buffered in memory.
func (a *app) printAuditTrailJSON(ctx context.Context, from statement.Date) error {
	eventCount := 0
	err := a.db.StreamAuditEvents(ctx, from, func(event db.AuditEvent) error {
		encoded, err := json.Marshal(event)
		if err != nil {
			return err
		}
		separator := ","
		if eventCount++; eventCount == 1 {
			separator = "["
		}
		_, err = fmt.Fprintf(a.stdout, "%s\n  %s", separator, escapeJSON(encoded))
		return err
	})
	if err != nil {
		return err
	}
	end := "\n]"
	if eventCount == 0 {
		end = "[]"
	}
	_, err = fmt.Fprintln(a.stdout, end)
	return err
}

// auditEventsPerTable is the maximum number of rows in one printed table. Further events start a new table.
const auditEventsPerTable = 1000

func (a *app) printAuditTrailTables(ctx context.Context, from statement.Date) error {
	var events []db.AuditEvent
	flush := func() error {
		defer func() { events = nil }()
		return printResult(a, events, func(out *textOutput) {
			printTable(out, events, formatAuditEventCells, "when", "login", "who", "act", "business date", "subject",
				"reason")
		})
	}
	err := a.db.StreamAuditEvents(ctx, from, func(event db.AuditEvent) (err error) {
		if len(events) == auditEventsPerTable {
			err = flush()
		}
		events = append(events, event)
		return err
	})
	if err != nil {
		return err
	}
	if len(events) == 0 {
		a.logf("The audit trail has no events in that period.")
	}
	return flush()
}

func formatAuditEventCells(event db.AuditEvent) []string {
	date := ""
	if event.BusinessDate != nil {
		date = event.BusinessDate.String()
	}
	return []string{
		operations.FormatTimestamp(
			event.HappenedAt,
		),
		formatOptionalText(event.Login),
		formatOptionalText(event.Actor),
		event.Action,
		date,
		event.Subject,
		formatOptionalText(event.Reason),
	}
}

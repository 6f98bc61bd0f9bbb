package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
)

const statusHelp = `Show the state and the counts of recent days or, given a DATE (YYYY-MM-DD), of one day in detail,
with each pass (one run over the day's rows) and the cause of any failure.

A day is waiting (it has not run, or rows have arrived or statements been deleted since), running, settled or
failed. Each of its pool rows is recorded, a duplicate, an exception, or still waiting. A continuity break is a
statement whose opening balance is not its account's previous closing balance. To finish a waiting or failed day,
run "starter run DATE". To see its open exceptions, run "starter exceptions list DATE".

With --check, list only the days that need attention, each with the recommended action. This is meant for a monitor,
and needs only PostgreSQL. It exits with status 1 if a day failed, is overdue, has late rows, has fewer statements
than were declared or are usual, has statements that were manually deleted or altered, or is far in the future. It
exits with status 3 if open exceptions are the only problem. Continuity breaks, differences from the source, and
checks, housekeeping, expiry or an erasure that are not completing are warnings, which fail it only with --strict.`

func (a *app) newStatusCommand() *cobra.Command {
	var check, strict bool
	var limit int
	var grace time.Duration
	command := &cobra.Command{
		Use:   "status [DATE]",
		Short: "Show recent days or one day in detail, or check whether any day needs attention",
		Long:  statusHelp,
		Example: `  starter status
  starter status 2026-01-15
  starter status --check --strict --grace 30m`,
		Args: optionalDateArg,
		RunE: a.newRunE(func(ctx context.Context, args []string) error {
			switch {
			case check && len(args) > 0:
				return operations.InputErrorf(
					"--check covers every day, so it takes no DATE; omit either --check or DATE",
				)
			case strict && !check:
				return operations.InputErrorf("--strict requires --check; add --check, or omit --strict")
			case limit < 1:
				return operations.InputErrorf("--days must be at least 1, got %d", limit)
			case grace < 0:
				return operations.InputErrorf("--grace must not be negative, got %s", grace)
			case check:
				return a.runHealthCheck(ctx, grace, strict)
			case len(args) > 0:
				return a.printDay(ctx, args)
			}
			return a.printRecentDays(ctx, limit)
		}),
	}
	f := command.Flags()
	f.BoolVar(&check, "check", false, "list the days that need attention, and exit with a non-zero status if any do")
	f.BoolVar(
		&strict,
		"strict",
		false,
		"with --check, exit with status 1 for warnings too, such as failed housekeeping",
	)
	f.DurationVar(&grace, "grace", 0, "with --check, how long after its cutoff a day may stay unsettled, "+
		`such as 30m (default: the --deadline of "starter setup")`)
	f.IntVar(&limit, "days", 14, "number of recent days to list")
	return command
}

func (a *app) printRecentDays(ctx context.Context, limit int) error {
	if err := a.connectDB(ctx); err != nil {
		return err
	}
	days, err := check.ListRecentDays(ctx, a.newDeployment(), limit)
	if err != nil {
		return err
	}
	return printResult(a, days, func(out *textOutput) { printDays(out, days) })
}

func (a *app) printDay(ctx context.Context, args []string) error {
	date, err := a.connectAndResolveDate(ctx, args)
	if err != nil {
		return err
	}
	status, err := check.GetDayStatus(ctx, a.newDeployment(), date)
	if err != nil {
		return err
	}
	return printResult(a, status, func(out *textOutput) { printDayStatus(out, status) })
}

func printDayStatus(out *textOutput, s check.DayStatus) {
	printDays(out, []model.Day{s.Day})
	printPasses(out, s.Passes)
	printTable(out, s.Listings, func(l model.Listing) []string {
		if l.ListedAt == nil {
			return []string{formatInt(l.PassNumber), "not finished", l.Region, "", ""}
		}
		return []string{
			formatInt(l.PassNumber), formatOptionalTimestamp(l.ListedAt), l.Region, formatInt(l.Listed),
			formatInt(l.Added),
		}
	}, "pass>", "listed at", "region", "rows listed>", "rows added>")
	printTable(out, s.Fallbacks, func(f model.Fallback) []string {
		return []string{f.Region, f.PreferredRegion, formatInt(f.Rows)}
	}, "region", "handled for", "rows>")

	if s.Expired {
		out.printParagraph(
			"This day has expired, so its statements are no longer kept. Its counts, totals and seal are.",
		)
	}
	if s.Discarded > 0 {
		out.printLine(
			"Since then it has been sent %s, which it has not kept.",
			operations.FormatCount(s.Discarded, "row"),
		)
	}
	if s.Unlisted {
		out.printParagraph(
			"The source has not listed this day yet. Its cutoff is %s.",
			operations.FormatTimestamp(s.EndsAt),
		)
	}
	if s.UnreachableSince != nil && s.State == model.Running {
		out.printParagraph("The source has been unreachable since %s. The run retries until it is reachable.",
			operations.FormatTimestamp(*s.UnreachableSince))
	}
	if s.Ahead && !s.Unlisted {
		out.printParagraph("This day has been recorded ahead, and settles after its cutoff, %s.",
			operations.FormatTimestamp(s.EndsAt))
	}
	if missing := s.DescribeMissingFeed(); missing != "" {
		out.printParagraph("Statements may be missing: %s.", missing)
	}
	if damage := check.DescribeDamage(s.Day); damage != "" {
		out.printParagraph("This day %s.", damage)
	}
	if s.Breaks != nil && *s.Breaks > 0 {
		out.printParagraph("This day %s.", check.DescribeBreaks(s.Date, *s.Breaks))
	}
	if s.Cause != "" {
		out.printLine("")
		for line := range strings.SplitSeq("Cause: "+s.Cause, "\n") {
			out.printLine("%s", line)
		}
	}
}

func printPasses(out *textOutput, passes []model.Pass) {
	printTable(out, passes, func(pass model.Pass) []string {
		duration := ""
		if pass.EndedAt != nil {
			duration = pass.EndedAt.Sub(pass.StartedAt).Round(time.Millisecond).String()
		}
		scope := "new rows"
		if pass.Full {
			scope = "full"
		}
		return []string{
			formatInt(pass.PassNumber), scope, string(pass.State), operations.FormatTimestamp(pass.StartedAt), duration,
			formatInt(pass.Recorded), formatInt(pass.Duplicates), formatInt(pass.Exceptions),
			formatInt(pass.PassedOnRetry), formatInt(pass.Restored), pass.RunID,
		}
	}, "pass>", "scope", "state", "started", "duration>",
		"recorded>", "duplicates>", "exceptions>", "passed on retry>", "restored>", "run id")
}

func printDays(out *textOutput, days []model.Day) {
	printTable(out, days, func(d model.Day) []string {
		state := string(d.State)
		switch {
		case d.Expired:
			state += ", expired"
		case d.Closed:
			state += ", closed"
		}
		return []string{
			d.Date.String(), state, formatInt(d.Pool), formatInt(d.Recorded), formatInt(d.Duplicates),
			formatInt(d.Exceptions), formatInt(d.OpenExceptions), formatInt(d.Waiting), formatOptionalInt(d.Breaks),
			formatRowsByRegion(d.Regions),
		}
	}, "date", "state", "pool rows>", "recorded>", "duplicates>",
		"exceptions>", "still open>", "waiting>", "breaks>", "handled by")
}

func formatRowsByRegion(rows map[string]int64) string {
	var parts []string
	for _, region := range slices.Sorted(maps.Keys(rows)) {
		parts = append(parts, region+" "+formatInt(rows[region]))
	}
	return strings.Join(parts, ", ")
}

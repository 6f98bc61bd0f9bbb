package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/ingest"
	"github.com/daybook/daybook/statement"
)

// importMemoryLimit is the soft memory limit, in bytes, during an import. It exceeds a parser's live heap for any file,
// and triggers garbage collection before the heap doubles.
const importMemoryLimit = 180 << 20

const importHelp = `Add the statements in files to the pool, where they wait until their day is run.

Each FILE is CSV, JSON Lines, camt.053 or MT940; the format is detected, and "-" means stdin. A CSV or JSON file has
the fields id, business_date, account, currency, opening, credits and debits, and optionally region, closing and
details. If any file is unreadable, nothing is imported. Importing a file twice is safe: the second copies count
as duplicates.

Use --dry-run first to see how a new kind of file is parsed. After the import, run "starter run DATE" to record
the statements, or leave that to the schedule.`

// importFlags holds the file parsing flags that the import and demo commands share.
type importFlags struct {
	options     importer.Options
	date, actor string
}

func (i *importFlags) addFlags(command *cobra.Command) {
	addByFlag(command, &i.actor)
	f := command.Flags()
	f.StringArrayVar(&i.options.Columns, "column", nil,
		"read a field from a column with another name, as `field=header`, such as id=StatementRef or "+
			"opening_sign=D/C; keep=HEADER only keeps that column in details; may be repeated")
	f.StringVar(&i.date, "date", "", "business `date`, as YYYY-MM-DD, for rows that have none")
	f.StringVar(&i.options.Region, "region", "", "region `name` for rows that have none")
	f.StringVar(&i.options.Decimal, "decimal", "",
		"decimal `mark` in amounts, \"point\" or \"comma\" (default: detected from the file)")
	f.StringVar(&i.options.DateOrder, "date-order", "",
		"`order` of day and month in dates like 03/04/2026, \"dmy\" or \"mdy\" (default: detected from the file)")
	f.StringVar(&i.options.Encoding, "encoding", "",
		"`name` of the text encoding, such as windows-1252 (default: what the file declares, or else UTF-8)")
	f.BoolVar(&i.options.DeriveOpening, "derive-opening", false,
		"derive the opening balance of a bank statement that has none from its closing balance and its entries; "+
			"such a statement always adds up")
}

func (i *importFlags) buildInput(paths []string, stdin io.Reader) (ingest.ImportInput, error) {
	in := ingest.ImportInput{Paths: paths, Stdin: stdin, Options: i.options, Actor: i.actor}
	if err := in.Options.Date.UnmarshalText([]byte(i.date)); err != nil {
		return in, operations.InputErrorf("--date: %w; expected a date such as 2026-01-15", err)
	}
	return in, nil
}

func (a *app) newImportCommand() *cobra.Command {
	var fileFlags importFlags
	var dryRun bool
	command := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add statements to the pool from CSV, JSON Lines, camt.053 or MT940 files",
		Long:  importHelp,
		Example: `  starter import --dry-run statements.csv
  starter import statements.csv bank.xml
  starter import --date 2026-01-15 --column id=StatementRef - < statements.csv`,
		Args: newArgsValidator(1, math.MaxInt, `at least one FILE, or "-" for stdin`),
		RunE: a.newRunE(func(ctx context.Context, paths []string) error {
			if a.ownsProcess {
				debug.SetMemoryLimit(importMemoryLimit)
			}
			in, err := fileFlags.buildInput(paths, a.stdin)
			if err != nil {
				return err
			}
			var files []ingest.ImportedFile
			if dryRun {
				files, err = ingest.InspectFiles(ctx, in)
			} else if err = a.connectDB(ctx); err == nil {
				files, err = ingest.ImportFiles(ctx, a.newDeployment(), in)
			}
			if err != nil {
				return err
			}
			for _, file := range files {
				if file.Statements == 0 {
					a.logf("Warning: %s contains no statements.", file.File)
				}
			}
			return printResult(a, files, func(out *textOutput) {
				for _, file := range files {
					printImportedFile(out, file, dryRun)
				}
			})
		}),
	}
	fileFlags.addFlags(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false,
		"check the files and show how they are parsed, but import nothing; needs no database")
	return command
}

func printImportedFile(out *textOutput, f ingest.ImportedFile, dryRun bool) {
	contents := operations.FormatCount(f.Statements, "statement")
	if dates := f.ListDates(); len(dates) == 1 {
		contents += " for " + dates[0].String()
	} else if len(dates) > 1 {
		contents += fmt.Sprintf(" for %d days, from %s to %s", len(dates), dates[0], dates[len(dates)-1])
	}
	if !dryRun {
		out.printLine("%s (%s): imported %s", f.File, f.Format, contents)
		return
	}
	out.printLine("%s (%s): would import %s", f.File, f.Format, contents)
	for _, note := range slices.Concat(f.Notes, f.DescribeInvalid()) {
		out.printLine("  %s", note)
	}
	printTable(out, f.Examples, func(s statement.Statement) []string {
		return []string{
			s.ID, s.Date.String(), s.Account, s.Currency, s.Region,
			s.Opening.Format(s.Currency), s.Credits.Format(s.Currency),
			s.Debits.Format(s.Currency), s.Closing.Format(s.Currency),
		}
	}, "id", "date", "account", "currency", "region", "opening>", "credits>", "debits>", "closing>")
}

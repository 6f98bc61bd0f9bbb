// Package importer reads statements from CSV, JSON Lines, camt.053 and MT940 files. It is not part of the supported
// API.
//
// [Read] decompresses gzip input, converts it to UTF-8, detects its format from the content, and streams it through
// that format's reader: package tabular (CSV and JSON Lines), camt or mt940. The readers' shared code is in package
// parse.
//
// A defect in a file has one of three results:
//
//   - If the file cannot be parsed unambiguously, Read returns an [*Error] and nothing may be imported. A reader
//     applies no heuristic that could change an amount; the error names the flag that resolves the ambiguity.
//   - If one bank statement is malformed but identifiable, it is emitted with the reason why it is invalid.
//     That reason is stored in the pool and is part of the row's digest, so its wording must never change.
//   - If a default had to be assumed, or a column is missing, the [Summary] has a warning.
//
// Readers only parse. [statement.Statement.Check] validates the resulting statements.
package importer

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/importer/camt"
	"github.com/daybook/daybook/internal/importer/mt940"
	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/internal/importer/tabular"
	"github.com/daybook/daybook/statement"
)

// Options specifies the settings that cannot be detected from a file. The zero value is suitable for most files.
type Options struct {
	// Columns maps Daybook's column names to the file's headers or keys, each in the form "id=StatementRef".
	// "keep=HEADER" stores a column in the details, regardless of its header.
	Columns []string
	// Date is the business date of rows that have none. It does not apply to bank statements.
	Date statement.Date
	// Region is the region of statements that have none.
	Region string
	// Decimal is the decimal mark, "point" or "comma". By default it is inferred from the file's amounts.
	Decimal string
	// DateOrder is the order of day and month, "dmy" or "mdy". By default it is inferred from the file's dates.
	DateOrder string
	// Encoding is a name such as "windows-1251". A byte-order mark overrides it. Defaults to the encoding that an
	// XML file declares, or else to UTF-8.
	Encoding string
	// DeriveOpening computes a bank statement's missing opening balance from its closing balance and entries. By
	// default such a statement is invalid.
	DeriveOpening bool
}

// NoOpening is the reason of a bank statement that is invalid because it has no opening balance. See
// [Options.DeriveOpening].
const NoOpening = parse.NoOpening

// Summary describes the result of [Read]: the format, the statement count, and the notes and warnings for the user.
type Summary = parse.Summary

// Read calls emit for each statement in r. name is the file's name, for error messages. invalid is the reason why
// the reader marks the statement as invalid, or "". s may be used only until emit returns.
//
// An error from emit is returned unchanged, and any other error is an [*Error]. An error may come after some
// statements have been emitted, and the caller must then discard them.
func Read(
	name string, r io.Reader, opts Options, emit func(s *statement.Statement, invalid string) error,
) (Summary, error) {
	f := parse.NewFile(opts.Region, emit)
	f.DeriveOpening = opts.DeriveOpening
	if err := readFile(f, r, opts); err != nil {
		f.ReportProblem(convertToProblem(err))
	}
	switch {
	case f.EmitErr() != nil:
		return f.Summary, f.EmitErr()
	case f.IsRejected():
		return f.Summary, &Error{Name: name, Problems: f.ListProblems()}
	}
	return f.Summary, nil
}

// readFile dispatches r to the reader for its format. It returns the fatal error, if any. Recoverable problems are
// reported to f.
func readFile(f *parse.File, r io.Reader, opts Options) error {
	if err := checkRegion(opts.Region); err != nil {
		return err
	}
	// Every format needs the table reader: its column names are used to detect the format, and to recognise CSV or JSON
	// in the lines that another reader skips.
	table, err := tabular.NewReader(f, tabular.Options{
		Columns: opts.Columns, Date: opts.Date, Decimal: opts.Decimal, DateOrder: opts.DateOrder,
	})
	if err != nil {
		return err
	}
	check := mixedFormatCheck{file: f, table: table}
	f.CheckSkippedLine, f.CheckFreeText = check.checkSkippedLine, check.checkFreeText

	text, head, err := openText(f, r, opts.Encoding)
	if err != nil {
		return err
	}
	detected := detectFormat(head, table)
	switch isBankFormat := detected == formatXML || detected == formatMT940; {
	case isBankFormat && (!opts.Date.IsZero() || opts.Columns != nil):
		f.AddWarning("--date and --column do not apply to bank statements")
	case !isBankFormat && opts.DeriveOpening:
		f.AddWarning("--derive-opening applies only to bank statements")
	}
	switch detected {
	case formatXML:
		return camt.Read(f, text)
	case formatMT940:
		return mt940.Read(f, text, head)
	case formatJSON:
		return table.ReadJSON(text)
	default:
		return table.ReadCSV(text, head)
	}
}

// checkRegion returns an error if region is too long, is not valid UTF-8, or contains a NUL byte.
func checkRegion(region string) error {
	if len(region) > parse.MaxFieldBytes || !utf8.ValidString(region) || strings.Contains(region, "\x00") {
		return fmt.Errorf("--region %.40q is too long or is not valid text; use a name of up to %d bytes",
			region, parse.MaxFieldBytes)
	}
	return nil
}

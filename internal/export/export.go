// Package export writes statements as CSV or JSON Lines. Its output round-trips exactly through package importer. It is
// not part of the supported API.
package export

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/daybook/daybook/statement"
)

const csvHeader = "id,business_date,account,currency,region,opening,credits,debits,closing,details\n"

// formulaPattern matches text that a spreadsheet might evaluate as a formula. Such text is escaped with a leading
// apostrophe, which the importer removes. Text that already looks escaped is escaped again, so that it keeps its
// original apostrophe.
var formulaPattern = regexp.MustCompile(`^'*([\s\p{Zs}]*[-=+@]|[\t\r\n])`)

// Writer writes statements in one format. Call [Writer.Flush] after the last one.
type Writer struct {
	out *bufio.Writer
	// json is nil for CSV.
	json *json.Encoder
}

// NewWriter returns a Writer for the format "csv" or "jsonl".
func NewWriter(w io.Writer, format string) (*Writer, error) {
	out := bufio.NewWriterSize(w, 64<<10)
	switch format {
	case "csv":
		_, err := out.WriteString(csvHeader)
		return &Writer{out: out}, err
	case "jsonl":
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return &Writer{out, encoder}, nil
	}
	return nil, fmt.Errorf("unknown format %.40q; use csv or jsonl", format)
}

// record is the serialized form of a statement, with its amounts padded to the currency's decimals.
type record struct {
	ID       string          `json:"id"`
	Date     string          `json:"business_date"`
	Account  string          `json:"account,omitempty"`
	Currency string          `json:"currency,omitempty"`
	Region   string          `json:"region,omitempty"`
	Opening  string          `json:"opening,omitempty"`
	Credits  string          `json:"credits,omitempty"`
	Debits   string          `json:"debits,omitempty"`
	Closing  string          `json:"closing,omitempty"`
	Details  json.RawMessage `json:"details,omitempty"`
}

// Write writes one statement.
func (w *Writer) Write(s *statement.Statement) error {
	rec := record{
		s.ID, s.Date.String(), s.Account, s.Currency, s.Region,
		s.Opening.Format(s.Currency), s.Credits.Format(s.Currency),
		s.Debits.Format(s.Currency), s.Closing.Format(s.Currency),
		s.Details,
	}
	if w.json != nil {
		return w.json.Encode(rec)
	}
	// Details need no escaping: the only JSON that starts like a formula is a plain number.
	_, err := w.out.WriteString(strings.Join([]string{
		formatTextCell(
			rec.ID,
		),
		rec.Date,
		formatTextCell(rec.Account),
		formatTextCell(rec.Currency),
		formatTextCell(rec.Region),
		rec.Opening,
		rec.Credits,
		rec.Debits,
		rec.Closing,
		quoteCell(string(rec.Details)),
	}, ",") + "\n")
	return err
}

// Flush writes any buffered output.
func (w *Writer) Flush() error { return w.out.Flush() }

// formatTextCell returns cell as a CSV field that a spreadsheet will not evaluate as a formula.
func formatTextCell(cell string) string {
	if formulaPattern.MatchString(cell) {
		cell = "'" + cell
	}
	return quoteCell(cell)
}

// quoteCell quotes cell if CSV requires it, or if the importer would otherwise modify or reject it: when it has leading
// or trailing whitespace, or resembles 1.2E+11.
func quoteCell(cell string) string {
	if !strings.ContainsAny(cell, "\",;|+\t\r\n") && cell == strings.TrimSpace(cell) {
		return cell
	}
	return `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
}

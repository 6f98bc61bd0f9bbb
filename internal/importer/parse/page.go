package parse

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/statement"
)

// Balance is a bank's opening or closing balance.
type Balance struct {
	Amount   statement.Amount
	Currency string
	Date     statement.Date
	// Interim marks the balance at a break between two pages.
	Interim bool
}

// Entry is one credit or debit on a bank statement, in the form in which it is kept in the statement's details.
type Entry struct {
	// Amount is negative for a debit, and missing if it could not be read.
	Amount statement.Amount `json:"amount"`
	// Currency is kept only if it differs from the statement's.
	Currency string `json:"currency,omitempty"`
	// Status is set only on an entry that is not booked. Such an entry is kept, but not added to the totals.
	Status      string          `json:"status,omitempty"`
	Reversal    bool            `json:"reversal,omitempty"`
	BookingDate statement.Date  `json:"booking_date,omitzero"`
	ValueDate   statement.Date  `json:"value_date,omitzero"`
	Code        string          `json:"code,omitempty"`
	Reference   string          `json:"reference,omitempty"`
	Text        string          `json:"text,omitempty"`
	More        json.RawMessage `json:"more,omitempty"`
}

// Page is a bank statement, or one page of it. It stores nothing about the enclosing message, so that the same
// statement resubmitted in another message is a duplicate.
type Page struct {
	// Line is where the page begins in the file.
	Line int
	// Number is the bank's number for the statement, not for the page.
	Account, Currency, Number string
	// FirstPage and LastPage are the range of page numbers that have been joined into this Page. They are 0 if the
	// bank does not number its pages.
	FirstPage, LastPage int
	// HasEarlierPage and HasLaterPage are true if the bank's pagination indicates a page before or after this one. The
	// statement is invalid unless that page is joined to it.
	HasEarlierPage, HasLaterPage bool
	// NumberedByMessage is true if the page numbers refer to the message, whose pages may each contain several
	// statements.
	NumberedByMessage bool
	// MayContinue is true if the pagination indicates another page, on which this statement does not necessarily
	// continue.
	MayContinue      bool
	Opening, Closing Balance
	// FallbackDate is the business date to use if there is no closing balance.
	FallbackDate statement.Date
	// DeclaredEntries is the entry count in the bank's summary, or 0 if there is no summary.
	DeclaredEntries int

	entryCount int
	// mayLackPage is true if the page numbers do not prove that all pages up to LastPage are present. It matters only
	// when the opening balance is derived; otherwise a missing page fails the balance check.
	mayLackPage     bool
	openingDerived  bool
	credits, debits statement.Amount
	// entries holds the entries as JSON objects, each followed by a comma. text holds the bank's remarks, each
	// followed by a newline.
	entries, text []byte
	// size is the number of bytes that the entries and remarks count toward [details.MaxBytes].
	size int
	// invalidReason is the reason from the first call of Reject, or "".
	invalidReason string
}

// NewPage returns an empty page that begins at line.
func NewPage(line int) *Page {
	zero := statement.MustAmount("0")
	return &Page{Line: line, credits: zero, debits: zero}
}

// Reject marks the statement as invalid, unless it already is. The reason is stored in the pool and is part of the
// row's digest, so rewording a reason would make a file that is imported again conflict with itself.
func (p *Page) Reject(format string, args ...any) {
	if p.invalidReason == "" {
		p.invalidReason = fmt.Sprintf(format, args...)
	}
}

// SetCurrency sets the statement's currency if it is empty. If the statement already has a different currency,
// SetCurrency rejects it and returns false.
func (p *Page) SetCurrency(currency string) bool {
	if p.Currency = cmp.Or(p.Currency, currency); currency != "" && currency != p.Currency {
		p.Reject("mixes currencies: %.10q and %.10q", p.Currency, currency)
		return false
	}
	return true
}

// AddEntry appends e to the details and, if it is booked and in the statement's currency, adds it to the credits or the
// debits. It returns an error if the details exceed [details.MaxBytes].
func (p *Page) AddEntry(e *Entry) error {
	p.entryCount++
	switch {
	case e.Status != "" || !p.SetCurrency(e.Currency):
	case e.Amount.Sign() < 0:
		p.debits = p.debits.Sub(e.Amount)
	default:
		p.credits = p.credits.Add(e.Amount)
	}
	if e.Currency == p.Currency {
		e.Currency = ""
	}
	if size := len(
		e.More,
	) + EstimateQuotedSize(
		e.Reference,
	) + EstimateQuotedSize(
		e.Text,
	); p.size+size > details.MaxBytes {
		return p.AddSize(size)
	}
	encoded, err := json.Marshal(e)
	if err != nil {
		return NewLineProblem(p.Line, "an entry of this statement cannot be converted to JSON: %v", err)
	}
	p.entries = append(append(p.entries, encoded...), ',')
	return p.AddSize(max(len(encoded)+1, EstimateLineSize("")))
}

// AddRemark appends text, a line about the whole statement, to the details.
func (p *Page) AddRemark(text string) error {
	p.text = append(append(p.text, text...), '\n')
	return p.AddSize(EstimateLineSize(text))
}

// EstimateLineSize returns the number of bytes that the line text counts toward [details.MaxBytes]. The minimum of 32
// causes a file with millions of short lines to be rejected early.
func EstimateLineSize(text string) int { return max(EstimateQuotedSize(text)+len(`\n`), 32) }

// AddSize adds size bytes to the size of the details, and returns an error if the total exceeds [details.MaxBytes].
func (p *Page) AddSize(size int) error {
	if p.size += size; p.size > details.MaxBytes {
		return NewLineProblem(p.Line, "the statement's entries take more than %d MiB, the limit for its details",
			details.MaxBytes>>20)
	}
	return nil
}

var idEscaper = strings.NewReplacer("%", "%25", ":", "%3A", "@", "%40")

// buildID returns the statement's ID, which is unique per statement and stable across resubmissions. It excludes the
// amounts that a correction would change, so that a corrected statement conflicts with the original instead of being
// recorded as a new one. For unnumbered statements, the opening balance distinguishes those of the same day. IDs are
// stored, so this format must never change.
func (p *Page) buildID(date statement.Date) string {
	number := idEscaper.Replace(p.Number)
	if number == "" {
		number = "@" + p.Opening.Amount.String()
	}
	if p.FirstPage > 1 {
		number += "@" + strconv.Itoa(p.FirstPage)
	}
	return strings.Join([]string{
		idEscaper.Replace(p.Account), idEscaper.Replace(p.Currency), p.Opening.Date.String(), date.String(), number,
	}, ":")
}

// TrimNumber removes the spaces and leading zeros from a statement's number. A number of 0 becomes "", which means
// that the statement has no number.
func TrimNumber(number string) string { return strings.TrimLeft(strings.TrimSpace(number), "0") }

func (p *Page) encodeDetails() []byte {
	end := []byte("]}")
	if p.text != nil {
		end = slices.Concat([]byte(`],"text":`), QuoteJSON(string(p.text[:len(p.text)-1])), []byte("}"))
	}
	start := `{"entries":[`
	if p.openingDerived {
		start = `{"opening_derived":true,"entries":[`
	}
	return slices.Concat([]byte(start), bytes.TrimSuffix(p.entries, []byte(",")), end)
}

package tabular

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

// mark is the debit or credit indicator of an amount. As on a bank statement, a debit balance is negative.
type mark uint8

const (
	unmarked mark = iota
	markDebit
	markCredit
)

// markInAmount captures the text before and after a standalone Dr or Cr. It does not match inside "IDR" or "CRC".
var markInAmount = regexp.MustCompile(`(?i)^(|.*?\PL)(?:\((dr|cr)\.?\)|(dr|cr)(?:\.|\b|(\d)))(.*)$`)

// cutMark splits Dr or Cr from an amount such as "1,000.00 Dr" or "Cr. $5".
func cutMark(text string) (m mark, rest string) {
	found := markInAmount.FindStringSubmatch(text)
	if found == nil {
		return unmarked, text
	}
	before, after := strings.TrimSpace(found[1]), strings.TrimSpace(found[4]+found[5])
	if (parse.ExtractDigits(before) == "") == (parse.ExtractDigits(after) == "") {
		return unmarked, text // the mark is in the middle of the number, or there is no number
	}
	return parseMark(found[2] + found[3]), strings.TrimSpace(before + " " + after)
}

// parseMark reads a cell of a sign column. S and H are German, for Soll and Haben.
func parseMark(text string) mark {
	switch strings.ToLower(strings.TrimSuffix(text, ".")) {
	case "d", "dr", "db", "dbit", "debit", "s", "soll", "-", "−":
		return markDebit
	case "c", "cr", "crdt", "credit", "h", "haben", "+":
		return markCredit
	}
	return unmarked
}

// resolveMark returns the mark of the nonzero amount in field f, from the amount's cell or its sign column.
func (r *row) resolveMark(f field) (mark, error) {
	inCell := r.marks[f-fieldOpening]
	if !r.layout.hasSign[f-fieldOpening] {
		return inCell, nil
	}
	text := r.cells[f.getSignField()]
	switch inColumn := parseMark(text); {
	case text == "" && inCell != unmarked:
		return inCell, nil
	case text == "":
		return unmarked, errors.New("is empty; fill in D for a debit or C for a credit")
	case inColumn == unmarked:
		return unmarked, fmt.Errorf("holds %.40q; write D for a debit or C for a credit", text)
	case inCell != unmarked && inCell != inColumn:
		return unmarked, fmt.Errorf("holds %q, which contradicts the amount's Dr or Cr; correct one", text)
	case f == fieldDebits && strings.ContainsAny(text, "+-−"):
		return unmarked, fmt.Errorf("holds %q, which may be the total's direction or its own sign; "+
			"if the amount is the sum of the debits, write D there instead", text)
	default:
		return inColumn, nil
	}
}

// applySign applies the row's mark for field f, if any, to amount.
func (r *row) applySign(f field, amount statement.Amount) (statement.Amount, error) {
	// A zero needs no sign. Neither does an empty cell, unless its sign column contains text other than a mark, which
	// may be a misplaced amount.
	if sign := r.cells[f.getSignField()]; amount.Sign() == 0 &&
		(amount.IsSet() || sign == "" || parseMark(sign) != unmarked) {
		return amount, nil
	}
	m, err := r.resolveMark(f)
	switch text := r.cells[f]; {
	case err != nil:
		return amount, fmt.Errorf("the sign column %.40q %w", r.layout.getColumnName(f.getSignField()), err)
	case m == unmarked:
		return amount, nil
	case amount.Sign() < 0 || m == markDebit && text[0] == '+':
		return amount, fmt.Errorf("%.40q has both a sign and a debit or credit mark, so it may mean "+
			"either direction; remove one of them", text)
	case f == fieldCredits && m == markDebit:
		return amount, fmt.Errorf("%.40q is marked as a debit; move it to debits, or correct the mark", text)
	case f == fieldDebits && m == markCredit:
		return amount, fmt.Errorf("%.40q is marked as a credit; move it to credits, or correct the mark", text)
	case m == markDebit && f != fieldDebits:
		return amount.Neg(), nil
	}
	return amount, nil
}

// markUsage tracks the use of Dr and Cr in a file's amounts, to detect ambiguous usage.
type markUsage struct {
	// For each of the four amounts, the first line with a positive balance that is marked Cr, and the first with one
	// that has no mark. They are 0 if there is none.
	creditLine, unmarkedLine [4]int
	// croreLine is the first line with a Cr in a currency where Cr also abbreviates crore (ten million).
	croreLine int
	sawDr     bool
}

// observeAmount records amount before its mark is applied. It returns an error the first time a balance column has both
// amounts marked Cr and unmarked amounts, which are debits on a credit card statement.
func (u *markUsage) observeAmount(r *row, f field, amount statement.Amount) error {
	i := f - fieldOpening
	first := &u.unmarkedLine[i]
	switch r.marks[i] {
	case markDebit:
		u.sawDr = true
		return nil
	case markCredit:
		first = &u.creditLine[i]
		if u.croreLine == 0 && slices.Contains(croreCurrencies, strings.ToUpper(r.cells[fieldCurrency])) {
			u.croreLine = r.line
		}
	}
	if *first != 0 || f == fieldCredits || f == fieldDebits || r.layout.hasSign[i] || amount.Sign() <= 0 {
		return nil
	}
	if *first = r.line; u.creditLine[i] == 0 || u.unmarkedLine[i] == 0 {
		return nil
	}
	return fmt.Errorf("the balance on line %d is marked Cr, so the one on line %d, which has no mark, may be a debit; "+
		"write Dr or Cr beside every balance", u.creditLine[i], u.unmarkedLine[i])
}

var croreCurrencies = []string{"INR", "PKR", "BDT", "NPR"}

// warnOfCrore warns that Cr may mean crore, unless a Dr in the file indicates that it means credit.
func (u *markUsage) warnOfCrore(f *parse.File) {
	if u.croreLine > 0 && !u.sawDr {
		f.AddWarning(
			"Cr is read as credit, first on line %d; if it stands for crore, write the amounts in full",
			u.croreLine,
		)
	}
}

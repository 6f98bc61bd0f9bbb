package tabular

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
)

// transactionNames are normalized column names that mark a list of transactions, in a file with no column for any of
// the four amounts.
var transactionNames = []string{
	"amount", "transactionamount", "debit", "credit", "betrag", "bedrag", "montant", "importe",
}

// transactionWords also mark a list of transactions, as part of any column name, in a file with no column for the ID
// or the opening balance.
var transactionWords = regexp.MustCompile(
	`(?i)transaction|withdrawal|deposit|payee|description|amount|(money|paid).?(in|out)|buchung|umsatz`)

var errTransactions = errors.New("this looks like a list of transactions, not of statements with balances; " +
	"import a file with one row for each statement (name its headers with --column, as in --column id=HEADER), " +
	"or " + parse.AdviceRequestStatements)

// layout lists the columns of a CSV file, or the keys of a JSON object, with the field that each maps to.
type layout struct {
	names  []string
	fields []field
	labels []label
	// hasSign is true for each of the four amounts that has a sign column.
	hasSign [4]bool
	// units are the currencies specified in the names of the amount columns.
	units []unit
}

// newLayout maps each of names to a field. It returns an error if two columns conflict, if the names indicate a list of
// transactions, or if a name qualifies an amount in a way that cannot be applied unambiguously.
func (t *Reader) newLayout(names []string) (*layout, error) {
	l := &layout{names: names}
	size := 0
	for i, name := range names {
		if size += parse.EstimateQuotedSize(name); size > details.MaxBytes {
			return nil, fmt.Errorf("the column names are longer than %d MiB in total", details.MaxBytes>>20)
		}
		l.fields, l.labels = append(l.fields, fieldOther), append(l.labels, t.getLabel(name))
		if err := l.assignField(i, t.names.lookUpField(name)); err != nil {
			return nil, err
		}
	}
	if err := t.findUnits(l); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(l.fields, field.isAmount) && slices.ContainsFunc(names, isTransactionName) ||
		!l.hasField(fieldID) && !l.hasField(fieldOpening) && slices.ContainsFunc(names, transactionWords.MatchString) {
		return nil, errTransactions
	}
	if err := t.findSigns(l); err != nil {
		return nil, err
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("the column %.40q appears twice; rename one", name)
		}
	}
	return l, nil
}

// assignField maps column i to f. It returns an error if another column already maps to f.
func (l *layout) assignField(i int, f field) error {
	if f != fieldOther && l.hasField(f) {
		return fmt.Errorf("both %.40q and %.40q map to %s; rename one, or choose with --column",
			l.getColumnName(f), l.names[i], f)
	}
	l.fields[i] = f
	return nil
}

func isTransactionName(name string) bool {
	name, _, _ = strings.Cut(name, "(")
	return slices.Contains(transactionNames, normalizeName(name))
}

func (l *layout) hasField(f field) bool { return slices.Contains(l.fields, f) }

// getColumnName returns the name of the column for f, which the layout must have.
func (l *layout) getColumnName(f field) string { return l.names[slices.Index(l.fields, f)] }

// String describes, for the user, how each column is read.
func (l *layout) String() string {
	var parts []string
	for i, f := range l.fields {
		switch {
		case f == fieldOther:
			parts = append(parts, fmt.Sprintf("%.40q kept in details", l.names[i]))
		case l.names[i] == f.String():
			parts = append(parts, f.String())
		default:
			parts = append(parts, fmt.Sprintf("%.40q as %s", l.names[i], f))
		}
	}
	return strings.Join(parts, ", ")
}

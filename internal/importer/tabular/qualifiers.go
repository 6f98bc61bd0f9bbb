package tabular

import (
	"fmt"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/internal/importer/parse"
)

// This file handles the columns whose names qualify an amount with a unit or a sign.

// maxColumnWarnings limits the warnings about columns. The objects of a JSON file may each have new keys.
const maxColumnWarnings = 50

// unit is the currency specified in the name of an amount column.
type unit struct {
	amount field
	// currency is a code or a symbol.
	currency string
	// mapped is true if the column was specified with --column. A row's empty currency is then left for a Processor to
	// set.
	mapped bool
}

// getLabel returns the parsed label of the column name. A name specified with --column keep=HEADER has an empty label.
// Labels are cached, because the keys of a JSON file may change with every object.
func (t *Reader) getLabel(name string) label {
	l, cached := t.labels[name]
	if cached {
		return l
	}
	if f, specified := t.mapped[normalizeName(name)]; specified && f == fieldOther {
		l = label{amount: fieldOther}
	} else {
		l = parseLabel(name)
	}
	if len(t.labels) < maxColumns && len(name) <= maxLabelBytes {
		t.labels[name] = l
	}
	return l
}

// findUnits maps columns such as "Closing Balance (EUR)" to their amounts, and records their currencies. If a column
// with the unqualified name also exists, the qualified column is a converted amount, and is stored in the details.
func (t *Reader) findUnits(l *layout) error {
	plain := slices.Clone(l.fields)
	for i, name := range l.names {
		f := l.fields[i]
		if f != fieldOther && !f.isAmount() {
			continue
		}
		label := l.labels[i]
		if f == fieldOther {
			if f = label.amount; f == fieldOther || label.isSign || slices.Contains(plain, f) || t.mapped.hasField(f) {
				continue
			}
			if err := l.assignField(i, f); err != nil {
				return err
			}
		}
		if label.scaled {
			return fmt.Errorf("the column %.40q seems to hold thousands, cents or another scaled unit, but %s must be "+
				"in major units, such as 1234.50; convert the amounts and rename the column, or specify "+
				"--column keep=HEADER to keep it in details only", name, f)
		}
		if label.currency != "" {
			l.units = append(l.units, unit{amount: f, currency: label.currency, mapped: plain[i] == f})
		}
	}
	return nil
}

// findSigns maps columns such as "Opening D/C" to the sign fields of their amounts. It returns an error for a sign
// column whose amount is ambiguous.
func (t *Reader) findSigns(l *layout) error {
	for i, name := range l.names {
		label := l.labels[i]
		if l.fields[i] != fieldOther || !label.isSign {
			continue
		}
		f, matched := l.findFieldBySubject(label.subject)
		if !matched {
			f, matched = label.amount, label.amount != fieldOther
		}
		switch {
		case !matched && (label.subject == "" || label.isUnambiguous):
			return fmt.Errorf("the column %.40q seems to hold debit and credit marks, but does not identify the "+
				`balance; rename it to "Opening D/C" or "Closing D/C", or specify --column opening_sign=HEADER or `+
				"--column closing_sign=HEADER, or --column keep=HEADER if it is the sign of neither", name)
		case f.isAmount() && l.hasField(f) && !t.mapped.hasField(f.getSignField()):
			if err := l.assignField(i, f.getSignField()); err != nil {
				return err
			}
		}
	}
	for f := fieldOpening; f <= fieldClosing; f++ {
		if l.hasSign[f-fieldOpening] = l.hasField(f.getSignField()); l.hasField(f.getSignField()) && !l.hasField(f) {
			return fmt.Errorf("the column %.40q is the sign of %s, but there is no such column; "+
				"name it with --column %[2]s=HEADER", l.getColumnName(f.getSignField()), f)
		}
	}
	return nil
}

// findFieldBySubject returns the field of the only non-sign column whose label has subject.
func (l *layout) findFieldBySubject(subject string) (f field, found bool) {
	f = fieldOther
	for i, other := range l.labels {
		if subject != "" && other.subject == subject && !other.isSign {
			if found {
				return fieldOther, false
			}
			f, found = l.fields[i], true
		}
	}
	return f, found
}

// warnOfQualifiers emits one warning for each column that is stored in the details but may qualify an amount.
func (t *Reader) warnOfQualifiers(l *layout) {
	for i, name := range l.names {
		if l.fields[i] != fieldOther || len(t.warnedColumns) == maxColumnWarnings || !l.labels[i].mayQualifyAmount ||
			slices.Contains(t.warnedColumns, name) {
			continue
		}
		t.warnedColumns = append(t.warnedColumns, name)
		t.file.AddWarning(
			"the column %.40q looks as if it qualifies an amount, but it is only kept in details and changes "+
				"no amount; check the amounts, and specify --column keep=HEADER if that is correct",
			name,
		)
	}
}

// applyUnits sets an empty currency in r to the code in a column name, and reports each amount whose column name
// specifies a currency other than the row's.
func (t *Reader) applyUnits(r *row) {
	for _, u := range r.layout.units {
		if r.cells[fieldCurrency] == "" && u.canSupplyCurrency() && r.cells[u.amount] != "" {
			r.cells[fieldCurrency] = u.currency
			if !t.warnedOfCurrency {
				t.warnedOfCurrency = true
				t.file.AddWarning("rows that have no currency are given the one in the column name %.40q; "+
					"if that is wrong, add a currency column", r.layout.getColumnName(u.amount))
			}
		}
	}
	for _, u := range r.layout.units {
		switch code := strings.ToUpper(r.cells[fieldCurrency]); {
		case r.cells[u.amount] == "" || code == "" && u.mapped || currency.HasSymbol(code, u.currency):
		case code == "":
			t.file.ReportProblem(parse.NewColumnProblem(r.line, u.amount.String(),
				"the column %.40q has only a symbol, and the row has no currency; add a currency column, "+
					"or put a code such as EUR in the column's name", r.layout.getColumnName(u.amount)))
		default:
			t.file.ReportProblem(parse.NewColumnProblem(r.line, u.amount.String(),
				"the column %.40q is in %s, but the row's currency is %.10q; correct one of them, or specify "+
					"--column keep=HEADER if the column is a converted amount",
				r.layout.getColumnName(u.amount), u.currency, code))
		}
	}
}

func (u unit) canSupplyCurrency() bool {
	_, isCode := currency.GetDecimals(strings.ToUpper(u.currency))
	return isCode && !u.mapped
}

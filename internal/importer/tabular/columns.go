package tabular

import (
	"fmt"
	"maps"
	"strings"
	"unicode"

	"github.com/daybook/daybook/internal/importer/parse"
)

// field identifies a pool column, or a column that contains the sign of an amount.
type field int

const (
	fieldID field = iota
	fieldDate
	fieldAccount
	fieldCurrency
	fieldRegion
	fieldOpening
	fieldCredits
	fieldDebits
	fieldClosing
	fieldDetails
	fieldOpeningSign
	fieldCreditsSign
	fieldDebitsSign
	fieldClosingSign
	// fieldOther is any column that the pool does not have. Such columns are kept in the details.
	fieldOther
)

var fieldNames = [fieldOther]string{
	"id", "business_date", "account", "currency", "region", "opening", "credits", "debits", "closing", "details",
	"opening_sign", "credits_sign", "debits_sign", "closing_sign",
}

// keepKeyword is the NAME in --column NAME=HEADER that stores a column in the details, regardless of its header.
const keepKeyword = "keep"

func (f field) String() string { return fieldNames[f] }

func (f field) isAmount() bool { return fieldOpening <= f && f <= fieldClosing }

// getSignField returns the field that contains the sign of the amount field f.
func (f field) getSignField() field { return f - fieldOpening + fieldOpeningSign }

// nameMap maps each header or key, normalized by [normalizeName], to its field. It contains fieldOther only for the
// names specified with --column keep=HEADER.
type nameMap map[string]field

func buildStandardNames() nameMap {
	names := nameMap{"statementid": fieldID, "openingbalance": fieldOpening, "closingbalance": fieldClosing}
	for f := range fieldOther {
		names[normalizeName(f.String())] = f
	}
	return names
}

// parseColumnMappings parses the values of --column.
func parseColumnMappings(columns []string) (nameMap, error) {
	standard, mapped := buildStandardNames(), nameMap{}
	for _, column := range columns {
		name, header, _ := strings.Cut(column, "=")
		f := standard.lookUpField(name)
		_, repeated := mapped[normalizeName(header)]
		switch {
		case f == fieldOther && normalizeName(name) != keepKeyword || normalizeName(header) == "":
			return nil, fmt.Errorf("--column %.60q must have the form NAME=HEADER, where NAME is one of %s, or %s",
				column, strings.Join(fieldNames[:], ", "), keepKeyword)
		case repeated || f != fieldOther && mapped.hasField(f):
			return nil, fmt.Errorf("--column %.60q repeats the name or the header of another --column", column)
		}
		mapped[normalizeName(header)] = f
	}
	return mapped, nil
}

// mergeStandardNames returns n with the standard names added for the fields that n does not map.
func (n nameMap) mergeStandardNames() nameMap {
	merged := nameMap{}
	for name, f := range buildStandardNames() {
		if !n.hasField(f) {
			merged[name] = f
		}
	}
	maps.Copy(merged, n)
	return merged
}

func (n nameMap) lookUpField(name string) field {
	if f, known := n[normalizeName(name)]; known {
		return f
	}
	return fieldOther
}

// countKnownNames returns how many of names map to a field, and whether one maps to fieldID.
func (n nameMap) countKnownNames(names []string) (known int, hasID bool) {
	for _, name := range names {
		if f := n.lookUpField(name); f != fieldOther {
			known, hasID = known+1, hasID || f == fieldID
		}
	}
	return known, hasID
}

func (n nameMap) hasField(f field) bool {
	for _, named := range n {
		if named == f {
			return true
		}
	}
	return false
}

// normalizeName lowercases name and removes separators, so that "Business Date", "business_date" and "businessDate" are
// equal.
func normalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || strings.ContainsRune("_-."+parse.ByteOrderMark, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

package tabular

import (
	"regexp"
	"slices"
	"strings"
)

var (
	jsonKey = regexp.MustCompile(`"([^"]+)"\s*:`)

	// These patterns are approximate for performance: they run on every line that a reader skips.
	dateLikePattern   = regexp.MustCompile(`^(\d{1,4}[-./ ](\d\d?|\pL{3,9})[-./ ]\d{1,4}\b|20\d{6}$)`)
	amountLikePattern = regexp.MustCompile(`^\D{0,5}\d[\d.,'’\p{Zs}]*\D{0,5}$`)
)

// HasHeader reports whether head, the start of a file, has a CSV header that names at least two known columns.
func (t *Reader) HasHeader(head []byte) bool { return findHeader(head, t.names).knownCount > 1 }

// HasIDKey reports whether line contains a JSON key that maps to the statement's ID.
func (t *Reader) HasIDKey(line string) bool {
	isID := func(key []string) bool { return t.names.lookUpField(key[1]) == fieldID }
	return strings.Contains(line, `"`) && slices.ContainsFunc(jsonKey.FindAllStringSubmatch(line, maxColumns), isID)
}

// IsCSVLike reports whether a line looks like the header or a row of a table of statements.
func (t *Reader) IsCSVLike(line string) bool { return t.names.isHeader(line) || isRowLike(line) }

func (n nameMap) isHeader(line string) bool {
	isSeparator := func(r rune) bool { return strings.ContainsRune(delimiters+`"`, r) }
	known, hasID := n.countKnownNames(strings.FieldsFunc(line, isSeparator))
	return hasID && known > 1
}

// isRowLike reports whether a line has cells with a date and three amounts.
func isRowLike(line string) bool {
	for delimiter := range strings.SplitSeq(delimiters, "") {
		var dates, amounts int
		for cell := range strings.SplitSeq(line, delimiter) {
			switch cell = strings.Trim(cell, ` "=`); {
			case len(cell) == len(line) || !strings.ContainsAny(cell, "0123456789"):
			case dateLikePattern.MatchString(cell):
				dates++
			case amountLikePattern.MatchString(cell):
				amounts++
			}
		}
		if dates > 0 && amounts >= 3 {
			return true
		}
	}
	return false
}

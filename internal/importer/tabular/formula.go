package tabular

import (
	"fmt"
	"regexp"
	"strings"
)

// This file handles spreadsheet-specific escaping in CSV files, and values that spreadsheets have modified.

var (
	// escapedFormula matches text with a leading apostrophe that prevents a spreadsheet from evaluating it as a
	// formula. Package export writes such text.
	escapedFormula = regexp.MustCompile(`^'+[\s\p{Zs}]*[-=+@]|^'+[\t\r\n]`)
	// roundedNumber matches a long number that a spreadsheet has rounded and saved in scientific notation.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?E\+\d\d$`)
)

// measureLiteral returns the length of the literal at the start of text, or 0 if there is none. A literal is a formula
// that consists of a single-line quoted string, such as ="007". Exporters write it so that a spreadsheet preserves
// leading zeros.
func measureLiteral[T string | []byte](text T) int {
	if len(text) < len(`=""`) || text[0] != '=' || text[1] != '"' {
		return 0
	}
	for i := len(`="`); i < len(text) && text[i] != '\r' && text[i] != '\n'; i++ {
		if text[i] == '"' {
			if i++; i == len(text) || text[i] != '"' {
				return i
			}
		}
	}
	return 0
}

// unwrapLiteral returns the text inside a cell that is a literal. It returns any other cell unchanged.
func unwrapLiteral(c cell) cell {
	text := c.text
	if c.quoted {
		text = strings.TrimSpace(text)
	}
	if text == "" || measureLiteral(text) != len(text) {
		return c
	}
	return cell{text: strings.ReplaceAll(text[len(`="`):len(text)-1], `""`, `"`), quoted: true, literal: true}
}

// parseIdentifier returns the text of an ID, account or region cell. It returns an error if c is a formula or a rounded
// number, because the same statement from another file would have different text and be recorded twice.
func parseIdentifier(c cell) (string, error) {
	switch {
	case !c.quoted && strings.Contains(c.text, "E+") && roundedNumber.MatchString(c.text):
		return c.text, fmt.Errorf("%.40q is a number that a spreadsheet has shortened, losing digits; "+
			"format the column as text and export it again", c.text)
	case !c.literal && len(c.text) > 1 && c.text[0] == '=':
		return c.text, fmt.Errorf("%.40q is a formula, and formulas are not evaluated; save the file with values "+
			"instead, or put an apostrophe before the = if it is part of the text", c.text)
	}
	return unescapeFormula(c.text), nil
}

// warnOfEscapedIdentifier warns if the ID, account or region of r still appears to be escaped for a spreadsheet: '007,
// or ="007" in JSON. The value is not modified, because package export writes text with that literal content in the
// same form.
func (t *Reader) warnOfEscapedIdentifier(r *row) {
	for _, f := range [...]field{fieldID, fieldAccount, fieldRegion} {
		text := r.cells[f]
		markedAsText := len(text) > 1 && text[0] == '\'' && '0' <= text[1] && text[1] <= '9'
		if (markedAsText || measureLiteral(text) > 0) && !t.warnedOfEscaping {
			t.warnedOfEscaping = true
			const warning = "the %s %.40q on line %d appears to be written for a spreadsheet, but is imported " +
				"unchanged; if its quotes or its apostrophe are not part of it, correct the file"
			t.file.AddWarning(warning, f, text, r.line)
		}
	}
}

func unescapeFormula(text string) string {
	if text != "" && text[0] == '\'' && escapedFormula.MatchString(text) {
		return text[1:]
	}
	return text
}

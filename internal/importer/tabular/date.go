package tabular

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

var (
	// timeOfDay captures the time and the zone that may follow a date.
	timeOfDay = regexp.MustCompile(
		`(?i)(?:T|,? +)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?) ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$`)
	ordinal = regexp.MustCompile(`(\d)(?:st|nd|rd|th)\b`)
	// spreadsheetDay matches a date that a spreadsheet has saved as its number of days since 1900.
	spreadsheetDay = regexp.MustCompile(`^[3-6]\d{4}([.,]\d+)?$`)
	separators     = strings.NewReplacer("/", " ", "-", " ", ".", " ", ",", " ", "Sept ", "Sep ")

	plainLayouts = []string{
		"2006 1 2", "20060102", "2006 Jan 2", "2Jan2006",
		"2 Jan 2006", "2 January 2006", "2 Jan 06", "Jan 2 2006", "January 2 2006",
		"Mon 2 Jan 2006", "Mon Jan 2 2006", "Monday 2 January 2006", "Monday January 2 2006",
	}
	orderedLayouts = [2]string{dayFirst: "2 1 ", monthFirst: "1 2 "}
)

// parseDate parses a date in any common format. explicitOrder is true if order was set with --date-order, which also
// confirms that a two-digit year is the last component.
func parseDate(text string, order choice, explicitOrder bool) (statement.Date, error) {
	if date, err := statement.ParseDate(text); err == nil {
		return date, nil
	}
	day := text
	if m := timeOfDay.FindStringSubmatch(text); m != nil {
		if strings.Trim(parse.ExtractDigits(m[1]), "0") != "" && strings.Trim(parse.ExtractDigits(m[2]), "0") != "" {
			return statement.Date{}, fmt.Errorf(
				"%.40q has a time that may fall on another day in UTC; remove the time", text)
		}
		day = strings.TrimSuffix(text, m[0])
	}
	words := strings.Join(strings.Fields(separators.Replace(ordinal.ReplaceAllString(day, "$1"))), " ")
	if date, found := parseLayouts(words, plainLayouts...); found {
		return date, nil
	}
	if date, found := parseLayouts(words, orderedLayouts[order]+"2006"); found {
		return date, nil
	}
	if date, found := parseLayouts(words, orderedLayouts[order]+"06"); found {
		if _, yearFirst := parseLayouts(words, "06 01 02"); yearFirst && !explicitOrder {
			return statement.Date{}, fmt.Errorf("%.40q is ambiguous: its year may come first or last; "+
				"write the year in full, or specify --date-order dmy or mdy", text)
		}
		return date, nil
	}
	if spreadsheetDay.MatchString(text) {
		return statement.Date{}, fmt.Errorf(
			"%.40q looks like a spreadsheet's day number; format the column as a date and save the file again", text)
	}
	return statement.Date{}, fmt.Errorf("%.40q is not a date; write it as YYYY-MM-DD", text)
}

// isDate reports whether text is a date in either order.
func isDate(text string) bool {
	_, dayFirstErr := parseDate(text, dayFirst, true)
	_, monthFirstErr := parseDate(text, monthFirst, true)
	return dayFirstErr == nil || monthFirstErr == nil
}

func parseLayouts(text string, layouts ...string) (statement.Date, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil && t.Year() >= 1900 {
			return statement.DateOf(t), true
		}
	}
	return statement.Date{}, false
}

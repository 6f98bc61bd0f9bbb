package parse

import (
	"strings"

	"github.com/daybook/daybook/statement"
)

// DecodeBankDate parses YYYY-MM-DD, and clamps a day past the end of its month to the last day of that month. Banks
// that use 30-day months, or end every month on the 31st, produce dates such as 30 February.
func DecodeBankDate(text string) (statement.Date, error) {
	date, err := statement.ParseDate(text)
	for _, day := range []string{"-29", "-30", "-31"} {
		if month, found := strings.CutSuffix(text, day); found && err != nil {
			if first, err := statement.ParseDate(month + "-01"); err == nil {
				return statement.DateOf(first.Time().AddDate(0, 1, -1)), nil
			}
		}
	}
	return date, err
}

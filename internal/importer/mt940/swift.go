package mt940

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

const amountExpr = `[-+]?(?:\d+(?:[,.]\d*)?|,\d+)`

var (
	// balancePattern captures a balance's debit or credit mark, date, currency, and unparsed amount.
	balancePattern = regexp.MustCompile(`(?is)^([CD]?) ?(\d{6}) *([A-Z]{3})? *(.*)`)
	// balanceAmountPattern splits that text into the amount and what follows it.
	balanceAmountPattern = regexp.MustCompile(`^(` + amountExpr + `)($|\s.?|-\}?$|-\})`)
	// These patterns detect a possible thousands separator in an amount without a comma: the 1 of "1 000,00", or
	// "1.000".
	moreDigitsPattern = regexp.MustCompile(`^\s\d`)
	thousandsPattern  = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}\.\d{3}$`)
	// entryPattern captures an entry's value date, booking day, debit or credit mark, amount, and the rest. It skips
	// the funds code.
	entryPattern = regexp.MustCompile(`(?s)^(\d{6})(\d{4}| {4})?\n?([Rr]?[CDcd])[A-Za-z]?[\n ]?(` +
		amountExpr + `)($|[A-Za-z/\s].*)`)
)

// parseBalance parses a :60: or :62: field. On error it returns a partial result, which may be sufficient to identify
// the statement.
func parseBalance(tag, text string) (parse.Balance, error) {
	b := parse.Balance{Interim: strings.HasSuffix(tag, "M")}
	const invalidBalanceFormat = "%.40q is not a balance such as C260115EUR1234,56"
	m := balancePattern.FindStringSubmatch(text)
	if m == nil {
		return b, fmt.Errorf(invalidBalanceFormat, text)
	}
	var dateErr, err error
	b.Date, dateErr = parseDate(m[2])
	b.Currency = strings.Clone(strings.ToUpper(m[3]))
	mark, amountMatch := strings.ToUpper(m[1]), balanceAmountPattern.FindStringSubmatch(m[4])
	switch {
	case mark == "" || amountMatch == nil:
		return b, fmt.Errorf(invalidBalanceFormat, text)
	case mark == "D" && amountMatch[1][0] == '-':
		// An entry may have this combination, because an incorrect sign on an entry fails the balance check. Incorrect
		// signs on the balances could still pass it.
		return b, fmt.Errorf("%.40q is both a debit and negative, which may mean either sign", text)
	case b.Date.IsZero() && dateErr == nil && strings.HasPrefix(tag, "62"):
		dateErr = fmt.Errorf("%.40q has no date", text)
	}
	b.Amount, err = parseAmount(amountMatch[1], amountMatch[2], b.Currency, mark == "D")
	return b, cmp.Or(dateErr, err)
}

// parseEntry parses a :61: field. code is the statement's currency. The returned entry is non-nil even on error.
func parseEntry(text, code string) (*parse.Entry, error) {
	m := entryPattern.FindStringSubmatch(text)
	if m == nil {
		return &parse.Entry{}, fmt.Errorf("%.40q is not an entry such as 2601150115D12,50NTRFNONREF", text)
	}
	mark, rest := strings.ToUpper(m[3]), m[5]
	date, dateErr := parseDate(m[1])
	// RC reverses a credit, so it is a debit. RD reverses a debit.
	amount, err := parseAmount(m[4], rest, code, mark == "D" || mark == "RC")
	e := &parse.Entry{
		Amount: amount, Reversal: mark[0] == 'R', ValueDate: date, BookingDate: resolveBookingDate(m[2], date),
	}
	kind, _, _ := strings.Cut(fmt.Sprintf("%.4s", rest), "//")
	e.Code, e.Reference = strings.TrimSpace(kind), strings.TrimSpace(rest[len(kind):])
	return e, cmp.Or(dateErr, err)
}

// parseAmount parses text as an amount in the currency code. suffix is the text that follows it in its field.
func parseAmount(text, suffix, code string, negative bool) (statement.Amount, error) {
	mayBeThousands := moreDigitsPattern.MatchString(suffix) ||
		thousandsPattern.MatchString(text) && currency.GetMaxDecimals(code) < 3
	if !strings.Contains(text, ",") && mayBeThousands {
		return statement.Amount{}, fmt.Errorf("%.40q has no decimal comma, and may stand for thousands", text)
	}
	amount, err := parse.DecodeAmount(strings.Replace(text, ".", ",", 1), parse.DecimalComma)
	if negative {
		amount = amount.Neg()
	}
	return amount, err
}

// parseDate parses YYMMDD in the years 1980 to 2079. It returns the zero date for 000000, a new account's opening date.
func parseDate(text string) (statement.Date, error) {
	year, _ := strconv.Atoi(text[:2]) // the caller matched digits
	date, err := parse.DecodeBankDate(strconv.Itoa(1980+(year+20)%100) + "-" + text[2:4] + "-" + text[4:])
	if err != nil && text != "000000" {
		return date, fmt.Errorf("%q is not a date", text)
	}
	return date, nil
}

// resolveBookingDate returns the date with month and day monthDay (MMDD) that is closest to valueDate. At a year
// boundary, an entry's booking date and value date can be in different years.
func resolveBookingDate(monthDay string, valueDate statement.Date) statement.Date {
	const halfYear = 183
	year := valueDate.Time().Year()
	switch date := parseMonthDay(year, monthDay); {
	case date.IsZero():
		return date
	case date.After(valueDate.AddDays(halfYear)):
		year--
	case valueDate.After(date.AddDays(halfYear)):
		year++
	}
	return parseMonthDay(year, monthDay)
}

// parseMonthDay returns the date monthDay (MMDD) in year, or the zero date if it does not exist. It clamps only 29 and
// 30 February: stored details have no booking date for 31 November, and a resubmitted statement must match them.
func parseMonthDay(year int, monthDay string) (date statement.Date) {
	if monthDay == "0229" || monthDay == "0230" {
		date, _ = parse.DecodeBankDate(strconv.Itoa(year) + "-02-30")
	} else if t, err := time.Parse("20060102", strconv.Itoa(year)+monthDay); err == nil {
		date = statement.DateOf(t)
	}
	return date
}

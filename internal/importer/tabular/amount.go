package tabular

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/statement"
)

// maxExponent exceeds the exponent of any valid amount. It prevents a short exponent from expanding to millions of
// digits.
const maxExponent = 100

var (
	// scientificPattern captures the decimals and the exponent of a number that has one.
	scientificPattern = regexp.MustCompile(`^-?\d+(?:[.,](\d+))?[eE]([+-]?\d+)$`)
	// These capture a currency symbol and the text before and after it. A dot after letters, as in "kr.", belongs to
	// the symbol.
	symbolBefore = regexp.MustCompile(`^([-−+(]?)\p{Zs}*(\pL*\p{Sc}|\pL+[./]?)\p{Zs}*(.*)$`)
	symbolAfter  = regexp.MustCompile(`^(.*\d[-.,)]{0,2})\p{Zs}*(\pL*\p{Sc}|\pL+\.?)([-)]?)$`)
)

// isAmount reports whether text is an amount with either decimal mark.
func isAmount(text string) bool {
	_, pointErr := parse.DecodeAmount(text, parse.DecimalPoint)
	_, commaErr := parse.DecodeAmount(text, parse.DecimalComma)
	return pointErr == nil || commaErr == nil
}

// stripAmountAffixes removes the symbols of the currency code and any Dr or Cr mark from the amount text.
func stripAmountAffixes(text, code string) (stripped string, m mark) {
	if !strings.ContainsFunc(text, func(r rune) bool { return r > '9' || r == '$' }) {
		return text, unmarked // nearly all amounts have neither, and skip the patterns
	}
	text = stripCurrencySymbol(text, code)
	m, stripped = cutMark(text)
	// "Dr" is also a symbol for drachmas and drams. It is not removed for those, so that the amount is rejected.
	if m == unmarked || m == markDebit && (strings.EqualFold(code, "GRD") || strings.EqualFold(code, "AMD")) {
		return text, unmarked
	}
	return stripCurrencySymbol(stripped, code), m
}

// stripCurrencySymbol removes the symbols of the currency code from the amount text. It keeps any other symbol, so that
// the amount is rejected.
func stripCurrencySymbol(text, code string) string {
	for range 2 { // there may be two, as in "$5.00 USD"
		symbol, rest := cutCurrencySymbol(text)
		if symbol == "" || rest == "" || !currency.HasSymbol(strings.ToUpper(code), symbol) {
			break
		}
		text = rest
	}
	return text
}

// cutCurrencySymbol splits a candidate currency symbol from the start or the end of the amount text.
func cutCurrencySymbol(text string) (symbol, rest string) {
	for _, pattern := range [...]*regexp.Regexp{symbolBefore, symbolAfter} {
		if m := pattern.FindStringSubmatch(text); m != nil {
			return strings.TrimSuffix(m[2], "."), m[1] + m[3]
		}
	}
	return "", text
}

// parseNumber reads a JSON number exactly.
func parseNumber(text string) (statement.Amount, error) {
	e := strings.IndexAny(text, "eE")
	if e < 0 {
		return statement.ParseAmount(text)
	}
	exponent, err := strconv.Atoi(text[e+1:])
	if err != nil || exponent > maxExponent || exponent < -maxExponent {
		return statement.Amount{}, fmt.Errorf("%.40q has an exponent too large for an amount", text)
	}
	sign, unsigned := parse.CutSign(text[:e])
	integerPart, decimals, _ := strings.Cut(unsigned, ".")
	zeros := strings.Repeat("0", maxExponent+1)
	digits, point := zeros+integerPart+decimals+zeros, len(zeros)+len(integerPart)+exponent
	amount, err := statement.ParseAmount(sign + digits[:point] + "." + digits[point:])
	if err != nil {
		return amount, fmt.Errorf("%.40q has too many digits for an amount", text)
	}
	return amount, nil
}

// parseScientific parses text such as 1.23450E+03, but only if its precision reaches the minor unit of the currency
// code. A value such as 1.23457E+11 has been rounded by a spreadsheet.
func parseScientific(text, code string) (statement.Amount, error) {
	m := scientificPattern.FindStringSubmatch(text)
	decimals, _ := currency.GetDecimals(strings.ToUpper(code))
	if exponent, err := strconv.Atoi(m[2]); err == nil && len(m[1])-exponent < int(decimals) {
		return statement.Amount{}, fmt.Errorf(
			"%.40q has an exponent and may have lost digits; write the amount in full", text)
	}
	return parseNumber(strings.Replace(text, ",", ".", 1))
}

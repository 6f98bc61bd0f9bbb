package parse

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/daybook/daybook/statement"
)

// DecimalMark is the character that separates the integer part of an amount from its fractional part.
type DecimalMark int

// The two decimal marks.
const (
	DecimalPoint DecimalMark = iota
	DecimalComma
)

// amountPatterns has a pattern for each [DecimalMark], which captures the integer part and the decimals of an unsigned
// amount. Digits may be grouped in threes, or in twos and a final three as in India.
var amountPatterns = [2]*regexp.Regexp{compileAmountPattern(`\.`, `,`), compileAmountPattern(`,`, `\.`)}

func compileAmountPattern(mark, thousands string) *regexp.Regexp {
	separator := `[` + thousands + `'’\p{Zs}]`
	inThrees := `[1-9]\d{0,2}(?:` + separator + `\d{3})+`
	indian := `[1-9]\d?(?:` + thousands + `\d\d)+` + thousands + `\d{3}`
	return regexp.MustCompile(`^(\d*|` + inThrees + `|` + indian + `)(?:` + mark + `(\d*))?$`)
}

// DecodeAmount parses a locale-formatted amount, such as "1,234.50" or "(12,5)", with the decimal mark mark. The MT940
// reader stores its errors as the reasons of invalid statements, so the wording of "is not an amount" must never
// change.
func DecodeAmount(text string, mark DecimalMark) (statement.Amount, error) {
	plain := text
	if mark == DecimalComma {
		plain = strings.Replace(text, ",", ".", 1)
	}
	if mark == DecimalPoint || !strings.Contains(text, ".") {
		if amount, err := statement.ParseAmount(plain); err == nil {
			return amount, nil
		}
	}
	if strings.HasSuffix(text, ".-") || strings.HasSuffix(text, ",-") {
		return statement.Amount{}, fmt.Errorf(
			"%.40q is ambiguous: its dash may be a minus, or stand for no cents; write it as 12.00 or -12.00", text)
	}
	sign, unsigned := CutSign(text)
	m := amountPatterns[mark].FindStringSubmatch(unsigned)
	if m == nil || m[1]+m[2] == "" {
		return statement.Amount{}, fmt.Errorf("%.40q is not an amount", text)
	}
	return statement.ParseAmount(strings.TrimSuffix(sign+cmp.Or(ExtractDigits(m[1]), "0")+"."+m[2], "."))
}

// CutSign splits text into its sign, "-" or "", and the remainder. A negative amount has a leading or trailing minus,
// or is enclosed in parentheses.
func CutSign(text string) (sign, unsigned string) {
	for _, negative := range [...][2]string{{"(", ")"}, {"-", ""}, {"−", ""}, {"", "-"}} {
		if rest, found := strings.CutPrefix(text, negative[0]); found {
			if rest, found = strings.CutSuffix(rest, negative[1]); found {
				return "-", strings.TrimSpace(rest)
			}
		}
	}
	return "", strings.TrimPrefix(text, "+")
}

// ExtractDigits returns text with all characters except ASCII digits removed.
func ExtractDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text)
}

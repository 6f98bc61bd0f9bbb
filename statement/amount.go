package statement

import (
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"

	"github.com/quagmt/udecimal"

	"github.com/daybook/daybook/internal/currency"
)

const (
	maxIntegerDigits = 20
	maxDecimals      = currency.DecimalsLimit
)

var amountLimit = udecimal.MustParse("1" + strings.Repeat("0", maxIntegerDigits))

// Amount is an exact decimal amount of money, in major units such as euros. Create one with [ParseAmount] or
// [MustAmount], or scan it from a numeric column.
//
// The zero value is a missing amount, which is not the same as 0. Arithmetic with a missing amount returns a missing
// amount. Compare amounts with [Amount.Equal] or [Amount.Cmp], not with ==.
type Amount struct {
	value udecimal.Decimal
	set   bool
}

// ParseAmount reads a plain decimal such as "-1234.50". It accepts up to 20 digits before the point and 18 after it,
// not counting leading and trailing zeros. It never rounds: more digits are an error, as are thousands separators
// and exponents.
func ParseAmount(text string) (Amount, error) {
	// These errors can be stored as the reasons of invalid rows, and hashed, so their wording must never change.
	unsigned := text
	if text != "" && (text[0] == '-' || text[0] == '+') {
		unsigned = text[1:]
	}
	integerPart, decimals, hasPoint := strings.Cut(unsigned, ".")
	if !isDigits(integerPart) || hasPoint && !isDigits(decimals) {
		return Amount{}, fmt.Errorf("%.40q is not an amount", text)
	}
	for len(integerPart) > 1 && integerPart[0] == '0' {
		integerPart, unsigned = integerPart[1:], unsigned[1:]
	}
	decimals = strings.TrimRight(decimals, "0")
	if len(integerPart) > maxIntegerDigits || len(decimals) > maxDecimals {
		return Amount{}, fmt.Errorf("%.40q has more than %d digits before the point or %d after it",
			text, maxIntegerDigits, maxDecimals)
	}
	significant := integerPart
	if decimals != "" {
		significant = unsigned[:len(integerPart)+1+len(decimals)]
	}
	value, err := udecimal.Parse(significant)
	if err != nil {
		return Amount{}, fmt.Errorf("%.40q is not an amount: %w", text, err)
	}
	if text[0] == '-' && !value.IsZero() {
		value = value.Neg()
	}
	return Amount{value, true}, nil
}

func isDigits(text string) bool {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return false
		}
	}
	return text != ""
}

// MustAmount is like [ParseAmount], but panics if text is not an amount. Use it for constants.
func MustAmount(text string) Amount {
	amount, err := ParseAmount(text)
	if err != nil {
		panic(err)
	}
	return amount
}

// IsSet reports whether a has a value. It is false for a missing amount, and true for 0.
func (a Amount) IsSet() bool { return a.set }

// Add returns a + b.
func (a Amount) Add(b Amount) Amount {
	if !a.set || !b.set {
		return Amount{}
	}
	return Amount{a.value.Add(b.value), true}
}

// Sub returns a - b.
func (a Amount) Sub(b Amount) Amount {
	if !a.set || !b.set {
		return Amount{}
	}
	return Amount{a.value.Sub(b.value), true}
}

// Neg returns -a.
func (a Amount) Neg() Amount {
	if a.value.IsZero() {
		return a
	}
	return Amount{a.value.Neg(), true}
}

// Sign returns -1 if a is negative, +1 if it is positive, and 0 if it is zero or missing.
func (a Amount) Sign() int { return a.value.Sign() }

// Cmp returns -1, 0 or +1 as a is less than, equal to or greater than b.
// A missing amount counts as 0.
func (a Amount) Cmp(b Amount) int { return a.value.Cmp(b.value) }

// Equal reports whether a and b are the same number, or both missing.
func (a Amount) Equal(b Amount) bool { return a.set == b.set && a.Cmp(b) == 0 }

// String returns the shortest exact form, such as "100.5", or "" if a is missing.
func (a Amount) String() string {
	text, _ := a.AppendText(make([]byte, 0, 48))
	return string(text)
}

// AppendText implements [encoding.TextAppender] with the form of [Amount.String].
func (a Amount) AppendText(b []byte) ([]byte, error) {
	if !a.set {
		return b, nil
	}
	return a.value.AppendText(b)
}

// Format returns the amount padded with zeros to the decimals of a currency, such as "100.50" for "EUR". It never
// rounds: if the amount has more decimals than that, or the currency is unknown, the result is that of
// [Amount.String].
func (a Amount) Format(currencyCode string) string {
	decimals, known := currency.GetDecimals(currencyCode)
	if !a.set || !known || !a.hasAtMostDecimals(decimals) {
		return a.String()
	}
	return a.value.Trunc(decimals).StringFixed(decimals)
}

// hasAtMostDecimals reports whether a has at most the given number of decimals, not counting trailing zeros.
func (a Amount) hasAtMostDecimals(decimals uint8) bool {
	return a.value.PrecUint() <= decimals || a.value.Trunc(decimals).Equal(a.value)
}

// MarshalJSON implements [encoding/json.Marshaler]. It writes a string, so that no JSON reader converts the amount
// to a float. A missing amount is null.
func (a Amount) MarshalJSON() ([]byte, error) {
	if !a.set {
		return []byte("null"), nil
	}
	return strconv.AppendQuote(nil, a.String()), nil
}

// UnmarshalJSON implements [encoding/json.Unmarshaler]. It reads a string or a number exactly, as [ParseAmount]
// does, and null as a missing amount.
func (a *Amount) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return a.Scan(nil)
	}
	return a.Scan(strings.Trim(string(data), `"`))
}

// Value implements [driver.Valuer]. A missing amount is NULL.
func (a Amount) Value() (driver.Value, error) {
	if !a.set {
		return nil, nil
	}
	return a.String(), nil
}

// Scan implements [database/sql.Scanner] for a numeric column. NULL is a missing amount. A float is an error,
// because it is not exact.
func (a *Amount) Scan(src any) (err error) {
	switch src := src.(type) {
	case nil:
		*a = Amount{}
	case string:
		*a, err = ParseAmount(src)
	case []byte:
		*a, err = ParseAmount(string(src))
	case int64:
		*a, err = ParseAmount(strconv.FormatInt(src, 10))
	default:
		err = fmt.Errorf("cannot read an exact amount from a %T; cast the column to numeric", src)
	}
	return err
}

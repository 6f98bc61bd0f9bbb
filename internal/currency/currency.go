// Package currency provides the number of decimals and the symbols of ISO 4217 currencies, including withdrawn ones. It
// is not part of the supported API.
package currency

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/moov-io/iso4217"
	cldr "golang.org/x/text/currency"
)

// decimalsCache has one element per code of three uppercase letters: its decimals plus one, or 0 if not cached.
// GetDecimals is called several times per statement, and the library's lookup is slow.
var decimalsCache [26 * 26 * 26]atomic.Uint32

// GetDecimals returns the number of decimals of a currency, such as 2 for "EUR". code must be in upper case.
func GetDecimals(code string) (decimals uint8, found bool) {
	if len(code) != 3 {
		return 0, false
	}
	index := 0
	for i := range len(code) {
		if code[i] < 'A' || code[i] > 'Z' {
			return 0, false
		}
		index = 26*index + int(code[i]-'A')
	}
	if n := decimalsCache[index].Load(); n > 0 {
		return uint8(n - 1), true
	}
	decimals, found = lookUpDecimals(code)
	if found {
		decimalsCache[index].Store(uint32(decimals) + 1)
	}
	return decimals, found
}

// lookUpDecimals uses the ISO 4217 list, and falls back to Unicode CLDR data only for withdrawn currencies. CLDR lacks
// the newest codes, and for some currencies has the decimals in common use instead of the official ones.
func lookUpDecimals(code string) (decimals uint8, found bool) {
	if current, found := iso4217.Lookup(code); found {
		return current.DecimalPlaces, true
	}
	withdrawn, err := cldr.ParseISO(code)
	if err != nil {
		return 0, false
	}
	scale, _ := cldr.Standard.Rounding(withdrawn)
	return uint8(scale), true
}

// IsInUse reports whether code is in the current ISO 4217 list. code must be in upper case.
func IsInUse(code string) bool {
	current, found := iso4217.Lookup(code)
	return found && current.Code == code
}

// DecimalsLimit is the maximum number of decimals in any amount. It applies to currencies with no minor unit.
const DecimalsLimit = 18

// GetMaxDecimals returns the maximum number of decimals of an amount in the currency code, or 0 if code is unknown. It
// differs from [GetDecimals] for metals and units of account, which have no minor unit.
func GetMaxDecimals(code string) uint8 {
	switch code {
	case "XAG", "XAU", "XBA", "XBB", "XBC", "XBD", "XDR", "XPD", "XPT", "XSU", "XTS", "XUA", "XXX":
		return DecimalsLimit
	}
	decimals, _ := GetDecimals(code)
	return decimals
}

// localSymbols are the symbols that CLDR lists only for a currency's own country, or not at all.
var localSymbols = map[string][]string{
	"BGN": {"лв"}, "BYN": {"Br"}, "CHF": {"Fr", "SFr"}, "CNY": {"元", "￥", "RMB"},
	"GHS": {"₵", "GH₵"}, "INR": {"Rs"}, "JPY": {"円", "￥"}, "KRW": {"원"}, "PEN": {"S/"},
	"RUB": {"руб", "р"}, "TRY": {"TL"}, "UAH": {"грн"},
}

// IsSymbol reports whether symbol denotes any current currency.
func IsSymbol(symbol string) bool {
	for units := cldr.Query(); units.Next(); {
		if HasSymbol(units.Unit().String(), symbol) {
			return true
		}
	}
	return false
}

// HasSymbol reports whether symbol denotes the currency code. It accepts the code itself ("EUR"), its symbol ("€"), and
// its symbol preceded by a prefix of the code ("US$").
func HasSymbol(code, symbol string) bool {
	if strings.EqualFold(symbol, code) || slices.Contains(localSymbols[code], symbol) {
		return true
	}
	unit, err := cldr.ParseISO(code)
	if err != nil {
		return false
	}
	start, narrow := strings.CutSuffix(strings.ToUpper(symbol), strings.ToUpper(fmt.Sprint(cldr.NarrowSymbol(unit))))
	return narrow && strings.HasPrefix(code, start) || symbol == fmt.Sprint(cldr.Symbol(unit))
}

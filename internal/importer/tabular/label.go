package tabular

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/currency"
)

// maxLabelBytes is the maximum length of a column name that is searched for a sign or a unit.
const maxLabelBytes = 200

// label is the amount metadata parsed from a column name such as "Closing Balance (EUR)" or "Opening D/C".
type label struct {
	// amount is the amount field that the name qualifies with a sign, a currency or a scale, if the name contains
	// nothing else. Otherwise it is fieldOther.
	amount field
	// isSign is true if the column appears to contain debit and credit marks. isUnambiguous is true if its name has no
	// other interpretation.
	isSign, isUnambiguous bool
	// subject is the name without its words for a sign and those such as "balance", and without spaces. It is "start"
	// for both "Start Balance" and "Start D/C", and "" for "D/C".
	subject string
	// currency is a code or a symbol in the name, or "".
	currency string
	// scaled is true if the name specifies a unit other than the currency's major unit, such as thousands or cents.
	scaled bool
	// mayQualifyAmount is true if the name contains any word that may describe an amount.
	mayQualifyAmount bool
}

var (
	amountName  = regexp.MustCompile(`(?i)(opening|closing)(?:[\s_.-]*balance)?|(credits|debits)`)
	wordBreak   = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	wordPattern = regexp.MustCompile(`\+[/ ]?[-−]|\pL*\p{Sc}|\pL+|\d+`)
	// delimitedUnit captures the word in brackets or after "in", where it can only denote a unit.
	delimitedUnit = regexp.MustCompile(`(?i)(?:[(\[]|\bin\s)\s*(?:in\s+)?(\pL*\p{Sc}|\pL+)\.?\s*(?:[)\]]|$)`)
	// unambiguousSignWords matches the sign indicators that have no other meaning, unlike the "dc" of "DC name".
	unambiguousSignWords = regexp.MustCompile(
		`(?i)(^|\PL)(d ?/ ?c|c ?/ ?d|s ?/ ?h)($|\PL)|dr\PL*cr|cr\PL*dr|cdt\PL*dbt|` +
			`(debit\PL*credit|credit\PL*debit)\PL*($|ind|mark|flag)|\+/-`,
	)

	// The remaining patterns match a name's words in lower case, with one space between them.

	// signWords captures the words before and after those that name a column of signs. S/H is German.
	signWords = regexp.MustCompile(`^(?:(.*?) )??(?:d ?c|c ?d|s ?h|dr ?cr|cr ?dr|db ?cr|cr ?db|cdt ?dbt|dbt ?cdt|` +
		`dbit ?crdt|crdt ?dbit|debits? ?(?:or )?credits?|credits? ?(?:or )?debits?|soll ?haben|sign|vorzeichen|` +
		`\+[/ ]?[-−])(?: ?(?:indicator|ind|mark|flag|code|type|kennzeichen|kz))?(?: (.*))?$`)
	// stopWords do not identify an amount, and are removed from a label's subject.
	stopWords  = regexp.MustCompile(`\b(balance|bal|amount|amt|of|\d+)\b`)
	scaleWords = regexp.MustCompile(`\b(thousands?|[mb]illions?|lakhs?|lacs?|crores?|hundreds?|mill?|` +
		`tsd|tausend|mio|mrd|cents?|centimes|pence|pennies|paise|minor|gbx|zac)\b|` +
		`(^|\D )0{3,}\b|\b(x|in) 1 ?0{2,}\b`)
	powerOfTen          = regexp.MustCompile(`^1?00+$`)
	thousandsNormalizer = strings.NewReplacer("1,000", "1000", "1.000", "1000", "1 000", "1000", "1'000", "1000")
	// shortScaleWords mean a scale only after another word, or next to a currency as in "kEUR" and "EURm".
	shortScaleWords = []string{"k", "m", "mm", "mn", "mln", "bn", "ct"}
	qualifierWords  = regexp.MustCompile(`opening|closing|credits|debits|balance|currency|\b(credit|debit|amounts?|` +
		`amt|bal|ccy|curr?|sign|dr|cr|negative|direction|indicator|units?|scale|scaling|multiplier|divisor|factor|` +
		`exponent|decimals|precision|denomination)\b`)
	// nonAmountWords indicate that a name such as "Closing Date" or "Business Unit" does not describe an amount.
	nonAmountWords = regexp.MustCompile(`\b(date|time|timestamp|at|by|count|id|name|note|comment|ref|reference|` +
		`rating|card|business|off)\b`)
)

// parseLabel extracts the amount metadata from the column name.
func parseLabel(name string) label {
	l := label{amount: fieldOther}
	if len(name) > maxLabelBytes {
		return l
	}
	normalized := normalizeWords(name)
	l.subject, l.isSign = cutSignWords(normalized)
	l.isUnambiguous = l.isSign && unambiguousSignWords.MatchString(name)
	amount, rest := cutAmountName(name)
	onlyUnit := l.parseUnit(amount != fieldOther, rest)
	switch others, found := cutSignWords(normalizeWords(rest)); {
	case l.isSign && l.subject == "":
	case found && (others == "" || others == strings.ToLower(l.currency)):
		l.amount, l.isSign = amount, true
	case onlyUnit && !l.isSign:
		l.amount = amount
	}
	l.mayQualifyAmount = l.amount != fieldOther || l.isUnambiguous ||
		(l.scaled || qualifierWords.MatchString(normalized)) && !nonAmountWords.MatchString(normalized)
	return l
}

// cutAmountName returns the amount that a name mentions, or fieldOther, and the name without that mention.
func cutAmountName(name string) (f field, rest string) {
	at := amountName.FindStringSubmatchIndex(name)
	if at == nil {
		return fieldOther, name
	}
	mention := name[max(at[2], at[4]):max(at[3], at[5])]
	if i := slices.Index(fieldNames[:], strings.ToLower(mention)); i >= 0 {
		return field(i), name[:at[0]] + " " + name[at[1]:]
	}
	return fieldOther, name
}

// cutSignWords reports whether words name a column of signs, and returns the subject of their [label].
func cutSignWords(words string) (subject string, found bool) {
	m := signWords.FindStringSubmatch(words)
	if m != nil {
		words = m[1] + " " + m[2]
	}
	return strings.ReplaceAll(stopWords.ReplaceAllString(words, ""), " ", ""), m != nil
}

// parseUnit sets the currency and scale of l from name, and reports whether name contains a unit and no other words.
// afterAmount is true if an amount's name has been removed from name.
func (l *label) parseUnit(afterAmount bool, name string) (onlyUnit bool) {
	delimited := ""
	if m := delimitedUnit.FindStringSubmatch(name); m != nil {
		delimited = m[1]
	}
	l.scaled = scaleWords.MatchString(normalizeWords(name))
	onlyUnit = true
	hasPower := false
	for i, w := range splitWords(thousandsNormalizer.Replace(name)) {
		switch lower := strings.ToLower(w); {
		case isScaledCurrency(w) || slices.Contains(shortScaleWords, lower) && (i > 0 || afterAmount),
			l.currency != "" && lower == "cr": // crore
			l.scaled = true
		case powerOfTen.MatchString(w):
			hasPower = true
		case isCurrency(w, w == delimited):
			onlyUnit = onlyUnit && (l.currency == "" || currency.HasSymbol(strings.ToUpper(w), l.currency) ||
				currency.HasSymbol(strings.ToUpper(l.currency), w))
			if !currency.IsInUse(strings.ToUpper(l.currency)) {
				l.currency = w
			}
		case lower != "in" && !l.scaled:
			onlyUnit = false
		}
	}
	// A number such as 1000 is a scale in "Saldo (1000)" and "1000 EUR", but not in "Account 1000".
	l.scaled = l.scaled || hasPower && (l.currency != "" || strings.ContainsAny(name, "(["))
	return onlyUnit && (l.scaled || l.currency != "")
}

// isCurrency reports whether word is a currency code or symbol. Ambiguous words, such as the last word of
// "credits_all", match only if delimited is true.
func isCurrency(word string, delimited bool) bool {
	code := strings.ToUpper(word)
	if _, known := currency.GetDecimals(code); delimited && (known || currency.IsSymbol(word)) {
		return true
	}
	return hasCurrencySign(word) || currency.IsInUse(code) && code != "ALL" && code != "TOP"
}

// isScaledCurrency reports whether a word is a currency with a scale attached, as in "TEUR", "k€" or "GBp".
func isScaledCurrency(word string) bool {
	upper := strings.ToUpper(word)
	return word == "GBp" || slices.ContainsFunc([]string{"K", "M", "T", "MN", "BN"}, func(scale string) bool {
		after, isPrefix := strings.CutPrefix(upper, scale)
		before, isSuffix := strings.CutSuffix(upper, scale)
		// The length check excludes symbols such as "TT$".
		return isPrefix && utf8.RuneCountInString(after) != 2 && isCurrency(after, false) ||
			isSuffix && scale != "T" && isCurrency(before, false)
	})
}

func hasCurrencySign(word string) bool {
	return strings.ContainsFunc(word, func(r rune) bool { return unicode.Is(unicode.Sc, r) })
}

// splitWords splits name at camelCase boundaries and at every character other than a letter, digit or currency sign.
func splitWords(name string) []string {
	return wordPattern.FindAllString(wordBreak.ReplaceAllString(name, "$1 $2"), -1)
}

func normalizeWords(name string) string { return strings.ToLower(strings.Join(splitWords(name), " ")) }

package sqlsource

import (
	"regexp"
	"slices"
	"strings"
)

// token is a lexical element of SQL. An identifier is unquoted and case-folded, and a literal has no quotes.
type token struct {
	kind tokenKind
	text string
}

type tokenKind int

const (
	symbolToken tokenKind = iota
	identifierToken
	literalToken
	parameterToken
)

// tokens is a sequence of tokens, with no comments.
type tokens []token

var tokenPattern = regexp.MustCompile(`(?s)^(?:\s+|--[^\n]*|/\*|[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|` +
	`"(?:[^"]|"")*"|\$\d+|\$(?:[\pL_][\pL\d_]*)?\$|[\pL_][\pL\d_$]*|::|:=|[<>=!@&#~|]+|->>?|.)`)

var identifierPattern = regexp.MustCompile(`^[\pL_]`)

// tokenize splits sql into tokens and comments. It accepts any text.
func tokenize(sql string) (result tokens, comments []string) {
	for sql != "" {
		text := tokenPattern.FindString(sql)
		switch last := text[len(text)-1]; {
		case strings.TrimSpace(text) == "":
		case strings.HasPrefix(text, "--"):
			comments = append(comments, text)
		case text == "/*":
			text = sql[:findCommentEnd(sql)]
			comments = append(comments, text)
		case len(text) > 1 && last == '\'':
			result = append(result, token{literalToken, text[strings.IndexByte(text, '\'')+1 : len(text)-1]})
		case len(text) > 1 && last == '"':
			result = append(result, token{identifierToken, strings.ReplaceAll(text[1:len(text)-1], `""`, `"`)})
		case len(text) > 1 && text[0] == '$' && last == '$':
			body, rest, _ := strings.Cut(sql[len(text):], text)
			result, text = append(result, token{literalToken, body}), sql[:len(sql)-len(rest)]
		case len(text) > 1 && text[0] == '$':
			result = append(result, token{parameterToken, text})
		case identifierPattern.MatchString(text):
			result = append(result, token{identifierToken, strings.ToLower(text)})
		default:
			result = append(result, token{symbolToken, text})
		}
		sql = sql[len(text):]
	}
	return result, comments
}

// findCommentEnd returns the index after the block comment with which sql begins. Block comments nest.
func findCommentEnd(sql string) int {
	for i, depth := 0, 0; i+1 < len(sql); i++ {
		switch sql[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			if depth, i = depth-1, i+1; depth == 0 {
				return i + 1
			}
		}
	}
	return len(sql)
}

// matchAt reports whether index is in range, and its token is a keyword or symbol that equals one of texts.
func (t tokens) matchAt(index int, texts ...string) bool {
	return index >= 0 && index < len(t) && t[index].kind != literalToken && slices.Contains(texts, t[index].text)
}

// findClosing returns the index of the parenthesis that closes the one at index, or len(t).
func (t tokens) findClosing(index int) int {
	for depth := 0; index < len(t); index++ {
		if t.matchAt(index, "(") {
			depth++
		} else if t.matchAt(index, ")") {
			if depth--; depth == 0 {
				break
			}
		}
	}
	return index
}

// name is an identifier with its optional schema or table alias.
type name struct {
	qualifier, identifier string
	isCall                bool
}

// listNames returns every identifier that does not qualify another, including keywords but not the types of casts.
func (t tokens) listNames() (names []name) {
	for i, current := range t {
		if current.kind != identifierToken || t.matchAt(i+1, ".") || t.matchAt(i-1, "::") {
			continue
		}
		if t.matchAt(i, "time") && t.matchAt(i+1, "zone") || t.matchAt(i-1, "time") && t.matchAt(i, "zone") {
			continue // "time" and "zone" are also common column names
		}
		n := name{identifier: current.text, isCall: t.matchAt(i+1, "(")}
		if i >= 2 && t.matchAt(i-1, ".") {
			n.qualifier = t[i-2].text
		}
		names = append(names, n)
	}
	return names
}

var (
	comparisonOperators = []string{"=", "<", ">", "<=", ">=", "<@", "@>", "&&", "between"}
	// clauseSeparators are the tokens that no comparison extends beyond.
	clauseSeparators = []string{
		",", ";", ":=", "and", "or", "select", "from", "where", "join", "on", "having", "group", "order", "limit",
		"when", "then", "else", "if", "return", "union", "loop",
	}
)

// listComparisons returns the comparisons at every depth, each with both operands.
func (t tokens) listComparisons() (comparisons []tokens) {
	start, hasOperator := 0, false
	for i := 0; i <= len(t); i++ {
		switch {
		case t.matchAt(i, "("):
			end := t.findClosing(i)
			comparisons = append(comparisons, t[i+1:end].listComparisons()...)
			i = min(end, len(t)-1)
		case t.matchAt(i, comparisonOperators...):
			hasOperator = true
		case i == len(t), t.matchAt(i, clauseSeparators...):
			if hasOperator {
				comparisons = append(comparisons, t[start:i])
			}
			start, hasOperator = i+1, false
		}
	}
	return comparisons
}

// listDateOperands returns the expressions that are cast, truncated or formatted to a date.
func (t tokens) listDateOperands() (operands []tokens) {
	for i := range t {
		if t.matchAt(i, "::") && t.matchAt(i+1, "date") && i > 0 && t[i-1].kind == identifierToken {
			operands = append(operands, t[i-1:i])
		}
		if !t.matchAt(i, "(") {
			continue
		}
		end := t.findClosing(i)
		inner := t[i+1 : end]
		isCast := t.matchAt(end+1, "::") && t.matchAt(end+2, "date") && !t.matchAt(i-1, "day_end") ||
			t.matchAt(i-1, "cast") && t.matchAt(end-1, "date")
		isTruncation := t.matchAt(i-1, "date_trunc") && len(inner) > 0 && strings.EqualFold(inner[0].text, "day")
		if isCast || isTruncation || t.matchAt(i-1, "date", "to_char") {
			operands = append(operands, inner)
		}
	}
	return operands
}

// listZones returns the time zones of the AT TIME ZONE operators and timezone calls, in textual order. The zone is ""
// if it is not a literal.
func (t tokens) listZones() (zones []string) {
	for i := range len(t) - 2 {
		argument := i + 2
		if t.matchAt(i, "at") && t.matchAt(i+1, "time") && t.matchAt(i+2, "zone") {
			argument++
		} else if !t.matchAt(i, "timezone") || !t.matchAt(i+1, "(") {
			continue
		}
		zone := ""
		if argument < len(t) && t[argument].kind == literalToken {
			zone = t[argument].text
		}
		zones = append(zones, zone)
	}
	return zones
}

package parse

import "encoding/json"

// QuoteJSON returns text as a JSON string.
func QuoteJSON(text string) []byte {
	quoted, _ := json.Marshal(text) // a string always marshals
	return quoted
}

// EstimateQuotedSize estimates the length of the result of [QuoteJSON], without allocating. The result can be six times
// len(text), so readers check it against their limits before quoting.
func EstimateQuotedSize[T string | []byte](text T) int {
	size := len(text)
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\' || c == '\t' || c == '\r' || c == '\n':
			size++
		case c == '<' || c == '>' || c == '&' || c < ' ':
			size += len("u003c")
		}
	}
	return size
}

package tabular

import (
	"bytes"

	"github.com/daybook/daybook/internal/importer/parse"
)

// member is a key of a JSON object, with its value as JSON text.
type member struct {
	name  string
	value []byte
}

func appendObject(dst []byte, members []member) []byte {
	dst = append(dst, '{')
	for _, m := range members {
		dst = append(append(dst, parse.QuoteJSON(m.name)...), ':')
		dst = append(append(dst, m.value...), ',')
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}')
}

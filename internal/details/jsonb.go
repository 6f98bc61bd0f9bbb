package details

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"
)

// FormatAsJSONB returns text, which must pass [Check], as PostgreSQL prints it after storing it as jsonb. Numbers are
// copied unchanged, so the result differs from PostgreSQL's if one has an exponent or is a negative zero.
func FormatAsJSONB(text []byte) ([]byte, error) {
	return appendValue(nil, jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)))
}

// appendValue appends the decoder's next value to dst.
func appendValue(dst []byte, decoder *jsontext.Decoder) ([]byte, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return appendObject(dst, decoder)
	case '[':
		return appendArray(dst, decoder)
	case '"':
		return jsontext.AppendQuote(dst, token.String())
	default:
		return append(dst, token.String()...), nil
	}
}

// appendArray appends the array whose opening bracket the decoder has just read.
func appendArray(dst []byte, decoder *jsontext.Decoder) (_ []byte, err error) {
	dst = append(dst, '[')
	for separator := ""; decoder.PeekKind() != ']'; separator = ", " {
		if dst, err = appendValue(append(dst, separator...), decoder); err != nil {
			return nil, err
		}
	}
	_, err = decoder.ReadToken()
	return append(dst, ']'), err
}

// appendObject appends the object whose opening brace the decoder has just read. jsonb sorts the members by the length
// of their names and then bytewise, and keeps the last of those with the same name.
func appendObject(dst []byte, decoder *jsontext.Decoder) (_ []byte, err error) {
	type member struct {
		name  string
		value []byte
	}
	var members []member
	for decoder.PeekKind() != '}' {
		name, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		next := member{name: name.String()}
		if next.value, err = appendValue(nil, decoder); err != nil {
			return nil, err
		}
		members = append(members, next)
	}
	slices.Reverse(members)
	slices.SortStableFunc(members, func(x, y member) int {
		return cmp.Or(len(x.name)-len(y.name), strings.Compare(x.name, y.name))
	})

	dst = append(dst, '{')
	separator := ""
	for _, m := range slices.CompactFunc(members, func(x, y member) bool { return x.name == y.name }) {
		if dst, err = jsontext.AppendQuote(append(dst, separator...), m.name); err != nil {
			return nil, err
		}
		dst, separator = append(append(dst, ": "...), m.value...), ", "
	}
	_, err = decoder.ReadToken()
	return append(dst, '}'), err
}

// Package details validates and normalises a statement's optional JSON details. It is not part of the supported API.
//
// Details are stored as jsonb, which rejects some valid JSON. [Check] detects such input before it reaches PostgreSQL.
// [AppendNormalized] produces the canonical form that is hashed, so that equivalent encodings of the same details
// compare as equal.
package details

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Limits on one statement's details.
const (
	MaxBytes = 16 << 20
	MaxDepth = 64
	// maxNumberDigits limits a number's length and its exponent. PostgreSQL prints numbers without an exponent, so a
	// short exponent can expand to thousands of digits.
	maxNumberDigits = 400
)

// Check returns an error if text exceeds a limit or cannot be stored as jsonb. An error here invalidates one statement,
// whereas an error in PostgreSQL would fail the whole batch. Empty text means no details, and is valid.
//
// The errors are stored as the reasons of invalid rows, and compared later, so their wording must never change.
func Check(text []byte) error {
	switch {
	case len(text) == 0:
		return nil
	case len(text) > MaxBytes:
		return fmt.Errorf("details are larger than %d MiB", MaxBytes>>20)
	case !utf8.Valid(text) || !json.Valid(text):
		return errors.New("details are not valid JSON in UTF-8")
	}
	depth := 0
	for token := range scanTokens(text) {
		switch first := token[0]; {
		case first == '[' || first == '{':
			depth++
			if depth > MaxDepth {
				return fmt.Errorf("details are nested more than %d deep", MaxDepth)
			}
		case first == ']' || first == '}':
			depth--
		case first == '"' && !isStorableString(token):
			return errors.New(`details hold \u0000 or half of a surrogate pair`)
		case isNumberStart(first) && !isStorableNumber(token):
			return fmt.Errorf("details hold a number of more than %d digits", maxNumberDigits)
		}
	}
	return nil
}

// AppendNormalized appends jsonb, which is JSON as printed by PostgreSQL, to dst with trailing fractional zeros removed
// from its numbers. PostgreSQL has already normalised key order, whitespace and escapes, so equal details produce equal
// bytes. The result is part of a stored digest, so it must never change.
func AppendNormalized(dst, jsonb []byte) []byte {
	for token := range scanTokens(jsonb) {
		if isNumberStart(token[0]) && bytes.IndexByte(token, '.') >= 0 {
			token = bytes.TrimSuffix(bytes.TrimRight(token, "0"), []byte("."))
		}
		dst = append(dst, token...)
	}
	return dst
}

// scanTokens splits valid JSON into strings, numbers and single bytes.
func scanTokens(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := text; len(rest) > 0; {
			n := 1
			switch {
			case rest[0] == '"':
				for ; rest[n] != '"'; n++ {
					if rest[n] == '\\' {
						n++
					}
				}
				n++
			case isNumberStart(rest[0]):
				n = len(rest) - len(bytes.TrimLeft(rest, "+-.0123456789Ee"))
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

func isNumberStart(c byte) bool { return c == '-' || '0' <= c && c <= '9' }

func isStorableNumber(number []byte) bool {
	if e := bytes.IndexAny(number, "eE"); e >= 0 {
		exponent, err := strconv.Atoi(string(number[e+1:]))
		if err != nil || exponent > maxNumberDigits || exponent < -maxNumberDigits {
			return false
		}
	}
	return len(number) <= maxNumberDigits
}

// isStorableString reports whether jsonb accepts the JSON string quoted. jsonb rejects \u0000 and unpaired surrogates.
func isStorableString(quoted []byte) bool {
	for {
		_, rest, found := bytes.Cut(quoted, []byte(`\`))
		if !found {
			return true
		}
		quoted = rest[1:]
		if rest[0] != 'u' {
			continue
		}
		r := parseHexRune(quoted)
		if r == 0 {
			return false
		}
		quoted = quoted[4:]
		if utf16.IsSurrogate(r) {
			low, paired := bytes.CutPrefix(quoted, []byte(`\u`))
			if !paired || utf16.DecodeRune(r, parseHexRune(low)) == utf8.RuneError {
				return false
			}
			quoted = low[4:]
		}
	}
}

func parseHexRune(digits []byte) rune {
	n, _ := strconv.ParseUint(string(digits[:4]), 16, 16) // valid JSON has four hex digits here
	return rune(n)
}

// Package importertest provides helpers for the tests of package importer and its readers. The helpers call
// [importer.Read], so each test also covers format detection.
package importertest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/statement"
)

// SmallMT940 is one valid MT940 statement with one entry.
const SmallMT940 = ":20:X\n:25:A\n:60F:C260114EUR10,00\n:61:2601150115C2,50NTRFNONREF\n:86:Rent\n" +
	":62F:C260115EUR12,50\n-\n"

// EmittedStatement is a statement as the reader emitted it, with the reason why it is invalid, or "".
type EmittedStatement struct {
	statement.Statement
	Invalid string
}

// FormatAmounts returns the currency and the amounts, as in "EUR 10 + 2.5 - 0 = 12.5".
func (e *EmittedStatement) FormatAmounts() string {
	return fmt.Sprintf("%s %s + %s - %s = %s", e.Currency, e.Opening, e.Credits, e.Debits, e.Closing)
}

// Read reads text as a file named "pool".
func Read(text string, opts importer.Options) (statements []EmittedStatement, summary importer.Summary, err error) {
	collect := func(s *statement.Statement, invalid string) error {
		statements = append(statements, EmittedStatement{*s, invalid})
		return nil
	}
	summary, err = importer.Read("pool", strings.NewReader(text), opts, collect)
	return statements, summary, err
}

// MustRead returns the statements in text, and fails the test if the file is rejected.
func MustRead(t *testing.T, text string) []EmittedStatement {
	t.Helper()
	return MustReadWith(t, text, importer.Options{})
}

// MustReadWith is [MustRead] with options.
func MustReadWith(t *testing.T, text string, opts importer.Options) []EmittedStatement {
	t.Helper()
	statements, summary, err := Read(text, opts)
	require.NoError(t, err)
	require.Len(t, statements, summary.Statements)
	return statements
}

// RequireReadError returns the error message from reading text, and fails the test if text is accepted.
func RequireReadError(t *testing.T, text string) string {
	t.Helper()
	return RequireReadErrorWith(t, text, importer.Options{})
}

// RequireReadErrorWith is [RequireReadError] with options.
func RequireReadErrorWith(t *testing.T, text string, opts importer.Options) string {
	t.Helper()
	_, _, err := Read(text, opts)
	var importErr *importer.Error
	require.ErrorAs(t, err, &importErr)
	return importErr.Error()
}

// LoadFile returns the content of the file at path.
func LoadFile(tb testing.TB, path string) string {
	tb.Helper()
	content, err := os.ReadFile(path)
	require.NoError(tb, err)
	return string(content)
}

// ReplacePairs treats pairs as alternating old and new strings, and replaces every occurrence of each old string in
// text. It fails the test if an old string is not found.
func ReplacePairs(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(t, text, pairs[i])
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return text
}

// EncodeText converts text from UTF-8 to enc.
func EncodeText(t *testing.T, enc encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := enc.NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

// DiscardStatement is an emit function that ignores its statements.
func DiscardStatement(*statement.Statement, string) error { return nil }

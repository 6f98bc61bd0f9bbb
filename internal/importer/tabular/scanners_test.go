package tabular_test

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer/importertest"
	"github.com/daybook/daybook/internal/importer/parse"
)

// These tests document why records.go and json.go do not use the standard library's readers. If a later version of the
// library parses these files correctly, the tests fail, and the custom scanners can be removed.

func readDetails(t *testing.T, file string) (details []string) {
	t.Helper()
	for _, s := range importertest.MustRead(t, file) {
		details = append(details, string(s.Details))
	}
	return details
}

func TestScanners(t *testing.T) {
	t.Run("parses_csv_unsupported_by_standard_library", func(t *testing.T) {
		for file, note := range map[string]string{
			// If the CR were dropped, a file that is imported again would conflict with the stored statement.
			"id,business_date,note\na,2026-01-15,\"x\r\ny\"\n": "x\r\ny",
			"id,business_date,note\ra,2026-01-15,x\r":          "x",
			"id,business_date,note\na,2026-01-15,\"x\" \n":     "x",
		} {
			require.Equal(t, []string{`{"note":` + string(parse.QuoteJSON(note)) + `}`}, readDetails(t, file))

			for _, lazy := range []bool{false, true} {
				library := csv.NewReader(strings.NewReader(file))
				library.LazyQuotes = lazy
				if rows, err := library.ReadAll(); err == nil { // otherwise the library rejects the file
					require.NotContains(t, rows, []string{"a", "2026-01-15", note})
				}
			}
		}
	})

	t.Run("parses_json_unsupported_by_standard_library", func(t *testing.T) {
		const object = `{"id":"a","business_date":"2026-01-15"}`
		for _, file := range []string{
			object + ",\n" + object,
			object + "\n" + parse.ByteOrderMark + object, // two concatenated files
			"[" + object + "," + object + ",]",
		} {
			require.Len(t, readDetails(t, file), 2)

			var err error
			for library := json.NewDecoder(strings.NewReader(file)); err == nil; {
				err = library.Decode(new(json.RawMessage))
			}
			require.NotErrorIs(t, err, io.EOF)
		}
	})
}

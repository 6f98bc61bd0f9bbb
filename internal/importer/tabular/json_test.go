package tabular_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
)

const poolJSONL = "../../../examples/pool.jsonl"

func TestJSON(t *testing.T) {
	t.Run("parses_layout_variants_identically", func(t *testing.T) {
		canonical := importertest.LoadFile(t, poolJSONL)
		for name, variant := range map[string]string{
			"array":      "[" + importertest.ReplacePairs(t, strings.TrimSpace(canonical), "\n", ",") + "]",
			"indented":   importertest.ReplacePairs(t, canonical, "{", "{\n  ", ",", ",\n  ", ":", " : ", "}", "\n}"),
			"numbers":    regexp.MustCompile(`"(-?[\d.]+)"`).ReplaceAllString(canonical, "$1"),
			"camel case": importertest.ReplacePairs(t, canonical, "business_date", "businessDate"),
			"escapes":    importertest.ReplacePairs(t, canonical, "ST-", `\u0053T-`),
		} {
			t.Run(name, func(t *testing.T) {
				require.Equal(t, importertest.MustRead(t, canonical), importertest.MustRead(t, variant))
			})
		}
	})

	t.Run("parses_numbers_exactly_regardless_of_decimal_mark", func(t *testing.T) {
		statements := importertest.MustReadWith(
			t,
			`{"id":9007199254740993,"business_date":20260115,"currency":"kwd","region":null,
		"opening":9007199254740993.001,"credits":1.234,"debits":-15E-3,"closing":"1,5","rate":0.10000000000000000001}`,
			importer.Options{Decimal: "comma"},
		)
		require.Equal(t, "9007199254740993", statements[0].ID)
		require.Equal(t, "KWD 9007199254740993.001 + 1.234 - -0.015 = 1.5", statements[0].FormatAmounts())
		require.Equal(t, `{"rate":0.10000000000000000001}`, string(statements[0].Details))
	})

	t.Run("reports_line_column_and_reason", func(t *testing.T) {
		const start = `{"id":"a","business_date":"2026-01-15"`
		for file, expected := range map[string]string{
			start + `,"opening":NaN}`:                       "line 1, column 50: the JSON is not valid",
			start + `,"opening":1e400}`:                     "column opening: .* exponent too large",
			start + `,"opening":true}`:                      "column opening: .* neither a string nor a number",
			start + `,"opening":1,"opening":2}`:             "map to opening",
			start + `,"account":"\u0000"}`:                  `column account: .*u0000`,
			start + `,"note":"\ud800"}`:                     "column details: .*surrogate",
			start + "\n" + start + "}\n" + start + `,"x":}`: `(?s)line 1, .*line 3, `,
			"// note\n" + start + "}":                       `line 1: "// note" is not a JSON object`,
			"[" + start + "},\n":                            "truncated",
			`{"statements":[` + start + "}]}":               `no id column among \["statements"\]`,
		} {
			require.Regexp(t, expected, importertest.RequireReadError(t, file))
		}
	})
}

func FuzzJSON(f *testing.F) {
	importertest.Fuzz(f, importertest.LoadFile(f, poolJSONL),
		`[{"id":1,"business_date":"1/15/26","opening":-1.5e2,"details":{"a":["\ud83d\ude00"]},"b":null}]`)
}

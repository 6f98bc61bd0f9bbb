package details_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/details"
)

func buildNestedArray(depth int) string {
	return strings.Repeat("[", depth) + strings.Repeat("]", depth)
}

func buildSizedString(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }

func TestCheck(t *testing.T) {
	t.Run("accepts_storable_json", func(t *testing.T) {
		for _, text := range []string{
			"", "null", `{"a":[true,false,-1.5e400]}`, `"\ud83d\ude00"`, `"\\u0000"`, `"\"1e999"`, `"` +
				buildNestedArray(99) + `"`,
			buildNestedArray(details.MaxDepth), "[" + strings.Repeat("[],", 99) + "0]",
			buildSizedString(details.MaxBytes),
		} {
			require.NoError(t, details.Check([]byte(text)), "%.40s", text)
		}
	})

	t.Run("reports_reason_for_unstorable_json", func(t *testing.T) {
		for expected, texts := range map[string][]string{
			"not valid JSON": {"{", "NaN", "\"\xff\"", "\"\x00\"", "1 2"},
			"surrogate pair": {`"\u0000"`, `{"\u0000":1}`, `"\ud83d"`, `"\ude00\ud83d"`, `"\ud83d\u0041"`},
			"a number of":    {"1e401", "1E-401", "[1e99999999999999999999]", strings.Repeat("9", 401)},
			"nested":         {buildNestedArray(details.MaxDepth + 1)},
			"larger than":    {buildSizedString(details.MaxBytes + 1)},
		} {
			for _, text := range texts {
				require.ErrorContains(t, details.Check([]byte(text)), expected, "%.40s", text)
			}
		}
	})
}

func TestAppendNormalized(t *testing.T) {
	t.Run("removes_only_trailing_fractional_zeros", func(t *testing.T) {
		for jsonb, expected := range map[string]string{
			`{"a": 100.00, "b": [-0.50, 100, 0.0, 10.01]}`: `{"a": 100, "b": [-0.5, 100, 0, 10.01]}`,
			`{"1.0": "\"2.50"}`:                            `{"1.0": "\"2.50"}`,
			"":                                             "",
		} {
			require.Equal(t, "kept"+expected, string(details.AppendNormalized([]byte("kept"), []byte(jsonb))))
		}
	})
}

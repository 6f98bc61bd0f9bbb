package importer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
)

const closingOnlyMT940 = ":20:X\n:25:A\n:28C:7\n:61:260115C2,50NTRF\n:61:260115D9,NTRF\n:62F:C260115EUR12,50\n"

// readWithDeriveOpening returns the statements of a file and its warnings, with or without --derive-opening.
func readWithDeriveOpening(
	t *testing.T,
	text string,
	derive bool,
) (statements []importertest.EmittedStatement, warnings string) {
	t.Helper()
	statements, summary, err := importertest.Read(text, importer.Options{DeriveOpening: derive})
	require.NoError(t, err)
	return statements, strings.Join(summary.Warnings, "\n")
}

func TestDeriveOpening(t *testing.T) {
	t.Run("requires_option_and_preserves_id", func(t *testing.T) {
		for text, expected := range map[string]string{
			closingOnlyMT940: "EUR 19 + 2.5 - 9 = 12.5",
			importertest.ReplacePairs(t, importertest.LoadFile(t, camtFile), "PRCD",
				"OPAV"): "BHD -10.5 + 100.125 - 2 = 87.625",
		} {
			invalid, warnings := readWithDeriveOpening(t, text, false)
			require.Equal(t, "has no opening balance", invalid[0].Invalid)
			require.False(t, invalid[0].Opening.IsSet())
			require.Contains(t, warnings, "import the file with --derive-opening")

			derived, warnings := readWithDeriveOpening(t, text, true)
			require.Empty(t, derived[0].Invalid)
			require.NoError(t, derived[0].Check())
			require.Equal(t, expected, derived[0].FormatAmounts())
			require.Equal(t, invalid[0].ID, derived[0].ID)
			require.Contains(t, string(derived[0].Details), `"opening_derived":true`)
			require.Contains(t, warnings, "always adds up")
		}
	})

	t.Run("assigns_distinct_ids_to_unnumbered_statements", func(t *testing.T) {
		first := importertest.ReplacePairs(t, closingOnlyMT940, ":28C:7\n", "")
		statements, _ := readWithDeriveOpening(t, first+importertest.ReplacePairs(t, first, "EUR12,50", "EUR6,"), true)
		require.Equal(
			t,
			[]string{"A:EUR::2026-01-15:@19", "A:EUR::2026-01-15:@12.5"},
			[]string{statements[0].ID, statements[1].ID},
		)
	})

	t.Run("ignores_statement_with_opening_balance", func(t *testing.T) {
		for _, text := range []string{
			importertest.LoadFile(t, camtFile), importertest.LoadFile(t, mt940File),
			importertest.ReplacePairs(t, smallMT940, "EUR10", "EUR11"),
		} {
			statements, warnings := readWithDeriveOpening(t, text, true)
			require.Equal(t, importertest.MustRead(t, text), statements)
			require.Empty(t, warnings)
		}
		_, warnings := readWithDeriveOpening(t, importertest.LoadFile(t, poolCSV), true)
		require.Contains(t, warnings, "only to bank statements")
	})

	t.Run("keeps_malformed_mt940_statement_invalid", func(t *testing.T) {
		edited := func(pairs ...string) string { return importertest.ReplacePairs(t, closingOnlyMT940, pairs...) }
		for name, c := range map[string]struct{ text, warning string }{
			"second page only":          {edited(":28C:7", ":28C:7/2"), "may be missing"},
			"first page only":           {edited(":62F:", ":62M:"), "may be missing"},
			"pages that are not joined": {edited(":62F:", ":62M:") + closingOnlyMT940, "may be missing"},
			"an unreadable opening":     {edited(":28C:7\n", ":28C:7\n:60F:x\n"), "^$"},
			"an unreadable entry":       {edited("260115D9,", "x"), "^$"},
		} {
			statements, warnings := readWithDeriveOpening(t, c.text, true)
			require.Equal(t, importertest.MustRead(t, c.text), statements, name)
			require.NotEmpty(t, statements[len(statements)-1].Invalid, name)
			require.Regexp(t, c.warning, warnings, name)
		}
	})
}

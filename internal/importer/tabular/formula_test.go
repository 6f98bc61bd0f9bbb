package tabular_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
)

// readWarnings returns the warnings from reading file, and fails the test if file is rejected.
func readWarnings(t *testing.T, file string, columns ...string) []string {
	t.Helper()
	_, summary, err := importertest.Read(file, importer.Options{Columns: columns})
	require.NoError(t, err)
	return summary.Warnings
}

func TestFormulas(t *testing.T) {
	t.Run("unwraps_literals_in_every_column", func(t *testing.T) {
		const canonical = "id,business_date,account,currency,region,opening,credits,debits,details,branch\n" +
			"0071,2026-01-15,00990,CHF,01,-7.50,2,0,late,004\n"
		for _, literal := range []string{`="$0"`, `"=""$0"""`, ` ="$0" `, `" =""$0"" "`} {
			variant := regexp.MustCompile(`[^,\n]+`).ReplaceAllString(canonical, literal)
			require.Equal(t, importertest.MustRead(t, canonical), importertest.MustRead(t, variant), literal)
		}
	})

	t.Run("preserves_literal_content", func(t *testing.T) {
		for cell, expected := range map[string]string{
			`="a,b"`: `a,b`, `="a"",""b"`: `a","b`, `"=""a"""",b"""`: `a",b`, `=" a "`: ` a `, `="=A1"`: `=A1`,
			`="=""a"""`: `="a"`, `'="a"`: `="a"`, `"'=""a"""`: `="a"`, `'=A1`: `=A1`, `a="b"`: `a="b"`,
		} {
			require.Equal(t, expected, importertest.MustRead(t, "id,business_date\n"+cell+",2026-01-15")[0].ID, cell)
			require.Equal(t, expected, importertest.MustRead(t, "business_date,id\n2026-01-15,"+cell)[0].ID, cell)
		}
	})

	t.Run("rejects_literal_row_before_header", func(t *testing.T) {
		require.Contains(
			t,
			importertest.RequireReadError(t, `="a",="2026-01-15",="7",="2",="0"`+"\nid,business_date\n"),
			"line 1: this looks like a statement",
		)
	})

	t.Run("rejects_formula_in_identifier", func(t *testing.T) {
		for _, formula := range []string{`=A1`, `=0071`, `="00"&"71"`, `"=TEXT(71,""0000"")"`, `="0071`} {
			for column, row := range map[string]string{"id": "#,b,c", "account": "a,#,c", "region": "a,b,#"} {
				file := "business_date,id,account,region\n2026-01-15," + strings.Replace(row, "#", formula, 1)
				require.Regexp(t, "line 2, column "+column+": .* is a formula", importertest.RequireReadError(t, file))
			}
		}
	})

	t.Run("stores_formula_in_extra_column_as_text", func(t *testing.T) {
		require.Equal(t,
			[]string{`{"x":"=\"a","y":"b\"c"}`, `{"x":"=\"a","y":"=B2"}`, `{"x":"b\""}`},
			readDetails(t, "id,business_date,x,y\n"+`a,2026-01-15,="a,b"c`+"\n"+`b,2026-01-15,="a,=B2`+"\n"+
				`c,2026-01-15,b",`))
	})

	t.Run("warns_once_of_escaped_identifier", func(t *testing.T) {
		const cells = "CHF;70;9;2;77"
		for id, file := range map[string]string{
			`="0071"`: importertest.ReplacePairs(t, buildCSVAndJSON(amountColumns, cells)[1], `"a"`, `"=\"0071\""`),
			`'0071`:   importertest.ReplacePairs(t, buildCSVAndJSON(amountColumns, cells)[0], "\na;", "\n'0071;"),
		} {
			require.Equal(t, id, importertest.MustRead(t, file)[0].ID)
			warnings := readWarnings(t, file+file)
			require.Len(t, warnings, 1)
			require.Contains(t, warnings[0], "written for a spreadsheet")
		}
	})
}

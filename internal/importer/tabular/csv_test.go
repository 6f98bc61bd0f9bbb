package tabular_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
	"github.com/daybook/daybook/statement"
)

const poolCSV = "../../../examples/pool.csv"

func TestCSV(t *testing.T) {
	t.Run("parses_layout_variants_identically", func(t *testing.T) {
		canonical := importertest.LoadFile(t, poolCSV)
		header, rows, _ := strings.Cut(canonical, "\n")
		for name, variant := range map[string]string{
			"tabs":           importertest.ReplacePairs(t, canonical, ",", "\t"),
			"decimal commas": importertest.ReplacePairs(t, canonical, ",", ";", ".", ","),
			"sep line":       "sep=;\n" + importertest.ReplacePairs(t, canonical, ",", ";"),
			"spaces":         importertest.ReplacePairs(t, canonical, ",", " , "),
			"quotes":         regexp.MustCompile(`[^,\n]+`).ReplaceAllString(canonical, `"$0"`),
			"header as words": importertest.ReplacePairs(t, canonical,
				"id,business_date", "Statement ID ,Business Date", "closing", "Closing Balance"),
			"order":                   regexp.MustCompile(`(?m)^([^,]*),(.*)$`).ReplaceAllString(canonical, "$2,$1"),
			"title":                   "Daily pool, all regions\nAccount,all\n\n" + canonical,
			"rows of only separators": canonical + ",,,,,,,,\n,,\n",
			"trailing separator":      importertest.ReplacePairs(t, canonical, "\n", ",\n"),
			"repeated header":         header + "\n\ufeff" + header + "\n" + rows,
			"lower-case currency":     importertest.ReplacePairs(t, canonical, "EUR", "eur"),
		} {
			t.Run(name, func(t *testing.T) {
				require.Equal(t, importertest.MustRead(t, canonical), importertest.MustRead(t, variant))
			})
		}
	})

	t.Run("reports_line_column_and_reason", func(t *testing.T) {
		for file, expected := range map[string]string{
			buildDatesCSV("03/04/2026"): "it is 2026-04-03 with --date-order dmy, " +
				"and 2026-03-04 with --date-order mdy",
			buildDatesCSV("13/04/2026", "04/13/2026"): `line 3, column business_date: ` +
				`"04/13/2026" needs --date-order mdy`,
			buildDatesCSV("15/01/26"):                    "year may come first or last",
			buildDatesCSV("2026-02-30"):                  "is not a date",
			buildDatesCSV("46037"):                       "day number",
			buildDatesCSV("2026-01-15T23:30:00-05:00"):   "another day in UTC",
			buildDatesCSV("2026-01-15", ""):              "line 3, column business_date: the date is empty",
			buildDatesCSV("2026-01-15;1"):                "line 2: the number of cells is 3 in this row but 2",
			buildDatesCSV(`"2026-01-15`, "2026-01-15"):   "line 2, column 2: ",
			"id,business_date\n\"a\nb\",2026-01-15\nc":   "line 4: the number of cells",
			"id,business_date\n,2026-01-15":              "line 2, column id: the ID is empty",
			"id,business_date\n1.23457E+11,2026-01-15":   "a spreadsheet has shortened",
			"id,business_date,details\na,2026-01-15,{1}": "line 2, column details: ",
			"a1,2026-01-15\nid,business_date\n":          "line 1: this looks like a statement",
			"Ref,business_date\n":                        "--column id=HEADER",
			"id,account\n":                               "--date YYYY-MM-DD",
			"id,business_date,ID\n":                      `both "id" and "ID" map to id`,
			"id,business_date,note,note\n":               `"note" appears twice`,
		} {
			require.Contains(t, importertest.RequireReadError(t, file), expected)
		}
	})

	t.Run("reports_first_20_errors", func(t *testing.T) {
		file := buildOpeningsCSV(",", "EUR", slices.Repeat([]string{"x"}, 99)...)
		lines := strings.Split(importertest.RequireReadError(t, file), "\n")
		require.Len(t, lines, 21)
		require.Equal(t, `pool line 21, column opening: "x" is not an amount`, lines[19])
	})

	t.Run("applies_column_mappings_and_defaults", func(t *testing.T) {
		date, err := statement.ParseDate("2026-01-15")
		require.NoError(t, err)
		opts := importer.Options{Columns: []string{"id=ref"}, Date: date, Region: "eu"}
		statements, summary, err := importertest.Read("Ref;ID;Opening\nS1;77;1,50\n", opts)
		require.NoError(t, err)
		require.Equal(t, []importertest.EmittedStatement{
			{
				ID:      "S1",
				Date:    date,
				Region:  "eu",
				Opening: statement.MustAmount("1.5"),
				Details: []byte(`{"ID":"77"}`),
			},
		}, statements)
		require.Subset(t, summary.Notes, []string{
			"encoding: UTF-8", "delimiter: ';'", `columns: "Ref" as id, "ID" kept in details, "Opening" as opening`,
			`decimal mark is comma, as "1,50" on line 2 shows`,
		})
	})

	t.Run("merges_details_and_unknown_columns", func(t *testing.T) {
		for cells, expected := range map[string]string{
			`;`:                  ``,
			`{"n":1.10};`:        `{"n":1.10}`,
			`see below;`:         `"see below"`,
			`{"n":1.10};late`:    `{"n":1.10,"note":"late"}`,
			`{"note":1};late`:    `{"details":{"note":1},"note":"late"}`,
			";\"a\r\n:20:\"\"\"": `{"note":"a\r\n:20:\""}`,
		} {
			statements := importertest.MustRead(t, "id;business_date;details;note\na;2026-01-15;"+cells)
			require.Equal(t, expected, string(statements[0].Details))
		}
	})

	t.Run("emits_invalid_statement_unchanged", func(t *testing.T) {
		statements := importertest.MustRead(
			t,
			"id,business_date,currency,opening,credits,debits,closing\na,2026-01-15,XQQ,1,-2,3,4",
		)
		require.Equal(t, "XQQ 1 + -2 - 3 = 4", statements[0].FormatAmounts())
		require.Empty(t, statements[0].Invalid)
	})
}

// buildOpeningsCSV returns a CSV file with one row for each opening balance in cells.
func buildOpeningsCSV(delimiter, currency string, cells ...string) string {
	var file strings.Builder
	file.WriteString(strings.ReplaceAll("id,business_date,currency,opening\n", ",", delimiter))
	for _, cell := range cells {
		file.WriteString(strings.Join([]string{"a", "2026-01-15", currency, `"` + cell + "\"\n"}, delimiter))
	}
	return file.String()
}

func TestCSVAmounts(t *testing.T) {
	t.Run("parses_locale_formats_exactly", func(t *testing.T) {
		for text, expected := range map[string]string{
			"1,234.50": "1234.5", "1.234,50": "1234.5", "1 234,5": "1234.5", "1\u00a0234": "1234", "1'234.50": "1234.5",
			"1,234,567": "1234567", "1.234.567": "1234567", "12,34,567.00": "1234567",
			"0,125": "0.125", "1234,567": "1234.567",
			"(1,234.50)": "-1234.5", "12.50-": "-12.5", "−3": "-3", "+3": "3", ".5": "0.5", "1.23450E+03": "1234.5",
			"99999999999999999999.99": "99999999999999999999.99", "": "",
		} {
			require.Equal(
				t,
				expected,
				importertest.MustRead(t, buildOpeningsCSV(";", "EUR", text))[0].Opening.String(),
				text,
			)
		}
	})

	t.Run("accepts_matching_currency_symbol", func(t *testing.T) {
		for currency, texts := range map[string][]string{
			"EUR": {
				"-1.000,50 €", "-€1,000.50", "€ -1.000,50", "(€1,000.50)", "€ (1,000.50)",
				"1.000,50- €", "1.000,50\u00a0€-", "EUR -1000.5", "-1000,5 eur",
			},
			"USD": {"-$1,000.50", "($1,000.50)", "-US$ 1,000.50", "-$1,000.50 USD"},
			"INR": {"-Rs.1,000.50", "₹-1,000.50"},
			"SGD": {"-S$1,000.50", "-$1,000.50"},
			"dkk": {"kr. -1.000,50", "-1.000,50 kr."},
			"PLN": {"-1 000,50 zł"},
		} {
			for _, text := range texts {
				require.Equal(
					t,
					"-1000.5",
					importertest.MustRead(t, buildOpeningsCSV(";", currency, text))[0].Opening.String(),
					text,
				)
			}
		}
		for text, currency := range map[string]string{
			"$5": "EUR", "5 USD": "EUR", "US$5": "SGD", "€5": "", "5k": "SEK",
		} {
			message := importertest.RequireReadError(t, buildOpeningsCSV(";", currency, text))
			require.Contains(t, message, "not a symbol of the row's currency", text)
		}
		require.Equal(t, "50", importertest.MustRead(t, buildOpeningsCSV(";", "PKR", "Rs.50"))[0].Opening.String())
		require.Equal(t, "0.5", importertest.MustRead(t, buildOpeningsCSV(";", "USD", "$.50"))[0].Opening.String())
		for _, text := range []string{"CHF 1200.-", "1200,- Fr.", "1200.-"} {
			require.Contains(
				t,
				importertest.RequireReadError(t, buildOpeningsCSV(";", "CHF", text)),
				"may be a minus, or stand for no cents",
			)
		}
		for _, text := range []string{"-", "€ -", "–"} {
			require.Contains(
				t,
				importertest.RequireReadError(t, buildOpeningsCSV(";", "EUR", text)),
				"write 0, or leave the cell empty",
			)
		}
	})

	t.Run("rejects_malformed_amount", func(t *testing.T) {
		for _, text := range []string{
			"12,3.4", "1,23,4", "1.2.3", "12 34", "NaN", "Infinity", "-", ".", "(-5)", "--5", "$5", "5 C",
			"1.23457E+11", "1e999999999", "1e-999999999", "123456789012345678901",
		} {
			require.Contains(
				t,
				importertest.RequireReadError(t, buildOpeningsCSV(";", "EUR", text)),
				"pool line 2, column opening: ",
				text,
			)
		}
	})

	t.Run("resolves_decimal_mark_from_file_or_flag", func(t *testing.T) {
		for _, c := range []struct{ file, flag, expected string }{
			{buildOpeningsCSV(",", "KWD", "1.234"), "", "1.234"},
			{buildOpeningsCSV(",", "EUR", "100.000", "0.000"), "", "100"},
			{buildOpeningsCSV(",", "EUR", "-3.000"), "comma", "-3000"},
			{buildOpeningsCSV(",", "XAU", "1.234"), "", "1.234"},
			{buildOpeningsCSV(";", "KWD", "1.234"), "", "1.234"},
			{buildOpeningsCSV(";", "JPY", "1.234", "1.234.567"), "", "1234"},
			{buildOpeningsCSV(",", "EUR", "1.234", "5", "0,50"), "", "1234"},
			{buildOpeningsCSV(",", "KWD", "1,234", "0.500"), "", "1234"},
			{buildOpeningsCSV(";", "KWD", "1,234", "0,500"), "", "1.234"},
			{buildOpeningsCSV(";", "KWD", "1,234"), "comma", "1.234"},
			{buildOpeningsCSV(";", "KWD", "1,234"), "point", "1234"},
		} {
			first := importertest.MustReadWith(t, c.file, importer.Options{Decimal: c.flag})[0]
			require.Equal(t, c.expected, first.Opening.String(), c.file)
		}
	})

	t.Run("rejects_ambiguous_or_mixed_decimal_mark", func(t *testing.T) {
		long := buildOpeningsCSV(",", "KWD", strings.Fields(strings.Repeat("1.234 ", 30_000))...)
		require.Len(t, importertest.MustRead(t, long), 30_000)
		for file, expected := range map[string]string{
			buildOpeningsCSV(",", "EUR", "1,234"): `"1,234" is ambiguous: it is 1234 with --decimal point, ` +
				`and 1.234 with --decimal comma`,
			buildOpeningsCSV(",", "EUR", "-3.000"): `"-3.000" is ambiguous: it is -3 with --decimal point, ` +
				`and -3000 with --decimal comma`,
			`{"id":"a","business_date":"2026-01-15","currency":"EUR","opening":"3.000"}`: `"3.000" is ambiguous`,
			buildOpeningsCSV(";", "JPY", "1.000"):                                        `"1.000" is ambiguous`,
			buildOpeningsCSV(";", "EUR", "1.50", "1,50"): `line 3, column opening: "1,50" needs --decimal comma, ` +
				`but the decimal mark is point, as "1.50" on line 2 shows`,
			long + `a,2026-01-15,KWD,"1,234"`:     `line 30002, column opening: "1,234" is ambiguous`,
			long + `a,2026-01-15,KWD,"1.234,500"`: `line 30002, column opening: "1.234,500" needs --decimal comma`,
		} {
			require.Contains(t, importertest.RequireReadError(t, file), expected)
		}
	})
}

func buildDatesCSV(cells ...string) string {
	return "id;business_date\na;" + strings.Join(cells, "\nb;")
}

func TestCSVDates(t *testing.T) {
	t.Run("parses_common_formats", func(t *testing.T) {
		for _, text := range []string{
			"2026/01/15", "2026-1-15", "20260115", "15/01/2026", "1/15/2026", "15.01.2026", "1/15/26",
			"15 Jan 2026", "15-JAN-26", "January 15th, 2026",
			"2026-01-15 00:00:00", "2026-01-15T23:30:00Z", "2026-01-15T00:00:00+09:00", "1/15/2026 12:00:00 AM",
		} {
			require.Equal(t, "2026-01-15", importertest.MustRead(t, buildDatesCSV(text))[0].Date.String(), text)
		}
	})

	t.Run("resolves_order_from_file_or_flag", func(t *testing.T) {
		for _, c := range []struct{ file, flag, expected string }{
			{buildDatesCSV("03/04/2026", "13/04/2026"), "", "2026-04-03"},
			{buildDatesCSV("03/04/2026", "2026-01-01", "04/13/2026"), "", "2026-03-04"},
			{buildDatesCSV("03.04.2026"), "", "2026-04-03"},
			{buildDatesCSV("04/04/2026"), "", "2026-04-04"},
			{buildDatesCSV("03/04/2026"), "mdy", "2026-03-04"},
			{buildDatesCSV("03/04/26"), "dmy", "2026-04-03"},
		} {
			first := importertest.MustReadWith(t, c.file, importer.Options{DateOrder: c.flag})[0]
			require.Equal(t, "a "+c.expected, first.ID+" "+first.Date.String(), c.file)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	const rows = 100_000
	for _, format := range []struct{ name, header, row string }{
		{"csv", "id,business_date,account,currency,region,opening,credits,debits,closing\n",
			"ST-%09d,2026-01-15,DE89370400440532013000,EUR,eu,12500.00,3420.75,1899.20,14021.55\n"},
		{"jsonl", "", `{"id":"ST-%09d","business_date":"2026-01-15","account":"DE89370400440532013000",` +
			`"currency":"EUR","region":"eu","opening":12500.00,` +
			`"credits":3420.75,"debits":1899.20,"closing":14021.55}` + "\n"},
	} {
		file := []byte(format.header)
		for i := range rows {
			file = fmt.Appendf(file, format.row, i)
		}
		text := string(file)
		b.Run(format.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, err := importer.Read(
					"pool",
					strings.NewReader(text),
					importer.Options{},
					importertest.DiscardStatement,
				)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}

func FuzzCSV(f *testing.F) {
	importertest.Fuzz(f, importertest.LoadFile(f, poolCSV),
		"Title\r\nID;Business Date;Opening;details;note\r\n"+
			"'=a;03/04/2026;(1.234,5);\"{\"\"a\"\":1}\";\xe9\r\nb;13 Apr 26;1,5E+1;;")
}

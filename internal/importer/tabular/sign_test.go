package tabular_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
	"github.com/daybook/daybook/internal/importer/parse"
)

// buildCSVAndJSON returns one statement as CSV and as JSON. names and cells are separated by semicolons, and are added
// to an ID, a date and an account.
func buildCSVAndJSON(names, cells string) []string {
	names, cells = "id;business_date;account;"+names, "a;2026-01-15;b;"+cells
	var members []string
	for i, name := range strings.Split(names, ";") {
		members = append(
			members,
			string(parse.QuoteJSON(name))+":"+string(parse.QuoteJSON(strings.Split(cells, ";")[i])),
		)
	}
	return []string{names + "\n" + cells + "\n", "{" + strings.Join(members, ",") + "}\n"}
}

// requireParsed checks a statement's amounts and details in both formats of [buildCSVAndJSON]. columns are values of
// --column.
func requireParsed(t *testing.T, names, cells, expected string, columns ...string) {
	t.Helper()
	for _, file := range buildCSVAndJSON(names, cells) {
		statements, _, err := importertest.Read(file, importer.Options{Columns: columns})
		require.NoError(t, err, file)
		require.Equal(
			t,
			expected,
			strings.TrimSpace(statements[0].FormatAmounts()+" "+string(statements[0].Details)),
			file,
		)
	}
}

// requireRejected checks that both formats of [buildCSVAndJSON] fail with an error that contains expected.
func requireRejected(t *testing.T, names, cells, expected string, columns ...string) {
	t.Helper()
	for _, file := range buildCSVAndJSON(names, cells) {
		_, _, err := importertest.Read(file, importer.Options{Columns: columns})
		require.ErrorContains(t, err, expected, file)
	}
}

const (
	amountColumns    = "currency;opening;credits;debits;closing"
	expectedNegative = "CHF -70 + 9 - 2 = -63"
	expectedPositive = "CHF 70 + 9 - 2 = 77"
)

func TestSignColumn(t *testing.T) {
	t.Run("applies_sign_and_is_excluded_from_details", func(t *testing.T) {
		for _, name := range []string{
			"# D/C", "# Balance Dr/Cr", "#_sign", "#CdtDbtInd", "# S/H", "#SIGN", "#balancedc", "# (Debit/Credit)",
			"D/C (#)", "Sign of # balance", "# +/-", "# Bal. Cr/Dr Indicator", "#_debit_or_credit", "# DC",
		} {
			names := amountColumns + ";" + strings.Replace(
				name,
				"#",
				"Opening",
				1,
			) + ";" + strings.Replace(
				name,
				"#",
				"CLOSING",
				1,
			)
			requireParsed(t, names, "CHF;70;9;2;63;D;D", expectedNegative)
		}
		for debit, credit := range map[string]string{
			"d": "c", "Dr": "Cr", "DR.": "CR.", "DBIT": "CRDT", "Debit": " Credit ", "-": "+", "S": "H",
		} {
			requireParsed(
				t,
				amountColumns+";Opening D/C;Closing D/C",
				"CHF;3;9;2;4;"+debit+";"+credit,
				"CHF -3 + 9 - 2 = 4",
			)
		}
	})

	t.Run("applies_to_named_column", func(t *testing.T) {
		const names = "currency;Start Balance;Start S/H;credits;debits;closing"
		requireParsed(t, names, "CHF;70;S;9;2;-63", expectedNegative, "opening=Start Balance")
		requireParsed(t, "Start;Opening;Opening D/C", "70;5;D", `70 +  -  =  {"Opening":"5","Opening D/C":"D"}`,
			"opening=Start")
		requireParsed(t, amountColumns+";Available;Available D/C", "CHF;70;9;2;77;5;D",
			expectedPositive+` {"Available":"5","Available D/C":"D"}`)
		requireParsed(
			t,
			"currency;opening;credits;debits;Closing D/C",
			"CHF;70;9;2;C",
			`CHF 70 + 9 - 2 =  {"Closing D/C":"C"}`,
		)
	})

	t.Run("requires_mapping_for_ambiguous_name", func(t *testing.T) {
		for _, name := range []string{
			"D/C", "Sign", "Dr/Cr", "CdtDbtInd", "Debit/Credit", "Debits/Credits", "+/-", "Balance D/C", "D/C 2",
			"OB Dr/Cr", "dc_indicator", "amount_sign",
		} {
			names, cells := amountColumns+";"+name, "CHF;70;9;2;-63;D"
			requireRejected(t, names, cells, `the column "`+name+`" seems to hold debit and credit marks`)
			requireParsed(t, names, cells, expectedNegative, "opening_sign="+name)
			requireParsed(t, names, cells, `CHF 70 + 9 - 2 = -63 {"`+name+`":"D"}`, "keep="+name)
		}
		requireParsed(
			t,
			amountColumns+";D/C;Opening S/H",
			"CHF;70;9;2;-63;D;H",
			expectedNegative+` {"Opening S/H":"H"}`,
			"opening_sign=D/C",
		)
		requireRejected(t, amountColumns+";D/C;D/C", "CHF;70;9;2;63;D;D", `rename it to "Opening D/C"`)
		requireRejected(t, amountColumns+";D/C;Sign", "CHF;70;9;2;63;D;D", `the column "Sign"`, "opening_sign=D/C")
		requireRejected(t, amountColumns+";Opening D/C;opening_sign", "CHF;70;9;2;63;D;D", "map to opening_sign")
		requireRejected(t, "opening;D/C", "70;D", "is the sign of closing, but there is no such", "closing_sign=D/C")
	})

	t.Run("rejects_ambiguous_value", func(t *testing.T) {
		for cells, expected := range map[string]string{
			"-70;D": "either direction", "-70;C": "either direction", "(70);-": "either direction",
			"+70;D": "either direction", "70;": `"Opening D/C" is empty`, "70;X": `holds "X"`, ";70": `holds "70"`,
			"70 Cr;D": "contradicts the amount's Dr or Cr",
		} {
			requireRejected(t, "opening;Opening D/C", cells, expected)
		}
		for cells, expected := range map[string]string{
			"0;": "0", "0.00;D": "0", ";": "", ";C": "", "7 Dr;": "-7", "7 Dr;D": "-7",
		} {
			requireParsed(t, "opening;Opening D/C", cells, strings.TrimSpace(expected+" +  -  ="))
		}
	})
}

func TestDebitCreditMarks(t *testing.T) {
	t.Run("rejects_opposite_mark_on_totals", func(t *testing.T) {
		const names = amountColumns + ";Credits D/C;Debits D/C"
		requireParsed(t, amountColumns, "CHF;70;9.00 Cr;2.00 Dr;77", expectedPositive)
		requireParsed(t, names, "CHF;70;9;2;77;C;D", expectedPositive)
		requireRejected(t, amountColumns, "CHF;70;9 Dr;2;77", `column credits: "9" is marked as a debit`)
		requireRejected(t, amountColumns, "CHF;70;9;2 Cr;77", `column debits: "2" is marked as a credit`)
		requireRejected(t, amountColumns, "CHF;70;9;-2 Dr;77", "either direction")
		requireRejected(t, names, "CHF;70;9;2;77;D;D", "is marked as a debit")
		requireRejected(t, names, "CHF;70;9;2;77;C;-", "direction or its own sign")
	})

	t.Run("sets_balance_sign", func(t *testing.T) {
		for _, template := range []string{
			"7,300.50 #", "7,300.50#", "7,300.50 #.", "# 7,300.50", "#7,300.50", "#.7,300.50", "#. ₹ 7,300.50",
			"₹7,300.50 #", "7,300.50 ₹ #", "7,300.50 # INR", "INR # 7,300.50", "Rs. 7,300.50 (#)", "7.300,50\u00a0#",
		} {
			for mark, expected := range map[string]string{
				"Dr": "-7300.5", "DR": "-7300.5", "cr": "7300.5", "Cr": "7300.5",
			} {
				requireParsed(
					t,
					"currency;opening",
					"INR;"+strings.Replace(template, "#", mark, 1),
					"INR "+expected+" +  -  =",
				)
			}
		}
	})

	t.Run("distinguishes_currency_from_mark", func(t *testing.T) {
		for _, cells := range []string{
			"CRC;CRC 7", "CRC;7CRC", "IDR;7 IDR", "XDR;XDR7", "SCR;7scr", "SEK;7 kr", "CRC;CR₡7",
		} {
			requireParsed(t, "currency;opening", cells, cells[:3]+" 7 +  -  =")
		}
		requireParsed(t, "currency;opening", "CRC;CRC 7 Dr", "CRC -7 +  -  =")
		for _, cells := range []string{"EUR;7 IDR", "EUR;CRC 7", "GRD;7 Dr", "AMD;7 dr.", "EUR;$7 Dr", "INR;7 crore"} {
			requireRejected(t, "currency;opening", cells, "not a symbol of the row's currency")
		}
	})

	t.Run("rejects_ambiguous_mark", func(t *testing.T) {
		for _, text := range []string{
			"-7 Dr", "-7 Cr", "(7) Dr", "Dr -7", "7- Cr", "Dr 7 Cr", "7 Dr Dr", "7 Dr 000", "Dr",
		} {
			requireRejected(t, "currency;opening", "EUR;"+text, "column opening: ")
		}
	})

	t.Run("rejects_mix_of_unmarked_and_cr_balances", func(t *testing.T) {
		require.Contains(
			t,
			importertest.RequireReadError(t, buildOpeningsCSV(";", "EUR", "7 Cr", "8")),
			"line 3, which has no mark",
		)
		require.Contains(
			t,
			importertest.RequireReadError(t, buildOpeningsCSV(";", "EUR", "8", "7 Cr")),
			"line 2, which has no mark",
		)
		require.Len(t, importertest.MustRead(t, buildOpeningsCSV(";", "EUR", "7 Dr", "8")), 2)
		require.Len(t, importertest.MustRead(t, buildOpeningsCSV(";", "EUR", "7 Cr", "0", "8 Dr")), 3)
	})

	t.Run("warns_when_cr_may_mean_crore", func(t *testing.T) {
		warnings := func(currency string, cells ...string) string {
			return strings.Join(readWarnings(t, buildOpeningsCSV(";", currency, cells...)), "\n")
		}
		require.Contains(t, warnings("INR", "1.5 Cr"), "crore")
		require.NotContains(t, warnings("INR", "1.5 Cr", "2 Dr"), "crore")
		require.NotContains(t, warnings("GBP", "1.5 Cr"), "crore")
	})

	t.Run("preserves_sign_of_buffered_row", func(t *testing.T) {
		all := importertest.MustRead(t, `{"id":"a","business_date":"2026-01-15","opening":"7,300","opening_sign":"D"}
		{"id":"b","business_date":"2026-01-15","opening":"7,300 Dr"}
		{"id":"c","business_date":"2026-01-15","opening":"1.50 Dr"}`)
		require.Equal(t, "-7300 -7300", all[0].Opening.String()+" "+all[1].Opening.String())
	})
}

package tabular_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/importer/importertest"
)

// formatAmountNames returns the four amount column names, each substituted for the # in template.
func formatAmountNames(template string) string {
	var names []string
	for _, amount := range []string{"Opening Balance", "credits", "DEBITS", "Closing"} {
		names = append(names, strings.Replace(template, "#", amount, 1))
	}
	return strings.Join(names, ";")
}

func TestColumnUnits(t *testing.T) {
	t.Run("accepts_currency_matching_row", func(t *testing.T) {
		for _, template := range []string{
			"# (EUR)", "# [EUR]", "# in EUR", "#_eur", "#EUR", "# (€)", "# €", "EUR #", "# (in €)", "#, EUR",
			"# (EUR €)",
		} {
			requireParsed(t, "currency;"+formatAmountNames(template), "eur;70;9;2;1", "EUR 70 + 9 - 2 = 1")
			requireRejected(
				t,
				"currency;"+formatAmountNames(template),
				"CHF;70;9;2;1",
				`but the row's currency is "CHF"`,
			)
		}
		for code, template := range map[string]string{
			"SEK": "# (kr)", "USD": "# US$", "ALL": "# (ALL)", "DEM": "# in DEM",
		} {
			requireParsed(t, "currency;"+formatAmountNames(template), code+";70;9;2;77", code+" 70 + 9 - 2 = 77")
		}
		requireParsed(
			t,
			"currency;"+formatAmountNames("# (CHF)")+";Opening D/C;Closing (CHF) D/C",
			"CHF;70;9;2;63;D;D",
			expectedNegative,
		)
	})

	t.Run("validates_unit_of_mapped_column", func(t *testing.T) {
		requireParsed(t, "currency;Saldo (EUR)", "EUR;7", "EUR 7 +  -  =", "opening=Saldo (EUR)")
		requireParsed(t, "Saldo (EUR)", "7", "7 +  -  =", "opening=Saldo (EUR)")
		requireRejected(t, "currency;Saldo (EUR)", "CHF;7", "is in EUR", "opening=Saldo (EUR)")
		for _, name := range []string{"BANK BALANCE", "sum_of_all", "M_SALDO", "Konto 1000", "Start Amt"} {
			requireParsed(t, "currency;"+name, "CHF;7", "CHF 7 +  -  =", "opening="+name)
		}
	})

	t.Run("rejects_scaled_amount", func(t *testing.T) {
		for _, unit := range []string{
			" (EUR '000)", " (in thousands)", " (cents)", " kEUR", "_minor", " (TEUR)", " (€m)", " k€", " (000s)",
			" x1000",
			" EURm", " (GBp)", "InCents", " in Mio. EUR", "_minor_units", "_keur", " (EUR x 1,000)", " (EUR 1000)",
			" 1000 EUR", " (1,000)", " (₹ Cr)",
		} {
			name := "Closing" + unit
			requireRejected(t, "currency;"+name, "EUR;7", "scaled unit")
			requireRejected(t, "currency;Saldo"+unit, "EUR;7", "scaled unit", "closing=Saldo"+unit)
			requireParsed(t, "currency;"+name, "EUR;7", `EUR  +  -  =  {"`+name+`":"7"}`, "keep="+name)
		}
	})

	t.Run("stores_converted_amount_in_details", func(t *testing.T) {
		for _, name := range []string{"Closing Balance (USD)", "Closing (CHF)", "closing_minor"} {
			requireParsed(t, name+";"+amountColumns, "85;CHF;70;9;2;77", expectedPositive+` {"`+name+`":"85"}`)
		}
		const names = "currency;opening;credits;debits;Closing (CHF);Closing (USD)"
		requireRejected(t, names, "CHF;70;9;2;77;85", "map to closing")
		requireParsed(t, names, "CHF;70;9;2;77;85", expectedPositive+` {"Closing (USD)":"85"}`, "closing=Closing (CHF)")
		requireRejected(t, names, "CHF;70;9;2;77;85", `--column names "End"`, "closing=End")
	})

	t.Run("defaults_currency_from_column_name", func(t *testing.T) {
		requireParsed(t, formatAmountNames("#_chf"), "70;9;2;77", expectedPositive)
		warnings := readWarnings(t, strings.Repeat(buildCSVAndJSON(formatAmountNames("#_chf"), "70;9;2;77")[0], 2))
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], "rows that have no currency are given the one in")
		requireRejected(t, "Opening (CHF);Closing (USD)", "70;77", "is in USD")
		requireRejected(t, "Opening ($)", "70", "has only a symbol")
	})
}

func TestQualifierWarnings(t *testing.T) {
	t.Run("warns_once_per_column", func(t *testing.T) {
		for _, name := range []string{
			"Closing Balance (USD)", "closing_minor", "Opening Type", "Unit", "scale", "Multiplier", "amountCurrency",
			"Ccy", "In thousands", "Available Balance", "credits_all", "Decimals", "Start sign", "debit_credit_ratio",
		} {
			for _, file := range buildCSVAndJSON(amountColumns+";"+name, "CHF;70;9;2;77;x") {
				warnings := readWarnings(t, file+file)
				require.Len(t, warnings, 1, file)
				require.Contains(t, warnings[0], `the column "`+name+`" looks as if it qualifies an amount`)
				require.Empty(t, readWarnings(t, file, "keep="+name))
			}
		}
	})

	t.Run("warns_once_of_key_in_later_object", func(t *testing.T) {
		plain := buildCSVAndJSON(amountColumns, "CHF;70;9;2;77")[1]
		scaled := buildCSVAndJSON(amountColumns+";scale", "CHF;70;9;2;77;3")[1]
		require.Len(t, readWarnings(t, plain+scaled+plain+scaled), 1)
		for i := range 200 {
			plain += strings.Replace(scaled, "scale", fmt.Sprint("scale", i), 1)
		}
		require.Len(t, readWarnings(t, plain), 50)
	})

	t.Run("ignores_unrelated_columns", func(t *testing.T) {
		for _, name := range []string{
			"note", "Closing Date", "Business Unit", "Signed by", "Sign-off", "design", "DC name", "Cost Center",
			"branch",
			"credits_count", "Creditor", "Account Name", "IBAN", "Community", "column 1000", "Term",
		} {
			for _, file := range buildCSVAndJSON(amountColumns+";"+name, "CHF;70;9;2;77;x") {
				require.Empty(t, readWarnings(t, file), name)
			}
		}
		require.Empty(t, readWarnings(t, importertest.LoadFile(t, poolCSV)))
		require.Empty(t, readWarnings(t, importertest.LoadFile(t, poolJSONL)))
	})

	t.Run("warns_of_scale_in_title", func(t *testing.T) {
		table := buildCSVAndJSON(amountColumns, "CHF;70;9;2;77")[0]
		for _, title := range []string{"All amounts in thousands\n", "Balances (CHF '000)\n"} {
			require.Contains(t, strings.Join(readWarnings(t, title+table), "\n"), "seems to give a scale")
		}
		require.Empty(t, readWarnings(t, "Daily pool, 12,000 rows, batch no. 0001\n"+table))
	})
}

package export_test

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/export"
	"github.com/daybook/daybook/internal/importer"
	"github.com/daybook/daybook/internal/importer/importertest"
	"github.com/daybook/daybook/statement"
)

func writeStatements(t *testing.T, format string, statements ...statement.Statement) *bytes.Buffer {
	t.Helper()
	var out bytes.Buffer
	w, err := export.NewWriter(&out, format)
	require.NoError(t, err)
	for i := range statements {
		require.NoError(t, w.Write(&statements[i]))
	}
	require.NoError(t, w.Flush())
	return &out
}

// generator produces random statements from the characters and amounts that are most likely to be parsed incorrectly.
type generator struct{ *rand.Rand }

func (g generator) pickOne(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) generateText() (text string) {
	for range g.IntN(5) {
		text += g.pickOne("a", "id", "é", "😀", "'", `"`, "=", "+", "-", "@", ",", ";", "|", `\`, " ",
			"\u00a0", "\u2028", "\ufeff", "\ufffd", "\t", "\r", "\n", "\x1a", "\n:20:", "{", "<", "1.23457E+11", "null")
	}
	return text
}

func (g generator) generateAmount() statement.Amount {
	if g.IntN(8) == 0 {
		return statement.Amount{}
	}
	return statement.MustAmount(g.pickOne("", "-") + g.pickOne("0", "1", "999", "12345", "99999999999999999999") +
		g.pickOne("", ".5", ".234", ".000000000000000001"))
}

func (g generator) generateStatement(t *testing.T) statement.Statement {
	t.Helper()
	first, err := statement.ParseDate("0001-01-02")
	require.NoError(t, err)
	s := statement.Statement{
		Date:     first.AddDays(g.IntN(3_000_000)),
		Account:  g.generateText(),
		Region:   g.generateText(),
		Currency: g.pickOne("EUR", "JPY", "KWD", "CLF", ""),
		Opening:  g.generateAmount(),
		Credits:  g.generateAmount(),
		Debits:   g.generateAmount(),
		Closing:  g.generateAmount(),
	}
	for _, amount := range []*statement.Amount{&s.Opening, &s.Credits, &s.Debits, &s.Closing} {
		if strings.HasSuffix(amount.String(), ".234") && s.Currency != "KWD" && s.Currency != "CLF" {
			// Daybook never records three decimals in such a currency, and the importer would reject them as ambiguous.
			*amount = amount.Add(statement.MustAmount("0.0005"))
		}
	}
	for strings.TrimSpace(s.ID) == "" {
		s.ID = g.generateText()
	}
	quoted, err := json.Marshal(g.generateText())
	require.NoError(t, err)
	object := `{"id":1.10,` + string(quoted[:len(quoted)-1]) + `x":[null]}`
	if text := g.pickOne("", "-1.50", "[]", string(quoted), object); text != "" {
		s.Details = []byte(text)
	}
	return s
}

func TestWriter(t *testing.T) {
	t.Run("round_trips_random_statements", func(t *testing.T) {
		for seed := range uint64(250) {
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			var expected []statement.Statement
			for range seed % 5 {
				expected = append(expected, g.generateStatement(t))
			}
			for _, format := range []string{"csv", "jsonl"} {
				var actual []statement.Statement
				_, err := importer.Read(
					strconv.FormatUint(seed, 10),
					writeStatements(t, format, expected...),
					importer.Options{},
					func(s *statement.Statement, _ string) error {
						actual = append(actual, *s)
						return nil
					},
				)
				require.NoError(t, err)
				require.Equal(t, expected, actual, "%s, seed %d", format, seed)
			}
		}
	})

	t.Run("round_trips_spreadsheet_literals", func(t *testing.T) {
		expected := generator{rand.New(rand.NewPCG(1, 0))}.generateStatement(t)
		for _, text := range []string{`="x"`, ` ="x"`, `'="x"`, `=""`, `="x,""y"`, `a,="x"`, `=A1`, `'007`} {
			expected.ID, expected.Account, expected.Region = text, text, text
			for _, format := range []string{"csv", "jsonl"} {
				require.Equal(
					t,
					expected,
					importertest.MustRead(t, writeStatements(t, format, expected).String())[0].Statement,
					format,
				)
			}
		}
	})

	t.Run("escapes_csv_formulas", func(t *testing.T) {
		for _, text := range []string{"=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"} {
			s := statement.Statement{ID: text, Account: text, Currency: text, Region: text}
			rows, err := csv.NewReader(writeStatements(t, "csv", s)).ReadAll()
			require.NoError(t, err)
			require.Equal(t, []string{"'" + text, "", "'" + text, "'" + text, "'" + text}, rows[1][:5])
		}
	})

	t.Run("pads_amounts_to_currency_decimals", func(t *testing.T) {
		for currency, expected := range map[string]string{"JPY": "-12", "EUR": "-12.00", "KWD": "-12.000"} {
			s := statement.Statement{Currency: currency, Opening: statement.MustAmount("-12")}
			require.Contains(t, writeStatements(t, "csv", s).String(), ","+expected+",")
			require.Contains(t, writeStatements(t, "jsonl", s).String(), `"opening":"`+expected+`"`)
		}
	})

	t.Run("rejects_unknown_format", func(t *testing.T) {
		_, err := export.NewWriter(io.Discard, "xlsx")
		require.ErrorContains(t, err, "csv or jsonl")
	})
}

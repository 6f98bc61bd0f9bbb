package statement_test

import (
	"encoding/json"
	"flag"
	"math/big"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/daybook/daybook/statement"
)

func TestMain(m *testing.M) {
	// The seed is fixed by default. The command line is parsed later, and can override it.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestAmount(t *testing.T) {
	t.Run("subtracts_and_round_trips_exactly", func(t *testing.T) {
		decimal := rapid.StringMatching(`[-+]?0{0,3}[0-9]{1,19}(\.[0-9]{1,18}0{0,30})?`)
		parseRat := func(t *rapid.T, text string) *big.Rat {
			r, ok := new(big.Rat).SetString(text)
			require.True(t, ok, text)
			return r
		}
		rapid.Check(t, func(t *rapid.T) {
			a, b := decimal.Draw(t, "a"), decimal.Draw(t, "b")
			difference := statement.MustAmount(a).Sub(statement.MustAmount(b))
			expected := new(big.Rat).Sub(parseRat(t, a), parseRat(t, b))
			require.Zero(t, expected.Cmp(parseRat(t, difference.String())))
			require.Zero(t, expected.Cmp(parseRat(t, difference.Format("EUR"))))

			var decoded statement.Amount
			encoded, err := json.Marshal(difference)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(encoded, &decoded))
			require.True(t, decoded.Equal(difference))
		})
	})

	t.Run("formats_shortest_or_padded_to_currency", func(t *testing.T) {
		require.Equal(t, "0", statement.MustAmount("-0.00").String())
		require.Equal(t, "0", statement.MustAmount("-1.5").Add(statement.MustAmount("1.5")).String())
		require.Equal(t, "100", statement.MustAmount("0100.00").String())
		require.Equal(t, "100.500", statement.MustAmount("100.5").Format("KWD"))
		require.Equal(t, "100", statement.MustAmount("100.00").Format("JPY"))
		require.Empty(t, statement.Amount{}.Add(statement.MustAmount("1")).String())
	})
}

func TestParseAmount(t *testing.T) {
	t.Run("rejects_malformed_or_out_of_range_input", func(t *testing.T) {
		for _, text := range []string{
			"", "-", ".", "1.", ".5", "1,5", " 1", "1e3", "NaN", "Infinity", "--1",
			"1" + strings.Repeat("0", 20), "0." + strings.Repeat("0", 18) + "1",
		} {
			_, err := statement.ParseAmount(text)
			require.Error(t, err, text)
		}
	})
}

func TestCheck(t *testing.T) {
	t.Run("returns_validation_error", func(t *testing.T) {
		type S = statement.Statement
		amount := statement.MustAmount
		withDetails := func(text string) func(*S) { return func(s *S) { s.Details = []byte(text) } }
		for _, c := range []struct {
			reason string
			change func(*S)
		}{
			{"", func(*S) {}},
			{"", func(s *S) { s.Closing = amount("107.5000") }},
			{"", func(s *S) { s.Currency = "HRK" }},
			{"", withDetails(`{"a": "\\u0000 \ud83d\ude00", "b": [1e30, true]}`)},
			{"incomplete: no account, debits", func(s *S) { s.Account, s.Debits = "", statement.Amount{} }},
			{`unknown currency "EURO"`, func(s *S) { s.Currency = "EURO" }},
			{`unknown currency "978"`, func(s *S) { s.Currency = "978" }},
			{"debits 2.5 has too many decimals: JPY has 0", func(s *S) { s.Currency = "JPY" }},
			{"", func(s *S) { s.Currency, s.Credits = "XAU", amount("0.000125") }},
			{"", func(s *S) { s.Currency = "DEM" }},
			{"too many decimals: ITL has 0", func(s *S) { s.Currency = "ITL" }},
			{"credits -1.00 is negative", func(s *S) { s.Credits = amount("-1") }},
			{"debits -1.00 is negative", func(s *S) { s.Debits = amount("-1") }},
			{"closing 107.51 does not add up", func(s *S) { s.Closing = amount("107.51") }},
			{"closing has more than 20 digits", func(s *S) { s.Opening = amount(strings.Repeat("9", 20)) }},
			{"id is longer than", func(s *S) { s.ID = strings.Repeat("x", 1025) }},
			{"account holds a NUL", func(s *S) { s.Account = "a\x00" }},
			{"not valid JSON", withDetails(`{`)},
			{`\u0000`, withDetails(`["\u0000"]`)},
			{"surrogate", withDetails(`["\ud83d x"]`)},
			{"more than 400 digits", withDetails(`[1e999999]`)},
			{"nested", withDetails(strings.Repeat("[", 65) + strings.Repeat("]", 65))},
		} {
			date, err := statement.ParseDate("2026-03-29")
			require.NoError(t, err)
			s := S{
				ID: "s", Date: date, Account: "a", Currency: "EUR",
				Opening: amount("100"), Credits: amount("10"), Debits: amount("2.5"),
			}
			c.change(&s)
			if c.reason == "" {
				require.NoError(t, s.Check())
			} else {
				require.ErrorContains(t, s.Check(), c.reason)
			}
		}
	})
}

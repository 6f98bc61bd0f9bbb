package seal

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestSeal(t *testing.T) {
	// The expected bytes are literals, because existing seals must verify in every later release.
	t.Run("hashes_documented_bytes", func(t *testing.T) {
		sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
		row := Statement{
			ID: []byte("é,1"), Account: []byte(""), Currency: []byte("EUR"), Details: []byte(`{"a": 1}`),
			Opening: []byte("100.00"), Credits: []byte("0.50"), Debits: []byte("0.00"), Closing: []byte("100.50"),
		}
		statements, versions := NewHasher(), NewHasher()
		statements.AddStatement(&row, []byte("1"))
		versions.AddVersion(
			&Version{ID: []byte("b"), Number: []byte("2"), Kind: []byte("removed"), Actor: []byte("me")},
		)
		date, err := statement.ParseDate("2026-11-30")
		require.NoError(t, err)
		sealed := Day{Date: date, Statements: statements.Sum(), Versions: versions.Sum(), Totals: []model.Total{
			{Currency: "EUR", Statements: 10, Opening: "100", Credits: "0.50", Debits: "0.00", Closing: "100.50"},
		}}

		dayHash := sum("10:2026-11-30," +
			"64:" + sum("3:EUR,2:10,3:100,3:0.5,1:0,5:100.5,\n") + "," +
			"64:" + sum("4:é,1,0:,3:EUR,-,3:100,3:0.5,1:0,5:100.5,64:"+sum(`{"a": 1}`)+",1:1,\n") + "," +
			"64:" + sum("1:b,1:2,7:removed,-,2:me,-,-,-,-,-,-,-,-,-,-,-,-,\n") + ",\n")
		link := sum("64:" + sum("14:daybook seal 1,\n") + ",64:" + dayHash + ",\n")
		require.EqualValues(t, sum("64:"+link+",10:2026-12-01,\n"), Compute([]Day{sealed}, date.AddDays(1)))
	})

	t.Run("parse_ignores_case_and_whitespace", func(t *testing.T) {
		expected := NewHasher().Sum()
		actual, err := Parse(fmt.Sprintf(" %X\r\n", sha256.Sum256(nil)))
		require.NoError(t, err)
		require.Equal(t, expected, actual)
		for _, text := range []string{"", string(expected[2:]), string(expected[1:]) + "g"} {
			_, err := Parse(text)
			require.ErrorContains(t, err, "64 hexadecimal digits")
		}
	})
}

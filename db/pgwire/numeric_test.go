package pgwire_test

import (
	"encoding/binary"
	"math/big"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/daybook/daybook/db/pgwire"
)

func TestWriteNumeric(t *testing.T) {
	t.Run("round_trips_through_pgx", func(t *testing.T) {
		types := pgtype.NewMap()
		texts := rapid.StringMatching(`-?(0|[1-9][0-9]{0,19}|10{0,19})(\.([0-9]{1,18}|0{0,17}1))?`)
		for seed := range 2000 {
			text := texts.Example(seed)
			var b pgwire.Buffer
			b.WriteNumeric([]byte(text), uint8(seed%5))
			var decoded string
			require.NoError(t,
				types.Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, stripLengthPrefix(t, b), &decoded))

			expected, ok := new(big.Rat).SetString(text)
			require.True(t, ok, text)
			actual, ok := new(big.Rat).SetString(decoded)
			require.True(t, ok, decoded)
			require.Zero(t, expected.Cmp(actual), "%s was decoded as %s", text, decoded)
		}
	})

	t.Run("pads_to_scale_without_rounding", func(t *testing.T) {
		for text, expected := range map[string]uint16{"1": 2, "1.5": 2, "1.23456": 5} {
			var b pgwire.Buffer
			b.WriteNumeric([]byte(text), 2)
			require.Equal(t, expected, binary.BigEndian.Uint16(stripLengthPrefix(t, b)[6:]), text)
		}
	})
}

func TestAppendNumeric(t *testing.T) {
	for _, c := range []struct{ name, numeric, expected string }{
		{"0.000", "0000 0000 0000 0003", "0"},
		{"12345.6", "0003 0001 0000 0001 0001 0929 1770", "12345.6"},
		{"-0.50", "0001 ffff 4000 0002 1388", "-0.5"},
		{"10000.00", "0001 0001 0000 0002 0001", "10000"},
		{"1e19", "0001 0004 0000 0000 03e8", "10000000000000000000"},
		{"1e-20", "0001 fffb 0000 0014 0001", "0.00000000000000000001"},
		{"1e20", "0001 0005 0000 0000 0001", pgwire.NotANumber},
		{"1e-21", "0001 fffa 0000 0015 03e8", pgwire.NotANumber},
		{"NaN", "0000 0000 c000 0000", pgwire.NotANumber},
		{"Infinity", "0000 0000 d000 0020", pgwire.NotANumber},
		{"-Infinity", "0000 0000 f000 0020", pgwire.NotANumber},
	} {
		require.Equal(t, "x="+c.expected, string(pgwire.AppendNumeric([]byte("x="), decodeHex(t, c.numeric))), c.name)
	}
	require.Equal(t, "x=", string(pgwire.AppendNumeric([]byte("x="), nil)), "NULL")
}

package pgwire_test

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db/pgwire"
)

// The tests of package db send these encodings to a real server. The tests in this package need no server.

var midnight = time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)

func decodeHex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

// stripLengthPrefix checks the length prefix of a buffer's only value, and returns the bytes after it.
func stripLengthPrefix(t *testing.T, b pgwire.Buffer) []byte {
	require.EqualValues(t, len(b)-4, binary.BigEndian.Uint32(b))
	return b[4:]
}

func TestBuffer(t *testing.T) {
	t.Run("scalars_match_pgx_encoding", func(t *testing.T) {
		early := time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC)
		for _, c := range []struct {
			oid   uint32
			value any
			write func(*pgwire.Buffer)
		}{
			{pgtype.Int8OID, int64(-1 << 40), func(b *pgwire.Buffer) { b.WriteInt8(-1 << 40) }},
			{pgtype.BoolOID, true, func(b *pgwire.Buffer) { b.WriteBool(true) }},
			{pgtype.BoolOID, false, func(b *pgwire.Buffer) { b.WriteBool(false) }},
			{pgtype.DateOID, midnight, func(b *pgwire.Buffer) { b.WriteDate(midnight) }},
			{pgtype.DateOID, early, func(b *pgwire.Buffer) { b.WriteDate(early) }},
			{pgtype.TextOID, "", func(b *pgwire.Buffer) { b.WriteText("") }},
			{pgtype.TextOID, "é€", func(b *pgwire.Buffer) { b.WriteTextOrNull("é€") }},
			{pgtype.ByteaOID, []byte{0, 255}, func(b *pgwire.Buffer) { b.WriteBytea([]byte{0, 255}) }},
			{pgtype.JSONBOID, `{"a": null}`, func(b *pgwire.Buffer) { b.WriteJSONB([]byte(`{"a": null}`)) }},
		} {
			expected, err := pgtype.NewMap().Encode(c.oid, pgtype.BinaryFormatCode, c.value, []byte{})
			require.NoError(t, err)
			var b pgwire.Buffer
			c.write(&b)
			require.Equal(t, expected, stripLengthPrefix(t, b), c.value)
		}
	})

	t.Run("encodes_empty_values_and_json_null_as_null", func(t *testing.T) {
		var b pgwire.Buffer
		b.WriteNull()
		b.WriteTextOrNull("")
		b.WriteNumeric(nil, 2)
		b.WriteJSONB(nil)
		b.WriteJSONB([]byte(" null\n"))
		require.EqualValues(t, decodeHex(t, strings.Repeat("ffffffff", 5)), b)
	})

	t.Run("composite_array_matches_pgx_encoding", func(t *testing.T) {
		type row struct {
			Seq int64
			ID  string
		}
		const rowOID, arrayOID = 100_001, 100_002
		types := pgtype.NewMap()
		bigint := &pgtype.Type{OID: pgtype.Int8OID, Codec: pgtype.Int8Codec{}}
		text := &pgtype.Type{OID: pgtype.TextOID, Codec: pgtype.TextCodec{}}
		fields := []pgtype.CompositeCodecField{{Name: "seq", Type: bigint}, {Name: "id", Type: text}}
		rowType := &pgtype.Type{Name: "row", OID: rowOID, Codec: &pgtype.CompositeCodec{Fields: fields}}
		types.RegisterType(rowType)
		types.RegisterType(&pgtype.Type{Name: "_row", OID: arrayOID, Codec: &pgtype.ArrayCodec{ElementType: rowType}})
		rows := []row{{1, "a"}, {2, "longer"}}
		expected, err := types.Encode(arrayOID, pgtype.BinaryFormatCode, rows, nil)
		require.NoError(t, err)

		var b pgwire.Buffer
		b.BeginArray(rowOID, len(rows))
		require.Len(t, b, pgwire.ArrayHeaderSize)
		for _, r := range rows {
			start := b.BeginComposite(2)
			b.BeginAttribute(pgtype.Int8OID)
			b.WriteInt8(r.Seq)
			b.BeginAttribute(pgtype.TextOID)
			b.WriteText(r.ID)
			b.EndComposite(start)
		}
		require.EqualValues(t, expected, b)
	})

	t.Run("copy_has_header_column_count_and_trailer", func(t *testing.T) {
		var b pgwire.Buffer
		b.BeginCopy()
		b.BeginCopyRow(2)
		b.WriteText("a")
		b.WriteNull()
		b.EndCopy()
		require.EqualValues(t,
			decodeHex(t, "5047434f50590aff0d0a00 00000000 00000000  0002 00000001 61 ffffffff  ffff"), b)
	})

	t.Run("reuse_does_not_allocate", func(t *testing.T) {
		var b pgwire.Buffer
		var text []byte
		numeric := decodeHex(t, "0003 0001 0000 0001 0001 0929 1770")
		require.Zero(t, testing.AllocsPerRun(10, func() {
			b = b[:0]
			writeRow(&b)
			text = pgwire.AppendNumeric(text[:0], numeric)
		}))
	})
}

// writeRow writes values like a statement's.
func writeRow(b *pgwire.Buffer) {
	b.BeginCopyRow(8)
	b.WriteText("ACCT-0000001-2026-01-15")
	b.WriteDate(midnight)
	b.WriteTextOrNull("EUR")
	for range 4 {
		b.WriteNumeric([]byte("-1234567.89"), 2)
	}
	b.WriteJSONB([]byte(`{"a": 1}`))
}

// BenchmarkRow compares the encoding alone with pgx's. BenchmarkWire in package db includes the server's time.
func BenchmarkRow(b *testing.B) {
	b.Run("pgwire", func(b *testing.B) {
		b.ReportAllocs()
		var buffer pgwire.Buffer
		for b.Loop() {
			buffer = buffer[:0]
			writeRow(&buffer)
		}
	})
	b.Run("pgx", func(b *testing.B) {
		b.ReportAllocs()
		types := pgtype.NewMap()
		var buffer []byte
		encode := func(oid uint32, value any) {
			var err error
			if buffer, err = types.Encode(oid, pgtype.BinaryFormatCode, value, buffer); err != nil {
				b.Fatal(err)
			}
		}
		for b.Loop() {
			buffer = buffer[:0]
			encode(pgtype.TextOID, "ACCT-0000001-2026-01-15")
			encode(pgtype.DateOID, midnight)
			encode(pgtype.TextOID, "EUR")
			for range 4 {
				var amount pgtype.Numeric
				if err := amount.Scan("-1234567.89"); err != nil {
					b.Fatal(err)
				}
				encode(pgtype.NumericOID, amount)
			}
			encode(pgtype.JSONBOID, `{"a": 1}`)
		}
	})
}

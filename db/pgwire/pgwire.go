// Package pgwire writes values in PostgreSQL's binary format, and reads its binary numerics.
// It is not part of the supported API.
//
// Every statement is encoded when it is inserted into the pool, and again when its batch is written. pgx's codecs pass
// each value through an interface, and a numeric through a big.Int. A [Buffer] only appends bytes, so it allocates
// nothing once it has enough capacity. BenchmarkRow here, and BenchmarkWire in package db, measure the difference.
//
// A value is a four-byte length followed by that many bytes, and NULL is the length -1. The same encoding is used
// in the rows of a binary COPY, the elements of an array and the attributes of a composite value. This is a COPY of
// one row:
//
//	var b pgwire.Buffer
//	b.BeginCopy()
//	b.BeginCopyRow(2)
//	b.WriteText("ACCT-1")
//	b.WriteNumeric([]byte("12.5"), 2)
//	b.EndCopy()
//
// Nothing is validated. The caller must write values of the types that the server expects, in the server's order.
package pgwire

import (
	"bytes"
	"encoding/binary"
	"math"
	"time"
)

// Buffer is a sequence of encoded values. The zero value is empty, and b = b[:0] empties one for reuse.
type Buffer []byte

func (b *Buffer) appendUint16(n uint16) { *b = binary.BigEndian.AppendUint16(*b, n) }
func (b *Buffer) appendUint32(n uint32) { *b = binary.BigEndian.AppendUint32(*b, n) }

// WriteNull writes NULL, of any type.
func (b *Buffer) WriteNull() { b.appendUint32(math.MaxUint32) }

// WriteInt4 writes an integer.
func (b *Buffer) WriteInt4(n int32) {
	b.appendUint32(4)
	*b = binary.BigEndian.AppendUint32(*b, uint32(n))
}

// WriteInt8 writes a bigint.
func (b *Buffer) WriteInt8(n int64) {
	b.appendUint32(8)
	*b = binary.BigEndian.AppendUint64(*b, uint64(n))
}

// WriteBool writes a boolean.
func (b *Buffer) WriteBool(value bool) {
	b.appendUint32(1)
	if value {
		*b = append(*b, 1)
	} else {
		*b = append(*b, 0)
	}
}

// WriteDate writes a date, given as 00:00 UTC on that date.
func (b *Buffer) WriteDate(midnight time.Time) {
	const epoch = 946_684_800 // PostgreSQL counts days from 2000-01-01
	const secondsPerDay = 24 * 60 * 60
	b.appendUint32(4)
	b.appendUint32(uint32((midnight.Unix() - epoch) / secondsPerDay))
}

// WriteText writes a text.
func (b *Buffer) WriteText(s string) {
	b.appendUint32(uint32(len(s)))
	*b = append(*b, s...)
}

// WriteTextOrNull writes a text, or NULL if s is empty.
func (b *Buffer) WriteTextOrNull(s string) {
	if s == "" {
		b.WriteNull()
		return
	}
	b.WriteText(s)
}

// WriteBytea writes a bytea.
func (b *Buffer) WriteBytea(value []byte) {
	b.appendUint32(uint32(len(value)))
	*b = append(*b, value...)
}

// WriteJSONB writes JSON text as a jsonb. Empty text and JSON's null are both written as NULL.
func (b *Buffer) WriteJSONB(text []byte) {
	const formatVersion = 1
	if len(text) == 0 || string(bytes.TrimSpace(text)) == "null" {
		b.WriteNull()
		return
	}
	b.appendUint32(uint32(1 + len(text)))
	*b = append(append(*b, formatVersion), text...)
}

// ArrayHeaderSize is the number of bytes that [Buffer.BeginArray] writes.
const ArrayHeaderSize = 20

// BeginArray starts a one-dimensional array with no NULL elements. The caller then writes elementCount elements. The
// array has no length prefix, because it is intended to be an entire query argument.
func (b *Buffer) BeginArray(elementOID uint32, elementCount int) {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	for _, word := range [...]uint32{dimensions, hasNulls, elementOID, uint32(elementCount), lowerBound} {
		b.appendUint32(word)
	}
}

// BeginComposite starts a value of a composite type. The caller then writes [Buffer.BeginAttribute] and a value for
// each attribute, and passes the result of this call to [Buffer.EndComposite].
func (b *Buffer) BeginComposite(attributeCount int) (start int) {
	b.appendUint32(0) // the length, which EndComposite fills in
	start = len(*b)
	b.appendUint32(uint32(attributeCount))
	return start
}

// BeginAttribute writes the type of a composite value's next attribute.
func (b *Buffer) BeginAttribute(typeOID uint32) { b.appendUint32(typeOID) }

// EndComposite fills in the length of the composite value that began at start.
func (b *Buffer) EndComposite(start int) {
	binary.BigEndian.PutUint32((*b)[start-4:], uint32(len(*b)-start))
}

// BeginCopy writes the header of the data for COPY ... FROM STDIN (FORMAT binary).
func (b *Buffer) BeginCopy() {
	const signature, noFlags, noExtension = "PGCOPY\n\xff\r\n\x00", "\x00\x00\x00\x00", "\x00\x00\x00\x00"
	*b = append(*b, signature+noFlags+noExtension...)
}

// BeginCopyRow starts a row of a COPY. The caller then writes a value for each column.
func (b *Buffer) BeginCopyRow(columnCount int) { b.appendUint16(uint16(columnCount)) }

// EndCopy writes the marker that follows the last row of a COPY.
func (b *Buffer) EndCopy() { b.appendUint16(math.MaxUint16) }

package db

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/statement"
)

// processedRowType describes the SQL type daybook.processed_row. It is read from the catalog with each batch, because
// its OIDs differ between databases.
type processedRowType struct {
	OID      uint32 `json:"oid"`
	ArrayOID uint32 `json:"array_oid"`
	// Names and Types describe its attributes, in order.
	Names []string `json:"names"`
	Types []uint32 `json:"types"`
}

const selectProcessedRowType = `
	SELECT jsonb_build_object(
	           'oid', 'daybook.processed_row'::regtype::oid::bigint,
	           'array_oid', 'daybook.processed_row[]'::regtype::oid::bigint,
	           'names', array_agg(attname ORDER BY attnum),
	           'types', array_agg(atttypid::bigint ORDER BY attnum))
	FROM pg_attribute
	WHERE attrelid = 'daybook.processed_row'::regclass AND NOT attisdropped`

// registerCodec makes a connection send a []byte argument of the type daybook.processed_row[] unchanged.
func (t processedRowType) registerCodec(types *pgtype.Map) {
	if _, known := types.TypeForOID(t.ArrayOID); !known {
		types.RegisterType(&pgtype.Type{Name: "daybook._processed_row", OID: t.ArrayOID, Codec: pgtype.ByteaCodec{}})
	}
}

// encodeRows fills b.encodedArray with the rows as a daybook.processed_row[], sorted by ID in the collation "C". For
// cache locality, it encodes the rows in memory order and then copies the results in sorted order.
func (b *Batch) encodeRows() {
	b.sortByID()

	var processed record
	attributes := getColumnEncoders(b.rowType.Names)
	offsets := make([]int, 1, len(b.Rows)+1) // row i is at encodedRows[offsets[i]:offsets[i+1]]
	b.encodedRows, b.fingerprints = b.encodedRows[:0], make([]byte, 0, fingerprintSize*len(b.Rows))
	for i := range b.Rows {
		b.fillRecord(&processed, &b.Rows[i])
		start := b.encodedRows.BeginComposite(len(attributes))
		for n, write := range attributes {
			b.encodedRows.BeginAttribute(b.rowType.Types[n])
			write(&b.encodedRows, &processed)
		}
		b.encodedRows.EndComposite(start)
		offsets = append(offsets, len(b.encodedRows))
	}

	b.encodedArray = slices.Grow(b.encodedArray[:0], pgwire.ArrayHeaderSize+len(b.encodedRows))
	b.encodedArray.BeginArray(b.rowType.OID, len(b.Rows))
	for _, key := range b.byID {
		b.encodedArray = append(b.encodedArray, b.encodedRows[offsets[key.rowIndex]:offsets[key.rowIndex+1]]...)
	}
}

// sortKey holds the first eight bytes of a row's ID. They decide most comparisons without reading the row, which would
// be a cache miss.
type sortKey struct {
	prefix   uint64
	rowIndex int
}

// sortByID fills in b.byID, and marks the rows that repeat the ID of an earlier valid row.
func (b *Batch) sortByID() {
	b.byID = b.byID[:0]
	for i := range b.Rows {
		var prefix [8]byte
		copy(prefix[:], b.Rows[i].Statement.ID)
		b.byID = append(b.byID, sortKey{binary.BigEndian.Uint64(prefix[:]), i})
	}
	id := func(key sortKey) string { return b.Rows[key.rowIndex].Statement.ID }
	slices.SortFunc(b.byID, func(x, y sortKey) int {
		if x.prefix != y.prefix {
			return cmp.Compare(x.prefix, y.prefix)
		}
		return cmp.Or(strings.Compare(id(x), id(y)), x.rowIndex-y.rowIndex)
	})

	for i := 1; i < len(b.byID); i++ {
		if x, y := b.byID[i-1], b.byID[i]; x.prefix == y.prefix && id(x) == id(y) {
			before, row := &b.Rows[x.rowIndex], &b.Rows[y.rowIndex]
			row.repeatsID = before.repeatsID || before.Invalid == ""
		}
	}
}

// fillRecord prepares a row for encoding, and adds its fingerprint to the batch's. If the row is to restore a missing
// statement, its fingerprint is compared with that statement's instead.
func (b *Batch) fillRecord(r *record, row *Row) {
	r.row, r.Statement, r.reason = row, &row.Statement, ""
	if row.Invalid != "" {
		// Only the ID is sent. The other fields may be impossible to store, and remain available in the pool.
		r.Statement, r.reason = &statement.Statement{ID: sanitizeText(row.Statement.ID)}, sanitizeText(row.Invalid)
	}
	r.decimals, _ = currency.GetDecimals(r.Currency) // only an invalid row has no known currency
	r.amounts.formatAmounts(r.Statement)
	r.amounts.fillClosing(r.Statement)
	r.rowDigest = b.digester.digestRow(r.Statement, &r.amounts)

	fingerprint := r.rowDigest[:fingerprintSize]
	switch {
	case row.restoreFingerprint == nil:
		b.fingerprints = append(b.fingerprints, fingerprint...)
	case row.Invalid == "" && !bytes.Equal(fingerprint, row.restoreFingerprint):
		row.restoreDiffers, row.Retryable = true, true
		r.reason = "processing gives a different statement from the one that was recorded"
	}
}

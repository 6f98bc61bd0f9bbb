package db

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Batch holds a batch's rows from [DB.ReadBatch] until [DB.WriteBatch]. Reading another batch into the same Batch
// reuses its memory.
type Batch struct {
	model.Batch
	// Rows are sorted by seq.
	Rows  []Row
	Flags []Flag
	// Processed is whether a Processor has processed the rows.
	Processed bool

	rowType  processedRowType
	digester digester
	// [Batch.encodeRows] sets the remaining fields.
	byID []sortKey
	// encodedRows has the rows in the order of Rows, and encodedArray has the same as an array sorted by ID.
	encodedRows, encodedArray pgwire.Buffer
	fingerprints              []byte
}

// Row is a pool row that a worker is processing.
type Row struct {
	Seq int64
	// Statement starts as the pool row. After processing it is the statement to store.
	Statement statement.Statement
	// Invalid is the reason why the row cannot be recorded, or "".
	Invalid string
	// Retryable is whether a Processor or a flag made it invalid, so that a later pass might accept it.
	Retryable bool
	// QueryFirst is whether the flag insert-first is off for the row.
	QueryFirst bool

	inputDigest digest
	// repeatsID is whether an earlier valid row of the batch has the same ID.
	repeatsID bool
	// restoreFingerprint is the fingerprint of the missing statement that this row should restore, or nil.
	restoreFingerprint []byte
	// restoreDiffers is whether the processed statement does not match restoreFingerprint.
	restoreDiffers bool
}

// isFirstForID reports whether the write should try to insert this row: it is the first valid row with its ID and, if
// it is a restore, it matches the missing statement.
func (r *Row) isFirstForID() bool { return r.Invalid == "" && !r.repeatsID && !r.restoreDiffers }

// Flag is a flag's rule, and whether it was on or off for each row of a batch.
type Flag struct {
	flags.Rule
	// States has an element for each row.
	States []FlagState
	// Checked is whether the Processor checked the flag for any row.
	Checked bool
}

// FlagState is whether a flag was on or off for a row.
type FlagState uint8

// A row's state is FlagUnchecked until the flag is checked for that row.
const (
	FlagUnchecked FlagState = iota
	FlagOff
	FlagOn
)

func (b *Batch) reset(batchID model.Batch, rules []flags.Rule) {
	clear(b.Rows) // otherwise rows beyond the end of a shorter batch would keep their details in memory
	b.Batch, b.Rows, b.Flags, b.Processed = batchID, b.Rows[:0], b.Flags[:0], false
	b.digester.date = batchID.Date.String()
	for _, rule := range rules {
		b.Flags = append(b.Flags, Flag{Rule: rule})
	}
}

// findRow returns the row with this seq, or nil.
func (b *Batch) findRow(seq int64) *Row {
	i, found := slices.BinarySearchFunc(b.Rows, seq, func(r Row, seq int64) int { return cmp.Compare(r.Seq, seq) })
	if !found {
		return nil
	}
	return &b.Rows[i]
}

// seqSet is a set of pool rows, as an int8multirange. The zero value is NULL.
type seqSet = pgtype.Multirange[pgtype.Range[int64]]

// collectSeqs returns the set of all the batch's rows.
func (b *Batch) collectSeqs() seqSet { return b.filterSeqs(func(int) bool { return true }) }

// filterSeqs returns the set of the batch's rows whose index satisfies condition.
func (b *Batch) filterSeqs(condition func(i int) bool) seqSet {
	return b.buildSeqSet(condition, func(i int) int64 { return b.Rows[i].Seq + 1 })
}

// filterSeqsWithGaps is [Batch.filterSeqs], except that the set also includes the gap between each matching row and the
// batch's next row. It therefore has few ranges even if the batch's seqs are sparse.
func (b *Batch) filterSeqsWithGaps(condition func(i int) bool) seqSet {
	return b.buildSeqSet(condition, func(i int) int64 {
		if i+1 < len(b.Rows) {
			return b.Rows[i+1].Seq
		}
		return b.Rows[i].Seq + 1
	})
}

// buildSeqSet returns the union of the ranges from the seq of row i up to end(i), for each i that satisfies condition.
func (b *Batch) buildSeqSet(condition func(i int) bool, end func(i int) int64) seqSet {
	set := seqSet{}
	for i := range b.Rows {
		if condition(i) {
			set = appendSeqRange(set, b.Rows[i].Seq, end(i))
		}
	}
	return set
}

// appendSeqRange adds the seqs from lower up to upper to set, all of whose ranges must begin before lower.
func appendSeqRange(set seqSet, lower, upper int64) seqSet {
	if last := len(set) - 1; last >= 0 && set[last].Upper == lower {
		set[last].Upper = upper
		return set
	}
	return append(set, pgtype.Range[int64]{
		Lower: lower, LowerType: pgtype.Inclusive, Upper: upper, UpperType: pgtype.Exclusive, Valid: true,
	})
}

// registerSeqsArray registers the type int8multirange[] with a connection. pgx registers only its element type.
func registerSeqsArray(types *pgtype.Map) {
	element, _ := types.TypeForOID(pgtype.Int8multirangeOID)
	types.RegisterType(&pgtype.Type{
		Name: "_int8multirange", OID: pgtype.Int8multirangeArrayOID, Codec: &pgtype.ArrayCodec{ElementType: element},
	})
}

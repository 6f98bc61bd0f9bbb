package db

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// WriteResult is the result of [DB.WriteBatch].
type WriteResult struct {
	model.Receipt
	// SampleDuplicates and SampleExceptions are the IDs of a few such rows, as examples for the log.
	SampleDuplicates, SampleExceptions []string
}

// WriteBatch inserts the batch's rows, compares those whose IDs already exist, and stores the receipt, all in one
// transaction and one round trip. If another attempt wrote the batch first, it returns that attempt's receipt.
func (db *DB) WriteBatch(ctx context.Context, b *Batch, region string) (WriteResult, error) {
	arguments := pgx.StrictStructArgs(b.buildWriteArguments(region, db.Release))
	reply, err := submitRows[writeReply](ctx, db, b, writeBatchSQL, arguments)
	return WriteResult{reply.Receipt, b.findIDs(reply.SampleDuplicates), b.findIDs(reply.SampleExceptions)}, err
}

// writeBatchSQL has the rows as its last argument. Otherwise pgx would copy them again each time its buffer grew.
const writeBatchSQL = `
	SELECT region, recorded, duplicates, exceptions, passed_on_retry, restored,
	       ARRAY(SELECT lower(r) FROM unnest(duplicate_seqs) AS r LIMIT 3) AS sample_duplicates,
	       ARRAY(SELECT lower(r) FROM unnest(exception_seqs) AS r LIMIT 3) AS sample_exceptions
	FROM daybook.write_batch(
	    _day => @Date, _pass_number => @PassNumber, _token => @Token, _batch => @Number,
	    _region => @Region, _release => @Release, _processed => @Processed,
	    _seqs => @Seqs, _repeated_seqs => @RepeatedSeqs, _query_first => @QueryFirst, _fingerprints => @Fingerprints,
	    _flag_versions => @FlagVersions, _flags_on => @FlagsOn, _flags_off => @FlagsOff,
	    _processed_rows => @Rows)`

type writeArguments struct {
	Date               statement.Date
	PassNumber, Number int
	Token              *string

	Region, Release string
	Processed       bool

	Rows []byte
	// Seqs are all the rows, and RepeatedSeqs are the rows that must not be inserted: see [Row.isFirstForID].
	Seqs, RepeatedSeqs seqSet
	QueryFirst         bool
	Fingerprints       []byte

	// The Flag fields have an element for each flag. The SQL ignores any seq in the sets that is not in Seqs.
	FlagVersions      []int64
	FlagsOn, FlagsOff pgtype.FlatArray[seqSet]
}

type writeReply struct {
	model.Receipt
	SampleDuplicates, SampleExceptions []int64
}

// submitRows is [queryRow] inside [retryOnLockError], for a query that takes the batch's encoded rows as an argument.
func submitRows[T any](ctx context.Context, db *DB, b *Batch, sql string, args ...any) (T, error) {
	return retryOnLockError(ctx, db, func() (reply T, err error) {
		conn, err := db.pool.acquire(ctx)
		if err != nil {
			return reply, err
		}
		defer conn.Release()
		b.rowType.registerCodec(conn.Conn.Conn().TypeMap())
		return queryRow[T](ctx, conn, sql, args...)
	})
}

func (b *Batch) buildWriteArguments(region, release string) writeArguments {
	b.encodeRows()
	args := writeArguments{
		Date: b.Date, PassNumber: b.PassNumber, Number: b.Number, Token: b.Token,
		Region: region, Release: release, Processed: b.Processed,
		Rows:         b.encodedArray,
		Seqs:         b.collectSeqs(),
		RepeatedSeqs: b.filterSeqs(func(i int) bool { return !b.Rows[i].isFirstForID() }),
		QueryFirst:   slices.ContainsFunc(b.Rows, func(r Row) bool { return r.QueryFirst }),
		Fingerprints: b.fingerprints,
	}
	for _, flag := range b.Flags {
		args.FlagVersions = append(args.FlagVersions, flag.Version)
		args.FlagsOn = append(args.FlagsOn, b.filterSeqsWithGaps(func(i int) bool { return flag.States[i] == FlagOn }))
		args.FlagsOff = append(
			args.FlagsOff,
			b.filterSeqsWithGaps(func(i int) bool { return flag.States[i] == FlagOff }),
		)
	}
	return args
}

// findIDs returns the IDs of the batch's rows with these seqs.
func (b *Batch) findIDs(seqs []int64) (ids []string) {
	for _, seq := range seqs {
		if row := b.findRow(seq); row != nil {
			ids = append(ids, sanitizeText(row.Statement.ID))
		}
	}
	return ids
}

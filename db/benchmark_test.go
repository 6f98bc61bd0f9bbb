package db_test

import (
	"context"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
)

// BenchmarkWire sends the same rows to PostgreSQL through pgwire and through pgx's codecs, so its results include the
// server's time. docs/performance.md compares them with a complete run.
func BenchmarkWire(b *testing.B) {
	const rows = 10_000
	f := newEmptyFixture(b)
	f.NoError(f.runSetup())
	f.LoadPool(sample.Pool{Date: testDate, Statements: rows})
	batch := f.readBatch(testDate, f.planFullPass(testDate), 1)

	for _, variant := range []struct {
		name string
		send func(context.Context, *db.Batch) error
	}{
		{"batch/wire", f.DB.SendRows}, {"batch/pgx", f.DB.SendRowsAsArrays},
		{"import/wire", f.DB.ImportBatch}, {"import/pgx", f.DB.ImportBatchWithCopyFrom},
	} {
		b.Run(variant.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f.NoError(variant.send(b.Context(), batch))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}

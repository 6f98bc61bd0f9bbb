package db_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/statement"
)

// setFlaggedFeeProcessor sets a Processor that adds 100 to the credits while the flag "fee" is on.
func (f *fixture) setFlaggedFeeProcessor() {
	f.processor = statement.Each(func(ctx context.Context, s *statement.Statement) error {
		if statement.Flag(ctx, "fee", s) {
			s.Credits = s.Credits.Add(statement.MustAmount("100"))
		}
		return nil
	})
}

func (f *fixture) setFeeFlag(percent flags.Percent) {
	f.NoError(f.DB.SetFlag(f.Ctx, flags.Rule{Name: "fee", Percent: percent, GuardSample: 1}, onCallAuthor))
}

// countCopiedSourceRows returns the number of rows that have ever been inserted into daybook.source_rows.
func (f *fixture) countCopiedSourceRows() int {
	return f.QueryValue[int](`SELECT coalesce(pg_sequence_last_value('daybook.source_rows_seq_seq'), 0)`)
}

func TestUnchangedInput(t *testing.T) {
	t.Parallel()

	t.Run("is_neither_copied_nor_processed", func(t *testing.T) {
		f := newPooledFixture(t)
		f.recordLedger(ledger{"a 1, b 1, c 1"})
		f.pruneDay(testDate)
		f.setProcessorCredits("7")
		copiedBefore := f.countCopiedSourceRows()

		f.Equal("3 unchanged", formatCounts(f.reconcileLedger(ledger{"c 1.00, a 1, b 1"})))
		f.Equal(copiedBefore, f.countCopiedSourceRows())
		f.Zero(f.QueryValue[int](`SELECT count(*) FROM daybook.restatement_batches`))

		f.Equal("1 changed, 2 unchanged", formatCounts(f.reconcileLedger(ledger{"a 1, b 2, c 1"})))
		f.Equal(copiedBefore+1, f.countCopiedSourceRows())
	})

	t.Run("is_recognized_in_any_json_format", func(t *testing.T) {
		f := newPooledFixture(t)
		buildRows := func(texts ...string) (rows []statement.Statement) {
			for i, text := range texts {
				s := statement.Statement{ID: fmt.Sprint(i), Date: testDate, Details: json.RawMessage(text)}
				populateStatement(&s, "1")
				rows = append(rows, s)
			}
			return rows
		}
		rows := buildRows(
			`{"b":1,"aa":[1.50,{"z":null,"y":true}],"a":{},"c":[],"b":2}`,
			` null `,
			`"\u00e9\u0001\u001f\u007f\b\f\n\r\t\"\\\/\u2028\ud83d\ude00<"`,
			`{"é":1,"zz":2,"":3,"\u0061":4}`,
			`[1e2,-0]`, // PostgreSQL rewrites these numbers, so this row is compared in a batch
		)
		f.listAndRun(testDate, newUTCLister(newFeed(rows...)))
		f.setProcessorCredits("7")
		copiedBefore := f.countCopiedSourceRows()
		f.Equal("5 unchanged", formatCounts(f.finishReconciliation(f.openReconciliationWithRows(rows...))))
		f.Equal(copiedBefore+1, f.countCopiedSourceRows())

		rows[0].Details = json.RawMessage(`{"b":2,"aa":[1.50,{"z":null,"y":true}],"a":{},"c":[],"b":1}`)
		f.Equal("1 changed, 4 unchanged", formatCounts(f.finishReconciliation(f.openReconciliationWithRows(rows...))))
	})
}

func TestDayFlags(t *testing.T) {
	t.Parallel()

	t.Run("apply_to_changed_rows", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFlaggedFeeProcessor()
		f.recordLedger(ledger{"a 1, b 1"})
		f.setFeeFlag(flags.All)
		f.listAndRun(testDate.AddDays(1), ledger{"", "c 1, d 1"}.newLister(testDate.AddDays(1)))

		for _, percent := range []flags.Percent{flags.All, 0} {
			f.setFeeFlag(percent)
			credits := fmt.Sprint(2 + percent/flags.All)
			report := f.reconcileLedger(ledger{"a 1, b " + credits, "c 1, d " + credits})
			f.Equal("2 changed, 2 unchanged", formatCounts(report))
			f.NoError(f.applyRestatement(report.Number))
			f.Equal(ledger{"a 1, b " + credits, "c 101, d 10" + credits}, f.readLedger(2))
		}
	})

	t.Run("apply_to_bare_ids", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFlaggedFeeProcessor()
		addFee := f.processor
		f.processor = statement.Each(func(ctx context.Context, s *statement.Statement) error {
			populateStatement(s, "1")
			return addFee.Process(ctx, []*statement.Statement{s})
		})
		f.recordLedger(ledger{"a"})
		f.setFeeFlag(flags.All)
		f.Equal("1 unchanged", formatCounts(f.reconcileLedger(ledger{"a"})))
	})

	t.Run("follow_applied_restatement", func(t *testing.T) {
		f := newPooledFixture(t)
		f.setFlaggedFeeProcessor()
		f.recordLedger(ledger{"a 1, b 1"})
		scope := db.RestatementScope{From: testDate, To: testDate, FlagsOn: []string{"fee"}}
		r, err := f.DB.OpenRestatement(f.Ctx, scope, "previewer")
		f.NoError(err)
		_, err = f.DB.SplitRestatement(f.Ctx, r)
		f.NoError(err)
		f.compareListedBatches(r)
		f.NoError(f.applyRestatement(r.Number))

		f.NoError(f.applyRestatement(f.reconcileLedger(ledger{"a 1, b 2"}).Number))
		f.Equal(ledger{"a 101, b 102"}, f.readLedger(1))
	})
}

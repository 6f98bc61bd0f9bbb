package db_test

import (
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func TestAttemptState(t *testing.T) {
	f := newPooledFixture(t)
	f.insertPoolRow(testDate, "recorded", "acct")
	f.insertPoolRow(testDate, "failing", "acct")
	f.insertPoolRow(testDate, "panicking", "acct")
	f.setProcessor(func(s *statement.Statement) {
		switch s.ID {
		case "failing":
			s.Reject(db.FailingMark + "it timed out")
		case "panicking":
			panic("no")
		}
	})
	f.runFullPass(testDate)
	preview := f.splitRestatement()[0]
	batch := model.Batch{Date: testDate, PassID: f.planFullPass(testDate).PassID, Number: 1}

	for name, c := range map[string]struct {
		state              db.AttemptState
		failing, panicking []int64
	}{
		"run":     {f.DB.NewBatchAttemptState(batch), []int64{2}, []int64{3}},
		"preview": {f.DB.NewPreviewAttemptState(preview), nil, nil},
	} {
		const uncounted, returned = true, true
		f.NoError(c.state.RecordCall(f.Ctx, db.SeqRange{First: 1, Last: 2}, uncounted, !returned))
		f.NoError(c.state.RecordCall(f.Ctx, db.SeqRange{First: 3, Last: 4}, uncounted, !returned))
		f.NoError(c.state.RecordCall(f.Ctx, db.SeqRange{First: 3, Last: 4}, uncounted, returned))
		f.NoError(c.state.RecordCall(f.Ctx, db.SeqRange{First: 5, Last: 5}, !uncounted, !returned))
		f.NoError(c.state.RecordError(f.Ctx, "error in the "+name))

		previous, err := c.state.GetPreviousAttempts(f.Ctx)
		f.NoError(err)
		unfinished := []db.SeqRange{{First: 1, Last: 2}, {First: 5, Last: 5}}
		f.Equal(
			db.PreviousAttempts{Unfinished: unfinished, Uncounted: 1, Failing: c.failing, Panicking: c.panicking},
			previous,
			name,
		)
	}
	passes, err := f.DB.ListPasses(f.Ctx, testDate)
	f.NoError(err)
	f.Contains(passes[1].Cause, "error in the run")
	f.Equal("error in the preview", f.getReport(preview.Number).Cause)

	f.planFullPass(testDate)
	f.NoError(f.DB.NewBatchAttemptState(batch).RecordCall(f.Ctx, db.SeqRange{First: 1, Last: 2}, true, false))
	previous, err := f.DB.NewBatchAttemptState(batch).GetPreviousAttempts(f.Ctx)
	f.NoError(err)
	f.Zero(previous, "the batch is stale")
}

func TestFindProbeRow(t *testing.T) {
	f := newPooledFixture(t)
	for n := range 2 {
		f.insertPoolRow(testDate.AddDays(n), fmt.Sprint(n), "acct")
		f.runFullPass(testDate.AddDays(n))
	}
	for requested, expected := range map[statement.Date]statement.Date{
		testDate: testDate, testDate.AddDays(-1): testDate.AddDays(1),
	} {
		rows, err := f.DB.FindProbeRow(f.Ctx, requested)
		f.NoError(err)
		f.Equal(expected, rows[0].Statement.Date)
	}
}

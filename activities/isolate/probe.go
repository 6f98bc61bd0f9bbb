package isolate

import (
	"context"
	"slices"

	"github.com/daybook/daybook/db"
)

// maxProbeRows is the maximum number of a batch's rows that are used as probe rows. If all fail, there is an outage.
const maxProbeRows = 8

// chooseProbeRows copies a sample of rows. The sample spans the batch, because failing rows are often adjacent, and
// uses irregular offsets, because they may also be periodic. It is sorted by ascending number of unfinished calls, so
// that the rows least likely to crash the worker are tried first.
func (b *bisection) chooseProbeRows(rows partition) {
	if candidates := b.excludeEarlierPanics(rows); len(candidates) > 0 {
		rows = candidates
	}
	b.allRowsAreProbes = len(rows) <= maxProbeRows
	for i, p := range rows.splitInto(maxProbeRows) {
		b.probeRows = append(b.probeRows, new(*p[i*(i+1)/2%len(p)]))
	}
	slices.SortStableFunc(b.probeRows, func(x, y *db.Row) int {
		return b.countUnfinishedCalls(partition{x}) - b.countUnfinishedCalls(partition{y})
	})
}

// checkForOutage returns nil if the Processor passes a probe row. Otherwise it returns failure as an error.
func (b *bisection) checkForOutage(ctx context.Context, failure *Failure) error {
	passed, err := b.tryProbeRows(ctx, b.probeRows)
	if !passed && err == nil && b.GetRecordedRow != nil && (b.allRowsAreProbes || failure.Panicked) {
		// In a batch this small every row may be a poison row, so probe with a row that has passed before. A bug can
		// also make every row of a large batch panic; a passing row of the same day then excludes an outage.
		var recorded []db.Row
		recorded, err = b.GetRecordedRow(ctx, b.date)
		if len(recorded) > 0 && (b.allRowsAreProbes || recorded[0].Statement.Date == b.date) {
			passed, err = b.tryProbeRows(ctx, []*db.Row{&recorded[0]})
		}
	}
	if !passed && err == nil {
		return failure.toError()
	}
	return err
}

// tryProbeRows calls the Processor on each probe row until one passes, and reports whether one did. It moves that row
// to index 0, so that it is tried first after the next round.
func (b *bisection) tryProbeRows(ctx context.Context, probeRows []*db.Row) (bool, error) {
	for i, row := range probeRows {
		if b.countUnfinishedCalls(partition{row}) > 1 {
			continue // this row already has two unfinished calls
		}
		_, failure, err := b.callAndRecord(ctx, partition{row})
		if err != nil {
			return false, err
		}
		if failure == nil {
			probeRows[0], probeRows[i] = row, probeRows[0]
			b.probePassed = true
			return true, nil
		}
	}
	return false, nil
}

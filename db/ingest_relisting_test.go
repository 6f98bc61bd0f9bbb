package db_test

import (
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// parseFeed returns a feed of valid rows, each written as its ID and its credits, such as "a 100".
func parseFeed(rows ...string) func(db.AddRowFunc) error {
	return func(add db.AddRowFunc) error {
		zero := statement.MustAmount("0")
		for _, row := range rows {
			id, credits, _ := strings.Cut(row, " ")
			s := statement.Statement{
				ID: id, Date: testDate, Account: "acct", Currency: "EUR",
				Opening: zero, Credits: statement.MustAmount(credits), Debits: zero,
			}
			if err := add(&s, ""); err != nil {
				return err
			}
		}
		return nil
	}
}

// relistAndRun makes the source return rows, and runs testDate.
func (f *fixture) relistAndRun(rows ...string) model.Day {
	return f.listAndRun(testDate, newUTCLister(parseFeed(rows...)))
}

// importFileAndRun imports these rows as one file, and runs the day.
func (f *fixture) importFileAndRun(rows ...string) model.Day {
	f.NoError(
		f.DB.ImportFiles(f.Ctx, "feeder", []db.FileReader{func(add db.AddRowFunc) (db.Origin, []statement.Date, error) {
			return db.Origin{Name: "a file"}, []statement.Date{testDate}, parseFeed(rows...)(add)
		}}),
	)
	return f.runIncrementalPass(testDate)
}

// feedAndRun adds these rows as a feeder does, and runs the day.
func (f *fixture) feedAndRun(rows ...string) model.Day {
	f.NoError(f.DB.ImportRows(f.Ctx, parseFeed(rows...)))
	return f.runIncrementalPass(testDate)
}

// replaceAllConflicts resolves testDate's conflicts as replaced in bulk, and returns their count. The dry run's count
// must match.
func (f *fixture) replaceAllConflicts() int64 {
	groups, err := f.DB.ListExceptionGroups(f.Ctx, db.ExceptionFilter{Date: testDate}, "replaced")
	f.NoError(err)
	closed, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"), db.ExceptionFilter{Date: testDate})
	f.NoError(err)
	var dryRunCount int64
	for _, group := range groups {
		dryRunCount += group.Exceptions
	}
	f.Equal(dryRunCount, closed)
	return closed
}

// deliverRows performs deliveries in order. Each is an input channel and its rows, such as "source: a 100, b 5".
func (f *fixture) deliverRows(deliveries []string, prune bool) (last model.Day) {
	for _, delivery := range deliveries {
		channel, rows, _ := strings.Cut(delivery, ": ")
		channels := map[string]func(...string) model.Day{
			"source": f.relistAndRun,
			"file":   f.importFileAndRun,
			"feeder": f.feedAndRun,
		}
		if channel == "replace" {
			f.Positive(f.replaceAllConflicts())
		} else {
			last = channels[channel](strings.Split(rows, ", ")...)
		}
		if prune {
			f.pruneDay(testDate)
		}
	}
	return last
}

func TestRelist(t *testing.T) {
	t.Parallel()

	t.Run("bulk_replace_stores_latest_submission", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct {
			deliveries []string
			replaced   int64
			expected   string
		}{
			"source_reverts":       {[]string{"source: a 100", "source: a 999", "source: a 100"}, 0, "100"},
			"source_drops_row":     {[]string{"source: a 100", "source: a 999", "source: b 1"}, 0, "100"},
			"source_changes_again": {[]string{"source: a 100", "source: a 999", "source: a 555"}, 1, "555"},
			"source_repeats":       {[]string{"source: a 100", "source: a 999", "source: a 999"}, 1, "999"},
			"source_alternates":    {[]string{"source: a 1", "source: a 9", "source: a 1", "source: a 9"}, 1, "9"},
			"dropped_row_returns":  {[]string{"source: a 1", "source: a 9", "source: b 1", "source: a 9"}, 1, "9"},
			"file_reverts":         {[]string{"file: a 100", "file: a 999", "file: a 100"}, 0, "100"},
			"feeder_reverts":       {[]string{"feeder: a 100, a 999, a 100"}, 0, "100"},
			"one_file_has_both":    {[]string{"file: a 100", "file: a 999, a 100"}, 1, "999"},
			"file_after_source":    {[]string{"source: a 100", "source: a 999", "file: a 100"}, 1, "999"},
			"source_after_file":    {[]string{"file: a 100", "file: a 999", "source: a 100"}, 1, "999"},
			"repeat_after_replace": {[]string{"source: a 999", "file: a 100", "replace", "source: a 999"}, 0, "100"},
			"change_after_replace": {[]string{"source: a 999", "file: a 100", "replace", "source: a 5"}, 1, "5"},
			"revert_after_replace": {[]string{"source: a 1", "source: a 9", "replace", "source: a 1"}, 1, "1"},
		} {
			t.Run(name, func(t *testing.T) {
				f := newPooledFixture(t)
				var counts []model.Counts
				for _, prune := range []bool{false, true} {
					counts = append(counts, f.deliverRows(c.deliveries, prune).Counts)
					f.Equal(c.replaced, f.replaceAllConflicts(), "pruning: %t", prune)
					f.Equal("acct "+c.expected, f.describeStatement("a"), "pruning: %t", prune)
					f.Equal(prune, f.QueryValue[bool](`SELECT sum(pruned) > 0 FROM daybook.day_totals`))
					f.Exec(restoreInitialState)
				}
				f.Equal(counts[0], counts[1])
			})
		}
	})

	t.Run("withdrawn_conflict_can_replace_by_row", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 100", "source: a 999", "source: a 100"}, false)
		withdrawn, err := f.DB.ListWithdrawnConflicts(f.Ctx, testDate)
		f.NoError(err)
		f.Equal([]int64{2}, withdrawn)
		f.NoError(f.decideRow(2, "replaced"))
		f.Equal("acct 999", f.describeStatement("a"))
	})

	t.Run("conflict_withdrawn_after_selection_replaces_nothing", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 100, b 100", "source: a 999, b 999"}, false)
		selected := f.QueryValue[[]int64](
			`SELECT array_agg(seq) FROM daybook.filter_open_exceptions($1, NULL, NULL, 'replaced')`,
			testDate,
		)
		f.Len(selected, 2)

		f.relistAndRun("a 100", "b 999")
		f.Exec(`SELECT daybook.resolve_exceptions($1, $2, false, 'replaced', NULL, 'on-call', 'a test', 2)`, testDate,
			selected)
		f.Equal([]string{"acct 100", "acct 999"}, []string{f.describeStatement("a"), f.describeStatement("b")})
	})

	t.Run("pruned_day_adds_only_missing_statements", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 1, b 2, b 2, c 3"}, true)
		f.deleteWithoutCopy("a")
		f.Equal(model.Counts{Recorded: 4, Duplicates: 1}, f.relistAndRun("b 2", "c 3", "b 2", "a 1").Counts)
		f.Equal("acct 1", f.describeStatement("a"))
	})

	t.Run("day_pruned_by_format_2_preserves_replacements", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 999, b 1", "source: a 999, b 2", "file: a 100", "replace"}, true)
		f.Exec(`DELETE FROM daybook.pruned_listings`) // format 2 stores nothing of pruned rows

		f.EqualValues(2, f.relistAndRun("a 999", "b 1").OpenExceptions)
		f.EqualValues(1, f.replaceAllConflicts(), "the source has reverted b")
		f.Equal([]string{"acct 100", "acct 1"}, []string{f.describeStatement("a"), f.describeStatement("b")})
	})

	t.Run("pruned_row_hashes_match_golden_values", func(t *testing.T) {
		f := newPooledFixture(t)
		f.deliverRows([]string{"source: a 100"}, true)
		f.Equal([]int64{3591986179850072241, -6852108800027202384},
			f.QueryValue[[]int64](`SELECT id_hashes || row_hashes FROM daybook.pruned_listings`))
	})
}

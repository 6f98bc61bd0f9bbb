package db_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// readChanges reads all of a consumer's changes, in pages of pageSize. It formats each as its kind, ID and version.
func (f *fixture) readChanges(consumer string, pageSize int) (changes []string) {
	for {
		tx := f.BeginTx()
		batch, err := db.ReadNextChanges(f.Ctx, tx, consumer, pageSize)
		f.NoError(err)
		f.NoError(tx.Commit(f.Ctx))
		if len(batch) == 0 {
			return changes
		}
		for _, c := range batch {
			text := c.Kind
			if c.ID != "" {
				text = fmt.Sprint(c.Kind, " ", c.ID, " ", c.Version)
			}
			changes = append(changes, text)
		}
	}
}

func (f *fixture) addConsumer(consumer string, from statement.Date) {
	f.NoError(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: consumer, From: from}, model.Author{}))
}

var fromNow statement.Date

func TestFeed(t *testing.T) {
	t.Parallel()

	t.Run("delivers_every_change_except_restores", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate.AddDays(-1), "earlier", "acct")
		f.runFullPass(testDate.AddDays(-1))
		f.addConsumer("now", fromNow)
		f.addConsumer("now", fromNow)
		f.ErrorIs(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: "now", From: testDate}, model.Author{}),
			db.ErrRefused)
		f.insertPoolRow(testDate, "a", "first")
		f.insertPoolRow(testDate, "a", "second")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.Equal([]string{"recorded a 1", "settled", "replaced a 2"}, f.readChanges("now", 2))

		f.deleteStatement("a")
		f.runFullPass(testDate)
		f.Equal("second 0", f.describeStatement("a"))
		f.Empty(f.readChanges("now", 2))

		f.insertPoolRow(testDate, "b", "first")
		f.runFullPass(testDate)
		f.deleteStatement("b")
		f.setProcessorCredits("1")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("dismissed"))
		f.insertPoolRow(testDate, "b", "again")
		f.runFullPass(testDate)
		late := []string{"recorded b 1", "settled", "removed b 2", "recorded b 3", "settled"}
		f.Equal(late, f.readChanges("now", 2))

		f.addConsumer("dated", testDate)
		f.Equal(append([]string{"recorded a 1", "settled", "replaced a 2"}, late...), f.readChanges("dated", 100))
	})

	t.Run("delivers_batches_of_failed_pass_and_defers_settled", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("c", fromNow)
		f.insertPoolRow(testDate, "a", "acct")
		f.writeBatch(f.readBatch(testDate, f.planFullPass(testDate), 1))
		f.NoError(f.DB.FailPass(f.Ctx, testDate, f.now, "a test"))
		f.Equal([]string{"recorded a 1"}, f.readChanges("c", 10))

		plan := f.planFullPass(testDate)
		f.insertPoolRow(testDate, "b", "acct")
		_, err := f.DB.SettlePass(f.Ctx, testDate, plan.PassID)
		f.NoError(err)
		f.Empty(f.readChanges("c", 10))
		f.runFullPass(testDate)
		f.Equal([]string{"recorded b 1", "settled"}, f.readChanges("c", 10))
	})

	t.Run("out_of_order_commits_are_not_skipped_or_delayed", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate, "a", "first")
		f.insertPoolRow(testDate, "a", "second")
		f.runFullPass(testDate)
		slow := f.BeginTx()
		_, err := slow.Exec(f.Ctx,
			`SELECT daybook.resolve_exceptions('2026-01-15', '{2}', true, 'replaced', NULL, 'on-call', 'a test', 0)`)
		f.NoError(err)
		f.addConsumer("c", fromNow)

		f.insertPoolRow(testDate.AddDays(1), "b", "acct")
		f.runFullPass(testDate.AddDays(1))
		f.Equal([]string{"recorded b 1", "settled"}, f.readChanges("c", 10))
		f.NoError(slow.Commit(f.Ctx))
		f.Equal([]string{"replaced a 2"}, f.readChanges("c", 10))
	})

	t.Run("serializes_instances_and_acknowledges_on_commit", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("c", fromNow)
		f.addConsumer("other", fromNow)
		f.insertPoolRow(testDate, "a", "acct")
		f.insertPoolRow(testDate, "b", "acct")
		f.runFullPass(testDate)
		readOneChange := func(tx pgx.Tx) (id string) {
			f.NoError(tx.QueryRow(f.Ctx, `SELECT id FROM daybook.next_changes('c', 1)`).Scan(&id))
			return id
		}
		rolledBack, first := f.BeginTx(), f.BeginTx()
		f.Equal("a", readOneChange(rolledBack))
		f.NoError(rolledBack.Rollback(f.Ctx))
		f.Equal("a", readOneChange(first))

		second := make(chan []string, 1)
		go func() {
			defer close(second) // unblocks the test if f.readChanges fails
			second <- f.readChanges("c", 10)
		}()
		f.waitForLockWaiter()
		// The open page blocks only the second instance: not a run, a prune or another consumer.
		f.insertPoolRow(testDate, "c", "acct")
		f.runFullPass(testDate)
		f.Len(f.readChanges("other", 10), 5)
		f.Zero(f.pruneDay(testDate))

		f.NoError(first.Commit(f.Ctx))
		f.Equal([]string{"recorded b 1", "settled", "recorded c 1", "settled"}, <-second)
		f.EqualValues(3, f.pruneDay(testDate))
	})

	t.Run("stops_at_missing_statement_without_copy", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("c", fromNow)
		for _, id := range []string{"restored", "written-off", "kept-a-copy", "altered"} {
			f.insertPoolRow(testDate, id, id)
		}
		f.runFullPass(testDate)
		f.deleteWithoutCopy("restored")
		f.deleteWithoutCopy("written-off")
		f.deleteStatement("kept-a-copy")
		f.Exec(`UPDATE daybook.statements SET account = 'forged' WHERE id = 'altered'`)
		requireStop := func(row string) {
			_, err := f.SQL.Exec(f.Ctx, `SELECT daybook.next_changes('c')`)
			f.ErrorContains(err, "the statement of row "+row+" of 2026-01-15 is missing")
		}
		requireStop("1")

		f.setProcessor(func(s *statement.Statement) {
			if s.ID != "restored" {
				s.Reject("no longer")
			}
		})
		f.runFullPass(testDate)
		requireStop("2")
		f.NoError(f.decideOldest("dismissed"))
		f.Equal(
			"recorded restored, recorded kept-a-copy, recorded altered, settled, removed",
			f.QueryValue[string](
				`SELECT string_agg(concat_ws(' ', kind, account), ', ') FROM daybook.next_changes('c')`,
			),
		)
	})

	t.Run("scans_day_pruned_before_subscription", func(t *testing.T) {
		f := newPooledFixture(t)
		for _, id := range []string{"plain", "replaced", "resent", "from-a-duplicate", "gone"} {
			f.insertPoolRow(testDate, id, "acct")
		}
		f.insertPoolRow(testDate, "replaced", "other")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.EqualValues(5, f.pruneDay(testDate))
		f.insertPoolRow(testDate, "from-a-duplicate", "acct")
		f.runFullPass(testDate)
		for _, id := range []string{"resent", "from-a-duplicate", "gone"} {
			f.deleteWithoutCopy(id)
		}
		f.insertPoolRow(testDate, "resent", "acct")
		f.runFullPass(testDate)

		f.addConsumer("c", testDate)
		_, err := f.SQL.Exec(f.Ctx, `SELECT daybook.next_changes('c')`)
		f.ErrorContains(err, "row 5 of 2026-01-15 is missing")
		f.insertPoolRow(testDate, "gone", "acct")
		f.runFullPass(testDate)
		f.ElementsMatch([]string{
			"recorded plain 1", "recorded replaced 1", "recorded from-a-duplicate 1", "settled", "replaced replaced 2",
			"settled", "recorded resent 1", "settled", "recorded gone 1", "settled",
		}, f.readChanges("c", 2))
	})

	t.Run("pagination_delivers_each_change_once_and_reduces_lag", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`UPDATE daybook.settings SET batch_rows = 20, routing = 'region'`)
		f.LoadPool(sample.Pool{Date: testDate, Statements: 100, Invalid: 10})
		f.runFullPass(testDate)
		f.Exec(`SELECT setval('daybook.events_position_seq', 1)`) // as after logical replication
		f.LoadPool(sample.Pool{Date: testDate, Statements: 10, Seed: 1})
		f.runFullPass(testDate)
		f.addConsumer("whole", testDate)
		f.addConsumer("paged", testDate)

		whole := f.readChanges("whole", 1000)
		f.Len(whole, 112)
		f.Equal(5, f.QueryValue[int](`SELECT count(*) FROM daybook.next_changes('paged', 5)`))
		consumers, err := f.DB.ListConsumers(f.Ctx)
		f.NoError(err)
		f.Equal([]int64{107, 0}, []int64{consumers[0].Lag, consumers[1].Lag})
		f.WithinDuration(time.Now(), *consumers[0].BehindSince, time.Hour)
		f.Equal(whole[5:], f.readChanges("paged", 7))
	})

	t.Run("mirror_matches_table_after_random_history", func(t *testing.T) {
		f := newPooledFixture(t)
		days := []statement.Date{testDate, testDate.AddDays(1)}
		f.Exec(`SELECT daybook.subscribe(name) FROM unnest('{prompt, slow}'::text[]) AS name`)
		random := rand.New(rand.NewPCG(1, 0))
		for step := range 180 * *caseMultiplier {
			// Every 60 steps use two new IDs. The second day gets a quarter of the steps.
			id, date := fmt.Sprint(step/60, "-", random.IntN(2)), days[random.IntN(4)/3]
			switch random.IntN(10) {
			case 0, 1, 2:
				f.insertPoolRow(date, id, fmt.Sprint("acct", random.IntN(2)))
			case 3:
				credits, details := statement.MustAmount(fmt.Sprint(random.IntN(2))), []byte(fmt.Sprint(random.IntN(2)))
				f.setProcessor(func(s *statement.Statement) { s.Credits, s.Details = credits, details })
			case 4:
				f.deleteStatement(id)
			case 5, 6:
				newest := f.QueryValue[[]int64](`
					SELECT ARRAY(SELECT seq FROM daybook.exceptions WHERE resolution IS NULL
					             ORDER BY seq DESC LIMIT 2)`)
				for _, row := range newest {
					if err := f.decideRow(row, []string{"kept", "replaced", "dismissed"}[random.IntN(3)]); err != nil {
						f.ErrorIs(err, db.ErrRefused)
					}
				}
			default:
				f.runFullPass(date)
			}
			f.Exec(`SELECT mirror_changes('prompt', 100), mirror_changes('slow', 1) WHERE $1 % 3 = 0`, step)
		}

		// Restore each statement that is still missing, or dismiss its exception.
		for unsettled := true; unsettled; {
			open := f.runFullPass(days[0]).OpenExceptions + f.runFullPass(days[1]).OpenExceptions
			for unsettled = open > 0; open > 0; open-- {
				if err := f.decideOldest("dismissed"); err != nil {
					f.ErrorIs(err, db.ErrRefused)
					break
				}
			}
		}
		f.Exec(`SELECT mirror_changes('prompt', 10000), mirror_changes('slow', 10000)`)
		f.pruneDay(days[0])
		f.addConsumer("late", testDate)
		f.Exec(`SELECT mirror_changes('late', 10000)`)
		for _, consumer := range []string{"prompt", "slow", "late"} {
			f.Empty(f.QueryValue[[]string](`SELECT mirror_differs($1)`, consumer), consumer)
		}
		kinds := f.QueryValue[[]string](`SELECT array_agg(DISTINCT kind) FROM daybook.versions WHERE version > 1`)
		f.Equal([]string{"recorded", "removed", "replaced"}, kinds, "the steps must have made every kind of change")
		f.Equal(model.Settled, f.runFullPass(testDate).State)
	})

	t.Run("delivers_later_versions_outside_date_range", func(t *testing.T) {
		f := newPooledFixture(t)
		earlier := testDate.AddDays(-1)
		// replace makes one event, with the next version of each ID.
		replace := func(date statement.Date, account string, ids ...string) {
			for _, id := range ids {
				f.insertPoolRow(date, id, account)
			}
			f.runFullPass(date)
			open := f.QueryValue[[]int64](`SELECT array_agg(seq) FROM daybook.exceptions WHERE resolution IS NULL`)
			_, err := f.DB.DecideExceptions(f.Ctx, newDecision("replaced"), open...)
			f.NoError(err)
		}
		f.insertPoolRow(earlier, "beside", "first")
		f.insertPoolRow(earlier, "unrelated", "first")
		f.runFullPass(earlier)
		f.insertPoolRow(testDate, "moved", "first")
		f.runFullPass(testDate)
		replace(earlier, "second", "moved")
		replace(earlier, "third", "moved", "beside")
		replace(earlier, "fourth", "beside")
		replace(earlier, "fifth", "unrelated")

		f.addConsumer("c", testDate)
		replace(earlier, "sixth", "moved")
		f.ElementsMatch([]string{
			"recorded moved 1",
			"settled",
			"replaced moved 2",
			"replaced moved 3",
			"replaced beside 2",
			"replaced beside 3",
			"settled",
			"replaced moved 4",
		}, f.readChanges("c", 100))
	})

	t.Run("peek_neither_acknowledges_nor_blocks", func(t *testing.T) {
		f := newPooledFixture(t)
		f.addConsumer("c", fromNow)
		f.insertPoolRow(testDate, "a", "first")
		f.insertPoolRow(testDate, "b", "acct")
		f.insertPoolRow(testDate, "a", "second")
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.Exec(`SELECT daybook.next_changes('c', 1)`) // it is now in the middle of a batch
		page := func(tx pgx.Tx, function string) (rows []string) {
			f.NoError(tx.QueryRow(f.Ctx, `SELECT array_agg(c::text) FROM daybook.`+function+`('c') AS c`).Scan(&rows))
			return rows
		}

		instance := f.BeginTx()
		unread := page(instance, "next_changes")
		f.Len(unread, 3)
		readOnlyTx, err := f.SQL.BeginTx(f.Ctx, pgx.TxOptions{AccessMode: pgx.ReadOnly})
		f.NoError(err)
		f.Equal(unread, page(readOnlyTx, "peek_changes"))
		f.NoError(readOnlyTx.Commit(f.Ctx))
		f.NoError(instance.Rollback(f.Ctx))

		f.Equal("b", f.QueryValue[string](`SELECT id FROM daybook.peek_changes('c') LIMIT 1`))
		f.Equal(2, f.QueryValue[int](`SELECT count(*) FROM daybook.peek_changes('c', 2)`))
		f.Equal([]string{"recorded b 1", "settled", "replaced a 2"}, f.readChanges("c", 10))
	})
}

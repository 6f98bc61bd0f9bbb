package db_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// insertMovement inserts a pool row that changes an account's EUR balance from opening to closing.
func (f *fixture) insertMovement(date statement.Date, id, account string, opening, closing int) {
	f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
	        VALUES ($1, $2, $3, 'EUR', $4::integer, $5::integer, $4::integer)`, id, date, account, opening, closing)
}

// checkBreaks checks the changed days, as a worker does, and returns the IDs of all breaks.
func (f *fixture) checkBreaks() []string {
	f.NoError(f.DB.CheckContinuity(f.Ctx, statement.Date{}))
	return f.QueryValue[[]string](`SELECT ARRAY(SELECT id FROM daybook.breaks ORDER BY id)`)
}

func TestCheckContinuity(t *testing.T) {
	t.Parallel()

	t.Run("compares_opening_with_previous_closing", func(t *testing.T) {
		f := newPooledFixture(t)
		later := testDate.AddDays(400)
		for _, account := range []string{"quiet", "shuffled", "wrong", "skipped", "twice", "other currency"} {
			f.insertMovement(testDate, account, account, 0, 1314)
		}
		f.runFullPass(testDate)
		f.insertMovement(later, "quiet 1", "quiet", 1314, 7)
		f.insertMovement(later, "shuffled 3", "shuffled", 1314, 30)
		f.insertMovement(later, "shuffled 2", "shuffled", 20, 1314)
		f.insertMovement(later, "shuffled 1", "shuffled", 1314, 20)
		f.insertMovement(later, "wrong 1", "wrong", 5_000_000, 5_000_001)
		f.insertMovement(later, "skipped 1", "skipped", 1314, 10)
		f.insertMovement(later, "skipped 3", "skipped", 20, 30)
		f.insertMovement(later, "twice 1", "twice", 1314, 10)
		f.insertMovement(later, "twice 2", "twice", 1314, 10)
		f.insertMovement(later, "new", "new", 99, 1)
		f.Exec(`INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		        VALUES ('dollars', $1, 'other currency', 'USD', 5, 0, 0)`, later)
		f.Nil(f.runFullPass(later).Breaks, "it has not been checked")
		f.Equal([]string{"skipped 3", "twice 2", "wrong 1"}, f.checkBreaks())

		breaks, err := f.DB.VerifyContinuity(f.Ctx, later)
		f.NoError(err)
		f.Equal(db.Break{ID: "wrong 1", Account: "wrong", Currency: "EUR", Opening: "5000000.00",
			PreviousID: new("wrong"), PreviousDate: testDate, PreviousClosing: new("1314.00")}, breaks[2])

		// A late statement repairs a break on its own day, and a missed day repairs one on the day after it.
		f.insertMovement(later, "skipped 2", "skipped", 10, 20)
		f.runFullPass(later)
		f.insertMovement(testDate.AddDays(1), "wrong 0", "wrong", 1314, 5_000_000)
		f.runFullPass(testDate.AddDays(1))
		f.Equal([]string{"twice 2"}, f.checkBreaks())
	})

	// Days arrive in any order and in parts, and statements are replaced. There are only three different balances, so
	// many accounts have loops and ties.
	t.Run("matches_brute_force_oracle", func(t *testing.T) {
		const days, balances = 4, 3
		accounts := 100 * *caseMultiplier
		f := newFixture(t)
		random := rand.New(rand.NewPCG(1, 2))
		var rows []movement
		for a := range accounts {
			balance := 0
			for n := range 1 + random.IntN(8) {
				next := random.IntN(balances)
				rows = append(rows,
					movement{fmt.Sprint(a, "-", n), fmt.Sprint(a), n * days / 8, transition{balance, next}})
				balance = next
			}
		}
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })

		stored, brokenCount := map[string]movement{}, 0
		for part := range slices.Chunk(rows, len(rows)/4+1) {
			for _, r := range part {
				if random.IntN(10) == 0 { // resend a random row instead, with another closing balance and day
					r = rows[random.IntN(len(rows))]
					r.closing, r.day = random.IntN(balances), random.IntN(days)
				}
				f.insertMovement(testDate.AddDays(r.day), r.id, r.account, r.opening, r.closing)
			}
			for _, day := range random.Perm(days) {
				f.runFullPass(testDate.AddDays(day))
				f.checkBreaks()
				_, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"),
					db.ExceptionFilter{Date: testDate.AddDays(day)})
				f.NoError(err)
			}
			f.checkBreaks()

			for _, s := range f.QueryValue[[]struct {
				ID, Account           string
				Day, Opening, Closing int
			}](`
				SELECT jsonb_agg(s)
				FROM (SELECT id, account, business_date - $1 AS day, opening::integer, closing::integer
				      FROM daybook.statements) AS s`, testDate) {
				stored[s.ID] = movement{s.ID, s.Account, s.Day, transition{s.Opening, s.Closing}}
			}
			found := f.QueryValue[map[string]int](`
				SELECT jsonb_object_agg(account, day)
				FROM (SELECT account, min(business_date) - $1 AS day FROM daybook.breaks GROUP BY account) AS firsts`,
				testDate)
			for a := range accounts {
				byDay := make([][]transition, days)
				for _, r := range stored {
					if r.account == fmt.Sprint(a) {
						byDay[r.day] = append(byDay[r.day], r.transition)
					}
				}
				actual, has := found[fmt.Sprint(a)]
				if !has {
					actual = -1
				}
				f.Equal(findFirstBreakDay(byDay, balances), actual, "account %d: %v", a, byDay)
			}
			brokenCount = len(found)
		}
		f.True(brokenCount > accounts/10 && brokenCount < accounts*9/10, "%d accounts have a break", brokenCount)
	})

	// Two histories with separate accounts end in the same statements. One sends them directly. The other sends wrong
	// values and then corrects them, in random order and with checks in between.
	t.Run("is_independent_of_arrival_order", func(t *testing.T) {
		const days, balances = 3, 3
		f := newPooledFixture(t)
		random := rand.New(rand.NewPCG(17, 0))
		generateTransition := func() transition { return transition{random.IntN(balances), random.IntN(balances)} }
		var rows []movement
		for n := range 150 * *caseMultiplier {
			rows = append(rows, movement{fmt.Sprint(n), fmt.Sprint(n / 6), random.IntN(days), generateTransition()})
		}
		deliver := func(history string, rows []movement) {
			for _, r := range rows {
				f.insertMovement(testDate.AddDays(r.day), history+r.id, history+r.account, r.opening, r.closing)
			}
			for _, day := range random.Perm(days) {
				f.runFullPass(testDate.AddDays(day))
				_, err := f.DB.DecideMatchingExceptions(f.Ctx, newDecision("replaced"),
					db.ExceptionFilter{Date: testDate.AddDays(day)})
				f.NoError(err)
				f.checkBreaks()
			}
		}
		listBreaks := func(history string) []string {
			return f.QueryValue[[]string](`
				SELECT ARRAY(
				    SELECT replace(ROW(id, business_date, opening, previous_id, previous_closing)::text, $1, '')
				    FROM daybook.breaks
				    WHERE starts_with(id, $1)
				    ORDER BY id
				)`, history)
		}
		deliver("direct", rows)

		var wrong []movement
		for _, i := range random.Perm(len(rows)) {
			wrong = append(wrong, movement{rows[i].id, rows[i].account, random.IntN(days), generateTransition()})
		}
		deliver("corrected", wrong)
		random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		for part := range slices.Chunk(rows, len(rows)/2) {
			deliver("corrected", part)
		}
		f.NotEmpty(listBreaks("direct"))
		f.Equal(listBreaks("direct"), listBreaks("corrected"))
	})
}

// claimBreaks claims the new breaks for runID, and returns the count that its alarm would report.
func (f *fixture) claimBreaks(runID string) int64 {
	claimed, err := f.DB.ClaimNewBreaks(f.Ctx, runID)
	f.NoError(err)
	return claimed.Breaks
}

func TestClaimNewBreaks(t *testing.T) {
	t.Parallel()

	t.Run("claims_each_break_once", func(t *testing.T) {
		f := newPooledFixture(t)
		checkAndClaim := func(runID string) int64 { f.checkBreaks(); return f.claimBreaks(runID) }
		f.insertMovement(testDate, "a", "acct", 0, 1)
		f.insertMovement(testDate, "b", "acct", 2, 3)
		f.runFullPass(testDate)
		f.EqualValues(1, checkAndClaim("first"))
		f.EqualValues(1, checkAndClaim("first"), "a retry must return the same count")
		f.Zero(checkAndClaim("second"))

		f.insertMovement(testDate, "c", "acct", 3, 4)
		f.runFullPass(testDate)
		_, err := f.DB.VerifyContinuity(f.Ctx, testDate)
		f.NoError(err)
		f.Zero(checkAndClaim("third"))
		f.insertMovement(testDate, "d", "acct", 8, 9)
		f.runFullPass(testDate)
		f.EqualValues(1, checkAndClaim("fourth"))

		f.insertMovement(testDate, "d", "acct", 5_000_000, 9)
		f.runFullPass(testDate)
		f.NoError(f.decideOldest("replaced"))
		f.EqualValues(1, checkAndClaim("fifth"), "the replacement makes it a different break")
	})

	t.Run("defers_only_for_day_that_could_resolve_break", func(t *testing.T) {
		f := newPooledFixture(t)
		f.insertPoolRow(testDate.AddDays(-100), "its run was terminated", "another")
		f.planFullPass(testDate.AddDays(-100))
		f.Exec(`UPDATE daybook.passes SET started_at = now() - interval '100 days'`)
		missed := testDate.AddDays(1)
		for n := range 3 {
			f.insertMovement(testDate.AddDays(n), fmt.Sprint("chains ", n), "chains", n, n+1)
			f.insertMovement(testDate.AddDays(n), fmt.Sprint("wrong ", n), "wrong", n/2, 0)
		}
		f.runFullPass(testDate)
		f.runFullPass(testDate.AddDays(2)) // newest first, as in the Midnight workflow
		f.Equal([]string{"chains 2", "wrong 2"}, f.checkBreaks())
		f.Zero(f.claimBreaks("while it is waiting"))

		f.planFullPass(missed)
		f.NoError(f.DB.FailPass(f.Ctx, missed, f.now, "a test"))
		f.checkBreaks()
		f.Zero(f.claimBreaks("while it has failed"))
		f.runFullPass(missed)
		f.Zero(f.claimBreaks("when it settled during the check"))
		f.Equal([]string{"wrong 2"}, f.checkBreaks())
		f.EqualValues(1, f.claimBreaks("afterwards"))
	})
}

// transition is a statement's opening and closing balance.
type transition struct{ opening, closing int }

// movement is a generated statement. day counts from the test's first date.
type movement struct {
	id, account string
	day         int
	transition
}

// findFinalBalances tries every permutation of transitions, starting at the balance start, and returns the reachable
// final balances.
func findFinalBalances(start int, transitions []transition) (found []int) {
	if len(transitions) == 0 {
		return []int{start}
	}
	for i, a := range transitions {
		if a.opening == start {
			found = append(found, findFinalBalances(a.closing, slices.Delete(slices.Clone(transitions), i, i+1))...)
		}
	}
	return found
}

// findFirstBreakDay returns the index of an account's first day whose statements chain in no permutation, or -1.
func findFirstBreakDay(days [][]transition, balances int) int {
	var reachable []int
	for balance := range balances {
		reachable = append(reachable, balance)
	}
	for i, transitions := range days {
		var next []int
		for _, from := range reachable {
			next = append(next, findFinalBalances(from, transitions)...)
		}
		slices.Sort(next)
		if reachable = slices.Compact(next); len(reachable) == 0 {
			return i
		}
	}
	return -1
}

func TestVerifyContinuity(t *testing.T) {
	f := newPooledFixture(t)
	f.insertMovement(testDate, "a", "acct", 0, 1)
	f.insertMovement(testDate, "b", "acct", 0, 2)
	f.runFullPass(testDate)
	f.Equal([]string{"b"}, f.checkBreaks())
	f.Exec(`UPDATE daybook.breaks SET id = 'a'`) // as format 2 may have it
	_, err := f.DB.VerifyContinuity(f.Ctx, testDate)
	f.NoError(err)
	f.Equal([]string{"b"}, f.checkBreaks())
}

func TestAcceptBreaks(t *testing.T) {
	f := newPooledFixture(t)
	next := testDate.AddDays(1)
	for _, account := range []string{"reopened", "wrong"} {
		f.insertMovement(testDate, account+" 1", account, 0, 10)
		f.insertMovement(next, account+" 2", account, 0, 5)
	}
	f.runFullPass(testDate)
	f.runFullPass(next)
	f.checkBreaks()
	accept := func(ids ...string) (int64, error) {
		return f.DB.AcceptBreaks(f.Ctx, next, ids, model.Author{Actor: "on-call", Reason: "it is right"})
	}

	_, err := accept("reopened 2", "mistyped")
	f.ErrorIs(err, db.ErrRefused)
	f.EqualValues(2, *f.GetDay(next).Breaks)
	for _, expected := range []int64{1, 0} {
		accepted, err := accept("reopened 2")
		f.NoError(err)
		f.Equal(expected, accepted)
	}
	f.EqualValues(1, *f.GetDay(next).Breaks)
	f.EqualValues(1, f.claimBreaks("first"))
	breaks, err := f.DB.VerifyContinuity(f.Ctx, next)
	f.NoError(err)
	f.Equal([]string{"it is right", ""}, []string{breaks[0].AcceptedReason, breaks[1].AcceptedReason})

	f.insertMovement(testDate, "reopened 1", "reopened", 0, 11)
	f.runFullPass(testDate)
	f.NoError(f.decideOldest("replaced"))
	f.checkBreaks()
	f.EqualValues(2, *f.GetDay(next).Breaks)
	f.EqualValues(1, f.claimBreaks("second"))
	accepted, err := accept()
	f.NoError(err)
	f.EqualValues(2, accepted)
}

func TestGetContinuityFailure(t *testing.T) {
	f := newPooledFixture(t)
	getFailure := func() *db.ContinuityFailure {
		found, err := f.DB.GetContinuityFailure(f.Ctx)
		f.NoError(err)
		return found
	}
	f.insertPoolRow(testDate, "a", "acct")
	f.runFullPass(testDate)
	f.Nil(getFailure())
	f.Exec(`UPDATE daybook.passes SET ended_at = now() - interval '31 minutes';
	        UPDATE daybook.events SET happened_at = now() - interval '31 minutes'`)
	f.Equal(&db.ContinuityFailure{LastDay: testDate}, getFailure())
	f.NoError(f.DB.RecordContinuityError(f.Ctx, "the disk is full"))
	f.Equal(&db.ContinuityFailure{LastDay: testDate, LastError: "the disk is full"}, getFailure())

	f.Exec(`UPDATE daybook.settings SET continuity = false`)
	f.Nil(getFailure())
	f.Exec(`UPDATE daybook.settings SET continuity = true`)
	f.checkBreaks()
	f.NotNil(getFailure(), "the last step of the check may be the one that fails")
	f.claimBreaks("run")
	f.Nil(getFailure())

	f.Exec(`UPDATE daybook.statements SET credits = 5`)
	f.repairDay(testDate)
	f.Nil(getFailure(), "the change is too recent for the check to be overdue")
}

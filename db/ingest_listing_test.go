package db_test

import (
	"errors"
	"testing"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

func (f *fixture) beginListing() (model.PassRequest, model.PassID) {
	return f.beginListingForDate(testDate)
}

// beginListingForDate enables the source, and opens a pass that lists the day, even if it has been listed before.
func (f *fixture) beginListingForDate(date statement.Date) (model.PassRequest, model.PassID) {
	f.Exec(`UPDATE daybook.settings SET source = true`)
	f.now = f.now.Add(time.Second)
	request := model.PassRequest{Date: date, RequestedAt: f.now, Manual: true, Relist: new(f.now)}
	pass, err := f.DB.BeginListing(f.Ctx, "run", request, "eu")
	f.NoError(err)
	return request, pass
}

// listAndRun runs a pass that begins with a listing.
func (f *fixture) listAndRun(date statement.Date, list db.Lister) model.Day {
	request, pass := f.beginListingForDate(date)
	f.NoError(f.DB.InsertListing(f.Ctx, date, pass, "eu", db.Origin{}, list))
	plan, err := f.DB.PlanPass(f.Ctx, "run", request)
	f.NoError(err)
	return f.writeAndSettle(date, plan)
}

func newUTCLister(feed func(db.AddRowFunc) error) db.Lister {
	return func(add db.AddRowFunc) (string, error) { return "UTC", feed(add) }
}

func TestInsertListing(t *testing.T) {
	t.Parallel()

	t.Run("requires_running_pass_without_listing", func(t *testing.T) {
		f := newPooledFixture(t)
		pool := sample.Pool{Date: testDate, Statements: 10}
		_, superseded := f.beginListing()
		request, running := f.beginListing()
		mismatchedToken := model.PassID{PassNumber: running.PassNumber, Token: superseded.Token}

		f.ErrorIs(
			f.DB.InsertListing(f.Ctx, testDate, superseded, "eu", db.Origin{}, newUTCLister(pool.AddRows)),
			db.ErrStale,
		)
		f.ErrorIs(
			f.DB.InsertListing(f.Ctx, testDate, mismatchedToken, "eu", db.Origin{}, newUTCLister(pool.AddRows)),
			db.ErrStale,
		)
		_, err := f.DB.PlanPass(f.Ctx, "run", request)
		f.ErrorIs(err, db.ErrUnlisted)
		_, err = f.DB.SettlePass(f.Ctx, testDate, running)
		f.ErrorIs(err, db.ErrStale)

		f.NoError(f.DB.InsertListing(f.Ctx, testDate, running, "us", db.Origin{}, newUTCLister(pool.AddRows)))
		second := sample.Pool{Date: testDate, Statements: 20}
		f.ErrorIs(
			f.DB.InsertListing(f.Ctx, testDate, running, "eu", db.Origin{}, newUTCLister(second.AddRows)),
			db.ErrStale,
		)
		plan, err := f.DB.PlanPass(f.Ctx, "run", request)
		f.NoError(err)
		f.Equal(running, plan.PassID)
		f.EqualValues(10, plan.Rows)
	})

	t.Run("excludes_rows_of_concurrent_feeder", func(t *testing.T) {
		f := newPooledFixture(t)
		_, pass := f.beginListing()
		pool := sample.Pool{Date: testDate, Statements: 3000}
		f.NoError(
			f.DB.InsertListing(f.Ctx, testDate, pass, "eu", db.Origin{}, newUTCLister(func(add db.AddRowFunc) error {
				first := pool.AddRows(add)
				f.WaitForQuery(`SELECT is_called FROM daybook.pool_seq_seq`)
				f.Exec(`INSERT INTO daybook.pool (id, business_date) VALUES ('fed', $1)`, testDate)
				return errors.Join(first, pool.AddRows(add))
			})),
		)
		f.Equal([]int{6000, 0}, f.QueryValue[[]int](`
			SELECT ARRAY[count(*), count(*) FILTER (WHERE id = 'fed')]
			FROM daybook.origins AS l, daybook.list_pool_rows(l.business_date, seqs)`))
		f.EqualValues(6000, f.QueryValue[int](`SELECT listed FROM daybook.listings`))
	})
}

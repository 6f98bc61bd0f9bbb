package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/statement"
)

var faultInjectorAuthor = model.Author{Actor: "fault-injector", Reason: "a test"}

// startClosingLoop repeatedly closes and reopens the past days, concurrently with the faults and the corrections. While
// the days are closed, their seal must verify. It also erases their IDs one at a time. stop reopens the days, and
// returns the first error that no injected fault explains.
func (s *faultInjector) startClosingLoop(seed uint64) (stop func() error) {
	ctx, cancel := context.WithCancel(s.Ctx)
	database, err := db.Open(s.URL(), 4)
	s.NoError(err)
	c := &closingLoop{random: rand.New(rand.NewPCG(seed, 0)),
		DB: database,
		Connect: func(context.Context) (operations.Temporal, error) {
			return operations.Temporal{}, errors.New("no webhook")
		}}
	var group errgroup.Group
	group.Go(func() error {
		defer database.Close()
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			err := cmp.Or(c.eraseRandomID(ctx), c.closeOrVerify(ctx))
			if err != nil && ctx.Err() == nil && !db.IsSessionError(err) &&
				!errors.Is(err, closing.ErrDaysKeepChanging) {
				return err
			}
		}
		return nil
	})
	return func() error {
		cancel()
		err := group.Wait()
		s.T.Logf("closings: %d; seals verified: %d; erasures: %d", c.closings, c.verified, c.erasures)
		s.runStarter(exitOK, "reopen", pastDays[0].Date.String(), "--reason", "a test")
		return err
	}
}

type closingLoop struct {
	operations.Deployment
	random                       *rand.Rand
	closings, verified, erasures int
}

// eraseRandomID erases an ID of a past day, with probability 1/3. The previews add details to those IDs.
func (c *closingLoop) eraseRandomID(ctx context.Context) error {
	past := pastDays[c.random.IntN(2)]
	id := past.BuildStatement(c.random.IntN(past.Statements)).ID
	if c.random.IntN(3) > 0 {
		return nil
	}
	erased, err := retention.EraseDetails(
		ctx,
		c.Deployment,
		retention.EraseInput{ID: id, Apply: true, Author: faultInjectorAuthor},
	)
	if erased.Applied {
		c.erasures++
	}
	if errors.Is(err, db.ErrRefused) { // a concurrent exception, or a failover lost the erasure's record
		return nil
	}
	return err
}

// closeOrVerify closes the days if they are open. Otherwise it verifies their seal, and reopens them with probability
// 1/4.
func (c *closingLoop) closeOrVerify(ctx context.Context) error {
	before, err := c.DB.ListClosings(ctx)
	if err != nil {
		return err
	}
	if len(before) == 0 || before[0].Seal == "" {
		return c.closeDays(ctx, pastDays[c.random.IntN(2)].Date)
	}

	days := model.DateRange{First: pastDays[0].Date, Last: before[0].ClosedThrough}
	verified, err := check.VerifyRange(ctx, c.Deployment, check.VerifyInput{DateRange: days, Seal: before[0].Seal})
	if err != nil {
		return err
	}
	after, err := c.DB.ListClosings(ctx)
	if err != nil || len(after) == 0 || !after[0].MadeAt.Equal(before[0].MadeAt) { // a failover lost the closing
		return err
	}
	if err := verified.Err(); err != nil {
		return fmt.Errorf("a closed day has changed: %w", err)
	}
	if c.verified++; c.random.IntN(4) == 0 {
		_, err = closing.ReopenDays(ctx, c.Deployment, days.First, faultInjectorAuthor)
	}
	return err
}

// closeDays dismisses the rows that were held for a closed day, accepts the known breaks, and then closes. It skips the
// reconciliation, because the source never stops changing.
func (c *closingLoop) closeDays(ctx context.Context, through statement.Date) error {
	for _, past := range pastDays {
		_, err := c.DB.DecideMatchingExceptions(
			ctx,
			model.Decision{
				Resolution: "dismissed",
				Author:     model.Author{Actor: "fault-injector", Reason: "it was late"},
			},
			db.ExceptionFilter{Date: past.Date, Kind: "closed"},
		)
		if err != nil {
			return err
		}
		if _, err := c.DB.AcceptBreaks(ctx, past.Date, nil, faultInjectorAuthor); err != nil {
			return err
		}
	}
	in := closing.Input{Through: through, SkipReconcile: true, Author: faultInjectorAuthor}
	closed, err := closing.CloseDays(ctx, c.Deployment, in)
	if closed.Seal != "" {
		c.closings++
	}
	return err
}

func (s *faultInjector) dismissPastExceptions() {
	for _, past := range pastDays {
		s.runStarter(exitOK, "exceptions", "dismiss", "--date", past.Date.String(), "--reason", "a test")
	}
}

// requireClosable requires that the past days can be closed after the faults, once their exceptions are dismissed, and
// that their seal still verifies after another change to the source. It returns the seal.
func (s *faultInjector) requireClosable() (seal string) {
	first, last := pastDays[0].Date.String(), pastDays[1].Date.String()
	s.dismissPastExceptions()
	s.acceptBreaks(pastDays[0].Date, pastDays[1].Date)
	seal = s.closeBooks(last)
	s.mutateSource()
	s.Contains([]int{exitOK, exitOpenExceptions}, s.tryStarter("backfill", first, last, "--relist").Status)
	s.runStarter(exitOK, "verify", first, last, "--seal", seal)
	s.Zero(s.QueryValue[int](`SELECT count(details) FROM daybook.statements JOIN daybook.erased_ids USING (id)`))
	return seal
}

// requireExpirable requires that the closed past days expire, and that seal and the following day still verify.
func (s *faultInjector) requireExpirable(seal string) {
	first, last := pastDays[0].Date.String(), pastDays[1].Date.String()
	s.dismissPastExceptions()
	s.updateSettings("keep_statements = '30d'")
	s.Equal([]statement.Date{pastDays[0].Date, pastDays[1].Date}, s.runHousekeeping(exitOK).Expired)
	s.Zero(s.QueryValue[int](`SELECT count(*) FROM daybook.versions WHERE business_date <= $1`, last))
	s.runStarter(exitOK, "verify", first, testDate.String())
	s.runStarter(exitOK, "verify", first, last, "--seal", seal)
}

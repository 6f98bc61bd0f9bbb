package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// pastDays are recorded before the faults begin. During the faults their source keeps changing, and they are
// reconciled.
var pastDays = []sample.Pool{{Date: testDate.AddDays(-2), Statements: 40}, {Date: testDate.AddDays(-1), Statements: 40}}

// stableRowCount is the number of leading rows of each past day that the source never changes. Only those are voided
// manually, so that they stay void.
const stableRowCount = 10

// mutateSource adds, updates, deletes or moves five rows of the past days.
func (s *faultInjector) mutateSource() {
	s.source.updateLocked(func() {
		for range 5 {
			first := s.random.IntN(2)
			from, to := pastDays[first].Date, pastDays[1-first].Date
			rows := s.source.days[from]
			i := stableRowCount + s.random.IntN(len(rows)-stableRowCount)
			switch row := rows[i]; s.random.IntN(4) {
			case 0:
				rows = append(rows, sample.Pool{Date: from, Seed: s.random.Uint64()}.BuildStatement(0))
			case 1:
				rows[i].Credits = statement.MustAmount(fmt.Sprint(s.random.IntN(3)))
				rows[i].Closing = rows[i].Balance()
			case 2:
				row.Date = to
				s.source.days[to] = append(s.source.days[to], row)
				fallthrough
			case 3:
				rows = slices.Delete(rows, i, i+1)
			}
			s.source.days[from] = rows
		}
	})
}

// startRandomCorrection starts a reconciliation of the past days, a preview of any day, or a re-run or relist of a past
// day.
func (s *faultInjector) startRandomCorrection() {
	starter, err := s.newOperations().NewStarter(s.Ctx)
	s.NoError(err)
	starter.Timeouts = s.timeouts
	switch anyDay, choice := testDate.AddDays(-s.random.IntN(3)), s.random.IntN(5); {
	case choice < 3:
		first, last := pastDays[0].Date, pastDays[1].Date
		r, err := s.DB.OpenReconciliation(s.Ctx, db.StatementFilter{From: first, To: last}, "fault-injector")
		s.NoError(err)
		run, err := starter.StartReconciliation(s.Ctx, r, first, last)
		s.NoError(err)
		s.reconciliationID = run.GetID()
	case choice == 3 || anyDay == testDate:
		// The flag changes only the details, which the model ignores.
		r, err := s.DB.OpenRestatement(
			s.Ctx,
			db.RestatementScope{From: anyDay, To: anyDay, FlagsOn: []string{"marked"}},
			"fault-injector",
		)
		if errors.Is(err, db.ErrRefused) { // the day has been pruned
			return
		}
		s.NoError(err)
		_, err = starter.StartPreview(s.Ctx, r)
		s.NoError(err)
	default:
		s.startWorkflow(model.StartInput{Date: anyDay, Manual: true, Rerun: true, Relist: s.random.IntN(2) == 0})
	}
}

// voidRandomStatements voids a stable row of a past day and a fed statement of testDate. It returns the number voided.
func (s *faultInjector) voidRandomStatements() (voidedCount int) {
	stable := pastDays[s.random.IntN(2)].BuildStatement(s.random.IntN(stableRowCount))
	for _, id := range []string{stable.ID, s.fedRows[s.random.IntN(len(s.fedRows))].ID} {
		_, err := s.DB.VoidStatements(s.Ctx, []string{id}, model.Author{Actor: "fault-injector", Reason: "a test"})
		if !errors.Is(err, db.ErrRefused) { // it is missing, or has not been recorded
			s.NoError(err)
			voidedCount++
		}
	}
	return voidedCount
}

// startApplyLoop applies every restatement as soon as it is previewed, concurrently with the faults. stop returns the
// first error that no injected fault explains.
func (s *faultInjector) startApplyLoop(seed uint64) (stop func() error) {
	ctx, cancel := context.WithCancel(s.Ctx)
	random := rand.New(rand.NewPCG(seed, 0))
	database, err := db.Open(s.URL(), 4)
	s.NoError(err)
	applyOnce := func() error {
		all, err := database.ListRestatements(ctx)
		for _, r := range all {
			if r.State == "previewed" || r.State == "partly applied" {
				void := r.IsReconciliation() && random.IntN(2) == 0
				err := database.ApplyRestatement(
					ctx,
					db.ApplyOptions{Number: r.Number, Void: void, Actor: "fault-injector", Reason: "a test"},
				)
				if !errors.Is(err, db.ErrRefused) { // a failover lost it, or its day is pruned or closed
					return err
				}
			}
		}
		return err
	}
	var applier errgroup.Group
	applier.Go(func() error {
		defer database.Close()
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if err := applyOnce(); err != nil && ctx.Err() == nil && !db.IsSessionError(err) {
				return err
			}
		}
		return nil
	})
	return func() error { cancel(); return applier.Wait() }
}

// excludeManuallyVoided returns statements without those whose manual void survived the failover.
func (s *faultInjector) excludeManuallyVoided(statements []statement.Statement) []statement.Statement {
	void := s.QueryValue[[]string](`SELECT ARRAY(SELECT id FROM daybook.versions WHERE voided = 'by hand')`)
	return slices.DeleteFunc(slices.Clone(statements), func(row statement.Statement) bool {
		return slices.Contains(void, row.ID)
	})
}

// dismissMovedIDs dismisses the exception of each statement that the test deleted, and that a relist then recorded on
// the day to which the source had moved it. Guarantee 8 leaves that decision to an operator.
func (s *faultInjector) dismissMovedIDs() {
	_, err := s.DB.DecideExceptions(
		s.Ctx,
		model.Decision{Resolution: "dismissed", Author: model.Author{Actor: "fault-injector", Reason: "it has moved"}},
		s.QueryValue[[]int64](`
			SELECT array_agg(seq)
			FROM daybook.exceptions AS e
			JOIN daybook.statements AS s USING (id)
			WHERE lost AND resolution IS NULL AND s.business_date <> e.business_date`)...)
	s.NoError(err)
}

// requireReconciled requires that, after the faults, one reconciliation makes the past days equal to the source, and
// that every restatement's applied count matches its versions.
func (s *faultInjector) requireReconciled() {
	rerun := func() {
		for _, past := range pastDays {
			result := s.tryStarter("run", past.Date.String(), "--again")
			if result.Status == exitFailure { // it joined a run that was already failing
				result = s.tryStarter("run", past.Date.String(), "--again")
			}
			s.Contains([]int{exitOK, exitOpenExceptions}, result.Status, result.Stderr)
		}
	}
	rerun()
	s.dismissMovedIDs()
	s.Positive(s.voidRandomStatements(), "there is a statement to void")
	s.mutateSource()
	found := s.runReconcile(pastDays[0].Date, pastDays[1].Date)
	s.runRestate(exitOK, "apply", fmt.Sprint(found.Number), "--void", "--reason", "a test")
	rerun()
	for _, past := range pastDays {
		s.requireStored(past.Date, s.excludeManuallyVoided(s.source.days[past.Date]))
		actual := s.getStatus(past.Date)
		s.Equal(model.Settled, actual.State)
		s.Equal(
			actual.Pool,
			actual.Pruned+s.QueryValue[int64](`SELECT count(*) FROM daybook.pool WHERE business_date = $1`, past.Date),
		)
	}

	all, err := s.DB.ListRestatements(s.Ctx)
	s.NoError(err)
	for _, r := range all {
		s.T.Logf("%s %d is %s, with %d applied and %d skipped", r.Kind, r.Number, r.State, r.Applied, r.SkippedOnApply)
		s.Equal(r.Applied, s.QueryValue[int64](`SELECT count(*) FROM daybook.versions WHERE made_by LIKE $1`,
			fmt.Sprintf("%% restatement %d as %%", r.Number)))
		if r.State == "applied" {
			s.Equal(r.Added+r.Changed+r.Gone-r.NotVoided, r.Applied+r.SkippedOnApply)
		}
	}
}

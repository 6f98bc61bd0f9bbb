package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/closing"
	"github.com/daybook/daybook/internal/operations/correct"
	"github.com/daybook/daybook/internal/operations/run"
	"github.com/daybook/daybook/statement"
)

const demoConsumer, demoActor = "demo", "the demo"

// runGeneratedDemo runs the generated day, which the workers' source lists. It then reconciles and restates the day,
// consumes its changes, and closes it. The return values are those of [app.runFileDemo].
func (a *app) runGeneratedDemo(ctx context.Context, result *demoResult, ledger *demo.Ledger) (resultErr, err error) {
	pool := ledger.Pool
	subscription := db.Subscription{Consumer: demoConsumer, From: pool.Date}
	if err := a.db.InsertConsumer(ctx, subscription, model.Author{Actor: demoActor}); err != nil {
		return nil, err
	}
	a.logf("The source has %s for %s, plus %d duplicates, %d conflicts and %d invalid rows.",
		operations.FormatCount(pool.Statements, "statement"), pool.Date, pool.Duplicates, pool.Conflicts, pool.Invalid)
	a.logf("Three regions start the day concurrently, and a fourth tries after it has finished.")
	if err := a.startFromAllRegions(ctx, result, pool.Date); err != nil {
		return nil, err
	}
	result.Executions, result.Seconds, err = demo.CountExecutions(ctx, a.temporal.Client, pool.Date)
	if err != nil {
		return nil, err
	}
	a.logf("A posting is backdated in the source. A reconciliation finds it, and is applied.")
	reconciled, err := a.reconcileBackdatedPosting(ctx, ledger)
	if err != nil {
		return nil, err
	}
	result.Reconciled = &reconciled
	a.logf("A change to the Processor is previewed on that day and applied. Then a consumer reads the changes.")
	if result.Restated, err = a.restateWithRefund(ctx, pool.Date); err != nil {
		return nil, err
	}
	if result.Delivered, err = demo.ConsumeChanges(ctx, a.db, demoConsumer); err != nil {
		return nil, err
	}

	if err := a.loadTotalsAndExceptions(ctx, result, pool.Date, pool.Date); err != nil {
		return nil, err
	}
	a.logf("The exceptions are dismissed, the day is closed, and it is verified against its seal.")
	if result.Closed, err = a.closeDay(ctx, pool.Date); err != nil {
		return nil, err
	}

	settled, err := a.db.GetDay(ctx, pool.Date)
	if err != nil {
		return nil, err
	}
	result.Days = run.Results{{Day: settled, Started: true}}
	if !result.hasExpectedCounts(pool) {
		return errors.New("the demo's results do not match the statements that it generated; " +
			"this is a bug in Daybook, so please report it with the output above"), nil
	}
	a.logf("All counts match: the day ran once, every statement was stored once, and every change was delivered once.")
	return nil, nil
}

// hasExpectedCounts reports whether the generated day ran once, and its counts equal those of pool plus the backdated
// posting. That posting causes a second "settled" change.
func (d demoResult) hasExpectedCounts(pool sample.Pool) bool {
	expected := model.Counts{
		Recorded:   int64(pool.Statements) + 1,
		Duplicates: int64(pool.Duplicates),
		Exceptions: int64(pool.Conflicts + pool.Invalid),
	}
	var stored int64
	for _, total := range d.Totals {
		stored += total.Statements
	}
	return d.Executions == 1 && d.Days[0].State == model.Settled && d.Days[0].Counts == expected &&
		stored == expected.Recorded && d.Reconciled.Added == 1 && d.Restated > 0 &&
		d.Days[0].Closed && slices.Equal(d.Closed.Totals, d.Totals) &&
		d.Delivered == demo.ChangeCounts{Recorded: stored, Settled: 2, Replaced: d.Restated}
}

func (a *app) restateWithRefund(ctx context.Context, date statement.Date) (applied int64, err error) {
	in := correct.PreviewInput{First: date, Last: date, Flags: []string{demo.RefundFlag + "=on"}, Actor: demoActor}
	preview, err := correct.PreviewRestatement(ctx, a.newDeployment(), in)
	if err := errors.Join(preview.Err(), err); err != nil {
		return 0, err
	}
	findings, err := a.applyRestatement(ctx, preview.Number, "fees were charged in error")
	return findings.Applied, err
}

func (a *app) applyRestatement(ctx context.Context, number int, reason string) (db.RestatementReport, error) {
	if err := a.db.ApplyRestatement(
		ctx,
		db.ApplyOptions{Number: number, Actor: demoActor, Reason: reason},
	); err != nil {
		return db.RestatementReport{}, err
	}
	return a.db.GetRestatementReport(ctx, number)
}

func (a *app) closeDay(ctx context.Context, date statement.Date) (*closing.Result, error) {
	_, err := correct.DecideDay(ctx, a.newDeployment(), correct.DecideDayInput{
		Resolution:      model.Dismissed,
		Author:          model.Author{Actor: demoActor, Reason: "they are test rows"},
		ExceptionFilter: db.ExceptionFilter{Date: date},
	})
	if err != nil {
		return nil, err
	}
	author := model.Author{Actor: demoActor, Reason: "the day has been reported"}
	closed, err := closing.CloseDays(ctx, a.newDeployment(), closing.Input{Through: date, Author: author})
	if err := errors.Join(closed.Err(), err); err != nil {
		return nil, err
	}
	verified, err := check.VerifyDay(ctx, a.newDeployment(), check.VerifyInput{First: date, Seal: closed.Seal})
	return &closed, errors.Join(verified.Err(), err)
}

// startFromAllRegions starts date from every region concurrently, and once more after the run has finished.
func (a *app) startFromAllRegions(ctx context.Context, result *demoResult, date statement.Date) error {
	type startResult struct {
		region string
		start  model.StartResult
		err    error
	}
	starter, err := a.newDeployment().NewStarter(ctx)
	if err != nil {
		return err
	}
	results := make(chan startResult)
	startDay := func(region string) {
		start, err := starter.Start(ctx, model.StartInput{Date: date, Manual: true})
		if err == nil && start.Outcome != model.AlreadySettled {
			_, _, err = run.WaitForDay(ctx, a.newDeployment(), start, start.Outcome == model.Started)
		}
		results <- startResult{region, start, err}
	}
	for _, regions := range [][]string{localstack.Regions, {"late"}} {
		for _, region := range regions {
			go startDay(region)
		}
		for range regions {
			received := <-results
			result.StartRequests = append(result.StartRequests, startRequest{received.region, received.start.Outcome})
			err = errors.Join(err, received.err)
		}
	}
	return err
}

// reconcileBackdatedPosting adds the backdated posting to ledger, reconciles the day, and applies the result.
func (a *app) reconcileBackdatedPosting(ctx context.Context, ledger *demo.Ledger) (db.RestatementReport, error) {
	ledger.AddBackdatedPosting()
	in := correct.ReconcileInput{First: ledger.Date, Last: ledger.Date, Actor: demoActor}
	result, err := correct.ReconcileDays(ctx, a.newDeployment(), in)
	if err := errors.Join(result.Err(), err); err != nil {
		return db.RestatementReport{}, err
	}
	return a.applyRestatement(ctx, result.Number, "a posting was backdated")
}

func printReconciliationSummary(out *textOutput, f db.RestatementReport) {
	out.printLine(
		"The reconciliation found %d added, %d changed, %d gone, %d unchanged and %d rejected, and applied %d.",
		f.Added,
		f.Changed,
		f.Gone,
		f.Unchanged,
		f.Rejected,
		f.Applied,
	)
	for _, t := range f.Totals {
		out.printLine("It %s credits of %s %s, by the statement %s.", t.Kind, t.Credits, t.Currency, f.Largest[0].ID)
	}
}

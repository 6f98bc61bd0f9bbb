package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

var seedCount = flag.Int("seeds", 1, "number of random fault sequences to run")

// poisonID is the ID of a statement that the Processor always fails on.
const poisonID = "poison"

// sourcePool is the source's rows. It shares no ID with the feeder, because their relative order is nondeterministic.
var sourcePool = sample.Pool{Date: testDate, Statements: 200, Duplicates: 5, Conflicts: 20, Seed: 1}

// referenceModel is the outcome that the guarantees specify for a day, computed only from its rows.
type referenceModel struct {
	counts model.Counts
	stored []statement.Statement
	byID   map[string]statement.Statement
}

func (m *referenceModel) addRow(s statement.Statement) {
	first, exists := m.byID[s.ID]
	switch {
	case s.Currency == "???",
		s.ID == poisonID,
		exists && (first.Account != s.Account || !first.Closing.Equal(s.Closing)):
		m.counts.Exceptions++
	case exists:
		m.counts.Duplicates++
	default:
		m.counts.Recorded++
		m.byID[s.ID], m.stored = s, append(m.stored, s)
	}
}

// replaceRows stores the last of rows for each of ids.
func (m *referenceModel) replaceRows(rows []statement.Statement, ids []string) {
	for _, row := range rows {
		if slices.Contains(ids, row.ID) && !m.byID[row.ID].Credits.Equal(row.Credits) {
			m.stored[slices.IndexFunc(m.stored, func(s statement.Statement) bool { return s.ID == row.ID })] = row
		}
	}
}

// faultInjector injects random faults into a deployment. The seed determines the rows and the faults, but not their
// interleaving.
type faultInjector struct {
	*deployment
	random *rand.Rand
	// fedRows are the feeder's rows, in order.
	fedRows []statement.Statement
	source  *fakeSource
	regions []*region
	// endsAt is the day's cutoff, if the faults begin while the day is recorded ahead.
	endsAt time.Time
	// reconciliationID is the workflow ID of the latest reconciliation.
	reconciliationID string
}

type region struct {
	worker             *testdeploy.Worker
	postgres, temporal *testdeploy.Proxy
}

func TestRandomFaultsMatchReferenceModel(t *testing.T) {
	markParallel(t)
	for seed := uint64(1); seed <= uint64(*seedCount); seed++ { // odd seeds also record ahead
		t.Run(fmt.Sprint("seed_", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			d := newDedicatedDeployment(t, dedicatedServers{postgres: true, temporal: true})
			d.useShortTimeouts()
			d.runSetup("--batch-rows", fmt.Sprint(20+random.IntN(30)), "--routing",
				[]string{"load", "region"}[random.IntN(2)], "--patience", "2s", "--continuity", "--source-from",
				testDate.String())
			d.updateSettings(
				"deadline = '1s'",
			) // corrections wait for a run until its deadline, and must overlap it here
			s := &faultInjector{
				deployment: d,
				random:     random,
				source:     d.startSource(sourcePool, pastDays[0], pastDays[1]),
			}
			for _, name := range localstack.Regions {
				r := &region{
					postgres: d.mustStartProxy(d.StartPostgresProxy),
					temporal: d.mustStartProxy(d.StartTemporalProxy),
				}
				r.worker, s.regions = d.startWorker(name, r.postgres.Env, r.temporal.Env,
					s.source.buildEnv(name)), append(s.regions, r)
			}
			d.Exec(testdeploy.MirrorSQL + `SELECT daybook.subscribe('mirror')`)
			d.runStarter(exitOK, "backfill", pastDays[0].Date.String(), pastDays[1].Date.String())
			s.setLatency(250 * time.Millisecond)
			stopConsuming, stopApplying := s.startConsumerLoop(random.Uint64()), s.startApplyLoop(random.Uint64())
			stopClosing := s.startClosingLoop(random.Uint64())
			if seed%2 == 1 {
				s.recordAhead(time.Duration(2+random.IntN(20)) * time.Second)
			}
			standby := d.startStandby()
			lagStep := random.IntN(8)
			failoverStep := lagStep + random.IntN(min(3, 8-lagStep))

			for step := range 8 {
				if step == lagStep {
					d.NoError(standby.StopReplication(d.Ctx))
				}
				if step == 0 {
					s.feedRandomRows(600)
				}
				s.triggerDay()
				s.mutateSource()
				s.startRandomCorrection()
				// Randomize the time of the fault.
				time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
				s.injectFault()
				s.replaceOneConflict()
				s.voidRandomStatements()
				s.deleteOneStatement(fmt.Sprintf("%x", random.IntN(16)))
				s.feedRandomRows(random.IntN(150))
				if step == failoverStep {
					s.failOver(standby)
					s.resendLostRows()
				}
			}
			d.NoError(stopClosing())
			s.endFaults()
			d.NoError(stopApplying())
			s.requireReconciled()
			seal := s.requireClosable()
			d.NoError(stopConsuming())
			d.requireMirrored()

			expected := referenceModel{byID: map[string]statement.Statement{}}
			for _, row := range slices.Concat(s.fedRows, s.source.days[testDate]) {
				expected.addRow(row)
			}
			expected.replaceRows(s.source.days[testDate],
				d.QueryValue[[]string](`SELECT ARRAY(SELECT id FROM daybook.exceptions WHERE resolution = 'replaced')`))
			actual := d.getStatus(testDate)
			d.Equal(model.Settled, actual.State)
			d.Equal(expected.counts, actual.Counts)
			d.requireStored(testDate, s.excludeManuallyVoided(expected.stored))
			d.Len(d.listListingSizes(testDate), 1)
			d.Zero(d.QueryValue[int](`
				SELECT count(*) FROM daybook.passes
				WHERE business_date = $1 AND state = 'settled' AND requested_at < daybook.day_end($1)`, testDate))
			s.requireExpirable(seal)
		})
	}
}

// recordAhead moves the day's cutoff to endsIn from now, and runs one pass before it. The day then ends during the
// faults.
func (s *faultInjector) recordAhead(endsIn time.Duration) {
	s.runSetup("--ahead", neverCron)
	s.Exec(`INSERT INTO daybook.day_cutoffs VALUES ($1, now() + '1 hour')`, testDate)
	s.feedRandomRows(30)
	s.runStarter(exitOpenExceptions, "run", testDate.String())
	s.endsAt = time.Now().Add(endsIn).Truncate(time.Second)
	s.Exec(`UPDATE daybook.day_cutoffs SET ended_at = $2 WHERE business_date = $1`, testDate, s.endsAt)
}

// setLatency makes a Processor call with more than one statement take latency, and a listing four times as long. The
// Processor fails on poisonID.
func (s *faultInjector) setLatency(latency time.Duration) {
	s.source.updateLocked(func() {
		s.source.onMidpoint = func(context.Context, int) error { time.Sleep(4 * latency); return nil }
	})
	s.hook.setHandler(func(ctx context.Context, c processorCall) error {
		if len(c.ids) > 1 {
			time.Sleep(latency)
		}
		if slices.Contains(c.ids, poisonID) {
			return failWithLongError(ctx)
		}
		return nil
	})
}

// feedRandomRows feeds count rows with frequent duplicates and conflicts. The first call includes the poison row.
func (s *faultInjector) feedRandomRows(count int) {
	rows := make([]statement.Statement, count)
	for i := range rows {
		row := sample.Pool{Date: testDate}.BuildStatement(s.random.IntN(2000))
		switch s.random.IntN(20) {
		case 0:
			row.Currency = "???"
		case 1:
			row.Account += "-other"
		case 2:
			row.Opening = row.Opening.Add(statement.MustAmount("1"))
			row.Closing = row.Balance()
		}
		rows[i] = row
	}
	if s.fedRows == nil {
		rows[s.random.IntN(count)].ID = poisonID
	}
	s.importStatements(rows)
	s.fedRows = append(s.fedRows, rows...)
}

// resendLostRows resends the rows that a failover lost, in shuffled order. They are a suffix of fedRows.
func (s *faultInjector) resendLostRows() {
	seal := s.QueryValue[int](`
		SELECT pool - (SELECT coalesce(sum(listed), 0) FROM daybook.listings WHERE business_date = $1)
		FROM daybook.get_day($1)`, testDate)
	lost := s.fedRows[seal:]
	s.T.Log("failover; rows lost:", len(lost))
	shuffle := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	shuffle.Shuffle(len(lost), func(i, j int) { lost[i], lost[j] = lost[j], lost[i] })
	s.importStatements(lost)
}

// triggerDay starts the day's workflow, as a schedule or an operator would.
func (s *faultInjector) triggerDay() {
	in := model.StartInput{Date: testDate, Rerun: s.random.IntN(4) == 0}
	if time.Now().Before(s.endsAt) {
		in.Ahead = true
	} else {
		in.ScheduledAt = s.endsAt
	}
	s.startWorkflow(in)
}

func (s *faultInjector) injectFault() {
	r, id := s.regions[s.random.IntN(len(s.regions))], model.FormatWorkflowID(testDate)
	faults := []struct {
		name   string
		inject func()
	}{
		{"kill and restart", func() { r.worker.Kill(); s.restartWorker(r) }},
		{"drain and restart", func() { s.sendSignal(r.worker, syscall.SIGTERM); s.restartWorker(r) }},
		{"freeze", func() { s.sendSignal(r.worker, syscall.SIGSTOP) }},
		{
			"partition from PostgreSQL",
			func() { s.NoError(r.postgres.ClearFaults()); s.NoError(r.postgres.DropAllTraffic()) },
		},
		{
			"partition from Temporal",
			func() { s.NoError(r.temporal.ClearFaults()); s.NoError(r.temporal.DropAllTraffic()) },
		},
		{
			"drop PostgreSQL's responses",
			func() { s.NoError(r.postgres.ClearFaults()); s.NoError(r.postgres.DropResponses()) },
		},
		{
			"add 150 ms",
			func() { s.NoError(r.postgres.ClearFaults()); s.NoError(r.postgres.AddLatency(150 * time.Millisecond)) },
		},
		{"clear faults", func() { s.clearRegionFaults(r) }},
		{"crash PostgreSQL", func() {
			s.NoError(s.Stack.Postgres.Crash())
			s.NoError(s.Stack.Postgres.Start(s.Ctx))
			s.resetConnections()
		}},
		{"restart Temporal", func() { s.Stack.Temporal.Stop(); s.NoError(s.Stack.Temporal.Start(s.Ctx)) }},
		{"cancel", func() { s.requireOKOrRefused(s.Temporal.CancelWorkflow(s.Ctx, id, "")) }},
		{"terminate", func() { s.requireOKOrRefused(s.Temporal.TerminateWorkflow(s.Ctx, id, "", "fault-injector")) }},
		{"reset", s.resetRandomRun},
		{"cancel a reconciliation", func() {
			s.requireOKOrRefused(s.Temporal.CancelWorkflow(s.Ctx, cmp.Or(s.reconciliationID, "none yet"), ""))
		}},
		{"prune", func() { s.runStarter(exitOK, "prune", "--apply") }},
	}
	fault := faults[s.random.IntN(len(faults))]
	s.T.Log(fault.name, r.worker.Region)
	fault.inject()
}

// replaceOneConflict resolves one of the source's conflicts as replaced, and reports whether there was one.
func (s *faultInjector) replaceOneConflict() (done bool) {
	rows := s.QueryValue[[]int64](`
		SELECT ARRAY(SELECT seq FROM daybook.exceptions
		             WHERE resolution IS NULL AND kind = 'conflict' AND seq <@ daybook.get_listed_seqs($1)
		             ORDER BY seq LIMIT 1)`, testDate)
	decided, err := s.DB.DecideExceptions(
		s.Ctx,
		model.Decision{Resolution: "replaced", Author: model.Author{Actor: "fault-injector", Reason: "a test"}},
		rows...)
	if errors.Is(err, db.ErrRefused) { // the statement that it would replace has been deleted
		s.T.Log("refused:", err)
		return false
	}
	s.NoError(err)
	return decided > 0
}

// deleteOneStatement deletes the first listed statement whose ID is greater than afterID, if a pass can restore it and
// its day is open. It reports whether it deleted one.
func (s *faultInjector) deleteOneStatement(afterID string) (done bool) {
	deleted, err := s.SQL.Exec(s.Ctx, `
		DELETE FROM daybook.statements WHERE id = (
		    SELECT min(s.id) FROM daybook.statements AS s JOIN daybook.pool ON seq = pool_seq
		    WHERE daybook.is_listed(pool.business_date, seq) AND s.id > $1)`, afterID)
	if err != nil {
		s.ErrorContains(err, "is closed")
	}
	return deleted.RowsAffected() > 0
}

// startConsumerLoop runs a consumer whose session is terminated before commit on about one page in three. stop returns
// its first other error, such as an inconsistent change.
func (s *faultInjector) startConsumerLoop(seed uint64) (stop func() error) {
	ctx, cancel := context.WithCancel(s.Ctx)
	random, url := rand.New(rand.NewPCG(seed, 0)), s.URL()
	var consumer errgroup.Group
	consumer.Go(func() error {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			conn, err := pgx.Connect(ctx, url)
			if err != nil {
				continue
			}
			page, killed := 1+random.IntN(100), random.IntN(3) == 0
			_, err = conn.Exec(ctx, fmt.Sprintf(`
				SELECT mirror_changes('mirror', %d);
				SELECT pg_terminate_backend(pg_backend_pid()) WHERE %t`, page, killed))
			_ = conn.Close(ctx)
			// SQLSTATE class 57 is a terminated session, or a server that is shutting down or starting up.
			if failed, ok := errors.AsType[*pgconn.PgError](err); ok && !strings.HasPrefix(failed.Code, "57") {
				return err
			}
		}
		return nil
	})
	return func() error { cancel(); return consumer.Wait() }
}

func (s *faultInjector) restartWorker(r *region) {
	r.worker = s.launchWorker(
		"testworker",
		r.worker.Region,
		r.postgres.Env,
		r.temporal.Env,
		s.source.buildEnv(r.worker.Region),
	)
}

// resetRandomRun resets a random run that has opened a pass to a random one of its workflow tasks.
func (s *faultInjector) resetRandomRun() {
	runIndex, taskIndex := s.random.Int(), s.random.Int()
	passes, err := s.DB.ListPasses(s.Ctx, testDate)
	if s.NoError(err); len(passes) == 0 {
		return
	}
	run := &common.WorkflowExecution{
		WorkflowId: model.FormatWorkflowID(testDate),
		RunId:      passes[runIndex%len(passes)].RunID,
	}
	var tasks []int64
	for history := s.Temporal.GetWorkflowHistory(s.Ctx, run.WorkflowId, run.RunId, false, 0); history.HasNext(); {
		event, err := history.Next()
		s.NoError(err)
		if isWorkflowTaskCompleted(event) {
			tasks = append(tasks, event.GetEventId())
		}
	}
	_, err = s.Temporal.ResetWorkflowExecution(s.Ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace:                 s.Name,
		WorkflowExecution:         run,
		Reason:                    "fault-injector",
		WorkflowTaskFinishEventId: tasks[taskIndex%len(tasks)],
		RequestId:                 fmt.Sprint(runIndex, taskIndex),
	})
	s.requireOKOrRefused(err)
}

// requireOKOrRefused fails the test unless err is nil, or Temporal refused the request because of the workflow's state.
func (s *faultInjector) requireOKOrRefused(err error) {
	s.T.Helper()
	if _, wrongState := errors.AsType[*serviceerror.FailedPrecondition](err); wrongState || isNotFound(err) {
		s.T.Log("refused:", err)
		return
	}
	s.NoError(err)
}

func (s *faultInjector) clearRegionFaults(r *region) {
	s.sendSignal(r.worker, syscall.SIGCONT)
	s.NoError(r.postgres.ClearFaults())
	s.NoError(r.temporal.ClearFaults())
}

// endFaults clears all faults. One run may still fail, and a single plain run must then settle the day.
func (s *faultInjector) endFaults() {
	s.setLatency(0)
	for _, r := range s.regions {
		s.clearRegionFaults(r)
	}
	s.WaitForQuery(`SELECT now() >= daybook.day_end($1)`, testDate)
	s.tryStarter("run", testDate.String())
	s.runStarter(exitOpenExceptions, "run", testDate.String())
	s.runStarter(exitOpenExceptions, "run", testDate.String(), "--again") // restores the last deleted statement

	// The replacement and the deletion may have had no target during the faults, so do each once more.
	s.True(s.replaceOneConflict(), "there is a conflict to decide")
	s.True(s.deleteOneStatement(""), "there is a statement to delete")
	s.runStarter(exitOpenExceptions, "run", testDate.String(), "--again")
	s.False(slices.ContainsFunc(s.regions, func(r *region) bool { return r.worker.HasExited() }),
		"no fault may stop a worker permanently")
}

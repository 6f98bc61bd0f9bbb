package e2e

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/workflows"
)

var historiesDir = flag.String(
	"histories",
	"",
	"a `directory` to save the workflows' histories in, for workflows/testdata",
)

// execution is a workflow run and its current history.
type execution struct {
	workflow.Execution
	*history.History
}

func (e execution) getWorkflowType() string {
	return e.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetWorkflowType().GetName()
}

// listExecutions returns the test's workflow runs. Temporal's visibility store is eventually consistent and may return
// none, so the runs that opened a pass are read from PostgreSQL, and each must have a history.
func (d *deployment) listExecutions() (found []execution) {
	d.T.Helper()
	names := d.listRunsWithPass()
	request := &workflowservice.ListWorkflowExecutionsRequest{}
	for hasNextPage := true; hasNextPage; hasNextPage = len(request.NextPageToken) > 0 {
		page, err := d.Temporal.ListWorkflow(d.Ctx, request)
		d.NoError(err)
		for _, info := range page.GetExecutions() {
			name := workflow.Execution{ID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId()}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
	}
	for _, name := range names {
		if name.RunID != d.deletedRunID {
			found = append(found, d.fetchExecution(name))
		}
	}
	return found
}

// listRunsWithPass returns the runs that have opened a pass during the test.
func (d *deployment) listRunsWithPass() (runs []workflow.Execution) {
	d.T.Helper()
	if !d.QueryValue[bool](`SELECT to_regclass('daybook.passes') IS NOT NULL`) {
		return nil
	}
	return d.QueryValue[[]workflow.Execution](`
		SELECT jsonb_agg(DISTINCT jsonb_build_object('ID', 'statements-' || to_char(business_date, 'YYYY-MM-DD'),
		                                             'RunID', run_id))
		FROM daybook.passes
		WHERE started_at >= $1 AND run_id <> ''`, d.startedAt)
}

// fetchExecution fetches a run's history. An empty RunID selects the workflow's latest run.
func (d *deployment) fetchExecution(name workflow.Execution) execution {
	d.T.Helper()
	e := execution{name, new(history.History)}
	for events := d.Temporal.GetWorkflowHistory(d.Ctx, name.ID, name.RunID, false, 0); events.HasNext(); {
		event, err := events.Next()
		d.NoError(err, name.ID)
		e.Events = append(e.Events, event)
	}
	return e
}

// dumpHistories returns every workflow's history and description as text. The description has the heartbeat details and
// the last failures.
func (d *deployment) dumpHistories() string {
	d.T.Helper()
	var text strings.Builder
	for _, e := range d.listExecutions() {
		described, err := d.Temporal.DescribeWorkflow(d.Ctx, e.ID, e.RunID)
		d.NoError(err)
		text.WriteString(prototext.Format(e.History) + prototext.Format(described.RawResponse))
	}
	d.Contains(text.String(), workflows.StatementDayName)
	return text.String()
}

// listRaisedAlarms returns the kind of each alarm that a day's run has raised, whether or not it has been delivered.
func (d *deployment) listRaisedAlarms() (kinds []alarm.Kind) {
	d.T.Helper()
	runs := d.listRunsWithPass()
	d.NotEmpty(runs)
	for _, run := range runs {
		for _, event := range d.fetchExecution(run).Events {
			if child := event.GetStartChildWorkflowExecutionInitiatedEventAttributes(); child != nil {
				var raised alarm.Alarm
				d.NoError(converter.GetDefaultDataConverter().FromPayloads(child.GetInput(), &raised))
				kinds = append(kinds, raised.Kind)
			}
		}
	}
	return kinds
}

// replayHistories runs at the end of every test. It replays each workflow's history, to verify that another worker
// could have resumed the workflow.
func (d *deployment) replayHistories() {
	replayer := worker.NewWorkflowReplayer()
	workflows.Register(replayer, d.timeouts)
	replayed := map[string]int{}
	for _, e := range d.listExecutions() {
		if !slices.ContainsFunc(e.Events, isWorkflowTaskCompleted) {
			continue // no worker has run it yet
		}
		options := worker.ReplayWorkflowHistoryOptions{OriginalExecution: e.Execution}
		logger := telemetry.NewTemporalLogger(zap.NewNop())
		d.NoError(replayer.ReplayWorkflowHistoryWithOptions(logger, e.History, options), e.ID)
		kind := e.getWorkflowType()
		replayed[kind]++
		if *historiesDir != "" {
			d.saveHistory(
				fmt.Sprintf("%s-%s-%d.json.gz", strings.ReplaceAll(d.T.Name(), "/", "-"), kind, replayed[kind]),
				e.History,
			)
		}
	}
	if d.hasRunDay {
		d.Positive(replayed[workflows.StatementDayName], "the test ran a day, but no history of one was replayed")
	}
}

func isWorkflowTaskCompleted(event *history.HistoryEvent) bool {
	return event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
}

func (d *deployment) saveHistory(name string, events *history.History) {
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(events)
	d.NoError(err)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	identity := regexp.MustCompile(`"identity":\s*"[^"]*"`) // it contains the host name
	_, err = zipper.Write(identity.ReplaceAll(text, []byte(`"identity":"test"`)))
	d.NoError(err)
	d.NoError(zipper.Close())
	d.NoError(os.WriteFile(filepath.Join(*historiesDir, name), zipped.Bytes(), 0o600))
}

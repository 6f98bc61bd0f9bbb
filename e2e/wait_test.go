package e2e

import (
	"fmt"
	"strings"

	"go.temporal.io/api/workflowservice/v1"

	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

func (d *deployment) waitUntilSettled(date statement.Date) {
	d.T.Helper()
	d.WaitForQuery(`SELECT state = 'settled' FROM daybook.get_day($1)`, date)
}

func (d *deployment) waitForLog(w interface{ Log() string }, text string) {
	d.T.Helper()
	d.WaitUntil("the log contains "+text, func() bool { return strings.Contains(w.Log(), text) })
}

// waitForWorkflowCount waits until at least minCount workflows match the visibility query.
func (d *deployment) waitForWorkflowCount(minCount int64, query string) {
	d.T.Helper()
	d.WaitUntil(
		fmt.Sprint(minCount, " workflows match ", query),
		func() bool { return d.countWorkflows(query) >= minCount },
	)
}

// countWorkflows counts the workflows that match query. The count is eventually consistent, so it cannot prove that a
// workflow does not exist.
func (d *deployment) countWorkflows(query string) int64 {
	d.T.Helper()
	response, err := d.Temporal.CountWorkflow(d.Ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: query})
	d.NoError(err)
	return response.GetCount()
}

// isOpen reports whether the day's latest run is still open.
func (d *deployment) isOpen(date statement.Date) bool {
	d.T.Helper()
	open, err := temporalclient.IsOpen(d.Ctx, d.Temporal, date)
	d.NoError(err)
	return open
}

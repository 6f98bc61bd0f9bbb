package workflows

import (
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Progress is the result of [ProgressQuery]. Its counts cover only the current pass. A reconciliation sets only Date,
// Phase, Batches and BatchesDone.
type Progress struct {
	Date statement.Date `json:"date"`
	// Phase is listing, planning, recording, settling, settled, ahead or failed. A reconciliation's is listing,
	// comparing, finishing, finished or failed.
	Phase         string `json:"phase"`
	PassNumber    int    `json:"generation"`
	Rows          int64  `json:"rows"`
	Batches       int    `json:"batches"`
	BatchesDone   int    `json:"batches_done"`
	BatchesFailed int    `json:"batches_failed"`
	model.Counts
	// Regions counts rows by the region of the worker that handled them.
	Regions  map[string]int64 `json:"regions"`
	Deadline time.Time        `json:"deadline"`
	// DeadlineMet is true until the run misses its deadline.
	DeadlineMet bool `json:"deadline_held"`
	// Listing is set once the source has listed the day during this run.
	Listing model.Listing `json:"listing,omitzero"`
	// ListingError is the latest error while the listing is being retried.
	ListingError string `json:"listing_error,omitempty"`
}

// resetForPlan resets the counts for a new pass.
func (p *Progress) resetForPlan(plan model.Plan) {
	*p = Progress{
		Date: p.Date, Deadline: p.Deadline, DeadlineMet: p.DeadlineMet, Listing: p.Listing,
		PassNumber: plan.PassNumber, Rows: plan.Rows, Regions: map[string]int64{},
	}
	for _, group := range plan.Groups {
		p.Batches += group.Last - group.First + 1
	}
}

func (p *Progress) addReceipt(receipt model.Receipt) {
	p.BatchesDone++
	p.Recorded += receipt.Recorded
	p.Duplicates += receipt.Duplicates
	p.Exceptions += receipt.Exceptions
	p.Regions[receipt.Region] += receipt.CountHandledRows()
}

// setPhase sets the phase, and shows the progress as Markdown on the workflow's page in the web UI.
// It adds nothing to the history.
func (r *dayRun) setPhase(ctx workflow.Context, phase string) {
	p := &r.Progress
	p.Phase = phase

	paragraphs := []string{fmt.Sprintf("**%s: %s.** Pass %d: %d of %s done, %d failed.",
		p.Date, phase, p.PassNumber, p.BatchesDone, formatBatchCount(p.Batches), p.BatchesFailed)}
	if p.ListingError != "" {
		// The message may contain text from the source's server, so it is rendered as a code block to escape any
		// Markdown.
		paragraphs = append(paragraphs, "The listing is being retried, because:",
			"    "+strings.Join(strings.Fields(p.ListingError), " "))
	}
	if l := p.Listing; l.ListedAt != nil {
		listed := fmt.Sprintf("A worker in `%s` listed %s from the source, and added %d to the pool.",
			l.Region, formatCount(l.Listed, "row", "rows"), l.Added)
		paragraphs = append(paragraphs, listed)
	}
	outcomes := fmt.Sprintf("%s planned: %s%s.",
		formatCount(p.Rows, "row", "rows"), describeCounts(p.Counts), formatRegionCounts(p.Regions, "`"))
	paragraphs = append(paragraphs, outcomes, r.describeDeadline())
	workflow.SetCurrentDetails(ctx, strings.Join(paragraphs, "\n\n"))
}

func (r *dayRun) describeDeadline() string {
	at := r.Progress.Deadline.Format(time.DateTime) + " UTC"
	switch {
	case !r.hasDeadline():
		return "There is no deadline until the day has ended."
	case !r.Progress.DeadlineMet:
		return "The deadline of " + at + " was **missed**."
	case r.Progress.Phase == "settled":
		return "The deadline of " + at + " was met."
	}
	return "The deadline is " + at + "."
}

// setOutcome sets the search attributes by which the web UI can filter runs, if the namespace has them.
func (r *dayRun) setOutcome(ctx workflow.Context, outcome string) {
	if r.Searchable {
		// This fails only for a malformed attribute, which should not fail the day.
		_ = workflow.UpsertTypedSearchAttributes(ctx,
			activities.DateAttribute.ValueSet(r.date.String()), activities.OutcomeAttribute.ValueSet(outcome))
	}
}

// formatSummary returns the Summary of a run's result.
func formatSummary(result DayResult, skipped bool) string {
	status := fmt.Sprintf("settled in %.1f s, inside the deadline", result.Seconds)
	switch {
	case result.Expired:
		status = fmt.Sprintf(
			"has expired, and has deleted %s sent since. It had",
			formatCount(result.Discarded, "row", "rows"),
		)
	case skipped && result.Unlisted:
		status = "has ended, and is left for the daily schedule to list. So far"
	case skipped:
		status = "was already settled"
	case result.Ahead:
		status = "has not ended, and will be settled after its cutoff. So far"
	case !result.DeadlineMet:
		status = fmt.Sprintf("settled in %.1f s, past the deadline", result.Seconds)
	}
	text := fmt.Sprintf(
		"%s %s: %s (%d open)%s",
		result.Date,
		status,
		describeCounts(result.Counts),
		result.OpenExceptions,
		formatRegionCounts(result.Regions, ""),
	)
	if result.Waiting > 0 {
		text += fmt.Sprintf("; %s arrived during the run and will be processed by the next one",
			formatCount(result.Waiting, "row", "rows"))
	}
	return text
}

func describeCounts(c model.Counts) string {
	return fmt.Sprintf(
		"%d recorded, %s, %s",
		c.Recorded,
		formatCount(c.Duplicates, "duplicate", "duplicates"),
		formatCount(c.Exceptions, "exception", "exceptions"),
	)
}

// formatRegionCounts returns a clause such as "; rows by region: eu 10, us 5", with quote around each region, or "" if
// rows is empty.
func formatRegionCounts(rows map[string]int64, quote string) string {
	if len(rows) == 0 {
		return ""
	}
	var list []string
	for _, region := range workflow.DeterministicKeys(rows) {
		list = append(list, fmt.Sprintf("%s%s%s %d", quote, region, quote, rows[region]))
	}
	return "; rows by region: " + strings.Join(list, ", ")
}

// formatCount returns n with its singular or plural noun, such as "1 row" or "2 rows".
func formatCount(n int64, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

func formatBatchCount(n int) string { return formatCount(int64(n), "batch", "batches") }

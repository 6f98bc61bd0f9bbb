package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// A request to run a day has three representations between the caller and PostgreSQL. This file holds both conversions.
//
//	                      model.StartInput --NewDayInput--> DayInput --buildPassRequest--> model.PassRequest
//	purpose               start a day's workflow            run a day                      open a pass
//	sender                starter, Midnight                 temporalclient.Starter, tctl   StatementDay
//	receiver              temporalclient.Starter            StatementDay                   ReadSettings, List, Plan
//
//	date                  Date, or EndedBy                  the workflow ID                Date
//	run if settled        Rerun, or Relist                  not IfUnsettled                not IfUnsettled
//	ignore SourceFrom     Manual                            List, or not IfUnsettled       Manual
//	list again            Relist                            Relist                         Relist, as a time
//	deadline start        ScheduledAt                       ScheduledAt
//	before the cutoff     Ahead                             Ahead                          Ahead
//	custom cutoff         Cutoff                            CutoffChecked
//	idempotency key                                                                        RequestedAt
//
// They cannot be one type. All three are stored in histories, under different JSON names. Their defaults also differ: a
// zero StartInput skips a settled day, whereas a zero DayInput, which tctl and the web UI send, reruns it.

// DayInput is the input of StatementDay. It is optional: the workflow's ID names the day, and a start with no input
// runs the day even if it is settled.
type DayInput struct {
	// IfUnsettled makes the run do nothing if the day is already settled.
	IfUnsettled bool `json:"ifUnsettled,omitempty"`
	// ScheduledAt is the time from which the deadline is measured. Defaults to the start of the run.
	ScheduledAt time.Time `json:"scheduledAt,omitzero"`
	// List makes the source list a day that has never settled, even if the day is before the source's first date.
	// A start without IfUnsettled has the same effect, because it is always manual.
	List bool `json:"list,omitempty"`
	// Relist makes the source list the day again. Statements that are new or have changed are added to the pool.
	Relist bool `json:"relist,omitempty"`
	// CutoffChecked is true if the caller has verified that the day has begun according to the deployment's cutoff.
	// Otherwise a date that is still in the future in UTC is rejected.
	CutoffChecked bool `json:"begun,omitempty"`
	// Ahead is true if the day has not ended. The run then has no deadline, even if PostgreSQL is unavailable to
	// confirm it.
	Ahead bool `json:"ahead,omitempty"`

	// The workflow sets the remaining fields itself, when it continues as new.

	// DeadlineMissed is true if the alarm for a missed deadline has already been raised.
	DeadlineMissed bool `json:"late,omitempty"`
	// Continued is the state of the previous run's unfinished pass.
	Continued *runState `json:"continued,omitempty"`
}

// NewDayInput converts a start request to the input of the workflow that it starts.
func NewDayInput(in model.StartInput) DayInput {
	return DayInput{
		IfUnsettled:   !in.IsForced(),
		ScheduledAt:   in.ScheduledAt,
		List:          in.Manual,
		Relist:        in.Relist,
		CutoffChecked: in.Cutoff != model.Cutoff{},
		Ahead:         in.Ahead,
	}
}

// buildPassRequest converts the run's input to a request for a pass that begins at requestedAt.
//
// A new listing is identified by computeDeadlineStart, the time from which the run's deadline is measured. That time is
// stable across a second plan and a workflow reset, so neither repeats the listing.
func (in DayInput) buildPassRequest(date statement.Date, deadlineStart, requestedAt time.Time) model.PassRequest {
	request := model.PassRequest{
		Date:        date,
		RequestedAt: requestedAt,
		IfUnsettled: in.IfUnsettled,
		Manual:      in.List || !in.IfUnsettled,
		Ahead:       in.Ahead,
	}
	if in.Relist {
		request.Relist = &deadlineStart
	}
	return request
}

// ComputePriority returns the task priority for a day with the given scheduledAt. The day that the schedule has just
// started has priority over any backlog. Servers without priority support ignore it.
func ComputePriority(scheduledAt time.Time) temporal.Priority {
	if scheduledAt.IsZero() {
		return temporal.Priority{}
	}
	return temporal.Priority{PriorityKey: 1}
}

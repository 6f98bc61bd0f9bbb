package temporalclient

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/daybook/daybook/db"
)

// bindingMemo is the memo in which the schedules store the identity of the database that their namespace is bound to.
const bindingMemo = "daybook-database"

// ErrAnotherDatabase is wrapped by the error for a namespace that is bound to another database.
var ErrAnotherDatabase = errors.New("the namespace belongs to another database")

// CheckBinding returns [ErrAnotherDatabase] if the namespace is bound to a database other than identity.
//
// A namespace is not bound to any database if it has no daily schedule, or if that schedule has no memo. Format 1
// has no memo, and setup must accept its namespaces in order to upgrade them.
func CheckBinding(ctx context.Context, c client.Client, identity db.Identity) error {
	description, err := c.ScheduleClient().GetHandle(ctx, MidnightSchedule).Describe(ctx)
	if isNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return checkBinding(description, identity)
}

func checkBinding(description *client.ScheduleDescription, identity db.Identity) error {
	action, _ := description.Schedule.Action.(*client.ScheduleWorkflowAction)
	if action == nil {
		return nil
	}
	memo, found := action.Memo[bindingMemo].(*common.Payload)
	if !found {
		return nil
	}
	var bound db.Identity
	if err := converter.GetDefaultDataConverter().FromPayload(memo, &bound); err != nil {
		return fmt.Errorf("cannot read the memo %s of the schedule %s: %w", bindingMemo, MidnightSchedule, err)
	}
	if bound.ID == identity.ID {
		return nil
	}
	return fmt.Errorf("%w: it is bound to %s, and this is %s. Give each database its own Temporal namespace. "+
		`If the deployment has moved to this database, run "starter setup --take-over"`,
		ErrAnotherDatabase, bound, identity)
}

package workflows

import "go.temporal.io/sdk/workflow"

// The IDs of the changes to the workflows' commands since the latest release. Delete one, with its old branch, once the
// latest release no longer records that branch.
const (
	// changeReadDayActivity: a day is read by the activity ReadDay, and not by a Settle that has no pass number.
	changeReadDayActivity = "read-day-activity"
	// changeUnlistedDayIsNotShort: an unlisted day raises no missing_feed alarm.
	changeUnlistedDayIsNotShort = "unlisted-day-is-not-short"
)

// predatesChange reports whether the workflow is replaying a history that reached this point without the change.
func predatesChange(ctx workflow.Context, changeID string) bool {
	return workflow.GetVersion(ctx, changeID, workflow.DefaultVersion, 1) == workflow.DefaultVersion
}

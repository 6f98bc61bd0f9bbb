// Package retention deletes data that is past its retention period or must be erased, and implements housekeeping.
//
// [PrunePool] deletes old pool rows, and [EraseDetails] removes the details of an account or an ID. [RunHousekeeping]
// starts the Housekeeping workflow, and [PreviewHousekeeping] is its dry run. Workers register [PlanHousekeeping],
// [VerifyRetainedDay], [ExpireDueDays] and [PruneDueDays] as that workflow's activities.
package retention

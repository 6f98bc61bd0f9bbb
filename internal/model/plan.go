package model

import (
	"regexp"

	"github.com/daybook/daybook/statement"
)

// PassID identifies one pass over a day.
type PassID struct {
	// PassNumber starts at 1 for each day.
	PassNumber int `json:"generation"`
	// Token is the pass's random fencing token. PassNumber is insufficient, because it can be issued twice after a
	// failover. Token is nil if no pass was opened.
	Token *string `json:"token,omitempty"`
}

// Plan holds the metadata that a workflow needs to run a pass's batches. The rows remain in PostgreSQL.
type Plan struct {
	PassID
	Rows int64 `json:"rows"`
	// Groups is encoded as "lanes", for compatibility with recorded histories.
	Groups []BatchGroup `json:"lanes"`
	// OnlyNew reports whether the pass processes only the waiting rows. Otherwise it is a full pass, which also retries
	// exceptions and restores missing statements.
	OnlyNew bool `json:"only_new,omitempty"`
}

// IsSkipped reports whether no pass was opened: the day was already settled, or it was too late to record it ahead.
func (p Plan) IsSkipped() bool { return p.PassNumber == 0 }

// BatchGroup is a range of a pass's batches, numbered First to Last, that are scheduled in the same way.
type BatchGroup struct {
	// PreferredRegion is the region that should process the batches, or "" for any region.
	PreferredRegion string `json:"home,omitempty" db:"preferred_region"`
	// InOrder reports whether the batches must run sequentially, because their rows share a statement ID.
	InOrder bool `json:"in_order,omitempty"`
	First   int  `json:"first"`
	Last    int  `json:"last"`
}

// Batch identifies one batch of one pass.
type Batch struct {
	Date statement.Date `json:"date"`
	PassID
	Number int `json:"batch"`
}

// Receipt summarizes what a batch wrote. It is the batch's idempotency record.
type Receipt struct {
	// Region is the region of the worker that wrote the batch.
	Region string `json:"region"`
	Counts
	// PassedOnRetry counts earlier exceptions that passed on retry. They are also in Recorded or Duplicates.
	PassedOnRetry int64 `json:"healed,omitempty" db:"passed_on_retry"`
	// Restored counts the missing statements that were reinserted.
	Restored int64 `json:"restored,omitempty"`
}

// CountHandledRows returns the number of rows that received their first outcome in the batch.
func (r Receipt) CountHandledRows() int64 {
	return r.Recorded + r.Duplicates + r.Exceptions - r.PassedOnRetry
}

// RegionNamePattern matches a valid name for a worker's region. The SQL function daybook.list_largest_regions has the
// same pattern.
var RegionNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

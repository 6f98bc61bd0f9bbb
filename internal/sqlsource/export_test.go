package sqlsource

import "time"

// SetStallTimeout sets the maximum time that a standby's replay may make no progress.
func (q *Query) SetStallTimeout(timeout time.Duration) { q.stallTimeout = timeout }

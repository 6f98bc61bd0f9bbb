package model

import "github.com/daybook/daybook/statement"

// Restatement identifies a restatement. It has a random token because its number can be issued twice after a failover.
type Restatement struct {
	Number int    `json:"restatement"`
	Token  string `json:"token"`
}

// PreviewBatch identifies one batch of a preview or of a reconciliation.
type PreviewBatch struct {
	Restatement
	Batch int `json:"batch"`
}

// ReconciledDay identifies one day of a reconciliation, which is a restatement whose input is a fresh listing.
type ReconciledDay struct {
	Restatement
	Date statement.Date `json:"date"`
}

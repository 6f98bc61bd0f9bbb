package feed

import (
	"encoding/json"
	"io"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/statement"
)

// Kind is the type of a [Change].
type Kind string

// The kinds of change.
const (
	// Recorded means that a statement was stored for an ID that had none.
	Recorded Kind = "recorded"
	// Replaced means that an ID's statement was corrected, or that its details were erased.
	Replaced Kind = "replaced"
	// Removed means that a statement was voided, or that it is missing and an operator has accepted the loss.
	Removed Kind = "removed"
	// Settled means that all of a day's rows have been handled, and that their changes have been delivered. It is
	// emitted again after late rows.
	Settled Kind = "settled"
)

// Change is an event for a statement or a day. The changes of one ID are delivered in version order; the order across
// IDs is unspecified.
type Change struct {
	Kind Kind
	// Version is the sequence number of the change within its ID, starting at 1. It is 0 for [Settled].
	Version int
	// Statement is the statement after this change. For [Removed] it has only the ID and the date, and for
	// [Settled] only the date.
	Statement statement.Statement
	// Previous is the statement that was replaced or removed. It is nil for the other kinds, and for a lost statement
	// of which Daybook has no copy.
	//
	// If another program wrote that statement, it may contain a number that a [statement.Amount] cannot represent, such
	// as NaN. That amount is then unset, and [Change.WriteJSON] writes its original text.
	Previous *statement.Statement

	raw *db.Change
}

// WriteJSON writes the change as it was read, in the line format of "starter changes". Use it to forward changes, for
// example to a queue.
func (c Change) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(c.raw)
}

func convertChanges(rows []*db.Change) []Change {
	page := make([]Change, len(rows))
	for i, row := range rows {
		page[i] = Change{
			Kind:      Kind(row.Kind),
			Version:   row.Version,
			Statement: convertStatement(row.StoredStatement),
			raw:       row,
		}
		if row.Previous != nil {
			page[i].Previous = new(convertStatement(*row.Previous))
		}
	}
	return page
}

func convertStatement(s db.StoredStatement) statement.Statement {
	details := s.Details
	if string(details) == "null" { // a previous statement is JSON, which encodes absent details as null
		details = nil
	}
	return statement.Statement{
		ID: s.ID, Date: s.Date, Account: s.Account, Currency: s.Currency, Region: s.Region,
		Opening: parseAmount(s.Opening), Credits: parseAmount(s.Credits), Debits: parseAmount(s.Debits),
		Closing: parseAmount(s.Closing), Details: details,
	}
}

func parseAmount(text db.Decimal) statement.Amount {
	amount, _ := statement.ParseAmount(string(text)) // unset on error, as documented on [Change]
	return amount
}

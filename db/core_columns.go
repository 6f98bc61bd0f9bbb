package db

import (
	"strings"

	"github.com/daybook/daybook/db/pgwire"
	"github.com/daybook/daybook/statement"
)

// record is a statement that is ready to be encoded, either as a pool row or as a processed row.
type record struct {
	*statement.Statement
	amounts amountTexts
	// decimals is the number of decimals that its currency has.
	decimals uint8
	// reason is the reason why the row is invalid, or "".
	reason string

	// row and rowDigest are set only for a processed row.
	row       *Row
	rowDigest digest
}

// columnEncoder encodes one of a record's values.
type columnEncoder func(w *pgwire.Buffer, r *record)

// columnEncoders maps each column of the table daybook.pool and attribute of the type daybook.processed_row to its
// encoder.
var columnEncoders = map[string]columnEncoder{
	"id":            func(w *pgwire.Buffer, r *record) { w.WriteText(r.ID) },
	"business_date": func(w *pgwire.Buffer, r *record) { w.WriteDate(r.Date.Time()) },
	"account":       func(w *pgwire.Buffer, r *record) { w.WriteTextOrNull(r.Account) },
	"currency":      func(w *pgwire.Buffer, r *record) { w.WriteTextOrNull(r.Currency) },
	"region":        func(w *pgwire.Buffer, r *record) { w.WriteTextOrNull(r.Region) },
	"opening":       func(w *pgwire.Buffer, r *record) { w.WriteNumeric(r.amounts.opening, r.decimals) },
	"credits":       func(w *pgwire.Buffer, r *record) { w.WriteNumeric(r.amounts.credits, r.decimals) },
	"debits":        func(w *pgwire.Buffer, r *record) { w.WriteNumeric(r.amounts.debits, r.decimals) },
	"closing":       func(w *pgwire.Buffer, r *record) { w.WriteNumeric(r.amounts.closing, r.decimals) },
	"details":       func(w *pgwire.Buffer, r *record) { w.WriteJSONB(r.Details) },
	"invalid":       func(w *pgwire.Buffer, r *record) { w.WriteTextOrNull(r.reason) },

	"seq":             func(w *pgwire.Buffer, r *record) { w.WriteInt8(r.row.Seq) },
	"input_digest":    func(w *pgwire.Buffer, r *record) { w.WriteBytea(r.row.inputDigest[:]) },
	"row_digest":      func(w *pgwire.Buffer, r *record) { w.WriteBytea(r.rowDigest[:]) },
	"is_first_for_id": func(w *pgwire.Buffer, r *record) { w.WriteBool(r.row.isFirstForID()) },
	"query_first":     func(w *pgwire.Buffer, r *record) { w.WriteBool(r.row.QueryFirst) },
	"reason":          func(w *pgwire.Buffer, r *record) { w.WriteTextOrNull(r.reason) },
	"retryable":       func(w *pgwire.Buffer, r *record) { w.WriteBool(r.row.Retryable) },
}

// getColumnEncoders returns the encoder for each of names.
func getColumnEncoders(names []string) []columnEncoder {
	encoders := make([]columnEncoder, len(names))
	for i, name := range names {
		encoders[i] = columnEncoders[name]
	}
	return encoders
}

// sanitizeText makes arbitrary text, such as a Processor's reason, valid for a text column: it truncates long text, and
// replaces NUL bytes and invalid UTF-8.
func sanitizeText(text string) string {
	const maxBytes = 2000
	if len(text) > maxBytes {
		text = text[:maxBytes] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}

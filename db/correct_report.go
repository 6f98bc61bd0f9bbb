package db

import (
	"context"

	"github.com/daybook/daybook/statement"
)

// RestatementReport is a restatement together with the results of its preview.
type RestatementReport struct {
	Restatement
	Differences []Difference `json:"differences"`
	// Totals sum the statements that a reconciliation found added or gone.
	Totals []AddedOrGoneTotal `json:"totals"`
	// Largest lists the previewed changes with the largest differences in an amount.
	Largest    []PreviewedChange `json:"largest"`
	Rejections []Rejection       `json:"rejections"`
	ReportedIDs
	// ClosedDay is the first closed day that an apply would change, if there is one. Such an apply is refused.
	ClosedDay statement.Date `json:"closed_day,omitzero"`
}

// ReportedIDs lists the statements of a restatement that an operator may need to review individually.
type ReportedIDs struct {
	GoneIDs []string `json:"gone_ids"`
	// DecidedIDs are the statements that Restatement.Decided counts.
	DecidedIDs []string `json:"decided_ids"`
	// OverridingIDs are the statements that an operator has replaced or voided, and that an apply would still change.
	OverridingIDs []string `json:"overriding_ids"`
	SkippedIDs    []string `json:"left_alone_ids"`
	// UnknownCauseCount counts the changed statements whose source row is incomplete, such as a bare ID. Either the
	// source or the Processor may have changed them.
	UnknownCauseCount int64 `json:"unknown_cause"`
}

// Difference counts the statements of one currency in which a field would change.
type Difference struct {
	Currency   string `json:"currency"`
	Field      string `json:"field"`
	Statements int64  `json:"statements"`
	// Up and Down are the sums of the increases and of the decreases. They are nil if the field is not an amount.
	Up   *string `json:"up"`
	Down *string `json:"down"`
}

// AddedOrGoneTotal sums the statements of one currency whose Kind is "added", or those whose Kind is "gone".
type AddedOrGoneTotal struct {
	Kind       string `json:"kind"`
	Currency   string `json:"currency"`
	Statements int64  `json:"statements"`
	Credits    string `json:"credits"`
	Debits     string `json:"debits"`
}

// PreviewedChange compares a stored statement with its proposed replacement.
type PreviewedChange struct {
	// Kind is "changed" or, in a reconciliation, "added" or "gone".
	Kind   string            `json:"kind"`
	ID     string            `json:"id"`
	Date   statement.Date    `json:"date"`
	Fields []FieldComparison `json:"fields"`
}

// Rejection counts the statements that would be rejected for a similar reason. ID is one of them.
type Rejection struct {
	Reason     string `json:"reason"`
	Statements int64  `json:"statements"`
	ID         string `json:"id"`
}

// maxLargestChanges and maxRejections limit the lengths of Largest and Rejections in [RestatementReport].
const maxLargestChanges, maxRejections = 5, 20

const selectReportedIDs = `
	WITH found AS (
	    SELECT (processed_row).id, kind, overrides_decision
	    FROM daybook.previewed_changes
	    WHERE restatement = $1 AND (kind IN ('gone', 'decided') OR overrides_decision AND kind <> 'rejected')
	)
	SELECT ARRAY(SELECT id FROM found WHERE kind = 'gone' ORDER BY id) AS gone_ids,
	       ARRAY(SELECT id FROM found WHERE kind = 'decided' ORDER BY id) AS decided_ids,
	       ARRAY(SELECT id FROM found WHERE kind <> 'decided' AND overrides_decision ORDER BY id) AS overriding_ids,
	       ARRAY(SELECT unnest(skipped_ids) FROM daybook.restatement_batches WHERE restatement = $1 ORDER BY 1)
	           AS skipped_ids,
	       (SELECT count(*)
	        FROM daybook.previewed_changes
	        WHERE (restatement, kind) = ($1, 'changed') AND has_partial_input) AS unknown_cause_count`

// GetRestatementReport returns a restatement and the results of its preview. A reconciliation has no results until it
// is complete, because a later day can invalidate those of an earlier one.
func (db *DB) GetRestatementReport(ctx context.Context, number int) (report RestatementReport, err error) {
	report.Restatement, err = db.GetRestatement(ctx, number)
	if err != nil || report.IsIncompleteReconciliation() {
		return report, err
	}
	report.Differences, err = queryRows[Difference](ctx, db.pool, `
		SELECT currency, field, statements, up::text, down::text
		FROM daybook.summarize_field_differences($1)`, number)
	if err != nil {
		return report, err
	}
	report.Totals, err = queryRows[AddedOrGoneTotal](ctx, db.pool, `
		SELECT kind, currency, statements, credits::text, debits::text
		FROM daybook.summarize_added_and_gone($1)`, number)
	if err != nil {
		return report, err
	}
	report.Largest, err = queryRows[PreviewedChange](ctx, db.pool,
		`SELECT * FROM daybook.list_largest_changes($1, $2)`, number, maxLargestChanges)
	if err != nil {
		return report, err
	}
	report.Rejections, err = queryRows[Rejection](ctx, db.pool,
		`SELECT * FROM daybook.summarize_rejections($1) LIMIT $2`, number, maxRejections)
	if err != nil {
		return report, err
	}
	report.ClosedDay, err = queryValue[statement.Date](ctx, db.pool,
		`daybook.get_first_closed_change_date($1, _void => true)`, number)
	if err != nil {
		return report, err
	}
	report.ReportedIDs, err = queryRow[ReportedIDs](ctx, db.pool, selectReportedIDs, number)
	return report, err
}

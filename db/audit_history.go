package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/statement"
)

// History is all the data that the database holds for one statement ID.
type History struct {
	ID string `json:"id"`
	// Condition is the current condition of the ID's statement: "intact", "altered", "missing", "removed", "foreign"
	// (written by another program) or "none".
	Condition   string       `json:"condition"`
	Versions    []Version    `json:"versions"`
	Submissions []Submission `json:"sends"`
	Exceptions  []Exception  `json:"exceptions"`
	Pruned      []PrunedDay  `json:"pruned"`
	Repairs     []Repair     `json:"repairs,omitempty"`
	// Erased is true if the ID's details have been erased.
	Erased bool `json:"erased,omitempty"`
}

// Repair records an operator's repair of a statement that was deleted or altered outside Daybook.
type Repair struct {
	// AlteredStatement is the statement before the repair, or nil if it was missing.
	AlteredStatement *StoredStatement `json:"found"`
	// Restored is false if the altered statement had no stored copy, and was therefore only deleted.
	Restored   bool      `json:"put_back"`
	RepairedAt time.Time `json:"at"`
	Actor      string    `json:"by"`
	Reason     string    `json:"why"`
}

// Version is one state that a statement has had.
type Version struct {
	Version int    `json:"version"`
	Kind    string `json:"kind"`
	// StoredStatement has only the ID and the date if the version is a removal, or was deleted before a copy was
	// stored.
	StoredStatement
	// Row is the seq of the originating pool row, or nil if another program wrote the statement.
	Row       *int64     `json:"row"`
	CreatedAt *time.Time `json:"at"`
	// Actor is "" unless the version results from an operator's decision.
	Actor  string `json:"by,omitempty"`
	Reason string `json:"why,omitempty"`
	// Voided is "by hand" or "gone" if the version is a removal that voided the statement.
	Voided string `json:"voided,omitempty"`
	// IsErasure is true if the version only repeats the previous one, to notify consumers that the details were erased.
	IsErasure bool `json:"erasure,omitempty"`
}

// Submission is a pool row that has the ID, with that row's outcome.
type Submission struct {
	Row  int64          `json:"row"`
	Date statement.Date `json:"date"`
	// Outcome is "recorded", "duplicate", "exception" or "waiting".
	Outcome string `json:"outcome"`
	Pruned  bool   `json:"pruned"`
	// Pass, Region and Release describe the batch that handled the row. Pass is nil if a reconciliation added the row.
	Pass      *int       `json:"pass"`
	Region    *string    `json:"region"`
	Release   *string    `json:"release"`
	HandledAt *time.Time `json:"handled_at"`
	// File or Source is set unless the row was inserted with SQL, or imported in format 1.
	File    *string    `json:"file"`
	Source  *string    `json:"source"`
	SHA256  *string    `json:"sha256"`
	AddedBy *string    `json:"added_by"`
	AddedAt *time.Time `json:"added_at"`
}

// PrunedDay is one of the ID's days from which duplicate rows have been pruned. The IDs of pruned rows are not
// retained, so some of them may have been submissions of this ID.
type PrunedDay struct {
	Date       statement.Date `json:"date"`
	Duplicates int64          `json:"duplicates"`
}

// selectHistory is a single query, so that all parts of the history come from one snapshot.
const selectHistory = `
	WITH versions AS (
	    SELECT version, kind, business_date, pool_seq, statement, made_at, made_by, made_why, voided, is_erasure
	    FROM daybook.versions
	    WHERE id = $1
	    UNION ALL
	    -- A statement that has never changed is version 1, and has no row in daybook.versions.
	    SELECT 1, 'recorded', business_date, pool_seq, to_jsonb(s), recorded_at, NULL, NULL, NULL, false
	    FROM daybook.statements AS s
	    WHERE id = $1 AND NOT EXISTS (SELECT FROM daybook.versions WHERE id = $1)
	), exceptions AS (` + selectExceptions + `
	    WHERE id = $1
	), pruned_days AS (
	    SELECT business_date AS date, sum(daybook.count_seqs(duplicate_seqs * pruned_seqs)) AS duplicates
	    FROM daybook.day_totals
	    JOIN daybook.receipts USING (business_date)
	    WHERE business_date IN (SELECT business_date FROM versions) AND duplicate_seqs && pruned_seqs
	    GROUP BY business_date
	)
	SELECT $1::text AS id,
	       daybook.get_statement_condition($1) AS condition,
	       daybook.is_erased($1) AS erased,
	       ARRAY(
	           SELECT jsonb_build_object('id', $1::text, 'business_date', business_date)
	               || coalesce(statement, '{}')
	               || jsonb_build_object('version', version, 'kind', kind, 'row', pool_seq, 'erasure', is_erasure)
	               || jsonb_build_object('at', made_at, 'by', made_by, 'why', made_why, 'voided', voided)
	           FROM versions
	           ORDER BY version
	       ) AS versions,
	       ARRAY(
	           SELECT to_jsonb(s) || jsonb_build_object('row', seq, 'date', business_date, 'pass', pass_number)
	           FROM daybook.list_submissions($1) AS s
	           ORDER BY seq
	       ) AS submissions,
	       ARRAY(SELECT to_jsonb(e) FROM exceptions AS e ORDER BY e.row) AS exceptions,
	       ARRAY(SELECT to_jsonb(p) FROM pruned_days AS p ORDER BY p.date) AS pruned,
	       ARRAY(
	           SELECT jsonb_build_object('found', found, 'put_back', restored)
	               || jsonb_build_object('at', repaired_at, 'by', daybook.format_actor(repaired_by, repaired_login))
	               || jsonb_build_object('why', repaired_reason)
	           FROM daybook.repairs
	           WHERE id = $1
	           ORDER BY repaired_at
	       ) AS repairs`

// GetHistory returns the history of an ID.
func (db *DB) GetHistory(ctx context.Context, id string) (History, error) {
	return queryRow[History](ctx, db.pool, selectHistory, id)
}

package db

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/daybook/daybook/internal/model"
)

// Restatement is the state of a restatement, with its counts.
type Restatement struct {
	Number int `json:"restatement"`
	// Kind is "preview" or "reconciliation".
	Kind string `json:"kind"`
	// State is "unfinished", "previewed", "partly applied", "applied" or "discarded".
	State string `json:"state"`
	RestatementScope
	// Account is the only account that a reconciliation reports on, or "".
	Account string `json:"account,omitempty"`
	// HasSource is true if the deployment currently has a source.
	HasSource bool `json:"-"`
	// UncheckedFlags are the elements of FlagsOn and FlagsOff that the Processor never checked.
	UncheckedFlags []string  `json:"flags_never_asked"`
	PreviewedAt    time.Time `json:"previewed_at"`
	PreviewedBy    string    `json:"previewed_by"`
	// Releases are the releases of the workers that previewed it.
	Releases []string `json:"releases"`
	// Cause is the latest error of a listing or a batch that has not succeeded.
	Cause string `json:"cause,omitempty"`
	// ReconciledAt is the completion time of a reconciliation. Until then all its counts are zero.
	ReconciledAt *time.Time `json:"reconciled_at,omitempty"`
	// Newer is the number of the latest subsequent reconciliation whose date range overlaps this one's, or nil.
	Newer *int `json:"newer_reconciliation,omitempty"`
	// Superseded counts the changes that can no longer be applied, because their days have been reconciled since.
	Superseded int64 `json:"superseded"`

	// Added, Gone and Decided are always zero in a preview.
	Added     int64 `json:"added"`
	Changed   int64 `json:"changed"`
	Gone      int64 `json:"gone"`
	Unchanged int64 `json:"unchanged"`
	Rejected  int64 `json:"rejected"`
	// Decided counts the statements that differ from the source, and that an operator's decision keeps unchanged.
	Decided int64 `json:"decided"`
	// Skipped counts the statements that were skipped because they were replaced or deleted during the preview.
	Skipped int64 `json:"passed_over"`
	// OpenConflicts counts the open conflicts of its days. They are not restated: each keeps the Processor's output
	// from when it was raised.
	OpenConflicts int64 `json:"open_conflicts"`

	// Applied counts the statements that were added, replaced or voided.
	Applied int64 `json:"applied"`
	// AppliedAutomatically counts the statements in Applied that Daybook stored without an operator.
	AppliedAutomatically int64 `json:"applied_automatically"`
	// NotApplied counts the statements in Added and Changed that no apply has processed yet.
	NotApplied int64 `json:"not_applied"`
	// NotVoided counts the statements in Gone that no apply with the void option has processed yet.
	NotVoided int64 `json:"not_voided"`
	// SkippedOnApply counts the statements that were not replaced because they had changed since the preview.
	SkippedOnApply int64      `json:"left_alone"`
	AppliedAt      *time.Time `json:"applied_at"`
	AppliedBy      string     `json:"applied_by,omitempty"`
	AppliedReason  string     `json:"applied_why,omitempty"`
}

// IsReconciliation reports whether the restatement's input is a fresh listing, and not the pool.
func (r Restatement) IsReconciliation() bool { return r.Kind == "reconciliation" }

// IsIncompleteReconciliation reports whether r is a reconciliation that has no result.
func (r Restatement) IsIncompleteReconciliation() bool {
	return r.IsReconciliation() && r.ReconciledAt == nil
}

// selectRestatements is the start of a query for [Restatement].
const selectRestatements = `
	SELECT number, first_date AS from, last_date AS to, flags_on, flags_off, previewed_at, applied_at, reconciled_at,
	       daybook.format_actor(previewed_by, previewed_login) AS previewed_by,
	       CASE WHEN is_reconciliation THEN 'reconciliation' ELSE 'preview' END AS kind,
	       daybook.get_restatement_state(r) AS state,
	       coalesce(account, '') AS account,
	       (SELECT source FROM daybook.settings) AS has_source,
	       (
	           SELECT max(later.number)
	           FROM daybook.restatements AS later
	           WHERE later.previewed_at > r.reconciled_at
	             AND later.reconciled_at IS NOT NULL
	             AND later.first_date <= r.last_date AND r.first_date <= later.last_date
	       ) AS newer,
	       coalesce(
	           listing_error,
	           (SELECT min(last_error) FROM daybook.attempt_states WHERE token = r.token),
	           ''
	       ) AS cause,
	       coalesce(daybook.format_actor(applied_by, applied_login), '') AS applied_by,
	       coalesce(applied_reason, '') AS applied_reason,
	       ARRAY(
	           SELECT unnest(flags_on || flags_off)
	           EXCEPT
	           SELECT unnest(flags_asked) FROM daybook.restatement_batches WHERE restatement = number
	           ORDER BY 1
	       ) AS unchecked_flags,
	       (
	           SELECT count(*)
	           FROM daybook.exceptions
	           WHERE business_date BETWEEN first_date AND last_date AND resolution IS NULL AND kind = 'conflict'
	       ) AS open_conflicts,
	       batch_totals.*
	FROM daybook.restatements AS r, LATERAL (
	    SELECT coalesce(array_agg(DISTINCT release) FILTER (WHERE release <> ''), '{}') AS releases,
	           coalesce(sum(added), 0) AS added,
	           coalesce(sum(changed), 0) AS changed,
	           coalesce(sum(gone), 0) AS gone,
	           coalesce(sum(unchanged), 0) + (
	               SELECT coalesce(sum(unchanged), 0)
	               FROM daybook.reconciled_days
	               WHERE restatement = number AND reconciled_at IS NOT NULL
	           ) AS unchanged,
	           coalesce(sum(rejected), 0) AS rejected,
	           coalesce(sum(decided), 0) AS decided,
	           coalesce(sum(coalesce(skipped_count, daybook.count_seqs(seqs) - changed - unchanged - rejected)), 0)
	               AS skipped,
	           coalesce(sum(applied), 0) AS applied,
	           coalesce(sum(applied) FILTER (WHERE is_automatic), 0) AS applied_automatically,
	           coalesce(sum(superseded), 0) AS superseded,
	           coalesce(sum(added + changed) FILTER (WHERE applied IS NULL), 0) AS not_applied,
	           coalesce(sum(gone) FILTER (WHERE applied IS NULL), 0) AS not_voided,
	           coalesce(sum(cardinality(skipped_ids)), 0) AS skipped_on_apply
	    FROM daybook.restatement_batches
	    WHERE restatement = number AND (reconciled_at IS NOT NULL OR NOT is_reconciliation)
	) AS batch_totals`

// ListRestatements returns all restatements, newest first.
func (db *DB) ListRestatements(ctx context.Context) ([]Restatement, error) {
	return queryRows[Restatement](ctx, db.pool, selectRestatements+` ORDER BY number DESC`)
}

// GetRestatement returns one restatement.
func (db *DB) GetRestatement(ctx context.Context, number int) (Restatement, error) {
	restatements, err := queryRows[Restatement](ctx, db.pool, selectRestatements+` WHERE number = $1`, number)
	switch {
	case err != nil:
		return Restatement{}, err
	case len(restatements) == 0:
		return Restatement{}, wrapSentinel(ErrRefused,
			`there is no restatement %d; run "starter restate list" to list them`, number)
	}
	return restatements[0], nil
}

// ApplyOptions are the parameters of [DB.ApplyRestatement].
type ApplyOptions struct {
	Number int
	// Void also voids the statements that a reconciliation found gone.
	Void          bool
	Actor, Reason string
}

// ApplyRestatement stores the previewed changes that have not been applied yet, one batch in each transaction.
func (db *DB) ApplyRestatement(ctx context.Context, options ApplyOptions) error {
	errs := make([]error, parallelCorrections)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = db.applyBatches(ctx, options) })
	}
	group.Wait()
	// A goroutine succeeds only after every batch is applied. The others may merely have timed out waiting for its last
	// batch.
	if slices.Contains(errs, nil) {
		return nil
	}
	return errs[0]
}

// applyBatches applies batches sequentially, until this call or concurrent ones have applied them all.
func (db *DB) applyBatches(ctx context.Context, options ApplyOptions) error {
	for {
		if err := db.WaitForRuns(ctx); err != nil {
			return err
		}
		more, err := queryValueWithRetry[bool](ctx, db, `daybook.apply_restatement($1, $2, $3, $4)`,
			options.Number, options.Void, options.Actor, options.Reason)
		if err != nil || !more {
			return err
		}
	}
}

// DiscardRestatement deletes a restatement's previewed changes, so that they cannot be applied.
func (db *DB) DiscardRestatement(ctx context.Context, number int, author model.Author) error {
	return db.execWithRetry(ctx, `SELECT daybook.discard_restatement($1, $2, $3)`,
		number, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

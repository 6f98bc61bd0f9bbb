package db

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// RestatementScope is the date range that a restatement covers, and the flags that it overrides.
type RestatementScope struct {
	From statement.Date `json:"from"`
	To   statement.Date `json:"to"`
	// FlagsOn and FlagsOff are forced on or off for every statement. Other flags follow their rules.
	FlagsOn  []string `json:"flags_on"`
	FlagsOff []string `json:"flags_off"`
}

// overrideRules applies FlagsOn and FlagsOff to rules.
func (s RestatementScope) overrideRules(rules []flags.Rule) []flags.Rule {
	forced := slices.Concat(s.FlagsOn, s.FlagsOff)
	rules = slices.DeleteFunc(rules, func(r flags.Rule) bool { return slices.Contains(forced, r.Name) })
	for _, name := range s.FlagsOn {
		rules = append(rules, flags.Rule{Name: name, Percent: flags.All})
	}
	for _, name := range s.FlagsOff {
		rules = append(rules, flags.Rule{Name: name})
	}
	return rules
}

// OpenRestatement creates a restatement, and returns its number and token.
func (db *DB) OpenRestatement(ctx context.Context, s RestatementScope, actor string) (model.Restatement, error) {
	return queryRow[model.Restatement](ctx, db.pool,
		`SELECT number, token FROM daybook.open_restatement($1, $2, $3, $4, $5)`, s.From, s.To, s.FlagsOn, s.FlagsOff,
		actor)
}

// SplitRestatement splits a restatement's days into batches, one day in each transaction. It returns the total number
// of batches.
func (db *DB) SplitRestatement(ctx context.Context, r model.Restatement) (int, error) {
	for {
		if err := db.WaitForRuns(ctx); err != nil {
			return 0, err
		}
		// The function returns NULL until every day has been split.
		batches, err := queryValueWithRetry[*int](ctx, db, `daybook.split_restatement($1, $2)`, r.Number, r.Token)
		switch {
		case err != nil:
			return 0, err
		case batches != nil:
			return *batches, nil
		}
	}
}

// These queries select the rows of batch $2 of restatement $1, whose date is $3. Each OFFSET 0 forces the planner to
// look up the batch first, and then scan only that batch's range of the index.
var (
	selectPreviewRows = `
		SELECT ` + rowColumns + `
		FROM (SELECT seqs FROM daybook.restatement_batches WHERE (restatement, batch) = ($1, $2) OFFSET 0) AS batch,
		     daybook.read_rows($3, batch.seqs, ` + strconv.Itoa(maxRowBytes) + `)`

	selectSourceRows = `
		SELECT ` + rowColumns + `
		FROM (SELECT seqs FROM daybook.restatement_batches WHERE (restatement, batch) = ($1, $2) OFFSET 0) AS batch,
		LATERAL (
		    SELECT *
		    FROM daybook.source_rows
		    WHERE (restatement, business_date) = ($1, $3) AND seq >= lower(batch.seqs) AND seq < upper(batch.seqs)
		    OFFSET 0
		) AS given`
)

// ReadPreview is [DB.ReadBatch] for a batch of a preview or a reconciliation. If the batch is already done, it reads no
// rows. A preview has the current flags, and a reconciliation those with which the batch's day was processed.
func (db *DB) ReadPreview(ctx context.Context, batchID model.PreviewBatch, b *Batch) (done bool, err error) {
	batches, err := queryRows[struct {
		RestatementScope
		// FlagsAsOf is nil for the current flags.
		FlagsAsOf              *time.Time
		IsReconciliation, Done bool
		RowType                processedRowType
	}](ctx, db.pool, `
		SELECT business_date AS from, business_date AS to, is_reconciliation,
		       coalesce(day_flags.flags_on, r.flags_on) AS flags_on,
		       coalesce(day_flags.flags_off, r.flags_off) AS flags_off,
		       day_flags.as_of AS flags_as_of,
		       changed IS NOT NULL AS done,
		       (`+selectProcessedRowType+`) AS row_type
		FROM daybook.restatements AS r
		JOIN daybook.restatement_batches ON restatement = number
		LEFT JOIN daybook.get_day_flags(business_date) AS day_flags ON is_reconciliation
		WHERE (number, token, batch) = ($1, $2, $3) AND discarded_at IS NULL`,
		batchID.Number, batchID.Token, batchID.Batch)
	switch {
	case err != nil:
		return false, err
	case len(batches) == 0:
		return false, newDiscardedError(batchID.Number)
	case batches[0].Done:
		return true, nil
	}
	rules, err := db.ListFlagsAsOf(ctx, batches[0].FlagsAsOf)
	if err != nil {
		return false, err
	}
	b.reset(model.Batch{Date: batches[0].From}, batches[0].overrideRules(rules))
	b.rowType = batches[0].RowType
	selectRows := selectPreviewRows
	if batches[0].IsReconciliation {
		selectRows = selectSourceRows
	}
	return false, db.readRows(ctx, b, selectRows, batchID.Number, batchID.Batch, b.Date)
}

func newDiscardedError(number int) error {
	return wrapSentinel(ErrRefused, `restatement %d has been discarded; `+
		`to start a new one, run "starter restate preview" or "starter reconcile"`, number)
}

// WritePreview compares the batch's rows with the stored statements, and stores the differences as previewed changes.
// It is a no-op if another attempt has already written the batch.
func (db *DB) WritePreview(ctx context.Context, batchID model.PreviewBatch, b *Batch) error {
	var checkedFlags []string
	for _, flag := range b.Flags {
		if flag.Checked {
			checkedFlags = append(checkedFlags, flag.Name)
		}
	}
	b.encodeRows()
	_, err := submitRows[struct{}](ctx, db, b, `SELECT FROM daybook.write_preview($1, $2, $3, $4, $5, $6, $7, $8)`,
		batchID.Number, batchID.Token, batchID.Batch, db.Release, b.Processed, checkedFlags, b.collectSeqs(),
		[]byte(b.encodedArray))
	return err
}

package db

import (
	"context"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Defects lists the problems that restoring or moving a database can cause, and that [DB.Setup] repairs.
type Defects struct {
	// SequenceIsBehind is whether the pool's sequence would reissue a used seq.
	SequenceIsBehind bool
	// ReusedSeqs are the days with waiting rows whose seqs were issued before.
	ReusedSeqs []statement.Date
	// PublicFunctions are the functions that every role may call, although they should be restricted.
	PublicFunctions []string
	// RolesLackPermissions is whether Daybook's roles are missing permissions that they need.
	RolesLackPermissions bool
}

// FindDefects checks the database for [Defects]. It is read-only.
func (db *DB) FindDefects(ctx context.Context) (Defects, error) {
	return queryRow[Defects](ctx, db.pool, `
		SELECT daybook.is_sequence_behind() AS sequence_is_behind,
		       ARRAY(SELECT daybook.list_days_with_reused_seqs()) AS reused_seqs,
		       ARRAY(SELECT daybook.list_exposed_functions()) AS public_functions,
		       daybook.has_missing_role_grants() AS roles_lack_permissions`)
}

// PruneDay deletes up to limit pool rows of a settled day, and returns their count. It deletes only rows whose outcome
// is final and whose statement is intact. Unless apply is set, it only counts them.
func (db *DB) PruneDay(
	ctx context.Context,
	date statement.Date,
	limit int64,
	apply bool,
	author model.Author,
) (int64, error) {
	return queryValueWithRetry[int64](ctx, db, `SELECT daybook.prune_day($1, $2, $3, $4, $5)`,
		date, limit, apply, sanitizeText(author.Actor), sanitizeText(author.Reason))
}

package db

import (
	"context"
	"time"

	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// ruleColumns are the columns of a [flags.Rule], which holds percentages in hundredths.
const ruleColumns = `
	name, version, regions, max_amount::text, guard_sample,
	coalesce(percent * 100, 0)::integer AS percent,
	(guard * 100)::integer AS guard`

// ListFlags returns the current rule of each flag, sorted by name.
func (db *DB) ListFlags(ctx context.Context) ([]flags.Rule, error) {
	return queryRows[flags.Rule](ctx, db.pool, `SELECT `+ruleColumns+` FROM daybook.flags ORDER BY name`)
}

// ListFlagsAsOf returns the rules that were in effect at asOf, or the current ones if asOf is nil.
func (db *DB) ListFlagsAsOf(ctx context.Context, asOf *time.Time) ([]flags.Rule, error) {
	return queryRows[flags.Rule](ctx, db.pool, `
		SELECT `+ruleColumns+`
		FROM (
		    SELECT DISTINCT ON (name) *
		    FROM daybook.flag_changes
		    WHERE changed_at <= coalesce($1::timestamptz, 'infinity')
		    ORDER BY name, version DESC
		) AS latest
		WHERE percent IS NOT NULL
		ORDER BY name`, asOf)
}

// SetFlag stores a flag's rule. It applies from the next batch that a worker reads.
func (db *DB) SetFlag(ctx context.Context, r flags.Rule, author model.Author) error {
	return db.execWithRetry(ctx, `
		SELECT daybook.change_flag(
		    $1, $2::integer / 100.0, nullif($3::text[], '{}'), $4::text::numeric, $5::integer / 100.0, $6, $7, $8)`,
		r.Name, int(r.Percent), r.Regions, r.MaxAmount, (*int)(r.Guard), r.GuardSample, author.Actor, author.Reason)
}

// UnsetFlag retires a flag.
func (db *DB) UnsetFlag(ctx context.Context, name string, author model.Author) error {
	return db.execWithRetry(ctx, `SELECT daybook.change_flag($1, NULL, NULL, NULL, NULL, 1, $2, $3)`,
		name, author.Actor, author.Reason)
}

// FlagChange is an entry in the flags' history.
type FlagChange struct {
	flags.Rule
	Retired   bool      `json:"retired"`
	ChangedAt time.Time `json:"at"`
	Actor     string    `json:"who" db:"changed_by"`
	Login     string    `json:"login"`
	Reason    string    `json:"why"`
}

// ListFlagChanges returns the changes to one flag, or to all flags if name is "", oldest first.
func (db *DB) ListFlagChanges(ctx context.Context, name string) ([]FlagChange, error) {
	return queryRows[FlagChange](ctx, db.pool, `
		SELECT `+ruleColumns+`, percent IS NULL AS retired, changed_at, changed_by, login, reason
		FROM daybook.flag_changes
		WHERE $1 IN ('', name)
		ORDER BY version`, name)
}

// FlagStatus is a flag's rule, with a day's counts of the rows for which it was on and those for which it was
// off.
type FlagStatus struct {
	flags.Rule
	ChangedBy     string `json:"changed_by"`
	Reason        string `json:"why"`
	OnStatements  int64  `json:"on_statements"`
	OnExceptions  int64  `json:"on_exceptions"`
	OffStatements int64  `json:"off_statements"`
	OffExceptions int64  `json:"off_exceptions"`
}

// ListFlagStatuses returns the current flags. Their counts include the day's rows under earlier versions of their
// rules.
func (db *DB) ListFlagStatuses(ctx context.Context, date statement.Date) ([]FlagStatus, error) {
	return queryRows[FlagStatus](ctx, db.pool, `
		SELECT `+ruleColumns+`, changed_by, reason, counts.*
		FROM daybook.flags AS f, LATERAL (
		    SELECT coalesce(sum(statements) FILTER (WHERE is_on), 0) AS on_statements,
		           coalesce(sum(exceptions) FILTER (WHERE is_on), 0) AS on_exceptions,
		           coalesce(sum(statements) FILTER (WHERE NOT is_on), 0) AS off_statements,
		           coalesce(sum(exceptions) FILTER (WHERE NOT is_on), 0) AS off_exceptions
		    FROM daybook.flag_counts
		    JOIN daybook.flag_changes AS c USING (version)
		    WHERE business_date = $1 AND c.name = f.name
		) AS counts
		ORDER BY name`, date)
}

// EnforceFlagGuards disables the flags whose exceptions exceed their guard's limit. It returns the names of all the
// flags that the pass has disabled, in this call or an earlier one.
func (db *DB) EnforceFlagGuards(
	ctx context.Context,
	date statement.Date,
	passNumber int,
) (tripped []string, err error) {
	return queryValueWithRetry[[]string](ctx, db, `SELECT daybook.enforce_flag_guards($1, $2)`, date, passNumber)
}

// FindUnknownRegions returns the elements of regions that no recent pool row has. It returns none if the pool is empty.
func (db *DB) FindUnknownRegions(ctx context.Context, regions []string) (unknown []string, err error) {
	if len(regions) == 0 {
		return nil, nil
	}
	return queryValue[[]string](ctx, db.pool, `
		WITH recent AS (
		    SELECT region
		    FROM daybook.pool
		    ORDER BY business_date DESC, seq DESC
		    LIMIT 1000000
		)
		SELECT ARRAY(
		    SELECT unnest($1::text[]) WHERE EXISTS (SELECT FROM daybook.pool)
		    EXCEPT
		    SELECT region FROM recent
		)`, regions)
}

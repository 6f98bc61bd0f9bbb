package db

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db/migrate"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// A seal must detect changes made even by the schema's owner. The queries in this file therefore call none of Daybook's
// SQL functions, which the owner could have replaced.

// newSealingPipeline begins a transaction that reads one snapshot. Regardless of the database's defaults, names resolve
// to PostgreSQL's built-in functions and operators, and a row-security policy that would hide rows raises an error.
func newSealingPipeline() *pgx.Batch {
	p := new(pgx.Batch)
	p.Queue(`SET transaction_isolation = 'repeatable read'`)
	p.Queue(`SET LOCAL search_path = pg_catalog, pg_temp`)
	p.Queue(migrate.DisableTimeouts)
	p.Queue(`
		SELECT set_config('row_security', 'off', true),
		       set_config('jit', 'off', true),
		       set_config('enable_seqscan', 'off', true), -- or stale statistics could make each look-up a scan
		       set_config('work_mem', '64MB', true)`)
	return p
}

// selectDatesToSeal selects the dates from $1 to $2 that have a statement or a version.
const selectDatesToSeal = `
	SELECT DISTINCT business_date FROM daybook.statements WHERE business_date BETWEEN $1 AND $2
	UNION
	SELECT business_date FROM daybook.versions WHERE business_date BETWEEN $1 AND $2
	ORDER BY 1`

// ListDatesToSeal returns the dates from first to last that have a statement or a version, oldest first.
func (db *DB) ListDatesToSeal(ctx context.Context, first, last statement.Date) (dates []statement.Date, err error) {
	p := newSealingPipeline()
	p.Queue(selectDatesToSeal, first, last).Query(func(rows pgx.Rows) (err error) {
		dates, err = pgx.CollectRows(rows, pgx.RowTo[statement.Date])
		return err
	})
	err = db.pool.sendPipeline(ctx, p)
	return dates, err
}

const selectSealedTotals = `
	SELECT currency,
	       count(*) AS statements,
	       sum(opening)::text AS opening,
	       sum(credits)::text AS credits,
	       sum(debits)::text AS debits,
	       sum(closing)::text AS closing
	FROM daybook.statements
	WHERE business_date = $1
	GROUP BY currency
	ORDER BY currency COLLATE "C"`

// sealedVersions selects the versions that a seal covers. It excludes an erasure's version if that only repeats the
// previous one. NOT MATERIALIZED makes each reference an index lookup.
const sealedVersions = `
	WITH versions AS NOT MATERIALIZED (
	    SELECT *
	    FROM daybook.versions AS later
	    WHERE CASE
	        WHEN NOT is_erasure OR kind <> 'replaced' OR num_nonnulls(voided, made_by, made_why) > 0 THEN true
	        ELSE (
	            SELECT (business_date, statement::text, erased_hash)
	                   IS DISTINCT FROM (later.business_date, later.statement::text, later.erased_hash)
	            FROM daybook.versions
	            WHERE (id, version) = (later.id, later.version - 1)
	        ) IS NOT FALSE
	    END
	)`

// erasedHash selects the stored hash of the erased details of the statement s of the day $1.
const erasedHash = `(
	SELECT erased_hash
	FROM daybook.erased_ids
	WHERE EXISTS (SELECT FROM daybook.erased_ids WHERE business_date = $1) -- skips every look-up on most days
	  AND id = s.id AND business_date + 0 = $1)`

// selectSealedStatements casts after the sort, which would otherwise have to hold every statement's details. The outer
// ORDER BY guarantees the order, and causes no second sort.
const selectSealedStatements = sealedVersions + `
	SELECT id, account, currency, region, opening::text, credits::text, debits::text, closing::text, details::text,
	       ` + erasedHash + `,
	       coalesce((SELECT version FROM versions WHERE id = s.id ORDER BY version DESC LIMIT 1), 1)::text
	FROM (SELECT * FROM daybook.statements WHERE business_date = $1 ORDER BY id COLLATE "C") AS s
	ORDER BY s.id COLLATE "C"`

// selectSealedVersions excludes a version 1 that only repeats the stored statement, which happens when a statement has
// been deleted and restored, or erased.
const selectSealedVersions = sealedVersions + `
	SELECT id, version::text, kind, voided, made_by,
	       CASE WHEN made_by IS NOT NULL THEN to_char(made_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') END,
	       made_why, statement ->> 'business_date',
	       statement ->> 'id', statement ->> 'account', statement ->> 'currency', statement ->> 'region',
	       statement ->> 'opening', statement ->> 'credits', statement ->> 'debits', statement ->> 'closing',
	       (statement -> 'details')::text, erased_hash
	FROM (SELECT * FROM versions WHERE business_date = $1 ORDER BY id COLLATE "C", version) AS v
	WHERE CASE
	    WHEN version <> 1 OR kind <> 'recorded' OR num_nonnulls(voided, made_by, made_why) > 0 THEN true
	    WHEN (SELECT count(*) FROM versions WHERE id = v.id) > 1 THEN true
	    ELSE (
	        SELECT jsonb_build_array(id, business_date, account, currency, region, opening, credits, debits, closing)
	               = jsonb_build_array(
	                   statement -> 'id', statement -> 'business_date', statement -> 'account', statement -> 'currency',
	                   statement -> 'region', statement -> 'opening', statement -> 'credits', statement -> 'debits',
	                   statement -> 'closing'
	               )
	               AND coalesce(
	                   encode(sha256(convert_to(nullif(details, 'null')::text, 'UTF8')), 'hex'), ` + erasedHash + `
	               ) IS NOT DISTINCT FROM coalesce(
	                   encode(sha256(convert_to(nullif(statement -> 'details', 'null')::text, 'UTF8')), 'hex'),
	                   v.erased_hash
	               )
	        FROM daybook.statements AS s
	        WHERE (id, business_date) = (v.id, v.business_date)
	    ) IS NOT TRUE
	END
	ORDER BY v.id COLLATE "C", v.version`

// HashDay reads a day's statements and versions from one snapshot, a row at a time, and hashes them.
func (db *DB) HashDay(ctx context.Context, date statement.Date) (seal.Day, error) {
	hashed, statements, versions := seal.Day{Date: date}, seal.NewHasher(), seal.NewHasher()
	p := newSealingPipeline()
	p.Queue(selectSealedTotals, date).Query(func(rows pgx.Rows) (err error) {
		hashed.Totals, err = pgx.CollectRows(rows, pgx.RowToStructByName[model.Total])
		return err
	})
	p.Queue(selectSealedStatements, date).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			v := rows.RawValues()
			statements.AddStatement(new(decodeSealedStatement(v)), v[10])
		}
		return rows.Err()
	})
	p.Queue(selectSealedVersions, date).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			v := rows.RawValues()
			versions.AddVersion(&seal.Version{
				ID: v[0], Number: v[1], Kind: v[2], Voided: v[3], Actor: v[4], MadeAt: v[5], Reason: v[6], Date: v[7],
				Statement: decodeSealedStatement(v[8:]),
			})
		}
		return rows.Err()
	})
	err := db.pool.sendPipeline(ctx, p)
	hashed.Statements, hashed.Versions = statements.Sum(), versions.Sum()
	return hashed, err
}

func decodeSealedStatement(v [][]byte) seal.Statement {
	return seal.Statement{
		ID: v[0], Account: v[1], Currency: v[2], Region: v[3],
		Opening: v[4], Credits: v[5], Debits: v[6], Closing: v[7], Details: v[8], ErasedHash: v[9],
	}
}

// ListSealedDays returns the stored hashes of all the days that were closed immediately after the given closing, oldest
// first. The hashes are untrusted until they have been chained and compared with a seal.
func (db *DB) ListSealedDays(ctx context.Context, closing int) ([]seal.Day, error) {
	return queryRows[seal.Day](ctx, db.pool, `
		SELECT business_date, totals, statements_hash, versions_hash
		FROM daybook.sealed_days
		WHERE closing <= $1
		  AND NOT EXISTS (
		      SELECT
		      FROM daybook.closings AS reopening
		      WHERE number BETWEEN closing AND $1 AND coalesce(closed_through < business_date, true)
		  )
		ORDER BY business_date`, closing)
}

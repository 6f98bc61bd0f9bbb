-- Damage: statements that have been manually deleted or altered.
--
-- Verifying a day reads all of it, which is too slow for a check that runs every few minutes. So daybook.damage lists
-- the IDs to check. The triggers below insert into it, and each verification of a day replaces that day's rows.
--
-- The triggers only insert rows with new keys. A long-running transaction therefore holds no lock that a run needs, and
-- its rows are not lost to a concurrent verification.

-- Reports whether the statement s, which may be NULL, is damaged. _seq and _digest are its expected pool_seq and
-- row_digest. If _seq is NULL, no statement is expected under this ID, so none can be missing.
CREATE OR REPLACE FUNCTION daybook.is_damaged(s daybook.statements, _seq bigint, _digest bytea)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN s.id IS NULL THEN _seq IS NOT NULL
        WHEN daybook.is_void(s.id) THEN true
        WHEN _seq IS NOT NULL AND s.pool_seq IS DISTINCT FROM _seq THEN true
        WHEN s.pool_seq IS NULL AND s.row_digest IS NULL THEN false -- another program wrote it
        ELSE s.row_digest IS DISTINCT FROM daybook.compute_row_digest(s) OR coalesce(s.row_digest <> _digest, false)
    END
$$;

-- Counts the day's statements that are listed in daybook.damage and are still damaged. One that has since been
-- repaired, by any means, is not counted.
CREATE OR REPLACE FUNCTION daybook.count_damaged_statements(_day date)
RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
-- This is called once for each day of a list. PL/pgSQL reuses one plan, whereas a SQL function plans each call.
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    -- Most days have no damage. Returning early avoids waiting for a lock on daybook.statements.
    IF NOT EXISTS (SELECT FROM daybook.damage WHERE business_date = _day) THEN
        RETURN 0;
    END IF;

    RETURN (
        SELECT count(DISTINCT recorded_damage.id) + coalesce(
            max(recorded_damage.statements) FILTER (WHERE recorded_damage.id IS NULL), 0
        )
        FROM daybook.damage AS recorded_damage
        LEFT JOIN LATERAL (
            SELECT s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = recorded_damage.id
            OFFSET 0 -- forces an index lookup for each row
        ) AS stored ON true
        WHERE recorded_damage.business_date = _day
          AND (
              recorded_damage.id IS NULL
              OR daybook.is_damaged(stored.whole_row, recorded_damage.pool_seq, recorded_damage.row_digest)
          )
    );
END $$;

-- Verifies _day, and replaces its rows of daybook.damage with the findings.
CREATE OR REPLACE FUNCTION daybook.record_damage(_day date)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_bitmapscan = on -- daybook.settle_pass turns this off, but the BRIN index on business_date needs it
AS $$
    SELECT daybook.assert_schema_version();

    -- Without the lock, a pass could restore a statement and settle, and this could then record it as missing.
    SELECT daybook.lock_day(_day, _shared => true);

    -- This is one statement, so that it deletes only the rows for changes that are in the verification's snapshot.
    WITH findings AS MATERIALIZED (
        SELECT *
        FROM daybook.verify_day(_day)
    ),
    -- A finding has no ID if its pool row is pruned, but a saved copy may have it.
    without_id (seqs) AS MATERIALIZED (
        SELECT range_agg(int8range(seq, seq + 1))
        FROM findings
        WHERE id IS NULL
    ),
    ids_from_copies AS (
        SELECT pool_seq AS seq, min(id) AS id
        FROM daybook.versions
        WHERE business_date = _day AND pool_seq <@ (SELECT seqs FROM without_id)
        GROUP BY pool_seq
    ),
    identified AS (
        SELECT seq, id FROM findings WHERE id IS NOT NULL
        UNION ALL
        SELECT seq, id FROM ids_from_copies
    ),
    delete_earlier AS (
        DELETE FROM daybook.damage
        WHERE business_date = _day
    )
    INSERT INTO daybook.damage (business_date, id, statements, pool_seq, row_digest)
    SELECT _day, id, 1,
           CASE WHEN NOT daybook.is_void(id) THEN seq END,
           (SELECT (statement ->> 'row_digest')::bytea FROM daybook.get_latest_version(identified.id))
    FROM identified
    UNION ALL
    SELECT _day, NULL, unidentified_count, NULL, NULL
    FROM without_id,
         LATERAL (
             SELECT daybook.count_seqs(seqs) - (SELECT count(*) FROM ids_from_copies)
         ) AS remainder (unidentified_count)
    WHERE unidentified_count > 0;
$$;

-- Trigger function for a manual UPDATE or DELETE of statements. old_rows has their previous values and, for an update,
-- new_rows has their current ones.
--
-- It saves a copy of each, because consumers may not have read it yet, because the next statement stored under its ID
-- must not be version 1 again, and so that it can be restored.
CREATE OR REPLACE FUNCTION daybook.record_manual_changes()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    IF current_setting('daybook.correcting', true) = 'on' THEN -- a correction, a void, an erasure or an expiry
        RETURN NULL;
    END IF;

    -- Increment the revision of each affected day, and make its next pass a full pass, which finds missing statements.
    INSERT INTO daybook.deletions (business_date, revision_step, unsettles)
    SELECT business_date,
           daybook.generate_revision_step(),
           bool_or((SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL)
    FROM old_rows AS old_row
    GROUP BY business_date;

    -- Save version 1, unless it exists. A row that does not match its digest is not what Daybook recorded, and is
    -- skipped. CASE ensures that the digest is computed only where it is needed.
    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(old_row), recorded_at
    FROM old_rows AS old_row
    WHERE CASE
        WHEN (SELECT true FROM daybook.versions AS v WHERE v.id = old_row.id AND version = 1) THEN false
        ELSE row_digest = daybook.compute_row_digest(ROW(old_row.*)::daybook.statements)
    END;

    -- Record the IDs that now have versions but no statement.
    INSERT INTO daybook.deleted_ids
    SELECT id
    FROM old_rows AS old_row
    WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL
      AND (SELECT true FROM daybook.versions AS v WHERE v.id = old_row.id AND version = 1)
    ON CONFLICT DO NOTHING;

    -- A closed day's statement claims its ID immediately, so that no open day can use the ID before it is restored.
    INSERT INTO daybook.missing_statement_claims (id, business_date, seq)
    SELECT id, business_date, pool_seq
    FROM old_rows AS old_row
    WHERE business_date <= (SELECT daybook.closed_through())
      AND pool_seq IS NOT NULL
      AND (SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL
    ON CONFLICT DO NOTHING;

    -- Record the statements that differ from their latest versions. One that was restored from a resend has a different
    -- pool_seq than its version, so either value is valid.
    WITH recorded_damage AS (
        INSERT INTO daybook.damage (business_date, id, pool_seq, row_digest)
        SELECT latest.business_date, latest.id, coalesce(old_row.pool_seq, latest.pool_seq), saved_copy.row_digest
        FROM old_rows AS old_row
        CROSS JOIN daybook.get_latest_version(old_row.id) AS latest
        CROSS JOIN LATERAL (SELECT (latest.statement ->> 'row_digest')::bytea) AS saved_copy (row_digest)
        LEFT JOIN LATERAL (
            SELECT s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = old_row.id
            OFFSET 0 -- forces an index lookup for each row
        ) AS stored ON true
        WHERE saved_copy.row_digest IS NOT NULL
          AND daybook.is_damaged(
              stored.whole_row,
              CASE WHEN (stored.whole_row).pool_seq = old_row.pool_seq THEN old_row.pool_seq ELSE latest.pool_seq END,
              saved_copy.row_digest
          )
        RETURNING business_date
    )
    -- A row that is deleted after an earlier update changed its date is missing from its original day.
    INSERT INTO daybook.deletions (business_date, unsettles)
    SELECT business_date, true
    FROM (SELECT business_date FROM recorded_damage EXCEPT SELECT business_date FROM old_rows) AS original_days
    WHERE TG_OP = 'DELETE';

    -- An update may also have left an altered row under another ID, or in another day.
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO daybook.damage (business_date, id)
        SELECT business_date, id
        FROM new_rows AS new_row
        WHERE daybook.is_damaged(ROW(new_row.*)::daybook.statements, NULL, NULL);

        INSERT INTO daybook.deletions (business_date, revision_step)
        SELECT business_date, daybook.generate_revision_step()
        FROM (SELECT business_date FROM new_rows EXCEPT SELECT business_date FROM old_rows) AS other_days;
    END IF;

    RETURN NULL;
END $$;

-- Trigger function for a TRUNCATE of daybook.statements. It has no transition table, so it saves no copies or IDs.
CREATE OR REPLACE FUNCTION daybook.record_truncation()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO daybook.deletions (business_date, revision_step, unsettles)
    SELECT business_date, daybook.generate_revision_step(), true
    FROM daybook.passes
    WHERE NOT daybook.is_expired(business_date)
    GROUP BY business_date;

    INSERT INTO daybook.damage (business_date, statements)
    SELECT business_date, sum(recorded)
    FROM daybook.receipts
    WHERE NOT daybook.is_expired(business_date)
    GROUP BY business_date;

    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.record_damage, daybook.record_manual_changes, daybook.record_truncation FROM PUBLIC;

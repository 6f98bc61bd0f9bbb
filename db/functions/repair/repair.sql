-- "starter repair": the audited repair of damaged statements (damage.sql).
--
-- A run restores a missing statement automatically, but never overwrites an altered one, because that row is evidence
-- and the change may be intentional. A repair is an operator's decision to overwrite it, and saves the altered row.
--
-- It creates no new version. The statement is reset to its latest version, which is what consumers received.

-- Repairs the statements in _ids that are damaged and repairable. The caller has locked them.
--
--   - One that has a saved copy is restored from it.
--   - An altered one that has no copy is deleted, if the original can be restored: from its pool row, by the day's
--     next run unless the day is closed, or from the copy that was saved under its original ID.
--   - One whose ID is void is deleted.
--
-- It skips an ID if the repair would insert a statement into another, closed day, or delete an intact one from it.
CREATE OR REPLACE FUNCTION daybook.repair_statements(
    _day date,
    _ids text[],
    _actor text,
    _reason text,
    OUT restored bigint,
    OUT taken_out bigint
)
LANGUAGE plpgsql
AS $$
DECLARE
    _copies      daybook.statements[];
    _restore_ids text[];
    _delete_ids  text[];
    _days        date[];
BEGIN
    WITH compared AS MATERIALIZED (
        SELECT requested.id,
               (SELECT s FROM daybook.statements AS s WHERE s.id = requested.id) AS stored,
               (SELECT jsonb_populate_record(NULL::daybook.statements, statement)
                FROM daybook.get_latest_version(requested.id)
                WHERE statement ->> 'row_digest' IS NOT NULL) AS saved_copy
        FROM unnest(_ids) AS requested (id)
    ),
    repairable AS MATERIALIZED (
        SELECT *, (saved_copy).id IS NOT NULL AS has_copy
        FROM compared
        WHERE daybook.is_damaged(stored, (saved_copy).pool_seq, (saved_copy).row_digest)
          AND (
              (saved_copy).id IS NOT NULL
              OR daybook.is_void(id)
              OR EXISTS (
                  SELECT
                  FROM daybook.pool
                  WHERE (business_date, seq) = (_day, (stored).pool_seq) AND NOT (SELECT daybook.is_closed(_day))
              )
              OR (stored).pool_seq IN (SELECT pool_seq FROM daybook.versions WHERE business_date = _day)
          )
          AND (
              nullif((saved_copy).business_date, _day) <= (SELECT daybook.closed_through())
              OR nullif((stored).business_date, _day) <= (SELECT daybook.closed_through())
                 AND coalesce((stored).row_digest = daybook.compute_row_digest(stored), true)
          ) IS NOT TRUE
    ),
    insert_repair_records AS (
        INSERT INTO daybook.repairs (business_date, id, found, restored, repaired_by, repaired_login, repaired_reason)
        SELECT _day, id, to_jsonb(stored), has_copy, _actor, session_user, _reason
        FROM repairable
    )
    SELECT ARRAY(SELECT saved_copy FROM repairable WHERE has_copy),
           ARRAY(SELECT id FROM repairable WHERE has_copy),
           ARRAY(SELECT id FROM repairable WHERE NOT has_copy),
           ARRAY(SELECT unnest(ARRAY[(stored).business_date, (saved_copy).business_date]) FROM repairable)
    INTO _copies, _restore_ids, _delete_ids, _days;

    PERFORM daybook.overwrite_statements(_copies);
    PERFORM daybook.reclaim_deleted_ids(_restore_ids);
    PERFORM daybook.increment_revision(_days);

    -- With this setting a closed day allows the deletion, and daybook.record_manual_changes still treats it as manual.
    -- So the day's next run restores the statements.
    PERFORM set_config('daybook.correcting', 'repair', true);
    DELETE FROM daybook.statements
    WHERE id = ANY (_delete_ids);
    PERFORM set_config('daybook.correcting', '', true);

    restored := cardinality(_restore_ids);
    taken_out := cardinality(_delete_ids);
END $$;

-- Repairs the next page of the day's damaged statements, whose IDs sort after _after, or the first page if _after is
-- NULL. last_id is the _after for the next call, and is NULL once none is left.
CREATE OR REPLACE FUNCTION daybook.repair_day(
    _day date,
    _after text,
    _actor text,
    _reason text,
    OUT last_id text,
    OUT restored bigint,
    OUT taken_out bigint
)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '64MB'
AS $$
DECLARE
    _id    text;
    _ids   text[] := '{}';
    _bytes bigint := 0;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.assert_actor_and_reason(_actor, _reason);

    -- A missing statement has no row to lock. Without the day's lock, an operator could accept its loss while it is
    -- being restored here, and consumers would receive a removal for it.
    PERFORM daybook.lock_day(_day);

    -- What may be repaired depends on the closing date, so no day may be closed before this commits.
    PERFORM daybook.lock_closing(_shared => true);

    FOR _id IN
        SELECT DISTINCT id
        FROM daybook.damage
        WHERE business_date = _day AND id >= coalesce(_after, '') AND id IS DISTINCT FROM _after
        ORDER BY id
        LIMIT 2500
    LOOP
        _ids := _ids || _id;
        last_id := _id;
        _bytes := _bytes
            + daybook.get_json_size((SELECT details FROM daybook.statements WHERE id = _id))
            + daybook.get_json_size((SELECT statement FROM daybook.get_latest_version(_id)));
        EXIT WHEN _bytes >= daybook.get_bulk_byte_limit();
    END LOOP;

    PERFORM daybook.lock_ids(_ids);

    SELECT *
    INTO restored, taken_out
    FROM daybook.repair_statements(_day, _ids, _actor, _reason);
END $$;

-- Accepts the loss of the day's missing statements whose pool rows are pruned, and returns their count.
--
-- No run can attempt to restore those, so none raises the exception through which a loss is normally accepted. This
-- inserts that exception, already dismissed. Its ID is empty, because only the pruned pool row had the ID.
CREATE OR REPLACE FUNCTION daybook.accept_missing_statements(_day date, _actor text, _reason text)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.assert_actor_and_reason(_actor, _reason);

    -- The lock prevents a pass from restoring a statement between the verification and the commit.
    SELECT daybook.lock_day(_day);

    SELECT daybook.assert_not_closed(_day);

    WITH accepted AS (
        INSERT INTO daybook.exceptions AS e (
            seq, business_date, id,
            kind, reason, retryable, lost,
            resolution, closed_at, closed_by, closed_login, closed_reason
        )
        SELECT seq, _day, '',
               'invalid', 'its statement went missing after the row had been pruned', false, true,
               'dismissed', now(), _actor, session_user, _reason
        FROM daybook.verify_day(_day)
        WHERE id IS NULL
        -- The row has an exception already if it once passed on retry.
        ON CONFLICT (seq) DO UPDATE
        SET reason = excluded.reason,
            retryable = excluded.retryable,
            lost = excluded.lost,
            resolution = excluded.resolution,
            closed_at = excluded.closed_at,
            closed_by = excluded.closed_by,
            closed_login = excluded.closed_login,
            closed_reason = excluded.closed_reason
        WHERE e.business_date = _day
        RETURNING seq
    )
    SELECT count(*) FROM accepted;
$$;

REVOKE EXECUTE ON FUNCTION daybook.repair_day, daybook.accept_missing_statements FROM PUBLIC;

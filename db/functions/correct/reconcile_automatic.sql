-- Automatic applies: the differences that housekeeping and a closing store without an operator.
--
-- On an open day that has been listed, these are:
--
--   - each new ID, unless it may be the new ID of a statement that is gone;
--   - the changed statements, if they are at most settings.auto_apply percent of the day's statements.
--
-- Nothing is voided, and an ID on which an operator has decided is left to an operator. The settings determine what is
-- applied, so the caller's login needs no privilege to correct a statement.

-- Returns the additions of the reconciliation _number that may be the new ID of a statement that is gone, as when a row
-- with the date in its ID moves to another day. Storing such an addition would double the statement.
--
-- An addition matches an open 'gone' difference of any reconciliation that has the same account, or the same currency
-- and movements. If _void is true, the reconciliation's own are excluded, because they are being voided.
CREATE OR REPLACE FUNCTION daybook.list_possible_moves(_number integer, _void boolean, _batch integer DEFAULT NULL)
RETURNS TABLE (added_ctid tid, added_id text, gone_id text, gone_restatement integer)
LANGUAGE sql STABLE
SET enable_hashjoin = on
SET enable_nestloop = off -- new findings have no statistics
AS $$
    WITH batches AS MATERIALIZED (
        SELECT b AS whole_row, gone > 0 AS is_gone
        FROM daybook.list_differing_batches() AS b
        WHERE CASE
            WHEN gone > 0 THEN NOT (_void AND restatement = _number)
            ELSE added > 0 AND restatement = _number AND batch = coalesce(_batch, batch)
        END
    ),
    keyed AS MATERIALIZED (
        SELECT (whole_row).restatement, row_ctid, kind, id, match_key
        FROM batches,
             daybook.list_batch_differences(whole_row),
             unnest(ARRAY[
                 'account ' || account,
                 concat_ws(' ', 'amounts', currency, trim_scale(credits), trim_scale(debits))
             ]) AS match_key
        WHERE kind IN ('added', 'gone') AND (SELECT bool_or(is_gone) AND NOT bool_and(is_gone) FROM batches)
    ),
    gone AS (
        SELECT DISTINCT ON (match_key) match_key, id, restatement
        FROM keyed
        WHERE kind = 'gone'
        ORDER BY match_key, id
    )
    SELECT added.row_ctid, added.id, gone.id, gone.restatement
    FROM keyed AS added
    JOIN gone USING (match_key)
    WHERE added.kind = 'added'
$$;

-- Raises an error if daybook.list_possible_moves returns an addition for the same arguments.
CREATE OR REPLACE FUNCTION daybook.assert_no_possible_move(_number integer, _void boolean, _batch integer DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _move record;
BEGIN
    SELECT * INTO _move FROM daybook.list_possible_moves(_number, _void, _batch) ORDER BY added_id, gone_id LIMIT 1;
    IF FOUND THEN
        RAISE 'the added statement % may be the new ID of %, which is gone from the source, so storing it could double '
            'that statement; if the row has moved, run "starter restate apply % --reason TEXT --void"; if both should '
            'stay, first run "starter restate accept % ID --reason TEXT" for the one that is gone',
            to_json(left(_move.added_id, 200)), to_json(left(_move.gone_id, 200)),
            _move.gone_restatement, _move.gone_restatement
            USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Returns the findings of the reconciliation _number that can be applied automatically.
CREATE OR REPLACE FUNCTION daybook.list_automatic_changes(_number integer)
RETURNS TABLE (row_ctid tid, batch integer)
LANGUAGE sql STABLE
AS $$
    WITH compared_days AS MATERIALIZED (
        SELECT business_date
        FROM daybook.reconciled_days
        WHERE restatement = _number
          AND daybook.has_finished_listing(business_date)
          AND NOT daybook.is_closed(business_date)
    ),
    batches AS MATERIALIZED (
        SELECT b AS whole_row, batch, business_date
        FROM daybook.list_differing_batches() AS b, daybook.settings
        WHERE restatement = _number
          AND business_date IN (TABLE compared_days)
          AND (added > 0 OR (changed > 0 AND auto_apply > 0))
    ),
    candidates AS MATERIALIZED (
        SELECT row_ctid, batches.batch, business_date, d.kind, d.was_date
        FROM batches,
             daybook.list_batch_differences(whole_row) AS d,
             LATERAL (SELECT * FROM daybook.previewed_changes WHERE ctid = row_ctid OFFSET 0) AS p
        WHERE CASE
            WHEN d.kind NOT IN ('added', 'changed') THEN false
            -- An operator has decided on the ID. Each OFFSET 0 forces an index lookup.
            WHEN overrides_decision THEN false
            WHEN EXISTS (
                SELECT FROM daybook.exceptions AS e WHERE e.id = d.id AND resolution IN ('kept', 'dismissed') OFFSET 0
            ) THEN false
            WHEN EXISTS (
                SELECT
                FROM daybook.accepted_differences AS accepted
                WHERE accepted.id = d.id AND accepted.business_date IN (batches.business_date, d.was_date)
                OFFSET 0
            ) THEN false
            WHEN d.kind = 'added' THEN version = 0
            ELSE NOT has_partial_input
                AND stored_seq > 0 -- a statement that another program wrote has no pool row
                AND d.was_date IN (TABLE compared_days) -- or the source may have its ID on both days
        END
    ),
    -- A statement that moves counts on both of its days.
    change_counts AS (
        SELECT touched_day, count(DISTINCT row_ctid) AS change_count
        FROM candidates, unnest(ARRAY[business_date, was_date]) AS touched_day
        WHERE kind = 'changed'
        GROUP BY touched_day
    ),
    days_within_limit AS (
        SELECT touched_day
        FROM change_counts, daybook.settings
        WHERE change_count * 100
            <= auto_apply * (SELECT count(*) FROM daybook.statements WHERE business_date = touched_day)
    )
    SELECT row_ctid, batch
    FROM candidates
    WHERE kind = 'added' OR ARRAY[business_date, was_date] <@ ARRAY(TABLE days_within_limit)
    EXCEPT
    SELECT added_ctid, batch
    FROM daybook.list_possible_moves(_number, _void => false),
         LATERAL (SELECT batch FROM daybook.previewed_changes WHERE ctid = added_ctid OFFSET 0) AS p
$$;

-- Moves the findings of the reconciliation _number that can be applied automatically into batches of their own, because
-- a batch is applied as a whole. A repeated call changes nothing.
CREATE OR REPLACE FUNCTION daybook.split_automatic_batches(_number integer)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off -- new findings have no statistics, and each is looked up individually
SET work_mem = '128MB'
AS $$
DECLARE
    _batch_count integer;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_restatement(_number);

    -- A reconciliation of one account has not seen all the statements that are gone, nor all the changes of a day.
    IF NOT EXISTS (SELECT FROM daybook.restatements WHERE number = _number AND account IS NULL AND applied_by IS NULL)
       OR EXISTS (SELECT FROM daybook.restatement_batches WHERE restatement = _number AND is_automatic)
    THEN
        RETURN;
    END IF;

    _batch_count := daybook.count_batches(_number);

    WITH selected AS MATERIALIZED (
        SELECT row_ctid, batch, _batch_count + dense_rank() OVER (ORDER BY batch) AS new_batch
        FROM daybook.list_automatic_changes(_number)
    ),
    insert_batches AS (
        INSERT INTO daybook.restatement_batches (
            restatement, batch, business_date, seqs, release, listed_at, source_name, source_sha256,
            unchanged, changed, rejected, skipped_count, is_automatic
        )
        SELECT _number, new_batch, business_date, seqs, release, listed_at, source_name, source_sha256, 0, 0, 0, 0, true
        FROM (SELECT DISTINCT batch, new_batch FROM selected) AS new_batches
        JOIN daybook.restatement_batches USING (batch)
        WHERE restatement = _number
    )
    UPDATE daybook.previewed_changes
    SET batch = new_batch
    FROM selected
    WHERE ctid = row_ctid;

    IF FOUND THEN
        PERFORM daybook.recount_findings(_number);
    END IF;
END $$;

-- Applies the next automatic batch of the reconciliation _number and returns true, or returns false if none remains.
CREATE OR REPLACE FUNCTION daybook.apply_automatic_batch(_number integer)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- As in daybook.apply_restatement.
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    _next_batch daybook.restatement_batches;
    _reason     text;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_restatement(_number);

    SELECT b.*
    INTO _next_batch
    FROM daybook.list_differing_batches() AS b
    WHERE restatement = _number
      AND is_automatic
      AND daybook.has_unapplied_changes(b, _void => false)
      AND NOT daybook.is_closed(business_date)
    ORDER BY batch
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    _reason := CASE
        WHEN _next_batch.changed = 0 THEN 'the source has new statements'
        ELSE 'the source has changed, within --auto-apply ' || (SELECT trim_scale(auto_apply) FROM daybook.settings)
    END;
    PERFORM daybook.apply_batch(_next_batch, 'daybook', _reason);
    PERFORM daybook.republish_settled_events(_number, _next_batch.batch);

    UPDATE daybook.restatements
    SET applied_by = 'daybook', applied_login = session_user, applied_reason = _reason, applied_at = clock_timestamp()
    WHERE number = _number AND applied_by IS NULL AND NOT EXISTS (
        SELECT
        FROM daybook.restatement_batches AS b
        WHERE restatement = _number AND daybook.has_unapplied_changes(b, _void => true)
    );
    IF FOUND THEN
        DELETE FROM daybook.source_rows WHERE restatement = _number;
    END IF;

    RETURN true;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.split_automatic_batches, daybook.apply_automatic_batch FROM PUBLIC;

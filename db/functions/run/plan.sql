-- The plan: finding the rows that a pass must handle, and splitting them into batches.

-- Reports whether the day's next pass must be a full one, and consumes the day's rows of daybook.deletions.
--
-- A full pass is required if statements may have been deleted, if the day has been reopened and has open 'closed'
-- exceptions, if no pass has finished yet, or if the last full pass did not finish. The caller must search for missing
-- statements after this call. A concurrent deletion is then either found by that search, or recorded for the next pass.
CREATE OR REPLACE FUNCTION daybook.check_full_pass_required(_day date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _last_finished integer := daybook.get_last_finished_pass(_day);
BEGIN
    -- The consumed rows are part of the day's revision, so their revision_step is added to daybook.day_totals.
    WITH consumed AS (
        DELETE FROM daybook.deletions
        WHERE business_date = _day
        RETURNING revision_step
    )
    INSERT INTO daybook.day_totals AS t (business_date, revision_offset, had_deletions)
    SELECT _day, sum(revision_step), true
    FROM consumed
    HAVING count(*) > 0
    ON CONFLICT (business_date) DO UPDATE
    SET revision_offset = t.revision_offset + excluded.revision_offset,
        had_deletions = true;

    IF FOUND THEN
        RETURN true;
    END IF;

    -- Otherwise a new row would be recorded before one that arrived while the day was closed.
    IF _day <= (SELECT max(closed_through) FROM daybook.closings) AND NOT daybook.is_closed(_day) THEN
        IF EXISTS (SELECT FROM daybook.exceptions WHERE (business_date, kind) = (_day, 'closed') AND resolution IS NULL)
        THEN
            RETURN true;
        END IF;
    END IF;

    RETURN _last_finished = 0 OR EXISTS (
        SELECT
        FROM daybook.passes
        WHERE business_date = _day AND pass_number > _last_finished AND is_full
    );
END $$;

-- Opens a pass for a request, stores its batches, and returns the pass. The call is idempotent.
--
-- With _if_unsettled it returns NULL for a day that is already settled. Without it the request is a re-run, whose pass
-- is always full. _is_manual and _relist_at are passed to daybook.is_listing_required.
CREATE OR REPLACE FUNCTION daybook.plan_pass(
    _day date,
    _run_id text,
    _requested_at timestamptz,
    _if_unsettled boolean,
    _is_manual boolean,
    _relist_at timestamptz
)
RETURNS daybook.passes
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off    -- the planner has no statistics for a newly loaded pool, so force plain index scans
SET enable_bitmapscan = off
SET work_mem = '128MB'      -- for sorting the hashes of the day's IDs
AS $$
DECLARE
    _settings daybook.settings;
    _pass     daybook.passes;
    _is_full  boolean;
    _seqs     int8multirange;         -- all the rows that the pass must handle
    _retries  int8multirange := '{}'; -- those that are open exceptions
    _restores int8multirange := '{}'; -- those whose statement is missing
    _restored bigint := 0;            -- how many missing corrections the plan itself has restored
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_day(_day);

    IF _if_unsettled AND daybook.is_settled(_day) THEN
        RETURN NULL;
    END IF;

    PERFORM daybook.lock_closing_if_closable(_day);

    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN
        RETURN _pass;
    END IF;

    IF daybook.is_listing_required(_day, _requested_at, _is_manual, _relist_at) THEN
        RAISE 'the source must list % before the day can be planned', _day
            USING ERRCODE = 'YB006';
    END IF;

    -- Every pass handles the waiting rows.
    _seqs := daybook.get_unhandled_seqs(_day);
    IF daybook.get_first_reused_seq(_day, _seqs) IS NOT NULL THEN
        PERFORM daybook.raise_reused_seqs_error(_day);
    END IF;

    -- These are two statements so that daybook.deletions is consumed for a re-run too.
    _is_full := daybook.check_full_pass_required(_day);
    _is_full := _is_full OR NOT _if_unsettled;

    IF daybook.is_expired(_day) THEN
        PERFORM daybook.discard_rows(_pass, _seqs);
        _seqs := '{}';
    -- A full pass also retries exceptions and restores missing statements. A day's first pass has neither.
    ELSIF _is_full AND _pass.pass_number > 1 THEN
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _retries
        FROM daybook.exceptions
        WHERE business_date = _day AND resolution IS NULL AND retryable AND NOT lost;

        WITH handled AS (
            SELECT coalesce(range_agg(recorded_seqs), '{}') AS recorded,
                   coalesce(range_agg(duplicate_seqs), '{}') AS duplicates
            FROM daybook.receipts
            WHERE business_date = _day
        )
        SELECT replacements, seqs
        INTO _restored, _restores
        FROM handled, daybook.begin_restores(_day, recorded, duplicates);
    END IF;
    _seqs := _seqs + _retries + _restores;

    UPDATE daybook.passes
    SET planned = true,
        is_full = _is_full,
        restored = _restored
    WHERE (business_date, pass_number) = (_day, _pass.pass_number)
    RETURNING * INTO _pass;

    -- Split the rows into batches.
    SELECT *
    INTO STRICT _settings
    FROM daybook.settings;

    INSERT INTO daybook.batches (business_date, pass_number, batch, preferred_region, in_order, seqs, retries, restores)
    SELECT _day, _pass.pass_number, c.ordinality, c.preferred_region, c.in_order, c.seqs, c.seqs * _retries,
           c.seqs * _restores
    FROM daybook.split_into_batches(
        _day,
        _seqs,
        _regions => CASE WHEN _settings.routing = 'region' THEN daybook.list_largest_regions(_day, _seqs) END,
        _batch_rows    => _settings.batch_rows,
        _min_weight    => _settings.batch_bytes / _settings.batch_rows
    ) WITH ORDINALITY AS c;

    -- Extend the day's span, the range from its lowest planned seq to its highest, for daybook.get_first_reused_seq.
    INSERT INTO daybook.day_totals AS t (business_date, span)
    SELECT _day, range_merge(range_agg(range_merge(seqs)))
    FROM daybook.batches
    WHERE business_date = _day
    HAVING count(*) > 0
    ON CONFLICT (business_date) DO UPDATE
    SET span = range_merge(t.span, excluded.span);

    RETURN _pass;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.plan_pass FROM PUBLIC;

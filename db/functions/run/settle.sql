-- The two ways in which a workflow ends a pass: it settles, or it fails.

-- Checks that the receipts cover every planned row, and ends the pass. The call is idempotent.
-- It returns how many exceptions have been raised since the day's last finished pass, not counting repeats.
CREATE OR REPLACE FUNCTION daybook.settle_pass(_day date, _pass_number integer, _token uuid)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off    -- the planner has no statistics for newly written rows, so force plain index scans
SET enable_bitmapscan = off
AS $$
DECLARE
    _pass           daybook.passes;
    _previous_pass  integer; -- the number of the last finished pass before this one
    _mismatch_count bigint;
    _is_ahead       boolean;
    _scan_all       boolean;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_day(_day);

    SELECT *
    INTO _pass
    FROM daybook.passes
    WHERE business_date = _day
    ORDER BY pass_number DESC
    LIMIT 1;

    IF _pass.pass_number IS DISTINCT FROM _pass_number
       OR _pass.state NOT IN ('running', 'settled', 'ahead')
       OR NOT _pass.planned
       OR NOT daybook.has_pass_token(_day, _pass_number, _token)
    THEN
        RAISE 'pass % of % has ended or been replaced; run "starter status %" to see the day''s state',
            _pass_number, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    _previous_pass := daybook.get_last_finished_pass(_day, _pass_number);

    -- If the pass is not running, an earlier call has ended it and only the result is still needed.
    IF _pass.state = 'running' THEN
        -- Each batch must have a receipt whose count of new rows equals the planned count.
        SELECT count(*) FILTER (
            WHERE daybook.count_seqs(b.seqs - b.retries - b.restores)
                  IS DISTINCT FROM r.recorded + r.duplicates + r.exceptions - r.passed_on_retry
        )
        INTO _mismatch_count
        FROM daybook.batches AS b
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.receipts
            WHERE (business_date, pass_number, batch) = (b.business_date, b.pass_number, b.batch)
            OFFSET 0
        ) AS r ON true
        WHERE b.business_date = _day;

        -- Temporal recorded these batches as complete, so a failover lost their commits. A new plan finds their rows.
        IF _mismatch_count > 0 THEN
            RAISE 'no matching receipt exists for % of the batches of %, as can happen after a failover; '
                'the run normally restarts automatically, and if it fails instead, run "starter run %"',
                _mismatch_count, _day, _day
                USING ERRCODE = 'YB001';
        END IF;

        -- A pass that was requested while more rows were still expected ends as 'ahead', and does not settle the day.
        _is_ahead := coalesce(_pass.requested_at < daybook.get_ahead_cutoff(_day), false);

        -- The source may have been turned on after the plan.
        IF NOT _is_ahead AND daybook.is_unlisted(_day) THEN
            RAISE '% has not been fetched from the source yet; the run normally restarts automatically, '
                'and if it fails instead, run "starter run %"', _day, _day
                USING ERRCODE = 'YB001';
        END IF;

        -- Scan all the day's exceptions if the pass is full, or if their count does not exceed that of its new rows.
        SELECT _pass.is_full OR coalesce(
            sum(recorded + duplicates + exceptions) FILTER (WHERE pass_number > _previous_pass) >= sum(exceptions),
            false
        )
        INTO _scan_all
        FROM daybook.receipts
        WHERE business_date = _day;

        PERFORM daybook.close_outdated_exceptions(_day, _previous_pass, _scan_all);

        -- The pass may have restored what was damaged.
        PERFORM daybook.record_damage(_day)
        WHERE EXISTS (SELECT FROM daybook.damage WHERE business_date = _day);

        -- An earlier pass may have failed on a row that has since been redacted, and its error may quote that row.
        PERFORM daybook.redact_errors(_day)
        WHERE EXISTS (SELECT FROM daybook.erased_rows WHERE business_date = _day);

        -- Cache the handled seqs and the arrived count, so that later passes and readers can skip the handled rows.
        PERFORM daybook.record_handled_seqs(_day, _pass_number);

        PERFORM daybook.record_arrived_count(_day)
        WHERE _scan_all OR (NOT _is_ahead AND daybook.is_below_expected_count(_day));

        -- End the pass.
        PERFORM daybook.delete_batches(_day);

        UPDATE daybook.passes
        SET state = CASE WHEN _is_ahead THEN 'ahead' ELSE 'settled' END,
            ended_at = clock_timestamp()
        WHERE (business_date, pass_number) = (_day, _pass_number);

        IF NOT _is_ahead THEN
            PERFORM daybook.publish_settled_event(_day, _pass_number, now());
        END IF;
    END IF;

    RETURN greatest(
        0,
        (SELECT sum(exceptions + unrestored)
         FROM daybook.receipts
         WHERE business_date = _day AND pass_number > _previous_pass)
        - (SELECT count(*)
           FROM daybook.list_exceptions_since(_day, _previous_pass)
           WHERE resolution = 'repeated')
    );
END $$;

REVOKE EXECUTE ON FUNCTION daybook.settle_pass FROM PUBLIC;

-- Marks a pass as failed, if it is still running. The pass is identified by _requested_at, because a run that is
-- cancelled during its plan never receives the pass number.
CREATE OR REPLACE FUNCTION daybook.fail_pass(_day date, _requested_at timestamptz, _cause text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_day(_day);

    UPDATE daybook.passes
    SET state = 'failed',
        ended_at = now(),
        cause = concat_ws(E'\n', _cause, daybook.get_last_pass_error(_day, pass_number))
    WHERE business_date = _day AND requested_at = _requested_at AND state = 'running';

    IF FOUND THEN
        PERFORM daybook.delete_batches(_day);
    END IF;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.fail_pass FROM PUBLIC;

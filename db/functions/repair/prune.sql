-- Pruning: deleting the pool rows of settled days, to save space.
--
-- A pool row is what a missing statement is restored from, so a row is pruned only if its statement is intact (see
-- audit/verify.sql). Rows that are exceptions are never pruned. Receipts retain the seqs of pruned rows, so a day's
-- counts do not change.
--
-- The entry point is daybook.prune_day, at the end of this file.

-- Returns the subset of the recorded rows _seqs whose statements are intact.
--
-- A lookup for each row (daybook.list_statement_conditions) is fastest only if _seqs is under 5% of the day. Otherwise
-- two scans of the day confirm that most rows are intact, and only the remainder is looked up.
CREATE OR REPLACE FUNCTION daybook.get_intact_seqs(_day date, _seqs int8multirange)
RETURNS int8multirange
LANGUAGE sql STABLE
AS $$
    WITH lookup_candidates (seqs) AS MATERIALIZED (
        SELECT CASE
            WHEN daybook.count_seqs(_seqs) * 20 < sum(recorded) THEN _seqs
            ELSE _seqs * (
                daybook.get_unmatched_seqs(_day, range_merge(_seqs))
                + (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
                   FROM daybook.list_altered_statements(_day, range_merge(_seqs)))
            )
        END
        FROM daybook.receipts
        WHERE business_date = _day
    )
    SELECT _seqs - lookup_candidates.seqs + (
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        FROM daybook.list_statement_conditions(_day, lookup_candidates.seqs)
        WHERE condition = 'intact'
    )
    FROM lookup_candidates
$$;

-- Returns up to _limit of the day's pool rows whose statements are intact. It selects duplicates first, so that the row
-- which a statement was recorded from is deleted last.
CREATE OR REPLACE FUNCTION daybook.get_prunable_seqs(_day date, _limit integer)
RETURNS int8multirange
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _duplicates      int8multirange;
    _recorded        int8multirange; -- the recorded rows that have not been checked yet
    _candidates      int8multirange;
    _prunable        int8multirange;
    _remaining_count integer;
BEGIN
    SELECT range_agg(duplicate_seqs) - pruned_seqs, range_agg(recorded_seqs) - pruned_seqs
    INTO _duplicates, _recorded
    FROM daybook.day_totals
    JOIN daybook.receipts USING (business_date)
    WHERE business_date = _day
    GROUP BY day_totals.business_date;

    -- A duplicate that withdraws a conflict is needed for as long as that conflict is open.
    _duplicates := _duplicates - (
        SELECT coalesce(range_agg(int8range(duplicate, duplicate + 1)), '{}')
        FROM daybook.list_reverted_conflicts(_day)
    );

    WITH intact_duplicates AS (
        SELECT seq
        FROM daybook.list_statement_conditions(_day, _duplicates)
        WHERE condition = 'intact'
        LIMIT _limit
    )
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _prunable
    FROM intact_duplicates;

    -- Add recorded rows up to _limit. Some candidates may not be intact, so this can take several iterations. Each
    -- checks at least 1,000 rows, so that a long run of damaged rows does not cost one iteration for each.
    WHILE daybook.count_seqs(_prunable) < _limit AND NOT isempty(_recorded) LOOP
        _remaining_count := _limit - daybook.count_seqs(_prunable)::integer;
        _candidates := daybook.slice_seqs(_recorded, 0, greatest(_remaining_count, 1000));
        _recorded := _recorded - _candidates;
        _prunable := _prunable + coalesce(
            daybook.slice_seqs(daybook.get_intact_seqs(_day, _candidates), 0, _remaining_count), '{}'
        );
    END LOOP;

    RETURN _prunable;
END $$;

-- Reports whether _day is settled, or would be if no statement had been manually deleted. The pool rows of deleted
-- statements are never pruned.
CREATE OR REPLACE FUNCTION daybook.is_fully_handled(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT (SELECT state FROM daybook.passes WHERE business_date = _day ORDER BY pass_number DESC LIMIT 1)
           IS NOT DISTINCT FROM 'settled'
           AND waiting = 0
           AND NOT daybook.is_unlisted(_day)
    FROM daybook.get_day(_day)
$$;

-- Deletes the day's handled pool rows _seqs, counts them as pruned, and returns how many there were. The caller holds
-- the day's lock exclusively.
CREATE OR REPLACE FUNCTION daybook.delete_pool_rows(_day date, _seqs int8multirange)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    _deleted_count bigint;
BEGIN
    PERFORM set_config('daybook.pruning', 'pool', true); -- bypasses the append-only trigger
    DELETE FROM daybook.pool
    WHERE business_date = _day
      AND seq >= lower(_seqs) AND seq < upper(_seqs) -- the index can use these bounds, and cannot use <@
      AND seq <@ _seqs;
    GET DIAGNOSTICS _deleted_count = ROW_COUNT;
    PERFORM set_config('daybook.pruning', '', true);

    UPDATE daybook.day_totals
    SET pruned = pruned + _deleted_count, pruned_seqs = pruned_seqs + _seqs
    WHERE business_date = _day;

    RETURN _deleted_count;
END $$;

-- Deletes up to _limit of the day's pool rows whose statements are intact, and returns how many. If _apply is false, it
-- only counts them.
CREATE OR REPLACE FUNCTION daybook.prune_day(_day date, _limit bigint, _apply boolean, _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '128MB'
AS $$
DECLARE
    _seqs          int8multirange;
    _deleted_count bigint;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_day(_day);

    -- Skip the day if it has unhandled rows, if a consumer has not read it, or if more of its pool rows are missing
    -- than were pruned, which indicates a manual deletion. The rows of an expired day are deleted by the expiry.
    IF daybook.is_expired(_day)
        OR NOT daybook.is_fully_handled(_day)
        OR daybook.list_lagging_consumers(_day) <> '{}'
        OR daybook.count_deleted_pool_rows(_day) > (SELECT pruned FROM daybook.day_totals WHERE business_date = _day)
    THEN
        RETURN 0;
    END IF;

    _seqs := daybook.get_prunable_seqs(_day, least(_limit, 2147483647)::integer);
    IF NOT _apply OR isempty(_seqs) THEN
        RETURN daybook.count_seqs(_seqs);
    END IF;

    PERFORM daybook.store_listed_row_hashes(_day, _seqs);
    _deleted_count := daybook.delete_pool_rows(_day, _seqs);

    PERFORM daybook.insert_audit_event('prune', _day, _deleted_count || ' of its pool rows', _actor, _reason);

    RETURN _deleted_count;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.prune_day FROM PUBLIC;

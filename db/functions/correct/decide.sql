-- Decisions: how an operator closes exceptions.
--
-- An exception is a pool row that did not become a statement. An operator closes it with one of three resolutions:
--
--   kept        the stored statement is retained, or the ID remains void
--   replaced    the incoming statement replaces the stored one, as a new version
--   dismissed   no statement is stored or changed
--
-- An exception with "lost" set reports a missing statement that could not be restored. Dismissing it accepts the loss,
-- which is recorded as a version of the kind 'removed'.
--
-- The entry point is daybook.resolve_exceptions, at the end of this file.

-- Returns the incoming statement of the exception e, with recorded_at set to the current time.
CREATE OR REPLACE FUNCTION daybook.build_replacement(e daybook.exceptions)
RETURNS daybook.statements
LANGUAGE sql STABLE
AS $$
    SELECT jsonb_populate_record(NULL::daybook.statements, e.incoming || jsonb_build_object('recorded_at', now()))
$$;

-- Compares the exception e with the statement currently stored under its ID. Always returns one row:
--
--   stored     that statement, or NULL
--   differs    the fields in which the stored and the incoming statement differ, or NULL if either is absent
--   gap        the largest difference between their amounts
--   obstacle   the error message if the exception cannot be closed as _resolution, otherwise NULL
--
-- Callers evaluate this for many exceptions. It has no SET and no WITH, so that the planner inlines it.
CREATE OR REPLACE FUNCTION daybook.compare_exception(e daybook.exceptions, _resolution text)
RETURNS TABLE (stored daybook.statements, differs text[], gap numeric, obstacle text)
LANGUAGE sql STABLE
AS $$
    SELECT
        stored.whole_row,

        CASE WHEN stored.id = (incoming).id THEN array_remove(ARRAY[
            CASE WHEN stored.business_date <> (incoming).business_date THEN 'business_date' END,
            CASE WHEN stored.account <> (incoming).account THEN 'account' END,
            CASE WHEN stored.currency <> (incoming).currency THEN 'currency' END,
            CASE WHEN stored.region IS DISTINCT FROM (incoming).region THEN 'region' END,
            CASE WHEN stored.opening <> (incoming).opening THEN 'opening' END,
            CASE WHEN stored.credits <> (incoming).credits THEN 'credits' END,
            CASE WHEN stored.debits <> (incoming).debits THEN 'debits' END,
            CASE WHEN stored.closing <> (incoming).closing THEN 'closing' END,
            CASE WHEN stored.details IS DISTINCT FROM (incoming).details THEN 'details' END
        ], NULL) END AS differs,

        greatest(
            abs(stored.opening - (incoming).opening), abs(stored.credits - (incoming).credits),
            abs(stored.debits - (incoming).debits), abs(stored.closing - (incoming).closing)
        ) AS gap,

        CASE
            WHEN e.resolution IS NOT NULL
                THEN format('exception %s is already closed, as %s (reason: %s)', e.seq, e.resolution, e.closed_reason)
            -- A decision would accept the loss, and a later loss of the same statement would then go unreported.
            WHEN e.lost AND stored.business_date = e.business_date AND stored.pool_seq IS NOT NULL
                THEN format('exception %s reports a missing statement that has since been stored again; '
                    'run "starter run %s --again", which closes it', e.seq, e.business_date)
            WHEN e.kind = 'closed' AND NOT e.lost AND _resolution <> 'dismissed' AND NOT e.retryable
                THEN format('exception %s is a row that arrived while its day was closed, and its details have been '
                    'erased; once a controller has reopened the day, resend the row or reconcile the day, '
                    'and then dismiss this exception', e.seq)
            WHEN e.kind = 'closed' AND NOT e.lost AND _resolution <> 'dismissed'
                THEN format('exception %s is a row that arrived while its day was closed; dismiss it, or record it '
                    'with "starter run %s --again" once a controller has reopened the day', e.seq, e.business_date)
            WHEN e.lost AND e.business_date <= (SELECT daybook.closed_through())
                THEN daybook.format_closed_message(e.business_date)
            WHEN _resolution = 'replaced'
                 AND e.kind = 'conflict'
                 AND least(e.business_date, stored.business_date) <= (SELECT daybook.closed_through())
                THEN daybook.format_closed_message(least(e.business_date, stored.business_date))
            WHEN _resolution = 'replaced' AND e.kind <> 'conflict'
                THEN format('exception %s is not a conflict, so it cannot replace a statement; '
                    'dismiss it, or send a corrected statement', e.seq)
            WHEN stored.id IS NULL
                 AND (_resolution = 'kept' OR (_resolution = 'replaced' AND NOT e.lost))
                 AND NOT daybook.is_void(e.id)
                THEN format('no statement is stored under the ID of exception %s; restore it with '
                    '"starter run DATE --again" for the statement''s date, or dismiss the exception', e.seq)
        END AS obstacle
    -- With OFFSET 0 the JSON is converted once, or not at all if the caller reads neither differs nor gap.
    FROM (SELECT jsonb_populate_record(NULL::daybook.statements, e.incoming) OFFSET 0) AS converted (incoming)
    LEFT JOIN LATERAL (
        SELECT s.*, s AS whole_row
        FROM daybook.statements AS s
        WHERE s.id = e.id
        OFFSET 0 -- forces an index lookup for each exception
    ) AS stored ON true
$$;

-- Returns the open exceptions that match an operator's filters. A NULL argument disables its filter.
--
-- _only_differs selects those that differ from the stored statement in no other field, and _resolution those that can
-- be closed with it. The result column last_sent is the seq of the latest pool row that raised or repeated the
-- exception.
CREATE OR REPLACE FUNCTION daybook.filter_open_exceptions(_day date, _kind text, _only_differs text[], _resolution text)
RETURNS TABLE (seq bigint, id text, last_sent bigint, kind text, reason text, differs text[], gap numeric)
LANGUAGE sql STABLE
AS $$
    SELECT seq, id, coalesce(last_repeat, seq), kind, reason, differs, gap
    FROM daybook.exceptions AS e, daybook.compare_exception(e, _resolution) AS comparison
    WHERE resolution IS NULL
      AND (_day IS NULL OR business_date = _day)
      AND (_kind IS NULL OR kind = _kind)
      AND (_only_differs IS NULL OR differs <@ _only_differs)
      AND (_resolution IS NULL OR obstacle IS NULL)
      -- Never replace a statement that an operator has selected with one that was submitted earlier.
      AND (_resolution = 'replaced' AND coalesce(last_repeat, seq) < (
          SELECT coalesce(applied.last_repeat, applied.seq)
          FROM daybook.exceptions AS applied
          WHERE applied.seq = (comparison.stored).pool_seq AND applied.resolution = 'replaced'
      )) IS NOT TRUE
      AND (_resolution IS DISTINCT FROM 'replaced' OR NOT seq <@ (SELECT daybook.get_withdrawn_conflict_seqs(_day)))
$$;

-- Splits the exceptions _seqs, in order, into chunks that are closed in one transaction each. A chunk has consecutive
-- exceptions of one day: at most about 2,500, or fewer if their statements are large.
CREATE OR REPLACE FUNCTION daybook.split_decision(_seqs bigint[])
RETURNS TABLE (business_date date, seqs bigint[])
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH sized AS (
        SELECT seq, ordinal, e.business_date, byte_count,
               e.business_date IS DISTINCT FROM lag(e.business_date) OVER (ORDER BY ordinal) AS is_first_of_day
        FROM unnest(_seqs) WITH ORDINALITY AS requested (seq, ordinal),
        LATERAL (
            SELECT business_date,
                   greatest(
                       daybook.get_json_size(incoming -> 'details')
                       + daybook.get_json_size(
                           (SELECT details FROM daybook.statements AS s WHERE s.id = exceptions.id)
                       ),
                       daybook.get_bulk_byte_limit() / 2500
                   ) AS byte_count
            FROM daybook.exceptions
            WHERE exceptions.seq = requested.seq
            OFFSET 0 -- forces an index lookup for each seq
        ) AS e
    ),
    numbered AS (
        SELECT seq, ordinal, business_date,
               count(*) FILTER (WHERE is_first_of_day) OVER preceding_rows AS day_number,
               div(sum(byte_count) OVER preceding_rows - byte_count, daybook.get_bulk_byte_limit()) AS chunk
        FROM sized
        WINDOW preceding_rows AS (ORDER BY ordinal)
    )
    SELECT business_date, array_agg(seq ORDER BY ordinal)
    FROM numbered
    GROUP BY day_number, chunk, business_date
    ORDER BY day_number, chunk
$$;

-- Acquires the locks for a decision, in order: _day, the exceptions _seqs, and their IDs.
--
-- While a pass is running, one of its batches may be retrying these rows. The day's lock is then exclusive, so that
-- batch has either committed or will see the decision. Otherwise a shared lock suffices to block a new pass, and allows
-- concurrent decisions.
CREATE OR REPLACE FUNCTION daybook.lock_exceptions(_day date, _seqs bigint[])
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _is_idle boolean := NOT EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running');
    _ids     text[];
BEGIN
    PERFORM daybook.lock_day(_day, _shared => _is_idle);

    -- If a pass began before the lock was granted, the shared lock is insufficient. The caller retries on this
    -- SQLSTATE.
    IF _is_idle AND EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running') THEN
        RAISE '% started running before this decision was saved; repeat the command when the run has finished', _day
            USING ERRCODE = 'lock_not_available';
    END IF;

    -- Rows are locked in a fixed order, to avoid deadlocks.
    _ids := ARRAY(SELECT id FROM daybook.exceptions WHERE seq = ANY (_seqs) ORDER BY seq FOR UPDATE);
    PERFORM daybook.lock_ids(_ids);
END $$;

-- Closes the exceptions in _seqs that can be closed as _resolution, stores the resulting versions, and returns the
-- number closed. The caller must have locked them, and their IDs must be distinct.
CREATE OR REPLACE FUNCTION daybook.close_exceptions(
    _day date,
    _seqs bigint[],
    _resolution text,
    _only_differs text[],
    _actor text,
    _reason text
)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    _closed_count bigint;
    _replacements daybook.statements[];
    _removals     daybook.statements[];
BEGIN
    WITH closable AS (
        SELECT candidate.seq, comparison.stored
        FROM daybook.exceptions AS candidate, daybook.compare_exception(candidate, _resolution) AS comparison
        WHERE candidate.seq = ANY (_seqs)
          AND obstacle IS NULL
          AND (_only_differs IS NULL OR differs <@ _only_differs)
        OFFSET 0 -- prevents the planner from inlining this CTE into the UPDATE
    ),
    closed AS (
        UPDATE daybook.exceptions AS e
        SET resolution = _resolution,
            closed_at = clock_timestamp(),
            closed_by = _actor,
            closed_login = session_user,
            closed_reason = _reason,
            previous = to_jsonb(closable.stored)
        FROM closable
        WHERE e.seq = closable.seq
        RETURNING e.seq, e.id, e.lost,
            CASE
                WHEN _resolution = 'replaced' THEN daybook.build_replacement(e)
                WHEN e.lost AND e.previous IS NULL AND NOT daybook.is_void(e.id)
                    THEN daybook.build_tombstone(e.id, e.business_date, e.seq)
            END AS new_version
    ),
    -- Release the claims that reserve the IDs of missing statements until an operator's decision.
    release_ids AS (
        DELETE FROM daybook.missing_statement_claims
        USING closed
        WHERE (missing_statement_claims.id, missing_statement_claims.seq) = (closed.id, closed.seq)
    ),
    delete_damage AS (
        DELETE FROM daybook.damage
        USING closed
        WHERE closed.lost AND (damage.business_date, damage.id) = (_day, closed.id)
    )
    SELECT count(*),
           array_agg(new_version) FILTER (WHERE (new_version).account IS NOT NULL),
           array_agg(new_version) FILTER (WHERE (new_version).id IS NOT NULL AND (new_version).account IS NULL)
    INTO _closed_count, _replacements, _removals
    FROM closed;

    -- One call has one resolution, so there are never both replacements and removals.
    IF cardinality(_replacements) > 0 THEN
        PERFORM daybook.store_corrections(_replacements, daybook.format_actor(_actor, session_user), _reason);
    ELSIF cardinality(_removals) > 0 THEN
        PERFORM daybook.add_versions(_removals, daybook.format_actor(_actor, session_user), _reason);
        PERFORM daybook.increment_revision(ARRAY[_day]);
    END IF;

    RETURN _closed_count;
END $$;

-- Closes the exceptions _seqs of _day as _resolution, and returns the number closed.
--
-- If _is_explicit is true, the operator listed these rows individually, and an exception that cannot be closed as
-- _resolution fails the whole call; otherwise it is skipped. An exception already closed as _resolution is always
-- skipped, so an interrupted command can be repeated.
--
-- If _is_explicit is false, _seqs comes from daybook.filter_open_exceptions, and _selected_after is the number of the
-- last pass that had finished at that time.
CREATE OR REPLACE FUNCTION daybook.resolve_exceptions(
    _day date,
    _seqs bigint[],
    _is_explicit boolean,
    _resolution text,
    _only_differs text[],
    _actor text,
    _reason text,
    _selected_after integer
)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- A call touches few rows of large tables, so every join should use an index lookup per row.
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    _round_seqs   bigint[];
    _blocker      text;
    _withdrawn    int8multirange := '{}';
    _closed_count bigint := 0;
BEGIN
    PERFORM daybook.assert_schema_version();

    IF _resolution NOT IN ('kept', 'replaced', 'dismissed') THEN
        RAISE 'invalid resolution %: expected "kept", "replaced" or "dismissed"', to_json(_resolution)
            USING ERRCODE = 'YB003';
    END IF;
    PERFORM daybook.assert_actor_and_reason(_actor, _reason);

    PERFORM daybook.lock_exceptions(_day, _seqs);

    -- A pass that ran after the selection may have withdrawn some of the selected conflicts.
    IF _resolution = 'replaced'
       AND NOT _is_explicit
       AND EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND pass_number > _selected_after)
    THEN
        _withdrawn := daybook.get_withdrawn_conflict_seqs(_day);
    END IF;

    -- A statement may also have been voided since then.
    IF _resolution = 'replaced' AND NOT _is_explicit THEN
        SELECT _withdrawn + coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _withdrawn
        FROM daybook.list_voided_conflicts(_day)
        WHERE seq = ANY (_seqs);
    END IF;

    -- Exceptions that share an ID must be closed sequentially, in the order of _seqs. Iteration n closes the nth
    -- exception of each ID.
    FOR _round_seqs IN
        WITH numbered AS (
            SELECT seq, row_number() OVER (PARTITION BY id ORDER BY input_order) AS round_number
            FROM unnest(_seqs) WITH ORDINALITY AS requested (seq, input_order),
            LATERAL (
                SELECT id, business_date, resolution
                FROM daybook.exceptions AS e
                WHERE e.seq = requested.seq
                OFFSET 0 -- forces an index lookup for each seq
            ) AS exception_row
            WHERE business_date = _day AND resolution IS DISTINCT FROM _resolution AND NOT seq <@ _withdrawn
        )
        SELECT array_agg(seq)
        FROM numbered
        GROUP BY round_number
        ORDER BY round_number
    LOOP
        SELECT obstacle
        INTO _blocker
        FROM daybook.exceptions AS e, daybook.compare_exception(e, _resolution)
        WHERE _is_explicit
          AND seq = ANY (_round_seqs)
          AND obstacle IS NOT NULL
          AND resolution IS DISTINCT FROM _resolution
        ORDER BY seq
        LIMIT 1;
        IF FOUND THEN
            RAISE '%', _blocker USING ERRCODE = 'YB003';
        END IF;

        _closed_count := _closed_count
            + daybook.close_exceptions(_day, _round_seqs, _resolution, _only_differs, _actor, _reason);
    END LOOP;

    RETURN _closed_count;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.resolve_exceptions FROM PUBLIC;

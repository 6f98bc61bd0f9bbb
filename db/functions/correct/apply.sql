-- Restatements, part 2: applying or discarding a preview (preview.sql) or a reconciliation (reconcile_list.sql).
--
-- Applying stores exactly the previewed changes, and does not call the Processor again. Each batch is applied and
-- marked as applied in one transaction, so an interrupted apply can be resumed. Batches can be applied concurrently. A
-- statement that has changed since the preview is skipped.

-- Reports whether some of the restatement's days have not been split into batches, or some batches have not been
-- previewed.
CREATE OR REPLACE FUNCTION daybook.is_preview_incomplete(r daybook.restatements)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT r.split_through < r.last_date
        OR EXISTS (SELECT FROM daybook.restatement_batches WHERE restatement = r.number AND changed IS NULL)
$$;

-- Returns the state of the restatement r. The transitions are 'unfinished', 'previewed', 'partly applied', 'applied';
-- any state but 'applied' can change to 'discarded'.
CREATE OR REPLACE FUNCTION daybook.get_restatement_state(r daybook.restatements)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN r.discarded_at IS NOT NULL THEN 'discarded'
        WHEN r.applied_at IS NOT NULL THEN 'applied'
        WHEN r.applied_by IS NOT NULL THEN 'partly applied'
        WHEN daybook.is_preview_incomplete(r) OR (r.is_reconciliation AND r.reconciled_at IS NULL) THEN 'unfinished'
        ELSE 'previewed'
    END
$$;

-- Acquires the lock of the restatement _number and returns its row. Raises an error unless its state is in _states.
CREATE OR REPLACE FUNCTION daybook.lock_restatement_in_state(_number integer, _shared boolean, VARIADIC _states text[])
RETURNS daybook.restatements
LANGUAGE plpgsql
AS $$
DECLARE
    _restatement daybook.restatements;
    _state       text;
    _command     text;
    _hint        text;
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.restatements WHERE number = _number) THEN
        RAISE 'there is no restatement %; run "starter restate list" to list the valid numbers', _number
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_restatement(_number, _shared);
    SELECT * INTO STRICT _restatement FROM daybook.restatements WHERE number = _number;

    _state := daybook.get_restatement_state(_restatement);
    IF _state <> ALL (_states) THEN
        _command := 'starter ' || CASE WHEN _restatement.is_reconciliation THEN 'reconcile' ELSE 'restate preview' END;
        _hint := CASE _state
            WHEN 'unfinished' THEN format('wait for it to finish or, if it has failed, run "%s" again', _command)
            WHEN 'applied' THEN format('to change its statements again, run "%s"', _command)
            ELSE format('run "%s" to start a new one', _command)
        END;
        RAISE 'restatement % is %; %', _number, _state, _hint USING ERRCODE = 'YB003';
    END IF;

    RETURN _restatement;
END $$;

-- Builds the statement for the processed row o of _day. "stored" is the existing statement, or NULL.
CREATE OR REPLACE FUNCTION daybook.build_restated_statement(
    stored daybook.statements,
    _day date,
    o daybook.processed_row
)
RETURNS daybook.statements
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    -- Unlike a ROW constructor, these assignments preserve all other columns.
    stored.id := o.id;
    stored.business_date := _day;
    stored.account := o.account;
    stored.currency := o.currency;
    stored.region := o.region;
    stored.opening := o.opening;
    stored.credits := o.credits;
    stored.debits := o.debits;
    stored.closing := o.closing;
    stored.details := o.details;
    stored.recorded_at := now();
    stored.pool_seq := o.seq;
    stored.input_digest := o.input_digest;
    stored.row_digest := daybook.add_details_to_digest(o.row_digest, o.details);
    RETURN stored;
END $$;

-- Returns the changes of the batch b, each with the statement currently stored under its ID.
--
-- as_previewed is the optimistic concurrency check. It is true if the ID has the previewed version, and either still
-- has no statement, or has one with the previewed pool row and digest that still matches that digest. Rejecting a
-- conflict creates no version, but a rejection after a reconciliation's listing also overrides the reconciliation.
CREATE OR REPLACE FUNCTION daybook.list_changes_to_apply(b daybook.restatement_batches)
RETURNS TABLE (
    kind text,
    is_new_id boolean,
    processed_row daybook.processed_row,
    stored daybook.statements,
    as_previewed boolean
)
LANGUAGE sql STABLE
AS $$
    SELECT kind, previewed.version = 0, processed_row, stored.whole_row,
           previewed.version
               = coalesce(
                   (SELECT version FROM daybook.get_latest_version((processed_row).id)),
                   (stored.id IS NOT NULL)::integer
               )
           AND (stored.pool_seq, stored.actual_digest) IS NOT DISTINCT FROM ((was).seq, (was).row_digest)
           AND coalesce(stored.row_digest = stored.actual_digest, true)
           AND (
               stored.id IS NOT NULL
               OR NOT EXISTS (SELECT FROM daybook.missing_statement_claims WHERE id = (processed_row).id)
           )
           AND (b.listed_at IS NULL OR NOT EXISTS (
               SELECT FROM daybook.exceptions
               WHERE id = (processed_row).id
                 AND kind = 'conflict' AND resolution IN ('kept', 'dismissed') AND closed_at > b.listed_at
               OFFSET 0 -- forces an index lookup for each row
           ))
    FROM daybook.previewed_changes AS previewed
    LEFT JOIN LATERAL (
        SELECT id, pool_seq, row_digest, daybook.compute_row_digest(s) AS actual_digest, s AS whole_row
        FROM daybook.statements AS s
        WHERE s.id = (processed_row).id
        OFFSET 0 -- forces an index lookup for each row
    ) AS stored ON true
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND kind IN ('added', 'changed', 'gone')
      AND (processed_row).reason IS NULL -- a row that was rejected changes nothing
$$;

-- Stores the previewed changes of the batch b, and marks the batch as applied. An ID that has changed since the preview
-- is only added to the batch's skipped_ids.
CREATE OR REPLACE FUNCTION daybook.apply_batch(b daybook.restatement_batches, _actor text, _reason text)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _change      record;
    _added       daybook.statements[] := '{}';
    _changed     daybook.statements[] := '{}';
    _gone_ids    text[] := '{}';
    _skipped_ids text[];
BEGIN
    -- A plan restores a missing statement from its latest correction (daybook.begin_restores), and includes every pool
    -- row that has no receipt. While this transaction holds the day's lock, a plan has either already committed or will
    -- see all its writes.
    PERFORM daybook.lock_day(b.business_date, _shared => true);

    -- An erasure in progress may not have redacted this restatement yet.
    PERFORM daybook.lock_erasure(_shared => true);
    PERFORM daybook.redact_previewed_changes(b);

    PERFORM daybook.lock_ids(
        ARRAY(
            SELECT (processed_row).id
            FROM daybook.previewed_changes WHERE (restatement, batch) = (b.restatement, b.batch)
        )
    );

    FOR _change IN SELECT * FROM daybook.list_changes_to_apply(b) LOOP
        IF NOT _change.as_previewed THEN
            _skipped_ids := _skipped_ids || (_change.processed_row).id;
        ELSIF _change.kind = 'gone' THEN
            _gone_ids := _gone_ids || (_change.processed_row).id;
        ELSIF _change.is_new_id THEN
            _added := _added || daybook.build_restated_statement(NULL, b.business_date, _change.processed_row);
        ELSE
            _changed := _changed || daybook.build_restated_statement(
                _change.stored, b.business_date, _change.processed_row
            );
        END IF;
    END LOOP;

    IF cardinality(_gone_ids) > 0 THEN
        PERFORM daybook.void_locked_statements(_gone_ids, 'gone', _actor, _reason, b.restatement);
    ELSIF b.listed_at IS NOT NULL AND cardinality(_added) + cardinality(_changed) > 0 THEN
        PERFORM daybook.store_reconciled_statements(b, _added, _changed, _actor, _reason);
    ELSIF cardinality(_changed) > 0 THEN
        PERFORM daybook.store_corrections(_changed, daybook.format_actor(_actor, session_user, b.restatement), _reason);
    END IF;

    UPDATE daybook.restatement_batches
    SET applied = cardinality(_added) + cardinality(_changed) + cardinality(_gone_ids),
        skipped_ids = _skipped_ids,
        applied_at = clock_timestamp(),
        applied_by = _actor,
        applied_login = session_user,
        applied_reason = _reason
    WHERE (restatement, batch) = (b.restatement, b.batch);
END $$;

-- Reports whether the batch b has unapplied changes. Changes of the kind 'gone' count only if _void is true.
CREATE OR REPLACE FUNCTION daybook.has_unapplied_changes(b daybook.restatement_batches, _void boolean)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT b.applied IS NULL AND (b.added + b.changed > 0 OR (_void AND b.gone > 0))
$$;

-- Returns the first closed day that the unapplied batches of a restatement would change, or NULL if there is none.
CREATE OR REPLACE FUNCTION daybook.get_first_closed_change_date(_number integer, _void boolean)
RETURNS date
LANGUAGE sql STABLE
AS $$
    SELECT min(first_day)
    FROM daybook.closed_through() AS closed_through,
         daybook.restatement_batches AS b,
         LATERAL (
             -- Only a reconciliation moves statements between days, so only its previewed changes have was_date.
             SELECT least(b.business_date, min(was_date))
             FROM daybook.previewed_changes
             WHERE (restatement, batch, kind) = (b.restatement, b.batch, 'changed')
               AND b.listed_at IS NOT NULL
               AND closed_through IS NOT NULL
         ) AS changed (first_day)
    WHERE b.restatement = _number AND daybook.has_unapplied_changes(b, _void) AND first_day <= closed_through
$$;

-- Applies the restatement's next batch and returns true. If no batch remains, marks the restatement as applied and
-- returns false. If _void is true, also voids the statements that a reconciliation classified as 'gone', even if the
-- other changes were applied earlier.
CREATE OR REPLACE FUNCTION daybook.apply_restatement(_number integer, _void boolean, _actor text, _reason text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- A batch touches few rows of large tables, so every join should use an index lookup per row.
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    _restatement daybook.restatements;
    _next_batch  daybook.restatement_batches;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_restatement_in_state(_number, true, 'previewed', 'partly applied', 'applied');
    PERFORM daybook.assert_actor_and_reason(_actor, _reason);

    IF _void AND NOT _restatement.is_reconciliation THEN
        RAISE 'restatement % is not a reconciliation, so it has nothing to void; check the number, or omit --void',
            _number
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.assert_not_superseded(_restatement)
    WHERE _restatement.applied_by IS NULL OR (_void AND _restatement.applied_at IS NOT NULL);

    -- Check all batches for closed days first, so that the apply does not fail after some have been committed.
    PERFORM daybook.assert_not_closed(daybook.get_first_closed_change_date(_number, _void))
    WHERE _restatement.applied_by IS NULL OR _restatement.applied_at IS NOT NULL;

    -- Only the first call rejects pruned days. Applying reads no pool row, so a started apply can always finish.
    IF _restatement.applied_by IS NULL THEN
        PERFORM daybook.assert_not_pruned(_restatement.first_date, _restatement.last_date)
        WHERE NOT _restatement.is_reconciliation;

        PERFORM daybook.assert_no_possible_move(_number, _void);

        UPDATE daybook.restatements
        SET applied_by = _actor, applied_login = session_user, applied_reason = _reason
        WHERE number = _number AND applied_by IS NULL;
    END IF;

    SELECT *
    INTO _next_batch
    FROM daybook.restatement_batches AS b
    WHERE restatement = _number AND daybook.has_unapplied_changes(b, _void)
    ORDER BY batch
    LIMIT 1
    FOR UPDATE SKIP LOCKED;

    -- Concurrent calls may be applying the last batches. Wait for their row locks, because they may still roll back.
    IF NOT FOUND THEN
        SELECT *
        INTO _next_batch
        FROM daybook.restatement_batches AS b
        WHERE restatement = _number AND daybook.has_unapplied_changes(b, _void)
        ORDER BY batch
        LIMIT 1
        FOR UPDATE;
    END IF;

    IF NOT FOUND THEN
        UPDATE daybook.restatements SET applied_at = clock_timestamp() WHERE number = _number AND applied_at IS NULL;
        IF FOUND THEN
            DELETE FROM daybook.source_rows WHERE restatement = _number;
            PERFORM daybook.republish_settled_events(_number);
        END IF;

        RETURN false;
    END IF;

    -- An apply that began with --void may be resumed without it.
    PERFORM daybook.assert_no_possible_move(_number, _void, _next_batch.batch)
    WHERE _next_batch.added > 0;

    PERFORM daybook.apply_batch(_next_batch, _actor, _reason);

    UPDATE daybook.restatement_batches
    SET is_automatic = false
    WHERE (restatement, batch) = (_number, _next_batch.batch) AND is_automatic;

    RETURN true;
END $$;

-- Deletes a restatement's previewed changes, so that they cannot be applied. Its counts remain, as do the versions
-- created by a partial apply. The days on which a reconciliation has open differences still differ from the source.
CREATE OR REPLACE FUNCTION daybook.discard_restatement(_number integer, _actor text, _reason text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_restatement_in_state(_number, false, 'unfinished', 'previewed', 'partly applied', 'discarded');

    UPDATE daybook.reconciled_days
    SET has_discarded_differences = true
    WHERE restatement = _number
      AND business_date IN (SELECT business_date FROM daybook.list_differing_days() WHERE restatement = _number);

    WITH discarded AS (
        UPDATE daybook.restatements
        SET discarded_at = now()
        WHERE number = _number AND discarded_at IS NULL
        RETURNING first_date
    )
    SELECT daybook.insert_audit_event('discard', first_date, 'restatement ' || _number, _actor, _reason)
    FROM discarded;

    DELETE FROM daybook.previewed_changes WHERE restatement = _number;

    DELETE FROM daybook.source_rows WHERE restatement = _number;

    DELETE FROM daybook.unlisted_ids WHERE restatement = _number;

    UPDATE daybook.reconciled_days SET unchanged_seqs = NULL WHERE restatement = _number AND unchanged_seqs IS NOT NULL;

    SELECT daybook.republish_settled_events(_number);
$$;

REVOKE EXECUTE ON FUNCTION daybook.apply_restatement, daybook.discard_restatement FROM PUBLIC;

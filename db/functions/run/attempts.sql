-- The state that the attempts of a batch share, in daybook.attempt_states. A batch is identified by its number and by
-- the fencing token of its pass or its restatement.
--
-- A worker that bisects a batch to find its poison rows records each Processor call before it makes the call. If the
-- call crashes the worker, the next attempt knows which rows were in it.

-- Acquires the lock that keeps the batch from being superseded, discarded or completed by a preview, and reports
-- whether the batch still exists. Without the lock, a stale attempt could insert state that nothing would delete.
CREATE OR REPLACE FUNCTION daybook.lock_batch(_token uuid, _batch integer)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _day    date := (SELECT business_date FROM daybook.passes WHERE token = _token AND state = 'running');
    _number integer;
BEGIN
    IF _day IS NOT NULL THEN
        PERFORM daybook.lock_day(_day, _shared => true);

        RETURN EXISTS (
            SELECT
            FROM daybook.batches
            JOIN daybook.passes USING (business_date, pass_number)
            WHERE (business_date, token, batch) = (_day, _token, _batch)
        );
    END IF;

    SELECT number INTO _number FROM daybook.restatements WHERE token = _token;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    PERFORM daybook.lock_preview(_number, _token, _shared => true);

    PERFORM
    FROM daybook.restatement_batches
    WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL
    FOR NO KEY UPDATE;

    RETURN FOUND;
END $$;

-- Records that the Processor is about to be called with the rows _seqs or, if _has_returned, that this call has
-- returned. If _is_uncounted, an attempt that ends during the call does not count towards the batch's limit.
CREATE OR REPLACE FUNCTION daybook.record_processor_call(
    _token uuid,
    _batch integer,
    _seqs int8range,
    _is_uncounted boolean,
    _has_returned boolean
)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
BEGIN
    PERFORM daybook.assert_schema_version();

    IF NOT daybook.lock_batch(_token, _batch) THEN
        RETURN;
    END IF;

    INSERT INTO daybook.attempt_states (token, batch) VALUES (_token, _batch) ON CONFLICT DO NOTHING;

    UPDATE daybook.attempt_states
    SET unfinished_calls = CASE
            WHEN _has_returned THEN array_remove(unfinished_calls, _seqs)
            ELSE unfinished_calls || _seqs
        END,
        uncounted_attempts = uncounted_attempts + CASE WHEN _has_returned THEN -1 ELSE 1 END * _is_uncounted::integer
    WHERE (token, batch) = (_token, _batch);
END $$;

-- Records a batch's latest error. The text may quote a statement, so it is stored here and not in Temporal.
CREATE OR REPLACE FUNCTION daybook.record_batch_error(_token uuid, _batch integer, _error text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1s' -- a longer wait would delay the next attempt
AS $$
    SELECT daybook.assert_schema_version();

    INSERT INTO daybook.attempt_states (token, batch, last_error)
    SELECT _token, _batch, _error
    WHERE daybook.lock_batch(_token, _batch)
    ON CONFLICT (token, batch) DO UPDATE
    SET last_error = excluded.last_error;
$$;

-- Returns the seqs of the batch's rows that an earlier pass has marked as failing: those with an open exception whose
-- reason contains _mark. It returns NULL for a batch of a preview, or of a stale pass.
CREATE OR REPLACE FUNCTION daybook.get_failing_seqs(_token uuid, _batch integer, _mark text)
RETURNS bigint[]
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT seq
        FROM daybook.exceptions
        WHERE seq = ANY (daybook.list_seqs(b.retries + b.restores))
          AND business_date = b.business_date
          AND resolution IS NULL
          AND strpos(reason, _mark) > 0
        ORDER BY seq
    )
    FROM daybook.batches AS b
    JOIN daybook.passes USING (business_date, pass_number)
    WHERE (state, token, batch) = ('running', _token, _batch)
$$;

-- Deletes the batches of the day's pass, with their attempt state. The caller must hold the day's lock exclusively.
CREATE OR REPLACE FUNCTION daybook.delete_batches(_day date)
RETURNS void
LANGUAGE sql
AS $$
    DELETE FROM daybook.attempt_states
    WHERE token IN (SELECT token FROM daybook.passes WHERE business_date = _day);

    DELETE FROM daybook.batches
    WHERE business_date = _day;
$$;

REVOKE EXECUTE ON FUNCTION daybook.record_processor_call, daybook.record_batch_error, daybook.get_failing_seqs
FROM PUBLIC;

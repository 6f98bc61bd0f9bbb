-- Raising and closing exceptions during a pass. An operator's decisions on exceptions are in the directory correct.

-- Returns the reason to store with an exception. The reasons in this file must never change, because
-- daybook.close_repeated_exceptions compares stored reasons to detect repeats.
CREATE OR REPLACE FUNCTION daybook.get_exception_reason(_kind text, _worker_reason text, _claimed boolean)
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT CASE
        WHEN _kind = 'closed' THEN
            'the day is closed'
        WHEN _kind = 'exists' THEN
            'already stored, and the flag insert-first is off'
        WHEN _worker_reason IS NOT NULL THEN
            _worker_reason
        WHEN _claimed THEN
            'a statement that has gone missing has this ID, until it is restored or its loss is dismissed'
        ELSE
            'a different statement is stored under this ID'
    END
$$;

-- Reports whether an exception's row may succeed in a later pass, because of state that only the database has.
CREATE OR REPLACE FUNCTION daybook.is_retryable(
    _kind text,
    _claimed boolean,
    _processed boolean,
    _stored daybook.statements
)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    -- A missing statement's claim to the ID may end.
    SELECT _claimed
        -- The flag insert-first may be turned on.
        OR _kind = 'exists'
        -- Another program stored the statement, so it was compared with the Processor's output, which may change.
        OR (_kind = 'conflict' AND _processed AND _stored.id IS NOT NULL AND _stored.input_digest IS NULL)
$$;

-- Raises an exception for each of the processed rows _seqs, or updates the exception that the row already has.
CREATE OR REPLACE FUNCTION daybook.record_exceptions(
    _day date,
    _processed_rows daybook.processed_row[],
    _seqs int8multirange,
    _processed boolean
)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _closed    boolean := daybook.is_closed(_day); -- if so, all are retryable, since the day may be reopened
    _row_count bigint;
BEGIN
    WITH classified AS (
        SELECT *
        FROM daybook.classify_rows(_day, _processed_rows, _seqs)
        OFFSET 0 -- so that each row is compared once, and not once for every use of its kind below
    )
    INSERT INTO daybook.exceptions AS e (seq, business_date, id, kind, lost, reason, retryable, incoming, stored)
    SELECT seq,
           _day,
           (processed_row).id,
           kind,
           false,
           CASE WHEN _closed AND kind <> 'closed' THEN 'the day is closed; ' ELSE '' END
               || daybook.get_exception_reason(kind, coalesce((processed_row).reason, (
                   SELECT 'a different statement with this ID has been voided'
                   FROM daybook.get_void_record((processed_row).id)
                   WHERE (stored).id IS NULL
               )), claimed),
           _closed OR (processed_row).retryable OR daybook.is_retryable(kind, claimed, _processed, stored),
           daybook.convert_row_to_json(_day, processed_row),
           to_jsonb(stored)
    FROM classified
    WHERE kind <> 'duplicate'
    ON CONFLICT (seq) DO UPDATE
    SET kind = excluded.kind,
        reason = excluded.reason,
        retryable = excluded.retryable,
        lost = excluded.lost,
        incoming = excluded.incoming,
        stored = CASE WHEN excluded.kind = 'invalid' THEN e.stored ELSE excluded.stored END,
        -- The exception may be closed: its row once passed on retry, and that statement has since been lost.
        resolution = NULL,
        closed_at = NULL,
        closed_by = NULL,
        closed_login = NULL,
        closed_reason = NULL
    WHERE (e.business_date, e.id) = (excluded.business_date, excluded.id);

    GET DIAGNOSTICS _row_count = ROW_COUNT;

    IF _row_count <> daybook.count_seqs(_seqs) THEN
        -- Another day may have an exception with the same seq. The plan checks for reused seqs, but concurrent plans of
        -- two days cannot see each other's uncommitted batches.
        IF EXISTS (
            SELECT
            FROM daybook.exceptions
            WHERE seq = ANY (daybook.list_seqs(_seqs)) AND business_date <> _day
        ) THEN
            PERFORM daybook.raise_reused_seqs_error(_day);
        END IF;

        RAISE 'a stored statement was deleted or replaced while a batch of % was being written; retry the batch', _day
            USING ERRCODE = 'serialization_failure';
    END IF;
END $$;

-- Closes the open exceptions of the rows _seqs, which have passed on retry.
CREATE OR REPLACE FUNCTION daybook.close_retried_exceptions(_day date, _seqs int8multirange, _pass_number integer)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.exceptions
    SET resolution = 'retried',
        closed_at = now(),
        closed_by = 'daybook',
        closed_reason = format('it passed on retry, in pass %s', _pass_number)
    WHERE business_date = _day
      AND resolution IS NULL
      AND seq = ANY (daybook.list_seqs(_seqs))
$$;

-- Returns the day's exceptions that were first raised after pass _pass_number.
CREATE OR REPLACE FUNCTION daybook.list_exceptions_since(_day date, _pass_number integer)
RETURNS SETOF daybook.exceptions
LANGUAGE sql STABLE
AS $$
    SELECT e.*
    FROM unnest((
             SELECT range_agg(exception_seqs)
                  - coalesce(range_agg(exception_seqs) FILTER (WHERE coalesce(pass_number <= _pass_number, true)), '{}')
             FROM daybook.receipts
             WHERE business_date = _day
         )) AS r,
         LATERAL (
             SELECT *
             FROM daybook.exceptions
             WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r)
             OFFSET 0 -- one index range scan for each range, as in daybook.list_pool_rows
         ) AS e
$$;

-- Closes the repeats among the open exceptions _seqs. Of those that have the same input and the same outcome, only the
-- first stays open, and its last_repeat is the seq of the latest row that repeated it.
CREATE OR REPLACE FUNCTION daybook.close_repeated_exceptions(_day date, _seqs bigint[])
RETURNS void
LANGUAGE sql
SET work_mem = '64MB'
AS $$
    -- Only exceptions that share an ID can be repeats, so only those are read in full.
    WITH same_id_exceptions (shared_seq) AS (
        SELECT unnest(array_agg(seq))
        FROM daybook.exceptions
        WHERE seq = ANY (_seqs) AND resolution IS NULL AND NOT lost
        GROUP BY id
        HAVING count(*) > 1
    ),
    candidates AS (
        SELECT candidate.*
        FROM same_id_exceptions,
             LATERAL (
                 SELECT seq,
                        id,
                        kind,
                        reason,
                        incoming -> 'input_digest' AS input,
                        incoming -> 'row_digest' AS output,
                        -- An invalid row has no digests, so its pool row is digested here.
                        (SELECT sha256(convert_to(
                             ROW(account, currency, region, trim_scale(opening), trim_scale(credits),
                                 trim_scale(debits), trim_scale(closing), details)::text,
                             'UTF8'
                         ))
                         FROM daybook.pool AS p
                         WHERE (p.business_date, p.seq) = (_day, e.seq) AND incoming IS NULL) AS invalid_input
                 FROM daybook.exceptions AS e
                 WHERE seq = shared_seq
                 OFFSET 0
             ) AS candidate
    ),
    -- One row for each set of identical exceptions.
    identical (seqs) AS MATERIALIZED (
        SELECT array_agg(seq ORDER BY seq)
        FROM candidates
        GROUP BY id, kind, reason, input, invalid_input, output
        HAVING count(*) > 1
    ),
    update_first AS (
        UPDATE daybook.exceptions
        SET last_repeat = greatest(last_repeat, seqs[cardinality(seqs)])
        FROM identical
        WHERE seq = seqs[1]
    ),
    repeats (first_seq, repeat_seq) AS (
        SELECT seqs[1], unnest(seqs[2:])
        FROM identical
    )
    UPDATE daybook.exceptions
    SET resolution = 'repeated',
        closed_at = now(),
        closed_by = 'daybook',
        closed_reason = format('it is the same as row %s', first_seq)
    FROM repeats
    WHERE seq = repeat_seq
$$;

-- Closes the exceptions that the passes after pass _pass_number have made obsolete.
--
-- With _scan_all it checks all the day's open exceptions. Otherwise it checks only those that share an ID with a row
-- that one of those passes handled.
CREATE OR REPLACE FUNCTION daybook.close_outdated_exceptions(_day date, _pass_number integer, _scan_all boolean)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _seqs bigint[];
BEGIN
    IF _scan_all THEN
        _seqs := ARRAY(
            SELECT seq
            FROM daybook.exceptions
            WHERE business_date = _day AND resolution IS NULL
        );
    ELSE
        _seqs := ARRAY(
            WITH handled_ids AS (
                SELECT DISTINCT id
                FROM daybook.list_pool_rows(_day, daybook.get_seqs_handled_after(_day, _pass_number))
            )
            SELECT e.seq
            FROM handled_ids AS p,
                 LATERAL (SELECT * FROM daybook.exceptions WHERE id = p.id OFFSET 0) AS e
            WHERE business_date = _day AND resolution IS NULL
        );
    END IF;

    -- Close those whose ID now has a statement in this day: a lost statement was restored, or an invalid row was
    -- corrected. "stored IS NULL" means that the valid statement was recorded after the invalid row had been checked.
    UPDATE daybook.exceptions AS e
    SET resolution = CASE WHEN lost THEN 'retried' ELSE 'corrected' END,
        closed_at = now(),
        closed_by = 'daybook',
        closed_reason = CASE WHEN lost THEN 'its statement is back' ELSE 'a corrected statement was recorded' END
    WHERE seq = ANY (_seqs)
      AND (lost OR (kind = 'invalid' AND stored IS NULL))
      AND (SELECT s.business_date = _day AND s.pool_seq IS NOT NULL
           FROM daybook.statements AS s
           WHERE s.id = e.id);

    -- There can be new repeats only if there are new exceptions.
    PERFORM daybook.close_repeated_exceptions(_day, _seqs)
    WHERE EXISTS (SELECT FROM daybook.list_exceptions_since(_day, _pass_number));

    -- A missing statement keeps its claim to its ID only while it has an open exception.
    DELETE FROM daybook.missing_statement_claims AS l
    WHERE business_date = _day
      AND (SELECT resolution IS NULL
           FROM daybook.exceptions AS e
           WHERE (e.business_date, e.seq) = (_day, l.seq)) IS NOT TRUE;
END $$;

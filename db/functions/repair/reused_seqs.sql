-- Detecting and repairing seqs that have been issued twice.
--
-- The pool's sequence can fall behind its rows: logical replication does not copy sequences, and setval can set one
-- back. A new row then gets a seq that another day's row has, or that a pruned row had. Such a row must be renumbered
-- first, because an exception is identified by its seq alone, and a receipt retains its pruned seqs permanently.
--
-- So a plan rejects a day that has such rows (daybook.get_first_reused_seq). "starter setup" repairs it: it advances
-- the sequence (daybook.advance_sequence), and assigns new seqs to the rows (daybook.renumber_seqs).

-- Returns the lowest seq among the day's waiting rows that was issued before, or NULL if there is none. It was issued
-- before if a pruned row of this day had it, or if another day's plan or receipt includes it.
--
-- _unhandled is the result of daybook.get_unhandled_seqs for the day.
CREATE OR REPLACE FUNCTION daybook.get_first_reused_seq(_day date, _unhandled int8multirange)
RETURNS bigint
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _waiting    int8multirange;
    _other_days date[];
    _used_seqs  int8multirange;
    _pruned     int8multirange;
BEGIN
    -- Narrow each range of _unhandled to its first and last waiting row, without reading the rows in between. So
    -- _waiting may also include seqs that only other days' rows have.
    SELECT range_agg(int8range(first_seq, last_seq + 1))
    INTO _waiting
    FROM unnest(_unhandled) AS gap,
    LATERAL (
        SELECT min(seq) AS first_seq, max(seq) AS last_seq
        FROM daybook.pool
        WHERE business_date = _day AND seq >= lower(gap) AND seq < upper(gap)
    ) AS bounds
    WHERE first_seq IS NOT NULL;

    -- Find the seqs in _waiting that other days have used. Only days whose span overlaps _waiting need checking.
    _other_days := ARRAY(SELECT business_date FROM daybook.day_totals WHERE business_date <> _day AND span && _waiting);

    WITH used_by_other_days (seqs) AS (
        SELECT recorded_seqs + duplicate_seqs + exception_seqs
        FROM daybook.receipts
        WHERE business_date = ANY (_other_days)
        UNION ALL
        SELECT seqs
        FROM daybook.batches
        WHERE business_date = ANY (_other_days)
    )
    SELECT coalesce(range_agg(seqs * _waiting), '{}')
    INTO _used_seqs
    FROM used_by_other_days;

    _pruned := coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}');

    RETURN (SELECT min(seq) FROM daybook.list_pool_rows(_day, _used_seqs + _pruned));
END $$;

-- Raises YB005 for _day, which has rows with reused seqs.
CREATE OR REPLACE FUNCTION daybook.raise_reused_seqs_error(_day date)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    RAISE 'rows of % have reused pool.seq values, because the pool''s sequence was behind; '
        'run "starter setup" to renumber them', _day
        USING ERRCODE = 'YB005';
END $$;

-- Returns the highest seq that any pool row has, or had before it was pruned.
CREATE OR REPLACE FUNCTION daybook.get_max_seq()
RETURNS bigint
LANGUAGE sql STABLE
AS $$
    SELECT greatest(
        (SELECT max(upper(span)) - 1 FROM daybook.day_totals),
        -- The pool's index begins with business_date, so this takes one lookup for each day.
        (SELECT max((SELECT max(seq) FROM daybook.pool WHERE business_date = known_day))
         FROM daybook.list_dates(NULL) AS known_day)
    )
$$;

-- Reports whether the next pool row would get a seq that is not above all the others.
CREATE OR REPLACE FUNCTION daybook.is_sequence_behind()
RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(last_value + is_called::integer <= daybook.get_max_seq(), false)
    FROM daybook.pool_seq_seq
$$;

-- Returns the days that have waiting rows with reused seqs, oldest first.
CREATE OR REPLACE FUNCTION daybook.list_days_with_reused_seqs()
RETURNS SETOF date
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    -- CASE ensures that only the days with waiting rows are examined.
    SELECT known_day
    FROM daybook.list_dates(NULL) AS known_day, daybook.get_day(known_day)
    WHERE CASE
        WHEN waiting > 0 THEN daybook.get_first_reused_seq(known_day, daybook.get_unhandled_seqs(known_day)) IS NOT NULL
    END
    ORDER BY known_day
$$;

-- Advances the pool's sequence past every used seq, if it is behind.
CREATE OR REPLACE FUNCTION daybook.advance_sequence()
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF daybook.is_sequence_behind() THEN
        -- Without this lock, a feeder could allocate a seq above the value that is about to be set, and setval would
        -- then move the sequence back.
        LOCK daybook.pool IN SHARE MODE;

        PERFORM setval('daybook.pool_seq_seq', greatest(last_value, daybook.get_max_seq()))
        FROM daybook.pool_seq_seq;
    END IF;
END $$;

-- Assigns new seqs to the day's waiting rows, from the first reused seq onwards. It preserves their order, which
-- determines the row that is recorded among rows with the same ID.
CREATE OR REPLACE FUNCTION daybook.renumber_seqs(_day date)
RETURNS void
LANGUAGE plpgsql
SET jit = off
AS $$
DECLARE
    _unhandled    int8multirange;
    _first_reused bigint;
    _waiting      int8multirange;
    _old_seqs     bigint[];
    _new_seqs     bigint[];
BEGIN
    PERFORM daybook.lock_day(_day);

    _unhandled := daybook.get_unhandled_seqs(_day);
    _first_reused := daybook.get_first_reused_seq(_day, _unhandled);
    IF _first_reused IS NULL THEN
        RETURN;
    END IF;

    -- A row that has the seq of a pruned row is waiting too, although a receipt includes that seq.
    _waiting := _unhandled + coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}');

    -- End any running pass, since its batches reference the old seqs.
    PERFORM daybook.supersede_pass(_day);

    PERFORM set_config('daybook.pruning', 'pool', true); -- bypasses the append-only trigger
    WITH deleted AS (
        DELETE FROM daybook.pool
        WHERE business_date = _day AND seq >= _first_reused AND seq <@ _waiting
        RETURNING *
    ),
    inserted AS (
        INSERT INTO daybook.pool (
            id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        )
        SELECT id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        FROM deleted
        ORDER BY seq
        RETURNING seq
    )
    SELECT ARRAY(SELECT seq FROM deleted ORDER BY seq), ARRAY(SELECT seq FROM inserted ORDER BY seq)
    INTO _old_seqs, _new_seqs;
    PERFORM set_config('daybook.pruning', '', true);

    PERFORM daybook.renumber_origin_seqs(_day, _old_seqs, _new_seqs);
END $$;

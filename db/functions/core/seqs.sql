-- Sets of pool rows.
--
-- Every pool row has a number, its seq, and a set of rows is stored as an int8multirange of their seqs. On such sets
-- + is the union, - the difference and * the intersection, and "seq <@ set" tests whether a row is in the set.
-- A row is "handled" once a receipt includes its seq, and "waiting" until then.

-- Returns the day's pool rows that are in _seqs, with one index range scan for each range of the set.
-- OFFSET 0 forces that plan when the planner has no statistics for the day, as for any newly loaded pool.
CREATE OR REPLACE FUNCTION daybook.list_pool_rows(_day date, _seqs int8multirange)
RETURNS SETOF daybook.pool
LANGUAGE sql STABLE
AS $$
    SELECT p.*
    FROM unnest(_seqs) AS r,
         LATERAL (
             SELECT *
             FROM daybook.pool
             WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r)
             OFFSET 0
         ) AS p
$$;

-- Returns the number of seqs in a set.
CREATE OR REPLACE FUNCTION daybook.count_seqs(_seqs int8multirange)
RETURNS bigint
LANGUAGE sql IMMUTABLE
AS $$
    SELECT coalesce(sum(upper(r) - lower(r)), 0)
    FROM (SELECT unnest(_seqs)) AS ranges (r) -- unnest in FROM would materialize its rows
$$;

-- Returns the seqs of a set as an array, in ascending order.
CREATE OR REPLACE FUNCTION daybook.list_seqs(_seqs int8multirange)
RETURNS bigint[]
LANGUAGE sql IMMUTABLE
AS $$
    SELECT ARRAY(
        SELECT generate_series(lower(r), upper(r) - 1)
        FROM unnest(_seqs) AS r
    )
$$;

-- Returns the set of the pool_seq values of _statements.
CREATE OR REPLACE FUNCTION daybook.get_statement_seqs(_statements daybook.statements[])
RETURNS int8multirange
LANGUAGE sql IMMUTABLE
AS $$
    SELECT coalesce(range_agg(int8range(pool_seq, pool_seq + 1)), '{}')
    FROM unnest(_statements)
$$;

-- Skips the first _offset seqs of _seqs and returns the next _limit, like OFFSET and LIMIT.
CREATE OR REPLACE FUNCTION daybook.slice_seqs(_seqs int8multirange, _offset integer, _limit integer)
RETURNS int8multirange
LANGUAGE sql IMMUTABLE
AS $$
    -- Within the range r, the seq at position n of the whole set (counting from 0) is start + n.
    WITH numbered AS (
        SELECT r, upper(r) - sum(upper(r) - lower(r)) OVER (ORDER BY r)::bigint AS start
        FROM unnest(_seqs) AS r
    )
    SELECT range_agg(r * int8range(start + _offset, start + _offset + _limit))
    FROM numbered
$$;

-- Returns every possible seq that is not in _seqs. Waiting rows are found by this complement, rather than by a
-- high-water mark, because rows do not commit in seq order.
CREATE OR REPLACE FUNCTION daybook.complement_seqs(_seqs int8multirange)
RETURNS int8multirange
LANGUAGE sql IMMUTABLE
AS $$
    SELECT '{[-9223372036854775808, 9223372036854775807)}'::int8multirange - _seqs
$$;

-- Returns the seqs that the day's passes after pass _pass_number have handled.
CREATE OR REPLACE FUNCTION daybook.get_seqs_handled_after(_day date, _pass_number integer)
RETURNS int8multirange
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _span          int8range;
    _new_row_count bigint;
BEGIN
    SELECT int8range(
               min(least(lower(recorded_seqs), lower(duplicate_seqs), lower(exception_seqs))),
               max(greatest(upper(recorded_seqs), upper(duplicate_seqs), upper(exception_seqs)))
           ),
           sum(recorded + duplicates + exceptions - passed_on_retry)
    INTO _span, _new_row_count
    FROM daybook.receipts
    WHERE business_date = _day AND pass_number > _pass_number;

    IF _new_row_count IS NULL THEN
        RETURN '{}';
    END IF;

    -- The receipts count each row once. If the count equals the length of the span, there is no gap. That avoids the
    -- union of their sets, which is slow when each has thousands of ranges.
    IF _new_row_count = upper(_span) - lower(_span) THEN
        RETURN multirange(_span);
    END IF;

    RETURN (
        SELECT coalesce(range_agg(recorded_seqs + duplicate_seqs + exception_seqs), '{}')
        FROM daybook.receipts
        WHERE business_date = _day AND pass_number > _pass_number
    );
END $$;

-- Returns every possible seq that is in none of the day's receipts. The day's pool rows in this set are waiting.
CREATE OR REPLACE FUNCTION daybook.get_unhandled_seqs(_day date)
RETURNS int8multirange
LANGUAGE sql STABLE
AS $$
    SELECT daybook.complement_seqs(
        coalesce(handled_seqs, '{}') + daybook.get_seqs_handled_after(_day, coalesce(handled_through, 0))
    )
    FROM (SELECT) AS one_row -- the day may have no row in day_totals
    LEFT JOIN daybook.day_totals ON business_date = _day
$$;

-- Returns the seqs of the day's handled rows that have not been pruned. A row that reuses a pruned seq is waiting.
CREATE OR REPLACE FUNCTION daybook.get_handled_seqs(_day date)
RETURNS int8multirange
LANGUAGE sql STABLE
AS $$
    SELECT daybook.complement_seqs(
        daybook.get_unhandled_seqs(_day)
        + coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}')
    )
$$;

-- Returns how many of the day's handled rows are missing from the pool, whether pruned or manually deleted.
-- That is the handled rows, plus the waiting rows, minus the rows in the pool.
CREATE OR REPLACE FUNCTION daybook.count_deleted_pool_rows(_day date)
RETURNS bigint
LANGUAGE sql STABLE
AS $$
    SELECT (SELECT coalesce(sum(recorded + duplicates + exceptions - passed_on_retry), 0)
            FROM daybook.receipts
            WHERE business_date = _day)
         + (SELECT count(*)
            FROM daybook.get_unhandled_seqs(_day) AS waiting, daybook.list_pool_rows(_day, waiting))
         - (SELECT count(*)
            FROM daybook.pool
            WHERE business_date = _day)
$$;

-- Stores the set of seqs handled up to the finished pass _pass_number. Waiting rows can then be found by scanning only
-- the gaps of that set.
--
-- If the rows of several days are interleaved, the set is fragmented and counting the whole pool is faster. So the set
-- is stored only if it has at most 1,000 ranges, plus one for every 32 rows.
CREATE OR REPLACE FUNCTION daybook.record_handled_seqs(_day date, _pass_number integer)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.day_totals
    SET handled_seqs = seqs,
        handled_through = _pass_number
    FROM daybook.complement_seqs(daybook.get_unhandled_seqs(_day)) AS seqs
    WHERE business_date = _day
      AND (SELECT count(*) * 32 <= 32000 + sum(upper(r) - lower(r)) FROM unnest(seqs) AS r)
$$;

-- Returns the seqs of the day's pool rows that the current transaction has inserted. With _after, it returns only those
-- above that seq.
CREATE OR REPLACE FUNCTION daybook.get_transaction_seqs(_day date, _after bigint DEFAULT NULL)
RETURNS int8multirange
LANGUAGE sql
AS $$
    WITH transaction_rows AS NOT MATERIALIZED (
        SELECT seq
        FROM unnest(daybook.get_unhandled_seqs(_day) * int8multirange(int8range(_after + 1, NULL))) AS r,
             LATERAL (
                 SELECT seq
                 FROM daybook.pool
                 WHERE business_date = _day
                   AND seq >= lower(r)
                   AND seq < upper(r)
                   AND xmin = (SELECT pg_current_xact_id()::xid)
                 OFFSET 0
             ) AS p
    ),
    -- Consecutive seqs have the same difference from their row number.
    numbered AS (
        SELECT seq, seq - row_number() OVER (ORDER BY seq) AS difference
        FROM transaction_rows
    ),
    ranges AS (
        SELECT int8range(min(seq), max(seq) + 1) AS consecutive
        FROM numbered
        GROUP BY difference
    )
    -- The seqs are nearly always one contiguous range. A count detects that case, which needs no sort.
    SELECT CASE
        WHEN count(*) = max(seq) - min(seq) + 1 THEN int8multirange(int8range(min(seq), max(seq) + 1))
        ELSE (SELECT coalesce(range_agg(consecutive), '{}') FROM ranges)
    END
    FROM transaction_rows
$$;

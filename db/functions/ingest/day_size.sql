-- Size anomaly detection for a day that has no declared size (expectations.sql).
--
-- The baseline is the same weekday in the previous four weeks, so that a regularly low-volume weekend raises no
-- warning.

-- Reports whether most baseline days of _day had rows, in which case an empty pool is an anomaly.
-- If its weekday has not run in those weeks, the baseline is all the days that have.
CREATE OR REPLACE FUNCTION daybook.is_usually_nonempty(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    WITH recent_days AS (
        SELECT DISTINCT business_date
        FROM daybook.passes
        WHERE business_date BETWEEN _day - 28 AND _day - 1
    )
    SELECT coalesce(avg(had_rows) FILTER (WHERE (_day - business_date) % 7 = 0), avg(had_rows), 0) > 0.5
    FROM recent_days,
    LATERAL (
        SELECT EXISTS (
            SELECT FROM daybook.receipts
            WHERE receipts.business_date = recent_days.business_date
        )::integer AS had_rows
    ) AS feed
$$;

-- Returns the median size of the baseline days of _day, or NULL unless two of them have settled and the median is at
-- least 100. Below that, random variation would often halve a day's size.
CREATE OR REPLACE FUNCTION daybook.get_median_day_size(_day date)
RETURNS numeric
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    RETURN (
        -- Both values are lower bounds on daybook.count_arrived_ids, and need no scan of the day's rows.
        WITH sizes AS (
            SELECT greatest(
                       (SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date = earlier),
                       (SELECT arrived FROM daybook.day_totals WHERE business_date = earlier)
                   ) AS size
            FROM unnest(ARRAY[_day - 7, _day - 14, _day - 21, _day - 28]) AS earlier
            WHERE (SELECT true FROM daybook.passes WHERE business_date = earlier AND state = 'settled' LIMIT 1)
        )
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY size)
        FROM sizes
        HAVING count(*) >= 2 AND percentile_cont(0.5) WITHIN GROUP (ORDER BY size) >= 100
    );
END $$;

-- Reports whether _day has a baseline: in the previous 28 days its weekday has run, and some day has had rows.
CREATE OR REPLACE FUNCTION daybook.has_size_history(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (SELECT FROM daybook.passes WHERE business_date IN (_day - 7, _day - 14, _day - 21, _day - 28))
       AND EXISTS (SELECT FROM daybook.receipts WHERE business_date BETWEEN _day - 28 AND _day - 1)
$$;

-- Checks the size of a day that has _recorded statements and _waiting rows, and returns:
--
--   small           NULL, unless the size is below the setting min_size_percent of the median. Then the JSON fields of
--                   model.SizeAnomaly in Go
--   empty_listing   whether the source returned no rows, and there is no baseline to compare that with
--
-- A declared size overrides both.
CREATE OR REPLACE FUNCTION daybook.check_day_size(
    _day date,
    _recorded bigint,
    _waiting bigint,
    OUT small jsonb,
    OUT empty_listing boolean
)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_seqscan = off
-- This is called once for each day of a list. PL/pgSQL reuses one plan, whereas a SQL function plans each call.
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    _median_size   numeric;
    _min_size      numeric;
    _arrived_count bigint;
BEGIN
    empty_listing := false;
    IF EXISTS (SELECT FROM daybook.expectations WHERE business_date = _day)
       OR EXISTS (SELECT FROM daybook.size_exemptions WHERE business_date = _day)
       OR daybook.is_expired(_day)
    THEN
        RETURN;
    END IF;

    IF (SELECT max(listed) FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL) = 0 THEN
        empty_listing := NOT daybook.has_size_history(_day);
    END IF;

    -- Counting the arrived IDs is expensive, so it is done only if _recorded + _waiting is below _min_size.
    _median_size := daybook.get_median_day_size(_day);
    _min_size := _median_size * (SELECT min_size_percent FROM daybook.settings) / 100;
    IF _recorded + _waiting < _min_size THEN
        _arrived_count := daybook.count_arrived_ids(_day) + _waiting;
        IF _arrived_count < _min_size THEN
            small := jsonb_build_object('statements', _arrived_count, 'usual', round(_median_size));
        END IF;
    END IF;
END $$;

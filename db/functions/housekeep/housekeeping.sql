-- Housekeeping: selects the days to verify and prune, and records the results.
--
-- The workers call these functions, but the settings determine what is deleted. A worker's login has no privilege to
-- choose that.

-- Returns the days for the next housekeeping run to verify, in order: the newest, those known to be damaged, and then
-- the least recently verified thirtieth of the others, but at least seven.
CREATE OR REPLACE FUNCTION daybook.list_days_to_verify()
RETURNS date[]
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH known AS (
        SELECT business_date FROM daybook.passes WHERE state = 'settled'
        UNION
        SELECT business_date FROM daybook.sealed_days
    ),
    retained AS MATERIALIZED (
        SELECT business_date,
               verified_at,
               business_date = max(business_date) OVER () AS is_newest,
               failure IS NOT NULL OR daybook.count_damaged_statements(business_date) > 0 AS is_damaged
        FROM known
        LEFT JOIN daybook.verifications USING (business_date)
        WHERE business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
    )
    SELECT ARRAY(
        SELECT business_date
        FROM retained
        ORDER BY is_newest DESC, is_damaged DESC, verified_at NULLS FIRST, business_date
        LIMIT (
            SELECT least(count(*) FILTER (WHERE is_newest OR is_damaged) + greatest((count(*) + 29) / 30, 7), 500)
            FROM retained
        )
    )
$$;

CREATE OR REPLACE FUNCTION daybook.record_verification(_day date, _failure text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    INSERT INTO daybook.verifications (business_date, verified_at, failure)
    SELECT _day, clock_timestamp(), _failure
    WHERE NOT daybook.is_expired(_day)
    ON CONFLICT (business_date) DO UPDATE
    SET verified_at = excluded.verified_at,
        failure = excluded.failure
$$;

-- Returns the days older than _period that may have pool rows to prune, oldest first, with an estimated row count.
CREATE OR REPLACE FUNCTION daybook.list_days_to_prune(_period text)
RETURNS TABLE (business_date date, rows bigint)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT business_date, sum(recorded + duplicates) - pruned
    FROM daybook.day_totals
    JOIN daybook.receipts USING (business_date)
    WHERE business_date <= (SELECT daybook.get_retention_cutoff(_period))
      AND business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
    GROUP BY day_totals.business_date
    HAVING sum(recorded + duplicates) > pruned
    ORDER BY business_date
$$;

-- Calls daybook.prune_day if _day is past the setting keep_pool. Otherwise deletes nothing and returns 0.
CREATE OR REPLACE FUNCTION daybook.prune_day_if_due(_day date, _limit bigint)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.assert_schema_version();

    SELECT CASE
        WHEN _day <= daybook.get_retention_cutoff(keep_pool) THEN daybook.prune_day(
            _day, _limit, _apply => true, _actor => 'daybook', _reason => 'pool rows are kept for ' || keep_pool
        )
        ELSE 0
    END
    FROM daybook.settings;
$$;

-- Records the end of a housekeeping run. _failure is NULL on success, and must not quote a statement.
CREATE OR REPLACE FUNCTION daybook.record_housekeeping(_failure text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.housekeeping
    SET ended_at = now(),
        failure = _failure
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.list_days_to_verify,
    daybook.record_verification,
    daybook.list_days_to_prune,
    daybook.prune_day_if_due,
    daybook.record_housekeeping
FROM PUBLIC;

-- Gauges: counts over the whole deployment, which every worker serves to Prometheus.

-- Computes the gauges, bypassing the cache. The keys of the result are the JSON fields of model.Gauges in Go.
CREATE OR REPLACE FUNCTION daybook.count_gauges()
RETURNS jsonb
LANGUAGE plpgsql STABLE
SET jit = off
AS $$
DECLARE
    _counts jsonb;
BEGIN
    WITH counts AS (
        SELECT coalesce(sum(open_exceptions), 0) AS open_exceptions,
               coalesce(sum(greatest(waiting, 0)), 0) AS waiting_rows,
               count(*) FILTER (
                   WHERE state = 'failed'
                      OR (state <> 'settled' AND business_date <= (SELECT daybook.get_last_ended_day(now())))
               ) AS unsettled_days,
               count(*) FILTER (
                   WHERE state = 'settled'
                     AND business_date <= (SELECT daybook.get_last_ended_day(now()))
                     AND (shortfall > 0 OR unusually_empty OR small IS NOT NULL OR empty_listing)
               ) AS short_days,
               coalesce(sum(daybook.count_damaged_statements(business_date)), 0) AS damaged_statements,
               (SELECT extract(epoch FROM ended_at - started_at)
                FROM daybook.passes
                WHERE state = 'settled'
                ORDER BY ended_at DESC
                LIMIT 1) AS last_run_seconds,
               daybook.day_end(
                   (SELECT max(business_date) + 1 FROM daybook.passes WHERE state = 'settled')
               ) AS next_due_at,
               (SELECT coalesce(sum(breaks), 0) FROM daybook.days_with_breaks()) AS continuity_breaks,
               (SELECT count(*) FROM daybook.continuity_stall()) AS continuity_stalled,
               (SELECT jsonb_agg(jsonb_build_object(
                    'name', name,
                    'changes', lag,
                    'seconds', extract(epoch FROM now() - behind_since)
                ))
                FROM daybook.consumers) AS consumers
        FROM daybook.days, daybook.check_day_size(business_date, recorded, waiting)
    )
    SELECT to_jsonb(counts)
    INTO _counts
    FROM counts;

    RETURN _counts || daybook.count_housekeeping_gauges();
END $$;

-- Computes the gauges for housekeeping, verification, reconciliation, erasure, expiry and closing.
CREATE OR REPLACE FUNCTION daybook.count_housekeeping_gauges()
RETURNS jsonb
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT jsonb_build_object(
        'housekeeping_ended_at', ended_at,
        'housekeeping_failed', (failure IS NOT NULL)::integer,
        'failed_verifications', (SELECT count(*) FROM daybook.verifications WHERE failure IS NOT NULL),
        'source_differs', (SELECT count(*) FROM (SELECT FROM daybook.list_open_differences() LIMIT 1) AS first),
        'unfinished_erasures', (SELECT count(*) FROM daybook.erasures WHERE finished_at IS NULL),
        'expiry_overdue_days', (
            SELECT daybook.get_retention_cutoff(keep_statements)
                - (SELECT min(due) FROM daybook.list_expirable_days(keep_statements) AS due)
            FROM daybook.settings
            WHERE keep_statements <> ''
        ),
        'closed_until', daybook.day_end(daybook.closed_through())
    )
    FROM daybook.housekeeping
$$;

-- Returns the cached gauges, or NULL until the first computation has finished.
--
-- The cache's TTL is 50 times the duration of the computation, clamped to between 5 seconds and 10 minutes, so it costs
-- about 2% of a core for any number of workers. One caller refreshes an expired value, and the others do not block.
CREATE OR REPLACE FUNCTION daybook.read_gauges()
RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
DECLARE
    _counts jsonb;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM
    FROM daybook.gauges
    WHERE clock_timestamp() NOT BETWEEN counted_at AND counted_at + least(greatest(50 * took, '5s'), '10min')
    FOR UPDATE SKIP LOCKED;

    IF FOUND THEN
        _counts := daybook.count_gauges();

        UPDATE daybook.gauges
        SET counts = _counts,
            counted_at = now(),
            took = clock_timestamp() - now();
    END IF;

    SELECT counts || jsonb_build_object('counted_at', counted_at)
    INTO _counts
    FROM daybook.gauges
    WHERE isfinite(counted_at);

    RETURN _counts;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.read_gauges FROM PUBLIC;

-- A day's state and counts. They are derived from its receipts and its pool on every read, so they cannot drift.

-- Returns one row that describes the day. The view daybook.days has this row for every day.
CREATE OR REPLACE FUNCTION daybook.get_day(_day date)
RETURNS TABLE (
    state           text,
    pool            bigint,
    recorded        bigint,
    duplicates      bigint,
    exceptions      bigint,
    waiting         bigint,
    open_exceptions bigint,
    revision        bigint,
    pruned          bigint,
    expected        bigint,
    shortfall       bigint,
    unusually_empty boolean,
    settled_at      timestamptz
)
LANGUAGE sql STABLE SECURITY DEFINER ROWS 1
SET search_path = pg_catalog, pg_temp
SET jit = off            -- compiling the query would take longer than running it
SET enable_seqscan = off -- read only this day's rows, even if the planner has no statistics for the day
AS $$
    WITH receipt_totals AS (
        SELECT coalesce(sum(recorded), 0) AS recorded,
               coalesce(sum(duplicates), 0) AS duplicates,
               coalesce(sum(exceptions - passed_on_retry), 0) AS exceptions, -- net of successful retries
               coalesce(sum(restored), 0) AS restored,
               coalesce(sum(revision_step), 0) AS revision_steps,
               coalesce(sum(exceptions) FILTER (WHERE kind = 'set aside'), 0) AS quarantined_count
        FROM daybook.receipts
        WHERE business_date = _day
    ),
    -- The manual changes that no plan has consumed yet.
    manual_changes AS (
        SELECT coalesce(sum(revision_step), 0) AS manual_revision_steps,
               coalesce(bool_or(unsettles), false) AS needs_restoring
        FROM daybook.deletions
        WHERE business_date = _day
    ),
    -- MATERIALIZED, so that the pool is counted once however often the result below uses the count.
    counts AS MATERIALIZED (
        SELECT r.*,
               coalesce(t.pruned, 0) AS pruned,
               coalesce(t.revision_offset + t.cleanup_steps, 0) AS revision_offset,
               daybook.is_expired(_day) AS expired,
               -- A lower bound on the expensive daybook.count_arrived_ids. After a deletion the bound is 0.
               CASE WHEN t.had_deletions THEN 0 ELSE greatest(r.recorded, t.arrived) END AS min_arrived,
               CASE
                   -- The receipts have counted the handled rows, so only the waiting rows need counting.
                   WHEN t.handled_through > 0 AND t.pruned = 0 THEN r.recorded + r.duplicates + r.exceptions + (
                       SELECT count(*)
                       FROM daybook.get_seqs_handled_after(_day, t.handled_through) AS since,
                            daybook.list_pool_rows(_day, daybook.complement_seqs(t.handled_seqs + since))
                   )
                   ELSE coalesce(t.pruned, 0) + (SELECT count(*) FROM daybook.pool WHERE business_date = _day)
               END AS pool,
               (SELECT state
                FROM daybook.passes
                WHERE business_date = _day
                ORDER BY pass_number DESC
                LIMIT 1) AS last_pass_state,
               (SELECT statements
                FROM daybook.expectations
                WHERE business_date = _day
                ORDER BY version DESC
                LIMIT 1) AS expected
        FROM receipt_totals AS r
        LEFT JOIN daybook.day_totals AS t ON t.business_date = _day
    )
    SELECT CASE
               WHEN last_pass_state IN ('running', 'failed') THEN last_pass_state
               WHEN last_pass_state = 'settled' AND waiting = 0 AND NOT (needs_restoring OR daybook.is_unlisted(_day))
                   THEN 'settled'
               ELSE 'waiting'
           END AS state,
           pool,
           recorded,
           duplicates,
           exceptions,
           waiting,
           (SELECT count(*)
            FROM daybook.exceptions
            WHERE business_date = _day AND resolution IS NULL) AS open_exceptions,
           recorded + restored + revision_steps + revision_offset + manual_revision_steps AS revision,
           pruned,
           expected,
           CASE
               WHEN expired THEN 0
               WHEN expected - waiting > min_arrived
                   THEN greatest(expected - waiting - daybook.count_arrived_ids(_day), 0)
               ELSE 0
           END AS shortfall,
           pool = quarantined_count AND expected IS NULL AND NOT expired AND daybook.is_usually_nonempty(_day)
               AS unusually_empty,
           (SELECT max(ended_at)
            FROM daybook.passes
            WHERE business_date = _day AND state = 'settled') AS settled_at
    FROM counts,
         manual_changes,
         LATERAL (SELECT pool - recorded - duplicates - exceptions) AS unhandled (waiting)
$$;

-- Reports whether the day is settled. The CASE avoids counting the rows of a day whose last pass did not settle.
CREATE OR REPLACE FUNCTION daybook.is_settled(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN (SELECT state
              FROM daybook.passes
              WHERE business_date = _day
              ORDER BY pass_number DESC
              LIMIT 1) = 'settled'
        THEN (SELECT state = 'settled' FROM daybook.get_day(_day))
        ELSE false
    END
$$;

-- Returns every date that has pool rows, a pass or an expected size. Unless _through is NULL, it also returns every
-- date up to _through that is due: those from the first setup on, and the earlier ones that the source owes.
CREATE OR REPLACE FUNCTION daybook.list_dates(_through date)
RETURNS SETOF date
LANGUAGE sql STABLE SECURITY DEFINER ROWS 100
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
    -- A loose index scan: one index lookup for each date, whereas DISTINCT would read every pool row.
    WITH RECURSIVE pool_dates (d) AS (
        SELECT min(business_date) FROM daybook.pool
        UNION ALL
        SELECT (SELECT min(business_date) FROM daybook.pool WHERE business_date > d)
        FROM pool_dates
        WHERE d IS NOT NULL
    )
    SELECT d FROM pool_dates WHERE d IS NOT NULL
    UNION
    SELECT business_date FROM daybook.passes
    UNION
    SELECT business_date FROM daybook.expectations
    UNION
    SELECT first_due + generate_series(0, _through - first_due)
    FROM (
        SELECT least(since, CASE WHEN source THEN greatest(source_from, daybook.expired_through() + 1) END)
        FROM daybook.settings
    ) AS due (first_due)
$$;

-- Returns the amount by which a change increments its day's revision.
--
-- The amount is random because the database may be restored to an earlier time. With a fixed amount, different changes
-- made after the restore could lead to a revision that a reader has already seen.
CREATE OR REPLACE FUNCTION daybook.generate_revision_step()
RETURNS integer
LANGUAGE sql
AS $$
    SELECT 1 + floor(random() * 1e9)::integer
$$;

-- Increments the revision of _days, whose statements have changed outside a batch. It locks their rows in date order,
-- so that two callers cannot deadlock.
CREATE OR REPLACE FUNCTION daybook.increment_revision(_days date[])
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.day_totals AS t (business_date, revision_offset)
    SELECT d, daybook.generate_revision_step()
    FROM unnest(_days) AS d
    WHERE d IS NOT NULL
    GROUP BY d
    ORDER BY d
    ON CONFLICT (business_date) DO UPDATE
    SET revision_offset = t.revision_offset + excluded.revision_offset
$$;

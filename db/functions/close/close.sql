-- Closing and reopening: audited changes of the closing date.
--
-- Verifying and hashing a period is slow, so the client holds no lock and uses optimistic concurrency control:
--
--   1. The client reconciles the days (source.sql). daybook.list_days_to_close returns their readiness and revisions.
--   2. The client updates the continuity check, verifies and hashes the days, and computes the seal (docs/seal.md).
--   3. daybook.close_days stores the result, unless a day is no longer ready, has a different revision, fails the
--      continuity check, or differs from the source.

-- Returns the known days in the range (_after, _through]. A NULL _after means no lower bound.
--
-- Unlike the revision from daybook.get_day, this one also counts versions and statements written by other programs.
CREATE OR REPLACE FUNCTION daybook.list_days_to_close(_after date, _through date)
RETURNS TABLE (business_date date, revision bigint, is_ready boolean, has_external_statements boolean)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_seqscan = off
AS $$
    WITH known (known_day) AS MATERIALIZED (
        SELECT d
        FROM daybook.list_dates(least(_through, daybook.get_last_ended_day(now()))) AS d
        WHERE d > coalesce(_after, '-infinity') AND d <= _through
        UNION
        SELECT business_date
        FROM daybook.statements
        WHERE pool_seq IS NULL AND business_date > coalesce(_after, '-infinity') AND business_date <= _through
    )
    SELECT known_day,
           revision + external_count + (SELECT count(*) FROM daybook.versions WHERE business_date = known_day),
           open_exceptions + shortfall + daybook.count_damaged_statements(known_day) = 0
               AND (was_never_due OR (state = 'settled' AND small IS NULL AND NOT (unusually_empty OR empty_listing))),
           external_count > 0
    FROM known,
         daybook.get_day(known_day),
         daybook.check_day_size(known_day, recorded, waiting),
         LATERAL (
             SELECT count(*)
             FROM daybook.statements
             WHERE business_date = known_day AND pool_seq IS NULL
         ) AS external_statements (external_count),
         LATERAL (
             SELECT known_day < since
                    AND NOT daybook.is_unlisted(known_day)
                    AND pool = 0
                    AND NOT EXISTS (SELECT FROM daybook.passes WHERE business_date = known_day)
             FROM daybook.settings
         ) AS due (was_never_due)
    ORDER BY known_day
$$;

-- Summarizes the new page ranges of the BRIN index on business_date, as a vacuum would. Otherwise every day's queries
-- would read all the pages written since the last vacuum. It blocks no writer.
CREATE OR REPLACE FUNCTION daybook.summarize_date_index()
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms'
AS $$
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM brin_summarize_new_values('daybook.statements_by_day');
EXCEPTION WHEN lock_not_available THEN
    NULL; -- a vacuum holds the table lock, and will summarize the ranges
END $$;

-- Returns the number of the latest closing or reopening, or 0.
CREATE OR REPLACE FUNCTION daybook.get_last_closing_number()
RETURNS integer
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(max(number), 0)
    FROM daybook.closings
$$;

-- Raises serialization_failure if the continuity check is enabled, and either is stale for a day up to _through or has
-- found an open break in a day that the closing would add. The client has ruled out both, so it retries from step 1.
--
-- It is STABLE so that both conditions read one snapshot. Otherwise a check could commit a break between them.
CREATE OR REPLACE FUNCTION daybook.assert_continuity_to_close(_through date)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _day date;
BEGIN
    SELECT (daybook.unchecked_days(_through))[1]
    INTO _day
    FROM daybook.settings
    WHERE continuity;
    IF _day IS NOT NULL THEN
        RAISE '% has changed since its last continuity check; retry the closing', _day
            USING ERRCODE = 'serialization_failure';
    END IF;

    SELECT min(business_date)
    INTO _day
    FROM daybook.days_with_breaks()
    WHERE business_date <= _through AND NOT daybook.is_closed(business_date);
    IF _day IS NOT NULL THEN
        RAISE '% has an open continuity break; correct or accept it, and retry the closing', _day
            USING ERRCODE = 'serialization_failure';
    END IF;
END $$;

-- Closes every day up to _through. Raises serialization_failure if any input of _seal has changed, in which case the
-- client retries from step 1.
CREATE OR REPLACE FUNCTION daybook.close_days(
    _through date,
    _last_closing integer, -- the number of the latest closing or reopening that the client read
    _dates date[],         -- with _revisions, the result of daybook.list_days_to_close for the open days
    _revisions bigint[],
    _sealed_days jsonb,    -- an array of rows of daybook.sealed_days
    _seal text,
    _skip_reconcile boolean,
    _actor text,
    _reason text
)
RETURNS daybook.closings
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s' -- later lock requests queue behind this one, and time out after 3 s
AS $$
DECLARE
    _closing daybook.closings;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.assert_actor_and_reason(_actor, _reason);
    IF (_through <= daybook.get_last_ended_day(now())) IS NOT TRUE THEN
        RAISE '% has not ended, so it cannot be closed; use an earlier date', _through USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_closing(_shared => false);

    IF _last_closing IS DISTINCT FROM daybook.get_last_closing_number()
       OR _through < daybook.closed_through()
       OR EXISTS (
           SELECT
           FROM daybook.list_days_to_close(daybook.closed_through(), _through) AS current_days
           FULL JOIN unnest(_dates, _revisions) AS hashed (business_date, revision) USING (business_date, revision)
           WHERE is_ready IS NOT TRUE OR hashed.revision IS NULL
       )
    THEN
        RAISE 'the days through % changed after they were hashed; retry the closing', _through
            USING ERRCODE = 'serialization_failure';
    END IF;

    PERFORM daybook.assert_continuity_to_close(_through);
    PERFORM daybook.assert_source_agrees(_through, _skip_reconcile);

    INSERT INTO daybook.closings (number, closed_through, seal, made_by, made_why, skipped_reconciliation)
    SELECT _last_closing + 1, _through, _seal, _actor, _reason, _skip_reconcile AND source
    FROM daybook.settings
    RETURNING * INTO _closing;

    INSERT INTO daybook.sealed_days (business_date, closing, totals, statements_hash, versions_hash)
    SELECT business_date, _closing.number, totals, statements_hash, versions_hash
    FROM jsonb_populate_recordset(NULL::daybook.sealed_days, _sealed_days);

    RETURN _closing;
END $$;

-- Moves the closing date back to the day before _first_day, and returns the new row of daybook.closings. If _first_day
-- is already open, it changes nothing and returns no row.
CREATE OR REPLACE FUNCTION daybook.reopen_days(_first_day date, _actor text, _reason text)
RETURNS SETOF daybook.closings
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.assert_actor_and_reason(_actor, _reason);

    -- These locks exclude a closing, an expiry and another reopening, but do not wait for in-flight changes.
    SELECT daybook.lock_closing(_shared => true);
    LOCK daybook.closings IN SHARE ROW EXCLUSIVE MODE;

    SELECT daybook.assert_not_expired(_first_day);

    INSERT INTO daybook.closings (number, closed_through, made_by, made_why)
    SELECT daybook.get_last_closing_number() + 1, nullif(_first_day, '0001-01-01') - 1, _actor, _reason
    WHERE daybook.is_closed(_first_day)
    RETURNING *;
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.list_days_to_close, daybook.summarize_date_index, daybook.close_days, daybook.reopen_days
FROM PUBLIC;

-- Expiry, part 1: marking a day as expired.
--
-- daybook.expire_day does this in one short transaction. Nothing reads the day's statements afterwards, so they can be
-- deleted in batches (expire_delete.sql), and an interruption never makes the day appear damaged.

-- Returns the last day that is older than _period, such as '30d' or '7y', or NULL if _period is empty.
CREATE OR REPLACE FUNCTION daybook.get_retention_cutoff(_period text)
RETURNS date
LANGUAGE sql STABLE
AS $$
    SELECT (daybook.get_last_ended_day(now()) - nullif(_period, '')::interval)::date
$$;

-- Returns the unexpired days that are older than _period, oldest first.
CREATE OR REPLACE FUNCTION daybook.list_expirable_days(_period text)
RETURNS SETOF date
LANGUAGE sql STABLE
AS $$
    SELECT known_day
    FROM daybook.get_retention_cutoff(_period) AS last_day,
         LATERAL (
             SELECT daybook.list_dates(last_day)
             UNION
             SELECT business_date FROM daybook.sealed_days -- these may have only other programs' statements
         ) AS known (known_day)
    WHERE known_day <= last_day AND known_day > coalesce((SELECT daybook.expired_through()), '-infinity')
    ORDER BY known_day
$$;

-- Reports whether _id expires with the days up to _through: neither its statement nor any version is in a later day.
-- Otherwise that later day's seal and verification need all of the ID's rows.
--
-- Here and below, adding 0 to a date prevents the planner from using the index by date.
CREATE OR REPLACE FUNCTION daybook.is_id_expirable(_id text, _through date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT NOT EXISTS (SELECT FROM daybook.versions WHERE id = _id AND business_date + 0 > _through)
       AND NOT EXISTS (SELECT FROM daybook.statements WHERE id = _id AND business_date + 0 > _through)
$$;

-- Returns the consumers that have an unread event of the days up to _through. A 'versions' event has the latest date of
-- its versions, so their dates are also checked.
CREATE OR REPLACE FUNCTION daybook.list_consumers_blocking_expiry(_through date)
RETURNS SETOF text
LANGUAGE sql STABLE
AS $$
    SELECT name
    FROM daybook.subscriptions
    WHERE EXISTS (
        SELECT
        FROM daybook.list_unread_events(read_positions) AS e
        WHERE e.business_date <= _through
           OR (e.kind = 'versions' AND (
               SELECT min(business_date + 0) FROM daybook.versions WHERE position = e.position
           ) <= _through)
    )
    ORDER BY name
$$;

-- Returns a message for each condition that blocks the expiry of _day, assuming that earlier days have expired. Each
-- message is a predicate to append to the date, followed by the remedy. None quotes a statement.
CREATE OR REPLACE FUNCTION daybook.list_expiry_blockers(_day date)
RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_seqscan = off
AS $$
    WITH open_conflicts AS MATERIALIZED (
        SELECT DISTINCT business_date
        FROM daybook.exceptions AS e
        WHERE business_date > _day
          AND resolution IS NULL
          AND daybook.is_id_expirable(id, _day)
          AND EXISTS (SELECT FROM daybook.list_days_with_id(id) AS known_day WHERE known_day <= _day)
    )
    SELECT format(blocker, to_char(_day, 'YYYY-MM-DD'), subject)
    FROM (
        SELECT 'is not closed; a controller must run "starter close %s --reason TEXT"', NULL
        WHERE NOT daybook.is_closed(_day)

        UNION ALL
        SELECT 'is not settled; run "starter run %s"', NULL
        FROM daybook.get_day(_day)
        WHERE state <> 'settled' AND (pool > 0 OR EXISTS (SELECT FROM daybook.passes WHERE business_date = _day))

        UNION ALL
        SELECT 'has open exceptions; run "starter exceptions list %s"', NULL
        WHERE EXISTS (SELECT FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL)

        UNION ALL
        SELECT 'has IDs with open exceptions on %2$s; run "starter exceptions list %2$s"',
               to_char(business_date, 'YYYY-MM-DD')
        FROM open_conflicts

        UNION ALL
        SELECT 'is damaged; run "starter verify %s"', NULL
        WHERE daybook.count_damaged_statements(_day) > 0
           OR EXISTS (SELECT FROM daybook.verifications WHERE business_date = _day AND failure IS NOT NULL)

        UNION ALL
        SELECT 'has changes that the consumer %2$s has not read; wait for it, or run "starter consumers drop %2$s"',
               name
        FROM daybook.list_consumers_blocking_expiry(_day) AS name
    ) AS blockers (blocker, subject)
$$;

-- Expires _day and returns true. Returns false without changes unless _day is the oldest day past the setting
-- keep_statements, it has no blockers, and the deletion of all previously expired days is complete.
CREATE OR REPLACE FUNCTION daybook.expire_day(_day date)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '2s' -- as in daybook.close_days
SET jit = off
AS $$
DECLARE
    _period text;
BEGIN
    PERFORM daybook.assert_schema_version();

    -- Blocks a concurrent reopening, a plan of the day, and a new subscription to it.
    PERFORM daybook.lock_closing(_shared => false);

    _period := (SELECT keep_statements FROM daybook.settings);
    IF _day IS DISTINCT FROM (SELECT min(d) FROM daybook.list_expirable_days(_period) AS d)
       OR EXISTS (SELECT FROM daybook.expired_days WHERE deleted_at IS NULL)
       OR EXISTS (SELECT FROM daybook.list_expiry_blockers(_day))
    THEN
        RETURN false;
    END IF;

    -- Copy these audit events, because the rows that they are derived from will be deleted.
    INSERT INTO daybook.audit_events (happened_at, login, actor, act, business_date, subject, reason)
    SELECT *
    FROM daybook.list_statement_audit_events(daybook.expired_through(), _day);

    INSERT INTO daybook.expired_days (business_date) VALUES (_day);

    PERFORM daybook.insert_audit_event(
        'expire', _day, 'its statements, which numbered ' || coalesce(sum(statements), 0),
        'daybook', 'statements are kept for ' || _period
    )
    FROM daybook.list_expired_totals(_day, _day);

    -- A 'versions' event is retained as long as its versions are.
    DELETE FROM daybook.events WHERE business_date <= _day AND kind <> 'versions';

    DELETE FROM daybook.damage WHERE business_date <= _day;

    PERFORM daybook.record_cleanup(ARRAY[_day]);

    RETURN true;
END $$;

-- Returns the totals that were sealed for each expired day from _first to _last.
CREATE OR REPLACE FUNCTION daybook.list_expired_totals(_first date, _last date)
RETURNS TABLE (currency text, statements bigint, opening numeric, credits numeric, debits numeric, closing numeric)
LANGUAGE sql STABLE
AS $$
    SELECT total.*
    FROM daybook.sealed_days AS sealed,
         jsonb_to_recordset(totals) AS total (
             currency text, statements bigint, opening numeric, credits numeric, debits numeric, closing numeric
         )
    WHERE business_date BETWEEN _first AND _last
      AND business_date <= (SELECT daybook.expired_through())
      AND NOT EXISTS (
          SELECT
          FROM daybook.closings AS reopening
          WHERE number > sealed.closing AND coalesce(closed_through < business_date, true)
      )
$$;

REVOKE EXECUTE ON FUNCTION daybook.list_expiry_blockers, daybook.expire_day FROM PUBLIC;

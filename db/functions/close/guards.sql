-- The guards that make a closed day immutable.
--
-- Each write path to a day's statements checks the closing date at one point:
--
--   a batch                    inserts nothing, so its rows are duplicates or exceptions (run/insert.sql)
--   a plan                     restores a missing statement only from its saved copy (repair/restore.sql)
--   a manual correction        is rejected by daybook.assert_not_closed
--   any other SQL              is rejected by the triggers that call daybook.assert_affected_days_open
--
-- The last three hold the closing lock in shared mode from before they read the date until they commit, and a closing
-- acquires it exclusively for its final check. So each has either committed and is visible to that check, or reads the
-- new date. A batch does not need the lock, because a day cannot be closed while it has a running pass.

-- Returns the closing date: every day up to it is closed. It returns NULL if none is.
CREATE OR REPLACE FUNCTION daybook.closed_through()
RETURNS date
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT closed_through
    FROM daybook.closings
    ORDER BY number DESC
    LIMIT 1
$$;

CREATE OR REPLACE FUNCTION daybook.is_closed(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(_day <= daybook.closed_through(), false)
$$;

-- Prevents _day from being closed until this transaction has opened its pass. The caller holds the day's lock.
--
-- A day that is due and has never settled cannot be closed. So the nightly run acquires no lock here, and never waits
-- for a closing.
CREATE OR REPLACE FUNCTION daybook.lock_closing_if_closable(_day date)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.lock_closing(_shared => true)
    FROM daybook.settings
    WHERE _day < since OR EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'settled')
$$;

-- Returns the error message for a change that is rejected because _day is closed.
CREATE OR REPLACE FUNCTION daybook.format_closed_message(_day date)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN daybook.is_expired(_day) THEN daybook.format_expired_message(_day)
        ELSE format(
            '%s is closed, so its statements cannot be inserted, updated or deleted; to allow that, '
            'a controller must run "starter reopen %1$s --reason TEXT"',
            to_char(_day, 'YYYY-MM-DD')
        )
    END
$$;

-- Raises YB003 if _first_day, the earliest day that a change affects, is closed. Otherwise the day stays open until
-- this transaction ends. A NULL _first_day means that no day is affected.
CREATE OR REPLACE FUNCTION daybook.assert_not_closed(_first_day date)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF _first_day IS NULL THEN
        RETURN;
    END IF;

    PERFORM daybook.lock_closing(_shared => true);

    IF daybook.is_closed(_first_day) THEN
        RAISE '%', daybook.format_closed_message(_first_day) USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Trigger function that rejects an external INSERT, UPDATE, DELETE or TRUNCATE of a closed day's statements.
CREATE OR REPLACE FUNCTION daybook.assert_affected_days_open()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF current_setting('daybook.correcting', true) <> '' THEN -- Daybook's functions check the closing date themselves
        RETURN NULL;
    END IF;

    CASE TG_OP
    WHEN 'INSERT' THEN
        PERFORM daybook.assert_not_closed(NEW.business_date);
    WHEN 'UPDATE' THEN
        PERFORM daybook.assert_not_closed(min(business_date)) FROM old_rows;
        PERFORM daybook.assert_not_closed(min(business_date)) FROM new_rows;
    WHEN 'DELETE' THEN
        PERFORM daybook.assert_not_closed(min(business_date)) FROM old_rows;
    WHEN 'TRUNCATE' THEN
        PERFORM daybook.assert_not_closed(min(business_date)) FROM daybook.statements;
    END CASE;

    RETURN NULL;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.assert_affected_days_open FROM PUBLIC;

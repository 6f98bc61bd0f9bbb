-- Handles the breaks that the continuity check (continuity.sql) has found: counts them, assigns new ones to an alarm,
-- and lets an operator accept legitimate ones, such as that of a reopened account.

-- Returns the opening balance of the break b minus the previous closing balance.
CREATE OR REPLACE FUNCTION daybook.difference_of(b daybook.breaks)
RETURNS numeric
LANGUAGE sql IMMUTABLE
AS $$
    SELECT b.opening - coalesce(b.previous_closing, 0)
$$;

-- Returns the acceptance of the break b, or no row if it is open. A break with a different difference counts as new.
CREATE OR REPLACE FUNCTION daybook.acceptance_of(b daybook.breaks)
RETURNS SETOF daybook.acceptances
LANGUAGE sql STABLE
AS $$
    SELECT *
    FROM daybook.acceptances
    WHERE (business_date, id, account, currency, difference)
        = (b.business_date, b.id, b.account, b.currency, daybook.difference_of(b))
    ORDER BY accepted_at
    LIMIT 1
$$;

-- Returns the breaks that have not been accepted.
CREATE OR REPLACE FUNCTION daybook.open_breaks()
RETURNS SETOF daybook.breaks
LANGUAGE sql STABLE
AS $$
    SELECT *
    FROM daybook.breaks AS b
    WHERE NOT EXISTS (SELECT FROM daybook.acceptance_of(b))
$$;

-- Counts the open breaks of _day. Returns NULL if the check is disabled or the day has changed since its last check.
CREATE OR REPLACE FUNCTION daybook.count_breaks(_day date)
RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT (SELECT count(*) FROM daybook.open_breaks() WHERE business_date = _day)
    FROM daybook.settings
    WHERE continuity AND daybook.is_checked(_day)
$$;

-- Counts the open breaks of each day that has any, as of its last check, even if the day has changed since.
CREATE OR REPLACE FUNCTION daybook.days_with_breaks()
RETURNS TABLE (business_date date, breaks bigint)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT business_date, count(*)
    FROM daybook.open_breaks()
    WHERE (SELECT continuity FROM daybook.settings)
    GROUP BY business_date
$$;

-- Accepts the open breaks of _day with the IDs _ids, or all of them if _ids is NULL. Returns the number accepted.
CREATE OR REPLACE FUNCTION daybook.accept_breaks(_day date, _ids text[], _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    _unknown  text;
    _accepted bigint;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.assert_actor_and_reason(_actor, _reason);

    SELECT requested.id
    INTO _unknown
    FROM unnest(_ids) AS requested (id)
    WHERE NOT EXISTS (SELECT FROM daybook.breaks AS b WHERE (b.business_date, b.id) = (_day, requested.id))
    LIMIT 1;
    IF FOUND THEN
        RAISE '% has no continuity break with the ID %, so none was accepted; run "starter breaks list %" to see them',
            _day, to_json(left(_unknown, 200)), _day
            USING ERRCODE = 'YB003';
    END IF;

    INSERT INTO daybook.acceptances (
        business_date, id, account, currency, difference, accepted_by, accepted_login, accepted_reason
    )
    SELECT business_date, id, account, currency, daybook.difference_of(b), _actor, session_user, _reason
    FROM daybook.open_breaks() AS b
    WHERE business_date = _day AND (_ids IS NULL OR id = ANY (_ids));

    GET DIAGNOSTICS _accepted = ROW_COUNT;
    RETURN _accepted;
END $$;

-- Assigns the open breaks without an alarm to the workflow run _run_id, which raises the alarm. Returns that run's
-- break count per day, including breaks assigned by an earlier call, so a retry gets the same result.
--
-- A break is deferred while any day from the account's previous day through the break's day is unsettled or unchecked.
-- Such a day may supply the missing statement, and another check follows when it settles.
CREATE OR REPLACE FUNCTION daybook.take_breaks(_run_id text)
RETURNS TABLE (business_date date, breaks bigint)
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1min' -- may wait for a full check; blocks no run
SET jit = off
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_continuity(false), daybook.lock_continuity(true);

    -- This is the last step of the workers' check, so any recorded failure is obsolete.
    DELETE FROM daybook.continuity_failure;

    WITH new_break_dates AS (
        SELECT DISTINCT previous_date, business_date
        FROM daybook.open_breaks()
        WHERE alarmed_by IS NULL
    ),
    spanned AS MATERIALIZED (
        SELECT range_agg(daterange(coalesce(previous_date, business_date), business_date, '[]')) AS days
        FROM new_break_dates
    ),
    -- CASE restricts evaluation to the days that a new break spans.
    unfinished AS MATERIALIZED (
        SELECT coalesce(range_agg(daterange(known_day, known_day, '[]')), '{}') AS days
        FROM spanned, daybook.list_dates(upper(spanned.days)) AS known_day
        WHERE CASE
            WHEN known_day <@ spanned.days THEN NOT (daybook.is_checked(known_day) AND daybook.is_settled(known_day))
        END
    )
    UPDATE daybook.breaks AS b
    SET alarmed_by = _run_id
    FROM unfinished
    WHERE alarmed_by IS NULL
      AND NOT EXISTS (SELECT FROM daybook.acceptance_of(b))
      AND NOT daterange(coalesce(previous_date, business_date), business_date, '[]') && unfinished.days;

    SELECT business_date, count(*)
    FROM daybook.breaks
    WHERE alarmed_by = _run_id
    GROUP BY business_date;
$$;

REVOKE EXECUTE ON FUNCTION daybook.accept_breaks, daybook.take_breaks FROM PUBLIC;

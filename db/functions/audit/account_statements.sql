-- Lists one account's statements, for "starter export --account".
--
-- daybook.statements has no index by account, because it would slow every run. The stored balances of the continuity
-- check (continuity.sql) yield an account's IDs for a day in one index lookup. They are used for the days on which they
-- are complete; all other days are scanned in full.

-- Returns the days within _days on which every statement that Daybook recorded for the account half _half has a stored
-- balance.
--
-- Those days are unchanged since their last check and have no known damage. A day on which a trigger has detected a
-- manual change is excluded permanently, because no trigger records the reinsertion of a deleted statement.
CREATE OR REPLACE FUNCTION daybook.list_fully_linked_days(_half boolean, _days daterange)
RETURNS date[]
LANGUAGE sql STABLE
AS $$
    SELECT ARRAY(
        SELECT business_date
        FROM daybook.linked_days AS checked,
             daybook.change_counters(checked.business_date) AS counters
        WHERE half = _half
          AND business_date <@ _days
          AND (checked.recorded, checked.amendments) = (counters.recorded, counters.amendments)
        EXCEPT
        SELECT business_date FROM daybook.deletions
        EXCEPT
        SELECT business_date FROM daybook.day_totals WHERE had_deletions
        EXCEPT
        SELECT business_date FROM daybook.damage
    )
$$;

-- Returns the statements of _account from _first to _last, unordered. A NULL date is unbounded. The function is STABLE,
-- so all its queries use one snapshot.
CREATE OR REPLACE FUNCTION daybook.list_account_statements(_account text, _first date, _last date)
RETURNS SETOF daybook.statements
LANGUAGE plpgsql STABLE
SET jit = off
AS $$
DECLARE
    _expected    daterange := daterange(_first, _last, '[]');
    _linked_days date[] := '{}';
    _other_days  text;
BEGIN
    -- A login with SELECT on daybook.statements alone can also export.
    IF has_table_privilege('daybook.links', 'SELECT') THEN
        _linked_days := daybook.list_fully_linked_days(daybook.half_of(_account), _expected);

        -- Each OFFSET 0 forces an index lookup for each row.
        RETURN QUERY
        SELECT stored.*
        FROM unnest(_linked_days) AS linked_day,
             LATERAL (SELECT id FROM daybook.links WHERE (business_date, account) = (linked_day, _account) OFFSET 0)
                 AS link,
             LATERAL (SELECT * FROM daybook.statements WHERE id = link.id OFFSET 0) AS stored
        WHERE (stored.business_date, stored.account) = (linked_day, _account) AND stored.pool_seq IS NOT NULL;

        -- Another program may insert a statement into a day at any time. Such statements have a separate index.
        RETURN QUERY
        SELECT *
        FROM daybook.statements
        WHERE pool_seq IS NULL AND business_date = ANY (_linked_days) AND account = _account;
    END IF;

    -- One query reads the other days, with one condition per date range. A query per range would repeatedly scan the
    -- pages that the BRIN index has not summarized.
    SELECT string_agg(
               format(
                   'business_date BETWEEN %L AND %L',
                   coalesce(lower(days), '-infinity'), coalesce(upper(days) - 1, 'infinity')
               ),
               ' OR '
           )
    INTO _other_days
    FROM unnest(datemultirange(_expected) - (
        SELECT coalesce(range_agg(daterange(linked_day, linked_day, '[]')), '{}')
        FROM unnest(_linked_days) AS linked_day
    )) AS days;

    IF _other_days IS NOT NULL THEN
        RETURN QUERY EXECUTE format('SELECT * FROM daybook.statements WHERE account = $1 AND (%s)', _other_days)
        USING _account;
    END IF;
END $$;

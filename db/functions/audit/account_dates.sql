-- Finds the days on which an account has stored balances, for the continuity check (continuity.sql).
--
-- An index by account would serve that query, but every day's inserts would touch all its pages. daybook.links is
-- therefore indexed by date first, and a search probes the checked days in order, with one index lookup for each.
--
-- daybook.account_dates bounds those searches. It has one row per account and currency, whose dates are normally the
-- account's first day and its last two. They are only bounds: there is no balance before first_date, after last_date,
-- or between previous_date and last_date. For an account's latest day, the first lookup finds the preceding day,
-- however old it is. For an earlier day, a search skips only the days on which the account had no statement.
--
-- Each OFFSET 0 in this file forces an index lookup for each row of the caller.

-- Returns the stored balances of one account day, each with its ctid in the column "place".
CREATE OR REPLACE FUNCTION daybook.links_of(_account text, _currency text, _day date)
RETURNS TABLE (place tid, link daybook.links)
LANGUAGE sql STABLE
AS $$
    SELECT ctid, links
    FROM daybook.links
    WHERE (business_date, account, currency) = (_day, _account, _currency)
    OFFSET 0
$$;

-- Returns the last day before _day on which the account has a stored balance, or no row if there is none.
CREATE OR REPLACE FUNCTION daybook.account_day_before(_account text, _currency text, _day date)
RETURNS SETOF date
LANGUAGE sql STABLE
AS $$
    SELECT found.business_date
    FROM daybook.account_dates,
    LATERAL (
        SELECT business_date
        FROM daybook.linked_days AS checked
        WHERE half = daybook.half_of(_account)
          AND business_date >= first_date
          AND business_date <= CASE WHEN _day > last_date THEN last_date ELSE least(_day - 1, previous_date) END
          AND EXISTS (SELECT FROM daybook.links_of(_account, _currency, checked.business_date))
        ORDER BY business_date DESC
        LIMIT 1
    ) AS found
    WHERE (account, currency) = (_account, _currency)
    OFFSET 0
$$;

-- Returns the first day after _day on which the account has a stored balance, or no row if there is none.
CREATE OR REPLACE FUNCTION daybook.account_day_after(_account text, _currency text, _day date)
RETURNS SETOF date
LANGUAGE sql STABLE
AS $$
    SELECT found.business_date
    FROM daybook.account_dates,
    LATERAL (
        SELECT business_date
        FROM daybook.linked_days AS checked
        WHERE half = daybook.half_of(_account)
          AND business_date >= greatest(_day + 1, CASE WHEN _day >= previous_date THEN last_date END)
          AND business_date <= last_date
          AND EXISTS (SELECT FROM daybook.links_of(_account, _currency, checked.business_date))
        ORDER BY business_date
        LIMIT 1
    ) AS found
    WHERE (account, currency) = (_account, _currency)
    OFFSET 0
$$;

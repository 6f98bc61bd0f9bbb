-- The rule of the continuity check (continuity.sql): which of an account's statements are breaks.
--
-- An account can have several statements in one day, in no defined order. They are continuous if there is an order in
-- which the first opens at the closing of the account's previous day, and each other opens at the closing of its
-- predecessor.
--
-- To avoid trying every order, model each balance as a vertex and each statement as a directed edge from its opening to
-- its closing. The statements are continuous if an Eulerian path (one that uses every edge once) starts at the balance
-- carried in. Such a path exists unless:
--
--   - more statements open at some balance than close at it (the starting balance is allowed one more), or
--   - some statements form a cycle that is unreachable from the starting balance.
--
-- For example, with 100 carried in, 150 -> 120 and 100 -> 150 are continuous, and the day ends at 120. With 100 -> 150
-- and 140 -> 120, the second is a break, and the day may have ended at either 150 or 120.
--
-- Ties, as between two statements that open at the same balance, are broken by ID. The same statements therefore yield
-- the same breaks, regardless of the order in which they were sent or corrected.
--
-- These functions read the stored balances in daybook.links, where is_last marks those at whose closing the day may
-- have ended. An "account day" (daybook.account_day) is one account, in one currency, on one date.
--
-- Each OFFSET 0 in this file forces an index lookup for each row of the caller.

-- Returns the stored balances of the account's previous day at whose closing _day may open. There are several only if
-- that day's final balance is ambiguous. That day may have expired.
CREATE OR REPLACE FUNCTION daybook.carried_into(_account text, _currency text, _day date)
RETURNS SETOF daybook.links
LANGUAGE sql STABLE
AS $$
    SELECT carried.*
    FROM (SELECT (SELECT * FROM daybook.account_day_before(_account, _currency, _day)) OFFSET 0) AS previous (kept_day),
    LATERAL (
        SELECT *
        FROM daybook.links
        WHERE (business_date, account, currency) = (kept_day, _account, _currency) AND is_last
        UNION ALL
        SELECT *
        FROM daybook.list_expired_balances(_account, _currency)
        WHERE kept_day IS NULL AND EXISTS (SELECT FROM daybook.last_closings)
        OFFSET 0
    ) AS carried
$$;

-- Applies the rule to the account days _days. It returns a row for each balance that occurs in one of them:
--
--   broken      the number of breaks among the statements that open at this balance
--   mismarked   the ctids of the stored balances that close at this balance and have an incorrect is_last
CREATE OR REPLACE FUNCTION daybook.apply_continuity_rule(_days daybook.account_day[])
RETURNS TABLE (account text, currency text, business_date date, balance numeric, broken bigint, mismarked tid[])
LANGUAGE sql STABLE
AS $$
    WITH RECURSIVE
    -- One row per opening, closing and carried-in balance. day_number identifies the account day.
    mentions AS (
        SELECT given.*, mention.*
        FROM unnest(_days) WITH ORDINALITY AS given (account, currency, business_date, day_number),
        LATERAL (
            SELECT side, balance, (link).id, (link).is_last, place
            FROM daybook.links_of(given.account, given.currency, given.business_date),
            LATERAL (VALUES ('opens', (link).opening), ('closes', (link).closing)) AS both_ends (side, balance)
            UNION ALL
            SELECT 'carried', closing, NULL, NULL, NULL
            FROM daybook.carried_into(given.account, given.currency, given.business_date)
        ) AS mention
    ),
    -- The vertices of the graph, each with the number of statements that open and close at it.
    balances AS (
        SELECT day_number, account, currency, business_date, balance,
               min(id) AS first_id,
               bool_or(side = 'carried') AS carried,
               count(*) FILTER (WHERE side = 'opens') AS opens,
               count(*) FILTER (WHERE side = 'closes') AS closes,
               array_agg(place) FILTER (WHERE side = 'closes' AND is_last) AS marked_last,
               array_agg(place) FILTER (WHERE side = 'closes' AND NOT is_last) AS not_marked_last
        FROM mentions
        GROUP BY day_number, balance, account, currency, business_date
    ),
    -- Each day starts at exactly one balance, which is one that was carried in if there is any. It may end at several.
    classified AS MATERIALIZED (
        SELECT *,
               row_number() OVER (
                   PARTITION BY day_number
                   ORDER BY carried DESC, opens > closes DESC, opens > 0 DESC, first_id, balance
               ) = 1 AS is_start,
               CASE
                   WHEN bool_or(closes > opens) OVER same_day THEN closes > opens
                   -- Otherwise the statements form cycles, and a cycle ends at its starting balance.
                   WHEN bool_or(carried AND closes > 0) OVER same_day THEN carried
                   ELSE true
               END AS is_end
        FROM balances
        WINDOW same_day AS (PARTITION BY day_number)
    ),
    -- Traverse the graph from the start, and from each balance that already has a break. Any unreached balance is in a
    -- disconnected cycle.
    reached AS (
        SELECT day_number, account, currency, business_date, balance
        FROM classified
        WHERE is_start OR opens > closes
        UNION
        SELECT day_number, account, currency, business_date, onward.closing
        FROM reached,
        LATERAL (
            SELECT closing
            FROM daybook.links
            WHERE (account, currency, business_date, opening)
                = (reached.account, reached.currency, reached.business_date, reached.balance)
            OFFSET 0
        ) AS onward
    )
    SELECT classified.account, classified.currency, classified.business_date, balance,
           CASE
               WHEN reached.day_number IS NULL THEN opens
               ELSE greatest(opens - closes - is_start::integer, 0)
           END AS broken,
           CASE WHEN is_end THEN not_marked_last ELSE marked_last END AS mismarked
    FROM classified
    -- A LEFT JOIN would give the same rows, but PostgreSQL never runs a FULL JOIN as a nested loop.
    FULL JOIN reached USING (day_number, balance)
$$;

-- Updates the breaks and the is_last flags of the account days _days. Returns the account days whose flags changed,
-- because each account's next day must then be rechecked.
CREATE OR REPLACE FUNCTION daybook.update_breaks(_days daybook.account_day[])
RETURNS daybook.account_day[]
LANGUAGE plpgsql
AS $$
DECLARE
    _broken_ids   text[];
    _mismarked    tid[];
    _changed_days daybook.account_day[];
BEGIN
    WITH verdicts AS MATERIALIZED (
        SELECT * FROM daybook.apply_continuity_rule(_days)
    ),
    current_breaks AS (
        INSERT INTO daybook.breaks AS existing (
            business_date, id, account, currency, opening,
            previous_id, previous_date, previous_closing
        )
        SELECT verdict.business_date, breaking.id, verdict.account, verdict.currency, breaking.opening,
               previous.id, previous.business_date, previous.closing
        FROM verdicts AS verdict
        -- Of the statements that open at the same balance, the breaks are those with the highest IDs.
        CROSS JOIN LATERAL (
            SELECT id, opening
            FROM daybook.links
            WHERE (account, currency, business_date, opening)
                = (verdict.account, verdict.currency, verdict.business_date, verdict.balance)
            ORDER BY id DESC
            LIMIT verdict.broken
        ) AS breaking
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.carried_into(verdict.account, verdict.currency, verdict.business_date)
            ORDER BY id DESC, pool_seq DESC
            LIMIT 1
        ) AS previous ON true
        WHERE verdict.broken > 0
        ON CONFLICT (business_date, id) DO UPDATE
        SET account = excluded.account,
            currency = excluded.currency,
            opening = excluded.opening,
            previous_id = excluded.previous_id,
            previous_date = excluded.previous_date,
            previous_closing = excluded.previous_closing,
            -- A break with a different difference counts as new, and raises a new alarm.
            alarmed_by = CASE
                WHEN existing.opening - coalesce(existing.previous_closing, 0)
                   = excluded.opening - coalesce(excluded.previous_closing, 0)
                THEN existing.alarmed_by
            END
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM current_breaks), ARRAY(SELECT unnest(mismarked) FROM verdicts)
    INTO _broken_ids, _mismarked;

    -- Any other break of these account days has been resolved.
    DELETE FROM daybook.breaks
    USING unnest(_days) AS given
    WHERE (breaks.account, breaks.currency, breaks.business_date) = (given.account, given.currency, given.business_date)
      AND breaks.id NOT IN (SELECT unnest(_broken_ids));

    WITH flipped AS (
        UPDATE daybook.links
        SET is_last = NOT is_last
        WHERE ctid = ANY (_mismarked)
        RETURNING account, currency, business_date
    )
    SELECT ARRAY(
        SELECT ROW(account, currency, business_date)::daybook.account_day
        FROM flipped
        GROUP BY account, currency, business_date
    )
    INTO _changed_days;

    RETURN _changed_days;
END $$;

-- Returns, for each of the account days _days, the next day on which that account has a stored balance, if it has one.
CREATE OR REPLACE FUNCTION daybook.days_after(_days daybook.account_day[])
RETURNS daybook.account_day[]
LANGUAGE sql STABLE
AS $$
    SELECT ARRAY(
        SELECT ROW(given.account, given.currency, next_day)::daybook.account_day
        FROM unnest(_days) AS given,
             daybook.account_day_after(given.account, given.currency, given.business_date) AS next_day
    )
$$;

-- Updates the breaks of the account days _days, whose stored balances have changed, and of each account's next day.
-- Propagates to later days while a day's final balance changes.
CREATE OR REPLACE FUNCTION daybook.update_breaks_onward(_days daybook.account_day[])
RETURNS void
LANGUAGE plpgsql
-- Every read of daybook.links should be a plain index lookup, planned once for all iterations.
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_mergejoin = off
SET plan_cache_mode = force_generic_plan
AS $$
BEGIN
    -- The result is ignored: these days' balances have changed, so their next days are always checked.
    PERFORM daybook.update_breaks(_days);

    LOOP
        _days := daybook.days_after(_days);
        EXIT WHEN cardinality(_days) = 0;

        _days := daybook.update_breaks(_days);
    END LOOP;
END $$;

-- The continuity check: each statement's opening balance must equal the closing balance of the account's previous
-- statement. A mismatch is a continuity break, caused for example by a statement that was never sent.
--
-- The check runs after a day has settled. It needs statements by account, and such an index on daybook.statements would
-- slow every run. It therefore copies each statement's opening and closing into daybook.links, as its stored balance.
-- daybook.linked_days records the state of each day at its last copy.
--
-- The accounts are partitioned into two halves, which are checked in parallel. This file maintains the stored balances.
-- account_dates.sql searches them for an account's days, continuity_rule.sql detects breaks, and breaks.sql reports and
-- accepts them.

-- Returns two counters, at least one of which changes whenever the statements of _day do. The first counts recorded
-- statements; the second changes with restores and corrections.
CREATE OR REPLACE FUNCTION daybook.change_counters(_day date)
RETURNS TABLE (recorded bigint, amendments bigint)
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(sum(recorded), 0),
           coalesce(sum(restored), 0)
           + coalesce((SELECT revision_offset FROM daybook.day_totals WHERE business_date = _day), 0)
    FROM daybook.receipts
    WHERE business_date = _day
$$;

-- Reports whether both halves of the accounts have been checked since the day last changed. An expired day needs no
-- check.
CREATE OR REPLACE FUNCTION daybook.is_checked(_day date)
RETURNS boolean
LANGUAGE plpgsql STABLE
-- Called once per day of a list. PL/pgSQL caches the plan, whereas a SQL function would plan each call.
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    _halves_checked bigint;
BEGIN
    SELECT count(*)
    INTO _halves_checked
    FROM daybook.linked_days
    JOIN daybook.change_counters(_day) USING (recorded, amendments)
    WHERE business_date = _day;

    RETURN _halves_checked = 2 OR daybook.is_expired(_day);
END $$;

-- Returns the days up to _through that have changed since their last check, oldest first. Excludes a day whose latest
-- pass has not settled, because a partly recorded day would show false breaks.
CREATE OR REPLACE FUNCTION daybook.unchecked_days(_through date)
RETURNS date[]
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT ARRAY(
        WITH latest_passes AS (
            SELECT DISTINCT ON (business_date) business_date, state
            FROM daybook.passes
            WHERE business_date <= _through
            ORDER BY business_date, pass_number DESC
        )
        SELECT business_date
        FROM latest_passes
        WHERE state = 'settled' AND NOT daybook.is_checked(business_date)
        ORDER BY business_date
    )
$$;

-- Returns which of the two halves an account belongs to.
CREATE OR REPLACE FUNCTION daybook.half_of(_account text)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT hashtext(_account COLLATE "C") < 0
$$;

-- Compares one half of a day's statements with its stored balances, and returns the differences. A row whose "place" is
-- NULL is a stored balance to insert. Any other is one to delete, and "place" is its ctid in daybook.links.
--
-- If _seqs is NULL, compares the whole half. Otherwise compares only the statements of those pool rows, and returns
-- only insertions.
CREATE OR REPLACE FUNCTION daybook.balance_changes(_day date, _half boolean, _seqs int8multirange)
RETURNS TABLE (place tid, account text, currency text, opening numeric, closing numeric, id text)
LANGUAGE sql STABLE
AS $$
    -- The whole half, if _seqs is NULL.
    SELECT balance.ctid, account, currency, opening, closing, id
    FROM (
        SELECT account COLLATE "C", currency COLLATE "C", opening, closing, id, true AS has_statement
        FROM daybook.statements
        WHERE business_date = _day
          AND daybook.half_of(account) = _half
          -- Another program may have written an account that is too long for the index on daybook.links.
          AND octet_length(account) + octet_length(currency) < 2000
    ) AS stored
    FULL JOIN (
        SELECT ctid, account, currency, opening, closing, id
        FROM daybook.links
        WHERE business_date = _day AND daybook.half_of(account) = _half
    ) AS balance USING (id, account, currency, opening, closing)
    WHERE _seqs IS NULL AND (balance.ctid IS NULL OR has_statement IS NULL)

    UNION ALL
    -- Only the statements of _seqs. Each OFFSET 0 forces an index lookup for each row.
    SELECT NULL, stored.account, stored.currency, stored.opening, stored.closing, stored.id
    FROM daybook.list_pool_rows(_day, _seqs) AS pool_row,
    LATERAL (SELECT * FROM daybook.statements WHERE id = pool_row.id OFFSET 0) AS stored
    WHERE (stored.business_date, stored.pool_seq) = (_day, pool_row.seq)
      AND daybook.half_of(stored.account) = _half
      AND NOT EXISTS (
          SELECT FROM daybook.links
          WHERE (account, currency, business_date, opening, id)
              = (stored.account, stored.currency, _day, stored.opening, stored.id)
          OFFSET 0
      )
$$;

-- Updates the stored balances and the breaks of one half of _day. Examines only the statements recorded since the last
-- check, unless _whole is true or an incremental check is insufficient.
CREATE OR REPLACE FUNCTION daybook.check_continuity(_day date, _half boolean, _whole boolean)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1min' -- may wait for a full check of the same half; blocks no run
SET jit = off
SET enable_seqscan = off
SET work_mem = '128MB'
AS $$
DECLARE
    _current      daybook.linked_days;
    _new_seqs     int8multirange;
    _account_days daybook.account_day[];
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_continuity(_half);

    IF daybook.is_expired(_day) THEN
        RETURN;
    END IF;

    -- Read the day's counters before its statements, so that a concurrent commit leaves the day marked as unchecked.
    SELECT _day, _half, recorded,
           (SELECT coalesce(range_agg(recorded_seqs), '{}') FROM daybook.receipts WHERE business_date = _day),
           amendments
    INTO _current
    FROM daybook.change_counters(_day);

    -- Find the rows recorded since the last check. _new_seqs stays NULL, meaning the whole half, if the day has never
    -- been checked, has been restored or corrected since, or no longer has all those rows in the pool.
    SELECT new_seqs
    INTO _new_seqs
    FROM daybook.linked_days AS last_check,
         LATERAL (SELECT _current.recorded_seqs - last_check.recorded_seqs) AS since (new_seqs)
    WHERE (last_check.business_date, last_check.half) = (_day, _half)
      AND last_check.amendments = _current.amendments
      AND NOT _whole
      AND (SELECT count(*) FROM daybook.list_pool_rows(_day, new_seqs)) = daybook.count_seqs(new_seqs);

    -- This must precede the continuity rule, which searches only the days in daybook.linked_days.
    DELETE FROM daybook.linked_days WHERE (business_date, half) = (_day, _half);
    INSERT INTO daybook.linked_days SELECT (_current).*;

    -- Update the stored balances, and apply the full rule to the accounts that need it, in chunks of about 5,000.
    --
    -- Nearly every account takes the fast path (simply_follows) and skips the rule: its only change is one new
    -- statement, which either is its first or opens at the closing of its latest stored balance, from an earlier day.
    FOR _account_days IN
        WITH by_account AS (
            SELECT *,
                   row_number() OVER same_account = 1 AS is_first_change,
                   count(*) OVER same_account = 1 AS is_only_change
            FROM daybook.balance_changes(_day, _half, _new_seqs)
            WINDOW same_account AS (PARTITION BY account COLLATE "C", currency COLLATE "C")
        ),
        changes AS MATERIALIZED (
            SELECT change.*,
                   known.ctid AS dates_place,
                   place IS NULL AND is_only_change AND (
                       (known.ctid IS NULL AND (
                           NOT EXISTS (SELECT FROM daybook.last_closings) -- skips all lookups until a day has expired
                           OR NOT EXISTS (SELECT FROM daybook.list_expired_balances(change.account, change.currency))
                       ))
                       OR (known.last_date < _day AND (
                           SELECT true
                           FROM daybook.links AS latest
                           WHERE (latest.business_date, latest.account, latest.currency, latest.closing)
                               = (known.last_date, change.account, change.currency, change.opening)
                             AND latest.is_last
                           LIMIT 1
                       ) IS TRUE)
                   ) AS simply_follows
            FROM by_account AS change
            LEFT JOIN LATERAL (
                SELECT ctid, last_date
                FROM daybook.account_dates
                WHERE (account, currency) = (change.account, change.currency)
                OFFSET 0 -- forces an index lookup for each row
            ) AS known ON true
        ),
        delete_outdated AS (
            DELETE FROM daybook.links
            WHERE ctid = ANY (ARRAY(SELECT place FROM changes WHERE place IS NOT NULL))
        ),
        insert_new AS (
            INSERT INTO daybook.links (account, currency, business_date, opening, closing, id)
            SELECT account, currency, _day, opening, closing, id
            FROM changes
            WHERE place IS NULL
        ),
        add_accounts AS (
            INSERT INTO daybook.account_dates (account, currency, first_date, previous_date, last_date)
            SELECT account, currency, _day, _day, _day
            FROM changes
            WHERE dates_place IS NULL AND is_first_change
        ),
        widen_dates AS (
            UPDATE daybook.account_dates
            SET first_date = least(first_date, _day),
                previous_date = CASE WHEN _day > last_date THEN last_date ELSE greatest(previous_date, _day) END,
                last_date = greatest(last_date, _day)
            WHERE ctid = ANY (ARRAY(SELECT dates_place FROM changes WHERE dates_place IS NOT NULL))
              AND _day <> last_date
              AND _day NOT BETWEEN first_date AND previous_date
        ),
        other_accounts AS (
            SELECT account, currency FROM changes WHERE NOT simply_follows
            UNION
            -- A full check also reselects which statement is the break, because format 2 selected differently.
            SELECT account, currency
            FROM daybook.breaks
            WHERE _whole AND business_date = _day AND daybook.half_of(account) = _half
        ),
        numbered AS (
            SELECT account, currency, row_number() OVER () / 5000 AS chunk
            FROM other_accounts
        )
        SELECT array_agg(ROW(account, currency, _day)::daybook.account_day)
        FROM numbered
        GROUP BY chunk
    LOOP
        PERFORM daybook.update_breaks_onward(_account_days);
    END LOOP;
END $$;

-- Records _error as the cause of a repeatedly failing check. daybook.take_breaks deletes the record.
CREATE OR REPLACE FUNCTION daybook.note_continuity_error(_error text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1s' -- best-effort write
AS $$
    SELECT daybook.assert_schema_version();

    INSERT INTO daybook.continuity_failure (last_error)
    VALUES (_error)
    ON CONFLICT (only_row) DO UPDATE
    SET last_error = excluded.last_error
$$;

-- Returns one row if the check has stalled, otherwise none. It has stalled if it fails repeatedly, or if a day has been
-- pending for 30 minutes, as when no worker is available to run it.
--
--   last_day     the latest unchecked day or, if there is none, the last day that has ended
--   last_error   the error of the failing check, or NULL
CREATE OR REPLACE FUNCTION daybook.continuity_stall()
RETURNS TABLE (last_day date, last_error text)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH unchecked AS (
        SELECT max(unchecked_day) AS last_day,
               min(greatest(
                   (SELECT max(ended_at) FROM daybook.passes WHERE business_date = unchecked_day),
                   (SELECT max(happened_at) FROM daybook.events WHERE business_date = unchecked_day),
                   (SELECT max(repaired_at) FROM daybook.repairs WHERE business_date = unchecked_day)
               )) AS waiting_since
        FROM unnest(daybook.unchecked_days('infinity')) AS unchecked_day
    )
    SELECT coalesce(unchecked.last_day, daybook.get_last_ended_day(now())), failure.last_error
    FROM unchecked
    LEFT JOIN daybook.continuity_failure AS failure ON true
    WHERE (SELECT continuity FROM daybook.settings)
      AND (failure.last_error IS NOT NULL OR waiting_since < now() - interval '30 minutes')
$$;

REVOKE EXECUTE ON FUNCTION daybook.check_continuity, daybook.note_continuity_error FROM PUBLIC;

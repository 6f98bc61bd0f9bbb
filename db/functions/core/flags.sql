-- Runtime flags: evaluating a flag's rule, changing it, and the guard that turns a flag off when it causes too many
-- exceptions. Every change is a row of daybook.flag_changes, and a flag's latest change is its rule.

-- Reports whether a flag is on for an account. It must return the same result as flags.Rule in Go. amount is credits
-- plus debits.
--
-- With as_of, it uses the rule that was in effect at that time. Repeated calls, or calls from two regions, then return
-- the same result even if the flag changes between them.
CREATE OR REPLACE FUNCTION daybook.flag_on(
    name text,                           -- $1
    account text,                        -- $2
    region text DEFAULT NULL,            -- $3
    amount numeric DEFAULT NULL,         -- $4
    as_of timestamptz DEFAULT 'infinity' -- $5
)
RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce((
        -- The first four bytes of the hash put each account into one of 10,000 buckets.
        SELECT ('x' || encode(substr(account_hash, 1, 4), 'hex'))::bit(32)::bigint % 10000 < f.percent * 100
               AND (f.regions IS NULL OR $3 = ANY (f.regions))
               AND (f.max_amount IS NULL OR $4 <= f.max_amount)
        FROM daybook.flag_changes AS f,
             (SELECT sha256(convert_to($1 || ':' || coalesce($2, ''), 'UTF8'))) AS hashed (account_hash)
        WHERE f.name = $1 AND f.changed_at <= $5
        ORDER BY f.version DESC
        LIMIT 1
    ), false)
$$;

-- Returns the flags with which the statements of _day were processed: the rules that were in effect at as_of, except
-- that flags_on and flags_off were forced. They are those of the day's latest applied restatement or else of the pass
-- that recorded most of its rows. A day without statements has the rules of its cutoff.
CREATE OR REPLACE FUNCTION daybook.get_day_flags(_day date)
RETURNS TABLE (as_of timestamptz, flags_on text[], flags_off text[])
LANGUAGE sql STABLE
AS $$
    WITH candidates (priority, rank, as_of, flags_on, flags_off) AS (
        SELECT 1, number, previewed_at, flags_on, flags_off
        FROM daybook.restatements
        WHERE NOT is_reconciliation AND _day BETWEEN first_date AND last_date AND EXISTS (
            SELECT FROM daybook.restatement_batches WHERE (restatement, business_date) = (number, _day) AND applied > 0
        )

        UNION ALL
        SELECT 2, sum(recorded), min(written_at), '{}', '{}'
        FROM daybook.receipts
        WHERE business_date = _day AND kind = 'batch' AND recorded > 0
        GROUP BY pass_number

        UNION ALL
        SELECT 3, 0, daybook.day_end(_day), '{}', '{}'
    )
    SELECT as_of, flags_on, flags_off
    FROM candidates
    ORDER BY priority, rank DESC, as_of
    LIMIT 1
$$;

-- Acquires the advisory lock that serializes flag changes, so that the guard never overrides a rule that it has not
-- evaluated.
CREATE OR REPLACE FUNCTION daybook.lock_flags()
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.lock_day('0001-01-01');

    -- The change with the highest version is the rule, so a new change must get the highest version even if the
    -- sequence is behind, as it is after logical replication.
    SELECT setval('daybook.flag_changes_version_seq', max_version)
    FROM daybook.flag_changes_version_seq,
         (SELECT max(version) FROM daybook.flag_changes) AS changes (max_version)
    WHERE last_value + is_called::integer <= max_version;
$$;

-- Stores a new rule for the flag _name. A NULL _percent retires the flag.
CREATE OR REPLACE FUNCTION daybook.change_flag(
    _name text,
    _percent numeric,
    _regions text[],
    _max_amount numeric,
    _guard numeric,
    _guard_sample integer,
    _actor text,
    _reason text
)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_flags();

    INSERT INTO daybook.flag_changes (name, percent, regions, max_amount, guard, guard_sample, changed_by, reason)
    VALUES (_name, _percent, _regions, _max_amount, _guard, _guard_sample, _actor, _reason);
$$;

REVOKE EXECUTE ON FUNCTION daybook.change_flag FROM PUBLIC;

-- Records how many of the rows _seqs each flag was on and off for, and how many of those are in _exceptions. The arrays
-- have one element for each flag: the version of its rule (_versions), and the rows it was on (_on) and off (_off) for.
CREATE OR REPLACE FUNCTION daybook.record_flag_counts(
    _day date,
    _seqs int8multirange,
    _exceptions int8multirange,
    _versions bigint[],
    _on int8multirange[],
    _off int8multirange[]
)
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.flag_counts (version, business_date, is_on, statements, exceptions)
    SELECT version, _day, is_on, daybook.count_seqs(seqs), daybook.count_seqs(seqs * _exceptions)
    FROM unnest(_versions, _on, _off) AS flag (version, seqs_on, seqs_off),
         LATERAL (VALUES (true, seqs_on * _seqs), (false, seqs_off * _seqs)) AS flag_state (is_on, seqs)
    WHERE NOT isempty(seqs)
$$;

-- Sets to 0% every flag whose exception rate exceeds its guard's limit. It returns all the flags that it has disabled
-- during this pass, not only in this call, so that a retry after a lost response still raises the alarm.
--
-- A rule is evaluated on _day alone, so that a long history without exceptions cannot mask one day's high rate. It is
-- also evaluated on all its days combined, because small days would otherwise never reach guard_sample.
CREATE OR REPLACE FUNCTION daybook.enforce_flag_guards(_day date, _pass_number integer)
RETURNS text[]
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_flags();

    INSERT INTO daybook.flag_changes (
        name, percent, regions, max_amount, guard, guard_sample, changed_by, reason, tripped_date, tripped_pass_number
    )
    SELECT f.name, 0, f.regions, f.max_amount, f.guard, f.guard_sample, 'guard',
           format('the exception rate was %s in %s, above the limit of %s%%',
                  over_limit.exceptions, over_limit.statements, trim_scale(f.guard)),
           _day, _pass_number
    FROM daybook.flags AS f,
         LATERAL (
             SELECT sum(statements) AS statements, sum(exceptions) AS exceptions
             FROM daybook.flag_counts
             WHERE version = f.version AND is_on
             GROUP BY ROLLUP (business_date) -- a row for each day, and a row with a NULL date for all days
             HAVING coalesce(business_date, _day) = _day
                AND sum(statements) >= f.guard_sample
                AND sum(exceptions) * 100 > f.guard * sum(statements)
             LIMIT 1
         ) AS over_limit
    WHERE f.guard IS NOT NULL AND f.percent > 0;

    SELECT ARRAY(
        SELECT name
        FROM daybook.flag_changes
        WHERE tripped_date = _day AND tripped_pass_number = _pass_number
        ORDER BY version
    );
$$;

REVOKE EXECUTE ON FUNCTION daybook.enforce_flag_guards FROM PUBLIC;

-- Expectations: how many statements a day should have, and how many have arrived.
--
-- Daybook can only record what it receives, so a truncated feed would be indistinguishable from a small day.
-- A feeder or an operator may therefore declare the day's size with daybook.expect. daybook.get_day compares that
-- number with the statements that have arrived, and reports the difference as the day's shortfall.
--
-- "Arrived" counts distinct IDs, not pool rows: a statement that was sent twice, or resent with a correction, does not
-- offset a missing one. Quarantined rows are not counted.

-- Declares how many statements a day should have.
--
-- The declaration with the highest version is in effect. So the new one gets a version above the day's others even if
-- the sequence is behind, as it is after logical replication.
CREATE OR REPLACE FUNCTION daybook.expect(
    business_date date,
    statements bigint,
    why text DEFAULT '',
    who text DEFAULT session_user
)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO daybook.expectations (business_date, statements, reason, declared_by, version)
    OVERRIDING SYSTEM VALUE
    SELECT expect.business_date, expect.statements, expect.why, expect.who,
           greatest(nextval('daybook.expectations_version_seq'), max(earlier.version) + 1)
    FROM daybook.expectations AS earlier
    WHERE earlier.business_date = expect.business_date
$$;

-- Counts the distinct IDs among the day's handled rows, by reading the day's statements. It adds the IDs that were
-- sent for this day and have no statement in it now.
CREATE OR REPLACE FUNCTION daybook.count_arrived_from_statements(_day date)
RETURNS bigint
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH additional_ids AS (
        SELECT id
        FROM daybook.exceptions
        WHERE business_date = _day AND NOT seq <@ (SELECT daybook.get_quarantined_seqs(_day))
        UNION ALL
        -- Statements that a correction has moved from this day to another.
        SELECT id
        FROM daybook.versions
        WHERE is_correction AND previous_date = _day AND previous_date <> business_date
        UNION ALL
        SELECT id
        FROM daybook.versions
        WHERE voided IS NOT NULL AND business_date = _day
    )
    SELECT (SELECT count(*) FROM daybook.statements WHERE business_date = _day) + count(DISTINCT id)
    FROM additional_ids
    WHERE (SELECT s.business_date FROM daybook.statements AS s WHERE s.id = additional_ids.id) IS DISTINCT FROM _day
$$;

-- Computes the same count as daybook.count_arrived_from_statements from the receipts, without reading the statements.
-- It is correct only if none has been deleted, since a deletion lets one ID be recorded, and counted, twice.
CREATE OR REPLACE FUNCTION daybook.count_arrived_from_receipts(_day date)
RETURNS bigint
LANGUAGE sql STABLE
SET enable_seqscan = off
SET jit = off
AS $$
    WITH exception_ids AS (
        SELECT id
        FROM daybook.exceptions
        WHERE business_date = _day AND NOT seq <@ (SELECT daybook.get_quarantined_seqs(_day))
        GROUP BY id
        HAVING NOT bool_or(lost)
    )
    SELECT
        -- The statements that Daybook has recorded,
        (SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date = _day)
        -- those that another program has written,
        + (SELECT count(*) FROM daybook.statements WHERE business_date = _day AND pool_seq IS NULL)
        -- and the exceptions' IDs that are in neither of those two counts.
        + count(*)
    FROM exception_ids
    WHERE NOT coalesce(
        -- An ID with versions is already counted if a receipt of this day lists one of them as recorded. That is true
        -- of version 1, and of any other that was not created by an operator or an erasure.
        (SELECT bool_or(v.business_date = _day AND v.pool_seq IS NOT NULL AND (v.version = 1 OR v.made_by IS NULL))
         FROM daybook.versions AS v
         WHERE v.id = exception_ids.id AND NOT is_erasure),
        -- Any other ID is counted already if its statement is in this day.
        (SELECT s.business_date = _day FROM daybook.statements AS s WHERE s.id = exception_ids.id),
        false
    )
$$;

-- Counts the distinct IDs that have arrived for _day. It uses the receipts, which is faster, unless it had deletions.
CREATE OR REPLACE FUNCTION daybook.count_arrived_ids(_day date)
RETURNS bigint
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN (SELECT had_deletions FROM daybook.day_totals WHERE business_date = _day)
            THEN daybook.count_arrived_from_statements(_day)
        ELSE daybook.count_arrived_from_receipts(_day)
    END
$$;

-- Caches the count of arrived IDs in day_totals.arrived. daybook.settle_pass calls this.
--
-- Without deletions the count never decreases, so the cached value is a lower bound. While it meets the expectation,
-- daybook.get_day does not need to scan the day's exceptions.
CREATE OR REPLACE FUNCTION daybook.record_arrived_count(_day date)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.day_totals
    SET arrived = daybook.count_arrived_from_receipts(_day)
    WHERE business_date = _day AND NOT had_deletions
$$;

-- Reports whether the declared size of _day exceeds the cached lower bound on its arrived IDs.
-- It returns NULL if no size has been declared.
CREATE OR REPLACE FUNCTION daybook.is_below_expected_count(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT (SELECT statements FROM daybook.expectations WHERE business_date = _day ORDER BY version DESC LIMIT 1)
           > greatest(
               (SELECT sum(recorded) FROM daybook.receipts WHERE business_date = _day),
               (SELECT arrived FROM daybook.day_totals WHERE business_date = _day)
           )
$$;

REVOKE EXECUTE ON FUNCTION daybook.expect FROM PUBLIC;

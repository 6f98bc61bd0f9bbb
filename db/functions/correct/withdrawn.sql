-- Withdrawn conflicts: conflicts that their sender has since superseded.
--
-- Suppose that a statement is sent as 100, then as 999, and then as 100 again. The 999 is an open conflict and the
-- second 100 a duplicate. Replacing the statement with the 999 would store an obsolete amount, and no later resend
-- would reveal the error. A bulk replacement of a day's conflicts therefore excludes these. An operator can still apply
-- one by specifying its row.
--
-- There are two senders: the source, and everything else (files and feeders). Neither withdraws the other's rows.

-- Returns the day's open conflicts. last_sent is the seq of the latest pool row that raised or repeated each.
CREATE OR REPLACE FUNCTION daybook.list_open_conflicts(_day date)
RETURNS TABLE (seq bigint, id text, last_sent bigint, incoming jsonb)
LANGUAGE sql STABLE
AS $$
    SELECT seq, id, coalesce(last_repeat, seq), incoming
    FROM daybook.exceptions
    WHERE business_date = _day AND kind = 'conflict' AND resolution IS NULL AND NOT lost
$$;

-- Returns each open conflict whose sender has afterwards sent the stored statement again, together with that duplicate.
-- "Afterwards" means in a later file or listing or, from a feeder, in a later row.
CREATE OR REPLACE FUNCTION daybook.list_reverted_conflicts(_day date)
RETURNS TABLE (conflict bigint, duplicate bigint)
LANGUAGE sql STABLE
SET enable_nestloop = off
SET enable_hashjoin = on -- daybook.resolve_exceptions disables it
SET jit = off
AS $$
    WITH conflicts AS MATERIALIZED (
        SELECT seq, id, last_sent, last_sent <@ (SELECT daybook.get_listed_seqs(_day)) AS from_source
        FROM daybook.list_open_conflicts(_day)
    ),
    -- One row for each file or listing, and one for all the feeders' rows.
    deliveries (seqs, first_seq, from_source) AS (
        SELECT seqs, lower(seqs), is_from_source
        FROM daybook.origins
        WHERE business_date = _day
        UNION ALL
        SELECT daybook.complement_seqs(coalesce(range_agg(seqs), '{}')), NULL, false
        FROM daybook.origins
        WHERE business_date = _day
    ),
    -- This is NULL if there is no conflict, and no pool row is then read.
    later_duplicates (seqs) AS MATERIALIZED (
        SELECT range_agg(duplicate_seqs) * (
            SELECT int8multirange(int8range(min(last_sent), NULL)) FROM conflicts HAVING count(*) > 0
        )
        FROM daybook.receipts
        WHERE business_date = _day
    ),
    duplicates AS MATERIALIZED (
        SELECT seq, id, from_source, coalesce(first_seq, seq) AS first_seq
        FROM deliveries, later_duplicates, daybook.list_pool_rows(_day, deliveries.seqs * later_duplicates.seqs)
    )
    SELECT conflicts.seq, duplicates.seq
    FROM conflicts
    JOIN duplicates USING (id, from_source)
    WHERE duplicates.first_seq > conflicts.last_sent
$$;

-- Returns the open conflicts that are absent from the source's latest listing of _day.
CREATE OR REPLACE FUNCTION daybook.list_delisted_conflicts(_day date)
RETURNS SETOF bigint
LANGUAGE sql STABLE
AS $$
    SELECT seq
    FROM daybook.list_open_conflicts(_day)
    WHERE last_sent <@ (
        SELECT withdrawn + '{}' -- the addition detoasts the value once, instead of once per conflict in <@
        FROM daybook.listings
        WHERE business_date = _day AND listed_at IS NOT NULL
        ORDER BY pass_number DESC
        LIMIT 1
    )
$$;

-- Returns the open conflicts that only repeat a listed row whose statement an operator has since replaced. That happens
-- on a day that was pruned in format 2, which stores no hashes of listed rows: the next listing adds them all again.
CREATE OR REPLACE FUNCTION daybook.list_resolved_resends(_day date)
RETURNS SETOF bigint
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _listed_seqs   int8multirange := daybook.get_listed_seqs(_day);
    _unhashed_seqs int8multirange; -- the listed rows that were pruned without their hashes
BEGIN
    SELECT _listed_seqs * pruned_seqs
           - (SELECT coalesce(range_agg(seqs), '{}') FROM daybook.pruned_listings WHERE business_date = _day)
    INTO _unhashed_seqs
    FROM daybook.day_totals
    WHERE business_date = _day;

    RETURN QUERY
    SELECT conflict.seq
    FROM daybook.list_open_conflicts(_day) AS conflict
    WHERE NOT isempty(_unhashed_seqs)
      AND conflict.last_sent <@ _listed_seqs
      AND EXISTS (
          SELECT
          FROM daybook.versions AS v
          WHERE v.id = conflict.id
            AND v.pool_seq <@ _unhashed_seqs
            AND v.statement -> 'input_digest' = conflict.incoming -> 'input_digest'
      )
      -- If the source returned a different input in between, this conflict is an actual revert.
      AND NOT EXISTS (
          SELECT
          FROM daybook.exceptions AS e
          WHERE (e.id, e.business_date) = (conflict.id, _day)
            AND e.seq <@ _listed_seqs
            AND e.incoming -> 'input_digest' IS DISTINCT FROM conflict.incoming -> 'input_digest'
      );
END $$;

-- Returns the open conflicts whose ID has been voided since they were last raised or repeated.
CREATE OR REPLACE FUNCTION daybook.list_voided_conflicts(_day date)
RETURNS TABLE (seq bigint)
LANGUAGE sql STABLE
AS $$
    SELECT conflict.seq
    FROM daybook.list_open_conflicts(_day) AS conflict, daybook.get_void_record(conflict.id)
    WHERE EXISTS (SELECT FROM daybook.deleted_ids) -- skips all lookups while no ID is void
      AND (SELECT raised_at FROM daybook.exceptions WHERE seq = last_sent) < voided_at
$$;

-- Returns the seqs of the open conflicts of _day that a bulk replacement must exclude.
CREATE OR REPLACE FUNCTION daybook.get_withdrawn_conflict_seqs(_day date)
RETURNS int8multirange
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    FROM (
        SELECT conflict FROM daybook.list_reverted_conflicts(_day)
        UNION ALL
        SELECT daybook.list_delisted_conflicts(_day)
        UNION ALL
        SELECT daybook.list_resolved_resends(_day)
        UNION ALL
        SELECT seq FROM daybook.list_voided_conflicts(_day)
    ) AS withdrawn (seq)
$$;

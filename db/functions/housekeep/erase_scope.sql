-- Erasure, part 1: the IDs that it covers, the tables that hold their details, and its blockers. These functions are
-- read-only.
--
-- No table has an index by account, and the pool has none by ID, so these functions scan. Erasures are rare, and such
-- indexes would slow every run.

-- Reports whether _id is a valid statement ID. A row with an invalid ID may share it with unrelated accounts, so it is
-- erased by account only.
CREATE OR REPLACE FUNCTION daybook.is_valid_id(_id text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT octet_length(_id) BETWEEN 1 AND 1024
$$;

-- Returns every valid ID that any table associates with _account, currently or in an earlier version.
CREATE OR REPLACE FUNCTION daybook.list_account_ids(_account text)
RETURNS SETOF text
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT id
    FROM (
        SELECT id FROM daybook.statements WHERE account = _account
        UNION
        SELECT id FROM daybook.pool WHERE account = _account
        UNION
        SELECT id FROM daybook.source_rows WHERE account = _account
        UNION
        SELECT id FROM daybook.versions WHERE statement ->> 'account' = _account
        UNION
        SELECT id FROM daybook.repairs WHERE found ->> 'account' = _account
        UNION
        SELECT id
        FROM daybook.exceptions
        WHERE _account IN (incoming ->> 'account', stored ->> 'account', previous ->> 'account')
        UNION
        SELECT (processed_row).id
        FROM daybook.previewed_changes WHERE _account IN ((was).account, (processed_row).account)
    ) AS account_ids
    WHERE daybook.is_valid_id(id)
    ORDER BY id
$$;

-- Counts, per table, the rows that an erasure covers and those of them that still have details. _account is NULL for an
-- erasure of one ID.
CREATE OR REPLACE FUNCTION daybook.count_rows_to_erase(_account text, _ids text[])
RETURNS TABLE (place text, rows bigint, with_details bigint)
LANGUAGE sql STABLE
SET jit = off
SET work_mem = '64MB'
AS $$
    WITH requested (id) AS MATERIALIZED (
        SELECT unnest(_ids) COLLATE "C"
    )
    SELECT 'statements', count(*), count(nullif(details, 'null'))
    FROM daybook.statements
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'versions', count(*), count(statement ->> 'details')
    FROM daybook.versions
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'pool', count(*), count(details)
    FROM daybook.pool
    WHERE id IN (TABLE requested) OR account = _account

    UNION ALL
    SELECT 'exceptions', count(*), count(coalesce(incoming ->> 'details', stored ->> 'details', previous ->> 'details'))
    FROM daybook.exceptions
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'proposals', count(*), count(coalesce((was).details, (processed_row).details))
    FROM daybook.previewed_changes
    -- IS TRUE prevents the planner from converting this to a join
    WHERE ((processed_row).id IN (TABLE requested)) IS TRUE

    UNION ALL
    SELECT 'repairs', count(*), count(found ->> 'details')
    FROM daybook.repairs
    WHERE id = ANY (_ids)
$$;

-- Returns those of _ids that an operator must resolve before erasure. Their pool rows may still be needed to retry an
-- exception or to restore a statement.
CREATE OR REPLACE FUNCTION daybook.list_unresolved_ids(_ids text[])
RETURNS TABLE (kind text, business_date date, id text)
LANGUAGE sql STABLE
AS $$
    SELECT 'exceptions', business_date, id
    FROM daybook.exceptions
    WHERE id = ANY (_ids) AND resolution IS NULL

    UNION ALL
    SELECT 'damaged',
           coalesce(
               (SELECT business_date FROM daybook.get_latest_version(requested.id)),
               (SELECT min(known_day) FROM daybook.list_days_with_id(requested.id) AS known_day)
           ),
           id
    FROM unnest(_ids) AS requested (id)
    WHERE daybook.get_statement_condition(id) IN ('missing', 'altered')
$$;

-- Returns the blockers of an erasure by day and kind, each with one example ID:
--
--   waiting       the day has rows that no pass has handled
--   exceptions    it has open exceptions
--   damaged       it has statements that are missing or altered
--   reconciling   an unfinished reconciliation has not yet compared some of its rows
CREATE OR REPLACE FUNCTION daybook.list_erasure_blockers(_account text, _ids text[])
RETURNS TABLE (kind text, business_date date, rows bigint, id text)
LANGUAGE sql STABLE
SET jit = off
SET work_mem = '64MB'
AS $$
    WITH requested (id) AS MATERIALIZED (
        SELECT unnest(_ids) COLLATE "C"
    ),
    without_statement AS MATERIALIZED (
        SELECT id FROM requested WHERE daybook.get_statement_condition(id) = 'none'
    ),
    -- The pool is scanned only if an ID has no statement, or if the account may have rows with invalid IDs.
    candidate_rows AS MATERIALIZED (
        SELECT business_date, seq, id
        FROM daybook.pool
        WHERE (_account IS NOT NULL OR EXISTS (SELECT FROM without_statement))
          AND (id IN (TABLE without_statement) OR (account = _account AND NOT daybook.is_valid_id(id)))
    ),
    blockers AS (
        SELECT * FROM daybook.list_unresolved_ids(_ids)

        UNION ALL
        SELECT 'exceptions', business_date, e.id
        FROM candidate_rows
        JOIN daybook.exceptions AS e USING (business_date, seq)
        WHERE resolution IS NULL AND NOT daybook.is_valid_id(candidate_rows.id)

        UNION ALL
        -- A statement whose deletion went undetected, as after a TRUNCATE.
        SELECT 'damaged', business_date, id
        FROM candidate_rows
        WHERE NOT daybook.is_expired(business_date)
          AND EXISTS (
              SELECT FROM daybook.receipts WHERE business_date = candidate_rows.business_date AND seq <@ recorded_seqs
          )

        UNION ALL
        SELECT 'waiting', known_day, id
        FROM daybook.list_dates(NULL) AS known_day,
             daybook.list_pool_rows(known_day, daybook.get_unhandled_seqs(known_day))
        WHERE id IN (TABLE requested) OR account = _account

        UNION ALL
        SELECT 'reconciling', business_date, id
        FROM daybook.restatement_batches
        JOIN daybook.source_rows USING (restatement, business_date)
        WHERE changed IS NULL
          AND seq >= lower(seqs) AND seq < upper(seqs)
          AND (id IN (TABLE requested) OR account = _account)
    )
    SELECT kind, business_date, count(*), left(min(id), 200)
    FROM blockers
    GROUP BY business_date, kind
    ORDER BY business_date, kind
$$;

-- The change feed, part 2: expanding an event (events.sql) into the changes that a consumer receives.
--
-- Changes are not stored; they are derived on read. For a receipt's event, the receipt has the seqs of the recorded
-- pool rows, the pool rows have the IDs, and each ID identifies the statement as it was first recorded.
--
-- These functions are STABLE, so that one call reads from one snapshot, despite concurrent pruning or replacement.

-- Returns the IDs of the recorded pool rows _seqs, which were pruned before a consumer subscribed. It scans the day.
--
-- Usually a statement or a version still references the row in pool_seq. If the statement was deleted and has been
-- recorded again from another row, it is matched by the fingerprint in the receipt. It is then returned with that other
-- row's seq, unless that row's receipt delivers it. If neither lookup finds the statement, the ID is NULL.
CREATE OR REPLACE FUNCTION daybook.list_pruned_ids(_day date, _seqs int8multirange)
RETURNS TABLE (seq bigint, id text)
LANGUAGE sql STABLE
SET enable_nestloop = off -- so that the day is scanned once, and not once for each row
AS $$
    WITH found_by_seq (seq, id) AS MATERIALIZED (
        SELECT pool_seq, id FROM daybook.statements WHERE business_date = _day AND pool_seq <@ _seqs
        UNION
        SELECT pool_seq, id FROM daybook.versions WHERE business_date = _day AND pool_seq <@ _seqs
    ),
    remaining AS MATERIALIZED (
        SELECT *
        FROM daybook.list_fingerprints(
            _day,
            _seqs - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM found_by_seq)
        )
    ),
    -- Every current and previous statement of the day.
    candidates (whole_row) AS (
        SELECT s
        FROM daybook.statements AS s
        WHERE business_date = _day
        UNION ALL
        SELECT jsonb_populate_record(NULL::daybook.statements, statement)
        FROM daybook.versions
        WHERE business_date = _day
    ),
    found_by_fingerprint AS (
        SELECT DISTINCT ON (remaining.seq) remaining.seq, matched.id, matched.pool_seq
        FROM remaining
        LEFT JOIN candidates ON substr(daybook.compute_base_digest(whole_row), 1, 4) = remaining.fingerprint,
        LATERAL (SELECT (whole_row).*) AS matched
        WHERE EXISTS (SELECT FROM remaining) -- skips computing digests if no row is unmatched
    )
    SELECT seq, id
    FROM found_by_seq
    UNION ALL
    SELECT coalesce(pool_seq, seq), id
    FROM found_by_fingerprint
    WHERE NOT EXISTS (SELECT FROM daybook.receipts WHERE business_date = _day AND pool_seq <@ recorded_seqs)
$$;

-- Reports whether a consumer may skip the recorded row _seq, whose statement is missing. It returns true if an operator
-- has closed the exception for that loss. Otherwise it raises YB007, which stops the consumer; it never returns false.
CREATE OR REPLACE FUNCTION daybook.is_loss_accepted(_day date, _seq bigint)
RETURNS boolean
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM daybook.exceptions
        WHERE (seq, business_date) = (_seq, _day) AND lost AND resolution <> 'retried'
    ) THEN
        RAISE 'the statement of row % of % is missing, so the change feed stops before it; run "starter verify %" to '
            'list the missing statements and how to restore them', _seq, _day, _day
            USING ERRCODE = 'YB007';
    END IF;

    RETURN true;
END $$;

-- Returns a 'recorded' change, with version 1 of the statement, for each of the recorded pool rows _seqs.
--
-- It omits a row whose ID has had a statement before. Such a row either restored that statement, which is not a change,
-- or created a new version, which has a separate event.
CREATE OR REPLACE FUNCTION daybook.list_first_versions(_day date, _seqs int8multirange)
RETURNS SETOF daybook.change
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _pruned int8multirange := '{}';
BEGIN
    IF (SELECT count(*) FROM daybook.list_pool_rows(_day, _seqs)) < daybook.count_seqs(_seqs) THEN
        SELECT _seqs - coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _pruned
        FROM daybook.list_pool_rows(_day, _seqs);
    END IF;

    RETURN QUERY
    WITH recorded_rows AS (
        SELECT seq, id FROM daybook.list_pool_rows(_day, _seqs)
        UNION ALL
        SELECT seq, id FROM daybook.list_pruned_ids(_day, _pruned) WHERE NOT isempty(_pruned)
    ),
    -- Version 1 is in daybook.versions if the statement has ever been changed or deleted, and otherwise in
    -- daybook.statements.
    originals AS (
        SELECT recorded_rows.seq,
               first_version.id IS NOT NULL AS has_versions,
               CASE
                   WHEN first_version.id IS NULL
                       THEN (SELECT s FROM daybook.statements AS s WHERE s.id = recorded_rows.id)
                   ELSE jsonb_populate_record(NULL::daybook.statements, first_version.statement)
               END AS original
        FROM recorded_rows
        LEFT JOIN LATERAL (
            SELECT id, statement
            FROM daybook.versions
            WHERE id = recorded_rows.id AND version = 1
              AND EXISTS (SELECT FROM daybook.versions) -- skips every lookup while the table is empty
            OFFSET 0 -- forces an index lookup for each row
        ) AS first_version ON true
        OFFSET 0 -- computes "original" once for each row, and not once for each of its fields
    )
    SELECT 'recorded', 1, (original).id, (original).business_date,
           (original).account, (original).currency, (original).region,
           (original).opening, (original).credits, (original).debits, (original).closing, (original).details,
           NULL::jsonb
    FROM originals
    WHERE CASE
        WHEN (original).pool_seq = seq THEN true
        WHEN has_versions THEN false
        ELSE NOT daybook.is_loss_accepted(_day, seq)
    END;
END $$;

-- Returns one page of the event e: it skips the first _offset changes, and returns up to _limit.
CREATE OR REPLACE FUNCTION daybook.list_event_changes(e daybook.events, _offset integer, _limit integer)
RETURNS SETOF daybook.change
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    CASE e.kind
    WHEN 'receipt' THEN
        RETURN QUERY
        SELECT *
        FROM daybook.list_first_versions(e.business_date, (
            SELECT daybook.slice_seqs(recorded_seqs, _offset, _limit)
            FROM daybook.receipts
            WHERE (business_date, batch) = (e.business_date, e.batch) AND pass_number IS NOT DISTINCT FROM e.pass_number
        ));

    WHEN 'versions' THEN
        RETURN QUERY
        SELECT v.kind, v.version, v.id, v.business_date,
               s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
               -- The previous version, without Daybook's internal columns.
               (SELECT previous.statement - '{recorded_at, pool_seq, input_digest, row_digest}'::text[]
                FROM daybook.versions AS previous
                WHERE (previous.id, previous.version) = (v.id, v.version - 1))
        FROM daybook.versions AS v, jsonb_populate_record(NULL::daybook.statements, v.statement) AS s
        WHERE v.position = e.position AND v.ordinal > _offset AND v.ordinal <= _offset + _limit
        ORDER BY v.ordinal;

    WHEN 'settled' THEN
        RETURN NEXT jsonb_populate_record(
            NULL::daybook.change,
            jsonb_build_object('kind', e.kind, 'business_date', e.business_date)
        );
    END CASE;
END $$;

-- Verifies that a day's statements are unchanged since Daybook recorded them.
--
-- The receipts identify the pool rows that became statements, and each statement has a digest of its columns. Together
-- they determine one of four conditions:
--
--   intact    it exists and matches its digest, or it was voided and does not exist
--   missing   it does not exist
--   altered   it does not match its digest, exists although void, or was displaced by another pool row's statement
--   foreign   another program wrote it, so it has no digest
--
-- "starter verify" calls daybook.verify_day, at the end of this file. Pruning uses the other functions, so both share
-- one definition of intact.

-- Returns the statements of _day that do not match their digests, among those whose pool_seq is in _span. If _span is
-- NULL, checks the whole day, including statements that have a digest but no pool_seq.
--
-- This is a separate query so that PostgreSQL can run it in parallel.
CREATE OR REPLACE FUNCTION daybook.list_altered_statements(_day date, _span int8range)
RETURNS TABLE (seq bigint, id text)
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT pool_seq, id
    FROM daybook.statements AS s
    WHERE business_date = _day
      AND (_span IS NULL OR pool_seq <@ _span)
      AND (pool_seq IS NOT NULL OR row_digest IS NOT NULL) -- excludes foreign statements
      AND row_digest IS DISTINCT FROM daybook.compute_row_digest(s)
$$;

-- Returns the seqs of the pool rows in _span for which _day has no statement with the same ID and pool_seq.
--
-- Every other row's statement is intact, unless daybook.list_altered_statements returns it. One hash join takes a third
-- of the time of an index lookup per row.
CREATE OR REPLACE FUNCTION daybook.get_unmatched_seqs(_day date, _span int8range)
RETURNS int8multirange
LANGUAGE sql STABLE
SET enable_nestloop = off
SET enable_mergejoin = off
SET max_parallel_workers_per_gather = 0 -- a parallel hash join would need a large part of /dev/shm
AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    FROM daybook.pool
    WHERE business_date = _day
      AND seq >= lower(_span) AND seq < upper(_span)
      AND NOT EXISTS (
          SELECT FROM daybook.statements AS s
          WHERE s.business_date = _day AND s.pool_seq <@ _span AND (s.pool_seq, s.id) = (pool.seq, pool.id)
      )
$$;

-- Returns the condition of the statement of each recorded or duplicate pool row in _seqs. The result column "recorded"
-- is false for a duplicate.
CREATE OR REPLACE FUNCTION daybook.list_statement_conditions(_day date, _seqs int8multirange)
RETURNS TABLE (seq bigint, id text, recorded boolean, condition text)
LANGUAGE sql STABLE
AS $$
    SELECT pool_row.seq, pool_row.id, handled.recorded,
           CASE
               WHEN stored.id IS NULL THEN CASE WHEN daybook.is_void(pool_row.id) THEN 'intact' ELSE 'missing' END
               WHEN stored.row_digest IS NULL AND stored.pool_seq IS NULL AND NOT handled.recorded THEN 'foreign'
               WHEN stored.row_digest IS DISTINCT FROM daybook.compute_row_digest(stored) THEN 'altered'
               WHEN stored.pool_seq = pool_row.seq OR (NOT handled.recorded AND stored.business_date = _day)
                   THEN 'intact'
               -- The statement comes from another pool row. That is valid if a decision stored it. A restatement does
               -- not qualify, because it preserves pool_seq.
               WHEN EXISTS (
                   SELECT FROM daybook.versions AS v
                   WHERE (v.id, v.pool_seq) = (pool_row.id, stored.pool_seq)
                     AND v.is_correction
                     AND v.previous_seq IS DISTINCT FROM v.pool_seq
               ) THEN 'intact'
               -- It is also valid if this row reinserted an equal statement, and the stored version, which references
               -- the original pool row, has since been restored.
               WHEN (SELECT latest.pool_seq FROM daybook.get_latest_version(pool_row.id) AS latest) = stored.pool_seq
                    AND substr(daybook.compute_base_digest(stored), 1, 4) = (
                        SELECT fingerprint
                        FROM daybook.list_fingerprints(_day, int8multirange(int8range(pool_row.seq, pool_row.seq + 1)))
                    )
                   THEN 'intact'
               -- The statement was deleted, and another pool row has reused its ID.
               ELSE 'altered'
           END AS condition
    FROM (
        SELECT range_agg(duplicate_seqs) * _seqs, false
        FROM daybook.receipts
        WHERE business_date = _day AND NOT isempty(_seqs)
        UNION ALL
        SELECT range_agg(recorded_seqs) * _seqs, true
        FROM daybook.receipts
        WHERE business_date = _day AND NOT isempty(_seqs)
    ) AS handled (seqs, recorded)
    CROSS JOIN daybook.list_pool_rows(_day, handled.seqs) AS pool_row
    LEFT JOIN LATERAL (
        SELECT * FROM daybook.statements WHERE id = pool_row.id
        OFFSET 0 -- forces an index lookup for each row
    ) AS stored ON true
$$;

-- Returns every missing or altered statement of _day. Only the seq of a pruned pool row is known, so the id of a
-- missing statement may be NULL. Returns no rows for an expired day.
CREATE OR REPLACE FUNCTION daybook.verify_day(_day date)
RETURNS TABLE (seq bigint, id text, condition text)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_seqscan = off
SET work_mem = '128MB'
AS $$
    WITH accepted_losses AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.exceptions
        WHERE business_date = _day AND lost AND resolution IN ('kept', 'dismissed')
    ),
    -- Pool rows whose statement is missing or displaced. daybook.complement_seqs('{}') is the set of all seqs.
    damaged_pool_rows AS (
        SELECT seq, id, condition
        FROM daybook.get_unmatched_seqs(_day, range_merge(daybook.complement_seqs('{}'))) AS unmatched,
             daybook.list_statement_conditions(_day, unmatched)
        WHERE condition IN ('missing', 'altered')
          AND CASE
              WHEN recorded THEN seq NOT IN (SELECT seq FROM accepted_losses)
              ELSE id NOT IN (SELECT id FROM accepted_losses)
          END
    ),
    -- Corrected statements that differ from their latest correction.
    damaged_corrections AS (
        SELECT correction.pool_seq AS seq, id,
               CASE WHEN stored.id IS NULL THEN 'missing' ELSE 'altered' END AS condition
        FROM daybook.list_corrections(_day) AS correction
        LEFT JOIN daybook.statements AS stored USING (id)
        WHERE (stored.pool_seq, stored.row_digest)
              IS DISTINCT FROM (correction.pool_seq, (correction.statement ->> 'row_digest')::bytea)
    ),
    -- Statements that were altered together with their digests, detected by the version that the trigger stored.
    forged AS (
        SELECT stored.pool_seq AS seq, damage_record.id
        FROM daybook.damage AS damage_record,
             daybook.get_latest_version(damage_record.id) AS latest,
             LATERAL (SELECT * FROM daybook.statements WHERE id = damage_record.id OFFSET 0) AS stored
        WHERE damage_record.business_date = _day AND stored.row_digest <> (latest.statement ->> 'row_digest')::bytea
    ),
    -- Voided statements that were reinserted.
    void_but_stored AS (
        SELECT removal.pool_seq AS seq, id
        FROM daybook.versions AS removal
        WHERE business_date = _day
          AND voided IS NOT NULL
          AND (SELECT daybook.is_void(id) FROM daybook.statements WHERE id = removal.id)
    ),
    findings (seq, id, condition) AS MATERIALIZED (
        SELECT seq, id, condition FROM damaged_pool_rows
        UNION ALL
        SELECT seq, id, 'altered' FROM daybook.list_altered_statements(_day, NULL)
        UNION ALL
        SELECT seq, id, condition FROM damaged_corrections
        UNION ALL
        SELECT seq, id, 'altered' FROM forged
        UNION ALL
        SELECT seq, id, 'altered' FROM void_but_stored
    ),
    -- The pool rows whose statement is stored, is reported above, was accepted as lost, or was replaced or voided.
    explained_seqs (seq) AS (
        SELECT pool_seq FROM daybook.statements WHERE business_date = _day AND pool_seq IS NOT NULL
        UNION ALL
        SELECT seq FROM findings WHERE seq IS NOT NULL
        UNION ALL
        SELECT seq FROM accepted_losses
        UNION ALL
        SELECT previous_seq
        FROM daybook.versions
        WHERE (is_correction OR voided IS NOT NULL)
          AND previous_seq IS NOT NULL
          AND (business_date = _day OR (previous_date = _day AND previous_date <> business_date))
    ),
    -- Candidates for a statement that was deleted after its pool row was pruned, and then recorded again from a resent
    -- row.
    recorded_late AS (
        SELECT substr(daybook.compute_base_digest(s), 1, 4) AS fingerprint
        FROM daybook.statements AS s
        WHERE business_date = _day
          AND pool_seq IS NOT NULL
          AND recorded_at > (SELECT min(ended_at) FROM daybook.passes WHERE business_date = _day AND state = 'settled')
        UNION ALL
        -- Such a statement may since have been replaced, voided, or restored from its stored version.
        SELECT substr(daybook.compute_base_digest(jsonb_populate_record(NULL::daybook.statements, statement)), 1, 4)
        FROM daybook.versions AS stored_version
        WHERE business_date = _day
          AND statement IS NOT NULL
          AND (
              EXISTS (
                  SELECT FROM daybook.versions
                  WHERE id = stored_version.id AND version > stored_version.version
                    AND (is_correction OR voided IS NOT NULL)
              )
              OR (SELECT (business_date, pool_seq, row_digest)
                       = (_day, stored_version.pool_seq, (stored_version.statement ->> 'row_digest')::bytea)
                  FROM daybook.statements
                  WHERE id = stored_version.id)
          )
    )
    SELECT min(seq), id, condition
    FROM findings
    WHERE NOT daybook.is_expired(_day)
    GROUP BY id, condition

    UNION ALL
    -- Recorded rows that have neither a pool row nor a statement.
    SELECT seq, NULL, 'missing'
    FROM daybook.list_fingerprints(
        _day,
        (SELECT range_agg(recorded_seqs) FROM daybook.receipts WHERE business_date = _day)
        - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM explained_seqs)
    )
    WHERE NOT daybook.is_expired(_day)
      AND daybook.count_deleted_pool_rows(_day) > 0
      AND fingerprint NOT IN (SELECT fingerprint FROM recorded_late)
$$;

REVOKE EXECUTE ON FUNCTION daybook.verify_day FROM PUBLIC;

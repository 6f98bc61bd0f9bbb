-- Reconciliations, part 3: completing the result, once every day has been compared.
--
-- Rows and days are compared independently, so one ID can have several findings: the source may return it twice, and a
-- statement that has moved is 'gone' on one day and 'changed' on another. This step leaves at most one change per ID.

-- Raises the error for a reconciliation step that Temporal recorded as complete but that is missing from PostgreSQL.
CREATE OR REPLACE FUNCTION daybook.raise_lost_step_error(_number integer)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    RAISE 'a completed step of restatement % is missing, possibly after a failover; run "starter reconcile" again',
        _number
        USING ERRCODE = 'YB003';
END $$;

-- Selects one finding per ID in the reconciliation r, and deletes or rejects the others.
--
-- The row that equals the stored statement has priority, then the closest match, then the first. The order of the
-- source's rows therefore changes no statement. A row that the worker matched by its digest has no finding, and is
-- known by daybook.reconciled_days.
CREATE OR REPLACE FUNCTION daybook.deduplicate_previewed_changes(r daybook.restatements)
RETURNS void
LANGUAGE sql
SET enable_nestloop = off -- these rows have no statistics, and a nested loop would rescan a day for each row
AS $$
    WITH matched_days AS MATERIALIZED (
        SELECT business_date AS was_date, unchanged_seqs + '{}' AS matched_seqs -- the addition detoasts the value once
        FROM daybook.reconciled_days
        WHERE restatement = r.number
    ),
    findings AS (
        SELECT previewed.ctid AS row_ctid, kind, batch, business_date, was_date,
               (processed_row).id, (processed_row).seq,
               (was).seq <@ matched_seqs AS is_matched,
               (processed_row).input_digest = (was).input_digest AS has_same_input,
               daybook.add_details_to_digest((processed_row).row_digest, (processed_row).details) AS digest
        FROM daybook.previewed_changes AS previewed
        JOIN daybook.restatement_batches USING (restatement, batch)
        LEFT JOIN matched_days USING (was_date)
        WHERE restatement = r.number
    ),
    ranked AS (
        SELECT *,
               row_number() OVER by_rank AS rank,
               first_value(digest) OVER by_rank AS selected_digest,
               count(*) OVER same_id AS findings,
               bool_or(business_date = was_date) OVER same_id AS has_finding_in_stored_day
        FROM findings
        WINDOW same_id AS (PARTITION BY id),
               by_rank AS (same_id ORDER BY
                   kind IN ('gone', 'rejected'),
                   kind <> 'unchanged',
                   kind IN ('added', 'changed'),
                   has_same_input IS NOT TRUE,
                   business_date IS DISTINCT FROM was_date,
                   batch,
                   seq
               )
    ),
    unlisted AS (
        SELECT business_date, unnest(id_hashes) AS id_hash
        FROM daybook.unlisted_ids
        WHERE restatement = r.number AND business_date IN (SELECT was_date FROM ranked WHERE was_date <> business_date)
    ),
    -- The statements that would move out of a day for which the source still returns their ID.
    listed_in_stored_day AS (
        SELECT id
        FROM ranked
        WHERE kind = 'changed'
          AND NOT has_finding_in_stored_day
          AND was_date BETWEEN r.first_date AND r.last_date
          AND NOT EXISTS (
              SELECT
              FROM unlisted
              WHERE (unlisted.business_date, id_hash) = (was_date, hashtextextended(id, 0))
          )
    ),
    classified AS MATERIALIZED (
        SELECT row_ctid, CASE
            WHEN kind = 'gone' THEN CASE WHEN findings > 1 THEN 'drop' END
            WHEN kind = 'rejected' THEN NULL
            WHEN is_matched THEN CASE WHEN kind = 'unchanged' THEN 'drop' ELSE 'reject' END
            WHEN rank > 1 THEN CASE WHEN digest = selected_digest THEN 'drop' ELSE 'reject' END
            WHEN id IN (TABLE listed_in_stored_day) THEN 'reject'
        END AS outcome
        FROM ranked
    ),
    drop_findings AS (
        DELETE FROM daybook.previewed_changes
        WHERE ctid = ANY (ARRAY(SELECT row_ctid FROM classified WHERE outcome = 'drop'))
    )
    UPDATE daybook.previewed_changes
    SET kind = 'rejected', gap = NULL, processed_row.reason = 'the source also gives a different statement with this ID'
    WHERE ctid = ANY (ARRAY(SELECT row_ctid FROM classified WHERE outcome = 'reject'))
$$;

-- Rejects the added rows of _day that may belong to statements whose deletion went undetected, as after a TRUNCATE.
-- Recording such a row as new would hide the loss, and deliver its version 1 to consumers twice.
CREATE OR REPLACE FUNCTION daybook.reject_possibly_missing_rows(_number integer, _token uuid, _day date)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
AS $$
DECLARE
    _batches integer[];
BEGIN
    PERFORM daybook.assert_schema_version();

    IF (daybook.lock_preview(_number, _token, _shared => true)).reconciled_at IS NOT NULL THEN
        RETURN;
    END IF;

    _batches := ARRAY(
        SELECT batch FROM daybook.restatement_batches WHERE (restatement, business_date) = (_number, _day)
    );

    -- Verifying reads the whole day, so it is done only if the day has new IDs.
    IF NOT EXISTS (
        SELECT FROM daybook.previewed_changes
        WHERE (restatement, kind, version) = (_number, 'added', 0) AND batch = ANY (_batches)
    ) THEN
        RETURN;
    END IF;

    -- A missing statement whose pool row has been pruned has no known ID, so it could match any added row.
    WITH missing AS MATERIALIZED (
        SELECT id FROM daybook.verify_day(_day) WHERE condition = 'missing'
    )
    UPDATE daybook.previewed_changes
    SET kind = 'rejected',
        gap = NULL,
        processed_row.reason = 'it may be a statement that has gone missing; run "starter verify" for its day'
    WHERE (restatement, kind, version) = (_number, 'added', 0)
      AND batch = ANY (_batches)
      AND ((processed_row).id IN (TABLE missing) OR EXISTS (SELECT FROM missing WHERE id IS NULL));
END $$;

-- Completes a reconciliation's result, after which it can be shown and applied. The call is idempotent.
CREATE OR REPLACE FUNCTION daybook.finish_reconciliation(_number integer, _token uuid)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off -- count each batch's findings through the index, regardless of the statistics
SET work_mem = '128MB'
AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_preview(_number, _token, _shared => false);
    IF _restatement.reconciled_at IS NOT NULL THEN
        RETURN;
    END IF;

    IF daybook.is_preview_incomplete(_restatement) THEN
        PERFORM daybook.raise_lost_step_error(_number);
    END IF;

    PERFORM daybook.deduplicate_previewed_changes(_restatement);

    -- These rows were needed only for deduplication.
    DELETE FROM daybook.unlisted_ids WHERE restatement = _number;

    UPDATE daybook.reconciled_days SET unchanged_seqs = NULL WHERE restatement = _number;

    DELETE FROM daybook.previewed_changes
    WHERE restatement = _number
      AND (processed_row).account <> _restatement.account
      AND (was).account IS DISTINCT FROM _restatement.account;

    UPDATE daybook.restatement_batches AS b
    SET (skipped_count, unchanged) = (
        SELECT count(*) FILTER (WHERE kind = 'passed over'), count(*) FILTER (WHERE kind = 'unchanged') + b.unchanged
        FROM daybook.previewed_changes
        WHERE (restatement, batch) = (b.restatement, b.batch)
    )
    WHERE restatement = _number;

    DELETE FROM daybook.previewed_changes WHERE restatement = _number AND kind IN ('unchanged', 'passed over');

    UPDATE daybook.restatements SET reconciled_at = now() WHERE number = _number;

    -- Superseding reads the counts, and waits for any acceptance of the earlier findings that is in progress.
    PERFORM daybook.recount_findings(_number);
    PERFORM daybook.supersede_findings(_number);

    PERFORM daybook.mark_accepted_findings(_number);
    PERFORM daybook.recount_findings(_number);
END $$;

-- Discards a reconciliation whose workflow has failed. Only its error is retained.
CREATE OR REPLACE FUNCTION daybook.abort_reconciliation(_number integer, _token uuid)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_restatement(_number);

    SELECT daybook.discard_restatement(number, 'daybook', 'its workflow failed or was cancelled')
    FROM daybook.restatements
    WHERE (number, token) = (_number, _token) AND is_reconciliation AND reconciled_at IS NULL;
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.reject_possibly_missing_rows,
    daybook.finish_reconciliation,
    daybook.abort_reconciliation
FROM PUBLIC;

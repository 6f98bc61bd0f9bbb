-- Restoring recorded statements that are missing, for example after a manual deletion.
--
-- The plan of a full pass calls daybook.begin_restores. A manually corrected statement is reinserted immediately, from
-- its latest correction. For any other, the pool row is added to a batch and reprocessed by the Processor, while a row
-- of daybook.missing_statement_claims reserves the ID for it. If the pool row has been pruned, the statement is
-- reinserted from the copy that was saved when it was deleted. A closed day uses only that copy, because the seal
-- covers details that a Processor may not reproduce. So does an erased ID, whose pool row has been redacted.
--
-- A Processor may be nondeterministic, so each receipt stores a fingerprint (four bytes of the digest) of each
-- statement, and a restore must reproduce it. A statement that cannot be restored gets an exception that is marked
-- "lost", for an operator to resolve.

-- Returns, for each ID that was stored and has no statement in the day now, the pool row to restore it from. That is
-- the recorded row, or else a duplicate. It excludes void IDs, and losses that an operator has resolved.
CREATE OR REPLACE FUNCTION daybook.list_rows_to_restore(_day date, _recorded int8multirange, _duplicates int8multirange)
RETURNS TABLE (seq bigint, id text)
LANGUAGE sql STABLE
-- The planner always underestimates a day's row count, and would choose a nested loop. The anti-join must instead hash
-- the day's statements once.
SET enable_nestloop = off
SET enable_bitmapscan = on -- daybook.plan_pass turns this off, but the BRIN index on business_date needs it
AS $$
    WITH without_statement AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.pool
        WHERE business_date = _day
          AND NOT EXISTS (SELECT FROM daybook.statements AS s WHERE s.business_date = _day AND s.id = pool.id)
    ),
    resolved_losses AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.exceptions
        WHERE business_date = _day AND lost AND resolution <> 'retried'
    )
    SELECT DISTINCT ON (id) seq, id
    FROM without_statement
    WHERE NOT daybook.is_void(id)
      AND (
          (seq <@ _recorded AND seq NOT IN (SELECT seq FROM resolved_losses))
          OR (seq <@ _duplicates AND id NOT IN (SELECT id FROM resolved_losses))
      )
    ORDER BY id, seq <@ _recorded DESC, seq
$$;

-- Returns the latest version of each statement of the day that has a saved copy, and cannot be restored from the pool:
-- its row has been pruned, its ID is erased, or the day is closed.
CREATE OR REPLACE FUNCTION daybook.list_restorable_copies(_day date)
RETURNS SETOF daybook.versions
LANGUAGE sql STABLE
AS $$
    SELECT *
    FROM daybook.versions AS v
    WHERE business_date = _day
      AND CASE
          -- The day was sealed without a statement whose loss had been accepted.
          WHEN (SELECT daybook.is_closed(_day)) THEN NOT EXISTS (
              SELECT FROM daybook.exceptions WHERE seq = v.pool_seq AND lost AND resolution IN ('kept', 'dismissed')
          )
          WHEN daybook.is_erased(id) THEN true
          -- The addition detoasts a large value once, whereas <@ would do so for each version.
          ELSE pool_seq <@ (SELECT pruned_seqs + '{}' FROM daybook.day_totals WHERE business_date = _day)
      END
      AND statement IS NOT NULL
      AND version = (SELECT version FROM daybook.get_latest_version(v.id))
$$;

-- Begins to restore the day's missing statements. _recorded and _duplicates are the seqs of the recorded and duplicate
-- rows in its receipts. It returns:
--
--   replacements   how many statements it has reinserted from their copies
--   seqs           the pool rows from which batches must restore the others
CREATE OR REPLACE FUNCTION daybook.begin_restores(
    _day date,
    _recorded int8multirange,
    _duplicates int8multirange,
    OUT replacements bigint,
    OUT seqs int8multirange
)
LANGUAGE plpgsql
AS $$
DECLARE
    _restored_days date[]; -- an element for each statement; a correction may have moved one to another day
    _restored_ids  text[];
BEGIN
    -- Delete the claims of earlier plans. Statements that are still missing are claimed again below.
    DELETE FROM daybook.missing_statement_claims WHERE business_date = _day;

    WITH corrected AS (
        SELECT id, statement FROM daybook.list_corrections(_day)
    ),
    batch_restores AS (
        SELECT *
        FROM daybook.list_rows_to_restore(_day, _recorded, _duplicates)
        WHERE id NOT IN (SELECT id FROM corrected)
          AND id NOT IN (
              SELECT id
              FROM daybook.list_restorable_copies(_day)
              WHERE (SELECT daybook.is_closed(_day)) OR daybook.is_erased(id)
          )
    ),
    -- The IDs are selected by a set operation, which is fast regardless of the planner's row estimates.
    only_in_copies AS (
        SELECT id FROM daybook.list_restorable_copies(_day)
        EXCEPT
        SELECT id FROM corrected
        EXCEPT
        SELECT id FROM batch_restores
    ),
    copies AS (
        SELECT id, statement FROM corrected
        UNION ALL
        SELECT latest.id, latest.statement FROM only_in_copies, daybook.get_latest_version(only_in_copies.id) AS latest
    ),
    reinserted AS (
        INSERT INTO daybook.statements (
            id, business_date, account, currency, region, opening, credits, debits, closing, details,
            recorded_at, pool_seq, input_digest, row_digest
        )
        SELECT saved_copy.id, business_date, account, currency, region, opening, credits, debits, closing, details,
               recorded_at, pool_seq, input_digest, row_digest
        FROM copies, jsonb_populate_record(NULL::daybook.statements, copies.statement) AS saved_copy
        WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = copies.id) IS NULL
        ORDER BY saved_copy.id -- every writer inserts in this order, to avoid deadlocks
        ON CONFLICT (id) DO NOTHING
        RETURNING id, business_date
    ),
    reserve_ids AS (
        INSERT INTO daybook.missing_statement_claims (id, business_date, seq)
        SELECT id, _day, seq FROM batch_restores
        ON CONFLICT DO NOTHING
    )
    SELECT ARRAY(SELECT business_date FROM reinserted),
           ARRAY(SELECT id FROM reinserted),
           coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _restored_days, _restored_ids, seqs
    FROM batch_restores;

    PERFORM daybook.reclaim_deleted_ids(_restored_ids);
    PERFORM daybook.increment_revision(_restored_days);
    replacements := cardinality(_restored_days);
END $$;

-- Determines the outcome of the rows that a batch was to restore (_restores). daybook.write_batch calls this after its
-- insert, with its processed rows and the seqs of those that were not inserted (_batch_not_inserted).
--
-- A row that was not inserted counts as unrestored and gets an exception, unless an equal statement has been stored by
-- other means.
CREATE OR REPLACE FUNCTION daybook.finish_restores(
    _day date,
    _pass_number integer,
    _processed_rows daybook.processed_row[],
    _restores int8multirange,
    _batch_not_inserted int8multirange,
    OUT restored bigint,
    OUT unrestored bigint
)
LANGUAGE plpgsql
AS $$
DECLARE
    _not_inserted    int8multirange := _restores * _batch_not_inserted;
    _unrestored_seqs int8multirange;
BEGIN
    SELECT _not_inserted - coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _unrestored_seqs
    FROM daybook.classify_rows(_day, _processed_rows, _not_inserted)
    WHERE kind IN ('duplicate', 'exists');

    PERFORM daybook.record_exceptions(_day, _processed_rows, _unrestored_seqs, _processed => false);

    UPDATE daybook.exceptions
    SET lost = true,
        retryable = true,
        reason = 'its statement went missing, and cannot be restored: ' || reason
    WHERE seq = ANY (daybook.list_seqs(_unrestored_seqs));

    -- An earlier pass may have failed to restore a row that has succeeded this time.
    PERFORM daybook.close_retried_exceptions(_day, _restores - _unrestored_seqs, _pass_number);

    restored := daybook.count_seqs(_restores - _not_inserted);
    unrestored := daybook.count_seqs(_unrestored_seqs);
END $$;

-- Returns, for each of the rows _seqs that was recorded or was a duplicate, the fingerprint of its statement.
--
-- A receipt's fingerprints are one bytea value, with four bytes for each of its rows, in seq order.
CREATE OR REPLACE FUNCTION daybook.list_fingerprints(_day date, _seqs int8multirange)
RETURNS TABLE (seq bigint, fingerprint bytea)
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH matching_receipts AS MATERIALIZED (
        SELECT (recorded_seqs + duplicate_seqs) * _seqs AS requested_seqs,
               recorded_seqs + duplicate_seqs + exception_seqs AS all_seqs,
               fingerprints
        FROM daybook.receipts
        WHERE business_date = _day AND (recorded_seqs && _seqs OR duplicate_seqs && _seqs)
    )
    SELECT seq, substr(fingerprints, 4 * ordinal::integer - 3, 4)
    FROM matching_receipts, unnest(daybook.list_seqs(all_seqs)) WITH ORDINALITY AS numbered (seq, ordinal)
    WHERE seq <@ requested_seqs
$$;

-- Builds a receipt's fingerprints for the processed rows that are in _seqs.
--
-- _mismatched_seqs are duplicates whose Processor output differs from the stored statement. A restore from such a row
-- must reproduce the stored statement, so the row gets that statement's fingerprint.
CREATE OR REPLACE FUNCTION daybook.build_stored_fingerprints(
    _processed_rows daybook.processed_row[],
    _seqs int8multirange,
    _mismatched_seqs int8multirange
)
RETURNS bytea
LANGUAGE sql
AS $$
    SELECT string_agg(substr(coalesce(stored.digest, processed.row_digest), 1, 4), '' ORDER BY processed.seq)
    FROM unnest(_processed_rows) AS processed
    LEFT JOIN LATERAL (
        SELECT daybook.compute_base_digest(s) AS digest
        FROM daybook.statements AS s
        WHERE processed.seq <@ _mismatched_seqs AND s.id = processed.id
        OFFSET 0 -- forces an index lookup for each row
    ) AS stored ON true
    WHERE processed.seq <@ _seqs
$$;

-- Writing a batch, which is one transaction and one round trip. insert.sql defines "processed row".

-- Determines each processed row's outcome (recorded, duplicate or exception), and returns the batch's receipt.
-- The receipt is an idempotency record: if another attempt has written the batch, this only returns that receipt.
--
-- The worker passes _seqs, _repeated_seqs and _query_first, which would otherwise each cost a scan of the rows.
CREATE OR REPLACE FUNCTION daybook.write_batch(
    _day date,
    _pass_number integer,
    _token uuid,
    _batch integer,
    _region text,                -- the worker's region
    _release text,               -- the worker's release
    _processed boolean,          -- whether the rows were processed by a Processor
    _processed_rows daybook.processed_row[],     -- the processed rows, sorted by ID
    _seqs int8multirange,        -- their seqs
    _repeated_seqs int8multirange,   -- the seqs of those that are not to be inserted
    _query_first boolean,        -- whether the flag insert-first is off for any of them
    _fingerprints bytea,         -- four bytes of each row's digest, for the receipt
    _flag_versions bigint[],     -- these three are passed to daybook.record_flag_counts
    _flags_on int8multirange[],
    _flags_off int8multirange[]
)
RETURNS daybook.receipts
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off                 -- a plan that was cached while a table was small must still use its index
SET work_mem = '64MB'                    -- so that unnest(_processed_rows) stays in memory
SET plan_cache_mode = force_generic_plan -- a custom plan would copy all of _processed_rows into every statement
AS $$
DECLARE
    _planned         daybook.batches;
    _receipt         daybook.receipts;
    _erased          int8multirange; -- the rows whose IDs are erased
    _inserted        integer;
    _not_inserted    int8multirange;
    _restored        bigint := 0;
    _unrestored      bigint := 0;
    _duplicates      int8multirange := '{}';
    _mismatched_seqs int8multirange; -- the duplicates whose output differs from the stored statement
    _exceptions      int8multirange;
    _passed_on_retry int8multirange;
BEGIN
    PERFORM daybook.assert_schema_version();

    -- 1. Check that this pass and this worker may write.
    --
    -- The lock is acquired first, in a separate statement. A transaction that supersedes this pass has then either
    -- committed, and is visible to the next statement, or waits until this transaction has committed.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT *
    INTO _planned
    FROM daybook.batches
    WHERE (business_date, pass_number, batch) = (_day, _pass_number, _batch);

    IF NOT FOUND OR NOT daybook.has_pass_token(_day, _pass_number, _token) THEN -- only the running pass has batches
        RAISE 'pass % of % has ended or been replaced; run "starter status %" to see the day''s state',
            _pass_number, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    PERFORM daybook.assert_rows_processed(_processed);

    -- 2. Claim the receipt. A second attempt waits here for the first, and then returns the first one's result.
    INSERT INTO daybook.receipts (business_date, pass_number, batch, region, release, preferred_region)
    VALUES (_day, _pass_number, _batch, _region, _release, _planned.preferred_region)
    ON CONFLICT DO NOTHING;

    IF NOT FOUND THEN
        SELECT *
        INTO STRICT _receipt
        FROM daybook.receipts
        WHERE (business_date, pass_number, batch) = (_day, _pass_number, _batch);

        RETURN _receipt;
    END IF;

    -- An operator may have resolved one of the batch's exceptions since the worker read the rows.
    IF _seqs <> daybook.get_unresolved_seqs(_planned) THEN
        RAISE 'the rows of batch % of % changed after it was read; retry the batch', _batch, _day
            USING ERRCODE = 'serialization_failure';
    END IF;

    -- 3. Insert the statements. Those of erased IDs are stored without their details.
    PERFORM daybook.lock_erasure(_shared => true);

    _erased := daybook.get_erased_seqs(_processed_rows);
    IF NOT isempty(_erased) THEN
        _processed_rows := daybook.redact_processed_rows(_day, _processed_rows, _erased);
    END IF;

    SELECT inserted, rest
    INTO _inserted, _not_inserted
    FROM daybook.insert_processed_rows(_day, _processed_rows, _repeated_seqs, _query_first);

    -- A statement that reuses an ID in daybook.deleted_ids is a restore, or else that ID's next version.
    IF EXISTS (SELECT FROM daybook.deleted_ids) THEN
        PERFORM daybook.reclaim_deleted_ids(
            ARRAY(SELECT id FROM unnest(_processed_rows) WHERE NOT seq <@ _not_inserted)
        );
    END IF;

    -- A row that restores a missing statement was counted when it was first handled, so it skips the steps below.
    IF NOT isempty(_planned.restores) THEN
        SELECT restored, unrestored
        INTO _restored, _unrestored
        FROM daybook.finish_restores(_day, _pass_number, _processed_rows, _seqs * _planned.restores, _not_inserted);

        _seqs := _seqs - _planned.restores;
        _not_inserted := _not_inserted - _planned.restores;
    END IF;

    -- 4. Each row that was not inserted is either a duplicate or an exception. Most batches have neither, and skipping
    -- a call saves planning its queries.
    IF NOT isempty(_not_inserted) THEN
        SELECT duplicates, unlike
        INTO _duplicates, _mismatched_seqs
        FROM daybook.find_duplicates(_day, _processed_rows, _not_inserted);

        -- A restore from a duplicate's row must reproduce the stored statement, so the receipt gets that one's
        -- fingerprint.
        IF NOT isempty(_mismatched_seqs) THEN
            _fingerprints := daybook.build_stored_fingerprints(_processed_rows, _seqs, _mismatched_seqs);
        END IF;
    END IF;

    _exceptions := _not_inserted - _duplicates;
    IF NOT isempty(_exceptions) THEN
        PERFORM daybook.record_exceptions(_day, _processed_rows, _exceptions, _processed);
    END IF;

    _passed_on_retry := _seqs * _planned.retries - _exceptions;
    IF NOT isempty(_passed_on_retry) THEN
        PERFORM daybook.close_retried_exceptions(_day, _passed_on_retry, _pass_number);
    END IF;

    IF NOT isempty(_erased) THEN
        PERFORM daybook.store_first_versions(
            ARRAY(SELECT id FROM unnest(_processed_rows) WHERE seq <@ _erased AND NOT seq <@ _not_inserted)
        );
        PERFORM daybook.redact_pool_rows(_day, _erased);
    END IF;

    -- Retries and the rows of a closed day are excluded from the flags' counts. They are exceptions for other reasons,
    -- so they would trigger any guard.
    PERFORM daybook.record_flag_counts(
        _day, _seqs - _planned.retries, _exceptions, _flag_versions, _flags_on, _flags_off
    )
    WHERE NOT daybook.is_closed(_day);

    -- 5. Complete the receipt. recorded comes from the insert's row count rather than from the sets of seqs, so that
    -- the comparison with the plan in daybook.settle_pass is an independent check.
    UPDATE daybook.receipts
    SET recorded = _inserted - _restored,
        recorded_seqs = _seqs - _not_inserted,
        duplicates = daybook.count_seqs(_duplicates),
        duplicate_seqs = _duplicates,
        duplicate_hashes = ARRAY(
            SELECT hashtext(id)
            FROM unnest(_processed_rows)
            WHERE NOT isempty(_duplicates) AND seq <@ _duplicates
        ),
        exceptions = daybook.count_seqs(_exceptions - _planned.retries),
        exception_seqs = _exceptions,
        passed_on_retry = daybook.count_seqs(_passed_on_retry),
        restored = _restored,
        unrestored = _unrestored,
        fingerprints = _fingerprints,
        revision_step = CASE WHEN _inserted > 0 THEN daybook.generate_revision_step() ELSE 0 END
    WHERE (business_date, pass_number, batch) = (_day, _pass_number, _batch)
    RETURNING * INTO _receipt;

    RETURN _receipt;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.write_batch FROM PUBLIC;

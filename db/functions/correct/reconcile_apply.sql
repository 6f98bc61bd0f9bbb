-- Reconciliations, part 4: storing the source's added and changed statements, for daybook.apply_batch.
--
-- Every statement must come from a pool row that a receipt references. The result is the same as if the day had been
-- relisted and an operator had resolved each conflict as 'replaced':
--
--   - The row of an ID that has never had a statement counts as recorded.
--   - Any other row becomes an exception that is inserted already closed as 'replaced'.
--
-- No pass is opened, so the day's state does not change. The receipt and the origin have no pass number.

-- Copies the source row of each of _statements into the pool, and returns the statements with pool_seq set to the new
-- pool rows. On input, pool_seq is a seq of daybook.source_rows.
CREATE OR REPLACE FUNCTION daybook.copy_source_rows_to_pool(
    b daybook.restatement_batches,
    _statements daybook.statements[]
)
RETURNS daybook.statements[]
LANGUAGE sql
AS $$
    WITH numbered AS MATERIALIZED (
        SELECT s AS whole_row, s.pool_seq AS source_seq, nextval('daybook.pool_seq_seq') AS new_seq
        FROM unnest(_statements) AS s
    ),
    copy_rows AS (
        INSERT INTO daybook.pool (
            seq, id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        )
        OVERRIDING SYSTEM VALUE
        SELECT new_seq, id, business_date, account, currency, region, opening, credits, debits, closing, details,
               invalid -- set if the row has been redacted
        FROM numbered
        -- If the source row has been deleted, the INSERT fails on a NULL id.
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.source_rows
            WHERE (restatement, business_date, seq) = (b.restatement, b.business_date, source_seq)
            OFFSET 0 -- forces an index lookup for each row
        ) AS source_row ON true
    )
    SELECT ARRAY(SELECT jsonb_populate_record(whole_row, jsonb_build_object('pool_seq', new_seq)) FROM numbered)
$$;

-- Stores the statements _added, whose IDs have never had a statement. Unlike a statement that a batch records, each
-- immediately gets a version 1, which records _made_by and _reason and allows a restore without the Processor.
CREATE OR REPLACE FUNCTION daybook.store_added_statements(_added daybook.statements[], _made_by text, _reason text)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM daybook.assert_not_closed(min(business_date)) FROM unnest(_added);

    PERFORM daybook.insert_statements(_added);

    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at, made_by, made_why)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(added), now(), _made_by, _reason
    FROM unnest(_added) AS added;
EXCEPTION WHEN unique_violation THEN
    -- A new ID has no row to lock. The caller retries on this SQLSTATE, and the retry skips that statement.
    RAISE 'a concurrent transaction stored one of the % added statements; repeat the command', cardinality(_added)
        USING ERRCODE = 'lock_not_available';
END $$;

-- Stores the statements _changed as the next versions of their IDs, each with a closed exception for its pool row.
CREATE OR REPLACE FUNCTION daybook.store_changed_statements(
    _number integer,
    _changed daybook.statements[],
    _actor text,
    _reason text
)
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.exceptions (
        seq, business_date, id,
        kind, reason, retryable, lost,
        incoming, stored, previous,
        resolution, closed_at, closed_by, closed_login, closed_reason, restatement
    )
    SELECT changed.pool_seq, changed.business_date, changed.id,
           'conflict', 'a reconciliation found that the source had changed', false, false,
           to_jsonb(changed), existing.statement, existing.statement,
           'replaced', now(), _actor, session_user, _reason, _number
    FROM unnest(_changed) AS changed
    LEFT JOIN LATERAL (
        SELECT to_jsonb(s) AS statement
        FROM daybook.statements AS s
        WHERE s.id = changed.id
        OFFSET 0 -- forces an index lookup for each row
    ) AS existing ON true;

    SELECT daybook.store_corrections(_changed, daybook.format_actor(_actor, session_user, _number), _reason);
$$;

-- Closes the open exceptions that the statements _stored make obsolete, as daybook.close_outdated_exceptions does after
-- a pass: an invalid row that has been corrected, and a conflict whose incoming statement is now stored.
CREATE OR REPLACE FUNCTION daybook.close_reconciled_exceptions(_stored daybook.statements[])
RETURNS void
LANGUAGE sql
AS $$
    WITH open_exceptions AS MATERIALIZED (
        SELECT e.seq, s.pool_seq
        FROM unnest(_stored) AS s,
             LATERAL (SELECT * FROM daybook.exceptions WHERE id = s.id OFFSET 0) AS e -- an index lookup per row
        WHERE resolution IS NULL
          AND NOT lost
          AND CASE
              WHEN kind = 'invalid' THEN stored IS NULL AND e.business_date = s.business_date
              ELSE (incoming ->> 'row_digest')::bytea = s.row_digest
          END
    )
    UPDATE daybook.exceptions AS e
    SET resolution = CASE WHEN kind = 'invalid' THEN 'corrected' ELSE 'repeated' END,
        closed_at = now(),
        closed_by = 'daybook',
        closed_reason = format('a reconciliation stored its statement, from row %s', pool_seq)
    FROM open_exceptions
    WHERE e.seq = open_exceptions.seq AND resolution IS NULL
$$;

-- Inserts the receipt and the origin for the pool rows of _added and _changed.
CREATE OR REPLACE FUNCTION daybook.insert_receipt_and_origin(
    b daybook.restatement_batches,
    _added daybook.statements[],
    _changed daybook.statements[],
    _actor text
)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _day        date := b.business_date;
    _recorded   int8multirange := daybook.get_statement_seqs(_added);
    _exceptions int8multirange := daybook.get_statement_seqs(_changed);
    _batch      integer;
BEGIN
    -- This locks the day's day_totals row, which serializes applies of the same day and makes _batch unique.
    PERFORM daybook.increment_revision(ARRAY[_day]);
    _batch := (
        SELECT coalesce(max(batch), 0) + 1 FROM daybook.receipts WHERE business_date = _day AND kind = 'reconciliation'
    );

    -- daybook.get_unhandled_seqs reads only the receipts of passes, so add these rows directly to handled_seqs.
    UPDATE daybook.day_totals
    SET handled_seqs = handled_seqs + _recorded + _exceptions,
        span = range_merge(span, range_merge(_recorded + _exceptions))
    WHERE business_date = _day;

    INSERT INTO daybook.receipts (
        business_date, batch, kind, preferred_region, release,
        recorded, recorded_seqs, exceptions, exception_seqs, duplicate_hashes, fingerprints
    )
    SELECT _day, _batch, 'reconciliation', '', b.release,
           cardinality(_added), _recorded, cardinality(_changed), _exceptions, '{}',
           string_agg(substr(daybook.compute_base_digest(s), 1, 4), '' ORDER BY pool_seq)
    FROM unnest(_added || _changed) AS s;

    INSERT INTO daybook.origins (business_date, seqs, name, sha256, is_from_source, restatement, added_by, added_login)
    VALUES (_day, _recorded + _exceptions, b.source_name, b.source_sha256, true, b.restatement, _actor, session_user);

    PERFORM daybook.publish_event('receipt', _day, NULL, _batch, cardinality(_added))
    WHERE cardinality(_added) > 0;
END $$;

-- Stores the added and changed statements of the batch b. The caller holds the day's lock, and has locked the IDs of
-- _changed, which are the only ones that have had a statement.
CREATE OR REPLACE FUNCTION daybook.store_reconciled_statements(
    b daybook.restatement_batches,
    _added daybook.statements[],
    _changed daybook.statements[],
    _actor text,
    _reason text
)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    -- No plan reads these rows, so this is the only check for reused seqs.
    IF daybook.is_sequence_behind() THEN
        RAISE 'the pool.seq sequence is behind the highest seq in use, so restatement % cannot be applied; '
            'run "starter setup" to repair it, and then repeat the command', b.restatement
            USING ERRCODE = 'YB005';
    END IF;

    _added := daybook.copy_source_rows_to_pool(b, _added);
    _changed := daybook.copy_source_rows_to_pool(b, _changed);

    PERFORM daybook.store_added_statements(_added, daybook.format_actor(_actor, session_user, b.restatement), _reason);
    PERFORM daybook.close_reconciled_exceptions(_added || _changed);
    PERFORM daybook.store_changed_statements(b.restatement, _changed, _actor, _reason);
    PERFORM daybook.insert_receipt_and_origin(b, _added, _changed, _actor);
END $$;

-- Publishes a new 'settled' event for each settled day to which the restatement _number has added statements. Consumers
-- may be waiting for that event, as they do after late rows. It considers only the automatic batch _batch or, if that
-- is NULL, the batches that an operator has applied.
CREATE OR REPLACE FUNCTION daybook.republish_settled_events(_number integer, _batch integer DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _day date;
BEGIN
    FOR _day IN
        SELECT DISTINCT business_date
        FROM daybook.restatement_batches
        WHERE restatement = _number AND added > 0 AND applied > 0 AND coalesce(batch = _batch, NOT is_automatic)
        ORDER BY business_date
    LOOP
        -- With this lock held, a running pass has either settled, or will see the added statements and publish the
        -- event.
        PERFORM daybook.lock_day(_day, _shared => true);

        PERFORM daybook.publish_settled_event(_day, daybook.get_last_finished_pass(_day), now())
        WHERE daybook.is_fully_handled(_day);
    END LOOP;
END $$;

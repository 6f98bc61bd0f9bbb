-- Expiry, part 2: deleting an expired day's rows in batches.
--
-- The entry point is daybook.delete_expired_batch, near the end of this file. Each function before it deletes one kind
-- of row of the days up to _through, and reports whether it found any.

-- Returns the maximum number of rows that one batch deletes.
CREATE OR REPLACE FUNCTION daybook.get_expiry_batch_size()
RETURNS integer
LANGUAGE sql IMMUTABLE
AS $$
    SELECT 5000
$$;

-- Deletes stored balances, oldest first, and retains each account's final balances for the continuity check. An
-- account's day is deleted atomically, so the check returns the same results between any two batches.
CREATE OR REPLACE FUNCTION daybook.delete_expired_balances(_through date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _day          date := (SELECT min(business_date) FROM daybook.links);
    _last_account text;
BEGIN
    IF (_day <= _through) IS NOT TRUE THEN
        RETURN false;
    END IF;

    PERFORM daybook.lock_continuity(false), daybook.lock_continuity(true);

    SELECT max(account)
    INTO _last_account
    FROM (
        SELECT account
        FROM daybook.links
        WHERE business_date = _day
        ORDER BY account
        LIMIT daybook.get_expiry_batch_size()
    ) AS next_rows;

    WITH deleted AS (
        DELETE FROM daybook.links
        WHERE business_date = _day AND account <= _last_account
        RETURNING *
    ),
    delete_account_dates AS (
        DELETE FROM daybook.account_dates
        WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid
                FROM daybook.account_dates
                WHERE (account, currency) = (deleted.account, deleted.currency) AND last_date <= _day
            )
            FROM deleted
        ))
    )
    INSERT INTO daybook.last_closings (account_hash, business_date, closings)
    SELECT daybook.hash_account(account, currency), _day, array_agg(closing ORDER BY id)
    FROM deleted
    WHERE is_last
    GROUP BY account, currency
    ON CONFLICT (account_hash) DO UPDATE
    SET business_date = excluded.business_date,
        closings = excluded.closings;

    RETURN true;
END $$;

-- Deletes a batch of the handled pool rows of _day. They count as pruned, so the day's counts do not change.
CREATE OR REPLACE FUNCTION daybook.delete_expired_pool_rows(_day date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _seqs int8multirange;
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.pool WHERE business_date = _day) THEN
        RETURN false;
    END IF;

    PERFORM daybook.lock_day(_day);

    WITH next_rows AS (
        SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM daybook.list_pool_rows(_day, daybook.get_handled_seqs(_day))
        LIMIT daybook.get_expiry_batch_size()
    )
    SELECT range_agg(int8range(seq, seq + 1))
    INTO _seqs
    FROM next_rows
    WHERE bytes_before < daybook.get_bulk_byte_limit();

    RETURN _seqs IS NOT NULL AND daybook.delete_pool_rows(_day, _seqs) > 0;
END $$;

-- Deletes the remaining records of _ids, which have neither a statement nor a version. Rows of later days are retained,
-- without their copies of the expired statements.
CREATE OR REPLACE FUNCTION daybook.delete_id_records(_ids text[])
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    DELETE FROM daybook.deleted_ids WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.deleted_ids);

    DELETE FROM daybook.damage WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.damage);

    UPDATE daybook.repairs SET found = NULL WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.repairs);

    -- An open conflict is a reuse of the ID that preceded this deletion. A re-run can now record it.
    UPDATE daybook.exceptions
    SET stored = NULL,
        previous = NULL,
        retryable = retryable OR (kind = 'conflict' AND resolution IS NULL AND NOT daybook.is_erased(id))
    WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.exceptions);

    PERFORM daybook.release_erased_ids(_ids);
END $$;

-- Releases the erased IDs in _ids that no day references, so that they can be reused.
CREATE OR REPLACE FUNCTION daybook.release_erased_ids(_ids text[])
RETURNS void
LANGUAGE sql
AS $$
    DELETE FROM daybook.erased_ids
    WHERE EXISTS (SELECT FROM daybook.erased_ids) -- skips all lookups while the table is empty
      AND id = ANY (_ids)
      AND NOT EXISTS (SELECT FROM daybook.list_days_with_id(id))
$$;

CREATE OR REPLACE FUNCTION daybook.delete_expired_exceptions(_through date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _ids text[];
BEGIN
    WITH deleted AS (
        DELETE FROM daybook.exceptions
        WHERE seq = ANY (ARRAY(
            SELECT seq FROM daybook.exceptions WHERE business_date <= _through LIMIT daybook.get_expiry_batch_size()
        ))
        RETURNING id
    )
    SELECT array_agg(id) INTO _ids FROM deleted;

    PERFORM daybook.release_erased_ids(_ids);

    RETURN _ids IS NOT NULL;
END $$;

-- Deletes the previewed changes and source rows of one restatement batch of the days up to _through.
CREATE OR REPLACE FUNCTION daybook.delete_expired_previews(_through date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    b daybook.restatement_batches;
BEGIN
    SELECT *
    INTO b
    FROM daybook.restatement_batches AS batches
    WHERE business_date <= _through
      AND (
          (
              SELECT true
              FROM daybook.previewed_changes
              WHERE (restatement, batch) = (batches.restatement, batches.batch)
              LIMIT 1
          )
          OR (
              SELECT true
              FROM daybook.source_rows
              WHERE (restatement, business_date) = (batches.restatement, batches.business_date)
                AND seq >= lower(seqs) AND seq < upper(seqs)
              LIMIT 1
          )
      )
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    DELETE FROM daybook.previewed_changes WHERE (restatement, batch) = (b.restatement, b.batch);

    DELETE FROM daybook.source_rows
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs);

    RETURN true;
END $$;

-- Deletes the statements at _ctids, returns their IDs, and records their page ranges for
-- daybook.resummarize_brin_ranges.
CREATE OR REPLACE FUNCTION daybook.delete_statements(_ctids tid[])
RETURNS text[]
LANGUAGE plpgsql
AS $$
DECLARE
    _pages_per_range CONSTANT integer := 128; -- PostgreSQL's default, which statements_by_day has
    _ids             text[];
BEGIN
    -- The setting makes the triggers ignore this deletion, which is not manual. It is allowed on a closed day.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH deleted AS (
        DELETE FROM daybook.statements
        WHERE ctid = ANY (_ctids)
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM deleted) INTO _ids;
    PERFORM set_config('daybook.correcting', '', true);

    INSERT INTO daybook.stale_summaries (first_page)
    SELECT DISTINCT (row_ctid::text::point)[0]::bigint / _pages_per_range * _pages_per_range
    FROM unnest(_ctids) AS row_ctid
    ON CONFLICT (first_page) DO UPDATE
    SET summarised_in = NULL;

    RETURN _ids;
END $$;

-- Deletes IDs that have versions, each with all its versions and its statement.
CREATE OR REPLACE FUNCTION daybook.delete_expired_histories(_through date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _ids text[];
BEGIN
    -- Start with the latest day. Earlier days have only IDs that moved to a later day, most of which are retained.
    _ids := ARRAY(
        SELECT id
        FROM daybook.versions
        WHERE business_date <= _through AND daybook.is_id_expirable(id, _through)
        ORDER BY business_date DESC
        LIMIT daybook.get_expiry_batch_size() / 2
    );
    IF _ids = '{}' THEN
        RETURN false;
    END IF;

    -- A concurrent transaction on an open day may be storing a statement under a void ID.
    PERFORM daybook.lock_ids(_ids);
    _ids := ARRAY(SELECT DISTINCT id FROM unnest(_ids) AS id WHERE daybook.is_id_expirable(id, _through));

    DELETE FROM daybook.versions WHERE id = ANY (_ids);

    PERFORM daybook.delete_statements(ARRAY(SELECT ctid FROM daybook.statements WHERE id = ANY (_ids)));
    PERFORM daybook.delete_id_records(_ids);

    RETURN true;
END $$;

-- Deletes statements that have no versions.
CREATE OR REPLACE FUNCTION daybook.delete_expired_statements(_through date)
RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
    _ctids tid[];
BEGIN
    WITH next_rows AS (
        SELECT ctid AS row_ctid,
               sum(pg_column_size(details)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM daybook.statements AS s
        WHERE business_date <= _through
          AND (SELECT true FROM daybook.versions WHERE id = s.id AND version = 1) IS NULL
        LIMIT daybook.get_expiry_batch_size()
    )
    SELECT array_agg(row_ctid)
    INTO _ctids
    FROM next_rows
    WHERE coalesce(bytes_before, 0) < daybook.get_bulk_byte_limit();

    IF _ctids IS NULL THEN
        RETURN false;
    END IF;

    PERFORM daybook.delete_id_records(daybook.delete_statements(_ctids));

    RETURN true;
END $$;

-- Deletes the remaining rows, which are few or have no index by date, and marks the deletion of _day as complete.
CREATE OR REPLACE FUNCTION daybook.finish_expiry(_day date)
RETURNS void
LANGUAGE sql
SET enable_seqscan = on
SET enable_hashjoin = on
AS $$
    SELECT daybook.lock_day(_day), daybook.lock_continuity(false), daybook.lock_continuity(true);

    -- The continuity check.
    DELETE FROM daybook.breaks WHERE business_date <= _day;
    DELETE FROM daybook.acceptances WHERE business_date <= _day;
    DELETE FROM daybook.linked_days WHERE business_date <= _day;
    DELETE FROM daybook.account_dates WHERE last_date <= _day;
    UPDATE daybook.breaks SET previous_id = NULL WHERE previous_date <= _day AND previous_id IS NOT NULL;

    -- An account with no statement for over 400 days is assumed to be closed. The margin allows for yearly statements.
    DELETE FROM daybook.last_closings
    WHERE business_date < _day - 400
      AND (account_hash IN (SELECT daybook.hash_account(account, currency) FROM daybook.account_dates)) IS NOT TRUE;

    -- Restatements. A later day's previewed change may contain a statement that it would have moved out of this day.
    WITH moves AS (
        DELETE FROM daybook.previewed_changes
        WHERE was_date <= _day
        RETURNING restatement, batch, (processed_row).seq
    )
    DELETE FROM daybook.source_rows AS source_row
    USING moves JOIN daybook.restatement_batches AS b USING (restatement, batch)
    WHERE (source_row.restatement, source_row.business_date, source_row.seq)
        = (b.restatement, b.business_date, moves.seq);

    DELETE FROM daybook.unlisted_ids WHERE business_date <= _day;
    DELETE FROM daybook.reconciled_days WHERE business_date <= _day;
    DELETE FROM daybook.accepted_differences WHERE business_date <= _day;

    UPDATE daybook.restatement_batches SET skipped_ids = NULL WHERE business_date <= _day AND skipped_ids IS NOT NULL;

    DELETE FROM daybook.attempt_states AS a
    USING daybook.restatements AS r
    JOIN daybook.restatement_batches AS b ON b.restatement = r.number
    WHERE (a.token, a.batch) = (r.token, b.batch) AND b.business_date <= _day;

    UPDATE daybook.restatements SET listing_error = NULL WHERE split_through < _day AND listing_error IS NOT NULL;

    -- An erased ID may have had only a previewed change. It is released once the day of the erasure has expired.
    SELECT daybook.release_erased_ids(ARRAY(
        SELECT id FROM daybook.erased_ids WHERE erasure IN (SELECT number FROM daybook.erasures WHERE begun_at < _day)
    ));

    -- The day's per-row records. Pool rows that were deleted manually now also count as pruned.
    DELETE FROM daybook.repairs WHERE business_date <= _day;
    DELETE FROM daybook.missing_statement_claims WHERE business_date <= _day;
    DELETE FROM daybook.pruned_listings WHERE business_date <= _day;
    DELETE FROM daybook.erased_rows WHERE business_date <= _day;
    DELETE FROM daybook.verifications WHERE business_date <= _day;
    UPDATE daybook.receipts SET fingerprints = '', duplicate_hashes = '{}' WHERE business_date = _day;
    SELECT daybook.redact_errors(_day);

    UPDATE daybook.day_totals
    SET pruned = daybook.count_seqs(handled),
        pruned_seqs = handled
    FROM daybook.complement_seqs(daybook.get_unhandled_seqs(_day)) AS handled
    WHERE business_date = _day;

    -- A consumer may have partly read an event that an erasure published after the day expired.
    DELETE FROM daybook.events AS e
    WHERE business_date <= _day
      AND NOT EXISTS (SELECT FROM daybook.versions WHERE position = e.position OFFSET 0)
      AND NOT EXISTS (SELECT FROM daybook.subscriptions WHERE NOT e.position <@ read_positions);

    UPDATE daybook.expired_days SET deleted_at = now() WHERE business_date = _day;
$$;

-- Deletes the next batch of expired rows and returns true. Returns false if none remains.
CREATE OR REPLACE FUNCTION daybook.delete_expired_batch()
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- A batch touches few rows of large tables, regardless of the statistics for a partly deleted day.
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET work_mem = '64MB'
AS $$
DECLARE
    _day              date;
    _is_at_statements boolean;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_expiry();

    SELECT business_date, is_at_statements
    INTO _day, _is_at_statements
    FROM daybook.expired_days
    WHERE deleted_at IS NULL;

    -- Statements are deleted last, because confirming that none remains is the slowest query. Their many batches skip
    -- the other queries, which run once more at the end.
    IF _is_at_statements THEN
        IF daybook.delete_expired_statements(_day) THEN
            RETURN true;
        END IF;
    END IF;

    CASE
    WHEN _day IS NULL THEN
        RETURN false;
    WHEN daybook.delete_expired_balances(_day) THEN
    WHEN daybook.delete_expired_pool_rows(_day) THEN
    WHEN daybook.delete_expired_exceptions(_day) THEN
    WHEN daybook.delete_expired_previews(_day) THEN
    WHEN daybook.delete_expired_histories(_day) THEN
    WHEN daybook.delete_expired_statements(_day) THEN
        UPDATE daybook.expired_days SET is_at_statements = true WHERE business_date = _day;
    ELSE
        PERFORM daybook.finish_expiry(_day);
    END CASE;

    RETURN true;
END $$;

-- Resummarizes the next BRIN page ranges from which expiry has deleted rows, and returns true. Returns false if none
-- remains for the housekeeping run _run_id, or if a vacuum holds the table lock.
--
-- A summary in the BRIN index by date never shrinks. Once a new day reuses such pages, their summary would span every
-- date since the expired one, and each search by date would read them. Two runs summarize each range, because a deleted
-- row is still included while it is visible to an older transaction.
CREATE OR REPLACE FUNCTION daybook.resummarize_brin_ranges(_run_id text)
RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms'
AS $$
DECLARE
    _pages bigint[] := ARRAY(
        SELECT first_page FROM daybook.stale_summaries WHERE summarised_in IS DISTINCT FROM _run_id LIMIT 16
    );
BEGIN
    PERFORM daybook.assert_schema_version();

    -- A vacuum may have truncated these pages from the table. Their summary is then removed and not recreated.
    PERFORM brin_desummarize_range('daybook.statements_by_day', page),
            brin_summarize_range('daybook.statements_by_day', page)
    FROM unnest(_pages) AS page;

    DELETE FROM daybook.stale_summaries WHERE first_page = ANY (_pages) AND summarised_in IS NOT NULL;
    UPDATE daybook.stale_summaries SET summarised_in = _run_id WHERE first_page = ANY (_pages);

    RETURN _pages <> '{}';
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.delete_expired_batch, daybook.resummarize_brin_ranges FROM PUBLIC;

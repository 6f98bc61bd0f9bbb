-- Reconciliations, part 1: listing the source again.
--
-- A reconciliation is a restatement (preview.sql) whose input is the source's current rows instead of the pool.
--
--   1. daybook.open_reconciliation creates it.
--   2. For each day in order, a worker compares the digest of each source row with the input digests of the day's
--      statements, and copies the rows that match none into daybook.source_rows. In the same transaction,
--      daybook.finish_source_copy finds the statements that the source no longer has, and creates the day's batches.
--   3. Workers process those batches as they do a preview's, and compare them (reconcile_compare.sql).
--   4. After the last day, daybook.finish_reconciliation completes the result (reconcile_finish.sql).
--   5. Its differences are applied (apply.sql, reconcile_apply.sql and reconcile_automatic.sql), accepted
--      (differences.sql) or superseded (reconcile_supersede.sql).
--
-- Until it is applied, it acquires no day lock and writes only the restatement tables.

-- Creates a reconciliation of the days from _first to _last, and returns it. _account is NULL for all accounts.
CREATE OR REPLACE FUNCTION daybook.open_reconciliation(_first date, _last date, _account text, _actor text)
RETURNS daybook.restatements
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    _reconciliation daybook.restatements;
BEGIN
    PERFORM daybook.assert_schema_version();

    IF NOT (SELECT source FROM daybook.settings) THEN
        RAISE 'this deployment has no source to reconcile with; start a worker that has one (see docs/source.md), '
            'or use "starter restate preview" for statements from files and feeders'
            USING ERRCODE = 'YB003';
    END IF;

    IF _last > daybook.get_last_ended_day(now()) THEN
        RAISE '% has not ended, so the source cannot be queried for it yet; reconcile days up to %',
            _last, daybook.get_last_ended_day(now())
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.assert_not_expired(_first);

    INSERT INTO daybook.restatements (
        number, first_date, last_date, flags_on, flags_off, split_through,
        previewed_by, previewed_login, is_reconciliation, account
    )
    SELECT daybook.allocate_restatement_number(), _first, _last, '{}', '{}', _first - 1, _actor, session_user, true,
           _account
    RETURNING * INTO _reconciliation;

    RETURN _reconciliation;
END $$;

-- Terminates the session of any earlier attempt at a listing of the reconciliation _number, like
-- daybook.terminate_previous_listing.
CREATE OR REPLACE FUNCTION daybook.terminate_previous_source_copy(_number integer)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.terminate_previous_attempt(-_number)
$$;

-- Returns the IDs that have a version on _day from one of the source rows _listed_seqs. The statement may since have
-- been replaced from a file. Excludes IDs that were later voided as 'gone'.
CREATE OR REPLACE FUNCTION daybook.list_previously_listed_ids(_day date, _listed_seqs int8multirange)
RETURNS SETOF text
LANGUAGE sql STABLE
AS $$
    SELECT id
    FROM daybook.versions
    WHERE business_date = _day AND (pool_seq <@ _listed_seqs OR voided = 'gone')
    GROUP BY id
    HAVING (array_agg(voided ORDER BY version DESC))[1] IS DISTINCT FROM 'gone'
$$;

-- Records the statements of _day whose IDs are absent from the new listing. Each that came from a listing becomes a
-- previewed change of the kind 'gone'. These changes get separate batches, which have no rows to process.
--
-- The listing consists of the copied rows, and of the statements with the pool rows _unchanged_seqs.
CREATE OR REPLACE FUNCTION daybook.record_gone_statements(
    r daybook.restatements,
    _day date,
    _unchanged_seqs int8multirange
)
RETURNS void
LANGUAGE plpgsql
-- The planner has no statistics for newly copied rows. Force a hash anti-join.
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
DECLARE
    _batch_count integer := daybook.count_batches(r.number);
    _batch_rows  integer := (SELECT batch_rows FROM daybook.settings);
    _listed_seqs int8multirange;
BEGIN
    -- Rows listed after this transaction began may be newer than this transaction's copy of the source.
    SELECT range_agg(seqs)
    INTO _listed_seqs
    FROM daybook.origins
    WHERE business_date = _day AND is_from_source AND added_at < now();

    WITH unlisted AS MATERIALIZED (
        SELECT id, account, pool_seq
        FROM daybook.statements AS s
        WHERE business_date = _day
          AND CASE
              WHEN pool_seq <@ _unchanged_seqs THEN false
              -- It may have been replaced since the worker read its digest.
              ELSE (
                  SELECT true FROM daybook.versions AS v WHERE v.id = s.id AND v.pool_seq <@ _unchanged_seqs LIMIT 1
              ) IS NULL
          END
          AND NOT EXISTS (
              SELECT FROM daybook.source_rows AS source_row
              WHERE (source_row.restatement, source_row.business_date, source_row.id) = (r.number, _day, s.id)
          )
    ),
    insert_unlisted_ids AS (
        INSERT INTO daybook.unlisted_ids (restatement, business_date, id_hashes)
        SELECT r.number, _day, ARRAY(SELECT hashtextextended(id, 0) FROM unlisted)
        WHERE EXISTS (SELECT FROM unlisted)
    ),
    gone AS (
        SELECT _batch_count + 1 + (row_number() OVER (ORDER BY id) - 1) / _batch_rows AS batch,
               (SELECT s FROM daybook.statements AS s WHERE s.id = unlisted.id) AS stored
        FROM unlisted
        WHERE (r.account IS NULL OR account = r.account)
          AND (pool_seq <@ _listed_seqs OR id IN (SELECT daybook.list_previously_listed_ids(_day, _listed_seqs)))
        OFFSET 0 -- looks up each statement once instead of once per reference below
    ),
    inserted AS (
        INSERT INTO daybook.previewed_changes (
            restatement, batch, kind, version, gap, was_date, was, processed_row.id, overrides_decision
        )
        SELECT r.number, batch, 'gone', coalesce(latest.version, 1),
               greatest((stored).credits, (stored).debits), _day, daybook.convert_to_processed_row(stored), (stored).id,
               latest.id IS NOT NULL AND daybook.get_decision_time((stored).id, (stored).pool_seq) IS NOT NULL
        FROM gone
        LEFT JOIN daybook.get_latest_version((stored).id) AS latest ON true
        RETURNING batch
    )
    INSERT INTO daybook.restatement_batches (restatement, batch, business_date, seqs, unchanged, changed, rejected)
    SELECT DISTINCT r.number, batch, _day, '{}'::int8multirange, 0, 0, 0
    FROM inserted;
END $$;

-- Splits the source rows of _day into batches, by row count and size in bytes.
--
-- Unlike a plan, this need not put an ID's rows in one batch, because no batch stores a statement. It only marks the
-- repeated IDs, so that daybook.finish_reconciliation can deduplicate them.
CREATE OR REPLACE FUNCTION daybook.split_source_rows(_number integer, _day date, _source text, _sha256 bytea)
RETURNS void
LANGUAGE plpgsql
SET enable_hashagg = off -- sorting bare integers takes half as long as hashing them
AS $$
DECLARE
    _batch_count     integer := daybook.count_batches(_number);
    _settings        daybook.settings := (SELECT settings FROM daybook.settings);
    _min_row_bytes   integer := _settings.batch_bytes / _settings.batch_rows;
    _repeated_hashes bigint[];
    _repeats         int8multirange;
BEGIN
    _repeated_hashes := ARRAY(
        SELECT hashtextextended(id, 0)
        FROM daybook.source_rows
        WHERE (restatement, business_date) = (_number, _day)
        GROUP BY 1
        HAVING count(*) > 1
    );

    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _repeats
    FROM daybook.source_rows
    WHERE cardinality(_repeated_hashes) > 0 -- skips this scan if no ID is repeated
      AND (restatement, business_date) = (_number, _day)
      -- IS TRUE prevents the planner from converting this to a join.
      AND (hashtextextended(id, 0) IN (SELECT unnest(_repeated_hashes))) IS TRUE;

    WITH numbered AS (
        SELECT seq, sum(greatest(size, _min_row_bytes)) OVER rows_before / (_min_row_bytes * _settings.batch_rows)
            AS chunk
        FROM daybook.source_rows
        WHERE (restatement, business_date) = (_number, _day)
        WINDOW rows_before AS (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    chunks (seqs) AS (
        SELECT int8multirange(int8range(min(seq), max(seq) + 1))
        FROM numbered
        GROUP BY coalesce(chunk, 0)
    )
    INSERT INTO daybook.restatement_batches (
        restatement, batch, business_date, seqs, repeats, listed_at, source_name, source_sha256
    )
    SELECT _number, _batch_count + row_number() OVER (ORDER BY seqs), _day, seqs, seqs * _repeats,
           now(), _source, _sha256
    FROM chunks;
END $$;

-- Completes a reconciliation's listing of _day. This is the last call of the transaction that copied the rows, so its
-- failure rolls them back. _unchanged_seqs are the pool rows of the statements whose input the source has returned.
-- _has_unmatched is false if those are all the day's statements, so that none can be gone.
CREATE OR REPLACE FUNCTION daybook.finish_source_copy(
    _number integer,
    _token uuid,
    _day date,
    _source text,
    _sha256 bytea,
    _unchanged_seqs int8multirange,
    _has_unmatched boolean
)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '128MB'
AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_preview(_number, _token, _shared => false);

    IF _day <= _restatement.split_through THEN
        RAISE 'another attempt has already listed % for restatement %', _day, _number
            USING ERRCODE = 'serialization_failure';
    ELSIF _day > _restatement.split_through + 1 THEN
        PERFORM daybook.raise_lost_step_error(_number);
    END IF;

    PERFORM daybook.assert_not_expired(_day);
    PERFORM daybook.record_gone_statements(_restatement, _day, _unchanged_seqs) WHERE _has_unmatched;
    PERFORM daybook.split_source_rows(_number, _day, _source, _sha256);

    INSERT INTO daybook.reconciled_days (restatement, business_date, listed_at, unchanged_seqs, unchanged)
    SELECT _number, _day, now(), _unchanged_seqs, CASE
        WHEN _restatement.account IS NULL THEN daybook.count_seqs(_unchanged_seqs)
        ELSE (
            SELECT count(*)
            FROM daybook.statements
            WHERE business_date = _day AND account = _restatement.account AND pool_seq <@ _unchanged_seqs
        )
    END;

    UPDATE daybook.restatements SET split_through = _day, listing_error = NULL WHERE number = _number;
END $$;

-- Stores the latest error of a reconciliation's listing of _day. _error may quote a statement, so it is stored here and
-- not in Temporal.
CREATE OR REPLACE FUNCTION daybook.record_source_copy_error(_number integer, _token uuid, _day date, _error text)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1s' -- best-effort write
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.restatements
    SET listing_error = format('%s: %s', _day, _error)
    WHERE (number, token) = (_number, _token) AND split_through < _day
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.open_reconciliation,
    daybook.finish_source_copy,
    daybook.record_source_copy_error
FROM PUBLIC;

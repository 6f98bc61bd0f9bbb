-- Restatements, part 1: the preview.
--
-- A restatement runs the current Processor over days that are already recorded, for example after a bug fix in the
-- Processor. The preview computes the changes; an operator then applies or discards it (apply.sql).
--
--   1. daybook.open_restatement creates the restatement.
--   2. daybook.split_restatement splits its days into batches, as the plan of a pass does.
--   3. Workers process the batches, and daybook.write_preview stores the changes in daybook.previewed_changes.
--
-- A preview acquires no day lock and writes only the restatement tables, so it neither blocks a run nor changes a
-- statement.

-- Raises an error if any day from _first to _last is pruned or expired, because a restatement needs the original pool
-- rows.
CREATE OR REPLACE FUNCTION daybook.assert_not_pruned(_first date, _last date)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _last_pruned date := (
        SELECT max(business_date)
        FROM daybook.day_totals
        WHERE business_date BETWEEN _first AND _last AND pruned > 0
    );
BEGIN
    PERFORM daybook.assert_not_expired(_first);

    IF _last_pruned IS NOT NULL THEN
        RAISE '% has been pruned, so the pool rows of its statements no longer exist; restate only later days, '
            'or query the source again with "starter reconcile"', _last_pruned
            USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Raises an error if _day has been pruned, or if the seqs _actual differ from the expected seqs.
CREATE OR REPLACE FUNCTION daybook.assert_pool_rows_exist(_day date, _expected int8multirange, _actual int8multirange)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    PERFORM daybook.assert_not_pruned(_day, _day);

    IF _expected <> coalesce(_actual, '{}') THEN
        RAISE 'pool rows of % have been deleted manually, so that day cannot be restated; '
            'restore them from a backup, or preview a date range that excludes it', _day
            USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Allocates the number of a new restatement. It exceeds all existing numbers even if the sequence lags, as it does
-- after logical replication.
CREATE OR REPLACE FUNCTION daybook.allocate_restatement_number()
RETURNS integer
LANGUAGE sql
AS $$
    SELECT greatest(nextval('daybook.restatements_number_seq'), max(number) + 1)
    FROM daybook.restatements
$$;

-- Creates and returns a restatement of the days from _first to _last. _flags_on and _flags_off override the rules of
-- those flags for the Processor.
CREATE OR REPLACE FUNCTION daybook.open_restatement(
    _first date,
    _last date,
    _flags_on text[],
    _flags_off text[],
    _actor text
)
RETURNS daybook.restatements
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.assert_not_pruned(_first, _last);

    INSERT INTO daybook.restatements (
        number, first_date, last_date, flags_on, flags_off, split_through, previewed_by, previewed_login
    )
    SELECT daybook.allocate_restatement_number(),
           _first, _last, coalesce(_flags_on, '{}'), coalesce(_flags_off, '{}'), _first - 1, _actor, session_user
    RETURNING *;
$$;

-- Acquires a restatement's lock for a step of its preview, and returns the restatement.
--
-- Raises an error, which ends the preview's workflow, if the restatement was discarded or was lost in a failover.
-- _token is a fencing token: after a failover the same number can be reissued, but with a different token.
CREATE OR REPLACE FUNCTION daybook.lock_preview(_number integer, _token uuid, _shared boolean)
RETURNS daybook.restatements
LANGUAGE plpgsql
AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    PERFORM daybook.lock_restatement(_number, _shared);

    SELECT *
    INTO _restatement
    FROM daybook.restatements
    WHERE (number, token) = (_number, _token) AND discarded_at IS NULL;
    IF NOT FOUND THEN
        RAISE 'restatement % has been discarded; '
            'to start a new one, run "starter restate preview" or "starter reconcile"', _number
            USING ERRCODE = 'YB003';
    END IF;

    RETURN _restatement;
END $$;

-- Returns the current number of batches of the restatement _number. Batches are numbered from 1.
CREATE OR REPLACE FUNCTION daybook.count_batches(_number integer)
RETURNS integer
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(max(batch), 0)
    FROM daybook.restatement_batches
    WHERE restatement = _number
$$;

-- Splits the restatement's next day into batches and returns NULL. If no day remains, returns the total number of
-- batches. The column split_through holds the last day that has been split.
--
-- The batches contain the pool rows of the day's current statements, which excludes duplicates and exceptions.
CREATE OR REPLACE FUNCTION daybook.split_restatement(_number integer, _token uuid)
RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET work_mem = '128MB'
AS $$
DECLARE
    _restatement daybook.restatements;
    _batch_count integer;
    _day         date;
    _seqs        int8multirange;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_preview(_number, _token, _shared => false);

    _batch_count := daybook.count_batches(_number);
    _day := (
        SELECT min(business_date)
        FROM daybook.passes
        WHERE business_date > _restatement.split_through AND business_date <= _restatement.last_date
    );

    UPDATE daybook.restatements SET split_through = coalesce(_day, last_date) WHERE number = _number;
    IF _day IS NULL THEN
        RETURN _batch_count;
    END IF;

    SELECT coalesce(range_agg(int8range(pool_seq, pool_seq + 1)), '{}')
    INTO _seqs
    FROM daybook.statements
    WHERE business_date = _day AND pool_seq IS NOT NULL;

    INSERT INTO daybook.restatement_batches (restatement, batch, business_date, seqs)
    SELECT _number, _batch_count + new_batch.ordinality, _day, new_batch.seqs
    FROM daybook.settings,
         daybook.split_into_batches(
             _day, _seqs, NULL, batch_rows, batch_bytes / batch_rows
         ) WITH ORDINALITY AS new_batch;

    -- The new batches contain only the rows that still exist in the pool.
    PERFORM daybook.assert_pool_rows_exist(_day, _seqs, (
        SELECT range_agg(seqs)
        FROM daybook.restatement_batches
        WHERE restatement = _number AND batch > _batch_count
    ));

    RETURN NULL;
END $$;

-- Compares the processed rows of the preview batch b with the stored statements, and stores those that differ as
-- previewed changes. Counts each row as unchanged, changed, or rejected by the Processor or a check.
--
-- A row is not counted if, since the batches were created, its statement has been deleted or replaced from another pool
-- row.
CREATE OR REPLACE FUNCTION daybook.compare_pool_rows(
    b daybook.restatement_batches,
    _processed_rows daybook.processed_row[],
    OUT unchanged integer,
    OUT changed integer,
    OUT rejected integer
)
LANGUAGE plpgsql
AS $$
BEGIN
    -- Join each processed row (o) to its stored statement (s). Most rows do not differ, so the wide columns are
    -- computed only for those that do.
    WITH compared AS MATERIALIZED (
        SELECT o.reason IS NOT NULL AS is_rejected,
               differs,
               CASE WHEN differs THEN o END AS processed_row,
               CASE WHEN differs THEN daybook.compute_max_amount_difference(s.whole_row, o) END AS gap,
               CASE WHEN differs THEN daybook.convert_to_processed_row(s.whole_row) END AS was
        FROM unnest(_processed_rows) AS o,
        LATERAL (
            SELECT stored AS whole_row, NOT daybook.equals_statement(stored, b.business_date, o) AS differs
            FROM daybook.statements AS stored
            WHERE id = o.id AND (business_date, pool_seq) IS NOT DISTINCT FROM (b.business_date, o.seq)
            OFFSET 0 -- forces an index lookup for each row
        ) AS s
    ),
    -- The statement's version is also stored, so that daybook.apply_batch can detect a later change.
    store_changes AS (
        INSERT INTO daybook.previewed_changes (restatement, batch, version, gap, was, processed_row)
        SELECT b.restatement, b.batch, coalesce((SELECT version FROM daybook.get_latest_version((was).id)), 1),
               gap, was, processed_row
        FROM compared
        WHERE differs
    )
    SELECT count(*) FILTER (WHERE NOT differs),
           count(*) FILTER (WHERE differs AND NOT is_rejected),
           count(*) FILTER (WHERE is_rejected)
    INTO unchanged, changed, rejected
    FROM compared;
END $$;

-- Stores the result of one batch of a preview or a reconciliation, given its processed rows.
CREATE OR REPLACE FUNCTION daybook.write_preview(
    _number integer,
    _token uuid,
    _batch integer,
    _release text,
    _processed boolean,
    _flags_asked text[],
    _seqs int8multirange,
    _processed_rows daybook.processed_row[]
)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '64MB'
SET plan_cache_mode = force_generic_plan -- a custom plan would embed a copy of all the processed rows
AS $$
DECLARE
    _restatement   daybook.restatements;
    _planned_batch daybook.restatement_batches;
    _unchanged     integer;
    _changed       integer := 0;
    _rejected      integer := 0;
    _erased_seqs   int8multirange;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_preview(_number, _token, _shared => true);
    PERFORM daybook.assert_rows_processed(_processed);

    -- A concurrent attempt blocks here until the first commits, and then finds no row.
    SELECT *
    INTO _planned_batch
    FROM daybook.restatement_batches
    WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    _erased_seqs := daybook.get_erased_seqs(_processed_rows);

    IF _restatement.is_reconciliation THEN
        PERFORM daybook.assert_not_expired(_planned_batch.business_date);

        IF NOT isempty(_erased_seqs) THEN
            _processed_rows := daybook.redact_processed_rows(
                _planned_batch.business_date, _processed_rows, _erased_seqs
            );
        END IF;

        -- daybook.finish_reconciliation computes the other counts.
        _unchanged := daybook.compare_source_rows(_planned_batch, _restatement.account, _processed_rows);

        PERFORM daybook.redact_previewed_changes(_planned_batch)
        WHERE NOT isempty(_erased_seqs);
    ELSE
        PERFORM daybook.assert_pool_rows_exist(_planned_batch.business_date, _planned_batch.seqs, _seqs);

        -- Skip erased statements, because their input no longer exists.
        IF NOT isempty(_erased_seqs) THEN
            _processed_rows := ARRAY(SELECT o FROM unnest(_processed_rows) AS o WHERE NOT seq <@ _erased_seqs);
        END IF;

        SELECT * INTO _unchanged, _changed, _rejected FROM daybook.compare_pool_rows(_planned_batch, _processed_rows);
    END IF;

    UPDATE daybook.restatement_batches
    SET release = _release,
        flags_asked = _flags_asked,
        unchanged = _unchanged,
        changed = _changed,
        rejected = _rejected
    WHERE (restatement, batch) = (_number, _batch);

    DELETE FROM daybook.attempt_states WHERE (token, batch) = (_token, _batch);
END $$;

REVOKE EXECUTE ON FUNCTION daybook.open_restatement, daybook.split_restatement, daybook.write_preview FROM PUBLIC;

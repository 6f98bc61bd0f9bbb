-- Plan: find the rows that a pass must handle, cut them into batches, open the generation.

-- +goose Up
-- +goose StatementBegin

-- A region's name goes into Temporal's history and a queue's name, so only
-- plausible names get a lane, and only so many that the window stays bounded.
CREATE FUNCTION daybook.largest_regions(_day date, _seqs int8multirange) RETURNS text[] LANGUAGE sql STABLE AS $$
    WITH sizes AS MATERIALIZED (SELECT region, count(*) FROM daybook.pool_rows(_day, _seqs) GROUP BY region)
    SELECT ARRAY(SELECT region FROM sizes WHERE region ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$' ORDER BY count DESC, region LIMIT 32)
$$;

-- The hashes of the IDs that occur more than once. Two IDs that share a hash are
-- merely kept together. Sorting bare integers takes half the time of hashing them.
CREATE FUNCTION daybook.repeated_ids(_day date, _seqs int8multirange) RETURNS SETOF bigint
LANGUAGE sql STABLE SET enable_hashagg = off AS $$
    SELECT hashtextextended(id, 0) FROM daybook.pool_rows(_day, _seqs) GROUP BY 1 HAVING count(*) > 1
$$;

-- Cuts rows into batches of about _rows rows, or fewer if they are large.
--
-- A row weighs its size, but at least _unit, and a batch holds _rows units. Rows
-- that share an ID all take the place of the first, so that one batch decides
-- them together; those too many for that go, in their own places, to batches that
-- run one after the other. Neighbours are gathered into small blocks first, so
-- that the sorting and the running sum work on few rows. There is no join for the
-- planner to misjudge, and with sorts discouraged it gathers by hashing.
CREATE FUNCTION daybook.cut_by_weight(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer, _repeats boolean)
RETURNS TABLE (home text, in_order boolean, seqs int8multirange) LANGUAGE sql STABLE SET enable_sort = off AS $$
    WITH hashes AS MATERIALIZED (
        SELECT * FROM daybook.repeated_ids(_day, _seqs) WHERE _repeats
    ), pool AS NOT MATERIALIZED (
        SELECT seq, greatest(size, _unit) AS weight, coalesce(array_position(_regions, region), 0) AS lane,
               hashtextextended(id, 0) AS hash
        FROM daybook.pool_rows(_day, _seqs)
    ), repeated AS (
        SELECT seq, weight, sum(weight) OVER same_id AS together, min(seq) OVER same_id AS first, max(lane) OVER same_id AS lane
        FROM pool
        WHERE EXISTS (SELECT FROM hashes) AND (hash IN (TABLE hashes)) IS TRUE -- EXISTS spares a clean pool this scan
        WINDOW same_id AS (PARTITION BY hash)
    ), placed (seq, weight, lane, place, heavy) AS (
        SELECT seq, weight, lane, seq, weight > 4 * _unit FROM pool WHERE hash NOT IN (TABLE hashes)
        UNION ALL
        SELECT seq, weight, CASE WHEN too_many THEN -1 ELSE lane END, CASE WHEN too_many THEN seq ELSE first END,
               CASE WHEN too_many THEN weight ELSE together END > 4 * _unit
        FROM repeated, LATERAL (SELECT together > _rows * _unit) AS id (too_many)
    ), blocks AS (
        SELECT lane, CASE WHEN heavy THEN place ELSE place - place % least(_rows / 32 + 1, 128) END AS place,
               sum(weight) AS weight,
               CASE WHEN max(seq) - min(seq) + 1 = count(*) THEN int8multirange(int8range(min(seq), max(seq) + 1))
                    ELSE (SELECT range_agg(int8range(s, s + 1)) FROM unnest(array_agg(seq)) AS s) END AS seqs
        FROM placed GROUP BY 1, 2
    ), numbered AS (
        SELECT lane, seqs, div(sum(weight) OVER (PARTITION BY lane ORDER BY place) - weight, _rows * _unit) AS batch
        FROM blocks
    )
    SELECT coalesce(_regions[lane], ''), lane = -1, range_agg(seqs) FROM numbered GROUP BY lane, batch ORDER BY lane, batch
$$;

-- No batch can start until this returns, so the commonest pool, one unbroken run
-- of small rows with distinct IDs, is cut by arithmetic after a single scan.
CREATE FUNCTION daybook.cut(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer)
RETURNS TABLE (home text, in_order boolean, seqs int8multirange) LANGUAGE plpgsql STABLE AS $$
DECLARE
    p record;
BEGIN
    SELECT count(*) AS rows, count(DISTINCT hashtextextended(id, 0)) AS ids, min(seq) AS first, max(seq) AS last, max(size) AS largest
    INTO p FROM daybook.pool_rows(_day, _seqs);
    IF _regions IS NULL AND p.ids = p.rows AND p.rows = p.last - p.first + 1 AND p.largest <= _unit THEN
        RETURN QUERY SELECT '', false, int8multirange(int8range(start, least(start + _rows, p.last + 1)))
                     FROM generate_series(p.first, p.last, _rows) AS start;
    ELSE
        RETURN QUERY SELECT * FROM daybook.cut_by_weight(_day, _seqs, _regions, _rows, _unit, p.ids < p.rows);
    END IF;
END $$;

-- Returns the generation that is open for the request, or NULL if the day is
-- settled and _if_unsettled. Asking again gives the same answer.
CREATE FUNCTION daybook.plan(_day date, _run_id text, _requested_at timestamptz, _if_unsettled boolean) RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s' SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET work_mem = '128MB' AS $$
DECLARE
    _last       daybook.passes;
    _settings   daybook.settings;
    _generation integer;
    _recorded   int8multirange;
    _duplicates int8multirange;
    _excepted   int8multirange;
    _retries    int8multirange;
    _restores   int8multirange := '{}';
    _restored   bigint := 0;
    _seqs       int8multirange;
BEGIN
    PERFORM daybook.lock_day(_day);

    SELECT * INTO _last FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1;
    IF (_last.run_id, _last.requested_at, _last.state) = (_run_id, _requested_at, 'running') THEN
        RETURN _last.generation;
    END IF;
    -- A request that sat in a frozen worker must not reopen what a later one has
    -- done. The hour bounds the harm if Temporal's clock was ever set back.
    IF _last.requested_at >= _requested_at AND _last.started_at > now() - interval '1 hour' THEN
        RAISE 'a later plan exists' USING ERRCODE = 'YB001';
    END IF;
    IF _if_unsettled AND _last.state = 'settled' THEN
        IF (SELECT state FROM daybook.day(_day)) = 'settled' THEN
            RETURN NULL;
        END IF;
    END IF;

    SELECT coalesce(range_agg(recorded_seqs), '{}'), coalesce(range_agg(duplicate_seqs), '{}'), coalesce(range_agg(exception_seqs), '{}')
    INTO _recorded, _duplicates, _excepted FROM daybook.receipts WHERE business_date = _day;
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO _retries
    FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL AND retryable AND NOT lost;
    IF _last.generation IS NOT NULL THEN
        SELECT * INTO _restored, _restores FROM daybook.restore(_day, _recorded, _duplicates);
    END IF;
    -- Everything that no receipt names, rather than everything past a high-water mark: seqs commit out of order.
    _seqs := '{[-9223372036854775808, 9223372036854775807)}'::int8multirange
             - _recorded - _duplicates - _excepted + _retries + _restores;

    _generation := coalesce(_last.generation, 0) + 1;
    UPDATE daybook.passes SET state = 'superseded', ended_at = now() WHERE business_date = _day AND state = 'running';
    INSERT INTO daybook.passes (business_date, generation, run_id, requested_at, restored)
    VALUES (_day, _generation, _run_id, _requested_at, _restored);

    SELECT * INTO STRICT _settings FROM daybook.settings;
    DELETE FROM daybook.batches WHERE business_date = _day;
    INSERT INTO daybook.batches (business_date, generation, batch, home, in_order, seqs, retries, restores)
    SELECT _day, _generation, c.ordinality, c.home, c.in_order, c.seqs, c.seqs * _retries, c.seqs * _restores
    FROM daybook.cut(_day, _seqs, CASE WHEN _settings.routing = 'region' THEN daybook.largest_regions(_day, _seqs) END,
                     _settings.batch_rows, _settings.batch_bytes / _settings.batch_rows) WITH ORDINALITY AS c;
    RETURN _generation;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.plan FROM PUBLIC;

-- +goose StatementEnd

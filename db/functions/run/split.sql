-- Splitting a pass's rows into batches.
--
-- Each batch belongs to a batch group, which two columns describe. preferred_region is a region, or '' for any region.
-- in_order is true for batches that must run sequentially.

-- Returns the regions that get a separate batch group: the 32 with the most rows among _seqs.
--
-- The limit bounds the number of concurrent batches. Only names that match the pattern qualify, because a region's name
-- is used in Temporal's history and in the name of a task queue.
CREATE OR REPLACE FUNCTION daybook.list_largest_regions(_day date, _seqs int8multirange)
RETURNS text[]
LANGUAGE sql STABLE
AS $$
    -- MATERIALIZED, so that the pattern is matched once for each region and not once for each row.
    WITH sizes AS MATERIALIZED (
        SELECT region, count(*) AS row_count
        FROM daybook.list_pool_rows(_day, _seqs)
        GROUP BY region
    )
    SELECT ARRAY(
        SELECT region
        FROM sizes
        WHERE region ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$'
        ORDER BY row_count DESC, region
        LIMIT 32
    )
$$;

-- Returns the hashes of the IDs that occur more than once among _seqs. A hash collision is harmless: the rows of the
-- two IDs are merely kept in one batch.
CREATE OR REPLACE FUNCTION daybook.list_repeated_id_hashes(_day date, _seqs int8multirange)
RETURNS SETOF bigint
LANGUAGE sql STABLE
SET enable_hashagg = off -- sorting plain integers takes half as long as hashing them
AS $$
    SELECT hashtextextended(id, 0)
    FROM daybook.list_pool_rows(_day, _seqs)
    GROUP BY 1
    HAVING count(*) > 1
$$;

-- Splits _seqs into batches of about _batch_rows rows, or fewer if the rows are large. Each of _regions gets a separate
-- batch group. _has_repeats is true if any ID may occur more than once.
--
-- A row's weight is its size in bytes, but at least _min_weight, and a batch holds a weight of _batch_rows *
-- _min_weight. The query has no join, so its plan does not depend on row estimates.
CREATE OR REPLACE FUNCTION daybook.split_rows_by_weight(
    _day date,
    _seqs int8multirange,
    _regions text[],
    _batch_rows integer,
    _min_weight integer,
    _has_repeats boolean
)
RETURNS TABLE (preferred_region text, in_order boolean, seqs int8multirange)
LANGUAGE sql STABLE
SET enable_sort = off -- so that rows are grouped into blocks by hashing
AS $$
    WITH repeated_hashes AS MATERIALIZED (
        SELECT *
        FROM daybook.list_repeated_id_hashes(_day, _seqs)
        WHERE _has_repeats
    ),
    -- batch_group is the position of the row's region in _regions, or 0 for any region.
    weighted AS NOT MATERIALIZED (
        SELECT seq,
               greatest(size, _min_weight) AS weight,
               coalesce(array_position(_regions, region), 0) AS batch_group,
               hashtextextended(id, 0) AS hash
        FROM daybook.list_pool_rows(_day, _seqs)
    ),
    -- The rows that share an ID, each with the total weight, the first seq and one common batch group of that ID.
    repeated AS (
        SELECT seq,
               weight,
               sum(weight) OVER same_id AS id_weight,
               min(seq) OVER same_id AS first_seq,
               max(batch_group) OVER same_id AS batch_group
        FROM weighted
        WHERE EXISTS (SELECT FROM repeated_hashes) -- skips this scan if no ID is repeated
          AND (hash IN (TABLE repeated_hashes)) IS TRUE -- IS TRUE prevents the planner from making this a join
        WINDOW same_id AS (PARTITION BY hash)
    ),
    -- Each row gets a sort key in its batch group, which is normally its seq. Rows that share an ID all use the key of
    -- the first, so that one batch handles them together. If they exceed one batch, they keep their individual keys and
    -- go to batch group -1, whose batches run in order.
    keyed (seq, weight, batch_group, sort_key, keeps_sort_key) AS (
        SELECT seq, weight, batch_group, seq, weight > 4 * _min_weight
        FROM weighted
        WHERE hash NOT IN (TABLE repeated_hashes)
        UNION ALL
        SELECT seq,
               weight,
               CASE WHEN exceeds_batch THEN -1 ELSE batch_group END,
               CASE WHEN exceeds_batch THEN seq ELSE first_seq END,
               exceeds_batch OR id_weight > 4 * _min_weight
        FROM repeated,
             LATERAL (SELECT id_weight > _batch_rows * _min_weight) AS id (exceeds_batch)
    ),
    -- Adjacent sort keys are grouped into small blocks, so that the sort and the running sum below process few rows.
    -- A large row keeps its sort key. So does a row that must stay in order, or it could sort before a large one.
    blocks AS (
        SELECT batch_group,
               CASE WHEN keeps_sort_key THEN sort_key ELSE sort_key - sort_key % least(_batch_rows / 32 + 1, 128) END
                   AS sort_key,
               sum(weight) AS weight,
               CASE
                   WHEN max(seq) - min(seq) + 1 = count(*) THEN int8multirange(int8range(min(seq), max(seq) + 1))
                   ELSE (SELECT range_agg(int8range(s, s + 1)) FROM unnest(array_agg(seq)) AS s)
               END AS seqs
        FROM keyed
        GROUP BY 1, 2
    ),
    -- The total weight of the preceding blocks determines a block's batch.
    numbered AS (
        SELECT batch_group,
               seqs,
               div(
                   sum(weight) OVER (PARTITION BY batch_group ORDER BY sort_key) - weight, _batch_rows * _min_weight
               ) AS batch
        FROM blocks
    )
    SELECT coalesce(_regions[batch_group], ''), batch_group = -1, range_agg(seqs)
    FROM numbered
    GROUP BY batch_group, batch
    ORDER BY batch_group, batch
$$;

-- Splits _seqs into batches of _batch_rows rows, ignoring sizes and IDs. Each of _regions gets a separate batch group.
CREATE OR REPLACE FUNCTION daybook.split_rows_by_count(
    _day date,
    _seqs int8multirange,
    _regions text[],
    _batch_rows integer
)
RETURNS TABLE (preferred_region text, seqs int8multirange)
LANGUAGE sql STABLE
SET enable_sort = off -- so that rows are grouped by hashing, and stay in the order of their seqs
AS $$
    WITH batch_groups AS (
        SELECT array_position(_regions, region) AS batch_group, array_agg(seq) AS seqs
        FROM daybook.list_pool_rows(_day, _seqs)
        GROUP BY batch_group
    )
    SELECT coalesce(_regions[batch_group], ''),
           (SELECT range_agg(int8range(seq, seq + 1)) FROM unnest(seqs[start:start + _batch_rows - 1]) AS seq)
    FROM batch_groups, generate_series(1, cardinality(seqs), _batch_rows) AS start
$$;

-- Splits the day's rows _seqs into batches, and returns one row for each batch, in the order of their batch groups. The
-- arguments are those of daybook.split_rows_by_weight, and _regions is NULL unless batches are routed by region.
--
-- No batch can start until this returns, and splitting by weight is slow. So in a typical pool, which has only small
-- rows and few repeated IDs, only the rows of those IDs are split by weight. They get separate batches.
CREATE OR REPLACE FUNCTION daybook.split_into_batches(
    _day date,
    _seqs int8multirange,
    _regions text[],
    _batch_rows integer,
    _min_weight integer
)
RETURNS TABLE (preferred_region text, in_order boolean, seqs int8multirange)
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _pool_stats    record;
    _is_contiguous boolean;
    _repeated      int8multirange := '{}'; -- the rows that share an ID with another row
BEGIN
    SELECT count(*) AS row_count,
           count(*) - count(DISTINCT hashtextextended(id, 0)) AS repeats,
           min(seq) AS first_seq,
           max(seq) AS last_seq,
           max(size) AS largest_size
    INTO _pool_stats
    FROM daybook.list_pool_rows(_day, _seqs);

    IF _pool_stats.largest_size > _min_weight
       OR _pool_stats.repeats > _pool_stats.row_count / 32
       OR (_pool_stats.repeats > 0 AND _pool_stats.row_count <= _batch_rows) -- one batch is enough
    THEN
        RETURN QUERY
        SELECT *
        FROM daybook.split_rows_by_weight(_day, _seqs, _regions, _batch_rows, _min_weight, _pool_stats.repeats > 0);
        RETURN;
    END IF;

    IF _pool_stats.repeats > 0 THEN
        SELECT range_agg(int8range(seq, seq + 1))
        INTO _repeated
        FROM daybook.list_pool_rows(_day, _seqs)
        -- IS TRUE prevents the planner from making this a join.
        WHERE (hashtextextended(id, 0) IN (SELECT daybook.list_repeated_id_hashes(_day, _seqs))) IS TRUE;
    END IF;

    -- One contiguous range of seqs, without routing by region, needs no further scan.
    _is_contiguous := _regions IS NULL AND _pool_stats.row_count = _pool_stats.last_seq - _pool_stats.first_seq + 1;

    RETURN QUERY
    WITH counted (preferred_region, seqs) AS (
        SELECT '', int8multirange(int8range(start, least(start + _batch_rows, _pool_stats.last_seq + 1)))
        FROM generate_series(_pool_stats.first_seq, _pool_stats.last_seq, _batch_rows) AS start
        WHERE _is_contiguous
        UNION ALL
        SELECT *
        FROM daybook.split_rows_by_count(_day, _seqs, _regions, _batch_rows)
        WHERE NOT _is_contiguous
    ),
    batches (preferred_region, in_order, seqs) AS MATERIALIZED (
        SELECT counted.preferred_region, false, counted.seqs - _repeated
        FROM counted
        UNION ALL
        SELECT *
        FROM daybook.split_rows_by_weight(_day, _repeated, _regions, _batch_rows, _min_weight, _has_repeats => true)
        WHERE NOT isempty(_repeated)
    )
    SELECT *
    FROM batches AS batch
    WHERE NOT isempty(batch.seqs)
    ORDER BY batch.in_order DESC, array_position(_regions, batch.preferred_region) NULLS FIRST, lower(batch.seqs);
END $$;

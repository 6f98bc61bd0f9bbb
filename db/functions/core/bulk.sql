-- The size of one step of a bulk operation.
--
-- One statement's details may be 16 MiB, and PostgreSQL holds an array in memory and limits it to 1 GB. So a row limit
-- is not sufficient: any step that aggregates whole statements also limits their size in bytes.

-- Returns the total size of details, in bytes, at which a step stops adding rows.
CREATE OR REPLACE FUNCTION daybook.get_bulk_byte_limit()
RETURNS bigint
LANGUAGE sql IMMUTABLE
AS $$
    SELECT 16 * 1024 * 1024
$$;

-- Returns the size in bytes of _value as text, or 0 for NULL. pg_column_size would return the compressed size.
CREATE OR REPLACE FUNCTION daybook.get_json_size(_value jsonb)
RETURNS bigint
LANGUAGE sql IMMUTABLE
AS $$
    SELECT coalesce(octet_length(_value::text), 0)
$$;

-- Splits _ids into chunks of up to 10,000, or fewer if their stored statements are large.
CREATE OR REPLACE FUNCTION daybook.split_ids(_ids text[])
RETURNS SETOF text[]
LANGUAGE sql STABLE
AS $$
    WITH weighted AS MATERIALIZED (
        SELECT requested.id,
               greatest(
                   (SELECT daybook.get_json_size(details) FROM daybook.statements AS s WHERE s.id = requested.id),
                   daybook.get_bulk_byte_limit() / 10000
               ) AS weight
        FROM unnest(_ids) AS requested (id)
    ),
    numbered AS (
        SELECT id, div(sum(weight) OVER (ORDER BY id) - weight, daybook.get_bulk_byte_limit()) AS part
        FROM weighted
    )
    SELECT array_agg(id)
    FROM numbered
    GROUP BY part
$$;

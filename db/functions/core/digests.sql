-- The digest of a stored statement. Digests are stored, so what these functions return must never change.

-- Combines _details with _digest, the digest of a statement's other columns. A worker cannot compute this, because it
-- depends on PostgreSQL's text representation of the stored jsonb.
CREATE OR REPLACE FUNCTION daybook.add_details_to_digest(_digest bytea, _details jsonb)
RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT CASE
        WHEN _details IS NULL THEN _digest
        ELSE substr(sha256(_digest || convert_to(_details::text, 'UTF8')), 1, 16)
    END
$$;

-- Returns the digest of a statement without its details. It must return the same bytes as the worker's implementation
-- in db/core_digests.go. The fields are separated by NUL bytes, which text cannot contain.
CREATE OR REPLACE FUNCTION daybook.compute_base_digest(s daybook.statements)
RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT substr(sha256(
        convert_to(to_char(s.business_date::timestamp, 'YYYY-MM-DD'), 'UTF8') || '\x00'::bytea
        || convert_to(s.id, 'UTF8') || '\x00'::bytea
        || convert_to(s.account, 'UTF8') || '\x00'::bytea
        || convert_to(s.currency, 'UTF8') || '\x00'::bytea
        || convert_to(coalesce(s.region, ''), 'UTF8') || '\x00'::bytea
        || convert_to(
            concat_ws(' ', trim_scale(s.opening), trim_scale(s.credits), trim_scale(s.debits), trim_scale(s.closing)),
            'UTF8'
        )
    ), 1, 16)
$$;

-- Returns the digest of a whole statement, which should equal its column row_digest.
--
-- The CASE duplicates the one in daybook.add_details_to_digest, for speed. PostgreSQL does not inline that function
-- when its argument is this expensive, and the call takes as long as computing the digest.
CREATE OR REPLACE FUNCTION daybook.compute_row_digest(s daybook.statements)
RETURNS bytea
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT CASE
        WHEN s.details IS NULL THEN daybook.compute_base_digest(s)
        ELSE daybook.add_details_to_digest(daybook.compute_base_digest(s), s.details)
    END
$$;

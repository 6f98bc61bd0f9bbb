-- Relisting a day: comparing the source's current rows with those of earlier listings.
--
-- The comparison is with the earlier listings, and not with the stored statements. So an unchanged source adds nothing,
-- even where an operator has since replaced its statement. Rows are compared by their hashes, which are retained when
-- the rows are pruned or redacted.

-- Returns the day's pool rows _seqs, each with a hash of its ID and a hash of the whole row.
-- These hashes are stored in daybook.pruned_listings, so the algorithm must never change.
CREATE OR REPLACE FUNCTION daybook.hash_pool_rows(_day date, _seqs int8multirange)
RETURNS TABLE (seq bigint, id text, id_hash bigint, row_hash bigint)
LANGUAGE sql STABLE
AS $$
    SELECT seq,
           id,
           hashtextextended(id, 0),
           coalesce(
               CASE WHEN invalid = daybook.get_erased_text() THEN (
                   SELECT row_hash FROM daybook.erased_rows WHERE (business_date, seq) = (_day, pool_row.seq)
               ) END,
               ('x' || encode(substr(sha256(convert_to(content, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint
           )
    FROM daybook.list_pool_rows(_day, _seqs) AS pool_row,
         LATERAL (
             SELECT ROW(id, account, currency, region, opening, credits, debits, closing, details, invalid)::text
         ) AS whole_row (content)
$$;

-- Stores the hashes of the rows in _seqs that came from a listing. daybook.prune_day calls it before deleting them.
CREATE OR REPLACE FUNCTION daybook.store_listed_row_hashes(_day date, _seqs int8multirange)
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.pruned_listings (business_date, pass_number, seqs, id_hashes, row_hashes)
    SELECT _day, pass_number, seqs * _seqs, id_hashes, row_hashes
    FROM daybook.origins,
         LATERAL (
             SELECT array_agg(id_hash) AS id_hashes, array_agg(row_hash) AS row_hashes
             FROM daybook.hash_pool_rows(_day, seqs * _seqs)
         ) AS hashes
    WHERE business_date = _day AND is_from_source AND seqs && _seqs AND id_hashes IS NOT NULL
$$;

-- Returns the hashes of the rows that the day's finished listings and reconciliations have added. "listing" numbers
-- those in chronological order. A pruned row has a NULL seq.
CREATE OR REPLACE FUNCTION daybook.get_listed_row_hashes(_day date)
RETURNS TABLE (listing integer, seq bigint, id_hash bigint, row_hash bigint)
LANGUAGE sql STABLE
AS $$
    WITH listing_origins AS MATERIALIZED (
        SELECT seqs, (row_number() OVER (ORDER BY lower(seqs)))::integer AS listing_index
        FROM daybook.origins
        WHERE business_date = _day AND is_from_source
    )
    SELECT listing_index, seq, id_hash, row_hash
    FROM listing_origins, daybook.hash_pool_rows(_day, seqs)
    UNION ALL
    SELECT listing_index, NULL, unnest(id_hashes), unnest(row_hashes)
    FROM listing_origins
    JOIN daybook.pruned_listings AS pruned ON pruned.business_date = _day AND pruned.seqs && listing_origins.seqs
$$;

-- Compares the newly listed rows _seqs with the day's earlier listings, and returns:
--
--   unchanged   the new rows for whose ID the source has returned exactly the same rows as in the latest earlier
--               listing that added that ID
--   withdrawn   the earlier rows that the source no longer returns
CREATE OR REPLACE FUNCTION daybook.compare_listing(_day date, _seqs int8multirange)
RETURNS TABLE (unchanged bigint[], withdrawn int8multirange)
LANGUAGE sql STABLE
SET enable_nestloop = off
AS $$
    WITH earlier_rows AS MATERIALIZED (
        SELECT *
        FROM daybook.get_listed_row_hashes(_day)
    ),
    new_rows AS MATERIALIZED (
        SELECT *
        FROM daybook.hash_pool_rows(_day, _seqs)
    ),
    -- A listing can have several rows for one ID. Their order is irrelevant, so their hashes are summed.
    previous_hashes AS (
        SELECT DISTINCT ON (id_hash) id_hash, sum(row_hash) AS content, bool_or(seq IS NULL) AS pruned
        FROM earlier_rows
        GROUP BY id_hash, listing
        ORDER BY id_hash, listing DESC
    ),
    current_hashes AS (
        SELECT id_hash, sum(row_hash) AS content, min(id) AS id, array_agg(seq) AS seqs
        FROM new_rows
        GROUP BY id_hash
    ),
    unchanged_rows AS (
        SELECT unnest(seqs) AS seq
        FROM current_hashes
        JOIN previous_hashes USING (id_hash, content)
        -- A missing statement is restored from its pool row. If that has been pruned, the new row must replace it.
        WHERE NOT pruned
           OR (SELECT true FROM daybook.statements AS s WHERE s.id = current_hashes.id)
           OR daybook.is_void(current_hashes.id)
    ),
    withdrawn_rows AS (
        SELECT seq
        FROM earlier_rows
        WHERE seq IS NOT NULL AND NOT EXISTS (SELECT FROM new_rows WHERE new_rows.row_hash = earlier_rows.row_hash)
    )
    SELECT ARRAY(SELECT seq FROM unchanged_rows),
           (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM withdrawn_rows)
$$;

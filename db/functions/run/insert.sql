-- Inserting a batch's processed rows, and comparing those that were not inserted with what is stored.
--
-- A processed row (the type daybook.processed_row) is a pool row that a worker has processed, validated and digested.
-- Among the rows of a batch that share an ID, the valid one with the lowest seq has is_first_for_id set, and is the one
-- to insert. _repeated_seqs has the seqs of all other rows, including the invalid ones.
--
-- A missing statement has a claim to its ID, which is a row of daybook.missing_statement_claims. While the claim
-- exists, only the pool row that restores the statement may be stored under that ID. No row may be stored under a void
-- ID (correct/void.sql), or in a closed day.

-- Inserts the rows that have is_first_for_id. It returns the inserted row count, and the seqs of all the other rows.
-- _query_first is true if the flag insert-first is off for any row.
--
-- The rows are sorted by ID, so batches that share IDs wait for each other and cannot deadlock.
CREATE OR REPLACE FUNCTION daybook.insert_processed_rows(
    _day date,
    _processed_rows daybook.processed_row[],
    _repeated_seqs int8multirange,
    _query_first boolean,
    OUT inserted integer,
    OUT rest int8multirange
)
LANGUAGE plpgsql
AS $$
DECLARE
    _claimed boolean := false; -- whether a missing statement has a claim to any of these IDs
    _void    text[] := '{}';   -- the void IDs among them
BEGIN
    IF daybook.is_closed(_day) THEN
        SELECT 0, coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO inserted, rest
        FROM unnest(_processed_rows);
        RETURN;
    END IF;

    IF EXISTS (SELECT FROM daybook.missing_statement_claims) THEN
        _claimed := EXISTS (
            SELECT FROM daybook.missing_statement_claims WHERE id = ANY (ARRAY(SELECT id FROM unnest(_processed_rows)))
        );
    END IF;

    IF EXISTS (SELECT FROM daybook.deleted_ids) THEN
        _void := ARRAY(
            SELECT id
            FROM daybook.deleted_ids, daybook.get_void_record(id)
            WHERE id = ANY (ARRAY(SELECT id FROM unnest(_processed_rows)))
        );
    END IF;

    -- Try a plain INSERT first, because ON CONFLICT searches the index twice for every row.
    IF NOT _query_first AND NOT _claimed AND _void = '{}' THEN
        BEGIN
            INSERT INTO daybook.statements (
                id, business_date, account, currency, region, opening, credits, debits, closing, details,
                pool_seq, input_digest, row_digest
            )
            SELECT id, _day, account, currency, region, opening, credits, debits, closing, details,
                   seq, input_digest, daybook.add_details_to_digest(row_digest, details)
            FROM unnest(_processed_rows)
            WHERE is_first_for_id;

            GET DIAGNOSTICS inserted = ROW_COUNT;
            rest := _repeated_seqs;
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL; -- some ID is already stored: roll back, and fall through to the INSERT below
        END;
    END IF;

    WITH inserted_rows AS (
        INSERT INTO daybook.statements (
            id, business_date, account, currency, region, opening, credits, debits, closing, details,
            pool_seq, input_digest, row_digest
        )
        SELECT id, _day, account, currency, region, opening, credits, debits, closing, details,
               seq, input_digest, daybook.add_details_to_digest(row_digest, details)
        FROM unnest(_processed_rows) AS o
        -- If a missing statement claims the ID, insert only a valid restore of it. Otherwise use is_first_for_id.
        WHERE coalesce(
            (SELECT l.seq = o.seq AND o.reason IS NULL FROM daybook.missing_statement_claims AS l WHERE l.id = o.id),
            is_first_for_id
        )
          AND id NOT IN (SELECT unnest(_void))
          -- Where the flag insert-first is off, query for the ID before inserting it.
          AND NOT (query_first AND (SELECT true FROM daybook.statements AS s WHERE s.id = o.id) IS NOT NULL)
        -- Even then the ID may have been stored between the lookup and the insert.
        ON CONFLICT (id) DO NOTHING
        RETURNING pool_seq
    ),
    not_inserted AS (
        SELECT seq FROM unnest(_processed_rows)
        EXCEPT
        SELECT pool_seq FROM inserted_rows
    )
    SELECT (SELECT count(*) FROM inserted_rows), coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO inserted, rest
    FROM not_inserted;
END $$;

-- Compares each of the processed rows _seqs with the statement that is stored under its ID, or was voided. kind is
-- 'duplicate', or the kind of the row's exception, or NULL if nothing prevents the row from being inserted any more.
-- claimed is true if a missing statement has a claim to the ID.
--
-- Call it in a later statement than the insert, because the row that an insert conflicted with may be invisible to that
-- insert's snapshot.
CREATE OR REPLACE FUNCTION daybook.classify_rows(
    _day date,
    _processed_rows daybook.processed_row[],
    _seqs int8multirange
)
RETURNS TABLE (seq bigint, processed_row daybook.processed_row, stored daybook.statements, claimed boolean, kind text)
LANGUAGE sql STABLE
AS $$
    SELECT o.seq,
           o,
           s.whole_row,
           claimed,
           CASE
               WHEN equal AND o.query_first AND NOT (SELECT daybook.is_closed(_day)) THEN 'exists'
               WHEN equal THEN 'duplicate'
               WHEN o.account IS NULL THEN 'invalid' -- a worker sends an invalid row without an account
               WHEN s.id IS NOT NULL OR void.how IS NOT NULL OR o.reason IS NOT NULL THEN 'conflict'
               WHEN (SELECT daybook.is_closed(_day)) THEN 'closed'
               WHEN claimed THEN 'conflict'
           END
    FROM unnest(_processed_rows) AS o
    LEFT JOIN LATERAL (
        SELECT t.*, t AS whole_row
        FROM daybook.statements AS t
        WHERE id = o.id
        OFFSET 0 -- one index lookup for each row, regardless of the planner's estimates
    ) AS s ON true
    LEFT JOIN LATERAL (SELECT * FROM daybook.get_void_record(o.id) WHERE s.id IS NULL OFFSET 0) AS void ON true,
    LATERAL (
        SELECT CASE
                   WHEN s.input_digest IS NOT NULL THEN s.input_digest = o.input_digest
                   WHEN void.how IS NOT NULL THEN (void.statement ->> 'input_digest')::bytea = o.input_digest
                   -- A statement that another program wrote has no digest, and is compared column by column.
                   ELSE daybook.equals_statement(s.whole_row, _day, o)
               END AS equal,
               s.id IS NULL
                   AND void.how IS NULL
                   AND o.account IS NOT NULL
                   AND (SELECT true FROM daybook.missing_statement_claims AS l WHERE l.id = o.id) IS NOT NULL AS claimed
    ) AS compared
    WHERE o.seq <@ _seqs
$$;

-- Returns the duplicates among the processed rows _seqs. The result "unlike" has the duplicates whose input equals the
-- stored statement's but whose output does not, as happens when the Processor has changed.
CREATE OR REPLACE FUNCTION daybook.find_duplicates(
    _day date,
    _processed_rows daybook.processed_row[],
    _seqs int8multirange,
    OUT duplicates int8multirange,
    OUT unlike int8multirange
)
LANGUAGE sql
AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') AS duplicates,
           coalesce(range_agg(int8range(seq, seq + 1)) FILTER (
               WHERE (stored).row_digest <> daybook.add_details_to_digest(
                   (processed_row).row_digest, (processed_row).details
               )
           ), '{}') AS unlike
    FROM daybook.classify_rows(_day, _processed_rows, _seqs)
    WHERE kind = 'duplicate'
$$;

-- Returns, as JSON, the row of daybook.statements that a processed row would become. It is NULL for an invalid row.
CREATE OR REPLACE FUNCTION daybook.convert_row_to_json(_day date, o daybook.processed_row)
RETURNS jsonb
LANGUAGE sql STABLE
AS $$
    SELECT CASE WHEN o.account IS NOT NULL THEN jsonb_build_object(
        'id', o.id,
        'business_date', _day,
        'account', o.account,
        'currency', o.currency,
        'region', o.region,
        'opening', o.opening,
        'credits', o.credits,
        'debits', o.debits,
        'closing', o.closing,
        'details', o.details,
        'recorded_at', now(),
        'pool_seq', o.seq,
        'input_digest', o.input_digest,
        'row_digest', daybook.add_details_to_digest(o.row_digest, o.details)
    ) END
$$;

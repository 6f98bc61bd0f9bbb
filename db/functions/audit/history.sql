-- The history of one statement ID, which "starter show" prints: each submission, its outcome, and the current condition
-- of the statement.
--
-- The pool has no index on id, because it would slow every import and listing. An ID's pool rows are therefore found
-- through the tables that reference them: statements, versions, missing_statement_claims and exceptions. Only
-- duplicates and waiting rows require a scan.

-- Returns the days on which _id has had a statement or an exception. Its duplicates are also in those days, because a
-- duplicate has the same date as the statement that it equals.
CREATE OR REPLACE FUNCTION daybook.list_days_with_id(_id text)
RETURNS SETOF date
LANGUAGE sql STABLE
AS $$
    SELECT business_date FROM daybook.statements WHERE id = _id
    UNION
    SELECT business_date FROM daybook.versions WHERE id = _id
    UNION
    SELECT business_date FROM daybook.missing_statement_claims WHERE id = _id
    UNION
    SELECT business_date FROM daybook.exceptions WHERE id = _id
$$;

-- Returns the pool rows submitted with _id. A recorded row is returned even after pruning; a pruned duplicate is not.
CREATE OR REPLACE FUNCTION daybook.list_pool_rows_with_id(_id text)
RETURNS TABLE (business_date date, seq bigint)
LANGUAGE sql STABLE
SET jit = off
SET enable_bitmapscan = off
AS $$
    -- The pool row of the current statement.
    SELECT business_date, pool_seq
    FROM daybook.statements
    WHERE id = _id AND pool_seq IS NOT NULL

    UNION
    -- The pool rows of its versions.
    SELECT business_date, pool_seq
    FROM daybook.versions
    WHERE id = _id AND pool_seq IS NOT NULL AND kind <> 'removed'

    UNION
    -- The rows of the statements that corrections have replaced.
    SELECT previous_date, previous_seq
    FROM daybook.versions
    WHERE id = _id AND is_correction AND previous_seq IS NOT NULL

    UNION
    -- The row from which a missing statement is to be restored.
    SELECT business_date, seq
    FROM daybook.missing_statement_claims
    WHERE id = _id

    UNION
    SELECT business_date, seq
    FROM daybook.exceptions
    WHERE id = _id

    UNION
    -- Duplicates. A receipt stores the hashes of its duplicates' IDs, so few batches are read. Receipts stored in
    -- format 1 have no hashes, and their duplicates are always read.
    SELECT known_day, seq
    FROM daybook.list_days_with_id(_id) AS known_day, daybook.receipts,
         daybook.list_pool_rows(known_day, duplicate_seqs)
    WHERE receipts.business_date = known_day
      AND coalesce(hashtext(_id) = ANY (duplicate_hashes), true)
      AND id = _id

    UNION
    -- Waiting rows, of any day.
    SELECT known_day, seq
    FROM daybook.list_dates(NULL) AS known_day, daybook.list_pool_rows(known_day, daybook.get_unhandled_seqs(known_day))
    WHERE id = _id
$$;

-- Returns each submission (pool row) of _id: its outcome, the batch that handled it, and its file or source.
CREATE OR REPLACE FUNCTION daybook.list_submissions(_id text)
RETURNS TABLE (
    seq bigint,
    business_date date,
    outcome text,
    pruned boolean,
    pass_number integer,
    region text,
    release text,
    handled_at timestamptz,
    file text,
    source text,
    sha256 text,
    added_by text,
    added_at timestamptz
)
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT submission.seq,
           submission.business_date,
           CASE
               WHEN submission.seq <@ receipt.recorded_seqs THEN 'recorded'
               WHEN submission.seq <@ receipt.duplicate_seqs THEN 'duplicate'
               WHEN receipt.batch IS NULL THEN 'waiting'
               ELSE 'exception'
           END AS outcome,
           NOT EXISTS (
               SELECT FROM daybook.pool
               WHERE (pool.business_date, pool.seq) = (submission.business_date, submission.seq)
           ) AS pruned,
           receipt.pass_number, -- a reconciliation's receipt belongs to no pass
           coalesce(receipt.region, receipt.kind),
           receipt.release,
           receipt.written_at AS handled_at,
           CASE WHEN NOT origin.is_from_source THEN origin.name END AS file,
           CASE WHEN origin.is_from_source THEN origin.name END AS source,
           encode(origin.sha256, 'hex'),
           daybook.format_actor(origin.added_by, origin.added_login, origin.restatement),
           origin.added_at
    FROM daybook.list_pool_rows_with_id(_id) AS submission
    -- A row that has been retried is in several receipts, and the latest one has its outcome.
    LEFT JOIN LATERAL (
        SELECT *
        FROM daybook.receipts
        WHERE business_date = submission.business_date
          AND (submission.seq <@ recorded_seqs OR submission.seq <@ duplicate_seqs OR submission.seq <@ exception_seqs)
        ORDER BY pass_number DESC NULLS LAST
        LIMIT 1
    ) AS receipt ON true
    LEFT JOIN LATERAL (
        SELECT *
        FROM daybook.origins
        WHERE business_date = submission.business_date AND submission.seq <@ seqs
        ORDER BY added_at
        LIMIT 1
    ) AS origin ON true
$$;

-- Returns the current condition of the statement with the ID _id:
--
--   removed   it was voided, or it is missing and an operator has accepted the loss
--   missing   it was recorded, but is not in daybook.statements
--   none      there is no record of a statement with this ID
--   foreign   another program wrote it, so it has no digest
--   intact    it matches its digest
--   altered   it does not match its digest or its latest version, or it is stored although its ID is void
CREATE OR REPLACE FUNCTION daybook.get_statement_condition(_id text)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN stored.id IS NULL AND latest.kind = 'removed' THEN 'removed'
        WHEN stored.id IS NULL AND (
            latest.id IS NOT NULL OR EXISTS (SELECT FROM daybook.missing_statement_claims WHERE id = _id)
        )
            THEN 'missing'
        WHEN stored.id IS NULL THEN 'none'
        WHEN latest.voided IS NOT NULL THEN 'altered'
        WHEN stored.pool_seq IS NULL AND stored.row_digest IS NULL THEN 'foreign'
        WHEN stored.row_digest <> (latest.statement ->> 'row_digest')::bytea THEN 'altered'
        WHEN stored.row_digest = daybook.compute_row_digest(stored) THEN 'intact'
        ELSE 'altered'
    END
    FROM (SELECT) AS one_row
    LEFT JOIN daybook.statements AS stored ON stored.id = _id
    LEFT JOIN daybook.get_latest_version(_id) AS latest ON true
$$;

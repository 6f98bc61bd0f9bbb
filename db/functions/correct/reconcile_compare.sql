-- Reconciliations, part 2: comparing a batch of the source's rows, once processed, with the stored statements.
--
-- A row that equals its statement is only counted. So is a complete row whose input is its statement's, whatever the
-- Processor makes of it now. Any other is stored in daybook.previewed_changes, with one of these kinds:
--
--   added         its ID has no statement
--   changed       it differs from its ID's statement, which may be in another day
--   rejected      the Processor or a check rejected it, its statement is damaged, or it lacks its erased details
--   decided       it differs, but an operator has already rejected it, or its statement's day has expired
--   passed over   it differs, but its statement has changed since the listing, and may be newer
--   unchanged     it is equal, but its ID is repeated, so it is stored until daybook.finish_reconciliation

-- Returns the time at which an operator manually voided _id, or replaced its statement with the pool row _seq. Returns
-- NULL if neither applies.
CREATE OR REPLACE FUNCTION daybook.get_decision_time(_id text, _seq bigint)
RETURNS timestamptz
LANGUAGE sql STABLE
AS $$
    SELECT voided_at FROM daybook.get_void_record(_id) WHERE how = 'by hand'
    UNION ALL
    SELECT closed_at FROM daybook.exceptions WHERE seq = _seq AND resolution = 'replaced' AND restatement IS NULL
$$;

-- Returns the statements with the ID _id that an operator has rejected and that the source may still return. _seq is
-- the pool row of the current statement, and _decided_at comes from daybook.get_decision_time.
--
-- Anything older than the last version from the source is excluded: if the source returns it again, the source has
-- reverted.
CREATE OR REPLACE FUNCTION daybook.list_rejected_versions(_id text, _seq bigint, _decided_at timestamptz)
RETURNS SETOF jsonb
LANGUAGE sql STABLE
AS $$
    WITH last_from_source AS (
        SELECT coalesce(max(version), 0) AS version, coalesce((max(ARRAY[version, pool_seq]))[2], 0) AS seq
        FROM daybook.versions
        WHERE id = _id AND statement IS NOT NULL AND daybook.is_listed(business_date, pool_seq)
    )
    -- The versions that were replaced or voided.
    SELECT statement
    FROM daybook.versions AS v, last_from_source
    WHERE id = _id
      AND _decided_at IS NOT NULL
      AND v.version >= last_from_source.version
      AND pool_seq IS DISTINCT FROM _seq

    UNION ALL
    -- The source's conflicts that an operator has rejected, and those raised before the decision. If the statement was
    -- later voided as 'gone', any row from the source counts as a new addition.
    SELECT incoming
    FROM daybook.exceptions AS e, last_from_source
    WHERE id = _id
      AND kind IN ('conflict', 'closed')
      AND NOT lost
      AND coalesce(last_repeat, e.seq) > last_from_source.seq
      AND e.seq IS DISTINCT FROM _seq
      AND (daybook.is_listed(business_date, e.seq) OR daybook.is_listed(business_date, last_repeat))
      AND (resolution IN ('kept', 'dismissed') OR raised_at <= _decided_at)
      AND NOT EXISTS (SELECT FROM daybook.get_void_record(_id) WHERE how = 'gone' AND voided_at > closed_at)
$$;

-- Reports whether source_row has all the fields of a statement, as opposed to a bare ID that the Processor completes.
CREATE OR REPLACE FUNCTION daybook.is_complete_row(source_row daybook.source_rows)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT (source_row.account, source_row.currency, source_row.opening, source_row.credits, source_row.debits)
        IS NOT NULL
$$;

-- Returns a key for the content of a row of the pool or of daybook.source_rows. Redaction changes the content of an
-- erased ID's rows, so their key is the ID alone.
CREATE OR REPLACE FUNCTION daybook.get_content_key(r anyelement)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT encode(sha256(convert_to(
        CASE
            WHEN (SELECT true FROM daybook.erased_ids WHERE id = r.id) THEN r.id
            ELSE ROW(
                r.id, r.account, r.currency, r.region, r.opening, r.credits, r.debits, r.closing, r.details, r.invalid
            )::text
        END,
        'UTF8'
    )), 'hex')
$$;

-- Returns the exceptions of _day with the IDs _ids that are open, or that an operator has rejected. The result maps the
-- content key of each one's pool row to the time of its decision, which is infinity while it is open.
CREATE OR REPLACE FUNCTION daybook.map_exception_rows(_day date, _ids text[])
RETURNS jsonb
LANGUAGE sql STABLE
AS $$
    SELECT jsonb_object_agg(daybook.get_content_key(pool_row), coalesce(closed_at, 'infinity') ORDER BY closed_at)
    FROM daybook.exceptions AS e,
         LATERAL (
             SELECT p FROM daybook.pool AS p WHERE (business_date, seq) = (_day, e.seq) OFFSET 0
         ) AS found (pool_row)
    WHERE e.id = ANY (_ids)
      AND e.business_date + 0 = _day -- the index on id is the more selective one
      AND NOT lost
      AND coalesce(resolution IN ('kept', 'dismissed'), true)
$$;

-- Reports whether an operator has rejected the processed row o, which was computed from source_row.
--
-- A complete source row is matched by its input digest, so a new Processor release does not count as a change in the
-- source. If the Processor supplies some of the fields, only the output digest can show such a change.
CREATE OR REPLACE FUNCTION daybook.is_rejected_version(
    source_row daybook.source_rows,
    o daybook.processed_row,
    _seq bigint,
    _decided_at timestamptz
)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.list_rejected_versions(o.id, _seq, _decided_at) AS rejected_version
        WHERE (rejected_version ->> 'row_digest')::bytea = daybook.add_details_to_digest(o.row_digest, o.details)
           OR ((rejected_version ->> 'input_digest')::bytea = o.input_digest AND daybook.is_complete_row(source_row))
    )
$$;

-- Stores the given processed rows of the batch b as previewed changes. If _account is not NULL, excludes the rows that
-- are unrelated to that account.
CREATE OR REPLACE FUNCTION daybook.store_differences(
    b daybook.restatement_batches,
    _account text,
    _processed_rows daybook.processed_row[]
)
RETURNS void
LANGUAGE sql
AS $$
    -- Each OFFSET 0 forces an index lookup for each row, or a single evaluation of a CTE's columns.
    WITH joined AS (
        SELECT o, source_row, stored, latest.made_at AS versioned_at,
               coalesce(latest.version, ((stored).id IS NOT NULL)::integer) AS version,
               -- No decision can have been made on an ID that has neither a version nor an exception.
               latest.id IS NOT NULL OR EXISTS (SELECT FROM daybook.exceptions WHERE id = o.id OFFSET 0) AS has_history
        FROM unnest(_processed_rows) AS o
        CROSS JOIN LATERAL (
            SELECT (SELECT s FROM daybook.statements AS s WHERE s.id = o.id),
                   (SELECT r
                    FROM daybook.source_rows AS r
                    WHERE (restatement, business_date, seq) = (b.restatement, b.business_date, o.seq))
            OFFSET 0
        ) AS lookup (stored, source_row)
        LEFT JOIN daybook.get_latest_version(o.id) AS latest ON true
        OFFSET 0
    ),
    -- A rejected row with an unknown account may belong to _account. A valid row with a repeated ID is needed for
    -- deduplication, regardless of its account.
    in_scope AS (
        SELECT *,
               CASE WHEN has_history THEN daybook.get_decision_time((o).id, (stored).pool_seq) END AS decided_at,
               CASE WHEN has_history THEN (
                   (SELECT daybook.map_exception_rows(b.business_date, ARRAY(SELECT id FROM unnest(_processed_rows))))
                   ->> daybook.get_content_key(source_row)
               )::timestamptz END AS exception_closed_at,
               daybook.is_complete_row(source_row) AS is_complete
        FROM joined
        WHERE _account IS NULL
           OR _account IN (coalesce((o).account, (source_row).account, (stored).account, _account), (stored).account)
           OR ((o).reason IS NULL AND (o).seq <@ b.repeats)
        OFFSET 0
    ),
    classified AS (
        SELECT *, CASE
            WHEN daybook.equals_statement(stored, b.business_date, o) THEN 'unchanged'
            WHEN is_complete AND (stored).input_digest = (o).input_digest
             AND (stored).row_digest = daybook.compute_row_digest(stored) THEN 'unchanged'
            WHEN (o).reason IS NOT NULL THEN 'rejected'
            WHEN greatest((stored).recorded_at, versioned_at) >= b.listed_at THEN 'passed over'
            WHEN daybook.get_statement_condition((o).id) IN ('missing', 'altered') THEN 'damaged'
            WHEN (stored).business_date <= (SELECT daybook.expired_through()) THEN 'decided'
            WHEN has_history AND daybook.is_rejected_version(source_row, o, (stored).pool_seq, decided_at)
                THEN 'decided'
            WHEN is_complete AND version = 0 AND isfinite(exception_closed_at) THEN 'decided'
            WHEN (stored).id IS NULL THEN 'added'
            WHEN nullif((source_row).details, 'null') IS NULL
             AND (SELECT erased_hash IS NOT NULL FROM daybook.erased_ids WHERE id = (o).id) THEN 'erased at source'
            ELSE 'changed'
        END AS kind
        FROM in_scope
        OFFSET 0
    )
    INSERT INTO daybook.previewed_changes (
        restatement, batch, kind, version, gap, was_date, was, processed_row, overrides_decision,
        has_partial_input, has_exception
    )
    SELECT b.restatement,
           b.batch,
           CASE WHEN derived_reason IS NOT NULL THEN 'rejected' ELSE kind END,
           version,
           CASE
               WHEN kind = 'rejected' OR derived_reason IS NOT NULL THEN NULL
               WHEN (stored).id IS NULL THEN greatest((o).credits, (o).debits)
               ELSE daybook.compute_max_amount_difference(stored, o)
           END,
           (stored).business_date,
           daybook.convert_to_processed_row(stored),
           CASE
               WHEN derived_reason IS NOT NULL
                   THEN jsonb_populate_record(o, jsonb_build_object('reason', derived_reason))
               ELSE o
           END,
           decided_at IS NOT NULL,
           NOT is_complete,
           -- A decision from before the statement was stored concerned another difference.
           coalesce(exception_closed_at > coalesce((stored).recorded_at, '-infinity'), false)
    FROM classified, LATERAL (
        SELECT CASE kind
            WHEN 'damaged' THEN 'its statement has been deleted or altered by hand; run "starter verify" for its day'
            WHEN 'erased at source' THEN daybook.get_erased_at_source_text()
        END
    ) AS rejection (derived_reason)
$$;

-- Compares the processed rows of the reconciliation batch b with the stored statements, and deletes the source rows
-- that an apply will not need. Returns the number of unchanged rows that were counted but not stored.
CREATE OR REPLACE FUNCTION daybook.compare_source_rows(
    b daybook.restatement_batches,
    _account text,
    _processed_rows daybook.processed_row[]
)
RETURNS integer
LANGUAGE plpgsql
AS $$
DECLARE
    _repeats        int8multirange := b.repeats + '{}'; -- the addition detoasts the value once
    _unchanged      integer;
    _remaining_rows daybook.processed_row[];
BEGIN
    -- Most rows are unchanged, so this query minimizes the work per row.
    SELECT count(*) FILTER (WHERE is_count_only AND (_account IS NULL OR compared.account = _account)),
           array_agg(o) FILTER (WHERE is_count_only IS NOT TRUE)
    INTO _unchanged, _remaining_rows
    FROM unnest(_processed_rows) AS o
    LEFT JOIN LATERAL (
        SELECT s.account, daybook.equals_statement(s, b.business_date, o) AND NOT o.seq <@ _repeats AS is_count_only
        FROM daybook.statements AS s
        WHERE s.id = o.id
        OFFSET 0 -- forces an index lookup for each row
    ) AS compared ON true;

    IF _remaining_rows IS NOT NULL THEN
        PERFORM daybook.store_differences(b, _account, _remaining_rows);
    END IF;

    DELETE FROM daybook.source_rows
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs)
      AND seq NOT IN (
          SELECT (processed_row).seq
          FROM daybook.previewed_changes
          WHERE (restatement, batch) = (b.restatement, b.batch) AND kind IN ('added', 'changed')
      );

    RETURN _unchanged;
END $$;

-- Redaction, which prevents erased details from being stored again. erase.sql has the erasure itself.
--
-- An erased ID is in daybook.erased_ids. Its rows may be resent with their details, which a Processor needs to compute
-- the amounts. Such a row is therefore processed as usual, and each writer of the result redacts the details:
--
--   a batch            stores no details, and redacts the pool row (run/write.sql)
--   set-aside          redacts the pool row (ingest/quarantine.sql)
--   a reconciliation   compares without details, and redacts the source row (correct/preview.sql)
--   an apply           first redacts the changes previewed before the erasure (correct/apply.sql)
--
-- A redacted row is marked as invalid. No worker of any release passes such a row to its Processor, so no retry,
-- restore or preview can compute an amount from erased details.

-- Returns the placeholder for a text that may have quoted erased details. It is stored, so it must never change.
CREATE OR REPLACE FUNCTION daybook.get_erased_text()
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT 'its text has been erased'
$$;

-- Returns the rejection reason for a reconciled row whose details are also erased in the source, and whose result
-- differs from its statement. This text is also stored.
CREATE OR REPLACE FUNCTION daybook.get_erased_at_source_text()
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT 'it differs, but perhaps only because the Processor no longer gets its erased details; '
        'to decide on it, run "starter run DATE --relist"'
$$;

CREATE OR REPLACE FUNCTION daybook.is_erased(_id text)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (SELECT FROM daybook.erased_ids WHERE id = _id)
$$;

-- Returns the seqs of the processed rows whose IDs are erased. The input must be sorted by ID.
CREATE OR REPLACE FUNCTION daybook.get_erased_seqs(_processed_rows daybook.processed_row[])
RETURNS int8multirange
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _min_id text := (_processed_rows[1]).id;
    _max_id text := (_processed_rows[cardinality(_processed_rows)]).id;
BEGIN
    -- Fast path: if IDs begin with the date, this single range lookup is sufficient.
    IF NOT EXISTS (SELECT FROM daybook.erased_ids WHERE id BETWEEN _min_id AND _max_id) THEN
        RETURN '{}';
    END IF;

    RETURN (
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        FROM unnest(_processed_rows) AS o
        WHERE (SELECT true FROM daybook.erased_ids WHERE id = o.id)
    );
END $$;

-- Returns the processed rows in their original order, with the details removed from those in _erased_seqs.
--
-- The sender may also have erased the details, which changes the row's input digest. If all other fields equal the
-- statement's, the row gets that statement's input digest, and is therefore a duplicate.
CREATE OR REPLACE FUNCTION daybook.redact_processed_rows(
    _day date,
    _processed_rows daybook.processed_row[],
    _erased_seqs int8multirange
)
RETURNS daybook.processed_row[]
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    o       daybook.processed_row;
    _result daybook.processed_row[] := '{}';
BEGIN
    FOREACH o IN ARRAY _processed_rows LOOP
        IF o.seq <@ _erased_seqs THEN
            o.details := NULL;
            o.input_digest := coalesce(
                (
                    SELECT input_digest
                    FROM daybook.statements AS s WHERE id = o.id AND daybook.equals_statement(s, _day, o)
                ),
                o.input_digest
            );
        END IF;

        _result := _result || o;
    END LOOP;

    RETURN _result;
END $$;

-- Returns _statement, which may be NULL, without its details. A valid digest is recomputed; an invalid one remains
-- invalid.
CREATE OR REPLACE FUNCTION daybook.redact_statement_json(_statement jsonb)
RETURNS jsonb
LANGUAGE sql STABLE
AS $$
    SELECT _statement || jsonb_build_object(
        'details', NULL,
        'row_digest', CASE
            WHEN row_digest = daybook.compute_row_digest(s) THEN daybook.compute_base_digest(s)
            ELSE row_digest
        END
    )
    FROM jsonb_populate_record(NULL::daybook.statements, _statement) AS s
$$;

-- Redacts the exceptions _seqs and makes them non-retryable. Only an invalid row's reason can quote details.
CREATE OR REPLACE FUNCTION daybook.redact_exceptions(_seqs bigint[])
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.exceptions
    SET incoming = daybook.redact_statement_json(incoming),
        stored = daybook.redact_statement_json(stored),
        previous = daybook.redact_statement_json(previous),
        retryable = false,
        reason = CASE
            WHEN kind <> 'invalid' THEN reason
            WHEN lost THEN 'its statement went missing, and cannot be restored: ' || daybook.get_erased_text()
            ELSE daybook.get_erased_text()
        END
    WHERE seq = ANY (_seqs)
$$;

-- Redacts the handled pool rows _seqs of _day, and their exceptions.
CREATE OR REPLACE FUNCTION daybook.redact_pool_rows(_day date, _seqs int8multirange)
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.erased_rows (business_date, seq, row_hash)
    SELECT _day, seq, row_hash
    FROM daybook.hash_pool_rows(_day, _seqs)
    ON CONFLICT DO NOTHING;

    SELECT set_config('daybook.pruning', 'pool', true); -- exempts the UPDATE from the append-only trigger

    UPDATE daybook.pool
    SET details = NULL,
        invalid = daybook.get_erased_text()
    WHERE business_date = _day AND seq = ANY (daybook.list_seqs(_seqs));

    SELECT set_config('daybook.pruning', '', true);

    SELECT daybook.redact_exceptions(daybook.list_seqs(_seqs));
$$;

-- Redacts the data of erased IDs in the restatement batch b, which has been compared or is being compared.
CREATE OR REPLACE FUNCTION daybook.redact_previewed_changes(b daybook.restatement_batches)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.erased_ids) THEN
        RETURN;
    END IF;

    UPDATE daybook.previewed_changes
    SET was.details = NULL,
        processed_row.details = NULL,
        processed_row.reason = CASE
            WHEN (processed_row).reason <> daybook.get_erased_at_source_text() THEN daybook.get_erased_text()
            ELSE (processed_row).reason
        END
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND (
          num_nonnulls((was).details, (processed_row).details) > 0
          OR (processed_row).reason <> daybook.get_erased_text()
      )
      AND (SELECT true FROM daybook.erased_ids WHERE id = (processed_row).id);

    -- Advance the previewed version past the version that the erasure created, so that an apply does not skip the
    -- change, unless only the details differed.
    UPDATE daybook.previewed_changes AS previewed
    SET (version, was.row_digest) = (
        SELECT version, (statement ->> 'row_digest')::bytea
        FROM daybook.versions
        WHERE (id, version) = ((processed_row).id, previewed.version + 1)
    )
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND (kind = 'gone' OR (kind = 'changed' AND b.listed_at IS NOT NULL))
      AND (
          SELECT previewed.kind = 'gone'
              OR NOT daybook.equals_statement(
                  jsonb_populate_record(NULL::daybook.statements, statement), b.business_date, processed_row
              )
          FROM daybook.versions
          WHERE (id, version) = ((processed_row).id, previewed.version + 1) AND is_erasure
      );

    UPDATE daybook.source_rows AS source_row
    SET details = NULL,
        invalid = daybook.get_erased_text()
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs)
      AND invalid IS DISTINCT FROM daybook.get_erased_text()
      AND (SELECT true FROM daybook.erased_ids WHERE id = source_row.id);
END $$;

-- Redacts all stored errors of _day, because any of them may quote erased details. The first line of a pass's cause is
-- retained: Temporal also stores it, so it quotes no statement.
CREATE OR REPLACE FUNCTION daybook.redact_errors(_day date)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.passes
    SET cause = split_part(cause, E'\n', 1)
    WHERE business_date = _day AND strpos(cause, E'\n') > 0;

    UPDATE daybook.attempt_states
    SET last_error = daybook.get_erased_text()
    WHERE token IN (SELECT token FROM daybook.passes WHERE business_date = _day)
      AND last_error <> daybook.get_erased_text();

    UPDATE daybook.listings
    SET last_error = daybook.get_erased_text()
    WHERE business_date = _day AND last_error <> daybook.get_erased_text();
$$;

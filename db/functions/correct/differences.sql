-- Differences from the source: the findings of complete reconciliations that still need a decision.
--
-- An open difference fails the health check and blocks a closing. It stays open until one of these happens:
--
--   - it is applied, by an operator (apply.sql) or automatically (reconcile_automatic.sql);
--   - an operator accepts it, after which reconciliations count it as 'decided';
--   - a later reconciliation compares its day, and supersedes it;
--   - its day is closed with --skip-reconcile.
--
-- Discarding a reconciliation deletes its findings, but their days still differ until they are compared again.

-- Returns the digest that identifies what the source gave for the finding p. A complete row is identified by its input,
-- so that a new Processor release does not make it a new difference.
CREATE OR REPLACE FUNCTION daybook.get_source_digest(p daybook.previewed_changes)
RETURNS bytea
LANGUAGE sql STABLE
AS $$
    SELECT CASE
        WHEN p.kind = 'gone' THEN ''
        WHEN p.has_partial_input
            THEN daybook.add_details_to_digest((p.processed_row).row_digest, (p.processed_row).details)
        ELSE (p.processed_row).input_digest
    END
$$;

-- Reports whether _day is closed, and the closing that closed it was made with --skip-reconcile.
CREATE OR REPLACE FUNCTION daybook.is_closed_unreconciled(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.closings
        WHERE skipped_reconciliation AND number = (
            SELECT coalesce(max(number), 0) + 1
            FROM daybook.closings
            WHERE coalesce(closed_through, '-infinity') < _day
        )
    )
$$;

-- Reports whether a difference on _day counts: the deployment has a source, and the day has neither expired nor been
-- closed with --skip-reconcile.
CREATE OR REPLACE FUNCTION daybook.must_agree_with_source(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT source AND NOT daybook.is_expired(_day) AND NOT daybook.is_closed_unreconciled(_day)
    FROM daybook.settings
$$;

-- Reports whether the batch b has an unapplied change or a rejected row.
CREATE OR REPLACE FUNCTION daybook.has_pending_findings(b daybook.restatement_batches)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT daybook.has_unapplied_changes(b, _void => true) OR b.rejected > 0
$$;

-- Returns the batches of complete reconciliations that may have open differences.
CREATE OR REPLACE FUNCTION daybook.list_differing_batches()
RETURNS SETOF daybook.restatement_batches
LANGUAGE sql STABLE
AS $$
    SELECT b.*
    FROM daybook.restatements,
         LATERAL (
             SELECT *
             FROM daybook.restatement_batches AS b
             WHERE restatement = number AND daybook.has_pending_findings(b)
             OFFSET 0 -- forces an index lookup
         ) AS b
    WHERE reconciled_at IS NOT NULL
      AND discarded_at IS NULL
      AND daybook.must_agree_with_source(business_date)
$$;

-- Returns the open differences of the batch b: the changes that can still be applied, and the rejected rows that no
-- exception reports.
CREATE OR REPLACE FUNCTION daybook.list_batch_differences(b daybook.restatement_batches)
RETURNS TABLE (
    row_ctid tid, kind text, id text, was_date date, stored_seq bigint, source_digest bytea, is_repeated boolean,
    account text, currency text, credits numeric, debits numeric
)
LANGUAGE sql STABLE
AS $$
    SELECT ctid, kind, (processed_row).id, was_date, coalesce((was).seq, 0), daybook.get_source_digest(p), is_repeated,
           coalesce((processed_row).account, (was).account), coalesce((processed_row).currency, (was).currency),
           coalesce((processed_row).credits, (was).credits), coalesce((processed_row).debits, (was).debits)
    FROM daybook.previewed_changes AS p
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND CASE
          WHEN kind = 'rejected' THEN NOT has_exception AND (processed_row).id NOT IN (
              SELECT id FROM daybook.exceptions WHERE business_date = b.business_date AND raised_at > b.listed_at
          )
          WHEN kind IN ('added', 'changed', 'gone') THEN b.applied IS NULL AND version = coalesce(
              (SELECT version FROM daybook.get_latest_version((processed_row).id)),
              (SELECT 1 FROM daybook.statements WHERE id = (processed_row).id),
              0
          )
      END
    OFFSET 0 -- forces an index lookup for each batch
$$;

-- Returns the open differences of all reconciliations.
CREATE OR REPLACE FUNCTION daybook.list_open_differences()
RETURNS TABLE (
    restatement integer, batch integer, business_date date,
    row_ctid tid, kind text, id text, was_date date, stored_seq bigint, source_digest bytea, is_repeated boolean,
    account text, currency text, credits numeric, debits numeric
)
LANGUAGE sql STABLE
AS $$
    SELECT restatement, batch, business_date, difference.*
    FROM daybook.list_differing_batches() AS b, daybook.list_batch_differences(b) AS difference
$$;

-- Returns each day that differs from the source, with the reconciliation that found it. It stops at the first
-- difference of each batch, so that the health check stays fast however many there are.
CREATE OR REPLACE FUNCTION daybook.list_differing_days()
RETURNS TABLE (business_date date, restatement integer, is_discarded boolean)
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT business_date, restatement, false
    FROM daybook.list_differing_batches() AS b, LATERAL (SELECT FROM daybook.list_batch_differences(b) LIMIT 1) AS first
    UNION
    SELECT business_date, restatement, true
    FROM daybook.reconciled_days
    WHERE has_discarded_differences
      AND daybook.must_agree_with_source(business_date)
$$;

-- Updates the batch counts of the reconciliation _number from its findings.
CREATE OR REPLACE FUNCTION daybook.recount_findings(_number integer)
RETURNS void
LANGUAGE sql
SET enable_seqscan = off -- count each batch's findings through the index, regardless of the statistics
AS $$
    UPDATE daybook.restatement_batches AS b
    SET (added, changed, gone, rejected, decided) = (
        SELECT count(*) FILTER (WHERE kind = 'added'),
               count(*) FILTER (WHERE kind = 'changed'),
               count(*) FILTER (WHERE kind = 'gone'),
               count(*) FILTER (WHERE kind = 'rejected'),
               count(*) FILTER (WHERE kind = 'decided')
        FROM daybook.previewed_changes
        WHERE (restatement, batch) = (b.restatement, b.batch)
    )
    WHERE restatement = _number AND NOT daybook.is_expired(business_date) -- an expired day has only its counts
$$;

-- Changes to 'decided' each finding of the reconciliation _number that an operator has accepted.
CREATE OR REPLACE FUNCTION daybook.mark_accepted_findings(_number integer)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.previewed_changes AS p
    SET kind = 'decided'
    WHERE restatement = _number
      AND EXISTS (SELECT FROM daybook.accepted_differences) -- skips all lookups while the table is empty
      AND (
          SELECT true
          FROM daybook.accepted_differences AS accepted
          WHERE business_date = (
                  SELECT business_date FROM daybook.restatement_batches WHERE (restatement, batch) = (_number, p.batch)
              )
            AND (id, accepted.kind, stored_seq) = ((processed_row).id, p.kind, coalesce((was).seq, 0))
            AND source_digest = daybook.get_source_digest(p)
          LIMIT 1
      )
$$;

-- Accepts the open differences of the reconciliation _number with the IDs _ids, or all of them if _ids is NULL. Their
-- statements stay as they are stored. Returns the number accepted.
CREATE OR REPLACE FUNCTION daybook.accept_differences(_number integer, _ids text[], _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off -- new findings have no statistics, and each is looked up individually
SET work_mem = '128MB'
AS $$
DECLARE
    _restatement daybook.restatements;
    _unknown_id  text;
    _accepted    bigint;
BEGIN
    PERFORM daybook.assert_schema_version();

    _restatement := daybook.lock_restatement_in_state(_number, false, 'previewed', 'partly applied', 'applied');
    PERFORM daybook.assert_actor_and_reason(_actor, _reason);

    IF NOT _restatement.is_reconciliation THEN
        RAISE 'restatement % is not a reconciliation, so it has no differences to accept; check the number, '
            'or run "starter restate discard %"', _number, _number
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.assert_not_superseded(_restatement);

    _unknown_id := (
        SELECT unnest(_ids)
        EXCEPT
        SELECT (processed_row).id FROM daybook.previewed_changes WHERE restatement = _number AND _ids IS NOT NULL
        LIMIT 1
    );
    IF _unknown_id IS NOT NULL THEN
        RAISE 'restatement % has no difference with the ID %, so none was accepted; '
            'run "starter restate show %" to see them', _number, to_json(left(_unknown_id, 200)), _number
            USING ERRCODE = 'YB003';
    END IF;

    INSERT INTO daybook.accepted_differences (
        business_date, id, kind, source_digest, stored_seq, accepted_by, accepted_reason
    )
    SELECT business_date, id, kind, source_digest, stored_seq, _actor, _reason
    FROM daybook.list_open_differences()
    WHERE restatement = _number AND (_ids IS NULL OR id = ANY (_ids));

    GET DIAGNOSTICS _accepted = ROW_COUNT;

    PERFORM daybook.mark_accepted_findings(_number);
    PERFORM daybook.recount_findings(_number);

    RETURN _accepted;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.accept_differences FROM PUBLIC;

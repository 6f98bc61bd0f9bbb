-- Superseding: only the latest listing of a day describes the source.
--
-- When a reconciliation completes, the unapplied findings of every earlier listing of its days are deleted. Otherwise
-- an operator could apply one after the source has reverted. Reconciliations can overlap in time, so the order is that
-- of each day's listings, and a reconciliation may be superseded as it completes.

-- Returns each day that the complete reconciliation _number shares with another complete one, and which of the two
-- listed it later. "account" is the only account that the newer one compared, or NULL.
CREATE OR REPLACE FUNCTION daybook.list_shared_days(_number integer)
RETURNS TABLE (business_date date, older integer, newer integer, account text)
LANGUAGE sql STABLE
AS $$
    SELECT business_date, older.restatement, newer.restatement, newer_restatement.account
    FROM daybook.reconciled_days AS older
    JOIN daybook.reconciled_days AS newer USING (business_date)
    JOIN daybook.restatements AS older_restatement ON older_restatement.number = older.restatement
    JOIN daybook.restatements AS newer_restatement ON newer_restatement.number = newer.restatement
    WHERE _number IN (older.restatement, newer.restatement)
      AND (older.listed_at, older.restatement) < (newer.listed_at, newer.restatement)
      AND older_restatement.reconciled_at IS NOT NULL
      AND newer_restatement.reconciled_at IS NOT NULL
$$;

-- Deletes the unapplied findings of the reconciliation _older that concern _days. A statement that has moved concerns
-- both of its days. Unless _account is NULL, only that account's findings are deleted.
CREATE OR REPLACE FUNCTION daybook.delete_superseded_findings(
    _older integer,
    _newer integer,
    _days date[],
    _account text
)
RETURNS void
LANGUAGE sql
SET enable_nestloop = off -- new findings have no statistics
AS $$
    WITH deleted AS (
        DELETE FROM daybook.previewed_changes AS p
        USING daybook.restatement_batches AS b
        WHERE (p.restatement, b.restatement, b.batch) = (_older, _older, p.batch)
          AND (kind = 'rejected' OR (kind IN ('added', 'changed', 'gone') AND applied IS NULL))
          AND (business_date = ANY (_days) OR was_date = ANY (_days))
          AND (_account IS NULL OR _account IN ((processed_row).account, (was).account))
        RETURNING p.batch, business_date, kind, (processed_row).id, daybook.get_source_digest(p) AS source_digest
    ),
    mark_repeated AS (
        UPDATE daybook.previewed_changes AS p
        SET is_repeated = true
        FROM deleted
        WHERE restatement = _newer
          AND (p.kind, (processed_row).id, daybook.get_source_digest(p)) = (deleted.kind, id, source_digest)
    ),
    mark_restatement AS (
        UPDATE daybook.restatements
        SET superseded_by = _newer
        WHERE number = _older AND EXISTS (SELECT FROM deleted)
    )
    UPDATE daybook.restatement_batches AS b
    SET superseded = superseded + change_count
    FROM (SELECT batch, count(*) AS change_count FROM deleted WHERE kind <> 'rejected' GROUP BY batch) AS counts
    WHERE (restatement, b.batch) = (_older, counts.batch);

    SELECT daybook.recount_findings(_older);

    DELETE FROM daybook.source_rows AS source_row
    WHERE restatement = _older AND NOT EXISTS (
        SELECT
        FROM daybook.previewed_changes
        WHERE restatement = _older AND kind IN ('added', 'changed') AND (processed_row).seq = source_row.seq
    );
$$;

-- Supersedes the findings of the older listing, for each day that the complete reconciliation _number shares with
-- another.
CREATE OR REPLACE FUNCTION daybook.supersede_findings(_number integer)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _pair record;
BEGIN
    -- No restatement has the number 0. This lock serializes completions, so that of two concurrent ones the second sees
    -- the first. It also prevents a deadlock between their other locks.
    PERFORM daybook.lock_restatement(0);

    FOR _pair IN
        SELECT older, newer, shared.account, array_agg(business_date) AS days
        FROM daybook.list_shared_days(_number) AS shared
        GROUP BY older, newer, shared.account
        ORDER BY older, newer
    LOOP
        -- This waits for an apply, an acceptance or a discard that is in progress.
        PERFORM daybook.lock_restatement(_pair.older);

        UPDATE daybook.reconciled_days
        SET has_discarded_differences = false
        WHERE restatement = _pair.older
          AND business_date = ANY (_pair.days)
          AND has_discarded_differences
          AND (
              _pair.account IS NULL
              OR _pair.account = (SELECT account FROM daybook.restatements WHERE number = _pair.older)
          );

        PERFORM daybook.delete_superseded_findings(_pair.older, _pair.newer, _pair.days, _pair.account)
        WHERE EXISTS (
            SELECT
            FROM daybook.restatements JOIN daybook.restatement_batches AS b ON restatement = number
            WHERE number = _pair.older
              AND discarded_at IS NULL
              AND daybook.has_pending_findings(b)
        );
    END LOOP;
END $$;

-- Raises an error if later reconciliations have superseded every finding of r that needed a decision.
CREATE OR REPLACE FUNCTION daybook.assert_not_superseded(r daybook.restatements)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    IF r.superseded_by IS NOT NULL AND NOT EXISTS (
        SELECT
        FROM daybook.restatement_batches AS b
        WHERE restatement = r.number AND daybook.has_pending_findings(b)
    ) THEN
        RAISE 'restatement % is superseded by restatement %, which has compared the same days with the source since; '
            'run "starter status --check" to see whether any still differs', r.number, r.superseded_by
            USING ERRCODE = 'YB003';
    END IF;
END $$;

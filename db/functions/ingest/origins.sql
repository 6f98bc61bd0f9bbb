-- Origins: where pool rows came from, and who added them.
--
-- A row of daybook.origins names the file or the listing that a set of one day's pool rows came from, so that
-- "starter show" can trace a statement back to it. Rows that a feeder inserts by SQL have no origin.
--
-- The column is_from_source is false for a file. Otherwise either pass_number names the pass that listed the rows, or
-- restatement names the reconciliation that added them.

-- Raises YB003 if _actor or _reason is blank or NULL.
CREATE OR REPLACE FUNCTION daybook.assert_actor_and_reason(_actor text, _reason text)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF (btrim(_actor) <> '' AND btrim(_reason) <> '') IS NOT TRUE THEN
        RAISE 'the audit trail requires a name and a reason, got name % and reason %',
            quote_nullable(_actor), quote_nullable(_reason)
            USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Returns the seqs of the day's rows that came from the source.
CREATE OR REPLACE FUNCTION daybook.get_listed_seqs(_day date)
RETURNS int8multirange
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(range_agg(seqs), '{}')
    FROM daybook.origins
    WHERE business_date = _day AND is_from_source
$$;

-- Reports whether the day's row _seq came from the source.
CREATE OR REPLACE FUNCTION daybook.is_listed(_day date, _seq bigint)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (SELECT FROM daybook.origins WHERE business_date = _day AND is_from_source AND _seq <@ seqs)
$$;

-- Records a file as the origin of the pool rows that this transaction has added to _days with a seq above _after.
--
-- One transaction can import several files. For the first, _after is NULL. The result is the highest seq that has an
-- origin so far, which the caller passes as _after for the next file.
CREATE OR REPLACE FUNCTION daybook.record_file_origin(
    _days date[],
    _after bigint,
    _name text,
    _sha256 bytea,
    _actor text
)
RETURNS bigint
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
-- The planner has no statistics for newly copied rows, so it is restricted to plain index scans.
SET enable_seqscan = off
SET enable_bitmapscan = off
AS $$
    SELECT daybook.assert_schema_version();

    WITH inserted AS (
        INSERT INTO daybook.origins (business_date, seqs, name, sha256, added_by, added_login)
        SELECT file_day, daybook.get_transaction_seqs(file_day, _after), _name, _sha256, _actor, session_user
        FROM unnest(_days) AS file_day
        RETURNING upper(seqs) - 1 AS last_seq
    )
    SELECT greatest(_after, max(last_seq))
    FROM inserted
$$;

-- Updates the origins after daybook.renumber_seqs has changed each seq _old_seqs[i] to _new_seqs[i].
--
-- A seq that was issued twice can be in two origins. The renumbered row belongs to the later one.
CREATE OR REPLACE FUNCTION daybook.renumber_origin_seqs(_day date, _old_seqs bigint[], _new_seqs bigint[])
RETURNS void
LANGUAGE sql
AS $$
    WITH moved AS (
        SELECT (SELECT key
                FROM daybook.origins
                WHERE business_date = _day AND old_seq <@ seqs
                ORDER BY added_at DESC
                LIMIT 1) AS origin_key,
               range_agg(int8range(old_seq, old_seq + 1)) AS old_seqs,
               range_agg(int8range(new_seq, new_seq + 1)) AS new_seqs
        FROM unnest(_old_seqs, _new_seqs) AS pairs (old_seq, new_seq)
        GROUP BY origin_key
    )
    UPDATE daybook.origins
    SET seqs = seqs - moved.old_seqs + moved.new_seqs
    FROM moved
    WHERE origins.key = moved.origin_key
$$;

REVOKE EXECUTE ON FUNCTION daybook.record_file_origin FROM PUBLIC;

-- Voiding: withdrawing a statement, with an audit record.
--
-- A voided statement is deleted, and its ID gets a version of the kind 'removed' whose column "voided" is set:
--
--   by hand   an operator passed its ID to "starter void"
--   gone      a reconciliation found that the source no longer has it, and was applied with --void
--
-- An accepted loss is also a removal, but its ID can be reused. A void ID stays reserved: incoming rows with that ID
-- are compared with the voided statement, and only an operator's decision can store a statement under it again.

-- Returns how and when _id was voided, and its last statement. Returns no row unless the ID is currently void.
CREATE OR REPLACE FUNCTION daybook.get_void_record(_id text)
RETURNS TABLE (how text, voided_at timestamptz, statement jsonb)
LANGUAGE sql STABLE
AS $$
    SELECT latest.voided,
           latest.made_at,
           (SELECT statement FROM daybook.versions WHERE (id, version) = (latest.id, latest.version - 1))
    FROM daybook.get_latest_version(_id) AS latest
    WHERE latest.voided IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION daybook.is_void(_id text)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (SELECT FROM daybook.get_void_record(_id))
$$;

-- Voids the statements _ids, which the caller has locked.
CREATE OR REPLACE FUNCTION daybook.void_locked_statements(
    _ids text[],
    _void_kind text,
    _actor text,
    _reason text,
    _restatement integer DEFAULT NULL
)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _chunk    text[];
    _position bigint;
    _days     date[];
    _made_by  text := daybook.format_actor(_actor, session_user, _restatement);
BEGIN
    -- Consumers receive each removed statement's content, so chunking limits the size of an event in bytes.
    FOR _chunk IN SELECT daybook.split_ids(_ids) LOOP
        SELECT daybook.add_versions(
            array_agg(daybook.build_tombstone(id, business_date, pool_seq) ORDER BY id), _made_by, _reason
        )
        INTO _position
        FROM daybook.statements
        WHERE id = ANY (_chunk);

        UPDATE daybook.versions
        SET voided = _void_kind, voided_by = _actor, voided_login = session_user
        WHERE position = _position;
    END LOOP;

    -- The setting makes the trigger function daybook.record_manual_changes ignore this deletion, which is not manual.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH deleted AS (
        DELETE FROM daybook.statements
        WHERE id = ANY (_ids)
        RETURNING business_date
    )
    SELECT ARRAY(SELECT DISTINCT business_date FROM deleted) INTO _days;
    PERFORM set_config('daybook.correcting', '', true);

    PERFORM daybook.increment_revision(_days);
END $$;

-- Voids the statements _ids atomically: if one cannot be voided, none is. Skips those that are already void, and
-- returns the IDs of the others.
CREATE OR REPLACE FUNCTION daybook.void_statements(_ids text[], _actor text, _reason text)
RETURNS text[]
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '64MB'
AS $$
DECLARE
    _locked_ids text[];
    _id         text;
    _blocker    text;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.assert_actor_and_reason(_actor, _reason);
    _locked_ids := daybook.lock_ids(_ids);

    SELECT id, CASE condition
        WHEN 'none' THEN 'no statement has that ID; check its spelling'
        WHEN 'removed' THEN 'the statement is missing, and its loss has already been accepted'
        WHEN 'missing' THEN 'the statement is missing; restore it with "starter run DATE --again" for its day'
        WHEN 'altered' THEN 'the statement was altered manually; repair it with "starter repair DATE" for its day'
        WHEN 'foreign' THEN 'another program stored the statement; withdraw it in that program'
    END
    INTO _id, _blocker
    FROM unnest(_ids) AS id, daybook.get_statement_condition(id) AS condition
    WHERE condition <> 'intact' AND NOT (condition = 'removed' AND daybook.is_void(id))
    LIMIT 1;
    IF FOUND THEN
        RAISE 'nothing was voided, because of %: %', to_json(left(_id, 200)), _blocker USING ERRCODE = 'YB003';
    END IF;

    -- A statement stored after the locks were acquired would be omitted. The caller retries on this SQLSTATE.
    IF (SELECT count(*) FROM daybook.statements WHERE id = ANY (_ids)) > cardinality(_locked_ids) THEN
        RAISE 'a concurrent transaction stored one of the % statements to void; repeat the command', cardinality(_ids)
            USING ERRCODE = 'lock_not_available';
    END IF;

    PERFORM daybook.void_locked_statements(_locked_ids, 'by hand', _actor, _reason);

    RETURN _locked_ids;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.void_statements FROM PUBLIC;

-- Versions: every state that a statement has had.
--
-- A statement that has never changed is version 1 and has no row in daybook.versions, so an ordinary day writes nothing
-- there. The first change or deletion copies version 1 into that table, and each later state is the next version. A
-- correction is a version, other than a removal, that results from an operator's decision.
--
-- Every change to a stored statement goes through this file: decisions and restatements call daybook.store_corrections,
-- and void.sql calls daybook.add_versions. The triggers in repair/damage.sql detect manual updates and deletions.
--
-- The table daybook.deleted_ids holds the IDs that have versions and no statement. A statement stored later under such
-- an ID is either a restore or the next version, never version 1.

-- Returns an ID's latest row of daybook.versions, or no row if its statement has never changed.
CREATE OR REPLACE FUNCTION daybook.get_latest_version(_id text)
RETURNS SETOF daybook.versions
LANGUAGE sql STABLE
AS $$
    SELECT *
    FROM daybook.versions
    WHERE id = _id
    ORDER BY version DESC
    LIMIT 1
$$;

-- Locks _ids against concurrent creation of versions, and returns those that have a statement. A deleted ID has no
-- statement to lock, so its row in daybook.deleted_ids is locked instead.
--
-- Every writer locks in ID order, to avoid deadlocks.
CREATE OR REPLACE FUNCTION daybook.lock_ids(_ids text[])
RETURNS text[]
LANGUAGE plpgsql
AS $$
DECLARE
    _stored_ids text[];
BEGIN
    _stored_ids := ARRAY(SELECT id FROM daybook.statements WHERE id = ANY (_ids) ORDER BY id FOR UPDATE);

    IF cardinality(_stored_ids) < cardinality(_ids) THEN
        PERFORM FROM daybook.deleted_ids WHERE id = ANY (_ids) ORDER BY id FOR UPDATE;
    END IF;

    RETURN _stored_ids;
END $$;

-- Builds a tombstone, which is how daybook.add_versions represents a removal: a statement whose account is NULL.
CREATE OR REPLACE FUNCTION daybook.build_tombstone(_id text, _day date, _seq bigint)
RETURNS daybook.statements
LANGUAGE sql STABLE
AS $$
    SELECT jsonb_populate_record(
        NULL::daybook.statements,
        jsonb_build_object('id', _id, 'business_date', _day, 'pool_seq', _seq)
    )
$$;

-- Adds each element of _statements as the next version of its ID, publishes one event for all of them, and returns the
-- event's position. An element whose account is NULL is a tombstone. _actor and _reason are NULL unless this is an
-- operator's decision.
--
-- The caller has locked the IDs or, for missing statements, the rows that reserve them. For a decision, the caller must
-- call this before it changes daybook.statements, because version 1 is copied from there.
CREATE OR REPLACE FUNCTION daybook.add_versions(_statements daybook.statements[], _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    _position  bigint;
    _first_day date;
BEGIN
    IF cardinality(_statements) = 0 THEN
        RETURN NULL;
    END IF;

    -- Each ID is looked up once. One that has no versions yet is at version 1, which is its stored statement.
    WITH changes AS MATERIALIZED (
        SELECT incoming.id,
               incoming.business_date,
               incoming.pool_seq,
               CASE WHEN incoming.account IS NOT NULL THEN to_jsonb(incoming) END AS statement,
               row_number() OVER () AS ordinal,
               latest.id IS NULL AS is_first_change,
               coalesce(latest.version, 1) + 1 AS version,
               latest.kind AS previous_kind,
               coalesce(latest.business_date, stored.business_date, incoming.business_date) AS previous_date,
               -- A version changes both its new day and the statement's current day. A removal has the date of the
               -- previous version.
               least(
                   incoming.business_date,
                   stored.business_date,
                   CASE WHEN incoming.account IS NULL THEN latest.business_date END
               ) AS first_day,
               stored.id IS NULL AS is_missing,
               stored.pool_seq AS previous_seq,
               stored.recorded_at AS previous_recorded_at,
               CASE WHEN latest.id IS NULL THEN to_jsonb(stored.whole_row) END AS first_statement
        FROM unnest(_statements) AS incoming
        LEFT JOIN daybook.get_latest_version(incoming.id) AS latest ON true
        LEFT JOIN LATERAL (
            SELECT s.id, s.business_date, s.pool_seq, s.recorded_at, s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = incoming.id
            OFFSET 0 -- forces an index lookup for each row
        ) AS stored ON true
    ),
    -- The event has the latest affected date, so a consumer that starts from any of those dates receives it.
    event (position) AS MATERIALIZED (
        SELECT daybook.publish_event(
            'versions', max(greatest(business_date, previous_date)), NULL, NULL, cardinality(_statements)
        )
        FROM changes
    ),
    -- If a statement is missing, its version 1 has no content.
    insert_version_1 AS (
        INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
        SELECT id, 1, 'recorded', previous_date,
               CASE WHEN is_missing THEN pool_seq ELSE previous_seq END,
               first_statement, previous_recorded_at
        FROM changes
        WHERE is_first_change
    ),
    add_next_version AS (
        INSERT INTO daybook.versions (
            id, version, kind, business_date, pool_seq, statement,
            made_at, made_by, made_why,
            previous_date, previous_seq,
            position, ordinal
        )
        SELECT id,
               version,
               CASE
                   WHEN statement IS NULL THEN 'removed'
                   WHEN previous_kind = 'removed' THEN 'recorded'
                   ELSE 'replaced'
               END,
               CASE WHEN statement IS NULL THEN previous_date ELSE business_date END,
               pool_seq,
               statement,
               now(), _actor, _reason,
               previous_date, previous_seq,
               (TABLE event), ordinal
        FROM changes
    )
    SELECT position, (SELECT min(first_day) FROM changes)
    INTO _position, _first_day
    FROM event;

    -- This check covers every correction. Its error rolls back the inserts above.
    PERFORM daybook.assert_not_closed(_first_day)
    WHERE _actor IS NOT NULL;

    -- Of these IDs, only the removed ones remain in daybook.deleted_ids.
    DELETE FROM daybook.deleted_ids
    WHERE id = ANY (ARRAY(SELECT id FROM unnest(_statements)));

    INSERT INTO daybook.deleted_ids
    SELECT id FROM unnest(_statements) WHERE account IS NULL;

    -- An operator's decision supersedes any recorded damage to these statements.
    DELETE FROM daybook.damage
    WHERE _actor IS NOT NULL
      AND EXISTS (SELECT FROM daybook.damage) -- skips all lookups while the table is empty
      AND id = ANY (ARRAY(SELECT id FROM unnest(_statements)));

    RETURN _position;
END $$;

CREATE OR REPLACE FUNCTION daybook.insert_statements(_statements daybook.statements[])
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.statements (
        id, business_date, account, currency, region, opening, credits, debits, closing, details,
        recorded_at, pool_seq, input_digest, row_digest
    )
    SELECT id, business_date, account, currency, region, opening, credits, debits, closing, details,
           recorded_at, pool_seq, input_digest, row_digest
    FROM unnest(_statements)
    ORDER BY id -- every writer inserts in this order, to avoid deadlocks
$$;

-- Writes _statements over the stored or missing statements with the same IDs. The caller has locked the IDs and has
-- stored any versions that must be retained.
CREATE OR REPLACE FUNCTION daybook.overwrite_statements(_statements daybook.statements[])
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _updated_ids text[];
BEGIN
    -- Update the existing statements. The setting makes the trigger function daybook.record_manual_changes ignore this
    -- change, which is not manual.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH updated AS (
        UPDATE daybook.statements AS stored
        SET business_date = incoming.business_date,
            account = incoming.account,
            currency = incoming.currency,
            region = incoming.region,
            opening = incoming.opening,
            credits = incoming.credits,
            debits = incoming.debits,
            closing = incoming.closing,
            details = incoming.details,
            recorded_at = incoming.recorded_at,
            pool_seq = incoming.pool_seq,
            input_digest = incoming.input_digest,
            row_digest = incoming.row_digest
        FROM unnest(_statements) AS incoming
        WHERE stored.id = incoming.id
        RETURNING stored.id
    )
    SELECT ARRAY(SELECT id FROM updated) INTO _updated_ids;
    PERFORM set_config('daybook.correcting', '', true);

    -- Insert the statements that were missing or void.
    PERFORM daybook.insert_statements(
        ARRAY(SELECT incoming FROM unnest(_statements) AS incoming WHERE id NOT IN (SELECT unnest(_updated_ids)))
    );
END $$;

-- Stores _statements, which result from an operator's decision, as the next versions of their IDs. Returns the position
-- of their event. The caller holds the locks that daybook.add_versions requires.
CREATE OR REPLACE FUNCTION daybook.store_corrections(_statements daybook.statements[], _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    _position bigint;
BEGIN
    _position := daybook.add_versions(_statements, _actor, _reason);
    PERFORM daybook.overwrite_statements(_statements);

    -- Increment the revision of each statement's new day and previous day.
    PERFORM daybook.increment_revision(ARRAY(
        SELECT DISTINCT unnest(ARRAY[business_date, previous_date])
        FROM daybook.versions
        WHERE position = _position
    ));

    RETURN _position;
END $$;

-- Returns the latest correction of each statement that has been corrected in the day, moved into it or moved out of it,
-- unless it has since been voided.
CREATE OR REPLACE FUNCTION daybook.list_corrections(_day date)
RETURNS SETOF daybook.versions
LANGUAGE sql STABLE
AS $$
    SELECT latest.*
    FROM (
        SELECT id FROM daybook.versions WHERE is_correction AND business_date = _day
        UNION
        SELECT id FROM daybook.versions WHERE is_correction AND previous_date = _day AND previous_date <> business_date
    ) AS corrected,
    LATERAL (
        SELECT *
        FROM daybook.versions AS v
        WHERE v.id = corrected.id AND (is_correction OR voided IS NOT NULL)
        ORDER BY version DESC
        LIMIT 1
    ) AS latest
    WHERE latest.is_correction
$$;

-- Records the statements _reinserted, which were stored under IDs that already have versions. One that equals its ID's
-- latest version is a restore, and is ignored. Any other becomes the next version.
CREATE OR REPLACE FUNCTION daybook.record_reinserted_statements(_reinserted daybook.statements[])
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.add_versions(
        ARRAY(
            SELECT reinserted
            FROM unnest(_reinserted) AS reinserted, daybook.get_latest_version(reinserted.id) AS latest
            WHERE latest.statement IS NULL
               OR (latest.statement ->> 'row_digest')::bytea IS DISTINCT FROM reinserted.row_digest
        ),
        _actor => NULL,
        _reason => NULL
    )
$$;

-- Removes from daybook.deleted_ids those of _ids that have a statement again, and adds their versions. Every function
-- that inserts statements must call this afterwards with their IDs.
CREATE OR REPLACE FUNCTION daybook.reclaim_deleted_ids(_ids text[])
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _reinserted_ids text[];
    _chunk          text[];
BEGIN
    -- Unlike EXISTS, a scalar subquery is never converted to a join, so it remains an index lookup per ID.
    WITH reclaimed AS (
        DELETE FROM daybook.deleted_ids AS deleted
        WHERE id = ANY (_ids) AND (SELECT true FROM daybook.statements AS s WHERE s.id = deleted.id)
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM reclaimed) INTO _reinserted_ids;

    -- The caller checked for void IDs before its insert, but a concurrent transaction may have voided one since.
    IF EXISTS (SELECT FROM unnest(_reinserted_ids) AS id, daybook.get_void_record(id)) THEN
        RAISE 'a concurrent transaction voided one of the % reinserted IDs; retry the operation',
            cardinality(_reinserted_ids)
            USING ERRCODE = 'serialization_failure';
    END IF;

    -- A plan can restore a whole day's statements at once, so they are loaded in chunks.
    FOR _chunk IN SELECT daybook.split_ids(_reinserted_ids) LOOP
        PERFORM daybook.record_reinserted_statements(
            ARRAY(SELECT s FROM daybook.statements AS s WHERE id = ANY (_chunk))
        );
    END LOOP;
END $$;

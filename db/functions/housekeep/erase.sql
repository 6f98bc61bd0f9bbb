-- Erasure, part 2: removing the details of some IDs from every table.
--
-- The starter makes these calls, each in a separate transaction. Repeating them all completes an interrupted erasure.
--
--   1. daybook.begin_erasure checks for blockers, and records the actor and the reason.
--   2. daybook.erase_ids erases the IDs in chunks. From then on, their details are never stored (redact.sql).
--   3. daybook.erase_restatement_details and daybook.erase_pool_details redact the tables that have no index by ID.
--   4. daybook.finish_erasure records completion.
--
-- An erased statement still matches its digest, so verification needs no special case. A seal includes a hash of the
-- details, which is stored instead of them.

-- Increments the revision of _days, from which details or statements have been deleted. Locks them in date order, as
-- daybook.increment_revision does.
CREATE OR REPLACE FUNCTION daybook.record_cleanup(_days date[])
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.day_totals AS t (business_date, cleanup_steps)
    SELECT d, daybook.generate_revision_step()
    FROM unnest(_days) AS d
    GROUP BY d
    ORDER BY d
    ON CONFLICT (business_date) DO UPDATE
    SET cleanup_steps = t.cleanup_steps + excluded.cleanup_steps
$$;

-- Returns the hash of _details that a seal includes (docs/seal.md), or NULL if there are no details.
CREATE OR REPLACE FUNCTION daybook.hash_details(_details jsonb)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT encode(sha256(convert_to(nullif(_details, 'null')::text, 'UTF8')), 'hex')
$$;

CREATE OR REPLACE FUNCTION daybook.raise_erasure_blocked_error()
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    RAISE 'erasure is blocked: an ID has a waiting row, an open exception or a damaged statement; '
        'repeat the command to list the blockers'
        USING ERRCODE = 'YB003';
END $$;

-- Records an erasure and returns its number. It covers _account, whose IDs are _ids, or, if _account is NULL, the
-- single ID in _ids.
CREATE OR REPLACE FUNCTION daybook.begin_erasure(_account text, _ids text[], _actor text, _reason text)
RETURNS integer
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.assert_actor_and_reason(_actor, _reason);

    SELECT daybook.raise_erasure_blocked_error()
    WHERE EXISTS (SELECT FROM daybook.list_erasure_blockers(_account, _ids));

    -- Serializes concurrent erasures, so that each gets a unique number.
    SELECT daybook.lock_erasure(_shared => false);

    INSERT INTO daybook.erasures (number, account, id, ids, erased_by, erased_login, erased_reason)
    SELECT coalesce(max(number), 0) + 1,
           _account,
           CASE WHEN _account IS NULL THEN _ids[1] END,
           cardinality(_ids),
           _actor,
           session_user,
           _reason
    FROM daybook.erasures
    RETURNING number;
$$;

-- Returns the erasure _number. Raises an error if it does not exist, as can happen after a failover.
CREATE OR REPLACE FUNCTION daybook.get_erasure(_number integer)
RETURNS daybook.erasures
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _erasure daybook.erasures;
BEGIN
    SELECT * INTO _erasure FROM daybook.erasures WHERE number = _number;
    IF NOT FOUND THEN
        RAISE 'erasure % does not exist, possibly after a failover; repeat the command', _number
            USING ERRCODE = 'YB003';
    END IF;

    RETURN _erasure;
END $$;

-- Stores version 1 of each statement in _ids that Daybook recorded and that has no version yet. An erased statement
-- needs that copy, because it cannot be restored from its pool row.
CREATE OR REPLACE FUNCTION daybook.store_first_versions(_ids text[])
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(s), recorded_at
    FROM daybook.statements AS s
    WHERE id = ANY (_ids) AND pool_seq IS NOT NULL
    ON CONFLICT DO NOTHING
$$;

-- Publishes the erasure of the statements _ids to consumers, by repeating the latest version of each. Skips IDs that
-- were removed or that another program wrote, because consumers hold no statement for them.
CREATE OR REPLACE FUNCTION daybook.publish_erasure(_ids text[])
RETURNS void
LANGUAGE sql
AS $$
    WITH latest AS MATERIALIZED (
        SELECT v.*, row_number() OVER (ORDER BY v.id) AS row_index
        FROM unnest(_ids) AS requested (id), daybook.get_latest_version(requested.id) AS v
        WHERE v.statement IS NOT NULL
    ),
    event (position) AS MATERIALIZED (
        SELECT daybook.publish_event('versions', max(business_date), NULL, NULL, count(*)::integer)
        FROM latest
        HAVING count(*) > 0
    )
    INSERT INTO daybook.versions (
        id, version, kind, business_date, pool_seq, statement, erased_hash,
        made_at, is_erasure, previous_date, previous_seq, position, ordinal
    )
    SELECT id, version + 1, 'replaced', business_date, pool_seq, statement, erased_hash,
           now(), true, business_date, pool_seq, (TABLE event), row_index
    FROM latest
$$;

-- Marks the IDs as erased, and removes their details from every table that has an index by ID.
CREATE OR REPLACE FUNCTION daybook.erase_ids(_number integer, _ids text[])
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- A call touches few rows of large tables, so every join should use an index lookup per row.
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
AS $$
DECLARE
    _changed_ids  text[];
    _changed_days date[];
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.get_erasure(_number);

    -- With this lock held, a batch or an apply has either committed, so that its writes are visible below, or will see
    -- these IDs as erased. Every other change to a statement locks its ID.
    PERFORM daybook.lock_erasure(_shared => false);
    PERFORM daybook.lock_ids(_ids);

    PERFORM daybook.raise_erasure_blocked_error()
    WHERE EXISTS (SELECT FROM daybook.list_unresolved_ids(_ids));

    INSERT INTO daybook.erased_ids AS earlier (id, erasure, erased_hash, business_date)
    SELECT id, _number, hash, CASE WHEN hash IS NOT NULL THEN business_date END
    FROM unnest(_ids) AS requested (id)
    LEFT JOIN daybook.statements USING (id),
    daybook.hash_details(details) AS hash
    ON CONFLICT (id) DO UPDATE
    SET erasure = greatest(excluded.erasure, earlier.erasure),
        erased_hash = coalesce(excluded.erased_hash, earlier.erased_hash),
        business_date = coalesce(excluded.business_date, earlier.business_date);

    PERFORM daybook.store_first_versions(_ids);

    WITH redacted AS (
        UPDATE daybook.versions
        SET statement = daybook.redact_statement_json(statement),
            erased_hash = daybook.hash_details(statement -> 'details')
        WHERE id = ANY (_ids) AND statement ->> 'details' IS NOT NULL
        RETURNING id
    )
    SELECT ARRAY(SELECT DISTINCT id FROM redacted) INTO _changed_ids;

    PERFORM daybook.publish_erasure(_changed_ids);

    -- The setting makes the triggers ignore this change, which is not manual. It is allowed on a closed day.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH redacted AS (
        UPDATE daybook.statements AS s
        SET details = NULL,
            row_digest = CASE WHEN row_digest IS NOT NULL THEN daybook.compute_base_digest(s) END
        WHERE id = ANY (_ids) AND details IS NOT NULL
        RETURNING business_date
    )
    SELECT ARRAY(SELECT business_date FROM redacted) INTO _changed_days;
    PERFORM set_config('daybook.correcting', '', true);

    PERFORM daybook.redact_exceptions(ARRAY(SELECT seq FROM daybook.exceptions WHERE id = ANY (_ids)));

    UPDATE daybook.repairs AS r
    SET found = daybook.redact_statement_json(r.found)
    WHERE id = ANY (_ids);

    -- These damage records are already repaired, and contain the digests from before the erasure.
    DELETE FROM daybook.damage WHERE id = ANY (_ids);

    PERFORM daybook.record_cleanup(_changed_days);
END $$;

-- Removes the details of all erased IDs from a restatement, and its stored errors.
CREATE OR REPLACE FUNCTION daybook.erase_restatement_details(_number integer, _restatement integer)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.get_erasure(_number);

    -- Waits for any batch that compared its rows before the IDs were marked as erased.
    SELECT daybook.lock_restatement(_restatement);

    SELECT daybook.redact_previewed_changes(b)
    FROM daybook.restatement_batches AS b
    WHERE restatement = _restatement AND changed IS NOT NULL;

    -- The account of a row that a reconciliation rejected may be unknown, so its reason is always redacted.
    UPDATE daybook.previewed_changes
    SET processed_row.reason = daybook.get_erased_text()
    WHERE (restatement, kind) = (_restatement, 'rejected')
      AND (processed_row).account IS NULL
      AND (processed_row).reason <> daybook.get_erased_text();

    UPDATE daybook.attempt_states
    SET last_error = daybook.get_erased_text()
    WHERE token = (SELECT token FROM daybook.restatements WHERE number = _restatement)
      AND last_error <> daybook.get_erased_text();

    UPDATE daybook.restatements
    SET listing_error = daybook.get_erased_text()
    WHERE number = _restatement AND listing_error <> daybook.get_erased_text();
$$;

-- Redacts the pool rows of _day that have an erasure's IDs, and the day's stored errors. A row that arrived after the
-- erasure began is redacted by its pass.
CREATE OR REPLACE FUNCTION daybook.erase_pool_details(_number integer, _day date)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET enable_seqscan = off
SET work_mem = '64MB'
AS $$
DECLARE
    _account text;
    _seqs    int8multirange;
BEGIN
    PERFORM daybook.assert_schema_version();

    _account := (daybook.get_erasure(_number)).account;

    -- Blocks concurrent pruning and expiry of the same rows.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _seqs
    FROM daybook.pool
    WHERE business_date = _day
      AND (
          id IN (SELECT id FROM daybook.erased_ids WHERE erasure >= _number)
          OR (account = _account AND NOT daybook.is_valid_id(id))
      )
      AND (details IS NOT NULL OR invalid IS DISTINCT FROM daybook.get_erased_text());

    IF NOT isempty(_seqs) THEN
        PERFORM daybook.redact_pool_rows(_day, _seqs * daybook.get_handled_seqs(_day));
    END IF;

    PERFORM daybook.redact_errors(_day);
END $$;

-- Marks the erasure _number as finished, along with any earlier interrupted erasure of the same account or ID.
CREATE OR REPLACE FUNCTION daybook.finish_erasure(_number integer)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.erasures AS earlier
    SET finished_at = now()
    FROM daybook.get_erasure(_number) AS current_erasure
    WHERE earlier.number <= _number
      AND earlier.finished_at IS NULL
      AND (earlier.account, earlier.id) IS NOT DISTINCT FROM (current_erasure.account, current_erasure.id)
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.begin_erasure,
    daybook.erase_ids,
    daybook.erase_restatement_details,
    daybook.erase_pool_details,
    daybook.finish_erasure
FROM PUBLIC;

-- Written by the programs of 978d540, with "go test ./e2e -run FormatTwo -record-format-2".

SET LOCAL check_function_bodies = off;

CREATE SCHEMA daybook;

CREATE TYPE daybook.account_day AS (
	account text COLLATE pg_catalog."C",
	currency text COLLATE pg_catalog."C",
	business_date date
);

CREATE TYPE daybook.change AS (
	kind text,
	version integer,
	id text,
	business_date date,
	account text,
	currency text,
	region text,
	opening numeric,
	credits numeric,
	debits numeric,
	closing numeric,
	details jsonb,
	previous jsonb
);

CREATE TYPE daybook.offer AS (
	seq bigint,
	id text COLLATE pg_catalog."C",
	account text,
	currency text,
	region text,
	opening numeric,
	credits numeric,
	debits numeric,
	closing numeric,
	details jsonb,
	input_digest bytea,
	row_digest bytea,
	leads boolean,
	query_first boolean,
	reason text,
	retryable boolean
);

CREATE TYPE daybook.sides AS (
	version bigint,
	seqs_on int8multirange,
	seqs_off int8multirange
);

CREATE TABLE daybook.statements (
    id text NOT NULL COLLATE pg_catalog."C",
    business_date date NOT NULL,
    account text NOT NULL,
    currency text NOT NULL,
    region text,
    opening numeric NOT NULL,
    credits numeric NOT NULL,
    debits numeric NOT NULL,
    closing numeric NOT NULL,
    details jsonb,
    recorded_at timestamp with time zone DEFAULT now() NOT NULL,
    pool_seq bigint,
    input_digest bytea,
    row_digest bytea
)
WITH (autovacuum_vacuum_insert_scale_factor='0', autovacuum_vacuum_insert_threshold='100000');

CREATE FUNCTION daybook.add_versions(_new daybook.statements[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _position bigint;
BEGIN
    IF cardinality(_new) = 0 THEN
        RETURN NULL;
    END IF;
    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT n.id, 1, 'recorded', coalesce(s.business_date, n.business_date), CASE WHEN s.id IS NULL THEN n.pool_seq ELSE s.pool_seq END,
           to_jsonb(s.whole), s.recorded_at
    FROM unnest(_new) AS n LEFT JOIN LATERAL (SELECT t.*, t AS whole FROM daybook.statements AS t WHERE id = n.id OFFSET 0) AS s ON true
    ON CONFLICT DO NOTHING;

    SELECT daybook.publish('versions', max(greatest(n.business_date, last.business_date)), NULL, NULL, cardinality(_new)) INTO _position
    FROM unnest(_new) AS n, daybook.last_version(n.id) AS last;

    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at, made_by, made_why,
                                  previous_date, previous_seq, position, ordinal)
    SELECT n.id, last.version + 1, CASE WHEN n.account IS NULL THEN 'removed' WHEN last.kind = 'removed' THEN 'recorded' ELSE 'replaced' END,
           CASE WHEN n.account IS NULL THEN last.business_date ELSE n.business_date END, n.pool_seq,
           CASE WHEN n.account IS NOT NULL THEN to_jsonb(n) END, now(), _who, _why,
           last.business_date, (SELECT pool_seq FROM daybook.statements AS s WHERE s.id = n.id), _position, row_number() OVER ()
    FROM unnest(_new) AS n, daybook.last_version(n.id) AS last;

    DELETE FROM daybook.vacancies WHERE id = ANY (ARRAY(SELECT id FROM unnest(_new)));
    INSERT INTO daybook.vacancies SELECT id FROM unnest(_new) WHERE account IS NULL;
    RETURN _position;
END $$;

CREATE FUNCTION daybook.advance_sequence() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF daybook.sequence_is_behind() THEN
        LOCK daybook.pool IN SHARE MODE; -- or a feeder could draw past the value that is about to be set
        PERFORM setval('daybook.pool_seq_seq', greatest(last_value, daybook.highest_seq())) FROM daybook.pool_seq_seq;
    END IF;
END $$;

CREATE FUNCTION daybook.ahead_until(_day date) RETURNS timestamp with time zone
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.day_end(_day) FROM daybook.settings WHERE ahead <> '' OR daybook.is_unlisted(_day)
$$;

CREATE FUNCTION daybook.all_but(_named int8multirange) RETURNS int8multirange
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT '{[-9223372036854775808, 9223372036854775807)}'::int8multirange - _named
$$;

CREATE FUNCTION daybook.altered_statements(_day date, _span int8range) RETURNS TABLE(seq bigint, id text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT pool_seq, id FROM daybook.statements AS s
    WHERE business_date = _day AND (_span IS NULL OR pool_seq <@ _span) AND (pool_seq IS NOT NULL OR row_digest IS NOT NULL)
      AND row_digest IS DISTINCT FROM daybook.row_digest(s)
$$;

CREATE FUNCTION daybook.amend(_days date[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.day_totals AS t (business_date, amendments)
    SELECT d, daybook.revision_step() FROM unnest(_days) AS d WHERE d IS NOT NULL GROUP BY d ORDER BY d
    ON CONFLICT (business_date) DO UPDATE SET amendments = t.amendments + excluded.amendments
$$;

CREATE TABLE daybook.restatement_batches (
    restatement integer NOT NULL,
    batch integer NOT NULL,
    business_date date NOT NULL,
    seqs int8multirange NOT NULL,
    strikes int8range[] DEFAULT '{}'::int8range[] NOT NULL,
    excused integer DEFAULT 0 NOT NULL,
    last_error text,
    release text,
    flags_asked text[],
    unchanged integer,
    changed integer,
    rejected integer,
    applied integer,
    left_alone text[]
);

CREATE FUNCTION daybook.apply_batch(b daybook.restatement_batches, _by text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _new  daybook.statements[];
    _left text[];
BEGIN
    -- With the day's lock, a plan that puts back a corrected statement has done so, or will see this version.
    PERFORM daybook.lock_day(b.business_date, _shared => true);
    PERFORM FROM daybook.statements
    WHERE id = ANY (ARRAY(SELECT (was).id FROM daybook.proposals WHERE (restatement, batch) = (b.restatement, b.batch))) ORDER BY id FOR UPDATE;

    SELECT array_agg(jsonb_populate_record(s, daybook.offer_as_json(b.business_date, offer))) FILTER (WHERE as_previewed),
           array_agg((was).id ORDER BY (was).id) FILTER (WHERE as_previewed IS NOT TRUE)
    INTO _new, _left
    FROM daybook.proposals AS p LEFT JOIN LATERAL (
        SELECT t, (t.pool_seq, t.row_digest, daybook.row_digest(t)) = ((was).seq, (was).row_digest, (was).row_digest)
                  AND coalesce((SELECT version FROM daybook.last_version(t.id)), 1) = p.version
        FROM daybook.statements AS t WHERE t.id = (was).id OFFSET 0
    ) AS now (s, as_previewed) ON true
    WHERE (restatement, batch) = (b.restatement, b.batch) AND (offer).reason IS NULL;

    IF cardinality(_new) > 0 THEN
        PERFORM daybook.correct(_new, _by, _why);
    END IF;
    UPDATE daybook.restatement_batches SET applied = coalesce(cardinality(_new), 0), left_alone = _left
    WHERE (restatement, batch) = (b.restatement, b.batch);
END $$;

CREATE FUNCTION daybook.apply_restatement(_number integer, _who text, _why text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    r daybook.restatements := daybook.take_restatement(_number, 'previewed', 'partly applied', 'applied');
    b daybook.restatement_batches;
BEGIN
    PERFORM daybook.require_audit(_who, _why);
    IF r.applied_by IS NULL THEN -- one that has begun needs no pool row, and may be finished
        PERFORM daybook.refuse_pruned(r.first_date, r.last_date);
        UPDATE daybook.restatements SET applied_by = daybook.signature(_who), applied_why = _why WHERE number = _number;
    END IF;

    SELECT * INTO b FROM daybook.restatement_batches WHERE restatement = _number AND changed > 0 AND applied IS NULL ORDER BY batch LIMIT 1;
    IF NOT FOUND THEN
        UPDATE daybook.restatements SET applied_at = now() WHERE number = _number AND applied_at IS NULL;
        RETURN false;
    END IF;
    PERFORM daybook.apply_batch(b, format('%s, applying restatement %s as previewed by %s', daybook.signature(_who), _number, r.previewed_by), _why);
    RETURN true;
END $$;

CREATE FUNCTION daybook.arrived(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN (SELECT had_deletions FROM daybook.day_totals WHERE business_date = _day)
                THEN daybook.arrived_by_statements(_day) ELSE daybook.arrived_by_receipts(_day) END
$$;

CREATE FUNCTION daybook.arrived_by_receipts(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    SELECT (SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date = _day)
           + (SELECT count(*) FROM daybook.statements WHERE business_date = _day AND pool_seq IS NULL)
           + count(*) -- the exceptions' IDs that are among neither of those
    FROM (SELECT id FROM daybook.exceptions WHERE business_date = _day AND NOT seq <@ (SELECT daybook.set_aside_seqs(_day))
          GROUP BY id HAVING NOT bool_or(lost)) AS e
    WHERE NOT coalesce(
        (SELECT bool_or(business_date = _day AND pool_seq IS NOT NULL AND made_by IS NULL) FROM daybook.versions AS v WHERE v.id = e.id),
        (SELECT business_date = _day FROM daybook.statements AS s WHERE s.id = e.id),
        false)
$$;

CREATE FUNCTION daybook.arrived_by_statements(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT (SELECT count(*) FROM daybook.statements WHERE business_date = _day) + count(DISTINCT id)
    FROM (SELECT id FROM daybook.exceptions WHERE business_date = _day AND NOT seq <@ (SELECT daybook.set_aside_seqs(_day))
          UNION ALL
          SELECT id FROM daybook.versions WHERE is_correction AND previous_date = _day AND previous_date <> business_date) AS e
    WHERE (SELECT s.business_date FROM daybook.statements AS s WHERE s.id = e.id) IS DISTINCT FROM _day
$$;

CREATE FUNCTION daybook.awaited_by(_day date) RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(SELECT name FROM daybook.subscriptions
                 WHERE EXISTS (SELECT FROM daybook.events WHERE business_date = _day AND kind = 'receipt' AND NOT position <@ done)
                 ORDER BY name)
$$;

CREATE TABLE daybook.passes (
    business_date date NOT NULL,
    generation integer NOT NULL,
    run_id text NOT NULL,
    requested_at timestamp with time zone NOT NULL,
    state text DEFAULT 'running'::text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    restored bigint DEFAULT 0 NOT NULL,
    cause text,
    token uuid DEFAULT gen_random_uuid() NOT NULL,
    planned boolean DEFAULT true NOT NULL,
    is_full boolean DEFAULT true NOT NULL,
    CONSTRAINT passes_state_check CHECK ((state = ANY (ARRAY['running'::text, 'settled'::text, 'ahead'::text, 'failed'::text, 'superseded'::text])))
);

CREATE FUNCTION daybook.begin_listing(_day date, _run_id text, _requested_at timestamp with time zone, _asked boolean, _relist timestamp with time zone, _region text, _capabilities text[]) RETURNS daybook.passes
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
DECLARE
    _pass daybook.passes;
BEGIN
    PERFORM daybook.lock_day(_day);
    PERFORM daybook.require_capabilities(_capabilities);
    IF NOT daybook.must_list(_day, _requested_at, _asked, _relist) THEN
        RETURN NULL;
    END IF;
    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN -- the source was turned on after that
        RAISE 'this pass was planned without a listing' USING ERRCODE = 'YB001';
    END IF;
    INSERT INTO daybook.listings (business_date, generation, requested_at, region) VALUES (_day, _pass.generation, _requested_at, _region)
    ON CONFLICT (business_date, generation) DO UPDATE SET region = excluded.region;
    RETURN _pass;
END $$;

CREATE TABLE daybook.links (
    account text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    business_date date NOT NULL,
    is_last boolean DEFAULT true NOT NULL,
    pool_seq bigint,
    opening numeric NOT NULL,
    closing numeric NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C"
);

CREATE FUNCTION daybook.carried_into(_account text, _currency text, _day date) RETURNS SETOF daybook.links
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM daybook.links
    WHERE (account, currency) = (_account, _currency) AND is_last AND business_date = (
        SELECT max(business_date) FROM daybook.links WHERE (account, currency) = (_account, _currency) AND business_date < _day)
    OFFSET 0
$$;

CREATE FUNCTION daybook.change_flag(_name text, _percent numeric, _regions text[], _max_amount numeric, _guard numeric, _guard_sample integer, _who text, _why text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_flags();
    INSERT INTO daybook.flag_changes (name, percent, regions, max_amount, guard, guard_sample, changed_by, why)
    VALUES (_name, _percent, _regions, _max_amount, _guard, _guard_sample, _who, _why);
$$;

CREATE TABLE daybook.events (
    "position" bigint NOT NULL,
    kind text NOT NULL,
    business_date date NOT NULL,
    generation integer,
    batch integer,
    changes integer NOT NULL,
    happened_at timestamp with time zone NOT NULL,
    CONSTRAINT events_kind_check CHECK ((kind = ANY (ARRAY['receipt'::text, 'versions'::text, 'settled'::text])))
);

CREATE FUNCTION daybook.changes_of(e daybook.events, _skip integer, _take integer) RETURNS SETOF daybook.change
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    CASE e.kind
    WHEN 'receipt' THEN
        RETURN QUERY SELECT * FROM daybook.first_versions(e.business_date, (
            SELECT daybook.slice_seqs(recorded_seqs, _skip, _take) FROM daybook.receipts
            WHERE (business_date, generation, batch) = (e.business_date, e.generation, e.batch)));
    WHEN 'versions' THEN
        RETURN QUERY
        SELECT v.kind, v.version, v.id, v.business_date, s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
               (SELECT statement - '{recorded_at, pool_seq, input_digest, row_digest}'::text[] FROM daybook.versions AS p
                WHERE (p.id, p.version) = (v.id, v.version - 1))
        FROM daybook.versions AS v, jsonb_populate_record(NULL::daybook.statements, v.statement) AS s
        WHERE position = e.position AND ordinal > _skip AND ordinal <= _skip + _take ORDER BY ordinal;
    WHEN 'settled' THEN
        RETURN NEXT jsonb_populate_record(NULL::daybook.change, jsonb_build_object('kind', e.kind, 'business_date', e.business_date));
    END CASE;
END $$;

CREATE FUNCTION daybook.check_continuity(_day date, _half boolean, _whole boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1min'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _now      daybook.linked_days;
    _seqs     int8multirange;
    _doubtful daybook.account_day[];
BEGIN
    PERFORM daybook.lock_continuity(_half);
    -- This is read first, so whatever commits during the check leaves the day unchecked.
    SELECT _day, _half, recorded, (SELECT coalesce(range_agg(recorded_seqs), '{}') FROM daybook.receipts WHERE business_date = _day), amendments
    INTO _now FROM daybook.day_marks(_day);
    SELECT _now.recorded_seqs - recorded_seqs INTO _seqs FROM daybook.linked_days
    WHERE (business_date, half) = (_day, _half) AND amendments = _now.amendments AND NOT _whole
      AND NOT EXISTS (SELECT FROM daybook.day_totals WHERE business_date = _day AND pruned_seqs && (_now.recorded_seqs - recorded_seqs));

    -- Nearly every account has one new statement, which opens at the closing of its latest. Only the others need judging.
    FOR _doubtful IN
        WITH changes AS MATERIALIZED (
            SELECT c.*, place IS NULL AND count(*) OVER (PARTITION BY account COLLATE "C", currency COLLATE "C") = 1 AND coalesce((
                SELECT business_date < _day AND is_last AND closing = c.opening FROM daybook.links AS l
                WHERE (l.account, l.currency) = (c.account, c.currency) ORDER BY business_date DESC, opening DESC LIMIT 1), true) AS follows
            FROM daybook.link_changes(_day, _half, _seqs) AS c
        ), dropped AS (
            DELETE FROM daybook.links WHERE ctid = ANY (ARRAY(SELECT place FROM changes WHERE place IS NOT NULL))
        ), added AS (
            INSERT INTO daybook.links (account, currency, business_date, pool_seq, opening, closing, id)
            SELECT account, currency, _day, pool_seq, opening, closing, id FROM changes WHERE place IS NULL
        )
        SELECT array_agg(ROW(account, currency, _day)::daybook.account_day)
        FROM (SELECT account, currency, row_number() OVER () / 5000 AS part FROM changes WHERE NOT follows GROUP BY account, currency) AS accounts
        GROUP BY part
    LOOP
        PERFORM daybook.judge_onward(_doubtful);
    END LOOP;

    DELETE FROM daybook.linked_days WHERE (business_date, half) = (_day, _half);
    INSERT INTO daybook.linked_days SELECT (_now).*;
END $$;

CREATE FUNCTION daybook.close_exceptions(_day date, _seqs bigint[], _resolution text, _only_differs text[], _by text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _closed       bigint;
    _replacements daybook.statements[];
    _removals     daybook.statements[];
BEGIN
    WITH closed AS (
        UPDATE daybook.exceptions AS e
        SET resolution = _resolution, closed_at = clock_timestamp(), closed_by = _by, closed_why = _why, previous = to_jsonb(chosen.stored)
        FROM (SELECT x.seq, w.stored FROM daybook.exceptions AS x, daybook.weigh(x, _resolution) AS w
              WHERE x.seq = ANY (_seqs) AND obstacle IS NULL AND (_only_differs IS NULL OR differs <@ _only_differs) OFFSET 0) AS chosen
        WHERE e.seq = chosen.seq
        RETURNING e.seq, e.id, e.lost, CASE WHEN _resolution = 'replaced' THEN daybook.replacement(e)
                                            WHEN e.lost AND e.previous IS NULL THEN daybook.removal(e) END AS made
    ), unclaimed AS (
        DELETE FROM daybook.losses AS l USING closed WHERE (l.id, l.seq) = (closed.id, closed.seq)
    )
    SELECT count(*), array_agg(made) FILTER (WHERE (made).account IS NOT NULL),
           array_agg(made) FILTER (WHERE (made).id IS NOT NULL AND (made).account IS NULL)
    INTO _closed, _replacements, _removals FROM closed;

    IF cardinality(_replacements) > 0 THEN
        PERFORM daybook.correct(_replacements, _by, _why);
    ELSIF cardinality(_removals) > 0 THEN
        PERFORM daybook.add_versions(_removals, _by, _why);
        PERFORM daybook.amend(ARRAY[_day]);
    END IF;
    RETURN _closed;
END $$;

CREATE FUNCTION daybook.close_outdated(_day date, _generation integer, _whole boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _seqs bigint[];
BEGIN
    IF _whole THEN
        _seqs := ARRAY(SELECT seq FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL);
    ELSE
        _seqs := ARRAY(SELECT e.seq FROM (SELECT DISTINCT id FROM daybook.pool_rows(_day, daybook.handled_after(_day, _generation))) AS p,
                                         LATERAL (SELECT * FROM daybook.exceptions WHERE id = p.id OFFSET 0) AS e
                       WHERE business_date = _day AND resolution IS NULL);
    END IF;

    -- stored IS NULL: the valid statement came after the invalid one had been judged.
    UPDATE daybook.exceptions AS e
    SET resolution = CASE WHEN lost THEN 'retried' ELSE 'corrected' END, closed_at = now(), closed_by = 'daybook',
        closed_why = CASE WHEN lost THEN 'its statement is back' ELSE 'a corrected statement was recorded' END
    WHERE seq = ANY (_seqs) AND (lost OR kind = 'invalid' AND stored IS NULL)
      AND (SELECT s.business_date = _day AND s.pool_seq IS NOT NULL FROM daybook.statements AS s WHERE s.id = e.id);
    PERFORM daybook.close_repeats(_day, _seqs) WHERE EXISTS (SELECT FROM daybook.exceptions_since(_day, _generation));
    DELETE FROM daybook.losses AS l
    WHERE business_date = _day
      AND (SELECT resolution IS NULL FROM daybook.exceptions AS e WHERE (e.business_date, e.seq) = (_day, l.seq)) IS NOT TRUE;
END $$;

CREATE FUNCTION daybook.close_repeats(_day date, _seqs bigint[]) RETURNS void
    LANGUAGE sql
    SET work_mem TO '64MB'
    AS $$
    WITH alike (seqs) AS MATERIALIZED (
        SELECT array_agg(seq ORDER BY seq)
        FROM (SELECT unnest(array_agg(seq)) FROM daybook.exceptions WHERE seq = ANY (_seqs) AND resolution IS NULL AND NOT lost
              GROUP BY id HAVING count(*) > 1) AS sharing (shared), LATERAL (
            SELECT seq, id, kind, reason, offered -> 'input_digest' AS input, offered -> 'row_digest' AS output,
                   (SELECT sha256(convert_to(ROW(account, currency, region, trim_scale(opening), trim_scale(credits), trim_scale(debits),
                                                 trim_scale(closing), details)::text, 'UTF8'))
                    FROM daybook.pool AS p WHERE (p.business_date, p.seq) = (_day, e.seq) AND offered IS NULL) AS invalid_input
            FROM daybook.exceptions AS e WHERE seq = shared OFFSET 0
        ) AS open
        GROUP BY id, kind, reason, input, invalid_input, output HAVING count(*) > 1
    ), noted AS (
        UPDATE daybook.exceptions SET last_repeat = greatest(last_repeat, seqs[cardinality(seqs)]) FROM alike WHERE seq = seqs[1]
    )
    UPDATE daybook.exceptions
    SET resolution = 'repeated', closed_at = now(), closed_by = 'daybook', closed_why = format('it is the same as row %s', first)
    FROM (SELECT seqs[1], unnest(seqs[2:]) FROM alike) AS repeats (first, repeat) WHERE seq = repeat
$$;

CREATE FUNCTION daybook.close_retried(_day date, _seqs int8multirange, _generation integer) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.exceptions
    SET resolution = 'retried', closed_at = now(), closed_by = 'daybook', closed_why = format('passed in generation %s', _generation)
    WHERE business_date = _day AND resolution IS NULL AND seq = ANY (daybook.list_seqs(_seqs))
$$;

CREATE FUNCTION daybook.condition_of(_id text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN s.id IS NULL AND last.kind = 'removed' THEN 'removed'
                WHEN s.id IS NULL AND (last.id IS NOT NULL OR EXISTS (SELECT FROM daybook.losses WHERE id = _id)) THEN 'missing'
                WHEN s.id IS NULL THEN 'none'
                WHEN s.pool_seq IS NULL AND s.row_digest IS NULL THEN 'foreign'
                WHEN s.row_digest = daybook.row_digest(s) THEN 'intact'
                ELSE 'altered' END
    FROM (SELECT) AS one LEFT JOIN daybook.statements AS s ON s.id = _id LEFT JOIN daybook.last_version(_id) AS last ON true
$$;

CREATE FUNCTION daybook.conditions_of(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, id text, recorded boolean, condition text)
    LANGUAGE sql STABLE
    AS $$
    SELECT p.seq, p.id, r.recorded, CASE
        WHEN s.id IS NULL THEN 'missing'
        WHEN s.row_digest IS NULL AND s.pool_seq IS NULL AND NOT r.recorded THEN 'foreign'
        WHEN s.row_digest IS DISTINCT FROM daybook.row_digest(s) THEN 'altered'
        WHEN s.pool_seq = p.seq OR NOT r.recorded AND s.business_date = _day THEN 'intact'
        WHEN EXISTS (SELECT FROM daybook.versions AS v WHERE (v.id, v.pool_seq) = (p.id, s.pool_seq) AND is_correction
                     AND previous_seq IS DISTINCT FROM v.pool_seq) THEN 'intact' -- by a decision; a restatement keeps the row
        ELSE 'altered' END -- it was deleted, and another pool row has taken its ID
    FROM (SELECT range_agg(duplicate_seqs) * _seqs, false FROM daybook.receipts WHERE business_date = _day AND NOT isempty(_seqs)
          UNION ALL
          SELECT range_agg(recorded_seqs) * _seqs, true FROM daybook.receipts WHERE business_date = _day AND NOT isempty(_seqs)) AS r (seqs, recorded)
    CROSS JOIN daybook.pool_rows(_day, r.seqs) AS p
    LEFT JOIN LATERAL (SELECT * FROM daybook.statements WHERE id = p.id OFFSET 0) AS s ON true
$$;

CREATE FUNCTION daybook.correct(_new daybook.statements[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _position bigint := daybook.add_versions(_new, _who, _why);
    _present  text[];
BEGIN
    PERFORM set_config('daybook.correcting', 'on', true); -- daybook.keep_versions would find them all kept
    WITH updated AS (
        UPDATE daybook.statements AS s
        SET (business_date, account, currency, region, opening, credits, debits, closing, details,
             recorded_at, pool_seq, input_digest, row_digest)
          = (n.business_date, n.account, n.currency, n.region, n.opening, n.credits, n.debits, n.closing, n.details,
             n.recorded_at, n.pool_seq, n.input_digest, n.row_digest)
        FROM unnest(_new) AS n WHERE s.id = n.id
        RETURNING s.id
    )
    SELECT ARRAY(TABLE updated) INTO _present;
    PERFORM set_config('daybook.correcting', '', true);
    INSERT INTO daybook.statements (id, business_date, account, currency, region, opening, credits, debits, closing,
                                    details, recorded_at, pool_seq, input_digest, row_digest)
    SELECT id, business_date, account, currency, region, opening, credits, debits, closing,
           details, recorded_at, pool_seq, input_digest, row_digest
    FROM unnest(_new) WHERE id NOT IN (SELECT unnest(_present));

    PERFORM daybook.amend(ARRAY(SELECT DISTINCT unnest(ARRAY[business_date, previous_date]) FROM daybook.versions WHERE position = _position));
    RETURN _position;
END $$;

CREATE TABLE daybook.versions (
    id text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    kind text NOT NULL,
    business_date date NOT NULL,
    pool_seq bigint,
    statement jsonb,
    made_at timestamp with time zone,
    made_by text,
    made_why text,
    previous_date date,
    previous_seq bigint,
    "position" bigint,
    ordinal integer,
    is_correction boolean GENERATED ALWAYS AS (((made_by IS NOT NULL) AND (kind <> 'removed'::text))) STORED NOT NULL,
    CONSTRAINT versions_kind_check CHECK ((kind = ANY (ARRAY['recorded'::text, 'replaced'::text, 'removed'::text])))
);

CREATE FUNCTION daybook.corrections(_day date) RETURNS SETOF daybook.versions
    LANGUAGE sql STABLE
    AS $$
    SELECT latest.* FROM (
        SELECT id FROM daybook.versions WHERE is_correction AND business_date = _day
        UNION
        SELECT id FROM daybook.versions WHERE is_correction AND previous_date = _day AND previous_date <> business_date
    ) AS touched, LATERAL (
        SELECT * FROM daybook.versions AS v WHERE v.id = touched.id AND is_correction ORDER BY version DESC LIMIT 1
    ) AS latest
$$;

CREATE FUNCTION daybook.count_breaks(_day date) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT (SELECT count(*) FROM daybook.breaks WHERE business_date = _day) FROM daybook.settings WHERE continuity AND daybook.is_checked(_day)
$$;

CREATE FUNCTION daybook.count_gauges() RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN to_jsonb(counts) FROM (
        SELECT coalesce(sum(open_exceptions), 0) AS open_exceptions,
               coalesce(sum(greatest(waiting, 0)), 0) AS waiting_rows,
               count(*) FILTER (WHERE state = 'failed' OR state <> 'settled' AND business_date <= (SELECT daybook.last_ended(now()))) AS unsettled_days,
               (SELECT extract(epoch FROM ended_at - started_at) FROM daybook.passes WHERE state = 'settled'
                ORDER BY ended_at DESC LIMIT 1) AS last_run_seconds,
               daybook.day_end((SELECT max(business_date) + 1 FROM daybook.passes WHERE state = 'settled')) AS next_due_at,
               (SELECT count(*) FROM daybook.breaks, daybook.settings WHERE continuity) AS continuity_breaks,
               (SELECT jsonb_agg(jsonb_build_object('name', name, 'changes', lag, 'seconds', extract(epoch FROM now() - behind_since)))
                FROM daybook.consumers) AS consumers
        FROM daybook.days
    ) AS counts;
END $$;

CREATE FUNCTION daybook.count_seqs(_seqs int8multirange) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(sum(upper(r) - lower(r)), 0) FROM unnest(_seqs) AS r
$$;

CREATE FUNCTION daybook.cut(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer) RETURNS TABLE(home text, in_order boolean, seqs int8multirange)
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    p record;
BEGIN
    SELECT count(*) AS rows, count(DISTINCT hashtextextended(id, 0)) AS ids, min(seq) AS first, max(seq) AS last, max(size) AS largest
    INTO p FROM daybook.pool_rows(_day, _seqs);
    IF _regions IS NULL AND p.ids = p.rows AND p.rows = p.last - p.first + 1 AND p.largest <= _unit THEN
        RETURN QUERY SELECT '', false, int8multirange(int8range(start, least(start + _rows, p.last + 1)))
                     FROM generate_series(p.first, p.last, _rows) AS start;
    ELSE
        RETURN QUERY SELECT * FROM daybook.cut_by_weight(_day, _seqs, _regions, _rows, _unit, p.ids < p.rows);
    END IF;
END $$;

CREATE FUNCTION daybook.cut_by_weight(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer, _repeats boolean) RETURNS TABLE(home text, in_order boolean, seqs int8multirange)
    LANGUAGE sql STABLE
    SET enable_sort TO 'off'
    AS $$
    WITH hashes AS MATERIALIZED (
        SELECT * FROM daybook.repeated_ids(_day, _seqs) WHERE _repeats
    ), pool AS NOT MATERIALIZED (
        SELECT seq, greatest(size, _unit) AS weight, coalesce(array_position(_regions, region), 0) AS lane,
               hashtextextended(id, 0) AS hash
        FROM daybook.pool_rows(_day, _seqs)
    ), repeated AS (
        SELECT seq, weight, sum(weight) OVER same_id AS together, min(seq) OVER same_id AS first, max(lane) OVER same_id AS lane
        FROM pool
        WHERE EXISTS (SELECT FROM hashes) AND (hash IN (TABLE hashes)) IS TRUE -- EXISTS spares a clean pool this scan
        WINDOW same_id AS (PARTITION BY hash)
    ), placed (seq, weight, lane, place, heavy) AS (
        SELECT seq, weight, lane, seq, weight > 4 * _unit FROM pool WHERE hash NOT IN (TABLE hashes)
        UNION ALL
        SELECT seq, weight, CASE WHEN too_many THEN -1 ELSE lane END, CASE WHEN too_many THEN seq ELSE first END,
               CASE WHEN too_many THEN weight ELSE together END > 4 * _unit
        FROM repeated, LATERAL (SELECT together > _rows * _unit) AS id (too_many)
    ), blocks AS (
        SELECT lane, CASE WHEN heavy THEN place ELSE place - place % least(_rows / 32 + 1, 128) END AS place,
               sum(weight) AS weight,
               CASE WHEN max(seq) - min(seq) + 1 = count(*) THEN int8multirange(int8range(min(seq), max(seq) + 1))
                    ELSE (SELECT range_agg(int8range(s, s + 1)) FROM unnest(array_agg(seq)) AS s) END AS seqs
        FROM placed GROUP BY 1, 2
    ), numbered AS (
        SELECT lane, seqs, div(sum(weight) OVER (PARTITION BY lane ORDER BY place) - weight, _rows * _unit) AS batch
        FROM blocks
    )
    SELECT coalesce(_regions[lane], ''), lane = -1, range_agg(seqs) FROM numbered GROUP BY lane, batch ORDER BY lane, batch
$$;

CREATE FUNCTION daybook.cut_restatement(_number integer, _token uuid) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    r        daybook.restatements := daybook.enter_preview(_number, _token, _shared => false);
    _batches integer := (SELECT coalesce(max(batch), 0) FROM daybook.restatement_batches WHERE restatement = _number);
    _day     date := (SELECT min(business_date) FROM daybook.passes WHERE business_date > r.cut_through AND business_date <= r.last_date);
    _seqs    int8multirange;
BEGIN
    UPDATE daybook.restatements SET cut_through = coalesce(_day, last_date) WHERE number = _number;
    IF _day IS NULL THEN
        RETURN _batches;
    END IF;

    SELECT coalesce(range_agg(int8range(pool_seq, pool_seq + 1)), '{}') INTO _seqs
    FROM daybook.statements WHERE business_date = _day AND pool_seq IS NOT NULL;
    INSERT INTO daybook.restatement_batches (restatement, batch, business_date, seqs)
    SELECT _number, _batches + c.ordinality, _day, c.seqs
    FROM daybook.settings, daybook.cut(_day, _seqs, NULL, batch_rows, batch_bytes / batch_rows) WITH ORDINALITY AS c;
    PERFORM daybook.require_rows(_day, _seqs, (SELECT range_agg(seqs) FROM daybook.restatement_batches WHERE restatement = _number AND batch > _batches));
    RETURN NULL;
END $$;

CREATE FUNCTION daybook.date_source() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ended date := daybook.last_ended(now());
BEGIN
    IF NEW.source THEN
        NEW.source_from := coalesce(NEW.source_from, _ended + daybook.settled_since_end(_ended)::integer);
    ELSIF OLD.source THEN
        NEW.source_from := NULL;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION daybook.dates(_through date) RETURNS SETOF date
    LANGUAGE sql STABLE SECURITY DEFINER ROWS 100
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    WITH RECURSIVE fed (d) AS ( -- one index probe a day, where DISTINCT would read every row
        SELECT min(business_date) FROM daybook.pool
        UNION ALL
        SELECT (SELECT min(business_date) FROM daybook.pool WHERE business_date > d) FROM fed WHERE d IS NOT NULL
    )
    SELECT d FROM fed WHERE d IS NOT NULL
    UNION SELECT business_date FROM daybook.passes
    UNION SELECT business_date FROM daybook.expectations
    UNION SELECT since + generate_series(0, _through - since) FROM daybook.settings
$$;

CREATE FUNCTION daybook.day(_day date) RETURNS TABLE(state text, pool bigint, recorded bigint, duplicates bigint, exceptions bigint, waiting bigint, open_exceptions bigint, revision bigint, pruned bigint, expected bigint, shortfall bigint, unusually_empty boolean, settled_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER ROWS 1
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
    WITH counts AS MATERIALIZED (
        SELECT r.*, coalesce(t.pruned, 0) AS pruned, coalesce(t.amendments, 0) AS amendments,
               CASE WHEN t.had_deletions THEN 0 ELSE greatest(r.recorded, t.arrived) END AS surely_arrived,
               CASE WHEN t.handled_through > 0 AND t.pruned = 0 -- then only the waiting rows need counting
                    THEN r.recorded + r.duplicates + r.exceptions + (
                        SELECT count(*) FROM daybook.handled_after(_day, t.handled_through) AS since,
                                             daybook.pool_rows(_day, daybook.all_but(t.handled_seqs + since)))
                    ELSE coalesce(t.pruned, 0) + (SELECT count(*) FROM daybook.pool WHERE business_date = _day) END AS pool,
               (SELECT state FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1) AS pass,
               (SELECT statements FROM daybook.expectations WHERE business_date = _day ORDER BY version DESC LIMIT 1) AS expected
        FROM (SELECT coalesce(sum(recorded), 0) AS recorded, coalesce(sum(duplicates), 0) AS duplicates,
                     coalesce(sum(exceptions - healed), 0) AS exceptions, coalesce(sum(restored), 0) AS restored,
                     coalesce(sum(revision_step), 0) AS steps, coalesce(sum(exceptions) FILTER (WHERE region = 'set aside'), 0) AS set_aside
              FROM daybook.receipts WHERE business_date = _day) AS r
        LEFT JOIN daybook.day_totals AS t ON t.business_date = _day
    )
    SELECT CASE WHEN pass IN ('running', 'failed') THEN pass
                WHEN pass = 'settled' AND waiting = 0 AND NOT daybook.is_unlisted(_day) THEN 'settled'
                ELSE 'waiting' END,
           pool, recorded, duplicates, exceptions, waiting,
           (SELECT count(*) FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL),
           recorded + restored + steps + amendments, pruned, expected,
           CASE WHEN expected - waiting > surely_arrived THEN greatest(expected - waiting - daybook.arrived(_day), 0) ELSE 0 END,
           pool = set_aside AND expected IS NULL AND daybook.usually_fed(_day),
           (SELECT max(ended_at) FROM daybook.passes WHERE business_date = _day AND state = 'settled')
    FROM counts, LATERAL (SELECT pool - recorded - duplicates - exceptions) AS unhandled (waiting)
$$;

CREATE FUNCTION daybook.day_end(business_date date) RETURNS timestamp with time zone
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT coalesce((SELECT ended_at FROM daybook.past_ends AS p WHERE p.business_date = $1),
                    ($1 + (day_ends::time < '12:00')::integer + day_ends::time) AT TIME ZONE zone)
    FROM daybook.settings
$_$;

CREATE FUNCTION daybook.day_marks(_day date) RETURNS TABLE(recorded bigint, amendments bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(sum(recorded), 0),
           coalesce(sum(restored), 0) + coalesce((SELECT amendments FROM daybook.day_totals WHERE business_date = _day), 0)
    FROM daybook.receipts WHERE business_date = _day
$$;

CREATE FUNCTION daybook.days_after(_days daybook.account_day[]) RETURNS daybook.account_day[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(SELECT ROW(account, currency, next)::daybook.account_day FROM unnest(_days) AS d, LATERAL (
        SELECT business_date FROM daybook.links
        WHERE (account, currency) = (d.account, d.currency) AND business_date > d.business_date ORDER BY business_date LIMIT 1) AS later (next))
$$;

CREATE FUNCTION daybook.days_of(_id text) RETURNS SETOF date
    LANGUAGE sql STABLE
    AS $$
    SELECT business_date FROM daybook.statements WHERE id = _id
    UNION SELECT business_date FROM daybook.versions WHERE id = _id
    UNION SELECT business_date FROM daybook.losses WHERE id = _id
    UNION SELECT business_date FROM daybook.exceptions WHERE id = _id
$$;

CREATE FUNCTION daybook.days_with_reused_seqs() RETURNS SETOF date
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    SELECT d FROM daybook.dates(NULL) AS d, daybook.day(d)
    WHERE CASE WHEN waiting > 0 THEN daybook.first_reused(d, daybook.unnamed_seqs(d)) IS NOT NULL END
    ORDER BY d
$$;

CREATE FUNCTION daybook.decide(_seq bigint, _resolution text, _who text, _why text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    _day date := (SELECT business_date FROM daybook.exceptions WHERE seq = _seq);
BEGIN
    IF _day IS NULL THEN
        RAISE 'pool row % has no exception', _seq USING ERRCODE = 'YB003';
    ELSIF daybook.decide_v2(_day, ARRAY[_seq], true, _resolution, NULL, _who, _why) = 0 THEN
        RAISE 'exception % is already closed, as %', _seq, _resolution USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.decide_v2(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    _turn     bigint[];
    _obstacle text;
    _closed   bigint := 0;
BEGIN
    IF _resolution NOT IN ('kept', 'replaced', 'dismissed') THEN
        RAISE 'a decision is kept, replaced or dismissed' USING ERRCODE = 'YB003';
    END IF;
    PERFORM daybook.require_audit(_who, _why);
    PERFORM daybook.lock_exceptions(_day, _seqs);

    FOR _turn IN -- an ID's exceptions take turns, in the order given
        SELECT array_agg(seq)
        FROM (SELECT seq, row_number() OVER (PARTITION BY id ORDER BY n) AS turn
              FROM unnest(_seqs) WITH ORDINALITY AS given (seq, n), LATERAL (
                  SELECT id, business_date, resolution FROM daybook.exceptions AS e WHERE e.seq = given.seq OFFSET 0) AS found
              WHERE business_date = _day AND resolution IS DISTINCT FROM _resolution) AS numbered
        GROUP BY turn ORDER BY turn
    LOOP
        SELECT obstacle INTO _obstacle FROM daybook.exceptions AS e, daybook.weigh(e, _resolution)
        WHERE _named AND seq = ANY (_turn) AND obstacle IS NOT NULL AND resolution IS DISTINCT FROM _resolution ORDER BY seq LIMIT 1;
        IF FOUND THEN
            RAISE '%', _obstacle USING ERRCODE = 'YB003';
        END IF;
        _closed := _closed + daybook.close_exceptions(_day, _turn, _resolution, _only_differs, daybook.signature(_who), _why);
    END LOOP;
    RETURN _closed;
END $$;

CREATE PROCEDURE daybook.define_view(IN _name text, IN _query text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('CREATE VIEW daybook.wanted AS %s', _query);
    IF pg_get_viewdef(to_regclass('daybook.wanted')) IS DISTINCT FROM pg_get_viewdef(to_regclass(_name)) THEN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', _name, _query);
    END IF;
    DROP VIEW daybook.wanted;
END $$;

CREATE FUNCTION daybook.differences(_number integer) RETURNS TABLE(currency text, field text, statements bigint, up numeric, down numeric)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_sort TO 'off'
    AS $$
    WITH rises AS (
        SELECT (was).currency, (offer).opening - (was).opening AS opening, (offer).credits - (was).credits AS credits,
               (offer).debits - (was).debits AS debits, (offer).closing - (was).closing AS closing,
               (was).account <> (offer).account AS account, (was).currency <> (offer).currency AS new_currency,
               (was).region IS DISTINCT FROM (offer).region AS region, (was).details IS DISTINCT FROM (offer).details AS details
        FROM daybook.proposals WHERE restatement = _number AND gap IS NOT NULL OFFSET 0
    ), alike AS ( -- few, so that only they are turned into a row for each field
        SELECT currency, account, new_currency, region, details, count(*) AS statements,
               sum(opening) AS opening, sum(credits) AS credits, sum(debits) AS debits, sum(closing) AS closing
        FROM rises GROUP BY currency, account, new_currency, region, details, sign(opening), sign(credits), sign(debits), sign(closing)
    )
    SELECT currency, field, sum(statements), sum(greatest(rise, 0)) FILTER (WHERE rise <> 0), sum(least(rise, 0)) FILTER (WHERE rise <> 0)
    FROM alike, LATERAL (VALUES
        (1, 'account', account, NULL), (2, 'currency', new_currency, NULL), (3, 'region', region, NULL),
        (4, 'opening', opening <> 0, opening), (5, 'credits', credits <> 0, credits), (6, 'debits', debits <> 0, debits),
        (7, 'closing', closing <> 0, closing), (8, 'details', details, NULL)
    ) AS fields (n, field, differs, rise)
    WHERE differs GROUP BY currency, n, field ORDER BY currency, n
$$;

CREATE FUNCTION daybook.digest_but_details(s daybook.statements) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT substr(sha256(
        convert_to(to_char(s.business_date::timestamp, 'YYYY-MM-DD'), 'UTF8') || '\x00'::bytea
        || convert_to(s.id, 'UTF8') || '\x00'::bytea
        || convert_to(s.account, 'UTF8') || '\x00'::bytea
        || convert_to(s.currency, 'UTF8') || '\x00'::bytea
        || convert_to(coalesce(s.region, ''), 'UTF8') || '\x00'::bytea
        || convert_to(concat_ws(' ', trim_scale(s.opening), trim_scale(s.credits),
                                     trim_scale(s.debits), trim_scale(s.closing)), 'UTF8')
    ), 1, 16)
$$;

CREATE FUNCTION daybook.discard_restatement(_number integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.take_restatement(_number, 'unfinished', 'previewed', 'partly applied', 'discarded');
    UPDATE daybook.restatements SET discarded_at = now() WHERE number = _number AND discarded_at IS NULL;
    DELETE FROM daybook.proposals WHERE restatement = _number;
$$;

CREATE FUNCTION daybook.end_stuck_holders() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT count(pg_terminate_backend(pid))
    FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'ClientRead' AND state_change < now() - interval '2 s'
      AND pid IN (SELECT pid FROM pg_locks
                  WHERE locktype = 'advisory' AND granted AND classid = x'64617962'::integer AND objsubid = 2)
$$;

CREATE TABLE daybook.restatements (
    number integer NOT NULL,
    token uuid DEFAULT gen_random_uuid() NOT NULL,
    first_date date NOT NULL,
    last_date date NOT NULL,
    flags_on text[] NOT NULL,
    flags_off text[] NOT NULL,
    cut_through date NOT NULL,
    previewed_at timestamp with time zone DEFAULT now() NOT NULL,
    previewed_by text NOT NULL,
    applied_by text,
    applied_why text,
    applied_at timestamp with time zone,
    discarded_at timestamp with time zone
);

CREATE FUNCTION daybook.enter_preview(_number integer, _token uuid, _shared boolean) RETURNS daybook.restatements
    LANGUAGE plpgsql
    AS $$
DECLARE
    r daybook.restatements;
BEGIN
    PERFORM daybook.lock_restatement(_number, _shared);
    SELECT * INTO r FROM daybook.restatements WHERE (number, token) = (_number, _token) AND discarded_at IS NULL;
    IF NOT FOUND THEN
        RAISE 'restatement % has been discarded', _number USING ERRCODE = 'YB003';
    END IF;
    RETURN r;
END $$;

CREATE FUNCTION daybook.exception_groups(_day date, _kind text, _only_differs text[], _resolution text) RETURNS TABLE(kind text, reason text, differs text[], exceptions bigint, largest_gap numeric, example bigint)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET work_mem TO '64MB'
    AS $$
    SELECT kind, CASE WHEN min(reason) = max(reason) THEN min(reason) ELSE daybook.reason_pattern(reason) END, differs,
           sum(exceptions), max(gap), -(max(worst))[2]
    FROM (SELECT kind, reason, differs, count(*) AS exceptions, max(gap) AS gap, max(ARRAY[coalesce(gap, 0), -seq]) AS worst
          FROM daybook.selection(_day, _kind, _only_differs, _resolution) GROUP BY kind, reason, differs) AS alike
    GROUP BY kind, daybook.reason_pattern(reason), differs ORDER BY 4 DESC, 1, 2, 3
$$;

CREATE FUNCTION daybook.exception_reason(_kind text, _workers_reason text, _claimed boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE WHEN _kind = 'exists' THEN 'already stored, and the flag insert-first is off'
                WHEN _workers_reason IS NOT NULL THEN _workers_reason
                WHEN _claimed THEN 'a statement that has gone missing has this ID, until it is restored or its loss is dismissed'
                ELSE 'a different statement is stored under this ID' END
$$;

CREATE TABLE daybook.exceptions (
    seq bigint NOT NULL,
    business_date date NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    reason text NOT NULL,
    retryable boolean NOT NULL,
    lost boolean NOT NULL,
    offered jsonb,
    stored jsonb,
    raised_at timestamp with time zone DEFAULT now() NOT NULL,
    resolution text,
    closed_at timestamp with time zone,
    closed_by text,
    closed_why text,
    previous jsonb,
    last_repeat bigint,
    CONSTRAINT exceptions_kind_check CHECK ((kind = ANY (ARRAY['invalid'::text, 'conflict'::text, 'exists'::text]))),
    CONSTRAINT exceptions_resolution_check CHECK ((resolution = ANY (ARRAY['kept'::text, 'replaced'::text, 'dismissed'::text, 'retried'::text, 'corrected'::text, 'repeated'::text])))
);

CREATE FUNCTION daybook.exceptions_since(_day date, _generation integer) RETURNS SETOF daybook.exceptions
    LANGUAGE sql STABLE
    AS $$
    SELECT e.*
    FROM unnest((SELECT range_agg(exception_seqs) - coalesce(range_agg(exception_seqs) FILTER (WHERE generation <= _generation), '{}')
                 FROM daybook.receipts WHERE business_date = _day)) AS r, LATERAL (
        SELECT * FROM daybook.exceptions WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r) OFFSET 0
    ) AS e
$$;

CREATE FUNCTION daybook.expect(business_date date, statements bigint, why text DEFAULT ''::text, who text DEFAULT SESSION_USER) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    INSERT INTO daybook.expectations (business_date, statements, why, declared_by, version) OVERRIDING SYSTEM VALUE
    SELECT $1, $2, $3, $4, greatest(nextval('daybook.expectations_version_seq'), max(version) + 1)
    FROM daybook.expectations AS e WHERE e.business_date = $1
$_$;

CREATE FUNCTION daybook.fail(_day date, _requested_at timestamp with time zone, _cause text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
BEGIN
    PERFORM daybook.lock_day(_day);

    UPDATE daybook.passes
    SET state = 'failed', ended_at = now(), cause = concat_ws(E'\n', _cause, daybook.last_error(_day, generation))
    WHERE business_date = _day AND requested_at = _requested_at AND state = 'running';
    IF FOUND THEN
        DELETE FROM daybook.batches WHERE business_date = _day;
    END IF;
END $$;

CREATE FUNCTION daybook.fill_vacancies(_ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _arrived daybook.statements[];
BEGIN
    WITH filled AS (
        DELETE FROM daybook.vacancies AS v WHERE id = ANY (_ids) AND (SELECT true FROM daybook.statements AS s WHERE s.id = v.id)
        RETURNING (SELECT s FROM daybook.statements AS s WHERE s.id = v.id)
    )
    SELECT ARRAY(TABLE filled) INTO _arrived;
    PERFORM daybook.note_arrivals(_arrived);
END $$;

CREATE FUNCTION daybook.find_duplicates(_day date, _offers daybook.offer[], _seqs int8multirange, OUT duplicates int8multirange, OUT unlike int8multirange) RETURNS record
    LANGUAGE sql
    AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}'),
           coalesce(range_agg(int8range(seq, seq + 1)) FILTER (
               WHERE (stored).row_digest <> daybook.with_details((offer).row_digest, (offer).details)), '{}')
    FROM daybook.judge_offers(_day, _offers, _seqs) WHERE kind = 'duplicate'
$$;

CREATE FUNCTION daybook.fingerprints(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, fingerprint bytea)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH wanted AS MATERIALIZED (
        SELECT (recorded_seqs + duplicate_seqs) * _seqs AS seqs, recorded_seqs + duplicate_seqs + exception_seqs AS handled,
               fingerprints
        FROM daybook.receipts WHERE business_date = _day AND (recorded_seqs && _seqs OR duplicate_seqs && _seqs)
    )
    SELECT seq, substr(fingerprints, 4 * n::integer - 3, 4)
    FROM wanted, unnest(daybook.list_seqs(handled)) WITH ORDINALITY AS h (seq, n)
    WHERE seq <@ seqs
$$;

CREATE FUNCTION daybook.fingerprints_as_stored(_offers daybook.offer[], _seqs int8multirange, _unlike int8multirange) RETURNS bytea
    LANGUAGE sql
    AS $$
    SELECT string_agg(substr(coalesce(stored, row_digest), 1, 4), '' ORDER BY seq)
    FROM unnest(_offers) AS o LEFT JOIN LATERAL (
        SELECT daybook.digest_but_details(s) FROM daybook.statements AS s WHERE o.seq <@ _unlike AND s.id = o.id OFFSET 0
    ) AS s (stored) ON true
    WHERE seq <@ _seqs
$$;

CREATE FUNCTION daybook.finish_listing(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _listed int8multirange := daybook.own_seqs(_day);
    _added  int8multirange := _listed;
BEGIN
    IF EXISTS (SELECT FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL) THEN
        PERFORM set_config('daybook.pruning', 'pool', true);
        DELETE FROM daybook.pool WHERE business_date = _day AND seq = ANY (ARRAY(SELECT daybook.listed_before(_day, _listed)));
        PERFORM set_config('daybook.pruning', '', true);
        _added := daybook.own_seqs(_day);
    END IF;

    -- As in a batch's write: whatever ends this pass has either committed, and is seen below, or waits for this commit.
    PERFORM daybook.lock_day(_day, _shared => true);
    UPDATE daybook.listings AS l
    SET listed_at = clock_timestamp(), listed = daybook.count_seqs(_listed), added = daybook.count_seqs(_added),
        region = _region, last_error = NULL
    FROM daybook.passes AS p
    WHERE (l.business_date, l.generation) = (_day, _generation) AND l.listed_at IS NULL
      AND (p.business_date, p.generation, p.token, p.state, p.planned) = (_day, _generation, _token, 'running', false);
    IF NOT FOUND THEN
        RAISE 'generation % of % is not listing', _generation, _day USING ERRCODE = 'YB001';
    END IF;
    INSERT INTO daybook.origins (business_date, seqs, name, sha256, listing, added_by)
    VALUES (_day, _added, _source, _sha256, _generation, daybook.signature('a worker in ' || _region));
END $$;

CREATE FUNCTION daybook.finish_restores(_day date, _generation integer, _offers daybook.offer[], _restores int8multirange, _rest int8multirange, OUT restored bigint, OUT unrestored bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _left int8multirange := _restores * _rest;
    _lost int8multirange;
BEGIN
    SELECT _left - coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO _lost
    FROM daybook.judge_offers(_day, _offers, _left) WHERE kind IN ('duplicate', 'exists');

    PERFORM daybook.raise_exceptions(_day, _offers, _lost, _processed => false);
    UPDATE daybook.exceptions
    SET lost = true, retryable = true, reason = 'its statement went missing, and cannot be restored: ' || reason
    WHERE seq = ANY (daybook.list_seqs(_lost));
    PERFORM daybook.close_retried(_day, _restores - _lost, _generation);

    restored := daybook.count_seqs(_restores - _left);
    unrestored := daybook.count_seqs(_lost);
END $$;

CREATE FUNCTION daybook.first_reused(_day date, _unnamed int8multirange) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _waiting int8multirange; -- it may have gaps that are other days' rows
    _days    date[];
    _taken   int8multirange;
    _pruned  int8multirange;
BEGIN
    SELECT range_agg(int8range(first, last + 1)) INTO _waiting
    FROM unnest(_unnamed) AS r, LATERAL (
        SELECT min(seq), max(seq) FROM daybook.pool WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r)
    ) AS ends (first, last)
    WHERE first IS NOT NULL;

    _days := ARRAY(SELECT business_date FROM daybook.day_totals WHERE business_date <> _day AND span && _waiting);
    SELECT coalesce(range_agg(seqs * _waiting), '{}') INTO _taken
    FROM (SELECT recorded_seqs + duplicate_seqs + exception_seqs FROM daybook.receipts WHERE business_date = ANY (_days)
          UNION ALL
          SELECT seqs FROM daybook.batches WHERE business_date = ANY (_days)) AS others (seqs);
    _pruned := coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}');

    RETURN (SELECT min(seq) FROM daybook.pool_rows(_day, _taken + _pruned));
END $$;

CREATE FUNCTION daybook.first_versions(_day date, _seqs int8multirange) RETURNS SETOF daybook.change
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _pruned int8multirange := '{}';
BEGIN
    IF (SELECT count(*) FROM daybook.pool_rows(_day, _seqs)) < daybook.count_seqs(_seqs) THEN
        SELECT _seqs - coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO _pruned FROM daybook.pool_rows(_day, _seqs);
    END IF;
    RETURN QUERY
    SELECT 'recorded', 1, (first).id, (first).business_date, (first).account, (first).currency, (first).region,
           (first).opening, (first).credits, (first).debits, (first).closing, (first).details, NULL::jsonb
    FROM (SELECT p.seq, v.id IS NOT NULL AS has_versions,
                 CASE WHEN v.id IS NULL THEN (SELECT s FROM daybook.statements AS s WHERE s.id = p.id)
                      ELSE jsonb_populate_record(NULL::daybook.statements, v.statement) END AS first
          FROM (SELECT seq, id FROM daybook.pool_rows(_day, _seqs)
                UNION ALL
                SELECT seq, id FROM daybook.pruned_ids(_day, _pruned) WHERE NOT isempty(_pruned)) AS p
          LEFT JOIN LATERAL (SELECT id, statement FROM daybook.versions
                             WHERE id = p.id AND version = 1 AND EXISTS (SELECT FROM daybook.versions) OFFSET 0) AS v ON true
          OFFSET 0) AS found
    WHERE CASE WHEN (first).pool_seq = seq THEN true WHEN has_versions THEN false ELSE NOT daybook.is_written_off(_day, seq) END;
END $$;

CREATE FUNCTION daybook.flag_on(name text, account text, region text DEFAULT NULL::text, amount numeric DEFAULT NULL::numeric, as_of timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT coalesce((
        SELECT ('x' || encode(substr(sha256(convert_to($1 || ':' || coalesce($2, ''), 'UTF8')), 1, 4), 'hex'))::bit(32)::bigint
                   % 10000 < f.percent * 100
               AND (f.regions IS NULL OR $3 = ANY (f.regions))
               AND (f.max_amount IS NULL OR $4 <= f.max_amount)
        FROM daybook.flag_changes AS f
        WHERE f.name = $1 AND f.changed_at <= $5
        ORDER BY f.version DESC LIMIT 1
    ), false)
$_$;

CREATE FUNCTION daybook.guard_flags(_day date, _generation integer) RETURNS text[]
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_flags();

    INSERT INTO daybook.flag_changes (name, percent, regions, max_amount, guard, guard_sample, changed_by, why,
                                      tripped_date, tripped_generation)
    SELECT f.name, 0, f.regions, f.max_amount, f.guard, f.guard_sample, 'guard',
           format('%s exceptions in %s statements, past the limit of %s%%', t.exceptions, t.statements, trim_scale(f.guard)),
           _day, _generation
    FROM daybook.flags AS f, LATERAL (
        SELECT sum(statements) AS statements, sum(exceptions) AS exceptions
        FROM daybook.flag_tallies WHERE version = f.version AND is_on
        GROUP BY ROLLUP (business_date)
        HAVING coalesce(business_date, _day) = _day
           AND sum(statements) >= f.guard_sample AND sum(exceptions) * 100 > f.guard * sum(statements)
        LIMIT 1
    ) AS t
    WHERE f.guard IS NOT NULL AND f.percent > 0;

    SELECT ARRAY(SELECT name FROM daybook.flag_changes
                 WHERE tripped_date = _day AND tripped_generation = _generation ORDER BY version);
$$;

CREATE FUNCTION daybook.half_of(_account text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtext(_account COLLATE "C") < 0
$$;

CREATE FUNCTION daybook.handled_after(_day date, _generation integer) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT coalesce(range_agg(recorded_seqs + duplicate_seqs + exception_seqs), '{}')
            FROM daybook.receipts WHERE business_date = _day AND generation > _generation);
END $$;

CREATE FUNCTION daybook.highest_seq() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT greatest((SELECT max(upper(span)) - 1 FROM daybook.day_totals),
                    (SELECT max((SELECT max(seq) FROM daybook.pool WHERE business_date = d)) FROM daybook.dates(NULL) AS d))
$$;

CREATE FUNCTION daybook.insert_offers(_day date, _offers daybook.offer[], _followers int8multirange, _query_first boolean, OUT inserted integer, OUT rest int8multirange) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT _query_first AND NOT EXISTS (SELECT FROM daybook.losses) THEN
        BEGIN -- ON CONFLICT probes the index twice for every row, so it waits until it is needed.
            INSERT INTO daybook.statements (id, business_date, account, currency, region, opening, credits, debits,
                                            closing, details, pool_seq, input_digest, row_digest)
            SELECT id, _day, account, currency, region, opening, credits, debits,
                   closing, details, seq, input_digest, daybook.with_details(row_digest, details)
            FROM unnest(_offers) WHERE leads;
            GET DIAGNOSTICS inserted = ROW_COUNT;
            rest := _followers;
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END IF;

    WITH landed AS (
        INSERT INTO daybook.statements (id, business_date, account, currency, region, opening, credits, debits,
                                        closing, details, pool_seq, input_digest, row_digest)
        SELECT id, _day, account, currency, region, opening, credits, debits,
               closing, details, seq, input_digest, daybook.with_details(row_digest, details)
        FROM unnest(_offers) AS o
        WHERE coalesce((SELECT l.seq = o.seq AND o.reason IS NULL FROM daybook.losses AS l WHERE l.id = o.id), leads)
          AND NOT (query_first AND (SELECT true FROM daybook.statements AS s WHERE s.id = o.id) IS NOT NULL)
        ON CONFLICT (id) DO NOTHING -- querying first proves nothing about the moment of the insert
        RETURNING pool_seq
    )
    SELECT (SELECT count(*) FROM landed), coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO inserted, rest
    FROM (SELECT seq FROM unnest(_offers) EXCEPT SELECT pool_seq FROM landed) AS left_over;
END $$;

CREATE FUNCTION daybook.intact_seqs(_day date, _seqs int8multirange) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    WITH doubtful (seqs) AS MATERIALIZED (
        SELECT CASE WHEN daybook.count_seqs(_seqs) * 20 < sum(recorded) THEN _seqs
                    ELSE _seqs * (daybook.unmatched_seqs(_day, range_merge(_seqs))
                                  + (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
                                     FROM daybook.altered_statements(_day, range_merge(_seqs)))) END
        FROM daybook.receipts WHERE business_date = _day
    )
    SELECT _seqs - seqs + (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM daybook.conditions_of(_day, seqs) WHERE condition = 'intact')
    FROM doubtful
$$;

CREATE FUNCTION daybook.is_checked(_day date) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN count(*) = 2 FROM daybook.linked_days JOIN daybook.day_marks(_day) USING (recorded, amendments) WHERE business_date = _day;
END $$;

CREATE FUNCTION daybook.is_pass(_day date, _generation integer, _token uuid) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.passes
                   WHERE (business_date, generation) = (_day, _generation) AND (_token IS NULL OR token = _token))
$$;

CREATE FUNCTION daybook.is_settled(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN (SELECT state FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1) = 'settled'
                THEN (SELECT state = 'settled' FROM daybook.day(_day)) ELSE false END
$$;

CREATE FUNCTION daybook.is_unlisted(_day date, _asked boolean DEFAULT false) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    RETURN source AND (_day >= source_from OR _asked OR begun > 0) AND whole = 0 AND NOT daybook.settled_since_end(_day)
    FROM daybook.settings, (SELECT count(*), count(listed_at) FROM daybook.listings WHERE business_date = _day) AS listings (begun, whole);
END $$;

CREATE FUNCTION daybook.is_written_off(_day date, _seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.exceptions WHERE (seq, business_date) = (_seq, _day) AND lost AND resolution <> 'retried') THEN
        RAISE 'the statement of row % of % is missing, and the feed stops before it: see starter verify %', _seq, _day, _day
            USING ERRCODE = 'YB007';
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION daybook.judge_balances(_days daybook.account_day[]) RETURNS TABLE(account text, currency text, business_date date, balance numeric, broken bigint, mismarked tid[])
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE balances AS (
        SELECT n, account, currency, business_date, balance, min(pool_seq) AS first_seq, bool_or(side = 'carried') AS carried,
               count(*) FILTER (WHERE side = 'opens') AS opens, count(*) FILTER (WHERE side = 'closes') AS closes,
               array_agg(place) FILTER (WHERE side = 'closes' AND is_last) AS marked,
               array_agg(place) FILTER (WHERE side = 'closes' AND NOT is_last) AS unmarked
        FROM unnest(_days) WITH ORDINALITY AS d (account, currency, business_date, n), LATERAL (
            SELECT side, balance, (link).pool_seq, (link).is_last, place FROM daybook.links_of(account, currency, business_date),
                   LATERAL (VALUES ('opens', (link).opening), ('closes', (link).closing)) AS ends (side, balance)
            UNION ALL
            SELECT 'carried', closing, NULL, NULL, NULL FROM daybook.carried_into(d.account, d.currency, d.business_date)
        ) AS sides
        GROUP BY n, balance, account, currency, business_date
    ), placed AS MATERIALIZED (
        SELECT *, row_number() OVER (PARTITION BY n ORDER BY carried DESC, opens > closes DESC, opens > 0 DESC, first_seq) = 1 AS begins,
               CASE WHEN bool_or(closes > opens) OVER day THEN closes > opens
                    WHEN bool_or(carried AND closes > 0) OVER day THEN carried -- a loop ends where it began
                    ELSE true END AS ends
        FROM balances WINDOW day AS (PARTITION BY n)
    ), reached AS (
        SELECT n, account, currency, business_date, balance FROM placed WHERE begins OR opens > closes
        UNION
        SELECT n, account, currency, business_date, closing FROM reached AS r, LATERAL (
            SELECT closing FROM daybook.links
            WHERE (account, currency, business_date, opening) = (r.account, r.currency, r.business_date, r.balance) OFFSET 0) AS onward
    )
    SELECT p.account, p.currency, p.business_date, balance,
           CASE WHEN r.n IS NULL THEN opens ELSE greatest(opens - closes - begins::integer, 0) END,
           CASE WHEN ends THEN unmarked ELSE marked END
    FROM placed AS p FULL JOIN reached AS r USING (n, balance) -- FULL, since that is never a nested loop
$$;

CREATE FUNCTION daybook.judge_days(_days daybook.account_day[]) RETURNS daybook.account_day[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _broken    text[];
    _mismarked tid[];
    _moved     daybook.account_day[];
BEGIN
    WITH judged AS MATERIALIZED (
        SELECT * FROM daybook.judge_balances(_days)
    ), found AS ( -- of statements that open alike, those sent last
        INSERT INTO daybook.breaks AS b (business_date, id, account, currency, opening, previous_id, previous_date, previous_closing)
        SELECT j.business_date, l.id, j.account, j.currency, l.opening, before.id, before.business_date, before.closing
        FROM judged AS j
        CROSS JOIN LATERAL (SELECT id, opening FROM daybook.links
                            WHERE (account, currency, business_date, opening) = (j.account, j.currency, j.business_date, j.balance)
                            ORDER BY pool_seq DESC NULLS LAST, id LIMIT j.broken) AS l
        LEFT JOIN LATERAL (SELECT * FROM daybook.carried_into(j.account, j.currency, j.business_date) ORDER BY pool_seq DESC LIMIT 1) AS before ON true
        WHERE j.broken > 0
        ON CONFLICT (business_date, id) DO UPDATE
        SET (account, currency, opening, previous_id, previous_date, previous_closing)
          = (excluded.account, excluded.currency, excluded.opening, excluded.previous_id, excluded.previous_date, excluded.previous_closing),
            alarmed_by = CASE WHEN b.opening - coalesce(b.previous_closing, 0) = excluded.opening - coalesce(excluded.previous_closing, 0)
                              THEN b.alarmed_by END -- by another amount, it is another break
        RETURNING id
    )
    SELECT ARRAY(TABLE found), ARRAY(SELECT unnest(mismarked) FROM judged) INTO _broken, _mismarked;

    DELETE FROM daybook.breaks AS b USING unnest(_days) AS d
    WHERE (b.account, b.currency, b.business_date) = (d.account, d.currency, d.business_date) AND b.id NOT IN (SELECT unnest(_broken));

    WITH marked AS (
        UPDATE daybook.links SET is_last = NOT is_last WHERE ctid = ANY (_mismarked) RETURNING account, currency, business_date
    )
    SELECT ARRAY(SELECT ROW(account, currency, business_date)::daybook.account_day FROM marked GROUP BY account, currency, business_date) INTO _moved;
    RETURN _moved;
END $$;

CREATE FUNCTION daybook.judge_offers(_day date, _offers daybook.offer[], _seqs int8multirange) RETURNS TABLE(seq bigint, offer daybook.offer, stored daybook.statements, claimed boolean, kind text)
    LANGUAGE sql STABLE
    AS $$
    SELECT o.seq, o, s.whole, claimed, CASE
        WHEN equal AND o.query_first THEN 'exists'
        WHEN equal THEN 'duplicate'
        WHEN o.account IS NULL THEN 'invalid'
        WHEN s.id IS NOT NULL OR o.reason IS NOT NULL OR claimed THEN 'conflict' END
    FROM unnest(_offers) AS o
    LEFT JOIN LATERAL (SELECT t.*, t AS whole FROM daybook.statements AS t WHERE id = o.id OFFSET 0) AS s ON true,
    LATERAL (
        SELECT CASE WHEN s.input_digest IS NOT NULL THEN s.input_digest = o.input_digest
                    -- Another program's statement has no digest, and is compared by column.
                    ELSE (s.business_date, s.account, s.currency, coalesce(s.region, ''), s.opening, s.credits,
                          s.debits, s.closing, coalesce(s.details, 'null'))
                       = (_day, o.account, o.currency, coalesce(o.region, ''), o.opening, o.credits,
                          o.debits, o.closing, coalesce(o.details, 'null')) END AS equal,
               s.id IS NULL AND o.account IS NOT NULL
                   AND (SELECT true FROM daybook.losses AS l WHERE l.id = o.id) IS NOT NULL AS claimed
    ) AS compared
    WHERE o.seq <@ _seqs AND NOT isempty(_seqs) -- isempty spares a clean batch the scan
$$;

CREATE FUNCTION daybook.judge_onward(_days daybook.account_day[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    PERFORM daybook.judge_days(_days);
    LOOP
        _days := daybook.days_after(_days);
        EXIT WHEN cardinality(_days) = 0;
        _days := daybook.judge_days(_days);
    END LOOP;
END $$;

CREATE FUNCTION daybook.keep_past_ends() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO daybook.past_ends (business_date, ended_at)
    SELECT business_date, daybook.day_end(business_date) FROM daybook.passes
    GROUP BY business_date HAVING max(requested_at) >= daybook.day_end(business_date)
    ON CONFLICT DO NOTHING;
    RETURN NEW;
END $$;

CREATE FUNCTION daybook.keep_versions() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
BEGIN
    IF current_setting('daybook.correcting', true) = 'on' THEN
        RETURN NULL;
    END IF;
    INSERT INTO daybook.deletions (business_date) SELECT DISTINCT business_date FROM old_rows;

    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(s), recorded_at FROM old_rows AS s
    WHERE CASE WHEN (SELECT true FROM daybook.versions AS v WHERE v.id = s.id AND version = 1) THEN false
               ELSE row_digest = daybook.row_digest(ROW(s.*)::daybook.statements) END;

    INSERT INTO daybook.vacancies SELECT id FROM old_rows AS o
    WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = o.id) IS NULL
      AND (SELECT true FROM daybook.versions AS v WHERE v.id = o.id AND version = 1)
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END $$;

CREATE TABLE daybook.batches (
    business_date date NOT NULL,
    generation integer NOT NULL,
    batch integer NOT NULL,
    home text NOT NULL,
    in_order boolean NOT NULL,
    seqs int8multirange NOT NULL,
    retries int8multirange NOT NULL,
    restores int8multirange NOT NULL,
    last_error text,
    strikes int8range[] DEFAULT '{}'::int8range[] NOT NULL,
    excused integer DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY daybook.batches ALTER COLUMN seqs SET STORAGE EXTERNAL;

CREATE FUNCTION daybook.known_culprits(b daybook.batches, _mark text) RETURNS bigint[]
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT ARRAY(SELECT seq FROM daybook.exceptions
                 WHERE seq = ANY (daybook.list_seqs(b.retries + b.restores)) AND business_date = b.business_date
                   AND resolution IS NULL AND strpos(reason, _mark) > 0)
$$;

CREATE FUNCTION daybook.largest_proposals(_number integer, _limit integer) RETURNS TABLE(id text, date date, fields jsonb)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT (was).id, business_date, daybook.side_by_side(daybook.offer_as_json(business_date, was), daybook.offer_as_json(business_date, offer))
    FROM (SELECT * FROM daybook.proposals WHERE restatement = _number AND gap IS NOT NULL ORDER BY gap DESC, batch LIMIT _limit) AS largest
    JOIN daybook.restatement_batches USING (restatement, batch)
    ORDER BY gap DESC, (was).id
$$;

CREATE FUNCTION daybook.largest_regions(_day date, _seqs int8multirange) RETURNS text[]
    LANGUAGE sql STABLE
    AS $_$
    WITH sizes AS MATERIALIZED (SELECT region, count(*) FROM daybook.pool_rows(_day, _seqs) GROUP BY region)
    SELECT ARRAY(SELECT region FROM sizes WHERE region ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$' ORDER BY count DESC, region LIMIT 32)
$_$;

CREATE FUNCTION daybook.last_ended(_at timestamp with time zone) RETURNS date
    LANGUAGE sql STABLE
    AS $$
    SELECT max(d) FROM generate_series(-3, 1) AS n, LATERAL (SELECT (_at AT TIME ZONE 'UTC')::date + n) AS near (d)
    WHERE daybook.day_end(d) <= _at
$$;

CREATE FUNCTION daybook.last_error(_day date, _generation integer) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        (SELECT last_error FROM daybook.listings WHERE (business_date, generation) = (_day, _generation)),
        (SELECT format('batch %s: %s', batch, last_error) FROM daybook.batches AS b
         WHERE (business_date, generation) = (_day, _generation) AND last_error IS NOT NULL AND NOT EXISTS (
             SELECT FROM daybook.receipts WHERE (business_date, generation, batch) = (b.business_date, b.generation, b.batch))
         ORDER BY batch LIMIT 1))
$$;

CREATE FUNCTION daybook.last_finished(_day date, _before integer DEFAULT 2147483647) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(generation), 0) FROM daybook.passes
    WHERE business_date = _day AND state IN ('settled', 'ahead') AND generation < _before
$$;

CREATE FUNCTION daybook.last_version(_id text) RETURNS SETOF daybook.versions
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM daybook.versions WHERE id = _id ORDER BY version DESC LIMIT 1
$$;

CREATE FUNCTION daybook.link_changes(_day date, _half boolean, _seqs int8multirange) RETURNS TABLE(place tid, account text, currency text, opening numeric, closing numeric, id text, pool_seq bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT l.ctid, account, currency, opening, closing, id, s.pool_seq
    FROM (SELECT account COLLATE "C", currency COLLATE "C", opening, closing, id, pool_seq, true AS stored FROM daybook.statements
          WHERE business_date = _day AND daybook.half_of(account) = _half
            AND octet_length(account) + octet_length(currency) < 2000) AS s -- another program's may not fit the index
    FULL JOIN (SELECT ctid, account, currency, opening, closing, id FROM daybook.links WHERE business_date = _day AND daybook.half_of(account) = _half) AS l
    USING (id, account, currency, opening, closing)
    WHERE _seqs IS NULL AND (l.ctid IS NULL OR stored IS NULL)
    UNION ALL
    SELECT NULL, s.account, s.currency, s.opening, s.closing, s.id, s.pool_seq
    FROM daybook.pool_rows(_day, _seqs) AS p, LATERAL (SELECT * FROM daybook.statements WHERE id = p.id OFFSET 0) AS s
    WHERE (s.business_date, s.pool_seq) = (_day, p.seq) AND daybook.half_of(s.account) = _half AND NOT EXISTS (
        SELECT FROM daybook.links WHERE (account, currency, business_date, opening, id) = (s.account, s.currency, _day, s.opening, s.id) OFFSET 0)
$$;

CREATE FUNCTION daybook.links_of(_account text, _currency text, _day date) RETURNS TABLE(place tid, link daybook.links)
    LANGUAGE sql STABLE
    AS $$
    SELECT ctid, l FROM daybook.links AS l WHERE (account, currency, business_date) = (_account, _currency, _day) OFFSET 0
$$;

CREATE FUNCTION daybook.list_seqs(_seqs int8multirange) RETURNS bigint[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ARRAY(SELECT generate_series(lower(r), upper(r) - 1) FROM unnest(_seqs) AS r)
$$;

CREATE FUNCTION daybook.listed_before(_day date, _seqs int8multirange) RETURNS SETOF bigint
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    AS $$
    WITH listed AS (
        SELECT id, generation, array_agg(seq) AS seqs, sha256(convert_to(string_agg(content, '' ORDER BY content), 'UTF8')) AS digest
        FROM (SELECT listing, seqs FROM daybook.origins WHERE business_date = _day AND listing IS NOT NULL
              UNION ALL SELECT NULL, _seqs) AS l (generation, seqs),
             LATERAL (SELECT id, seq, ROW(account, currency, region, opening, credits, debits, closing, details, invalid)::text AS content
                      FROM daybook.pool_rows(_day, l.seqs)) AS p
        GROUP BY id, generation
    ), compared AS (
        SELECT generation, seqs, digest = lag(digest) OVER (PARTITION BY id ORDER BY generation NULLS LAST) AS same FROM listed
    )
    SELECT unnest(seqs) FROM compared WHERE generation IS NULL AND same
$$;

CREATE FUNCTION daybook.lock_continuity(_half boolean) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(-1 - _half::integer, _shared => false)
$$;

CREATE FUNCTION daybook.lock_day(_day date, _shared boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(_day - '0001-01-01', _shared)
$$;

CREATE FUNCTION daybook.lock_exceptions(_day date, _seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _idle boolean := NOT EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running');
    _ids  text[];
BEGIN
    PERFORM daybook.lock_day(_day, _shared => _idle);
    IF _idle AND EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running') THEN
        RAISE 'a pass of % has just begun', _day USING ERRCODE = 'lock_not_available'; -- so the caller tries again
    END IF;
    _ids := ARRAY(SELECT id FROM daybook.exceptions WHERE seq = ANY (_seqs) ORDER BY seq FOR UPDATE);
    PERFORM FROM daybook.statements WHERE id = ANY (_ids) ORDER BY id FOR UPDATE;
END $$;

CREATE FUNCTION daybook.lock_flags() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.lock_day('0001-01-01');
    SELECT setval('daybook.flag_changes_version_seq', highest)
    FROM daybook.flag_changes_version_seq, (SELECT max(version) FROM daybook.flag_changes) AS changes (highest)
    WHERE last_value + is_called::integer <= highest;
$$;

CREATE FUNCTION daybook.lock_restatement(_number integer, _shared boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(-2 - _number, _shared)
$$;

CREATE FUNCTION daybook.may_be_short(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT (SELECT statements FROM daybook.expectations WHERE business_date = _day ORDER BY version DESC LIMIT 1)
           > greatest((SELECT sum(recorded) FROM daybook.receipts WHERE business_date = _day),
                      (SELECT arrived FROM daybook.day_totals WHERE business_date = _day))
$$;

CREATE FUNCTION daybook.may_pass_later(_kind text, _claimed boolean, _processed boolean, _stored daybook.statements) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT _claimed OR _kind = 'exists'
        OR _kind = 'conflict' AND _processed AND _stored.id IS NOT NULL AND _stored.input_digest IS NULL
$$;

CREATE FUNCTION daybook.missing_rows(_day date, _recorded int8multirange, _duplicates int8multirange) RETURNS TABLE(seq bigint, id text)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    SET enable_bitmapscan TO 'on'
    AS $$
    WITH absent AS MATERIALIZED (
        SELECT seq, id FROM daybook.pool AS p
        WHERE business_date = _day
          AND NOT EXISTS (SELECT FROM daybook.statements AS s WHERE s.business_date = _day AND s.id = p.id)
    ), decided AS MATERIALIZED (
        SELECT seq, id FROM daybook.exceptions WHERE business_date = _day AND lost AND resolution <> 'retried'
    )
    SELECT DISTINCT ON (id) seq, id FROM absent
    WHERE seq <@ _recorded AND seq NOT IN (SELECT seq FROM decided)
       OR seq <@ _duplicates AND id NOT IN (SELECT id FROM decided)
    ORDER BY id, seq <@ _recorded DESC, seq
$$;

CREATE FUNCTION daybook.move_origins(_day date, _old bigint[], _new bigint[]) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.origins SET seqs = seqs - moved.olds + moved.news
    FROM (SELECT (SELECT key FROM daybook.origins WHERE business_date = _day AND was <@ seqs ORDER BY added_at DESC LIMIT 1),
                 range_agg(int8range(was, was + 1)), range_agg(int8range(seq, seq + 1))
          FROM unnest(_old, _new) AS pairs (was, seq) GROUP BY 1) AS moved (key, olds, news)
    WHERE origins.key = moved.key
$$;

CREATE FUNCTION daybook.must_list(_day date, _at timestamp with time zone, _asked boolean, _relist timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT source AND _at >= daybook.day_end(_day) AND (
        daybook.is_unlisted(_day, _asked)
        OR _relist IS NOT NULL AND NOT EXISTS (
            SELECT FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL AND requested_at >= _relist))
    FROM daybook.settings
$$;

CREATE FUNCTION daybook.next_changes(consumer text, max_changes integer DEFAULT 10000) RETURNS SETOF daybook.change
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    c       daybook.subscriptions;
    e       daybook.events;
    _wanted integer := max_changes;
    _take   integer;
    _given  integer;
BEGIN
    IF (max_changes > 0) IS NOT TRUE THEN
        RAISE 'ask for at least one change' USING ERRCODE = 'YB003';
    END IF;
    -- Another instance waits here until this one has committed, and then goes on from where it stopped.
    SELECT * INTO c FROM daybook.subscriptions WHERE name = consumer FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'there is no consumer %: subscribe first', to_json(consumer) USING ERRCODE = 'YB003';
    END IF;

    WHILE _wanted > 0 LOOP
        SELECT * INTO e FROM daybook.events WHERE position = coalesce(c.reading, (SELECT position FROM daybook.unread(c.done) LIMIT 1));
        EXIT WHEN NOT FOUND;
        _take := least(_wanted, e.changes - c.taken);
        RETURN QUERY SELECT * FROM daybook.changes_of(e, c.taken, _take);
        GET DIAGNOSTICS _given = ROW_COUNT;
        _wanted := _wanted - _given;

        c.read_at := now();
        IF c.taken + _take < e.changes THEN
            c.reading := e.position;
            c.taken := c.taken + _take;
        ELSE
            c.reading := NULL;
            c.taken := 0;
            c.done := c.done + int8multirange(int8range(e.position, e.position + 1));
        END IF;
    END LOOP;

    UPDATE daybook.subscriptions AS s SET (done, reading, taken, read_at) = (c.done, c.reading, c.taken, c.read_at)
    WHERE name = consumer AND (s.done, s.taken) <> (c.done, c.taken);
END $$;

CREATE FUNCTION daybook.note_arrivals(_arrived daybook.statements[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.add_versions(ARRAY(
        SELECT s FROM unnest(_arrived) AS s, daybook.last_version(s.id) AS last
        WHERE last.statement IS NULL OR (last.statement ->> 'row_digest')::bytea IS DISTINCT FROM s.row_digest
    ), _who => NULL, _why => NULL)
$$;

CREATE FUNCTION daybook.note_arrived(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.day_totals SET arrived = daybook.arrived_by_receipts(_day) WHERE business_date = _day AND NOT had_deletions
$$;

CREATE FUNCTION daybook.note_call(_day date, _generation integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_day(_day, _shared => true);
    UPDATE daybook.batches
    SET strikes = CASE WHEN _back THEN array_remove(strikes, _rows) ELSE strikes || _rows END,
        excused = excused + CASE WHEN _back THEN -1 ELSE 1 END * _excused::integer
    WHERE (business_date, generation, batch) = (_day, _generation, _batch) AND daybook.is_pass(_day, _generation, _token);
$$;

CREATE FUNCTION daybook.note_error(_day date, _generation integer, _batch integer, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    SELECT daybook.lock_day(_day, _shared => true);
    UPDATE daybook.batches SET last_error = _error WHERE (business_date, generation, batch) = (_day, _generation, _batch);
$$;

CREATE FUNCTION daybook.note_file(_days date[], _after bigint, _name text, _sha256 bytea, _who text) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
    WITH noted AS (
        INSERT INTO daybook.origins (business_date, seqs, name, sha256, added_by)
        SELECT d, daybook.own_seqs(d, _after), _name, _sha256, daybook.signature(_who) FROM unnest(_days) AS d
        RETURNING upper(seqs) - 1 AS last
    )
    SELECT greatest(_after, max(last)) FROM noted
$$;

CREATE FUNCTION daybook.note_handled(_day date, _generation integer) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.day_totals SET handled_seqs = seqs, handled_through = _generation
    FROM daybook.all_but(daybook.unnamed_seqs(_day)) AS seqs
    WHERE business_date = _day AND (SELECT count(*) * 32 <= 32000 + sum(upper(r) - lower(r)) FROM unnest(seqs) AS r)
$$;

CREATE FUNCTION daybook.note_listing_error(_day date, _generation integer, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    SELECT daybook.lock_day(_day, _shared => true);
    UPDATE daybook.listings SET last_error = _error WHERE (business_date, generation) = (_day, _generation) AND listed_at IS NULL;
$$;

CREATE FUNCTION daybook.note_preview_call(_number integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.enter_preview(_number, _token, _shared => true);
    UPDATE daybook.restatement_batches
    SET strikes = CASE WHEN _back THEN array_remove(strikes, _rows) ELSE strikes || _rows END,
        excused = excused + CASE WHEN _back THEN -1 ELSE 1 END * _excused::integer
    WHERE (restatement, batch) = (_number, _batch);
$$;

CREATE FUNCTION daybook.note_preview_error(_number integer, _token uuid, _batch integer, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    SELECT daybook.enter_preview(_number, _token, _shared => true);
    UPDATE daybook.restatement_batches SET last_error = _error WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL;
$$;

CREATE FUNCTION daybook.note_truncation() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO daybook.deletions (business_date) SELECT DISTINCT business_date FROM daybook.passes;
    RETURN NULL;
END $$;

CREATE FUNCTION daybook.offer_as_json(_day date, o daybook.offer) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN o.account IS NOT NULL THEN jsonb_build_object(
        'id', o.id, 'business_date', _day, 'account', o.account, 'currency', o.currency, 'region', o.region,
        'opening', o.opening, 'credits', o.credits, 'debits', o.debits, 'closing', o.closing, 'details', o.details,
        'recorded_at', now(), 'pool_seq', o.seq, 'input_digest', o.input_digest,
        'row_digest', daybook.with_details(o.row_digest, o.details)) END
$$;

CREATE FUNCTION daybook.open_pass(_day date, _run_id text, _requested_at timestamp with time zone) RETURNS daybook.passes
    LANGUAGE plpgsql
    AS $$
DECLARE
    _pass daybook.passes;
BEGIN
    SELECT * INTO _pass FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1;
    IF (_pass.run_id, _pass.requested_at, _pass.state) = (_run_id, _requested_at, 'running') THEN
        RETURN _pass;
    END IF;
    -- A request that sat in a frozen worker must not reopen what a later one has
    -- done. The hour bounds the harm if Temporal's clock was ever set back.
    IF _pass.requested_at >= _requested_at AND _pass.started_at > now() - interval '1 hour' THEN
        RAISE 'a later plan exists' USING ERRCODE = 'YB001';
    END IF;

    PERFORM daybook.supersede(_day);
    INSERT INTO daybook.passes (business_date, generation, run_id, requested_at, planned, is_full)
    VALUES (_day, coalesce(_pass.generation, 0) + 1, _run_id, _requested_at, false, false) RETURNING * INTO _pass;
    RETURN _pass;
END $$;

CREATE FUNCTION daybook.open_restatement(_first date, _last date, _flags_on text[], _flags_off text[], _who text) RETURNS daybook.restatements
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.refuse_pruned(_first, _last);
    INSERT INTO daybook.restatements (number, first_date, last_date, flags_on, flags_off, cut_through, previewed_by)
    SELECT greatest(nextval('daybook.restatements_number_seq'), max(number) + 1), -- even if the sequence is behind
           _first, _last, coalesce(_flags_on, '{}'), coalesce(_flags_off, '{}'), _first - 1, daybook.signature(_who)
    FROM daybook.restatements
    RETURNING *;
$$;

CREATE FUNCTION daybook.own_seqs(_day date, _after bigint DEFAULT NULL::bigint) RETURNS int8multirange
    LANGUAGE sql
    AS $$
    WITH own AS NOT MATERIALIZED (
        SELECT seq FROM unnest(daybook.unnamed_seqs(_day) * int8multirange(int8range(_after + 1, NULL))) AS r, LATERAL (
            SELECT seq FROM daybook.pool
            WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r) AND xmin = (SELECT pg_current_xact_id()::xid) OFFSET 0
        ) AS p
    ), runs AS (
        SELECT int8range(min(seq), max(seq) + 1) AS run
        FROM (SELECT seq, seq - row_number() OVER (ORDER BY seq) AS gaps FROM own) AS numbered GROUP BY gaps
    )
    SELECT CASE WHEN count(*) = max(seq) - min(seq) + 1 THEN int8multirange(int8range(min(seq), max(seq) + 1))
                ELSE (SELECT coalesce(range_agg(run), '{}') FROM runs) END
    FROM own
$$;

CREATE FUNCTION daybook.plan(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean) RETURNS integer
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT generation FROM daybook.plan_v2(_day, _run_id, _requested_at, _if_unsettled, _asked => false, _relist => NULL, _capabilities => '{}')
$$;

CREATE FUNCTION daybook.plan_v2(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean, _asked boolean, _relist timestamp with time zone, _capabilities text[]) RETURNS daybook.passes
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _settings daybook.settings;
    _pass     daybook.passes;
    _full     boolean;
    _retries  int8multirange := '{}';
    _restores int8multirange := '{}';
    _restored bigint := 0;
    _seqs     int8multirange;
BEGIN
    PERFORM daybook.lock_day(_day);
    PERFORM daybook.require_capabilities(_capabilities);

    IF _if_unsettled AND daybook.is_settled(_day) THEN
        RETURN NULL;
    END IF;
    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN
        RETURN _pass;
    END IF;
    IF daybook.must_list(_day, _requested_at, _asked, _relist) THEN
        RAISE 'the source must list % first', _day USING ERRCODE = 'YB006';
    END IF;

    _seqs := daybook.unnamed_seqs(_day);
    IF daybook.first_reused(_day, _seqs) IS NOT NULL THEN
        PERFORM daybook.refuse_reused(_day);
    END IF;
    _full := daybook.take_doubts(_day);
    _full := _full OR NOT _if_unsettled;
    IF _full AND _pass.generation > 1 THEN
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO _retries
        FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL AND retryable AND NOT lost;
        SELECT replacements, seqs INTO _restored, _restores
        FROM (SELECT coalesce(range_agg(recorded_seqs), '{}'), coalesce(range_agg(duplicate_seqs), '{}')
              FROM daybook.receipts WHERE business_date = _day) AS handled (recorded, duplicates),
             daybook.restore(_day, recorded, duplicates);
    END IF;
    _seqs := _seqs + _retries + _restores;

    UPDATE daybook.passes SET planned = true, is_full = _full, restored = _restored
    WHERE (business_date, generation) = (_day, _pass.generation) RETURNING * INTO _pass;

    SELECT * INTO STRICT _settings FROM daybook.settings;
    INSERT INTO daybook.batches (business_date, generation, batch, home, in_order, seqs, retries, restores)
    SELECT _day, _pass.generation, c.ordinality, c.home, c.in_order, c.seqs, c.seqs * _retries, c.seqs * _restores
    FROM daybook.cut(_day, _seqs, CASE WHEN _settings.routing = 'region' THEN daybook.largest_regions(_day, _seqs) END,
                     _settings.batch_rows, _settings.batch_bytes / _settings.batch_rows) WITH ORDINALITY AS c;

    INSERT INTO daybook.day_totals AS t (business_date, span)
    SELECT _day, range_merge(range_agg(range_merge(seqs))) FROM daybook.batches WHERE business_date = _day HAVING count(*) > 0
    ON CONFLICT (business_date) DO UPDATE SET span = range_merge(t.span, excluded.span);
    RETURN _pass;
END $$;

CREATE TABLE daybook.pool (
    id text NOT NULL COLLATE pg_catalog."C",
    business_date date NOT NULL,
    account text,
    currency text,
    region text,
    opening numeric,
    credits numeric,
    debits numeric,
    closing numeric,
    details jsonb,
    invalid text,
    seq bigint NOT NULL,
    size integer GENERATED ALWAYS AS ((((((octet_length(id) + COALESCE(octet_length(account), 0)) + COALESCE(octet_length(currency), 0)) + COALESCE(octet_length(region), 0)) + COALESCE(octet_length(invalid), 0)) + COALESCE(octet_length((details)::text), 0))) STORED,
    CONSTRAINT pool_business_date_check CHECK (((business_date >= '0001-01-01'::date) AND (business_date <= '9999-12-31'::date)))
);

CREATE FUNCTION daybook.pool_rows(_day date, _seqs int8multirange) RETURNS SETOF daybook.pool
    LANGUAGE sql STABLE
    AS $$
    SELECT p.*
    FROM unnest(_seqs) AS r, LATERAL (
        SELECT * FROM daybook.pool WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r) OFFSET 0
    ) AS p
$$;

CREATE FUNCTION daybook.prunable_seqs(_day date, _limit integer) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _duplicates int8multirange;
    _recorded   int8multirange;
    _next       int8multirange;
    _seqs       int8multirange;
BEGIN
    SELECT range_agg(duplicate_seqs) - pruned_seqs, range_agg(recorded_seqs) - pruned_seqs INTO _duplicates, _recorded
    FROM daybook.day_totals JOIN daybook.receipts USING (business_date) WHERE business_date = _day GROUP BY day_totals.business_date;
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') INTO _seqs
    FROM (SELECT seq FROM daybook.conditions_of(_day, _duplicates) WHERE condition = 'intact' LIMIT _limit) AS intact;

    WHILE daybook.count_seqs(_seqs) < _limit AND NOT isempty(_recorded) LOOP
        _next := daybook.slice_seqs(_recorded, 0, greatest(_limit - daybook.count_seqs(_seqs)::integer, 1000));
        _recorded := _recorded - _next;
        _seqs := _seqs + coalesce(daybook.slice_seqs(daybook.intact_seqs(_day, _next), 0, _limit - daybook.count_seqs(_seqs)::integer), '{}');
    END LOOP;
    RETURN _seqs;
END $$;

CREATE FUNCTION daybook.prune(_day date, _limit bigint, _apply boolean) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _seqs    int8multirange;
    _removed bigint;
BEGIN
    PERFORM daybook.lock_day(_day);
    IF NOT daybook.is_settled(_day) OR daybook.awaited_by(_day) <> '{}'
       OR daybook.rows_gone(_day) > (SELECT pruned FROM daybook.day_totals WHERE business_date = _day) THEN
        RETURN 0;
    END IF;

    _seqs := daybook.prunable_seqs(_day, least(_limit, 2147483647)::integer);
    IF NOT _apply OR isempty(_seqs) THEN
        RETURN daybook.count_seqs(_seqs);
    END IF;

    PERFORM set_config('daybook.pruning', 'pool', true);
    DELETE FROM daybook.pool WHERE business_date = _day AND seq >= lower(_seqs) AND seq < upper(_seqs) AND seq <@ _seqs;
    GET DIAGNOSTICS _removed = ROW_COUNT;
    PERFORM set_config('daybook.pruning', '', true);

    UPDATE daybook.day_totals SET pruned = pruned + _removed, pruned_seqs = pruned_seqs + _seqs WHERE business_date = _day;
    RETURN _removed;
END $$;

CREATE FUNCTION daybook.pruned_ids(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, id text)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    AS $$
    WITH named (seq, id) AS MATERIALIZED (
        SELECT pool_seq, id FROM daybook.statements WHERE business_date = _day AND pool_seq <@ _seqs
        UNION
        SELECT pool_seq, id FROM daybook.versions WHERE business_date = _day AND pool_seq <@ _seqs
    ), unnamed AS MATERIALIZED (
        SELECT * FROM daybook.fingerprints(_day, _seqs - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM named))
    ), back AS (
        SELECT DISTINCT ON (u.seq) u.seq, s.id, s.pool_seq FROM unnamed AS u LEFT JOIN (
            SELECT s FROM daybook.statements AS s WHERE business_date = _day
            UNION ALL
            SELECT jsonb_populate_record(NULL::daybook.statements, statement) FROM daybook.versions WHERE business_date = _day
        ) AS known (whole) ON substr(daybook.digest_but_details(whole), 1, 4) = u.fingerprint, LATERAL (SELECT (whole).*) AS s
        WHERE EXISTS (SELECT FROM unnamed)
    )
    SELECT * FROM named
    UNION ALL
    SELECT coalesce(pool_seq, seq), id FROM back
    WHERE NOT EXISTS (SELECT FROM daybook.receipts WHERE business_date = _day AND pool_seq <@ recorded_seqs)
$$;

CREATE FUNCTION daybook.publish(_kind text, _day date, _generation integer, _batch integer, _changes integer, _at timestamp with time zone DEFAULT now()) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _highest  bigint := (SELECT max(position) FROM daybook.events);
    _position bigint := nextval('daybook.events_position_seq');
BEGIN
    IF _position <= _highest THEN -- logical replication does not carry the sequence
        _position := setval('daybook.events_position_seq', _highest + 1);
    END IF;
    INSERT INTO daybook.events (position, kind, business_date, generation, batch, changes, happened_at)
    VALUES (_position, _kind, _day, _generation, _batch, _changes, _at);
    RETURN _position;
END $$;

CREATE FUNCTION daybook.publish_receipt() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.publish('receipt', NEW.business_date, NEW.generation, NEW.batch, NEW.recorded);
    RETURN NULL;
END $$;

CREATE FUNCTION daybook.publish_settled(_day date, _generation integer, _at timestamp with time zone) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.publish('settled', _day, _generation, NULL, 1, _at)
    FROM (SELECT max(generation) FROM daybook.events WHERE business_date = _day AND kind = 'settled') AS said (generation)
    WHERE NOT EXISTS (SELECT FROM daybook.pool_rows(_day, daybook.unnamed_seqs(_day)))
      AND (said.generation IS NULL OR EXISTS (
          SELECT FROM daybook.receipts AS r
          WHERE r.business_date = _day AND r.generation > said.generation AND recorded + duplicates + exceptions > 0))
$$;

CREATE FUNCTION daybook.raise_exceptions(_day date, _offers daybook.offer[], _seqs int8multirange, _processed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _raised bigint;
BEGIN
    INSERT INTO daybook.exceptions AS e (seq, business_date, id, kind, lost, reason, retryable, offered, stored)
    SELECT seq, _day, (offer).id, kind, false, daybook.exception_reason(kind, (offer).reason, claimed),
           (offer).retryable OR daybook.may_pass_later(kind, claimed, _processed, stored),
           daybook.offer_as_json(_day, offer), to_jsonb(stored)
    FROM (SELECT * FROM daybook.judge_offers(_day, _offers, _seqs) OFFSET 0) AS judged WHERE kind <> 'duplicate'
    ON CONFLICT (seq) DO UPDATE
    SET kind = excluded.kind, reason = excluded.reason, retryable = excluded.retryable, lost = excluded.lost,
        offered = excluded.offered, stored = CASE WHEN excluded.kind = 'invalid' THEN e.stored ELSE excluded.stored END,
        resolution = NULL, closed_at = NULL, closed_by = NULL, closed_why = NULL -- a retry that once passed, and is now lost
    WHERE (e.business_date, e.id) = (excluded.business_date, excluded.id);

    GET DIAGNOSTICS _raised = ROW_COUNT;
    IF _raised <> daybook.count_seqs(_seqs) THEN
        -- Two days that were planned at the same moment have not seen each other's seqs.
        IF EXISTS (SELECT FROM daybook.exceptions WHERE seq = ANY (daybook.list_seqs(_seqs)) AND business_date <> _day) THEN
            PERFORM daybook.refuse_reused(_day);
        END IF;
        RAISE 'a statement was deleted or replaced between insert and compare' USING ERRCODE = 'serialization_failure';
    END IF;
END $$;

CREATE FUNCTION daybook.read_batch(_day date, _generation integer, _batch integer, _max_size integer) RETURNS TABLE(seq bigint, id text, account text, currency text, region text, opening numeric, credits numeric, debits numeric, closing numeric, details jsonb, invalid text)
    LANGUAGE sql STABLE
    AS $$
    SELECT p.*
    FROM (SELECT daybook.undecided(b) FROM daybook.batches AS b
          WHERE (business_date, generation, batch) = (_day, _generation, _batch) OFFSET 0) AS batch (seqs),
         daybook.read_rows(_day, batch.seqs, _max_size) AS p
$$;

CREATE FUNCTION daybook.read_gauges() RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
DECLARE
    _counts jsonb;
BEGIN
    PERFORM FROM daybook.gauges WHERE clock_timestamp() NOT BETWEEN counted_at AND counted_at + least(greatest(50 * took, '5s'), '10min')
    FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        _counts := daybook.count_gauges();
        UPDATE daybook.gauges SET counts = _counts, counted_at = now(), took = clock_timestamp() - now();
    END IF;
    RETURN counts || jsonb_build_object('counted_at', counted_at) FROM daybook.gauges WHERE isfinite(counted_at);
END $$;

CREATE FUNCTION daybook.read_rows(_day date, _seqs int8multirange, _max_size integer) RETURNS TABLE(seq bigint, id text, account text, currency text, region text, opening numeric, credits numeric, debits numeric, closing numeric, details jsonb, invalid text)
    LANGUAGE sql STABLE
    AS $$
    SELECT p.seq, CASE WHEN fits THEN p.id ELSE left(p.id, 200) END, CASE WHEN fits THEN p.account END,
           CASE WHEN fits THEN p.currency END, CASE WHEN fits THEN p.region END, p.opening, p.credits, p.debits, p.closing,
           CASE WHEN fits THEN nullif(p.details, 'null') END,
           CASE WHEN fits THEN p.invalid ELSE format('the row has %s bytes, past the limit of %s', p.size, _max_size) END
    FROM daybook.pool_rows(_day, _seqs) AS p, LATERAL (SELECT p.size <= _max_size) AS checked (fits)
$$;

CREATE FUNCTION daybook.reason_pattern(_reason text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT regexp_replace(_reason, '"[^"]*"|[^\s:,()]*\d[^\s:,()]*', '...', 'g')
$$;

CREATE FUNCTION daybook.recall_events() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    h record;
BEGIN
    FOR h IN
        SELECT business_date, generation, batch, recorded, written_at AS at FROM daybook.receipts AS r
        WHERE recorded > 0 AND NOT EXISTS (
            SELECT FROM daybook.events AS e WHERE (e.business_date, e.generation, e.batch) = (r.business_date, r.generation, r.batch))
        UNION ALL
        SELECT business_date, generation, NULL, NULL, ended_at
        FROM (SELECT DISTINCT ON (business_date) * FROM daybook.passes ORDER BY business_date, generation DESC) AS last
        WHERE state = 'settled'
        ORDER BY at
    LOOP
        IF h.batch IS NULL THEN
            PERFORM daybook.publish_settled(h.business_date, h.generation, h.at);
        ELSE
            PERFORM daybook.publish('receipt', h.business_date, h.generation, h.batch, h.recorded, h.at);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION daybook.recall_format_one(_finally boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT (SELECT recalled FROM daybook.schema_version) THEN
        PERFORM daybook.recall_events();
        PERFORM daybook.recall_versions();
        UPDATE daybook.schema_version SET recalled = _finally;
    END IF;
END $$;

CREATE FUNCTION daybook.recall_pruned_seqs() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    t          daybook.day_totals;
    _named     int8multirange;
    _present   int8multirange;
    _strangers int8multirange; -- those of _present whose ID has no statement
BEGIN
    FOR t IN SELECT * FROM daybook.day_totals WHERE daybook.count_seqs(pruned_seqs) <> pruned LOOP
        SELECT range_agg(recorded_seqs + duplicate_seqs) INTO _named FROM daybook.receipts WHERE business_date = t.business_date;
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}'),
               coalesce(range_agg(int8range(seq, seq + 1)) FILTER (
                   WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = p.id) IS NULL), '{}')
        INTO _present, _strangers FROM daybook.pool_rows(t.business_date, _named) AS p;

        UPDATE daybook.day_totals
        SET pruned_seqs = pruned_seqs + CASE t.pruned WHEN daybook.count_seqs(_named) THEN _named
                                                      WHEN daybook.count_seqs(_named - _present + _strangers) THEN _named - _present + _strangers
                                                      ELSE _named - _present END
        WHERE business_date = t.business_date AND _named IS NOT NULL;
    END LOOP;
END $$;

CREATE FUNCTION daybook.recall_versions() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    e         daybook.exceptions;
    _found    daybook.statements;
    _made     daybook.statements;
    _position bigint;
    _ids      text[];
BEGIN
    FOR e IN
        SELECT * FROM daybook.exceptions AS x
        WHERE (resolution = 'replaced' OR lost AND resolution = 'dismissed' AND previous IS NULL)
          AND NOT EXISTS (SELECT FROM daybook.versions AS v WHERE (v.id, v.pool_seq) = (x.id, x.seq) AND made_by IS NOT NULL)
        ORDER BY closed_at
    LOOP
        _found := jsonb_populate_record(NULL::daybook.statements, e.previous);
        INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
        VALUES (e.id, 1, 'recorded', coalesce(_found.business_date, e.business_date),
                CASE WHEN e.previous IS NULL THEN e.seq ELSE _found.pool_seq END, e.previous, _found.recorded_at)
        ON CONFLICT DO NOTHING;
        IF e.previous IS NOT NULL THEN
            PERFORM daybook.note_arrivals(ARRAY[_found]);
        END IF;

        _made := CASE WHEN e.resolution = 'replaced' THEN daybook.replacement(e) ELSE daybook.removal(e) END;
        _made.recorded_at := e.closed_at;
        _position := daybook.add_versions(ARRAY[_made], e.closed_by, e.closed_why);
        UPDATE daybook.versions SET made_at = e.closed_at, previous_seq = _found.pool_seq WHERE position = _position;
        UPDATE daybook.events SET happened_at = e.closed_at WHERE position = _position;
        _ids := _ids || e.id;
    END LOOP;

    -- What has become of them since.
    INSERT INTO daybook.vacancies SELECT unnest(_ids) ON CONFLICT DO NOTHING;
    PERFORM daybook.fill_vacancies(_ids);
END $$;

CREATE FUNCTION daybook.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('daybook.pruning', true) = TG_TABLE_NAME THEN
        RETURN NULL;
    END IF;
    RAISE 'daybook.% is append-only: % is refused', TG_TABLE_NAME, TG_OP USING ERRCODE = 'restrict_violation';
END $$;

CREATE FUNCTION daybook.refuse_pruned(_first date, _last date) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _day date := (SELECT max(business_date) FROM daybook.day_totals WHERE business_date BETWEEN _first AND _last AND pruned > 0);
BEGIN
    IF _day IS NOT NULL THEN
        RAISE '% has been pruned, so the pool rows that its statements came from are gone: only later days can be restated', _day
            USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.refuse_reused(_day date) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'rows of % have seqs that were issued before, since the pool''s sequence was behind: run starter setup', _day
        USING ERRCODE = 'YB005';
END $$;

CREATE FUNCTION daybook.refuse_unprocessed(_processed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT _processed AND (SELECT processor FROM daybook.settings) THEN
        RAISE 'this deployment has its own Processor and this worker has none' USING ERRCODE = 'YB002';
    END IF;
END $$;

CREATE FUNCTION daybook.rejections(_number integer) RETURNS TABLE(reason text, statements bigint, id text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT CASE WHEN min(o.reason) = max(o.reason) THEN min(o.reason) ELSE daybook.reason_pattern(o.reason) END, count(*), min(o.id)
    FROM daybook.proposals, LATERAL (SELECT (offer).*) AS o WHERE restatement = _number AND gap IS NULL
    GROUP BY daybook.reason_pattern(o.reason) ORDER BY 2 DESC, 1
$$;

CREATE FUNCTION daybook.removal(e daybook.exceptions) RETURNS daybook.statements
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_populate_record(NULL::daybook.statements, jsonb_build_object('id', e.id, 'business_date', e.business_date, 'pool_seq', e.seq))
$$;

CREATE FUNCTION daybook.renumber(_day date) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    _unnamed int8multirange;
    _first   bigint;
    _seqs    int8multirange;
    _old     bigint[];
    _new     bigint[];
BEGIN
    PERFORM daybook.lock_day(_day);
    _unnamed := daybook.unnamed_seqs(_day);
    _first := daybook.first_reused(_day, _unnamed);
    IF _first IS NULL THEN
        RETURN;
    END IF;
    _seqs := _unnamed + coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}');

    PERFORM daybook.supersede(_day);
    PERFORM set_config('daybook.pruning', 'pool', true);
    WITH moved AS (
        DELETE FROM daybook.pool WHERE business_date = _day AND seq >= _first AND seq <@ _seqs RETURNING *
    ), added AS (
        INSERT INTO daybook.pool (id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid)
        SELECT id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid FROM moved ORDER BY seq
        RETURNING seq
    )
    SELECT ARRAY(SELECT seq FROM moved ORDER BY seq), ARRAY(SELECT seq FROM added ORDER BY seq) INTO _old, _new;
    PERFORM set_config('daybook.pruning', '', true);
    PERFORM daybook.move_origins(_day, _old, _new);
END $$;

CREATE FUNCTION daybook.repeated_ids(_day date, _seqs int8multirange) RETURNS SETOF bigint
    LANGUAGE sql STABLE
    SET enable_hashagg TO 'off'
    AS $$
    SELECT hashtextextended(id, 0) FROM daybook.pool_rows(_day, _seqs) GROUP BY 1 HAVING count(*) > 1
$$;

CREATE FUNCTION daybook.replacement(e daybook.exceptions) RETURNS daybook.statements
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_populate_record(NULL::daybook.statements, e.offered || jsonb_build_object('recorded_at', now()))
$$;

CREATE FUNCTION daybook.require_audit(_who text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF (btrim(_who) <> '' AND btrim(_why) <> '') IS NOT TRUE THEN
        RAISE 'a decision says who and why' USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.require_capabilities(_capabilities text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    _lacking text;
BEGIN
    SELECT string_agg(name, ', ' ORDER BY name) INTO _lacking
    FROM daybook.capabilities WHERE array_position(_capabilities, name) IS NULL;
    IF _lacking IS NOT NULL THEN
        RAISE 'this deployment has turned on %: deploy a worker that has that, or turn it off', _lacking USING ERRCODE = 'YB004';
    END IF;
END $$;

CREATE FUNCTION daybook.require_processor() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE daybook.settings SET processor = true WHERE NOT processor
$$;

CREATE FUNCTION daybook.require_rows(_day date, _wanted int8multirange, _found int8multirange) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    PERFORM daybook.refuse_pruned(_day, _day);
    IF _wanted <> coalesce(_found, '{}') THEN
        RAISE 'pool rows of % have been deleted by hand', _day USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.require_source() RETURNS date
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE daybook.settings SET source = true WHERE NOT source;
    SELECT source_from FROM daybook.settings;
$$;

CREATE FUNCTION daybook.restatement_state(r daybook.restatements) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN r.discarded_at IS NOT NULL THEN 'discarded'
                WHEN r.applied_at IS NOT NULL THEN 'applied'
                WHEN r.applied_by IS NOT NULL THEN 'partly applied'
                WHEN r.cut_through < r.last_date
                  OR EXISTS (SELECT FROM daybook.restatement_batches WHERE restatement = r.number AND changed IS NULL) THEN 'unfinished'
                ELSE 'previewed' END
$$;

CREATE FUNCTION daybook.restore(_day date, _recorded int8multirange, _duplicates int8multirange, OUT replacements bigint, OUT seqs int8multirange) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _days date[];
    _ids  text[];
BEGIN
    DELETE FROM daybook.losses WHERE business_date = _day;

    WITH replacement AS (
        SELECT id, statement FROM daybook.corrections(_day)
    ), put_back AS (
        INSERT INTO daybook.statements (id, business_date, account, currency, region, opening, credits, debits, closing,
                                        details, recorded_at, pool_seq, input_digest, row_digest)
        SELECT s.id, business_date, account, currency, region, opening, credits, debits, closing,
               details, recorded_at, pool_seq, input_digest, row_digest
        FROM replacement, jsonb_populate_record(NULL::daybook.statements, statement) AS s
        WHERE (SELECT true FROM daybook.statements AS t WHERE t.id = replacement.id) IS NULL ORDER BY s.id
        ON CONFLICT (id) DO NOTHING
        RETURNING id, business_date
    ), missing AS (
        SELECT * FROM daybook.missing_rows(_day, _recorded, _duplicates) WHERE id NOT IN (SELECT id FROM replacement)
    ), claimed AS (
        INSERT INTO daybook.losses (id, business_date, seq) SELECT id, _day, seq FROM missing ON CONFLICT DO NOTHING
    )
    SELECT ARRAY(SELECT business_date FROM put_back), ARRAY(SELECT id FROM put_back), coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _days, _ids, seqs FROM missing;

    PERFORM daybook.fill_vacancies(_ids);
    PERFORM daybook.amend(_days);
    replacements := cardinality(_days);
END $$;

CREATE FUNCTION daybook.revision_step() RETURNS integer
    LANGUAGE sql
    AS $$
    SELECT 1 + floor(random() * 1e9)::integer
$$;

CREATE FUNCTION daybook.roles_lack_rights() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT roles AND has_function_privilege(to_regrole('daybook_worker'), 'daybook.write_batch_v2'::regproc, 'EXECUTE') IS NOT TRUE
    FROM daybook.schema_version
$$;

CREATE FUNCTION daybook.row_digest(s daybook.statements) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT CASE WHEN s.details IS NULL THEN daybook.digest_but_details(s)
                ELSE daybook.with_details(daybook.digest_but_details(s), s.details) END
$$;

CREATE FUNCTION daybook.rows_gone(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT (SELECT coalesce(sum(recorded + duplicates + exceptions - healed), 0) FROM daybook.receipts WHERE business_date = _day)
           + (SELECT count(*) FROM daybook.unnamed_seqs(_day) AS waiting, daybook.pool_rows(_day, waiting))
           - (SELECT count(*) FROM daybook.pool WHERE business_date = _day)
$$;

CREATE FUNCTION daybook.rows_of(_id text) RETURNS TABLE(business_date date, seq bigint)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
    SELECT business_date, pool_seq FROM daybook.statements WHERE id = _id AND pool_seq IS NOT NULL
    UNION SELECT business_date, pool_seq FROM daybook.versions WHERE id = _id AND pool_seq IS NOT NULL AND kind <> 'removed'
    UNION SELECT previous_date, previous_seq FROM daybook.versions WHERE id = _id AND is_correction AND previous_seq IS NOT NULL
    UNION SELECT business_date, seq FROM daybook.losses WHERE id = _id
    UNION SELECT business_date, seq FROM daybook.exceptions WHERE id = _id
    UNION SELECT d, seq FROM daybook.days_of(_id) AS d, daybook.receipts AS r, daybook.pool_rows(d, duplicate_seqs)
          WHERE r.business_date = d AND coalesce(hashtext(_id) = ANY (duplicate_hashes), true) AND id = _id
    UNION SELECT d, seq FROM daybook.dates(NULL) AS d, daybook.pool_rows(d, daybook.unnamed_seqs(d)) WHERE id = _id
$$;

CREATE FUNCTION daybook.run_is_on_the_clock() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.passes, daybook.settings WHERE state = 'running' AND started_at > now() - deadline)
$$;

CREATE FUNCTION daybook.selection(_day date, _kind text, _only_differs text[], _resolution text) RETURNS TABLE(seq bigint, id text, last_sent bigint, kind text, reason text, differs text[], gap numeric)
    LANGUAGE sql STABLE
    AS $$
    SELECT seq, id, coalesce(last_repeat, seq), kind, reason, differs, gap
    FROM daybook.exceptions AS e, daybook.weigh(e, _resolution) AS w
    WHERE resolution IS NULL AND (_day IS NULL OR business_date = _day) AND (_kind IS NULL OR kind = _kind)
      AND (_only_differs IS NULL OR differs <@ _only_differs) AND (_resolution IS NULL OR obstacle IS NULL)
      AND (_resolution = 'replaced' AND coalesce(last_repeat, seq) < (
          SELECT coalesce(chosen.last_repeat, chosen.seq) FROM daybook.exceptions AS chosen
          WHERE chosen.seq = (w.stored).pool_seq AND chosen.resolution = 'replaced')) IS NOT TRUE
$$;

CREATE FUNCTION daybook.sends_of(_id text) RETURNS TABLE(seq bigint, business_date date, outcome text, pruned boolean, generation integer, region text, release text, handled_at timestamp with time zone, file text, source text, sha256 text, added_by text, added_at timestamp with time zone)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT sent.seq, sent.business_date,
           CASE WHEN sent.seq <@ recorded_seqs THEN 'recorded' WHEN sent.seq <@ duplicate_seqs THEN 'duplicate'
                WHEN r.batch IS NULL THEN 'waiting' ELSE 'exception' END,
           NOT EXISTS (SELECT FROM daybook.pool AS p WHERE (p.business_date, p.seq) = (sent.business_date, sent.seq)),
           r.generation, r.region, r.release, r.written_at,
           CASE WHEN listing IS NULL THEN name END, CASE WHEN listing IS NOT NULL THEN name END, encode(sha256, 'hex'), added_by, added_at
    FROM daybook.rows_of(_id) AS sent
    LEFT JOIN LATERAL (SELECT * FROM daybook.receipts WHERE business_date = sent.business_date
                         AND (sent.seq <@ recorded_seqs OR sent.seq <@ duplicate_seqs OR sent.seq <@ exception_seqs)
                       ORDER BY generation DESC LIMIT 1) AS r ON true
    LEFT JOIN LATERAL (SELECT * FROM daybook.origins WHERE business_date = sent.business_date AND sent.seq <@ seqs
                       ORDER BY added_at LIMIT 1) AS o ON true
$$;

CREATE FUNCTION daybook.sequence_is_behind() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT coalesce(last_value + is_called::integer <= daybook.highest_seq(), false) FROM daybook.pool_seq_seq
$$;

CREATE FUNCTION daybook.set_aside(_day date, _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    AS $$
DECLARE
    _seqs int8multirange;
    _pass daybook.passes;
BEGIN
    PERFORM daybook.require_audit(_who, _why);
    IF _day <= daybook.last_ended(now()) + 1 THEN
        RAISE '% has begun: run it, and decide what comes of its rows', _day USING ERRCODE = 'YB003';
    END IF;
    PERFORM daybook.lock_day(_day);
    _seqs := daybook.unnamed_seqs(_day);
    IF daybook.first_reused(_day, _seqs) IS NOT NULL THEN
        PERFORM daybook.refuse_reused(_day);
    END IF;
    SELECT range_agg(int8range(seq, seq + 1)) INTO _seqs FROM daybook.pool_rows(_day, _seqs);
    IF _seqs IS NULL THEN
        RETURN 0;
    END IF;

    _pass := daybook.open_pass(_day, '', clock_timestamp());
    INSERT INTO daybook.exceptions (seq, business_date, id, kind, reason, retryable, lost, resolution, closed_at, closed_by, closed_why)
    SELECT seq, _day, CASE WHEN octet_length(id) <= 1024 THEN id ELSE left(id, 200) END, -- an index holds it
           'invalid', 'it was set aside before its day had begun', false, false, 'dismissed', now(), daybook.signature(_who), _why
    FROM daybook.pool_rows(_day, _seqs);
    INSERT INTO daybook.receipts (business_date, generation, batch, region, home, exceptions, exception_seqs)
    VALUES (_day, _pass.generation, 1, 'set aside', '', daybook.count_seqs(_seqs), _seqs);
    INSERT INTO daybook.day_totals AS t (business_date, span) VALUES (_day, range_merge(_seqs))
    ON CONFLICT (business_date) DO UPDATE SET span = range_merge(t.span, excluded.span);
    UPDATE daybook.passes SET state = 'ahead', planned = true, ended_at = clock_timestamp()
    WHERE (business_date, generation) = (_day, _pass.generation);
    RETURN daybook.count_seqs(_seqs);
END $$;

CREATE FUNCTION daybook.set_aside_seqs(_day date) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN coalesce(range_agg(exception_seqs), '{}') FROM daybook.receipts WHERE business_date = _day AND region = 'set aside';
END $$;

CREATE FUNCTION daybook.settle(_day date, _generation integer) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.settle_v2(_day, _generation, _token => NULL, _capabilities => '{}')
$$;

CREATE FUNCTION daybook.settle_v2(_day date, _generation integer, _token uuid, _capabilities text[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    _last     daybook.passes;
    _unproved bigint;
    _ahead    boolean;
    _before   integer;
    _whole    boolean; -- whether to go through all the day's exceptions, as they are no more than the new rows
BEGIN
    PERFORM daybook.lock_day(_day);
    PERFORM daybook.require_capabilities(_capabilities);

    SELECT * INTO _last FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1;
    IF _last.generation IS DISTINCT FROM _generation OR _last.state NOT IN ('running', 'settled', 'ahead')
       OR NOT _last.planned OR NOT daybook.is_pass(_day, _generation, _token) THEN
        RAISE 'generation % of % is not running', _generation, _day USING ERRCODE = 'YB001';
    END IF;

    _before := daybook.last_finished(_day, _generation);
    IF _last.state = 'running' THEN
        SELECT count(*) FILTER (WHERE daybook.count_seqs(b.seqs - b.retries - b.restores)
                                      IS DISTINCT FROM r.recorded + r.duplicates + r.exceptions - r.healed)
        INTO _unproved
        FROM daybook.batches AS b LEFT JOIN LATERAL (
            SELECT * FROM daybook.receipts
            WHERE (business_date, generation, batch) = (b.business_date, b.generation, b.batch) OFFSET 0
        ) AS r ON true
        WHERE b.business_date = _day;
        -- Temporal has seen these batches complete, so a failover has lost their commits. A new plan finds the rows.
        IF _unproved > 0 THEN
            RAISE '% batches have no receipt that adds up', _unproved USING ERRCODE = 'YB001';
        END IF;

        _ahead := coalesce(_last.requested_at < daybook.ahead_until(_day), false);
        IF NOT _ahead AND daybook.is_unlisted(_day) THEN -- the source was turned on after the plan
            RAISE '% has not been listed', _day USING ERRCODE = 'YB001';
        END IF;

        SELECT _last.is_full OR coalesce(sum(recorded + duplicates + exceptions) FILTER (WHERE generation > _before) >= sum(exceptions), false)
        INTO _whole FROM daybook.receipts WHERE business_date = _day;
        PERFORM daybook.close_outdated(_day, _before, _whole);
        PERFORM daybook.note_handled(_day, _generation);
        PERFORM daybook.note_arrived(_day) WHERE _whole OR NOT _ahead AND daybook.may_be_short(_day);

        DELETE FROM daybook.batches WHERE business_date = _day;
        UPDATE daybook.passes SET state = CASE WHEN _ahead THEN 'ahead' ELSE 'settled' END, ended_at = clock_timestamp()
        WHERE (business_date, generation) = (_day, _generation);
        IF NOT _ahead THEN
            PERFORM daybook.publish_settled(_day, _generation, now());
        END IF;
    END IF;

    RETURN greatest(0, (SELECT sum(exceptions + unrestored) FROM daybook.receipts WHERE business_date = _day AND generation > _before)
                       - (SELECT count(*) FROM daybook.exceptions_since(_day, _before) WHERE resolution = 'repeated'));
END $$;

CREATE FUNCTION daybook.settled_since_end(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(requested_at) >= daybook.day_end(_day), false)
    FROM daybook.passes WHERE business_date = _day AND state = 'settled'
$$;

CREATE FUNCTION daybook.side_by_side(_stored jsonb, _offered jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT jsonb_agg(jsonb_build_object('name', name, 'stored', _stored ->> name, 'offered', _offered ->> name,
                                        'differs', coalesce(_stored -> name <> _offered -> name, false)) ORDER BY n)
    FROM unnest(ARRAY['business_date', 'account', 'currency', 'region', 'opening', 'credits', 'debits', 'closing', 'details'])
         WITH ORDINALITY AS fields (name, n)
$$;

CREATE FUNCTION daybook.signature(_who text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT format('%s (login %s)', _who, session_user)
$$;

CREATE FUNCTION daybook.slice_seqs(_seqs int8multirange, _skip integer, _take integer) RETURNS int8multirange
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT range_agg(r * int8range(start + _skip, start + _skip + _take))
    FROM (SELECT r, upper(r) - sum(upper(r) - lower(r)) OVER (ORDER BY r)::bigint FROM unnest(_seqs) AS r) AS numbered (r, start)
$$;

CREATE FUNCTION daybook.subscribe(consumer text, from_date date DEFAULT NULL::date) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    c daybook.subscriptions;
BEGIN
    IF (consumer ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$') IS NOT TRUE THEN
        RAISE 'a consumer''s name is up to 63 letters, digits, "_", "." and "-"' USING ERRCODE = 'YB003';
    END IF;
    SELECT * INTO c FROM daybook.subscriptions WHERE name = consumer;
    IF NOT FOUND THEN -- whatever has yet to commit is not among these events, and so will be delivered
        INSERT INTO daybook.subscriptions (name, from_date, done)
        SELECT consumer, from_date, coalesce(range_agg(int8range(position, position + 1)), '{}')
        FROM daybook.events WHERE from_date IS NULL OR business_date < from_date
        ON CONFLICT DO NOTHING;
    ELSIF from_date IS NOT NULL AND from_date IS DISTINCT FROM c.from_date THEN
        RAISE 'the consumer % has begun from elsewhere: to begin again, drop it first', consumer USING ERRCODE = 'YB003';
    END IF;
END $_$;

CREATE FUNCTION daybook.supersede(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.passes SET state = 'superseded', ended_at = now() WHERE business_date = _day AND state = 'running';
    DELETE FROM daybook.batches WHERE business_date = _day;
$$;

CREATE FUNCTION daybook.switch_capabilities() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.switch_capability('source', NEW.source);
    PERFORM daybook.switch_capability('ahead', NEW.ahead <> '');
    PERFORM daybook.switch_capability('day-end', (NEW.zone, NEW.day_ends) <> ('UTC', '00:00'));
    RETURN NULL;
END $$;

CREATE FUNCTION daybook.switch_capability(_name text, _on boolean) RETURNS void
    LANGUAGE sql
    AS $$
    DELETE FROM daybook.capabilities WHERE name = _name AND NOT _on;
    INSERT INTO daybook.capabilities (name) SELECT _name WHERE _on ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION daybook.take_breaks(_run_id text) RETURNS TABLE(business_date date, breaks bigint)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1min'
    SET jit TO 'off'
    AS $$
    SELECT daybook.lock_continuity(false), daybook.lock_continuity(true);

    WITH spanned AS MATERIALIZED (
        SELECT range_agg(daterange(coalesce(previous_date, business_date), business_date, '[]')) AS days
        FROM (SELECT DISTINCT previous_date, business_date FROM daybook.breaks WHERE alarmed_by IS NULL) AS spans
    ), in_doubt AS MATERIALIZED (
        SELECT coalesce(range_agg(daterange(d, d, '[]')), '{}') AS days FROM spanned, daybook.dates(upper(days)) AS d
        WHERE CASE WHEN d <@ days THEN NOT (daybook.is_checked(d) AND daybook.is_settled(d)) END
    )
    UPDATE daybook.breaks SET alarmed_by = _run_id FROM in_doubt
    WHERE alarmed_by IS NULL AND NOT daterange(coalesce(previous_date, business_date), business_date, '[]') && days;

    SELECT business_date, count(*) FROM daybook.breaks WHERE alarmed_by = _run_id GROUP BY business_date;
$$;

CREATE FUNCTION daybook.take_doubts(_day date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _finished integer := daybook.last_finished(_day);
BEGIN
    DELETE FROM daybook.deletions WHERE business_date = _day;
    IF FOUND THEN
        UPDATE daybook.day_totals SET had_deletions = true WHERE business_date = _day;
        RETURN true;
    END IF;
    RETURN _finished = 0 OR EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND generation > _finished AND is_full);
END $$;

CREATE FUNCTION daybook.take_lock(_key integer, _shared boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- At a stricter level the caller's checks would read a snapshot from before the lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'Daybook needs the READ COMMITTED isolation level' USING ERRCODE = 'invalid_transaction_state',
            HINT = 'ALTER ROLE ... SET default_transaction_isolation = ''read committed''';
    END IF;
    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617962'::integer, _key);
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617962'::integer, _key);
    END IF;
END $$;

CREATE FUNCTION daybook.take_over_listing(_day date) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    BEGIN
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (x'6461796c'::integer, _day - '0001-01-01', 2)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        NULL;
    END;
    PERFORM pg_advisory_xact_lock_shared(x'6461796c'::integer, _day - '0001-01-01');
END $$;

CREATE FUNCTION daybook.take_restatement(_number integer, VARIADIC _states text[]) RETURNS daybook.restatements
    LANGUAGE plpgsql
    AS $$
DECLARE
    r daybook.restatements;
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.restatements WHERE number = _number) THEN
        RAISE 'there is no restatement %', _number USING ERRCODE = 'YB003';
    END IF;
    PERFORM daybook.lock_restatement(_number);
    SELECT * INTO STRICT r FROM daybook.restatements WHERE number = _number;
    IF daybook.restatement_state(r) <> ALL (_states) THEN
        RAISE 'restatement % is %', _number, daybook.restatement_state(r) USING ERRCODE = 'YB003';
    END IF;
    RETURN r;
END $$;

CREATE FUNCTION daybook.tally_flags(_day date, _seqs int8multirange, _exceptions int8multirange, _versions bigint[], _on int8multirange[], _off int8multirange[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.flag_tallies (version, business_date, is_on, statements, exceptions)
    SELECT version, _day, is_on, daybook.count_seqs(seqs), daybook.count_seqs(seqs * _exceptions)
    FROM unnest(_versions, _on, _off) AS flag (version, seqs_on, seqs_off),
         LATERAL (VALUES (true, seqs_on * _seqs), (false, seqs_off * _seqs)) AS side (is_on, seqs)
    WHERE NOT isempty(seqs)
$$;

CREATE FUNCTION daybook.unchecked_days(_through date) RETURNS date[]
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    SELECT ARRAY(SELECT business_date
                 FROM (SELECT DISTINCT ON (business_date) business_date, state FROM daybook.passes
                       WHERE business_date <= _through ORDER BY business_date, generation DESC) AS last
                 WHERE state = 'settled' AND NOT daybook.is_checked(business_date) ORDER BY business_date)
$$;

CREATE FUNCTION daybook.undecided(b daybook.batches) RETURNS int8multirange
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT b.seqs - coalesce(range_agg(int8range(e.seq, e.seq + 1)), '{}')
    FROM unnest(b.retries + b.restores) AS r, LATERAL (
        SELECT seq FROM daybook.exceptions
        WHERE business_date = b.business_date AND seq >= lower(r) AND seq < upper(r) AND resolution <> 'retried' OFFSET 0
    ) AS e
$$;

CREATE FUNCTION daybook.unguarded_functions() RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    SELECT proname FROM pg_proc
    WHERE pronamespace = 'daybook'::regnamespace AND prosecdef AND has_function_privilege('public', oid, 'EXECUTE')
      AND proname NOT IN ('day', 'dates', 'flag_on', 'undecided', 'require_capabilities', 'day_end', 'is_unlisted', 'must_list', 'ahead_until',
                          'sequence_is_behind', 'days_with_reused_seqs', 'count_breaks', 'unchecked_days')
    ORDER BY proname
$$;

CREATE FUNCTION daybook.unmatched_seqs(_day date, _span int8range) RETURNS int8multirange
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM daybook.pool AS p
    WHERE business_date = _day AND seq >= lower(_span) AND seq < upper(_span) AND NOT EXISTS (
        SELECT FROM daybook.statements AS s WHERE s.business_date = _day AND s.pool_seq <@ _span AND (s.pool_seq, s.id) = (p.seq, p.id))
$$;

CREATE FUNCTION daybook.unnamed_seqs(_day date) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    SELECT daybook.all_but(coalesce(handled_seqs, '{}') + daybook.handled_after(_day, coalesce(handled_through, 0)))
    FROM (SELECT) AS one LEFT JOIN daybook.day_totals ON business_date = _day
$$;

CREATE FUNCTION daybook.unread(_done int8multirange) RETURNS SETOF daybook.events
    LANGUAGE sql STABLE
    AS $$
    SELECT e.* FROM unnest(daybook.all_but(_done)) AS r, LATERAL (
        SELECT * FROM daybook.events WHERE position >= lower(r) AND position < upper(r) ORDER BY position OFFSET 0
    ) AS e
$$;

CREATE FUNCTION daybook.unsubscribe(consumer text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    DELETE FROM daybook.subscriptions WHERE name = consumer;
    IF NOT FOUND THEN
        RAISE 'there is no consumer %', to_json(consumer) USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.usually_fed(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(avg(fed) FILTER (WHERE (_day - business_date) % 7 = 0), avg(fed), 0) > 0.5
    FROM (SELECT DISTINCT business_date FROM daybook.passes
          WHERE business_date BETWEEN _day - 28 AND _day - 1) AS p,
         LATERAL (SELECT EXISTS (SELECT FROM daybook.receipts AS r WHERE r.business_date = p.business_date)::integer) AS f (fed)
$$;

CREATE FUNCTION daybook.verify(_day date) RETURNS TABLE(seq bigint, id text, condition text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
    WITH written_off AS MATERIALIZED ( -- losses that an operator has accepted
        SELECT seq, id FROM daybook.exceptions WHERE business_date = _day AND lost AND resolution IN ('kept', 'dismissed')
    ), findings (seq, id, condition) AS MATERIALIZED (
        SELECT seq, id, condition FROM daybook.unmatched_seqs(_day, range_merge(daybook.all_but('{}'))) AS seqs, daybook.conditions_of(_day, seqs)
        WHERE condition IN ('missing', 'altered')
          AND CASE WHEN recorded THEN seq NOT IN (SELECT seq FROM written_off) ELSE id NOT IN (SELECT id FROM written_off) END
        UNION ALL
        SELECT seq, id, 'altered' FROM daybook.altered_statements(_day, NULL)
        UNION ALL
        SELECT v.pool_seq, id, CASE WHEN s.id IS NULL THEN 'missing' ELSE 'altered' END
        FROM daybook.corrections(_day) AS v LEFT JOIN daybook.statements AS s USING (id)
        WHERE (s.pool_seq, s.row_digest) IS DISTINCT FROM (v.pool_seq, (v.statement ->> 'row_digest')::bytea)
    ), accounted (seq) AS (
        SELECT pool_seq FROM daybook.statements WHERE business_date = _day AND pool_seq IS NOT NULL
        UNION ALL SELECT seq FROM findings WHERE seq IS NOT NULL
        UNION ALL SELECT seq FROM written_off
        UNION ALL SELECT previous_seq FROM daybook.versions
                  WHERE is_correction AND previous_seq IS NOT NULL AND (business_date = _day OR previous_date = _day AND previous_date <> business_date)
    )
    SELECT min(seq), id, condition FROM findings GROUP BY id, condition
    UNION ALL
    SELECT seq, NULL, 'missing'
    FROM daybook.fingerprints(_day, (SELECT range_agg(recorded_seqs) FROM daybook.receipts WHERE business_date = _day)
                                    - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM accounted))
    WHERE daybook.rows_gone(_day) > 0
      AND fingerprint NOT IN ( -- it is back, from a pool row that was sent after its own was pruned
        SELECT substr(daybook.digest_but_details(s), 1, 4) FROM daybook.statements AS s
        WHERE business_date = _day AND pool_seq IS NOT NULL
          AND recorded_at > (SELECT min(ended_at) FROM daybook.passes WHERE business_date = _day AND state = 'settled'))
$$;

CREATE FUNCTION daybook.weigh(e daybook.exceptions, _resolution text) RETURNS TABLE(stored daybook.statements, differs text[], gap numeric, obstacle text)
    LANGUAGE sql STABLE
    AS $$
    SELECT s.whole,
           CASE WHEN s.id = o.id THEN array_remove(ARRAY[
               CASE WHEN s.business_date <> o.business_date THEN 'business_date' END,
               CASE WHEN s.account <> o.account THEN 'account' END,
               CASE WHEN s.currency <> o.currency THEN 'currency' END,
               CASE WHEN s.region IS DISTINCT FROM o.region THEN 'region' END,
               CASE WHEN s.opening <> o.opening THEN 'opening' END,
               CASE WHEN s.credits <> o.credits THEN 'credits' END,
               CASE WHEN s.debits <> o.debits THEN 'debits' END,
               CASE WHEN s.closing <> o.closing THEN 'closing' END,
               CASE WHEN s.details IS DISTINCT FROM o.details THEN 'details' END], NULL) END,
           greatest(abs(s.opening - o.opening), abs(s.credits - o.credits), abs(s.debits - o.debits), abs(s.closing - o.closing)),
           CASE WHEN e.resolution IS NOT NULL THEN format('exception %s is already closed, as %s: %s', e.seq, e.resolution, e.closed_why)
                -- A decision would write the statement off, and nobody would be told if it went missing again.
                WHEN e.lost AND s.business_date = e.business_date AND s.pool_seq IS NOT NULL
                THEN format('the statement of exception %s is back: re-run its day, which closes it', e.seq)
                WHEN _resolution = 'replaced' AND e.kind <> 'conflict'
                THEN format('exception %s is not a conflict: dismiss it, or send a corrected statement', e.seq)
                WHEN s.id IS NULL AND (_resolution = 'kept' OR _resolution = 'replaced' AND NOT e.lost)
                THEN format('no statement is stored under the ID of exception %s: re-run the day that lost it, or dismiss this', e.seq) END
    FROM (SELECT) AS one
    LEFT JOIN LATERAL (SELECT * FROM jsonb_populate_record(NULL::daybook.statements, e.offered) AS o WHERE e.offered IS NOT NULL) AS o ON true
    LEFT JOIN LATERAL (SELECT t.*, t AS whole FROM daybook.statements AS t WHERE id = e.id OFFSET 0) AS s ON true
$$;

CREATE FUNCTION daybook.with_details(_digest bytea, _details jsonb) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT CASE WHEN _details IS NULL THEN _digest
                ELSE substr(sha256(_digest || convert_to(_details::text, 'UTF8')), 1, 16) END
$$;

CREATE TABLE daybook.receipts (
    business_date date NOT NULL,
    generation integer NOT NULL,
    batch integer NOT NULL,
    region text NOT NULL,
    home text NOT NULL,
    written_at timestamp with time zone DEFAULT now() NOT NULL,
    recorded integer DEFAULT 0 NOT NULL,
    duplicates integer DEFAULT 0 NOT NULL,
    exceptions integer DEFAULT 0 NOT NULL,
    healed integer DEFAULT 0 NOT NULL,
    restored integer DEFAULT 0 NOT NULL,
    unrestored integer DEFAULT 0 NOT NULL,
    recorded_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    duplicate_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    exception_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    fingerprints bytea DEFAULT '\x'::bytea NOT NULL,
    revision_step integer DEFAULT 0 NOT NULL,
    release text,
    duplicate_hashes integer[]
);
ALTER TABLE ONLY daybook.receipts ALTER COLUMN fingerprints SET STORAGE EXTERNAL;

CREATE FUNCTION daybook.write_batch(_day date, _generation integer, _batch integer, _region text, _processed boolean, _query_first boolean, _seqs int8multirange, _followers int8multirange, _fingerprints bytea, _offers daybook.offer[], _sides daybook.sides[]) RETURNS daybook.receipts
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.write_batch_v2(
        _day, _generation, _token => NULL, _batch => _batch, _region => _region, _release => NULL,
        _capabilities => '{}', _processed => _processed,
        _offers => _offers, _seqs => _seqs, _followers => _followers, _query_first => _query_first, _fingerprints => _fingerprints,
        _flag_versions => array_agg(version), _flags_on => array_agg(seqs_on), _flags_off => array_agg(seqs_off))
    FROM unnest(_sides)
$$;

CREATE FUNCTION daybook.write_batch_v2(_day date, _generation integer, _token uuid, _batch integer, _region text, _release text, _capabilities text[], _processed boolean, _offers daybook.offer[], _seqs int8multirange, _followers int8multirange, _query_first boolean, _fingerprints bytea, _flag_versions bigint[], _flags_on int8multirange[], _flags_off int8multirange[]) RETURNS daybook.receipts
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    b           daybook.batches;
    r           daybook.receipts;
    _inserted   integer;
    _rest       int8multirange; -- the offers that were not inserted
    _restored   bigint := 0;
    _unrestored bigint := 0;
    _duplicates int8multirange;
    _unlike     int8multirange;
    _exceptions int8multirange;
    _healed     int8multirange;
BEGIN
    -- The lock comes first, in a statement of its own. Whatever supersedes this
    -- pass has then either committed, and is seen below, or waits for this commit.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT * INTO b FROM daybook.batches WHERE (business_date, generation, batch) = (_day, _generation, _batch);
    IF NOT FOUND OR NOT daybook.is_pass(_day, _generation, _token) THEN -- only the running pass has batches
        RAISE 'generation % of % is not running', _generation, _day USING ERRCODE = 'YB001';
    END IF;
    PERFORM daybook.refuse_unprocessed(_processed);
    PERFORM daybook.require_capabilities(_capabilities);

    -- A second attempt waits here for the first, and then takes its result.
    INSERT INTO daybook.receipts (business_date, generation, batch, region, release, home)
    VALUES (_day, _generation, _batch, _region, _release, b.home) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        SELECT * INTO STRICT r FROM daybook.receipts WHERE (business_date, generation, batch) = (_day, _generation, _batch);
        RETURN r;
    END IF;
    IF _seqs <> daybook.undecided(b) THEN
        RAISE 'the batch has changed since it was read' USING ERRCODE = 'serialization_failure';
    END IF;

    SELECT inserted, rest INTO _inserted, _rest FROM daybook.insert_offers(_day, _offers, _followers, _query_first);
    IF EXISTS (SELECT FROM daybook.vacancies) THEN
        PERFORM daybook.fill_vacancies(ARRAY(SELECT id FROM unnest(_offers) WHERE NOT seq <@ _rest));
    END IF;

    IF NOT isempty(b.restores) THEN -- such a row was counted when it was first handled, so it goes no further
        SELECT restored, unrestored INTO _restored, _unrestored
        FROM daybook.finish_restores(_day, _generation, _offers, _seqs * b.restores, _rest);
        _seqs := _seqs - b.restores;
        _rest := _rest - b.restores;
    END IF;

    SELECT duplicates, unlike INTO _duplicates, _unlike FROM daybook.find_duplicates(_day, _offers, _rest);
    IF NOT isempty(_unlike) THEN
        _fingerprints := daybook.fingerprints_as_stored(_offers, _seqs, _unlike);
    END IF;
    _exceptions := _rest - _duplicates;
    PERFORM daybook.raise_exceptions(_day, _offers, _exceptions, _processed);

    _healed := _seqs * b.retries - _exceptions;
    PERFORM daybook.close_retried(_day, _healed, _generation);
    PERFORM daybook.tally_flags(_day, _seqs - b.retries, _exceptions, _flag_versions, _flags_on, _flags_off);

    -- recorded is what the insert itself reported, so that settle can hold it against the plan.
    UPDATE daybook.receipts
    SET recorded = _inserted - _restored, recorded_seqs = _seqs - _rest,
        duplicates = daybook.count_seqs(_duplicates), duplicate_seqs = _duplicates,
        duplicate_hashes = ARRAY(SELECT hashtext(id) FROM unnest(_offers) WHERE NOT isempty(_duplicates) AND seq <@ _duplicates),
        exceptions = daybook.count_seqs(_exceptions - b.retries), exception_seqs = _exceptions,
        healed = daybook.count_seqs(_healed), restored = _restored, unrestored = _unrestored, fingerprints = _fingerprints,
        revision_step = CASE WHEN _inserted > 0 THEN daybook.revision_step() ELSE 0 END
    WHERE (business_date, generation, batch) = (_day, _generation, _batch)
    RETURNING * INTO r;
    RETURN r;
END $$;

CREATE FUNCTION daybook.write_preview(_number integer, _token uuid, _batch integer, _release text, _processed boolean, _flags_asked text[], _seqs int8multirange, _offers daybook.offer[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    b daybook.restatement_batches;
BEGIN
    PERFORM daybook.enter_preview(_number, _token, _shared => true);
    PERFORM daybook.refuse_unprocessed(_processed);
    -- A second attempt waits here for the first, and then has nothing to do.
    SELECT * INTO b FROM daybook.restatement_batches WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM daybook.require_rows(b.business_date, b.seqs, _seqs);

    WITH compared AS MATERIALIZED (
        SELECT o.reason IS NOT NULL AS rejected, differs, CASE WHEN differs THEN o END AS offer,
               CASE WHEN differs THEN greatest(abs(o.opening - s.opening), abs(o.credits - s.credits),
                                               abs(o.debits - s.debits), abs(o.closing - s.closing)) END AS gap,
               CASE WHEN differs THEN ROW(s.pool_seq, s.id, s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
                                          s.input_digest, s.row_digest, NULL, NULL, NULL, NULL)::daybook.offer END AS was
        FROM unnest(_offers) AS o, LATERAL (SELECT * FROM daybook.statements WHERE id = o.id OFFSET 0) AS s, LATERAL (
            SELECT (o.account, o.currency, o.region, o.opening, o.credits, o.debits, o.closing, o.details) IS DISTINCT FROM
                   (s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details)) AS c (differs)
        WHERE (s.business_date, s.pool_seq) = (b.business_date, o.seq)
    ), kept AS (
        INSERT INTO daybook.proposals (restatement, batch, version, gap, was, offer)
        SELECT _number, _batch, coalesce((SELECT version FROM daybook.last_version((was).id)), 1), gap, was, offer FROM compared WHERE differs
    )
    UPDATE daybook.restatement_batches
    SET release = _release, flags_asked = _flags_asked, last_error = NULL, (unchanged, changed, rejected) = (
        SELECT count(*) FILTER (WHERE NOT differs), count(*) FILTER (WHERE differs AND NOT c.rejected), count(*) FILTER (WHERE c.rejected)
        FROM compared AS c)
    WHERE (restatement, batch) = (_number, _batch);
END $$;

CREATE TABLE daybook.breaks (
    business_date date NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    account text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    opening numeric NOT NULL,
    previous_id text,
    previous_date date,
    previous_closing numeric,
    alarmed_by text
);

CREATE TABLE daybook.capabilities (
    name text NOT NULL
);

CREATE TABLE daybook.subscriptions (
    name text NOT NULL,
    from_date date,
    subscribed_at timestamp with time zone DEFAULT now() NOT NULL,
    subscribed_by text DEFAULT SESSION_USER NOT NULL,
    done int8multirange NOT NULL,
    reading bigint,
    taken integer DEFAULT 0 NOT NULL,
    read_at timestamp with time zone
);

CREATE VIEW daybook.consumers AS
 SELECT subscriptions.name,
    subscriptions.from_date,
    subscriptions.subscribed_at,
    subscriptions.subscribed_by,
    subscriptions.read_at,
    COALESCE((unread.changes - subscriptions.taken), (0)::bigint) AS lag,
    unread.behind_since
   FROM daybook.subscriptions,
    LATERAL ( SELECT sum(events.changes) AS sum,
            min(events.happened_at) AS min
           FROM daybook.events
          WHERE (NOT (events."position" <@ subscriptions.done))) unread(changes, behind_since);

CREATE TABLE daybook.day_totals (
    business_date date NOT NULL,
    pruned bigint DEFAULT 0 NOT NULL,
    amendments bigint DEFAULT 0 NOT NULL,
    pruned_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    span int8range DEFAULT 'empty'::int8range NOT NULL,
    handled_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    handled_through integer DEFAULT 0 NOT NULL,
    arrived bigint DEFAULT 0 NOT NULL,
    had_deletions boolean DEFAULT false NOT NULL
);

CREATE VIEW daybook.days AS
 SELECT business_date.business_date,
    d.state,
    d.pool,
    d.recorded,
    d.duplicates,
    d.exceptions,
    d.waiting,
    d.open_exceptions,
    d.revision,
    d.pruned,
    d.expected,
    d.shortfall,
    d.unusually_empty,
    d.settled_at
   FROM daybook.dates(daybook.last_ended(now())) business_date(business_date),
    LATERAL daybook.day(business_date.business_date) d(state, pool, recorded, duplicates, exceptions, waiting, open_exceptions, revision, pruned, expected, shortfall, unusually_empty, settled_at);

CREATE TABLE daybook.deletions (
    business_date date NOT NULL,
    key uuid DEFAULT gen_random_uuid() NOT NULL
);

CREATE SEQUENCE daybook.events_position_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE daybook.events_position_seq OWNED BY daybook.events."position";

CREATE TABLE daybook.expectations (
    business_date date NOT NULL,
    version bigint NOT NULL,
    statements bigint NOT NULL,
    declared_at timestamp with time zone DEFAULT now() NOT NULL,
    declared_by text NOT NULL,
    why text NOT NULL,
    CONSTRAINT expectations_business_date_check CHECK (((business_date >= '0001-01-01'::date) AND (business_date <= '9999-12-31'::date))),
    CONSTRAINT expectations_statements_check CHECK ((statements >= 0))
);

ALTER TABLE daybook.expectations ALTER COLUMN version ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME daybook.expectations_version_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.flag_changes (
    version bigint NOT NULL,
    name text NOT NULL,
    percent numeric(5,2),
    regions text[],
    max_amount numeric,
    guard numeric(5,2),
    guard_sample integer DEFAULT 100 NOT NULL,
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    changed_by text NOT NULL,
    login text DEFAULT SESSION_USER NOT NULL,
    why text NOT NULL,
    tripped_date date,
    tripped_generation integer,
    CONSTRAINT flag_changes_guard_check CHECK (((guard >= (0)::numeric) AND (guard < (100)::numeric))),
    CONSTRAINT flag_changes_guard_sample_check CHECK ((guard_sample > 0)),
    CONSTRAINT flag_changes_max_amount_check CHECK ((max_amount >= (0)::numeric)),
    CONSTRAINT flag_changes_name_check CHECK ((name ~ '^[a-z][a-z0-9-]{0,62}$'::text)),
    CONSTRAINT flag_changes_percent_check CHECK (((percent >= (0)::numeric) AND (percent <= (100)::numeric)))
);

ALTER TABLE daybook.flag_changes ALTER COLUMN version ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME daybook.flag_changes_version_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.flag_tallies (
    version bigint NOT NULL,
    business_date date NOT NULL,
    is_on boolean NOT NULL,
    statements bigint NOT NULL,
    exceptions bigint NOT NULL
);

CREATE VIEW daybook.flags AS
 SELECT latest.version,
    latest.name,
    latest.percent,
    latest.regions,
    latest.max_amount,
    latest.guard,
    latest.guard_sample,
    latest.changed_at,
    latest.changed_by,
    latest.login,
    latest.why,
    latest.tripped_date,
    latest.tripped_generation
   FROM ( SELECT DISTINCT ON (flag_changes.name) flag_changes.version,
            flag_changes.name,
            flag_changes.percent,
            flag_changes.regions,
            flag_changes.max_amount,
            flag_changes.guard,
            flag_changes.guard_sample,
            flag_changes.changed_at,
            flag_changes.changed_by,
            flag_changes.login,
            flag_changes.why,
            flag_changes.tripped_date,
            flag_changes.tripped_generation
           FROM daybook.flag_changes
          ORDER BY flag_changes.name, flag_changes.version DESC) latest
  WHERE (latest.percent IS NOT NULL);

CREATE TABLE daybook.gauges (
    one boolean DEFAULT true NOT NULL,
    counted_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    took interval DEFAULT '00:00:00'::interval NOT NULL,
    counts jsonb DEFAULT '{}'::jsonb NOT NULL,
    CONSTRAINT gauges_one_check CHECK (one)
);

CREATE TABLE daybook.linked_days (
    business_date date NOT NULL,
    half boolean NOT NULL,
    recorded bigint NOT NULL,
    recorded_seqs int8multirange NOT NULL,
    amendments bigint NOT NULL
);

CREATE TABLE daybook.listings (
    business_date date NOT NULL,
    generation integer NOT NULL,
    requested_at timestamp with time zone NOT NULL,
    region text NOT NULL,
    last_error text,
    listed_at timestamp with time zone,
    listed bigint DEFAULT 0 NOT NULL,
    added bigint DEFAULT 0 NOT NULL
);

CREATE TABLE daybook.losses (
    id text NOT NULL COLLATE pg_catalog."C",
    business_date date NOT NULL,
    seq bigint NOT NULL
);

CREATE TABLE daybook.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);

ALTER TABLE daybook.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME daybook.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.origins (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    business_date date NOT NULL,
    seqs int8multirange NOT NULL,
    name text NOT NULL,
    sha256 bytea,
    listing integer,
    added_by text NOT NULL,
    added_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);

CREATE TABLE daybook.past_ends (
    business_date date NOT NULL,
    ended_at timestamp with time zone NOT NULL
);

ALTER TABLE daybook.pool ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME daybook.pool_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.proposals (
    restatement integer NOT NULL,
    batch integer NOT NULL,
    version integer NOT NULL,
    gap numeric,
    was daybook.offer NOT NULL,
    offer daybook.offer NOT NULL
);

ALTER TABLE daybook.restatements ALTER COLUMN number ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME daybook.restatements_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.schema_version (
    only_row boolean DEFAULT true NOT NULL,
    migration integer NOT NULL,
    version integer NOT NULL,
    roles boolean DEFAULT false NOT NULL,
    recalled boolean DEFAULT false NOT NULL,
    CONSTRAINT schema_version_only_row_check CHECK (only_row)
);

CREATE TABLE daybook.settings (
    only_row boolean DEFAULT true NOT NULL,
    since date DEFAULT ((now() AT TIME ZONE 'UTC'::text))::date NOT NULL,
    cron text DEFAULT '0 0 * * *'::text NOT NULL,
    sweep text DEFAULT ''::text NOT NULL,
    deadline interval DEFAULT '00:01:00'::interval NOT NULL,
    routing text DEFAULT 'load'::text NOT NULL,
    patience interval DEFAULT '00:00:05'::interval NOT NULL,
    batch_rows integer DEFAULT 10000 NOT NULL,
    batch_bytes integer DEFAULT 4194304 NOT NULL,
    batch_window integer DEFAULT 48 NOT NULL,
    batch_attempts integer DEFAULT 10 NOT NULL,
    batch_timeout interval DEFAULT '01:00:00'::interval NOT NULL,
    processor boolean DEFAULT false NOT NULL,
    call_timeout interval DEFAULT '00:01:00'::interval NOT NULL,
    zone text DEFAULT 'UTC'::text NOT NULL,
    day_ends text DEFAULT '00:00'::text NOT NULL,
    source boolean DEFAULT false NOT NULL,
    source_from date,
    continuity boolean DEFAULT true NOT NULL,
    ahead text DEFAULT ''::text NOT NULL,
    CONSTRAINT settings_batch_attempts_check CHECK ((batch_attempts > 0)),
    CONSTRAINT settings_batch_bytes_check CHECK (((batch_bytes >= 100000) AND (batch_bytes <= 67108864))),
    CONSTRAINT settings_batch_rows_check CHECK (((batch_rows >= 1) AND (batch_rows <= 100000))),
    CONSTRAINT settings_batch_timeout_check CHECK ((batch_timeout > '00:00:00'::interval)),
    CONSTRAINT settings_batch_window_check CHECK (((batch_window >= 1) AND (batch_window <= 200))),
    CONSTRAINT settings_call_timeout_check CHECK ((call_timeout > '00:00:00'::interval)),
    CONSTRAINT settings_check CHECK (((source_from IS NOT NULL) OR (NOT source))),
    CONSTRAINT settings_day_ends_check CHECK ((day_ends ~ '^([01][0-9]|2[0-3]):[0-5][0-9]$'::text)),
    CONSTRAINT settings_deadline_check CHECK ((deadline > '00:00:00'::interval)),
    CONSTRAINT settings_only_row_check CHECK (only_row),
    CONSTRAINT settings_patience_check CHECK ((patience > '00:00:00'::interval)),
    CONSTRAINT settings_routing_check CHECK ((routing = ANY (ARRAY['load'::text, 'region'::text])))
);

CREATE TABLE daybook.vacancies (
    id text NOT NULL COLLATE pg_catalog."C"
);

ALTER TABLE ONLY daybook.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (business_date, generation, batch);

ALTER TABLE ONLY daybook.breaks
    ADD CONSTRAINT breaks_pkey PRIMARY KEY (business_date, id);

ALTER TABLE ONLY daybook.capabilities
    ADD CONSTRAINT capabilities_pkey PRIMARY KEY (name);

ALTER TABLE ONLY daybook.day_totals
    ADD CONSTRAINT day_totals_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.deletions
    ADD CONSTRAINT deletions_pkey PRIMARY KEY (business_date, key);

ALTER TABLE ONLY daybook.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY daybook.exceptions
    ADD CONSTRAINT exceptions_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY daybook.expectations
    ADD CONSTRAINT expectations_pkey PRIMARY KEY (business_date, version);

ALTER TABLE ONLY daybook.flag_changes
    ADD CONSTRAINT flag_changes_pkey PRIMARY KEY (version);

ALTER TABLE ONLY daybook.gauges
    ADD CONSTRAINT gauges_pkey PRIMARY KEY (one);

ALTER TABLE ONLY daybook.linked_days
    ADD CONSTRAINT linked_days_pkey PRIMARY KEY (business_date, half);

ALTER TABLE ONLY daybook.listings
    ADD CONSTRAINT listings_pkey PRIMARY KEY (business_date, generation);

ALTER TABLE ONLY daybook.losses
    ADD CONSTRAINT losses_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.origins
    ADD CONSTRAINT origins_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.passes
    ADD CONSTRAINT passes_pkey PRIMARY KEY (business_date, generation);

ALTER TABLE ONLY daybook.past_ends
    ADD CONSTRAINT past_ends_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.pool
    ADD CONSTRAINT pool_pkey PRIMARY KEY (business_date, seq);

ALTER TABLE ONLY daybook.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (business_date, generation, batch);

ALTER TABLE ONLY daybook.restatement_batches
    ADD CONSTRAINT restatement_batches_pkey PRIMARY KEY (restatement, batch);

ALTER TABLE ONLY daybook.restatements
    ADD CONSTRAINT restatements_pkey PRIMARY KEY (number);

ALTER TABLE ONLY daybook.schema_version
    ADD CONSTRAINT schema_version_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.statements
    ADD CONSTRAINT statements_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (name);

ALTER TABLE ONLY daybook.vacancies
    ADD CONSTRAINT vacancies_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (id, version);

CREATE INDEX breaks_account_currency_business_date_idx ON daybook.breaks USING btree (account, currency, business_date);

CREATE INDEX breaks_alarmed_by_idx ON daybook.breaks USING btree (alarmed_by);

CREATE INDEX events_business_date_idx ON daybook.events USING btree (business_date);

CREATE INDEX exceptions_business_date_seq_idx ON daybook.exceptions USING btree (business_date, seq);

CREATE INDEX exceptions_by_id ON daybook.exceptions USING btree (id);

CREATE INDEX flag_changes_name_version_idx ON daybook.flag_changes USING btree (name, version);

CREATE INDEX flag_tallies_business_date_idx ON daybook.flag_tallies USING btree (business_date);

CREATE INDEX flag_tallies_version_idx ON daybook.flag_tallies USING btree (version);

CREATE INDEX foreign_statements ON daybook.statements USING btree (business_date) WHERE (pool_seq IS NULL);

CREATE INDEX links_account_currency_business_date_opening_idx ON daybook.links USING btree (account, currency, business_date, opening);

CREATE INDEX links_business_date_idx ON daybook.links USING brin (business_date) WITH (autosummarize='on');

CREATE INDEX origins_business_date_idx ON daybook.origins USING btree (business_date);

CREATE UNIQUE INDEX passes_business_date_idx ON daybook.passes USING btree (business_date) WHERE (state = 'running'::text);

CREATE INDEX proposals_restatement_batch_idx ON daybook.proposals USING btree (restatement, batch);

CREATE INDEX statements_by_date ON daybook.statements USING brin (business_date date_minmax_multi_ops);

CREATE INDEX versions_business_date_idx ON daybook.versions USING btree (business_date);

CREATE INDEX versions_position_ordinal_idx ON daybook.versions USING btree ("position", ordinal) WHERE ("position" IS NOT NULL);

CREATE INDEX versions_previous_date_idx ON daybook.versions USING btree (previous_date) WHERE (previous_date <> business_date);

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.flag_changes FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.pool FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

CREATE TRIGGER date_source BEFORE UPDATE OF source, source_from ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.date_source();

CREATE TRIGGER keep_deleted AFTER DELETE ON daybook.statements REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.keep_versions();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_deleted;

CREATE TRIGGER keep_past_ends BEFORE UPDATE OF zone, day_ends ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.keep_past_ends();

CREATE TRIGGER keep_updated AFTER UPDATE ON daybook.statements REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.keep_versions();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_updated;

CREATE TRIGGER note_truncated AFTER TRUNCATE ON daybook.statements FOR EACH STATEMENT EXECUTE FUNCTION daybook.note_truncation();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER note_truncated;

CREATE TRIGGER publish AFTER UPDATE OF recorded ON daybook.receipts FOR EACH ROW WHEN (((old.recorded = 0) AND (new.recorded > 0))) EXECUTE FUNCTION daybook.publish_receipt();

CREATE TRIGGER switch_capabilities AFTER UPDATE OF source, ahead, zone, day_ends ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.switch_capabilities();

REVOKE ALL ON FUNCTION daybook.apply_restatement(_number integer, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.begin_listing(_day date, _run_id text, _requested_at timestamp with time zone, _asked boolean, _relist timestamp with time zone, _region text, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.change_flag(_name text, _percent numeric, _regions text[], _max_amount numeric, _guard numeric, _guard_sample integer, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.check_continuity(_day date, _half boolean, _whole boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.cut_restatement(_number integer, _token uuid) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.decide(_seq bigint, _resolution text, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.decide_v2(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text) FROM PUBLIC;

REVOKE ALL ON PROCEDURE daybook.define_view(IN _name text, IN _query text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.discard_restatement(_number integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.expect(business_date date, statements bigint, why text, who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.fail(_day date, _requested_at timestamp with time zone, _cause text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_listing(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.guard_flags(_day date, _generation integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.keep_versions() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.known_culprits(b daybook.batches, _mark text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.next_changes(consumer text, max_changes integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_call(_day date, _generation integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_error(_day date, _generation integer, _batch integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_file(_days date[], _after bigint, _name text, _sha256 bytea, _who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_listing_error(_day date, _generation integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_preview_call(_number integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_preview_error(_number integer, _token uuid, _batch integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_truncation() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.open_restatement(_first date, _last date, _flags_on text[], _flags_off text[], _who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.plan(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.plan_v2(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean, _asked boolean, _relist timestamp with time zone, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.prune(_day date, _limit bigint, _apply boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.read_gauges() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.require_processor() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.require_source() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.set_aside(_day date, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.settle(_day date, _generation integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.settle_v2(_day date, _generation integer, _token uuid, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.subscribe(consumer text, from_date date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.take_breaks(_run_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.unsubscribe(consumer text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.verify(_day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.write_batch(_day date, _generation integer, _batch integer, _region text, _processed boolean, _query_first boolean, _seqs int8multirange, _followers int8multirange, _fingerprints bytea, _offers daybook.offer[], _sides daybook.sides[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.write_batch_v2(_day date, _generation integer, _token uuid, _batch integer, _region text, _release text, _capabilities text[], _processed boolean, _offers daybook.offer[], _seqs int8multirange, _followers int8multirange, _query_first boolean, _fingerprints bytea, _flag_versions bigint[], _flags_on int8multirange[], _flags_off int8multirange[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.write_preview(_number integer, _token uuid, _batch integer, _release text, _processed boolean, _flags_asked text[], _seqs int8multirange, _offers daybook.offer[]) FROM PUBLIC;

GRANT SELECT ON TABLE daybook.schema_version TO PUBLIC;

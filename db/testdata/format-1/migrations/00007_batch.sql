-- A batch: its read, and its write, which is one transaction and one round trip.

-- +goose Up
-- +goose StatementBegin

-- A processed pool row. One with a reason is not to be stored; if it is invalid it has no account or amounts.
CREATE TYPE daybook.offer AS (
    seq          bigint,
    id           text COLLATE "C",
    account      text,
    currency     text,
    region       text,
    opening      numeric,
    credits      numeric,
    debits       numeric,
    closing      numeric,
    details      jsonb,
    input_digest bytea,
    row_digest   bytea,
    leads        boolean, -- it is the batch's lowest valid seq for its ID
    query_first  boolean, -- the flag insert-first is off for it
    reason       text,
    retryable    boolean
);

-- Which side of a flag the batch's rows were on.
CREATE TYPE daybook.sides AS (version bigint, seqs_on int8multirange, seqs_off int8multirange);

-- A batch's rows, less those that an operator has decided since the plan.
CREATE FUNCTION daybook.undecided(b daybook.batches) RETURNS int8multirange LANGUAGE sql STABLE AS $$
    SELECT b.seqs - coalesce(range_agg(int8range(e.seq, e.seq + 1)), '{}')
    FROM unnest(b.retries + b.restores) AS r, LATERAL (
        SELECT seq FROM daybook.exceptions WHERE seq >= lower(r) AND seq < upper(r) AND resolution <> 'retried' OFFSET 0
    ) AS e
$$;

-- A batch's rows. One that is past _max_size is invalid, and is not sent.
-- It has no SET clause so that it is inlined, and streams: its caller makes the settings.
CREATE FUNCTION daybook.read_batch(_day date, _generation integer, _batch integer, _max_size integer) RETURNS TABLE (
    seq bigint, id text, account text, currency text, region text,
    opening numeric, credits numeric, debits numeric, closing numeric, details jsonb, invalid text
) LANGUAGE sql STABLE AS $$
    SELECT p.seq, CASE WHEN fits THEN p.id ELSE left(p.id, 200) END, CASE WHEN fits THEN p.account END,
           CASE WHEN fits THEN p.currency END, CASE WHEN fits THEN p.region END, p.opening, p.credits, p.debits, p.closing,
           CASE WHEN fits THEN nullif(p.details, 'null') END,
           CASE WHEN fits THEN p.invalid ELSE format('the row has %s bytes, past the limit of %s', p.size, _max_size) END
    FROM (SELECT daybook.undecided(b) FROM daybook.batches AS b
          WHERE (business_date, generation, batch) = (_day, _generation, _batch) OFFSET 0) AS batch (seqs),
         daybook.pool_rows(_day, batch.seqs) AS p, LATERAL (SELECT p.size <= _max_size) AS checked (fits)
$$;

-- Inserts the leading offers and returns the seqs of all the rest. Offers come
-- sorted by ID, so batches that overlap wait for each other and cannot deadlock.
-- Where a missing statement has a claim to an ID, its restore leads, or nothing does.
CREATE FUNCTION daybook.insert_offers(_day date, _offers daybook.offer[], _followers int8multirange, _query_first boolean,
                                      OUT inserted integer, OUT rest int8multirange)
LANGUAGE plpgsql AS $$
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

-- Compares the offers that were not inserted with what is stored, and raises or
-- renews their exceptions. It is a statement of its own because the row that an
-- insert ran into may be invisible to that insert's snapshot. unlike are the
-- duplicates whose input equals the stored statement's, but whose output does not.
CREATE FUNCTION daybook.compare_offers(_day date, _offers daybook.offer[], _seqs int8multirange, _restores int8multirange,
                                       _processed boolean, OUT duplicates int8multirange, OUT exceptions int8multirange,
                                       OUT unlike int8multirange)
LANGUAGE sql AS $$
    WITH compared AS MATERIALIZED (
        SELECT o.*, s AS stored, s.id IS NOT NULL AND s.input_digest IS NULL AS is_foreign, claimed,
               CASE WHEN s.input_digest = o.input_digest
                      OR s.input_digest IS NULL
                         AND (s.business_date, s.account, s.currency, coalesce(s.region, ''), s.opening, s.credits,
                              s.debits, s.closing, coalesce(s.details, 'null'))
                           = (_day, o.account, o.currency, coalesce(o.region, ''), o.opening, o.credits,
                              o.debits, o.closing, coalesce(o.details, 'null'))
                    THEN CASE WHEN o.query_first AND NOT o.seq <@ _restores THEN 'exists' ELSE 'duplicate' END
                    WHEN o.account IS NULL THEN 'invalid'
                    WHEN s.id IS NOT NULL OR o.reason IS NOT NULL OR claimed THEN 'conflict' END AS kind
        FROM unnest(_offers) AS o
        LEFT JOIN LATERAL (SELECT * FROM daybook.statements WHERE id = o.id OFFSET 0) AS s ON true,
        LATERAL (SELECT s.id IS NULL AND o.account IS NOT NULL
                        AND (SELECT true FROM daybook.losses AS l WHERE l.id = o.id) IS NOT NULL) AS loss (claimed)
        WHERE o.seq <@ _seqs
    ), raised AS (
        INSERT INTO daybook.exceptions AS e (seq, business_date, id, kind, lost, reason, retryable, offered, stored)
        SELECT seq, _day, id, kind, seq <@ _restores,
               CASE WHEN seq <@ _restores THEN 'its statement went missing, and cannot be restored: ' ELSE '' END
               || CASE WHEN kind = 'exists' THEN 'already stored, and the flag insert-first is off'
                       WHEN reason IS NOT NULL THEN reason
                       WHEN claimed THEN 'a statement that has gone missing has this ID, until it is restored or its loss is dismissed'
                       ELSE 'a different statement is stored under this ID' END,
               retryable OR seq <@ _restores OR claimed OR kind = 'exists'
                   OR kind = 'conflict' AND is_foreign AND _processed, -- it was the Processor's output that differed
               CASE WHEN account IS NOT NULL THEN to_jsonb(ROW(
                   id, _day, account, currency, region, opening, credits, debits, closing, details,
                   now(), seq, input_digest, daybook.with_details(row_digest, details))::daybook.statements) END,
               to_jsonb(stored)
        FROM compared WHERE kind <> 'duplicate'
        ON CONFLICT (seq) DO UPDATE
        SET kind = excluded.kind, reason = excluded.reason, retryable = excluded.retryable, lost = excluded.lost,
            offered = excluded.offered, stored = CASE WHEN excluded.kind = 'invalid' THEN e.stored ELSE excluded.stored END,
            resolution = NULL, closed_at = NULL, closed_by = NULL, closed_why = NULL -- a retry that once passed, and is now lost
    )
    SELECT coalesce(range_agg(int8range(seq, seq + 1)) FILTER (WHERE kind = 'duplicate'), '{}'),
           coalesce(range_agg(int8range(seq, seq + 1)) FILTER (WHERE kind <> 'duplicate'), '{}'),
           range_agg(int8range(seq, seq + 1)) FILTER (
               WHERE kind = 'duplicate' AND (stored).row_digest <> daybook.with_details(row_digest, details))
    FROM compared
$$;

-- _seqs are the seqs of all the offers, and _followers of those that do not lead.
CREATE FUNCTION daybook.write_batch(
    _day date, _generation integer, _batch integer, _region text, _processed boolean, _query_first boolean,
    _seqs int8multirange, _followers int8multirange, _fingerprints bytea,
    _offers daybook.offer[], _sides daybook.sides[]
) RETURNS daybook.receipts LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s' SET jit = off SET enable_seqscan = off SET work_mem = '64MB' SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    b         daybook.batches;
    r         daybook.receipts;
    _inserted integer;
    _rest     int8multirange;
    _healed   int8multirange;
    _fresh    int8multirange;
    _unlike   int8multirange;
    _equal    int8multirange := '{}';
    _excepted int8multirange := '{}';
BEGIN
    -- The lock comes first, in a statement of its own. Whatever supersedes this
    -- pass has then either committed, and is seen below, or waits for this commit.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT * INTO b FROM daybook.batches WHERE (business_date, generation, batch) = (_day, _generation, _batch);
    IF NOT FOUND THEN -- only the running pass has batches
        RAISE 'generation % of % is not running', _generation, _day USING ERRCODE = 'YB001';
    END IF;
    IF NOT _processed AND (SELECT processor FROM daybook.settings) THEN
        RAISE 'this deployment has its own Processor and this worker has none' USING ERRCODE = 'YB002';
    END IF;

    -- A second attempt waits here for the first, and then takes its result.
    INSERT INTO daybook.receipts (business_date, generation, batch, region, home)
    VALUES (_day, _generation, _batch, _region, b.home) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        SELECT * INTO STRICT r FROM daybook.receipts WHERE (business_date, generation, batch) = (_day, _generation, _batch);
        RETURN r;
    END IF;
    IF _seqs <> daybook.undecided(b) THEN
        RAISE 'the batch has changed since it was read' USING ERRCODE = 'serialization_failure';
    END IF;

    SELECT * INTO _inserted, _rest FROM daybook.insert_offers(_day, _offers, _followers, _query_first);
    IF NOT isempty(_rest) THEN
        SELECT * INTO _equal, _excepted, _unlike FROM daybook.compare_offers(_day, _offers, _rest, b.restores, _processed);
        IF _equal + _excepted <> _rest THEN
            RAISE 'a statement was deleted between insert and compare' USING ERRCODE = 'serialization_failure';
        END IF;
    END IF;
    IF _unlike IS NOT NULL THEN -- a restore from one of these must come to the statement that is stored
        SELECT coalesce(string_agg(substr(coalesce(stored, row_digest), 1, 4), '' ORDER BY seq), '') INTO _fingerprints
        FROM unnest(_offers) AS o LEFT JOIN LATERAL (
            SELECT daybook.digest_but_details(s) FROM daybook.statements AS s WHERE o.seq <@ _unlike AND s.id = o.id OFFSET 0
        ) AS s (stored) ON true
        WHERE NOT seq <@ b.restores;
    END IF;

    UPDATE daybook.exceptions
    SET resolution = 'retried', closed_at = now(), closed_by = 'daybook', closed_why = format('passed in generation %s', _generation)
    WHERE resolution IS NULL AND seq = ANY (ARRAY(
        SELECT generate_series(lower(h), upper(h) - 1) FROM unnest((b.retries + b.restores) * _seqs - _excepted) AS h));

    -- A restore's row has its outcome, and is counted, already.
    r.restored := daybook.count_seqs(b.restores * _seqs - _rest);
    r.recorded_seqs := _seqs - _rest - b.restores;
    r.duplicate_seqs := _equal - b.restores;
    r.exception_seqs := _excepted - b.restores;
    _healed := (r.recorded_seqs + r.duplicate_seqs) * b.retries;

    _fresh := _seqs - b.retries - b.restores;
    INSERT INTO daybook.flag_tallies (version, business_date, is_on, statements, exceptions)
    SELECT version, _day, is_on, daybook.count_seqs(seqs), daybook.count_seqs(seqs * r.exception_seqs)
    FROM unnest(_sides), LATERAL (VALUES (true, seqs_on * _fresh), (false, seqs_off * _fresh)) AS side (is_on, seqs)
    WHERE NOT isempty(seqs);

    -- recorded is what the insert itself reported, so that settle can hold it against the plan.
    UPDATE daybook.receipts
    SET recorded = _inserted - r.restored, recorded_seqs = r.recorded_seqs,
        duplicates = daybook.count_seqs(r.duplicate_seqs), duplicate_seqs = r.duplicate_seqs,
        exceptions = daybook.count_seqs(r.exception_seqs - b.retries), exception_seqs = r.exception_seqs,
        healed = daybook.count_seqs(_healed), restored = r.restored,
        unrestored = daybook.count_seqs(_excepted * b.restores), fingerprints = _fingerprints
    WHERE (business_date, generation, batch) = (_day, _generation, _batch)
    RETURNING * INTO r;
    RETURN r;
END $$;

-- An error's own words may quote a statement, so they are kept here and not in Temporal.
CREATE FUNCTION daybook.note_error(_day date, _generation integer, _batch integer, _error text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
    SELECT daybook.lock_day(_day, _shared => true);
    UPDATE daybook.batches SET last_error = _error WHERE (business_date, generation, batch) = (_day, _generation, _batch);
$$;

REVOKE EXECUTE ON FUNCTION daybook.write_batch, daybook.note_error FROM PUBLIC;

-- +goose StatementEnd

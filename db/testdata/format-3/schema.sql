-- Written by "go test ./e2e -run RecordFixture -record-fixture DIRECTORY": do not edit.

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

CREATE FUNCTION daybook.abandon_reconciliation(_number integer, _token uuid) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_restatement(_number);

    SELECT daybook.act_as('daybook', 'its workflow failed or was cancelled');

    SELECT daybook.discard_restatement(number)
    FROM daybook.restatements
    WHERE (number, token) = (_number, _token) AND is_reconciliation AND reconciled_at IS NULL;
$$;

CREATE FUNCTION daybook.accept_breaks(_day date, _ids text[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
DECLARE
    _unknown  text;
    _accepted bigint;
BEGIN
    PERFORM daybook.require_audit(_who, _why);

    SELECT given.id
    INTO _unknown
    FROM unnest(_ids) AS given (id)
    WHERE NOT EXISTS (SELECT FROM daybook.breaks AS b WHERE (b.business_date, b.id) = (_day, given.id))
    LIMIT 1;
    IF FOUND THEN
        RAISE '% has no continuity break with the ID %, so none was accepted; run "starter breaks list %" to see them',
            _day, to_json(left(_unknown, 200)), _day
            USING ERRCODE = 'YB003';
    END IF;

    INSERT INTO daybook.acceptances (business_date, id, account, currency, difference, accepted_by, accepted_why)
    SELECT business_date, id, account, currency, daybook.difference_of(b), daybook.signature(_who), _why
    FROM daybook.open_breaks() AS b
    WHERE business_date = _day AND (_ids IS NULL OR id = ANY (_ids));

    GET DIAGNOSTICS _accepted = ROW_COUNT;
    RETURN _accepted;
END $$;

CREATE FUNCTION daybook.accept_losses(_day date, _who text, _why text) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    AS $$
    SELECT daybook.require_audit(_who, _why);

    -- No pass may bring a statement back between the verification and the commit.
    SELECT daybook.lock_day(_day);

    SELECT daybook.refuse_closed(_day);

    WITH accepted AS (
        INSERT INTO daybook.exceptions AS e (
            seq, business_date, id,
            kind, reason, retryable, lost,
            resolution, closed_at, closed_by, closed_why
        )
        SELECT seq, _day, '',
               'invalid', 'its statement went missing after the row had been pruned', false, true,
               'dismissed', now(), daybook.signature(_who), _why
        FROM daybook.verify(_day)
        WHERE id IS NULL
        -- The row has an exception already if it once passed on retry.
        ON CONFLICT (seq) DO UPDATE
        SET reason = excluded.reason,
            retryable = excluded.retryable,
            lost = excluded.lost,
            resolution = excluded.resolution,
            closed_at = excluded.closed_at,
            closed_by = excluded.closed_by,
            closed_why = excluded.closed_why
        WHERE e.business_date = _day
        RETURNING seq
    )
    SELECT count(*) FROM accepted;
$$;

CREATE TABLE daybook.acceptances (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    business_date date NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    account text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    difference numeric NOT NULL,
    accepted_at timestamp with time zone DEFAULT now() NOT NULL,
    accepted_by text NOT NULL,
    accepted_why text NOT NULL
);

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

CREATE FUNCTION daybook.acceptance_of(b daybook.breaks) RETURNS SETOF daybook.acceptances
    LANGUAGE sql STABLE
    AS $$
    SELECT *
    FROM daybook.acceptances
    WHERE (business_date, id, account, currency, difference)
        = (b.business_date, b.id, b.account, b.currency, daybook.difference_of(b))
    ORDER BY accepted_at
    LIMIT 1
$$;

CREATE FUNCTION daybook.account_day_after(_account text, _currency text, _day date) RETURNS SETOF date
    LANGUAGE sql STABLE
    AS $$
    SELECT found.business_date
    FROM daybook.account_dates,
    LATERAL (
        SELECT business_date
        FROM daybook.linked_days AS checked
        WHERE half = daybook.half_of(_account)
          AND business_date >= greatest(_day + 1, CASE WHEN _day >= previous_date THEN last_date END)
          AND business_date <= last_date
          AND EXISTS (SELECT FROM daybook.links_of(_account, _currency, checked.business_date))
        ORDER BY business_date
        LIMIT 1
    ) AS found
    WHERE (account, currency) = (_account, _currency)
    OFFSET 0
$$;

CREATE FUNCTION daybook.account_day_before(_account text, _currency text, _day date) RETURNS SETOF date
    LANGUAGE sql STABLE
    AS $$
    SELECT found.business_date
    FROM daybook.account_dates,
    LATERAL (
        SELECT business_date
        FROM daybook.linked_days AS checked
        WHERE half = daybook.half_of(_account)
          AND business_date >= first_date
          AND business_date <= CASE WHEN _day > last_date THEN last_date ELSE least(_day - 1, previous_date) END
          AND EXISTS (SELECT FROM daybook.links_of(_account, _currency, checked.business_date))
        ORDER BY business_date DESC
        LIMIT 1
    ) AS found
    WHERE (account, currency) = (_account, _currency)
    OFFSET 0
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
    left_alone text[],
    repeats int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    listed_at timestamp with time zone,
    source_name text,
    source_sha256 bytea,
    added integer DEFAULT 0 NOT NULL,
    gone integer DEFAULT 0 NOT NULL,
    decided integer DEFAULT 0 NOT NULL,
    passed_over integer,
    applied_at timestamp with time zone,
    applied_by text,
    applied_why text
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

CREATE FUNCTION daybook.account_for_rows(b daybook.restatement_batches, _added daybook.statements[], _changed daybook.statements[], _by text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _day        date := b.business_date;
    _recorded   int8multirange := daybook.seqs_of(_added);
    _exceptions int8multirange := daybook.seqs_of(_changed);
    _batch      integer;
BEGIN
    -- This locks the day's totals, so applies of the same day take turns from here on, and each gets its own number.
    PERFORM daybook.amend(ARRAY[_day]);
    _batch := (SELECT coalesce(max(batch), 0) + 1 FROM daybook.receipts WHERE (business_date, generation) = (_day, 0));

    -- daybook.unnamed_seqs looks only at the receipts of passes, so these rows go straight into the handled ones.
    UPDATE daybook.day_totals
    SET handled_seqs = handled_seqs + _recorded + _exceptions,
        span = range_merge(span, range_merge(_recorded + _exceptions))
    WHERE business_date = _day;

    INSERT INTO daybook.receipts (
        business_date, generation, batch, region, home, release,
        recorded, recorded_seqs, exceptions, exception_seqs, duplicate_hashes, fingerprints
    )
    SELECT _day, 0, _batch, 'reconciliation', '', b.release,
           cardinality(_added), _recorded, cardinality(_changed), _exceptions, '{}',
           string_agg(substr(daybook.digest_but_details(s), 1, 4), '' ORDER BY pool_seq)
    FROM unnest(_added || _changed) AS s;

    INSERT INTO daybook.origins (business_date, seqs, name, sha256, listing, added_by)
    VALUES (_day, _recorded + _exceptions, b.source_name, b.source_sha256, 0, _by);

    PERFORM daybook.publish('receipt', _day, 0, _batch, cardinality(_added))
    WHERE cardinality(_added) > 0;
END $$;

CREATE FUNCTION daybook.account_hash(_account text, _currency text) RETURNS uuid
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT left(
        encode(sha256(convert_to(_account, 'UTF8') || '\x00'::bytea || convert_to(_currency, 'UTF8')), 'hex'), 32
    )::uuid
$$;

CREATE FUNCTION daybook.act_as(_who text, _why text) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT set_config('daybook.who', _who, true), set_config('daybook.why', _why, true)
$$;

CREATE FUNCTION daybook.acts_on_statements(_after date, _through date) RETURNS TABLE(happened_at timestamp with time zone, login text, who text, act text, business_date date, subject text, reason text)
    LANGUAGE sql STABLE
    AS $$
    WITH signed (happened_at, signature, act, business_date, subject, reason) AS (
        SELECT closed_at,
               closed_by,
               CASE resolution WHEN 'kept' THEN 'keep' WHEN 'replaced' THEN 'replace' ELSE 'dismiss' END,
               business_date,
               -- Of an invalid row with no ID, the reason could quote what it had in its place.
               format('row %s: %s', seq, coalesce(nullif(id, ''), CASE WHEN lost THEN reason END, 'it has no ID')),
               closed_why
        FROM daybook.exceptions
        WHERE resolution IN ('kept', 'replaced', 'dismissed') AND restatement IS NULL

        UNION ALL
        SELECT made_at, made_by, 'void', business_date, id, made_why
        FROM daybook.versions
        WHERE voided = 'by hand'

        UNION ALL
        SELECT repaired_at, repaired_by, 'repair', business_date, id, repaired_why
        FROM daybook.repairs

        UNION ALL
        SELECT accepted_at, accepted_by, 'accept break', business_date, id, accepted_why
        FROM daybook.acceptances
    )
    SELECT happened_at, login, who, act, business_date, subject, reason
    FROM signed, daybook.signed_by(signature)
    WHERE business_date > coalesce(_after, '-infinity') AND business_date <= _through
$$;

CREATE FUNCTION daybook.add_versions(_new daybook.statements[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _position  bigint;
    _first_day date;
BEGIN
    IF cardinality(_new) = 0 THEN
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
               -- It changes the day that it goes to and the one that it is in. A removal is dated as the version
               -- before it.
               least(
                   incoming.business_date,
                   stored.business_date,
                   CASE WHEN incoming.account IS NULL THEN latest.business_date END
               ) AS first_day,
               stored.id IS NULL AS is_missing,
               stored.pool_seq AS previous_seq,
               stored.recorded_at AS previous_recorded_at,
               CASE WHEN latest.id IS NULL THEN to_jsonb(stored.whole_row) END AS first_statement
        FROM unnest(_new) AS incoming
        LEFT JOIN daybook.last_version(incoming.id) AS latest ON true
        LEFT JOIN LATERAL (
            SELECT s.id, s.business_date, s.pool_seq, s.recorded_at, s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = incoming.id
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS stored ON true
    ),
    -- The event takes the latest date that it touches, so that a consumer who starts from any of those dates gets it.
    event (position) AS MATERIALIZED (
        SELECT daybook.publish('versions', max(greatest(business_date, previous_date)), NULL, NULL, cardinality(_new))
        FROM changes
    ),
    -- If a statement is missing, its version 1 has no content.
    keep_version_1 AS (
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
               now(), _who, _why,
               previous_date, previous_seq,
               (TABLE event), ordinal
        FROM changes
    )
    SELECT position, (SELECT min(first_day) FROM changes)
    INTO _position, _first_day
    FROM event;

    -- Every correction comes through here. A refusal rolls back what was added above.
    PERFORM daybook.refuse_closed(_first_day)
    WHERE _who IS NOT NULL;

    -- Of these IDs, exactly the removed ones are deleted IDs from here on.
    DELETE FROM daybook.vacancies
    WHERE id = ANY (ARRAY(SELECT id FROM unnest(_new)));

    INSERT INTO daybook.vacancies
    SELECT id FROM unnest(_new) WHERE account IS NULL;

    -- A person has said what these statements are to be, so it no longer matters what they should have been before.
    DELETE FROM daybook.damage
    WHERE _who IS NOT NULL
      AND EXISTS (SELECT FROM daybook.damage) -- skips every look-up while the table is empty
      AND id = ANY (ARRAY(SELECT id FROM unnest(_new)));

    RETURN _position;
END $$;

CREATE FUNCTION daybook.added_and_gone(_number integer) RETURNS TABLE(kind text, currency text, statements bigint, credits numeric, debits numeric)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT kind, coalesce((offer).currency, (was).currency) AS currency, count(*),
           sum(coalesce((offer).credits, (was).credits)), sum(coalesce((offer).debits, (was).debits))
    FROM daybook.proposals
    WHERE restatement = _number AND kind IN ('added', 'gone')
    GROUP BY 1, 2
    ORDER BY 1, 2
$$;

CREATE FUNCTION daybook.advance_sequence() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF daybook.sequence_is_behind() THEN
        -- Without this lock, a feeder could draw a seq above the value that is about to be set, and setval would then
        -- move the sequence back.
        LOCK daybook.pool IN SHARE MODE;

        PERFORM setval('daybook.pool_seq_seq', greatest(last_value, daybook.highest_seq()))
        FROM daybook.pool_seq_seq;
    END IF;
END $$;

CREATE FUNCTION daybook.agrees(s daybook.statements, _day date, o daybook.offer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (
        (s.business_date, s.account, s.currency, coalesce(s.region, ''),
         s.opening, s.credits, s.debits, s.closing, coalesce(s.details, 'null'))
        = (_day, o.account, o.currency, coalesce(o.region, ''),
           o.opening, o.credits, o.debits, o.closing, coalesce(o.details, 'null'))
    ) IS TRUE
$$;

CREATE FUNCTION daybook.ahead_until(_day date) RETURNS timestamp with time zone
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.day_end(_day)
    FROM daybook.settings
    WHERE ahead <> '' OR daybook.is_unlisted(_day)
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
    SELECT pool_seq, id
    FROM daybook.statements AS s
    WHERE business_date = _day
      AND (_span IS NULL OR pool_seq <@ _span)
      AND (pool_seq IS NOT NULL OR row_digest IS NOT NULL) -- leaves out foreign statements
      AND row_digest IS DISTINCT FROM daybook.row_digest(s)
$$;

CREATE FUNCTION daybook.amend(_days date[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.day_totals AS t (business_date, amendments)
    SELECT d, daybook.revision_step()
    FROM unnest(_days) AS d
    WHERE d IS NOT NULL
    GROUP BY d
    ORDER BY d
    ON CONFLICT (business_date) DO UPDATE
    SET amendments = t.amendments + excluded.amendments
$$;

CREATE FUNCTION daybook.apply_batch(b daybook.restatement_batches, _by text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _change     record;
    _added      daybook.statements[] := '{}';
    _changed    daybook.statements[] := '{}';
    _gone       text[] := '{}';
    _left_alone text[];
BEGIN
    -- A plan restores a missing statement from its latest correction (daybook.restore), and takes every pool row that
    -- has no receipt. With the day's lock held here, a plan has either committed already, or will see all that this
    -- transaction adds.
    PERFORM daybook.lock_day(b.business_date, _shared => true);

    -- An erasure may not have reached this restatement yet.
    PERFORM daybook.lock_erasure(_shared => true);
    PERFORM daybook.blank_findings(b);

    PERFORM daybook.lock_ids(
        ARRAY(SELECT (offer).id FROM daybook.proposals WHERE (restatement, batch) = (b.restatement, b.batch))
    );

    FOR _change IN SELECT * FROM daybook.changes_to_apply(b) LOOP
        IF NOT _change.as_previewed THEN
            _left_alone := _left_alone || (_change.offer).id;
        ELSIF _change.kind = 'gone' THEN
            _gone := _gone || (_change.offer).id;
        ELSIF _change.is_new_id THEN
            _added := _added || daybook.restated(NULL, b.business_date, _change.offer);
        ELSE
            _changed := _changed || daybook.restated(_change.stored, b.business_date, _change.offer);
        END IF;
    END LOOP;

    IF cardinality(_gone) > 0 THEN
        PERFORM daybook.remove_as_void(_gone, 'gone', _by, _why);
    ELSIF b.listed_at IS NOT NULL AND cardinality(_added) + cardinality(_changed) > 0 THEN
        PERFORM daybook.store_from_source(b, _added, _changed, _by, _why);
    ELSIF cardinality(_changed) > 0 THEN
        PERFORM daybook.correct(_changed, _by, _why);
    END IF;

    UPDATE daybook.restatement_batches
    SET applied = cardinality(_added) + cardinality(_changed) + cardinality(_gone), left_alone = _left_alone
    WHERE (restatement, batch) = (b.restatement, b.batch);
END $$;

CREATE FUNCTION daybook.apply_continuity_rule(_days daybook.account_day[]) RETURNS TABLE(account text, currency text, business_date date, balance numeric, broken bigint, mismarked tid[])
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE
    -- A row for each end of each statement, and for each balance that is carried in. day_number identifies the account
    -- day.
    mentions AS (
        SELECT given.*, mention.*
        FROM unnest(_days) WITH ORDINALITY AS given (account, currency, business_date, day_number),
        LATERAL (
            SELECT side, balance, (link).id, (link).is_last, place
            FROM daybook.links_of(given.account, given.currency, given.business_date),
            LATERAL (VALUES ('opens', (link).opening), ('closes', (link).closing)) AS both_ends (side, balance)
            UNION ALL
            SELECT 'carried', closing, NULL, NULL, NULL
            FROM daybook.carried_into(given.account, given.currency, given.business_date)
        ) AS mention
    ),
    -- The points of the graph, each with how many statements open and close at it.
    balances AS (
        SELECT day_number, account, currency, business_date, balance,
               min(id) AS first_id,
               bool_or(side = 'carried') AS carried,
               count(*) FILTER (WHERE side = 'opens') AS opens,
               count(*) FILTER (WHERE side = 'closes') AS closes,
               array_agg(place) FILTER (WHERE side = 'closes' AND is_last) AS marked_last,
               array_agg(place) FILTER (WHERE side = 'closes' AND NOT is_last) AS not_marked_last
        FROM mentions
        GROUP BY day_number, balance, account, currency, business_date
    ),
    -- Each day starts at exactly one balance, which is one that was carried in if there is any. It may end at several.
    classified AS MATERIALIZED (
        SELECT *,
               row_number() OVER (
                   PARTITION BY day_number
                   ORDER BY carried DESC, opens > closes DESC, opens > 0 DESC, first_id, balance
               ) = 1 AS is_start,
               CASE
                   WHEN bool_or(closes > opens) OVER same_day THEN closes > opens
                   -- Otherwise the statements form loops, and a loop ends where it began.
                   WHEN bool_or(carried AND closes > 0) OVER same_day THEN carried
                   ELSE true
               END AS is_end
        FROM balances
        WINDOW same_day AS (PARTITION BY day_number)
    ),
    -- Follow the statements from the start, and from each balance that has a break anyway. Any balance that this does
    -- not reach is in a separate loop.
    reached AS (
        SELECT day_number, account, currency, business_date, balance
        FROM classified
        WHERE is_start OR opens > closes
        UNION
        SELECT day_number, account, currency, business_date, onward.closing
        FROM reached,
        LATERAL (
            SELECT closing
            FROM daybook.links
            WHERE (account, currency, business_date, opening)
                = (reached.account, reached.currency, reached.business_date, reached.balance)
            OFFSET 0
        ) AS onward
    )
    SELECT classified.account, classified.currency, classified.business_date, balance,
           CASE
               WHEN reached.day_number IS NULL THEN opens
               ELSE greatest(opens - closes - is_start::integer, 0)
           END AS broken,
           CASE WHEN is_end THEN not_marked_last ELSE marked_last END AS mismarked
    FROM classified
    -- A LEFT JOIN would give the same rows, but PostgreSQL never runs a FULL JOIN as a nested loop.
    FULL JOIN reached USING (day_number, balance)
$$;

CREATE FUNCTION daybook.apply_restatement(_number integer, _who text, _why text) RETURNS boolean
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.apply_restatement_v2(_number, _void => false, _who => _who, _why => _why)
$$;

CREATE FUNCTION daybook.apply_restatement_v2(_number integer, _void boolean, _who text, _why text) RETURNS boolean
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
    _restatement daybook.restatements;
    _next_batch  daybook.restatement_batches;
    _by          text;
BEGIN
    _restatement := daybook.lock_restatement_in_state(_number, true, 'previewed', 'partly applied', 'applied');
    PERFORM daybook.require_audit(_who, _why);

    IF _void AND NOT _restatement.is_reconciliation THEN
        RAISE 'restatement % is not a reconciliation, so it has nothing to void; check the number, or leave out --void',
            _number
            USING ERRCODE = 'YB003';
    END IF;

    -- Each batch would refuse a closed day for itself, but by then others would have been applied.
    PERFORM daybook.refuse_closed(daybook.first_closed_change(_number, _void))
    WHERE _restatement.applied_by IS NULL OR _restatement.applied_at IS NOT NULL;

    -- Only the first call refuses pruned days. Applying reads no pool row, so once it has begun it may be finished.
    IF _restatement.applied_by IS NULL THEN
        PERFORM daybook.refuse_pruned(_restatement.first_date, _restatement.last_date)
        WHERE NOT _restatement.is_reconciliation;

        UPDATE daybook.restatements
        SET applied_by = daybook.signature(_who), applied_why = _why
        WHERE number = _number AND applied_by IS NULL;
    END IF;

    SELECT *
    INTO _next_batch
    FROM daybook.restatement_batches AS b
    WHERE restatement = _number AND daybook.is_to_apply(b, _void)
    ORDER BY batch
    LIMIT 1
    FOR UPDATE SKIP LOCKED;

    -- Other calls may be applying the last batches. Wait for them, since one may still fail.
    IF NOT FOUND THEN
        SELECT *
        INTO _next_batch
        FROM daybook.restatement_batches AS b
        WHERE restatement = _number AND daybook.is_to_apply(b, _void)
        ORDER BY batch
        LIMIT 1
        FOR UPDATE;
    END IF;

    IF NOT FOUND THEN
        UPDATE daybook.restatements SET applied_at = clock_timestamp() WHERE number = _number AND applied_at IS NULL;
        IF FOUND THEN
            DELETE FROM daybook.source_rows WHERE restatement = _number;
            PERFORM daybook.publish_settled_again(_number);
        END IF;

        RETURN false;
    END IF;

    _by := format(
        '%s, applying restatement %s as previewed by %s',
        daybook.signature(_who), _number, _restatement.previewed_by
    );
    PERFORM daybook.apply_batch(_next_batch, _by, _why);

    UPDATE daybook.restatement_batches
    SET applied_at = clock_timestamp(), applied_by = daybook.signature(_who), applied_why = _why
    WHERE (restatement, batch) = (_number, _next_batch.batch);

    RETURN true;
END $$;

CREATE FUNCTION daybook.arrived(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN (SELECT had_deletions FROM daybook.day_totals WHERE business_date = _day)
            THEN daybook.arrived_by_statements(_day)
        ELSE daybook.arrived_by_receipts(_day)
    END
$$;

CREATE FUNCTION daybook.arrived_by_receipts(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
    WITH exception_ids AS (
        SELECT id
        FROM daybook.exceptions
        WHERE business_date = _day AND NOT seq <@ (SELECT daybook.set_aside_seqs(_day))
        GROUP BY id
        HAVING NOT bool_or(lost)
    )
    SELECT
        -- The statements that Daybook has recorded,
        (SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date = _day)
        -- those that another program has written,
        + (SELECT count(*) FROM daybook.statements WHERE business_date = _day AND pool_seq IS NULL)
        -- and the exceptions' IDs that are in neither of those two counts.
        + count(*)
    FROM exception_ids
    WHERE NOT coalesce(
        -- An ID with versions is counted already if a receipt of this day has one of them as recorded. That is so for
        -- version 1, and for any other that neither a person nor an erasure made.
        (SELECT bool_or(v.business_date = _day AND v.pool_seq IS NOT NULL AND (v.version = 1 OR v.made_by IS NULL))
         FROM daybook.versions AS v
         WHERE v.id = exception_ids.id AND NOT is_erasure),
        -- Any other ID is counted already if its statement is in this day.
        (SELECT s.business_date = _day FROM daybook.statements AS s WHERE s.id = exception_ids.id),
        false
    )
$$;

CREATE FUNCTION daybook.arrived_by_statements(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH also_sent AS (
        SELECT id
        FROM daybook.exceptions
        WHERE business_date = _day AND NOT seq <@ (SELECT daybook.set_aside_seqs(_day))
        UNION ALL
        -- Statements that a correction has moved from this day to another.
        SELECT id
        FROM daybook.versions
        WHERE is_correction AND previous_date = _day AND previous_date <> business_date
        UNION ALL
        SELECT id
        FROM daybook.versions
        WHERE voided IS NOT NULL AND business_date = _day
    )
    SELECT (SELECT count(*) FROM daybook.statements WHERE business_date = _day) + count(DISTINCT id)
    FROM also_sent
    WHERE (SELECT s.business_date FROM daybook.statements AS s WHERE s.id = also_sent.id) IS DISTINCT FROM _day
$$;

CREATE FUNCTION daybook.as_offer(s daybook.statements) RETURNS daybook.offer
    LANGUAGE sql STABLE
    AS $$
    SELECT ROW(
        s.pool_seq, s.id, s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
        s.input_digest, coalesce(s.row_digest, daybook.row_digest(s)), NULL, NULL, NULL, NULL
    )::daybook.offer
$$;

CREATE FUNCTION daybook.audit_trail() RETURNS TABLE(happened_at timestamp with time zone, login text, who text, act text, business_date date, subject text, reason text)
    LANGUAGE sql STABLE
    AS $$
    WITH signed (happened_at, signature, act, business_date, subject, reason) AS (
        SELECT previewed_at,
               previewed_by,
               CASE WHEN is_reconciliation THEN 'reconcile' ELSE 'preview' END,
               first_date,
               format('restatement %s, through %s', number, to_char(last_date, 'YYYY-MM-DD')),
               NULL
        FROM daybook.restatements
        WHERE housekeeping_run IS NULL

        UNION ALL
        SELECT min(applied_at),
               applied_by,
               CASE WHEN gone > 0 THEN 'void' ELSE 'apply' END,
               business_date,
               format('restatement %s: %s of its changes', restatement, sum(applied)),
               applied_why
        FROM daybook.restatement_batches
        WHERE applied_by IS NOT NULL
        GROUP BY restatement, business_date, gone > 0, applied_by, applied_why

        UNION ALL
        -- An apply that had nothing to change, or that an earlier release began, is not on its batches.
        SELECT coalesce(applied_at, previewed_at),
               applied_by,
               'apply',
               first_date,
               'restatement ' || number,
               applied_why
        FROM daybook.restatements AS r
        WHERE applied_by IS NOT NULL
          AND NOT EXISTS (
              SELECT
              FROM daybook.restatement_batches AS b
              WHERE (b.restatement, b.applied_by, b.applied_why) = (r.number, r.applied_by, r.applied_why)
          )

        UNION ALL
        SELECT begun_at,
               erased_by,
               'erase',
               NULL,
               coalesce('the ID ' || id, format('the account %s, with %s IDs', account, ids)),
               erased_why
        FROM daybook.erasures

        UNION ALL
        SELECT added_at, added_by, 'import', business_date, name, NULL
        FROM daybook.origins
        WHERE listing IS NULL
    )
    SELECT happened_at, login, who, act, business_date, subject, reason
    FROM signed, daybook.signed_by(signature)

    UNION ALL
    SELECT *
    FROM daybook.acts_on_statements(daybook.expired_through(), 'infinity')

    UNION ALL
    SELECT changed_at,
           login,
           changed_by,
           CASE WHEN percent IS NULL THEN 'unset flag' ELSE 'set flag' END,
           NULL,
           concat(
               name,
               ' to ' || trim_scale(percent) || '%',
               ' in ' || array_to_string(regions, ', '),
               ' up to ' || max_amount,
               ' with a guard of ' || trim_scale(guard) || '%'
           ),
           why
    FROM daybook.flag_changes
    WHERE version > 1 AND tripped_date IS NULL -- the first is built in, and a guard is not a person

    UNION ALL
    SELECT declared_at, login, declared_by, 'expect', business_date, 'a size of ' || statements, nullif(why, '')
    FROM daybook.expectations

    UNION ALL
    SELECT made_at, login, made_by, 'close', closed_through, 'seal ' || seal, made_why
    FROM daybook.closings
    WHERE seal IS NOT NULL

    UNION ALL
    SELECT made_at,
           login,
           made_by,
           'reopen',
           coalesce(closed_through + 1, '0001-01-01'),
           'the books were closed through ' || (
               SELECT to_char(closed_through, 'YYYY-MM-DD') FROM daybook.closings WHERE number = reopening.number - 1
           ),
           made_why
    FROM daybook.closings AS reopening
    WHERE seal IS NULL

    UNION ALL
    SELECT happened_at, login, who, act, business_date, subject, reason
    FROM daybook.acts
$$;

CREATE FUNCTION daybook.awaited_by(_day date) RETURNS text[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(
        SELECT name
        FROM daybook.subscriptions
        WHERE EXISTS (
            SELECT FROM daybook.events
            WHERE business_date = _day AND kind = 'receipt' AND NOT position <@ subscriptions.done
        )
        ORDER BY name
    )
$$;

CREATE FUNCTION daybook.balance_changes(_day date, _half boolean, _seqs int8multirange) RETURNS TABLE(place tid, account text, currency text, opening numeric, closing numeric, id text)
    LANGUAGE sql STABLE
    AS $$
    -- The whole half, if _seqs is NULL.
    SELECT balance.ctid, account, currency, opening, closing, id
    FROM (
        SELECT account COLLATE "C", currency COLLATE "C", opening, closing, id, true AS has_statement
        FROM daybook.statements
        WHERE business_date = _day
          AND daybook.half_of(account) = _half
          -- Another program may have written an account that is too long for the index on daybook.links.
          AND octet_length(account) + octet_length(currency) < 2000
    ) AS stored
    FULL JOIN (
        SELECT ctid, account, currency, opening, closing, id
        FROM daybook.links
        WHERE business_date = _day AND daybook.half_of(account) = _half
    ) AS balance USING (id, account, currency, opening, closing)
    WHERE _seqs IS NULL AND (balance.ctid IS NULL OR has_statement IS NULL)

    UNION ALL
    -- Only the statements of _seqs. Each OFFSET 0 keeps its subquery an index look-up for each row.
    SELECT NULL, stored.account, stored.currency, stored.opening, stored.closing, stored.id
    FROM daybook.pool_rows(_day, _seqs) AS pool_row,
    LATERAL (SELECT * FROM daybook.statements WHERE id = pool_row.id OFFSET 0) AS stored
    WHERE (stored.business_date, stored.pool_seq) = (_day, pool_row.seq)
      AND daybook.half_of(stored.account) = _half
      AND NOT EXISTS (
          SELECT FROM daybook.links
          WHERE (account, currency, business_date, opening, id)
              = (stored.account, stored.currency, _day, stored.opening, stored.id)
          OFFSET 0
      )
$$;

CREATE FUNCTION daybook.begin_erasure(_account text, _ids text[], _who text, _why text) RETURNS integer
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.require_audit(_who, _why);

    SELECT daybook.refuse_erasure()
    WHERE EXISTS (SELECT FROM daybook.erasure_obstacles(_account, _ids));

    -- Erasures that begin at once take turns, so that each gets its own number.
    SELECT daybook.lock_erasure(_shared => false);

    SELECT daybook.end_rollback();

    INSERT INTO daybook.erasures (number, account, id, ids, erased_by, erased_why)
    SELECT coalesce(max(number), 0) + 1,
           _account,
           CASE WHEN _account IS NULL THEN _ids[1] END,
           cardinality(_ids),
           daybook.signature(_who),
           _why
    FROM daybook.erasures
    RETURNING number;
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
    discarded bigint DEFAULT 0 NOT NULL,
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

    -- A change of the cutoff has now either committed, or will see this pass and keep the day's start and end. Without
    -- the lock, the source could be asked for bounds that the days on either side no longer share.
    PERFORM FROM daybook.settings FOR SHARE;

    IF NOT daybook.must_list(_day, _requested_at, _asked, _relist) THEN
        RETURN NULL;
    END IF;

    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN
        RAISE 'the source was enabled while % was running; the run normally starts over by itself, '
            'and if it fails instead, run "starter run %"', _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    -- A retry finds the row of the earlier attempt, which may have run in another region.
    INSERT INTO daybook.listings (business_date, generation, requested_at, region)
    VALUES (_day, _pass.generation, _requested_at, _region)
    ON CONFLICT (business_date, generation) DO UPDATE
    SET region = excluded.region;

    RETURN _pass;
END $$;

CREATE FUNCTION daybook.blank_errors(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.passes
    SET cause = split_part(cause, E'\n', 1)
    WHERE business_date = _day AND strpos(cause, E'\n') > 0;

    UPDATE daybook.batches
    SET last_error = daybook.erased_text()
    WHERE business_date = _day AND last_error <> daybook.erased_text();

    UPDATE daybook.listings
    SET last_error = daybook.erased_text()
    WHERE business_date = _day AND last_error <> daybook.erased_text();
$$;

CREATE FUNCTION daybook.blank_exceptions(_seqs bigint[]) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.exceptions
    SET offered = daybook.copy_without_details(offered),
        stored = daybook.copy_without_details(stored),
        previous = daybook.copy_without_details(previous),
        retryable = false,
        reason = CASE
            WHEN kind <> 'invalid' THEN reason
            WHEN lost THEN 'its statement went missing, and cannot be restored: ' || daybook.erased_text()
            ELSE daybook.erased_text()
        END
    WHERE seq = ANY (_seqs)
$$;

CREATE FUNCTION daybook.blank_findings(b daybook.restatement_batches) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.erased_ids) THEN
        RETURN;
    END IF;

    UPDATE daybook.proposals
    SET was.details = NULL,
        offer.details = NULL,
        offer.reason = CASE
            WHEN (offer).reason <> daybook.erased_at_source_text() THEN daybook.erased_text()
            ELSE (offer).reason
        END
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND (num_nonnulls((was).details, (offer).details) > 0 OR (offer).reason <> daybook.erased_text())
      AND (SELECT true FROM daybook.erased_ids WHERE id = (offer).id);

    -- The version that an erasure makes is no reason to leave out a difference from the source, unless the details were
    -- all that differed.
    UPDATE daybook.proposals AS previewed
    SET (version, was.row_digest) = (
        SELECT version, (statement ->> 'row_digest')::bytea
        FROM daybook.versions
        WHERE (id, version) = ((offer).id, previewed.version + 1)
    )
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND (kind = 'gone' OR (kind = 'changed' AND b.listed_at IS NOT NULL))
      AND (
          SELECT previewed.kind = 'gone'
              OR NOT daybook.agrees(jsonb_populate_record(NULL::daybook.statements, statement), b.business_date, offer)
          FROM daybook.versions
          WHERE (id, version) = ((offer).id, previewed.version + 1) AND is_erasure
      );

    UPDATE daybook.source_rows AS given
    SET details = NULL,
        invalid = daybook.erased_text()
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs)
      AND invalid IS DISTINCT FROM daybook.erased_text()
      AND (SELECT true FROM daybook.erased_ids WHERE id = given.id);
END $$;

CREATE FUNCTION daybook.blank_rows(_day date, _seqs int8multirange) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.erased_rows (business_date, seq, row_hash)
    SELECT _day, seq, row_hash
    FROM daybook.hashed_rows(_day, _seqs)
    ON CONFLICT DO NOTHING;

    SELECT set_config('daybook.pruning', 'pool', true); -- lets the UPDATE past the append-only trigger

    UPDATE daybook.pool
    SET details = NULL,
        invalid = daybook.erased_text()
    WHERE business_date = _day AND seq = ANY (daybook.list_seqs(_seqs));

    SELECT set_config('daybook.pruning', '', true);

    SELECT daybook.blank_exceptions(daybook.list_seqs(_seqs));
$$;

CREATE FUNCTION daybook.bulk_bytes() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 16 * 1024 * 1024
$$;

CREATE FUNCTION daybook.bytes_of(_value jsonb) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(octet_length(_value::text), 0)
$$;

CREATE FUNCTION daybook.caller() RETURNS name
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;

CREATE FUNCTION daybook.caller_manages_consumers() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT has_function_privilege(daybook.caller(), 'daybook.unsubscribe(text)', 'EXECUTE')
$$;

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

ALTER TABLE ONLY daybook.links REPLICA IDENTITY FULL;

CREATE FUNCTION daybook.carried_into(_account text, _currency text, _day date) RETURNS SETOF daybook.links
    LANGUAGE sql STABLE
    AS $$
    SELECT carried.*
    FROM (SELECT (SELECT * FROM daybook.account_day_before(_account, _currency, _day)) OFFSET 0) AS previous (kept_day),
    LATERAL (
        SELECT *
        FROM daybook.links
        WHERE (business_date, account, currency) = (kept_day, _account, _currency) AND is_last
        UNION ALL
        SELECT *
        FROM daybook.expired_balances(_account, _currency)
        WHERE kept_day IS NULL AND EXISTS (SELECT FROM daybook.last_closings)
        OFFSET 0
    ) AS carried
$$;

CREATE FUNCTION daybook.change_counters(_day date) RETURNS TABLE(recorded bigint, amendments bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(sum(recorded), 0),
           coalesce(sum(restored), 0)
           + coalesce((SELECT amendments FROM daybook.day_totals WHERE business_date = _day), 0)
    FROM daybook.receipts
    WHERE business_date = _day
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

CREATE FUNCTION daybook.change_owner(_consumer text, _owner text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT daybook.caller_manages_consumers() THEN
        RAISE 'consumer % already exists, and % is not its owner; an operator can change that, with '
            '"starter consumers add % --owner ROLE"', to_json(_consumer), to_json(_owner), _consumer
            USING ERRCODE = 'YB003';
    END IF;

    UPDATE daybook.subscriptions
    SET owner = _owner
    WHERE name = _consumer;

    PERFORM daybook.note_act('set consumer owner', NULL, format('%s to %s', _consumer, _owner));
END $$;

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
        RETURN QUERY
        SELECT *
        FROM daybook.first_versions(e.business_date, (
            SELECT daybook.slice_seqs(recorded_seqs, _skip, _take)
            FROM daybook.receipts
            WHERE (business_date, generation, batch) = (e.business_date, e.generation, e.batch)
        ));

    WHEN 'versions' THEN
        RETURN QUERY
        SELECT v.kind, v.version, v.id, v.business_date,
               s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
               -- The version before, without the columns that are Daybook's own.
               (SELECT previous.statement - '{recorded_at, pool_seq, input_digest, row_digest}'::text[]
                FROM daybook.versions AS previous
                WHERE (previous.id, previous.version) = (v.id, v.version - 1))
        FROM daybook.versions AS v, jsonb_populate_record(NULL::daybook.statements, v.statement) AS s
        WHERE v.position = e.position AND v.ordinal > _skip AND v.ordinal <= _skip + _take
        ORDER BY v.ordinal;

    WHEN 'settled' THEN
        RETURN NEXT jsonb_populate_record(
            NULL::daybook.change,
            jsonb_build_object('kind', e.kind, 'business_date', e.business_date)
        );
    END CASE;
END $$;

CREATE FUNCTION daybook.changes_to_apply(b daybook.restatement_batches) RETURNS TABLE(kind text, is_new_id boolean, offer daybook.offer, stored daybook.statements, as_previewed boolean)
    LANGUAGE sql STABLE
    AS $$
    SELECT kind, previewed.version = 0, offer, stored.whole_row,
           previewed.version
               = coalesce((SELECT version FROM daybook.last_version((offer).id)), (stored.id IS NOT NULL)::integer)
           AND (stored.pool_seq, stored.actual_digest) IS NOT DISTINCT FROM ((was).seq, (was).row_digest)
           AND coalesce(stored.row_digest = stored.actual_digest, true)
           AND (stored.id IS NOT NULL OR NOT EXISTS (SELECT FROM daybook.losses WHERE id = (offer).id))
           AND (b.listed_at IS NULL OR NOT EXISTS (
               SELECT FROM daybook.exceptions
               WHERE id = (offer).id
                 AND kind = 'conflict' AND resolution IN ('kept', 'dismissed') AND closed_at > b.listed_at
               OFFSET 0 -- keeps this an index look-up for each row
           ))
    FROM daybook.proposals AS previewed
    LEFT JOIN LATERAL (
        SELECT id, pool_seq, row_digest, daybook.row_digest(s) AS actual_digest, s AS whole_row
        FROM daybook.statements AS s
        WHERE s.id = (offer).id
        OFFSET 0 -- keeps this an index look-up for each row
    ) AS stored ON true
    WHERE (restatement, batch) = (b.restatement, b.batch)
      AND kind IN ('added', 'changed', 'gone')
      AND (offer).reason IS NULL -- a row that was rejected changes nothing
$$;

CREATE FUNCTION daybook.check_continuity(_day date, _half boolean, _whole boolean) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1min'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _current      daybook.linked_days;
    _new_seqs     int8multirange;
    _account_days daybook.account_day[];
BEGIN
    PERFORM daybook.lock_continuity(_half);
    PERFORM daybook.fill_account_dates(_half);

    IF daybook.is_expired(_day) THEN
        RETURN;
    END IF;

    -- The day's state is read before its statements. So if anything commits during the check, the day still counts as
    -- unchecked afterwards.
    SELECT _day, _half, recorded,
           (SELECT coalesce(range_agg(recorded_seqs), '{}') FROM daybook.receipts WHERE business_date = _day),
           amendments, true
    INTO _current
    FROM daybook.change_counters(_day);

    -- Find the rows that were recorded since the last check. _new_seqs stays NULL, which means the whole half, if the
    -- day has never been checked or has been amended since, or if some of those rows are no longer in the pool.
    SELECT new_seqs
    INTO _new_seqs
    FROM daybook.linked_days AS last_check,
         LATERAL (SELECT _current.recorded_seqs - last_check.recorded_seqs) AS since (new_seqs)
    WHERE (last_check.business_date, last_check.half) = (_day, _half)
      AND last_check.amendments = _current.amendments
      AND NOT _whole
      AND (SELECT count(*) FROM daybook.pool_rows(_day, new_seqs)) = daybook.count_seqs(new_seqs);

    -- This comes before the rule, which searches only the days that are listed here.
    DELETE FROM daybook.linked_days WHERE (business_date, half) = (_day, _half);
    INSERT INTO daybook.linked_days SELECT (_current).*;

    -- Update the stored balances, and apply the full rule to the accounts that need it, about 5,000 at a time.
    --
    -- Nearly every account "simply follows", and does not need the rule: its only change is one new statement, which is
    -- either its first or opens at the closing of its latest stored balance, from an earlier day.
    FOR _account_days IN
        WITH by_account AS (
            SELECT *,
                   row_number() OVER same_account = 1 AS is_first_change,
                   count(*) OVER same_account = 1 AS is_only_change
            FROM daybook.balance_changes(_day, _half, _new_seqs)
            WINDOW same_account AS (PARTITION BY account COLLATE "C", currency COLLATE "C")
        ),
        changes AS MATERIALIZED (
            SELECT change.*,
                   known.ctid AS dates_place,
                   place IS NULL AND is_only_change AND (
                       (known.ctid IS NULL AND (
                           NOT EXISTS (SELECT FROM daybook.last_closings) -- skips every look-up until a day has expired
                           OR NOT EXISTS (SELECT FROM daybook.expired_balances(change.account, change.currency))
                       ))
                       OR (known.last_date < _day AND (
                           SELECT true
                           FROM daybook.links AS latest
                           WHERE (latest.business_date, latest.account, latest.currency, latest.closing)
                               = (known.last_date, change.account, change.currency, change.opening)
                             AND latest.is_last
                           LIMIT 1
                       ) IS TRUE)
                   ) AS simply_follows
            FROM by_account AS change
            LEFT JOIN LATERAL (
                SELECT ctid, last_date
                FROM daybook.account_dates
                WHERE (account, currency) = (change.account, change.currency)
                OFFSET 0 -- keeps this an index look-up for each row
            ) AS known ON true
        ),
        delete_outdated AS (
            DELETE FROM daybook.links
            WHERE ctid = ANY (ARRAY(SELECT place FROM changes WHERE place IS NOT NULL))
        ),
        insert_new AS (
            INSERT INTO daybook.links (account, currency, business_date, opening, closing, id)
            SELECT account, currency, _day, opening, closing, id
            FROM changes
            WHERE place IS NULL
        ),
        add_accounts AS (
            INSERT INTO daybook.account_dates (account, currency, first_date, previous_date, last_date)
            SELECT account, currency, _day, _day, _day
            FROM changes
            WHERE dates_place IS NULL AND is_first_change
        ),
        widen_dates AS (
            UPDATE daybook.account_dates
            SET first_date = least(first_date, _day),
                previous_date = CASE WHEN _day > last_date THEN last_date ELSE greatest(previous_date, _day) END,
                last_date = greatest(last_date, _day)
            WHERE ctid = ANY (ARRAY(SELECT dates_place FROM changes WHERE dates_place IS NOT NULL))
              AND _day <> last_date
              AND _day NOT BETWEEN first_date AND previous_date
        ),
        other_accounts AS (
            SELECT account, currency FROM changes WHERE NOT simply_follows
            UNION
            -- A check afresh also decides again which statement is the break, in case an earlier release chose it.
            SELECT account, currency
            FROM daybook.breaks
            WHERE _whole AND business_date = _day AND daybook.half_of(account) = _half
        ),
        numbered AS (
            SELECT account, currency, row_number() OVER () / 5000 AS chunk
            FROM other_accounts
        )
        SELECT array_agg(ROW(account, currency, _day)::daybook.account_day)
        FROM numbered
        GROUP BY chunk
    LOOP
        PERFORM daybook.update_breaks_onward(_account_days);
    END LOOP;
END $$;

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
    discarded_at timestamp with time zone,
    is_reconciliation boolean DEFAULT false NOT NULL,
    account text,
    listing_error text,
    reconciled_at timestamp with time zone,
    housekeeping_run text,
    new_differences bigint,
    is_outdated boolean DEFAULT false NOT NULL
);

CREATE FUNCTION daybook.choose_among_repeats(r daybook.restatements) RETURNS void
    LANGUAGE sql
    SET enable_nestloop TO 'off'
    AS $$
    WITH findings AS (
        SELECT found.ctid AS place, kind, batch, business_date, was_date,
               (offer).id, (offer).seq,
               (offer).input_digest = (was).input_digest AS has_same_input,
               daybook.with_details((offer).row_digest, (offer).details) AS digest
        FROM daybook.proposals AS found
        JOIN daybook.restatement_batches USING (restatement, batch)
        WHERE restatement = r.number
    ),
    ranked AS (
        SELECT *,
               row_number() OVER by_rank AS rank,
               first_value(digest) OVER by_rank AS winning_digest,
               count(*) OVER same_id AS findings,
               bool_or(business_date = was_date) OVER same_id AS has_finding_in_own_day
        FROM findings
        WINDOW same_id AS (PARTITION BY id),
               by_rank AS (same_id ORDER BY
                   kind IN ('gone', 'rejected'),
                   kind <> 'unchanged',
                   kind IN ('added', 'changed'),
                   has_same_input IS NOT TRUE,
                   business_date IS DISTINCT FROM was_date,
                   batch,
                   seq
               )
    ),
    unlisted AS (
        SELECT business_date, unnest(id_hashes) AS id_hash
        FROM daybook.unlisted_ids
        WHERE restatement = r.number AND business_date IN (SELECT was_date FROM ranked WHERE was_date <> business_date)
    ),
    -- The statements that would move out of a day on which the source still gives their ID.
    still_in_own_day AS (
        SELECT id
        FROM ranked
        WHERE kind = 'changed'
          AND NOT has_finding_in_own_day
          AND was_date BETWEEN r.first_date AND r.last_date
          AND NOT EXISTS (
              SELECT
              FROM unlisted
              WHERE (unlisted.business_date, id_hash) = (was_date, hashtextextended(id, 0))
          )
    ),
    judged AS MATERIALIZED (
        SELECT place, CASE
            WHEN kind = 'gone' THEN CASE WHEN findings > 1 THEN 'drop' END
            WHEN kind = 'rejected' THEN NULL
            WHEN rank > 1 THEN CASE WHEN digest = winning_digest THEN 'drop' ELSE 'reject' END
            WHEN id IN (TABLE still_in_own_day) THEN 'reject'
        END AS verdict
        FROM ranked
    ),
    drop_findings AS (
        DELETE FROM daybook.proposals
        WHERE ctid = ANY (ARRAY(SELECT place FROM judged WHERE verdict = 'drop'))
    )
    UPDATE daybook.proposals
    SET kind = 'rejected', gap = NULL, offer.reason = 'the source also gives a different statement with this ID'
    WHERE ctid = ANY (ARRAY(SELECT place FROM judged WHERE verdict = 'reject'))
$$;

CREATE TABLE daybook.closings (
    number integer NOT NULL,
    closed_through date,
    seal text,
    made_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    made_by text NOT NULL,
    login text DEFAULT SESSION_USER NOT NULL,
    made_why text NOT NULL
);

CREATE FUNCTION daybook.close_days(_through date, _last_closing integer, _dates date[], _revisions bigint[], _sealed_days jsonb, _seal text, _who text, _why text) RETURNS daybook.closings
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '2s'
    AS $$
DECLARE
    _closing daybook.closings;
BEGIN
    PERFORM daybook.require_audit(_who, _why);
    IF (_through <= daybook.last_ended(now())) IS NOT TRUE THEN
        RAISE '% has not ended, so it cannot be closed; give an earlier date', _through USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_closing(_shared => false);

    IF _last_closing IS DISTINCT FROM daybook.last_closing()
       OR _through < daybook.closed_through()
       OR EXISTS (
           SELECT
           FROM daybook.days_to_close(daybook.closed_through(), _through) AS present
           FULL JOIN unnest(_dates, _revisions) AS hashed (business_date, revision) USING (business_date, revision)
           WHERE is_ready IS NOT TRUE OR hashed.revision IS NULL
       )
    THEN
        RAISE 'the days have changed since they were hashed; start over' USING ERRCODE = 'serialization_failure';
    END IF;

    INSERT INTO daybook.closings (number, closed_through, seal, made_by, made_why)
    VALUES (_last_closing + 1, _through, _seal, _who, _why)
    RETURNING * INTO _closing;

    INSERT INTO daybook.sealed_days (business_date, closing, totals, statements_hash, versions_hash)
    SELECT business_date, _closing.number, totals, statements_hash, versions_hash
    FROM jsonb_populate_recordset(NULL::daybook.sealed_days, _sealed_days);

    RETURN _closing;
END $$;

CREATE FUNCTION daybook.close_exceptions(_day date, _seqs bigint[], _resolution text, _only_differs text[], _by text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _closed       bigint;
    _replacements daybook.statements[];
    _removals     daybook.statements[];
BEGIN
    WITH closable AS (
        SELECT candidate.seq, comparison.stored
        FROM daybook.exceptions AS candidate, daybook.weigh(candidate, _resolution) AS comparison
        WHERE candidate.seq = ANY (_seqs)
          AND obstacle IS NULL
          AND (_only_differs IS NULL OR differs <@ _only_differs)
        OFFSET 0 -- keeps the planner from merging this step into the UPDATE
    ),
    closed AS (
        UPDATE daybook.exceptions AS e
        SET resolution = _resolution,
            closed_at = clock_timestamp(),
            closed_by = _by,
            closed_why = _why,
            previous = to_jsonb(closable.stored)
        FROM closable
        WHERE e.seq = closable.seq
        RETURNING e.seq, e.id, e.lost,
            CASE
                WHEN _resolution = 'replaced' THEN daybook.replacement(e)
                WHEN e.lost AND e.previous IS NULL AND NOT daybook.is_void(e.id)
                    THEN daybook.removal_of(e.id, e.business_date, e.seq)
            END AS new_version
    ),
    -- A missing statement reserves its ID until an operator has decided.
    release_ids AS (
        DELETE FROM daybook.losses
        USING closed
        WHERE (losses.id, losses.seq) = (closed.id, closed.seq)
    ),
    end_damage AS (
        DELETE FROM daybook.damage
        USING closed
        WHERE closed.lost AND (damage.business_date, damage.id) = (_day, closed.id)
    )
    SELECT count(*),
           array_agg(new_version) FILTER (WHERE (new_version).account IS NOT NULL),
           array_agg(new_version) FILTER (WHERE (new_version).id IS NOT NULL AND (new_version).account IS NULL)
    INTO _closed, _replacements, _removals
    FROM closed;

    -- One call has one resolution, so there are never both replacements and removals.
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
        _seqs := ARRAY(
            SELECT seq
            FROM daybook.exceptions
            WHERE business_date = _day AND resolution IS NULL
        );
    ELSE
        _seqs := ARRAY(
            WITH handled_ids AS (
                SELECT DISTINCT id
                FROM daybook.pool_rows(_day, daybook.handled_after(_day, _generation))
            )
            SELECT e.seq
            FROM handled_ids AS p,
                 LATERAL (SELECT * FROM daybook.exceptions WHERE id = p.id OFFSET 0) AS e
            WHERE business_date = _day AND resolution IS NULL
        );
    END IF;

    -- Close those whose ID has a statement of this day again: a lost statement is back, or an invalid row has been
    -- corrected. "stored IS NULL" means that the valid statement came after the invalid row had been checked.
    UPDATE daybook.exceptions AS e
    SET resolution = CASE WHEN lost THEN 'retried' ELSE 'corrected' END,
        closed_at = now(),
        closed_by = 'daybook',
        closed_why = CASE WHEN lost THEN 'its statement is back' ELSE 'a corrected statement was recorded' END
    WHERE seq = ANY (_seqs)
      AND (lost OR (kind = 'invalid' AND stored IS NULL))
      AND (SELECT s.business_date = _day AND s.pool_seq IS NOT NULL
           FROM daybook.statements AS s
           WHERE s.id = e.id);

    -- There can be new repeats only if there are new exceptions.
    PERFORM daybook.close_repeats(_day, _seqs)
    WHERE EXISTS (SELECT FROM daybook.exceptions_since(_day, _generation));

    -- A missing statement keeps its claim to its ID only while it has an open exception.
    DELETE FROM daybook.losses AS l
    WHERE business_date = _day
      AND (SELECT resolution IS NULL
           FROM daybook.exceptions AS e
           WHERE (e.business_date, e.seq) = (_day, l.seq)) IS NOT TRUE;
END $$;

CREATE FUNCTION daybook.close_reconciled(_stored daybook.statements[]) RETURNS void
    LANGUAGE sql
    AS $$
    WITH open_exceptions AS MATERIALIZED (
        SELECT e.seq, s.pool_seq
        FROM unnest(_stored) AS s,
             LATERAL (SELECT * FROM daybook.exceptions WHERE id = s.id OFFSET 0) AS e -- an index look-up for each row
        WHERE resolution IS NULL
          AND NOT lost
          AND CASE
              WHEN kind = 'invalid' THEN stored IS NULL AND e.business_date = s.business_date
              ELSE (offered ->> 'row_digest')::bytea = s.row_digest
          END
    )
    UPDATE daybook.exceptions AS e
    SET resolution = CASE WHEN kind = 'invalid' THEN 'corrected' ELSE 'repeated' END,
        closed_at = now(),
        closed_by = 'daybook',
        closed_why = format('a reconciliation stored its statement, from row %s', pool_seq)
    FROM open_exceptions
    WHERE e.seq = open_exceptions.seq AND resolution IS NULL
$$;

CREATE FUNCTION daybook.close_repeats(_day date, _seqs bigint[]) RETURNS void
    LANGUAGE sql
    SET work_mem TO '64MB'
    AS $$
    -- Only exceptions that share an ID can be repeats, so only those are read in full.
    WITH sharing_an_id (shared_seq) AS (
        SELECT unnest(array_agg(seq))
        FROM daybook.exceptions
        WHERE seq = ANY (_seqs) AND resolution IS NULL AND NOT lost
        GROUP BY id
        HAVING count(*) > 1
    ),
    candidates AS (
        SELECT candidate.*
        FROM sharing_an_id,
             LATERAL (
                 SELECT seq,
                        id,
                        kind,
                        reason,
                        offered -> 'input_digest' AS input,
                        offered -> 'row_digest' AS output,
                        -- An invalid row has no digests, so its pool row is digested here.
                        (SELECT sha256(convert_to(
                             ROW(account, currency, region, trim_scale(opening), trim_scale(credits),
                                 trim_scale(debits), trim_scale(closing), details)::text,
                             'UTF8'
                         ))
                         FROM daybook.pool AS p
                         WHERE (p.business_date, p.seq) = (_day, e.seq) AND offered IS NULL) AS invalid_input
                 FROM daybook.exceptions AS e
                 WHERE seq = shared_seq
                 OFFSET 0
             ) AS candidate
    ),
    -- One row for each set of identical exceptions.
    identical (seqs) AS MATERIALIZED (
        SELECT array_agg(seq ORDER BY seq)
        FROM candidates
        GROUP BY id, kind, reason, input, invalid_input, output
        HAVING count(*) > 1
    ),
    update_the_first AS (
        UPDATE daybook.exceptions
        SET last_repeat = greatest(last_repeat, seqs[cardinality(seqs)])
        FROM identical
        WHERE seq = seqs[1]
    ),
    repeats (first_seq, repeat_seq) AS (
        SELECT seqs[1], unnest(seqs[2:])
        FROM identical
    )
    UPDATE daybook.exceptions
    SET resolution = 'repeated',
        closed_at = now(),
        closed_by = 'daybook',
        closed_why = format('it is the same as row %s', first_seq)
    FROM repeats
    WHERE seq = repeat_seq
$$;

CREATE FUNCTION daybook.close_retried(_day date, _seqs int8multirange, _generation integer) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.exceptions
    SET resolution = 'retried',
        closed_at = now(),
        closed_by = 'daybook',
        closed_why = format('it passed on retry, in pass %s', _generation)
    WHERE business_date = _day
      AND resolution IS NULL
      AND seq = ANY (daybook.list_seqs(_seqs))
$$;

CREATE FUNCTION daybook.closed_message(_day date) RETURNS text
    LANGUAGE sql STABLE
    AS $_$
    SELECT CASE
        WHEN daybook.is_expired(_day) THEN daybook.expired_message(_day)
        ELSE format(
            '%s is closed, so no statement can be added to it, changed in it or taken out of it; to allow that, '
            'have a controller run "starter reopen %1$s --reason TEXT"',
            to_char(_day, 'YYYY-MM-DD')
        )
    END
$_$;

CREATE FUNCTION daybook.closed_through() RETURNS date
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT closed_through
    FROM daybook.closings
    ORDER BY number DESC
    LIMIT 1
$$;

CREATE FUNCTION daybook.compare_listing(_day date, _seqs int8multirange) RETURNS TABLE(unchanged bigint[], withdrawn int8multirange)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    AS $$
    WITH earlier_rows AS MATERIALIZED (
        SELECT *
        FROM daybook.listed_rows(_day)
    ),
    new_rows AS MATERIALIZED (
        SELECT *
        FROM daybook.hashed_rows(_day, _seqs)
    ),
    -- A listing can give several rows for one ID. Their order does not matter, so their hashes are added up.
    given_before AS (
        SELECT DISTINCT ON (id_hash) id_hash, sum(row_hash) AS content, bool_or(seq IS NULL) AS pruned
        FROM earlier_rows
        GROUP BY id_hash, listing
        ORDER BY id_hash, listing DESC
    ),
    given_now AS (
        SELECT id_hash, sum(row_hash) AS content, min(id) AS id, array_agg(seq) AS seqs
        FROM new_rows
        GROUP BY id_hash
    ),
    unchanged_rows AS (
        SELECT unnest(seqs) AS seq
        FROM given_now
        JOIN given_before USING (id_hash, content)
        -- A missing statement is restored from its pool row. If that has been pruned, the new row must take its place.
        WHERE NOT pruned
           OR (SELECT true FROM daybook.statements AS s WHERE s.id = given_now.id)
           OR daybook.is_void(given_now.id)
    ),
    withdrawn_rows AS (
        SELECT seq
        FROM earlier_rows
        WHERE seq IS NOT NULL AND NOT EXISTS (SELECT FROM new_rows WHERE new_rows.row_hash = earlier_rows.row_hash)
    )
    SELECT ARRAY(SELECT seq FROM unchanged_rows),
           (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM withdrawn_rows)
$$;

CREATE FUNCTION daybook.compare_pool_rows(b daybook.restatement_batches, _offers daybook.offer[], OUT unchanged integer, OUT changed integer, OUT rejected integer) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Each processed row (o) beside its stored statement (s). Most rows do not differ, so the wide columns are filled
    -- in only for those that do.
    WITH compared AS MATERIALIZED (
        SELECT o.reason IS NOT NULL AS is_rejected,
               differs,
               CASE WHEN differs THEN o END AS offer,
               CASE WHEN differs THEN daybook.gap_between(s.whole_row, o) END AS gap,
               CASE WHEN differs THEN daybook.as_offer(s.whole_row) END AS was
        FROM unnest(_offers) AS o,
        LATERAL (
            SELECT stored AS whole_row, NOT daybook.agrees(stored, b.business_date, o) AS differs
            FROM daybook.statements AS stored
            WHERE id = o.id AND (business_date, pool_seq) IS NOT DISTINCT FROM (b.business_date, o.seq)
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS s
    ),
    -- The statement's version is kept too, so that daybook.apply_batch can tell whether it has changed since.
    store_changes AS (
        INSERT INTO daybook.proposals (restatement, batch, version, gap, was, offer)
        SELECT b.restatement, b.batch, coalesce((SELECT version FROM daybook.last_version((was).id)), 1),
               gap, was, offer
        FROM compared
        WHERE differs
    )
    SELECT count(*) FILTER (WHERE NOT differs),
           count(*) FILTER (WHERE differs AND NOT is_rejected),
           count(*) FILTER (WHERE is_rejected)
    INTO unchanged, changed, rejected
    FROM compared;
END $$;

CREATE FUNCTION daybook.compare_source_rows(b daybook.restatement_batches, _account text, _offers daybook.offer[]) RETURNS integer
    LANGUAGE plpgsql
    AS $$
DECLARE
    _repeats   int8multirange := b.repeats + '{}'; -- the addition reads a long value once
    _unchanged integer;
    _others    daybook.offer[];
BEGIN
    -- Most rows are unchanged, so this step does as little as it can for each.
    SELECT count(*) FILTER (WHERE only_counted AND (_account IS NULL OR compared.account = _account)),
           array_agg(o) FILTER (WHERE only_counted IS NOT TRUE)
    INTO _unchanged, _others
    FROM unnest(_offers) AS o
    LEFT JOIN LATERAL (
        SELECT s.account, daybook.agrees(s, b.business_date, o) AND NOT o.seq <@ _repeats AS only_counted
        FROM daybook.statements AS s
        WHERE s.id = o.id
        OFFSET 0 -- keeps this an index look-up for each row
    ) AS compared ON true;

    IF _others IS NOT NULL THEN
        PERFORM daybook.keep_differences(b, _account, _others);
    END IF;

    DELETE FROM daybook.source_rows
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs)
      AND seq NOT IN (
          SELECT (offer).seq
          FROM daybook.proposals
          WHERE (restatement, batch) = (b.restatement, b.batch) AND kind IN ('added', 'changed')
      );

    RETURN _unchanged;
END $$;

CREATE FUNCTION daybook.condition_of(_id text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN stored.id IS NULL AND latest.kind = 'removed' THEN 'removed'
        WHEN stored.id IS NULL AND (latest.id IS NOT NULL OR EXISTS (SELECT FROM daybook.losses WHERE id = _id))
            THEN 'missing'
        WHEN stored.id IS NULL THEN 'none'
        WHEN latest.voided IS NOT NULL THEN 'altered'
        WHEN stored.pool_seq IS NULL AND stored.row_digest IS NULL THEN 'foreign'
        WHEN stored.row_digest <> (latest.statement ->> 'row_digest')::bytea THEN 'altered'
        WHEN stored.row_digest = daybook.row_digest(stored) THEN 'intact'
        ELSE 'altered'
    END
    FROM (SELECT) AS one_row
    LEFT JOIN daybook.statements AS stored ON stored.id = _id
    LEFT JOIN daybook.last_version(_id) AS latest ON true
$$;

CREATE FUNCTION daybook.conditions_of(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, id text, recorded boolean, condition text)
    LANGUAGE sql STABLE
    AS $$
    SELECT pool_row.seq, pool_row.id, handled.recorded,
           CASE
               WHEN stored.id IS NULL THEN CASE WHEN daybook.is_void(pool_row.id) THEN 'intact' ELSE 'missing' END
               WHEN stored.row_digest IS NULL AND stored.pool_seq IS NULL AND NOT handled.recorded THEN 'foreign'
               WHEN stored.row_digest IS DISTINCT FROM daybook.row_digest(stored) THEN 'altered'
               WHEN stored.pool_seq = pool_row.seq OR (NOT handled.recorded AND stored.business_date = _day)
                   THEN 'intact'
               -- The statement comes from another pool row. That is in order if a decision put it there. A restatement
               -- does not explain it, since a restatement keeps the pool row.
               WHEN EXISTS (
                   SELECT FROM daybook.versions AS v
                   WHERE (v.id, v.pool_seq) = (pool_row.id, stored.pool_seq)
                     AND v.is_correction
                     AND v.previous_seq IS DISTINCT FROM v.pool_seq
               ) THEN 'intact'
               -- It is also in order if this row brought back an equal statement, and the kept copy of that, which
               -- names the row it first came from, has since been put back.
               WHEN (SELECT latest.pool_seq FROM daybook.last_version(pool_row.id) AS latest) = stored.pool_seq
                    AND substr(daybook.digest_but_details(stored), 1, 4) = (
                        SELECT fingerprint
                        FROM daybook.fingerprints(_day, int8multirange(int8range(pool_row.seq, pool_row.seq + 1)))
                    )
                   THEN 'intact'
               -- The statement was deleted, and another pool row has taken its ID.
               ELSE 'altered'
           END AS condition
    FROM (
        SELECT range_agg(duplicate_seqs) * _seqs, false
        FROM daybook.receipts
        WHERE business_date = _day AND NOT isempty(_seqs)
        UNION ALL
        SELECT range_agg(recorded_seqs) * _seqs, true
        FROM daybook.receipts
        WHERE business_date = _day AND NOT isempty(_seqs)
    ) AS handled (seqs, recorded)
    CROSS JOIN daybook.pool_rows(_day, handled.seqs) AS pool_row
    LEFT JOIN LATERAL (
        SELECT * FROM daybook.statements WHERE id = pool_row.id
        OFFSET 0 -- keeps this an index look-up for each row
    ) AS stored ON true
$$;

CREATE FUNCTION daybook.conflicts_already_overruled(_day date) RETURNS SETOF bigint
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _listed    int8multirange := daybook.listed_seqs(_day);
    _forgotten int8multirange; -- the listed rows that were pruned without their hashes
BEGIN
    SELECT _listed * pruned_seqs
           - (SELECT coalesce(range_agg(seqs), '{}') FROM daybook.pruned_listings WHERE business_date = _day)
    INTO _forgotten
    FROM daybook.day_totals
    WHERE business_date = _day;

    RETURN QUERY
    SELECT conflict.seq
    FROM daybook.open_conflicts(_day) AS conflict
    WHERE NOT isempty(_forgotten)
      AND conflict.last_sent <@ _listed
      AND EXISTS (
          SELECT
          FROM daybook.versions AS v
          WHERE v.id = conflict.id
            AND v.pool_seq <@ _forgotten
            AND v.statement -> 'input_digest' = conflict.offered -> 'input_digest'
      )
      -- If the source has given something else in between, it has really changed back.
      AND NOT EXISTS (
          SELECT
          FROM daybook.exceptions AS e
          WHERE (e.id, e.business_date) = (conflict.id, _day)
            AND e.seq <@ _listed
            AND e.offered -> 'input_digest' IS DISTINCT FROM conflict.offered -> 'input_digest'
      );
END $$;

CREATE FUNCTION daybook.conflicts_before_a_void(_day date) RETURNS TABLE(seq bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT conflict.seq
    FROM daybook.open_conflicts(_day) AS conflict, daybook.voided(conflict.id)
    WHERE EXISTS (SELECT FROM daybook.vacancies) -- skips every look-up while no ID is void
      AND (SELECT raised_at FROM daybook.exceptions WHERE seq = last_sent) < voided_at
$$;

CREATE FUNCTION daybook.conflicts_no_longer_listed(_day date) RETURNS SETOF bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT seq
    FROM daybook.open_conflicts(_day)
    WHERE last_sent <@ (
        SELECT withdrawn + '{}' -- the addition reads a long value once, where <@ would read it for each conflict
        FROM daybook.listings
        WHERE business_date = _day AND listed_at IS NOT NULL
        ORDER BY generation DESC
        LIMIT 1
    )
$$;

CREATE FUNCTION daybook.conflicts_taken_back(_day date) RETURNS TABLE(conflict bigint, duplicate bigint)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    SET enable_hashjoin TO 'on'
    SET jit TO 'off'
    AS $$
    WITH conflicts AS MATERIALIZED (
        SELECT seq, id, last_sent, last_sent <@ (SELECT daybook.listed_seqs(_day)) AS from_source
        FROM daybook.open_conflicts(_day)
    ),
    -- One row for each file or listing, and one for all the feeders' rows.
    deliveries (seqs, first_seq, from_source) AS (
        SELECT seqs, lower(seqs), listing IS NOT NULL
        FROM daybook.origins
        WHERE business_date = _day
        UNION ALL
        SELECT daybook.all_but(coalesce(range_agg(seqs), '{}')), NULL, false
        FROM daybook.origins
        WHERE business_date = _day
    ),
    -- This is NULL if there is no conflict, and no pool row is then read.
    later_duplicates (seqs) AS MATERIALIZED (
        SELECT range_agg(duplicate_seqs) * (
            SELECT int8multirange(int8range(min(last_sent), NULL)) FROM conflicts HAVING count(*) > 0
        )
        FROM daybook.receipts
        WHERE business_date = _day
    ),
    duplicates AS MATERIALIZED (
        SELECT seq, id, from_source, coalesce(first_seq, seq) AS first_seq
        FROM deliveries, later_duplicates, daybook.pool_rows(_day, deliveries.seqs * later_duplicates.seqs)
    )
    SELECT conflicts.seq, duplicates.seq
    FROM conflicts
    JOIN duplicates USING (id, from_source)
    WHERE duplicates.first_seq > conflicts.last_sent
$$;

CREATE FUNCTION daybook.consumers_before(_through date) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    SELECT name
    FROM daybook.subscriptions
    WHERE EXISTS (
        SELECT
        FROM daybook.unread(done) AS e
        WHERE e.business_date <= _through
           OR (e.kind = 'versions' AND (
               SELECT min(business_date + 0) FROM daybook.versions WHERE position = e.position
           ) <= _through)
    )
    ORDER BY name
$$;

CREATE FUNCTION daybook.continuity_stall() RETURNS TABLE(last_day date, last_error text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    WITH unchecked AS (
        SELECT max(unchecked_day) AS last_day,
               min(greatest(
                   (SELECT max(ended_at) FROM daybook.passes WHERE business_date = unchecked_day),
                   (SELECT max(happened_at) FROM daybook.events WHERE business_date = unchecked_day),
                   (SELECT max(repaired_at) FROM daybook.repairs WHERE business_date = unchecked_day)
               )) AS waiting_since
        FROM unnest(daybook.unchecked_days('infinity')) AS unchecked_day
    )
    SELECT coalesce(unchecked.last_day, daybook.last_ended(now())), failure.last_error
    FROM unchecked
    LEFT JOIN daybook.continuity_failure AS failure ON true
    WHERE (SELECT continuity FROM daybook.settings)
      AND (failure.last_error IS NOT NULL OR waiting_since < now() - interval '30 minutes')
$$;

CREATE FUNCTION daybook.convert_events() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    _event record;
BEGIN
    FOR _event IN
        WITH unpublished_receipts AS (
            SELECT business_date, generation, batch, recorded, written_at
            FROM daybook.receipts AS r
            WHERE recorded > 0
              AND NOT EXISTS (
                  SELECT
                  FROM daybook.events AS e
                  WHERE (e.business_date, e.generation, e.batch) = (r.business_date, r.generation, r.batch)
              )
        ),
        last_passes AS (
            SELECT DISTINCT ON (business_date) *
            FROM daybook.passes
            ORDER BY business_date, generation DESC
        )
        SELECT business_date, generation, batch, recorded, written_at AS happened_at
        FROM unpublished_receipts
        UNION ALL
        SELECT business_date, generation, NULL, NULL, ended_at
        FROM last_passes
        WHERE state = 'settled'
        ORDER BY happened_at
    LOOP
        IF _event.batch IS NULL THEN
            PERFORM daybook.publish_settled(_event.business_date, _event.generation, _event.happened_at);
        ELSE
            PERFORM daybook.publish(
                'receipt', _event.business_date, _event.generation, _event.batch, _event.recorded, _event.happened_at
            );
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION daybook.convert_versions() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    e         daybook.exceptions;
    _before   daybook.statements; -- the statement that the decision found, which its exception has kept
    _after    daybook.statements;
    _position bigint;
    _ids      text[];
BEGIN
    FOR e IN
        SELECT *
        FROM daybook.exceptions AS x
        WHERE (resolution = 'replaced' OR (lost AND resolution = 'dismissed' AND previous IS NULL))
          AND NOT EXISTS (
              SELECT
              FROM daybook.versions AS v
              WHERE (v.id, v.pool_seq) = (x.id, x.seq) AND made_by IS NOT NULL
          )
        ORDER BY closed_at
    LOOP
        -- What the first decision on an ID found is that ID's version 1.
        _before := jsonb_populate_record(NULL::daybook.statements, e.previous);

        INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
        VALUES (
            e.id,
            1,
            'recorded',
            coalesce(_before.business_date, e.business_date),
            CASE WHEN e.previous IS NULL THEN e.seq ELSE _before.pool_seq END,
            e.previous,
            _before.recorded_at
        )
        ON CONFLICT DO NOTHING;

        IF e.previous IS NOT NULL THEN
            PERFORM daybook.note_arrivals(ARRAY[_before]);
        END IF;

        -- The decision's own version and its event are dated back to when the decision was made.
        _after := CASE
            WHEN e.resolution = 'replaced' THEN daybook.replacement(e)
            ELSE daybook.removal_of(e.id, e.business_date, e.seq)
        END;
        _after.recorded_at := e.closed_at;
        _position := daybook.add_versions(ARRAY[_after], e.closed_by, e.closed_why);

        UPDATE daybook.versions
        SET made_at = e.closed_at,
            previous_seq = _before.pool_seq
        WHERE position = _position;

        UPDATE daybook.events
        SET happened_at = e.closed_at
        WHERE position = _position;

        _ids := _ids || e.id;
    END LOOP;

    -- These statements may have been deleted or stored again since their last decision. So mark every ID as deleted (in
    -- daybook.vacancies). fill_vacancies then unmarks each ID that has a statement, and notes which version that is.
    INSERT INTO daybook.vacancies
    SELECT unnest(_ids)
    ON CONFLICT DO NOTHING;

    PERFORM daybook.fill_vacancies(_ids);
END $$;

CREATE FUNCTION daybook.copy_to_pool(b daybook.restatement_batches, _statements daybook.statements[]) RETURNS daybook.statements[]
    LANGUAGE sql
    AS $$
    WITH numbered AS MATERIALIZED (
        SELECT s AS whole_row, s.pool_seq AS source_seq, nextval('daybook.pool_seq_seq') AS new_seq
        FROM unnest(_statements) AS s
    ),
    copy_rows AS (
        INSERT INTO daybook.pool (
            seq, id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        )
        OVERRIDING SYSTEM VALUE
        SELECT new_seq, id, business_date, account, currency, region, opening, credits, debits, closing, details,
               invalid -- which is set if the row has been blanked
        FROM numbered
        -- If someone has deleted the source's row, the INSERT fails on its missing ID.
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.source_rows
            WHERE (restatement, business_date, seq) = (b.restatement, b.business_date, source_seq)
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS given ON true
    )
    SELECT ARRAY(SELECT jsonb_populate_record(whole_row, jsonb_build_object('pool_seq', new_seq)) FROM numbered)
$$;

CREATE FUNCTION daybook.copy_without_details(_copy jsonb) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT _copy || jsonb_build_object(
        'details', NULL,
        'row_digest', CASE
            WHEN row_digest = daybook.row_digest(s) THEN daybook.digest_but_details(s)
            ELSE row_digest
        END
    )
    FROM jsonb_populate_record(NULL::daybook.statements, _copy) AS s
$$;

CREATE FUNCTION daybook.correct(_new daybook.statements[], _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _position bigint;
BEGIN
    _position := daybook.add_versions(_new, _who, _why);
    PERFORM daybook.overwrite(_new);

    -- Raise the revision of each day that a statement is in now, or was in before.
    PERFORM daybook.amend(ARRAY(
        SELECT DISTINCT unnest(ARRAY[business_date, previous_date])
        FROM daybook.versions
        WHERE position = _position
    ));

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
    voided text,
    erased_hash text,
    is_erasure boolean DEFAULT false NOT NULL,
    CONSTRAINT versions_kind_check CHECK ((kind = ANY (ARRAY['recorded'::text, 'replaced'::text, 'removed'::text])))
);

CREATE FUNCTION daybook.corrections(_day date) RETURNS SETOF daybook.versions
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

CREATE FUNCTION daybook.count_batches(_number integer) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(batch), 0)
    FROM daybook.restatement_batches
    WHERE restatement = _number
$$;

CREATE FUNCTION daybook.count_breaks(_day date) RETURNS bigint
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    SELECT (SELECT count(*) FROM daybook.open_breaks() WHERE business_date = _day)
    FROM daybook.settings
    WHERE continuity AND daybook.is_checked(_day)
$$;

CREATE FUNCTION daybook.count_damaged(_day date) RETURNS bigint
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    -- Most days have no damage, and looking at them need not wait for a lock that someone holds on daybook.statements.
    IF NOT EXISTS (SELECT FROM daybook.damage WHERE business_date = _day) THEN
        RETURN 0;
    END IF;

    RETURN (
        SELECT count(DISTINCT noted.id) + coalesce(max(noted.statements) FILTER (WHERE noted.id IS NULL), 0)
        FROM daybook.damage AS noted
        LEFT JOIN LATERAL (
            SELECT s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = noted.id
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS stored ON true
        WHERE noted.business_date = _day
          AND (noted.id IS NULL OR daybook.is_damaged(stored.whole_row, noted.pool_seq, noted.row_digest))
    );
END $$;

CREATE FUNCTION daybook.count_gauges() RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    AS $$
DECLARE
    _counts jsonb;
BEGIN
    WITH counts AS (
        SELECT coalesce(sum(open_exceptions), 0) AS open_exceptions,
               coalesce(sum(greatest(waiting, 0)), 0) AS waiting_rows,
               count(*) FILTER (
                   WHERE state = 'failed'
                      OR (state <> 'settled' AND business_date <= (SELECT daybook.last_ended(now())))
               ) AS unsettled_days,
               count(*) FILTER (
                   WHERE state = 'settled'
                     AND business_date <= (SELECT daybook.last_ended(now()))
                     AND (shortfall > 0 OR unusually_empty OR small IS NOT NULL OR empty_listing)
               ) AS short_days,
               coalesce(sum(daybook.count_damaged(business_date)), 0) AS damaged_statements,
               (SELECT extract(epoch FROM ended_at - started_at)
                FROM daybook.passes
                WHERE state = 'settled'
                ORDER BY ended_at DESC
                LIMIT 1) AS last_run_seconds,
               daybook.day_end(
                   (SELECT max(business_date) + 1 FROM daybook.passes WHERE state = 'settled')
               ) AS next_due_at,
               (SELECT coalesce(sum(breaks), 0) FROM daybook.days_with_breaks()) AS continuity_breaks,
               (SELECT count(*) FROM daybook.continuity_stall()) AS continuity_stalled,
               (SELECT jsonb_agg(jsonb_build_object(
                    'name', name,
                    'changes', lag,
                    'seconds', extract(epoch FROM now() - behind_since)
                ))
                FROM daybook.consumers) AS consumers
        FROM daybook.days, daybook.judge_size(business_date, recorded, waiting)
    )
    SELECT to_jsonb(counts)
    INTO _counts
    FROM counts;

    RETURN _counts || daybook.count_housekeeping_gauges();
END $$;

CREATE FUNCTION daybook.count_housekeeping_gauges() RETURNS jsonb
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT jsonb_build_object(
        'housekeeping_ended_at', ended_at,
        'housekeeping_failed', (failure IS NOT NULL)::integer,
        'failed_verifications', (SELECT count(*) FROM daybook.verifications WHERE failure IS NOT NULL),
        'source_differs', (SELECT count(*) FROM (SELECT FROM daybook.open_differences() LIMIT 1) AS first),
        'unfinished_erasures', (SELECT count(*) FROM daybook.erasures WHERE finished_at IS NULL),
        'expiry_overdue_days', (
            SELECT daybook.last_day_past(keep_statements)
                - (SELECT min(due) FROM daybook.days_past(keep_statements) AS due)
            FROM daybook.settings
            WHERE keep_statements <> ''
        ),
        'closed_until', daybook.day_end(daybook.closed_through())
    )
    FROM daybook.housekeeping
$$;

CREATE FUNCTION daybook.count_seqs(_seqs int8multirange) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(sum(upper(r) - lower(r)), 0)
    FROM (SELECT unnest(_seqs)) AS ranges (r) -- unnest in FROM would first store all its rows
$$;

CREATE FUNCTION daybook.cut(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer) RETURNS TABLE(home text, in_order boolean, seqs int8multirange)
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _pool     record;
    _unbroken boolean;
    _repeated int8multirange := '{}'; -- the rows whose ID another row has too
BEGIN
    SELECT count(*) AS row_count,
           count(*) - count(DISTINCT hashtextextended(id, 0)) AS repeats,
           min(seq) AS first_seq,
           max(seq) AS last_seq,
           max(size) AS largest_size
    INTO _pool
    FROM daybook.pool_rows(_day, _seqs);

    IF _pool.largest_size > _unit
       OR _pool.repeats > _pool.row_count / 32
       OR (_pool.repeats > 0 AND _pool.row_count <= _rows) -- one batch is enough
    THEN
        RETURN QUERY
        SELECT *
        FROM daybook.split_by_weight(_day, _seqs, _regions, _rows, _unit, _pool.repeats > 0);
        RETURN;
    END IF;

    IF _pool.repeats > 0 THEN
        SELECT range_agg(int8range(seq, seq + 1))
        INTO _repeated
        FROM daybook.pool_rows(_day, _seqs)
        -- IS TRUE keeps the planner from making this a join.
        WHERE (hashtextextended(id, 0) IN (SELECT daybook.repeated_ids(_day, _seqs))) IS TRUE;
    END IF;

    -- One unbroken range of rows for any region needs no further scan.
    _unbroken := _regions IS NULL AND _pool.row_count = _pool.last_seq - _pool.first_seq + 1;

    RETURN QUERY
    WITH counted (home, seqs) AS (
        SELECT '', int8multirange(int8range(start, least(start + _rows, _pool.last_seq + 1)))
        FROM generate_series(_pool.first_seq, _pool.last_seq, _rows) AS start
        WHERE _unbroken
        UNION ALL
        SELECT *
        FROM daybook.split_by_count(_day, _seqs, _regions, _rows)
        WHERE NOT _unbroken
    ),
    batches (home, in_order, seqs) AS MATERIALIZED (
        SELECT counted.home, false, counted.seqs - _repeated
        FROM counted
        UNION ALL
        SELECT *
        FROM daybook.split_by_weight(_day, _repeated, _regions, _rows, _unit, _repeats => true)
        WHERE NOT isempty(_repeated)
    )
    SELECT *
    FROM batches AS batch
    WHERE NOT isempty(batch.seqs)
    ORDER BY batch.in_order DESC, array_position(_regions, batch.home) NULLS FIRST, lower(batch.seqs);
END $$;

CREATE FUNCTION daybook.cut_restatement(_number integer, _token uuid) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _restatement    daybook.restatements;
    _batches_so_far integer;
    _day            date;
    _seqs           int8multirange;
BEGIN
    _restatement := daybook.lock_preview(_number, _token, _shared => false);

    _batches_so_far := daybook.count_batches(_number);
    _day := (
        SELECT min(business_date)
        FROM daybook.passes
        WHERE business_date > _restatement.cut_through AND business_date <= _restatement.last_date
    );

    UPDATE daybook.restatements SET cut_through = coalesce(_day, last_date) WHERE number = _number;
    IF _day IS NULL THEN
        RETURN _batches_so_far;
    END IF;

    SELECT coalesce(range_agg(int8range(pool_seq, pool_seq + 1)), '{}')
    INTO _seqs
    FROM daybook.statements
    WHERE business_date = _day AND pool_seq IS NOT NULL;

    INSERT INTO daybook.restatement_batches (restatement, batch, business_date, seqs)
    SELECT _number, _batches_so_far + new_batch.ordinality, _day, new_batch.seqs
    FROM daybook.settings,
         daybook.cut(_day, _seqs, NULL, batch_rows, batch_bytes / batch_rows) WITH ORDINALITY AS new_batch;

    -- The new batches hold only the rows that the pool still has.
    PERFORM daybook.require_rows(_day, _seqs, (
        SELECT range_agg(seqs)
        FROM daybook.restatement_batches
        WHERE restatement = _number AND batch > _batches_so_far
    ));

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
    -- This steps from each date to the next with one index lookup, where DISTINCT would read every pool row.
    WITH RECURSIVE pool_dates (d) AS (
        SELECT min(business_date) FROM daybook.pool
        UNION ALL
        SELECT (SELECT min(business_date) FROM daybook.pool WHERE business_date > d)
        FROM pool_dates
        WHERE d IS NOT NULL
    )
    SELECT d FROM pool_dates WHERE d IS NOT NULL
    UNION
    SELECT business_date FROM daybook.passes
    UNION
    SELECT business_date FROM daybook.expectations
    UNION
    SELECT since + generate_series(0, _through - since) FROM daybook.settings
$$;

CREATE FUNCTION daybook.day(_day date) RETURNS TABLE(state text, pool bigint, recorded bigint, duplicates bigint, exceptions bigint, waiting bigint, open_exceptions bigint, revision bigint, pruned bigint, expected bigint, shortfall bigint, unusually_empty boolean, settled_at timestamp with time zone)
    LANGUAGE sql STABLE SECURITY DEFINER ROWS 1
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
    WITH receipt_totals AS (
        SELECT coalesce(sum(recorded), 0) AS recorded,
               coalesce(sum(duplicates), 0) AS duplicates,
               coalesce(sum(exceptions - healed), 0) AS exceptions, -- healed counts those that passed on retry
               coalesce(sum(restored), 0) AS restored,
               coalesce(sum(revision_step), 0) AS revision_steps,
               coalesce(sum(exceptions) FILTER (WHERE daybook.is_set_aside(receipt)), 0) AS set_aside
        FROM daybook.receipts AS receipt
        WHERE business_date = _day
    ),
    -- The changes by hand that no plan has seen yet.
    by_hand AS (
        SELECT coalesce(sum(revision_step), 0) AS steps_by_hand,
               coalesce(bool_or(unsettles), false) AS needs_restoring
        FROM daybook.deletions
        WHERE business_date = _day
    ),
    -- MATERIALIZED, so that the pool is counted once however often the result below uses the count.
    counts AS MATERIALIZED (
        SELECT r.*,
               coalesce(t.pruned, 0) AS pruned,
               coalesce(t.amendments + t.cleanup_steps, 0) AS amendments,
               daybook.is_expired(_day) AS expired,
               -- A lower bound on daybook.arrived, which is costly to count. After a deletion there is no such bound.
               CASE WHEN t.had_deletions THEN 0 ELSE greatest(r.recorded, t.arrived) END AS surely_arrived,
               CASE
                   -- The receipts have counted the handled rows, so only the waiting rows need counting.
                   WHEN t.handled_through > 0 AND t.pruned = 0 THEN r.recorded + r.duplicates + r.exceptions + (
                       SELECT count(*)
                       FROM daybook.handled_after(_day, t.handled_through) AS since,
                            daybook.pool_rows(_day, daybook.all_but(t.handled_seqs + since))
                   )
                   ELSE coalesce(t.pruned, 0) + (SELECT count(*) FROM daybook.pool WHERE business_date = _day)
               END AS pool,
               (SELECT state
                FROM daybook.passes
                WHERE business_date = _day
                ORDER BY generation DESC
                LIMIT 1) AS last_pass_state,
               (SELECT statements
                FROM daybook.expectations
                WHERE business_date = _day
                ORDER BY version DESC
                LIMIT 1) AS expected
        FROM receipt_totals AS r
        LEFT JOIN daybook.day_totals AS t ON t.business_date = _day
    )
    SELECT CASE
               WHEN last_pass_state IN ('running', 'failed') THEN last_pass_state
               WHEN last_pass_state = 'settled' AND waiting = 0 AND NOT (needs_restoring OR daybook.is_unlisted(_day))
                   THEN 'settled'
               ELSE 'waiting'
           END AS state,
           pool,
           recorded,
           duplicates,
           exceptions,
           waiting,
           (SELECT count(*)
            FROM daybook.exceptions
            WHERE business_date = _day AND resolution IS NULL) AS open_exceptions,
           recorded + restored + revision_steps + amendments + steps_by_hand AS revision,
           pruned,
           expected,
           CASE
               WHEN expired THEN 0
               WHEN expected - waiting > surely_arrived THEN greatest(expected - waiting - daybook.arrived(_day), 0)
               ELSE 0
           END AS shortfall,
           pool = set_aside AND expected IS NULL AND NOT expired AND daybook.usually_fed(_day) AS unusually_empty,
           (SELECT max(ended_at)
            FROM daybook.passes
            WHERE business_date = _day AND state = 'settled') AS settled_at
    FROM counts,
         by_hand,
         LATERAL (SELECT pool - recorded - duplicates - exceptions) AS unhandled (waiting)
$$;

CREATE FUNCTION daybook.day_end(business_date date) RETURNS timestamp with time zone
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT coalesce(kept_own, least(greatest(by_settings, kept_before), kept_after))
    FROM (
        SELECT ($1 + (day_ends::time < '12:00')::integer + day_ends::time) AT TIME ZONE zone
        FROM daybook.settings
    ) AS rule (by_settings),
    (
        SELECT max(ended_at) FILTER (WHERE p.business_date < $1),
               max(ended_at) FILTER (WHERE p.business_date = $1),
               min(ended_at) FILTER (WHERE p.business_date > $1)
        FROM daybook.past_ends AS p
        WHERE p.business_date BETWEEN $1 - 3 AND $1 + 3
    ) AS kept (kept_before, kept_own, kept_after)
$_$;

CREATE FUNCTION daybook.days_after(_days daybook.account_day[]) RETURNS daybook.account_day[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(
        SELECT ROW(given.account, given.currency, next_day)::daybook.account_day
        FROM unnest(_days) AS given,
             daybook.account_day_after(given.account, given.currency, given.business_date) AS next_day
    )
$$;

CREATE FUNCTION daybook.days_past(_period text) RETURNS SETOF date
    LANGUAGE sql STABLE
    AS $$
    SELECT known_day
    FROM daybook.last_day_past(_period) AS last_day,
         LATERAL (
             SELECT daybook.dates(last_day)
             UNION
             SELECT business_date FROM daybook.sealed_days -- these may have only other programs' statements
         ) AS known (known_day)
    WHERE known_day <= last_day AND known_day > coalesce((SELECT daybook.expired_through()), '-infinity')
    ORDER BY known_day
$$;

CREATE FUNCTION daybook.days_to_close(_after date, _through date) RETURNS TABLE(business_date date, revision bigint, is_ready boolean)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
    WITH known (known_day) AS MATERIALIZED (
        SELECT d
        FROM daybook.dates(least(_through, daybook.last_ended(now()))) AS d
        WHERE d > coalesce(_after, '-infinity') AND d <= _through
        UNION
        SELECT business_date
        FROM daybook.statements
        WHERE pool_seq IS NULL AND business_date > coalesce(_after, '-infinity') AND business_date <= _through
    )
    SELECT known_day,
           revision
               + (SELECT count(*) FROM daybook.statements WHERE business_date = known_day AND pool_seq IS NULL)
               + (SELECT count(*) FROM daybook.versions WHERE business_date = known_day),
           open_exceptions + shortfall + daybook.count_damaged(known_day) = 0
               AND (was_never_due OR (state = 'settled' AND small IS NULL AND NOT (unusually_empty OR empty_listing)))
    FROM known,
         daybook.day(known_day),
         daybook.judge_size(known_day, recorded, waiting),
         LATERAL (
             SELECT known_day < since
                    AND pool = 0
                    AND NOT EXISTS (SELECT FROM daybook.passes WHERE business_date = known_day)
             FROM daybook.settings
         ) AS due (was_never_due)
    ORDER BY known_day
$$;

CREATE FUNCTION daybook.days_to_prune(_period text) RETURNS TABLE(business_date date, rows bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    SELECT business_date, sum(recorded + duplicates) - pruned
    FROM daybook.day_totals
    JOIN daybook.receipts USING (business_date)
    WHERE business_date <= (SELECT daybook.last_day_past(_period))
      AND business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
    GROUP BY day_totals.business_date
    HAVING sum(recorded + duplicates) > pruned
    ORDER BY business_date
$$;

CREATE FUNCTION daybook.days_to_reconcile() RETURNS TABLE(first_date date, last_date date)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    WITH wanted (business_date) AS (
        SELECT daybook.last_ended(now()) - generate_series(0, reconcile_days - 1)
        FROM daybook.settings
        UNION
        SELECT business_date
        FROM daybook.open_differences()
        WHERE business_date > coalesce((SELECT daybook.closed_through()), '-infinity')
    ),
    -- Consecutive days have the same difference from their row number.
    numbered AS (
        SELECT business_date,
               daybook.is_closed(business_date) AS closed,
               business_date - (row_number() OVER (ORDER BY business_date))::integer AS difference
        FROM wanted, daybook.settings
        WHERE reconcile_days > 0
          AND business_date >= source_from
          AND NOT daybook.is_expired(business_date)
          AND daybook.settled_since_end(business_date)
    )
    SELECT min(business_date), max(business_date)
    FROM numbered
    GROUP BY closed, difference
    ORDER BY 1
$$;

CREATE FUNCTION daybook.days_to_verify() RETURNS date[]
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    WITH known AS (
        SELECT business_date FROM daybook.passes WHERE state = 'settled'
        UNION
        SELECT business_date FROM daybook.sealed_days
    ),
    kept AS MATERIALIZED (
        SELECT business_date,
               verified_at,
               business_date = max(business_date) OVER () AS is_newest,
               failure IS NOT NULL OR daybook.count_damaged(business_date) > 0 AS is_damaged
        FROM known
        LEFT JOIN daybook.verifications USING (business_date)
        WHERE business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
    )
    SELECT ARRAY(
        SELECT business_date
        FROM kept
        ORDER BY is_newest DESC, is_damaged DESC, verified_at NULLS FIRST, business_date
        LIMIT (
            SELECT least(count(*) FILTER (WHERE is_newest OR is_damaged) + greatest((count(*) + 29) / 30, 7), 500)
            FROM kept
        )
    )
$$;

CREATE FUNCTION daybook.days_with_breaks() RETURNS TABLE(business_date date, breaks bigint)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    SELECT business_date, count(*)
    FROM daybook.open_breaks()
    WHERE (SELECT continuity FROM daybook.settings)
    GROUP BY business_date
$$;

CREATE FUNCTION daybook.days_with_id(_id text) RETURNS SETOF date
    LANGUAGE sql STABLE
    AS $$
    SELECT business_date FROM daybook.statements WHERE id = _id
    UNION
    SELECT business_date FROM daybook.versions WHERE id = _id
    UNION
    SELECT business_date FROM daybook.losses WHERE id = _id
    UNION
    SELECT business_date FROM daybook.exceptions WHERE id = _id
$$;

CREATE FUNCTION daybook.days_with_reused_seqs() RETURNS SETOF date
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
    -- CASE makes sure that only the days with waiting rows are examined.
    SELECT known_day
    FROM daybook.dates(NULL) AS known_day, daybook.day(known_day)
    WHERE CASE WHEN waiting > 0 THEN daybook.first_reused(known_day, daybook.unnamed_seqs(known_day)) IS NOT NULL END
    ORDER BY known_day
$$;

CREATE FUNCTION daybook.decide(_seq bigint, _resolution text, _who text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.refuse_old_program();
END $$;

CREATE FUNCTION daybook.decide_v2(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.decide_v3(_day, _seqs, _named, _resolution, _only_differs, _who, _why, _selected_after => 0)
$$;

CREATE FUNCTION daybook.decide_v3(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text, _selected_after integer) RETURNS bigint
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
    _round_seqs bigint[];
    _obstacle   text;
    _withdrawn  int8multirange := '{}';
    _closed     bigint := 0;
BEGIN
    IF _resolution NOT IN ('kept', 'replaced', 'dismissed') THEN
        RAISE 'the resolution % is not valid; use "kept", "replaced" or "dismissed"', to_json(_resolution)
            USING ERRCODE = 'YB003';
    END IF;
    PERFORM daybook.require_audit(_who, _why);

    PERFORM daybook.lock_exceptions(_day, _seqs);

    -- A pass since the selection may have shown that some of its conflicts are withdrawn.
    IF _resolution = 'replaced'
       AND NOT _named
       AND EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND generation > _selected_after)
    THEN
        _withdrawn := daybook.withdrawn_conflicts(_day);
    END IF;

    -- A statement may also have been voided since then.
    IF _resolution = 'replaced' AND NOT _named THEN
        SELECT _withdrawn + coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _withdrawn
        FROM daybook.conflicts_before_a_void(_day)
        WHERE seq = ANY (_seqs);
    END IF;

    -- Exceptions that share an ID must be closed one after the other, in the order given. So the first round takes the
    -- first exception of each ID, the second round the second, and so on.
    FOR _round_seqs IN
        WITH numbered AS (
            SELECT seq, row_number() OVER (PARTITION BY id ORDER BY given_order) AS round_number
            FROM unnest(_seqs) WITH ORDINALITY AS given (seq, given_order),
            LATERAL (
                SELECT id, business_date, resolution
                FROM daybook.exceptions AS e
                WHERE e.seq = given.seq
                OFFSET 0 -- keeps this an index look-up for each seq
            ) AS looked_up
            WHERE business_date = _day AND resolution IS DISTINCT FROM _resolution AND NOT seq <@ _withdrawn
        )
        SELECT array_agg(seq)
        FROM numbered
        GROUP BY round_number
        ORDER BY round_number
    LOOP
        SELECT obstacle
        INTO _obstacle
        FROM daybook.exceptions AS e, daybook.weigh(e, _resolution)
        WHERE _named
          AND seq = ANY (_round_seqs)
          AND obstacle IS NOT NULL
          AND resolution IS DISTINCT FROM _resolution
        ORDER BY seq
        LIMIT 1;
        IF FOUND THEN
            RAISE '%', _obstacle USING ERRCODE = 'YB003';
        END IF;

        _closed := _closed
            + daybook.close_exceptions(_day, _round_seqs, _resolution, _only_differs, daybook.signature(_who), _why);
    END LOOP;

    RETURN _closed;
END $$;

CREATE FUNCTION daybook.decided_against(_id text, _seq bigint, _decided_at timestamp with time zone) RETURNS SETOF jsonb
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
    -- The source's conflicts that an operator has turned down, and those that the decision passed by. If the statement
    -- was voided as gone after that, whatever the source gives is a return.
    SELECT offered
    FROM daybook.exceptions AS e, last_from_source
    WHERE id = _id
      AND kind = 'conflict'
      AND NOT lost
      AND coalesce(last_repeat, e.seq) > last_from_source.seq
      AND e.seq IS DISTINCT FROM _seq
      AND (daybook.is_listed(business_date, e.seq) OR daybook.is_listed(business_date, last_repeat))
      AND (resolution IN ('kept', 'dismissed') OR raised_at <= _decided_at)
      AND NOT EXISTS (SELECT FROM daybook.voided(_id) WHERE how = 'gone' AND voided_at > closed_at)
$$;

CREATE FUNCTION daybook.decided_at(_id text, _seq bigint) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
    SELECT voided_at FROM daybook.voided(_id) WHERE how = 'by hand'
    UNION ALL
    SELECT closed_at FROM daybook.exceptions WHERE seq = _seq AND resolution = 'replaced' AND restatement IS NULL
$$;

CREATE FUNCTION daybook.define_trigger(_name text, _table text, _events text, _action text, _state text) RETURNS oid
    LANGUAGE plpgsql
    AS $$
DECLARE
    _relation regclass := format('daybook.%I', _table);
    -- The clause of ALTER TABLE for each value of pg_trigger.tgenabled.
    _states   jsonb := '{"O": "ENABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA", "D": "DISABLE"}';
    _trigger  pg_trigger;
BEGIN
    SELECT *
    INTO _trigger
    FROM pg_trigger
    WHERE tgrelid = _relation AND tgname = _name;

    _state := coalesce(_state, _states ->> _trigger.tgenabled::text, 'ENABLE');

    IF pg_get_triggerdef(_trigger.oid) IS DISTINCT FROM daybook.describe_trigger(_name, _table, _events, _action) THEN
        -- This leaves the trigger enabled, whatever its state was.
        EXECUTE format('CREATE OR REPLACE TRIGGER %I %s ON %s %s', _name, _events, _relation, _action);

        SELECT *
        INTO STRICT _trigger
        FROM pg_trigger
        WHERE tgrelid = _relation AND tgname = _name;
    END IF;

    IF _states ->> _trigger.tgenabled::text <> _state THEN
        EXECUTE format('ALTER TABLE %s %s TRIGGER %I', _relation, _state, _name);
    END IF;

    -- A comment blocks neither readers nor writers.
    EXECUTE format('COMMENT ON TRIGGER %I ON %s IS %L', _name, _relation, daybook.own_trigger_comment());

    RETURN _trigger.oid;
END $$;

CREATE PROCEDURE daybook.define_view(IN _name text, IN _query text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    EXECUTE format('CREATE VIEW daybook.scratch_view AS %s', _query);

    IF pg_get_viewdef(to_regclass(_name)) IS DISTINCT FROM pg_get_viewdef(to_regclass('daybook.scratch_view')) THEN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', _name, _query);
    END IF;

    DROP VIEW daybook.scratch_view;
END $$;

CREATE FUNCTION daybook.delete_expired() RETURNS boolean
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
    _day              date;
    _is_at_statements boolean;
BEGIN
    PERFORM daybook.lock_expiry();

    SELECT business_date, is_at_statements
    INTO _day, _is_at_statements
    FROM daybook.expired_days
    WHERE deleted_at IS NULL;

    -- The statements come last, because finding that they are gone takes the longest. Their many steps skip the other
    -- searches, which are made once more at the end.
    IF _is_at_statements THEN
        IF daybook.delete_expired_statements(_day) THEN
            RETURN true;
        END IF;
    END IF;

    CASE
    WHEN _day IS NULL THEN
        RETURN false;
    WHEN daybook.delete_expired_balances(_day) THEN
    WHEN daybook.delete_expired_rows(_day) THEN
    WHEN daybook.delete_expired_exceptions(_day) THEN
    WHEN daybook.delete_expired_findings(_day) THEN
    WHEN daybook.delete_expired_histories(_day) THEN
    WHEN daybook.delete_expired_statements(_day) THEN
        UPDATE daybook.expired_days SET is_at_statements = true WHERE business_date = _day;
    ELSE
        PERFORM daybook.finish_expiry(_day);
    END CASE;

    RETURN true;
END $$;

CREATE FUNCTION daybook.delete_expired_balances(_through date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _day          date := (SELECT min(business_date) FROM daybook.links);
    _last_account text;
BEGIN
    IF (_day <= _through) IS NOT TRUE THEN
        RETURN false;
    END IF;

    PERFORM daybook.lock_continuity(false), daybook.lock_continuity(true);

    SELECT max(account)
    INTO _last_account
    FROM (
        SELECT account
        FROM daybook.links
        WHERE business_date = _day
        ORDER BY account
        LIMIT daybook.expiry_step()
    ) AS next_rows;

    WITH deleted AS (
        DELETE FROM daybook.links
        WHERE business_date = _day AND account <= _last_account
        RETURNING *
    ),
    forget_accounts AS (
        DELETE FROM daybook.account_dates
        WHERE ctid = ANY (ARRAY(
            SELECT (
                SELECT ctid
                FROM daybook.account_dates
                WHERE (account, currency) = (deleted.account, deleted.currency) AND last_date <= _day
            )
            FROM deleted
        ))
    )
    INSERT INTO daybook.last_closings (account_hash, business_date, closings)
    SELECT daybook.account_hash(account, currency), _day, array_agg(closing ORDER BY id)
    FROM deleted
    WHERE is_last
    GROUP BY account, currency
    ON CONFLICT (account_hash) DO UPDATE
    SET business_date = excluded.business_date,
        closings = excluded.closings;

    RETURN true;
END $$;

CREATE FUNCTION daybook.delete_expired_exceptions(_through date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ids text[];
BEGIN
    WITH deleted AS (
        DELETE FROM daybook.exceptions
        WHERE seq = ANY (ARRAY(
            SELECT seq FROM daybook.exceptions WHERE business_date <= _through LIMIT daybook.expiry_step()
        ))
        RETURNING id
    )
    SELECT array_agg(id) INTO _ids FROM deleted;

    PERFORM daybook.forget_erased(_ids);

    RETURN _ids IS NOT NULL;
END $$;

CREATE FUNCTION daybook.delete_expired_findings(_through date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    b daybook.restatement_batches;
BEGIN
    SELECT *
    INTO b
    FROM daybook.restatement_batches AS batches
    WHERE business_date <= _through
      AND (
          (SELECT true FROM daybook.proposals WHERE (restatement, batch) = (batches.restatement, batches.batch) LIMIT 1)
          OR (
              SELECT true
              FROM daybook.source_rows
              WHERE (restatement, business_date) = (batches.restatement, batches.business_date)
                AND seq >= lower(seqs) AND seq < upper(seqs)
              LIMIT 1
          )
      )
    LIMIT 1;
    IF NOT FOUND THEN
        RETURN false;
    END IF;

    DELETE FROM daybook.proposals WHERE (restatement, batch) = (b.restatement, b.batch);

    DELETE FROM daybook.source_rows
    WHERE (restatement, business_date) = (b.restatement, b.business_date)
      AND seq >= lower(b.seqs) AND seq < upper(b.seqs);

    RETURN true;
END $$;

CREATE FUNCTION daybook.delete_expired_histories(_through date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _ids text[];
BEGIN
    -- The latest day comes first. Earlier ones have only the IDs that had moved to a later day, which mostly must stay.
    _ids := ARRAY(
        SELECT id
        FROM daybook.versions
        WHERE business_date <= _through AND daybook.expires_by(id, _through)
        ORDER BY business_date DESC
        LIMIT daybook.expiry_step() / 2
    );
    IF _ids = '{}' THEN
        RETURN false;
    END IF;

    -- An open day may have been giving a statement to a void ID.
    PERFORM daybook.lock_ids(_ids);
    _ids := ARRAY(SELECT DISTINCT id FROM unnest(_ids) AS id WHERE daybook.expires_by(id, _through));

    DELETE FROM daybook.versions WHERE id = ANY (_ids);

    PERFORM daybook.delete_statements(ARRAY(SELECT ctid FROM daybook.statements WHERE id = ANY (_ids)));
    PERFORM daybook.forget_ids(_ids);

    RETURN true;
END $$;

CREATE FUNCTION daybook.delete_expired_rows(_day date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _seqs int8multirange;
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.pool WHERE business_date = _day) THEN
        RETURN false;
    END IF;

    PERFORM daybook.lock_day(_day);

    WITH next_rows AS (
        SELECT seq, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM daybook.pool_rows(_day, daybook.handled_rows(_day))
        LIMIT daybook.expiry_step()
    )
    SELECT range_agg(int8range(seq, seq + 1))
    INTO _seqs
    FROM next_rows
    WHERE bytes_before < daybook.bulk_bytes();

    RETURN _seqs IS NOT NULL AND daybook.delete_pool_rows(_day, _seqs) > 0;
END $$;

CREATE FUNCTION daybook.delete_expired_statements(_through date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _places tid[];
BEGIN
    WITH next_rows AS (
        SELECT ctid AS place,
               sum(pg_column_size(details)) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
        FROM daybook.statements AS s
        WHERE business_date <= _through
          AND (SELECT true FROM daybook.versions WHERE id = s.id AND version = 1) IS NULL
        LIMIT daybook.expiry_step()
    )
    SELECT array_agg(place)
    INTO _places
    FROM next_rows
    WHERE coalesce(bytes_before, 0) < daybook.bulk_bytes();

    IF _places IS NULL THEN
        RETURN false;
    END IF;

    PERFORM daybook.forget_ids(daybook.delete_statements(_places));

    RETURN true;
END $$;

CREATE FUNCTION daybook.delete_pool_rows(_day date, _seqs int8multirange) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _removed bigint;
BEGIN
    PERFORM set_config('daybook.pruning', 'pool', true); -- lets the DELETE past the append-only trigger
    DELETE FROM daybook.pool
    WHERE business_date = _day
      AND seq >= lower(_seqs) AND seq < upper(_seqs) -- the index can use these bounds, and cannot use <@
      AND seq <@ _seqs;
    GET DIAGNOSTICS _removed = ROW_COUNT;
    PERFORM set_config('daybook.pruning', '', true);

    UPDATE daybook.day_totals
    SET pruned = pruned + _removed, pruned_seqs = pruned_seqs + _seqs
    WHERE business_date = _day;

    RETURN _removed;
END $$;

CREATE FUNCTION daybook.delete_statements(_places tid[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _pages_per_range CONSTANT integer := 128; -- PostgreSQL's default, which statements_by_day has
    _ids             text[];
BEGIN
    -- The setting tells the triggers that this is not a deletion by hand. A closed day allows it.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH deleted AS (
        DELETE FROM daybook.statements
        WHERE ctid = ANY (_places)
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM deleted) INTO _ids;
    PERFORM set_config('daybook.correcting', '', true);

    INSERT INTO daybook.stale_summaries (first_page)
    SELECT DISTINCT (place::text::point)[0]::bigint / _pages_per_range * _pages_per_range
    FROM unnest(_places) AS place
    ON CONFLICT (first_page) DO UPDATE
    SET summarised_in = NULL;

    RETURN _ids;
END $$;

CREATE FUNCTION daybook.describe_trigger(_name text, _table text, _events text, _action text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    _description text;
BEGIN
    EXECUTE format('CREATE TABLE daybook.scratch_table (LIKE daybook.%I)', _table);
    EXECUTE format('CREATE TRIGGER %I %s ON daybook.scratch_table %s', _name, _events, _action);

    SELECT pg_get_triggerdef(oid)
    INTO STRICT _description
    FROM pg_trigger
    WHERE tgrelid = to_regclass('daybook.scratch_table') AND tgname = _name;

    DROP TABLE daybook.scratch_table;

    RETURN replace(_description, ' ON daybook.scratch_table ', format(' ON daybook.%I ', _table));
END $$;

CREATE FUNCTION daybook.difference_of(b daybook.breaks) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT b.opening - coalesce(b.previous_closing, 0)
$$;

CREATE FUNCTION daybook.differences(_number integer) RETURNS TABLE(currency text, field text, statements bigint, up numeric, down numeric)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_sort TO 'off'
    SET enable_nestloop TO 'off'
    AS $$
    WITH deltas AS (
        SELECT (was).currency,
               (offer).opening - (was).opening AS opening,
               (offer).credits - (was).credits AS credits,
               (offer).debits - (was).debits AS debits,
               (offer).closing - (was).closing AS closing,
               was_date <> business_date AS date_differs,
               (was).account <> (offer).account AS account_differs,
               (was).currency <> (offer).currency AS currency_differs,
               (was).region IS DISTINCT FROM (offer).region AS region_differs,
               (was).details IS DISTINCT FROM (offer).details AS details_differ
        FROM daybook.proposals
        JOIN daybook.restatement_batches USING (restatement, batch)
        WHERE restatement = _number AND kind = 'changed' AND gap IS NOT NULL
        OFFSET 0 -- computes each delta once, though the next step uses it twice
    ),
    -- Group the statements that change in the same fields and the same directions. There are few such groups, so it is
    -- cheap to turn each of them, and not each statement, into a row for each field.
    similar_changes AS (
        SELECT currency, date_differs, account_differs, currency_differs, region_differs, details_differ,
               count(*) AS statements,
               sum(opening) AS opening, sum(credits) AS credits, sum(debits) AS debits, sum(closing) AS closing
        FROM deltas
        GROUP BY currency, date_differs, account_differs, currency_differs, region_differs, details_differ,
                 sign(opening), sign(credits), sign(debits), sign(closing)
    )
    SELECT currency, field, sum(statements),
           sum(greatest(delta, 0)) FILTER (WHERE delta <> 0) AS up,
           sum(least(delta, 0)) FILTER (WHERE delta <> 0) AS down
    FROM similar_changes,
    LATERAL (
        VALUES (0, 'business_date', date_differs, NULL),
               (1, 'account', account_differs, NULL),
               (2, 'currency', currency_differs, NULL),
               (3, 'region', region_differs, NULL),
               (4, 'opening', opening <> 0, opening),
               (5, 'credits', credits <> 0, credits),
               (6, 'debits', debits <> 0, debits),
               (7, 'closing', closing <> 0, closing),
               (8, 'details', details_differ, NULL)
    ) AS fields (field_order, field, differs, delta)
    WHERE differs
    GROUP BY currency, field_order, field
    ORDER BY currency, field_order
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
        || convert_to(
            concat_ws(' ', trim_scale(s.opening), trim_scale(s.credits), trim_scale(s.debits), trim_scale(s.closing)),
            'UTF8'
        )
    ), 1, 16)
$$;

CREATE FUNCTION daybook.discard_restatement(_number integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_restatement_in_state(_number, false, 'unfinished', 'previewed', 'partly applied', 'discarded');

    WITH discarded AS (
        UPDATE daybook.restatements
        SET discarded_at = now()
        WHERE number = _number AND discarded_at IS NULL
        RETURNING first_date
    )
    SELECT daybook.note_act('discard', first_date, 'restatement ' || _number)
    FROM discarded;

    DELETE FROM daybook.proposals WHERE restatement = _number;

    DELETE FROM daybook.source_rows WHERE restatement = _number;

    DELETE FROM daybook.unlisted_ids WHERE restatement = _number;

    SELECT daybook.publish_settled_again(_number);
$$;

CREATE FUNCTION daybook.discard_rows(_pass daybook.passes, _seqs int8multirange) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT set_config('daybook.pruning', 'pool', true); -- lets the DELETE past the append-only trigger

    WITH deleted AS (
        DELETE FROM daybook.pool
        WHERE business_date = _pass.business_date
          AND seq = ANY (ARRAY(SELECT seq FROM daybook.pool_rows(_pass.business_date, _seqs)))
        RETURNING seq
    )
    UPDATE daybook.passes
    SET discarded = (SELECT count(*) FROM deleted)
    WHERE (business_date, generation) = (_pass.business_date, _pass.generation);

    SELECT set_config('daybook.pruning', '', true);
$$;

CREATE FUNCTION daybook.drop_triggers_except(_wanted oid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _trigger record;
BEGIN
    FOR _trigger IN
        SELECT t.tgname AS name, t.tgrelid::regclass AS relation
        FROM pg_trigger AS t
        JOIN pg_class AS c ON c.oid = t.tgrelid
        WHERE c.relnamespace = 'daybook'::regnamespace
          AND obj_description(t.oid, 'pg_trigger') = daybook.own_trigger_comment()
          AND t.oid <> ALL (_wanted)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', _trigger.name, _trigger.relation);
    END LOOP;
END $$;

CREATE FUNCTION daybook.end_rollback() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.switch_capability('erasure-and-expiry', true)
$$;

CREATE FUNCTION daybook.end_stuck_holders() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT count(pg_terminate_backend(pid))
    FROM pg_stat_activity
    WHERE datname = current_database()
      AND wait_event = 'ClientRead'
      AND state_change < now() - interval '2 s'
      AND pid IN (
          SELECT pid
          FROM pg_locks
          WHERE locktype = 'advisory'
            AND granted
            AND (classid = x'64617962'::integer OR (classid = x'64617963'::integer AND mode = 'ExclusiveLock'))
            AND objsubid = 2 -- a lock with two keys
      )
$$;

CREATE FUNCTION daybook.erase_ids(_number integer, _ids text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    _changed_ids  text[];
    _changed_days date[];
BEGIN
    PERFORM daybook.erasure(_number);

    -- A batch or an apply has now either committed, and what it has stored is seen below, or will see that these IDs
    -- are erased. Every other change to a statement locks its ID.
    PERFORM daybook.lock_erasure(_shared => false);
    PERFORM daybook.lock_ids(_ids);

    PERFORM daybook.refuse_erasure()
    WHERE EXISTS (SELECT FROM daybook.undecided_ids(_ids));

    INSERT INTO daybook.erased_ids AS earlier (id, erasure, erased_hash, business_date)
    SELECT id, _number, hash, CASE WHEN hash IS NOT NULL THEN business_date END
    FROM unnest(_ids) AS given (id)
    LEFT JOIN daybook.statements USING (id),
    daybook.sealed_hash(details) AS hash
    ON CONFLICT (id) DO UPDATE
    SET erasure = greatest(excluded.erasure, earlier.erasure),
        erased_hash = coalesce(excluded.erased_hash, earlier.erased_hash),
        business_date = coalesce(excluded.business_date, earlier.business_date);

    PERFORM daybook.keep_first_versions(_ids);

    WITH blanked AS (
        UPDATE daybook.versions
        SET statement = daybook.copy_without_details(statement),
            erased_hash = daybook.sealed_hash(statement -> 'details')
        WHERE id = ANY (_ids) AND statement ->> 'details' IS NOT NULL
        RETURNING id
    )
    SELECT ARRAY(SELECT DISTINCT id FROM blanked) INTO _changed_ids;

    PERFORM daybook.publish_erasure(_changed_ids);

    -- The setting tells the triggers that this is not a change by hand. A closed day allows it.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH blanked AS (
        UPDATE daybook.statements AS s
        SET details = NULL,
            row_digest = CASE WHEN row_digest IS NOT NULL THEN daybook.digest_but_details(s) END
        WHERE id = ANY (_ids) AND details IS NOT NULL
        RETURNING business_date
    )
    SELECT ARRAY(SELECT business_date FROM blanked) INTO _changed_days;
    PERFORM set_config('daybook.correcting', '', true);

    PERFORM daybook.blank_exceptions(ARRAY(SELECT seq FROM daybook.exceptions WHERE id = ANY (_ids)));

    UPDATE daybook.repairs AS r
    SET found = daybook.copy_without_details(r.found)
    WHERE id = ANY (_ids);

    -- These notes are of damage that has been put right, and they have the digests from before.
    DELETE FROM daybook.damage WHERE id = ANY (_ids);

    PERFORM daybook.note_cleanup(_changed_days);
END $$;

CREATE FUNCTION daybook.erase_in_pool(_number integer, _day date) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    _account text := (daybook.erasure(_number)).account;
    _seqs    int8multirange;
BEGIN
    -- This keeps out a prune and an expiry of the same rows.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _seqs
    FROM daybook.pool
    WHERE business_date = _day
      AND (
          id IN (SELECT id FROM daybook.erased_ids WHERE erasure >= _number)
          OR (account = _account AND NOT daybook.is_usable_id(id))
      )
      AND (details IS NOT NULL OR invalid IS DISTINCT FROM daybook.erased_text());

    IF NOT isempty(_seqs) THEN
        PERFORM daybook.blank_rows(_day, _seqs * daybook.handled_rows(_day));
    END IF;

    PERFORM daybook.blank_errors(_day);
END $$;

CREATE FUNCTION daybook.erase_in_restatement(_number integer, _restatement integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
    SELECT daybook.erasure(_number);

    -- This waits for a batch that compared its rows before the IDs were marked.
    SELECT daybook.lock_restatement(_restatement);

    SELECT daybook.blank_findings(b)
    FROM daybook.restatement_batches AS b
    WHERE restatement = _restatement AND changed IS NOT NULL;

    -- Nothing says whose row a reconciliation has rejected.
    UPDATE daybook.proposals
    SET offer.reason = daybook.erased_text()
    WHERE (restatement, kind) = (_restatement, 'rejected')
      AND (offer).account IS NULL
      AND (offer).reason <> daybook.erased_text();

    UPDATE daybook.restatement_batches
    SET last_error = daybook.erased_text()
    WHERE restatement = _restatement AND last_error <> daybook.erased_text();

    UPDATE daybook.restatements
    SET listing_error = daybook.erased_text()
    WHERE number = _restatement AND listing_error <> daybook.erased_text();
$$;

CREATE FUNCTION daybook.erased_among(_offers daybook.offer[]) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _lowest  text := (_offers[1]).id;
    _highest text := (_offers[cardinality(_offers)]).id;
BEGIN
    -- Where IDs begin with the date, this one look-up is enough.
    IF NOT EXISTS (SELECT FROM daybook.erased_ids WHERE id BETWEEN _lowest AND _highest) THEN
        RETURN '{}';
    END IF;

    RETURN (
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        FROM unnest(_offers) AS o
        WHERE (SELECT true FROM daybook.erased_ids WHERE id = o.id)
    );
END $$;

CREATE FUNCTION daybook.erased_at_source_text() RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 'it differs, but perhaps only because the Processor no longer gets its erased details; '
        'to decide on it, run "starter run DATE --relist"'
$$;

CREATE FUNCTION daybook.erased_text() RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 'its text has been erased'
$$;

CREATE TABLE daybook.erasures (
    number integer NOT NULL,
    account text,
    id text,
    ids bigint NOT NULL,
    begun_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    finished_at timestamp with time zone,
    erased_by text NOT NULL,
    erased_why text NOT NULL
);

CREATE FUNCTION daybook.erasure(_number integer) RETURNS daybook.erasures
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _erasure daybook.erasures;
BEGIN
    SELECT * INTO _erasure FROM daybook.erasures WHERE number = _number;
    IF NOT FOUND THEN
        RAISE 'PostgreSQL has no record of this erasure, as can happen after a failover; repeat the command'
            USING ERRCODE = 'YB003';
    END IF;

    RETURN _erasure;
END $$;

CREATE FUNCTION daybook.erasure_obstacles(_account text, _ids text[]) RETURNS TABLE(kind text, business_date date, rows bigint, id text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET work_mem TO '64MB'
    AS $$
    WITH given (id) AS MATERIALIZED (
        SELECT unnest(_ids) COLLATE "C"
    ),
    without_statement AS MATERIALIZED (
        SELECT id FROM given WHERE daybook.condition_of(id) = 'none'
    ),
    -- The pool is scanned only if an ID has no statement, or if the account may have rows whose IDs are not usable.
    suspects AS MATERIALIZED (
        SELECT business_date, seq, id
        FROM daybook.pool
        WHERE (_account IS NOT NULL OR EXISTS (SELECT FROM without_statement))
          AND (id IN (TABLE without_statement) OR (account = _account AND NOT daybook.is_usable_id(id)))
    ),
    obstacles AS (
        SELECT * FROM daybook.undecided_ids(_ids)

        UNION ALL
        SELECT 'exceptions', business_date, e.id
        FROM suspects
        JOIN daybook.exceptions AS e USING (business_date, seq)
        WHERE resolution IS NULL AND NOT daybook.is_usable_id(suspects.id)

        UNION ALL
        -- A statement that went missing unnoticed, as after a TRUNCATE.
        SELECT 'damaged', business_date, id
        FROM suspects
        WHERE NOT daybook.is_expired(business_date)
          AND EXISTS (
              SELECT FROM daybook.receipts WHERE business_date = suspects.business_date AND seq <@ recorded_seqs
          )

        UNION ALL
        SELECT 'waiting', known_day, id
        FROM daybook.dates(NULL) AS known_day, daybook.pool_rows(known_day, daybook.unnamed_seqs(known_day))
        WHERE id IN (TABLE given) OR account = _account

        UNION ALL
        SELECT 'reconciling', business_date, id
        FROM daybook.restatement_batches
        JOIN daybook.source_rows USING (restatement, business_date)
        WHERE changed IS NULL
          AND seq >= lower(seqs) AND seq < upper(seqs)
          AND (id IN (TABLE given) OR account = _account)
    )
    SELECT kind, business_date, count(*), left(min(id), 200)
    FROM obstacles
    GROUP BY business_date, kind
    ORDER BY business_date, kind
$$;

CREATE FUNCTION daybook.events_from(_first date) RETURNS int8multirange
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH RECURSIVE wanted AS (
        SELECT position
        FROM daybook.events
        WHERE business_date >= _first AND business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
        UNION
        SELECT next.position
        FROM wanted
        JOIN daybook.versions AS given USING (position)
        JOIN daybook.versions AS next ON (next.id, next.version) = (given.id, given.version + 1)
    )
    SELECT coalesce(range_agg(int8range(position, position + 1)), '{}')
    FROM wanted
$$;

CREATE FUNCTION daybook.exception_groups(_day date, _kind text, _only_differs text[], _resolution text) RETURNS TABLE(kind text, reason text, differs text[], exceptions bigint, largest_gap numeric, example bigint)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET work_mem TO '64MB'
    AS $$
    -- Group by the exact reason first, so that the costly daybook.reason_pattern runs once for each distinct reason.
    -- Arrays compare element by element, so the greatest [gap, -seq] identifies the example.
    WITH by_exact_reason AS (
        SELECT kind, reason, differs,
               count(*) AS exceptions,
               max(gap) AS gap,
               max(ARRAY[coalesce(gap, 0), -seq]) AS gap_and_seq
        FROM daybook.selection(_day, _kind, _only_differs, _resolution)
        GROUP BY kind, reason, differs
    )
    SELECT kind,
           CASE WHEN min(reason) = max(reason) THEN min(reason) ELSE daybook.reason_pattern(reason) END AS shown_reason,
           differs,
           sum(exceptions) AS total,
           max(gap) AS largest_gap,
           -(max(gap_and_seq))[2] AS example
    FROM by_exact_reason
    GROUP BY kind, daybook.reason_pattern(reason), differs
    ORDER BY total DESC, kind, shown_reason, differs
$$;

CREATE FUNCTION daybook.exception_reason(_kind text, _workers_reason text, _claimed boolean) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT CASE
        WHEN _kind = 'closed' THEN
            'the day is closed'
        WHEN _kind = 'exists' THEN
            'already stored, and the flag insert-first is off'
        WHEN _workers_reason IS NOT NULL THEN
            _workers_reason
        WHEN _claimed THEN
            'a statement that has gone missing has this ID, until it is restored or its loss is dismissed'
        ELSE
            'a different statement is stored under this ID'
    END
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
    restatement integer,
    CONSTRAINT exceptions_kind_check CHECK ((kind = ANY (ARRAY['invalid'::text, 'conflict'::text, 'exists'::text, 'closed'::text]))),
    CONSTRAINT exceptions_resolution_check CHECK ((resolution = ANY (ARRAY['kept'::text, 'replaced'::text, 'dismissed'::text, 'retried'::text, 'corrected'::text, 'repeated'::text])))
);

CREATE FUNCTION daybook.exceptions_since(_day date, _generation integer) RETURNS SETOF daybook.exceptions
    LANGUAGE sql STABLE
    AS $$
    SELECT e.*
    FROM unnest((
             SELECT range_agg(exception_seqs)
                  - coalesce(range_agg(exception_seqs) FILTER (WHERE generation <= _generation), '{}')
             FROM daybook.receipts
             WHERE business_date = _day
         )) AS r,
         LATERAL (
             SELECT *
             FROM daybook.exceptions
             WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r)
             OFFSET 0 -- one index range scan for each range, as in daybook.pool_rows
         ) AS e
$$;

CREATE FUNCTION daybook.expect(business_date date, statements bigint, why text DEFAULT ''::text, who text DEFAULT SESSION_USER) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    INSERT INTO daybook.expectations (business_date, statements, why, declared_by, version)
    OVERRIDING SYSTEM VALUE
    SELECT expect.business_date, expect.statements, expect.why, expect.who,
           greatest(nextval('daybook.expectations_version_seq'), max(earlier.version) + 1)
    FROM daybook.expectations AS earlier
    WHERE earlier.business_date = expect.business_date
$$;

CREATE FUNCTION daybook.expire_day(_day date) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '2s'
    SET jit TO 'off'
    AS $$
DECLARE
    _period text;
BEGIN
    -- This keeps out a reopening, a plan of the day, and a consumer that is subscribing to it.
    PERFORM daybook.lock_closing(_shared => false);

    _period := (SELECT keep_statements FROM daybook.settings);
    IF _day IS DISTINCT FROM (SELECT min(d) FROM daybook.days_past(_period) AS d)
       OR EXISTS (SELECT FROM daybook.expired_days WHERE deleted_at IS NULL)
       OR EXISTS (SELECT FROM daybook.expiry_obstacles(_day))
    THEN
        RETURN false;
    END IF;

    -- The rows that record these acts are about to go.
    INSERT INTO daybook.acts (happened_at, login, who, act, business_date, subject, reason)
    SELECT *
    FROM daybook.acts_on_statements(daybook.expired_through(), _day);

    INSERT INTO daybook.expired_days (business_date) VALUES (_day);

    PERFORM daybook.act_as('daybook', 'statements are kept for ' || _period);
    PERFORM daybook.note_act('expire', _day, 'its statements, which numbered ' || coalesce(sum(statements), 0))
    FROM daybook.expired_totals(_day, _day);

    -- Events of versions stay for as long as their versions do.
    DELETE FROM daybook.events WHERE business_date <= _day AND kind <> 'versions';

    DELETE FROM daybook.damage WHERE business_date <= _day;

    PERFORM daybook.note_cleanup(ARRAY[_day]);
    PERFORM daybook.end_rollback();

    RETURN true;
END $$;

CREATE FUNCTION daybook.expired_balances(_account text, _currency text) RETURNS SETOF daybook.links
    LANGUAGE sql STABLE
    AS $$
    SELECT _account COLLATE "C", _currency COLLATE "C", business_date, true, place, closing, closing, NULL COLLATE "C"
    FROM daybook.last_closings, unnest(closings) WITH ORDINALITY AS ends (closing, place)
    WHERE account_hash = daybook.account_hash(_account, _currency)
$$;

CREATE FUNCTION daybook.expired_message(_day date) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT format(
        '%s has expired, so it cannot be reopened, changed or listed again; the first day that is kept is %s',
        to_char(_day, 'YYYY-MM-DD'),
        to_char(daybook.expired_through() + 1, 'YYYY-MM-DD')
    )
$$;

CREATE FUNCTION daybook.expired_through() RETURNS date
    LANGUAGE plpgsql STABLE SECURITY DEFINER PARALLEL SAFE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    RETURN (SELECT max(business_date) FROM daybook.expired_days);
END $$;

CREATE FUNCTION daybook.expired_totals(_first date, _last date) RETURNS TABLE(currency text, statements bigint, opening numeric, credits numeric, debits numeric, closing numeric)
    LANGUAGE sql STABLE
    AS $$
    SELECT total.*
    FROM daybook.sealed_days AS sealed,
         jsonb_to_recordset(totals) AS total (
             currency text, statements bigint, opening numeric, credits numeric, debits numeric, closing numeric
         )
    WHERE business_date BETWEEN _first AND _last
      AND business_date <= (SELECT daybook.expired_through())
      AND NOT EXISTS (
          SELECT
          FROM daybook.closings AS reopening
          WHERE number > sealed.closing AND coalesce(closed_through < business_date, true)
      )
$$;

CREATE FUNCTION daybook.expires_by(_id text, _through date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT NOT EXISTS (SELECT FROM daybook.versions WHERE id = _id AND business_date + 0 > _through)
       AND NOT EXISTS (SELECT FROM daybook.statements WHERE id = _id AND business_date + 0 > _through)
$$;

CREATE FUNCTION daybook.expiry_obstacles(_day date) RETURNS SETOF text
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $_$
    WITH open_conflicts AS MATERIALIZED (
        SELECT DISTINCT business_date
        FROM daybook.exceptions AS e
        WHERE business_date > _day
          AND resolution IS NULL
          AND daybook.expires_by(id, _day)
          AND EXISTS (SELECT FROM daybook.days_with_id(id) AS known_day WHERE known_day <= _day)
    )
    SELECT format(obstacle, to_char(_day, 'YYYY-MM-DD'), subject)
    FROM (
        SELECT 'is not closed; have a controller run "starter close %s --reason TEXT"', NULL
        WHERE NOT daybook.is_closed(_day)

        UNION ALL
        SELECT 'is not settled; run "starter run %s"', NULL
        FROM daybook.day(_day)
        WHERE state <> 'settled' AND (pool > 0 OR EXISTS (SELECT FROM daybook.passes WHERE business_date = _day))

        UNION ALL
        SELECT 'has open exceptions; run "starter exceptions list %s"', NULL
        WHERE EXISTS (SELECT FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL)

        UNION ALL
        SELECT 'has IDs that open exceptions of %2$s are about; run "starter exceptions list %2$s"',
               to_char(business_date, 'YYYY-MM-DD')
        FROM open_conflicts

        UNION ALL
        SELECT 'is damaged; run "starter verify %s"', NULL
        WHERE daybook.count_damaged(_day) > 0
           OR EXISTS (SELECT FROM daybook.verifications WHERE business_date = _day AND failure IS NOT NULL)

        UNION ALL
        SELECT 'has changes that the consumer %2$s has not read; let it catch up, or run "starter consumers drop %2$s"',
               name
        FROM daybook.consumers_before(_day) AS name
    ) AS found (obstacle, subject)
$_$;

CREATE FUNCTION daybook.expiry_step() RETURNS integer
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 5000
$$;

CREATE FUNCTION daybook.fail(_day date, _requested_at timestamp with time zone, _cause text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
BEGIN
    PERFORM daybook.lock_day(_day);

    UPDATE daybook.passes
    SET state = 'failed',
        ended_at = now(),
        cause = concat_ws(E'\n', _cause, daybook.last_error(_day, generation))
    WHERE business_date = _day AND requested_at = _requested_at AND state = 'running';

    IF FOUND THEN
        DELETE FROM daybook.batches
        WHERE business_date = _day;
    END IF;
END $$;

CREATE FUNCTION daybook.fill_account_dates(_half boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _days date[];
    _day  date;
BEGIN
    WITH marked AS (
        UPDATE daybook.linked_days
        SET in_account_dates = true
        WHERE half = _half AND in_account_dates IS NULL
        RETURNING business_date
    )
    SELECT array_agg(business_date) INTO _days FROM marked;

    IF _days IS NULL THEN
        RETURN;
    END IF;

    -- A previous_date that equals last_date rules out no day, and so is always right.
    INSERT INTO daybook.account_dates AS known (account, currency, first_date, previous_date, last_date)
    SELECT account, currency, min(business_date), max(business_date), max(business_date)
    FROM daybook.links
    WHERE business_date = ANY (_days) AND daybook.half_of(account) = _half
    GROUP BY account, currency
    ORDER BY account, currency
    ON CONFLICT (account, currency) DO UPDATE
    SET first_date = least(known.first_date, excluded.first_date),
        previous_date = greatest(known.last_date, excluded.last_date),
        last_date = greatest(known.last_date, excluded.last_date);

    FOR _day IN
        SELECT business_date
        FROM daybook.linked_days AS checked
        WHERE half = _half
          AND business_date = ANY (_days)
          AND recorded <> (SELECT count(*) FROM daybook.links WHERE business_date = checked.business_date)
        ORDER BY business_date
    LOOP
        DELETE FROM daybook.linked_days WHERE (business_date, half) = (_day, _half);
        PERFORM daybook.check_continuity(_day, _half, _whole => false);
    END LOOP;
END $$;

CREATE FUNCTION daybook.fill_vacancies(_ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _stored_again text[];
    _part         text[];
BEGIN
    -- Unlike EXISTS, a scalar subquery is never turned into a join, so it stays an index look-up for each ID.
    WITH filled AS (
        DELETE FROM daybook.vacancies AS deleted
        WHERE id = ANY (_ids) AND (SELECT true FROM daybook.statements AS s WHERE s.id = deleted.id)
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM filled) INTO _stored_again;

    -- The caller looked for void IDs before it inserted, but one may have been voided in between.
    IF EXISTS (SELECT FROM unnest(_stored_again) AS id, daybook.voided(id)) THEN
        RAISE 'a statement was voided while its ID was being written; try again'
            USING ERRCODE = 'serialization_failure';
    END IF;

    -- A plan can put back a whole day's statements at once, so they are gathered a part at a time.
    FOR _part IN SELECT daybook.split_ids(_stored_again) LOOP
        PERFORM daybook.note_arrivals(ARRAY(SELECT s FROM daybook.statements AS s WHERE id = ANY (_part)));
    END LOOP;
END $$;

CREATE FUNCTION daybook.find_duplicates(_day date, _offers daybook.offer[], _seqs int8multirange, OUT duplicates int8multirange, OUT unlike int8multirange) RETURNS record
    LANGUAGE sql
    AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') AS duplicates,
           coalesce(range_agg(int8range(seq, seq + 1)) FILTER (
               WHERE (stored).row_digest <> daybook.with_details((offer).row_digest, (offer).details)
           ), '{}') AS unlike
    FROM daybook.judge_offers(_day, _offers, _seqs)
    WHERE kind = 'duplicate'
$$;

CREATE FUNCTION daybook.fingerprints(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, fingerprint bytea)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH matching_receipts AS MATERIALIZED (
        SELECT (recorded_seqs + duplicate_seqs) * _seqs AS wanted_seqs,
               recorded_seqs + duplicate_seqs + exception_seqs AS all_seqs,
               fingerprints
        FROM daybook.receipts
        WHERE business_date = _day AND (recorded_seqs && _seqs OR duplicate_seqs && _seqs)
    )
    SELECT seq, substr(fingerprints, 4 * ordinal::integer - 3, 4)
    FROM matching_receipts, unnest(daybook.list_seqs(all_seqs)) WITH ORDINALITY AS numbered (seq, ordinal)
    WHERE seq <@ wanted_seqs
$$;

CREATE FUNCTION daybook.fingerprints_as_stored(_offers daybook.offer[], _seqs int8multirange, _unlike int8multirange) RETURNS bytea
    LANGUAGE sql
    AS $$
    SELECT string_agg(substr(coalesce(stored.digest, processed.row_digest), 1, 4), '' ORDER BY processed.seq)
    FROM unnest(_offers) AS processed
    LEFT JOIN LATERAL (
        SELECT daybook.digest_but_details(s) AS digest
        FROM daybook.statements AS s
        WHERE processed.seq <@ _unlike AND s.id = processed.id
        OFFSET 0 -- keeps this an index look-up for each row
    ) AS stored ON true
    WHERE processed.seq <@ _seqs
$$;

CREATE FUNCTION daybook.finish_erasure(_number integer) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    UPDATE daybook.erasures AS earlier
    SET finished_at = now()
    FROM daybook.erasure(_number) AS done
    WHERE earlier.number <= _number
      AND earlier.finished_at IS NULL
      AND (earlier.account, earlier.id) IS NOT DISTINCT FROM (done.account, done.id)
$$;

CREATE FUNCTION daybook.finish_expiry(_day date) RETURNS void
    LANGUAGE sql
    SET enable_seqscan TO 'on'
    SET enable_hashjoin TO 'on'
    AS $$
    SELECT daybook.lock_day(_day), daybook.lock_continuity(false), daybook.lock_continuity(true);

    -- The continuity check.
    DELETE FROM daybook.breaks WHERE business_date <= _day;
    DELETE FROM daybook.acceptances WHERE business_date <= _day;
    DELETE FROM daybook.linked_days WHERE business_date <= _day;
    DELETE FROM daybook.account_dates WHERE last_date <= _day;
    UPDATE daybook.breaks SET previous_id = NULL WHERE previous_date <= _day AND previous_id IS NOT NULL;

    -- An account that has been silent for over a year is taken to be closed. One that sends yearly statements is not.
    DELETE FROM daybook.last_closings
    WHERE business_date < _day - 400
      AND (account_hash IN (SELECT daybook.account_hash(account, currency) FROM daybook.account_dates)) IS NOT TRUE;

    -- Restatements. A later day's previewed change may have a statement that it would have moved out of this day.
    WITH moves AS (
        DELETE FROM daybook.proposals
        WHERE was_date <= _day
        RETURNING restatement, batch, (offer).seq
    )
    DELETE FROM daybook.source_rows AS given
    USING moves JOIN daybook.restatement_batches AS b USING (restatement, batch)
    WHERE (given.restatement, given.business_date, given.seq) = (b.restatement, b.business_date, moves.seq);

    DELETE FROM daybook.unlisted_ids WHERE business_date <= _day;

    UPDATE daybook.restatement_batches
    SET left_alone = NULL,
        last_error = NULL
    WHERE business_date <= _day AND num_nonnulls(left_alone, last_error) > 0;

    UPDATE daybook.restatements SET listing_error = NULL WHERE cut_through < _day AND listing_error IS NOT NULL;

    -- An erased ID may never have had more than a previewed change. It is freed once the erasure's own day has expired.
    SELECT daybook.forget_erased(ARRAY(
        SELECT id FROM daybook.erased_ids WHERE erasure IN (SELECT number FROM daybook.erasures WHERE begun_at < _day)
    ));

    -- What the day itself has for each row. If some were deleted by hand, they now count as pruned too.
    DELETE FROM daybook.repairs WHERE business_date <= _day;
    DELETE FROM daybook.losses WHERE business_date <= _day;
    DELETE FROM daybook.pruned_listings WHERE business_date <= _day;
    DELETE FROM daybook.erased_rows WHERE business_date <= _day;
    DELETE FROM daybook.verifications WHERE business_date <= _day;
    UPDATE daybook.receipts SET fingerprints = '', duplicate_hashes = '{}' WHERE business_date = _day;
    SELECT daybook.blank_errors(_day);

    UPDATE daybook.day_totals
    SET pruned = daybook.count_seqs(handled),
        pruned_seqs = handled
    FROM daybook.all_but(daybook.unnamed_seqs(_day)) AS handled
    WHERE business_date = _day;

    -- A consumer may be in the middle of an event that an erasure has published since the day expired.
    DELETE FROM daybook.events AS e
    WHERE business_date <= _day
      AND NOT EXISTS (SELECT FROM daybook.versions WHERE position = e.position OFFSET 0)
      AND NOT EXISTS (SELECT FROM daybook.subscriptions WHERE NOT e.position <@ done);

    UPDATE daybook.expired_days SET deleted_at = now() WHERE business_date = _day;
$$;

CREATE FUNCTION daybook.finish_listing(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.finish_listing_v2(_day, _generation, _token, _region, _source, _sha256, _zone => NULL)
$$;

CREATE FUNCTION daybook.finish_listing_v2(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea, _zone text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _listed    int8multirange := daybook.own_seqs(_day); -- all that the source gave
    _added     int8multirange := _listed;                -- those of them that stay in the pool
    _withdrawn int8multirange := '{}';
    _unchanged bigint[];
BEGIN
    -- If the day has been listed before, keep only the rows that are new or have changed.
    IF EXISTS (SELECT FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL) THEN
        SELECT unchanged, withdrawn
        INTO _unchanged, _withdrawn
        FROM daybook.compare_listing(_day, _listed);

        PERFORM set_config('daybook.pruning', 'pool', true); -- lets the DELETE past the append-only trigger
        DELETE FROM daybook.pool
        WHERE business_date = _day AND seq = ANY (_unchanged);
        PERFORM set_config('daybook.pruning', '', true);

        _added := daybook.own_seqs(_day);
    END IF;

    -- As in a batch's write, the lock comes first, in a statement of its own. Whatever ends this pass has then either
    -- committed, and the UPDATE sees that, or waits until this transaction has committed.
    PERFORM daybook.lock_day(_day, _shared => true);

    UPDATE daybook.listings AS listing
    SET listed_at = clock_timestamp(),
        listed = daybook.count_seqs(_listed),
        added = daybook.count_seqs(_added),
        withdrawn = _withdrawn,
        region = _region,
        zone = _zone,
        last_error = NULL,
        unreachable_since = NULL
    FROM daybook.passes AS pass
    WHERE (listing.business_date, listing.generation) = (_day, _generation)
      AND listing.listed_at IS NULL
      AND (pass.business_date, pass.generation, pass.token) = (_day, _generation, _token)
      AND pass.state = 'running'
      AND NOT pass.planned;
    IF NOT FOUND THEN
        RAISE 'pass % of % has ended or already has the source''s rows, so this attempt added none; '
            'run "starter status %" to see the day''s state', _generation, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    INSERT INTO daybook.origins (business_date, seqs, name, sha256, listing, added_by)
    VALUES (_day, _added, _source, _sha256, _generation, daybook.signature('a worker in ' || _region));
END $$;

CREATE FUNCTION daybook.finish_reconciliation(_number integer, _token uuid) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    _restatement := daybook.lock_preview(_number, _token, _shared => false);
    IF _restatement.reconciled_at IS NOT NULL THEN
        RETURN;
    END IF;

    IF daybook.has_work_left(_restatement) THEN
        PERFORM daybook.refuse_lost_work(_number);
    END IF;

    PERFORM daybook.choose_among_repeats(_restatement);

    -- These were kept only for that choice.
    DELETE FROM daybook.unlisted_ids WHERE restatement = _number;

    DELETE FROM daybook.proposals
    WHERE restatement = _number
      AND (offer).account <> _restatement.account
      AND (was).account IS DISTINCT FROM _restatement.account;

    UPDATE daybook.restatement_batches AS b
    SET (added, changed, gone, rejected, decided, passed_over, unchanged) = (
        SELECT count(*) FILTER (WHERE kind = 'added'),
               count(*) FILTER (WHERE kind = 'changed'),
               count(*) FILTER (WHERE kind = 'gone'),
               count(*) FILTER (WHERE kind = 'rejected'),
               count(*) FILTER (WHERE kind = 'decided'),
               count(*) FILTER (WHERE kind = 'passed over'),
               count(*) FILTER (WHERE kind = 'unchanged') + b.unchanged
        FROM daybook.proposals
        WHERE (restatement, batch) = (b.restatement, b.batch)
    )
    WHERE restatement = _number;

    DELETE FROM daybook.proposals WHERE restatement = _number AND kind IN ('unchanged', 'passed over');

    UPDATE daybook.restatements SET reconciled_at = now() WHERE number = _number;
END $$;

CREATE FUNCTION daybook.finish_restores(_day date, _generation integer, _offers daybook.offer[], _restores int8multirange, _rest int8multirange, OUT restored bigint, OUT unrestored bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _not_inserted int8multirange := _restores * _rest;
    _lost         int8multirange;
BEGIN
    SELECT _not_inserted - coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _lost
    FROM daybook.judge_offers(_day, _offers, _not_inserted)
    WHERE kind IN ('duplicate', 'exists');

    PERFORM daybook.raise_exceptions(_day, _offers, _lost, _processed => false);

    UPDATE daybook.exceptions
    SET lost = true,
        retryable = true,
        reason = 'its statement went missing, and cannot be restored: ' || reason
    WHERE seq = ANY (daybook.list_seqs(_lost));

    -- An earlier pass may have failed to restore a row that has succeeded this time.
    PERFORM daybook.close_retried(_day, _restores - _lost, _generation);

    restored := daybook.count_seqs(_restores - _not_inserted);
    unrestored := daybook.count_seqs(_lost);
END $$;

CREATE FUNCTION daybook.finish_source_rows(_number integer, _token uuid, _day date, _source text, _sha256 bytea) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    _restatement := daybook.lock_preview(_number, _token, _shared => false);

    IF _day <= _restatement.cut_through THEN
        RAISE 'another attempt has listed the day first' USING ERRCODE = 'serialization_failure';
    ELSIF _day > _restatement.cut_through + 1 THEN
        PERFORM daybook.refuse_lost_work(_number);
    END IF;

    PERFORM daybook.refuse_expired(_day);
    PERFORM daybook.note_gone(_restatement, _day);
    PERFORM daybook.split_source_rows(_number, _day, _source, _sha256);

    UPDATE daybook.restatements SET cut_through = _day, listing_error = NULL WHERE number = _number;
END $$;

CREATE FUNCTION daybook.first_closed_change(_number integer, _void boolean) RETURNS date
    LANGUAGE sql STABLE
    AS $$
    SELECT min(first_day)
    FROM daybook.closed_through() AS closed_through,
         daybook.restatement_batches AS b,
         LATERAL (
             -- Only a reconciliation moves statements, and so only its proposals have the date that they move from.
             SELECT least(b.business_date, min(was_date))
             FROM daybook.proposals
             WHERE (restatement, batch, kind) = (b.restatement, b.batch, 'changed')
               AND b.listed_at IS NOT NULL
               AND closed_through IS NOT NULL
         ) AS changed (first_day)
    WHERE b.restatement = _number AND daybook.is_to_apply(b, _void) AND first_day <= closed_through
$$;

CREATE FUNCTION daybook.first_reused(_day date, _unnamed int8multirange) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _waiting    int8multirange;
    _other_days date[];
    _taken      int8multirange;
    _pruned     int8multirange;
BEGIN
    -- Narrow each range of _unnamed to its first and last waiting row, without reading the rows in between. So _waiting
    -- may also include seqs that only other days' rows have.
    SELECT range_agg(int8range(first_seq, last_seq + 1))
    INTO _waiting
    FROM unnest(_unnamed) AS gap,
    LATERAL (
        SELECT min(seq) AS first_seq, max(seq) AS last_seq
        FROM daybook.pool
        WHERE business_date = _day AND seq >= lower(gap) AND seq < upper(gap)
    ) AS bounds
    WHERE first_seq IS NOT NULL;

    -- Find those of them that other days have used. Only the days whose span overlaps need a closer look.
    _other_days := ARRAY(SELECT business_date FROM daybook.day_totals WHERE business_date <> _day AND span && _waiting);

    WITH used_by_other_days (seqs) AS (
        SELECT recorded_seqs + duplicate_seqs + exception_seqs
        FROM daybook.receipts
        WHERE business_date = ANY (_other_days)
        UNION ALL
        SELECT seqs
        FROM daybook.batches
        WHERE business_date = ANY (_other_days)
    )
    SELECT coalesce(range_agg(seqs * _waiting), '{}')
    INTO _taken
    FROM used_by_other_days;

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
        SELECT _seqs - coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _pruned
        FROM daybook.pool_rows(_day, _seqs);
    END IF;

    RETURN QUERY
    WITH recorded_rows AS (
        SELECT seq, id FROM daybook.pool_rows(_day, _seqs)
        UNION ALL
        SELECT seq, id FROM daybook.pruned_ids(_day, _pruned) WHERE NOT isempty(_pruned)
    ),
    -- Version 1 is in daybook.versions if the statement has ever been changed or deleted, and otherwise in
    -- daybook.statements.
    originals AS (
        SELECT recorded_rows.seq,
               kept.id IS NOT NULL AS has_versions,
               CASE
                   WHEN kept.id IS NULL THEN (SELECT s FROM daybook.statements AS s WHERE s.id = recorded_rows.id)
                   ELSE jsonb_populate_record(NULL::daybook.statements, kept.statement)
               END AS original
        FROM recorded_rows
        LEFT JOIN LATERAL (
            SELECT id, statement
            FROM daybook.versions
            WHERE id = recorded_rows.id AND version = 1
              AND EXISTS (SELECT FROM daybook.versions) -- skips every look-up while the table is empty
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS kept ON true
        OFFSET 0 -- computes "original" once for each row, and not once for each of its fields
    )
    SELECT 'recorded', 1, (original).id, (original).business_date,
           (original).account, (original).currency, (original).region,
           (original).opening, (original).credits, (original).debits, (original).closing, (original).details,
           NULL::jsonb
    FROM originals
    WHERE CASE
        WHEN (original).pool_seq = seq THEN true
        WHEN has_versions THEN false
        ELSE NOT daybook.is_written_off(_day, seq)
    END;
END $$;

CREATE FUNCTION daybook.flag_on(name text, account text, region text DEFAULT NULL::text, amount numeric DEFAULT NULL::numeric, as_of timestamp with time zone DEFAULT 'infinity'::timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
    SELECT coalesce((
        -- The first four bytes of the hash put each account into one of 10,000 buckets.
        SELECT ('x' || encode(substr(account_hash, 1, 4), 'hex'))::bit(32)::bigint % 10000 < f.percent * 100
               AND (f.regions IS NULL OR $3 = ANY (f.regions))
               AND (f.max_amount IS NULL OR $4 <= f.max_amount)
        FROM daybook.flag_changes AS f,
             (SELECT sha256(convert_to($1 || ':' || coalesce($2, ''), 'UTF8'))) AS hashed (account_hash)
        WHERE f.name = $1 AND f.changed_at <= $5
        ORDER BY f.version DESC
        LIMIT 1
    ), false)
$_$;

CREATE FUNCTION daybook.forget_erased(_ids text[]) RETURNS void
    LANGUAGE sql
    AS $$
    DELETE FROM daybook.erased_ids
    WHERE EXISTS (SELECT FROM daybook.erased_ids) -- skips every look-up while the table is empty
      AND id = ANY (_ids)
      AND NOT EXISTS (SELECT FROM daybook.days_with_id(id))
$$;

CREATE FUNCTION daybook.forget_ids(_ids text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    DELETE FROM daybook.vacancies WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.vacancies);

    DELETE FROM daybook.damage WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.damage);

    UPDATE daybook.repairs SET found = NULL WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.repairs);

    -- An open conflict is a new use of the ID that came before this deletion. A re-run can now record it.
    UPDATE daybook.exceptions
    SET stored = NULL,
        previous = NULL,
        retryable = retryable OR (kind = 'conflict' AND resolution IS NULL AND NOT daybook.is_erased(id))
    WHERE id = ANY (_ids) AND EXISTS (SELECT FROM daybook.exceptions);

    PERFORM daybook.forget_erased(_ids);
END $$;

CREATE FUNCTION daybook.fully_linked_days(_half boolean, _days daterange) RETURNS date[]
    LANGUAGE sql STABLE
    AS $$
    SELECT ARRAY(
        SELECT business_date
        FROM daybook.linked_days AS checked,
             daybook.change_counters(checked.business_date) AS counters
        WHERE half = _half
          AND business_date <@ _days
          AND in_account_dates -- otherwise daybook.fill_account_dates has yet to confirm that the day is complete
          AND (checked.recorded, checked.amendments) = (counters.recorded, counters.amendments)
        EXCEPT
        SELECT business_date FROM daybook.deletions
        EXCEPT
        SELECT business_date FROM daybook.day_totals WHERE had_deletions
        EXCEPT
        SELECT business_date FROM daybook.damage
    )
$$;

CREATE FUNCTION daybook.gap_between(s daybook.statements, o daybook.offer) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT greatest(
        abs(o.opening - s.opening), abs(o.credits - s.credits), abs(o.debits - s.debits), abs(o.closing - s.closing)
    )
$$;

CREATE FUNCTION daybook.guard_flags(_day date, _generation integer) RETURNS text[]
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_flags();

    INSERT INTO daybook.flag_changes (
        name, percent, regions, max_amount, guard, guard_sample, changed_by, why, tripped_date, tripped_generation
    )
    SELECT f.name, 0, f.regions, f.max_amount, f.guard, f.guard_sample, 'guard',
           format('the exception rate was %s in %s, above the limit of %s%%',
                  over_limit.exceptions, over_limit.statements, trim_scale(f.guard)),
           _day, _generation
    FROM daybook.flags AS f,
         LATERAL (
             SELECT sum(statements) AS statements, sum(exceptions) AS exceptions
             FROM daybook.flag_tallies
             WHERE version = f.version AND is_on
             GROUP BY ROLLUP (business_date) -- a row for each day, and a row with a NULL date for all days
             HAVING coalesce(business_date, _day) = _day
                AND sum(statements) >= f.guard_sample
                AND sum(exceptions) * 100 > f.guard * sum(statements)
             LIMIT 1
         ) AS over_limit
    WHERE f.guard IS NOT NULL AND f.percent > 0;

    SELECT ARRAY(
        SELECT name
        FROM daybook.flag_changes
        WHERE tripped_date = _day AND tripped_generation = _generation
        ORDER BY version
    );
$$;

CREATE FUNCTION daybook.half_of(_account text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT hashtext(_account COLLATE "C") < 0
$$;

CREATE FUNCTION daybook.handled_after(_day date, _generation integer) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _span     int8range;
    _new_rows bigint;
BEGIN
    SELECT int8range(
               min(least(lower(recorded_seqs), lower(duplicate_seqs), lower(exception_seqs))),
               max(greatest(upper(recorded_seqs), upper(duplicate_seqs), upper(exception_seqs)))
           ),
           sum(recorded + duplicates + exceptions - healed)
    INTO _span, _new_rows
    FROM daybook.receipts
    WHERE business_date = _day AND generation > _generation;

    IF _new_rows IS NULL THEN
        RETURN '{}';
    END IF;

    -- The receipts count each row once. If they count as many as they span, there is no gap, and no need to unite their
    -- sets, which is slow when each has thousands of ranges.
    IF _new_rows = upper(_span) - lower(_span) THEN
        RETURN multirange(_span);
    END IF;

    RETURN (
        SELECT coalesce(range_agg(recorded_seqs + duplicate_seqs + exception_seqs), '{}')
        FROM daybook.receipts
        WHERE business_date = _day AND generation > _generation
    );
END $$;

CREATE FUNCTION daybook.handled_rows(_day date) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    SELECT daybook.all_but(
        daybook.unnamed_seqs(_day)
        + coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}')
    )
$$;

CREATE FUNCTION daybook.has_history(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.passes WHERE business_date IN (_day - 7, _day - 14, _day - 21, _day - 28))
       AND EXISTS (SELECT FROM daybook.receipts WHERE business_date BETWEEN _day - 28 AND _day - 1)
$$;

CREATE FUNCTION daybook.has_no_rows_to_handle(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT (SELECT state FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1)
           IS NOT DISTINCT FROM 'settled'
           AND waiting = 0
           AND NOT daybook.is_unlisted(_day)
    FROM daybook.day(_day)
$$;

CREATE FUNCTION daybook.has_short_gaps(_seqs int8multirange) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT upper(_seqs) - lower(_seqs) < 8 * (SELECT count(*) - 1 FROM unnest(_seqs))
$$;

CREATE FUNCTION daybook.has_work_left(r daybook.restatements) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT r.cut_through < r.last_date
        OR EXISTS (SELECT FROM daybook.restatement_batches WHERE restatement = r.number AND changed IS NULL)
$$;

CREATE FUNCTION daybook.hashed_rows(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, id text, id_hash bigint, row_hash bigint)
    LANGUAGE sql STABLE
    AS $$
    SELECT seq,
           id,
           hashtextextended(id, 0),
           coalesce(
               CASE WHEN invalid = daybook.erased_text() THEN (
                   SELECT row_hash FROM daybook.erased_rows WHERE (business_date, seq) = (_day, pool_row.seq)
               ) END,
               ('x' || encode(substr(sha256(convert_to(content, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint
           )
    FROM daybook.pool_rows(_day, _seqs) AS pool_row,
         LATERAL (
             SELECT ROW(id, account, currency, region, opening, credits, debits, closing, details, invalid)::text
         ) AS whole_row (content)
$$;

CREATE FUNCTION daybook.highest_seq() RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT greatest(
        (SELECT max(upper(span)) - 1 FROM daybook.day_totals),
        -- The pool's index begins with the date, so this takes one look-up for each day.
        (SELECT max((SELECT max(seq) FROM daybook.pool WHERE business_date = known_day))
         FROM daybook.dates(NULL) AS known_day)
    )
$$;

CREATE FUNCTION daybook.ids_of_account(_account text) RETURNS SETOF text
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT id
    FROM (
        SELECT id FROM daybook.statements WHERE account = _account
        UNION
        SELECT id FROM daybook.pool WHERE account = _account
        UNION
        SELECT id FROM daybook.source_rows WHERE account = _account
        UNION
        SELECT id FROM daybook.versions WHERE statement ->> 'account' = _account
        UNION
        SELECT id FROM daybook.repairs WHERE found ->> 'account' = _account
        UNION
        SELECT id
        FROM daybook.exceptions
        WHERE _account IN (offered ->> 'account', stored ->> 'account', previous ->> 'account')
        UNION
        SELECT (offer).id FROM daybook.proposals WHERE _account IN ((was).account, (offer).account)
    ) AS known
    WHERE daybook.is_usable_id(id)
    ORDER BY id
$$;

CREATE FUNCTION daybook.insert_offers(_day date, _offers daybook.offer[], _followers int8multirange, _query_first boolean, OUT inserted integer, OUT rest int8multirange) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _claimed boolean := false; -- whether a missing statement has a claim to any of these IDs
    _void    text[] := '{}';   -- those of them that are void
BEGIN
    IF daybook.is_closed(_day) THEN
        SELECT 0, coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO inserted, rest
        FROM unnest(_offers);
        RETURN;
    END IF;

    IF EXISTS (SELECT FROM daybook.losses) THEN
        _claimed := EXISTS (SELECT FROM daybook.losses WHERE id = ANY (ARRAY(SELECT id FROM unnest(_offers))));
    END IF;

    IF EXISTS (SELECT FROM daybook.vacancies) THEN
        _void := ARRAY(
            SELECT id
            FROM daybook.vacancies, daybook.voided(id)
            WHERE id = ANY (ARRAY(SELECT id FROM unnest(_offers)))
        );
    END IF;

    -- Try a plain INSERT first, because ON CONFLICT searches the index twice for every row.
    IF NOT _query_first AND NOT _claimed AND _void = '{}' THEN
        BEGIN
            INSERT INTO daybook.statements (
                id, business_date, account, currency, region, opening, credits, debits, closing, details,
                pool_seq, input_digest, row_digest
            )
            SELECT id, _day, account, currency, region, opening, credits, debits, closing, details,
                   seq, input_digest, daybook.with_details(row_digest, details)
            FROM unnest(_offers)
            WHERE leads;

            GET DIAGNOSTICS inserted = ROW_COUNT;
            rest := _followers;
            RETURN;
        EXCEPTION WHEN unique_violation THEN
            NULL; -- some ID is already stored: the INSERT is rolled back, and the one below takes over
        END;
    END IF;

    WITH inserted_rows AS (
        INSERT INTO daybook.statements (
            id, business_date, account, currency, region, opening, credits, debits, closing, details,
            pool_seq, input_digest, row_digest
        )
        SELECT id, _day, account, currency, region, opening, credits, debits, closing, details,
               seq, input_digest, daybook.with_details(row_digest, details)
        FROM unnest(_offers) AS o
        -- If a missing statement claims the ID, only a valid restore of it is inserted. Otherwise the leading row is.
        WHERE coalesce((SELECT l.seq = o.seq AND o.reason IS NULL FROM daybook.losses AS l WHERE l.id = o.id), leads)
          AND id NOT IN (SELECT unnest(_void))
          -- Where the flag insert-first is off, look for the ID before inserting it.
          AND NOT (query_first AND (SELECT true FROM daybook.statements AS s WHERE s.id = o.id) IS NOT NULL)
        -- Even then the ID may have been stored between the lookup and the insert.
        ON CONFLICT (id) DO NOTHING
        RETURNING pool_seq
    ),
    not_inserted AS (
        SELECT seq FROM unnest(_offers)
        EXCEPT
        SELECT pool_seq FROM inserted_rows
    )
    SELECT (SELECT count(*) FROM inserted_rows), coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO inserted, rest
    FROM not_inserted;
END $$;

CREATE FUNCTION daybook.insert_statements(_new daybook.statements[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.statements (
        id, business_date, account, currency, region, opening, credits, debits, closing, details,
        recorded_at, pool_seq, input_digest, row_digest
    )
    SELECT id, business_date, account, currency, region, opening, credits, debits, closing, details,
           recorded_at, pool_seq, input_digest, row_digest
    FROM unnest(_new)
    ORDER BY id -- every writer inserts in this order, to avoid deadlocks
$$;

CREATE FUNCTION daybook.intact_seqs(_day date, _seqs int8multirange) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    WITH to_look_up (seqs) AS MATERIALIZED (
        SELECT CASE
            WHEN daybook.count_seqs(_seqs) * 20 < sum(recorded) THEN _seqs
            ELSE _seqs * (
                daybook.unmatched_seqs(_day, range_merge(_seqs))
                + (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
                   FROM daybook.altered_statements(_day, range_merge(_seqs)))
            )
        END
        FROM daybook.receipts
        WHERE business_date = _day
    )
    SELECT _seqs - to_look_up.seqs + (
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        FROM daybook.conditions_of(_day, to_look_up.seqs)
        WHERE condition = 'intact'
    )
    FROM to_look_up
$$;

CREATE FUNCTION daybook.is_checked(_day date) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _halves_checked bigint;
BEGIN
    SELECT count(*)
    INTO _halves_checked
    FROM daybook.linked_days
    JOIN daybook.change_counters(_day) USING (recorded, amendments)
    WHERE business_date = _day;

    RETURN _halves_checked = 2 OR daybook.is_expired(_day);
END $$;

CREATE FUNCTION daybook.is_closed(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(_day <= daybook.closed_through(), false)
$$;

CREATE FUNCTION daybook.is_damaged(s daybook.statements, _seq bigint, _digest bytea) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN s.id IS NULL THEN _seq IS NOT NULL
        WHEN daybook.is_void(s.id) THEN true
        WHEN _seq IS NOT NULL AND s.pool_seq IS DISTINCT FROM _seq THEN true
        WHEN s.pool_seq IS NULL AND s.row_digest IS NULL THEN false -- another program wrote it
        ELSE s.row_digest IS DISTINCT FROM daybook.row_digest(s) OR coalesce(s.row_digest <> _digest, false)
    END
$$;

CREATE TABLE daybook.source_rows (
    restatement integer NOT NULL,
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
    size integer GENERATED ALWAYS AS ((((((octet_length(id) + COALESCE(octet_length(account), 0)) + COALESCE(octet_length(currency), 0)) + COALESCE(octet_length(region), 0)) + COALESCE(octet_length(invalid), 0)) + COALESCE(octet_length((details)::text), 0))) STORED
);

CREATE FUNCTION daybook.is_decided_against(given daybook.source_rows, o daybook.offer, _seq bigint, _decided_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.decided_against(o.id, _seq, _decided_at) AS earlier
        WHERE (earlier ->> 'row_digest')::bytea = daybook.with_details(o.row_digest, o.details)
           OR ((earlier ->> 'input_digest')::bytea = o.input_digest
               AND (given.account, given.currency, given.opening, given.credits, given.debits) IS NOT NULL)
    )
$$;

CREATE FUNCTION daybook.is_erased(_id text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.erased_ids WHERE id = _id)
$$;

CREATE FUNCTION daybook.is_expired(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(_day <= daybook.expired_through(), false)
$$;

CREATE FUNCTION daybook.is_listed(_day date, _seq bigint) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.origins WHERE business_date = _day AND listing IS NOT NULL AND _seq <@ seqs)
$$;

CREATE FUNCTION daybook.is_pass(_day date, _generation integer, _token uuid) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.passes
        WHERE (business_date, generation) = (_day, _generation)
          AND (_token IS NULL OR token = _token)
    )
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

CREATE FUNCTION daybook.is_set_aside(r daybook.receipts) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $$
    SELECT r.region = 'set aside'
$$;

CREATE FUNCTION daybook.is_settled(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN (SELECT state
              FROM daybook.passes
              WHERE business_date = _day
              ORDER BY generation DESC
              LIMIT 1) = 'settled'
        THEN (SELECT state = 'settled' FROM daybook.day(_day))
        ELSE false
    END
$$;

CREATE FUNCTION daybook.is_to_apply(b daybook.restatement_batches, _void boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT b.applied IS NULL AND (b.added + b.changed > 0 OR (_void AND b.gone > 0))
$$;

CREATE FUNCTION daybook.is_unlisted(_day date, _asked boolean DEFAULT false) RETURNS boolean
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _unlisted boolean;
BEGIN
    WITH listing_counts AS (
        SELECT count(*) AS begun, count(listed_at) AS finished
        FROM daybook.listings
        WHERE business_date = _day
    )
    SELECT source
           AND (_day >= source_from OR _asked OR begun > 0)
           AND finished = 0
           AND NOT daybook.settled_since_end(_day)
           AND NOT daybook.is_expired(_day)
    INTO _unlisted
    FROM daybook.settings, listing_counts;

    RETURN _unlisted;
END $$;

CREATE FUNCTION daybook.is_usable_id(_id text) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $$
    SELECT octet_length(_id) BETWEEN 1 AND 1024
$$;

CREATE FUNCTION daybook.is_void(_id text) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (SELECT FROM daybook.voided(_id))
$$;

CREATE FUNCTION daybook.is_written_off(_day date, _seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM daybook.exceptions
        WHERE (seq, business_date) = (_seq, _day) AND lost AND resolution <> 'retried'
    ) THEN
        RAISE 'the statement of row % of % is missing, so the change feed stops before it; run "starter verify %" to '
            'see what is missing and how to restore it', _seq, _day, _day
            USING ERRCODE = 'YB007';
    END IF;

    RETURN true;
END $$;

CREATE FUNCTION daybook.judge_offers(_day date, _offers daybook.offer[], _seqs int8multirange) RETURNS TABLE(seq bigint, offer daybook.offer, stored daybook.statements, claimed boolean, kind text)
    LANGUAGE sql STABLE
    AS $$
    SELECT o.seq,
           o,
           s.whole,
           claimed,
           CASE
               WHEN equal AND o.query_first AND NOT (SELECT daybook.is_closed(_day)) THEN 'exists'
               WHEN equal THEN 'duplicate'
               WHEN o.account IS NULL THEN 'invalid' -- a worker sends an invalid row without an account
               WHEN s.id IS NOT NULL OR void.how IS NOT NULL OR o.reason IS NOT NULL THEN 'conflict'
               WHEN (SELECT daybook.is_closed(_day)) THEN 'closed'
               WHEN claimed THEN 'conflict'
           END
    FROM unnest(_offers) AS o
    LEFT JOIN LATERAL (
        SELECT t.*, t AS whole
        FROM daybook.statements AS t
        WHERE id = o.id
        OFFSET 0 -- one index lookup for each row, whatever the planner estimates
    ) AS s ON true
    LEFT JOIN LATERAL (SELECT * FROM daybook.voided(o.id) WHERE s.id IS NULL OFFSET 0) AS void ON true,
    LATERAL (
        SELECT CASE
                   WHEN s.input_digest IS NOT NULL THEN s.input_digest = o.input_digest
                   WHEN void.how IS NOT NULL THEN (void.statement ->> 'input_digest')::bytea = o.input_digest
                   -- A statement that another program wrote has no digest, and is compared column by column.
                   ELSE daybook.agrees(s.whole, _day, o)
               END AS equal,
               s.id IS NULL
                   AND void.how IS NULL
                   AND o.account IS NOT NULL
                   AND (SELECT true FROM daybook.losses AS l WHERE l.id = o.id) IS NOT NULL AS claimed
    ) AS compared
    WHERE o.seq <@ _seqs
$$;

CREATE FUNCTION daybook.judge_size(_day date, _recorded bigint, _waiting bigint, OUT small jsonb, OUT empty_listing boolean) RETURNS record
    LANGUAGE plpgsql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    _usual   numeric;
    _least   numeric;
    _arrived bigint;
BEGIN
    empty_listing := false;
    IF EXISTS (SELECT FROM daybook.expectations WHERE business_date = _day)
       OR EXISTS (SELECT FROM daybook.size_exemptions WHERE business_date = _day)
       OR daybook.is_expired(_day)
    THEN
        RETURN;
    END IF;

    IF (SELECT max(listed) FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL) = 0 THEN
        empty_listing := NOT daybook.has_history(_day);
    END IF;

    -- Counting what has arrived is costly, so it is done only if the day's own counts are too low.
    _usual := daybook.usual_size(_day);
    _least := _usual * (SELECT min_size_percent FROM daybook.settings) / 100;
    IF _recorded + _waiting < _least THEN
        _arrived := daybook.arrived(_day) + _waiting;
        IF _arrived < _least THEN
            small := jsonb_build_object('statements', _arrived, 'usual', round(_usual));
        END IF;
    END IF;
END $$;

CREATE FUNCTION daybook.keep_differences(b daybook.restatement_batches, _account text, _offers daybook.offer[]) RETURNS void
    LANGUAGE sql
    AS $$
    -- Each OFFSET 0 keeps its subquery an index look-up for each row, or computes a step's columns only once.
    WITH looked_up AS (
        SELECT o, given, stored, latest.made_at AS versioned_at,
               coalesce(latest.version, ((stored).id IS NOT NULL)::integer) AS version,
               -- No decision can have been made on an ID that has neither a version nor an exception.
               latest.id IS NOT NULL OR EXISTS (SELECT FROM daybook.exceptions WHERE id = o.id OFFSET 0) AS has_history
        FROM unnest(_offers) AS o
        CROSS JOIN LATERAL (
            SELECT (SELECT s FROM daybook.statements AS s WHERE s.id = o.id),
                   (SELECT r
                    FROM daybook.source_rows AS r
                    WHERE (restatement, business_date, seq) = (b.restatement, b.business_date, o.seq))
            OFFSET 0
        ) AS found (stored, given)
        LEFT JOIN daybook.last_version(o.id) AS latest ON true
        OFFSET 0
    ),
    -- A rejected row whose account nobody knows could be this account's. And a valid row with a repeated ID is needed
    -- to choose among that ID's rows, whatever its account.
    wanted AS (
        SELECT *, CASE WHEN has_history THEN daybook.decided_at((o).id, (stored).pool_seq) END AS decided_at
        FROM looked_up
        WHERE _account IS NULL
           OR _account IN (coalesce((o).account, (given).account, (stored).account, _account), (stored).account)
           OR ((o).reason IS NULL AND (o).seq <@ b.repeats)
        OFFSET 0
    ),
    judged AS (
        SELECT *, CASE
            WHEN daybook.agrees(stored, b.business_date, o) THEN 'unchanged'
            WHEN (o).reason IS NOT NULL THEN 'rejected'
            WHEN greatest((stored).recorded_at, versioned_at) >= b.listed_at THEN 'passed over'
            WHEN daybook.condition_of((o).id) IN ('missing', 'altered') THEN 'damaged'
            WHEN (stored).business_date <= (SELECT daybook.expired_through()) THEN 'decided'
            WHEN has_history AND daybook.is_decided_against(given, o, (stored).pool_seq, decided_at) THEN 'decided'
            WHEN (stored).id IS NULL THEN 'added'
            WHEN nullif((given).details, 'null') IS NULL
             AND (SELECT erased_hash IS NOT NULL FROM daybook.erased_ids WHERE id = (o).id) THEN 'erased at source'
            ELSE 'changed'
        END AS kind
        FROM wanted
        OFFSET 0
    )
    INSERT INTO daybook.proposals (restatement, batch, kind, version, gap, was_date, was, offer, overrides_decision)
    SELECT b.restatement,
           b.batch,
           CASE WHEN own_reason IS NOT NULL THEN 'rejected' ELSE kind END,
           version,
           CASE
               WHEN kind = 'rejected' OR own_reason IS NOT NULL THEN NULL
               WHEN (stored).id IS NULL THEN greatest((o).credits, (o).debits)
               ELSE daybook.gap_between(stored, o)
           END,
           (stored).business_date,
           daybook.as_offer(stored),
           CASE
               WHEN own_reason IS NOT NULL THEN jsonb_populate_record(o, jsonb_build_object('reason', own_reason))
               ELSE o
           END,
           decided_at IS NOT NULL
    FROM judged, LATERAL (
        SELECT CASE kind
            WHEN 'damaged' THEN 'its statement has been deleted or altered by hand; run "starter verify" for its day'
            WHEN 'erased at source' THEN daybook.erased_at_source_text()
        END
    ) AS refusal (own_reason)
$$;

CREATE FUNCTION daybook.keep_first_versions(_ids text[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(s), recorded_at
    FROM daybook.statements AS s
    WHERE id = ANY (_ids) AND pool_seq IS NOT NULL
    ON CONFLICT DO NOTHING
$$;

CREATE FUNCTION daybook.keep_from_closing(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.lock_closing(_shared => true)
    FROM daybook.settings
    WHERE _day < since OR EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'settled')
$$;

CREATE FUNCTION daybook.keep_past_ends() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH have_run AS (
        SELECT business_date
        FROM daybook.passes
        GROUP BY business_date
        HAVING max(requested_at) >= daybook.day_end(business_date)
    )
    INSERT INTO daybook.past_ends (business_date, ended_at)
    SELECT kept, daybook.day_end(kept)
    FROM have_run, unnest(ARRAY[business_date - 1, business_date]) AS kept
    ON CONFLICT DO NOTHING;

    RETURN NEW;
END $$;

CREATE FUNCTION daybook.keep_versions() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
BEGIN
    IF current_setting('daybook.correcting', true) = 'on' THEN -- a correction, a void, an erasure or an expiry
        RETURN NULL;
    END IF;

    -- Raise the revision of each of these days, and make its next pass a full pass, which looks for missing statements.
    INSERT INTO daybook.deletions (business_date, revision_step, unsettles)
    SELECT business_date,
           daybook.revision_step(),
           bool_or((SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL)
    FROM old_rows AS old_row
    GROUP BY business_date;

    -- Keep version 1, unless it is kept already. A row that does not match its digest is not what Daybook recorded, and
    -- is not worth keeping. CASE makes sure that the digest is computed only where it is needed.
    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(old_row), recorded_at
    FROM old_rows AS old_row
    WHERE CASE
        WHEN (SELECT true FROM daybook.versions AS v WHERE v.id = old_row.id AND version = 1) THEN false
        ELSE row_digest = daybook.row_digest(ROW(old_row.*)::daybook.statements)
    END;

    -- Note the IDs that are left with versions and no statement.
    INSERT INTO daybook.vacancies
    SELECT id
    FROM old_rows AS old_row
    WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL
      AND (SELECT true FROM daybook.versions AS v WHERE v.id = old_row.id AND version = 1)
    ON CONFLICT DO NOTHING;

    -- A closed day's statement claims its ID at once, so that no open day can take that before it is put back.
    INSERT INTO daybook.losses (id, business_date, seq)
    SELECT id, business_date, pool_seq
    FROM old_rows AS old_row
    WHERE business_date <= (SELECT daybook.closed_through())
      AND pool_seq IS NOT NULL
      AND (SELECT true FROM daybook.statements AS s WHERE s.id = old_row.id) IS NULL
    ON CONFLICT DO NOTHING;

    -- Note the statements that are no longer as their latest versions say. One that has been restored from a resend
    -- comes from another pool row than its version does, so either row is right.
    WITH noted AS (
        INSERT INTO daybook.damage (business_date, id, pool_seq, row_digest)
        SELECT latest.business_date, latest.id, coalesce(old_row.pool_seq, latest.pool_seq), kept.row_digest
        FROM old_rows AS old_row
        CROSS JOIN daybook.last_version(old_row.id) AS latest
        CROSS JOIN LATERAL (SELECT (latest.statement ->> 'row_digest')::bytea) AS kept (row_digest)
        LEFT JOIN LATERAL (
            SELECT s AS whole_row
            FROM daybook.statements AS s
            WHERE s.id = old_row.id
            OFFSET 0 -- keeps this an index look-up for each row
        ) AS stored ON true
        WHERE kept.row_digest IS NOT NULL
          AND daybook.is_damaged(
              stored.whole_row,
              CASE WHEN (stored.whole_row).pool_seq = old_row.pool_seq THEN old_row.pool_seq ELSE latest.pool_seq END,
              kept.row_digest
          )
        RETURNING business_date
    )
    -- A row that is deleted after an earlier edit has moved it is missing from its own day.
    INSERT INTO daybook.deletions (business_date, unsettles)
    SELECT business_date, true
    FROM (SELECT business_date FROM noted EXCEPT SELECT business_date FROM old_rows) AS own_days
    WHERE TG_OP = 'DELETE';

    -- An update may also have left an altered row under another ID, or in another day.
    IF TG_OP = 'UPDATE' THEN
        INSERT INTO daybook.damage (business_date, id)
        SELECT business_date, id
        FROM new_rows AS new_row
        WHERE daybook.is_damaged(ROW(new_row.*)::daybook.statements, NULL, NULL);

        INSERT INTO daybook.deletions (business_date, revision_step)
        SELECT business_date, daybook.revision_step()
        FROM (SELECT business_date FROM new_rows EXCEPT SELECT business_date FROM old_rows) AS other_days;
    END IF;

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
    SELECT ARRAY(
        SELECT seq
        FROM daybook.exceptions
        WHERE seq = ANY (daybook.list_seqs(b.retries + b.restores))
          AND business_date = b.business_date
          AND resolution IS NULL
          AND strpos(reason, _mark) > 0
        ORDER BY seq
    )
$$;

CREATE FUNCTION daybook.largest_proposals(_number integer, _limit integer) RETURNS TABLE(id text, date date, fields jsonb)
    LANGUAGE sql STABLE
    AS $$
    SELECT id, date, fields FROM daybook.largest_proposals_v2(_number, _limit)
$$;

CREATE FUNCTION daybook.largest_proposals_v2(_number integer, _limit integer) RETURNS TABLE(kind text, id text, date date, fields jsonb)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH largest AS (
        SELECT *
        FROM daybook.proposals
        WHERE restatement = _number AND kind IN ('added', 'changed', 'gone') AND gap IS NOT NULL
        ORDER BY gap DESC, batch
        LIMIT _limit
    )
    SELECT kind, (offer).id, business_date,
           daybook.side_by_side(
               daybook.offer_as_json(coalesce(was_date, business_date), was),
               daybook.offer_as_json(business_date, offer)
           )
    FROM largest
    JOIN daybook.restatement_batches USING (restatement, batch)
    ORDER BY gap DESC, (offer).id
$$;

CREATE FUNCTION daybook.largest_regions(_day date, _seqs int8multirange) RETURNS text[]
    LANGUAGE sql STABLE
    AS $_$
    -- MATERIALIZED, so that the pattern is matched once for each region and not once for each row.
    WITH sizes AS MATERIALIZED (
        SELECT region, count(*) AS row_count
        FROM daybook.pool_rows(_day, _seqs)
        GROUP BY region
    )
    SELECT ARRAY(
        SELECT region
        FROM sizes
        WHERE region ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$'
        ORDER BY row_count DESC, region
        LIMIT 32
    )
$_$;

CREATE FUNCTION daybook.last_closing() RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(number), 0)
    FROM daybook.closings
$$;

CREATE FUNCTION daybook.last_day_past(_period text) RETURNS date
    LANGUAGE sql STABLE
    AS $$
    SELECT (daybook.last_ended(now()) - nullif(_period, '')::interval)::date
$$;

CREATE FUNCTION daybook.last_ended(_at timestamp with time zone) RETURNS date
    LANGUAGE sql STABLE
    AS $$
    SELECT max(candidate)
    FROM generate_series(-3, 1) AS n,
         LATERAL (SELECT (_at AT TIME ZONE 'UTC')::date + n) AS nearby (candidate)
    WHERE daybook.day_end(candidate) <= _at
$$;

CREATE FUNCTION daybook.last_error(_day date, _generation integer) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        (SELECT last_error
         FROM daybook.listings
         WHERE (business_date, generation) = (_day, _generation)),

        (SELECT format('batch %s: %s', batch, last_error)
         FROM daybook.batches AS b
         WHERE (business_date, generation) = (_day, _generation)
           AND last_error IS NOT NULL
           AND NOT EXISTS (
               SELECT
               FROM daybook.receipts
               WHERE (business_date, generation, batch) = (b.business_date, b.generation, b.batch)
           )
         ORDER BY batch
         LIMIT 1)
    )
$$;

CREATE FUNCTION daybook.last_finished(_day date, _before integer DEFAULT 2147483647) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(generation), 0)
    FROM daybook.passes
    WHERE business_date = _day
      AND state IN ('settled', 'ahead')
      AND generation < _before
$$;

CREATE FUNCTION daybook.last_version(_id text) RETURNS SETOF daybook.versions
    LANGUAGE sql STABLE
    AS $$
    SELECT *
    FROM daybook.versions
    WHERE id = _id
    ORDER BY version DESC
    LIMIT 1
$$;

CREATE FUNCTION daybook.links_of(_account text, _currency text, _day date) RETURNS TABLE(place tid, link daybook.links)
    LANGUAGE sql STABLE
    AS $$
    SELECT ctid, links
    FROM daybook.links
    WHERE (business_date, account, currency) = (_day, _account, _currency)
    OFFSET 0
$$;

CREATE FUNCTION daybook.list_seqs(_seqs int8multirange) RETURNS bigint[]
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ARRAY(
        SELECT generate_series(lower(r), upper(r) - 1)
        FROM unnest(_seqs) AS r
    )
$$;

CREATE FUNCTION daybook.listed_rows(_day date) RETURNS TABLE(listing integer, seq bigint, id_hash bigint, row_hash bigint)
    LANGUAGE sql STABLE
    AS $$
    WITH deliveries AS MATERIALIZED (
        SELECT seqs, (row_number() OVER (ORDER BY lower(seqs)))::integer AS place
        FROM daybook.origins
        WHERE business_date = _day AND listing IS NOT NULL
    )
    SELECT place, seq, id_hash, row_hash
    FROM deliveries, daybook.hashed_rows(_day, seqs)
    UNION ALL
    SELECT place, NULL, unnest(id_hashes), unnest(row_hashes)
    FROM deliveries
    JOIN daybook.pruned_listings AS pruned ON pruned.business_date = _day AND pruned.seqs && deliveries.seqs
$$;

CREATE FUNCTION daybook.listed_seqs(_day date) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(range_agg(seqs), '{}')
    FROM daybook.origins
    WHERE business_date = _day AND listing IS NOT NULL
$$;

CREATE FUNCTION daybook.listing_scope(_day date) RETURNS TABLE(starts_at timestamp with time zone, ends_at timestamp with time zone, listed_zone text, default_zone text)
    LANGUAGE sql STABLE
    AS $$
    SELECT daybook.day_end(_day - 1),
           daybook.day_end(_day),
           (SELECT zone
            FROM daybook.listings
            WHERE business_date = _day AND listed_at IS NOT NULL
            ORDER BY generation
            LIMIT 1),
           (SELECT zone
            FROM daybook.settings
            WHERE NOT EXISTS (SELECT FROM daybook.listings WHERE listed_at IS NOT NULL AND listings.zone IS NULL))
$$;

CREATE FUNCTION daybook.lock_closing(_shared boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617963'::integer, 0);
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617963'::integer, 0);
    END IF;
END $$;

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

CREATE FUNCTION daybook.lock_erasure(_shared boolean) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(-2147483648, _shared)
$$;

CREATE FUNCTION daybook.lock_exceptions(_day date, _seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _idle boolean := NOT EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running');
    _ids  text[];
BEGIN
    PERFORM daybook.lock_day(_day, _shared => _idle);

    -- If a pass began before the lock was granted, the shared lock is too weak. The caller retries on this SQLSTATE.
    IF _idle AND EXISTS (SELECT FROM daybook.passes WHERE business_date = _day AND state = 'running') THEN
        RAISE '% started running before this decision was saved; repeat the command when the run has finished', _day
            USING ERRCODE = 'lock_not_available';
    END IF;

    -- Rows are locked in a fixed order, to avoid deadlocks.
    _ids := ARRAY(SELECT id FROM daybook.exceptions WHERE seq = ANY (_seqs) ORDER BY seq FOR UPDATE);
    PERFORM daybook.lock_ids(_ids);
END $$;

CREATE FUNCTION daybook.lock_expiry() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(-2147483647, _shared => false)
$$;

CREATE FUNCTION daybook.lock_flags() RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.lock_day('0001-01-01');

    -- The change with the highest version is the rule, so a new change must get the highest version even if the
    -- sequence is behind, as it is after logical replication.
    SELECT setval('daybook.flag_changes_version_seq', highest)
    FROM daybook.flag_changes_version_seq,
         (SELECT max(version) FROM daybook.flag_changes) AS changes (highest)
    WHERE last_value + is_called::integer <= highest;
$$;

CREATE FUNCTION daybook.lock_ids(_ids text[]) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _stored text[];
BEGIN
    _stored := ARRAY(SELECT id FROM daybook.statements WHERE id = ANY (_ids) ORDER BY id FOR UPDATE);

    IF cardinality(_stored) < cardinality(_ids) THEN
        PERFORM FROM daybook.vacancies WHERE id = ANY (_ids) ORDER BY id FOR UPDATE;
    END IF;

    RETURN _stored;
END $$;

CREATE FUNCTION daybook.lock_preview(_number integer, _token uuid, _shared boolean) RETURNS daybook.restatements
    LANGUAGE plpgsql
    AS $$
DECLARE
    _restatement daybook.restatements;
BEGIN
    PERFORM daybook.lock_restatement(_number, _shared);

    SELECT *
    INTO _restatement
    FROM daybook.restatements
    WHERE (number, token) = (_number, _token) AND discarded_at IS NULL;
    IF NOT FOUND THEN
        RAISE 'restatement % has been discarded; '
            'to start a new one, run "starter restate preview" or "starter reconcile"', _number
            USING ERRCODE = 'YB003';
    END IF;

    RETURN _restatement;
END $$;

CREATE FUNCTION daybook.lock_restatement(_number integer, _shared boolean DEFAULT false) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_lock(-2 - _number, _shared)
$$;

CREATE FUNCTION daybook.lock_restatement_in_state(_number integer, _shared boolean, VARIADIC _states text[]) RETURNS daybook.restatements
    LANGUAGE plpgsql
    AS $$
DECLARE
    _restatement daybook.restatements;
    _state       text;
    _command     text;
    _advice      text;
BEGIN
    IF NOT EXISTS (SELECT FROM daybook.restatements WHERE number = _number) THEN
        RAISE 'there is no restatement %; run "starter restate list" to see their numbers', _number
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_restatement(_number, _shared);
    SELECT * INTO STRICT _restatement FROM daybook.restatements WHERE number = _number;

    _state := daybook.restatement_state(_restatement);
    IF _state <> ALL (_states) THEN
        _command := 'starter ' || CASE WHEN _restatement.is_reconciliation THEN 'reconcile' ELSE 'restate preview' END;
        _advice := CASE _state
            WHEN 'unfinished' THEN format('wait for it to finish or, if it has failed, run "%s" again', _command)
            WHEN 'applied' THEN format('to change its statements again, run "%s"', _command)
            ELSE format('run "%s" to start a new one', _command)
        END;
        RAISE 'restatement % is %; %', _number, _state, _advice USING ERRCODE = 'YB003';
    END IF;

    RETURN _restatement;
END $$;

CREATE FUNCTION daybook.may_be_short(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT (SELECT statements FROM daybook.expectations WHERE business_date = _day ORDER BY version DESC LIMIT 1)
           > greatest(
               (SELECT sum(recorded) FROM daybook.receipts WHERE business_date = _day),
               (SELECT arrived FROM daybook.day_totals WHERE business_date = _day)
           )
$$;

CREATE FUNCTION daybook.may_pass_later(_kind text, _claimed boolean, _processed boolean, _stored daybook.statements) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    -- A missing statement's claim to the ID may end.
    SELECT _claimed
        -- The flag insert-first may be turned on.
        OR _kind = 'exists'
        -- Another program stored the statement, so it was compared with the Processor's output, which may change.
        OR (_kind = 'conflict' AND _processed AND _stored.id IS NOT NULL AND _stored.input_digest IS NULL)
$$;

CREATE FUNCTION daybook.missing_rows(_day date, _recorded int8multirange, _duplicates int8multirange) RETURNS TABLE(seq bigint, id text)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    SET enable_bitmapscan TO 'on'
    AS $$
    WITH without_statement AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.pool
        WHERE business_date = _day
          AND NOT EXISTS (SELECT FROM daybook.statements AS s WHERE s.business_date = _day AND s.id = pool.id)
    ),
    decided_losses AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.exceptions
        WHERE business_date = _day AND lost AND resolution <> 'retried'
    )
    SELECT DISTINCT ON (id) seq, id
    FROM without_statement
    WHERE NOT daybook.is_void(id)
      AND (
          (seq <@ _recorded AND seq NOT IN (SELECT seq FROM decided_losses))
          OR (seq <@ _duplicates AND id NOT IN (SELECT id FROM decided_losses))
      )
    ORDER BY id, seq <@ _recorded DESC, seq
$$;

CREATE FUNCTION daybook.move_origins(_day date, _old bigint[], _new bigint[]) RETURNS void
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
        FROM unnest(_old, _new) AS pairs (old_seq, new_seq)
        GROUP BY origin_key
    )
    UPDATE daybook.origins
    SET seqs = seqs - moved.old_seqs + moved.new_seqs
    FROM moved
    WHERE origins.key = moved.origin_key
$$;

CREATE FUNCTION daybook.must_list(_day date, _at timestamp with time zone, _asked boolean, _relist timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT source
           AND _at >= daybook.day_end(_day)
           AND NOT daybook.is_expired(_day)
           AND (
               daybook.is_unlisted(_day, _asked)
               OR (_relist IS NOT NULL AND NOT EXISTS (
                   SELECT FROM daybook.listings
                   WHERE business_date = _day AND listed_at IS NOT NULL AND requested_at >= _relist
               ))
           )
    FROM daybook.settings
$$;

CREATE FUNCTION daybook.needs_full_pass(_day date) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _finished integer := daybook.last_finished(_day);
BEGIN
    -- The notes are part of the day's revision, so their steps move to its totals.
    WITH consumed AS (
        DELETE FROM daybook.deletions
        WHERE business_date = _day
        RETURNING revision_step
    )
    INSERT INTO daybook.day_totals AS t (business_date, amendments, had_deletions)
    SELECT _day, sum(revision_step), true
    FROM consumed
    HAVING count(*) > 0
    ON CONFLICT (business_date) DO UPDATE
    SET amendments = t.amendments + excluded.amendments,
        had_deletions = true;

    IF FOUND THEN
        RETURN true;
    END IF;

    -- Otherwise a row that is sent now would get ahead of one that arrived while the day was closed.
    IF _day <= (SELECT max(closed_through) FROM daybook.closings) AND NOT daybook.is_closed(_day) THEN
        IF EXISTS (SELECT FROM daybook.exceptions WHERE (business_date, kind) = (_day, 'closed') AND resolution IS NULL)
        THEN
            RETURN true;
        END IF;
    END IF;

    RETURN _finished = 0 OR EXISTS (
        SELECT
        FROM daybook.passes
        WHERE business_date = _day AND generation > _finished AND is_full
    );
END $$;

CREATE FUNCTION daybook.next_changes(consumer text, max_changes integer DEFAULT 10000) RETURNS SETOF daybook.change
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET work_mem TO '64MB'
    AS $$
    SELECT * FROM daybook.read_page(consumer, max_changes, _acknowledge => true)
$$;

COMMENT ON FUNCTION daybook.next_changes(consumer text, max_changes integer) IS 'Acknowledges the whole page on commit, even rows that LIMIT or WHERE hides. To look, use daybook.peek_changes.';

CREATE FUNCTION daybook.next_restatement() RETURNS integer
    LANGUAGE sql
    AS $$
    SELECT greatest(nextval('daybook.restatements_number_seq'), max(number) + 1)
    FROM daybook.restatements
$$;

CREATE FUNCTION daybook.note_act(_act text, _day date, _subject text) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.acts (who, act, business_date, subject, reason)
    VALUES (
        nullif(current_setting('daybook.who', true), ''),
        _act,
        _day,
        _subject,
        nullif(current_setting('daybook.why', true), '')
    )
$$;

CREATE FUNCTION daybook.note_arrivals(_arrived daybook.statements[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.add_versions(
        ARRAY(
            SELECT arrived
            FROM unnest(_arrived) AS arrived, daybook.last_version(arrived.id) AS latest
            WHERE latest.statement IS NULL
               OR (latest.statement ->> 'row_digest')::bytea IS DISTINCT FROM arrived.row_digest
        ),
        _who => NULL,
        _why => NULL
    )
$$;

CREATE FUNCTION daybook.note_arrived(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.day_totals
    SET arrived = daybook.arrived_by_receipts(_day)
    WHERE business_date = _day AND NOT had_deletions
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
    WHERE (business_date, generation, batch) = (_day, _generation, _batch)
      AND daybook.is_pass(_day, _generation, _token);
$$;

CREATE FUNCTION daybook.note_cleanup(_days date[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.day_totals AS t (business_date, cleanup_steps)
    SELECT d, daybook.revision_step()
    FROM unnest(_days) AS d
    GROUP BY d
    ORDER BY d
    ON CONFLICT (business_date) DO UPDATE
    SET cleanup_steps = t.cleanup_steps + excluded.cleanup_steps
$$;

CREATE FUNCTION daybook.note_continuity_error(_error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    INSERT INTO daybook.continuity_failure (last_error)
    VALUES (_error)
    ON CONFLICT (only_row) DO UPDATE
    SET last_error = excluded.last_error
$$;

CREATE FUNCTION daybook.note_damage(_day date) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_bitmapscan TO 'on'
    AS $$
    -- Without the lock, a pass could restore a statement and settle, and this could then note it as missing.
    SELECT daybook.lock_day(_day, _shared => true);

    -- This is one statement, so that it deletes only the rows about changes that the verification has seen.
    WITH findings AS MATERIALIZED (
        SELECT *
        FROM daybook.verify(_day)
    ),
    -- A finding has no ID if its pool row is pruned, but a kept copy may have it.
    without_id (seqs) AS MATERIALIZED (
        SELECT range_agg(int8range(seq, seq + 1))
        FROM findings
        WHERE id IS NULL
    ),
    named_by_copies AS (
        SELECT pool_seq AS seq, min(id) AS id
        FROM daybook.versions
        WHERE business_date = _day AND pool_seq <@ (SELECT seqs FROM without_id)
        GROUP BY pool_seq
    ),
    named AS (
        SELECT seq, id FROM findings WHERE id IS NOT NULL
        UNION ALL
        SELECT seq, id FROM named_by_copies
    ),
    delete_earlier AS (
        DELETE FROM daybook.damage
        WHERE business_date = _day
    )
    INSERT INTO daybook.damage (business_date, id, statements, pool_seq, row_digest)
    SELECT _day, id, 1,
           CASE WHEN NOT daybook.is_void(id) THEN seq END,
           (SELECT (statement ->> 'row_digest')::bytea FROM daybook.last_version(named.id))
    FROM named
    UNION ALL
    SELECT _day, NULL, unnamed, NULL, NULL
    FROM without_id,
         LATERAL (SELECT daybook.count_seqs(seqs) - (SELECT count(*) FROM named_by_copies)) AS rest (unnamed)
    WHERE unnamed > 0;
$$;

CREATE FUNCTION daybook.note_error(_day date, _generation integer, _batch integer, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    SELECT daybook.lock_day(_day, _shared => true);

    UPDATE daybook.batches
    SET last_error = _error
    WHERE (business_date, generation, batch) = (_day, _generation, _batch);
$$;

CREATE FUNCTION daybook.note_file(_days date[], _after bigint, _name text, _sha256 bytea, _who text) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
    WITH inserted AS (
        INSERT INTO daybook.origins (business_date, seqs, name, sha256, added_by)
        SELECT file_day, daybook.own_seqs(file_day, _after), _name, _sha256, daybook.signature(_who)
        FROM unnest(_days) AS file_day
        RETURNING upper(seqs) - 1 AS last_seq
    )
    SELECT greatest(_after, max(last_seq))
    FROM inserted
$$;

CREATE FUNCTION daybook.note_gone(r daybook.restatements, _day date) RETURNS void
    LANGUAGE plpgsql
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    AS $$
DECLARE
    _batches_so_far integer := daybook.count_batches(r.number);
    _batch_rows     integer := (SELECT batch_rows FROM daybook.settings);
    _listed         int8multirange;
BEGIN
    -- Rows that were listed after this transaction began may be newer than what the source has given to it.
    SELECT range_agg(seqs)
    INTO _listed
    FROM daybook.origins
    WHERE business_date = _day AND listing IS NOT NULL AND added_at < now();

    WITH not_given AS MATERIALIZED (
        SELECT id, account, pool_seq
        FROM daybook.statements AS s
        WHERE business_date = _day
          AND NOT EXISTS (
              SELECT FROM daybook.source_rows AS given
              WHERE (given.restatement, given.business_date, given.id) = (r.number, _day, s.id)
          )
    ),
    note_all AS (
        INSERT INTO daybook.unlisted_ids (restatement, business_date, id_hashes)
        SELECT r.number, _day, ARRAY(SELECT hashtextextended(id, 0) FROM not_given)
    ),
    gone AS (
        SELECT _batches_so_far + 1 + (row_number() OVER (ORDER BY id) - 1) / _batch_rows AS batch,
               (SELECT s FROM daybook.statements AS s WHERE s.id = not_given.id) AS stored
        FROM not_given
        WHERE (r.account IS NULL OR account = r.account)
          AND (pool_seq <@ _listed OR id IN (SELECT daybook.once_listed(_day, _listed)))
        OFFSET 0 -- looks each statement up once, and not once for each use of it below
    ),
    kept AS (
        INSERT INTO daybook.proposals (
            restatement, batch, kind, version, gap, was_date, was, offer.id, overrides_decision
        )
        SELECT r.number, batch, 'gone', coalesce(latest.version, 1),
               greatest((stored).credits, (stored).debits), _day, daybook.as_offer(stored), (stored).id,
               latest.id IS NOT NULL AND daybook.decided_at((stored).id, (stored).pool_seq) IS NOT NULL
        FROM gone
        LEFT JOIN daybook.last_version((stored).id) AS latest ON true
        RETURNING batch
    )
    INSERT INTO daybook.restatement_batches (restatement, batch, business_date, seqs, unchanged, changed, rejected)
    SELECT DISTINCT r.number, batch, _day, '{}'::int8multirange, 0, 0, 0
    FROM kept;
END $$;

CREATE FUNCTION daybook.note_handled(_day date, _generation integer) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.day_totals
    SET handled_seqs = seqs,
        handled_through = _generation
    FROM daybook.all_but(daybook.unnamed_seqs(_day)) AS seqs
    WHERE business_date = _day
      AND (SELECT count(*) * 32 <= 32000 + sum(upper(r) - lower(r)) FROM unnest(seqs) AS r)
$$;

CREATE FUNCTION daybook.note_housekeeping(_failure text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    UPDATE daybook.housekeeping
    SET ended_at = now(),
        failure = _failure
$$;

CREATE FUNCTION daybook.note_listing_error(_day date, _generation integer, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.note_listing_error_v2(_day, _generation, _error, _unreachable => false)
$$;

CREATE FUNCTION daybook.note_listing_error_v2(_day date, _generation integer, _error text, _unreachable boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    SELECT daybook.lock_day(_day, _shared => true);

    UPDATE daybook.listings
    SET last_error = _error,
        unreachable_attempts = unreachable_attempts + _unreachable::integer,
        unreachable_since = CASE WHEN _unreachable THEN coalesce(unreachable_since, now()) END
    WHERE (business_date, generation) = (_day, _generation) AND listed_at IS NULL;
$$;

CREATE FUNCTION daybook.note_preview_call(_number integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.lock_preview(_number, _token, _shared => true);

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
    SELECT daybook.lock_preview(_number, _token, _shared => true);

    UPDATE daybook.restatement_batches
    SET last_error = _error
    WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL;
$$;

CREATE FUNCTION daybook.note_settings() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM daybook.note_act('change setting', NULL, format('%s from %s to %s', key, before.value, after.value))
    FROM jsonb_each(to_jsonb(OLD)) AS before
    JOIN jsonb_each(to_jsonb(NEW)) AS after USING (key)
    WHERE before.value <> after.value
    ORDER BY key;

    RETURN NULL;
END $$;

CREATE FUNCTION daybook.note_source_rows_error(_number integer, _token uuid, _day date, _error text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1s'
    AS $$
    UPDATE daybook.restatements
    SET listing_error = format('%s: %s', _day, _error)
    WHERE (number, token) = (_number, _token) AND cut_through < _day
$$;

CREATE FUNCTION daybook.note_truncation() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    INSERT INTO daybook.deletions (business_date, revision_step, unsettles)
    SELECT business_date, daybook.revision_step(), true
    FROM daybook.passes
    WHERE NOT daybook.is_expired(business_date)
    GROUP BY business_date;

    INSERT INTO daybook.damage (business_date, statements)
    SELECT business_date, sum(recorded)
    FROM daybook.receipts
    WHERE NOT daybook.is_expired(business_date)
    GROUP BY business_date;

    RETURN NULL;
END $$;

CREATE FUNCTION daybook.note_verification(_day date, _failure text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    INSERT INTO daybook.verifications (business_date, verified_at, failure)
    SELECT _day, clock_timestamp(), _failure
    WHERE NOT daybook.is_expired(_day)
    ON CONFLICT (business_date) DO UPDATE
    SET verified_at = excluded.verified_at,
        failure = excluded.failure
$$;

CREATE FUNCTION daybook.offer_as_json(_day date, o daybook.offer) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN o.account IS NOT NULL THEN jsonb_build_object(
        'id', o.id,
        'business_date', _day,
        'account', o.account,
        'currency', o.currency,
        'region', o.region,
        'opening', o.opening,
        'credits', o.credits,
        'debits', o.debits,
        'closing', o.closing,
        'details', o.details,
        'recorded_at', now(),
        'pool_seq', o.seq,
        'input_digest', o.input_digest,
        'row_digest', daybook.with_details(o.row_digest, o.details)
    ) END
$$;

CREATE FUNCTION daybook.offers_without_details(_day date, _offers daybook.offer[], _erased int8multirange) RETURNS daybook.offer[]
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    o       daybook.offer;
    _result daybook.offer[] := '{}';
BEGIN
    FOREACH o IN ARRAY _offers LOOP
        IF o.seq <@ _erased THEN
            o.details := NULL;
            o.input_digest := coalesce(
                (SELECT input_digest FROM daybook.statements AS s WHERE id = o.id AND daybook.agrees(s, _day, o)),
                o.input_digest
            );
        END IF;

        _result := _result || o;
    END LOOP;

    RETURN _result;
END $$;

CREATE FUNCTION daybook.once_listed(_day date, _listed int8multirange) RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    SELECT id
    FROM daybook.versions
    WHERE business_date = _day AND (pool_seq <@ _listed OR voided = 'gone')
    GROUP BY id
    HAVING (array_agg(voided ORDER BY version DESC))[1] IS DISTINCT FROM 'gone'
$$;

CREATE FUNCTION daybook.only_copies(_day date) RETURNS SETOF daybook.versions
    LANGUAGE sql STABLE
    AS $$
    SELECT *
    FROM daybook.versions AS v
    WHERE business_date = _day
      AND CASE
          -- The day was sealed without a statement whose loss had been accepted.
          WHEN (SELECT daybook.is_closed(_day)) THEN NOT EXISTS (
              SELECT FROM daybook.exceptions WHERE seq = v.pool_seq AND lost AND resolution IN ('kept', 'dismissed')
          )
          WHEN daybook.is_erased(id) THEN true
          -- The addition reads a long value once, where <@ would read it for each version.
          ELSE pool_seq <@ (SELECT pruned_seqs + '{}' FROM daybook.day_totals WHERE business_date = _day)
      END
      AND statement IS NOT NULL
      AND version = (SELECT version FROM daybook.last_version(v.id))
$$;

CREATE FUNCTION daybook.open_breaks() RETURNS SETOF daybook.breaks
    LANGUAGE sql STABLE
    AS $$
    SELECT *
    FROM daybook.breaks AS b
    WHERE NOT EXISTS (SELECT FROM daybook.acceptance_of(b))
$$;

CREATE FUNCTION daybook.open_conflicts(_day date) RETURNS TABLE(seq bigint, id text, last_sent bigint, offered jsonb)
    LANGUAGE sql STABLE
    AS $$
    SELECT seq, id, coalesce(last_repeat, seq), offered
    FROM daybook.exceptions
    WHERE business_date = _day AND kind = 'conflict' AND resolution IS NULL AND NOT lost
$$;

CREATE FUNCTION daybook.open_differences() RETURNS TABLE(restatement integer, business_date date, kind text, id text, row_digest bytea, details jsonb)
    LANGUAGE sql STABLE
    AS $$
    SELECT number, business_date, kind, (offer).id, (offer).row_digest, (offer).details
    FROM daybook.restatements,
         -- Each OFFSET 0 keeps its subquery an index look-up.
         LATERAL (SELECT * FROM daybook.restatement_batches WHERE restatement = number OFFSET 0) AS b,
         LATERAL (SELECT * FROM daybook.proposals WHERE (restatement, batch) = (number, b.batch) OFFSET 0) AS found
    WHERE housekeeping_run IS NOT NULL
      AND reconciled_at IS NOT NULL
      AND NOT is_outdated
      AND CASE
          WHEN kind = 'rejected' THEN (
              SELECT true FROM daybook.exceptions WHERE id = (offer).id AND business_date + 0 = b.business_date LIMIT 1
          ) IS NULL
          WHEN kind IN ('added', 'changed', 'gone') THEN version = coalesce(
              (SELECT version FROM daybook.last_version((offer).id)),
              (SELECT 1 FROM daybook.statements WHERE id = (offer).id),
              0
          )
      END
$$;

CREATE FUNCTION daybook.open_own_reconciliation(_run_id text, _first date, _last date) RETURNS daybook.restatements
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    _own daybook.restatements;
BEGIN
    SELECT * INTO _own FROM daybook.restatements WHERE (housekeeping_run, first_date) = (_run_id, _first);

    IF NOT FOUND THEN
        _own := daybook.open_reconciliation(_first, _last, NULL, 'daybook');

        UPDATE daybook.restatements SET housekeeping_run = _run_id WHERE number = _own.number;
    END IF;

    RETURN _own;
END $$;

CREATE FUNCTION daybook.open_pass(_day date, _run_id text, _requested_at timestamp with time zone) RETURNS daybook.passes
    LANGUAGE plpgsql
    AS $$
DECLARE
    _pass daybook.passes;
BEGIN
    SELECT *
    INTO _pass
    FROM daybook.passes
    WHERE business_date = _day
    ORDER BY generation DESC
    LIMIT 1;

    IF (_pass.run_id, _pass.requested_at, _pass.state) = (_run_id, _requested_at, 'running') THEN
        RETURN _pass;
    END IF;

    -- A request that was delayed in a frozen worker must not reopen what a later request has done. The check lasts only
    -- an hour, so that the day is not blocked for longer if Temporal's clock is ever set back.
    IF _pass.requested_at >= _requested_at AND _pass.started_at > now() - interval '1 hour' THEN
        RAISE 'a later request has already started a pass of %; run "starter status %" to follow it', _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    PERFORM daybook.supersede(_day);

    INSERT INTO daybook.passes (business_date, generation, run_id, requested_at, planned, is_full)
    VALUES (_day, coalesce(_pass.generation, 0) + 1, _run_id, _requested_at, false, false)
    RETURNING * INTO _pass;

    RETURN _pass;
END $$;

CREATE FUNCTION daybook.open_reconciliation(_first date, _last date, _account text, _who text) RETURNS daybook.restatements
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    _opened daybook.restatements;
BEGIN
    IF NOT (SELECT source FROM daybook.settings) THEN
        RAISE 'this deployment has no source to reconcile with; start a worker that has one (see docs/source.md), '
            'or use "starter restate preview" for statements from files and feeders'
            USING ERRCODE = 'YB003';
    END IF;

    IF _last > daybook.last_ended(now()) THEN
        RAISE '% has not ended, so the source cannot be asked for it yet; reconcile days up to %',
            _last, daybook.last_ended(now())
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.refuse_expired(_first);

    INSERT INTO daybook.restatements (
        number, first_date, last_date, flags_on, flags_off, cut_through, previewed_by, is_reconciliation, account
    )
    SELECT daybook.next_restatement(), _first, _last, '{}', '{}', _first - 1, daybook.signature(_who), true, _account
    RETURNING * INTO _opened;

    RETURN _opened;
END $$;

CREATE FUNCTION daybook.open_restatement(_first date, _last date, _flags_on text[], _flags_off text[], _who text) RETURNS daybook.restatements
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.refuse_pruned(_first, _last);

    INSERT INTO daybook.restatements (number, first_date, last_date, flags_on, flags_off, cut_through, previewed_by)
    SELECT daybook.next_restatement(),
           _first, _last, coalesce(_flags_on, '{}'), coalesce(_flags_off, '{}'), _first - 1, daybook.signature(_who)
    RETURNING *;
$$;

CREATE FUNCTION daybook.outdate_reconciliation(_number integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _outdated daybook.restatements;
BEGIN
    PERFORM daybook.lock_restatement(_number);

    UPDATE daybook.restatements SET is_outdated = true WHERE number = _number RETURNING * INTO _outdated;

    IF NOT FOUND OR _outdated.applied_by IS NOT NULL OR _outdated.discarded_at IS NOT NULL THEN
        RETURN;
    END IF;

    IF _outdated.reconciled_at IS NULL OR EXISTS (
        SELECT FROM daybook.restatement_batches WHERE restatement = _number AND added + changed + gone > 0
    ) OR _outdated.new_differences > 0 THEN
        PERFORM daybook.discard_restatement(_number)
        FROM daybook.act_as('daybook', 'housekeeping has reconciled again');

        RETURN;
    END IF;

    DELETE FROM daybook.proposals WHERE restatement = _number;
    DELETE FROM daybook.source_rows WHERE restatement = _number;
    DELETE FROM daybook.restatement_batches WHERE restatement = _number;
    DELETE FROM daybook.restatements WHERE number = _number;
END $$;

CREATE FUNCTION daybook.overwrite(_new daybook.statements[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _updated_ids text[];
BEGIN
    -- Update those that are stored. The setting tells the trigger daybook.keep_versions that this is not a change by
    -- hand.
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
        FROM unnest(_new) AS incoming
        WHERE stored.id = incoming.id
        RETURNING stored.id
    )
    SELECT ARRAY(SELECT id FROM updated) INTO _updated_ids;
    PERFORM set_config('daybook.correcting', '', true);

    -- Insert those that had gone missing, or were void.
    PERFORM daybook.insert_statements(
        ARRAY(SELECT incoming FROM unnest(_new) AS incoming WHERE id NOT IN (SELECT unnest(_updated_ids)))
    );
END $$;

CREATE FUNCTION daybook.own_seqs(_day date, _after bigint DEFAULT NULL::bigint) RETURNS int8multirange
    LANGUAGE sql
    AS $$
    WITH own AS NOT MATERIALIZED (
        SELECT seq
        FROM unnest(daybook.unnamed_seqs(_day) * int8multirange(int8range(_after + 1, NULL))) AS r,
             LATERAL (
                 SELECT seq
                 FROM daybook.pool
                 WHERE business_date = _day
                   AND seq >= lower(r)
                   AND seq < upper(r)
                   AND xmin = (SELECT pg_current_xact_id()::xid)
                 OFFSET 0
             ) AS p
    ),
    -- Consecutive seqs have the same difference from their row number.
    numbered AS (
        SELECT seq, seq - row_number() OVER (ORDER BY seq) AS difference
        FROM own
    ),
    ranges AS (
        SELECT int8range(min(seq), max(seq) + 1) AS consecutive
        FROM numbered
        GROUP BY difference
    )
    -- The rows are nearly always one unbroken range. A count shows that, and then nothing has to be sorted.
    SELECT CASE
        WHEN count(*) = max(seq) - min(seq) + 1 THEN int8multirange(int8range(min(seq), max(seq) + 1))
        ELSE (SELECT coalesce(range_agg(consecutive), '{}') FROM ranges)
    END
    FROM own
$$;

CREATE FUNCTION daybook.own_trigger_comment() RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT 'Managed by Daybook''s setup.'
$$;

CREATE FUNCTION daybook.peek_changes(consumer text, max_changes integer DEFAULT 10000) RETURNS SETOF daybook.change
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET work_mem TO '64MB'
    AS $$
    SELECT * FROM daybook.read_page(consumer, max_changes, _acknowledge => false)
$$;

COMMENT ON FUNCTION daybook.peek_changes(consumer text, max_changes integer) IS 'Shows a consumer''s next page of changes, and acknowledges nothing.';

CREATE FUNCTION daybook.places_to_erase(_account text, _ids text[]) RETURNS TABLE(place text, rows bigint, with_details bigint)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET work_mem TO '64MB'
    AS $$
    WITH given (id) AS MATERIALIZED (
        SELECT unnest(_ids) COLLATE "C"
    )
    SELECT 'statements', count(*), count(nullif(details, 'null'))
    FROM daybook.statements
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'versions', count(*), count(statement ->> 'details')
    FROM daybook.versions
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'pool', count(*), count(details)
    FROM daybook.pool
    WHERE id IN (TABLE given) OR account = _account

    UNION ALL
    SELECT 'exceptions', count(*), count(coalesce(offered ->> 'details', stored ->> 'details', previous ->> 'details'))
    FROM daybook.exceptions
    WHERE id = ANY (_ids)

    UNION ALL
    SELECT 'proposals', count(*), count(coalesce((was).details, (offer).details))
    FROM daybook.proposals
    WHERE ((offer).id IN (TABLE given)) IS TRUE -- IS TRUE keeps the planner from making this a join

    UNION ALL
    SELECT 'repairs', count(*), count(found ->> 'details')
    FROM daybook.repairs
    WHERE id = ANY (_ids)
$$;

CREATE FUNCTION daybook.plan(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean) RETURNS integer
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.refuse_old_program();
END $$;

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
    _seqs     int8multirange;         -- all the rows that the pass must handle
    _retries  int8multirange := '{}'; -- those that are open exceptions
    _restores int8multirange := '{}'; -- those whose statement has gone missing
    _restored bigint := 0;            -- how many missing corrections the plan itself has put back
BEGIN
    PERFORM daybook.lock_day(_day);
    PERFORM daybook.require_capabilities(_capabilities);

    IF _if_unsettled AND daybook.is_settled(_day) THEN
        RETURN NULL;
    END IF;

    PERFORM daybook.keep_from_closing(_day);

    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN
        RETURN _pass;
    END IF;

    IF daybook.must_list(_day, _requested_at, _asked, _relist) THEN
        RAISE 'the source must list % before the day can be planned', _day
            USING ERRCODE = 'YB006';
    END IF;

    -- Every pass takes the waiting rows.
    _seqs := daybook.unnamed_seqs(_day);
    IF daybook.first_reused(_day, _seqs) IS NOT NULL THEN
        PERFORM daybook.refuse_reused(_day);
    END IF;

    -- These are two statements so that the notes of deletions are consumed for a re-run too.
    _full := daybook.needs_full_pass(_day);
    _full := _full OR NOT _if_unsettled;

    IF daybook.is_expired(_day) THEN
        PERFORM daybook.discard_rows(_pass, _seqs);
        _seqs := '{}';
    -- A full pass also retries exceptions and restores missing statements. A day's first pass has neither.
    ELSIF _full AND _pass.generation > 1 THEN
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
        INTO _retries
        FROM daybook.exceptions
        WHERE business_date = _day AND resolution IS NULL AND retryable AND NOT lost;

        WITH handled AS (
            SELECT coalesce(range_agg(recorded_seqs), '{}') AS recorded,
                   coalesce(range_agg(duplicate_seqs), '{}') AS duplicates
            FROM daybook.receipts
            WHERE business_date = _day
        )
        SELECT replacements, seqs
        INTO _restored, _restores
        FROM handled, daybook.restore(_day, recorded, duplicates);
    END IF;
    _seqs := _seqs + _retries + _restores;

    UPDATE daybook.passes
    SET planned = true,
        is_full = _full,
        restored = _restored
    WHERE (business_date, generation) = (_day, _pass.generation)
    RETURNING * INTO _pass;

    -- Split the rows into batches.
    SELECT *
    INTO STRICT _settings
    FROM daybook.settings;

    INSERT INTO daybook.batches (business_date, generation, batch, home, in_order, seqs, retries, restores)
    SELECT _day, _pass.generation, c.ordinality, c.home, c.in_order, c.seqs, c.seqs * _retries, c.seqs * _restores
    FROM daybook.cut(
        _day,
        _seqs,
        _regions => CASE WHEN _settings.routing = 'region' THEN daybook.largest_regions(_day, _seqs) END,
        _rows    => _settings.batch_rows,
        _unit    => _settings.batch_bytes / _settings.batch_rows
    ) WITH ORDINALITY AS c;

    -- Widen the day's span, the range from its lowest planned seq to its highest, which daybook.first_reused reads.
    INSERT INTO daybook.day_totals AS t (business_date, span)
    SELECT _day, range_merge(range_agg(range_merge(seqs)))
    FROM daybook.batches
    WHERE business_date = _day
    HAVING count(*) > 0
    ON CONFLICT (business_date) DO UPDATE
    SET span = range_merge(t.span, excluded.span);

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
    FROM unnest(_seqs) AS r,
         LATERAL (
             SELECT *
             FROM daybook.pool
             WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r)
             OFFSET 0
         ) AS p
$$;

CREATE FUNCTION daybook.pool_rows_with_id(_id text) RETURNS TABLE(business_date date, seq bigint)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
    -- The row that the statement comes from now.
    SELECT business_date, pool_seq
    FROM daybook.statements
    WHERE id = _id AND pool_seq IS NOT NULL

    UNION
    -- The rows that its versions came from.
    SELECT business_date, pool_seq
    FROM daybook.versions
    WHERE id = _id AND pool_seq IS NOT NULL AND kind <> 'removed'

    UNION
    -- The rows of the statements that corrections have replaced.
    SELECT previous_date, previous_seq
    FROM daybook.versions
    WHERE id = _id AND is_correction AND previous_seq IS NOT NULL

    UNION
    -- The row from which a missing statement is to be restored.
    SELECT business_date, seq
    FROM daybook.losses
    WHERE id = _id

    UNION
    SELECT business_date, seq
    FROM daybook.exceptions
    WHERE id = _id

    UNION
    -- Duplicates. A receipt has the hashes of its duplicates' IDs, so few batches have to be read. Receipts of the
    -- first release (50dd5f2) have no hashes, and their duplicates are always read.
    SELECT known_day, seq
    FROM daybook.days_with_id(_id) AS known_day, daybook.receipts, daybook.pool_rows(known_day, duplicate_seqs)
    WHERE receipts.business_date = known_day
      AND coalesce(hashtext(_id) = ANY (duplicate_hashes), true)
      AND id = _id

    UNION
    -- Waiting rows, of any day.
    SELECT known_day, seq
    FROM daybook.dates(NULL) AS known_day, daybook.pool_rows(known_day, daybook.unnamed_seqs(known_day))
    WHERE id = _id
$$;

CREATE FUNCTION daybook.prunable_seqs(_day date, _limit integer) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _duplicates int8multirange;
    _recorded   int8multirange; -- the recorded rows that have not been looked at yet
    _candidates int8multirange;
    _prunable   int8multirange;
    _room       integer;
BEGIN
    SELECT range_agg(duplicate_seqs) - pruned_seqs, range_agg(recorded_seqs) - pruned_seqs
    INTO _duplicates, _recorded
    FROM daybook.day_totals
    JOIN daybook.receipts USING (business_date)
    WHERE business_date = _day
    GROUP BY day_totals.business_date;

    -- A duplicate that withdraws a conflict is needed for as long as that conflict is open.
    _duplicates := _duplicates - (
        SELECT coalesce(range_agg(int8range(duplicate, duplicate + 1)), '{}')
        FROM daybook.conflicts_taken_back(_day)
    );

    WITH intact_duplicates AS (
        SELECT seq
        FROM daybook.conditions_of(_day, _duplicates)
        WHERE condition = 'intact'
        LIMIT _limit
    )
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _prunable
    FROM intact_duplicates;

    -- Fill up with recorded rows. Some candidates may not be intact, so this can take several rounds. Each looks at
    -- 1,000 rows or more, so that a long stretch of such rows does not take a round for each.
    WHILE daybook.count_seqs(_prunable) < _limit AND NOT isempty(_recorded) LOOP
        _room := _limit - daybook.count_seqs(_prunable)::integer;
        _candidates := daybook.slice_seqs(_recorded, 0, greatest(_room, 1000));
        _recorded := _recorded - _candidates;
        _prunable := _prunable + coalesce(daybook.slice_seqs(daybook.intact_seqs(_day, _candidates), 0, _room), '{}');
    END LOOP;

    RETURN _prunable;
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

    -- Leave the whole day alone if a pass has work left in it, if a consumer has yet to read it, or if more of its pool
    -- rows are gone than were pruned, which means that someone has deleted rows by hand. An expiry deletes its own.
    IF daybook.is_expired(_day)
        OR NOT daybook.has_no_rows_to_handle(_day)
        OR daybook.awaited_by(_day) <> '{}'
        OR daybook.rows_gone(_day) > (SELECT pruned FROM daybook.day_totals WHERE business_date = _day)
    THEN
        RETURN 0;
    END IF;

    _seqs := daybook.prunable_seqs(_day, least(_limit, 2147483647)::integer);
    IF NOT _apply OR isempty(_seqs) THEN
        RETURN daybook.count_seqs(_seqs);
    END IF;

    PERFORM daybook.remember_listed_rows(_day, _seqs);
    _removed := daybook.delete_pool_rows(_day, _seqs);

    PERFORM daybook.note_act('prune', _day, _removed || ' of its pool rows');

    RETURN _removed;
END $$;

CREATE FUNCTION daybook.prune_if_due(_day date, _limit bigint) RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT daybook.act_as('daybook', 'pool rows are kept for ' || keep_pool) FROM daybook.settings;

    SELECT CASE
        WHEN _day <= daybook.last_day_past(keep_pool) THEN daybook.prune(_day, _limit, _apply => true)
        ELSE 0
    END
    FROM daybook.settings;
$$;

CREATE FUNCTION daybook.pruned_ids(_day date, _seqs int8multirange) RETURNS TABLE(seq bigint, id text)
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    AS $$
    WITH found_by_seq (seq, id) AS MATERIALIZED (
        SELECT pool_seq, id FROM daybook.statements WHERE business_date = _day AND pool_seq <@ _seqs
        UNION
        SELECT pool_seq, id FROM daybook.versions WHERE business_date = _day AND pool_seq <@ _seqs
    ),
    remaining AS MATERIALIZED (
        SELECT *
        FROM daybook.fingerprints(
            _day,
            _seqs - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM found_by_seq)
        )
    ),
    -- Every statement that the day has now, or has had.
    candidates (whole_row) AS (
        SELECT s
        FROM daybook.statements AS s
        WHERE business_date = _day
        UNION ALL
        SELECT jsonb_populate_record(NULL::daybook.statements, statement)
        FROM daybook.versions
        WHERE business_date = _day
    ),
    found_by_fingerprint AS (
        SELECT DISTINCT ON (remaining.seq) remaining.seq, matched.id, matched.pool_seq
        FROM remaining
        LEFT JOIN candidates ON substr(daybook.digest_but_details(whole_row), 1, 4) = remaining.fingerprint,
        LATERAL (SELECT (whole_row).*) AS matched
        WHERE EXISTS (SELECT FROM remaining) -- skips digesting the day when there is nothing to look for
    )
    SELECT seq, id
    FROM found_by_seq
    UNION ALL
    SELECT coalesce(pool_seq, seq), id
    FROM found_by_fingerprint
    WHERE NOT EXISTS (SELECT FROM daybook.receipts WHERE business_date = _day AND pool_seq <@ recorded_seqs)
$$;

CREATE FUNCTION daybook.publish(_kind text, _day date, _generation integer, _batch integer, _changes integer, _at timestamp with time zone DEFAULT now()) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _highest  bigint := (SELECT max(position) FROM daybook.events);
    _position bigint := nextval('daybook.events_position_seq');
BEGIN
    -- The sequence is behind after logical replication, which does not copy sequences.
    IF _position <= _highest THEN
        _position := setval('daybook.events_position_seq', _highest + 1);
    END IF;

    INSERT INTO daybook.events (position, kind, business_date, generation, batch, changes, happened_at)
    VALUES (_position, _kind, _day, _generation, _batch, _changes, _at);

    RETURN _position;
END $$;

CREATE FUNCTION daybook.publish_erasure(_ids text[]) RETURNS void
    LANGUAGE sql
    AS $$
    WITH latest AS MATERIALIZED (
        SELECT v.*, row_number() OVER (ORDER BY v.id) AS place
        FROM unnest(_ids) AS given (id), daybook.last_version(given.id) AS v
        WHERE v.statement IS NOT NULL
    ),
    event (position) AS MATERIALIZED (
        SELECT daybook.publish('versions', max(business_date), NULL, NULL, count(*)::integer)
        FROM latest
        HAVING count(*) > 0
    )
    INSERT INTO daybook.versions (
        id, version, kind, business_date, pool_seq, statement, erased_hash,
        made_at, is_erasure, previous_date, previous_seq, position, ordinal
    )
    SELECT id, version + 1, 'replaced', business_date, pool_seq, statement, erased_hash,
           now(), true, business_date, pool_seq, (TABLE event), place
    FROM latest
$$;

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
    WITH last_published AS (
        SELECT max(generation) AS generation, max(position) AS position
        FROM daybook.events
        WHERE business_date = _day AND kind = 'settled'
    )
    SELECT daybook.publish('settled', _day, _generation, NULL, 1, _at)
    FROM last_published
    WHERE NOT daybook.is_expired(_day)
      AND NOT EXISTS (SELECT FROM daybook.pool_rows(_day, daybook.unnamed_seqs(_day)))
      AND (
          last_published.generation IS NULL
          OR EXISTS (
              SELECT FROM daybook.receipts
              WHERE receipts.business_date = _day
                AND receipts.generation > last_published.generation
                AND recorded + duplicates + exceptions > 0
          )
          OR EXISTS (
              SELECT FROM daybook.events
              WHERE (business_date, kind, events.generation) = (_day, 'receipt', 0)
                AND events.position > last_published.position
          )
      )
$$;

CREATE FUNCTION daybook.publish_settled_again(_number integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _day date;
BEGIN
    FOR _day IN
        SELECT DISTINCT business_date
        FROM daybook.restatement_batches
        WHERE restatement = _number AND added > 0 AND applied > 0
        ORDER BY business_date
    LOOP
        -- A pass that is running has now either settled, or will see the added statements and publish for itself.
        PERFORM daybook.lock_day(_day, _shared => true);

        PERFORM daybook.publish_settled(_day, daybook.last_finished(_day), now())
        WHERE daybook.has_no_rows_to_handle(_day);
    END LOOP;
END $$;

CREATE FUNCTION daybook.raise_exceptions(_day date, _offers daybook.offer[], _seqs int8multirange, _processed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _closed boolean := daybook.is_closed(_day); -- then any of them may end otherwise once the day is reopened
    _raised bigint;
BEGIN
    WITH judged AS (
        SELECT *
        FROM daybook.judge_offers(_day, _offers, _seqs)
        OFFSET 0 -- so that each row is compared once, and not once for every use of its kind below
    )
    INSERT INTO daybook.exceptions AS e (seq, business_date, id, kind, lost, reason, retryable, offered, stored)
    SELECT seq,
           _day,
           (offer).id,
           kind,
           false,
           CASE WHEN _closed AND kind <> 'closed' THEN 'the day is closed; ' ELSE '' END
               || daybook.exception_reason(kind, coalesce((offer).reason, (
                   SELECT 'a different statement with this ID has been voided'
                   FROM daybook.voided((offer).id)
                   WHERE (stored).id IS NULL
               )), claimed),
           _closed OR (offer).retryable OR daybook.may_pass_later(kind, claimed, _processed, stored),
           daybook.offer_as_json(_day, offer),
           to_jsonb(stored)
    FROM judged
    WHERE kind <> 'duplicate'
    ON CONFLICT (seq) DO UPDATE
    SET kind = excluded.kind,
        reason = excluded.reason,
        retryable = excluded.retryable,
        lost = excluded.lost,
        offered = excluded.offered,
        stored = CASE WHEN excluded.kind = 'invalid' THEN e.stored ELSE excluded.stored END,
        -- The exception may be closed: its row once passed on retry, and that statement has since been lost.
        resolution = NULL,
        closed_at = NULL,
        closed_by = NULL,
        closed_why = NULL
    WHERE (e.business_date, e.id) = (excluded.business_date, excluded.id);

    GET DIAGNOSTICS _raised = ROW_COUNT;

    IF _raised <> daybook.count_seqs(_seqs) THEN
        -- Another day may have an exception under the same seq. The plan checks for reused seqs, but two days that were
        -- planned at the same moment could not see each other's.
        IF EXISTS (
            SELECT
            FROM daybook.exceptions
            WHERE seq = ANY (daybook.list_seqs(_seqs)) AND business_date <> _day
        ) THEN
            PERFORM daybook.refuse_reused(_day);
        END IF;

        RAISE 'a stored statement was deleted or replaced while the batch was being written; retry the batch'
            USING ERRCODE = 'serialization_failure';
    END IF;
END $$;

CREATE FUNCTION daybook.read_batch(_day date, _generation integer, _batch integer, _max_size integer) RETURNS TABLE(seq bigint, id text, account text, currency text, region text, opening numeric, credits numeric, debits numeric, closing numeric, details jsonb, invalid text)
    LANGUAGE sql STABLE
    AS $$
    -- This is a subquery because a WITH would keep the planner from merging the function into its caller's query.
    SELECT p.*
    FROM (
             SELECT daybook.undecided(b)
             FROM daybook.batches AS b
             WHERE (business_date, generation, batch) = (_day, _generation, _batch)
             OFFSET 0 -- so that daybook.undecided is called once, before any row is read
         ) AS batch (seqs),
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
    PERFORM
    FROM daybook.gauges
    WHERE clock_timestamp() NOT BETWEEN counted_at AND counted_at + least(greatest(50 * took, '5s'), '10min')
    FOR UPDATE SKIP LOCKED;

    IF FOUND THEN
        _counts := daybook.count_gauges();

        UPDATE daybook.gauges
        SET counts = _counts,
            counted_at = now(),
            took = clock_timestamp() - now();
    END IF;

    SELECT counts || jsonb_build_object('counted_at', counted_at)
    INTO _counts
    FROM daybook.gauges
    WHERE isfinite(counted_at);

    RETURN _counts;
END $$;

CREATE FUNCTION daybook.read_page(_consumer text, _limit integer, _acknowledge boolean) RETURNS SETOF daybook.change
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    _progress daybook.subscriptions;
    _event    daybook.events;
    _wanted   integer := _limit;
    _take     integer;
    _change   daybook.change;
    _bytes    bigint := 0;
BEGIN
    IF (_limit > 0) IS NOT TRUE THEN
        RAISE 'max_changes is %; ask for at least one change', coalesce(_limit::text, 'NULL')
            USING ERRCODE = 'YB003';
    END IF;

    IF _acknowledge THEN
        -- Another instance of the same consumer waits here until this one has committed, and then continues from
        -- where this one stopped.
        SELECT * INTO _progress FROM daybook.subscriptions WHERE name = _consumer FOR UPDATE;
    ELSE
        SELECT * INTO _progress FROM daybook.subscriptions WHERE name = _consumer;
    END IF;

    IF NOT FOUND THEN
        RAISE 'there is no consumer %; subscribe first, with daybook.subscribe() or "starter consumers add"',
            to_json(_consumer)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.require_member(_consumer, _progress.owner);

    WHILE _wanted > 0 AND _bytes < daybook.bulk_bytes() LOOP
        -- Finish the event that is partly read, if there is one, before taking the lowest unread one.
        SELECT *
        INTO _event
        FROM daybook.events
        WHERE position = coalesce(_progress.reading, (SELECT position FROM daybook.unread(_progress.done) LIMIT 1));
        EXIT WHEN NOT FOUND;

        -- Fewer than _take changes may come back, because daybook.first_versions leaves some rows out.
        _take := least(_wanted, _event.changes - _progress.taken);
        FOR _change IN SELECT * FROM daybook.changes_of(_event, _progress.taken, _take) LOOP
            RETURN NEXT _change;
            _wanted := _wanted - 1;
            _bytes := _bytes + daybook.bytes_of(_change.details) + daybook.bytes_of(_change.previous);
        END LOOP;

        _progress.read_at := now();
        IF _progress.taken + _take < _event.changes THEN
            _progress.reading := _event.position;
            _progress.taken := _progress.taken + _take;
        ELSE
            _progress.reading := NULL;
            _progress.taken := 0;
            _progress.done := _progress.done + int8multirange(int8range(_event.position, _event.position + 1));
        END IF;
    END LOOP;

    IF _acknowledge THEN
        -- A poll that has found nothing leaves the row as it is.
        UPDATE daybook.subscriptions
        SET done = _progress.done,
            reading = _progress.reading,
            taken = _progress.taken,
            read_at = _progress.read_at
        WHERE name = _consumer AND (done, taken) <> (_progress.done, _progress.taken);
    END IF;
END $$;

CREATE FUNCTION daybook.read_rows(_day date, _seqs int8multirange, _max_size integer) RETURNS TABLE(seq bigint, id text, account text, currency text, region text, opening numeric, credits numeric, debits numeric, closing numeric, details jsonb, invalid text)
    LANGUAGE sql STABLE
    AS $$
    SELECT p.seq,
           CASE WHEN fits THEN p.id ELSE left(p.id, 200) END,
           CASE WHEN fits THEN p.account END,
           CASE WHEN fits THEN p.currency END,
           CASE WHEN fits THEN p.region END,
           p.opening,
           p.credits,
           p.debits,
           p.closing,
           CASE WHEN fits THEN nullif(p.details, 'null') END,
           CASE
               WHEN fits THEN p.invalid
               ELSE format('the row has %s bytes, past the limit of %s', p.size, _max_size)
           END
    FROM (
             -- The addition detoasts a long set once, where <@ would do so for each row.
             SELECT _seqs + '{}', daybook.has_short_gaps(_seqs)
             OFFSET 0
         ) AS wanted (seqs, whole_span),
         daybook.pool_rows(_day, CASE WHEN whole_span THEN multirange(range_merge(seqs)) ELSE seqs END) AS p,
         LATERAL (SELECT p.size <= _max_size) AS checked (fits)
    WHERE NOT whole_span OR p.seq <@ wanted.seqs
$$;

CREATE FUNCTION daybook.reason_pattern(_reason text) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT regexp_replace(_reason, '"[^"]*"|[^\s:,()]*\d[^\s:,()]*', '...', 'g')
$$;

CREATE FUNCTION daybook.recall_format_one(_finally boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT (SELECT recalled FROM daybook.schema_version) THEN
        PERFORM daybook.convert_events();
        PERFORM daybook.convert_versions();

        UPDATE daybook.schema_version
        SET recalled = _finally;
    END IF;
END $$;

CREATE FUNCTION daybook.recall_pruned_seqs() RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    _totals            daybook.day_totals;
    _named             int8multirange; -- the rows that the day's receipts name as recorded or duplicate
    _present           int8multirange; -- those of _named that the pool has
    _without_statement int8multirange; -- those of _present whose ID has no statement, and so are probably new rows
BEGIN
    FOR _totals IN
        SELECT * FROM daybook.day_totals WHERE daybook.count_seqs(pruned_seqs) <> pruned
    LOOP
        SELECT range_agg(recorded_seqs + duplicate_seqs)
        INTO _named
        FROM daybook.receipts
        WHERE business_date = _totals.business_date;

        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}'),
               coalesce(
                   range_agg(int8range(seq, seq + 1))
                       FILTER (WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = pool_row.id) IS NULL),
                   '{}'
               )
        INTO _present, _without_statement
        FROM daybook.pool_rows(_totals.business_date, _named) AS pool_row;

        -- Take the set whose size is the number that was pruned. If neither fits, take only the rows that are absent.
        UPDATE daybook.day_totals
        SET pruned_seqs = pruned_seqs + CASE _totals.pruned
            WHEN daybook.count_seqs(_named)
                THEN _named
            WHEN daybook.count_seqs(_named - _present + _without_statement)
                THEN _named - _present + _without_statement
            ELSE _named - _present
        END
        WHERE business_date = _totals.business_date AND _named IS NOT NULL;
    END LOOP;
END $$;

CREATE FUNCTION daybook.refuse_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP <> 'TRUNCATE' AND current_setting('daybook.pruning', true) = TG_TABLE_NAME THEN
        RETURN NULL;
    END IF;

    RAISE 'daybook.% is append-only, so % is refused; add a new row instead', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'restrict_violation';
END $$;

CREATE FUNCTION daybook.refuse_closed(_first date) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF _first IS NULL THEN
        RETURN;
    END IF;

    PERFORM daybook.lock_closing(_shared => true);

    IF daybook.is_closed(_first) THEN
        RAISE '%', daybook.closed_message(_first) USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.refuse_closed_by_hand() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF current_setting('daybook.correcting', true) <> '' THEN -- Daybook's own functions have their own guards
        RETURN NULL;
    END IF;

    CASE TG_OP
    WHEN 'INSERT' THEN
        PERFORM daybook.refuse_closed(NEW.business_date);
    WHEN 'UPDATE' THEN
        PERFORM daybook.refuse_closed(min(business_date)) FROM old_rows;
        PERFORM daybook.refuse_closed(min(business_date)) FROM new_rows;
    WHEN 'DELETE' THEN
        PERFORM daybook.refuse_closed(min(business_date)) FROM old_rows;
    WHEN 'TRUNCATE' THEN
        PERFORM daybook.refuse_closed(min(business_date)) FROM daybook.statements;
    END CASE;

    RETURN NULL;
END $$;

CREATE FUNCTION daybook.refuse_erasure() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'one of the IDs has a waiting row, an open exception or a damaged statement; repeat the command to see which'
        USING ERRCODE = 'YB003';
END $$;

CREATE FUNCTION daybook.refuse_expired(_first date) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF daybook.is_expired(_first) THEN
        RAISE '%', daybook.expired_message(_first) USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.refuse_lost_work(_number integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'PostgreSQL has lost a part of restatement %, as can happen after a failover; run "starter reconcile" again',
        _number
        USING ERRCODE = 'YB003';
END $$;

CREATE FUNCTION daybook.refuse_old_program() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'this program is from an older release that cannot work on this database; '
        'stop it and deploy the current release'
        USING ERRCODE = 'YB004';
END $$;

CREATE FUNCTION daybook.refuse_pruned(_first date, _last date) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _last_pruned date := (
        SELECT max(business_date)
        FROM daybook.day_totals
        WHERE business_date BETWEEN _first AND _last AND pruned > 0
    );
BEGIN
    PERFORM daybook.refuse_expired(_first);

    IF _last_pruned IS NOT NULL THEN
        RAISE '% has been pruned, so the pool rows that its statements came from are gone; restate only later days, '
            'or ask the source again with "starter reconcile"', _last_pruned
            USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.refuse_reading_login() RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF (pg_has_role(to_regrole('daybook_auditor'), 'USAGE') OR pg_has_role(to_regrole('daybook_controller'), 'USAGE'))
       AND NOT has_function_privilege('daybook.decide_v3'::regproc, 'EXECUTE')
    THEN
        RAISE 'permission denied to start a run' USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

CREATE FUNCTION daybook.refuse_reused(_day date) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE 'rows of % have sequence numbers that were issued before, because the pool''s sequence was behind; '
        'run "starter setup" to renumber them', _day
        USING ERRCODE = 'YB005';
END $$;

CREATE FUNCTION daybook.refuse_unprocessed(_processed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT _processed AND (SELECT processor FROM daybook.settings) THEN
        RAISE 'this deployment has its own Processor and this worker has none; deploy the team''s worker'
            USING ERRCODE = 'YB002';
    END IF;
END $$;

CREATE FUNCTION daybook.reject_lost(_number integer, _token uuid, _day date) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    AS $$
DECLARE
    _batches integer[];
BEGIN
    IF (daybook.lock_preview(_number, _token, _shared => true)).reconciled_at IS NOT NULL THEN
        RETURN;
    END IF;

    _batches := ARRAY(
        SELECT batch FROM daybook.restatement_batches WHERE (restatement, business_date) = (_number, _day)
    );

    -- Verifying reads the whole day, so it is done only if the day has new IDs.
    IF NOT EXISTS (
        SELECT FROM daybook.proposals
        WHERE (restatement, kind, version) = (_number, 'added', 0) AND batch = ANY (_batches)
    ) THEN
        RETURN;
    END IF;

    -- A missing statement whose pool row has been pruned has no known ID, and so could be any of them.
    WITH missing AS MATERIALIZED (
        SELECT id FROM daybook.verify(_day) WHERE condition = 'missing'
    )
    UPDATE daybook.proposals
    SET kind = 'rejected',
        gap = NULL,
        offer.reason = 'it may be a statement that has gone missing; run "starter verify" for its day'
    WHERE (restatement, kind, version) = (_number, 'added', 0)
      AND batch = ANY (_batches)
      AND ((offer).id IN (TABLE missing) OR EXISTS (SELECT FROM missing WHERE id IS NULL));
END $$;

CREATE FUNCTION daybook.rejections(_number integer) RETURNS TABLE(reason text, statements bigint, id text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT CASE
               WHEN min(rejected.reason) = max(rejected.reason) THEN min(rejected.reason)
               ELSE daybook.reason_pattern(rejected.reason)
           END AS shown_reason,
           count(*) AS statements,
           min(rejected.id) AS example_id
    FROM daybook.proposals, LATERAL (SELECT (offer).*) AS rejected
    WHERE restatement = _number AND gap IS NULL
    GROUP BY daybook.reason_pattern(rejected.reason)
    ORDER BY statements DESC, shown_reason
$$;

CREATE FUNCTION daybook.remember_listed_rows(_day date, _seqs int8multirange) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.pruned_listings (business_date, listing, seqs, id_hashes, row_hashes)
    SELECT _day, listing, seqs * _seqs, id_hashes, row_hashes
    FROM daybook.origins,
         LATERAL (
             SELECT array_agg(id_hash) AS id_hashes, array_agg(row_hash) AS row_hashes
             FROM daybook.hashed_rows(_day, seqs * _seqs)
         ) AS hashes
    WHERE business_date = _day AND listing IS NOT NULL AND seqs && _seqs AND id_hashes IS NOT NULL
$$;

CREATE FUNCTION daybook.removal_of(_id text, _day date, _seq bigint) RETURNS daybook.statements
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_populate_record(
        NULL::daybook.statements,
        jsonb_build_object('id', _id, 'business_date', _day, 'pool_seq', _seq)
    )
$$;

CREATE FUNCTION daybook.remove_as_void(_ids text[], _how text, _by text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _part     text[];
    _position bigint;
    _days     date[];
BEGIN
    -- Consumers are given each statement as it was, so an event must not have too many bytes of them.
    FOR _part IN SELECT daybook.split_ids(_ids) LOOP
        SELECT daybook.add_versions(array_agg(daybook.removal_of(id, business_date, pool_seq) ORDER BY id), _by, _why)
        INTO _position
        FROM daybook.statements
        WHERE id = ANY (_part);

        UPDATE daybook.versions SET voided = _how WHERE position = _position;
    END LOOP;

    -- The setting tells the trigger daybook.keep_versions that this is not a deletion by hand.
    PERFORM set_config('daybook.correcting', 'on', true);
    WITH deleted AS (
        DELETE FROM daybook.statements
        WHERE id = ANY (_ids)
        RETURNING business_date
    )
    SELECT ARRAY(SELECT DISTINCT business_date FROM deleted) INTO _days;
    PERFORM set_config('daybook.correcting', '', true);

    PERFORM daybook.amend(_days);
END $$;

CREATE FUNCTION daybook.renumber(_day date) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
DECLARE
    _unhandled    int8multirange;
    _first_reused bigint;
    _waiting      int8multirange;
    _old_seqs     bigint[];
    _new_seqs     bigint[];
BEGIN
    PERFORM daybook.lock_day(_day);

    _unhandled := daybook.unnamed_seqs(_day);
    _first_reused := daybook.first_reused(_day, _unhandled);
    IF _first_reused IS NULL THEN
        RETURN;
    END IF;

    -- A row that has the seq of a pruned row is waiting too, although a receipt names that seq.
    _waiting := _unhandled + coalesce((SELECT pruned_seqs FROM daybook.day_totals WHERE business_date = _day), '{}');

    -- End any running pass, since its batches name the old seqs.
    PERFORM daybook.supersede(_day);

    PERFORM set_config('daybook.pruning', 'pool', true); -- lets the DELETE past the append-only trigger
    WITH deleted AS (
        DELETE FROM daybook.pool
        WHERE business_date = _day AND seq >= _first_reused AND seq <@ _waiting
        RETURNING *
    ),
    inserted AS (
        INSERT INTO daybook.pool (
            id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        )
        SELECT id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
        FROM deleted
        ORDER BY seq
        RETURNING seq
    )
    SELECT ARRAY(SELECT seq FROM deleted ORDER BY seq), ARRAY(SELECT seq FROM inserted ORDER BY seq)
    INTO _old_seqs, _new_seqs;
    PERFORM set_config('daybook.pruning', '', true);

    PERFORM daybook.move_origins(_day, _old_seqs, _new_seqs);
END $$;

CREATE FUNCTION daybook.reopen_days(_first date, _who text, _why text) RETURNS SETOF daybook.closings
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    AS $$
    SELECT daybook.require_audit(_who, _why);

    -- These keep out a closing, an expiry and another reopening. A change that is in flight need not finish first.
    SELECT daybook.lock_closing(_shared => true);
    LOCK daybook.closings IN SHARE ROW EXCLUSIVE MODE;

    SELECT daybook.refuse_expired(_first);

    INSERT INTO daybook.closings (number, closed_through, made_by, made_why)
    SELECT daybook.last_closing() + 1, nullif(_first, '0001-01-01') - 1, _who, _why
    WHERE daybook.is_closed(_first)
    RETURNING *;
$$;

CREATE FUNCTION daybook.repair(_day date, _after text, _who text, _why text, OUT last_id text, OUT put_back bigint, OUT taken_out bigint) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    _id    text;
    _ids   text[] := '{}';
    _bytes bigint := 0;
BEGIN
    PERFORM daybook.require_audit(_who, _why);

    -- A missing statement has no row to lock. Without the day's lock, an operator could accept its loss just as it is
    -- put back here, and consumers would be told that it had been removed.
    PERFORM daybook.lock_day(_day);

    -- What may be repaired depends on the closing date, so no day may be closed before this commits.
    PERFORM daybook.lock_closing(_shared => true);

    FOR _id IN
        SELECT DISTINCT id
        FROM daybook.damage
        WHERE business_date = _day AND id >= coalesce(_after, '') AND id IS DISTINCT FROM _after
        ORDER BY id
        LIMIT 2500
    LOOP
        _ids := _ids || _id;
        last_id := _id;
        _bytes := _bytes
            + daybook.bytes_of((SELECT details FROM daybook.statements WHERE id = _id))
            + daybook.bytes_of((SELECT statement FROM daybook.last_version(_id)));
        EXIT WHEN _bytes >= daybook.bulk_bytes();
    END LOOP;

    PERFORM daybook.lock_ids(_ids);

    SELECT *
    INTO put_back, taken_out
    FROM daybook.repair_statements(_day, _ids, daybook.signature(_who), _why);
END $$;

CREATE FUNCTION daybook.repair_statements(_day date, _ids text[], _by text, _why text, OUT put_back bigint, OUT taken_out bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _copies       daybook.statements[];
    _put_back_ids text[];
    _take_out_ids text[];
    _days         date[];
BEGIN
    WITH compared AS MATERIALIZED (
        SELECT given.id,
               (SELECT s FROM daybook.statements AS s WHERE s.id = given.id) AS stored,
               (SELECT jsonb_populate_record(NULL::daybook.statements, statement)
                FROM daybook.last_version(given.id)
                WHERE statement ->> 'row_digest' IS NOT NULL) AS kept
        FROM unnest(_ids) AS given (id)
    ),
    repairable AS MATERIALIZED (
        SELECT *, (kept).id IS NOT NULL AS has_copy
        FROM compared
        WHERE daybook.is_damaged(stored, (kept).pool_seq, (kept).row_digest)
          AND (
              (kept).id IS NOT NULL
              OR daybook.is_void(id)
              OR EXISTS (
                  SELECT
                  FROM daybook.pool
                  WHERE (business_date, seq) = (_day, (stored).pool_seq) AND NOT (SELECT daybook.is_closed(_day))
              )
              OR (stored).pool_seq IN (SELECT pool_seq FROM daybook.versions WHERE business_date = _day)
          )
          AND (
              nullif((kept).business_date, _day) <= (SELECT daybook.closed_through())
              OR nullif((stored).business_date, _day) <= (SELECT daybook.closed_through())
                 AND coalesce((stored).row_digest = daybook.row_digest(stored), true)
          ) IS NOT TRUE
    ),
    keep_the_record AS (
        INSERT INTO daybook.repairs (business_date, id, found, put_back, repaired_by, repaired_why)
        SELECT _day, id, to_jsonb(stored), has_copy, _by, _why
        FROM repairable
    )
    SELECT ARRAY(SELECT kept FROM repairable WHERE has_copy),
           ARRAY(SELECT id FROM repairable WHERE has_copy),
           ARRAY(SELECT id FROM repairable WHERE NOT has_copy),
           ARRAY(SELECT unnest(ARRAY[(stored).business_date, (kept).business_date]) FROM repairable)
    INTO _copies, _put_back_ids, _take_out_ids, _days;

    PERFORM daybook.overwrite(_copies);
    PERFORM daybook.fill_vacancies(_put_back_ids);
    PERFORM daybook.amend(_days);

    -- With this setting a closed day allows the deletion, and daybook.keep_versions still takes it for one by hand. So
    -- the day's next run restores the statements.
    PERFORM set_config('daybook.correcting', 'repair', true);
    DELETE FROM daybook.statements
    WHERE id = ANY (_take_out_ids);
    PERFORM set_config('daybook.correcting', '', true);

    put_back := cardinality(_put_back_ids);
    taken_out := cardinality(_take_out_ids);
END $$;

CREATE FUNCTION daybook.repeated_ids(_day date, _seqs int8multirange) RETURNS SETOF bigint
    LANGUAGE sql STABLE
    SET enable_hashagg TO 'off'
    AS $$
    SELECT hashtextextended(id, 0)
    FROM daybook.pool_rows(_day, _seqs)
    GROUP BY 1
    HAVING count(*) > 1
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
        RAISE 'the name or the reason is empty; give both, because they are kept with the change'
            USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.require_capabilities(_capabilities text[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    _lacking text;
BEGIN
    SELECT string_agg(name, ', ' ORDER BY name)
    INTO _lacking
    FROM daybook.capabilities
    WHERE array_position(_capabilities, name) IS NULL;

    IF _lacking IS NOT NULL THEN
        RAISE 'this deployment has turned on %, which this worker does not support; '
            'deploy a newer worker, or see docs/upgrading.md for whether it can be turned off', _lacking
            USING ERRCODE = 'YB004';
    END IF;
END $$;

CREATE FUNCTION daybook.require_member(_consumer text, _owner text) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF _owner IS NOT NULL
       AND pg_has_role(daybook.caller(), (SELECT oid FROM pg_roles WHERE rolname = _owner), 'MEMBER') IS NOT TRUE
       AND NOT daybook.caller_manages_consumers()
    THEN
        RAISE 'consumer % is only for members of the role % and for operators, and % is neither; use a consumer of '
            'your own, or ask for that role', to_json(_consumer), to_json(_owner), to_json(daybook.caller())
            USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.require_processor() RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE daybook.settings
    SET processor = true
    WHERE NOT processor
$$;

CREATE FUNCTION daybook.require_rows(_day date, _wanted int8multirange, _found int8multirange) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    PERFORM daybook.refuse_pruned(_day, _day);

    IF _wanted <> coalesce(_found, '{}') THEN
        RAISE 'pool rows of % have been deleted by hand, so that day cannot be restated; '
            'restore them from a backup, or preview dates that leave it out', _day
            USING ERRCODE = 'YB003';
    END IF;
END $$;

CREATE FUNCTION daybook.require_source() RETURNS date
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    UPDATE daybook.settings SET source = true WHERE NOT source;

    SELECT source_from FROM daybook.settings;
$$;

CREATE FUNCTION daybook.restated(stored daybook.statements, _day date, o daybook.offer) RETURNS daybook.statements
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    -- Unlike a ROW, these assignments keep any column that a later release has added.
    stored.id := o.id;
    stored.business_date := _day;
    stored.account := o.account;
    stored.currency := o.currency;
    stored.region := o.region;
    stored.opening := o.opening;
    stored.credits := o.credits;
    stored.debits := o.debits;
    stored.closing := o.closing;
    stored.details := o.details;
    stored.recorded_at := now();
    stored.pool_seq := o.seq;
    stored.input_digest := o.input_digest;
    stored.row_digest := daybook.with_details(o.row_digest, o.details);
    RETURN stored;
END $$;

CREATE FUNCTION daybook.restatement_state(r daybook.restatements) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE
        WHEN r.discarded_at IS NOT NULL THEN 'discarded'
        WHEN r.applied_at IS NOT NULL THEN 'applied'
        WHEN r.applied_by IS NOT NULL THEN 'partly applied'
        WHEN daybook.has_work_left(r) OR (r.is_reconciliation AND r.reconciled_at IS NULL) THEN 'unfinished'
        ELSE 'previewed'
    END
$$;

CREATE FUNCTION daybook.restore(_day date, _recorded int8multirange, _duplicates int8multirange, OUT replacements bigint, OUT seqs int8multirange) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _put_back_days date[]; -- an element for each statement; a correction may have moved one to another day
    _put_back_ids  text[];
BEGIN
    -- Forget what earlier plans found missing. Whatever is still missing is found again below.
    DELETE FROM daybook.losses WHERE business_date = _day;

    WITH corrected AS (
        SELECT id, statement FROM daybook.corrections(_day)
    ),
    left_to_batches AS (
        SELECT *
        FROM daybook.missing_rows(_day, _recorded, _duplicates)
        WHERE id NOT IN (SELECT id FROM corrected)
          AND id NOT IN (
              SELECT id FROM daybook.only_copies(_day) WHERE (SELECT daybook.is_closed(_day)) OR daybook.is_erased(id)
          )
    ),
    -- The IDs are chosen by a set operation, which is quick however little the planner knows about either side.
    only_in_copies AS (
        SELECT id FROM daybook.only_copies(_day)
        EXCEPT
        SELECT id FROM corrected
        EXCEPT
        SELECT id FROM left_to_batches
    ),
    copies AS (
        SELECT id, statement FROM corrected
        UNION ALL
        SELECT latest.id, latest.statement FROM only_in_copies, daybook.last_version(only_in_copies.id) AS latest
    ),
    put_back AS (
        INSERT INTO daybook.statements (
            id, business_date, account, currency, region, opening, credits, debits, closing, details,
            recorded_at, pool_seq, input_digest, row_digest
        )
        SELECT kept.id, business_date, account, currency, region, opening, credits, debits, closing, details,
               recorded_at, pool_seq, input_digest, row_digest
        FROM copies, jsonb_populate_record(NULL::daybook.statements, copies.statement) AS kept
        WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = copies.id) IS NULL
        ORDER BY kept.id -- every writer inserts in this order, to avoid deadlocks
        ON CONFLICT (id) DO NOTHING
        RETURNING id, business_date
    ),
    reserve_ids AS (
        INSERT INTO daybook.losses (id, business_date, seq)
        SELECT id, _day, seq FROM left_to_batches
        ON CONFLICT DO NOTHING
    )
    SELECT ARRAY(SELECT business_date FROM put_back),
           ARRAY(SELECT id FROM put_back),
           coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _put_back_days, _put_back_ids, seqs
    FROM left_to_batches;

    PERFORM daybook.fill_vacancies(_put_back_ids);
    PERFORM daybook.amend(_put_back_days);
    replacements := cardinality(_put_back_days);
END $$;

CREATE FUNCTION daybook.review_reconciliations(_run_id text) RETURNS TABLE(restatement integer, first_date date, differences bigint, new_differences bigint)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET work_mem TO '128MB'
    AS $$
    WITH found AS MATERIALIZED (
        SELECT number, new_differences IS NOT NULL AS is_reported,
               business_date, kind, id, daybook.with_details(row_digest, details) AS digest
        FROM daybook.open_differences()
        JOIN daybook.restatements ON number = restatement
    )
    UPDATE daybook.restatements AS own
    SET new_differences = (
        SELECT count(*)
        FROM (
            SELECT business_date, kind, id, digest FROM found WHERE number = own.number
            EXCEPT
            SELECT business_date, kind, id, digest FROM found WHERE is_reported
        ) AS new
    )
    WHERE housekeeping_run = _run_id AND new_differences IS NULL;

    -- One that has not been counted belongs to a run that is still going, unless it is a day old. One with a day that
    -- this run has failed to reconcile is still the latest word on that day.
    SELECT daybook.outdate_reconciliation(number)
    FROM daybook.restatements AS earlier
    WHERE housekeeping_run <> _run_id
      AND NOT is_outdated
      AND number < (SELECT min(number) FROM daybook.restatements WHERE housekeeping_run = _run_id)
      AND (new_differences IS NOT NULL OR previewed_at < now() - interval '1 day')
      AND (reconciled_at IS NULL OR NOT EXISTS (
          SELECT
          FROM daybook.restatements AS failed
          WHERE housekeeping_run = _run_id
            AND reconciled_at IS NULL
            AND failed.first_date <= earlier.last_date AND earlier.first_date <= failed.last_date
      ))
    ORDER BY number;

    SELECT number, min(business_date), count(*), new_differences
    FROM daybook.open_differences()
    JOIN daybook.restatements ON number = restatement
    WHERE housekeeping_run = _run_id
    GROUP BY number
    ORDER BY number;
$$;

CREATE FUNCTION daybook.revision_step() RETURNS integer
    LANGUAGE sql
    AS $$
    SELECT 1 + floor(random() * 1e9)::integer
$$;

CREATE FUNCTION daybook.roles_lack_rights() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT roles
       AND has_function_privilege(to_regrole('daybook_worker'), 'daybook.write_batch_v2'::regproc, 'EXECUTE')
           IS NOT TRUE
    FROM daybook.schema_version
$$;

CREATE FUNCTION daybook.row_digest(s daybook.statements) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT CASE
        WHEN s.details IS NULL THEN daybook.digest_but_details(s)
        ELSE daybook.with_details(daybook.digest_but_details(s), s.details)
    END
$$;

CREATE FUNCTION daybook.rows_gone(_day date) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT (SELECT coalesce(sum(recorded + duplicates + exceptions - healed), 0)
            FROM daybook.receipts
            WHERE business_date = _day)
         + (SELECT count(*)
            FROM daybook.unnamed_seqs(_day) AS waiting, daybook.pool_rows(_day, waiting))
         - (SELECT count(*)
            FROM daybook.pool
            WHERE business_date = _day)
$$;

CREATE FUNCTION daybook.run_is_on_the_clock() RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.passes, daybook.settings
        WHERE state = 'running' AND started_at > now() - deadline
    )
$$;

CREATE FUNCTION daybook.sealed_hash(_details jsonb) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT encode(sha256(convert_to(nullif(_details, 'null')::text, 'UTF8')), 'hex')
$$;

CREATE FUNCTION daybook.selection(_day date, _kind text, _only_differs text[], _resolution text) RETURNS TABLE(seq bigint, id text, last_sent bigint, kind text, reason text, differs text[], gap numeric)
    LANGUAGE sql STABLE
    AS $$
    SELECT seq, id, coalesce(last_repeat, seq), kind, reason, differs, gap
    FROM daybook.exceptions AS e, daybook.weigh(e, _resolution) AS comparison
    WHERE resolution IS NULL
      AND (_day IS NULL OR business_date = _day)
      AND (_kind IS NULL OR kind = _kind)
      AND (_only_differs IS NULL OR differs <@ _only_differs)
      AND (_resolution IS NULL OR obstacle IS NULL)
      -- Never replace a statement that an operator has chosen with one that was sent before it.
      AND (_resolution = 'replaced' AND coalesce(last_repeat, seq) < (
          SELECT coalesce(chosen.last_repeat, chosen.seq)
          FROM daybook.exceptions AS chosen
          WHERE chosen.seq = (comparison.stored).pool_seq AND chosen.resolution = 'replaced'
      )) IS NOT TRUE
      AND (_resolution IS DISTINCT FROM 'replaced' OR NOT seq <@ (SELECT daybook.withdrawn_conflicts(_day)))
$$;

CREATE FUNCTION daybook.sends_of(_id text) RETURNS TABLE(seq bigint, business_date date, outcome text, pruned boolean, generation integer, region text, release text, handled_at timestamp with time zone, file text, source text, sha256 text, added_by text, added_at timestamp with time zone)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    SELECT sent.seq,
           sent.business_date,
           CASE
               WHEN sent.seq <@ receipt.recorded_seqs THEN 'recorded'
               WHEN sent.seq <@ receipt.duplicate_seqs THEN 'duplicate'
               WHEN receipt.batch IS NULL THEN 'waiting'
               ELSE 'exception'
           END AS outcome,
           NOT EXISTS (
               SELECT FROM daybook.pool
               WHERE (pool.business_date, pool.seq) = (sent.business_date, sent.seq)
           ) AS pruned,
           nullif(receipt.generation, 0), -- a reconciliation's receipt belongs to no pass
           receipt.region,
           receipt.release,
           receipt.written_at AS handled_at,
           CASE WHEN origin.listing IS NULL THEN origin.name END AS file,
           CASE WHEN origin.listing IS NOT NULL THEN origin.name END AS source,
           encode(origin.sha256, 'hex'),
           origin.added_by,
           origin.added_at
    FROM daybook.pool_rows_with_id(_id) AS sent
    -- A row that has been retried is in several receipts, and the latest one has its outcome.
    LEFT JOIN LATERAL (
        SELECT *
        FROM daybook.receipts
        WHERE business_date = sent.business_date
          AND (sent.seq <@ recorded_seqs OR sent.seq <@ duplicate_seqs OR sent.seq <@ exception_seqs)
        ORDER BY generation DESC
        LIMIT 1
    ) AS receipt ON true
    LEFT JOIN LATERAL (
        SELECT *
        FROM daybook.origins
        WHERE business_date = sent.business_date AND sent.seq <@ seqs
        ORDER BY added_at
        LIMIT 1
    ) AS origin ON true
$$;

CREATE FUNCTION daybook.seqs_of(_statements daybook.statements[]) RETURNS int8multirange
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT coalesce(range_agg(int8range(pool_seq, pool_seq + 1)), '{}')
    FROM unnest(_statements)
$$;

CREATE FUNCTION daybook.sequence_is_behind() RETURNS boolean
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT coalesce(last_value + is_called::integer <= daybook.highest_seq(), false)
    FROM daybook.pool_seq_seq
$$;

CREATE FUNCTION daybook.set_aside(_day date, _who text, _why text) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    AS $$
DECLARE
    _unhandled int8multirange; -- every seq that no receipt names, whether or not a row has it
    _waiting   int8multirange;
    _pass      daybook.passes;
BEGIN
    PERFORM daybook.require_audit(_who, _why);
    IF _day <= daybook.last_ended(now()) + 1 THEN
        RAISE '% has begun, so its rows cannot be set aside; run "starter run %" and then close its exceptions',
            _day, _day
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_day(_day);

    _unhandled := daybook.unnamed_seqs(_day);
    IF daybook.first_reused(_day, _unhandled) IS NOT NULL THEN
        PERFORM daybook.refuse_reused(_day);
    END IF;

    SELECT range_agg(int8range(seq, seq + 1))
    INTO _waiting
    FROM daybook.pool_rows(_day, _unhandled);
    IF _waiting IS NULL THEN
        RETURN 0;
    END IF;

    _pass := daybook.open_pass(_day, '', clock_timestamp());

    PERFORM daybook.lock_erasure(_shared => true);
    PERFORM daybook.blank_rows(_day, range_agg(int8range(seq, seq + 1)))
    FROM daybook.pool_rows(_day, _waiting)
    WHERE daybook.is_erased(id)
    HAVING count(*) > 0;

    -- The column id is indexed, so an ID that is too long for the index is shortened.
    INSERT INTO daybook.exceptions (
        seq, business_date, id,
        kind, reason, retryable, lost,
        resolution, closed_at, closed_by, closed_why
    )
    SELECT seq, _day, CASE WHEN octet_length(id) <= 1024 THEN id ELSE left(id, 200) END,
           'invalid', 'it was set aside before its day had begun', false, false,
           'dismissed', now(), daybook.signature(_who), _why
    FROM daybook.pool_rows(_day, _waiting);

    INSERT INTO daybook.receipts (business_date, generation, batch, region, home, exceptions, exception_seqs)
    VALUES (_day, _pass.generation, 1, 'set aside', '', daybook.count_seqs(_waiting), _waiting);

    -- Widen the day's span of seqs, as a plan does, so that daybook.first_reused knows that these are taken.
    INSERT INTO daybook.day_totals AS totals (business_date, span)
    VALUES (_day, range_merge(_waiting))
    ON CONFLICT (business_date) DO UPDATE
    SET span = range_merge(totals.span, excluded.span);

    UPDATE daybook.passes
    SET state = 'ahead', planned = true, ended_at = clock_timestamp()
    WHERE (business_date, generation) = (_day, _pass.generation);

    RETURN daybook.count_seqs(_waiting);
END $$;

CREATE FUNCTION daybook.set_aside_seqs(_day date) RETURNS int8multirange
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    _seqs int8multirange;
BEGIN
    SELECT coalesce(range_agg(exception_seqs), '{}')
    INTO _seqs
    FROM daybook.receipts AS receipt
    WHERE business_date = _day AND daybook.is_set_aside(receipt);

    RETURN _seqs;
END $$;

CREATE FUNCTION daybook.settle(_day date, _generation integer) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.refuse_old_program();
END $$;

CREATE FUNCTION daybook.settle_v2(_day date, _generation integer, _token uuid, _capabilities text[]) RETURNS bigint
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
DECLARE
    _pass        daybook.passes;
    _previous    integer; -- the number of the last pass before this one that ran to its end
    _unaccounted bigint;
    _ahead       boolean;
    _whole       boolean;
BEGIN
    PERFORM daybook.lock_day(_day);
    PERFORM daybook.require_capabilities(_capabilities);

    SELECT *
    INTO _pass
    FROM daybook.passes
    WHERE business_date = _day
    ORDER BY generation DESC
    LIMIT 1;

    IF _pass.generation IS DISTINCT FROM _generation
       OR _pass.state NOT IN ('running', 'settled', 'ahead')
       OR NOT _pass.planned
       OR NOT daybook.is_pass(_day, _generation, _token)
    THEN
        RAISE 'pass % of % has ended or been replaced; run "starter status %" to see the day''s state',
            _generation, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    _previous := daybook.last_finished(_day, _generation);

    -- If the pass is not running, an earlier call has ended it and only the result is still needed.
    IF _pass.state = 'running' THEN
        -- Each batch must have a receipt that counts as many new rows as the plan gave it.
        SELECT count(*) FILTER (
            WHERE daybook.count_seqs(b.seqs - b.retries - b.restores)
                  IS DISTINCT FROM r.recorded + r.duplicates + r.exceptions - r.healed
        )
        INTO _unaccounted
        FROM daybook.batches AS b
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.receipts
            WHERE (business_date, generation, batch) = (b.business_date, b.generation, b.batch)
            OFFSET 0
        ) AS r ON true
        WHERE b.business_date = _day;

        -- Temporal has seen these batches complete, so a failover has lost their commits. A new plan finds their rows.
        IF _unaccounted > 0 THEN
            RAISE 'PostgreSQL has no matching record of % of the batches of %, as can happen after a failover; '
                'the run normally starts over by itself, and if it fails instead, run "starter run %"',
                _unaccounted, _day, _day
                USING ERRCODE = 'YB001';
        END IF;

        -- A pass that was requested while more rows were still expected ends as 'ahead', and does not settle the day.
        _ahead := coalesce(_pass.requested_at < daybook.ahead_until(_day), false);

        -- The source may have been turned on after the plan.
        IF NOT _ahead AND daybook.is_unlisted(_day) THEN
            RAISE '% has not been fetched from the source yet; the run normally starts over by itself, '
                'and if it fails instead, run "starter run %"', _day, _day
                USING ERRCODE = 'YB001';
        END IF;

        -- Go through all the day's exceptions if the pass is full, or if they are no more numerous than its new rows.
        SELECT _pass.is_full OR coalesce(
            sum(recorded + duplicates + exceptions) FILTER (WHERE generation > _previous) >= sum(exceptions),
            false
        )
        INTO _whole
        FROM daybook.receipts
        WHERE business_date = _day;

        PERFORM daybook.close_outdated(_day, _previous, _whole);

        -- The pass may have restored what was damaged.
        PERFORM daybook.note_damage(_day)
        WHERE EXISTS (SELECT FROM daybook.damage WHERE business_date = _day);

        -- An earlier pass may have failed on a row that has been blanked since, and its error may quote that.
        PERFORM daybook.blank_errors(_day)
        WHERE EXISTS (SELECT FROM daybook.erased_rows WHERE business_date = _day);

        -- Store what lets later passes, and readers of the day, skip the rows that are already handled.
        PERFORM daybook.note_handled(_day, _generation);

        PERFORM daybook.note_arrived(_day)
        WHERE _whole OR (NOT _ahead AND daybook.may_be_short(_day));

        -- End the pass.
        DELETE FROM daybook.batches
        WHERE business_date = _day;

        UPDATE daybook.passes
        SET state = CASE WHEN _ahead THEN 'ahead' ELSE 'settled' END,
            ended_at = clock_timestamp()
        WHERE (business_date, generation) = (_day, _generation);

        IF NOT _ahead THEN
            PERFORM daybook.publish_settled(_day, _generation, now());
        END IF;
    END IF;

    RETURN greatest(
        0,
        (SELECT sum(exceptions + unrestored)
         FROM daybook.receipts
         WHERE business_date = _day AND generation > _previous)
        - (SELECT count(*)
           FROM daybook.exceptions_since(_day, _previous)
           WHERE resolution = 'repeated')
    );
END $$;

CREATE FUNCTION daybook.settled_since_end(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(max(requested_at) >= daybook.day_end(_day), false)
    FROM daybook.passes
    WHERE business_date = _day AND state = 'settled'
$$;

CREATE FUNCTION daybook.side_by_side(_stored jsonb, _offered jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT jsonb_agg(
        jsonb_build_object(
            'name', name,
            'stored', _stored ->> name,
            'offered', _offered ->> name,
            'differs', coalesce(_stored -> name <> _offered -> name, false)
        )
        ORDER BY field_order
    )
    FROM unnest(
        ARRAY['business_date', 'account', 'currency', 'region', 'opening', 'credits', 'debits', 'closing', 'details']
    ) WITH ORDINALITY AS fields (name, field_order)
$$;

CREATE FUNCTION daybook.signature(_who text) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT format('%s (login %s)', _who, session_user)
$$;

CREATE FUNCTION daybook.signed_by(_signature text) RETURNS TABLE(login text, who text)
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT parts[2], coalesce(parts[1], _signature)
    FROM regexp_match(_signature, '^(.*) \(login (.*)\)$') AS parts
$_$;

CREATE FUNCTION daybook.slice_seqs(_seqs int8multirange, _skip integer, _take integer) RETURNS int8multirange
    LANGUAGE sql IMMUTABLE
    AS $$
    -- Within the range r, the seq at position n of the whole set (counting from 0) is start + n.
    WITH numbered AS (
        SELECT r, upper(r) - sum(upper(r) - lower(r)) OVER (ORDER BY r)::bigint AS start
        FROM unnest(_seqs) AS r
    )
    SELECT range_agg(r * int8range(start + _skip, start + _skip + _take))
    FROM numbered
$$;

CREATE FUNCTION daybook.split_by_count(_day date, _seqs int8multirange, _regions text[], _rows integer) RETURNS TABLE(home text, seqs int8multirange)
    LANGUAGE sql STABLE
    SET enable_sort TO 'off'
    AS $$
    WITH batch_groups AS (
        SELECT array_position(_regions, region) AS batch_group, array_agg(seq) AS seqs
        FROM daybook.pool_rows(_day, _seqs)
        GROUP BY batch_group
    )
    SELECT coalesce(_regions[batch_group], ''),
           (SELECT range_agg(int8range(seq, seq + 1)) FROM unnest(seqs[start:start + _rows - 1]) AS seq)
    FROM batch_groups, generate_series(1, cardinality(seqs), _rows) AS start
$$;

CREATE FUNCTION daybook.split_by_weight(_day date, _seqs int8multirange, _regions text[], _rows integer, _unit integer, _repeats boolean) RETURNS TABLE(home text, in_order boolean, seqs int8multirange)
    LANGUAGE sql STABLE
    SET enable_sort TO 'off'
    AS $$
    WITH repeated_hashes AS MATERIALIZED (
        SELECT *
        FROM daybook.repeated_ids(_day, _seqs)
        WHERE _repeats
    ),
    -- batch_group is the position of the row's region in _regions, or 0 for any region.
    weighed AS NOT MATERIALIZED (
        SELECT seq,
               greatest(size, _unit) AS weight,
               coalesce(array_position(_regions, region), 0) AS batch_group,
               hashtextextended(id, 0) AS hash
        FROM daybook.pool_rows(_day, _seqs)
    ),
    -- The rows that share an ID, each with the total weight, the first seq and one common batch group of that ID.
    repeated AS (
        SELECT seq,
               weight,
               sum(weight) OVER same_id AS id_weight,
               min(seq) OVER same_id AS first_seq,
               max(batch_group) OVER same_id AS batch_group
        FROM weighed
        WHERE EXISTS (SELECT FROM repeated_hashes) -- skips this scan if no ID is repeated
          AND (hash IN (TABLE repeated_hashes)) IS TRUE -- IS TRUE keeps the planner from making this a join
        WINDOW same_id AS (PARTITION BY hash)
    ),
    -- Each row gets a place in its batch group, which is normally its seq. Rows that share an ID all take the place of
    -- the first, so that one batch decides them together. If they are too many for one batch, they keep their own
    -- places and go to batch group -1, whose batches run in order.
    placed (seq, weight, batch_group, place, keeps_place) AS (
        SELECT seq, weight, batch_group, seq, weight > 4 * _unit
        FROM weighed
        WHERE hash NOT IN (TABLE repeated_hashes)
        UNION ALL
        SELECT seq,
               weight,
               CASE WHEN too_many THEN -1 ELSE batch_group END,
               CASE WHEN too_many THEN seq ELSE first_seq END,
               too_many OR id_weight > 4 * _unit
        FROM repeated,
             LATERAL (SELECT id_weight > _rows * _unit) AS id (too_many)
    ),
    -- Neighboring places are gathered into small blocks, so that the sort and the running sum below work on few rows.
    -- A heavy row keeps its own place. So does one that must stay in order, or it could get ahead of a heavy one.
    blocks AS (
        SELECT batch_group,
               CASE WHEN keeps_place THEN place ELSE place - place % least(_rows / 32 + 1, 128) END AS place,
               sum(weight) AS weight,
               CASE
                   WHEN max(seq) - min(seq) + 1 = count(*) THEN int8multirange(int8range(min(seq), max(seq) + 1))
                   ELSE (SELECT range_agg(int8range(s, s + 1)) FROM unnest(array_agg(seq)) AS s)
               END AS seqs
        FROM placed
        GROUP BY 1, 2
    ),
    -- The total weight of the blocks before a block decides which batch it goes into.
    numbered AS (
        SELECT batch_group,
               seqs,
               div(sum(weight) OVER (PARTITION BY batch_group ORDER BY place) - weight, _rows * _unit) AS batch
        FROM blocks
    )
    SELECT coalesce(_regions[batch_group], ''), batch_group = -1, range_agg(seqs)
    FROM numbered
    GROUP BY batch_group, batch
    ORDER BY batch_group, batch
$$;

CREATE FUNCTION daybook.split_decision(_seqs bigint[]) RETURNS TABLE(business_date date, seqs bigint[])
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
    WITH weighed AS (
        SELECT seq, place, e.business_date, weight,
               e.business_date IS DISTINCT FROM lag(e.business_date) OVER (ORDER BY place) AS begins_a_day
        FROM unnest(_seqs) WITH ORDINALITY AS given (seq, place),
        LATERAL (
            SELECT business_date,
                   greatest(
                       daybook.bytes_of(offered -> 'details')
                       + daybook.bytes_of((SELECT details FROM daybook.statements AS s WHERE s.id = exceptions.id)),
                       daybook.bulk_bytes() / 2500
                   ) AS weight
            FROM daybook.exceptions
            WHERE exceptions.seq = given.seq
            OFFSET 0 -- keeps this an index look-up for each seq
        ) AS e
    ),
    numbered AS (
        SELECT seq, place, business_date,
               count(*) FILTER (WHERE begins_a_day) OVER so_far AS day_number,
               div(sum(weight) OVER so_far - weight, daybook.bulk_bytes()) AS part
        FROM weighed
        WINDOW so_far AS (ORDER BY place)
    )
    SELECT business_date, array_agg(seq ORDER BY place)
    FROM numbered
    GROUP BY day_number, part, business_date
    ORDER BY day_number, part
$$;

CREATE FUNCTION daybook.split_ids(_ids text[]) RETURNS SETOF text[]
    LANGUAGE sql STABLE
    AS $$
    WITH weighed AS MATERIALIZED (
        SELECT given.id,
               greatest(
                   (SELECT daybook.bytes_of(details) FROM daybook.statements AS s WHERE s.id = given.id),
                   daybook.bulk_bytes() / 10000
               ) AS weight
        FROM unnest(_ids) AS given (id)
    ),
    numbered AS (
        SELECT id, div(sum(weight) OVER (ORDER BY id) - weight, daybook.bulk_bytes()) AS part
        FROM weighed
    )
    SELECT array_agg(id)
    FROM numbered
    GROUP BY part
$$;

CREATE FUNCTION daybook.split_source_rows(_number integer, _day date, _source text, _sha256 bytea) RETURNS void
    LANGUAGE plpgsql
    SET enable_hashagg TO 'off'
    AS $$
DECLARE
    _batches_so_far  integer := daybook.count_batches(_number);
    _settings        daybook.settings := (SELECT settings FROM daybook.settings);
    _unit            integer := _settings.batch_bytes / _settings.batch_rows; -- the least that a row weighs
    _repeated_hashes bigint[];
    _repeats         int8multirange;
BEGIN
    _repeated_hashes := ARRAY(
        SELECT hashtextextended(id, 0)
        FROM daybook.source_rows
        WHERE (restatement, business_date) = (_number, _day)
        GROUP BY 1
        HAVING count(*) > 1
    );

    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _repeats
    FROM daybook.source_rows
    WHERE cardinality(_repeated_hashes) > 0 -- skips this scan if no ID is repeated
      AND (restatement, business_date) = (_number, _day)
      -- IS TRUE keeps the planner from making this a join.
      AND (hashtextextended(id, 0) IN (SELECT unnest(_repeated_hashes))) IS TRUE;

    WITH numbered AS (
        SELECT seq, sum(greatest(size, _unit)) OVER rows_before / (_unit * _settings.batch_rows) AS part
        FROM daybook.source_rows
        WHERE (restatement, business_date) = (_number, _day)
        WINDOW rows_before AS (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ),
    parts (seqs) AS (
        SELECT int8multirange(int8range(min(seq), max(seq) + 1))
        FROM numbered
        GROUP BY coalesce(part, 0)
    )
    INSERT INTO daybook.restatement_batches (
        restatement, batch, business_date, seqs, repeats, listed_at, source_name, source_sha256
    )
    SELECT _number, _batches_so_far + row_number() OVER (ORDER BY seqs), _day, seqs, seqs * _repeats,
           now(), _source, _sha256
    FROM parts;
END $$;

CREATE FUNCTION daybook.statements_of(_account text, _first date, _last date) RETURNS SETOF daybook.statements
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    AS $_$
DECLARE
    _wanted     daterange := daterange(_first, _last, '[]');
    _linked     date[] := '{}';
    _other_days text;
BEGIN
    -- A login that may read only the statements can export them too.
    IF has_table_privilege('daybook.links', 'SELECT') THEN
        _linked := daybook.fully_linked_days(daybook.half_of(_account), _wanted);

        -- Each OFFSET 0 keeps its subquery an index look-up for each row.
        RETURN QUERY
        SELECT stored.*
        FROM unnest(_linked) AS linked_day,
             LATERAL (SELECT id FROM daybook.links WHERE (business_date, account) = (linked_day, _account) OFFSET 0)
                 AS link,
             LATERAL (SELECT * FROM daybook.statements WHERE id = link.id OFFSET 0) AS stored
        WHERE (stored.business_date, stored.account) = (linked_day, _account) AND stored.pool_seq IS NOT NULL;

        -- Another program may add a statement to a day at any time. Such statements have an index of their own.
        RETURN QUERY
        SELECT *
        FROM daybook.statements
        WHERE pool_seq IS NULL AND business_date = ANY (_linked) AND account = _account;
    END IF;

    -- The other days are read by one query, with a condition for each range of them. A query for each range would read
    -- the pages that the BRIN index has not summarised again and again.
    SELECT string_agg(
               format(
                   'business_date BETWEEN %L AND %L',
                   coalesce(lower(days), '-infinity'), coalesce(upper(days) - 1, 'infinity')
               ),
               ' OR '
           )
    INTO _other_days
    FROM unnest(datemultirange(_wanted) - (
        SELECT coalesce(range_agg(daterange(linked_day, linked_day, '[]')), '{}')
        FROM unnest(_linked) AS linked_day
    )) AS days;

    IF _other_days IS NOT NULL THEN
        RETURN QUERY EXECUTE format('SELECT * FROM daybook.statements WHERE account = $1 AND (%s)', _other_days)
        USING _account;
    END IF;
END $_$;

CREATE FUNCTION daybook.store_added(_added daybook.statements[], _by text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.refuse_closed(min(business_date)) FROM unnest(_added);

    PERFORM daybook.insert_statements(_added);

    INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at, made_by, made_why)
    SELECT id, 1, 'recorded', business_date, pool_seq, to_jsonb(added), now(), _by, _why
    FROM unnest(_added) AS added;
EXCEPTION WHEN unique_violation THEN
    -- Such an ID has no row to lock. The caller retries on this SQLSTATE, and then leaves that statement alone.
    RAISE 'one of the statements was stored just now; repeat the command' USING ERRCODE = 'lock_not_available';
END $$;

CREATE FUNCTION daybook.store_changed(_number integer, _changed daybook.statements[], _by text, _why text) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO daybook.exceptions (
        seq, business_date, id,
        kind, reason, retryable, lost,
        offered, stored, previous,
        resolution, closed_at, closed_by, closed_why, restatement
    )
    SELECT changed.pool_seq, changed.business_date, changed.id,
           'conflict', 'a reconciliation found that the source had changed', false, false,
           to_jsonb(changed), found.statement, found.statement,
           'replaced', now(), _by, _why, _number
    FROM unnest(_changed) AS changed
    LEFT JOIN LATERAL (
        SELECT to_jsonb(s) AS statement
        FROM daybook.statements AS s
        WHERE s.id = changed.id
        OFFSET 0 -- keeps this an index look-up for each row
    ) AS found ON true;

    SELECT daybook.correct(_changed, _by, _why);
$$;

CREATE FUNCTION daybook.store_from_source(b daybook.restatement_batches, _added daybook.statements[], _changed daybook.statements[], _by text, _why text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- No plan will see these rows, so nothing else would notice that their seqs had been issued before.
    IF daybook.sequence_is_behind() THEN
        RAISE 'the pool''s sequence is behind its rows; run "starter setup" to repair it, and then repeat the command'
            USING ERRCODE = 'YB005';
    END IF;

    _added := daybook.copy_to_pool(b, _added);
    _changed := daybook.copy_to_pool(b, _changed);

    PERFORM daybook.store_added(_added, _by, _why);
    PERFORM daybook.close_reconciled(_added || _changed);
    PERFORM daybook.store_changed(b.restatement, _changed, _by, _why);
    PERFORM daybook.account_for_rows(b, _added, _changed, _by);
END $$;

CREATE FUNCTION daybook.subscribe(consumer text, from_date date DEFAULT NULL::date, owner text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
DECLARE
    _existing daybook.subscriptions;
BEGIN
    IF (consumer ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$') IS NOT TRUE THEN
        RAISE 'the consumer''s name is not valid; use 1 to 63 letters, digits, "_", "." and "-", '
            'beginning with a letter or a digit'
            USING ERRCODE = 'YB003';
    END IF;

    IF owner IS NOT NULL AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = owner) THEN
        RAISE 'there is no role %; create it first, or name another owner', to_json(owner)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.require_member(consumer, owner);

    IF NOT EXISTS (SELECT FROM daybook.subscriptions WHERE name = consumer) THEN
        -- A day that is about to expire has now either done so, or will wait for this consumer.
        PERFORM daybook.lock_closing(_shared => true)
        WHERE from_date IS NOT NULL;

        -- Mark the past events that it does not want as read. An event that has not committed yet is not visible
        -- here, and so will be delivered.
        INSERT INTO daybook.subscriptions (name, from_date, owner, done)
        SELECT consumer,
               from_date,
               owner,
               coalesce(range_agg(int8range(position, position + 1)), '{}') - daybook.events_from(from_date)
        FROM daybook.events
        ON CONFLICT DO NOTHING;

        IF FOUND THEN
            PERFORM daybook.note_act('add consumer', from_date, concat_ws(' owned by ', consumer, owner));
            RETURN;
        END IF;
    END IF;

    -- It was there already, or another session has just added it.
    SELECT * INTO STRICT _existing FROM daybook.subscriptions WHERE name = consumer;
    PERFORM daybook.require_member(consumer, _existing.owner);

    IF from_date IS NOT NULL AND from_date IS DISTINCT FROM _existing.from_date THEN
        RAISE 'consumer % already exists with a different start date; to start again, first run '
            '"starter consumers drop %"', to_json(consumer), consumer
            USING ERRCODE = 'YB003';
    END IF;

    IF owner IS NOT NULL AND owner IS DISTINCT FROM _existing.owner THEN
        PERFORM daybook.change_owner(consumer, owner);
    END IF;
END $_$;

CREATE FUNCTION daybook.subscribe_v1(consumer text, from_date date DEFAULT NULL::date) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.subscribe(consumer, from_date)
$$;

CREATE FUNCTION daybook.summarise_again(_run_id text) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '100ms'
    AS $$
DECLARE
    _pages bigint[] := ARRAY(
        SELECT first_page FROM daybook.stale_summaries WHERE summarised_in IS DISTINCT FROM _run_id LIMIT 16
    );
BEGIN
    -- A vacuum may have cut the pages off the end of the table. Their summary then goes, and none is made.
    PERFORM brin_desummarize_range('daybook.statements_by_day', page),
            brin_summarize_range('daybook.statements_by_day', page)
    FROM unnest(_pages) AS page;

    DELETE FROM daybook.stale_summaries WHERE first_page = ANY (_pages) AND summarised_in IS NOT NULL;
    UPDATE daybook.stale_summaries SET summarised_in = _run_id WHERE first_page = ANY (_pages);

    RETURN _pages <> '{}';
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END $$;

CREATE FUNCTION daybook.summarise_days() RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '100ms'
    AS $$
BEGIN
    PERFORM brin_summarize_new_values('daybook.statements_by_day');
EXCEPTION WHEN lock_not_available THEN
    NULL; -- a vacuum has the table, and will do it
END $$;

CREATE FUNCTION daybook.supersede(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    UPDATE daybook.passes
    SET state = 'superseded',
        ended_at = now()
    WHERE business_date = _day AND state = 'running';

    DELETE FROM daybook.batches
    WHERE business_date = _day;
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
    DELETE FROM daybook.capabilities
    WHERE name = _name AND NOT _on;

    INSERT INTO daybook.capabilities (name)
    SELECT _name
    WHERE _on
    ON CONFLICT DO NOTHING;
$$;

CREATE FUNCTION daybook.take_breaks(_run_id text) RETURNS TABLE(business_date date, breaks bigint)
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '1min'
    SET jit TO 'off'
    AS $$
    SELECT daybook.lock_continuity(false), daybook.lock_continuity(true);

    -- This is the last step of the workers' check, so the check works again.
    DELETE FROM daybook.continuity_failure;

    WITH new_break_dates AS (
        SELECT DISTINCT previous_date, business_date
        FROM daybook.open_breaks()
        WHERE alarmed_by IS NULL
    ),
    spanned AS MATERIALIZED (
        SELECT range_agg(daterange(coalesce(previous_date, business_date), business_date, '[]')) AS days
        FROM new_break_dates
    ),
    -- CASE makes sure that only the days which a new break spans are examined.
    unfinished AS MATERIALIZED (
        SELECT coalesce(range_agg(daterange(known_day, known_day, '[]')), '{}') AS days
        FROM spanned, daybook.dates(upper(spanned.days)) AS known_day
        WHERE CASE
            WHEN known_day <@ spanned.days THEN NOT (daybook.is_checked(known_day) AND daybook.is_settled(known_day))
        END
    )
    UPDATE daybook.breaks AS b
    SET alarmed_by = _run_id
    FROM unfinished
    WHERE alarmed_by IS NULL
      AND NOT EXISTS (SELECT FROM daybook.acceptance_of(b))
      AND NOT daterange(coalesce(previous_date, business_date), business_date, '[]') && unfinished.days;

    SELECT business_date, count(*)
    FROM daybook.breaks
    WHERE alarmed_by = _run_id
    GROUP BY business_date;
$$;

CREATE FUNCTION daybook.take_lock(_key integer, _shared boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- At a stricter isolation level, the caller's checks would read a snapshot from before the lock was granted.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'Daybook needs the READ COMMITTED isolation level; use it for this transaction'
            USING ERRCODE = 'invalid_transaction_state',
                  HINT = 'ALTER ROLE ... SET default_transaction_isolation = ''read committed''';
    END IF;

    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617962'::integer, _key);
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617962'::integer, _key);
    END IF;
END $$;

CREATE FUNCTION daybook.take_over(_lock_key integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _lock_class CONSTANT integer := x'6461796c'::integer; -- "dayl" in ASCII
BEGIN
    BEGIN
        PERFORM pg_terminate_backend(pid)
        FROM pg_locks
        WHERE locktype = 'advisory'
          AND (classid, objid::integer, objsubid) = (_lock_class, _lock_key, 2) -- 2 is a lock with two integer keys
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        -- Leaving that session open is safe: a listing's last call lets only one attempt commit.
        NULL;
    END;

    -- This lock only marks the session, so that the next attempt can find it. It is shared, so nobody waits for it.
    PERFORM pg_advisory_xact_lock_shared(_lock_class, _lock_key);
END $$;

CREATE FUNCTION daybook.take_over_listing(_day date) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_over(_day - '0001-01-01')
$$;

CREATE FUNCTION daybook.take_over_source_rows(_number integer) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT daybook.take_over(-_number)
$$;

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
    SELECT ARRAY(
        WITH latest_passes AS (
            SELECT DISTINCT ON (business_date) business_date, state
            FROM daybook.passes
            WHERE business_date <= _through
            ORDER BY business_date, generation DESC
        )
        SELECT business_date
        FROM latest_passes
        WHERE state = 'settled' AND NOT daybook.is_checked(business_date)
        ORDER BY business_date
    )
$$;

CREATE FUNCTION daybook.undecided(b daybook.batches) RETURNS int8multirange
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT b.seqs - coalesce(range_agg(int8range(decided.seq, decided.seq + 1)), '{}')
    FROM unnest(b.retries + b.restores) AS r,
         LATERAL (
             SELECT seq
             FROM daybook.exceptions
             WHERE business_date = b.business_date
               AND seq >= lower(r)
               AND seq < upper(r)
               AND resolution <> 'retried'
             OFFSET 0 -- one index range scan for each range, as in daybook.pool_rows
         ) AS decided
$$;

CREATE FUNCTION daybook.undecided_ids(_ids text[]) RETURNS TABLE(kind text, business_date date, id text)
    LANGUAGE sql STABLE
    AS $$
    SELECT 'exceptions', business_date, id
    FROM daybook.exceptions
    WHERE id = ANY (_ids) AND resolution IS NULL

    UNION ALL
    SELECT 'damaged',
           coalesce(
               (SELECT business_date FROM daybook.last_version(given.id)),
               (SELECT min(known_day) FROM daybook.days_with_id(given.id) AS known_day)
           ),
           id
    FROM unnest(_ids) AS given (id)
    WHERE daybook.condition_of(id) IN ('missing', 'altered')
$$;

CREATE FUNCTION daybook.unguarded_functions() RETURNS SETOF text
    LANGUAGE sql STABLE
    AS $$
    SELECT proname
    FROM pg_proc
    WHERE pronamespace = 'daybook'::regnamespace
      AND prosecdef
      AND has_function_privilege('public', oid, 'EXECUTE')
      -- These only read, and are meant to be open to everyone.
      AND proname NOT IN (
          'day', 'dates', 'flag_on', 'undecided', 'require_capabilities', 'day_end', 'is_unlisted', 'must_list',
          'ahead_until', 'sequence_is_behind', 'days_with_reused_seqs', 'count_breaks', 'unchecked_days',
          'count_damaged', 'judge_size', 'continuity_stall', 'days_with_breaks', 'closed_through', 'expired_through'
      )
    ORDER BY proname
$$;

CREATE FUNCTION daybook.unmatched_seqs(_day date, _span int8range) RETURNS int8multirange
    LANGUAGE sql STABLE
    SET enable_nestloop TO 'off'
    SET enable_mergejoin TO 'off'
    SET max_parallel_workers_per_gather TO '0'
    AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    FROM daybook.pool
    WHERE business_date = _day
      AND seq >= lower(_span) AND seq < upper(_span)
      AND NOT EXISTS (
          SELECT FROM daybook.statements AS s
          WHERE s.business_date = _day AND s.pool_seq <@ _span AND (s.pool_seq, s.id) = (pool.seq, pool.id)
      )
$$;

CREATE FUNCTION daybook.unnamed_seqs(_day date) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    SELECT daybook.all_but(coalesce(handled_seqs, '{}') + daybook.handled_after(_day, coalesce(handled_through, 0)))
    FROM (SELECT) AS one_row -- the day may have no row in day_totals
    LEFT JOIN daybook.day_totals ON business_date = _day
$$;

CREATE FUNCTION daybook.unread(_done int8multirange) RETURNS SETOF daybook.events
    LANGUAGE sql STABLE
    AS $$
    SELECT in_gap.*
    FROM unnest(daybook.all_but(_done)) AS gap,
    LATERAL (
        SELECT *
        FROM daybook.events
        WHERE position >= lower(gap) AND position < upper(gap)
        ORDER BY position
        OFFSET 0 -- keeps this one index range scan for each gap
    ) AS in_gap
$$;

CREATE FUNCTION daybook.unsubscribe(consumer text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    DELETE FROM daybook.subscriptions WHERE name = consumer;
    IF NOT FOUND THEN
        RAISE 'there is no consumer %; run "starter consumers list" to see their names', to_json(consumer)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.note_act('drop consumer', NULL, consumer);
END $$;

CREATE FUNCTION daybook.update_breaks(_days daybook.account_day[]) RETURNS daybook.account_day[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _broken_ids   text[];
    _mismarked    tid[];
    _changed_days daybook.account_day[];
BEGIN
    WITH verdicts AS MATERIALIZED (
        SELECT * FROM daybook.apply_continuity_rule(_days)
    ),
    current_breaks AS (
        INSERT INTO daybook.breaks AS existing (
            business_date, id, account, currency, opening,
            previous_id, previous_date, previous_closing
        )
        SELECT verdict.business_date, breaking.id, verdict.account, verdict.currency, breaking.opening,
               previous.id, previous.business_date, previous.closing
        FROM verdicts AS verdict
        -- Of the statements that open at the same balance, the breaks are those with the highest IDs.
        CROSS JOIN LATERAL (
            SELECT id, opening
            FROM daybook.links
            WHERE (account, currency, business_date, opening)
                = (verdict.account, verdict.currency, verdict.business_date, verdict.balance)
            ORDER BY id DESC
            LIMIT verdict.broken
        ) AS breaking
        LEFT JOIN LATERAL (
            SELECT *
            FROM daybook.carried_into(verdict.account, verdict.currency, verdict.business_date)
            ORDER BY id DESC, pool_seq DESC
            LIMIT 1
        ) AS previous ON true
        WHERE verdict.broken > 0
        ON CONFLICT (business_date, id) DO UPDATE
        SET account = excluded.account,
            currency = excluded.currency,
            opening = excluded.opening,
            previous_id = excluded.previous_id,
            previous_date = excluded.previous_date,
            previous_closing = excluded.previous_closing,
            -- A break that is off by a different amount is a new break, and gets an alarm of its own.
            alarmed_by = CASE
                WHEN existing.opening - coalesce(existing.previous_closing, 0)
                   = excluded.opening - coalesce(excluded.previous_closing, 0)
                THEN existing.alarmed_by
            END
        RETURNING id
    )
    SELECT ARRAY(SELECT id FROM current_breaks), ARRAY(SELECT unnest(mismarked) FROM verdicts)
    INTO _broken_ids, _mismarked;

    -- Any other break of these account days has been resolved.
    DELETE FROM daybook.breaks
    USING unnest(_days) AS given
    WHERE (breaks.account, breaks.currency, breaks.business_date) = (given.account, given.currency, given.business_date)
      AND breaks.id NOT IN (SELECT unnest(_broken_ids));

    WITH flipped AS (
        UPDATE daybook.links
        SET is_last = NOT is_last
        WHERE ctid = ANY (_mismarked)
        RETURNING account, currency, business_date
    )
    SELECT ARRAY(
        SELECT ROW(account, currency, business_date)::daybook.account_day
        FROM flipped
        GROUP BY account, currency, business_date
    )
    INTO _changed_days;

    RETURN _changed_days;
END $$;

CREATE FUNCTION daybook.update_breaks_onward(_days daybook.account_day[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    -- The result is not used here: these days' balances have changed, so their next days are checked in any case.
    PERFORM daybook.update_breaks(_days);

    LOOP
        _days := daybook.days_after(_days);
        EXIT WHEN cardinality(_days) = 0;

        _days := daybook.update_breaks(_days);
    END LOOP;
END $$;

CREATE FUNCTION daybook.usual_size(_day date) RETURNS numeric
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        -- Both numbers are at most daybook.arrived, and unlike that they take no counting.
        WITH sizes AS (
            SELECT greatest(
                       (SELECT coalesce(sum(recorded), 0) FROM daybook.receipts WHERE business_date = earlier),
                       (SELECT arrived FROM daybook.day_totals WHERE business_date = earlier)
                   ) AS size
            FROM unnest(ARRAY[_day - 7, _day - 14, _day - 21, _day - 28]) AS earlier
            WHERE (SELECT true FROM daybook.passes WHERE business_date = earlier AND state = 'settled' LIMIT 1)
        )
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY size)
        FROM sizes
        HAVING count(*) >= 2 AND percentile_cont(0.5) WITHIN GROUP (ORDER BY size) >= 100
    );
END $$;

CREATE FUNCTION daybook.usually_fed(_day date) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    WITH recent_days AS (
        SELECT DISTINCT business_date
        FROM daybook.passes
        WHERE business_date BETWEEN _day - 28 AND _day - 1
    )
    SELECT coalesce(avg(had_rows) FILTER (WHERE (_day - business_date) % 7 = 0), avg(had_rows), 0) > 0.5
    FROM recent_days,
    LATERAL (
        SELECT EXISTS (
            SELECT FROM daybook.receipts
            WHERE receipts.business_date = recent_days.business_date
        )::integer AS had_rows
    ) AS feed
$$;

CREATE FUNCTION daybook.verify(_day date) RETURNS TABLE(seq bigint, id text, condition text)
    LANGUAGE sql STABLE SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '128MB'
    AS $$
    WITH accepted_losses AS MATERIALIZED (
        SELECT seq, id
        FROM daybook.exceptions
        WHERE business_date = _day AND lost AND resolution IN ('kept', 'dismissed')
    ),
    -- Pool rows whose statement is gone or has been displaced. daybook.all_but('{}') stands for every possible seq.
    bad_pool_rows AS (
        SELECT seq, id, condition
        FROM daybook.unmatched_seqs(_day, range_merge(daybook.all_but('{}'))) AS unmatched,
             daybook.conditions_of(_day, unmatched)
        WHERE condition IN ('missing', 'altered')
          AND CASE
              WHEN recorded THEN seq NOT IN (SELECT seq FROM accepted_losses)
              ELSE id NOT IN (SELECT id FROM accepted_losses)
          END
    ),
    -- Corrected statements that are not as their latest correction left them.
    bad_corrections AS (
        SELECT correction.pool_seq AS seq, id,
               CASE WHEN stored.id IS NULL THEN 'missing' ELSE 'altered' END AS condition
        FROM daybook.corrections(_day) AS correction
        LEFT JOIN daybook.statements AS stored USING (id)
        WHERE (stored.pool_seq, stored.row_digest)
              IS DISTINCT FROM (correction.pool_seq, (correction.statement ->> 'row_digest')::bytea)
    ),
    -- Statements that were altered together with their digests. The copy that the trigger kept shows that.
    forged AS (
        SELECT stored.pool_seq AS seq, noted.id
        FROM daybook.damage AS noted,
             daybook.last_version(noted.id) AS latest,
             LATERAL (SELECT * FROM daybook.statements WHERE id = noted.id OFFSET 0) AS stored
        WHERE noted.business_date = _day AND stored.row_digest <> (latest.statement ->> 'row_digest')::bytea
    ),
    -- Voided statements that someone has inserted again.
    void_but_stored AS (
        SELECT removal.pool_seq AS seq, id
        FROM daybook.versions AS removal
        WHERE business_date = _day
          AND voided IS NOT NULL
          AND (SELECT daybook.is_void(id) FROM daybook.statements WHERE id = removal.id)
    ),
    findings (seq, id, condition) AS MATERIALIZED (
        SELECT seq, id, condition FROM bad_pool_rows
        UNION ALL
        SELECT seq, id, 'altered' FROM daybook.altered_statements(_day, NULL)
        UNION ALL
        SELECT seq, id, condition FROM bad_corrections
        UNION ALL
        SELECT seq, id, 'altered' FROM forged
        UNION ALL
        SELECT seq, id, 'altered' FROM void_but_stored
    ),
    -- The pool rows whose statement is stored, is reported above, was accepted as lost, or was replaced or voided.
    accounted_for (seq) AS (
        SELECT pool_seq FROM daybook.statements WHERE business_date = _day AND pool_seq IS NOT NULL
        UNION ALL
        SELECT seq FROM findings WHERE seq IS NOT NULL
        UNION ALL
        SELECT seq FROM accepted_losses
        UNION ALL
        SELECT previous_seq
        FROM daybook.versions
        WHERE (is_correction OR voided IS NOT NULL)
          AND previous_seq IS NOT NULL
          AND (business_date = _day OR (previous_date = _day AND previous_date <> business_date))
    ),
    -- A statement that went missing after its pool row was pruned can come back from a row that is sent again. It is
    -- then one of these.
    recorded_late AS (
        SELECT substr(daybook.digest_but_details(s), 1, 4) AS fingerprint
        FROM daybook.statements AS s
        WHERE business_date = _day
          AND pool_seq IS NOT NULL
          AND recorded_at > (SELECT min(ended_at) FROM daybook.passes WHERE business_date = _day AND state = 'settled')
        UNION ALL
        -- Since then a person may have replaced or voided it, or its copy may have been put back.
        SELECT substr(daybook.digest_but_details(jsonb_populate_record(NULL::daybook.statements, statement)), 1, 4)
        FROM daybook.versions AS kept
        WHERE business_date = _day
          AND statement IS NOT NULL
          AND (
              EXISTS (
                  SELECT FROM daybook.versions
                  WHERE id = kept.id AND version > kept.version AND (is_correction OR voided IS NOT NULL)
              )
              OR (SELECT (business_date, pool_seq, row_digest)
                       = (_day, kept.pool_seq, (kept.statement ->> 'row_digest')::bytea)
                  FROM daybook.statements
                  WHERE id = kept.id)
          )
    )
    SELECT min(seq), id, condition
    FROM findings
    WHERE NOT daybook.is_expired(_day)
    GROUP BY id, condition

    UNION ALL
    -- Recorded rows that are gone from the pool, and whose statements are gone too.
    SELECT seq, NULL, 'missing'
    FROM daybook.fingerprints(
        _day,
        (SELECT range_agg(recorded_seqs) FROM daybook.receipts WHERE business_date = _day)
        - (SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM accounted_for)
    )
    WHERE NOT daybook.is_expired(_day)
      AND daybook.rows_gone(_day) > 0
      AND fingerprint NOT IN (SELECT fingerprint FROM recorded_late)
$$;

CREATE FUNCTION daybook.void_statements(_ids text[], _who text, _why text) RETURNS text[]
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET lock_timeout TO '3s'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET work_mem TO '64MB'
    AS $$
DECLARE
    _locked   text[];
    _id       text;
    _obstacle text;
BEGIN
    PERFORM daybook.require_audit(_who, _why);
    _locked := daybook.lock_ids(_ids);

    SELECT id, CASE condition
        WHEN 'none' THEN 'no statement has that ID; check its spelling'
        WHEN 'removed' THEN 'it went missing, and its loss has been accepted already'
        WHEN 'missing' THEN 'it is missing; first restore it with "starter run DATE --again" for its day'
        WHEN 'altered' THEN 'it has been altered by hand; first put it right with "starter repair DATE" for its day'
        WHEN 'foreign' THEN 'another program stored it, so withdraw it there'
    END
    INTO _id, _obstacle
    FROM unnest(_ids) AS id, daybook.condition_of(id) AS condition
    WHERE condition <> 'intact' AND NOT (condition = 'removed' AND daybook.is_void(id))
    LIMIT 1;
    IF FOUND THEN
        RAISE 'nothing was voided, because of %: %', to_json(left(_id, 200)), _obstacle USING ERRCODE = 'YB003';
    END IF;

    -- A statement that was stored after the locks were taken would be left out. The caller retries on this SQLSTATE.
    IF (SELECT count(*) FROM daybook.statements WHERE id = ANY (_ids)) > cardinality(_locked) THEN
        RAISE 'one of the statements was stored just now; repeat the command' USING ERRCODE = 'lock_not_available';
    END IF;

    PERFORM daybook.remove_as_void(_locked, 'by hand', daybook.signature(_who), _why);

    RETURN _locked;
END $$;

CREATE FUNCTION daybook.voided(_id text) RETURNS TABLE(how text, voided_at timestamp with time zone, statement jsonb)
    LANGUAGE sql STABLE
    AS $$
    SELECT latest.voided,
           latest.made_at,
           (SELECT statement FROM daybook.versions WHERE (id, version) = (latest.id, latest.version - 1))
    FROM daybook.last_version(_id) AS latest
    WHERE latest.voided IS NOT NULL
$$;

CREATE FUNCTION daybook.weigh(e daybook.exceptions, _resolution text) RETURNS TABLE(stored daybook.statements, differs text[], gap numeric, obstacle text)
    LANGUAGE sql STABLE
    AS $$
    SELECT
        stored.whole_row,

        CASE WHEN stored.id = (offered).id THEN array_remove(ARRAY[
            CASE WHEN stored.business_date <> (offered).business_date THEN 'business_date' END,
            CASE WHEN stored.account <> (offered).account THEN 'account' END,
            CASE WHEN stored.currency <> (offered).currency THEN 'currency' END,
            CASE WHEN stored.region IS DISTINCT FROM (offered).region THEN 'region' END,
            CASE WHEN stored.opening <> (offered).opening THEN 'opening' END,
            CASE WHEN stored.credits <> (offered).credits THEN 'credits' END,
            CASE WHEN stored.debits <> (offered).debits THEN 'debits' END,
            CASE WHEN stored.closing <> (offered).closing THEN 'closing' END,
            CASE WHEN stored.details IS DISTINCT FROM (offered).details THEN 'details' END
        ], NULL) END AS differs,

        greatest(
            abs(stored.opening - (offered).opening), abs(stored.credits - (offered).credits),
            abs(stored.debits - (offered).debits), abs(stored.closing - (offered).closing)
        ) AS gap,

        CASE
            WHEN e.resolution IS NOT NULL
                THEN format('exception %s is already closed, as %s (reason: %s)', e.seq, e.resolution, e.closed_why)
            -- A decision would accept the loss, and then nobody would be told if the statement went missing again.
            WHEN e.lost AND stored.business_date = e.business_date AND stored.pool_seq IS NOT NULL
                THEN format('exception %s is about a missing statement that is stored again; '
                    'run "starter run %s --again", which closes it', e.seq, e.business_date)
            WHEN e.kind = 'closed' AND NOT e.lost AND _resolution <> 'dismissed' AND NOT e.retryable
                THEN format('exception %s is a row that arrived while its day was closed, and its details have been '
                    'erased; once a controller has reopened the day, have it sent again or reconcile the day, '
                    'and then dismiss this exception', e.seq)
            WHEN e.kind = 'closed' AND NOT e.lost AND _resolution <> 'dismissed'
                THEN format('exception %s is a row that arrived while its day was closed; dismiss it, or record it '
                    'with "starter run %s --again" once a controller has reopened the day', e.seq, e.business_date)
            WHEN e.lost AND e.business_date <= (SELECT daybook.closed_through())
                THEN daybook.closed_message(e.business_date)
            WHEN _resolution = 'replaced'
                 AND e.kind = 'conflict'
                 AND least(e.business_date, stored.business_date) <= (SELECT daybook.closed_through())
                THEN daybook.closed_message(least(e.business_date, stored.business_date))
            WHEN _resolution = 'replaced' AND e.kind <> 'conflict'
                THEN format('exception %s is not a conflict, so it cannot replace a statement; '
                    'dismiss it, or send a corrected statement', e.seq)
            WHEN stored.id IS NULL
                 AND (_resolution = 'kept' OR (_resolution = 'replaced' AND NOT e.lost))
                 AND NOT daybook.is_void(e.id)
                THEN format('no statement is stored under the ID of exception %s; restore it with '
                    '"starter run DATE --again" for the day that lost it, or dismiss the exception', e.seq)
        END AS obstacle
    -- With OFFSET 0 the JSON is converted once, or not at all if the caller needs neither differs nor gap.
    FROM (SELECT jsonb_populate_record(NULL::daybook.statements, e.offered) OFFSET 0) AS converted (offered)
    LEFT JOIN LATERAL (
        SELECT s.*, s AS whole_row
        FROM daybook.statements AS s
        WHERE s.id = e.id
        OFFSET 0 -- keeps this an index look-up for each exception
    ) AS stored ON true
$$;

CREATE FUNCTION daybook.with_details(_digest bytea, _details jsonb) RETURNS bytea
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT CASE
        WHEN _details IS NULL THEN _digest
        ELSE substr(sha256(_digest || convert_to(_details::text, 'UTF8')), 1, 16)
    END
$$;

CREATE FUNCTION daybook.withdrawn_conflicts(_day date) RETURNS int8multirange
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    FROM (
        SELECT conflict FROM daybook.conflicts_taken_back(_day)
        UNION ALL
        SELECT daybook.conflicts_no_longer_listed(_day)
        UNION ALL
        SELECT daybook.conflicts_already_overruled(_day)
        UNION ALL
        SELECT seq FROM daybook.conflicts_before_a_void(_day)
    ) AS withdrawn (seq)
$$;

CREATE FUNCTION daybook.write_batch(_day date, _generation integer, _batch integer, _region text, _processed boolean, _query_first boolean, _seqs int8multirange, _followers int8multirange, _fingerprints bytea, _offers daybook.offer[], _sides daybook.sides[]) RETURNS daybook.receipts
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM daybook.refuse_old_program();
END $$;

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
    _planned         daybook.batches;
    _receipt         daybook.receipts;
    _erased          int8multirange; -- the rows whose IDs are erased
    _inserted        integer;
    _not_inserted    int8multirange;
    _restored        bigint := 0;
    _unrestored      bigint := 0;
    _duplicates      int8multirange := '{}';
    _unlike          int8multirange; -- the duplicates whose output differs from the stored statement
    _exceptions      int8multirange;
    _passed_on_retry int8multirange;
BEGIN
    -- 1. Check that this pass and this worker may write.
    --
    -- The lock comes first, in a statement of its own. Anything that supersedes this pass has then either committed,
    -- and the next statement sees that, or it waits until this transaction has committed.
    PERFORM daybook.lock_day(_day, _shared => true);

    SELECT *
    INTO _planned
    FROM daybook.batches
    WHERE (business_date, generation, batch) = (_day, _generation, _batch);

    IF NOT FOUND OR NOT daybook.is_pass(_day, _generation, _token) THEN -- only the running pass has batches
        RAISE 'pass % of % has ended or been replaced; run "starter status %" to see the day''s state',
            _generation, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    PERFORM daybook.refuse_unprocessed(_processed);
    PERFORM daybook.require_capabilities(_capabilities);

    -- 2. Claim the receipt. A second attempt waits here for the first, and then returns the first one's result.
    INSERT INTO daybook.receipts (business_date, generation, batch, region, release, home)
    VALUES (_day, _generation, _batch, _region, _release, _planned.home)
    ON CONFLICT DO NOTHING;

    IF NOT FOUND THEN
        SELECT *
        INTO STRICT _receipt
        FROM daybook.receipts
        WHERE (business_date, generation, batch) = (_day, _generation, _batch);

        RETURN _receipt;
    END IF;

    -- An operator may have decided one of the batch's exceptions since the worker read the rows.
    IF _seqs <> daybook.undecided(_planned) THEN
        RAISE 'the rows of the batch have changed since it was read; read it again'
            USING ERRCODE = 'serialization_failure';
    END IF;

    -- 3. Insert the statements. Those of erased IDs go without their details.
    PERFORM daybook.lock_erasure(_shared => true);

    _erased := daybook.erased_among(_offers);
    IF NOT isempty(_erased) THEN
        _offers := daybook.offers_without_details(_day, _offers, _erased);
    END IF;

    SELECT inserted, rest
    INTO _inserted, _not_inserted
    FROM daybook.insert_offers(_day, _offers, _followers, _query_first);

    -- A statement that takes a deleted ID (one in daybook.vacancies) is a restore, or else that ID's next version.
    IF EXISTS (SELECT FROM daybook.vacancies) THEN
        PERFORM daybook.fill_vacancies(ARRAY(SELECT id FROM unnest(_offers) WHERE NOT seq <@ _not_inserted));
    END IF;

    -- A row that restores a missing statement was counted when it was first handled, so it skips the steps below.
    IF NOT isempty(_planned.restores) THEN
        SELECT restored, unrestored
        INTO _restored, _unrestored
        FROM daybook.finish_restores(_day, _generation, _offers, _seqs * _planned.restores, _not_inserted);

        _seqs := _seqs - _planned.restores;
        _not_inserted := _not_inserted - _planned.restores;
    END IF;

    -- 4. Each row that was not inserted is either a duplicate or an exception. Most batches have neither, and skipping
    -- a call saves planning its queries.
    IF NOT isempty(_not_inserted) THEN
        SELECT duplicates, unlike
        INTO _duplicates, _unlike
        FROM daybook.find_duplicates(_day, _offers, _not_inserted);

        -- A restore from a duplicate's row must reproduce the stored statement, so the receipt gets that one's
        -- fingerprint.
        IF NOT isempty(_unlike) THEN
            _fingerprints := daybook.fingerprints_as_stored(_offers, _seqs, _unlike);
        END IF;
    END IF;

    _exceptions := _not_inserted - _duplicates;
    IF NOT isempty(_exceptions) THEN
        PERFORM daybook.raise_exceptions(_day, _offers, _exceptions, _processed);
    END IF;

    _passed_on_retry := _seqs * _planned.retries - _exceptions;
    IF NOT isempty(_passed_on_retry) THEN
        PERFORM daybook.close_retried(_day, _passed_on_retry, _generation);
    END IF;

    IF NOT isempty(_erased) THEN
        PERFORM daybook.keep_first_versions(
            ARRAY(SELECT id FROM unnest(_offers) WHERE seq <@ _erased AND NOT seq <@ _not_inserted)
        );
        PERFORM daybook.blank_rows(_day, _erased);
    END IF;

    -- Retries and the rows of a closed day are left out of the flags' counts. They are exceptions for other reasons, so
    -- they would trip any guard.
    PERFORM daybook.tally_flags(_day, _seqs - _planned.retries, _exceptions, _flag_versions, _flags_on, _flags_off)
    WHERE NOT daybook.is_closed(_day);

    -- 5. Fill in the receipt. recorded comes from the insert's own row count rather than from the sets of seqs, so that
    -- settle's comparison with the plan is an independent check.
    UPDATE daybook.receipts
    SET recorded = _inserted - _restored,
        recorded_seqs = _seqs - _not_inserted,
        duplicates = daybook.count_seqs(_duplicates),
        duplicate_seqs = _duplicates,
        duplicate_hashes = ARRAY(
            SELECT hashtext(id)
            FROM unnest(_offers)
            WHERE NOT isempty(_duplicates) AND seq <@ _duplicates
        ),
        exceptions = daybook.count_seqs(_exceptions - _planned.retries),
        exception_seqs = _exceptions,
        healed = daybook.count_seqs(_passed_on_retry),
        restored = _restored,
        unrestored = _unrestored,
        fingerprints = _fingerprints,
        revision_step = CASE WHEN _inserted > 0 THEN daybook.revision_step() ELSE 0 END
    WHERE (business_date, generation, batch) = (_day, _generation, _batch)
    RETURNING * INTO _receipt;

    RETURN _receipt;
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
    _restatement daybook.restatements;
    _planned     daybook.restatement_batches;
    _unchanged   integer;
    _changed     integer := 0;
    _rejected    integer := 0;
    _erased      int8multirange;
BEGIN
    _restatement := daybook.lock_preview(_number, _token, _shared => true);
    PERFORM daybook.refuse_unprocessed(_processed);

    -- A second attempt waits here for the first to commit, and then has nothing to do.
    SELECT *
    INTO _planned
    FROM daybook.restatement_batches
    WHERE (restatement, batch) = (_number, _batch) AND changed IS NULL
    FOR UPDATE;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    _erased := daybook.erased_among(_offers);

    IF _restatement.is_reconciliation THEN
        PERFORM daybook.refuse_expired(_planned.business_date);

        IF NOT isempty(_erased) THEN
            _offers := daybook.offers_without_details(_planned.business_date, _offers, _erased);
        END IF;

        -- Its other counts are left to daybook.finish_reconciliation.
        _unchanged := daybook.compare_source_rows(_planned, _restatement.account, _offers);

        PERFORM daybook.blank_findings(_planned)
        WHERE NOT isempty(_erased);
    ELSE
        PERFORM daybook.require_rows(_planned.business_date, _planned.seqs, _seqs);

        -- The input of an erased statement is gone, so it is passed over.
        IF NOT isempty(_erased) THEN
            _offers := ARRAY(SELECT o FROM unnest(_offers) AS o WHERE NOT seq <@ _erased);
        END IF;

        SELECT * INTO _unchanged, _changed, _rejected FROM daybook.compare_pool_rows(_planned, _offers);
    END IF;

    UPDATE daybook.restatement_batches
    SET release = _release,
        flags_asked = _flags_asked,
        last_error = NULL,
        unchanged = _unchanged,
        changed = _changed,
        rejected = _rejected
    WHERE (restatement, batch) = (_number, _batch);
END $$;

CREATE TABLE daybook.account_dates (
    account text NOT NULL COLLATE pg_catalog."C",
    currency text NOT NULL COLLATE pg_catalog."C",
    first_date date NOT NULL,
    previous_date date NOT NULL,
    last_date date NOT NULL
)
WITH (fillfactor='45');

CREATE TABLE daybook.acts (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    happened_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    login text DEFAULT SESSION_USER,
    who text,
    act text NOT NULL,
    business_date date,
    subject text NOT NULL,
    reason text
);

CREATE VIEW daybook.audit_log AS
 SELECT audit_trail.happened_at,
    audit_trail.login,
    audit_trail.who,
    audit_trail.act,
    audit_trail.business_date,
    audit_trail.subject,
    audit_trail.reason
   FROM daybook.audit_trail() audit_trail(happened_at, login, who, act, business_date, subject, reason)
  ORDER BY audit_trail.happened_at, audit_trail.business_date, audit_trail.subject;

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
    read_at timestamp with time zone,
    owner text
);

CREATE VIEW daybook.consumers AS
 SELECT subscriptions.name,
    subscriptions.from_date,
    subscriptions.subscribed_at,
    subscriptions.subscribed_by,
    subscriptions.read_at,
    COALESCE((unread.changes - subscriptions.taken), (0)::bigint) AS lag,
    unread.behind_since,
    subscriptions.owner
   FROM daybook.subscriptions,
    LATERAL ( SELECT sum(events.changes) AS sum,
            min(events.happened_at) AS min
           FROM daybook.events
          WHERE (NOT (events."position" <@ subscriptions.done))) unread(changes, behind_since);

CREATE TABLE daybook.continuity_failure (
    only_row boolean DEFAULT true NOT NULL,
    last_error text NOT NULL,
    CONSTRAINT continuity_failure_only_row_check CHECK (only_row)
);

CREATE TABLE daybook.damage (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    business_date date NOT NULL,
    id text COLLATE pg_catalog."C",
    statements bigint DEFAULT 1 NOT NULL,
    pool_seq bigint,
    row_digest bytea
);

CREATE TABLE daybook.day_totals (
    business_date date NOT NULL,
    pruned bigint DEFAULT 0 NOT NULL,
    amendments bigint DEFAULT 0 NOT NULL,
    pruned_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    span int8range DEFAULT 'empty'::int8range NOT NULL,
    handled_seqs int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    handled_through integer DEFAULT 0 NOT NULL,
    arrived bigint DEFAULT 0 NOT NULL,
    had_deletions boolean DEFAULT false NOT NULL,
    cleanup_steps bigint DEFAULT 0 NOT NULL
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
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    revision_step integer DEFAULT 0 NOT NULL,
    unsettles boolean DEFAULT false NOT NULL
);

CREATE TABLE daybook.erased_ids (
    id text NOT NULL COLLATE pg_catalog."C",
    erasure integer NOT NULL,
    erased_hash text,
    business_date date
);

CREATE TABLE daybook.erased_rows (
    business_date date NOT NULL,
    seq bigint NOT NULL,
    row_hash bigint NOT NULL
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
    login text DEFAULT SESSION_USER,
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

CREATE TABLE daybook.expired_days (
    business_date date NOT NULL,
    expired_at timestamp with time zone DEFAULT now() NOT NULL,
    is_at_statements boolean DEFAULT false NOT NULL,
    deleted_at timestamp with time zone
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

ALTER TABLE ONLY daybook.flag_tallies REPLICA IDENTITY FULL;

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

CREATE TABLE daybook.housekeeping (
    only_row boolean DEFAULT true NOT NULL,
    ended_at timestamp with time zone DEFAULT now() NOT NULL,
    failure text,
    CONSTRAINT housekeeping_only_row_check CHECK (only_row)
);

CREATE TABLE daybook.last_closings (
    account_hash uuid NOT NULL,
    business_date date NOT NULL,
    closings numeric[] NOT NULL
)
WITH (fillfactor='45');

CREATE TABLE daybook.linked_days (
    business_date date NOT NULL,
    half boolean NOT NULL,
    recorded bigint NOT NULL,
    recorded_seqs int8multirange NOT NULL,
    amendments bigint NOT NULL,
    in_account_dates boolean
);

CREATE TABLE daybook.listings (
    business_date date NOT NULL,
    generation integer NOT NULL,
    requested_at timestamp with time zone NOT NULL,
    region text NOT NULL,
    last_error text,
    listed_at timestamp with time zone,
    listed bigint DEFAULT 0 NOT NULL,
    added bigint DEFAULT 0 NOT NULL,
    zone text,
    withdrawn int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    unreachable_attempts integer DEFAULT 0 NOT NULL,
    unreachable_since timestamp with time zone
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
    offer daybook.offer NOT NULL,
    kind text DEFAULT 'changed'::text NOT NULL,
    was_date date,
    overrides_decision boolean DEFAULT false NOT NULL
);

ALTER TABLE ONLY daybook.proposals REPLICA IDENTITY FULL;

CREATE TABLE daybook.pruned_listings (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    business_date date NOT NULL,
    listing integer NOT NULL,
    seqs int8multirange NOT NULL,
    id_hashes bigint[] NOT NULL,
    row_hashes bigint[] NOT NULL
);
ALTER TABLE ONLY daybook.pruned_listings ALTER COLUMN id_hashes SET STORAGE EXTERNAL;
ALTER TABLE ONLY daybook.pruned_listings ALTER COLUMN row_hashes SET STORAGE EXTERNAL;

CREATE TABLE daybook.repairs (
    key uuid DEFAULT gen_random_uuid() NOT NULL,
    business_date date NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    found jsonb,
    put_back boolean NOT NULL,
    repaired_at timestamp with time zone DEFAULT now() NOT NULL,
    repaired_by text NOT NULL,
    repaired_why text NOT NULL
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

CREATE TABLE daybook.sealed_days (
    business_date date NOT NULL,
    closing integer NOT NULL,
    totals jsonb NOT NULL,
    statements_hash text NOT NULL,
    versions_hash text NOT NULL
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
    name text DEFAULT ''::text NOT NULL,
    min_size_percent integer DEFAULT 50 NOT NULL,
    housekeeping text DEFAULT ''::text NOT NULL,
    verify_budget interval DEFAULT '00:10:00'::interval NOT NULL,
    reconcile_days integer DEFAULT 0 NOT NULL,
    keep_pool text DEFAULT ''::text NOT NULL,
    keep_statements text DEFAULT ''::text NOT NULL,
    CONSTRAINT settings_batch_attempts_check CHECK ((batch_attempts > 0)),
    CONSTRAINT settings_batch_bytes_check CHECK (((batch_bytes >= 100000) AND (batch_bytes <= 67108864))),
    CONSTRAINT settings_batch_rows_check CHECK (((batch_rows >= 1) AND (batch_rows <= 100000))),
    CONSTRAINT settings_batch_timeout_check CHECK ((batch_timeout > '00:00:00'::interval)),
    CONSTRAINT settings_batch_window_check CHECK (((batch_window >= 1) AND (batch_window <= 200))),
    CONSTRAINT settings_call_timeout_check CHECK ((call_timeout > '00:00:00'::interval)),
    CONSTRAINT settings_check CHECK (((source_from IS NOT NULL) OR (NOT source))),
    CONSTRAINT settings_day_ends_check CHECK ((day_ends ~ '^([01][0-9]|2[0-3]):[0-5][0-9]$'::text)),
    CONSTRAINT settings_deadline_check CHECK ((deadline > '00:00:00'::interval)),
    CONSTRAINT settings_keep_pool_check CHECK ((keep_pool ~ '^([1-9][0-9]{0,4}d|[1-9][0-9]?y)?$'::text)),
    CONSTRAINT settings_keep_statements_check CHECK ((keep_statements ~ '^(([3-9][0-9]|[1-9][0-9]{2,4})d|[1-9][0-9]?y)?$'::text)),
    CONSTRAINT settings_min_size_percent_check CHECK (((min_size_percent >= 0) AND (min_size_percent <= 100))),
    CONSTRAINT settings_only_row_check CHECK (only_row),
    CONSTRAINT settings_patience_check CHECK ((patience > '00:00:00'::interval)),
    CONSTRAINT settings_reconcile_days_check CHECK (((reconcile_days >= 0) AND (reconcile_days <= 366))),
    CONSTRAINT settings_routing_check CHECK ((routing = ANY (ARRAY['load'::text, 'region'::text]))),
    CONSTRAINT settings_verify_budget_check CHECK ((verify_budget > '00:00:00'::interval))
);

CREATE TABLE daybook.size_exemptions (
    business_date date NOT NULL
);

ALTER TABLE daybook.source_rows ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME daybook.source_rows_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE daybook.stale_summaries (
    first_page bigint NOT NULL,
    summarised_in text
);

CREATE TABLE daybook.unlisted_ids (
    restatement integer NOT NULL,
    business_date date NOT NULL,
    id_hashes bigint[] NOT NULL
);
ALTER TABLE ONLY daybook.unlisted_ids ALTER COLUMN id_hashes SET STORAGE EXTERNAL;

CREATE TABLE daybook.vacancies (
    id text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE daybook.verifications (
    business_date date NOT NULL,
    verified_at timestamp with time zone NOT NULL,
    failure text
);

ALTER TABLE ONLY daybook.acceptances
    ADD CONSTRAINT acceptances_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.account_dates
    ADD CONSTRAINT account_dates_pkey PRIMARY KEY (account, currency);

ALTER TABLE ONLY daybook.acts
    ADD CONSTRAINT acts_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (business_date, generation, batch);

ALTER TABLE ONLY daybook.breaks
    ADD CONSTRAINT breaks_pkey PRIMARY KEY (business_date, id);

ALTER TABLE ONLY daybook.capabilities
    ADD CONSTRAINT capabilities_pkey PRIMARY KEY (name);

ALTER TABLE ONLY daybook.closings
    ADD CONSTRAINT closings_pkey PRIMARY KEY (number);

ALTER TABLE ONLY daybook.continuity_failure
    ADD CONSTRAINT continuity_failure_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.damage
    ADD CONSTRAINT damage_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.day_totals
    ADD CONSTRAINT day_totals_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.deletions
    ADD CONSTRAINT deletions_pkey PRIMARY KEY (business_date, key);

ALTER TABLE ONLY daybook.erased_ids
    ADD CONSTRAINT erased_ids_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.erased_rows
    ADD CONSTRAINT erased_rows_pkey PRIMARY KEY (business_date, seq);

ALTER TABLE ONLY daybook.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (number);

ALTER TABLE ONLY daybook.events
    ADD CONSTRAINT events_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY daybook.exceptions
    ADD CONSTRAINT exceptions_pkey PRIMARY KEY (seq);

ALTER TABLE ONLY daybook.expectations
    ADD CONSTRAINT expectations_pkey PRIMARY KEY (business_date, version);

ALTER TABLE ONLY daybook.expired_days
    ADD CONSTRAINT expired_days_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.flag_changes
    ADD CONSTRAINT flag_changes_pkey PRIMARY KEY (version);

ALTER TABLE ONLY daybook.gauges
    ADD CONSTRAINT gauges_pkey PRIMARY KEY (one);

ALTER TABLE ONLY daybook.housekeeping
    ADD CONSTRAINT housekeeping_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.last_closings
    ADD CONSTRAINT last_closings_pkey PRIMARY KEY (account_hash);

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

ALTER TABLE ONLY daybook.pruned_listings
    ADD CONSTRAINT pruned_listings_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (business_date, generation, batch);

ALTER TABLE ONLY daybook.repairs
    ADD CONSTRAINT repairs_pkey PRIMARY KEY (key);

ALTER TABLE ONLY daybook.restatement_batches
    ADD CONSTRAINT restatement_batches_pkey PRIMARY KEY (restatement, batch);

ALTER TABLE ONLY daybook.restatements
    ADD CONSTRAINT restatements_pkey PRIMARY KEY (number);

ALTER TABLE ONLY daybook.schema_version
    ADD CONSTRAINT schema_version_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.sealed_days
    ADD CONSTRAINT sealed_days_pkey PRIMARY KEY (business_date, closing);

ALTER TABLE ONLY daybook.settings
    ADD CONSTRAINT settings_pkey PRIMARY KEY (only_row);

ALTER TABLE ONLY daybook.size_exemptions
    ADD CONSTRAINT size_exemptions_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.source_rows
    ADD CONSTRAINT source_rows_pkey PRIMARY KEY (restatement, business_date, seq);

ALTER TABLE ONLY daybook.stale_summaries
    ADD CONSTRAINT stale_summaries_pkey PRIMARY KEY (first_page);

ALTER TABLE ONLY daybook.statements
    ADD CONSTRAINT statements_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (name);

ALTER TABLE ONLY daybook.unlisted_ids
    ADD CONSTRAINT unlisted_ids_pkey PRIMARY KEY (restatement, business_date);

ALTER TABLE ONLY daybook.vacancies
    ADD CONSTRAINT vacancies_pkey PRIMARY KEY (id);

ALTER TABLE ONLY daybook.verifications
    ADD CONSTRAINT verifications_pkey PRIMARY KEY (business_date);

ALTER TABLE ONLY daybook.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (id, version);

CREATE INDEX acceptances_business_date_id_idx ON daybook.acceptances USING btree (business_date, id);

CREATE INDEX breaks_account_currency_business_date_idx ON daybook.breaks USING btree (account, currency, business_date);

CREATE INDEX breaks_alarmed_by_idx ON daybook.breaks USING btree (alarmed_by);

CREATE INDEX damage_business_date_id_idx ON daybook.damage USING btree (business_date, id);

CREATE INDEX damage_id_idx ON daybook.damage USING btree (id);

CREATE INDEX erased_ids_business_date_idx ON daybook.erased_ids USING btree (business_date);

CREATE INDEX events_business_date_idx ON daybook.events USING btree (business_date);

CREATE INDEX exceptions_business_date_seq_idx ON daybook.exceptions USING btree (business_date, seq);

CREATE INDEX exceptions_by_id ON daybook.exceptions USING btree (id);

CREATE INDEX flag_changes_name_version_idx ON daybook.flag_changes USING btree (name, version);

CREATE INDEX flag_tallies_business_date_idx ON daybook.flag_tallies USING btree (business_date);

CREATE INDEX flag_tallies_version_idx ON daybook.flag_tallies USING btree (version);

CREATE INDEX foreign_statements ON daybook.statements USING btree (business_date) WHERE (pool_seq IS NULL);

CREATE INDEX links_by_date ON daybook.links USING btree (business_date, account, currency, opening);

CREATE INDEX origins_business_date_idx ON daybook.origins USING btree (business_date);

CREATE UNIQUE INDEX passes_business_date_idx ON daybook.passes USING btree (business_date) WHERE (state = 'running'::text);

CREATE INDEX proposals_restatement_batch_idx ON daybook.proposals USING btree (restatement, batch);

CREATE INDEX pruned_listings_business_date_idx ON daybook.pruned_listings USING btree (business_date);

CREATE INDEX repairs_business_date_repaired_at_idx ON daybook.repairs USING btree (business_date, repaired_at);

CREATE INDEX repairs_id_idx ON daybook.repairs USING btree (id);

CREATE INDEX statements_by_day ON daybook.statements USING brin (business_date);

CREATE INDEX versions_business_date_idx ON daybook.versions USING btree (business_date);

CREATE INDEX versions_position_ordinal_idx ON daybook.versions USING btree ("position", ordinal) WHERE ("position" IS NOT NULL);

CREATE INDEX versions_previous_date_idx ON daybook.versions USING btree (previous_date) WHERE (previous_date <> business_date);

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.acts FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

COMMENT ON TRIGGER append_only ON daybook.acts IS 'Managed by Daybook''s setup.';

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.closings FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

COMMENT ON TRIGGER append_only ON daybook.closings IS 'Managed by Daybook''s setup.';

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.flag_changes FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

COMMENT ON TRIGGER append_only ON daybook.flag_changes IS 'Managed by Daybook''s setup.';

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.pool FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

COMMENT ON TRIGGER append_only ON daybook.pool IS 'Managed by Daybook''s setup.';

CREATE TRIGGER append_only BEFORE DELETE OR UPDATE OR TRUNCATE ON daybook.sealed_days FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

COMMENT ON TRIGGER append_only ON daybook.sealed_days IS 'Managed by Daybook''s setup.';

CREATE TRIGGER date_source BEFORE UPDATE OF source, source_from ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.date_source();

COMMENT ON TRIGGER date_source ON daybook.settings IS 'Managed by Daybook''s setup.';

CREATE TRIGGER keep_deleted AFTER DELETE ON daybook.statements REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.keep_versions();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_deleted;

COMMENT ON TRIGGER keep_deleted ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER keep_past_ends BEFORE UPDATE OF zone, day_ends ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.keep_past_ends();

COMMENT ON TRIGGER keep_past_ends ON daybook.settings IS 'Managed by Daybook''s setup.';

CREATE TRIGGER keep_updated AFTER UPDATE ON daybook.statements REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.keep_versions();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER keep_updated;

COMMENT ON TRIGGER keep_updated ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER note_settings AFTER UPDATE ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.note_settings();

COMMENT ON TRIGGER note_settings ON daybook.settings IS 'Managed by Daybook''s setup.';

CREATE TRIGGER note_truncated AFTER TRUNCATE ON daybook.statements FOR EACH STATEMENT EXECUTE FUNCTION daybook.note_truncation();

ALTER TABLE daybook.statements ENABLE ALWAYS TRIGGER note_truncated;

COMMENT ON TRIGGER note_truncated ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER publish AFTER UPDATE OF recorded ON daybook.receipts FOR EACH ROW WHEN (((old.recorded = 0) AND (new.recorded > 0))) EXECUTE FUNCTION daybook.publish_receipt();

COMMENT ON TRIGGER publish ON daybook.receipts IS 'Managed by Daybook''s setup.';

CREATE TRIGGER refuse_closed_delete AFTER DELETE ON daybook.statements REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_closed_by_hand();

COMMENT ON TRIGGER refuse_closed_delete ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER refuse_closed_insert AFTER INSERT ON daybook.statements FOR EACH ROW WHEN ((new.pool_seq IS NULL)) EXECUTE FUNCTION daybook.refuse_closed_by_hand();

COMMENT ON TRIGGER refuse_closed_insert ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER refuse_closed_truncate BEFORE TRUNCATE ON daybook.statements FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_closed_by_hand();

COMMENT ON TRIGGER refuse_closed_truncate ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER refuse_closed_update AFTER UPDATE ON daybook.statements REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_closed_by_hand();

COMMENT ON TRIGGER refuse_closed_update ON daybook.statements IS 'Managed by Daybook''s setup.';

CREATE TRIGGER switch_capabilities AFTER UPDATE OF source, ahead, zone, day_ends ON daybook.settings FOR EACH ROW EXECUTE FUNCTION daybook.switch_capabilities();

COMMENT ON TRIGGER switch_capabilities ON daybook.settings IS 'Managed by Daybook''s setup.';

REVOKE ALL ON FUNCTION daybook.abandon_reconciliation(_number integer, _token uuid) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.accept_breaks(_day date, _ids text[], _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.accept_losses(_day date, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.apply_restatement(_number integer, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.apply_restatement_v2(_number integer, _void boolean, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.begin_erasure(_account text, _ids text[], _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.begin_listing(_day date, _run_id text, _requested_at timestamp with time zone, _asked boolean, _relist timestamp with time zone, _region text, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.change_flag(_name text, _percent numeric, _regions text[], _max_amount numeric, _guard numeric, _guard_sample integer, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.check_continuity(_day date, _half boolean, _whole boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.close_days(_through date, _last_closing integer, _dates date[], _revisions bigint[], _sealed_days jsonb, _seal text, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.cut_restatement(_number integer, _token uuid) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.days_to_close(_after date, _through date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.days_to_prune(_period text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.days_to_reconcile() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.days_to_verify() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.decide_v2(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.decide_v3(_day date, _seqs bigint[], _named boolean, _resolution text, _only_differs text[], _who text, _why text, _selected_after integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.define_trigger(_name text, _table text, _events text, _action text, _state text) FROM PUBLIC;

REVOKE ALL ON PROCEDURE daybook.define_view(IN _name text, IN _query text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.delete_expired() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.describe_trigger(_name text, _table text, _events text, _action text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.discard_restatement(_number integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.drop_triggers_except(_wanted oid[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.erase_ids(_number integer, _ids text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.erase_in_pool(_number integer, _day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.erase_in_restatement(_number integer, _restatement integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.expect(business_date date, statements bigint, why text, who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.expire_day(_day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.expiry_obstacles(_day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.fail(_day date, _requested_at timestamp with time zone, _cause text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_erasure(_number integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_listing(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_listing_v2(_day date, _generation integer, _token uuid, _region text, _source text, _sha256 bytea, _zone text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_reconciliation(_number integer, _token uuid) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.finish_source_rows(_number integer, _token uuid, _day date, _source text, _sha256 bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.guard_flags(_day date, _generation integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.keep_versions() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.known_culprits(b daybook.batches, _mark text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.next_changes(consumer text, max_changes integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_call(_day date, _generation integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_continuity_error(_error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_damage(_day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_error(_day date, _generation integer, _batch integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_file(_days date[], _after bigint, _name text, _sha256 bytea, _who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_housekeeping(_failure text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_listing_error(_day date, _generation integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_listing_error_v2(_day date, _generation integer, _error text, _unreachable boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_preview_call(_number integer, _token uuid, _batch integer, _rows int8range, _excused boolean, _back boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_preview_error(_number integer, _token uuid, _batch integer, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_settings() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_source_rows_error(_number integer, _token uuid, _day date, _error text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_truncation() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.note_verification(_day date, _failure text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.open_own_reconciliation(_run_id text, _first date, _last date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.open_reconciliation(_first date, _last date, _account text, _who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.open_restatement(_first date, _last date, _flags_on text[], _flags_off text[], _who text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.peek_changes(consumer text, max_changes integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.plan_v2(_day date, _run_id text, _requested_at timestamp with time zone, _if_unsettled boolean, _asked boolean, _relist timestamp with time zone, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.prune(_day date, _limit bigint, _apply boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.prune_if_due(_day date, _limit bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.read_gauges() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.refuse_closed_by_hand() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.reject_lost(_number integer, _token uuid, _day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.reopen_days(_first date, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.repair(_day date, _after text, _who text, _why text, OUT last_id text, OUT put_back bigint, OUT taken_out bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.require_processor() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.require_source() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.review_reconciliations(_run_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.set_aside(_day date, _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.settle_v2(_day date, _generation integer, _token uuid, _capabilities text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.subscribe(consumer text, from_date date, owner text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.summarise_again(_run_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.summarise_days() FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.take_breaks(_run_id text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.unsubscribe(consumer text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.verify(_day date) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.void_statements(_ids text[], _who text, _why text) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.write_batch_v2(_day date, _generation integer, _token uuid, _batch integer, _region text, _release text, _capabilities text[], _processed boolean, _offers daybook.offer[], _seqs int8multirange, _followers int8multirange, _query_first boolean, _fingerprints bytea, _flag_versions bigint[], _flags_on int8multirange[], _flags_off int8multirange[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION daybook.write_preview(_number integer, _token uuid, _batch integer, _release text, _processed boolean, _flags_asked text[], _seqs int8multirange, _offers daybook.offer[]) FROM PUBLIC;

GRANT SELECT ON TABLE daybook.schema_version TO PUBLIC;

-- Statements that have gone missing: finding them, and what may take their place.

-- +goose Up
-- +goose StatementBegin

-- A missing statement's claim to its ID, from the plan that finds it missing until it is
-- back or an operator has decided. Meanwhile only the pool row seq may be stored under that ID.
CREATE TABLE daybook.losses (
    id            text COLLATE "C" PRIMARY KEY,
    business_date date NOT NULL,
    seq           bigint NOT NULL
);

-- For each ID that has no statement in the day now, the pool row to restore it from: the
-- one that was recorded or, failing that, a duplicate. Nested loops are off because a day
-- is always misjudged as tiny: the anti-join must be one hash over the day's statements.
CREATE FUNCTION daybook.missing_rows(_day date, _recorded int8multirange, _duplicates int8multirange)
RETURNS TABLE (seq bigint, id text) LANGUAGE sql STABLE SET enable_nestloop = off AS $$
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

-- The latest replacement of each statement that an operator has replaced into or out of the day.
CREATE FUNCTION daybook.replacements(_day date) RETURNS SETOF daybook.exceptions LANGUAGE sql STABLE AS $$
    SELECT DISTINCT ON (id) * FROM daybook.exceptions
    WHERE resolution = 'replaced' AND id IN (
        SELECT id FROM daybook.exceptions
        WHERE resolution = 'replaced' AND _day IN (business_date, (previous ->> 'business_date')::date))
    ORDER BY id, closed_at DESC
$$;

-- Puts back missing statements that an operator had replaced, as the operator
-- left them, and returns the pool rows from which batches must restore the others.
CREATE FUNCTION daybook.restore(_day date, _recorded int8multirange, _duplicates int8multirange,
                                OUT replacements bigint, OUT seqs int8multirange)
LANGUAGE plpgsql AS $$
DECLARE
    _days date[];
BEGIN
    DELETE FROM daybook.losses WHERE business_date = _day;

    WITH replacement AS (
        SELECT id, offered FROM daybook.replacements(_day)
    ), put_back AS (
        INSERT INTO daybook.statements
        SELECT s.* FROM replacement, jsonb_populate_record(NULL::daybook.statements, offered) AS s ORDER BY s.id
        ON CONFLICT (id) DO NOTHING
        RETURNING business_date
    ), missing AS (
        SELECT * FROM daybook.missing_rows(_day, _recorded, _duplicates) WHERE id NOT IN (SELECT id FROM replacement)
    ), claimed AS (
        INSERT INTO daybook.losses SELECT id, _day, seq FROM missing ON CONFLICT DO NOTHING
    )
    SELECT ARRAY(SELECT business_date FROM put_back), coalesce(range_agg(int8range(seq, seq + 1)), '{}')
    INTO _days, seqs FROM missing;

    PERFORM daybook.amend(_days);
    replacements := cardinality(_days);
END $$;

-- The statement that each of these rows was recorded as, or found a duplicate of.
CREATE FUNCTION daybook.fingerprints(_day date, _seqs int8multirange) RETURNS TABLE (seq bigint, fingerprint bytea)
LANGUAGE sql STABLE SET jit = off AS $$
    WITH wanted AS MATERIALIZED (
        SELECT (recorded_seqs + duplicate_seqs) * _seqs AS seqs, recorded_seqs + duplicate_seqs + exception_seqs AS handled,
               fingerprints
        FROM daybook.receipts WHERE business_date = _day AND (recorded_seqs && _seqs OR duplicate_seqs && _seqs)
    )
    SELECT seq, substr(fingerprints, 4 * n::integer - 3, 4)
    FROM wanted, unnest(ARRAY(SELECT generate_series(lower(r), upper(r) - 1) FROM unnest(handled) AS r)) WITH ORDINALITY AS h (seq, n)
    WHERE seq <@ seqs
$$;

-- +goose StatementEnd

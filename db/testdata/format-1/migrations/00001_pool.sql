-- The two tables that other systems use.

-- +goose Up
-- +goose StatementBegin

-- The pool takes whatever a feeder sends. A bad row becomes an exception when
-- its day runs; refusing it here would lose it, and the rest of its COPY.
CREATE TABLE daybook.pool (
    id            text COLLATE "C" NOT NULL,
    business_date date NOT NULL CHECK (business_date BETWEEN '0001-01-01' AND '9999-12-31'),
    account       text,
    currency      text,
    region        text,
    opening       numeric,
    credits       numeric,
    debits        numeric,
    closing       numeric,
    details       jsonb,
    invalid       text, -- why the sender already knows this row to be invalid
    seq           bigint GENERATED ALWAYS AS IDENTITY,
    -- What a worker will have to hold, so that a plan can cut by bytes without opening details.
    size          integer GENERATED ALWAYS AS (
        octet_length(id) + coalesce(octet_length(account), 0) + coalesce(octet_length(currency), 0)
        + coalesce(octet_length(region), 0) + coalesce(octet_length(invalid), 0)
        + coalesce(octet_length(details::text), 0)) STORED,
    PRIMARY KEY (business_date, seq)
);

CREATE FUNCTION daybook.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting('daybook.pruning', true) = TG_TABLE_NAME THEN
        RETURN NULL;
    END IF;
    RAISE 'daybook.% is append-only: % is refused', TG_TABLE_NAME, TG_OP USING ERRCODE = 'restrict_violation';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON daybook.pool
    FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

-- One index range scan for each range. OFFSET 0 keeps it so when the planner
-- has no statistics for the day, as it never has for a pool loaded just now.
CREATE FUNCTION daybook.pool_rows(_day date, _seqs int8multirange) RETURNS SETOF daybook.pool
LANGUAGE sql STABLE AS $$
    SELECT p.*
    FROM unnest(_seqs) AS r, LATERAL (
        SELECT * FROM daybook.pool WHERE business_date = _day AND seq >= lower(r) AND seq < upper(r) OFFSET 0
    ) AS p
$$;

CREATE FUNCTION daybook.count_seqs(_seqs int8multirange) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(sum(upper(r) - lower(r)), 0) FROM unnest(_seqs) AS r
$$;

CREATE TABLE daybook.statements (
    id            text COLLATE "C" PRIMARY KEY,
    business_date date NOT NULL,
    account       text NOT NULL,
    currency      text NOT NULL,
    region        text,
    opening       numeric NOT NULL,
    credits       numeric NOT NULL,
    debits        numeric NOT NULL,
    closing       numeric NOT NULL,
    details       jsonb,
    recorded_at   timestamptz NOT NULL DEFAULT now(),
    -- NULL in a row that another program wrote.
    pool_seq      bigint,
    input_digest  bytea, -- of the pool row, normalised: what a resend is compared with
    row_digest    bytea  -- of this row: what verify holds it against
);

CREATE INDEX ON daybook.statements (business_date);

-- A worker digests every column but details, whose stored spelling only PostgreSQL knows.
CREATE FUNCTION daybook.with_details(_digest bytea, _details jsonb) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _details IS NULL THEN _digest
                ELSE substr(sha256(_digest || convert_to(_details::text, 'UTF8')), 1, 16) END
$$;

-- The mirror of digester.canonical in digest.go. Text cannot hold a NUL, so NULs keep the fields apart.
CREATE FUNCTION daybook.digest_but_details(s daybook.statements) RETURNS bytea LANGUAGE sql STABLE AS $$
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

CREATE FUNCTION daybook.row_digest(s daybook.statements) RETURNS bytea LANGUAGE sql STABLE AS $$
    SELECT daybook.with_details(daybook.digest_but_details(s), s.details)
$$;

-- +goose StatementEnd

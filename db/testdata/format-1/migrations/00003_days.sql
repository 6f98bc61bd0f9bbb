-- A day's state and counts. They are derived on every read, so they cannot drift from the rows.

-- +goose Up
-- +goose StatementBegin

CREATE TABLE daybook.expectations (
    business_date date NOT NULL CHECK (business_date BETWEEN '0001-01-01' AND '9999-12-31'),
    version       bigint GENERATED ALWAYS AS IDENTITY,
    statements    bigint NOT NULL CHECK (statements >= 0),
    declared_at   timestamptz NOT NULL DEFAULT now(),
    declared_by   text NOT NULL,
    why           text NOT NULL,
    PRIMARY KEY (business_date, version)
);

-- Declares how many statements a day should have. The last declaration counts.
CREATE FUNCTION daybook.expect(business_date date, statements bigint, why text DEFAULT '', who text DEFAULT session_user)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO daybook.expectations (business_date, statements, why, declared_by) VALUES ($1, $2, $3, $4)
$$;

-- Judged by the same weekday in the four weeks before, so that quiet weekends
-- are usual; by all of those weeks' days while that weekday has never run.
CREATE FUNCTION daybook.usually_fed(_day date) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT coalesce(avg(fed) FILTER (WHERE (_day - business_date) % 7 = 0), avg(fed), 0) > 0.5
    FROM (SELECT DISTINCT business_date FROM daybook.passes
          WHERE business_date BETWEEN _day - 28 AND _day - 1) AS p,
         LATERAL (SELECT EXISTS (SELECT FROM daybook.receipts AS r WHERE r.business_date = p.business_date)::integer) AS f (fed)
$$;

-- The distinct IDs among a day's handled rows: a statement that was sent twice,
-- or corrected, does not make up for one that never came.
CREATE FUNCTION daybook.arrived(_day date) RETURNS bigint LANGUAGE sql STABLE AS $$
    SELECT (SELECT count(*) FROM daybook.statements WHERE business_date = _day) + count(DISTINCT id)
    FROM daybook.exceptions AS e
    WHERE (business_date = _day OR resolution = 'replaced' AND (previous ->> 'business_date')::date = _day)
      AND (SELECT s.business_date FROM daybook.statements AS s WHERE s.id = e.id) IS DISTINCT FROM _day
$$;

CREATE FUNCTION daybook.day(_day date) RETURNS TABLE (
    state text, pool bigint, recorded bigint, duplicates bigint, exceptions bigint, waiting bigint,
    open_exceptions bigint, revision bigint, pruned bigint, expected bigint, shortfall bigint,
    unusually_empty boolean, settled_at timestamptz
) LANGUAGE sql STABLE SECURITY DEFINER ROWS 1 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH counts AS MATERIALIZED (
        SELECT r.*, coalesce(t.pruned, 0) AS pruned, coalesce(t.amendments, 0) AS amendments,
               coalesce(t.pruned, 0) + (SELECT count(*) FROM daybook.pool WHERE business_date = _day) AS pool,
               (SELECT state FROM daybook.passes WHERE business_date = _day ORDER BY generation DESC LIMIT 1) AS pass,
               (SELECT statements FROM daybook.expectations WHERE business_date = _day ORDER BY version DESC LIMIT 1) AS expected
        FROM (SELECT coalesce(sum(recorded), 0) AS recorded, coalesce(sum(duplicates), 0) AS duplicates,
                     coalesce(sum(exceptions - healed), 0) AS exceptions, coalesce(sum(restored), 0) AS restored
              FROM daybook.receipts WHERE business_date = _day) AS r
        LEFT JOIN daybook.day_totals AS t ON t.business_date = _day
    )
    SELECT CASE WHEN pass IN ('running', 'failed') THEN pass
                WHEN pass = 'settled' AND pool = recorded + duplicates + exceptions THEN 'settled'
                ELSE 'waiting' END,
           pool, recorded, duplicates, exceptions, pool - recorded - duplicates - exceptions,
           (SELECT count(*) FROM daybook.exceptions WHERE business_date = _day AND resolution IS NULL),
           recorded + restored + amendments, pruned, expected,
           CASE WHEN expected IS NULL THEN 0
                ELSE greatest(expected - daybook.arrived(_day) - (pool - recorded - duplicates - exceptions), 0) END,
           pool = 0 AND expected IS NULL AND daybook.usually_fed(_day),
           (SELECT max(ended_at) FROM daybook.passes WHERE business_date = _day AND state = 'settled')
    FROM counts
$$;

-- The days that anything is known about, and every day from setup to _through.
CREATE FUNCTION daybook.dates(_through date) RETURNS SETOF date
LANGUAGE sql STABLE SECURITY DEFINER ROWS 100 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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

CREATE VIEW daybook.days AS
SELECT business_date, d.*
FROM daybook.dates((now() AT TIME ZONE 'UTC')::date - 1) AS business_date, daybook.day(business_date) AS d;

REVOKE EXECUTE ON FUNCTION daybook.expect FROM PUBLIC;

-- +goose StatementEnd

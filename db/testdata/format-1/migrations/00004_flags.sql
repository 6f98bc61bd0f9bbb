-- Runtime flags: their history, their rule, and their guard.

-- +goose Up
-- +goose StatementBegin

CREATE TABLE daybook.flag_changes (
    version      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text NOT NULL CHECK (name ~ '^[a-z][a-z0-9-]{0,62}$'),
    percent      numeric(5, 2) CHECK (percent BETWEEN 0 AND 100), -- NULL retires the flag
    regions      text[],
    max_amount   numeric CHECK (max_amount >= 0),
    guard        numeric(5, 2) CHECK (guard >= 0 AND guard < 100), -- the highest exception rate, in percent
    guard_sample integer NOT NULL DEFAULT 100 CHECK (guard_sample > 0),
    changed_at   timestamptz NOT NULL DEFAULT now(),
    changed_by   text NOT NULL,
    login        text NOT NULL DEFAULT session_user,
    why          text NOT NULL,
    -- The pass during which the guard made this change.
    tripped_date       date,
    tripped_generation integer
);

CREATE INDEX ON daybook.flag_changes (name, version);

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON daybook.flag_changes
    FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change();

INSERT INTO daybook.flag_changes (name, percent, changed_by, why) VALUES ('insert-first', 100, 'daybook', 'built in');

CREATE VIEW daybook.flags AS
SELECT * FROM (SELECT DISTINCT ON (name) * FROM daybook.flag_changes ORDER BY name, version DESC) AS latest
WHERE percent IS NOT NULL;

-- The mirror of flags.Rule.On. amount is credits plus debits. With as_of, the
-- answer is that of the rule in force then, so that a job can ask twice, or from
-- two regions, and hear the same even if the flag is changed in between.
CREATE FUNCTION daybook.flag_on(name text, account text, region text DEFAULT NULL, amount numeric DEFAULT NULL,
                                as_of timestamptz DEFAULT 'infinity')
RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((
        SELECT ('x' || encode(substr(sha256(convert_to($1 || ':' || coalesce($2, ''), 'UTF8')), 1, 4), 'hex'))::bit(32)::bigint
                   % 10000 < f.percent * 100
               AND (f.regions IS NULL OR $3 = ANY (f.regions))
               AND (f.max_amount IS NULL OR $4 <= f.max_amount)
        FROM daybook.flag_changes AS f
        WHERE f.name = $1 AND f.changed_at <= $5
        ORDER BY f.version DESC LIMIT 1
    ), false)
$$;

-- Rows are counted when first handled. Retries are a sample of nothing but
-- exceptions, and would trip any guard.
CREATE TABLE daybook.flag_tallies (
    version       bigint NOT NULL,
    business_date date NOT NULL,
    is_on         boolean NOT NULL,
    statements    bigint NOT NULL,
    exceptions    bigint NOT NULL
);

CREATE INDEX ON daybook.flag_tallies (business_date);
CREATE INDEX ON daybook.flag_tallies (version);

-- Changes and guards take turns, so that a guard never overrides a rule it has not judged.
CREATE FUNCTION daybook.lock_flags() RETURNS void LANGUAGE sql AS $$
    SELECT daybook.lock_day('0001-01-01')
$$;

CREATE FUNCTION daybook.change_flag(_name text, _percent numeric, _regions text[], _max_amount numeric,
                                    _guard numeric, _guard_sample integer, _who text, _why text)
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
    SELECT daybook.lock_flags();
    INSERT INTO daybook.flag_changes (name, percent, regions, max_amount, guard, guard_sample, changed_by, why)
    VALUES (_name, _percent, _regions, _max_amount, _guard, _guard_sample, _who, _why);
$$;

-- Switches back every flag that is past its limit, and returns all that this
-- pass has switched back, so that a lost reply does not lose the alarm. A rule is
-- judged on the day alone, which a long clean history cannot dilute, and on all
-- its days together, which small days need to make up a sample.
CREATE FUNCTION daybook.guard_flags(_day date, _generation integer) RETURNS text[]
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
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

REVOKE EXECUTE ON FUNCTION daybook.change_flag, daybook.guard_flags FROM PUBLIC;

-- +goose StatementEnd

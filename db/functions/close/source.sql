-- What a closing requires of the source: each of its days has been compared with it, and no difference is open.

-- Returns the open days up to _through that a closing must compare with the source.
--
-- Besides the days that the source owes or has supplied, these are the empty days from the start of their first month.
-- A deployment that began in the middle of a month would otherwise seal that month without its first days.
CREATE OR REPLACE FUNCTION daybook.list_days_to_compare(_through date)
RETURNS SETOF date
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH bounds AS (
        SELECT source_from,
               greatest(first_day - extract(day FROM first_day)::integer, daybook.closed_through()) + 1 AS first_day
        FROM daybook.settings,
             least(_through, source_from, (SELECT min(business_date) FROM daybook.origins WHERE is_from_source))
                 AS first_day
        WHERE source
    )
    SELECT candidate
    FROM bounds, LATERAL (SELECT first_day + generate_series(0, _through - first_day)) AS days (candidate)
    WHERE candidate >= source_from
       OR EXISTS (SELECT FROM daybook.origins WHERE business_date = candidate AND is_from_source)
       OR NOT EXISTS (
           SELECT FROM daybook.receipts WHERE business_date = candidate AND recorded + duplicates > 0
           UNION ALL
           SELECT FROM daybook.statements WHERE business_date = candidate AND pool_seq IS NULL
       )
    ORDER BY candidate
$$;

-- Raises serialization_failure if a day up to _through has an open difference, or is to be closed and has not been
-- compared with the source. With _skip_reconcile, it checks only the days that are already closed. The client has ruled
-- out both conditions, so it retries.
CREATE OR REPLACE FUNCTION daybook.assert_source_agrees(_through date, _skip_reconcile boolean)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _day date;
BEGIN
    SELECT min(business_date)
    INTO _day
    FROM daybook.list_differing_days()
    WHERE business_date <= CASE WHEN _skip_reconcile THEN daybook.closed_through() ELSE _through END;
    IF _day IS NOT NULL THEN
        RAISE '% differs from the source; apply or accept that, and retry the closing', _day
            USING ERRCODE = 'serialization_failure';
    END IF;

    SELECT min(candidate)
    INTO _day
    FROM daybook.list_days_to_compare(_through) AS candidate
    WHERE NOT _skip_reconcile AND NOT EXISTS (
        SELECT
        FROM daybook.reconciled_days
        JOIN daybook.restatements ON number = restatement
        WHERE business_date = candidate AND reconciled_at IS NOT NULL AND account IS NULL
    );
    IF _day IS NOT NULL THEN
        RAISE '% has not been compared with the source; retry the closing', _day
            USING ERRCODE = 'serialization_failure';
    END IF;
END $$;

-- The trigger functions of daybook.settings. They apply the side effects of a settings change, whether setup or a
-- worker makes it. The triggers are defined in db/triggers.sql.

-- Stores the start and the end of each day that has run since its cutoff, so that a new time zone or cutoff moves
-- neither. A day's start is the end of the day before. This runs before the update, while daybook.day_end still reads
-- the old settings.
CREATE OR REPLACE FUNCTION daybook.freeze_past_cutoffs()
RETURNS trigger
LANGUAGE plpgsql
AS $$
BEGIN
    WITH processed_days AS (
        SELECT business_date
        FROM daybook.passes
        GROUP BY business_date
        HAVING max(requested_at) >= daybook.day_end(business_date)
    )
    INSERT INTO daybook.day_cutoffs (business_date, ended_at)
    SELECT frozen_date, daybook.day_end(frozen_date)
    FROM processed_days, unnest(ARRAY[business_date - 1, business_date]) AS frozen_date
    ON CONFLICT DO NOTHING;

    RETURN NEW;
END $$;

-- Returns the default of source_from: the first of the days that are still due to settle, or else the open day.
--
-- It is after every day that precedes the first setup or has settled since its cutoff. It is also after every overdue
-- day that files or feeders have filled, which a listing under different IDs would double.
CREATE OR REPLACE FUNCTION daybook.get_default_source_from()
RETURNS date
LANGUAGE sql STABLE
AS $$
    WITH covered_days AS (
        SELECT known_day
        FROM daybook.get_last_ended_day(now()) AS last_ended_day, daybook.list_dates(NULL) AS known_day
        WHERE known_day <= last_ended_day
          AND (
              daybook.is_settled_since_cutoff(known_day)
              OR (known_day < last_ended_day AND EXISTS (SELECT FROM daybook.pool WHERE business_date = known_day))
          )
    )
    SELECT least(greatest(since, (SELECT max(known_day) + 1 FROM covered_days)), daybook.get_last_ended_day(now()) + 1)
    FROM daybook.settings
$$;

-- Sets source_from, the first date that the source must list, if the source is enabled without one. Disabling the
-- source clears the date.
CREATE OR REPLACE FUNCTION daybook.set_source_from()
RETURNS trigger
LANGUAGE plpgsql
AS $$
BEGIN
    IF NEW.source THEN
        NEW.source_from := coalesce(NEW.source_from, daybook.get_default_source_from());
    ELSIF OLD.source THEN
        NEW.source_from := NULL;
    END IF;

    RETURN NEW;
END $$;

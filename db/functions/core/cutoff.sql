-- The cutoff: the moment at which a business date ends.

-- Returns a day's cutoff. It must return the same result as model.Rule in Go.
--
-- A day is named after the date on which most of it falls, so a cutoff before noon is on the next morning. At a
-- daylight saving transition, a skipped local time uses the previous UTC offset, and an ambiguous one means its second
-- occurrence.
--
-- Each day begins at the previous day's cutoff. When the settings change, both bounds of a day that has already run are
-- frozen in daybook.day_cutoffs. A change can move the cutoff by up to 50 hours, so the cutoffs of adjacent days are
-- clamped to the frozen ones. Such a day may be empty, but no two days overlap.
CREATE OR REPLACE FUNCTION daybook.day_end(business_date date)
RETURNS timestamptz
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(frozen_cutoff, least(greatest(configured_cutoff, frozen_before), frozen_after))
    FROM (
        SELECT ($1 + (day_ends::time < '12:00')::integer + day_ends::time) AT TIME ZONE zone
        FROM daybook.settings
    ) AS rule (configured_cutoff),
    (
        SELECT max(ended_at) FILTER (WHERE p.business_date < $1),
               max(ended_at) FILTER (WHERE p.business_date = $1),
               min(ended_at) FILTER (WHERE p.business_date > $1)
        FROM daybook.day_cutoffs AS p
        WHERE p.business_date BETWEEN $1 - 3 AND $1 + 3
    ) AS frozen (frozen_before, frozen_cutoff, frozen_after)
$$;

-- Returns the latest day whose cutoff is at or before _at. Whatever the time zone and the cutoff are, that day lies
-- between three days before the UTC date and one day after it.
CREATE OR REPLACE FUNCTION daybook.get_last_ended_day(_at timestamptz)
RETURNS date
LANGUAGE sql STABLE
AS $$
    SELECT max(candidate)
    FROM generate_series(-3, 1) AS n,
         LATERAL (SELECT (_at AT TIME ZONE 'UTC')::date + n) AS candidates (candidate)
    WHERE daybook.day_end(candidate) <= _at
$$;

-- Reports whether a pass that was requested at or after the cutoff has settled _day. An earlier pass does not count,
-- because it cannot have read all of the day's rows.
CREATE OR REPLACE FUNCTION daybook.is_settled_since_cutoff(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(max(requested_at) >= daybook.day_end(_day), false)
    FROM daybook.passes
    WHERE business_date = _day AND state = 'settled'
$$;

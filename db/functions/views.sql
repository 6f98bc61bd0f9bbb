-- The views. Setup applies this file after the subdirectories, because the functions that a view calls must exist.

-- The state and the counts of every day.
CALL daybook.define_view('daybook.days', $$
    SELECT business_date, d.*
    FROM daybook.list_dates(daybook.get_last_ended_day(now())) AS business_date,
         daybook.get_day(business_date) AS d
$$);

-- Each consumer, with the number of changes that it has not read yet and the time of the oldest of them.
CALL daybook.define_view('daybook.consumers', $$
    SELECT name, from_date, subscribed_at, subscribed_by, read_at, coalesce(changes - current_offset, 0) AS lag,
           behind_since,
           owner
    FROM daybook.subscriptions,
         LATERAL (
             SELECT sum(changes), min(happened_at)
             FROM daybook.events
             WHERE NOT position <@ read_positions
         ) AS unread (changes, behind_since)
$$);

-- The current rule of each flag, which is its latest change. A change with a NULL percent retires the flag.
CALL daybook.define_view('daybook.flags', $$
    SELECT *
    FROM (
        SELECT DISTINCT ON (name) *
        FROM daybook.flag_changes
        ORDER BY name, version DESC
    ) AS latest
    WHERE percent IS NOT NULL
$$);

-- Every audit event, oldest first.
CALL daybook.define_view('daybook.audit_log', $$
    SELECT happened_at, login, actor AS who, act, business_date, subject, reason
    FROM daybook.list_audit_events()
    ORDER BY happened_at, business_date, subject
$$);

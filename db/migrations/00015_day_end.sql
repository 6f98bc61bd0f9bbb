-- The team's own day.

ALTER TABLE daybook.settings
    ADD zone text NOT NULL DEFAULT 'UTC',
    ADD day_ends text NOT NULL DEFAULT '00:00' CHECK (day_ends ~ '^([01][0-9]|2[0-3]):[0-5][0-9]$');

-- The ends of the days that had run when those two settings were changed.
CREATE TABLE daybook.past_ends (
    business_date date PRIMARY KEY,
    ended_at      timestamptz NOT NULL
);

-- The last count of what needs a person, which every worker serves.
CREATE TABLE daybook.gauges (
    one        boolean PRIMARY KEY DEFAULT true CHECK (one),
    counted_at timestamptz NOT NULL DEFAULT '-infinity',
    took       interval NOT NULL DEFAULT '0',
    counts     jsonb NOT NULL DEFAULT '{}'
);
INSERT INTO daybook.gauges DEFAULT VALUES;

-- What the health check needs in order to notice a day that is wrong.

ALTER TABLE daybook.settings
    ADD name text NOT NULL DEFAULT '',
    ADD min_size_percent integer NOT NULL DEFAULT 50 CHECK (min_size_percent BETWEEN 0 AND 100);

-- The days that had settled before their size was compared with the usual one, and that are not judged by it now.
CREATE TABLE daybook.size_exemptions (
    business_date date PRIMARY KEY
);

ALTER TABLE daybook.deletions
    -- What the change adds to its day's revision, until a plan moves that to daybook.day_totals.
    ADD revision_step integer NOT NULL DEFAULT 0,
    -- Whether an ID lost its statement. The day is then unsettled.
    ADD unsettles boolean NOT NULL DEFAULT false;

-- The statements that were deleted or altered by hand. Each time has rows of its own, as in daybook.deletions.
CREATE TABLE daybook.damage (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date date NOT NULL,
    id            text COLLATE "C",          -- NULL for missing statements whose IDs are not known
    statements    bigint NOT NULL DEFAULT 1, -- more only if id is NULL
    -- What the statement should have, as far as that is known.
    pool_seq      bigint,
    row_digest    bytea
);

CREATE INDEX ON daybook.damage (business_date, id);
CREATE INDEX ON daybook.damage (id);

-- The record of "starter repair".
CREATE TABLE daybook.repairs (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date date NOT NULL,
    id            text COLLATE "C" NOT NULL,
    found         jsonb,            -- the altered row of daybook.statements, or NULL if it was missing
    put_back      boolean NOT NULL, -- false if there was no copy, and the altered row was only taken out
    repaired_at   timestamptz NOT NULL DEFAULT now(),
    repaired_by   text NOT NULL,
    repaired_why  text NOT NULL
);

CREATE INDEX ON daybook.repairs (id);
CREATE INDEX ON daybook.repairs (business_date, repaired_at);

-- The continuity breaks that an operator has accepted. A row stays when its break is resolved, as the record of that.
CREATE TABLE daybook.acceptances (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date date NOT NULL,
    id            text COLLATE "C" NOT NULL,
    account       text COLLATE "C" NOT NULL,
    currency      text COLLATE "C" NOT NULL,
    difference    numeric NOT NULL, -- the opening less the previous closing
    accepted_at   timestamptz NOT NULL DEFAULT now(),
    accepted_by   text NOT NULL,
    accepted_why  text NOT NULL
);

CREATE INDEX ON daybook.acceptances (business_date, id);

-- It has a row while the workers' continuity check keeps failing.
CREATE TABLE daybook.continuity_failure (
    only_row   boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    last_error text NOT NULL
);

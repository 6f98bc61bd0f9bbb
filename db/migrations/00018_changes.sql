-- Every version of a statement, and the feed of changes.

-- An ID has rows here from the moment that its statement is first changed or deleted. Until then it is
-- version 1, and daybook.statements has the only copy, so an ordinary day writes nothing to this table.
CREATE TABLE daybook.versions (
    id            text COLLATE "C" NOT NULL,
    version       integer NOT NULL,
    kind          text NOT NULL CHECK (kind IN ('recorded', 'replaced', 'removed')),
    business_date date NOT NULL,
    pool_seq      bigint,
    statement     jsonb,   -- its row of daybook.statements. NULL if it is a removal, or went missing before a copy was kept
    made_at       timestamptz,
    made_by       text,    -- NULL unless a person decided it
    made_why      text,
    previous_date date,    -- of the statement that it took the place of
    previous_seq  bigint,
    position      bigint,  -- of its event. NULL for version 1, which its receipt's event delivers
    ordinal       integer, -- its place in that event, from 1
    is_correction boolean NOT NULL GENERATED ALWAYS AS (made_by IS NOT NULL AND kind <> 'removed') STORED,
    PRIMARY KEY (id, version)
);

CREATE INDEX ON daybook.versions (business_date);
CREATE INDEX ON daybook.versions (previous_date) WHERE previous_date <> business_date;
CREATE INDEX ON daybook.versions (position, ordinal) WHERE position IS NOT NULL;

-- The IDs that have versions and, as far as Daybook has seen, no statement.
CREATE TABLE daybook.vacancies (
    id text COLLATE "C" PRIMARY KEY
);

-- What consumers read: a receipt's statements, some versions, or that a day has settled.
CREATE TABLE daybook.events (
    position      bigint PRIMARY KEY,
    kind          text NOT NULL CHECK (kind IN ('receipt', 'versions', 'settled')),
    business_date date NOT NULL, -- the latest, where versions touch several
    generation    integer,
    batch         integer,
    changes       integer NOT NULL,
    happened_at   timestamptz NOT NULL
);

CREATE SEQUENCE daybook.events_position_seq OWNED BY daybook.events.position;
CREATE INDEX ON daybook.events (business_date);

-- A consumer has the set of the positions that it has read, and no high-water mark, since they commit out of order.
CREATE TABLE daybook.subscriptions (
    name          text PRIMARY KEY,
    from_date     date,
    subscribed_at timestamptz NOT NULL DEFAULT now(),
    subscribed_by text NOT NULL DEFAULT session_user,
    done          int8multirange NOT NULL,
    reading       bigint,                     -- the event that it has read a part of,
    taken         integer NOT NULL DEFAULT 0, -- and how many of that one's changes
    read_at       timestamptz
);

CREATE TYPE daybook.change AS (
    kind          text,
    version       integer,
    id            text,
    business_date date,
    account       text,
    currency      text,
    region        text,
    opening       numeric,
    credits       numeric,
    debits        numeric,
    closing       numeric,
    details       jsonb,
    previous      jsonb
);

-- Whether what format 1 stored has its events and its versions.
ALTER TABLE daybook.schema_version ADD recalled boolean NOT NULL DEFAULT false;

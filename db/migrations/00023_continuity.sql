-- Continuity: each statement opens at the closing of the one before.

ALTER TABLE daybook.settings ADD continuity boolean NOT NULL DEFAULT true;

CREATE TYPE daybook.account_day AS (account text COLLATE "C", currency text COLLATE "C", business_date date);

-- A statement's balances, by account. The check fills this after the run, which an index on daybook.statements would slow.
CREATE TABLE daybook.links (
    account       text COLLATE "C" NOT NULL,
    currency      text COLLATE "C" NOT NULL,
    business_date date NOT NULL,
    is_last       boolean NOT NULL DEFAULT true, -- the account's next day may open at its closing
    pool_seq      bigint,
    opening       numeric NOT NULL,
    closing       numeric NOT NULL,
    id            text COLLATE "C" NOT NULL
);

CREATE INDEX ON daybook.links (account, currency, business_date, opening);
CREATE INDEX ON daybook.links USING brin (business_date) WITH (autosummarize = on);

-- How far each day's links have followed it. The accounts are in two halves, which are checked side by side.
CREATE TABLE daybook.linked_days (
    business_date date NOT NULL,
    half          boolean NOT NULL,
    recorded      bigint NOT NULL,
    recorded_seqs int8multirange NOT NULL,
    amendments    bigint NOT NULL, -- with its restores
    PRIMARY KEY (business_date, half)
);

CREATE TABLE daybook.breaks (
    business_date    date NOT NULL,
    id               text COLLATE "C" NOT NULL,
    account          text COLLATE "C" NOT NULL,
    currency         text COLLATE "C" NOT NULL,
    opening          numeric NOT NULL,
    -- The last statement of the account's day before, if it has one.
    previous_id      text,
    previous_date    date,
    previous_closing numeric,
    alarmed_by       text, -- the run that raised its alarm
    PRIMARY KEY (business_date, id)
);

CREATE INDEX ON daybook.breaks (account, currency, business_date);
CREATE INDEX ON daybook.breaks (alarmed_by);

-- Housekeeping, erasure and expiry.

ALTER TABLE daybook.settings
    ADD housekeeping text NOT NULL DEFAULT '',
    ADD verify_budget interval NOT NULL DEFAULT '10 minutes' CHECK (verify_budget > '0'),
    ADD reconcile_days integer NOT NULL DEFAULT 0 CHECK (reconcile_days BETWEEN 0 AND 366),
    -- These two are a number of days or of years, such as 30d or 7y, or empty for no limit.
    ADD keep_pool text NOT NULL DEFAULT '' CHECK (keep_pool ~ '^([1-9][0-9]{0,4}d|[1-9][0-9]?y)?$'),
    ADD keep_statements text NOT NULL DEFAULT ''
        CHECK (keep_statements ~ '^(([3-9][0-9]|[1-9][0-9]{2,4})d|[1-9][0-9]?y)?$'); -- at least 30 days

-- How the latest housekeeping ended.
CREATE TABLE daybook.housekeeping (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    ended_at timestamptz NOT NULL DEFAULT now(), -- until the first one, when this table was made
    failure  text
);

INSERT INTO daybook.housekeeping DEFAULT VALUES;

-- When housekeeping last verified each day.
CREATE TABLE daybook.verifications (
    business_date date PRIMARY KEY,
    verified_at   timestamptz NOT NULL,
    failure       text -- NULL unless it found something that daybook.damage cannot hold, such as a broken seal
);

-- These are for the reconciliations that housekeeping makes.
ALTER TABLE daybook.restatements
    ADD housekeeping_run text,
    ADD new_differences bigint,                       -- those that no earlier one had. NULL until they are counted
    ADD is_outdated boolean NOT NULL DEFAULT false;   -- a later housekeeping has reconciled since

-- The record of "starter erase".
CREATE TABLE daybook.erasures (
    number      integer PRIMARY KEY,
    account     text, -- either this or id is NULL
    id          text,
    ids         bigint NOT NULL,
    begun_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    erased_by   text NOT NULL,
    erased_why  text NOT NULL
);

-- The IDs whose details must not be stored again.
CREATE TABLE daybook.erased_ids (
    id            text COLLATE "C" PRIMARY KEY,
    erasure       integer NOT NULL, -- the latest that covered it
    -- The hash that a seal has of the erased details, and the day of the statement that had them, if there was one.
    erased_hash   text,
    business_date date
);

CREATE INDEX ON daybook.erased_ids (business_date);

-- The hash that each erased pool row had, by which a later listing is compared with it.
CREATE TABLE daybook.erased_rows (
    business_date date NOT NULL,
    seq           bigint NOT NULL,
    row_hash      bigint NOT NULL,
    PRIMARY KEY (business_date, seq)
);

ALTER TABLE daybook.versions
    ADD erased_hash text,                           -- as in daybook.erased_ids
    ADD is_erasure boolean NOT NULL DEFAULT false;  -- it repeats the version before, to tell consumers of an erasure

-- Every day up to the latest of these has expired.
CREATE TABLE daybook.expired_days (
    business_date    date PRIMARY KEY,
    expired_at       timestamptz NOT NULL DEFAULT now(),
    is_at_statements boolean NOT NULL DEFAULT false, -- the deletion has got as far as its statements
    deleted_at       timestamptz                     -- NULL until the last of its rows is gone
);

-- Where each account stood at the end of its last expired day. The account has expired too, so only its hash is here.
CREATE TABLE daybook.last_closings (
    account_hash  uuid PRIMARY KEY,
    business_date date NOT NULL,
    closings      numeric[] NOT NULL -- several only if it is not clear where that day ended
)
WITH (fillfactor = 45); -- as in daybook.account_dates

-- The ranges of pages of daybook.statements whose summaries in statements_by_day may still have expired dates.
CREATE TABLE daybook.stale_summaries (
    first_page    bigint PRIMARY KEY,
    summarised_in text -- the housekeeping run that has summarised it once since
);

-- An act that expiry moves here may be from format 1, which stores no login.
ALTER TABLE daybook.acts ALTER login DROP NOT NULL;

-- The rows that were sent for an expired day, and that this pass has deleted.
ALTER TABLE daybook.passes ADD discarded bigint NOT NULL DEFAULT 0;

-- What erasure and expiry have added to the day's revision. Unlike amendments, they need no new continuity check.
ALTER TABLE daybook.day_totals ADD cleanup_steps bigint NOT NULL DEFAULT 0;

-- Closing the books, and the records that the audit trail lacked.

-- Each move of the closing date. The row with the highest number is in force.
CREATE TABLE daybook.closings (
    number         integer PRIMARY KEY,
    closed_through date, -- NULL if every day has been reopened
    seal           text, -- NULL if this is a reopening
    made_at        timestamptz NOT NULL DEFAULT clock_timestamp(),
    made_by        text NOT NULL,
    login          text NOT NULL DEFAULT session_user,
    made_why       text NOT NULL
);

-- The three parts of the hash of each day that a closing has added. A day with no statement and no version has no row.
CREATE TABLE daybook.sealed_days (
    business_date   date NOT NULL,
    closing         integer NOT NULL,
    totals          jsonb NOT NULL,
    statements_hash text NOT NULL,
    versions_hash   text NOT NULL,
    PRIMARY KEY (business_date, closing)
);

-- What people have done that leaves no record of its own.
CREATE TABLE daybook.acts (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    happened_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    login         text NOT NULL DEFAULT session_user,
    who           text,
    act           text NOT NULL,
    business_date date,
    subject       text NOT NULL,
    reason        text
);

INSERT INTO daybook.acts (happened_at, login, act, business_date, subject)
SELECT subscribed_at, subscribed_by, 'add consumer', from_date, name
FROM daybook.subscriptions;

-- The default comes second, because nobody knows the login of the rows that exist.
ALTER TABLE daybook.expectations ADD login text;
ALTER TABLE daybook.expectations ALTER login SET DEFAULT session_user;

-- Whoever finishes an interrupted apply, or voids later, may not be the one who began it.
ALTER TABLE daybook.restatement_batches
    ADD applied_at timestamptz,
    ADD applied_by text,
    ADD applied_why text;

-- The kind 'closed' is a valid row that would have been recorded, if its day had been open.
ALTER TABLE daybook.exceptions
    DROP CONSTRAINT exceptions_kind_check,
    ADD CONSTRAINT exceptions_kind_check CHECK (kind IN ('invalid', 'conflict', 'exists', 'closed')) NOT VALID;

-- Where rows came from, and who wrote their statements.

-- A day's rows from one file or one listing. Rows that a feeder sent by SQL have none.
CREATE TABLE daybook.origins (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date date NOT NULL,
    seqs          int8multirange NOT NULL,
    name          text NOT NULL, -- of the file or the source
    sha256        bytea,         -- of the file or the query
    listing       integer,       -- the generation that listed them; NULL for a file
    added_by      text NOT NULL,
    added_at      timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX ON daybook.origins (business_date);

ALTER TABLE daybook.receipts
    ADD release text,                -- of the worker; NULL if that was of format 1
    ADD duplicate_hashes integer[];  -- of its duplicates' IDs, so that a search for one reads few batches; NULL in format 1

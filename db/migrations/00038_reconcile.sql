-- Voided statements, and reconciliations: restatements whose input is a fresh listing from the source.

-- How a statement was voided: 'by hand' or 'gone'. It is NULL unless this version is such a removal.
ALTER TABLE daybook.versions ADD voided text;

-- The reconciliation that raised this exception and closed it at once.
ALTER TABLE daybook.exceptions ADD restatement integer;

-- In a reconciliation, cut_through is the last day that has been listed.
ALTER TABLE daybook.restatements
    ADD is_reconciliation boolean NOT NULL DEFAULT false,
    ADD account text,              -- the only account to report on, or NULL for all
    ADD listing_error text,        -- the latest error of a listing that has not succeeded
    ADD reconciled_at timestamptz; -- when its result was complete

-- In a reconciliation, seqs are rows of daybook.source_rows. A batch of statements that are gone has none.
ALTER TABLE daybook.restatement_batches
    ADD repeats int8multirange NOT NULL DEFAULT '{}', -- the rows whose ID the day's listing has more than once
    ADD listed_at timestamptz,                        -- when that listing began
    ADD source_name text,                             -- these two as in daybook.origins
    ADD source_sha256 bytea,
    ADD added integer NOT NULL DEFAULT 0,
    ADD gone integer NOT NULL DEFAULT 0,
    ADD decided integer NOT NULL DEFAULT 0,
    ADD passed_over integer;                          -- NULL in a preview, where it is the rest of seqs

ALTER TABLE daybook.proposals
    ADD kind text NOT NULL DEFAULT 'changed', -- a preview has only this kind, also where it rejects a row
    ADD was_date date,                        -- of the stored statement. In a preview it is NULL, and the batch's date
    ADD overrides_decision boolean NOT NULL DEFAULT false;

-- What the source has given to a reconciliation. A row stays only while it is still to be compared or applied.
-- The other columns are the pool's.
CREATE TABLE daybook.source_rows (
    restatement   integer NOT NULL,
    id            text COLLATE "C" NOT NULL,
    business_date date NOT NULL,
    account       text,
    currency      text,
    region        text,
    opening       numeric,
    credits       numeric,
    debits        numeric,
    closing       numeric,
    details       jsonb,
    invalid       text,
    seq           bigint GENERATED ALWAYS AS IDENTITY,
    size          integer GENERATED ALWAYS AS (
        octet_length(id) + coalesce(octet_length(account), 0) + coalesce(octet_length(currency), 0)
        + coalesce(octet_length(region), 0) + coalesce(octet_length(invalid), 0)
        + coalesce(octet_length(details::text), 0)) STORED,
    PRIMARY KEY (restatement, business_date, seq)
);

-- The hashes of the IDs that a day has, and that the source has not given to a reconciliation for that day. They are
-- kept until its result is complete.
CREATE TABLE daybook.unlisted_ids (
    restatement   integer NOT NULL,
    business_date date NOT NULL,
    id_hashes     bigint[] NOT NULL,
    PRIMARY KEY (restatement, business_date)
);

ALTER TABLE daybook.unlisted_ids ALTER id_hashes SET STORAGE EXTERNAL; -- hashes do not compress

-- A source, and what it has listed.

ALTER TABLE daybook.settings
    ADD source boolean NOT NULL DEFAULT false,
    ADD source_from date,
    ADD CHECK (source_from IS NOT NULL OR NOT source);

-- A pass that lists is opened before it is planned. One that ends before its day does is ahead, and settles nothing.
ALTER TABLE daybook.passes
    ADD planned boolean NOT NULL DEFAULT true,
    DROP CONSTRAINT passes_state_check,
    ADD CONSTRAINT passes_state_check CHECK (state IN ('running', 'settled', 'ahead', 'failed', 'superseded'));

-- A row for each pass that has set out to list. It is filled in by the transaction that adds the listing's rows to the pool.
CREATE TABLE daybook.listings (
    business_date date NOT NULL,
    generation    integer NOT NULL,
    requested_at  timestamptz NOT NULL, -- as its pass was
    region        text NOT NULL,        -- of the worker that tried last
    last_error    text,
    listed_at     timestamptz,          -- NULL until it is whole
    listed        bigint NOT NULL DEFAULT 0,
    added         bigint NOT NULL DEFAULT 0, -- those of the listed rows that were new or had changed
    PRIMARY KEY (business_date, generation)
);

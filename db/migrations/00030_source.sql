-- What a day's next listing needs to know about its earlier ones.

ALTER TABLE daybook.listings
    -- The time zone that the source ran in. NULL for a listing from format 2.
    ADD zone text,
    -- The rows of the day's earlier listings that this one did not give again.
    ADD withdrawn int8multirange NOT NULL DEFAULT '{}',
    -- The attempts that could not reach the source. They do not count towards the limit on attempts.
    ADD unreachable_attempts integer NOT NULL DEFAULT 0,
    -- NULL unless the latest attempt was one of those.
    ADD unreachable_since timestamptz;

-- What is left of listed rows once they have been pruned: two hashes of each, in the same order in both arrays.
CREATE TABLE daybook.pruned_listings (
    key           uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date date NOT NULL,
    listing       integer NOT NULL, -- the number of the pass that listed them
    seqs          int8multirange NOT NULL,
    id_hashes     bigint[] NOT NULL,
    row_hashes    bigint[] NOT NULL
);

CREATE INDEX ON daybook.pruned_listings (business_date);

-- Hashes do not compress.
ALTER TABLE daybook.pruned_listings
    ALTER id_hashes SET STORAGE EXTERNAL,
    ALTER row_hashes SET STORAGE EXTERNAL;

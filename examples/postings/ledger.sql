-- A downstream ledger in the same database as Daybook, and its consumer. main.go posts to it in Go, and
-- post_changes.sql does the same in SQL.

-- Each statement's net movement is one posting. A correction is a reversal of that posting, and a new one.
-- The key assumes that an ID is not reused after its statement has expired.
CREATE TABLE postings (
    statement_id  text NOT NULL,
    version       integer NOT NULL,
    reversal      boolean NOT NULL,
    business_date date NOT NULL,
    account       text NOT NULL,
    currency      text NOT NULL,
    amount        numeric NOT NULL,
    PRIMARY KEY (statement_id, version, reversal)
);

-- The consumer "postings" receives the changes starting at 2026-01-01.
SELECT daybook.subscribe('postings', '2026-01-01');

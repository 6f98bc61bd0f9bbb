-- The ledger table that the example worker reads, with 1,000 entries booked on 2026-01-16.

CREATE TABLE ledger (
    id        text PRIMARY KEY,
    account   text NOT NULL,
    currency  text NOT NULL,
    opening   numeric NOT NULL,
    credits   numeric NOT NULL,
    debits    numeric NOT NULL,
    fees      numeric NOT NULL,
    -- The business date. Its default is right only while days end at midnight in the writer's time zone.
    booked_on date NOT NULL DEFAULT current_date
);

CREATE INDEX ON ledger (booked_on);

INSERT INTO ledger
SELECT 'ledger-' || n, 'ACCT-' || n, 'EUR', 1000.00, n, 20.00, 1.50, '2026-01-16'
FROM generate_series(1, 1000) AS n;

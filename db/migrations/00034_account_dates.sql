-- What lets the continuity check find an account's days in daybook.links, whose index now begins with the date.

-- An account has no stored balance before first_date, after last_date, or between previous_date and last_date.
-- It need not have one on any of these three dates, since deleting a balance leaves them as they are.
CREATE TABLE daybook.account_dates (
    account       text COLLATE "C" NOT NULL,
    currency      text COLLATE "C" NOT NULL,
    first_date    date NOT NULL,
    previous_date date NOT NULL,
    last_date     date NOT NULL,
    PRIMARY KEY (account, currency)
)
-- A day may update every row. Each page has room for the new versions, so that the index need not change.
WITH (fillfactor = 45);

-- NULL if the day's balances were stored in format 2, and account_dates does not cover them yet.
ALTER TABLE daybook.linked_days ADD in_account_dates boolean;

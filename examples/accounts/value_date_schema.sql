-- What by_value_date.sql needs in addition to schema.sql. It can be applied to a ledger that already has postings.
BEGIN;

CREATE INDEX ON postings (value_date);

-- An account's balance at the end of each value date on which it has a posting.
CREATE TABLE value_date_balances (
    account    text NOT NULL,
    currency   text NOT NULL,
    value_date date NOT NULL,
    balance    numeric NOT NULL,
    PRIMARY KEY (account, currency, value_date)
);

-- Adds a posting to the balances from its value date on. prepare_posting() has locked the account.
CREATE FUNCTION update_value_date_balances() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO value_date_balances
    VALUES (NEW.account, NEW.currency, NEW.value_date, coalesce((
        SELECT balance FROM value_date_balances
        WHERE account = NEW.account AND currency = NEW.currency AND value_date < NEW.value_date
        ORDER BY value_date DESC
        LIMIT 1
    ), 0))
    ON CONFLICT DO NOTHING;

    UPDATE value_date_balances SET balance = balance + NEW.amount
    WHERE account = NEW.account AND currency = NEW.currency AND value_date >= NEW.value_date;
    RETURN NULL;
END
$$;

CREATE TRIGGER update_value_date_balances AFTER INSERT ON postings
FOR EACH ROW EXECUTE FUNCTION update_value_date_balances();

-- The existing postings. This transaction's locks block new ones until it commits.
INSERT INTO value_date_balances
SELECT account, currency, value_date, sum(sum(amount)) OVER (PARTITION BY account, currency ORDER BY value_date)
FROM postings
GROUP BY account, currency, value_date;

COMMIT;

-- A ledger of accounts and postings, from which by_written_time.sql computes each day's statements. It uses nothing of
-- Daybook's, so it can be in any database. docs/accounts.md explains the design.
--
-- To post, insert a posting without written_at and balance. To close an account, set closed_at = clock_timestamp().
-- Give opened_at, closed_at or written_at a past value only to load history, since that changes a past day.

-- An account has one row for each of its currencies.
CREATE TABLE accounts (
    account   text NOT NULL,
    currency  text NOT NULL,
    holder    text NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    closed_at timestamptz CHECK (closed_at >= opened_at),
    PRIMARY KEY (account, currency)
);

-- Finds the accounts that were open on a day, without reading those that were closed before it.
CREATE INDEX ON accounts USING gist (tstzrange(opened_at, closed_at, '[]'));

CREATE TABLE postings (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account    text NOT NULL,
    currency   text NOT NULL,
    amount     numeric NOT NULL CHECK (amount <> 0), -- positive for a credit, negative for a debit
    value_date date NOT NULL,                        -- when the amount takes effect; it may be backdated
    written_at timestamptz NOT NULL,                 -- set by the trigger; strictly increasing for each account
    balance    numeric NOT NULL,                     -- set by the trigger: the running balance after this posting
    FOREIGN KEY (account, currency) REFERENCES accounts
);

CREATE INDEX ON postings (account, currency, written_at);

-- Sets written_at and balance of a new posting.
CREATE FUNCTION prepare_posting() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    locked   accounts;
    previous postings;
BEGIN
    -- The row lock serializes the account's writers until they commit. Unlike SELECT FOR UPDATE, an UPDATE also gives a
    -- REPEATABLE READ writer a serialization failure if its snapshot lacks the previous posting.
    UPDATE accounts SET holder = holder
    WHERE account = NEW.account AND currency = NEW.currency AND closed_at IS NULL
    RETURNING * INTO locked;
    IF NOT FOUND THEN
        RAISE 'account % is not open in currency %', NEW.account, NEW.currency;
    END IF;

    SELECT * INTO previous FROM postings
    WHERE account = NEW.account AND currency = NEW.currency
    ORDER BY written_at DESC
    LIMIT 1;
    NEW.balance := coalesce(previous.balance, 0) + NEW.amount;

    -- Read the clock after the UPDATE, so that a posting from before the cutoff is in a transaction that had written
    -- by then, for which the listing waits. now() is the transaction's start, which may be in a day that has been
    -- listed. greatest() preserves the order if the clock is set back.
    NEW.written_at := coalesce(
        NEW.written_at, greatest(clock_timestamp(), locked.opened_at, previous.written_at + '1 microsecond'));
    IF NEW.written_at < locked.opened_at OR NEW.written_at <= previous.written_at THEN
        RAISE 'written_at % must follow opened_at and the previous posting of account %', NEW.written_at, NEW.account;
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER prepare_posting BEFORE INSERT ON postings
FOR EACH ROW EXECUTE FUNCTION prepare_posting();

-- Rejects a closed_at that would leave a posting or a balance outside the account's last statement.
CREATE FUNCTION validate_account_closure() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    latest postings;
BEGIN
    SELECT * INTO latest FROM postings
    WHERE account = NEW.account AND currency = NEW.currency
    ORDER BY written_at DESC
    LIMIT 1;
    IF latest.balance <> 0 OR latest.written_at > NEW.closed_at THEN
        RAISE 'cannot close account % at %: its balance must be 0 by then, and is % at %',
            NEW.account, NEW.closed_at, latest.balance, latest.written_at;
    END IF;
    RETURN NEW;
END
$$;

CREATE TRIGGER validate_account_closure BEFORE UPDATE OF closed_at ON accounts
FOR EACH ROW WHEN (NEW.closed_at IS NOT NULL) EXECUTE FUNCTION validate_account_closure();

-- Rejects a change that would alter past statements. The trigger's argument is the reason.
CREATE FUNCTION reject_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE '% on % is not allowed: %', TG_OP, TG_TABLE_NAME, TG_ARGV[0];
END
$$;

CREATE TRIGGER keep_postings BEFORE UPDATE OR DELETE OR TRUNCATE ON postings
EXECUTE FUNCTION reject_change('postings are append-only; insert a reversal');

CREATE TRIGGER keep_accounts BEFORE UPDATE OF account, currency, opened_at OR DELETE ON accounts
EXECUTE FUNCTION reject_change('only holder and closed_at can change');

CREATE TRIGGER keep_closed_at BEFORE UPDATE OF closed_at ON accounts
FOR EACH ROW WHEN (OLD.closed_at IS NOT NULL) EXECUTE FUNCTION reject_change('closed_at is final; open a new account');

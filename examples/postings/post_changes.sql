-- An example of a consumer in SQL. It posts to the table of ledger.sql, as main.go does.
--
-- post_changes posts the next page of changes and returns the number read. Call it until it returns 0, and then poll.
-- next_changes acknowledges the changes in the same transaction as the postings, so none is lost or duplicated.
CREATE FUNCTION post_changes() RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    change daybook.change;
    count  integer := 0;
BEGIN
    FOR change IN SELECT * FROM daybook.next_changes('postings', 10000) LOOP
        count := count + 1;

        -- Reverse the previous version's posting. None exists if that version precedes the consumer's start position.
        IF change.kind IN ('replaced', 'removed') THEN
            INSERT INTO postings (statement_id, version, reversal, business_date, account, currency, amount)
            SELECT statement_id, change.version, true, business_date, account, currency, -amount
            FROM postings
            WHERE statement_id = change.id AND version = change.version - 1 AND NOT reversal;
        END IF;

        IF change.kind IN ('recorded', 'replaced') THEN
            INSERT INTO postings (statement_id, version, reversal, business_date, account, currency, amount)
            VALUES (
                change.id, change.version, false, change.business_date, change.account, change.currency,
                change.credits - change.debits
            );
        END IF;
    END LOOP;

    RETURN count;
END $$;

-- Format 2 stores balances in daybook.links without maintaining daybook.account_dates. Format 3 may still have such
-- days, for which linked_days.in_account_dates is NULL.

SET LOCAL jit = off;
SET LOCAL work_mem = '128MB';

-- A check that began before the upgrade may still be in progress.
SELECT daybook.lock_continuity(false), daybook.lock_continuity(true);

-- A previous_date equal to last_date excludes no day, so it is always a valid bound.
INSERT INTO daybook.account_dates AS known (account, currency, first_date, previous_date, last_date)
SELECT account, currency, min(business_date), max(business_date), max(business_date)
FROM daybook.links
WHERE business_date = ANY (ARRAY(SELECT business_date FROM daybook.linked_days WHERE in_account_dates IS NULL))
  AND EXISTS (SELECT FROM daybook.linked_days WHERE in_account_dates IS NULL) -- otherwise daybook.links is not read
GROUP BY account, currency
ORDER BY account, currency
ON CONFLICT (account, currency) DO UPDATE
SET first_date = least(known.first_date, excluded.first_date),
    previous_date = greatest(known.last_date, excluded.last_date),
    last_date = greatest(known.last_date, excluded.last_date);

-- Format 2's index by date could hide statements from the check: see migration 36. So a day whose balance count differs
-- from its recorded count is checked again.
DO $$
DECLARE
    _day  date;
    _half boolean;
BEGIN
    FOR _day, _half IN
        SELECT business_date, half
        FROM daybook.linked_days AS checked
        WHERE in_account_dates IS NULL
          AND recorded <> (SELECT count(*) FROM daybook.links WHERE business_date = checked.business_date)
        ORDER BY business_date, half
    LOOP
        DELETE FROM daybook.linked_days WHERE (business_date, half) = (_day, _half);
        PERFORM daybook.check_continuity(_day, _half, _whole => false);
    END LOOP;
END $$;

-- This is not in a migration, because migrations run before the conversion that reads the column.
ALTER TABLE daybook.linked_days DROP in_account_dates;

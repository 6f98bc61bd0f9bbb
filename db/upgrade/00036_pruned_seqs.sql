-- Backfills day_totals.pruned_seqs for the days that were pruned in format 1, which stores only the row count.
--
-- The pruned rows are those that a receipt references but that are absent from the pool. If there are too few of those,
-- the other seqs were reused, and now identify different pool rows.

SET LOCAL jit = off;

DO $$
DECLARE
    _totals            daybook.day_totals;
    _receipt_seqs             int8multirange; -- the recorded and duplicate seqs of the day's receipts
    _present_seqs           int8multirange; -- those of _receipt_seqs that are in the pool
    _without_statement int8multirange; -- those of _present_seqs whose ID has no statement: probably new rows
BEGIN
    FOR _totals IN
        SELECT * FROM daybook.day_totals WHERE daybook.count_seqs(pruned_seqs) <> pruned
    LOOP
        SELECT range_agg(recorded_seqs + duplicate_seqs)
        INTO _receipt_seqs
        FROM daybook.receipts
        WHERE business_date = _totals.business_date;

        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}'),
               coalesce(
                   range_agg(int8range(seq, seq + 1))
                       FILTER (WHERE (SELECT true FROM daybook.statements AS s WHERE s.id = pool_row.id) IS NULL),
                   '{}'
               )
        INTO _present_seqs, _without_statement
        FROM daybook.list_pool_rows(_totals.business_date, _receipt_seqs) AS pool_row;

        -- Use the set whose size equals the pruned count. If neither matches, use only the absent rows.
        UPDATE daybook.day_totals
        SET pruned_seqs = pruned_seqs + CASE _totals.pruned
            WHEN daybook.count_seqs(_receipt_seqs)
                THEN _receipt_seqs
            WHEN daybook.count_seqs(_receipt_seqs - _present_seqs + _without_statement)
                THEN _receipt_seqs - _present_seqs + _without_statement
            ELSE _receipt_seqs - _present_seqs
        END
        WHERE business_date = _totals.business_date AND _receipt_seqs IS NOT NULL;
    END LOOP;
END $$;

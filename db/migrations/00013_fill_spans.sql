-- The spans of the days that have run already.

INSERT INTO daybook.day_totals (business_date, span)
SELECT business_date, range_merge(range_agg(range_merge(seqs)))
FROM (SELECT business_date, recorded_seqs + duplicate_seqs + exception_seqs FROM daybook.receipts
      UNION ALL
      SELECT business_date, seqs FROM daybook.batches) AS planned (business_date, seqs)
GROUP BY business_date
ON CONFLICT (business_date) DO UPDATE SET span = excluded.span;

-- Converts the reconciliations of earlier releases, which had no daybook.reconciled_days and superseded nothing.

INSERT INTO daybook.reconciled_days (restatement, business_date, listed_at)
SELECT number, listed_day,
       coalesce(
           (SELECT min(listed_at)
            FROM daybook.restatement_batches
            WHERE (restatement, business_date) = (number, listed_day)),
           previewed_at
       )
FROM daybook.restatements,
     LATERAL (SELECT first_date + generate_series(0, split_through - first_date)) AS days (listed_day)
WHERE is_reconciliation AND NOT daybook.is_expired(listed_day)
ON CONFLICT DO NOTHING;

-- Those releases also reported an unchanged row as changed, if the Processor or a flag had changed. The cause of such a
-- finding is as unknown as behind a bare ID.
UPDATE daybook.previewed_changes AS finding
SET has_partial_input = kind = 'changed' AND (processed_row).input_digest IS NOT DISTINCT FROM (was).input_digest,
    has_exception = EXISTS (
        SELECT FROM daybook.exceptions WHERE id = (processed_row).id AND business_date + 0 = b.business_date
    )
FROM daybook.restatement_batches AS b
WHERE (b.restatement, b.batch) = (finding.restatement, finding.batch)
  AND b.listed_at IS NOT NULL
  AND kind IN ('changed', 'rejected');

SELECT daybook.supersede_findings(number)
FROM daybook.restatements
WHERE reconciled_at IS NOT NULL AND discarded_at IS NULL
ORDER BY number;

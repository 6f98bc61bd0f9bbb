INSERT INTO daybook.size_exemptions (business_date)
SELECT DISTINCT business_date
FROM daybook.passes
WHERE state = 'settled';

-- A statement that has been deleted or altered by hand already differs from the copy that was kept of it then.
INSERT INTO daybook.damage (business_date, id, pool_seq, row_digest)
SELECT kept.business_date, id, kept.pool_seq, kept.row_digest
FROM (
    SELECT DISTINCT ON (id) id, statement
    FROM daybook.versions
    ORDER BY id, version DESC
) AS latest
LEFT JOIN daybook.statements AS s USING (id),
LATERAL (
    SELECT business_date, account, currency, region, opening, credits, debits, closing, details, pool_seq, row_digest
    FROM jsonb_populate_record(NULL::daybook.statements, latest.statement)
) AS kept
WHERE kept.row_digest IS NOT NULL
  AND (s.business_date, s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details)
      IS DISTINCT FROM
      (kept.business_date, kept.account, kept.currency, kept.region,
       kept.opening, kept.credits, kept.debits, kept.closing, kept.details);

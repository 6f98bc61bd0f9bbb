-- The idempotency key of a batch: a second attempt conflicts with the first.
CREATE UNIQUE INDEX CONCURRENTLY receipts_by_batch ON daybook.receipts (business_date, pass_number, batch)
NULLS NOT DISTINCT;

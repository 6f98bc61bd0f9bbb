-- A receipt's kind was encoded in its region, and the pass number 0 marked what a reconciliation had written. From
-- migration 56 on, only a batch has a region and a reconciliation has no pass number, so receipts need a surrogate key.
ALTER TABLE daybook.receipts ADD key uuid, ADD kind text NOT NULL DEFAULT 'batch';
ALTER TABLE daybook.receipts
    ALTER key SET DEFAULT gen_random_uuid(),
    ADD CONSTRAINT receipts_key_check CHECK (key IS NOT NULL) NOT VALID; -- lets SET NOT NULL skip its scan

ALTER TABLE daybook.origins ADD is_from_source boolean NOT NULL DEFAULT false;
ALTER TABLE daybook.pruned_listings ALTER pass_number DROP NOT NULL;

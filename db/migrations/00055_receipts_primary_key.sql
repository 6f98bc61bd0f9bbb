ALTER TABLE daybook.receipts DROP CONSTRAINT receipts_pkey, ALTER key SET NOT NULL;
ALTER TABLE daybook.receipts ADD CONSTRAINT receipts_pkey PRIMARY KEY USING INDEX receipts_key_idx;
ALTER TABLE daybook.receipts
    DROP CONSTRAINT receipts_key_check,
    ALTER pass_number DROP NOT NULL,
    ALTER region DROP NOT NULL,
    ADD CONSTRAINT receipts_kind_check CHECK (
        kind IN ('batch', 'set aside', 'reconciliation')
        AND (region IS NOT NULL) = (kind = 'batch')
        AND (pass_number IS NULL) = (kind = 'reconciliation')
    ) NOT VALID;

UPDATE daybook.receipts SET kind = 'set aside', region = NULL WHERE region = 'set aside';
UPDATE daybook.receipts SET kind = 'reconciliation', region = NULL, pass_number = NULL WHERE pass_number = 0;

ALTER TABLE daybook.receipts VALIDATE CONSTRAINT receipts_kind_check;

UPDATE daybook.events SET pass_number = NULL WHERE (kind, pass_number) = ('receipt', 0);
UPDATE daybook.pruned_listings SET pass_number = NULL WHERE pass_number = 0;
UPDATE daybook.origins SET is_from_source = true, pass_number = nullif(pass_number, 0) WHERE pass_number IS NOT NULL;

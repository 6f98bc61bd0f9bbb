UPDATE daybook.receipts SET key = DEFAULT;

ALTER TABLE daybook.receipts VALIDATE CONSTRAINT receipts_key_check;

CREATE UNIQUE INDEX CONCURRENTLY receipts_key_idx ON daybook.receipts (key);

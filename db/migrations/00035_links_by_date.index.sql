-- The date comes first, so that a day's balances go to the end of the index and leave its other pages alone.
CREATE INDEX CONCURRENTLY links_by_date ON daybook.links (business_date, account, currency, opening);

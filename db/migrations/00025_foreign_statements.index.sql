CREATE INDEX CONCURRENTLY foreign_statements ON daybook.statements (business_date) WHERE pool_seq IS NULL;

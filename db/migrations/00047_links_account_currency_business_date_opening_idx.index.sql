-- Format 2 has this index, which links_by_date replaces.
DROP INDEX CONCURRENTLY IF EXISTS daybook.links_account_currency_business_date_opening_idx;

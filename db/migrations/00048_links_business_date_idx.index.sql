-- Format 2 has this index, which links_by_date replaces.
DROP INDEX CONCURRENTLY IF EXISTS daybook.links_business_date_idx;

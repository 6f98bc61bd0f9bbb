-- Format 1 has this b-tree, which statements_by_day replaces.
DROP INDEX CONCURRENTLY IF EXISTS daybook.statements_business_date_idx;

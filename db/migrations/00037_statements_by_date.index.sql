DROP INDEX CONCURRENTLY IF EXISTS daybook.statements_by_date;

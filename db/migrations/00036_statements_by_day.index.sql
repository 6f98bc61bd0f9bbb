-- This takes the place of statements_by_date, whose operator class date_minmax_multi_ops can lose rows. If a row is
-- written into a range of pages while a vacuum summarises it, PostgreSQL (15.18 and 18.6 at least) may leave the row's
-- date out of the summary, and a search by date then misses the row. The default operator class has no such fault.
CREATE INDEX CONCURRENTLY statements_by_day ON daybook.statements USING brin (business_date);

-- A day's statements lie together, so this finds them as well as a b-tree would, and costs an insert next to nothing.
CREATE INDEX CONCURRENTLY statements_by_date ON daybook.statements USING brin (business_date date_minmax_multi_ops);

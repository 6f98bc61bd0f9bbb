CREATE INDEX CONCURRENTLY exceptions_by_id ON daybook.exceptions (id);

-- Workers of formats 2 and 3 check the schema's version only when they start, but they check this table in each plan,
-- write and health probe. The row stops them, so that the next migration can get its lock in the middle of a run.
INSERT INTO daybook.capabilities (name) VALUES ('a newer schema');

-- PostgreSQL refuses to update or delete from a published table that has no replica identity, and tools for change data
-- capture publish every table. These three have no primary key to serve as one.

ALTER TABLE daybook.flag_tallies REPLICA IDENTITY FULL;
ALTER TABLE daybook.links REPLICA IDENTITY FULL;
ALTER TABLE daybook.proposals REPLICA IDENTITY FULL;

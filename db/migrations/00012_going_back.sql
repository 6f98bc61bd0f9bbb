-- What tells the present from a past that a failover or a restore has undone, in which counters had the same values.

-- A pass's identity. Its generation may be issued a second time; this cannot.
ALTER TABLE daybook.passes ADD token uuid NOT NULL DEFAULT gen_random_uuid();

-- What the batch added to its day's revision, beside its counts: see daybook.revision_step.
ALTER TABLE daybook.receipts ADD revision_step integer NOT NULL DEFAULT 0;

ALTER TABLE daybook.day_totals
    ADD pruned_seqs int8multirange NOT NULL DEFAULT '{}',
    ADD span int8range NOT NULL DEFAULT 'empty'; -- from the lowest seq that a plan of the day has had to the highest

-- Whether setup has granted to the roles. Unlike the grants, this survives a dump without privileges.
ALTER TABLE daybook.schema_version ADD roles boolean NOT NULL DEFAULT false;

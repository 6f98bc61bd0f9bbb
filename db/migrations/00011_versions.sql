-- How far setup has got, and what a worker must have. Both let releases run side by side.

CREATE TABLE daybook.schema_version (
    only_row  boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    migration integer NOT NULL, -- the last one applied
    version   integer NOT NULL  -- of the release whose functions and views are in place
);

INSERT INTO daybook.schema_version (migration, version) VALUES (11, 10);

-- The capabilities that are turned on. A worker that lacks one can neither plan, write nor settle.
CREATE TABLE daybook.capabilities (
    name text PRIMARY KEY
);

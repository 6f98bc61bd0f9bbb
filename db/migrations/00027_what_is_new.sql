-- What lets a pass, and a reading of its day, leave alone what earlier passes have done.

-- A full pass also retries exceptions and looks for missing statements.
ALTER TABLE daybook.passes ADD is_full boolean NOT NULL DEFAULT true; -- as format 1's all are

ALTER TABLE daybook.day_totals
    ADD handled_seqs int8multirange NOT NULL DEFAULT '{}', -- the rows that the receipts name,
    ADD handled_through integer NOT NULL DEFAULT 0,        -- up to this generation
    ADD arrived bigint NOT NULL DEFAULT 0,                 -- what daybook.arrived has once been
    ADD had_deletions boolean NOT NULL DEFAULT false;      -- then neither that nor the receipts say what has arrived

-- The days whose statements someone has deleted or changed by hand since a pass last looked.
-- Each time has a row of its own, so that a transaction which is left open holds nothing that a run needs.
CREATE TABLE daybook.deletions (
    business_date date NOT NULL,
    key           uuid NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (business_date, key)
);

ALTER TABLE daybook.settings ADD ahead text NOT NULL DEFAULT '';

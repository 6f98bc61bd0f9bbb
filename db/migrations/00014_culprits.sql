-- What a batch must remember, across its workers' deaths, to find the statements that a Processor fails on.

ALTER TABLE daybook.batches
    ADD strikes int8range[] NOT NULL DEFAULT '{}', -- the rows of each call that has not come back
    ADD excused integer NOT NULL DEFAULT 0;        -- how many of those do not count as attempts

ALTER TABLE daybook.settings ADD call_timeout interval NOT NULL DEFAULT '1 minute' CHECK (call_timeout > '0');

-- A Processor that is in use keeps the time that it has had.
UPDATE daybook.settings SET call_timeout = batch_timeout WHERE processor;

-- The trigger function that makes the pool and the log tables, such as daybook.flag_changes, append-only.

-- Rejects every UPDATE, DELETE and TRUNCATE. Daybook's functions that delete or redact pool rows, such as
-- daybook.prune_day, bypass it by setting daybook.pruning to the table's name for their transaction.
--
-- Renaming this function changes the pool's trigger, so that upgrade would wait for every open feeder transaction.
CREATE OR REPLACE FUNCTION daybook.refuse_change()
RETURNS trigger
LANGUAGE plpgsql
AS $$
BEGIN
    IF TG_OP <> 'TRUNCATE' AND current_setting('daybook.pruning', true) = TG_TABLE_NAME THEN
        RETURN NULL;
    END IF;

    RAISE 'daybook.% is append-only, so % is not allowed; insert a new row instead', TG_TABLE_NAME, TG_OP
        USING ERRCODE = 'restrict_violation';
END $$;

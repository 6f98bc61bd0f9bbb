-- The check that prevents a program with a different schema version from writing.
--
-- A program checks the version when it starts, but setup may upgrade the schema while it is running. So the program
-- declares its version in the setting daybook.schema_version in each transaction, and every function through which it
-- writes begins with this check. The functions that users call in their own SQL do not.

-- Raises YB004 unless the transaction has declared the version that setup has installed, or has begun to install.
--
-- Reading daybook.migrations locks that table until the transaction ends. That is how setup waits for the transactions
-- that passed this check before the upgrade began.
CREATE OR REPLACE FUNCTION daybook.assert_schema_version()
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _declared text := nullif(current_setting('daybook.schema_version', true), '');
    _required text := (SELECT max(version_id) FROM daybook.migrations);
BEGIN
    IF _declared IS DISTINCT FROM _required THEN
        RAISE 'the database has schema version %, and this program declares %; '
            'deploy the release that last ran "starter setup"', _required, coalesce(_declared, 'none')
            USING ERRCODE = 'YB004';
    END IF;
END $$;

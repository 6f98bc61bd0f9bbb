-- The setting "processor". The Processor belongs to a team's own build of the worker. While the setting is on, a worker
-- without one may write neither a batch nor a preview, and exits.

-- Enables the setting "processor". A worker that has a Processor calls this at startup.
CREATE OR REPLACE FUNCTION daybook.enable_processor()
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.settings
    SET processor = true
    WHERE NOT processor
$$;

REVOKE EXECUTE ON FUNCTION daybook.enable_processor FROM PUBLIC;

-- Raises YB002 if the setting "processor" is on and _processed is false.
CREATE OR REPLACE FUNCTION daybook.assert_rows_processed(_processed boolean)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF NOT _processed AND (SELECT processor FROM daybook.settings) THEN
        RAISE 'this deployment has its own Processor and this worker has none; deploy the team''s worker'
            USING ERRCODE = 'YB002';
    END IF;
END $$;

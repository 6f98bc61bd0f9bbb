-- A program runs on exactly one schema version, so there are no capabilities to negotiate.
DROP TABLE daybook.capabilities;

-- The version says which conversions in db/upgrade have run.
ALTER TABLE daybook.schema_version DROP recalled;

-- The actor and the reason of an UPDATE. The trigger note_settings moves them to the audit trail, so both are NULL in
-- the stored row.
ALTER TABLE daybook.settings ADD changed_by text, ADD changed_why text;

-- An actor and a login were stored in one column, as "name (login x)". The next migration splits them.
ALTER TABLE daybook.acceptances ADD accepted_login text;
ALTER TABLE daybook.erasures ADD erased_login text;
ALTER TABLE daybook.exceptions ADD closed_login text;
ALTER TABLE daybook.origins ADD added_login text;
ALTER TABLE daybook.repairs ADD repaired_login text;
ALTER TABLE daybook.restatement_batches ADD applied_login text;
ALTER TABLE daybook.restatements ADD applied_login text;
ALTER TABLE daybook.restatements ADD previewed_login text;

-- The reconciliation that added the rows, if one did.
ALTER TABLE daybook.origins ADD restatement integer;

-- Seals cover the text in made_by, so it cannot be split. A void stores its parts here as well, for the audit trail.
ALTER TABLE daybook.versions ADD voided_by text, ADD voided_login text;

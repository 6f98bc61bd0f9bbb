ALTER TABLE daybook.exceptions VALIDATE CONSTRAINT exceptions_kind_check;

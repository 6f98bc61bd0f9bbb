-- An exception that only repeats an open one is closed at once. The open one notes the latest row that did so.

ALTER TABLE daybook.exceptions
    ADD last_repeat bigint,
    DROP CONSTRAINT exceptions_resolution_check,
    ADD CONSTRAINT exceptions_resolution_check
        CHECK (resolution IN ('kept', 'replaced', 'dismissed', 'retried', 'corrected', 'repeated')) NOT VALID;

DROP INDEX daybook.exceptions_id_idx; -- it had only the replaced ones

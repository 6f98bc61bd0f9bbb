-- Splits each stored "name (login x)". daybook.format_actor joins the parts to exactly the same text again.

-- An applied reconciliation appended its number and the actor who previewed it.
UPDATE daybook.origins AS o
SET restatement = r.number,
    added_by = left(o.added_by, -length(suffix))
FROM daybook.restatements AS r,
     format(', applying restatement %s as previewed by %s', r.number, r.previewed_by) AS suffix
WHERE o.is_from_source AND o.pass_number IS NULL
  AND r.applied_by IS NOT NULL AND o.business_date BETWEEN r.first_date AND r.last_date
  AND right(o.added_by, length(suffix)) = suffix;

UPDATE daybook.exceptions AS e
SET closed_by = left(e.closed_by, -length(suffix))
FROM daybook.restatements AS r,
     format(', applying restatement %s as previewed by %s', r.number, r.previewed_by) AS suffix
WHERE e.restatement = r.number AND right(e.closed_by, length(suffix)) = suffix;

-- The login is the last one in the text, so a name cannot impersonate another login. A decision of format 1, and one
-- that Daybook made, has a name only.
DO $$
DECLARE
    _pattern CONSTANT text := '^(.*) \(login (.*)\)$';
    _table   text;
    _prefix  text;
BEGIN
    FOR _table, _prefix IN
        VALUES ('acceptances', 'accepted'), ('erasures', 'erased'), ('exceptions', 'closed'), ('origins', 'added'),
               ('repairs', 'repaired'), ('restatement_batches', 'applied'), ('restatements', 'applied'),
               ('restatements', 'previewed')
    LOOP
        EXECUTE format(
            'UPDATE daybook.%1$I
             SET (%2$I, %3$I) = (SELECT parts[1], parts[2] FROM regexp_match(%2$I, $1) AS parts)
             WHERE %2$I ~ $1',
            _table, _prefix || '_by', _prefix || '_login'
        ) USING _pattern;
    END LOOP;

    UPDATE daybook.versions
    SET (voided_by, voided_login) = (
        SELECT coalesce(parts[1], made_by), parts[2] FROM regexp_match(made_by, _pattern) AS parts
    )
    WHERE voided = 'by hand';
END $$;

package testdeploy

// MirrorSQL installs a test consumer, which rebuilds the statements using only the change feed.
//
//   - mirror_changes(consumer, page) applies the consumer's next page of changes to the table mirror, and returns the
//     number of changes that it read. It fails on a change that does not follow from the mirrored version.
//   - mirror_differs(consumer) describes each statement whose mirrored copy is different, missing or extra.
const MirrorSQL = `
CREATE TABLE mirror (
    consumer  text,
    id        text,
    version   integer NOT NULL,
    statement jsonb, -- NULL after the statement is removed
    PRIMARY KEY (consumer, id)
);

CREATE FUNCTION mirror_changes(_consumer text, _page integer)
RETURNS integer
LANGUAGE plpgsql
AS $$
DECLARE
    _change    record;
    _before    mirror;
    _statement jsonb;
    _count     integer := 0;
BEGIN
    FOR _change IN SELECT * FROM daybook.next_changes(_consumer, _page) LOOP
        _count := _count + 1;
        CONTINUE WHEN _change.kind = 'settled';

        SELECT * INTO _before
        FROM mirror
        WHERE (consumer, id) = (_consumer, _change.id);
        ASSERT _change.version = coalesce(_before.version, 0) + 1,
            format('the change %s is not the next version after %s', _change, _before);
        IF _change.previous <> _before.statement THEN
            _before.statement := _before.statement || CASE
                WHEN daybook.is_erased(_change.id) THEN '{"details": null}'::jsonb
                ELSE '{}'
            END;
        END IF;
        ASSERT _change.previous IS NOT DISTINCT FROM _before.statement,
            format('the change %s has a previous statement that differs from %s', _change, _before);
        ASSERT (_change.kind = 'recorded') = (_before.statement IS NULL),
            format('the change %s is of the wrong kind to follow %s', _change, _before);

        _statement := CASE
            WHEN _change.kind <> 'removed' THEN to_jsonb(_change) - '{kind, version, previous}'::text[]
        END;
        INSERT INTO mirror
        VALUES (_consumer, _change.id, _change.version, _statement)
        ON CONFLICT (consumer, id) DO UPDATE SET version = excluded.version, statement = excluded.statement;
    END LOOP;
    RETURN _count;
END $$;

CREATE FUNCTION mirror_differs(_consumer text)
RETURNS text[]
LANGUAGE sql
AS $$
    SELECT ARRAY(
        SELECT format('%s is mirrored as %s', to_jsonb(s), statement)
        FROM (SELECT * FROM daybook.statements WHERE pool_seq IS NOT NULL) AS s
        FULL JOIN (SELECT * FROM mirror WHERE consumer = _consumer AND statement IS NOT NULL) AS m USING (id)
        WHERE to_jsonb(s) - '{recorded_at, pool_seq, input_digest, row_digest}'::text[] IS DISTINCT FROM statement
    )
$$;`

-- The change feed, part 4: reading a page of a consumer's changes.

-- Returns up to _limit of a consumer's unread changes and, with _acknowledge, marks them as read.
--
-- A page also ends once the size of its details reaches daybook.get_bulk_byte_limit. That is checked between events,
-- each of which is a batch or a decision, and so is itself limited in size.
CREATE OR REPLACE FUNCTION daybook.read_page(_consumer text, _limit integer, _acknowledge boolean)
RETURNS SETOF daybook.change
LANGUAGE plpgsql
SET jit = off
SET enable_seqscan = off
SET work_mem = '64MB'
AS $$
DECLARE
    _progress        daybook.subscriptions;
    _event           daybook.events;
    _remaining_count integer := _limit;
    _fetch_count     integer;
    _change          daybook.change;
    _bytes           bigint := 0;
BEGIN
    IF (_limit > 0) IS NOT TRUE THEN
        RAISE 'max_changes must be at least 1, got %', coalesce(_limit::text, 'NULL')
            USING ERRCODE = 'YB003';
    END IF;

    IF _acknowledge THEN
        -- Another instance of the same consumer blocks here until this one commits, and then resumes from the updated
        -- position.
        SELECT * INTO _progress FROM daybook.subscriptions WHERE name = _consumer FOR UPDATE;
    ELSE
        SELECT * INTO _progress FROM daybook.subscriptions WHERE name = _consumer;
    END IF;

    IF NOT FOUND THEN
        RAISE 'there is no consumer %; subscribe first, with daybook.subscribe() or "starter consumers add"',
            to_json(_consumer)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.assert_consumer_access(_consumer, _progress.owner);

    WHILE _remaining_count > 0 AND _bytes < daybook.get_bulk_byte_limit() LOOP
        -- Finish the partially read event, if there is one, before starting the lowest unread one.
        SELECT *
        INTO _event
        FROM daybook.events
        WHERE position = coalesce(
            _progress.current_position,
            (SELECT position FROM daybook.list_unread_events(_progress.read_positions) LIMIT 1)
        );
        EXIT WHEN NOT FOUND;

        -- This may return fewer than _fetch_count changes, because daybook.list_first_versions omits some rows.
        _fetch_count := least(_remaining_count, _event.changes - _progress.current_offset);
        FOR _change IN SELECT * FROM daybook.list_event_changes(_event, _progress.current_offset, _fetch_count) LOOP
            RETURN NEXT _change;
            _remaining_count := _remaining_count - 1;
            _bytes := _bytes + daybook.get_json_size(_change.details) + daybook.get_json_size(_change.previous);
        END LOOP;

        _progress.read_at := now();
        IF _progress.current_offset + _fetch_count < _event.changes THEN
            _progress.current_position := _event.position;
            _progress.current_offset := _progress.current_offset + _fetch_count;
        ELSE
            _progress.current_position := NULL;
            _progress.current_offset := 0;
            _progress.read_positions := _progress.read_positions + int8multirange(
                int8range(_event.position, _event.position + 1)
            );
        END IF;
    END LOOP;

    IF _acknowledge THEN
        -- An empty poll does not update the row.
        UPDATE daybook.subscriptions
        SET read_positions = _progress.read_positions,
            current_position = _progress.current_position,
            current_offset = _progress.current_offset,
            read_at = _progress.read_at
        WHERE name = _consumer
          AND (read_positions, current_offset) <> (_progress.read_positions, _progress.current_offset);
    END IF;
END $$;

-- Returns a consumer's next page, and acknowledges all of it. The acknowledgment commits or rolls back with the
-- caller's transaction, so that transaction processes the changes exactly once.
CREATE OR REPLACE FUNCTION daybook.next_changes(consumer text, max_changes integer DEFAULT 10000)
RETURNS SETOF daybook.change
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET work_mem = '64MB'
AS $$
    SELECT * FROM daybook.read_page(consumer, max_changes, _acknowledge => true)
$$;

COMMENT ON FUNCTION daybook.next_changes IS
    'Acknowledges the whole page on commit, even rows that LIMIT or WHERE hides. To preview, use daybook.peek_changes.';

-- Returns the same page as daybook.next_changes, without acknowledging it. It neither writes nor locks the consumer's
-- row, so it also works in a read-only transaction and on a standby.
CREATE OR REPLACE FUNCTION daybook.peek_changes(consumer text, max_changes integer DEFAULT 10000)
RETURNS SETOF daybook.change
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET work_mem = '64MB'
AS $$
    SELECT * FROM daybook.read_page(consumer, max_changes, _acknowledge => false)
$$;

COMMENT ON FUNCTION daybook.peek_changes IS 'Shows a consumer''s next page of changes, and acknowledges nothing.';

REVOKE EXECUTE ON FUNCTION daybook.next_changes, daybook.peek_changes FROM PUBLIC;

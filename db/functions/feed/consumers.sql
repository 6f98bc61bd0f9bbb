-- The change feed, part 3: the consumers. pages.sql reads their changes, and docs/changes.md is the user guide.
--
-- A consumer is a row of daybook.subscriptions. Events commit out of order, so its progress cannot be a single offset:
--
--   read_positions     the positions of all the events that it has read completely
--   current_position   the position of the partially read event, or NULL
--   current_offset     how many changes of that event it has read
--
-- Reading locks only that row, so a slow consumer delays neither a run nor another consumer.

-- Returns the positions of the existing events to deliver to a consumer that starts at _first_day.
--
-- Those are the events of the unexpired days from _first_day on. But a statement may have moved to an earlier day, and
-- a consumer that has received an ID needs all its later versions. So their events are included, regardless of date.
CREATE OR REPLACE FUNCTION daybook.get_event_positions_from(_first_day date)
RETURNS int8multirange
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH RECURSIVE required_events AS (
        SELECT position
        FROM daybook.events
        WHERE business_date >= _first_day AND business_date > coalesce((SELECT daybook.expired_through()), '-infinity')
        UNION
        SELECT next.position
        FROM required_events
        JOIN daybook.versions AS delivered USING (position)
        JOIN daybook.versions AS next ON (next.id, next.version) = (delivered.id, delivered.version + 1)
    )
    SELECT coalesce(range_agg(int8range(position, position + 1)), '{}')
    FROM required_events
$$;

-- Adds a consumer. It receives every future change and, with from_date, first the past changes of the days from that
-- date on. With an owner, only that role's members and operators may read it.
--
-- The call is idempotent, except that an operator can use it to change the consumer's owner.
CREATE OR REPLACE FUNCTION daybook.add_consumer(consumer text, from_date date, owner text, _actor text, _reason text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    _existing daybook.subscriptions;
BEGIN
    IF (consumer ~ '^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$') IS NOT TRUE THEN
        RAISE 'invalid consumer name %: expected 1 to 63 letters, digits, "_", "." and "-", '
            'beginning with a letter or a digit', coalesce(to_json(consumer)::text, 'NULL')
            USING ERRCODE = 'YB003';
    END IF;

    IF owner IS NOT NULL AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = owner) THEN
        RAISE 'there is no role %; create it first, or specify another owner', to_json(owner)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.assert_consumer_access(consumer, owner);

    IF NOT EXISTS (SELECT FROM daybook.subscriptions WHERE name = consumer) THEN
        -- With this lock, a concurrent expiry has either committed, or will wait for this consumer.
        PERFORM daybook.lock_closing(_shared => true)
        WHERE from_date IS NOT NULL;

        -- Mark the existing events outside the requested range as read. An event that has not committed yet is not
        -- visible here, and so will be delivered.
        INSERT INTO daybook.subscriptions (name, from_date, owner, read_positions)
        SELECT consumer,
               from_date,
               owner,
               coalesce(range_agg(int8range(position, position + 1)), '{}')
               - daybook.get_event_positions_from(from_date)
        FROM daybook.events
        ON CONFLICT DO NOTHING;

        IF FOUND THEN
            PERFORM daybook.insert_audit_event(
                'add consumer', from_date, concat_ws(' owned by ', consumer, owner), _actor, _reason
            );
            RETURN;
        END IF;
    END IF;

    -- The consumer already existed, or a concurrent session has inserted it.
    SELECT * INTO STRICT _existing FROM daybook.subscriptions WHERE name = consumer;
    PERFORM daybook.assert_consumer_access(consumer, _existing.owner);

    IF from_date IS NOT NULL AND from_date IS DISTINCT FROM _existing.from_date THEN
        RAISE 'consumer % already exists with a start date other than %; to recreate it, first run '
            '"starter consumers drop %"', to_json(consumer), from_date, consumer
            USING ERRCODE = 'YB003';
    END IF;

    IF owner IS NOT NULL AND owner IS DISTINCT FROM _existing.owner THEN
        PERFORM daybook.change_consumer_owner(consumer, owner, _actor, _reason);
    END IF;
END $$;

-- The public form of daybook.add_consumer. The audit trail records the login, but no actor name or reason.
CREATE OR REPLACE FUNCTION daybook.subscribe(consumer text, from_date date DEFAULT NULL, owner text DEFAULT NULL)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.add_consumer(consumer, from_date, owner, _actor => NULL, _reason => NULL)
$$;

-- Deletes a consumer and its read positions.
CREATE OR REPLACE FUNCTION daybook.unsubscribe(consumer text, _actor text DEFAULT NULL, _reason text DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM daybook.subscriptions WHERE name = consumer;
    IF NOT FOUND THEN
        RAISE 'there is no consumer %; run "starter consumers list" to list the consumers', to_json(consumer)
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.insert_audit_event('drop consumer', NULL, consumer, _actor, _reason);
END $$;

-- Returns the events whose positions are not in _read_positions, in ascending order.
CREATE OR REPLACE FUNCTION daybook.list_unread_events(_read_positions int8multirange)
RETURNS SETOF daybook.events
LANGUAGE sql STABLE
AS $$
    SELECT in_gap.*
    FROM unnest(daybook.complement_seqs(_read_positions)) AS gap,
    LATERAL (
        SELECT *
        FROM daybook.events
        WHERE position >= lower(gap) AND position < upper(gap)
        ORDER BY position
        OFFSET 0 -- forces one index range scan for each gap
    ) AS in_gap
$$;

-- Returns the names of the consumers that have not read all of the day's receipts. Reading a receipt needs the day's
-- pool rows, so daybook.prune_day waits for these consumers.
CREATE OR REPLACE FUNCTION daybook.list_lagging_consumers(_day date)
RETURNS text[]
LANGUAGE sql STABLE
AS $$
    SELECT ARRAY(
        SELECT name
        FROM daybook.subscriptions
        WHERE EXISTS (
            SELECT FROM daybook.events
            WHERE business_date = _day AND kind = 'receipt' AND NOT position <@ subscriptions.read_positions
        )
        ORDER BY name
    )
$$;

REVOKE EXECUTE ON FUNCTION daybook.add_consumer, daybook.subscribe, daybook.unsubscribe FROM PUBLIC;

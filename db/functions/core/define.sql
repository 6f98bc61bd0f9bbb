-- Idempotent definition of views and triggers, for setup.
--
-- Functions are replaced on every setup. But replacing a view waits for its readers, replacing a trigger waits for its
-- table's writers, and both block later queries. So setup creates a scratch copy of the desired object, compares
-- PostgreSQL's definitions of the two, and replaces the object only if they differ.

-- Creates the view _name, or replaces it if its definition differs from _query.
CREATE OR REPLACE PROCEDURE daybook.define_view(_name text, _query text)
LANGUAGE plpgsql
AS $$
BEGIN
    EXECUTE format('CREATE VIEW daybook.scratch_view AS %s', _query);

    IF pg_get_viewdef(to_regclass(_name)) IS DISTINCT FROM pg_get_viewdef(to_regclass('daybook.scratch_view')) THEN
        EXECUTE format('CREATE OR REPLACE VIEW %s AS %s', _name, _query);
    END IF;

    DROP VIEW daybook.scratch_view;

    PERFORM daybook.mark_object('pg_class', _name::regclass);
END $$;

REVOKE EXECUTE ON PROCEDURE daybook.define_view FROM PUBLIC;

-- Returns the output of pg_get_triggerdef for the specified trigger, without blocking the writers of _table.
CREATE OR REPLACE FUNCTION daybook.describe_trigger(_name text, _table text, _events text, _action text)
RETURNS text
LANGUAGE plpgsql
AS $$
DECLARE
    _description text;
BEGIN
    EXECUTE format('CREATE TABLE daybook.scratch_table (LIKE daybook.%I)', _table);
    EXECUTE format('CREATE TRIGGER %I %s ON daybook.scratch_table %s', _name, _events, _action);

    SELECT pg_get_triggerdef(oid)
    INTO STRICT _description
    FROM pg_trigger
    WHERE tgrelid = to_regclass('daybook.scratch_table') AND tgname = _name;

    DROP TABLE daybook.scratch_table;

    RETURN replace(_description, ' ON daybook.scratch_table ', format(' ON daybook.%I ', _table));
END $$;

-- Makes a trigger match "CREATE TRIGGER _name _events ON daybook._table _action", and returns its OID.
--
-- _state is 'ENABLE' or 'ENABLE ALWAYS' for a trigger that every setup resets to that state. With NULL, a new trigger
-- is enabled, and an existing one keeps the state that an operator has set, even if it is replaced.
CREATE OR REPLACE FUNCTION daybook.define_trigger(_name text, _table text, _events text, _action text, _state text)
RETURNS oid
LANGUAGE plpgsql
AS $$
DECLARE
    _relation regclass := format('daybook.%I', _table);
    -- The clause of ALTER TABLE for each value of pg_trigger.tgenabled.
    _states   jsonb := '{"O": "ENABLE", "A": "ENABLE ALWAYS", "R": "ENABLE REPLICA", "D": "DISABLE"}';
    _trigger  pg_trigger;
BEGIN
    SELECT *
    INTO _trigger
    FROM pg_trigger
    WHERE tgrelid = _relation AND tgname = _name;

    _state := coalesce(_state, _states ->> _trigger.tgenabled::text, 'ENABLE');

    IF pg_get_triggerdef(_trigger.oid) IS DISTINCT FROM daybook.describe_trigger(_name, _table, _events, _action) THEN
        -- CREATE OR REPLACE enables the trigger, regardless of its previous state.
        EXECUTE format('CREATE OR REPLACE TRIGGER %I %s ON %s %s', _name, _events, _relation, _action);

        SELECT *
        INTO STRICT _trigger
        FROM pg_trigger
        WHERE tgrelid = _relation AND tgname = _name;
    END IF;

    IF _states ->> _trigger.tgenabled::text <> _state THEN
        EXECUTE format('ALTER TABLE %s %s TRIGGER %I', _relation, _state, _name);
    END IF;

    PERFORM daybook.mark_object('pg_trigger', _trigger.oid);

    RETURN _trigger.oid;
END $$;

-- Drops the triggers that daybook.define_trigger has marked as managed, except for those whose OIDs are passed.
CREATE OR REPLACE FUNCTION daybook.drop_triggers_except(_desired oid[])
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _identity text;
BEGIN
    FOR _identity IN
        SELECT identity
        FROM daybook.list_objects()
        WHERE kind = 'trigger' AND is_managed AND object_id <> ALL (_desired)
    LOOP
        EXECUTE 'DROP TRIGGER ' || _identity;
    END LOOP;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.describe_trigger, daybook.define_trigger, daybook.drop_triggers_except FROM PUBLIC;

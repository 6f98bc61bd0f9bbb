-- Access control for consumers. Reading acknowledges changes, so an unauthorized read would make the owner miss them.

-- Returns the session's effective role: the one from SET ROLE, or else the login. current_user is unsuitable, because
-- inside a SECURITY DEFINER function it is the function's owner.
CREATE OR REPLACE FUNCTION daybook.get_caller_role()
RETURNS name
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(nullif(current_setting('role'), 'none')::name, session_user)
$$;

-- Reports whether the caller may drop consumers, which is true of an operator, the schema's owner and a superuser.
CREATE OR REPLACE FUNCTION daybook.is_consumer_admin()
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT has_function_privilege(daybook.get_caller_role(), 'daybook.unsubscribe'::regproc, 'EXECUTE')
$$;

-- Raises YB003 unless the caller is a member of the role _owner or an operator. A NULL _owner allows every caller.
CREATE OR REPLACE FUNCTION daybook.assert_consumer_access(_consumer text, _owner text)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    IF _owner IS NOT NULL
       AND pg_has_role(
           daybook.get_caller_role(), (SELECT oid FROM pg_roles WHERE rolname = _owner), 'MEMBER'
       ) IS NOT TRUE
       AND NOT daybook.is_consumer_admin()
    THEN
        RAISE 'consumer % is only for members of the role % and for operators, and % is neither; use another '
            'consumer, or request membership of that role', to_json(_consumer), to_json(_owner),
            to_json(daybook.get_caller_role())
            USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Sets the owner of _consumer to _owner. Only an operator may, since otherwise any team could claim an unowned one.
CREATE OR REPLACE FUNCTION daybook.change_consumer_owner(_consumer text, _owner text, _actor text, _reason text)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF NOT daybook.is_consumer_admin() THEN
        RAISE 'consumer % already exists, and % is not its owner; an operator can change that, with '
            '"starter consumers add % --owner ROLE"', to_json(_consumer), to_json(_owner), _consumer
            USING ERRCODE = 'YB003';
    END IF;

    UPDATE daybook.subscriptions
    SET owner = _owner
    WHERE name = _consumer;

    PERFORM daybook.insert_audit_event(
        'set consumer owner', NULL, format('%s to %s', _consumer, _owner), _actor, _reason
    );
END $$;

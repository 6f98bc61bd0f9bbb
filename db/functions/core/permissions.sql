-- Checks for lost permissions, as after restoring a dump without privileges (pg_dump --no-acl).
-- Each function's REVOKE is next to its definition, and the grants to the roles are in db/roles.sql.

-- Every program reads this table when it starts, whatever its role.
GRANT SELECT ON daybook.schema_version TO PUBLIC;

-- Grants _role SELECT on Daybook's views, and on the tables that have the same owner as Daybook's. GRANT ON ALL TABLES
-- would also include user-defined objects in the schema, and fail on one that has another owner.
CREATE OR REPLACE PROCEDURE daybook.grant_select_on_all(_role regrole)
LANGUAGE plpgsql
AS $$
BEGIN
    EXECUTE (
        SELECT format('GRANT SELECT ON %s TO %s', string_agg(format('daybook.%I', relname), ', '), _role)
        FROM pg_class
        WHERE relnamespace = 'daybook'::regnamespace
          AND relowner = (SELECT relowner FROM pg_class WHERE oid = 'daybook.pool'::regclass)
          AND (
              relkind = 'r'
              OR oid IN (SELECT object_id FROM daybook.list_objects() WHERE kind = 'view' AND is_managed)
          )
    );
END $$;

-- Returns the SECURITY DEFINER functions that PUBLIC can execute but should not be able to.
CREATE OR REPLACE FUNCTION daybook.list_exposed_functions()
RETURNS SETOF text
LANGUAGE sql STABLE
AS $$
    SELECT proname
    FROM pg_proc
    WHERE pronamespace = 'daybook'::regnamespace
      AND prosecdef
      AND has_function_privilege('public', oid, 'EXECUTE')
      -- These are read-only, and intentionally executable by PUBLIC.
      AND proname NOT IN (
          'check_day_size', 'closed_through', 'continuity_stall', 'count_breaks', 'count_damaged_statements', 'day_end',
          'days_with_breaks', 'expired_through', 'flag_on', 'get_ahead_cutoff', 'get_day', 'get_unresolved_seqs',
          'is_listing_required', 'is_sequence_behind', 'is_unlisted', 'list_dates', 'list_days_with_reused_seqs',
          'unchecked_days'
      )
    ORDER BY proname
$$;

-- Reports whether setup once granted the roles their permissions, and the roles have since lost them.
CREATE OR REPLACE FUNCTION daybook.has_missing_role_grants()
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT roles
       AND has_function_privilege(to_regrole('daybook_worker'), 'daybook.write_batch'::regproc, 'EXECUTE')
           IS NOT TRUE
    FROM daybook.schema_version
$$;

-- Raises insufficient_privilege for an auditor or a controller who is not also an operator. Workers execute a run with
-- their own permissions, so the starter calls this before it starts one.
CREATE OR REPLACE FUNCTION daybook.assert_can_start_run()
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    IF (pg_has_role(to_regrole('daybook_auditor'), 'USAGE') OR pg_has_role(to_regrole('daybook_controller'), 'USAGE'))
       AND NOT has_function_privilege('daybook.resolve_exceptions'::regproc, 'EXECUTE')
    THEN
        RAISE 'permission denied to start a run' USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

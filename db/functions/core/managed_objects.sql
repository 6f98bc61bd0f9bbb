-- Setup distinguishes Daybook's functions, views and triggers from user-defined ones, and drops the obsolete ones.
--
-- An object is managed if its comment ends with daybook.get_managed_comment(). A managed function or view is obsolete
-- if the release does not define it, or defines it with other parameters or another result, which CREATE OR REPLACE
-- cannot change. An upgrade:
--
--   1. calls daybook.assert_objects_replaceable before it changes anything;
--   2. renames the obsolete objects, so that the release's definitions can take their names;
--   3. applies the functions, views and triggers, none of which then depends on an obsolete object;
--   4. drops the obsolete objects, without CASCADE.
--
-- Steps 2 to 4 are one transaction. Step 1 runs this file on the schema of an earlier release, so the file must use no
-- other part of the schema, and a function in it needs a new name if its parameters or its result change.
--
-- _definitions is an array with the "name" of each function and view of the release. A function also has its "header":
-- the text from the parameter list to the result type.

-- This text is stored on each object, so it must never change.
CREATE OR REPLACE FUNCTION daybook.get_managed_comment()
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT 'Managed by Daybook''s setup.'
$$;

-- Returns the functions, procedures, views and triggers of the schema daybook, including user-defined ones. "kind" and
-- "identity" have the syntax that DROP and COMMENT ON accept.
CREATE OR REPLACE FUNCTION daybook.list_objects()
RETURNS TABLE (class_id regclass, object_id oid, name text, kind text, identity text, is_managed boolean)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH objects (class_id, object_id, name) AS (
        SELECT tableoid, oid, proname
        FROM pg_proc
        WHERE pronamespace = 'daybook'::regnamespace
        UNION ALL
        SELECT tableoid, oid, relname
        FROM pg_class
        WHERE relnamespace = 'daybook'::regnamespace AND relkind = 'v'
        UNION ALL
        SELECT t.tableoid, t.oid, t.tgname
        FROM pg_trigger AS t
        JOIN pg_class AS c ON c.oid = t.tgrelid
        WHERE c.relnamespace = 'daybook'::regnamespace AND NOT t.tgisinternal
    )
    SELECT class_id, object_id, objects.name, described.type, described.identity,
           description LIKE '%' || daybook.get_managed_comment() IS TRUE
    FROM objects
    CROSS JOIN pg_identify_object(class_id, object_id, 0) AS described
    LEFT JOIN pg_description ON (classoid, objoid, objsubid) = (class_id, object_id, 0)
$$;

-- Marks an object as managed, and keeps any comment that it has. A comment blocks neither readers nor writers.
CREATE OR REPLACE FUNCTION daybook.mark_object(_class_id regclass, _object_id oid)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    _comment text := obj_description(_object_id, _class_id::text);
BEGIN
    IF _comment LIKE '%' || daybook.get_managed_comment() IS NOT TRUE THEN
        EXECUTE (
            SELECT format(
                'COMMENT ON %s %s IS %L', type, identity, concat_ws(' ', _comment, daybook.get_managed_comment())
            )
            FROM pg_identify_object(_class_id, _object_id, 0)
        );
    END IF;
END $$;

-- Marks the functions that the current transaction has created or replaced.
CREATE OR REPLACE FUNCTION daybook.mark_applied_functions()
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.mark_object(tableoid, oid)
    FROM pg_proc
    WHERE pronamespace = 'daybook'::regnamespace AND xmin = pg_current_xact_id()::xid
$$;

-- Returns a function's parameters and result as PostgreSQL prints them.
CREATE OR REPLACE FUNCTION daybook.describe_function(_function oid)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT format('(%s) RETURNS %s', pg_get_function_arguments(_function), pg_get_function_result(_function))
$$;

-- Reports whether the function or procedure _function has the parameters and the result that _header declares.
CREATE OR REPLACE FUNCTION daybook.has_matching_header(_function oid, _header text)
RETURNS boolean
LANGUAGE plpgsql
SET check_function_bodies = off
AS $$
DECLARE
    _kind    text;
    _matches boolean;
BEGIN
    -- Most headers are spelled as PostgreSQL prints them. Only the others need a scratch function to be normalized.
    IF translate(replace(_header, 'timestamptz', 'timestamp with time zone'), E' \n', '')
       = translate(daybook.describe_function(_function), ' ', '')
    THEN
        RETURN true;
    END IF;

    _kind := (SELECT type FROM pg_identify_object('pg_proc'::regclass, _function, 0));
    EXECUTE format('CREATE %s daybook.scratch_function %s LANGUAGE plpgsql AS %L', _kind, _header, '');
    _matches := daybook.describe_function(_function)
        = daybook.describe_function(to_regproc('daybook.scratch_function'));
    DROP ROUTINE daybook.scratch_function;

    RETURN _matches;
EXCEPTION WHEN undefined_object THEN -- _header has a type that a pending migration creates
    RETURN false;
END $$;

-- Returns the obsolete functions and views.
CREATE OR REPLACE FUNCTION daybook.list_obsolete_objects(_definitions jsonb)
RETURNS TABLE (class_id regclass, object_id oid, name text, kind text, identity text)
LANGUAGE sql
AS $$
    SELECT class_id, object_id, existing.name, kind, identity
    FROM daybook.list_objects() AS existing
    LEFT JOIN jsonb_to_recordset(_definitions) AS defined (name text, header text)
        ON defined.name = existing.name AND (header IS NULL) = (kind = 'view')
    WHERE CASE
        WHEN NOT is_managed OR kind = 'trigger' THEN false
        WHEN defined.name IS NULL THEN true
        WHEN kind = 'view' THEN false
        ELSE NOT daybook.has_matching_header(object_id, header)
    END
$$;

-- Raises an error that lists each user-defined object that depends on an obsolete one, or has a name that the release
-- defines. PostgreSQL records no dependency for a function whose body is a string.
CREATE OR REPLACE FUNCTION daybook.assert_objects_replaceable(_definitions jsonb)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    _conflicts text;
BEGIN
    WITH existing AS MATERIALIZED (
        SELECT *
        FROM daybook.list_objects()
    ),
    obsolete AS MATERIALIZED (
        SELECT *
        FROM daybook.list_obsolete_objects(_definitions)
    ),
    -- An object may also depend on the row type of a view.
    referenced (class_id, object_id, description) AS (
        SELECT class_id, object_id, kind || ' ' || identity
        FROM obsolete
        UNION ALL
        SELECT 'pg_type'::regclass, unnest(ARRAY[row_type.oid, typarray]), kind || ' ' || identity
        FROM obsolete
        JOIN pg_type AS row_type ON kind = 'view' AND typrelid = object_id
    ),
    -- A view's dependencies are recorded for its rule.
    dependents (class_id, object_id, referenced_description) AS (
        SELECT CASE WHEN rule.oid IS NULL THEN classid ELSE 'pg_class'::regclass END,
               coalesce(rule.ev_class, objid),
               description
        FROM referenced
        JOIN pg_depend ON (refclassid, refobjid, deptype) = (class_id, object_id, 'n')
        LEFT JOIN pg_rewrite AS rule ON (rule.tableoid, rule.oid) = (classid, objid)
    ),
    conflicts (description) AS (
        SELECT format('%s %s depends on %s, which this release removes', type, identity, referenced_description)
        FROM dependents, pg_identify_object(class_id, object_id, 0)
        WHERE (class_id, object_id) NOT IN (SELECT class_id, object_id FROM existing WHERE is_managed)
        UNION
        SELECT format('%s %s has a name that this release defines', kind, identity)
        FROM existing
        JOIN jsonb_to_recordset(_definitions) AS defined (name text, header text) USING (name)
        WHERE NOT is_managed AND kind <> 'trigger' AND (header IS NULL) = (kind = 'view')
    )
    SELECT string_agg(description, '; ' ORDER BY description)
    INTO _conflicts
    FROM conflicts;

    IF _conflicts IS NOT NULL THEN
        RAISE '%. Nothing has been changed. Alter or drop each of these objects, and run "starter setup" again',
            _conflicts
            USING ERRCODE = 'dependent_objects_still_exist';
    END IF;
END $$;

-- Renames each obsolete object to obsolete_OID_NAME.
CREATE OR REPLACE FUNCTION daybook.rename_obsolete_objects(_definitions jsonb)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _object record;
BEGIN
    FOR _object IN SELECT * FROM daybook.list_obsolete_objects(_definitions) LOOP
        EXECUTE format(
            'ALTER %s %s RENAME TO %I',
            _object.kind, _object.identity, format('obsolete_%s_%s', _object.object_id, _object.name)
        );
    END LOOP;
END $$;

-- Drops the objects that daybook.rename_obsolete_objects has renamed. Where a function has been redefined under the
-- same name, the grants that users have made on it are first copied to the new one.
CREATE OR REPLACE FUNCTION daybook.drop_obsolete_objects()
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _statement text;
BEGIN
    FOR _statement IN
        WITH obsolete AS (
            SELECT *, substring(name FROM '^obsolete_\d+_(.*)') AS original_name
            FROM daybook.list_objects()
            WHERE is_managed AND name ~ '^obsolete_\d+_'
        ),
        statements (step, text) AS (
            SELECT 1, format(
                'GRANT EXECUTE ON ROUTINE daybook.%I TO %I %s',
                original_name, grantee_role.rolname, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
            )
            FROM obsolete
            JOIN pg_proc AS old ON (old.tableoid, old.oid) = (class_id, object_id)
            CROSS JOIN aclexplode(old.proacl)
            JOIN pg_roles AS grantee_role ON grantee_role.oid = grantee -- excludes PUBLIC
            WHERE to_regproc(format('daybook.%I', original_name)) IS NOT NULL
              AND grantee <> old.proowner
              AND grantee_role.rolname !~ '^daybook_(feeder|reader|worker|operator|consumer|auditor|controller)$'
            UNION ALL
            -- Objects of one kind may depend on each other, so one statement drops them all.
            SELECT CASE kind WHEN 'view' THEN 2 ELSE 3 END, format('DROP %s %s', kind, string_agg(identity, ', '))
            FROM obsolete
            GROUP BY kind
        )
        SELECT text
        FROM statements
        ORDER BY step
    LOOP
        EXECUTE _statement;
    END LOOP;
END $$;

REVOKE EXECUTE ON FUNCTION
    daybook.mark_object,
    daybook.mark_applied_functions,
    daybook.has_matching_header,
    daybook.list_obsolete_objects,
    daybook.assert_objects_replaceable,
    daybook.rename_obsolete_objects,
    daybook.drop_obsolete_objects
FROM PUBLIC;

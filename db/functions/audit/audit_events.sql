-- The audit trail: every user action. Users read it through the view daybook.audit_log.
--
-- Most audit events are derived from the rows that the action writes, such as a closed exception or a version. The
-- table daybook.audit_events stores the others.

-- Inserts a row into daybook.audit_events. _actor and _reason may be NULL or empty.
CREATE OR REPLACE FUNCTION daybook.insert_audit_event(_action text, _day date, _subject text, _actor text, _reason text)
RETURNS void
LANGUAGE sql
AS $$
    INSERT INTO daybook.audit_events (actor, act, business_date, subject, reason)
    VALUES (nullif(_actor, ''), _action, _day, _subject, nullif(_reason, ''))
$$;

-- Trigger function that inserts an audit event for each changed setting, whether setup, a worker or manual SQL changed
-- it.
--
-- An UPDATE passes its actor and reason in the columns changed_by and changed_reason. They are cleared here, so that a
-- later UPDATE that omits them is not attributed to the same actor.
CREATE OR REPLACE FUNCTION daybook.record_settings_change()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM daybook.insert_audit_event(
        'change setting', NULL, format('%s from %s to %s', key, before.value, after.value),
        NEW.changed_by, NEW.changed_reason
    )
    FROM jsonb_each(to_jsonb(OLD)) AS before
    JOIN jsonb_each(to_jsonb(NEW)) AS after USING (key)
    WHERE before.value <> after.value AND key NOT IN ('changed_by', 'changed_reason')
    ORDER BY key;

    NEW.changed_by := NULL;
    NEW.changed_reason := NULL;

    RETURN NEW;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.record_settings_change FROM PUBLIC;

-- Formats an actor for output, and for the column versions.made_by, which seals cover: the name that the actor gave,
-- the login that PostgreSQL authenticated and, if _restatement is not NULL, the restatement that was being applied.
-- _login is NULL if Daybook itself acted, and may be NULL in a decision of format 1.
CREATE OR REPLACE FUNCTION daybook.format_actor(_actor text, _login text, _restatement integer DEFAULT NULL)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT _actor || concat(' (login ' || _login || ')', (
        SELECT format(
            ', applying restatement %s as previewed by %s', number, daybook.format_actor(previewed_by, previewed_login)
        )
        FROM daybook.restatements
        WHERE number = _restatement
    ))
$$;

-- Returns the audit events for individual statements of the days after _after, which may be NULL, up to _through. Their
-- source rows expire with their days, so daybook.expire_day copies these events to daybook.audit_events.
CREATE OR REPLACE FUNCTION daybook.list_statement_audit_events(_after date, _through date)
RETURNS TABLE (happened_at timestamptz, login text, actor text, act text, business_date date, subject text, reason text)
LANGUAGE sql STABLE
AS $$
    WITH events (happened_at, login, actor, act, business_date, subject, reason) AS (
        SELECT closed_at,
               closed_login,
               closed_by,
               CASE resolution WHEN 'kept' THEN 'keep' WHEN 'replaced' THEN 'replace' ELSE 'dismiss' END,
               business_date,
               -- For an invalid row without an ID, the exception's reason could quote the row's data, so it is omitted.
               format('row %s: %s', seq, coalesce(nullif(id, ''), CASE WHEN lost THEN reason END, 'it has no ID')),
               closed_reason
        FROM daybook.exceptions
        WHERE resolution IN ('kept', 'replaced', 'dismissed') AND restatement IS NULL

        UNION ALL
        SELECT made_at, voided_login, voided_by, 'void', business_date, id, made_why
        FROM daybook.versions
        WHERE voided = 'by hand'

        UNION ALL
        SELECT repaired_at, repaired_login, repaired_by, 'repair', business_date, id, repaired_reason
        FROM daybook.repairs

        UNION ALL
        SELECT accepted_at, accepted_login, accepted_by, 'accept break', business_date, id, accepted_reason
        FROM daybook.acceptances

        UNION ALL
        SELECT accepted_at, accepted_login, accepted_by, 'accept difference', business_date,
               format('%s: %s', kind, coalesce(nullif(id, ''), 'it has no ID')), accepted_reason
        FROM daybook.accepted_differences
    )
    SELECT happened_at, login, actor, act, business_date, subject, reason
    FROM events
    WHERE business_date > coalesce(_after, '-infinity') AND business_date <= _through
$$;

-- Returns all audit events, unordered. docs/audit.md lists their types.
CREATE OR REPLACE FUNCTION daybook.list_audit_events()
RETURNS TABLE (happened_at timestamptz, login text, actor text, act text, business_date date, subject text, reason text)
LANGUAGE sql STABLE
AS $$
    WITH events (happened_at, login, actor, act, business_date, subject, reason) AS (
        SELECT previewed_at,
               previewed_login,
               previewed_by,
               CASE WHEN is_reconciliation THEN 'reconcile' ELSE 'preview' END,
               first_date,
               format('restatement %s, through %s', number, to_char(last_date, 'YYYY-MM-DD')),
               NULL
        FROM daybook.restatements
        WHERE housekeeping_run IS NULL

        UNION ALL
        SELECT min(applied_at),
               applied_login,
               applied_by,
               CASE WHEN gone > 0 THEN 'void' ELSE 'apply' END,
               business_date,
               format('restatement %s: %s of its changes', restatement, sum(applied)),
               applied_reason
        FROM daybook.restatement_batches
        WHERE applied_by IS NOT NULL
        GROUP BY restatement, business_date, gone > 0, applied_login, applied_by, applied_reason

        UNION ALL
        -- An apply that changed nothing, or that began in format 2, is not recorded on its batches.
        SELECT coalesce(applied_at, previewed_at),
               applied_login,
               applied_by,
               'apply',
               first_date,
               'restatement ' || number,
               applied_reason
        FROM daybook.restatements AS r
        WHERE applied_by IS NOT NULL
          AND NOT EXISTS (
              SELECT
              FROM daybook.restatement_batches AS b
              WHERE (b.restatement, b.applied_login, b.applied_by, b.applied_reason)
                  = (r.number, r.applied_login, r.applied_by, r.applied_reason)
          )

        UNION ALL
        SELECT begun_at,
               erased_login,
               erased_by,
               'erase',
               NULL,
               coalesce('the ID ' || id, format('the account %s, with %s IDs', account, ids)),
               erased_reason
        FROM daybook.erasures

        UNION ALL
        SELECT added_at, added_login, added_by, 'import', business_date, name, NULL
        FROM daybook.origins
        WHERE NOT is_from_source
    )
    SELECT happened_at, login, actor, act, business_date, subject, reason
    FROM events

    UNION ALL
    SELECT *
    FROM daybook.list_statement_audit_events(daybook.expired_through(), 'infinity')

    UNION ALL
    SELECT changed_at,
           login,
           changed_by,
           CASE WHEN percent IS NULL THEN 'unset flag' ELSE 'set flag' END,
           NULL,
           concat(
               name,
               ' to ' || trim_scale(percent) || '%',
               ' in ' || array_to_string(regions, ', '),
               ' up to ' || max_amount,
               ' with a guard of ' || trim_scale(guard) || '%'
           ),
           reason
    FROM daybook.flag_changes
    WHERE version > 1 AND tripped_date IS NULL -- excludes the built-in version 1 and automatic guard trips

    UNION ALL
    SELECT declared_at, login, declared_by, 'expect', business_date, 'a size of ' || statements, nullif(reason, '')
    FROM daybook.expectations

    UNION ALL
    SELECT made_at, login, made_by, 'close', closed_through, 'seal ' || seal, made_why
    FROM daybook.closings
    WHERE seal IS NOT NULL

    UNION ALL
    SELECT made_at, login, made_by, 'skip reconcile', closed_through,
           'the days of this closing were not compared with the source', made_why
    FROM daybook.closings
    WHERE skipped_reconciliation

    UNION ALL
    SELECT made_at,
           login,
           made_by,
           'reopen',
           coalesce(closed_through + 1, '0001-01-01'),
           'the books were closed through ' || (
               SELECT to_char(closed_through, 'YYYY-MM-DD') FROM daybook.closings WHERE number = reopening.number - 1
           ),
           made_why
    FROM daybook.closings AS reopening
    WHERE seal IS NULL

    UNION ALL
    SELECT happened_at, login, actor, act, business_date, subject, reason
    FROM daybook.audit_events
$$;

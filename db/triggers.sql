-- Every trigger. Setup creates the missing ones, replaces the ones that differ, and drops the managed ones that are not
-- listed here. It does not modify an up-to-date trigger or a user-defined one. The functions that do this are in
-- functions/core/define.sql.
--
-- Changing a trigger blocks the writers of its table until the commit, so this file comes last in its transaction.

DO $$
DECLARE
    _desired oid[];
    _table   text;
BEGIN
    -- The pool and these log tables are append-only.
    FOREACH _table IN ARRAY ARRAY['pool', 'flag_changes', 'closings', 'sealed_days', 'audit_events'] LOOP
        _desired := _desired || daybook.define_trigger(
            _name   => 'append_only',
            _table  => _table,
            _events => 'BEFORE UPDATE OR DELETE OR TRUNCATE',
            _action => 'FOR EACH STATEMENT EXECUTE FUNCTION daybook.refuse_change()',
            _state  => NULL -- setup does not re-enable it if an operator has disabled it
        );
    END LOOP;

    -- Consumers get an event for each receipt that has recorded statements.
    _desired := _desired || daybook.define_trigger(
        _name   => 'publish',
        _table  => 'receipts',
        _events => 'AFTER UPDATE OF recorded',
        _action => 'FOR EACH ROW WHEN (OLD.recorded = 0 AND NEW.recorded > 0)
                    EXECUTE FUNCTION daybook.publish_receipt_event()',
        _state  => NULL
    );

    -- These detect manual updates and deletions of statements. They are ENABLE ALWAYS because bulk deletion tools often
    -- set session_replication_role, under which ordinary triggers do not fire.
    _desired := _desired || daybook.define_trigger(
        _name   => 'keep_updated',
        _table  => 'statements',
        _events => 'AFTER UPDATE',
        _action => 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
                    FOR EACH STATEMENT EXECUTE FUNCTION daybook.record_manual_changes()',
        _state  => 'ENABLE ALWAYS'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'keep_deleted',
        _table  => 'statements',
        _events => 'AFTER DELETE',
        _action => 'REFERENCING OLD TABLE AS old_rows
                    FOR EACH STATEMENT EXECUTE FUNCTION daybook.record_manual_changes()',
        _state  => 'ENABLE ALWAYS'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'note_truncated',
        _table  => 'statements',
        _events => 'AFTER TRUNCATE',
        _action => 'FOR EACH STATEMENT EXECUTE FUNCTION daybook.record_truncation()',
        _state  => 'ENABLE ALWAYS'
    );

    -- These reject changes to a closed day, whether manual or from other programs. They are not ENABLE ALWAYS, because
    -- logical replication must be able to copy a closed day.
    _desired := _desired || daybook.define_trigger(
        _name   => 'refuse_closed_insert',
        _table  => 'statements',
        _events => 'AFTER INSERT',
        -- A batch's rows have a pool_seq, so the function is not called for them.
        _action => 'FOR EACH ROW WHEN (NEW.pool_seq IS NULL) EXECUTE FUNCTION daybook.assert_affected_days_open()',
        _state  => 'ENABLE'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'refuse_closed_update',
        _table  => 'statements',
        _events => 'AFTER UPDATE',
        _action => 'REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows
                    FOR EACH STATEMENT EXECUTE FUNCTION daybook.assert_affected_days_open()',
        _state  => 'ENABLE'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'refuse_closed_delete',
        _table  => 'statements',
        _events => 'AFTER DELETE',
        _action => 'REFERENCING OLD TABLE AS old_rows
                    FOR EACH STATEMENT EXECUTE FUNCTION daybook.assert_affected_days_open()',
        _state  => 'ENABLE'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'refuse_closed_truncate',
        _table  => 'statements',
        _events => 'BEFORE TRUNCATE',
        _action => 'FOR EACH STATEMENT EXECUTE FUNCTION daybook.assert_affected_days_open()',
        _state  => 'ENABLE'
    );

    -- The audit trail records every settings change. Triggers fire in name order, so this one reads the source_from
    -- that the trigger fill_source_from has set.
    _desired := _desired || daybook.define_trigger(
        _name   => 'record_settings_change',
        _table  => 'settings',
        _events => 'BEFORE UPDATE',
        _action => 'FOR EACH ROW EXECUTE FUNCTION daybook.record_settings_change()',
        _state  => 'ENABLE'
    );

    -- The side effects of a settings change: see functions/core/settings.sql.
    _desired := _desired || daybook.define_trigger(
        _name   => 'freeze_past_cutoffs',
        _table  => 'settings',
        _events => 'BEFORE UPDATE OF zone, day_ends',
        _action => 'FOR EACH ROW EXECUTE FUNCTION daybook.freeze_past_cutoffs()',
        _state  => 'ENABLE'
    );
    _desired := _desired || daybook.define_trigger(
        _name   => 'fill_source_from',
        _table  => 'settings',
        _events => 'BEFORE UPDATE OF source, source_from',
        _action => 'FOR EACH ROW EXECUTE FUNCTION daybook.set_source_from()',
        _state  => 'ENABLE'
    );

    PERFORM daybook.drop_triggers_except(_desired);
END $$;

-- Least-privilege roles. All are NOLOGIN: grant them to your login roles.
-- None of them can change daybook.statements, except through a function that enforces the guarantees.
--
-- "starter setup --roles" runs this file, and so does every later setup. It preserves an operator's grants, so deleting
-- a GRANT here does not revoke the permission in an existing database: add a REVOKE as well.

DO $$
DECLARE
    _role text;
BEGIN
    FOREACH _role IN ARRAY ARRAY['daybook_feeder', 'daybook_reader', 'daybook_worker', 'daybook_operator'] LOOP
        IF to_regrole(_role) IS NULL THEN
            EXECUTE format('CREATE ROLE %I', _role);
        END IF;
    END LOOP;
END $$;

-- A consumer reads changes. Format 1 has no such role, and the login that upgrades from it may not be allowed to create
-- one. The upgrade then continues without the role.
DO $$
BEGIN
    IF to_regrole('daybook_consumer') IS NULL THEN
        CREATE ROLE daybook_consumer;
    END IF;

    GRANT USAGE ON SCHEMA daybook TO daybook_consumer;
    GRANT SELECT ON daybook.migrations, daybook.consumers TO daybook_consumer;
    GRANT EXECUTE ON FUNCTION daybook.add_consumer, daybook.subscribe, daybook.next_changes, daybook.peek_changes
    TO daybook_consumer;
EXCEPTION WHEN insufficient_privilege THEN
    NULL;
END $$;

-- An auditor reads and verifies everything. A controller also closes and reopens days. It changes their contents
-- only as housekeeping would, by the automatic apply of a closing's reconciliation. Format 2 has neither role, so an
-- upgrade that cannot create them continues without them.
DO $$
DECLARE
    _role text;
BEGIN
    FOREACH _role IN ARRAY ARRAY['daybook_auditor', 'daybook_controller'] LOOP
        IF to_regrole(_role) IS NULL THEN
            EXECUTE format('CREATE ROLE %I', _role);
        END IF;
    END LOOP;

    GRANT USAGE ON SCHEMA daybook TO daybook_auditor, daybook_controller;
    CALL daybook.grant_select_on_all('daybook_auditor');
    CALL daybook.grant_select_on_all('daybook_controller');
    GRANT EXECUTE ON FUNCTION daybook.verify_day, daybook.list_expiry_blockers TO daybook_auditor, daybook_controller;
    GRANT EXECUTE ON FUNCTION
        daybook.list_days_to_close, daybook.summarize_date_index, daybook.close_days, daybook.reopen_days,
        daybook.record_damage, daybook.check_continuity,
        daybook.open_reconciliation, daybook.split_automatic_batches, daybook.apply_automatic_batch
    TO daybook_controller;
EXCEPTION WHEN insufficient_privilege THEN
    NULL;
END $$;

GRANT USAGE ON SCHEMA daybook TO daybook_feeder, daybook_reader, daybook_worker, daybook_operator;
GRANT SELECT ON daybook.migrations TO daybook_feeder, daybook_worker, daybook_operator;

-- A feeder inserts rows into the pool, and so do a worker's listing and an operator's import. The grant lists the
-- columns, because COPY would otherwise let them set a row's seq.
GRANT INSERT (id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid)
ON daybook.pool
TO daybook_feeder, daybook_worker, daybook_operator;

GRANT EXECUTE ON FUNCTION daybook.expect, daybook.record_file_origin TO daybook_feeder, daybook_operator;

-- A reader reads the statements and the state of each day.
GRANT SELECT ON daybook.statements, daybook.days TO daybook_reader;

-- A worker runs days, previews, reconciliations and the continuity check.
GRANT SELECT ON
    daybook.pool, daybook.settings, daybook.passes, daybook.batches, daybook.receipts, daybook.listings,
    daybook.flags, daybook.flag_changes, daybook.restatements, daybook.restatement_batches, daybook.source_rows,
    daybook.attempt_states
TO daybook_worker;

GRANT SELECT (id) ON daybook.damage TO daybook_worker;

GRANT INSERT (
    restatement, id, business_date, account, currency, region, opening, credits, debits, closing, details, invalid
)
ON daybook.source_rows
TO daybook_worker;

GRANT SELECT (seq, resolution) ON daybook.exceptions TO daybook_worker;

GRANT EXECUTE ON FUNCTION
    daybook.plan_pass, daybook.write_batch, daybook.record_batch_error, daybook.settle_pass, daybook.fail_pass,
    daybook.enforce_flag_guards, daybook.enable_processor, daybook.record_processor_call, daybook.get_failing_seqs,
    daybook.enable_source, daybook.begin_listing, daybook.finish_listing, daybook.record_listing_error,
    daybook.split_restatement, daybook.write_preview,
    daybook.finish_source_copy, daybook.record_source_copy_error, daybook.finish_reconciliation,
    daybook.reject_possibly_missing_rows, daybook.abort_reconciliation,
    daybook.check_continuity, daybook.note_continuity_error, daybook.take_breaks, daybook.read_gauges
TO daybook_worker;

-- A worker also runs housekeeping. Verifying a seal requires SELECT on the statements.
GRANT SELECT ON
    daybook.statements, daybook.versions, daybook.erased_ids, daybook.closings, daybook.sealed_days,
    daybook.subscriptions, daybook.events
TO daybook_worker;

GRANT EXECUTE ON FUNCTION
    daybook.list_days_to_verify, daybook.verify_day, daybook.record_damage, daybook.record_verification,
    daybook.list_days_to_prune, daybook.prune_day_if_due,
    daybook.list_expiry_blockers, daybook.expire_day, daybook.delete_expired_batch, daybook.resummarize_brin_ranges,
    daybook.list_ranges_to_reconcile, daybook.open_scheduled_reconciliation, daybook.finish_scheduled_reconciliations,
    daybook.list_ranges_before_breaks, daybook.split_automatic_batches, daybook.apply_automatic_batch,
    daybook.record_housekeeping
TO daybook_worker;

-- An operator reads everything, and runs the starter's commands other than setup, close and reopen.
CALL daybook.grant_select_on_all('daybook_operator');

GRANT EXECUTE ON FUNCTION
    daybook.resolve_exceptions, daybook.quarantine_rows, daybook.change_flag, daybook.verify_day, daybook.prune_day,
    daybook.open_restatement, daybook.open_reconciliation, daybook.apply_restatement, daybook.discard_restatement,
    daybook.accept_differences, daybook.void_statements, daybook.check_continuity,
    daybook.accept_breaks, daybook.record_damage, daybook.repair_day, daybook.accept_missing_statements,
    daybook.add_consumer, daybook.subscribe, daybook.unsubscribe, daybook.next_changes, daybook.peek_changes,
    daybook.list_days_to_verify, daybook.list_days_to_prune, daybook.list_expiry_blockers,
    daybook.list_ranges_to_reconcile,
    daybook.begin_erasure, daybook.erase_ids, daybook.erase_restatement_details, daybook.erase_pool_details,
    daybook.finish_erasure
TO daybook_operator;

-- Unlike the grants, this record of them survives a dump without privileges.
UPDATE daybook.schema_version
SET roles = true
WHERE NOT roles;

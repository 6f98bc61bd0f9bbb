-- Scheduled reconciliations. These are ordinary reconciliations (correct/reconcile_list.sql) that housekeeping opens,
-- applies where that needs no operator (correct/reconcile_automatic.sql), and retires once they have no open
-- differences.

-- Reports whether _day can be reconciled on a schedule. A day that has never been listed or has not settled cannot,
-- because its rows would be reported as added.
CREATE OR REPLACE FUNCTION daybook.is_reconcilable(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT reconcile_days > 0
           AND daybook.has_finished_listing(_day)
           AND daybook.is_settled_since_cutoff(_day)
           AND daybook.must_agree_with_source(_day)
    FROM daybook.settings
$$;

-- Groups the reconcilable days among _days into ranges, oldest first. Closed days get separate ranges, because an apply
-- that would change a closed day is rejected entirely.
CREATE OR REPLACE FUNCTION daybook.group_days_to_reconcile(_days date[])
RETURNS TABLE (first_date date, last_date date)
LANGUAGE sql STABLE
AS $$
    -- Consecutive days have the same difference from their row number.
    WITH numbered AS (
        SELECT business_date,
               daybook.is_closed(business_date) AS closed,
               business_date - (row_number() OVER (ORDER BY business_date))::integer AS difference
        FROM (SELECT DISTINCT unnest(_days)) AS days (business_date)
        WHERE daybook.is_reconcilable(business_date)
    )
    SELECT min(business_date), max(business_date)
    FROM numbered
    GROUP BY closed, difference
    ORDER BY 1
$$;

-- Returns the date ranges for the next housekeeping run to reconcile: the last reconcile_days days, and any earlier day
-- that differs from the source.
CREATE OR REPLACE FUNCTION daybook.list_ranges_to_reconcile()
RETURNS TABLE (first_date date, last_date date)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT *
    FROM daybook.group_days_to_reconcile(ARRAY(
        SELECT daybook.get_last_ended_day(now()) - generate_series(0, reconcile_days - 1) FROM daybook.settings
        UNION
        SELECT business_date FROM daybook.list_differing_days()
    ))
$$;

-- Returns the date ranges to reconcile before an alarm is raised for the new continuity breaks: the reconcile_days days
-- before each. It returns none unless auto_apply is set, and the day before some break has not been compared since that
-- break's statement was stored.
--
-- In a ledger that backdates, each backdated posting makes the next day open at a balance that the earlier days do not
-- have yet. Applying their changes repairs the break.
CREATE OR REPLACE FUNCTION daybook.list_ranges_before_breaks()
RETURNS TABLE (first_date date, last_date date)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    WITH earlier_days AS MATERIALIZED (
        SELECT earlier_day, max((SELECT recorded_at FROM daybook.statements WHERE id = b.id)) AS stored_at
        FROM daybook.open_breaks() AS b, unnest(ARRAY[previous_date, business_date - 1]) AS earlier_day
        WHERE alarmed_by IS NULL AND (SELECT auto_apply > 0 FROM daybook.settings)
        GROUP BY earlier_day
        HAVING daybook.is_reconcilable(earlier_day) AND NOT daybook.is_closed(earlier_day)
    ),
    uncompared_days AS (
        SELECT
        FROM earlier_days
        WHERE NOT EXISTS (
            SELECT
            FROM daybook.reconciled_days
            JOIN daybook.restatements ON number = restatement
            WHERE business_date = earlier_day AND listed_at > stored_at AND reconciled_at IS NOT NULL
        )
    )
    SELECT *
    FROM daybook.group_days_to_reconcile(ARRAY(
        SELECT earlier_day - generate_series(0, reconcile_days - 1)
        FROM earlier_days, daybook.settings
        WHERE EXISTS (TABLE uncompared_days)
    ))
$$;

-- Opens and returns a reconciliation for the housekeeping run _run_id. The call is idempotent.
CREATE OR REPLACE FUNCTION daybook.open_scheduled_reconciliation(_run_id text, _first date, _last date)
RETURNS daybook.restatements
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    _scheduled daybook.restatements;
BEGIN
    PERFORM daybook.assert_schema_version();

    SELECT * INTO _scheduled FROM daybook.restatements WHERE (housekeeping_run, first_date) = (_run_id, _first);

    IF NOT FOUND THEN
        _scheduled := daybook.open_reconciliation(_first, _last, NULL, 'daybook');

        UPDATE daybook.restatements SET housekeeping_run = _run_id WHERE number = _scheduled.number;
    END IF;

    RETURN _scheduled;
END $$;

-- Retires the scheduled reconciliation _number, which has no open differences, and discards it unless an apply has
-- begun. One without findings is deleted instead, because its number was never reported.
CREATE OR REPLACE FUNCTION daybook.retire_reconciliation(_number integer)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _retired daybook.restatements;
BEGIN
    PERFORM daybook.lock_restatement(_number);

    UPDATE daybook.restatements SET is_outdated = true WHERE number = _number RETURNING * INTO _retired;

    IF NOT FOUND OR _retired.applied_by IS NOT NULL OR _retired.discarded_at IS NOT NULL THEN
        RETURN;
    END IF;

    IF _retired.reconciled_at IS NULL OR EXISTS (
        SELECT FROM daybook.restatement_batches WHERE restatement = _number AND added + changed + gone + superseded > 0
    ) OR _retired.new_differences > 0 THEN
        PERFORM daybook.discard_restatement(_number, 'daybook', 'housekeeping has reconciled again');

        RETURN;
    END IF;

    DELETE FROM daybook.previewed_changes WHERE restatement = _number;
    DELETE FROM daybook.source_rows WHERE restatement = _number;
    DELETE FROM daybook.reconciled_days WHERE restatement = _number;
    DELETE FROM daybook.restatement_batches WHERE restatement = _number;
    DELETE FROM daybook.restatements WHERE number = _number;
END $$;

-- Counts the differences that the reconciliations of the housekeeping run _run_id have left open or applied, and
-- retires those of earlier runs. Returns a row for each reconciliation with either. A retry returns the same
-- new_differences.
CREATE OR REPLACE FUNCTION daybook.finish_scheduled_reconciliations(_run_id text)
RETURNS TABLE (restatement integer, first_date date, differences bigint, new_differences bigint, applied bigint)
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
SET work_mem = '128MB'
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.restatements
    SET new_differences = (
        SELECT count(*) FROM daybook.list_open_differences() WHERE restatement = number AND NOT is_repeated
    )
    WHERE housekeeping_run = _run_id AND new_differences IS NULL;

    -- An uncounted reconciliation belongs to a run in progress, unless it is over a day old.
    SELECT daybook.retire_reconciliation(number)
    FROM daybook.restatements
    WHERE housekeeping_run <> _run_id
      AND NOT is_outdated
      AND number < (SELECT min(number) FROM daybook.restatements WHERE housekeeping_run = _run_id)
      AND (new_differences IS NOT NULL OR previewed_at < now() - interval '1 day')
      AND number NOT IN (SELECT restatement FROM daybook.list_differing_days())
    ORDER BY number;

    SELECT number, first_difference, differences, new_differences, applied
    FROM daybook.restatements,
         LATERAL (
             SELECT min(business_date), count(*) FROM daybook.list_open_differences() WHERE restatement = number
         ) AS remaining (first_difference, differences),
         LATERAL (
             SELECT coalesce(sum(applied), 0)
             FROM daybook.restatement_batches
             WHERE restatement = number AND is_automatic
         ) AS automatic (applied)
    WHERE housekeeping_run = _run_id AND differences + applied > 0
    ORDER BY number;
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.list_ranges_to_reconcile, daybook.list_ranges_before_breaks,
    daybook.open_scheduled_reconciliation, daybook.finish_scheduled_reconciliations
FROM PUBLIC;

-- Quarantine of rows that are waiting for a day far in the future, usually because their date is wrong.
--
-- The pool is append-only, and a day cannot run before it begins, so such rows would be reported as waiting for years.
-- "starter exceptions set-aside" converts them into dismissed exceptions. They stay in the pool, but are excluded from
-- the day's count of arrived IDs.
--
-- Their receipt has the kind 'set aside'.

-- Returns the seqs of the day's quarantined rows.
CREATE OR REPLACE FUNCTION daybook.get_quarantined_seqs(_day date)
RETURNS int8multirange
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    _seqs int8multirange;
BEGIN
    SELECT coalesce(range_agg(exception_seqs), '{}')
    INTO _seqs
    FROM daybook.receipts
    WHERE business_date = _day AND kind = 'set aside';

    RETURN _seqs;
END $$;

-- Quarantines all the waiting rows of _day, which must not have begun, and returns their count.
--
-- It uses a separate pass, which ends in the state 'ahead' and so does not settle the day. The day still runs on
-- schedule, with any rows that are inserted later.
CREATE OR REPLACE FUNCTION daybook.quarantine_rows(_day date, _actor text, _reason text)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
AS $$
DECLARE
    _unhandled int8multirange; -- every seq that is in no receipt, whether or not a row has it
    _waiting   int8multirange;
    _pass      daybook.passes;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.assert_actor_and_reason(_actor, _reason);
    IF _day <= daybook.get_last_ended_day(now()) + 1 THEN
        RAISE '% has begun, so its rows cannot be set aside; run "starter run %" and then close its exceptions',
            _day, _day
            USING ERRCODE = 'YB003';
    END IF;

    PERFORM daybook.lock_day(_day);

    _unhandled := daybook.get_unhandled_seqs(_day);
    IF daybook.get_first_reused_seq(_day, _unhandled) IS NOT NULL THEN
        PERFORM daybook.raise_reused_seqs_error(_day);
    END IF;

    SELECT range_agg(int8range(seq, seq + 1))
    INTO _waiting
    FROM daybook.list_pool_rows(_day, _unhandled);
    IF _waiting IS NULL THEN
        RETURN 0;
    END IF;

    _pass := daybook.open_pass(_day, '', clock_timestamp());

    PERFORM daybook.lock_erasure(_shared => true);
    PERFORM daybook.redact_pool_rows(_day, range_agg(int8range(seq, seq + 1)))
    FROM daybook.list_pool_rows(_day, _waiting)
    WHERE daybook.is_erased(id)
    HAVING count(*) > 0;

    -- The column id is indexed, so an ID that is too long for the index is truncated.
    INSERT INTO daybook.exceptions (
        seq, business_date, id,
        kind, reason, retryable, lost,
        resolution, closed_at, closed_by, closed_login, closed_reason
    )
    SELECT seq, _day, CASE WHEN octet_length(id) <= 1024 THEN id ELSE left(id, 200) END,
           'invalid', 'it was set aside before its day had begun', false, false,
           'dismissed', now(), _actor, session_user, _reason
    FROM daybook.list_pool_rows(_day, _waiting);

    INSERT INTO daybook.receipts (business_date, pass_number, batch, kind, preferred_region, exceptions, exception_seqs)
    VALUES (_day, _pass.pass_number, 1, 'set aside', '', daybook.count_seqs(_waiting), _waiting);

    -- Extend the day's span of seqs, as a plan does, so that daybook.get_first_reused_seq treats these as used.
    INSERT INTO daybook.day_totals AS totals (business_date, span)
    VALUES (_day, range_merge(_waiting))
    ON CONFLICT (business_date) DO UPDATE
    SET span = range_merge(totals.span, excluded.span);

    UPDATE daybook.passes
    SET state = 'ahead', planned = true, ended_at = clock_timestamp()
    WHERE (business_date, pass_number) = (_day, _pass.pass_number);

    RETURN daybook.count_seqs(_waiting);
END $$;

REVOKE EXECUTE ON FUNCTION daybook.quarantine_rows FROM PUBLIC;

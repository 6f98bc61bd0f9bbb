-- The definition of an expired day, and the guards that keep it empty. expire.sql has the expiry itself.
--
-- Days expire oldest first, so one date identifies all expired days. An expired day has the guards of a closed day, and
-- these:
--
--   a plan                     deletes the rows submitted for it, and restores nothing (run/plan.sql)
--   a listing                  is never due (ingest/listing.sql)
--   a reopening or a preview   is rejected, as is a reconciliation
--   every check                skips it: damage, size and continuity

-- Returns the date up to which every day has expired, or NULL if none has.
CREATE OR REPLACE FUNCTION daybook.expired_through()
RETURNS date
-- Called once per day of a list. PL/pgSQL caches the plan, whereas a SQL function would plan each call.
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT max(business_date) FROM daybook.expired_days);
END $$;

CREATE OR REPLACE FUNCTION daybook.is_expired(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(_day <= daybook.expired_through(), false)
$$;

-- Returns the error message for an operation that is rejected because _day has expired.
CREATE OR REPLACE FUNCTION daybook.format_expired_message(_day date)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT format(
        '%s has expired, so it cannot be reopened, changed or listed again; the first day that is kept is %s',
        to_char(_day, 'YYYY-MM-DD'),
        to_char(daybook.expired_through() + 1, 'YYYY-MM-DD')
    )
$$;

-- Raises an error if _first, the earliest day of an operation, has expired.
CREATE OR REPLACE FUNCTION daybook.assert_not_expired(_first date)
RETURNS void
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    IF daybook.is_expired(_first) THEN
        RAISE '%', daybook.format_expired_message(_first) USING ERRCODE = 'YB003';
    END IF;
END $$;

-- Deletes the waiting rows _seqs of an expired day, and stores their count on _pass, whose run then raises an alarm.
CREATE OR REPLACE FUNCTION daybook.discard_rows(_pass daybook.passes, _seqs int8multirange)
RETURNS void
LANGUAGE sql
AS $$
    SELECT set_config('daybook.pruning', 'pool', true); -- exempts the DELETE from the append-only trigger

    WITH deleted AS (
        DELETE FROM daybook.pool
        WHERE business_date = _pass.business_date
          AND seq = ANY (ARRAY(SELECT seq FROM daybook.list_pool_rows(_pass.business_date, _seqs)))
        RETURNING seq
    )
    UPDATE daybook.passes
    SET discarded = (SELECT count(*) FROM deleted)
    WHERE (business_date, pass_number) = (_pass.business_date, _pass.pass_number);

    SELECT set_config('daybook.pruning', '', true);
$$;

-- Returns the key of _account and _currency in daybook.last_closings. It is stored, so the hash must never change.
CREATE OR REPLACE FUNCTION daybook.hash_account(_account text, _currency text)
RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT left(
        encode(sha256(convert_to(_account, 'UTF8') || '\x00'::bytea || convert_to(_currency, 'UTF8')), 'hex'), 32
    )::uuid
$$;

-- Returns the possible final balances of the account's last expired day, as stored balances without IDs. pool_seq
-- preserves the order of their former IDs.
CREATE OR REPLACE FUNCTION daybook.list_expired_balances(_account text, _currency text)
RETURNS SETOF daybook.links
LANGUAGE sql STABLE
AS $$
    SELECT _account COLLATE "C", _currency COLLATE "C", business_date, true, ordinal, closing, closing, NULL COLLATE "C"
    FROM daybook.last_closings, unnest(closings) WITH ORDINALITY AS ends (closing, ordinal)
    WHERE account_hash = daybook.hash_account(_account, _currency)
$$;

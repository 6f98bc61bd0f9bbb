-- Opening a pass, and fencing off stale passes.
--
-- A day's passes are numbered from 1, in the column pass_number. Only the running pass may write. Any other is rejected
-- with the SQLSTATE YB001, which means "this pass is stale".

-- Reports whether the day's pass _pass_number has the fencing token _token.
--
-- A failover or a restore can roll back a pass, and the next pass then gets the same number. Only the random token
-- distinguishes the two.
CREATE OR REPLACE FUNCTION daybook.has_pass_token(_day date, _pass_number integer, _token uuid)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.passes
        WHERE (business_date, pass_number, token) = (_day, _pass_number, _token)
    )
$$;

-- Returns the number of the day's last finished pass before pass _before, or 0 if there is none.
CREATE OR REPLACE FUNCTION daybook.get_last_finished_pass(_day date, _before integer DEFAULT 2147483647)
RETURNS integer
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(max(pass_number), 0)
    FROM daybook.passes
    WHERE business_date = _day
      AND state IN ('settled', 'ahead')
      AND pass_number < _before
$$;

-- Returns the day's cutoff if more rows are expected until then, because recording ahead is on or the source has not
-- listed the day yet. A pass that is requested before that time must not settle the day. Otherwise it returns NULL.
CREATE OR REPLACE FUNCTION daybook.get_ahead_cutoff(_day date)
RETURNS timestamptz
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.day_end(_day)
    FROM daybook.settings
    WHERE ahead <> '' OR daybook.is_unlisted(_day)
$$;

-- Ends the day's running pass, if it has one. The caller must hold the day's lock exclusively.
CREATE OR REPLACE FUNCTION daybook.supersede_pass(_day date)
RETURNS void
LANGUAGE sql
AS $$
    UPDATE daybook.passes
    SET state = 'superseded',
        ended_at = now()
    WHERE business_date = _day AND state = 'running';

    SELECT daybook.delete_batches(_day);
$$;

-- Returns the pass that is running for this request, and opens one if there is none. A request is identified by its
-- run ID and its time. The caller must hold the day's lock exclusively.
CREATE OR REPLACE FUNCTION daybook.open_pass(_day date, _run_id text, _requested_at timestamptz)
RETURNS daybook.passes
LANGUAGE plpgsql
AS $$
DECLARE
    _pass daybook.passes;
BEGIN
    SELECT *
    INTO _pass
    FROM daybook.passes
    WHERE business_date = _day
    ORDER BY pass_number DESC
    LIMIT 1;

    IF (_pass.run_id, _pass.requested_at, _pass.state) = (_run_id, _requested_at, 'running') THEN
        RETURN _pass;
    END IF;

    -- A request that was delayed in a hung worker must not supersede a later request. The check applies for only an
    -- hour, so that the day is not blocked for longer if Temporal's clock is ever set back.
    IF _pass.requested_at >= _requested_at AND _pass.started_at > now() - interval '1 hour' THEN
        RAISE 'a later request has already started a pass of %; run "starter status %" to follow it', _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    PERFORM daybook.supersede_pass(_day);

    INSERT INTO daybook.passes (business_date, pass_number, run_id, requested_at, planned, is_full)
    VALUES (_day, coalesce(_pass.pass_number, 0) + 1, _run_id, _requested_at, false, false)
    RETURNING * INTO _pass;

    RETURN _pass;
END $$;

-- Returns the text of a pass's outstanding error: that of its listing, or else that of its first batch which has failed
-- and has no receipt.
CREATE OR REPLACE FUNCTION daybook.get_last_pass_error(_day date, _pass_number integer)
RETURNS text
LANGUAGE sql STABLE
AS $$
    SELECT coalesce(
        (SELECT last_error
         FROM daybook.listings
         WHERE (business_date, pass_number) = (_day, _pass_number)),

        (SELECT format('batch %s: %s', batch, last_error)
         FROM daybook.passes AS p
         JOIN daybook.attempt_states AS a USING (token)
         WHERE (business_date, pass_number) = (_day, _pass_number)
           AND last_error IS NOT NULL
           AND NOT EXISTS (
               SELECT
               FROM daybook.receipts
               WHERE (business_date, pass_number, batch) = (p.business_date, p.pass_number, a.batch)
           )
         ORDER BY batch
         LIMIT 1)
    )
$$;

-- Daybook's locks. Each is held until its transaction ends. Feeders acquire none of them.
--
-- They are advisory locks because those queue fairly. With FOR SHARE on a row, overlapping batches would starve an
-- exclusive request.
--
-- The first key of all but the closing lock is 0x64617962, "dayb" in ASCII. The second key identifies the resource:
--
--     0 and up     a day, counted from 0001-01-01. The flags use the lock of that first day.
--     -1 and -2    the two halves of the continuity check
--     -3 and down  a restatement
--     the two lowest integers: erasure and expiry

CREATE OR REPLACE FUNCTION daybook.acquire_lock(_key integer, _shared boolean)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    -- At a stricter isolation level, the caller's checks would read a snapshot from before the lock was granted.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'the transaction''s isolation level is %, but Daybook requires READ COMMITTED',
            upper(current_setting('transaction_isolation'))
            USING ERRCODE = 'invalid_transaction_state',
                  HINT = 'ALTER ROLE ... SET default_transaction_isolation = ''read committed''';
    END IF;

    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617962'::integer, _key);
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617962'::integer, _key);
    END IF;
END $$;

-- Acquires the lock of _day: shared for a batch, and exclusive for pruning and for opening or ending a pass.
CREATE OR REPLACE FUNCTION daybook.lock_day(_day date, _shared boolean DEFAULT false)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.acquire_lock(_day - '0001-01-01', _shared)
$$;

-- Acquires the lock of restatement _number: shared for previewing or applying a batch, and exclusive for splitting the
-- restatement into batches or discarding it. No run acquires it.
CREATE OR REPLACE FUNCTION daybook.lock_restatement(_number integer, _shared boolean DEFAULT false)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.acquire_lock(-2 - _number, _shared)
$$;

-- Acquires the lock of one half of the accounts for the continuity check. Checks of the same half must be serialized,
-- because the balances stored for one day determine the breaks of the next. No run acquires it.
CREATE OR REPLACE FUNCTION daybook.lock_continuity(_half boolean)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.acquire_lock(-1 - _half::integer, _shared => false)
$$;

-- Acquires the erasure lock: shared for storing rows, and exclusive for marking IDs as erased.
CREATE OR REPLACE FUNCTION daybook.lock_erasure(_shared boolean)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.acquire_lock(-2147483648, _shared)
$$;

-- Acquires the exclusive advisory lock that serializes the deletion of expired rows. No run acquires it.
CREATE OR REPLACE FUNCTION daybook.lock_expiry()
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.acquire_lock(-2147483647, _shared => false)
$$;

-- Acquires the closing lock (close/guards.sql): shared for changing a day that could be closed, and exclusive for a
-- closing and for marking a day as expired.
--
-- Other programs' transactions also acquire it in shared mode, through a trigger. So it works at any isolation level,
-- and has a separate first key, "dayc" in ASCII, by which daybook.terminate_idle_lock_holders excludes them.
CREATE OR REPLACE FUNCTION daybook.lock_closing(_shared boolean)
RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617963'::integer, 0);
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617963'::integer, 0);
    END IF;
END $$;

-- Reports whether a pass is running and still within its deadline. Background work waits while this is true.
-- A pass whose workflow was terminated stays "running", so passes are ignored after their deadline.
CREATE OR REPLACE FUNCTION daybook.has_pass_within_deadline()
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (
        SELECT
        FROM daybook.passes, daybook.settings
        WHERE state = 'running' AND started_at > now() - deadline
    )
$$;

-- Terminates the sessions that hold one of these locks while waiting for their client, and returns their count.
--
-- Every transaction that acquires one of these locks is a single statement. So such a session belongs to a client that
-- hung between the protocol messages Execute and Sync, which no server timeout covers. This function runs with the
-- caller's permissions: see docs/security.md.
CREATE OR REPLACE FUNCTION daybook.terminate_idle_lock_holders()
RETURNS bigint
LANGUAGE sql
AS $$
    SELECT count(pg_terminate_backend(pid))
    FROM pg_stat_activity
    WHERE datname = current_database()
      AND wait_event = 'ClientRead'
      AND state_change < now() - interval '2 s'
      AND pid IN (
          SELECT pid
          FROM pg_locks
          WHERE locktype = 'advisory'
            AND granted
            AND (classid = x'64617962'::integer OR (classid = x'64617963'::integer AND mode = 'ExclusiveLock'))
            AND objsubid = 2 -- a lock with two keys
      )
$$;

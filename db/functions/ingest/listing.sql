-- Listing: copying a day's statements from the team's source into the pool.
--
-- Where a deployment has a source, listing is the first step of a pass. A worker makes these calls:
--
--   1. daybook.begin_listing opens the pass, if the day needs a listing.
--   2. In a second transaction, daybook.terminate_previous_listing ends any earlier attempt, the worker streams the
--      source's rows into the pool with COPY, and daybook.finish_listing checks that the pass is still running.
--
-- The rows commit together with listings.listed_at, so a listing is atomic.

-- Enables the source, if it is not enabled yet, and returns the first date that it applies to.
CREATE OR REPLACE FUNCTION daybook.enable_source()
RETURNS date
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT daybook.assert_schema_version();

    UPDATE daybook.settings SET source = true WHERE NOT source;

    SELECT source_from FROM daybook.settings;
$$;

-- Reports whether a run has listed _day.
CREATE OR REPLACE FUNCTION daybook.has_finished_listing(_day date)
RETURNS boolean
LANGUAGE sql STABLE
AS $$
    SELECT EXISTS (SELECT FROM daybook.listings WHERE business_date = _day AND listed_at IS NOT NULL)
$$;

-- Reports whether the day needs a listing and has none, in which case it may not settle.
--
-- The source owes every unexpired day from source_from on, even one that precedes the first setup, has settled without
-- a listing, or is closed.
--
-- An earlier day needs no listing, unless it is run manually (_is_manual) before it has settled. Once a listing of such
-- a day has begun it remains required; otherwise the next scheduled run would settle the day with no rows.
--
-- By default source_from is the day of the first setup. The day before is not due, but a schedule that fires before the
-- next cutoff starts it. If it has no rows, it is then listed instead of settling empty.
CREATE OR REPLACE FUNCTION daybook.is_unlisted(_day date, _is_manual boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
-- This is called once for each day of a list. PL/pgSQL reuses one plan, whereas a SQL function plans each call.
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    _unlisted boolean;
BEGIN
    WITH listing_counts AS (
        SELECT count(*) AS begun, count(listed_at) AS finished
        FROM daybook.listings
        WHERE business_date = _day
    )
    SELECT source
           AND finished = 0
           AND CASE
               WHEN _day >= source_from THEN true
               WHEN _is_manual OR begun > 0 THEN NOT daybook.is_settled_since_cutoff(_day)
               WHEN _day + 1 = source_from AND source_from = since THEN
                   NOT daybook.is_settled_since_cutoff(_day)
                   AND NOT EXISTS (SELECT FROM daybook.pool WHERE business_date = _day)
               ELSE false
           END
           AND NOT daybook.is_expired(_day)
    INTO _unlisted
    FROM daybook.settings, listing_counts;

    RETURN _unlisted;
END $$;

-- Reports whether a pass that is requested at the time _at must begin with a listing. No pass lists before the cutoff.
--
-- _relist_at is the time at which an operator requested a new listing, or NULL. Any finished listing that was requested
-- since then satisfies that request, so a retry or a reset of the workflow does not list again.
CREATE OR REPLACE FUNCTION daybook.is_listing_required(
    _day date,
    _at timestamptz,
    _is_manual boolean,
    _relist_at timestamptz
)
RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT source
           AND _at >= daybook.day_end(_day)
           AND NOT daybook.is_expired(_day)
           AND (
               daybook.is_unlisted(_day, _is_manual)
               OR (_relist_at IS NOT NULL AND NOT EXISTS (
                   SELECT FROM daybook.listings
                   WHERE business_date = _day AND listed_at IS NOT NULL AND requested_at >= _relist_at
               ))
           )
    FROM daybook.settings
$$;

-- Opens a pass that begins with a listing, and returns it. The plan later continues the same pass.
-- It returns NULL, and opens nothing, if the day needs no listing.
CREATE OR REPLACE FUNCTION daybook.begin_listing(
    _day date,
    _run_id text,
    _requested_at timestamptz,
    _is_manual boolean,
    _relist_at timestamptz,
    _region text
)
RETURNS daybook.passes
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
AS $$
DECLARE
    _pass daybook.passes;
BEGIN
    PERFORM daybook.assert_schema_version();

    PERFORM daybook.lock_day(_day);

    -- With this lock, a concurrent change of the cutoff has either committed, or will see this pass and freeze the
    -- day's bounds. Otherwise the source could be queried with bounds that no longer match the adjacent days'.
    PERFORM FROM daybook.settings FOR SHARE;

    IF NOT daybook.is_listing_required(_day, _requested_at, _is_manual, _relist_at) THEN
        RETURN NULL;
    END IF;

    _pass := daybook.open_pass(_day, _run_id, _requested_at);
    IF _pass.planned THEN
        RAISE 'the source was enabled while % was running; the run normally restarts automatically, '
            'and if it fails instead, run "starter run %"', _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    -- A retry finds the row of the earlier attempt, which may have run in another region.
    INSERT INTO daybook.listings (business_date, pass_number, requested_at, region)
    VALUES (_day, _pass.pass_number, _requested_at, _region)
    ON CONFLICT (business_date, pass_number) DO UPDATE
    SET region = excluded.region;

    RETURN _pass;
END $$;

-- Returns the parameters of the source query for _day:
--
--   starts_at, ends_at   the day's bounds
--   listed_zone          the time zone in which the day was listed before, if that is known
--   default_zone         the deployment's time zone, for a day that has no listed_zone
--
-- A listing that was stored in format 2 has no zone: its query ran in the source server's time zone. A deployment with
-- such a listing has no default_zone and keeps that zone, because a switch would move the boundary between two days.
CREATE OR REPLACE FUNCTION daybook.get_listing_scope(_day date)
RETURNS TABLE (starts_at timestamptz, ends_at timestamptz, listed_zone text, default_zone text)
LANGUAGE sql STABLE
AS $$
    SELECT daybook.day_end(_day - 1),
           daybook.day_end(_day),
           (SELECT zone
            FROM daybook.listings
            WHERE business_date = _day AND listed_at IS NOT NULL
            ORDER BY pass_number
            LIMIT 1),
           (SELECT zone
            FROM daybook.settings
            WHERE NOT EXISTS (SELECT FROM daybook.listings WHERE listed_at IS NOT NULL AND listings.zone IS NULL))
$$;

-- Terminates the session of any earlier attempt at the listing that _lock_key identifies. It is the first call of the
-- transaction that copies the rows, and it runs with the caller's permissions.
--
-- The COPY of a hung attempt holds no lock that a run or a feeder needs, but its open transaction would block vacuum
-- and migrations.
CREATE OR REPLACE FUNCTION daybook.terminate_previous_attempt(_lock_key integer)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    _lock_class CONSTANT integer := x'6461796c'::integer; -- "dayl" in ASCII
BEGIN
    BEGIN
        PERFORM pg_terminate_backend(pid)
        FROM pg_locks
        WHERE locktype = 'advisory'
          AND (classid, objid::integer, objsubid) = (_lock_class, _lock_key, 2) -- 2 is a lock with two integer keys
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        -- It is safe for that session to continue: a listing's last call lets only one attempt commit.
        NULL;
    END;

    -- This lock only marks the session, so that the next attempt can find it. It is shared, so it never blocks.
    PERFORM pg_advisory_xact_lock_shared(_lock_class, _lock_key);
END $$;

-- Terminates the session of any earlier attempt to list _day. Its key is non-negative, unlike a reconciliation's.
CREATE OR REPLACE FUNCTION daybook.terminate_previous_listing(_day date)
RETURNS void
LANGUAGE sql
AS $$
    SELECT daybook.terminate_previous_attempt(_day - '0001-01-01')
$$;

-- Completes a listing. It is the last call of the transaction that has copied the rows into the pool.
--
-- It raises YB001 unless the pass is still running and no other attempt has completed the listing. The error rolls back
-- the copied rows.
CREATE OR REPLACE FUNCTION daybook.finish_listing(
    _day date,
    _pass_number integer,
    _token uuid,
    _region text,
    _source text,
    _sha256 bytea,
    _zone text
)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '3s'
SET jit = off
-- The planner has no statistics for newly copied rows, so it is restricted to plain index scans.
SET enable_seqscan = off
SET enable_bitmapscan = off
SET work_mem = '128MB'
AS $$
DECLARE
    _listed    int8multirange := daybook.get_transaction_seqs(_day); -- all the rows that the source returned
    _added     int8multirange := _listed;                -- the subset that remains in the pool
    _withdrawn int8multirange := '{}';
    _unchanged bigint[];
BEGIN
    PERFORM daybook.assert_schema_version();

    -- If the day has been listed before, keep only the rows that are new or have changed.
    IF daybook.has_finished_listing(_day) THEN
        SELECT unchanged, withdrawn
        INTO _unchanged, _withdrawn
        FROM daybook.compare_listing(_day, _listed);

        PERFORM set_config('daybook.pruning', 'pool', true); -- bypasses the append-only trigger
        DELETE FROM daybook.pool
        WHERE business_date = _day AND seq = ANY (_unchanged);
        PERFORM set_config('daybook.pruning', '', true);

        _added := daybook.get_transaction_seqs(_day);
    END IF;

    -- As in daybook.write_batch, the lock is acquired first, in a separate statement. A transaction that ends this pass
    -- has then either committed, and is visible to the UPDATE, or waits until this transaction has committed.
    PERFORM daybook.lock_day(_day, _shared => true);

    UPDATE daybook.listings AS listing
    SET listed_at = clock_timestamp(),
        listed = daybook.count_seqs(_listed),
        added = daybook.count_seqs(_added),
        withdrawn = _withdrawn,
        region = _region,
        zone = _zone,
        last_error = NULL,
        unreachable_since = NULL
    FROM daybook.passes AS pass
    WHERE (listing.business_date, listing.pass_number) = (_day, _pass_number)
      AND listing.listed_at IS NULL
      AND (pass.business_date, pass.pass_number, pass.token) = (_day, _pass_number, _token)
      AND pass.state = 'running'
      AND NOT pass.planned;
    IF NOT FOUND THEN
        RAISE 'pass % of % has ended or already has the source''s rows, so this attempt added none; '
            'run "starter status %" to see the day''s state', _pass_number, _day, _day
            USING ERRCODE = 'YB001';
    END IF;

    INSERT INTO daybook.origins (business_date, seqs, name, sha256, is_from_source, pass_number, added_by, added_login)
    VALUES (_day, _added, _source, _sha256, true, _pass_number, 'a worker in ' || _region, session_user);
END $$;

-- Stores the latest error of an unfinished listing. The text of an error may quote a statement, so it is kept here and
-- not in Temporal.
CREATE OR REPLACE FUNCTION daybook.record_listing_error(
    _day date,
    _pass_number integer,
    _error text,
    _unreachable boolean
)
RETURNS void
LANGUAGE sql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET lock_timeout = '1s' -- recording the error is best-effort
AS $$
    SELECT daybook.assert_schema_version();

    SELECT daybook.lock_day(_day, _shared => true);

    UPDATE daybook.listings
    SET last_error = _error,
        unreachable_attempts = unreachable_attempts + _unreachable::integer,
        unreachable_since = CASE WHEN _unreachable THEN coalesce(unreachable_since, now()) END
    WHERE (business_date, pass_number) = (_day, _pass_number) AND listed_at IS NULL;
$$;

REVOKE EXECUTE ON FUNCTION
    daybook.enable_source,
    daybook.begin_listing,
    daybook.finish_listing,
    daybook.record_listing_error
FROM PUBLIC;

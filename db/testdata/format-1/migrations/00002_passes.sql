-- What Daybook keeps about its own work: settings, plans, receipts and exceptions.

-- +goose Up
-- +goose StatementBegin

-- One row. The defaults here are the product's defaults; see day.Settings for the meanings.
CREATE TABLE daybook.settings (
    only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    since          date NOT NULL DEFAULT (now() AT TIME ZONE 'UTC')::date,
    cron           text NOT NULL DEFAULT '0 0 * * *',
    sweep          text NOT NULL DEFAULT '',
    deadline       interval NOT NULL DEFAULT '60 s' CHECK (deadline > '0'),
    routing        text NOT NULL DEFAULT 'load' CHECK (routing IN ('load', 'region')),
    patience       interval NOT NULL DEFAULT '5 s' CHECK (patience > '0'),
    batch_rows     integer NOT NULL DEFAULT 10000 CHECK (batch_rows BETWEEN 1 AND 100000),
    batch_bytes    integer NOT NULL DEFAULT 4194304 CHECK (batch_bytes BETWEEN 100000 AND 67108864),
    batch_window   integer NOT NULL DEFAULT 48 CHECK (batch_window BETWEEN 1 AND 200),
    batch_attempts integer NOT NULL DEFAULT 10 CHECK (batch_attempts > 0),
    batch_timeout  interval NOT NULL DEFAULT '1 hour' CHECK (batch_timeout > '0'),
    processor      boolean NOT NULL DEFAULT false
);

INSERT INTO daybook.settings DEFAULT VALUES;

CREATE FUNCTION daybook.require_processor() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    UPDATE daybook.settings SET processor = true WHERE NOT processor
$$;

-- A pass is one plan-to-settle over a day, and its generation is the fencing
-- token: only the batches of the pass that is running may write.
CREATE TABLE daybook.passes (
    business_date date NOT NULL,
    generation    integer NOT NULL,
    run_id        text NOT NULL,
    requested_at  timestamptz NOT NULL, -- by Temporal's clock; with run_id, the request's identity
    state         text NOT NULL DEFAULT 'running' CHECK (state IN ('running', 'settled', 'failed', 'superseded')),
    started_at    timestamptz NOT NULL DEFAULT now(),
    ended_at      timestamptz,
    restored      bigint NOT NULL DEFAULT 0, -- operators' replacements that the plan put back
    cause         text,                      -- why it failed
    PRIMARY KEY (business_date, generation)
);

CREATE UNIQUE INDEX ON daybook.passes (business_date) WHERE state = 'running';

-- The plan of the running pass. seqs are exactly the rows that the plan saw, so
-- a row that commits among them afterwards is not in it, and stays waiting.
CREATE TABLE daybook.batches (
    business_date date NOT NULL,
    generation    integer NOT NULL,
    batch         integer NOT NULL,
    home          text NOT NULL,    -- the region that should take it, or ''
    in_order      boolean NOT NULL, -- part of one ID's rows, too many for a single batch
    seqs          int8multirange NOT NULL,
    retries       int8multirange NOT NULL, -- those of seqs that are open exceptions
    restores      int8multirange NOT NULL, -- those of seqs whose statement has gone missing
    last_error    text,
    PRIMARY KEY (business_date, generation, batch)
);

ALTER TABLE daybook.batches ALTER seqs SET STORAGE EXTERNAL; -- it is not kept, so it is not worth compressing

-- A receipt commits with its batch's statements and is kept for ever. A day's counts are the sums of its receipts.
CREATE TABLE daybook.receipts (
    business_date  date NOT NULL,
    generation     integer NOT NULL,
    batch          integer NOT NULL,
    region         text NOT NULL, -- of the worker
    home           text NOT NULL,
    written_at     timestamptz NOT NULL DEFAULT now(),
    recorded       integer NOT NULL DEFAULT 0,
    duplicates     integer NOT NULL DEFAULT 0,
    exceptions     integer NOT NULL DEFAULT 0,
    healed         integer NOT NULL DEFAULT 0, -- earlier exceptions that are among recorded or duplicates here
    restored       integer NOT NULL DEFAULT 0,
    unrestored     integer NOT NULL DEFAULT 0, -- missing statements that could not be, and have an exception
    recorded_seqs  int8multirange NOT NULL DEFAULT '{}',
    duplicate_seqs int8multirange NOT NULL DEFAULT '{}',
    exception_seqs int8multirange NOT NULL DEFAULT '{}', -- with the retries that failed again
    -- For each of those rows, in the order of their seqs, four bytes of its statement's digest. The
    -- digest itself goes missing with the statement, and a Processor may not give the same answer twice.
    fingerprints   bytea NOT NULL DEFAULT '',
    PRIMARY KEY (business_date, generation, batch)
);

ALTER TABLE daybook.receipts ALTER fingerprints SET STORAGE EXTERNAL;

CREATE TABLE daybook.exceptions (
    seq           bigint PRIMARY KEY, -- the pool row
    business_date date NOT NULL,
    id            text COLLATE "C" NOT NULL,
    kind          text NOT NULL CHECK (kind IN ('invalid', 'conflict', 'exists')),
    reason        text NOT NULL,
    retryable     boolean NOT NULL, -- a Processor or a flag caused it, so a later pass may end otherwise
    lost          boolean NOT NULL, -- the row has its outcome; its statement went missing and could not be restored
    offered       jsonb,            -- the statement that would have been stored; NULL if invalid
    stored        jsonb,            -- the statement that was there
    raised_at     timestamptz NOT NULL DEFAULT now(),
    resolution    text CHECK (resolution IN ('kept', 'replaced', 'dismissed', 'retried', 'corrected')),
    closed_at     timestamptz,
    closed_by     text,
    closed_why    text,
    previous      jsonb -- the statement that was there when an operator decided
);

CREATE INDEX ON daybook.exceptions (business_date, seq);
CREATE INDEX ON daybook.exceptions (id) WHERE resolution = 'replaced';

-- What a day's counts need and neither the pool nor the receipts can tell.
CREATE TABLE daybook.day_totals (
    business_date date PRIMARY KEY,
    pruned        bigint NOT NULL DEFAULT 0,
    amendments    bigint NOT NULL DEFAULT 0 -- changes to its statements made outside a batch
);

CREATE FUNCTION daybook.amend(_days date[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO daybook.day_totals AS t (business_date, amendments)
    SELECT d, count(*) FROM unnest(_days) AS d WHERE d IS NOT NULL GROUP BY d ORDER BY d
    ON CONFLICT (business_date) DO UPDATE SET amendments = t.amendments + excluded.amendments
$$;

-- Batches share the day's lock; plan, settle, prune and decisions take it alone.
-- It is advisory because that kind queues fairly: with FOR SHARE on a row,
-- overlapping batches would starve the rest. Feeders never take it.
CREATE FUNCTION daybook.lock_day(_day date, _shared boolean DEFAULT false) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- At a stricter level the caller's checks would read a snapshot from before the lock.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'Daybook needs the READ COMMITTED isolation level' USING ERRCODE = 'invalid_transaction_state',
            HINT = 'ALTER ROLE ... SET default_transaction_isolation = ''read committed''';
    END IF;
    IF _shared THEN
        PERFORM pg_advisory_xact_lock_shared(x'64617962'::integer, _day - '0001-01-01');
    ELSE
        PERFORM pg_advisory_xact_lock(x'64617962'::integer, _day - '0001-01-01');
    END IF;
END $$;

-- Whatever takes a day's lock is a single statement, so a holder that is waiting
-- for its client belongs to one that froze between Execute and Sync. No server
-- timeout covers that. It runs with the caller's rights: see docs/deployment.md.
CREATE FUNCTION daybook.end_stuck_holders() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(pg_terminate_backend(pid))
    FROM pg_stat_activity
    WHERE datname = current_database() AND wait_event = 'ClientRead' AND state_change < now() - interval '2 s'
      AND pid IN (SELECT pid FROM pg_locks
                  WHERE locktype = 'advisory' AND granted AND classid = x'64617962'::integer AND objsubid = 2)
$$;

REVOKE EXECUTE ON FUNCTION daybook.require_processor FROM PUBLIC;

-- +goose StatementEnd

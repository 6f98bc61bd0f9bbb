-- Differences from the source: which reconciliation is the latest for a day, and what happens to its findings.

-- One row for each day that a reconciliation has listed.
CREATE TABLE daybook.reconciled_days (
    restatement    integer NOT NULL,
    business_date  date NOT NULL,
    listed_at      timestamptz NOT NULL, -- when the listing began
    -- The statements whose input the source returned unchanged. Their pool seqs are kept until the result is complete.
    unchanged      bigint NOT NULL DEFAULT 0,
    unchanged_seqs int8multirange,
    -- True if the reconciliation was discarded with open differences on this day, and no later one has compared it.
    has_discarded_differences boolean NOT NULL DEFAULT false,
    PRIMARY KEY (restatement, business_date)
);

CREATE INDEX ON daybook.reconciled_days (business_date);

-- The differences that an operator has accepted. Each applies while the source and the statement stay as they were.
CREATE TABLE daybook.accepted_differences (
    key             uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    business_date   date NOT NULL,
    id              text COLLATE "C" NOT NULL,
    kind            text NOT NULL,
    source_digest   bytea NOT NULL,  -- empty if the statement is gone
    stored_seq      bigint NOT NULL, -- the statement's pool row, or 0 if there is none
    accepted_at     timestamptz NOT NULL DEFAULT now(),
    accepted_by     text NOT NULL,
    accepted_login  text NOT NULL DEFAULT session_user,
    accepted_reason text NOT NULL
);

CREATE INDEX ON daybook.accepted_differences (id, source_digest);

ALTER TABLE daybook.previewed_changes
    ADD has_partial_input boolean NOT NULL DEFAULT false, -- the Processor had to complete the source's row
    ADD has_exception boolean NOT NULL DEFAULT false,     -- the same row is an open or rejected exception
    ADD is_repeated boolean NOT NULL DEFAULT false;       -- the reconciliation that it superseded had found it too

ALTER TABLE daybook.restatement_batches
    ADD is_automatic boolean NOT NULL DEFAULT false, -- Daybook applies it without an operator
    ADD superseded integer NOT NULL DEFAULT 0;       -- the changes that a later reconciliation has superseded

ALTER TABLE daybook.restatements ADD superseded_by integer;

ALTER TABLE daybook.closings ADD skipped_reconciliation boolean NOT NULL DEFAULT false;

ALTER TABLE daybook.settings
    ADD auto_apply numeric(5, 2) NOT NULL DEFAULT 0 CHECK (auto_apply BETWEEN 0 AND 100),
    ALTER reconcile_days SET DEFAULT 7;

-- The new default applies unless the setting has ever been changed. An UPDATE would fire the audit trigger, whose
-- function may still be an earlier release's.
DO $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM daybook.audit_events WHERE act = 'change setting' AND starts_with(subject, 'reconcile_days ')
    ) THEN
        ALTER TABLE daybook.settings
            ALTER reconcile_days TYPE integer USING CASE reconcile_days WHEN 0 THEN 7 ELSE reconcile_days END;
    END IF;
END $$;

-- An operator's decision on an exception: the only way in which a stored statement changes.

-- +goose Up
-- +goose StatementBegin

CREATE FUNCTION daybook.decide(_seq bigint, _resolution text, _who text, _why text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' AS $$
DECLARE
    e       daybook.exceptions;
    _stored daybook.statements;
BEGIN
    IF _resolution NOT IN ('kept', 'replaced', 'dismissed') OR btrim(_who) = '' OR btrim(_why) = '' THEN
        RAISE 'a decision is kept, replaced or dismissed, and says who and why' USING ERRCODE = 'YB003';
    END IF;
    SELECT * INTO e FROM daybook.exceptions WHERE seq = _seq;
    IF NOT FOUND THEN
        RAISE 'pool row % has no exception', _seq USING ERRCODE = 'YB003';
    END IF;

    -- A batch may be retrying this row. With the lock it has either finished, or will see the decision.
    PERFORM daybook.lock_day(e.business_date);
    SELECT * INTO STRICT e FROM daybook.exceptions WHERE seq = _seq;
    SELECT * INTO _stored FROM daybook.statements WHERE id = e.id FOR UPDATE;

    IF e.resolution IS NOT NULL THEN
        RAISE 'exception % is already closed, as %', _seq, e.resolution USING ERRCODE = 'YB003';
    ELSIF e.lost AND _stored.business_date = e.business_date AND _stored.pool_seq IS NOT NULL THEN
        -- A decision would write the statement off, and nobody would be told if it went missing again.
        RAISE 'the statement of exception % is back: re-run its day, which closes it', _seq USING ERRCODE = 'YB003';
    ELSIF _resolution = 'replaced' AND e.kind <> 'conflict' THEN
        RAISE 'exception % is not a conflict: dismiss it, or send a corrected statement', _seq USING ERRCODE = 'YB003';
    ELSIF _stored.id IS NULL AND (_resolution = 'kept' OR _resolution = 'replaced' AND NOT e.lost) THEN
        RAISE 'no statement is stored under the ID of exception %: re-run the day that lost it, or dismiss this', _seq
            USING ERRCODE = 'YB003';
    END IF;

    IF _resolution = 'replaced' AND _stored.id IS NULL THEN
        INSERT INTO daybook.statements SELECT * FROM jsonb_populate_record(NULL::daybook.statements, e.offered);
        PERFORM daybook.amend(ARRAY[e.business_date]);
    ELSIF _resolution = 'replaced' THEN
        UPDATE daybook.statements AS s
        SET (business_date, account, currency, region, opening, credits, debits, closing, details,
             recorded_at, pool_seq, input_digest, row_digest)
          = (o.business_date, o.account, o.currency, o.region, o.opening, o.credits, o.debits, o.closing, o.details,
             now(), o.pool_seq, o.input_digest, o.row_digest)
        FROM jsonb_populate_record(NULL::daybook.statements, e.offered) AS o
        WHERE s.id = e.id;
        PERFORM daybook.amend(ARRAY[e.business_date, nullif(_stored.business_date, e.business_date)]);
    END IF;

    DELETE FROM daybook.losses WHERE (id, seq) = (e.id, _seq);
    -- clock_timestamp, taken under the statement's row lock, orders two replacements of one ID.
    UPDATE daybook.exceptions
    SET resolution = _resolution, closed_at = clock_timestamp(), closed_by = format('%s (login %s)', _who, session_user),
        closed_why = _why, previous = CASE WHEN _stored.id IS NOT NULL THEN to_jsonb(_stored) END
    WHERE seq = _seq;
END $$;

REVOKE EXECUTE ON FUNCTION daybook.decide FROM PUBLIC;

-- +goose StatementEnd

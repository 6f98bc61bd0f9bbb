-- Format 1 has neither events nor versions. It stores a replaced statement only in the exception that replaced it.

SET LOCAL jit = off;

-- Publishes an event for each receipt that has none, and for each settled day, in the order in which they happened.
DO $$
DECLARE
    _event record;
BEGIN
    FOR _event IN
        WITH unpublished_receipts AS (
            SELECT business_date, pass_number, batch, recorded, written_at
            FROM daybook.receipts AS r
            WHERE recorded > 0
              AND NOT EXISTS (
                  SELECT
                  FROM daybook.events AS e
                  WHERE (e.business_date, e.pass_number, e.batch) = (r.business_date, r.pass_number, r.batch)
              )
        ),
        last_passes AS (
            SELECT DISTINCT ON (business_date) *
            FROM daybook.passes
            ORDER BY business_date, pass_number DESC
        )
        SELECT business_date, pass_number, batch, recorded, written_at AS happened_at
        FROM unpublished_receipts
        UNION ALL
        SELECT business_date, pass_number, NULL, NULL, ended_at
        FROM last_passes
        WHERE state = 'settled'
        ORDER BY happened_at
    LOOP
        IF _event.batch IS NULL THEN
            PERFORM daybook.publish_settled_event(_event.business_date, _event.pass_number, _event.happened_at);
        ELSE
            PERFORM daybook.publish_event(
                'receipt', _event.business_date, _event.pass_number, _event.batch, _event.recorded, _event.happened_at
            );
        END IF;
    END LOOP;
END $$;

-- Adds a version for each decision that replaced a statement or dismissed its loss, in the order of the decisions.
DO $$
DECLARE
    e         daybook.exceptions;
    _before   daybook.statements; -- the statement before the decision, from exceptions.previous
    _after    daybook.statements;
    _position bigint;
    _ids      text[];
BEGIN
    FOR e IN
        SELECT *
        FROM daybook.exceptions AS x
        WHERE (resolution = 'replaced' OR (lost AND resolution = 'dismissed' AND previous IS NULL))
          AND NOT EXISTS (
              SELECT
              FROM daybook.versions AS v
              WHERE (v.id, v.pool_seq) = (x.id, x.seq) AND made_by IS NOT NULL
          )
        ORDER BY closed_at
    LOOP
        -- The statement that preceded the first decision on an ID is that ID's version 1.
        _before := jsonb_populate_record(NULL::daybook.statements, e.previous);

        INSERT INTO daybook.versions (id, version, kind, business_date, pool_seq, statement, made_at)
        VALUES (
            e.id,
            1,
            'recorded',
            coalesce(_before.business_date, e.business_date),
            CASE WHEN e.previous IS NULL THEN e.seq ELSE _before.pool_seq END,
            e.previous,
            _before.recorded_at
        )
        ON CONFLICT DO NOTHING;

        IF e.previous IS NOT NULL THEN
            PERFORM daybook.record_reinserted_statements(ARRAY[_before]);
        END IF;

        -- The decision's version and event are backdated to the time of the decision.
        _after := CASE
            WHEN e.resolution = 'replaced' THEN daybook.build_replacement(e)
            ELSE daybook.build_tombstone(e.id, e.business_date, e.seq)
        END;
        _after.recorded_at := e.closed_at;
        _position := daybook.add_versions(
            ARRAY[_after], daybook.format_actor(e.closed_by, e.closed_login), e.closed_reason
        );

        UPDATE daybook.versions
        SET made_at = e.closed_at,
            previous_seq = _before.pool_seq
        WHERE position = _position;

        UPDATE daybook.events
        SET happened_at = e.closed_at
        WHERE position = _position;

        _ids := _ids || e.id;
    END LOOP;

    -- These statements may have been deleted or reinserted since their last decision, so insert every ID into
    -- daybook.deleted_ids. daybook.reclaim_deleted_ids then removes each ID that has a statement, and records its
    -- version.
    INSERT INTO daybook.deleted_ids
    SELECT unnest(_ids)
    ON CONFLICT DO NOTHING;

    PERFORM daybook.reclaim_deleted_ids(_ids);
END $$;

-- The change feed, part 1: the events that writers publish.
--
-- daybook.events is a transactional outbox. Consumers receive one change for each statement, but storing a row for each
-- would slow every run. So a writer inserts one event, in the transaction that it describes. There are three kinds:
--
--   receipt    a batch has recorded statements
--   versions   statements have been replaced or removed, or an ID has a statement again
--   settled    a day has settled
--
-- changes.sql expands an event into its changes, consumers.sql tracks each consumer's read positions, and pages.sql
-- returns the unread changes.

-- Inserts an event that represents _change_count changes, and returns its position.
--
-- A writer must publish only after it has read and locked everything that it depends on. Then, if one event depends on
-- another, it has the higher position, and any snapshot that includes it also includes the other. Only independent
-- events can commit out of order.
CREATE OR REPLACE FUNCTION daybook.publish_event(
    _kind text,
    _day date,
    _pass_number integer,
    _batch integer,
    _change_count integer,
    _at timestamptz DEFAULT now()
)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    _max_position bigint := (SELECT max(position) FROM daybook.events);
    _position     bigint := nextval('daybook.events_position_seq');
BEGIN
    -- The sequence is behind after logical replication, which does not copy sequences.
    IF _position <= _max_position THEN
        _position := setval('daybook.events_position_seq', _max_position + 1);
    END IF;

    INSERT INTO daybook.events (position, kind, business_date, pass_number, batch, changes, happened_at)
    VALUES (_position, _kind, _day, _pass_number, _batch, _change_count, _at);

    RETURN _position;
END $$;

-- Trigger function that publishes a 'receipt' event once a batch has recorded statements.
CREATE OR REPLACE FUNCTION daybook.publish_receipt_event()
RETURNS trigger
LANGUAGE plpgsql
AS $$
BEGIN
    PERFORM daybook.publish_event('receipt', NEW.business_date, NEW.pass_number, NEW.batch, NEW.recorded);
    RETURN NULL;
END $$;

-- Publishes a 'settled' event for _day. It publishes nothing if the day has expired, if rows have arrived since
-- the pass was planned and are waiting, or if since the day's last 'settled' event no row has been handled and no
-- reconciliation has added one.
CREATE OR REPLACE FUNCTION daybook.publish_settled_event(_day date, _pass_number integer, _at timestamptz)
RETURNS void
LANGUAGE sql
AS $$
    WITH last_published AS (
        SELECT max(pass_number) AS pass_number, max(position) AS position
        FROM daybook.events
        WHERE business_date = _day AND kind = 'settled'
    )
    SELECT daybook.publish_event('settled', _day, _pass_number, NULL, 1, _at)
    FROM last_published
    WHERE NOT daybook.is_expired(_day)
      AND NOT EXISTS (SELECT FROM daybook.list_pool_rows(_day, daybook.get_unhandled_seqs(_day)))
      AND (
          last_published.pass_number IS NULL
          OR EXISTS (
              SELECT FROM daybook.receipts
              WHERE receipts.business_date = _day
                AND receipts.pass_number > last_published.pass_number
                AND recorded + duplicates + exceptions > 0
          )
          OR EXISTS (
              SELECT FROM daybook.events
              WHERE (business_date, kind) = (_day, 'receipt')
                AND events.pass_number IS NULL
                AND events.position > last_published.position
          )
      )
$$;

-- The source query for schema.sql: one statement for each account and currency that was open during the day, with the
-- postings that were written during it. A backdated posting is on the statement of the day on which it was written.
WITH day AS (
    SELECT current_setting('daybook.day_start')::timestamptz AS starts_at,
           current_setting('daybook.day_end')::timestamptz AS ends_at
)
SELECT to_char($1::date, 'YYYYMMDD-') || a.account || '-' || a.currency AS id,
       a.account,
       a.currency,
       coalesce(previous.balance, 0) AS opening,
       coalesce(movements.credits, 0) AS credits,
       coalesce(movements.debits, 0) AS debits,
       jsonb_build_object('postings', coalesce(movements.postings, '[]')) AS details
FROM day
JOIN accounts AS a ON tstzrange(a.opened_at, a.closed_at, '[]') && tstzrange(day.starts_at, day.ends_at)
LEFT JOIN LATERAL (
    SELECT p.balance
    FROM postings AS p
    WHERE p.account = a.account AND p.currency = a.currency AND p.written_at < day.starts_at
    ORDER BY p.written_at DESC
    LIMIT 1
) AS previous ON true
CROSS JOIN LATERAL (
    SELECT sum(p.amount) FILTER (WHERE p.amount > 0) AS credits,
           -sum(p.amount) FILTER (WHERE p.amount < 0) AS debits,
           jsonb_agg(jsonb_build_object('id', p.id, 'amount', p.amount::text, 'value_date', p.value_date)
                     ORDER BY p.written_at) AS postings
    FROM postings AS p
    WHERE p.account = a.account AND p.currency = a.currency
      AND p.written_at >= day.starts_at AND p.written_at < day.ends_at
) AS movements

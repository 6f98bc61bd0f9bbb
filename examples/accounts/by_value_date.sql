-- The variant of by_written_time.sql that puts a posting on the statement of its value date. It needs
-- value_date_schema.sql. A backdated posting changes the account's statements from that date on, so use this query with
-- "starter setup --auto-apply PERCENT".
WITH open_accounts AS (
    SELECT account, currency
    FROM accounts
    WHERE tstzrange(opened_at, closed_at, '[]') && tstzrange(
        current_setting('daybook.day_start')::timestamptz, current_setting('daybook.day_end')::timestamptz)
), movements AS (
    SELECT account,
           currency,
           sum(amount) FILTER (WHERE amount > 0) AS credits,
           -sum(amount) FILTER (WHERE amount < 0) AS debits,
           jsonb_agg(jsonb_build_object('id', id, 'amount', amount::text, 'value_date', value_date)
                     ORDER BY written_at) AS postings
    FROM postings
    WHERE value_date = $1
    GROUP BY account, currency
)
SELECT to_char($1, 'YYYYMMDD-') || a.account || '-' || a.currency AS id,
       a.account,
       a.currency,
       coalesce(previous.balance, 0) AS opening,
       coalesce(a.credits, 0) AS credits,
       coalesce(a.debits, 0) AS debits,
       jsonb_build_object('postings', coalesce(a.postings, '[]')) AS details
-- The join is FULL because a value date can be before the account was opened, or after it was closed.
FROM (open_accounts FULL JOIN movements USING (account, currency)) AS a
LEFT JOIN LATERAL (
    SELECT b.balance
    FROM value_date_balances AS b
    WHERE b.account = a.account AND b.currency = a.currency AND b.value_date < $1
    ORDER BY b.value_date DESC
    LIMIT 1
) AS previous ON true

-- Functions that previews and reconciliations share to build a row of daybook.previewed_changes.
--
-- Such a row has the stored statement (was), its version, and the processed row that would replace it. These functions
-- have no SET clause, so that the planner inlines them.

-- Reports whether the processed row o of _day equals the statement s, which may be NULL. An empty region and a JSON
-- null, which another program may have written, are treated as NULL.
CREATE OR REPLACE FUNCTION daybook.equals_statement(s daybook.statements, _day date, o daybook.processed_row)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT (
        (s.business_date, s.account, s.currency, coalesce(s.region, ''),
         s.opening, s.credits, s.debits, s.closing, coalesce(s.details, 'null'))
        = (_day, o.account, o.currency, coalesce(o.region, ''),
           o.opening, o.credits, o.debits, o.closing, coalesce(o.details, 'null'))
    ) IS TRUE
$$;

-- Returns the largest absolute difference between the amounts of the statement s and the processed row o.
CREATE OR REPLACE FUNCTION daybook.compute_max_amount_difference(s daybook.statements, o daybook.processed_row)
RETURNS numeric
LANGUAGE sql IMMUTABLE
AS $$
    SELECT greatest(
        abs(o.opening - s.opening), abs(o.credits - s.credits), abs(o.debits - s.debits), abs(o.closing - s.closing)
    )
$$;

-- Converts the stored statement s to a processed row. If another program wrote s, its digest is computed here, so that
-- an apply can detect a later change.
CREATE OR REPLACE FUNCTION daybook.convert_to_processed_row(s daybook.statements)
RETURNS daybook.processed_row
LANGUAGE sql STABLE
AS $$
    SELECT ROW(
        s.pool_seq, s.id, s.account, s.currency, s.region, s.opening, s.credits, s.debits, s.closing, s.details,
        s.input_digest, coalesce(s.row_digest, daybook.compute_row_digest(s)), NULL, NULL, NULL, NULL
    )::daybook.processed_row
$$;

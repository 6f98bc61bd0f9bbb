-- Summaries for operators.
--
-- A preview can have a million previewed changes, and a day as many exceptions. These read-only functions aggregate
-- them for "starter restate show" and "starter exceptions summary".
--
-- A row of daybook.previewed_changes has the stored statement ("was") and the processed row that would replace it.
-- "gap" is the largest difference between their amounts, or NULL if the row is rejected. For an added or gone statement
-- it is the larger of its credits and its debits.

-- Replaces the values in _reason (quoted strings, and words with a digit) with "...", so that reasons that differ only
-- in those values can be grouped.
CREATE OR REPLACE FUNCTION daybook.normalize_reason(_reason text)
RETURNS text
LANGUAGE sql IMMUTABLE
AS $$
    SELECT regexp_replace(_reason, '"[^"]*"|[^\s:,()]*\d[^\s:,()]*', '...', 'g')
$$;

-- Compares two states of a statement. It returns a JSON array with an object for each field, which has the field's
-- name, both values, and whether they differ.
CREATE OR REPLACE FUNCTION daybook.diff_statements(_stored jsonb, _incoming jsonb)
RETURNS jsonb
LANGUAGE sql IMMUTABLE
AS $$
    SELECT jsonb_agg(
        jsonb_build_object(
            'name', name,
            'stored', _stored ->> name,
            'offered', _incoming ->> name,
            'differs', coalesce(_stored -> name <> _incoming -> name, false)
        )
        ORDER BY field_order
    )
    FROM unnest(
        ARRAY['business_date', 'account', 'currency', 'region', 'opening', 'credits', 'debits', 'closing', 'details']
    ) WITH ORDINALITY AS fields (name, field_order)
$$;

-- Counts the statements that a restatement would change, for each stored currency and each field. For an amount, "up"
-- is the sum of the increases and "down" the sum of the decreases. For any other field both are NULL.
CREATE OR REPLACE FUNCTION daybook.summarize_field_differences(_number integer)
RETURNS TABLE (currency text, field text, statements bigint, up numeric, down numeric)
LANGUAGE sql STABLE
SET jit = off
SET enable_sort = off -- there are many rows and few groups, so group them by hashing
SET enable_nestloop = off -- a new restatement has no statistics, and its rows must be read only once
AS $$
    WITH deltas AS (
        SELECT (was).currency,
               (processed_row).opening - (was).opening AS opening,
               (processed_row).credits - (was).credits AS credits,
               (processed_row).debits - (was).debits AS debits,
               (processed_row).closing - (was).closing AS closing,
               was_date <> business_date AS date_differs,
               (was).account <> (processed_row).account AS account_differs,
               (was).currency <> (processed_row).currency AS currency_differs,
               (was).region IS DISTINCT FROM (processed_row).region AS region_differs,
               (was).details IS DISTINCT FROM (processed_row).details AS details_differ
        FROM daybook.previewed_changes
        JOIN daybook.restatement_batches USING (restatement, batch)
        WHERE restatement = _number AND kind = 'changed' AND gap IS NOT NULL
        OFFSET 0 -- computes each delta once, though the next step uses it twice
    ),
    -- Group the statements that change in the same fields and directions. There are few such groups, so unpivoting each
    -- group into one row per field is cheaper than unpivoting each statement.
    similar_changes AS (
        SELECT currency, date_differs, account_differs, currency_differs, region_differs, details_differ,
               count(*) AS statements,
               sum(opening) AS opening, sum(credits) AS credits, sum(debits) AS debits, sum(closing) AS closing
        FROM deltas
        GROUP BY currency, date_differs, account_differs, currency_differs, region_differs, details_differ,
                 sign(opening), sign(credits), sign(debits), sign(closing)
    )
    SELECT currency, field, sum(statements),
           sum(greatest(delta, 0)) FILTER (WHERE delta <> 0) AS up,
           sum(least(delta, 0)) FILTER (WHERE delta <> 0) AS down
    FROM similar_changes,
    LATERAL (
        VALUES (0, 'business_date', date_differs, NULL),
               (1, 'account', account_differs, NULL),
               (2, 'currency', currency_differs, NULL),
               (3, 'region', region_differs, NULL),
               (4, 'opening', opening <> 0, opening),
               (5, 'credits', credits <> 0, credits),
               (6, 'debits', debits <> 0, debits),
               (7, 'closing', closing <> 0, closing),
               (8, 'details', details_differ, NULL)
    ) AS fields (field_order, field, differs, delta)
    WHERE differs
    GROUP BY currency, field_order, field
    ORDER BY currency, field_order
$$;

-- Counts and sums the statements that a reconciliation found added or gone, for each currency.
CREATE OR REPLACE FUNCTION daybook.summarize_added_and_gone(_number integer)
RETURNS TABLE (kind text, currency text, statements bigint, credits numeric, debits numeric)
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT kind, coalesce((processed_row).currency, (was).currency) AS currency, count(*),
           sum(coalesce((processed_row).credits, (was).credits)), sum(coalesce((processed_row).debits, (was).debits))
    FROM daybook.previewed_changes
    WHERE restatement = _number AND kind IN ('added', 'gone')
    GROUP BY 1, 2
    ORDER BY 1, 2
$$;

-- Returns the _limit previewed changes of a restatement with the largest amount difference, each with a per-field diff.
CREATE OR REPLACE FUNCTION daybook.list_largest_changes(_number integer, _limit integer)
RETURNS TABLE (kind text, id text, date date, fields jsonb)
LANGUAGE sql STABLE
SET jit = off
AS $$
    WITH largest AS (
        SELECT *
        FROM daybook.previewed_changes
        WHERE restatement = _number AND kind IN ('added', 'changed', 'gone') AND gap IS NOT NULL
        ORDER BY gap DESC, batch
        LIMIT _limit
    )
    SELECT kind, (processed_row).id, business_date,
           daybook.diff_statements(
               daybook.convert_row_to_json(coalesce(was_date, business_date), was),
               daybook.convert_row_to_json(business_date, processed_row)
           )
    FROM largest
    JOIN daybook.restatement_batches USING (restatement, batch)
    ORDER BY gap DESC, (processed_row).id
$$;

-- Counts the statements that a restatement's preview has rejected, by reason, with one example ID per group. A group
-- has its exact reason if all its statements share it, and otherwise the normalized reason.
CREATE OR REPLACE FUNCTION daybook.summarize_rejections(_number integer)
RETURNS TABLE (reason text, statements bigint, id text)
LANGUAGE sql STABLE
SET jit = off
AS $$
    SELECT CASE
               WHEN min(rejected.reason) = max(rejected.reason) THEN min(rejected.reason)
               ELSE daybook.normalize_reason(rejected.reason)
           END AS shown_reason,
           count(*) AS statements,
           min(rejected.id) AS example_id
    FROM daybook.previewed_changes, LATERAL (SELECT (processed_row).*) AS rejected
    WHERE restatement = _number AND gap IS NULL AND kind <> 'decided'
    GROUP BY daybook.normalize_reason(rejected.reason)
    ORDER BY statements DESC, shown_reason
$$;

-- Counts the exceptions that daybook.filter_open_exceptions returns for the same arguments, by kind, reason and
-- differing fields. A group's example is the seq of the exception with the largest amount difference; ties go to the
-- lowest seq.
CREATE OR REPLACE FUNCTION daybook.list_exception_groups(_day date, _kind text, _only_differs text[], _resolution text)
RETURNS TABLE (kind text, reason text, differs text[], exceptions bigint, largest_gap numeric, example bigint)
LANGUAGE sql STABLE
SET jit = off
SET work_mem = '64MB'
AS $$
    -- Group by the exact reason first, so that the costly daybook.normalize_reason runs once for each distinct reason.
    -- Arrays compare element by element, so the greatest [gap, -seq] identifies the example.
    WITH by_exact_reason AS (
        SELECT kind, reason, differs,
               count(*) AS exceptions,
               max(gap) AS gap,
               max(ARRAY[coalesce(gap, 0), -seq]) AS gap_and_seq
        FROM daybook.filter_open_exceptions(_day, _kind, _only_differs, _resolution)
        GROUP BY kind, reason, differs
    )
    SELECT kind,
           CASE WHEN min(reason) = max(reason) THEN min(reason) ELSE daybook.normalize_reason(reason) END
               AS shown_reason,
           differs,
           sum(exceptions) AS total,
           max(gap) AS largest_gap,
           -(max(gap_and_seq))[2] AS example
    FROM by_exact_reason
    GROUP BY kind, daybook.normalize_reason(reason), differs
    ORDER BY total DESC, kind, shown_reason, differs
$$;

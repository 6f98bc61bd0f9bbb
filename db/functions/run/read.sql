-- Reading a batch's rows for a worker.
--
-- read_rows and read_batch have no SET clause, so that PostgreSQL inlines them and streams their rows. Their caller
-- sets the planner's options instead.

-- Returns the seqs of the batch b, excluding rows whose exception an operator has resolved since the plan.
CREATE OR REPLACE FUNCTION daybook.get_unresolved_seqs(b daybook.batches)
RETURNS int8multirange
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT b.seqs - coalesce(range_agg(int8range(resolved.seq, resolved.seq + 1)), '{}')
    FROM unnest(b.retries + b.restores) AS r,
         LATERAL (
             SELECT seq
             FROM daybook.exceptions
             WHERE business_date = b.business_date
               AND seq >= lower(r)
               AND seq < upper(r)
               AND resolution <> 'retried'
             OFFSET 0 -- one index range scan for each range, as in daybook.list_pool_rows
         ) AS resolved
$$;

-- Reports whether scanning the whole span of _seqs, and skipping the rows in its gaps, is faster than an index search
-- for each range. That is true if the gaps are short, as when the rows of a few regions are interleaved. One search
-- costs about as much as skipping eight rows.
CREATE OR REPLACE FUNCTION daybook.has_short_gaps(_seqs int8multirange)
RETURNS boolean
LANGUAGE sql IMMUTABLE
AS $$
    SELECT upper(_seqs) - lower(_seqs) < 8 * (SELECT count(*) - 1 FROM unnest(_seqs))
$$;

-- Returns the day's rows _seqs as a worker reads them.
--
-- A row of more than _max_size bytes is returned as invalid, without its text. The wording of that reason must never
-- change, because it is stored, digested and compared.
CREATE OR REPLACE FUNCTION daybook.read_rows(_day date, _seqs int8multirange, _max_size integer)
RETURNS TABLE (
    seq      bigint,
    id       text,
    account  text,
    currency text,
    region   text,
    opening  numeric,
    credits  numeric,
    debits   numeric,
    closing  numeric,
    details  jsonb,
    invalid  text
)
LANGUAGE sql STABLE
AS $$
    SELECT p.seq,
           CASE WHEN fits THEN p.id ELSE left(p.id, 200) END,
           CASE WHEN fits THEN p.account END,
           CASE WHEN fits THEN p.currency END,
           CASE WHEN fits THEN p.region END,
           p.opening,
           p.credits,
           p.debits,
           p.closing,
           CASE WHEN fits THEN nullif(p.details, 'null') END,
           CASE
               WHEN fits THEN p.invalid
               ELSE format('the row has %s bytes, past the limit of %s', p.size, _max_size)
           END
    FROM (
             -- The addition detoasts a large set once, whereas <@ would do so for each row.
             SELECT _seqs + '{}', daybook.has_short_gaps(_seqs)
             OFFSET 0
         ) AS requested (seqs, whole_span),
         daybook.list_pool_rows(_day, CASE WHEN whole_span THEN multirange(range_merge(seqs)) ELSE seqs END) AS p,
         LATERAL (SELECT p.size <= _max_size) AS checked (fits)
    WHERE NOT whole_span OR p.seq <@ requested.seqs
$$;

-- Returns a batch's unresolved rows, in the format of daybook.read_rows.
CREATE OR REPLACE FUNCTION daybook.read_batch(_day date, _pass_number integer, _batch integer, _max_size integer)
RETURNS TABLE (
    seq      bigint,
    id       text,
    account  text,
    currency text,
    region   text,
    opening  numeric,
    credits  numeric,
    debits   numeric,
    closing  numeric,
    details  jsonb,
    invalid  text
)
LANGUAGE sql STABLE
AS $$
    -- This is a subquery because a WITH would prevent the planner from inlining the function.
    SELECT p.*
    FROM (
             SELECT daybook.get_unresolved_seqs(b)
             FROM daybook.batches AS b
             WHERE (business_date, pass_number, batch) = (_day, _pass_number, _batch)
             OFFSET 0 -- so that daybook.get_unresolved_seqs is called once, before any row is read
         ) AS batch (seqs),
         daybook.read_rows(_day, batch.seqs, _max_size) AS p
$$;

-- Nothing has noted deletions from the days that have run already.
INSERT INTO daybook.deletions (business_date) SELECT DISTINCT business_date FROM daybook.passes;

-- As daybook.note_handled does.
UPDATE daybook.day_totals AS t SET handled_seqs = h.seqs, handled_through = h.generation
FROM (SELECT business_date, range_agg(recorded_seqs + duplicate_seqs + exception_seqs) AS seqs, max(generation) AS generation
      FROM daybook.receipts JOIN daybook.passes USING (business_date, generation) WHERE state <> 'running' GROUP BY business_date) AS h
WHERE t.business_date = h.business_date AND (SELECT count(*) * 32 <= 32000 + sum(upper(r) - lower(r)) FROM unnest(h.seqs) AS r);

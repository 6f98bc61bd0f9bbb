-- What the attempts of a batch record for later attempts. token identifies the batch's pass or restatement.
CREATE TABLE daybook.attempt_states (
    token              uuid NOT NULL,
    batch              integer NOT NULL,
    unfinished_calls   int8range[] NOT NULL DEFAULT '{}', -- the seqs of each Processor call that has not returned
    uncounted_attempts integer NOT NULL DEFAULT 0,        -- how many of those calls do not count as attempts
    last_error         text,
    PRIMARY KEY (token, batch)
);

INSERT INTO daybook.attempt_states
SELECT token, batch, strikes, excused, last_error
FROM daybook.batches
JOIN daybook.passes USING (business_date, pass_number)
WHERE strikes <> '{}' OR excused <> 0 OR last_error IS NOT NULL
UNION ALL
SELECT token, batch, strikes, excused, last_error
FROM daybook.restatement_batches
JOIN daybook.restatements ON number = restatement
WHERE strikes <> '{}' OR excused <> 0 OR last_error IS NOT NULL;

ALTER TABLE daybook.batches DROP strikes, DROP excused, DROP last_error;
ALTER TABLE daybook.restatement_batches DROP strikes, DROP excused, DROP last_error;

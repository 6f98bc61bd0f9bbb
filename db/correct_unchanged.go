package db

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/statement"
)

// maxStoredInputs limits an [inputMatcher] to 64 MB. The rows of any further statements match nothing, and are compared
// in batches like changed rows.
const maxStoredInputs = 4_000_000

// storedInput is a statement's pool row, and the first 64 bits of its input digest.
type storedInput struct {
	digestPrefix uint64
	seq          int64
}

// inputMatcher recognizes the source rows from which a day's statements were recorded. A reconciliation neither stores
// nor processes those, so an unchanged day costs little more than its source query.
type inputMatcher struct {
	// inputs are sorted by digestPrefix, and isMatched has an element for each.
	inputs    []storedInput
	isMatched []bool
	// isPartial is true if the day has statements that are not in inputs.
	isPartial bool

	digester digester
	amounts  amountTexts
}

// selectStoredInputs returns no digest for a statement that another program wrote or that was altered manually, since
// neither reflects an input.
const selectStoredInputs = `
	SELECT CASE WHEN id NOT IN (SELECT id FROM daybook.damage WHERE id IS NOT NULL) THEN input_digest END, pool_seq
	FROM daybook.statements
	WHERE business_date = $1
	LIMIT $2`

// loadInputMatcher reads the input digests of the statements of date.
func (db *DB) loadInputMatcher(ctx context.Context, date statement.Date) (*inputMatcher, error) {
	m := &inputMatcher{digester: digester{date: date.String()}}
	p := newPipeline()
	// The planner may have no statistics for the day, and would otherwise scan every day or JIT-compile the query.
	p.Queue(`SELECT set_config(name, 'off', true) FROM unnest('{jit, enable_seqscan}'::text[]) AS name`)
	p.Queue(selectStoredInputs, date, maxStoredInputs).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			values := rows.RawValues() // pgx has requested both in binary format
			if len(values[0]) != digestSize || values[1] == nil {
				m.isPartial = true
				continue
			}
			m.inputs = append(m.inputs, storedInput{
				digestPrefix: binary.BigEndian.Uint64(values[0]),
				seq:          int64(binary.BigEndian.Uint64(values[1])),
			})
		}
		return rows.Err()
	})
	err := translateError(db.pool.sendPipeline(ctx, p))
	slices.SortFunc(m.inputs, func(x, y storedInput) int { return cmp.Compare(x.digestPrefix, y.digestPrefix) })
	m.isMatched, m.isPartial = make([]bool, len(m.inputs)), m.isPartial || len(m.inputs) == maxStoredInputs
	return m, err
}

// matchRow reports whether the valid source row s is the input of one of the day's statements, and records that.
//
// An incomplete row, such as a bare ID, never matches: only the Processor can show what has changed behind it.
func (m *inputMatcher) matchRow(s *statement.Statement) bool {
	if s.Account == "" || s.Currency == "" || !s.Balance().IsSet() {
		return false
	}
	m.amounts.formatAmounts(s)
	if m.matchDigest(s) {
		return true
	}
	if len(s.Details) == 0 {
		return false
	}

	// The stored digest covers the details as the pool returned them. Only a jsonb column already has that form.
	text, err := details.FormatAsJSONB(s.Details)
	if string(text) == "null" {
		text = nil
	}
	formatted := *s
	formatted.Details = text
	return err == nil && m.matchDigest(&formatted)
}

func (m *inputMatcher) matchDigest(s *statement.Statement) bool {
	sum := m.digester.digestInput(s, &m.amounts, "")
	i, found := slices.BinarySearchFunc(m.inputs, binary.BigEndian.Uint64(sum[:]),
		func(input storedInput, prefix uint64) int { return cmp.Compare(input.digestPrefix, prefix) })
	if found {
		m.isMatched[i] = true
	}
	return found
}

// hasUnmatchedStatement reports whether any statement of the day may lack a matching source row.
func (m *inputMatcher) hasUnmatchedStatement() bool {
	return m.isPartial || slices.Contains(m.isMatched, false)
}

// collectMatchedSeqs returns the pool rows of the statements that have been matched.
func (m *inputMatcher) collectMatchedSeqs() seqSet {
	seqs := make([]int64, 0, len(m.inputs))
	for i, input := range m.inputs {
		if m.isMatched[i] {
			seqs = append(seqs, input.seq)
		}
	}
	slices.Sort(seqs)
	set := seqSet{}
	for _, seq := range seqs {
		set = appendSeqRange(set, seq, seq+1)
	}
	return set
}

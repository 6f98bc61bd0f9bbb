package db

import (
	"crypto/sha256"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/statement"
)

// digestSize is 128 bits of SHA-256. Digests are stored, so their definition must never change.
const digestSize = 16

// fingerprintSize is the length of the digest prefix that a receipt stores for each statement, to verify a later
// restore.
const fingerprintSize = 4

type digest [digestSize]byte

// amountTexts are a statement's amounts in their shortest decimal form. A missing amount is empty.
type amountTexts struct{ opening, credits, debits, closing []byte }

// formatAmounts formats a statement's amounts, reusing the memory of the previous ones. AppendText never fails.
func (t *amountTexts) formatAmounts(s *statement.Statement) {
	t.opening, _ = s.Opening.AppendText(t.opening[:0])
	t.credits, _ = s.Credits.AppendText(t.credits[:0])
	t.debits, _ = s.Debits.AppendText(t.debits[:0])
	t.closing, _ = s.Closing.AppendText(t.closing[:0])
}

// fillClosing formats the computed closing balance if the statement declares none.
func (t *amountTexts) fillClosing(s *statement.Statement) {
	if len(t.closing) == 0 {
		t.closing, _ = s.Balance().AppendText(t.closing)
	}
}

// digester digests the statements of one day, and reuses its buffer.
type digester struct {
	date   string
	buffer []byte
}

// digestInput digests a pool row. Equivalent rows have the same digest: padding zeros are ignored, "" equals NULL, and
// a missing closing balance equals the computed one.
func (d *digester) digestInput(s *statement.Statement, amounts *amountTexts, invalid string) digest {
	amounts.fillClosing(s)
	d.encodeCanonical(s, amounts)
	d.buffer = append(details.AppendNormalized(append(d.buffer, 0), s.Details), 0)
	d.buffer = append(d.buffer, invalid...)
	return d.hashBuffer()
}

// digestRow digests a statement as it will be stored, without its details. The SQL function
// daybook.add_details_to_digest adds them.
func (d *digester) digestRow(s *statement.Statement, amounts *amountTexts) digest {
	d.encodeCanonical(s, amounts)
	return d.hashBuffer()
}

// encodeCanonical fills the buffer with the bytes to digest. They must match the SQL function
// daybook.compute_base_digest.
func (d *digester) encodeCanonical(s *statement.Statement, amounts *amountTexts) {
	b := d.buffer[:0]
	for _, text := range [...]string{d.date, s.ID, s.Account, s.Currency, s.Region} {
		b = append(append(b, text...), 0)
	}
	for _, amount := range [...][]byte{amounts.opening, amounts.credits, amounts.debits} {
		b = append(append(b, amount...), ' ')
	}
	b = append(b, amounts.closing...)
	d.buffer = b
}

func (d *digester) hashBuffer() digest {
	sum := sha256.Sum256(d.buffer)
	return digest(sum[:digestSize])
}

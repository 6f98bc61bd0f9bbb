package seal

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strconv"
)

// Statement holds a statement's columns in PostgreSQL's text format, with nil for NULL.
type Statement struct {
	ID, Account, Currency, Region     []byte
	Opening, Credits, Debits, Closing []byte
	Details                           []byte
	// ErasedHash is the hash that was stored when the details were erased. It is used only if Details is absent.
	ErasedHash []byte
}

// Version is a row of daybook.versions, in the same format as [Statement].
type Version struct {
	ID, Number, Kind, Voided []byte
	// Actor, MadeAt and Reason are nil unless an operator created the version.
	Actor, MadeAt, Reason []byte
	// Date and Statement come from the version's copy of the statement. A removal has no copy.
	Date []byte
	Statement
}

// Hasher hashes a list of records incrementally, buffering one record at a time.
type Hasher struct {
	hash   hash.Hash
	record []byte
}

// NewHasher returns a Hasher with no records.
func NewHasher() *Hasher { return &Hasher{hash: sha256.New()} }

// Sum returns the hash of the records added so far.
func (h *Hasher) Sum() Hash { return Hash(hex.EncodeToString(h.hash.Sum(nil))) }

// AddStatement adds the record of a stored statement. version is its latest version number. Including it prevents
// forging a history for the statement with versions dated in an open day.
func (h *Hasher) AddStatement(s *Statement, version []byte) {
	h.appendStatement(s)
	h.appendFields(version)
	h.endRecord()
}

// AddVersion adds the record of a version.
func (h *Hasher) AddVersion(v *Version) {
	h.appendFields(v.ID, v.Number, v.Kind, v.Voided, v.Actor, v.MadeAt, v.Reason, v.Date)
	h.appendStatement(&v.Statement)
	h.endRecord()
}

func (h *Hasher) appendStatement(s *Statement) {
	h.appendFields(s.ID, s.Account, s.Currency, s.Region)
	h.appendAmounts(s.Opening, s.Credits, s.Debits, s.Closing)
	h.appendFields(s.hashDetails())
}

// appendFields appends fields to the current record. Each is length-prefixed, so field boundaries are unambiguous.
func (h *Hasher) appendFields(fields ...[]byte) {
	for _, field := range fields {
		if field == nil {
			h.record = append(h.record, "-,"...)
			continue
		}
		h.record = append(strconv.AppendInt(h.record, int64(len(field)), 10), ':')
		h.record = append(append(h.record, field...), ',')
	}
}

// appendAmounts appends decimal numbers to the current record, without trailing fractional zeros.
func (h *Hasher) appendAmounts(amounts ...[]byte) {
	for _, amount := range amounts {
		if bytes.IndexByte(amount, '.') >= 0 {
			amount = bytes.TrimSuffix(bytes.TrimRight(amount, "0"), []byte("."))
		}
		h.appendFields(amount)
	}
}

func (h *Hasher) endRecord() {
	h.record = append(h.record, '\n')
	h.hash.Write(h.record)
	h.record = h.record[:0]
}

// hashDetails returns the SHA-256 of Details, or ErasedHash if Details is absent. JSON null counts as absent, because a
// version's copy cannot distinguish it from SQL NULL.
func (s *Statement) hashDetails() []byte {
	if s.Details == nil || string(s.Details) == "null" {
		return s.ErasedHash
	}
	sum := sha256.Sum256(s.Details)
	return hex.AppendEncode(nil, sum[:])
}

// Package seal computes the seal of closed days, in the format that docs/seal.md specifies. Auditors keep seals for
// years, so its output must never change. It does no I/O, and is not part of the supported API.
//
// A day's statements are added to one [Hasher] and its versions to another. The two hashes and the day's totals form a
// [Day], and [Compute] chains the days into a seal:
//
//	statements := seal.NewHasher()
//	statements.AddStatement(&row, version) // for each, in the order of the IDs
//	sealed := seal.Day{Date: date, Totals: totals, Statements: statements.Sum(), Versions: versions.Sum()}
//	fmt.Println(seal.Compute([]seal.Day{sealed}, date))
package seal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// formatID is the input of the first link of every hash chain.
const formatID = "daybook seal 1"

// Hash is a SHA-256, as 64 lower-case hexadecimal digits. A seal is a Hash.
type Hash string

// Parse parses a seal, ignoring letter case and surrounding whitespace.
func Parse(text string) (Hash, error) {
	sum, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(sum) != sha256.Size {
		return "", fmt.Errorf("invalid seal %.80q: expected 64 hexadecimal digits", text)
	}
	return Hash(hex.EncodeToString(sum)), nil
}

// Day holds the inputs of a day's hash.
type Day struct {
	Date       statement.Date `json:"business_date"   db:"business_date"`
	Totals     []model.Total  `json:"totals"`
	Statements Hash           `json:"statements_hash" db:"statements_hash"`
	Versions   Hash           `json:"versions_hash"   db:"versions_hash"`
}

// NewEmptyDay returns a day that has no statement and no version.
func NewEmptyDay(date statement.Date) Day {
	return Day{Date: date, Statements: NewHasher().Sum(), Versions: NewHasher().Sum()}
}

// IsEmpty reports whether the day has no statement and no version. Such a day is not part of any chain.
func (d Day) IsEmpty() bool { return d.ComputeHash() == NewEmptyDay(d.Date).ComputeHash() }

// ComputeHash returns the day's hash.
func (d Day) ComputeHash() Hash {
	return hashRecord(d.Date.String(), string(d.hashTotals()), string(d.Statements), string(d.Versions))
}

func (d Day) hashTotals() Hash {
	totals := NewHasher()
	for _, t := range d.Totals {
		totals.appendFields([]byte(t.Currency), []byte(strconv.FormatInt(t.Statements, 10)))
		totals.appendAmounts([]byte(t.Opening), []byte(t.Credits), []byte(t.Debits), []byte(t.Closing))
		totals.endRecord()
	}
	return totals.Sum()
}

// ListDifferences returns the parts in which d and other differ, out of "totals", "statements" and "versions".
func (d Day) ListDifferences(other Day) (parts []string) {
	if d.hashTotals() != other.hashTotals() {
		parts = append(parts, "totals")
	}
	if d.Statements != other.Statements {
		parts = append(parts, "statements")
	}
	if d.Versions != other.Versions {
		parts = append(parts, "versions")
	}
	return parts
}

// Compute returns the seal of the books closed through closedThrough. days must be all non-empty days, oldest first.
func Compute(days []Day, closedThrough statement.Date) Hash {
	link := hashRecord(formatID)
	for _, d := range days {
		link = hashRecord(string(link), string(d.ComputeHash()))
	}
	return hashRecord(string(link), closedThrough.String())
}

// hashRecord returns the hash of one record.
func hashRecord(fields ...string) Hash {
	record := NewHasher()
	for _, field := range fields {
		record.appendFields([]byte(field))
	}
	record.endRecord()
	return record.Sum()
}

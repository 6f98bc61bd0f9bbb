// Package flags evaluates runtime feature flags for a statement. It is not part of the supported API.
//
// A flag lets a team roll out a change gradually, and roll it back without a deploy. Its [Rule] is set with "starter
// flags set", is stored in PostgreSQL, and is reloaded for every batch. For example, this rule enables a flag for the
// statements in the region "eu" of 5% of the accounts:
//
//	Rule{Name: "new-fees", Percent: 5_00, Regions: []string{"eu"}}
//
// Accounts are selected by a hash, so every worker computes the same result, and all statements of an account are in
// the same bucket.
package flags

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/statement"
)

// InsertFirst is the name of the built-in flag. When it is disabled, a statement's ID is looked up before the insert,
// and a statement that already exists becomes an exception even if it is equal to the stored one.
const InsertFirst = "insert-first"

// NamePattern matches a valid flag name.
var NamePattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)

// Rule enables a flag for the statements that meet all of its conditions.
type Rule struct {
	Name string `json:"name"`
	// Version identifies the change that made this rule.
	Version int64 `json:"version"`
	// Percent is the percentage of accounts for which the flag is enabled.
	Percent Percent `json:"percent"`
	// Regions are matched against the statement's Region. If empty, any region matches.
	Regions []string `json:"regions"`
	// MaxAmount is the upper limit of credits plus debits, in the statement's currency. If unset, any amount matches.
	MaxAmount statement.Amount `json:"max_amount"`
	// Guard is the exception rate above which the flag is rolled back automatically. Nil disables the guard.
	Guard *Percent `json:"guard"`
	// GuardSample is the minimum number of statements with the flag enabled before Guard applies.
	GuardSample int `json:"guard_sample"`
}

// IsEnabled reports whether the flag is enabled for s. The SQL function daybook.flag_on must return the same results.
func (r *Rule) IsEnabled(s *statement.Statement) bool {
	if len(r.Regions) > 0 && !slices.Contains(r.Regions, s.Region) {
		return false
	}
	if r.MaxAmount.IsSet() {
		if amount := s.Credits.Add(s.Debits); !amount.IsSet() || amount.Cmp(r.MaxAmount) > 0 {
			return false
		}
	}
	return r.Percent == All || r.computeBucket(s.Account) < r.Percent
}

// computeBucket returns the account's bucket in the range [0, [All]). It does not depend on Percent, so increasing
// Percent only adds accounts. The hash includes the flag's name so that each rollout starts with different accounts.
func (r *Rule) computeBucket(account string) Percent {
	var buffer [128]byte // on the stack, since this runs for every row
	sum := sha256.Sum256(append(append(append(buffer[:0], r.Name...), ':'), account...))
	return Percent(binary.BigEndian.Uint32(sum[:]) % uint32(All))
}

// String describes the rule for an operator.
func (r *Rule) String() string {
	text := r.Percent.String() + "% of accounts"
	if len(r.Regions) > 0 {
		text += ", in " + strings.Join(r.Regions, " or ")
	}
	if r.MaxAmount.IsSet() {
		text += ", credits + debits up to " + r.MaxAmount.String()
	}
	if r.Guard != nil {
		text += fmt.Sprintf("; switches back above %s%% exceptions, in a sample of %d or more", r.Guard, r.GuardSample)
	}
	return text
}

// Percent is a proportion in hundredths of a percent.
type Percent int

// All is 100%.
const All Percent = 100_00

var percentPattern = regexp.MustCompile(`^(\d{1,3})(?:\.(\d{1,2}))?%?$`)

// ParsePercent parses a number from 0 to 100 with up to two decimals, such as "2.5" or "2.5%".
func ParsePercent(text string) (Percent, error) {
	if parts := percentPattern.FindStringSubmatch(text); parts != nil {
		if n, _ := strconv.Atoi(parts[1] + (parts[2] + "00")[:2]); Percent(n) <= All {
			return Percent(n), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a percentage from 0 to 100 with at most two decimals", text)
}

// String returns the percentage with no trailing zeros and no percent sign, such as "2.5".
func (p Percent) String() string {
	return strings.TrimSuffix(strings.TrimRight(fmt.Sprintf("%d.%02d", p/100, p%100), "0"), ".")
}

// MarshalJSON writes the percentage as a number.
func (p Percent) MarshalJSON() ([]byte, error) { return []byte(p.String()), nil }

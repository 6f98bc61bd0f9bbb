package model

import (
	"errors"
	"regexp"
	"strconv"
)

// RetentionPeriod is a number of days, such as "30d", or of years, such as "7y". The empty period means no limit.
// PostgreSQL converts a period to a date.
type RetentionPeriod string

// MinRetentionDays is the minimum retention period for statements, in days.
const MinRetentionDays = 30

var retentionPeriodPattern = regexp.MustCompile(`^([1-9][0-9]{0,4}d|[1-9][0-9]?y)?$`)

// Validate checks the period's syntax.
func (p RetentionPeriod) Validate() error {
	if !retentionPeriodPattern.MatchString(string(p)) {
		return errors.New(`expected <n>d or <n>y, such as 30d or 7y, or "" (no limit)`)
	}
	return nil
}

// IsShorterThan reports whether p is shorter than other. Both must be valid.
func (p RetentionPeriod) IsShorterThan(other RetentionPeriod) bool {
	return p != "" && (other == "" || p.CountDays() < other.CountDays())
}

// CountDays returns the length in days of a valid, non-empty period. A year counts as 365 days.
func (p RetentionPeriod) CountDays() int {
	count, _ := strconv.Atoi(string(p[:len(p)-1])) // a valid period begins with a number
	if p[len(p)-1] == 'y' {
		return count * 365
	}
	return count
}

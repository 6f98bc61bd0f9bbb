package statement

import (
	"database/sql/driver"
	"fmt"
	"time"
)

// Date is a calendar day, with no time of day and no time zone. Dates can be compared with == and used as map keys.
// The zero value means that there is no date.
type Date struct {
	year       uint16
	month, day uint8
}

// DateOf returns the day on which t falls in UTC.
func DateOf(t time.Time) Date {
	year, month, day := t.UTC().Date()
	return Date{uint16(year), uint8(month), uint8(day)}
}

// ParseDate reads a date written as YYYY-MM-DD.
func ParseDate(text string) (Date, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil || t.Year() == 0 {
		return Date{}, fmt.Errorf("%.40q is not a date written as YYYY-MM-DD", text)
	}
	return DateOf(t), nil
}

// IsZero reports whether d is the zero Date.
func (d Date) IsZero() bool { return d == Date{} }

// Time returns 00:00 UTC at the start of d.
func (d Date) Time() time.Time {
	return time.Date(int(d.year), time.Month(d.month), int(d.day), 0, 0, 0, 0, time.UTC)
}

// AddDays returns the day n days after d, or before it if n is negative.
func (d Date) AddDays(n int) Date { return DateOf(d.Time().AddDate(0, 0, n)) }

// After reports whether d is later than other.
func (d Date) After(other Date) bool { return d.Time().After(other.Time()) }

// String returns the date as YYYY-MM-DD, or "" for the zero Date.
func (d Date) String() string {
	if d.IsZero() {
		return ""
	}
	return d.Time().Format(time.DateOnly)
}

// MarshalText implements [encoding.TextMarshaler].
func (d Date) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Empty text produces the zero Date.
func (d *Date) UnmarshalText(text []byte) (err error) {
	*d = Date{}
	if len(text) > 0 {
		*d, err = ParseDate(string(text))
	}
	return err
}

// Value implements [driver.Valuer]. The zero Date is NULL.
func (d Date) Value() (driver.Value, error) {
	if d.IsZero() {
		return nil, nil
	}
	return d.String(), nil
}

// Scan implements [database/sql.Scanner] for a date column. NULL produces the zero Date.
func (d *Date) Scan(src any) error {
	switch src := src.(type) {
	case nil:
		*d = Date{}
	case time.Time:
		*d = DateOf(src)
	case string:
		return d.UnmarshalText([]byte(src))
	default:
		return fmt.Errorf("cannot read a date from a %T; cast the column to date", src)
	}
	return nil
}

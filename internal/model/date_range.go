package model

import "github.com/daybook/daybook/statement"

// DateRange is the business dates from First to Last, both inclusive.
type DateRange struct {
	First statement.Date `json:"from" db:"first_date"`
	Last  statement.Date `json:"to"   db:"last_date"`
}

package statement

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/currency"
	"github.com/daybook/daybook/internal/details"
)

// maxTextBytes limits the ID, the account and the region. It is well below the maximum size of a PostgreSQL index
// entry.
const maxTextBytes = 1024

// ErrIncomplete is wrapped by the error of [Statement.Check] when a required
// field is missing.
var ErrIncomplete = errors.New("incomplete")

// Statement is one account's opening balance and movements on one business day. To be recorded it needs every field
// except Region, Closing and Details; see [Statement.Check].
type Statement struct {
	// ID identifies the statement across all days and accounts. Daybook stores one statement for each ID. If the ID
	// arrives again, the row is a duplicate when its content is the same, and otherwise becomes an exception.
	ID string `json:"id"`
	// Date is the business day that the statement belongs to.
	Date Date `json:"business_date"`
	// Account identifies the account, in any form that you choose.
	Account string `json:"account"`
	// Currency is an ISO 4217 code in upper case, such as "EUR".
	Currency string `json:"currency"`
	// Region is optional. When batches are routed by region, the workers of this region are preferred for the
	// statement.
	Region string `json:"region,omitempty"`
	// Opening is the balance at the start of the day. It may be negative.
	Opening Amount `json:"opening"`
	// Credits and Debits are the day's totals. Neither may be negative.
	Credits Amount `json:"credits"`
	Debits  Amount `json:"debits"`
	// Closing is the closing balance that the sender declared. It is optional; if it is set, it must equal
	// [Statement.Balance].
	Closing Amount `json:"closing"`
	// Details is optional JSON, of up to 16 MiB, for anything else that should be stored with the statement.
	Details json.RawMessage `json:"details,omitempty"`

	rejection string
}

// Balance returns Opening + Credits - Debits, which is the closing balance that is stored. The result is a missing
// amount if any of the three is missing.
func (s *Statement) Balance() Amount {
	if !s.Opening.set || !s.Credits.set || !s.Debits.set {
		return Amount{}
	}
	return Amount{s.Opening.value.Add(s.Credits.value).Sub(s.Debits.value), true}
}

// Reject marks s as invalid, so that it becomes an exception with reason instead of being recorded. Rerunning the day
// passes the statement to the [Processor] again, unless an operator has closed the exception.
func (s *Statement) Reject(reason string) { s.rejection = cmp.Or(reason, "no reason given") }

// Rejection returns the reason given to [Statement.Reject], or "".
func (s *Statement) Rejection() string { return s.rejection }

// Check returns the first reason why s cannot be recorded, or nil. It requires that:
//
//   - ID, Date, Account, Currency, Opening, Credits and Debits are set (see [ErrIncomplete]);
//   - Currency is a current or withdrawn ISO 4217 code;
//   - ID, Account and Region are UTF-8 of at most 1,024 bytes, with no NUL byte;
//   - no amount has more decimals than the currency, or more than 20 digits before the point;
//   - Credits and Debits are not negative;
//   - Closing, if it is set, equals [Statement.Balance];
//   - Details is empty, or is JSON of at most 16 MiB and 64 levels that PostgreSQL can store as jsonb.
//
// The worker calls Check on every statement. It ignores [Statement.Rejection].
func (s *Statement) Check() error {
	// These errors are stored as the reasons of exceptions, and compared later, so their wording must never change.
	if missing := s.listMissingFields(); missing != nil {
		return fmt.Errorf("%w: no %s", ErrIncomplete, strings.Join(missing, ", "))
	}
	if _, known := currency.GetDecimals(s.Currency); !known {
		return fmt.Errorf("unknown currency %.40q", s.Currency)
	}
	balance, decimals := s.Balance(), currency.GetMaxDecimals(s.Currency)
	if err := cmp.Or(
		checkText("id", s.ID), checkText("account", s.Account), checkText("region", s.Region),
		s.checkAmount("opening", s.Opening, decimals),
		s.checkAmount("credits", s.Credits, decimals),
		s.checkAmount("debits", s.Debits, decimals),
		s.checkAmount("closing", s.Closing, decimals),
		s.checkAmount("closing", balance, decimals),
	); err != nil {
		return err
	}
	switch {
	case s.Credits.Sign() < 0:
		return fmt.Errorf("credits %s is negative", s.Credits.Format(s.Currency))
	case s.Debits.Sign() < 0:
		return fmt.Errorf("debits %s is negative", s.Debits.Format(s.Currency))
	case s.Closing.IsSet() && !s.Closing.Equal(balance):
		return fmt.Errorf("declared closing %s does not add up: opening + credits - debits is %s",
			s.Closing.Format(s.Currency), balance.Format(s.Currency))
	}
	return details.Check(s.Details)
}

func (s *Statement) listMissingFields() (fields []string) {
	requireField := func(field string, present bool) {
		if !present {
			fields = append(fields, field)
		}
	}
	requireField("id", strings.TrimSpace(s.ID) != "")
	requireField("business_date", !s.Date.IsZero())
	requireField("account", strings.TrimSpace(s.Account) != "")
	requireField("currency", s.Currency != "")
	requireField("opening", s.Opening.IsSet())
	requireField("credits", s.Credits.IsSet())
	requireField("debits", s.Debits.IsSet())
	return fields
}

func (s *Statement) checkAmount(field string, amount Amount, decimals uint8) error {
	switch {
	case !amount.hasAtMostDecimals(decimals):
		return fmt.Errorf("%s %s has too many decimals: %s has %d", field, amount, s.Currency, decimals)
	case !amount.value.Abs().LessThan(amountLimit):
		return fmt.Errorf("%s has more than %d digits before the point", field, maxIntegerDigits)
	}
	return nil
}

func checkText(field, text string) error {
	switch {
	case len(text) > maxTextBytes:
		return fmt.Errorf("%s is longer than %d bytes", field, maxTextBytes)
	case strings.IndexByte(text, 0) >= 0 || !utf8.ValidString(text):
		return fmt.Errorf("%s holds a NUL byte or is not UTF-8", field)
	}
	return nil
}

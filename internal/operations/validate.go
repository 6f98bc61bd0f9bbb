package operations

import (
	"strings"

	"github.com/daybook/daybook/internal/model"
)

// RequireReason returns an [InputError] if a.Reason is blank. Every change to statements or exceptions needs a reason.
func RequireReason(a model.Author) error {
	if strings.TrimSpace(a.Reason) == "" {
		return InputErrorf(`this change needs a reason for the audit trail; add --reason "why you are making it"`)
	}
	return nil
}

// ValidateDateRange returns an [InputError] if r.First is after r.Last.
func ValidateDateRange(r model.DateRange) error {
	if r.First.After(r.Last) {
		return InputErrorf("the first date, %s, is after the last, %s; specify the earlier date first", r.First, r.Last)
	}
	return nil
}

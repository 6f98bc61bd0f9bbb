package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/statement"
)

// VerifyInput selects the days to verify and the optional checks.
type VerifyInput struct {
	model.DateRange
	// Continuity also checks each statement's opening balance.
	Continuity bool
	// Seal is the seal to compare the days with. If it is "", closed days are compared with the latest seal.
	Seal seal.Hash
}

// Verification is the result of [VerifyDay].
type Verification struct {
	model.Day
	OK bool `json:"ok"`
	// Findings are the statements that are missing or altered.
	Findings []db.DamagedStatement `json:"findings"`
	Totals   []model.Total         `json:"totals"`
	// ErasedIDs are the IDs whose details were erased and are therefore not checked. An expired day is not checked at
	// all.
	ErasedIDs []string `json:"erased_ids,omitempty"`
	// Breaks is nil unless continuity was checked.
	Breaks []db.Break `json:"breaks,omitzero"`
	// SealCheck is nil unless [VerifyDay] compared this day with a seal.
	SealCheck *SealCheck `json:"seal_check,omitempty"`
}

// VerifyDay compares the statements and pool rows of in.First with its receipts, and with a seal if there is one. It
// updates the damage records that [GetHealth] reports.
func VerifyDay(ctx context.Context, d operations.Deployment, in VerifyInput) (v Verification, err error) {
	sealCheck, err := checkSeal(ctx, d, model.DateRange{First: in.First, Last: in.First}, in.Seal)
	if err != nil {
		return v, err
	}
	v, err = inspectDay(ctx, d, in.First, in.Continuity)
	v.SealCheck = sealCheck
	v.OK = v.Err() == nil
	return v, err
}

// RangeVerification is the result of [VerifyRange].
type RangeVerification struct {
	model.DateRange
	OK bool `json:"ok"`
	// Days omits the dates that have no rows and have never run.
	Days   []Verification `json:"days"`
	Totals []model.Total  `json:"totals"`
	// SealCheck is nil if no seal was given and none of the days is closed.
	SealCheck *SealCheck `json:"seal_check,omitempty"`
}

// VerifyRange is [VerifyDay] for every day of the range.
func VerifyRange(ctx context.Context, d operations.Deployment, in VerifyInput) (r RangeVerification, err error) {
	r = RangeVerification{DateRange: in.DateRange, Days: []Verification{}}
	if err := in.Validate(); err != nil {
		return r, err
	}
	if r.SealCheck, err = checkSeal(ctx, d, in.DateRange, in.Seal); err != nil {
		return r, err
	}
	dates, err := d.DB.ListKnownDates(ctx, in.First, in.Last)
	if err != nil {
		return r, err
	}
	progress := operations.NewProgressReporter(d, "Verifying", len(dates))
	for _, date := range dates {
		progress(date)
		v, err := inspectDay(ctx, d, date, in.Continuity)
		if err != nil {
			return r, errors.Join(r.SealCheck.Err(), fmt.Errorf("cannot verify %s: %w", date, err))
		}
		v.OK = v.Err() == nil && !r.SealCheck.HasChanged(date)
		r.Days = append(r.Days, v)
	}
	r.Totals, err = d.DB.GetTotals(ctx, in.First, in.Last)
	r.OK = r.Err() == nil
	return r, err
}

// Err returns an error that names the first day that differs from the seal, or else the first that has failed.
func (r RangeVerification) Err() error {
	firstErr := r.SealCheck.Err()
	for _, v := range r.Days {
		firstErr = cmp.Or(firstErr, v.Err())
	}
	return firstErr
}

func inspectDay(
	ctx context.Context,
	d operations.Deployment,
	date statement.Date,
	continuity bool,
) (v Verification, err error) {
	var breaks []db.Break
	if continuity {
		if breaks, err = findBreaks(ctx, d, date); err != nil {
			return v, err
		}
	}
	if v, err = FindDamage(ctx, d, date); err != nil {
		return v, err
	}
	v.Breaks = breaks
	if v.Expired {
		v.Breaks = nil
	} else if v.ErasedIDs, err = d.DB.ListErasedIDs(ctx, date); err != nil {
		return v, err
	}
	v.Totals, err = d.DB.GetTotals(ctx, date, date)
	return v, err
}

// findBreaks reruns the continuity check of date. That check writes its result, so for a read-only login it returns the
// workers' stored result instead, if that is current.
func findBreaks(ctx context.Context, d operations.Deployment, date statement.Date) ([]db.Break, error) {
	defer d.ReportLockWaits(ctx)()
	operations.ReportActiveRun(ctx, d)
	breaks, verifyErr := d.DB.VerifyContinuity(ctx, date)
	if !db.IsPermissionError(verifyErr) {
		return breaks, verifyErr
	}
	if day, err := d.DB.GetDay(ctx, date); err != nil || day.Breaks == nil {
		return nil, fmt.Errorf("the workers have not checked the continuity of %s since it last changed, "+
			"and this login may not; try again later, or omit --continuity: %w", date, verifyErr)
	}
	d.Reportf("The continuity of %s is the workers' stored result, since this login may not rerun the check.", date)
	return d.DB.ListBreaks(ctx, date)
}

// FindDamage returns a [Verification] of date with only Day and Findings set.
func FindDamage(ctx context.Context, d operations.Deployment, date statement.Date) (v Verification, err error) {
	if v.Day, err = d.DB.RecountDay(ctx, date); err != nil {
		return v, err
	}
	if v.Findings, err = d.DB.VerifyDay(ctx, date); err != nil {
		return v, err
	}
	if len(v.Findings) > 0 || v.Damaged > 0 {
		// Verification must also work on a standby and for a read-only auditor, so this failure is only a warning.
		if err := d.DB.RecordDamage(ctx, date); err != nil {
			d.Reportf(
				`Warning: "starter status --check" will not include this result, which could not be stored: %v`,
				err,
			)
		}
		v.Damaged = int64(len(v.Findings))
	}
	return v, nil
}

// Err returns an error that describes the most severe finding, or nil if there is none.
func (v Verification) Err() error {
	switch {
	case v.SealCheck.Err() != nil:
		return v.SealCheck.Err()
	case v.Expired:
		return nil
	case v.Waiting < 0:
		return fmt.Errorf(
			"%s is missing %s that its receipts reference; rows were deleted from daybook.pool manually, "+
				"so restore them from a backup",
			v.Date,
			operations.FormatCount(-v.Waiting, "pool row"),
		)
	case len(v.Findings) > 0 && v.Closed:
		return fmt.Errorf(`%s has %s missing or altered; run "starter repair %[1]s --reason TEXT"`,
			v.Date, operations.FormatCount(len(v.Findings), "statement"))
	case len(v.Findings) > 0:
		return fmt.Errorf(`%s has %s missing or altered; run "starter run %[1]s --again" to restore missing ones, `+
			`and "starter repair %[1]s --reason TEXT" for altered ones; if some remain, see docs/runbook.md`,
			v.Date, operations.FormatCount(len(v.Findings), "statement"))
	case countOpenBreaks(v.Breaks) > 0:
		return fmt.Errorf("%s has %s whose opening balance is not the account's previous closing balance; "+
			"have the missing or corrected statements sent, and run the day again; "+
			`if a break is correct, run "starter breaks accept %[1]s ID --reason TEXT"`,
			v.Date, operations.FormatCount(countOpenBreaks(v.Breaks), "statement"))
	}
	return nil
}

// Validate checks the date range.
func (in VerifyInput) Validate() error { return operations.ValidateDateRange(in.DateRange) }

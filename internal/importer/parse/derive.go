package parse

// Some banks send a closing balance and no opening balance. This file derives the opening balance when --derive-opening
// is set.
//
// A derived opening balance always satisfies the balance check, which therefore cannot detect missing entries. It is
// derived only if there is no indication that entries are missing or belong to another statement.

// NoOpening is the stored reason of a statement that is invalid for lack of an opening balance. It must never change.
const NoOpening = "has no opening balance"

// missingOpeningCounts counts the statements whose only defect is a missing opening balance.
type missingOpeningCounts struct {
	// derivable counts those whose opening balance can be derived. possiblyIncomplete counts the others.
	derivable, possiblyIncomplete int
}

// isDirectlyFollowedBy reports whether next is unambiguously the page after p in the same statement.
func (p *Page) isDirectlyFollowedBy(next *Page) bool {
	bothClose := p.Closing.Amount.IsSet() && !p.Closing.Interim && next.Closing.Amount.IsSet()
	return next.LastPage == p.LastPage+1 &&
		(!bothClose || next.Number == p.Number && next.Closing.Date == p.Closing.Date)
}

// deriveOpening computes the opening balance of p from its closing balance and entries, if nothing else is missing and
// [File.DeriveOpening] is set. It leaves the opening date unset, because the date is part of the ID. A numbered
// statement therefore has the same ID as when it is imported as invalid.
func (j *Joiner) deriveOpening(p *Page) {
	switch {
	case p.Opening.Amount.IsSet() || !p.Closing.Amount.IsSet() || p.invalidReason != "" ||
		p.HasEarlierPage || p.HasLaterPage:
		return
	case p.mayLackPage || p.MayContinue || p.Closing.Interim || p.entryCount < p.DeclaredEntries:
		j.missingOpenings.possiblyIncomplete++
		return
	}
	j.missingOpenings.derivable++
	if j.file.DeriveOpening {
		p.Opening.Amount, p.openingDerived = p.Closing.Amount.Sub(p.credits).Add(p.debits), true
	}
}

// emitWarnings reports the counts to f. The stored reason cannot include this advice, because its wording is fixed.
func (w missingOpeningCounts) emitWarnings(f *File) {
	switch {
	case w.derivable > 0 && f.DeriveOpening:
		f.AddWarning(
			"the opening balance of %d of the statements is derived from the closing balance and the entries; "+
				"such a statement always adds up, so only the continuity check can detect a missing entry",
			w.derivable,
		)
	case w.derivable > 0:
		f.AddWarning(
			"there is a closing balance but no opening balance in %d of the statements; if the bank never sends "+
				"one, import the file with --derive-opening, which derives it from the closing balance and the entries",
			w.derivable,
		)
	}
	if w.possiblyIncomplete > 0 {
		f.AddWarning(
			"--derive-opening cannot supply the opening balance of %d of the statements, because a page or an "+
				"entry may be missing; ask the bank for the complete statements, or for their opening balances",
			w.possiblyIncomplete,
		)
	}
}

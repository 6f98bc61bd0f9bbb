package parse

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/statement"
)

// Limits on the statements that are buffered until their next page. When a limit is exceeded, the oldest is emitted,
// and is invalid if it lacks a page.
const (
	maxUnfinished      = 16
	maxUnfinishedBytes = details.MaxBytes * 3 / 2
)

// Joiner joins the pages of a file into statements, and emits them. Pages of different accounts may be interleaved.
type Joiner struct {
	file *File
	// unfinished holds the statements that may have another page, oldest first, and at most one for each account.
	unfinished []*Page
	// pageCount is the number of pages that have been added.
	pageCount       int
	missingOpenings missingOpeningCounts
}

// NewJoiner returns a Joiner that emits its statements to f.
func NewJoiner(f *File) *Joiner { return &Joiner{file: f} }

// IsWaitingFor reports whether next continues one of the unfinished statements.
func (j *Joiner) IsWaitingFor(next *Page) bool {
	return slices.ContainsFunc(j.unfinished, func(p *Page) bool { return p.IsContinuedBy(next) })
}

func (p *Page) hasSameAccount(other *Page) bool {
	return p.Account == other.Account && p.Currency == other.Currency
}

// isMarkedAsBefore reports whether the bank's page numbering marks next as being on a later page than p.
func (p *Page) isMarkedAsBefore(next *Page) bool {
	return next.HasEarlierPage || p.MayContinue && next.LastPage > p.LastPage
}

// IsContinuedBy reports whether next is a later page of the statement that p begins. No single indicator is sufficient:
// some banks assign each page a different statement number, and some begin every page with a non-interim opening
// balance.
func (p *Page) IsContinuedBy(next *Page) bool {
	balancesMatch, sameNumber := next.Opening.Amount.Equal(p.Closing.Amount), next.Number == p.Number
	switch {
	case !p.hasSameAccount(next):
		return false
	case next.Opening.Interim:
		return balancesMatch || sameNumber
	case !p.isMarkedAsBefore(next):
		return balancesMatch && sameNumber && next.FirstPage == p.LastPage+1
	case !next.NumberedByMessage || p.Closing.Interim || !p.Closing.Amount.IsSet() || !next.Opening.Amount.IsSet():
		return true
	}
	// Both pages appear to be complete statements, so next may be the account's next statement in the same message.
	return sameNumber && next.Opening.Date == p.Opening.Date ||
		(balancesMatch || sameNumber) && next.Closing.Date == p.Closing.Date
}

// appendPage appends next to p, and rejects the statement if a page between them is missing or repeated.
func (p *Page) appendPage(next *Page) error {
	// Explicitly paginated pages may omit the interim balances, or each repeat the balances of the whole statement, so
	// their balances are not compared. The check of the final closing balance covers all pages.
	marked := p.isMarkedAsBefore(next)
	numbered := marked || next.Number == p.Number
	switch {
	case !marked && !next.Opening.Amount.Equal(p.Closing.Amount):
		p.Reject("a page is missing or repeated: one closes with %s, and the next, on line %d, opens with %s",
			p.Closing.Amount, next.Line, next.Opening.Amount)
	case numbered && p.LastPage > 0 && next.FirstPage > p.LastPage+1:
		p.Reject("a page is missing or repeated: page %d, on line %d, follows page %d",
			next.FirstPage, next.Line, p.LastPage)
	case numbered && p.LastPage > 1 && next.FirstPage == p.LastPage && bytes.HasSuffix(p.entries, next.entries):
		p.Reject("page %d is repeated", p.LastPage)
	}
	p.invalidReason = cmp.Or(p.invalidReason, next.invalidReason)
	p.mayLackPage = p.mayLackPage || !p.isDirectlyFollowedBy(next)
	p.entryCount, p.DeclaredEntries = p.entryCount+next.entryCount, max(p.DeclaredEntries, next.DeclaredEntries)
	if marked && !p.Opening.Amount.IsSet() {
		p.Opening = next.Opening
	}
	if !marked || next.Closing.Amount.IsSet() {
		p.Closing = next.Closing
	}
	p.LastPage, p.HasLaterPage, p.MayContinue = next.LastPage, next.HasLaterPage, next.MayContinue
	p.FallbackDate = cmp.Or(next.FallbackDate, p.Closing.Date, p.FallbackDate)
	p.credits, p.debits = p.credits.Add(next.credits), p.debits.Add(next.debits)
	p.entries, p.text = append(p.entries, next.entries...), append(p.text, next.text...)
	return p.AddSize(next.size)
}

// AddPage joins p to the unfinished statement that it continues, or begins a new statement with it. A statement is
// emitted as soon as no further page can belong to it.
func (j *Joiner) AddPage(p *Page) error {
	j.pageCount++
	p.mayLackPage = p.LastPage > 1
	p.SetCurrency(p.Opening.Currency)
	p.SetCurrency(p.Closing.Currency)
	if len(p.Account)+len(p.Currency)+len(p.Number) > MaxFieldBytes {
		return p.newIDTooLongProblem() // checked here too, so that such a page is never held in memory
	}
	if i := slices.IndexFunc(j.unfinished, p.hasSameAccount); i >= 0 {
		earlier := j.unfinished[i]
		j.unfinished = slices.Delete(j.unfinished, i, i+1)
		if earlier.IsContinuedBy(p) {
			if err := earlier.appendPage(p); err != nil {
				return err
			}
			p = earlier
		} else {
			p.mayLackPage = p.mayLackPage || earlier.Closing.Interim || earlier.HasLaterPage
			j.emitStatement(earlier)
		}
	}
	if !p.Closing.Interim && !p.HasLaterPage && !p.MayContinue {
		j.emitStatement(p)
		return nil
	}
	j.unfinished = append(j.unfinished, p)
	for j.isOverLimit() {
		j.emitStatement(j.unfinished[0])
		j.unfinished = slices.Delete(j.unfinished, 0, 1)
	}
	return nil
}

func (j *Joiner) isOverLimit() bool {
	size := 0
	for _, p := range j.unfinished {
		size += p.size
	}
	return len(j.unfinished) > maxUnfinished || size > maxUnfinishedBytes
}

// Close emits the statements that are still unfinished at the end of the file. It returns an error if the file had
// no statement at all.
func (j *Joiner) Close() error {
	for _, p := range j.unfinished {
		j.emitStatement(p)
	}
	j.missingOpenings.emitWarnings(j.file)
	if j.pageCount == 0 && !j.file.IsRejected() {
		return fmt.Errorf(
			"this %s file contains no statement; check that it is the correct file",
			j.file.Summary.Format,
		)
	}
	return nil
}

// emitStatement emits the statement joined in p, or reports a problem if it cannot be identified or stored.
func (j *Joiner) emitStatement(p *Page) {
	reason := ""
	if p.invalidReason != "" {
		reason = " (" + p.invalidReason + ")"
	}
	j.deriveOpening(p)
	p.checkComplete()
	date := cmp.Or(p.Closing.Date, p.FallbackDate, p.Opening.Date)
	s := statement.Statement{
		ID: p.buildID(date), Date: date, Account: p.Account, Currency: p.Currency,
		Opening: p.Opening.Amount, Credits: p.credits, Debits: p.debits, Closing: p.Closing.Amount,
		Details: p.encodeDetails(),
	}
	switch err := details.Check(s.Details); {
	case p.Account == "":
		j.file.ReportProblem(NewLineProblem(p.Line, "the statement names no account, so it cannot be given an ID"))
	case date.IsZero():
		j.file.ReportProblem(
			NewLineProblem(p.Line, "the statement has no balance with a date%s; is the file truncated?", reason),
		)
	case len(s.ID) > MaxFieldBytes:
		j.file.ReportProblem(p.newIDTooLongProblem())
	case err != nil:
		j.file.ReportProblem(NewLineProblem(p.Line, "%v", err))
	default:
		j.file.Emit(&s, p.invalidReason)
	}
}

// checkComplete rejects the statement unless it has all its pages and non-interim balances in chronological order.
func (p *Page) checkComplete() {
	switch {
	case p.HasEarlierPage:
		p.Reject("a page is missing: the statement begins on page %d", p.FirstPage)
	case p.HasLaterPage:
		p.Reject("a page is missing: the statement ends on a page that is not the last")
	case !p.Opening.Amount.IsSet():
		p.Reject(NoOpening)
	case !p.Closing.Amount.IsSet():
		p.Reject("has no closing balance")
	case p.Opening.Interim:
		p.Reject("a page is missing: the statement opens with an interim balance")
	case p.Closing.Interim:
		p.Reject("a page is missing: the statement closes with an interim balance")
	case !p.Closing.Date.IsZero() && p.Opening.Date.After(p.Closing.Date):
		p.Reject("closes on %s, before it opens on %s", p.Closing.Date, p.Opening.Date)
	}
}

func (p *Page) newIDTooLongProblem() Problem {
	return NewLineProblem(p.Line, "the statement's account and number are too long for an ID, which may have %d bytes",
		MaxFieldBytes)
}

package camt

import (
	"slices"
	"strconv"
	"strings"
)

// pagination is the position of a message (MsgPgntn) or of a statement (StmtPgntn) among its pages.
type pagination struct {
	number      int  // 0 if PgNb is absent
	hasNextPage bool // another page follows
	// messageID and creationDate come from the message header. The pages of one message share at least one of them.
	messageID, creationDate string
}

func parsePagination(n *node) pagination {
	number, _ := strconv.Atoi(n.getText("PgNb")) // 0 if there is none
	last := slices.Contains([]string{"", "true", "1", "yes", "y"}, strings.ToLower(n.getText("LastPgInd")))
	return pagination{number: number, hasNextPage: !last}
}

func (p pagination) isFollowedBy(next pagination) bool {
	return p.hasNextPage && next.number == p.number+1 &&
		(next.messageID == p.messageID || next.creationDate == p.creationDate)
}

// enqueueStatement makes s the pending statement, and passes the previous one to the joiner. s is nil at the end of the
// file. This one-statement lookahead determines which statements require another page.
//
// One page of a message may contain several statements. Only the first can require the previous page, and only the last
// can require the next page. If two consecutive pages are in the file and share no statement, neither is required.
func (c *reader) enqueueStatement(s *stmtElement) error {
	previous := c.pending
	c.pending = s
	if s != nil {
		s.LastPage = s.pagination.number
		s.HasLaterPage, s.MayContinue = s.pagination.hasNextPage, s.pagination.hasNextPage
		// The second condition is for banks that number their pages from 0.
		s.HasEarlierPage = s.LastPage > 1 || previous != nil && previous.pagination.isFollowedBy(s.pagination)
	}
	if previous == nil {
		return nil
	}
	if s != nil && (s.messageNumber == previous.messageNumber || c.isPageBreakBetween(previous, s)) {
		previous.HasLaterPage = previous.HasLaterPage && !previous.NumberedByMessage
		s.HasEarlierPage = s.HasEarlierPage && !s.NumberedByMessage
	}
	if !previous.NumberedByMessage || previous.HasEarlierPage { // the number of the first page is part of the ID
		previous.FirstPage = previous.LastPage
	}
	return c.joiner.AddPage(previous.Page)
}

// isPageBreakBetween reports whether a message page boundary lies exactly between previous and s: s begins the next
// page, and does not continue any earlier statement.
func (c *reader) isPageBreakBetween(previous, s *stmtElement) bool {
	return previous.NumberedByMessage && previous.pagination.isFollowedBy(s.pagination) &&
		!previous.IsContinuedBy(s.Page) && !c.joiner.IsWaitingFor(s.Page)
}

// endMessage counts a message page that contains no statement as a page of the pending statement.
func (c *reader) endMessage() {
	s := c.pending
	if s != nil && s.NumberedByMessage && s.messageNumber < c.messageCount && s.pagination.isFollowedBy(c.pagination) {
		s.pagination, s.LastPage, s.HasLaterPage = c.pagination, c.pagination.number, c.pagination.hasNextPage
	}
}

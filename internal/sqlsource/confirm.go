package sqlsource

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// checkName identifies a check that refuses a query, unless a comment in the query confirms that its author means it:
//
//	/* daybook:confirm row-security */
type checkName string

const (
	checkNoDate        checkName = "no-date"
	checkRowSecurity   checkName = "row-security"
	checkTimestampZone checkName = "timestamp-zone"
	checkCalendarDate  checkName = "calendar-date"
	checkDateColumn    checkName = "date-column"
)

var checkNames = []checkName{checkNoDate, checkRowSecurity, checkTimestampZone, checkCalendarDate, checkDateColumn}

var confirmationPattern = regexp.MustCompile(`daybook:\s*confirm\b[ \t]*([\w-]*)`)

// parseConfirmations returns the checks that the comments of sql confirm.
func parseConfirmations(sql string) (confirmed []checkName, err error) {
	_, comments := tokenize(sql)
	for _, match := range confirmationPattern.FindAllStringSubmatch(strings.Join(comments, "\n"), -1) {
		name := checkName(match[1])
		if !slices.Contains(checkNames, name) {
			return nil, fmt.Errorf("%w: invalid name %.40q after daybook:confirm: expected one of %v",
				ErrQuery, name, checkNames)
		}
		confirmed = append(confirmed, name)
	}
	return confirmed, nil
}

// refusal is a reason why a query can lose rows. Its texts contain no row data.
type refusal struct {
	check checkName
	// cause describes the query, correction how to change it, and exemption when it is right as it is.
	cause, correction, exemption string
}

func (r refusal) String() string {
	return fmt.Sprintf("%s; %s; or, if %s, add /* daybook:confirm %s */ to the query",
		r.cause, r.correction, r.exemption, r.check)
}

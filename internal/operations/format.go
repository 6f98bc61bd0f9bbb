package operations

import (
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// FormatCount formats n with noun, such as "1 row" or "2 rows". The plural of noun must be formed with "s".
func FormatCount[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// FormatTimestamp formats t in the layout used by all messages, such as "2026-01-15 17:00:00 UTC".
func FormatTimestamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// FormatReason returns a.Reason, or a placeholder if it is empty, for changes whose reason is optional.
func FormatReason(a model.Author) string {
	if a.Reason == "" {
		return "no reason given"
	}
	return a.Reason
}

// FormatRunCommand returns the command that retries a failed run. Without --relist, the retry of a failed relist would
// settle the day without listing it.
func FormatRunCommand(date statement.Date, relist bool) string {
	if relist {
		return fmt.Sprintf("starter run %s --relist", date)
	}
	return fmt.Sprintf("starter run %s", date)
}

package importer

import (
	"regexp"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
	"github.com/daybook/daybook/internal/importer/tabular"
)

var (
	containsXML     = regexp.MustCompile(`<\?xml\s|<([\w.-]+:)?(Document|BkToCstmr\w+|Stmt|OFX)([\s>]|$)`)
	containsSWIFT   = regexp.MustCompile(`\{1:F|^\W*:(20|25|61):`)
	containsBalance = regexp.MustCompile(`:6[02][FM]: ?[CD] ?\d{6}`)
	// containsReport matches the [unsupportedFiles] types that contain bank data.
	containsReport = regexp.MustCompile(`^(OFXHEADER|!Type:|%PDF-|01,.*,2/$)`)
)

// mixedFormatCheck detects statements of a second format in the text that a reader skips. Without it, importing a
// concatenation of two formats would silently drop the statements of one.
type mixedFormatCheck struct {
	file  *parse.File
	table *tabular.Reader
}

// checkSkippedLine returns an error if statements of any format begin in a line that a reader is about to skip, such as
// a title, a preamble or a trailer.
func (c mixedFormatCheck) checkSkippedLine(text string, line int) error {
	text = strings.TrimSpace(text[:min(len(text), parse.HeadBytes)])
	switch {
	case len(text) < len(":20:"):
		return nil
	case c.table.HasIDKey(text):
		return c.newMixedFormatError("JSON", line)
	case c.table.IsCSVLike(text):
		return c.newMixedFormatError("a table of statements", line)
	}
	return c.checkFreeText(text, line)
}

// checkFreeText is the subset of checkSkippedLine that applies to a bank's free text, which may resemble CSV or JSON.
func (c mixedFormatCheck) checkFreeText(text string, line int) error {
	switch {
	case containsXML.MatchString(text):
		return c.newMixedFormatError("XML", line)
	case c.file.Summary.Format != "MT940" && (containsSWIFT.MatchString(text) || containsBalance.MatchString(text)):
		return c.newMixedFormatError("MT940", line)
	case containsBalance.MatchString(text):
		return parse.NewLineProblem(line,
			"an MT940 balance field is in the middle of this line; each field must start on a new line")
	case containsReport.MatchString(text):
		return c.newMixedFormatError("another kind of report", line)
	}
	return nil
}

func (c mixedFormatCheck) newMixedFormatError(formatName string, line int) error {
	return parse.NewLineProblem(line,
		"%s begins here, but the rest of the file is %s; put each format in a separate file",
		formatName, c.file.Summary.Format)
}

package tabular

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
)

const (
	delimiters = ",;\t|"
	// maxTitleRows is the maximum number of rows before the header.
	maxTitleRows = 50
)

var errNotATable = errors.New("this is not a table or a supported bank format; the supported formats are CSV " +
	"(with a comma, semicolon, tab or | between the cells), JSON Lines, camt.053 and MT940; " +
	"convert fixed-width text to CSV, or " + parse.AdviceRequestStatements)

var (
	// paddingPattern matches the spaces that align the columns of fixed-width text.
	paddingPattern = regexp.MustCompile(`\S {3,}\S|\d {2}\S`)
	// shortName matches what may be the header of a table with one column.
	shortName = regexp.MustCompile(`^\pL[\pL_.#-]*( [\pL_.#-]+){0,2}$`)
)

// header describes the row in which a file names its columns.
type header struct {
	delimiter byte
	line      int
	// knownCount is the number of names that map to a field. columnCount is the total number of names.
	knownCount, columnCount int
	hasID                   bool
}

// findHeader detects the delimiter and the header: the first row that names the ID and another field. If there is no
// such row, it returns the closest match, which is correct for a file of only IDs and produces a useful error for any
// other file.
func findHeader(head []byte, names nameMap) header {
	var best header
	for _, delimiter := range []byte(delimiters) {
		rs := newRecordScanner(bytes.NewReader(head), delimiter)
		for n := 0; n <= maxTitleRows && rs.scanRecord(); n++ {
			known, hasID := names.countKnownNames(rs.listCellTexts())
			h := header{
				delimiter:   delimiter,
				line:        rs.Line,
				knownCount:  known,
				columnCount: len(rs.cells),
				hasID:       hasID,
			}
			if best.line == 0 || h.knownCount > best.knownCount ||
				best.knownCount == 0 && h.columnCount > best.columnCount {
				best = h
			}
			if hasID && h.knownCount > 1 {
				break
			}
		}
	}
	return best
}

// readHeader skips the titles above the header, and reads the header. It returns an error if a skipped row looks
// like a statement.
func (t *Reader) readHeader(rs *recordScanner, h header) (*layout, error) {
	var rowAboveHeader error
	found := rs.scanRecord()
	for ; found && rs.Line < h.line; found = rs.scanRecord() {
		if rowAboveHeader != nil {
			continue
		}
		if title := strings.TrimSpace(rs.Text()); scaleWords.MatchString(normalizeWords(title)) {
			t.file.AddWarning(
				"the title %.60q on line %d seems to give a scale, but the amounts are read in major units, "+
					"as they are written; if they are scaled, convert them",
				title,
				rs.Line,
			)
		}
		if len(rs.cells) == h.columnCount && isDataLike(rs.cells) ||
			t.file.CheckSkippedLine(rs.Text(), rs.Line) != nil {
			rowAboveHeader = parse.NewLineProblem(rs.Line,
				"this looks like a statement, but comes before the CSV header on line %d; "+
					"move it below the header, or put each format in a separate file", h.line)
		}
	}
	switch {
	case !found || h.knownCount == 0 && slices.ContainsFunc(rs.listCellTexts(), isDate):
		return nil, cmp.Or(rs.Err(),
			errors.New("there is no header row; add one that names the columns, such as id and business_date"))
	case rs.problem != nil:
		return nil, *rs.problem
	}
	t.file.AddNote("header: line %d", rs.Line)
	names := make([]string, len(rs.cells))
	for i, c := range rs.cells {
		names[i] = cmp.Or(strings.TrimSpace(c.text), fmt.Sprintf("column %d", i+1))
	}
	l, err := t.newLayout(names)
	if err == nil {
		err = t.requireColumns(l)
	}
	if err != nil {
		return l, parse.NewLineProblem(rs.Line, "%v", err)
	}
	return l, rowAboveHeader
}

// isDataLike reports whether a row has more cells with digits than a title would.
func isDataLike(cells []cell) bool {
	numericCount := 0
	for _, c := range cells {
		if strings.ContainsAny(c.text, "0123456789") {
			numericCount++
		}
	}
	return numericCount >= 4 || numericCount == len(cells) && numericCount > 1
}

// isTableHeader reports whether the rows starting at h have a tabular structure, regardless of the column names. head
// is the start of the file.
func (h header) isTableHeader(head []byte) bool {
	var rows, matchingRows int
	for rs := newRecordScanner(bytes.NewReader(head), h.delimiter); rows < maxTitleRows && rs.scanRecord(); {
		texts := rs.listCellTexts()
		switch {
		case rs.Line < h.line:
			continue
		case rs.Line == h.line && slices.ContainsFunc(texts, paddingPattern.MatchString):
			return false
		case rs.Line == h.line && h.columnCount == 1 && (len(texts[0]) > 60 || !shortName.MatchString(texts[0])):
			return false
		case len(texts) == h.columnCount &&
			(h.columnCount > 1 || rs.Line == h.line || !strings.Contains(texts[0], " ")):
			matchingRows++
		}
		rows++
	}
	return 2*matchingRows > rows && (rows > 1 || h.line == 1)
}

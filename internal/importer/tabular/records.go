package tabular

import (
	"bytes"
	"io"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
)

// recordScanner reads delimited text. Unlike encoding/csv, it limits the size of a record, accepts CR as a line end,
// keeps CRLF inside quotes, and reports which cells were quoted.
type recordScanner struct {
	*parse.Scanner
	delimiter byte
	// bounds holds the offset at which each cell of the record ends.
	bounds []int
	cells  []cell
	// problem is the syntax error in the current record, or nil.
	problem *parse.Problem
}

// cell is one value of a record. Spaces around it are removed, but not those inside its quotes.
type cell struct {
	text   string
	quoted bool
	// literal is true if the text was written as ="text".
	literal bool
}

func newRecordScanner(r io.Reader, delimiter byte) *recordScanner {
	rs := &recordScanner{delimiter: delimiter}
	rs.Scanner = parse.NewScanner(r, rs.splitRecord)
	return rs
}

// splitRecord finds the end of a record. A quote is special only at the start of a cell, or in a literal there.
func (rs *recordScanner) splitRecord(data []byte, atEOF bool) (int, []byte, error) {
	rs.bounds = rs.bounds[:0]
	blank := true
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == rs.delimiter:
			if blank = true; len(rs.bounds) < maxColumns {
				rs.bounds = append(rs.bounds, i)
			}
		case c == '\n' || c == '\r':
			rs.bounds = append(rs.bounds, i)
			if end := parse.FindLineEnd(data, i, atEOF); end > 0 {
				return end, data[:end], nil
			}
			return 0, nil, nil
		case c == '"' && blank: // blank stays true, so that the second half of a doubled quote reopens the text
			length := bytes.IndexByte(data[i+1:], '"')
			if length < 0 {
				length = len(data)
			}
			i += 1 + length
		case c == '=' && blank:
			blank = false
			if length := measureLiteral(data[i:]); length > 0 && rs.isCellEnd(data[i+length:]) {
				i += length - 1
			}
		case c != ' ':
			blank = false
		}
	}
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	rs.bounds = append(rs.bounds, len(data))
	return len(data), data, nil
}

// isCellEnd reports whether rest has only spaces before the next delimiter, line end or end of data.
func (rs *recordScanner) isCellEnd(rest []byte) bool {
	rest = bytes.TrimLeft(rest, " ")
	return len(rest) == 0 || rest[0] == rs.delimiter || rest[0] == '\r' || rest[0] == '\n'
}

// scanRecord advances to the next record that is not empty.
func (rs *recordScanner) scanRecord() bool {
	for rs.Scan() {
		rs.cells, rs.problem = rs.cells[:0], nil
		if len(rs.bounds) > maxColumns {
			rs.problem = new(parse.NewLineProblem(rs.Line, "the row has more than %d columns", maxColumns))
			return true
		}
		record, start, hasContent := rs.Text(), 0, false
		if strings.IndexByte(record, 0) >= 0 {
			rs.problem = new(parse.NewLineProblem(rs.Line,
				"the row contains a NUL byte, so the file is corrupt or is not text"))
			return true
		}
		for _, end := range rs.bounds {
			c := unwrapLiteral(rs.unquoteCell(strings.TrimSpace(record[start:end])))
			rs.cells, start, hasContent = append(rs.cells, c), end+1, hasContent || c.text != ""
		}
		if hasContent && record != "\x1a" { // Ctrl-Z, the end-of-file mark of DOS
			return true
		}
	}
	return false
}

func (rs *recordScanner) listCellTexts() (texts []string) {
	for _, c := range rs.cells {
		texts = append(texts, c.text)
	}
	return texts
}

func (rs *recordScanner) unquoteCell(text string) cell {
	if text == "" || text[0] != '"' {
		return cell{text: text}
	}
	inner, closed := strings.CutSuffix(text[1:], `"`)
	unquoted := strings.ReplaceAll(inner, `""`, `"`)
	if !closed || strings.Count(inner, `"`) != 2*(len(inner)-len(unquoted)) {
		rs.problem = new(parse.NewColumnProblem(rs.Line, strconv.Itoa(len(rs.cells)+1),
			"%.40q has a quote that is not closed; a quote inside a quoted cell must be written twice", text))
		return cell{text: text}
	}
	return cell{text: unquoted, quoted: true}
}

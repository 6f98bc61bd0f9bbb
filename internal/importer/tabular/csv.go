package tabular

import (
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
)

// ReadCSV reads the rows of a CSV file, and emits their statements. head is the start of text.
func (t *Reader) ReadCSV(text io.Reader, head []byte) error {
	h := findHeader(head, t.names)
	if !h.hasID && h.knownCount < 2 && h.columnCount > 0 && !h.isTableHeader(head) {
		return errNotATable
	}
	t.file.Summary.Format = "CSV"
	t.file.AddNote("delimiter: %q", h.delimiter)
	rs := newRecordScanner(text, h.delimiter)
	l, err := t.readHeader(rs, h)
	if err != nil {
		return err
	}
	t.reportLayout(l)
	t.warnOfQualifiers(l)
	names := slices.Clone(rs.cells)
	for !t.file.IsStopped() && rs.scanRecord() {
		switch {
		case rs.problem != nil:
			t.file.ReportProblem(*rs.problem)
		case len(rs.cells) != len(names):
			if len(rs.cells) == 1 && !t.file.IsRejected() {
				if err := t.file.CheckSkippedLine(rs.Text(), rs.Line); err != nil {
					return err
				}
			}
			t.file.ReportProblem(parse.NewLineProblem(rs.Line,
				"the number of cells is %d in this row but %d in the header; "+
					"look for a missing cell, or a %q outside quotes",
				len(rs.cells), len(names), h.delimiter))
		case !slices.EqualFunc(rs.cells, names, hasSameText): // concatenated files repeat the header
			t.readRow(l, rs)
		}
	}
	return t.finishFile(rs.Err())
}

func hasSameText(a, b cell) bool {
	return strings.TrimPrefix(a.text, parse.ByteOrderMark) == b.text
}

func (t *Reader) readRow(l *layout, rs *recordScanner) {
	r := row{line: rs.Line, size: len(rs.Bytes()), layout: l}
	detailsSize := 0
	for i, c := range rs.cells {
		f := l.fields[i]
		if f == fieldOther || f == fieldDetails && !strings.HasPrefix(c.text, "{") {
			detailsSize += parse.EstimateQuotedSize(c.text)
		}
		if max(detailsSize, len(c.text)) > details.MaxBytes {
			t.file.ReportProblem(parse.NewColumnProblem(r.line, l.names[i],
				"the row is larger than %d MiB, the limit for its details", details.MaxBytes>>20))
			return
		}
		switch f {
		case fieldOther:
			if c.text != "" {
				r.extraColumns = append(r.extraColumns, member{l.names[i], parse.QuoteJSON(c.text)})
			}
		case fieldID, fieldAccount, fieldRegion:
			var err error
			if r.cells[f], err = parseIdentifier(c); err != nil {
				t.file.ReportProblem(parse.NewColumnProblem(r.line, f.String(), "%v", err))
			}
		case fieldDetails:
			r.cells[f] = encodeDetailsCell(c.text)
		case fieldCurrency, fieldOpeningSign, fieldCreditsSign, fieldDebitsSign, fieldClosingSign:
			r.cells[f] = unescapeFormula(strings.TrimSpace(c.text))
		default:
			r.cells[f] = strings.TrimSpace(c.text)
		}
	}
	t.addRow(&r)
}

// encodeDetailsCell returns the details cell text as JSON. Free text becomes a JSON string. Text that begins with "{"
// is returned unchanged, so that it is rejected later if it is malformed.
func encodeDetailsCell(text string) string {
	switch text = strings.TrimSpace(text); {
	case text == "" || text == "null":
		return ""
	case text[0] == '{' || json.Valid([]byte(text)):
		return text
	}
	return string(parse.QuoteJSON(text))
}

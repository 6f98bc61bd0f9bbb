package tabular

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
)

const jsonSpace = " \t\r\n"

// ReadJSON reads JSON objects, and emits their statements. The objects may be one on each line, indented over
// several lines, or in an array.
func (t *Reader) ReadJSON(text io.Reader) error {
	t.file.Summary.Format = "JSON Lines"
	var (
		objects = objectReader{Reader: t, layout: &layout{}}
		s       = parse.NewScanner(text, splitJSON)
		inArray bool
	)
	for !t.file.IsStopped() && s.Scan() {
		switch token := s.Bytes(); {
		case token[0] == '{':
			if err := objects.readObject(token, s.Line); err != nil {
				return err
			}
		case token[0] == '[' && !inArray:
			t.file.Summary.Format, inArray = "JSON array", true
		case token[0] == ']' && inArray:
			inArray = false
		case len(bytes.Trim(token, jsonSpace+","+parse.ByteOrderMark)) > 0:
			if err := t.file.CheckSkippedLine(s.Text(), s.Line); err != nil && !t.file.IsRejected() {
				return err
			}
			t.file.ReportProblem(parse.NewLineProblem(s.Line, "%.40q is not a JSON object", token))
		}
	}
	if inArray && !t.file.IsStopped() && s.Err() == nil {
		return parse.NewLineProblem(s.NextLine, "the array is not closed, so the file is truncated; export it again")
	}
	return t.finishFile(s.Err())
}

// splitJSON is a [bufio.SplitFunc]. Each token is an object, a bracket of the outer array, the spaces and commas
// between objects, or the rest of a line of other text.
func splitJSON(data []byte, atEOF bool) (int, []byte, error) {
	var end int
	switch gap := len(data) - len(bytes.TrimLeft(data, jsonSpace+","+parse.ByteOrderMark)); {
	case len(data) == 0:
		return 0, nil, nil
	case gap > 0:
		end = gap
	case data[0] == '[' || data[0] == ']':
		end = 1
	case data[0] == '{':
		end = findValueEnd(data)
	default:
		end = bytes.IndexAny(data, "\r\n")
	}
	if end < 0 {
		if !atEOF {
			return 0, nil, nil
		}
		end = len(data)
	}
	return end, data[:end], nil
}

// findValueEnd returns the length of the string, object or array at the start of data, or -1 if data ends first. A
// value that is known to be malformed at a line end is terminated there, so that the following lines can still be
// checked.
func findValueEnd(data []byte) int {
	depth, inString, last := 0, false, byte(0)
	for i := 0; i < len(data); i++ {
		c := data[i]
		switch {
		case c == '\n' && (inString || bytes.HasPrefix(data[i+1:], []byte("{")) && strings.IndexByte("[,:", last) < 0):
			return i
		case c <= ' ':
			continue
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
		if last = c; depth == 0 && !inString {
			return i + 1
		}
	}
	return -1
}

// readMembers splits a valid JSON object into its members. It keeps their order, repeated keys, and the exact text of
// their values, which are slices of object. It resets decoder, so one can be reused.
func readMembers(decoder *jsontext.Decoder, object []byte) ([]member, error) {
	decoder.Reset(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	readValue := func() []byte {
		value, _ := decoder.ReadValue() // object is valid
		end := int(decoder.InputOffset())
		return object[end-len(value) : end]
	}
	members := make([]member, 0, fieldDetails+1)
	for _, _ = decoder.ReadToken(); decoder.PeekKind() == '"'; {
		if len(members) == maxColumns {
			return nil, fmt.Errorf(`the object has more than %d keys; move some under the key "details"`, maxColumns)
		}
		name, err := unquoteJSON(readValue())
		if err != nil {
			return nil, err
		}
		members = append(members, member{name, readValue()})
	}
	return members, nil
}

func unquoteJSON(quoted []byte) (text string, err error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1]), nil
	}
	if details.Check(quoted) != nil {
		return "", fmt.Errorf(`%.40q contains \u0000 or half of a surrogate pair, or is too long`, quoted)
	}
	err = json.Unmarshal(quoted, &text)
	return text, err
}

// objectReader turns objects into rows.
type objectReader struct {
	*Reader
	// layout is that of the previous object. The next one usually has the same keys.
	layout *layout
	// started is true once the first object has been read.
	started bool
	decoder jsontext.Decoder
}

// readObject converts object to a row. It returns an error only if the keys of the first object make the whole file
// unusable. Other problems are reported to o.file.
func (o *objectReader) readObject(object []byte, line int) error {
	if !json.Valid(object) {
		o.file.ReportProblem(newSyntaxProblem(object, line))
		return nil
	}
	members, err := readMembers(&o.decoder, object)
	if err == nil {
		err = o.updateLayout(members)
	}
	if !o.started {
		if err = cmp.Or(err, o.requireColumns(o.layout)); err != nil {
			return parse.NewLineProblem(line, "%v", err)
		}
		o.started = true
		o.reportLayout(o.layout)
	}
	if err != nil {
		o.file.ReportProblem(parse.NewLineProblem(line, "%v", err))
		return nil
	}
	r := row{line: line, size: len(object), layout: o.layout}
	for i, m := range members {
		if f := o.layout.fields[i]; f == fieldOther {
			r.extraColumns = append(r.extraColumns, member{m.name, bytes.Clone(m.value)})
		} else if err := r.setCell(f, m.value); err != nil {
			o.file.ReportProblem(parse.NewColumnProblem(line, f.String(), "%v", err))
			return nil // the problem is reported, and the next object may have further errors
		}
	}
	o.addRow(&r)
	return nil
}

// updateLayout makes o.layout match an object's keys.
func (o *objectReader) updateLayout(members []member) error {
	if slices.EqualFunc(members, o.layout.names, func(m member, name string) bool { return m.name == name }) {
		return nil
	}
	names := make([]string, len(members))
	for i, m := range members {
		names[i] = m.name
	}
	l, err := o.newLayout(names)
	if err == nil {
		o.layout = l
		o.warnOfQualifiers(l)
	}
	return err
}

// setCell sets the cell of field f from the JSON value.
func (r *row) setCell(f field, value []byte) (err error) {
	switch first := value[0]; {
	case first == 'n': // null
	case f == fieldDetails:
		r.cells[f] = string(value)
	case first == '"':
		if r.cells[f], err = unquoteJSON(value); f != fieldID && f != fieldAccount && f != fieldRegion {
			r.cells[f] = strings.TrimSpace(r.cells[f])
		}
	case first == '-' || '0' <= first && first <= '9':
		r.cells[f], r.isNumber[f] = string(value), true
	default:
		err = fmt.Errorf(`%.40q is neither a string nor a number; use a value such as "abc" or 12.50`, value)
	}
	return err
}

func newSyntaxProblem(object []byte, line int) parse.Problem {
	err := json.Unmarshal(object, new(json.RawMessage))
	p := parse.NewLineProblem(line, "the JSON is not valid: %v", err)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		before := object[:syntax.Offset]
		p.Line += bytes.Count(before, []byte("\n"))
		p.Column = strconv.Itoa(len(before) - 1 - bytes.LastIndexByte(before, '\n'))
	}
	return p
}

// Package mt940 reads SWIFT MT940 and MT950 bank statements. It is not part of the supported API.
//
// A statement is a series of fields. Each begins with a tag at the start of a line, and may continue on further
// lines:
//
//	:20:    the reference of the message, which begins a statement
//	:25:    the account
//	:28C:   the number of the statement and of the page
//	:60F:   the opening balance (:60M: on a later page)
//	:61:    an entry
//	:86:    free text about the entry before it, or about the statement (also :NS:)
//	:62F:   the closing balance (:62M: if another page follows)
//
// [Read] collects lines into fields, and fields into a [parse.Page]. A [parse.Joiner] joins the pages.
//
// A statement with an unparsable field is emitted as invalid, and parsing continues. The field's error is stored as the
// reason and hashed, so its wording must never change.
package mt940

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/daybook/daybook/internal/details"
	"github.com/daybook/daybook/internal/importer/parse"
)

var (
	// tagPattern matches only the known tags, because wrapped text can begin a line with something like ":12:".
	tagPattern = regexp.MustCompile(`^ *:(20|21|25P?|28C?|13D?|34F|6[02][FMfm]?|6[145]|86|90[CD]|NS|940):`)
	// tagStartPattern matches a line that may be the prefix of a tag that is split across two lines.
	tagStartPattern = regexp.MustCompile(`^ *:\w{0,3}$`)
	// messageTypePattern captures the message type, such as 940, from a SWIFT envelope.
	messageTypePattern = regexp.MustCompile(`\{2: ?[IO] ?(\d{3})`)
	// atSignsPattern recognises a file whose lines end in @@, as they did in the German BTX system.
	atSignsPattern = regexp.MustCompile(`@@\s*:25P?:`)
)

// reader is the parser state for one file.
type reader struct {
	file   *parse.File
	joiner *parse.Joiner
	// The current field: its tag, its first line number, its size in the details, and its content so far.
	tag        string
	line, size int
	content    []byte
	// partialTag is a buffered line that may form a tag when concatenated with the next line.
	partialTag string
	// messageLine is the line number at which the current message began.
	messageLine int
	// sawTag20 is true if a line of the current entry's text began with :20:. See isWrappedTime.
	sawTag20 bool

	page *parse.Page
	// hasOpening and hasClosing are true once the page has those balance fields, even if they could not be parsed.
	hasOpening, hasClosing bool
	// entry is the last entry read. It is added to the page once all of its text has been collected.
	entry    *parse.Entry
	text     []byte
	textSize int
}

// Read reads the MT940 statements in text, and emits them to f. head is the start of text.
func Read(f *parse.File, text io.Reader, head []byte) error {
	f.Summary.Format = "MT940"
	m := reader{file: f, joiner: parse.NewJoiner(f)}
	s := parse.NewScanner(text, splitLines)
	atSigns := atSignsPattern.Match(head)
	if atSigns {
		s.Split(splitAtSigns)
	}
	for !f.IsStopped() && s.Scan() {
		if len(s.Bytes()) > details.MaxBytes {
			return parse.NewLineProblem(s.Line, "the line is longer than %d MiB", details.MaxBytes>>20)
		}
		line := strings.Map(dropNonPrintable, s.Text())
		if atSigns {
			line = strings.TrimSuffix(line, "@@")
		}
		if err := m.joinSplitTag(line, s.Line); err != nil {
			return err
		}
	}
	if f.IsStopped() || s.Err() != nil {
		return s.Err()
	}
	if err := cmp.Or(m.readLine(m.partialTag, s.Line), m.endField(), m.endPage()); err != nil {
		return err
	}
	return m.joiner.Close()
}

func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	end := 0
	if i := bytes.IndexAny(data, "\r\n"); i >= 0 {
		end = parse.FindLineEnd(data, i, atEOF)
	} else if atEOF {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

func splitAtSigns(data []byte, atEOF bool) (int, []byte, error) {
	for i, c := range data {
		if c == '\r' || c == '\n' {
			break
		}
		if c == '@' && bytes.HasPrefix(data[i:], []byte("@@")) {
			return i + 2, data[:i+2], nil
		}
	}
	return splitLines(data, atEOF)
}

// dropNonPrintable drops control characters and byte-order marks, for [strings.Map].
func dropNonPrintable(r rune) rune {
	if r < ' ' && r != '\t' || r == '\ufeff' {
		return -1
	}
	return r
}

// isInEntries reports whether a page has started and its closing balance has not been read.
func (m *reader) isInEntries() bool { return m.page != nil && !m.hasClosing }

// joinSplitTag passes text to readLine, after rejoining a tag that is split across two lines.
func (m *reader) joinSplitTag(text string, line int) error {
	partialTag := m.partialTag
	m.partialTag = ""
	if partialTag != "" && m.startsWithTag(partialTag+text) {
		return m.readLine(partialTag+text, line)
	}
	if err := m.readLine(partialTag, line-1); err != nil {
		return err
	}
	if tagStartPattern.MatchString(text) {
		m.partialTag = text
		return nil
	}
	return m.readLine(text, line)
}

// readLine skips any SWIFT envelope on a line, and then begins a new field or adds the line to the current one.
func (m *reader) readLine(rawLine string, line int) error {
	if rawLine == "" {
		return nil
	}
	text, closing := rawLine, strings.HasPrefix(m.tag, "62") || !m.isInEntries()
	if strings.HasPrefix(text, "-}") || strings.HasPrefix(text, "{1:") ||
		closing && strings.IndexAny(text, "-{$") == 0 {
		if kind := messageTypePattern.FindStringSubmatch(text); kind != nil && kind[1] != "940" && kind[1] != "950" {
			formatErr := parse.NewUnsupportedFormatError(
				"a SWIFT MT"+kind[1]+" message, not a statement",
				parse.AdviceRequestStatements,
			)
			return parse.NewLineProblem(line, "%v", formatErr)
		}
		if err := m.endField(); err != nil {
			return err
		}
		_, text, _ = strings.Cut(text, "{4:")
	}
	check := m.file.CheckSkippedLine
	if tag := tagPattern.FindStringSubmatch(text); tag != nil && !m.isWrappedTime(tag[1]) {
		if err := m.endField(); err != nil {
			return err
		}
		m.tag, m.line, text = strings.ToUpper(tag[1]), line, text[len(tag[0]):]
		check, rawLine = m.file.CheckFreeText, text
	}
	// An entry's text is arbitrary, so it is not checked for other formats. If the statement is truncated there, it
	// becomes invalid and the following text is stored in its details.
	if inEntry := m.isInEntries() && (m.tag == "61" || m.tag == "86" || m.tag == "NS"); !inEntry {
		if err := check(rawLine, line); err != nil {
			return err
		}
	}
	if text = strings.TrimRight(text, " \t"); m.tag == "" || text == "" {
		return nil
	}
	m.size += parse.EstimateLineSize(text)
	if m.size > details.MaxBytes {
		return parse.NewLineProblem(m.line, "field :%s: is longer than %d MiB", m.tag, details.MaxBytes>>20)
	}
	m.content = append(append(m.content, text...), '\n')
	return nil
}

// canBeMinutes reports whether tag could also be the minutes of a time, such as 10:20:45, in an entry's text.
func (m *reader) canBeMinutes(tag string) bool {
	return m.tag == "86" && m.isInEntries() && len(tag) == 2 && tag <= "59"
}

// startsWithTag reports whether line unambiguously begins with a tag.
func (m *reader) startsWithTag(line string) bool {
	tag := tagPattern.FindStringSubmatch(line)
	return tag != nil && !m.canBeMinutes(tag[1])
}

// isWrappedTime reports whether tag is the minutes of a time that was wrapped onto a new line in an entry's text. If
// the statement is truncated there, the next statement's :20: is treated as text, and the following :25: starts that
// statement.
func (m *reader) isWrappedTime(tag string) bool {
	if !m.canBeMinutes(tag) {
		m.sawTag20 = false
		return false
	}
	m.sawTag20 = m.sawTag20 || tag == "20"
	return tag != "25" || !m.sawTag20
}

// endField interprets the field whose lines have been collected.
func (m *reader) endField() error {
	tag, text := m.tag, strings.TrimSpace(string(m.content))
	m.tag, m.size, m.content = "", 0, m.content[:0]
	switch tag[:min(len(tag), 2)] {
	case "20":
		m.messageLine = m.line
		return m.endPage()
	case "25":
		account, _, _ := strings.Cut(text, "\n")
		return m.beginPage(account, "")
	case "34", "90":
		if m.page == nil || !m.hasOpening {
			formatErr := parse.NewUnsupportedFormatError(
				"an MT942 interim report, which has no balances",
				parse.AdviceRequestStatements,
			)
			return parse.NewLineProblem(cmp.Or(m.messageLine, m.line), "%v", formatErr)
		}
	case "28", "60", "61", "62":
		if m.page == nil {
			m.file.ReportProblem(parse.NewLineProblem(m.line,
				"field :%s: belongs to no statement: there is no account field :25: before it", tag))
			return nil
		}
		return m.readStatementField(tag, text)
	case "86", "NS":
		return m.readText(text)
	}
	return nil
}

func (m *reader) beginPage(account, number string) error {
	err := m.endPage()
	m.page, m.hasOpening, m.hasClosing = parse.NewPage(m.line), false, false
	// Clone account so that the rest of the field, which may be large, can be garbage collected.
	m.page.Account, m.page.Number = strings.Clone(account), number
	return err
}

// readStatementField parses a statement number, a balance or an entry. On failure it rejects the statement and stores
// the field in its details.
func (m *reader) readStatementField(tag, text string) error {
	if err := m.endEntry(); err != nil {
		return err
	}
	if m.hasClosing && (tag[:2] == "28" || tag[:2] == "60") { // a further page under the same :25:
		if err := m.beginPage(m.page.Account, m.page.Number); err != nil {
			return err
		}
	}
	var readErr error
	switch p := m.page; {
	case m.hasClosing:
		readErr = fmt.Errorf("%.40q comes after the closing balance", text)
	case tag[:2] == "28":
		number, pageNumber, _ := strings.Cut(text, "/")
		p.Number = strings.Clone(parse.TrimNumber(number))
		p.FirstPage, _ = strconv.Atoi(pageNumber) // 0 if there is none
		p.LastPage = p.FirstPage
	case tag == "61":
		m.entry, readErr = parseEntry(text, p.Opening.Currency)
	case tag[:2] == "62":
		m.hasClosing = true
		p.Closing, readErr = parseBalance(tag, text)
	case m.hasOpening:
		readErr = fmt.Errorf("%.40q is a second opening balance", text)
	default:
		m.hasOpening = true
		p.Opening, readErr = parseBalance(tag, text)
	}
	if readErr == nil {
		return nil
	}
	m.page.Reject("line %d: field :%s: %v", m.line, tag, readErr)
	return m.page.AddRemark(":" + tag + ":" + text)
}

// readText adds free text to the current entry or, if there is none, to the statement.
func (m *reader) readText(text string) error {
	switch {
	case text == "" || m.page == nil:
		return nil
	case m.entry == nil:
		return m.page.AddRemark(text)
	}
	m.text, m.textSize = append(append(m.text, text...), '\n'), m.textSize+parse.EstimateLineSize(text)
	if m.textSize > details.MaxBytes {
		return m.page.AddSize(m.textSize)
	}
	return nil
}

func (m *reader) endEntry() error {
	e := m.entry
	if e == nil {
		return nil
	}
	e.Text = strings.TrimSpace(string(m.text))
	m.entry, m.text, m.textSize = nil, m.text[:0], 0
	m.page.FallbackDate = cmp.Or(e.BookingDate, e.ValueDate, m.page.FallbackDate)
	return m.page.AddEntry(e)
}

func (m *reader) endPage() error {
	if m.page == nil {
		return nil
	}
	if err := m.endEntry(); err != nil {
		return err
	}
	p := m.page
	m.page = nil
	return m.joiner.AddPage(p)
}

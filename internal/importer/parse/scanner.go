package parse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// Scanner splits text into records of at most [MaxRecordBytes], and counts their lines.
type Scanner struct {
	*bufio.Scanner
	// Line is the line on which the current record begins, and NextLine the one on which the next record does.
	Line, NextLine int
}

// NewScanner returns a Scanner that splits r with split. The tokens of split must cover all of the input, line ends
// included, or lines are miscounted.
func NewScanner(r io.Reader, split bufio.SplitFunc) *Scanner {
	s := &Scanner{Scanner: bufio.NewScanner(fullReader{r}), NextLine: 1}
	s.Buffer(make([]byte, HeadBytes), MaxRecordBytes)
	s.Split(split)
	return s
}

// Scan advances to the next record. It returns false at the end of the input, or after an error.
func (s *Scanner) Scan() bool {
	// After a failed read the last record is incomplete, and parsing it would report a misleading problem.
	if !s.Scanner.Scan() || s.Scanner.Err() != nil {
		return false
	}
	s.Line = s.NextLine
	s.NextLine += countLines(s.Bytes())
	return true
}

// Err returns the error that ended the scan, or nil at the end of the input.
func (s *Scanner) Err() error {
	if errors.Is(s.Scanner.Err(), bufio.ErrTooLong) {
		return NewLineProblem(s.NextLine,
			"the record is longer than %d MiB; is a closing quote or bracket missing?",
			MaxRecordBytes>>20)
	}
	return WrapReadError(s.Scanner.Err())
}

// countLines counts line ends: LF, CRLF or, in text that has neither, CR.
func countLines(text []byte) int {
	if n := bytes.Count(text, []byte("\n")); n > 0 {
		return n
	}
	return bytes.Count(text, []byte("\r"))
}

// FindLineEnd returns the offset just after the line end that begins at data[i]. It returns 0 if more data is needed to
// know whether a CR is followed by an LF.
func FindLineEnd(data []byte, i int, atEOF bool) int {
	switch {
	case data[i] == '\r' && i+1 == len(data) && !atEOF:
		return 0
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2
	}
	return i + 1
}

// fullReader fills the whole buffer on each read. A bufio.Scanner rescans a record from its start after every read, so
// short reads would make scanning a long record quadratic.
type fullReader struct{ io.Reader }

func (f fullReader) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var readCount int
		readCount, err = f.Reader.Read(p[n:])
		n += readCount
	}
	return n, err
}

package parse

import (
	"errors"
	"fmt"
	"io"
)

// Problem is one error that causes a file to be rejected.
type Problem struct {
	// Line is 1-based. It is 0 for a problem with the whole file.
	Line int
	// Column is the name of a column, or a position in the line, or "".
	Column string
	Text   string
}

func (p Problem) Error() string {
	switch {
	case p.Line == 0:
		return p.Text
	case p.Column == "":
		return fmt.Sprintf("line %d: %s", p.Line, p.Text)
	}
	return fmt.Sprintf("line %d, column %s: %s", p.Line, p.Column, p.Text)
}

// NewLineProblem returns a problem with a whole line.
func NewLineProblem(line int, format string, args ...any) Problem {
	return Problem{Line: line, Text: fmt.Sprintf(format, args...)}
}

// NewColumnProblem returns a problem with one column of a line.
func NewColumnProblem(line int, column, format string, args ...any) Problem {
	return Problem{Line: line, Column: column, Text: fmt.Sprintf(format, args...)}
}

// Advice strings that several formats pass to [NewUnsupportedFormatError].
const (
	AdviceSaveAsCSV         = "save the sheet of statements as CSV and import that"
	AdviceRequestStatements = "ask the bank for end-of-day statements, as camt.053 or MT940"
)

// NewUnsupportedFormatError returns the error for an unsupported file type. name describes the type, with an article.
func NewUnsupportedFormatError(name, advice string) error {
	return fmt.Errorf("this is %s; %s", name, advice)
}

// WrapReadError converts err, a read or decompression error, to a user-facing error. It returns nil if err is nil.
func WrapReadError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the file is truncated; download or export it again")
	}
	return fmt.Errorf("the file cannot be read: %w", err)
}

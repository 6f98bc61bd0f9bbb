package importer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/daybook/daybook/internal/importer/parse"
)

// Error reports an unreadable file or invalid [Options].
type Error struct {
	// Name is the name of the file.
	Name string
	// Problems contains at most the first [parse.MaxProblems] problems, ordered by line.
	Problems []Problem
}

// Problem is one error in a file, with its line and column.
type Problem = parse.Problem

// Error returns one line of text for each problem.
func (e *Error) Error() string {
	var lines []string
	for _, p := range e.Problems {
		separator := " "
		if p.Line == 0 {
			separator = ": "
		}
		lines = append(lines, e.Name+separator+p.Error())
	}
	if len(lines) == parse.MaxProblems {
		lines = append(lines, fmt.Sprintf("%s: stopped after %d errors; the file may have more",
			e.Name, parse.MaxProblems))
	}
	return strings.Join(lines, "\n")
}

func convertToProblem(err error) Problem {
	if p, ok := errors.AsType[Problem](err); ok {
		return p
	}
	return Problem{Text: err.Error()}
}

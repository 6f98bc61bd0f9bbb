// Package parse contains the code shared by the format readers (packages tabular, camt and mt940). It is not part of
// the supported API.
//
// A reader receives a [File], which collects the results for one input file. The reader passes each statement to
// [File.Emit], and each error to [File.ReportProblem] as a [Problem]. After the first problem the file is rejected and
// no more statements are emitted, but the reader continues until [File.IsStopped], so that one run reports several
// problems.
//
// Banks may split a statement into pages. The camt and mt940 readers populate a [Page] for each, and a [Joiner] joins
// the pages into statements and assigns their IDs.
//
// The package also provides a [Scanner] with a record size limit, [DecodeAmount], [DecodeBankDate] and [QuoteJSON].
package parse

import (
	"fmt"
	"slices"

	"github.com/daybook/daybook/statement"
)

// Limits on a file. Package details has the limits on a statement's details.
const (
	// MaxProblems is the number of problems after which reading stops.
	MaxProblems = 20
	// MaxRecordBytes limits a CSV row, a JSON object, an XML element or an MT940 line. It is large enough for
	// maximum-size details with every quote doubled.
	MaxRecordBytes = 40 << 20
	// MaxFieldBytes limits a statement's ID, account and every other field except its details.
	MaxFieldBytes = 1024
	// HeadBytes is the number of leading bytes of a file that are used to detect its format and header.
	HeadBytes = 64 << 10
)

// ByteOrderMark may begin a text file. It also appears in the middle of a file that was concatenated from several.
const ByteOrderMark = "\ufeff"

// Summary describes the result of reading a file.
type Summary struct {
	// Format is "CSV", "JSON Lines", "JSON array", "camt.053" or "MT940".
	Format string
	// Statements counts the emitted statements, and Invalid those among them that the reader marked as invalid.
	Statements, Invalid int
	// Notes describe how the file was interpreted, such as its encoding, delimiter and columns. Warnings is the subset
	// of Notes that report an assumption or missing data.
	Notes, Warnings []string
}

// File collects the results of reading one file.
type File struct {
	// Summary is the result so far. The reader sets its Format.
	Summary Summary

	// DeriveOpening enables computing a bank statement's missing opening balance from its closing balance and entries.
	DeriveOpening bool

	// CheckSkippedLine returns an error if statement data of any format begins in a line that the reader is about to
	// skip, such as a title, a preamble or a trailer. It is set by package importer, which imports all formats.
	CheckSkippedLine func(text string, line int) error
	// CheckFreeText is like CheckSkippedLine, for text that may legitimately resemble CSV or JSON, such as a bank's
	// remark. It detects only XML, MT940 and other bank reports.
	CheckFreeText func(text string, line int) error

	defaultRegion string
	emit          func(s *statement.Statement, invalid string) error
	emitErr       error
	problems      []Problem
}

// NewFile returns a File that passes its statements to emit. An empty Region is set to defaultRegion.
func NewFile(defaultRegion string, emit func(s *statement.Statement, invalid string) error) *File {
	return &File{defaultRegion: defaultRegion, emit: emit}
}

// Emit passes s to the caller, unless the file is already rejected or an earlier call failed. invalid is the reason
// why s is invalid, or "".
func (f *File) Emit(s *statement.Statement, invalid string) {
	if f.IsRejected() || f.emitErr != nil {
		return
	}
	if s.Region == "" {
		s.Region = f.defaultRegion
	}
	f.Summary.Statements++
	if invalid != "" {
		f.Summary.Invalid++
	}
	f.emitErr = f.emit(s, invalid)
}

// EmitErr returns the error that the caller's emit function returned, or nil.
func (f *File) EmitErr() error { return f.emitErr }

// ReportProblem records p, which causes the whole file to be rejected.
func (f *File) ReportProblem(p Problem) {
	if len(f.problems) < MaxProblems {
		f.problems = append(f.problems, p)
	}
}

// IsRejected reports whether the file has at least one problem.
func (f *File) IsRejected() bool { return len(f.problems) > 0 }

// ListProblems returns the file's problems, ordered by line.
func (f *File) ListProblems() []Problem {
	return slices.SortedStableFunc(slices.Values(f.problems), func(a, b Problem) int { return a.Line - b.Line })
}

// IsStopped reports whether the reader should stop, because emitting failed or there are [MaxProblems] problems.
func (f *File) IsStopped() bool { return f.emitErr != nil || len(f.problems) == MaxProblems }

// AddNote adds a note to the summary.
func (f *File) AddNote(format string, args ...any) {
	f.Summary.Notes = append(f.Summary.Notes, fmt.Sprintf(format, args...))
}

// AddWarning adds a note to the summary, and lists it among the warnings too.
func (f *File) AddWarning(format string, args ...any) {
	f.AddNote(format, args...)
	f.Summary.Warnings = append(f.Summary.Warnings, fmt.Sprintf(format, args...))
}

package ingest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// ImportedFile summarises the contents of one file.
type ImportedFile struct {
	File       string `json:"file"`
	Format     string `json:"format"`
	SHA256     string `json:"sha256"`
	Statements int    `json:"statements"`
	// Days counts the statements of each business date.
	Days map[statement.Date]int64 `json:"days"`
	// Notes describe how the file was parsed. Warnings are the notes about assumed, missing or unusual values.
	Notes    []string `json:"notes"`
	Warnings []string `json:"warnings,omitempty"`
	// Invalid counts the statements that a run would find invalid. Reasons describes up to maxExamples of them.
	Invalid int      `json:"would_be_invalid,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
	// Examples holds up to maxExamples statements. Only a dry run sets it.
	Examples []statement.Statement `json:"examples,omitempty"`

	origin db.Origin
}

// maxExamples is how many examples and reasons are kept.
const maxExamples = 3

// ListDates returns the distinct business dates in files, oldest first.
func ListDates(files []ImportedFile) []statement.Date {
	days := map[statement.Date]int64{}
	for _, file := range files {
		maps.Copy(days, file.Days)
	}
	return slices.SortedFunc(maps.Keys(days), func(x, y statement.Date) int { return x.Time().Compare(y.Time()) })
}

// ListDates returns the file's business dates, oldest first.
func (f *ImportedFile) ListDates() []statement.Date {
	return ListDates([]ImportedFile{*f})
}

// DescribeInvalid returns lines with the count of invalid statements and example reasons, or nil if all are valid.
func (f *ImportedFile) DescribeInvalid() (lines []string) {
	if f.Invalid > 0 {
		lines = append(lines, operations.FormatCount(f.Invalid, "statement")+" would be invalid when the day runs. "+
			"Each stays an open exception until you import a corrected one or dismiss it. For example:")
	}
	for _, reason := range f.Reasons {
		lines = append(lines, "  "+reason)
	}
	return lines
}

func (f *ImportedFile) addExample(s *statement.Statement, _ string) error {
	if len(f.Examples) < maxExamples {
		example := *s
		example.Details = slices.Clone(s.Details)
		f.Examples = append(f.Examples, example)
	}
	return nil
}

// countRow adds s to the count of its day, and to Invalid if a run without a Processor would reject it.
func (f *ImportedFile) countRow(s *statement.Statement, invalid string) {
	f.Days[s.Date]++
	if err := s.Check(); invalid == "" && err != nil {
		invalid = err.Error()
		if errors.Is(err, statement.ErrIncomplete) {
			invalid += ", unless a Processor fills that in"
		}
	}
	if invalid != "" {
		f.Invalid++
		if f.Invalid <= maxExamples {
			f.Reasons = append(f.Reasons, fmt.Sprintf("%.80s: %s", s.ID, invalid))
		}
	}
}

// warnOfFarDays adds a warning if any date is more than [model.MaxFutureDays] days after today, and so probably
// mistyped.
func (f *ImportedFile) warnOfFarDays(today statement.Date) {
	var rows int64
	var futureDays []string
	for _, date := range f.ListDates() {
		if date.After(today.AddDays(model.MaxFutureDays)) {
			rows += f.Days[date]
			futureDays = append(futureDays, date.String())
		}
	}
	if rows > 0 {
		warning := fmt.Sprintf(`%s dated far in the future (%.70s) will not be recorded until then; `+
			`if the date is a mistake, use "starter exceptions set-aside" after the import`,
			operations.FormatCount(rows, "statement"), strings.Join(futureDays, ", "))
		f.Notes, f.Warnings = append(f.Notes, warning), append(f.Warnings, warning)
	}
}

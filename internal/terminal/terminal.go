// Package terminal formats users' text for a terminal. It is not part of the supported API.
package terminal

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
)

// EscapeText replaces non-printing characters with Go escape sequences, to prevent terminal escape injection and text
// spoofing.
func EscapeText(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// maxCellWidth is the width, in columns, at which a table cell is truncated.
const maxCellWidth = 160

// FormatTable returns rows as a table with escaped cells. A ">" suffix on a header right-aligns that column.
func FormatTable[T any](rows []T, cells func(T) []string, header ...string) string {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Options = table.Options{SeparateHeader: true}
	var titles table.Row
	var columns []table.ColumnConfig
	for i, title := range header {
		title, alignRight := strings.CutSuffix(title, ">")
		titles = append(titles, title)
		if alignRight {
			column := table.ColumnConfig{Number: i + 1, Align: text.AlignRight, AlignHeader: text.AlignRight}
			columns = append(columns, column)
		}
	}
	t.AppendHeader(titles)
	t.SetColumnConfigs(columns)
	t.SuppressTrailingSpaces()
	for _, row := range rows {
		var line table.Row
		for _, cell := range cells(row) {
			line = append(line, text.Snip(EscapeText(cell), maxCellWidth, "…"))
		}
		t.AppendRow(line)
	}
	return t.Render() + "\n"
}

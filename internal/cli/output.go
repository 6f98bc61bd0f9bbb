package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/terminal"
)

// logf writes a progress message, a warning or an error to stderr.
func (a *app) logf(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i := range lines {
		lines[i] = terminal.EscapeText(strings.ReplaceAll(lines[i], "\t", "  "))
	}
	_, _ = fmt.Fprintln(a.stderr, strings.Join(lines, "\n"))
}

// printResult writes result to stdout: as JSON if --json is set, and otherwise as the text that printText produces.
func printResult[T any](a *app, result T, draw func(*textOutput)) error {
	var out textOutput
	if a.jsonOutput {
		encoded, err := json.MarshalIndent(result, "", "  ")
		if err != nil {
			return err
		}
		out.Write(append(escapeJSON(encoded), '\n'))
	} else {
		draw(&out)
	}
	_, err := out.WriteTo(a.stdout)
	return err
}

// textOutput buffers text for a terminal. Its methods and [printTable] escape their arguments, which often contain
// untrusted statement data.
type textOutput struct{ bytes.Buffer }

func (out *textOutput) printLine(format string, args ...any) {
	out.WriteString(terminal.EscapeText(fmt.Sprintf(format, args...)) + "\n")
}

// printParagraph prints a blank line, followed by the formatted line.
func (out *textOutput) printParagraph(format string, args ...any) {
	out.printLine("")
	out.printLine(format, args...)
}

// printTable prints rows with [terminal.FormatTable], or nothing if rows is empty.
func printTable[T any](out *textOutput, rows []T, cells func(T) []string, header ...string) {
	if len(rows) == 0 {
		return
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	out.WriteString(terminal.FormatTable(rows, cells, header...))
}

// escapeJSON escapes the non-printing characters that encoding/json does not escape.
func escapeJSON(encoded []byte) []byte {
	if !slices.ContainsFunc(encoded, func(c byte) bool { return c >= unicode.MaxASCII }) {
		return encoded
	}
	var b bytes.Buffer
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.Bytes()
}

func formatInt[N int | int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func formatOptionalInt[N int | int64](n *N) string {
	if n == nil {
		return ""
	}
	return formatInt(*n)
}

func formatOptionalTimestamp(t *time.Time) string {
	if t == nil {
		return ""
	}
	return operations.FormatTimestamp(*t)
}

func formatOptionalText(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

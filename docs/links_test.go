// Package docs tests that the manual agrees with the repository. It needs no server.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/alarm"
)

func readFile(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func listFiles(t *testing.T, pattern string) []string {
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

// findCaptures returns the first capture group of each match of pattern, and requires at least one match.
func findCaptures(t *testing.T, pattern, text string) []string {
	found := findSubmatches(regexp.MustCompile(pattern), text)
	require.NotEmpty(t, found, pattern)
	return found
}

// requireLinkTarget requires that the file and the heading that link refers to exist.
func requireLinkTarget(t *testing.T, from, link string) {
	path, anchor, _ := strings.Cut(link, "#")
	if path == "" {
		path = filepath.Base(from)
	}
	path = filepath.Join(filepath.Dir(from), path)
	_, err := os.Stat(path)
	require.NoError(t, err, "%s links to %s", from, link)
	if anchor == "" {
		return
	}
	var anchors []string
	for _, heading := range findCaptures(t, `(?m)^#+ (.*)`, readFile(t, path)) {
		heading = regexp.MustCompile(`[^a-z0-9 -]`).ReplaceAllString(strings.ToLower(heading), "")
		anchors = append(anchors, strings.ReplaceAll(heading, " ", "-"))
	}
	require.Contains(t, anchors, anchor, "%s links to %s", from, link)
}

func TestLinks(t *testing.T) {
	t.Run("resolve", func(t *testing.T) {
		for _, page := range append(listFiles(t, "*.md"), "../README.md", "../CHANGELOG.md") {
			for _, match := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(readFile(t, page), -1) {
				requireLinkTarget(t, page, match[1])
			}
		}
		for _, link := range findCaptures(t, `runbook: (.*)`, readFile(t, "../deploy/alerts.yml")) {
			requireLinkTarget(t, "../deploy", link)
		}
	})

	t.Run("readme_links_to_every_page", func(t *testing.T) {
		readme := readFile(t, "../README.md")
		for _, page := range listFiles(t, "*.md") {
			require.Contains(t, readme, "(docs/"+filepath.Base(page)+")")
		}
	})
}

func TestRunbook(t *testing.T) {
	t.Run("covers_every_alarm_and_problem_kind", func(t *testing.T) {
		runbook := readFile(t, "runbook.md")
		lines := strings.Join(findCaptures(t, `(?m)^\|[^|]+\|([^|]*)\|[^|]*\| \[.*\]\(#`, runbook), "")
		alarms := strings.Join(findCaptures(t, `(?m)^\|[^|]+\|[^|]*\|([^|]*)\| \[.*\]\(#`, runbook), "")
		for _, kind := range alarm.Kinds {
			require.Contains(t, alarms, "`"+string(kind)+"`")
		}
		source := readFile(t, "../internal/operations/check/health.go") +
			readFile(t, "../internal/operations/check/health_housekeeping.go")
		for _, kind := range findCaptures(t, `ProblemKind = "(\w+)"`, source) {
			require.Contains(t, lines, "`"+kind+"`")
		}
	})
}

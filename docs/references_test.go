package docs

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/cli"
)

// TestReferences checks that what the manual names exists. The changelog is exempt: it names what has been removed.
func TestReferences(t *testing.T) {
	for name, c := range map[string]struct {
		findUnknown func(page string) []string
		// invalidPage must yield expectedUnknown, which shows that the check can fail.
		invalidPage     string
		expectedUnknown []string
	}{
		"tests": {
			newTestIndex(t).findUnknownTests,
			"`TestReferences/tests`, `TestReferences/absent`, `TestAbsent`, `go test ./db -run Absent -absent`",
			[]string{"TestReferences/absent", "TestAbsent", "-run Absent", "-absent"},
		},
		"commands": {
			findUnknownCommands,
			"`starter run DATE --again`, `starter absent`, `starter flags absent`, `starter run --roles`",
			[]string{"starter absent", "starter flags absent", "starter run --roles"},
		},
		"flags": {listFlags(t).findUnknownFlags, "`--again`, `--region eu`, `--absent`", []string{"--absent"}},
		"sql_objects": {
			newSchemaIndex(t).findUnknownObjects,
			"`daybook.pool`, `daybook.absent()`, `daybook.pool.absent`",
			[]string{"daybook.absent", "daybook.pool.absent"},
		},
		"paths": {findUnknownPaths, "`db/schema.go`, `run/plan.sql`, `db/absent.go`", []string{"db/absent.go"}},
	} {
		t.Run(name, func(t *testing.T) {
			require.Equal(t, c.expectedUnknown, c.findUnknown(c.invalidPage))
			for _, path := range append(listFiles(t, "*.md"), "../README.md") {
				if unknown := c.findUnknown(readFile(t, path)); len(unknown) > 0 {
					t.Errorf("%s names what does not exist: %q", path, unknown)
				}
			}
		})
	}
}

var (
	fencedBlock = regexp.MustCompile("(?s)```.*?```")
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	longFlag    = regexp.MustCompile(`(?:^|[^\w-])--([a-z][\w-]*)`)
)

// findSubmatches returns the first capture group of each match of pattern.
func findSubmatches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// listCode returns each line of the page's fenced blocks, and each of its code spans as one line.
func listCode(page string) (lines []string) {
	for _, block := range fencedBlock.FindAllString(page, -1) {
		lines = append(lines, strings.Split(strings.ReplaceAll(block, "\\\n", " "), "\n")...)
	}
	for _, span := range findSubmatches(codeSpan, fencedBlock.ReplaceAllString(page, "")) {
		lines = append(lines, strings.Join(strings.Fields(span), " "))
	}
	return lines
}

// testIndex is what the repository's test files declare.
type testIndex struct {
	// literalsByTest has the string literals in each test function, which include the names of its subtests.
	literalsByTest map[string][]string
	flags          []string
}

var (
	testName      = regexp.MustCompile(`\b((?:Test|Fuzz|Benchmark)[A-Z]\w*(?:/\w+)?)`)
	testFlag      = regexp.MustCompile(`flag\.\w+\(\s*"([\w-]+)"`)
	goTestFlag    = regexp.MustCompile(` -([a-z][\w-]*)`)
	goTestPattern = regexp.MustCompile(` (-(?:run|bench) \w+)`)
	standardFlags = strings.Fields("bench count fuzz fuzzminimizetime fuzztime p parallel race run short timeout v")
)

func newTestIndex(t *testing.T) testIndex {
	index := testIndex{literalsByTest: map[string][]string{}, flags: standardFlags}
	require.NoError(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source := readFile(t, path)
		index.flags = append(index.flags, findSubmatches(testFlag, source)...)
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
		if err == nil {
			index.addTests(file)
		}
		return err
	}))
	return index
}

func (index testIndex) addTests(file *ast.File) {
	for _, declaration := range file.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction || !testName.MatchString(function.Name.Name) {
			continue
		}
		literals := []string{""} // "" matches a name without a subtest
		for node := range ast.Preorder(function) {
			if literal, isLiteral := node.(*ast.BasicLit); isLiteral {
				if text, err := strconv.Unquote(literal.Value); err == nil {
					literals = append(literals, text)
				}
			}
		}
		name := function.Name.Name // several packages may have a test of this name
		index.literalsByTest[name] = append(index.literalsByTest[name], literals...)
	}
}

func (index testIndex) findUnknownTests(page string) (unknown []string) {
	for _, name := range findSubmatches(testName, page) {
		if test, subtest, _ := strings.Cut(name, "/"); !slices.Contains(index.literalsByTest[test], subtest) {
			unknown = append(unknown, name)
		}
	}
	for _, line := range listCode(page) {
		_, arguments, _ := strings.Cut(line, "go test")
		for _, selection := range findSubmatches(goTestPattern, arguments) {
			if !index.hasTestContaining(strings.Fields(selection)[1]) {
				unknown = append(unknown, selection)
			}
		}
		for _, name := range findSubmatches(goTestFlag, arguments) {
			if !slices.Contains(index.flags, name) {
				unknown = append(unknown, "-"+name)
			}
		}
	}
	return unknown
}

func (index testIndex) hasTestContaining(text string) bool {
	for name := range index.literalsByTest {
		if strings.Contains(name, text) {
			return true
		}
	}
	return false
}

// starterInvocation captures the arguments of starter up to a shell operator, a comment, a comma, or the quote that
// ends a command which a message quotes.
var starterInvocation = regexp.MustCompile(`\bstarter((?: +(?:"[^"]*"|[^ "|;&#,]+))+)`)

func newStarterCommand() *cobra.Command {
	root := cli.NewRootCommand()
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	return root
}

// findUnknownCommands resolves each invocation of starter, and looks up its flags in that subcommand.
func findUnknownCommands(page string) (unknown []string) {
	root := newStarterCommand()
	for _, line := range listCode(page) {
		if strings.HasPrefix(line, "starter version (") { // the output of --version
			continue
		}
		for _, arguments := range findSubmatches(starterInvocation, line) {
			command, rest, _ := root.Find(strings.Fields(arguments))
			if command.HasSubCommands() && len(rest) > 0 && rest[0][0] >= 'a' {
				unknown = append(unknown, command.CommandPath()+" "+rest[0])
				continue
			}
			command.InitDefaultHelpFlag()
			for _, name := range findSubmatches(longFlag, arguments) {
				if command.Flag(name) == nil {
					unknown = append(unknown, command.CommandPath()+" --"+name)
				}
			}
		}
	}
	return unknown
}

// otherProgramsFlags are the flags of Docker, Helm, kubectl, PostgreSQL's tools, tctl and the temporal command that the
// manual shows.
var otherProgramsFlags = strings.Fields(`build dbname exit-on-error file from-literal install no-acl no-owner pgdata qt
	reset_type rm set task-queue timeout tq type wt`)

// flagNames are the names of long flags, without their hyphens.
type flagNames []string

// listFlags returns the flags of the worker, of every command of starter, and of the other programs.
func listFlags(t *testing.T) flagNames {
	workerFlags := findCaptures(t, `flags\.\w+Var\([^,]+, "([\w-]+)"`, readFile(t, "../internal/worker/main.go"))
	names := slices.Concat(otherProgramsFlags, workerFlags)
	var addFlags func(*cobra.Command)
	addFlags = func(command *cobra.Command) {
		command.InitDefaultHelpFlag()
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		for _, subcommand := range command.Commands() {
			addFlags(subcommand)
		}
	}
	addFlags(newStarterCommand())
	return names
}

func (names flagNames) findUnknownFlags(page string) (unknown []string) {
	for _, name := range findSubmatches(longFlag, page) {
		if !slices.Contains(names, name) {
			unknown = append(unknown, "--"+name)
		}
	}
	return unknown
}

// schemaIndex is the set of the schema's qualified names: those of objects, table columns and configuration parameters.
type schemaIndex map[string]bool

var (
	createdObject = regexp.MustCompile(`(?m)^CREATE (?:TABLE|VIEW|TYPE|FUNCTION|PROCEDURE) (daybook\.\w+)`)
	createdTable  = regexp.MustCompile(`(?ms)^CREATE TABLE (daybook\.\w+) \((.*?)^\)`)
	columnName    = regexp.MustCompile(`(?m)^    "?(\w+)`)
	parameterName = regexp.MustCompile(`current_setting\('(daybook\.\w+)`)
	qualifiedName = regexp.MustCompile(`(?:^|[^\w/.=-])(daybook(?:\.[a-z_]+){1,2})\b`)
	fileName      = regexp.MustCompile(`\.(go|dump)$`)
)

// newSchemaIndex reads db/schema.dump, which a test in package db keeps equal to a fresh schema.
func newSchemaIndex(t *testing.T) schemaIndex {
	dump, index := readFile(t, "../db/schema.dump"), schemaIndex{}
	sourceParameters := findCaptures(t, `"(daybook\.\w+)"`, readFile(t, "../internal/sqlsource/session.go"))
	for _, name := range slices.Concat(
		findSubmatches(createdObject, dump), findSubmatches(parameterName, dump), sourceParameters,
	) {
		index[name] = true
	}
	for _, table := range createdTable.FindAllStringSubmatch(dump, -1) {
		for _, column := range findSubmatches(columnName, table[2]) {
			index[table[1]+"."+column] = true
		}
	}
	return index
}

func (index schemaIndex) findUnknownObjects(page string) []string {
	return slices.DeleteFunc(findSubmatches(qualifiedName, page), func(name string) bool {
		return index[name] || fileName.MatchString(name)
	})
}

var sourcePath = regexp.MustCompile("`(internal/[\\w/.]+|\\w+/[\\w/.]+\\.(?:go|sql|yml|yaml|py))`")

// findUnknownPaths looks for each source path below the repository's root, and below db/functions.
func findUnknownPaths(page string) []string {
	return slices.DeleteFunc(findSubmatches(sourcePath, page), func(path string) bool {
		return slices.ContainsFunc([]string{"..", "../db/functions"}, func(directory string) bool {
			_, err := os.Stat(filepath.Join(directory, path))
			return err == nil
		})
	})
}

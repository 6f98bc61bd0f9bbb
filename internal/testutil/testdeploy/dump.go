package testdeploy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/daybook/daybook/internal/localstack"
)

// boilerplatePattern matches what pg_dump writes besides the objects: headings, settings and psql commands.
var boilerplatePattern = regexp.MustCompile(
	`(?m)^--\n-- .*\n--\n+|^(-- Dumped |SET |SELECT pg_catalog\.set_config|\\(un)?restrict ).*\n+`,
)

// grantsPattern matches the GRANT lines of one object. pg_dump writes them in the order in which they were granted,
// which differs between a fresh database and an upgraded one.
var grantsPattern = regexp.MustCompile(`(?m)(^GRANT .*\n)+`)

// DumpSchema runs pg_dump on the schema daybook, and returns plain SQL that can be compared with another dump: the
// boilerplate is removed and the grants are sorted. flags are extra arguments for pg_dump.
func DumpSchema(ctx context.Context, server *localstack.Postgres, database string, flags ...string) (string, error) {
	args := slices.Concat(flags, []string{"--schema=daybook", "--no-owner", server.URL(database)})
	command, err := server.NewToolCommand(ctx, "pg_dump", args...)
	if err != nil {
		return "", err
	}
	result := RunCommand(command)
	dump := grantsPattern.ReplaceAllStringFunc(result.Stdout, func(lines string) string {
		return strings.Join(slices.Sorted(strings.Lines(lines)), "")
	})
	dump = strings.ReplaceAll(boilerplatePattern.ReplaceAllString(dump, ""), "\n\n\n", "\n\n")
	return strings.TrimSpace(dump) + "\n", result.Err()
}

// ExecFiles runs the SQL files that match a pattern, in the order of their names.
func ExecFiles(ctx context.Context, sql *pgxpool.Pool, pattern string) error {
	return execFiles(ctx, sql, "", pattern)
}

// ExecFilesAsOwner is [ExecFiles] with the role [Owner], which then owns the objects that the files create.
func ExecFilesAsOwner(ctx context.Context, sql *pgxpool.Pool, pattern string) error {
	return execFiles(ctx, sql, "SET LOCAL ROLE "+Owner+";", pattern)
}

func execFiles(ctx context.Context, sql *pgxpool.Pool, prefix, pattern string) error {
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		return fmt.Errorf("no file matches %s: %w", pattern, cmp.Or(err, os.ErrNotExist))
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if _, err := sql.Exec(ctx, prefix+string(text)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

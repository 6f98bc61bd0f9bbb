// Package migrate installs and upgrades Daybook's schema in a database, and checks the installed version. It is not
// part of the supported API.
//
// A release has three kinds of SQL. Migrations create tables, types and indexes. They are numbered, each runs once, and
// a released one is never edited. Functions, views, triggers and the roles' grants are edited in place, and every setup
// reapplies all of them in one transaction. Conversions change stored data by calling the current functions, and each
// runs once, after those have been applied.
//
// A program runs on exactly one version. The highest version_id in daybook.migrations is the version that an upgrade
// has begun to install, and daybook.schema_version has the last version and the last migration that are complete.
//
// An upgrade runs concurrently with feeders and readers, so its lock waits are short: see [Migrator.ExecScript].
//
//	schema, err := migrate.Load(files)
//	...
//	m := migrate.Migrator{Version: 36, Acquire: pool.Acquire, RetryInterval: time.Second}
//	unlock, err := m.Lock(ctx)
//	...
//	defer unlock()
//	return m.Upgrade(ctx, schema)
package migrate

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Schema is one release's SQL.
type Schema struct {
	migrations, conversions []numberedScript
	// functions is the concatenation of the directory functions, including managedObjects.
	functions, managedObjects string
	triggers, roles           string
	// unmarkedObjects has a line for each function, view and trigger of the versions before [firstMarkedVersion].
	unmarkedObjects string
}

// numberedScript is a file named NUMBER_name.sql. A migration that builds or drops the index "name" concurrently is
// named NUMBER_name.index.sql.
type numberedScript struct {
	number int
	file   string
	// index is empty unless the script builds or drops an index concurrently.
	index string
	sql   string
}

// Load reads a release's SQL from these files:
//
//	migrations/*.sql              run once each, in the order of their numbers
//	functions/*/*.sql             applied by every setup, in the order of their paths
//	functions/*.sql               applied after those
//	roles.sql                     applied next, if the roles are in use
//	triggers.sql                  applied last
//	upgrade/*.sql                 run once each, by an upgrade from a version below the file's number
//	upgrade/unmarked_objects.txt  the objects that earlier versions created without marking them as managed
func Load(files fs.FS) (*Schema, error) {
	s := new(Schema)
	var errs [7]error
	s.migrations, errs[0] = readNumberedScripts(files, "migrations/*.sql")
	s.conversions, errs[1] = readNumberedScripts(files, "upgrade/*.sql")
	s.functions, errs[2] = readScript(files, "functions/*/*.sql", "functions/*.sql")
	s.managedObjects, errs[3] = readScript(files, "functions/core/managed_objects.sql")
	s.roles, errs[4] = readScript(files, "roles.sql")
	s.triggers, errs[5] = readScript(files, "triggers.sql")
	s.unmarkedObjects, errs[6] = readScript(files, "upgrade/unmarked_objects.txt")
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return s, nil
}

func readNumberedScripts(files fs.FS, pattern string) ([]numberedScript, error) {
	paths, err := findFiles(files, pattern)
	if err != nil {
		return nil, err
	}
	var scripts []numberedScript
	for _, file := range paths {
		sql, err := fs.ReadFile(files, file)
		if err != nil {
			return nil, err
		}
		script := numberedScript{file: path.Base(file), sql: string(sql)}
		number, name, _ := strings.Cut(script.file, "_")
		if script.number, err = strconv.Atoi(number); err != nil {
			return nil, fmt.Errorf("%s must be named NUMBER_name.sql: %w", file, err)
		}
		if index, concurrent := strings.CutSuffix(name, ".index.sql"); concurrent {
			script.index = index
		}
		scripts = append(scripts, script)
	}
	return scripts, nil
}

// readScript concatenates the files that match patterns, in the order of patterns.
func readScript(files fs.FS, patterns ...string) (string, error) {
	var script strings.Builder
	for _, pattern := range patterns {
		paths, err := findFiles(files, pattern)
		if err != nil {
			return "", err
		}
		for _, file := range paths {
			sql, err := fs.ReadFile(files, file)
			if err != nil {
				return "", err
			}
			script.Write(sql)
			script.WriteByte('\n') // terminates a comment in the file's last line
		}
	}
	return script.String(), nil
}

// findFiles returns the sorted paths that match pattern. It fails if there is none.
func findFiles(files fs.FS, pattern string) ([]string, error) {
	paths, err := fs.Glob(files, pattern)
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s: %w", pattern, fs.ErrNotExist)
	}
	return paths, err
}

// filterAfter returns the scripts whose number is greater than number.
func filterAfter(scripts []numberedScript, number int) []numberedScript {
	return slices.DeleteFunc(slices.Clone(scripts), func(s numberedScript) bool { return s.number <= number })
}

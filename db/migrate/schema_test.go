package migrate

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

// newReleaseFiles returns the files of a minimal release.
func newReleaseFiles() fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range map[string]string{
		"upgrade/00027_events.sql":           "events",
		"upgrade/unmarked_objects.txt":       "",
		"functions/core/managed_objects.sql": "objects",
		"migrations/00010_baseline.sql":      "baseline",
		"migrations/00011_column.sql":        "column",
		"migrations/00012_by_id.index.sql":   "index",
		"functions/a_view.sql":               "view",
		"functions/run/plan.sql":             "plan",
		"functions/core/locks.sql":           "locks -- with no line break after this comment",
		"roles.sql":                          "roles",
		"triggers.sql":                       "triggers",
	} {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func TestLoad(t *testing.T) {
	t.Run("orders_function_directories_before_views", func(t *testing.T) {
		s, err := Load(newReleaseFiles())
		require.NoError(t, err)
		require.Equal(t, "locks -- with no line break after this comment\nobjects\nplan\nview\n", s.functions)
	})

	t.Run("reports_invalid_file", func(t *testing.T) {
		for name, corrupt := range map[string]func(fstest.MapFS){
			"triggers.sql":          func(files fstest.MapFS) { delete(files, "triggers.sql") },
			"migrations/column.sql": func(files fstest.MapFS) { files["migrations/column.sql"] = new(fstest.MapFile) },
		} {
			files := newReleaseFiles()
			corrupt(files)
			_, err := Load(files)
			require.ErrorContains(t, err, name)
		}
	})
}

func TestFilterAfter(t *testing.T) {
	s, err := Load(newReleaseFiles())
	require.NoError(t, err)
	require.Equal(t, []numberedScript{
		{number: 11, file: "00011_column.sql", sql: "column"},
		{number: 12, file: "00012_by_id.index.sql", index: "by_id", sql: "index"},
	}, filterAfter(s.migrations, baseline))
	require.Empty(t, filterAfter(s.migrations, 12))
	require.Len(t, filterAfter(s.migrations, 0), 3)
}

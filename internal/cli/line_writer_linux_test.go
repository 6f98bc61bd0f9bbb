package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// writePage appends 100 changes to the file at path, opened with the flags of the shell's ">>" redirection.
func writePage(t *testing.T, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	lines := &lineWriter{output: file}
	for n := range 100 {
		if err := lines.WriteLine(fmt.Appendf(nil, `{"kind":"recorded","id":"%d"}`+"\n", n)); err != nil {
			return err
		}
	}
	return lines.Flush()
}

// readPages returns the number of distinct IDs in the file at path, and the lines that are not valid JSON.
func readPages(t *testing.T, path string) (idCount int, invalidLines []string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	seen := map[string]bool{}
	for line := range strings.Lines(string(text)) {
		var change struct{ ID string }
		if json.Unmarshal([]byte(line), &change) == nil {
			seen[change.ID] = true
		} else {
			invalidLines = append(invalidLines, line)
		}
	}
	return len(seen), invalidLines
}

func TestLineWriter(t *testing.T) {
	t.Run("flushes_to_writer_that_is_not_a_file", func(t *testing.T) {
		var output strings.Builder
		lines := &lineWriter{output: &output}
		require.NoError(t, lines.WriteLine([]byte("{}\n")))
		require.NoError(t, lines.Flush())
		require.Equal(t, "{}\n", output.String())
	})

	// RLIMIT_FSIZE applies to the whole process, so the test re-executes itself and writes in the subprocess.
	t.Run("truncates_partial_line_after_short_write", func(t *testing.T) {
		const variable = "TEST_LIMITED_FILE"
		if path := os.Getenv(variable); path != "" {
			require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1000, Max: 1000}))
			require.ErrorIs(t, writePage(t, path), syscall.EFBIG)
			return
		}
		path := filepath.Join(t.TempDir(), "changes.jsonl")
		subprocess := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		subprocess.Env = append(os.Environ(), variable+"="+path)
		output, err := subprocess.CombinedOutput()
		require.NoError(t, err, "%s", output)
		idCount, invalidLines := readPages(t, path)
		require.Positive(t, idCount)
		require.Empty(t, invalidLines)

		require.NoError(t, writePage(t, path))
		idCount, invalidLines = readPages(t, path)
		require.Equal(t, 100, idCount)
		require.Empty(t, invalidLines)
	})

	t.Run("starts_new_line_after_partial_last_line", func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "changes.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(`{"kind":"rec`), 0o600))
		require.NoError(t, writePage(t, path))
		require.NoError(t, writePage(t, path))
		idCount, invalidLines := readPages(t, path)
		require.Equal(t, 100, idCount)
		require.Equal(t, []string{`{"kind":"rec` + "\n"}, invalidLines)
	})
}

package cli

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// TestMain runs this binary as the starter program if TEST_AS_STARTER is set. The memory test is in this package
// because a child process's peak RSS is at least its parent's, and this test binary uses little memory.
func TestMain(m *testing.M) {
	if os.Getenv("TEST_AS_STARTER") != "" {
		Main()
		return
	}
	m.Run()
}

func TestImport(t *testing.T) {
	t.Run("rejects_decompression_bomb_within_memory_limit", func(t *testing.T) {
		const mt940 = ":20:A\n:25:B\n:60F:C260101EUR1,\n"
		for _, file := range [][2]string{
			{"<a", ` b=""`}, {"<a", ` xmlns:b="c"`}, {"<BkToCstmrStmt><Stmt><Ntry>", "<a/>"},
			{mt940, ":86:x\n"}, {mt940 + ":86:", "<"}, {"id,business_date,note\na,2026-01-15,", "<"},
		} {
			// A gzip file may have several members, so 38 MiB of filler needs to be compressed only once, as 1 MiB.
			filler := compressGzip(t, strings.Repeat(file[1], 1<<20/len(file[1])))
			compressed := bytes.NewReader(append(compressGzip(t, file[0]), bytes.Repeat(filler, 38)...))

			command := exec.CommandContext(t.Context(), os.Args[0], "import", "--dry-run", "-")
			command.Env, command.Stdin = append(os.Environ(), "TEST_AS_STARTER=1"), compressed
			output, err := command.CombinedOutput()
			require.ErrorAs(t, err, new(*exec.ExitError))
			require.Equal(t, ExitBadInput, command.ProcessState.ExitCode(), file)
			require.Regexp(t, `\d (KiB|MiB)`, string(output))
			usage, ok := command.ProcessState.SysUsage().(*syscall.Rusage)
			require.True(t, ok)
			if !testdeploy.HasRaceDetector() { // the race detector's shadow memory multiplies the peak RSS
				require.Less(t, usage.Maxrss<<10, int64(256e6), file)
			}
		}
	})
}

func compressGzip(t *testing.T, text string) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := io.WriteString(w, text)
	require.NoError(t, errors.Join(err, w.Close()))
	return compressed.Bytes()
}

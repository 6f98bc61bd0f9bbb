package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRun(t *testing.T) {
	t.Run("concurrent_calls_use_only_their_own_streams", func(t *testing.T) {
		memoryLimit := debug.SetMemoryLimit(-1)
		outputs, statuses := make([]strings.Builder, 16), make([]int, 16)
		var group sync.WaitGroup
		for i := range outputs {
			group.Go(func() {
				input := fmt.Sprintf("id,business_date,account,currency,opening,credits,debits\n"+
					"statement-%02d,2026-01-15,A,EUR,1,2,3\n", i)
				streams := Streams{Stdin: strings.NewReader(input), Stdout: &outputs[i], Stderr: &outputs[i]}
				statuses[i] = Run(t.Context(), []string{"import", "--dry-run", "-"}, streams) +
					Run(t.Context(), []string{"import", "--help"}, streams)
			})
		}
		group.Wait()
		for i := range outputs {
			output := outputs[i].String()
			require.Equal(t, ExitOK, statuses[i], output)
			require.Contains(t, output, fmt.Sprintf("statement-%02d", i))
			require.Equal(t, 1, strings.Count(output, "statement-"), output)
			require.Equal(t, 1, strings.Count(output, "Usage:"), output)
		}
		require.Equal(t, memoryLimit, debug.SetMemoryLimit(-1))
	})

	t.Run("nil_args_print_help", func(t *testing.T) {
		processArgs := os.Args
		t.Cleanup(func() { os.Args = processArgs })
		os.Args = []string{"starter", "unknown-command"}
		var stdout strings.Builder
		require.Equal(t, ExitOK, Run(t.Context(), nil, Streams{Stdout: &stdout}))
		require.Contains(t, stdout.String(), "Usage:")
	})
}

func TestNewApplicationName(t *testing.T) {
	first, second := newApplicationName(), newApplicationName()
	require.NotEqual(t, first, second)
	require.Regexp(t, fmt.Sprintf(`^daybook starter %d-\d+$`, os.Getpid()), second)
}

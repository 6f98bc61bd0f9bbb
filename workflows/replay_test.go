package workflows

import (
	"compress/gzip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/internal/timeouts"
)

// The histories were recorded from real runs, by "go test ./e2e -histories DIR".
// They are those of the latest release, whose open workflows must replay: see docs/changing.md.
func TestReplay(t *testing.T) {
	paths, err := filepath.Glob("testdata/*/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file, err := os.Open(path)
			require.NoError(t, err)
			defer func() { require.NoError(t, file.Close()) }()
			unzipped, err := gzip.NewReader(file)
			require.NoError(t, err)
			history, err := client.HistoryFromJSON(unzipped, client.HistoryJSONOptions{})
			require.NoError(t, err)

			replayer := worker.NewWorkflowReplayer()
			Register(replayer, timeouts.NewDefaultConfig())
			started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
			original := workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}
			options := worker.ReplayWorkflowHistoryOptions{OriginalExecution: original}
			logger := telemetry.NewTemporalLogger(zap.NewNop())
			require.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(logger, history, options))
		})
	}
}

package cli

import (
	"context"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/daybook/daybook/internal/operations"
)

// printProgress renders a progress bar for workflowID until ctx is done. It does nothing unless stderr is a terminal.
func (a *app) printProgress(ctx context.Context, workflowID string) {
	if file, ok := a.stderr.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return
	}
	bar := progressbar.NewOptions(1, progressbar.OptionSetWriter(a.stderr), progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetPredictTime(false))
	// Rendering errors are ignored, because they must not interrupt the wait for the workflow.
	defer func() { _ = bar.Clear() }()
	for operations.Sleep(ctx, 250*time.Millisecond) {
		if progress := operations.QueryProgress(ctx, a.temporal.Client, workflowID); progress.Phase != "" {
			bar.ChangeMax(max(progress.Batches, 1))
			bar.Describe(progress.Date.String() + " " + progress.Phase)
			_ = bar.Set(progress.BatchesDone)
		}
	}
}

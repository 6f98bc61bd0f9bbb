package temporalclient

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/workflows"
)

// pollInterval is the maximum time between a running worker's polls. Temporal lists a poller for five minutes after its
// last poll, so pollers that have been inactive for longer than pollInterval are ignored.
const pollInterval = 75 * time.Second

// Ping returns nil if the namespace is reachable. It does not use the SDK's health check, which Temporal Cloud denies
// to a client with a namespace-scoped API key.
func Ping(ctx context.Context, c client.Client) error {
	_, err := c.DescribeTaskQueue(ctx, workflows.Queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return err
}

// ListPollingRegions returns the regions in which a worker has recently polled for workflows.
func ListPollingRegions(ctx context.Context, c client.Client) ([]string, error) {
	return listPollerRegions(ctx, c, workflows.Queue, client.TaskQueueTypeWorkflow)
}

// ListSourceRegions returns the regions in which a worker with a source has recently polled.
func ListSourceRegions(ctx context.Context, c client.Client) ([]string, error) {
	return listPollerRegions(ctx, c, workflows.ListQueue, client.TaskQueueTypeActivity)
}

// ListBackgroundRegions returns the regions in which a worker has recently polled the background queue.
func ListBackgroundRegions(ctx context.Context, c client.Client) ([]string, error) {
	return listPollerRegions(ctx, c, workflows.BackgroundQueue, client.TaskQueueTypeWorkflow)
}

// ListReconciliationRegions returns the regions in which a worker that can list for a reconciliation has recently
// polled.
func ListReconciliationRegions(ctx context.Context, c client.Client) ([]string, error) {
	return listPollerRegions(ctx, c, workflows.ReconcileListQueue, client.TaskQueueTypeActivity)
}

func listPollerRegions(ctx context.Context, c client.Client, name string, kind client.TaskQueueType) ([]string, error) {
	// A poll reaches one partition of the queue, and only this deprecated request queries all partitions.
	queue, err := c.DescribeTaskQueueEnhanced(ctx, client.DescribeTaskQueueEnhancedOptions{
		TaskQueue: name, TaskQueueTypes: []client.TaskQueueType{kind}, ReportPollers: true,
	})
	var regions []string
	for _, version := range queue.VersionsInfo {
		for _, poller := range version.TypesInfo[kind].Pollers {
			if time.Since(poller.LastAccessTime) < pollInterval {
				region, _, _ := strings.Cut(poller.Identity, "@")
				regions = append(regions, region)
			}
		}
	}
	slices.Sort(regions)
	return slices.Compact(regions), err
}

package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/daybook/daybook/activities"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/internal/timeouts"
	"github.com/daybook/daybook/workflows"
)

// drainTimeout is the grace period for in-flight work when the worker stops. It is less than Kubernetes' default of 30
// seconds. A batch that exceeds it is cancelled, and another worker retries it.
const drainTimeout = 25 * time.Second

// startPollers starts an SDK worker for each task queue. stop stops them all, and waits for in-flight work.
func startPollers(
	a *activities.Activities,
	starter temporalclient.Starter,
	timeoutConfig timeouts.Config,
	concurrency int,
	onFatal func(error),
) (stop func(), err error) {
	options := sdkworker.Options{
		// Minimize open polls. If the worker hangs, each one still receives a task, which is retried only after a
		// timeout.
		MaxConcurrentActivityTaskPollers: 1,
		MaxConcurrentWorkflowTaskPollers: 2,
		MaxHeartbeatThrottleInterval:     timeoutConfig.Heartbeat / 3,
		StickyScheduleToStartTimeout:     timeoutConfig.Sticky,
		// Eager activities would all run on the workflow's worker, even if it is unhealthy.
		DisableEagerActivities: true,
		WorkerStopTimeout:      drainTimeout,
		OnFatalError:           onFatal,
	}
	mainWorker := sdkworker.New(a.Temporal, workflows.Queue, options)
	workflows.Register(mainWorker, timeoutConfig)
	mainWorker.RegisterActivityWithOptions(starter.StartDay, withName(activities.StartDayName))
	mainWorker.RegisterActivityWithOptions(a.ListUnsettled, withName(activities.ListUnsettledName))
	mainWorker.RegisterActivityWithOptions(a.ReadSettings, withName(activities.ReadSettingsName))
	mainWorker.RegisterActivityWithOptions(a.Plan, withName(activities.PlanName))
	mainWorker.RegisterActivityWithOptions(a.Settle, withName(activities.SettleName))
	mainWorker.RegisterActivityWithOptions(a.ReadDay, withName(activities.ReadDayName))
	mainWorker.RegisterActivityWithOptions(a.Fail, withName(activities.FailName))
	mainWorker.RegisterActivityWithOptions(a.LogAlarm, withName(activities.LogAlarmName))
	mainWorker.RegisterActivityWithOptions(a.SendAlarm, withName(activities.SendAlarmName))

	if options.Tuner, err = newHealthGatedTuner(a.Health, concurrency); err != nil {
		return nil, err
	}
	backgroundWorker := sdkworker.New(a.Temporal, workflows.BackgroundQueue, options)
	workflows.Register(backgroundWorker, timeoutConfig)
	backgroundWorker.RegisterActivityWithOptions(a.PlanPreview, withName(activities.PlanPreviewName))
	backgroundWorker.RegisterActivityWithOptions(a.Preview, withName(activities.PreviewName))
	backgroundWorker.RegisterActivityWithOptions(a.CheckContinuity, withName(activities.CheckContinuityName))
	backgroundWorker.RegisterActivityWithOptions(a.FinishReconciliation, withName(activities.FinishReconciliationName))
	backgroundWorker.RegisterActivityWithOptions(
		a.AbandonReconciliation,
		withName(activities.AbandonReconciliationName),
	)
	registerHousekeeping(backgroundWorker, a)
	workers := []sdkworker.Worker{mainWorker, backgroundWorker}

	options.DisableWorkflowWorker = true
	if a.Source != nil {
		if options.Tuner, err = newHealthGatedTuner(a.Health, concurrentListings); err != nil {
			return nil, err
		}
		listWorker := sdkworker.New(a.Temporal, workflows.ListQueue, options)
		listWorker.RegisterActivityWithOptions(a.List, withName(activities.ListName))

		// One slot, since each listing holds a database connection until the source returns.
		if options.Tuner, err = newHealthGatedTuner(a.Health, 1); err != nil {
			return nil, err
		}
		reconcileListWorker := sdkworker.New(a.Temporal, workflows.ReconcileListQueue, options)
		reconcileListWorker.RegisterActivityWithOptions(a.ListSourceRows, withName(activities.ListSourceRowsName))
		workers = append(workers, listWorker, reconcileListWorker)
	}

	// The two batch queues share these slots. A poll holds a slot while it waits, so there is one extra for the queue
	// that is idle. activities.Slots still limits the batches in progress to the concurrency.
	if options.Tuner, err = newHealthGatedTuner(a.Health, concurrency+1); err != nil {
		return nil, err
	}
	for _, queue := range []string{workflows.BatchQueue, workflows.FormatRegionQueue(a.Region)} {
		batchWorker := sdkworker.New(a.Temporal, queue, options)
		batchWorker.RegisterActivityWithOptions(a.Batch, withName(activities.BatchName))
		workers = append(workers, batchWorker)
	}

	stop = func() {
		var group sync.WaitGroup
		for _, w := range workers {
			group.Go(w.Stop)
		}
		group.Wait()
	}
	for _, w := range workers {
		if err := w.Start(); err != nil {
			stop()
			return nil, err
		}
	}
	return stop, nil
}

func withName(name string) activity.RegisterOptions { return activity.RegisterOptions{Name: name} }

// newHealthGatedTuner returns a tuner with size activity slots, which can be reserved only while the worker is healthy.
func newHealthGatedTuner(health *activities.Health, size int) (sdkworker.WorkerTuner, error) {
	const workflowTasks = 10
	slots, err := sdkworker.NewFixedSizeSlotSupplier(size)
	workflowSlots, workflowSlotsErr := sdkworker.NewFixedSizeSlotSupplier(workflowTasks)
	if err := errors.Join(err, workflowSlotsErr); err != nil {
		return nil, err
	}
	return sdkworker.NewCompositeTuner(sdkworker.CompositeTunerOptions{
		ActivitySlotSupplier:        healthGatedSupplier{slots, health},
		WorkflowSlotSupplier:        workflowSlots,
		LocalActivitySlotSupplier:   workflowSlots,
		NexusSlotSupplier:           workflowSlots,
		SessionActivitySlotSupplier: workflowSlots,
	})
}

// healthGatedSupplier blocks slot reservations while the worker is unhealthy. The SDK does not poll without a slot.
type healthGatedSupplier struct {
	sdkworker.SlotSupplier
	health *activities.Health
}

func (s healthGatedSupplier) ReserveSlot(
	ctx context.Context, info sdkworker.SlotReservationInfo,
) (*sdkworker.SlotPermit, error) {
	if err := s.health.WaitUntilReady(ctx); err != nil {
		return nil, err
	}
	return s.SlotSupplier.ReserveSlot(ctx, info)
}

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/daybook/daybook/internal/demo/sample"
)

// processorCall is one call of a test worker's Processor.
type processorCall struct {
	region string
	ids    []string
	// preview is the value of statement.IsPreview in the call.
	preview bool
	// number is the call's sequence number across all workers, starting at 1.
	number int
}

// processorHook is an HTTP server that the test workers' Processors call, so that a test can block or fail a batch.
type processorHook struct {
	*httptest.Server
	mutex sync.Mutex
	calls []processorCall
	// handler may block until its context is done. An error fails the batch.
	handler func(context.Context, processorCall) error
}

func startProcessorHook(t *testing.T) *processorHook {
	h := new(processorHook)
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := processorCall{region: strings.TrimPrefix(r.URL.Path, "/"), preview: r.URL.Query().Has("preview")}
		if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &c.ids) != nil {
			return // its worker was killed
		}
		h.mutex.Lock()
		c.number = len(h.calls) + 1
		h.calls = append(h.calls, c)
		handler := h.handler
		h.mutex.Unlock()
		if handler != nil {
			if err := handler(r.Context(), c); err != nil {
				_, _ = io.WriteString(w, err.Error())
			}
		}
	}))
	t.Cleanup(h.Close)
	return h
}

func (h *processorHook) setHandler(handler func(context.Context, processorCall) error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.handler = handler
}

// countCalls returns the number of Processor calls so far.
func (h *processorHook) countCalls() int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return len(h.calls)
}

// listProcessedIDs returns the IDs of every Processor call, including repeats.
func (h *processorHook) listProcessedIDs() (ids []string) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for _, c := range h.calls {
		ids = append(ids, c.ids...)
	}
	return ids
}

// callBarrier blocks matching Processor calls until release, after their batch is read and before it is written.
type callBarrier struct {
	mutex   sync.Mutex
	regions []string
	release func()
}

func (d *deployment) blockCalls(match func(processorCall) bool) *callBarrier {
	released, release := context.WithCancel(d.Ctx)
	h := &callBarrier{release: release}
	d.hook.setHandler(func(ctx context.Context, c processorCall) error {
		if match(c) {
			h.mutex.Lock()
			h.regions = append(h.regions, c.region)
			h.mutex.Unlock()
			select {
			case <-released.Done():
			case <-ctx.Done():
			}
		}
		return nil
	})
	return h
}

func matchAllCalls(processorCall) bool { return true }

// waitForBlockedCalls waits until barrier has blocked a call from each of regions.
func (d *deployment) waitForBlockedCalls(h *callBarrier, regions ...string) {
	d.T.Helper()
	d.WaitUntil("each region has a blocked call", func() bool {
		h.mutex.Lock()
		defer h.mutex.Unlock()
		return !slices.ContainsFunc(regions, func(region string) bool { return !slices.Contains(h.regions, region) })
	})
}

// startBlockedRun loads pool and runs its day until some batches are written and every running worker has a blocked
// call.
func (d *deployment) startBlockedRun(pool sample.Pool) (release func(), wait func(status int) dayReport) {
	d.T.Helper()
	d.LoadPool(pool)
	// Each worker has two activity slots, so some batches are still queued when all slots are blocked.
	const written = 2
	batches := 6 + 4*len(d.workers)
	d.updateSettings(fmt.Sprint("batch_rows = ", d.QueryValue[int](`SELECT count(*) FROM daybook.pool`)/batches))
	h := d.blockCalls(func(c processorCall) bool { return c.number > written })
	wait = d.startDay(pool.Date)
	for _, w := range d.workers {
		if !w.HasExited() {
			d.waitForBlockedCalls(h, w.Region)
		}
	}
	d.WaitForQuery(`SELECT count(*) > 0 FROM daybook.receipts`)
	return h.release, wait
}

// blockCommits blocks every batch's write at commit, with all its rows inserted, until resume is called.
func (d *deployment) blockCommits() (waitUntilBlocked, resume func()) {
	d.Exec(`
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
		    $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON daybook.receipts INITIALLY DEFERRED
		    FOR EACH ROW EXECUTE FUNCTION stall()`)
	tx := d.BeginTx()
	_, err := tx.Exec(d.Ctx, `SELECT pg_advisory_xact_lock(1)`)
	d.NoError(err)
	return func() { d.waitForBlockedWrite("advisory") }, func() { _ = tx.Rollback(d.Ctx) }
}

// waitForBlockedWrite waits until a batch's write has the wait event waitEvent.
func (d *deployment) waitForBlockedWrite(waitEvent string) {
	d.WaitForQuery(`SELECT count(*) > 0 FROM pg_stat_activity
	             WHERE datname = current_database() AND wait_event = $1 AND query LIKE '%write_batch%'`, waitEvent)
}

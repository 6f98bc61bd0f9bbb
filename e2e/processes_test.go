package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"syscall"
	"time"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/internal/timeouts"
)

// unhealthyMessage is logged by a worker that cannot write to PostgreSQL.
const unhealthyMessage = "taking no batches"

// newTestTimeouts returns the default timeouts with shorter retry and polling intervals, which cannot fail a test.
func newTestTimeouts() timeouts.Config {
	config := timeouts.NewDefaultConfig()
	config.InitialRetryInterval = 100 * time.Millisecond
	config.GaugeInterval = 250 * time.Millisecond
	return config
}

// useShortTimeouts speeds up failure detection for a test that kills, freezes or partitions a worker. On a loaded
// machine a healthy worker may then time out too, so such a test must not assert on attempt counts.
func (d *deployment) useShortTimeouts() {
	d.timeouts.Heartbeat = 2 * time.Second
	d.timeouts.WorkflowTask = 2 * time.Second
	d.timeouts.Sticky = time.Second
	d.timeouts.ProbeTimeout = 2 * time.Second
	d.timeouts.GaugeTimeout = 5 * time.Second
}

// launchWorker starts program as a worker without waiting for it. Only testworker uses the test's hook and timeouts.
func (d *deployment) launchWorker(program, region string, env ...string) *testdeploy.Worker {
	timeoutsJSON, err := json.Marshal(d.timeouts)
	d.NoError(err)
	env = append(env, "TEST_HOOK_URL="+d.hook.URL+"/"+region, "TEST_TIMEOUTS="+string(timeoutsJSON))
	w, err := d.LaunchWorker(program, region, env...)
	d.NoError(err)
	d.workers = append(d.workers, w)
	return w
}

// startWorker starts a test worker for region, and waits until it polls.
func (d *deployment) startWorker(region string, env ...string) *testdeploy.Worker {
	w := d.launchWorker("testworker", region, env...)
	d.NoError(w.WaitUntilReady(d.Ctx))
	return w
}

// startRegionWorkers starts test workers for eu, us and ap, and waits until they poll.
func (d *deployment) startRegionWorkers(env ...string) []*testdeploy.Worker {
	return d.startWorkers(localstack.Regions, env)
}

// startTwoWorkers starts test workers for eu and us, and waits until they poll.
func (d *deployment) startTwoWorkers() []*testdeploy.Worker {
	return d.startWorkers([]string{"eu", "us"}, nil)
}

func (d *deployment) startWorkers(regions, env []string) (workers []*testdeploy.Worker) {
	for _, region := range regions {
		workers = append(workers, d.launchWorker("testworker", region, env...))
	}
	for _, w := range workers {
		d.NoError(w.WaitUntilReady(d.Ctx))
	}
	return workers
}

// startDefaultWorker starts the program worker, which has no Processor, for region, and waits until it polls.
func (d *deployment) startDefaultWorker(region string, env ...string) *testdeploy.Worker {
	w := d.launchWorker("worker", region, env...)
	d.NoError(w.WaitUntilReady(d.Ctx))
	return w
}

func (d *deployment) sendSignal(w *testdeploy.Worker, signal syscall.Signal) {
	d.NoError(w.Process.Process.Signal(signal))
}

// freezeProcess sends SIGSTOP, and waits until every thread has stopped, which can take long on a loaded machine.
func (d *deployment) freezeProcess(w *testdeploy.Worker) {
	d.sendSignal(w, syscall.SIGSTOP)
	d.WaitUntil("the process has stopped", func() bool {
		var status syscall.WaitStatus
		_, _ = syscall.Wait4(w.Process.Process.Pid, &status, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return status.Stopped()
	})
}

// drainWorker sends SIGTERM, and requires that the worker exits with status 0.
func (d *deployment) drainWorker(w *testdeploy.Worker) {
	d.sendSignal(w, syscall.SIGTERM)
	d.WaitUntil("the worker has drained", w.HasExited)
	d.Equal(exitOK, w.ProcessState.ExitCode())
}

func (d *deployment) mustStartProxy(start func() (*testdeploy.Proxy, error)) *testdeploy.Proxy {
	proxy, err := start()
	d.NoError(err)
	return proxy
}

// startWorkerWithHTTP starts a test worker for eu with its HTTP endpoints enabled, and returns their base URL.
func (d *deployment) startWorkerWithHTTP(env ...string) (*testdeploy.Worker, string) {
	w := d.startWorker("eu", append(env, "DAYBOOK_LISTEN=:0")...)
	return w, d.waitForBaseURL(w)
}

func (d *deployment) waitForBaseURL(w *testdeploy.Worker) string {
	d.waitForLog(w, "serving /metrics")
	return "http://" + regexp.MustCompile(`"address":"(127\.0\.0\.1:\d+)"`).FindStringSubmatch(w.Log())[1]
}

func (d *deployment) fetchURL(url string) (status int, body string) {
	request, err := http.NewRequestWithContext(d.Ctx, http.MethodGet, url, nil)
	d.NoError(err)
	response, err := http.DefaultClient.Do(request)
	d.NoError(err)
	text, err := io.ReadAll(response.Body)
	d.NoError(err)
	d.NoError(response.Body.Close())
	return response.StatusCode, string(text)
}

func (d *deployment) waitForHTTPStatus(url string, expected int) {
	d.T.Helper()
	d.WaitUntil(
		fmt.Sprint(url, " returns ", expected),
		func() bool { actual, _ := d.fetchURL(url); return actual == expected },
	)
}

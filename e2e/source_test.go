package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// fakeSource is an HTTP server from which the test workers' Sources read statements.
type fakeSource struct {
	url   string
	mutex sync.Mutex
	days  map[statement.Date][]statement.Statement
	// calls has the region of each request, in order.
	calls []string
	// onMidpoint is called after half of the rows. It may block until its context is done. An error fails the listing.
	onMidpoint func(ctx context.Context, call int) error
}

// startSource starts a fakeSource that serves pools.
func (d *deployment) startSource(pools ...sample.Pool) *fakeSource {
	s := &fakeSource{days: map[statement.Date][]statement.Statement{}}
	for _, pool := range pools {
		d.NoError(pool.AddRows(func(row *statement.Statement, _ string) error {
			s.days[pool.Date] = append(s.days[pool.Date], *row)
			return nil
		}))
	}
	server := httptest.NewServer(s)
	d.T.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.url = server.URL
	return s
}

func (s *fakeSource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mutex.Lock()
	s.calls = append(s.calls, strings.TrimPrefix(r.URL.Path, "/"))
	rows, onMidpoint, call := slices.Clone(
		s.days[testutil.MustParseDate(r.FormValue("date"))],
	), s.onMidpoint, len(
		s.calls,
	)
	s.mutex.Unlock()

	lines := json.NewEncoder(w)
	for i, row := range rows {
		if i == len(rows)/2 && onMidpoint != nil {
			_ = http.NewResponseController(w).Flush()
			if err := onMidpoint(r.Context(), call); err != nil {
				_ = lines.Encode(struct{ Error string }{err.Error()})
				return
			}
		}
		_ = lines.Encode(row)
	}
	_ = lines.Encode(struct{ End bool }{true})
}

// buildEnv returns the environment variable that makes the test worker of region use this source.
func (s *fakeSource) buildEnv(region string) string { return "TEST_SOURCE_URL=" + s.url + "/" + region }

func (s *fakeSource) updateLocked(edit func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	edit()
}

func (s *fakeSource) listCallers() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.calls)
}

// startSourceWorkers starts a test worker with the source s for each of regions, and returns them by region.
func (d *deployment) startSourceWorkers(s *fakeSource, regions ...string) map[string]*testdeploy.Worker {
	workers := map[string]*testdeploy.Worker{}
	for _, region := range regions {
		workers[region] = d.startWorker(region, s.buildEnv(region))
	}
	return workers
}

// startBlockedListing runs date until PostgreSQL has received rows of its first listing, which then blocks until
// release.
func (d *deployment) startBlockedListing(
	s *fakeSource,
	date statement.Date,
) (release func(), wait func(status int) dayReport) {
	released, release := context.WithCancel(d.Ctx)
	s.updateLocked(func() {
		s.onMidpoint = func(ctx context.Context, call int) error {
			if call == 1 {
				select {
				case <-released.Done():
				case <-ctx.Done():
				}
			}
			return nil
		}
	})
	wait = d.startDay(date)
	d.WaitForQuery(`
		SELECT count(*) > 0 FROM pg_stat_progress_copy WHERE datname = current_database() AND tuples_processed > 0`)
	return release, wait
}

// requireListedOnce requires exactly one complete listing of pool, and the result of recording pool once.
func (d *deployment) requireListedOnce(pool sample.Pool) {
	d.T.Helper()
	d.requireRecordedOnce(pool)
	d.Equal([]int64{d.getStatus(pool.Date).Pool}, d.listListingSizes(pool.Date))
}

// listListingSizes returns the row count of each complete listing of date.
func (d *deployment) listListingSizes(date statement.Date) (sizes []int64) {
	for _, l := range d.getStatus(date).Listings {
		if l.ListedAt != nil {
			sizes = append(sizes, l.Listed)
		}
	}
	return sizes
}

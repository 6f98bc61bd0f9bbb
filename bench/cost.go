package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// cost is the resource usage of a run. In production the workers and Temporal run on other hosts, so PostgreSQL's usage
// is the bottleneck.
type cost struct {
	// seconds is the elapsed time. postgresSeconds is the total CPU time of all PostgreSQL processes.
	seconds, postgresSeconds float64
	walBytes                 float64
}

// measureCost executes run and returns its resource usage.
func (b *bench) measureCost(ctx context.Context, run step) (cost, error) {
	before, err := b.readPostgresUsage(ctx)
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := run(ctx); err != nil {
		return cost{}, err
	}
	seconds := time.Since(start).Seconds()
	after, err := b.readPostgresUsage(ctx)
	return cost{seconds, after.postgresSeconds - before.postgresSeconds, after.walBytes - before.walBytes}, err
}

// readPostgresUsage returns the server's cumulative CPU time and WAL position.
func (b *bench) readPostgresUsage(ctx context.Context) (usage cost, err error) {
	if usage.postgresSeconds, err = readServerCPUSeconds(b.Stack.Postgres.DataDir); err != nil {
		return usage, fmt.Errorf("reading PostgreSQL's CPU time from /proc (requires Linux): %w", err)
	}
	err = b.SQL.QueryRow(ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8`).Scan(&usage.walBytes)
	return usage, err
}

// readServerCPUSeconds returns the total CPU time of the PostgreSQL server in dataDir and its running and exited
// children.
func readServerCPUSeconds(dataDir string) (float64, error) {
	pidFile, err := os.ReadFile(filepath.Join(dataDir, "postmaster.pid"))
	if err != nil {
		return 0, err
	}
	server, _, _ := strings.Cut(string(pidFile), "\n")
	children, err := os.ReadFile(fmt.Sprintf("/proc/%s/task/%[1]s/children", server))
	if err != nil {
		return 0, err
	}
	total, err := readProcessCPUSeconds(server)
	for child := range strings.FieldsSeq(string(children)) {
		// This error is safe to ignore: the child has just exited, and the next sample includes its time in the
		// server's.
		seconds, _ := readProcessCPUSeconds(child)
		total += seconds
	}
	return total, err
}

// readProcessCPUSeconds returns the CPU time of process pid and its exited children. See proc_pid_stat(5).
func readProcessCPUSeconds(pid string) (float64, error) {
	const ticksPerSecond = 100
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	if err != nil {
		return 0, err
	}
	ticks := 0
	for _, field := range strings.Fields(string(stat))[13:17] { // utime, stime, cutime and cstime
		count, err := strconv.Atoi(field)
		if err != nil {
			return 0, err
		}
		ticks += count
	}
	return float64(ticks) / ticksPerSecond, nil
}

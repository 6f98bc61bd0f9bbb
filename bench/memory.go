package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

var peakResidentSize = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// readPeakMemory returns the peak resident set size of process in MB. known is false if the process has exited.
func readPeakMemory(process *os.Process) (megabytes int, known bool) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid))
	found := peakResidentSize.FindSubmatch(status)
	if err != nil || found == nil {
		return 0, false
	}
	kilobytes, err := strconv.Atoi(string(found[1]))
	return kilobytes / 1000, err == nil
}

// printPeakMemory prints the highest peak resident set size among the workers.
func (b *bench) printPeakMemory() {
	peak := 0
	for _, w := range b.workers {
		megabytes, known := readPeakMemory(w.Process.Process)
		if !known {
			fmt.Printf("Peak memory of a worker: unknown, because the worker in region %s has exited.\n", w.Region)
			return
		}
		peak = max(peak, megabytes)
	}
	fmt.Printf("Peak memory of a worker: %d MB.\n", peak)
}

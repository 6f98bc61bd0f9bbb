// Bench measures Daybook's performance and prints the results as Markdown tables. Run it in this directory:
//
//	go run . [flags] [scenario...]
//
// It starts a local PostgreSQL server, with durability enabled, and a local Temporal server. Each scenario has its own
// database and worker processes, and times several variants of one job. Some compare Daybook with a baseline, reported
// as "the floor": the time that PostgreSQL alone takes to copy the same rows. Bench reads PostgreSQL's CPU time from
// /proc, so it requires Linux. docs/performance.md has the latest results.
//
// This is a separate module so that Daybook does not depend on River, the job queue that one scenario compares it with.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// scenario is a benchmark that can be named on the command line.
type scenario struct {
	name string
	run  func(context.Context, *bench) error
}

var scenarios = []scenario{
	{"core", benchmarkCore},
	{"alternatives", benchmarkAlternatives},
	{"years", benchmarkYears},
	{"regions", benchmarkRegions},
	{"duplicates", benchmarkDuplicates},
	{"unrestored", benchmarkMissingStatement},
	{"paths", benchmarkWritePaths},
	{"small", benchmarkSmallPool},
	{"import", benchmarkImport},
	{"faults", benchmarkFaults},
	{"large", benchmarkLargePool},
	{"history", benchmarkHistory},
	{"late", benchmarkLateRows},
	{"ahead", benchmarkAhead},
	{"age", benchmarkAge},
	{"source", benchmarkSource},
	{"large-source", benchmarkLargeSource},
	{"changes", benchmarkChanges},
	{"show", benchmarkShow},
	{"continuity", benchmarkContinuity},
	{"decisions", benchmarkDecisions},
	{"restate", benchmarkRestate},
	{"reconcile", benchmarkReconcile},
	{"close", benchmarkClose},
	{"retention", benchmarkRetention},
	{"cleanup", benchmarkCleanup},
}

var (
	statements = flag.Int("statements", 1_000_000,
		"number of statements in the standard pool; larger and smaller pools scale with it")
	repeats = flag.Int("repeats", 3, "number of times to run each variant of a scenario")
	region  = flag.String("region", "",
		`run as a River worker for this region; set internally by the "alternatives" scenario`)
)

func main() {
	log.SetFlags(log.Ltime)
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, "usage: go run . [flags] [scenario...]\nscenarios (default all):")
		for _, s := range scenarios {
			fmt.Fprint(os.Stderr, " ", s.name)
		}
		fmt.Fprintln(os.Stderr)
		flag.PrintDefaults()
	}
	flag.Parse()
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			fmt.Fprintf(os.Stderr, "unknown scenario %q\n", name)
			flag.Usage()
			os.Exit(2)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	program := runScenarios
	if *region != "" {
		program = runRiverWorker
	}
	err := program(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// runScenarios builds the programs, starts the servers and runs the selected scenarios.
func runScenarios(ctx context.Context) (err error) {
	bin, err := os.MkdirTemp("", "daybook-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(bin)) }()
	if err := testdeploy.BuildPrograms(ctx, "..", bin, "./e2e/testworker"); err != nil {
		return err
	}
	stack, err := localstack.Start(ctx, localstack.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()

	for _, s := range scenarios {
		if flag.NArg() > 0 && !slices.Contains(flag.Args(), s.name) {
			continue
		}
		b, err := newBench(ctx, stack, bin)
		if err != nil {
			return err
		}
		fmt.Printf("\n### %s\n\n", s.name)
		if err := errors.Join(s.run(ctx, b), b.Close()); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

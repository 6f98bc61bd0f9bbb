package activities

import (
	"slices"
	"sync"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/statement"
)

// flagEvaluator evaluates a Processor's calls to [statement.Flag] for one batch, and records the results. They cannot
// be recomputed later, because the Processor may modify the account, region or amounts that they depend on.
type flagEvaluator struct {
	// rules are copies, because an abandoned call may still evaluate a flag after the batch's buffer has been reused.
	rules []flags.Rule

	mutex sync.Mutex
	// results holds each rule's results by statement ID. An element is nil if the Processor never evaluated that flag.
	results []map[string]bool
}

func newFlagEvaluator(batchFlags []db.Flag) *flagEvaluator {
	e := &flagEvaluator{results: make([]map[string]bool, len(batchFlags))}
	for _, flag := range batchFlags {
		e.rules = append(e.rules, flag.Rule)
	}
	return e
}

// evaluateFlag reports whether the named flag is on for s, and records the result. An unknown flag is off.
func (e *flagEvaluator) evaluateFlag(name string, s *statement.Statement) bool {
	for i := range e.rules {
		if e.rules[i].Name != name {
			continue
		}
		on := e.rules[i].IsEnabled(s)
		e.mutex.Lock()
		if e.results[i] == nil {
			e.results[i] = map[string]bool{}
		}
		e.results[i][s.ID] = on
		e.mutex.Unlock()
		return on
	}
	return false
}

// recordFlagStates stores in batch whether each flag was on or off for each row, for the flag's counts and guard.
//
// If the Processor evaluated a flag, only the rows that it evaluated are counted, with the recorded result. Any other
// flag, and always the built-in one, is evaluated on every processed row.
func (e *flagEvaluator) recordFlagStates(batch *db.Batch) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for f := range batch.Flags {
		flag, builtIn := &batch.Flags[f], batch.Flags[f].Name == flags.InsertFirst
		flag.Checked = e.results[f] != nil
		for i := range batch.Rows {
			row := &batch.Rows[i]
			on, counted := e.results[f][row.Statement.ID]
			if !flag.Checked || builtIn {
				on, counted = flag.IsEnabled(&row.Statement), true
			}
			switch {
			case on:
				flag.States[i] = db.FlagOn
			case counted:
				flag.States[i] = db.FlagOff
				row.QueryFirst = row.QueryFirst || builtIn && row.Invalid == ""
			}
		}
	}
}

// newFlagFunc returns a function that evaluates a source's calls to [statement.Flag]. It does not record the results.
func newFlagFunc(rules []flags.Rule) func(name string, s *statement.Statement) bool {
	return func(name string, s *statement.Statement) bool {
		i := slices.IndexFunc(rules, func(r flags.Rule) bool { return r.Name == name })
		return i >= 0 && rules[i].IsEnabled(s)
	}
}

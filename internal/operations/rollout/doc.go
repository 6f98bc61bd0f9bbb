// Package rollout manages the runtime flags that enable a change for a subset of statements.
//
// [SetFlag] parses and stores a flag's conditions and guard, and rejects a name that is probably mistyped. [UnsetFlag]
// retires a flag, and [ListFlagHistory] returns the recorded changes. Package flags evaluates the rules.
package rollout

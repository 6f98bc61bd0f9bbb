package sqlsource

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// planNode is a node of EXPLAIN's JSON output. In its expressions, views are expanded, simple SQL functions are
// inlined, and $1 is folded into constants.
type planNode struct {
	Schema   string   `json:"Schema"`
	Relation string   `json:"Relation Name"`
	Alias    string   `json:"Alias"`
	Output   []string `json:"Output"`

	Filter        string `json:"Filter"`
	OneTimeFilter string `json:"One-Time Filter"`
	JoinFilter    string `json:"Join Filter"`
	IndexCond     string `json:"Index Cond"`
	HashCond      string `json:"Hash Cond"`
	MergeCond     string `json:"Merge Cond"`
	FunctionCall  string `json:"Function Call"`
	RemoteSQL     string `json:"Remote SQL"`

	Children []planNode `json:"Plans"`
}

// explainQuery plans the query without executing it, and returns all nodes of the plan.
func (s session) explainQuery(ctx context.Context) ([]planNode, error) {
	result := s.execute(ctx, "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON)\n"+s.sql).Read()
	if result.Err != nil {
		return nil, result.Err
	}
	var plans []struct{ Plan planNode }
	if err := json.Unmarshal(result.Rows[0][0], &plans); err != nil {
		return nil, fmt.Errorf("parsing the query's plan: %w", err)
	}
	var nodes []planNode
	for _, plan := range plans {
		nodes = append(nodes, plan.Plan)
	}
	for i := 0; i < len(nodes); i++ {
		nodes = append(nodes, nodes[i].Children...)
	}
	return nodes, nil
}

// listExpressions returns the node's own conditions and outputs. An output can select rows too, as an aggregate's
// FILTER does.
func (n planNode) listExpressions() (expressions []tokens) {
	conditions := []string{
		n.Filter, n.OneTimeFilter, n.JoinFilter, n.IndexCond, n.HashCond, n.MergeCond, n.FunctionCall, n.RemoteSQL,
	}
	for _, text := range slices.Concat(conditions, n.Output) {
		if expression, _ := tokenize(text); len(expression) > 0 {
			expressions = append(expressions, expression)
		}
	}
	return expressions
}

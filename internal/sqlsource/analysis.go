package sqlsource

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// analysis describes how a query selects its rows. It is derived from the query's plan and from the text of the views
// and functions that it uses, so it costs no execution and does not depend on the rows.
type analysis struct {
	// readsDay is true if the query uses $1 or reads startSetting or endSetting.
	readsDay bool
	// usesBounds is true if the query obtains the day's start or end in any way.
	usesBounds bool
	// convertsZone is true if the query uses AT TIME ZONE anywhere.
	convertsZone bool
	// convertedColumn is a timestamp column that is converted to a date anywhere, or nil.
	convertedColumn *tableColumn
	comparisons     []comparison
}

// comparison describes the operands of one comparison operator.
type comparison struct {
	// timestamp is a timestamp column among the operands, or nil. isConverted is true if it is converted to a date.
	timestamp   *tableColumn
	isConverted bool
	// zones are the arguments of AT TIME ZONE.
	zones []string

	// dateColumn is a date column among the operands, or nil. equalsDate is true if it must equal the business date.
	dateColumn *tableColumn
	equalsDate bool

	hasColumn bool
	// hasDate is true for a constant that is derived from $1, and hasBound for the day's start or end.
	hasDate, hasBound bool
	// hasClock is true for the current date or time.
	hasClock bool
	// hasIndirect is true for a value that is computed elsewhere: by a subquery, a CTE or a user-defined function.
	hasIndirect bool
}

// analyzer classifies the tokens of a query's expressions.
type analyzer struct {
	columns []tableColumn
	// functions are the user-defined functions that the planner has not inlined.
	functions []definition
	// date is the business date. dateTexts are the dates near it, except those that the query itself has as literals.
	date      string
	dateTexts []string
	// boundTexts are the day's start and end, as the plan would show them.
	boundTexts []string
}

// analyzeQuery plans the query, and reads its definitions and column types from the catalog.
func (s session) analyzeQuery(ctx context.Context, boundTexts []string) (result analysis, err error) {
	nodes, err := s.explainQuery(ctx)
	if err != nil {
		return result, err
	}
	source, _ := tokenize(s.sql)
	definitions, err := s.listDefinitions(ctx, source)
	if err != nil {
		return result, err
	}
	var expressions []tokens
	for _, node := range nodes {
		expressions = append(expressions, node.listExpressions()...)
	}
	a := analyzer{
		functions:  selectCalledFunctions(definitions, expressions),
		date:       s.scope.Date.String(),
		boundTexts: boundTexts,
	}
	if a.columns, err = s.listColumns(ctx, nodes, a.functions); err != nil {
		return result, err
	}

	// The plan lacks the conditions of pruned partitions, so these facts are taken from the source text.
	allSource := slices.Clone(source)
	for _, d := range definitions {
		allSource = append(allSource, d.body...)
	}
	result.readsDay = slices.Contains(source, token{parameterToken, "$1"}) || readsBoundSetting(allSource)
	result.usesBounds = a.hasBound(allSource) || slices.ContainsFunc(expressions, a.hasBound)
	result.convertsZone = len(allSource.listZones()) > 0
	for offset := -2; offset <= 2; offset++ {
		if text := s.scope.Date.AddDays(offset).String(); !hasLiteralPrefix(allSource, text) {
			a.dateTexts = append(a.dateTexts, text)
		}
	}

	for _, expression := range expressions {
		a.addExpression(&result, expression, false)
	}
	for _, function := range a.functions {
		a.addExpression(&result, function.body, true)
	}
	return result, nil
}

// selectCalledFunctions returns the functions among definitions that expressions call, directly or through others.
func selectCalledFunctions(definitions []definition, expressions []tokens) (called []definition) {
	remaining := slices.DeleteFunc(slices.Clone(definitions), func(d definition) bool { return !d.isFunction })
	for pending := slices.Clone(expressions); len(pending) > 0 && len(remaining) > 0; pending = pending[1:] {
		names := pending[0].listNames()
		remaining = slices.DeleteFunc(remaining, func(d definition) bool {
			isCalled := slices.ContainsFunc(names, d.isCalledBy)
			if isCalled {
				called, pending = append(called, d), append(pending, d.body)
			}
			return isCalled
		})
	}
	return called
}

func (d definition) isCalledBy(n name) bool { return n.isCall && n.identifier == d.name }

func (a analyzer) addExpression(result *analysis, expression tokens, inFunction bool) {
	if result.convertedColumn == nil {
		result.convertedColumn = a.findConvertedColumn(expression)
	}
	for _, operands := range expression.listComparisons() {
		result.comparisons = append(result.comparisons, a.classifyComparison(operands, inFunction))
	}
}

var clockNames = []string{
	"now", "current_date", "current_timestamp", "localtimestamp", "clock_timestamp", "statement_timestamp",
	"transaction_timestamp",
}

func (a analyzer) classifyComparison(operands tokens, inFunction bool) comparison {
	c := comparison{
		timestamp: a.findConvertedColumn(operands),
		zones:     operands.listZones(),
		hasBound:  a.hasBound(operands),
	}
	c.isConverted = c.timestamp != nil
	columnCount := 0
	for _, n := range operands.listNames() {
		column := a.findColumn(n)
		switch {
		case column != nil:
			columnCount++
			if c.dateColumn == nil && column.TypeOID == pgtype.DateOID {
				c.dateColumn = column
			}
			if c.timestamp == nil && isTimestamp(column.TypeOID) {
				c.timestamp = column
			}
		case slices.Contains(clockNames, n.identifier):
			c.hasClock = true
		case n.qualifier != "" && !n.isCall,
			n.identifier == "subplan",
			slices.ContainsFunc(a.functions, func(d definition) bool { return d.isCalledBy(n) }):
			c.hasIndirect = true
		}
	}
	c.hasColumn = columnCount > 0
	c.hasDate = !c.hasBound && hasLiteralPrefix(operands, a.dateTexts...)
	isEquality := slices.Contains(operands, token{symbolToken, "="})
	c.equalsDate = c.dateColumn != nil && isEquality && c.hasDate && hasLiteralPrefix(operands, a.date)
	// In a function, a column that is compared with neither a column nor the clock is compared with a variable.
	c.hasIndirect = c.hasIndirect || inFunction && columnCount == 1 && !c.hasClock ||
		slices.ContainsFunc(operands, func(t token) bool { return t.kind == parameterToken })
	// A timestamp that equals a computed value is a join key, as in a lookup of a row's latest version.
	if c.timestamp != nil && !c.isConverted && isEquality {
		c.hasIndirect = false
	}
	return c
}

// findColumn returns the column that n refers to, or nil. If n's qualifier is not the alias of a scanned relation, it
// matches by name alone, which also resolves the parent of a partition and a column that a CTE passes through.
func (a analyzer) findColumn(n name) *tableColumn {
	if n.isCall {
		return nil
	}
	index := slices.IndexFunc(a.columns, func(c tableColumn) bool {
		return c.Alias == n.qualifier && c.Name == n.identifier
	})
	if index < 0 {
		index = slices.IndexFunc(a.columns, func(c tableColumn) bool { return c.Name == n.identifier })
	}
	if index < 0 {
		return nil
	}
	return &a.columns[index]
}

// findConvertedColumn returns a timestamp column that expression converts to a date, or nil.
func (a analyzer) findConvertedColumn(expression tokens) *tableColumn {
	for _, operand := range expression.listDateOperands() {
		for _, n := range operand.listNames() {
			if column := a.findColumn(n); column != nil && isTimestamp(column.TypeOID) {
				return column
			}
		}
	}
	return nil
}

// hasBound reports whether t reads a bound's setting, calls daybook.day_end, or has a constant that equals a bound.
func (a analyzer) hasBound(t tokens) bool {
	return readsBoundSetting(t) ||
		slices.ContainsFunc(t.listNames(), func(n name) bool { return n.isCall && n.identifier == "day_end" }) ||
		slices.ContainsFunc(t, func(t token) bool { return slices.Contains(a.boundTexts, t.text) })
}

// readsBoundSetting reports whether a literal names startSetting or endSetting. The literal may be dynamic SQL.
func readsBoundSetting(t tokens) bool {
	return slices.ContainsFunc(t, func(t token) bool {
		text := strings.ToLower(t.text)
		return t.kind == literalToken && (strings.Contains(text, startSetting) || strings.Contains(text, endSetting))
	})
}

func hasLiteralPrefix(t tokens, prefixes ...string) bool {
	return slices.ContainsFunc(t, func(t token) bool {
		return t.kind == literalToken &&
			slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(t.text, prefix) })
	})
}

// findDateZone returns the time zone in which c reads its timestamp column, or nil if that is the session's zone or is
// unknown. Each AT TIME ZONE converts between timestamptz and local time, and only a local time has a fixed date.
func (c comparison) findDateZone() *time.Location {
	isLocal := (c.timestamp.TypeOID == pgtype.TimestamptzOID) == (len(c.zones)%2 == 1)
	if len(c.zones) == 0 || !isLocal || c.zones[len(c.zones)-1] == "" {
		return nil
	}
	zone, _ := time.LoadLocation(c.zones[len(c.zones)-1])
	return zone
}

package sqlsource

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// definition is the source text of a user-defined view or function.
type definition struct {
	schema, name string
	isFunction   bool
	body         tokens
}

// selectDefinitions resolves names to views and functions. An unqualified name matches in the search path, and in the
// schema of the definition that contains it ($4), since a function can have a search path of its own.
const selectDefinitions = `
	WITH names (qualifier, identifier, is_call, parent_schema) AS (
	    SELECT DISTINCT * FROM unnest($1::text[], $2::text[], $3::boolean[], $4::text[])
	),
	candidates AS (
	    SELECT names.*, oid, relnamespace AS namespace, pg_table_is_visible(oid) AS is_visible
	    FROM names
	    JOIN pg_class ON relname = identifier::name AND relkind = 'v' AND NOT is_call
	    UNION ALL
	    SELECT names.*, oid, pronamespace, pg_function_is_visible(oid)
	    FROM names
	    JOIN pg_proc ON proname = identifier::name AND is_call
	)
	SELECT DISTINCT candidates.oid, nspname::text, identifier, is_call,
	       coalesce(CASE WHEN is_call
	                     THEN (SELECT coalesce(pg_get_function_sqlbody(oid), prosrc)
	                           FROM pg_proc
	                           WHERE oid = candidates.oid)
	                     ELSE pg_get_viewdef(candidates.oid)
	                END, '')
	FROM candidates
	JOIN pg_namespace ON pg_namespace.oid = namespace
	WHERE nspname NOT IN ('pg_catalog', 'information_schema', 'daybook')
	  AND (qualifier = nspname OR qualifier = '' AND (is_visible OR parent_schema = nspname))`

// listDefinitions returns the user-defined views and functions that source names, directly or through others.
func (s session) listDefinitions(ctx context.Context, source tokens) (definitions []definition, err error) {
	seen := map[uint32]bool{}
	for pending := []definition{{body: source}}; len(pending) > 0; definitions = append(definitions, pending...) {
		var qualifiers, identifiers, parentSchemas []string
		var isCall []bool
		for _, parent := range pending {
			for _, n := range parent.body.listNames() {
				qualifiers, identifiers = append(qualifiers, n.qualifier), append(identifiers, n.identifier)
				isCall, parentSchemas = append(isCall, n.isCall), append(parentSchemas, parent.schema)
			}
		}
		pending = nil
		var oid uint32
		var d definition
		var text string
		rows, _ := s.conn.Query(ctx, selectDefinitions, qualifiers, identifiers, isCall, parentSchemas)
		_, err := pgx.ForEachRow(rows, []any{&oid, &d.schema, &d.name, &d.isFunction, &text}, func() error {
			if !seen[oid] {
				d.body, _ = tokenize(text)
				seen[oid], pending = true, append(pending, d)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return definitions, nil
}

// tableColumn is a column of a relation that the query reads.
type tableColumn struct {
	// Alias is the relation's alias in the plan, or "" for a relation that a function names.
	Alias, Relation, Name string
	// TypeOID is the column's type, or the base type of its domain.
	TypeOID uint32
}

func (c tableColumn) String() string { return c.Relation + "." + c.Name }

// listColumns returns the columns of the relations that nodes scan, or that functions name.
func (s session) listColumns(ctx context.Context, nodes []planNode, functions []definition) ([]tableColumn, error) {
	var aliases, schemas, relations []string
	for _, node := range nodes {
		if node.Relation != "" {
			aliases, schemas = append(aliases, node.Alias), append(schemas, node.Schema)
			relations = append(relations, node.Relation)
		}
	}
	for _, function := range functions {
		for _, n := range slices.DeleteFunc(function.body.listNames(), func(n name) bool { return n.isCall }) {
			aliases, schemas = append(aliases, ""), append(schemas, n.qualifier)
			relations = append(relations, n.identifier)
		}
	}
	rows, _ := s.conn.Query(ctx, `
		SELECT DISTINCT alias, relname::text, attname::text, coalesce(nullif(typbasetype, 0), atttypid)
		FROM unnest($1::text[], $2::text[], $3::text[]) AS names (alias, schema, relation)
		JOIN pg_class ON relname = relation::name AND relkind IN ('r', 'p', 'v', 'm', 'f')
		JOIN pg_namespace ON pg_namespace.oid = relnamespace
		JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0
		JOIN pg_type ON pg_type.oid = atttypid
		WHERE nspname = schema OR schema = '' AND nspname NOT IN ('pg_catalog', 'information_schema', 'daybook')
		ORDER BY 1, 2, 3`, aliases, schemas, relations)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[tableColumn])
}

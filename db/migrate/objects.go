package migrate

import (
	"encoding/json"
	"regexp"
	"strings"
)

// firstMarkedVersion is the first schema version whose setup marks all its functions, views and triggers as managed.
const firstMarkedVersion = 36

var (
	functionPattern = regexp.MustCompile(
		`(?ms)^CREATE OR REPLACE (?:FUNCTION|PROCEDURE) daybook\.(\w+)(\(.*?)^LANGUAGE `,
	)
	viewPattern = regexp.MustCompile(`(?m)^CALL daybook\.define_view\('daybook\.(\w+)'`)
)

// definition is a function or a view of the release, in the format that functions/core/managed_objects.sql expects.
type definition struct {
	Name string `json:"name"`
	// Header is a function's text from its parameter list to its result type. It is empty for a view.
	Header string `json:"header,omitempty"`
}

// formatDefinitions returns the release's functions and views as an SQL literal of the type jsonb.
func (s *Schema) formatDefinitions() string {
	var definitions []definition
	for _, match := range functionPattern.FindAllStringSubmatch(s.functions, -1) {
		definitions = append(definitions, definition{Name: match[1], Header: match[2]})
	}
	for _, match := range viewPattern.FindAllStringSubmatch(s.functions, -1) {
		definitions = append(definitions, definition{Name: match[1]})
	}
	encoded, _ := json.Marshal(definitions) // strings always marshal
	return quoteLiteral(string(encoded))
}

// formatObjectCheck returns a script that fails if an upgrade from installedVersion would break a user-defined object.
func (s *Schema) formatObjectCheck(installedVersion int) string {
	script := s.managedObjects + "SELECT daybook.mark_applied_functions();\n"
	if installedVersion < firstMarkedVersion {
		script += `
			SELECT daybook.mark_object(class_id, object_id)
			FROM daybook.list_objects()
			WHERE kind || ' ' || identity
			      IN (SELECT string_to_table(` + quoteLiteral(s.unmarkedObjects) + `, chr(10)));`
	}
	return script + "SELECT daybook.assert_objects_replaceable(" + s.formatDefinitions() + ");\n"
}

// quoteLiteral returns text as an SQL string literal, for multi-statement scripts, which cannot have parameters.
func quoteLiteral(text string) string {
	return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(text) + "'"
}

package db

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/daybook/daybook/internal/model"
)

// GetSettings returns the deployment's settings.
func (db *DB) GetSettings(ctx context.Context) (model.Settings, error) {
	var names []string
	for field := range reflect.TypeFor[model.Settings]().Fields() {
		names = append(names, field.Tag.Get("db"))
	}
	return queryRow[model.Settings](ctx, db.pool, `SELECT `+strings.Join(names, ", ")+` FROM daybook.settings`)
}

// UpdateSettings stores only the fields in which desired differs from current, so it cannot overwrite a field that a
// worker has set since current was read. The new settings apply from the next run.
func (db *DB) UpdateSettings(ctx context.Context, current, desired model.Settings, author model.Author) error {
	if desired == current {
		return nil
	}
	assignments := []string{"changed_by = $1", "changed_reason = $2"}
	arguments := []any{sanitizeText(author.Actor), sanitizeText(author.Reason)}
	for field, value := range reflect.ValueOf(desired).Fields() {
		if !value.Equal(reflect.ValueOf(current).FieldByIndex(field.Index)) {
			arguments = append(arguments, value.Interface())
			assignments = append(assignments, fmt.Sprintf("%s = $%d", field.Tag.Get("db"), len(arguments)))
		}
	}
	return db.exec(ctx, `UPDATE daybook.settings SET `+strings.Join(assignments, ", "), arguments...)
}

// RequireProcessor makes the database refuse writes from workers that have no Processor.
func (db *DB) RequireProcessor(ctx context.Context) error {
	return db.exec(ctx, `SELECT daybook.enable_processor()`)
}

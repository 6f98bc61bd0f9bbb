package db_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

// spoofingActor is a name that looks like one that includes a login.
const spoofingActor = "applier (login another)"

// newFormatThreeFixtureWithEncodedState adds to the format 3 fixture each kind of state that the format encodes and
// that an upgrade moves to columns. It calls the functions of format 3.
func newFormatThreeFixtureWithEncodedState(t *testing.T) *fixture {
	f := newFormatThreeFixture(t)
	const applyReconciliation = `SELECT daybook.apply_restatement_v2(3, true, $1, 'a test')`
	for hasMoreBatches := true; hasMoreBatches; {
		hasMoreBatches = f.QueryValue[bool](applyReconciliation, spoofingActor)
	}
	f.Exec(`UPDATE daybook.batches SET strikes = '{"[1,3)"}', excused = 1, last_error = 'run' WHERE batch = 3;
	        UPDATE daybook.restatement_batches SET strikes = '{"[4,5)"}', last_error = 'preview' WHERE restatement = 2`)
	f.True(f.QueryValue[bool](`
		SELECT bool_or(generation = 0) AND bool_or(region = 'set aside')
		   AND EXISTS (SELECT FROM daybook.events WHERE generation = 0)
		   AND EXISTS (SELECT FROM daybook.batches WHERE excused = 1)
		FROM daybook.receipts`))
	return f
}

// storedColumn is a column of an earlier format. TableOID and Number identify it after a rename.
type storedColumn struct {
	Table, Name      string
	TableOID, Number int
}

// selectStoredColumns excludes the tables and the column that are schema metadata, not business data.
const selectStoredColumns = `
	SELECT jsonb_agg(jsonb_build_object(
	    'Table', relname, 'Name', attname, 'TableOID', attrelid::bigint, 'Number', attnum
	))
	FROM pg_class
	JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
	WHERE relnamespace = 'daybook'::regnamespace
	  AND relkind = 'r'
	  AND relname NOT IN ('schema_version', 'migrations', 'capabilities')
	  AND attname <> 'in_account_dates'`

const (
	passAttemptState = `FROM daybook.attempt_states JOIN daybook.passes AS p USING (token)
		WHERE (p.business_date, p.pass_number, batch) = (t.business_date, t.pass_number, t.batch)`
	previewAttemptState = `FROM daybook.attempt_states JOIN daybook.restatements USING (token)
		WHERE (number, batch) = (t.restatement, t.batch)`
)

// convertedColumns has, for each column of an earlier format that an upgrade converts, the expression that computes its
// former value from the row t of the current schema.
var convertedColumns = map[string]string{
	"receipts.generation":     `coalesce(pass_number, 0)`,
	"receipts.region":         `coalesce(region, kind)`,
	"events.generation":       `CASE WHEN kind = 'receipt' THEN coalesce(pass_number, 0) ELSE pass_number END`,
	"origins.listing":         `CASE WHEN is_from_source THEN coalesce(pass_number, 0) END`,
	"pruned_listings.listing": `coalesce(pass_number, 0)`,

	"settings.reconcile_days": `CASE reconcile_days WHEN 7 THEN 0 ELSE reconcile_days END`,

	"acceptances.accepted_by":        `daybook.format_actor(accepted_by, accepted_login)`,
	"erasures.erased_by":             `daybook.format_actor(erased_by, erased_login)`,
	"exceptions.closed_by":           `daybook.format_actor(closed_by, closed_login, restatement)`,
	"origins.added_by":               `daybook.format_actor(added_by, added_login, restatement)`,
	"repairs.repaired_by":            `daybook.format_actor(repaired_by, repaired_login)`,
	"restatement_batches.applied_by": `daybook.format_actor(applied_by, applied_login)`,
	"restatements.applied_by":        `daybook.format_actor(applied_by, applied_login)`,
	"restatements.previewed_by":      `daybook.format_actor(previewed_by, previewed_login)`,

	"batches.strikes":                `coalesce((SELECT unfinished_calls ` + passAttemptState + `), '{}')`,
	"batches.excused":                `coalesce((SELECT uncounted_attempts ` + passAttemptState + `), 0)`,
	"batches.last_error":             `(SELECT last_error ` + passAttemptState + `)`,
	"restatement_batches.strikes":    `coalesce((SELECT unfinished_calls ` + previewAttemptState + `), '{}')`,
	"restatement_batches.excused":    `coalesce((SELECT uncounted_attempts ` + previewAttemptState + `), 0)`,
	"restatement_batches.last_error": `(SELECT last_error ` + previewAttemptState + `)`,
}

// dumpColumns returns the values of columns in every row, by the table's name in the earlier format. It reads a column
// by its entry in expressions, if there is one, and otherwise by its current name.
func (f *fixture) dumpColumns(columns []storedColumn, expressions map[string]string) map[string][]string {
	currentNames, tableNames := map[[2]int]string{}, map[int]string{}
	for _, c := range f.QueryValue[[]storedColumn](selectStoredColumns) {
		currentNames[[2]int{c.TableOID, c.Number}], tableNames[c.TableOID] = `"`+c.Name+`"`, c.Table
	}
	selectLists, formerTableNames := map[int][]string{}, map[int]string{}
	for _, c := range columns {
		expression := cmp.Or(expressions[c.Table+"."+c.Name], currentNames[[2]int{c.TableOID, c.Number}])
		f.NotEmpty(expression, "the upgrade dropped %s.%s", c.Table, c.Name)
		selectLists[c.TableOID], formerTableNames[c.TableOID] = append(selectLists[c.TableOID], expression), c.Table
	}
	rows := map[string][]string{}
	for oid, selectList := range selectLists {
		rows[formerTableNames[oid]] = f.QueryValue[[]string](fmt.Sprintf(
			`SELECT ARRAY(SELECT ROW(%s)::text FROM daybook.%s AS t ORDER BY 1)`,
			strings.Join(selectList, ", "), tableNames[oid]))
	}
	return rows
}

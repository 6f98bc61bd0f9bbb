package db_test

import (
	"os"
	"strings"
	"testing"
)

// editTriggersFile returns triggers.sql with old replaced, in the format that openNextRelease takes.
func (f *fixture) editTriggersFile(old, replacement string) map[string]string {
	const file = "triggers.sql"
	text, err := os.ReadFile(file)
	f.NoError(err)
	f.Contains(string(text), old)
	return map[string]string{file: strings.Replace(string(text), old, replacement, 1)}
}

// getTriggerDefinition returns "" if there is no such trigger.
func (f *fixture) getTriggerDefinition(table, name string) string {
	return f.QueryValue[string](`
		SELECT coalesce(max(pg_get_triggerdef(oid)), '')
		FROM pg_trigger
		WHERE tgrelid = ('daybook.' || $1)::regclass AND tgname = $2`, table, name)
}

// The values of pg_trigger.tgenabled.
const triggerEnabled, triggerAlways, triggerDisabled = "O", "A", "D"

func (f *fixture) getTriggerState(table, name string) string {
	return f.QueryValue[string](`
		SELECT tgenabled::text
		FROM pg_trigger
		WHERE tgrelid = ('daybook.' || $1)::regclass AND tgname = $2`, table, name)
}

func TestSetupTriggers(t *testing.T) {
	t.Parallel()

	t.Run("applies_changed_definition", func(t *testing.T) {
		t.Parallel()
		for name, c := range map[string]struct{ table, trigger, old, replacement, state string }{
			"events":    {"pool", "append_only", "BEFORE UPDATE OR DELETE", "AFTER DELETE", triggerEnabled},
			"columns":   {"settings", "freeze_past_cutoffs", "OF zone, day_ends", "OF cron", triggerEnabled},
			"condition": {"receipts", "publish", "recorded > 0", "recorded > 5", triggerEnabled},
			"function":  {"statements", "note_truncated", "record_truncation()", "refuse_change()", triggerAlways},
			"transition table": {
				"statements", "keep_updated", "NEW TABLE AS new_rows", "NEW TABLE AS rows", triggerAlways,
			},
		} {
			t.Run(name, func(t *testing.T) {
				f := newFixture(t)
				f.NotContains(f.getTriggerDefinition(c.table, c.trigger), c.replacement)
				f.NoError(f.openNextRelease(f.editTriggersFile(c.old, c.replacement)).runSetup())
				f.Contains(f.getTriggerDefinition(c.table, c.trigger), c.replacement)
				f.Equal(c.state, f.getTriggerState(c.table, c.trigger))
			})
		}
	})

	t.Run("applies_changed_state", func(t *testing.T) {
		f := newFixture(t)
		f.NoError(f.openNextRelease(f.editTriggersFile("=> NULL", "=> 'ENABLE ALWAYS'")).runSetup())
		f.Equal(triggerAlways, f.getTriggerState("pool", "append_only"))

		f.NoError(f.openNextRelease(f.editTriggersFile("'ENABLE ALWAYS'", "'ENABLE'")).runSetup())
		f.Equal(triggerEnabled, f.getTriggerState("statements", "keep_updated"))
	})

	t.Run("enables_only_mandatory_triggers", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(`ALTER TABLE daybook.pool DISABLE TRIGGER USER;
		        ALTER TABLE daybook.receipts DISABLE TRIGGER USER;
		        ALTER TABLE daybook.statements DISABLE TRIGGER USER;
		        ALTER TABLE daybook.settings DISABLE TRIGGER USER;
		        ALTER TABLE daybook.flag_changes ENABLE ALWAYS TRIGGER append_only`)
		f.NoError(f.runSetup())
		f.Equal(triggerDisabled, f.getTriggerState("pool", "append_only"))
		f.Equal(triggerDisabled, f.getTriggerState("receipts", "publish"))
		f.Equal(triggerAlways, f.getTriggerState("flag_changes", "append_only"))
		f.Equal(triggerAlways, f.getTriggerState("statements", "keep_deleted"))
		f.Equal(triggerEnabled, f.getTriggerState("settings", "fill_source_from"))

		f.NoError(f.openNextRelease(f.editTriggersFile("recorded > 0", "recorded > 5")).runSetup())
		f.Contains(f.getTriggerDefinition("receipts", "publish"), "recorded > 5")
		f.Equal(triggerDisabled, f.getTriggerState("receipts", "publish"), "replacing a trigger must not enable it")
	})

	t.Run("drops_obsolete_trigger_and_preserves_user_trigger", func(t *testing.T) {
		f := newFixture(t)
		f.Exec(
			`CREATE TRIGGER operators BEFORE TRUNCATE ON daybook.receipts
			 EXECUTE FUNCTION daybook.refuse_change()`,
		)
		f.NoError(f.openNextRelease(f.editTriggersFile("'publish'", "'renamed'")).runSetup())
		f.Empty(f.getTriggerDefinition("receipts", "publish"))
		f.NotEmpty(f.getTriggerDefinition("receipts", "renamed"))
		f.NotEmpty(f.getTriggerDefinition("receipts", "operators"))
	})

	t.Run("does_not_lock_tables_with_current_triggers", func(t *testing.T) {
		f := newFixture(t)
		expected := f.dumpSchema()
		f.execWithDeferredCommit(`
			LOCK daybook.pool, daybook.flag_changes, daybook.receipts, daybook.statements, daybook.settings
			IN ROW EXCLUSIVE MODE`)
		f.NoError(f.runSetup())
		f.NoError(f.openNextRelease(nil).runSetup())
		f.Equal(expected, f.dumpSchema())
	})
}

package db_test

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// listAuditEvents formats the audit events as "actor: action subject (reason)". It requires the login of the fixture's
// DB for each event that has an actor. The others may come from the test's own SQL, which runs as the superuser.
func (f *fixture) listAuditEvents() (actions []string) {
	formatOptional := func(s *string) string { return *cmp.Or(s, new("-")) }
	f.NoError(f.DB.StreamAuditEvents(f.Ctx, statement.Date{}, func(a db.AuditEvent) error {
		if a.Actor != nil || formatOptional(a.Login) != "daybook" {
			f.Equal(testdeploy.Owner, formatOptional(a.Login), a.Action)
		}
		actions = append(actions,
			fmt.Sprintf("%s: %s %s (%s)", formatOptional(a.Actor), a.Action, a.Subject, formatOptional(a.Reason)))
		return nil
	}))
	return actions
}

func TestStreamAuditEvents(t *testing.T) {
	t.Parallel()

	t.Run("returns_every_event_in_order", func(t *testing.T) {
		f := newPooledFixture(t)
		author := model.Author{Actor: "admin", Reason: "a test"}
		f.NoError(f.DB.UpdateSettings(f.Ctx, model.Settings{}, model.Settings{Name: "books", BatchRows: 50}, author))
		f.NoError(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: "ledger", From: testDate}, author))
		f.NoError(f.DB.InsertConsumer(f.Ctx, db.Subscription{Consumer: "ledger", From: testDate}, author)) // a no-op
		f.Exec(`SELECT daybook.unsubscribe('ledger')`)
		f.NoError(
			f.DB.SetFlag(f.Ctx, flags.Rule{Name: "fees", Percent: 1250, GuardSample: 1},
				model.Author{Actor: "admin", Reason: "a trial"}),
		)
		f.NoError(f.DB.UnsetFlag(f.Ctx, "fees", model.Author{Actor: "admin", Reason: "done"}))
		f.NoError(f.DB.SetExpectedCount(f.Ctx, testDate, 4, model.Author{Actor: "admin"}))
		f.relistAndRun("a 1", "b 1", "c 1", "d 1")
		f.importFileAndRun("a 2", "b 2", "c 2")
		for _, resolution := range []string{"replaced", "kept", "dismissed"} {
			f.NoError(f.decideOldest(resolution))
		}
		_, err := f.DB.VoidStatements(f.Ctx, []string{"c"},
			model.Author{Actor: "someone (login another)", Reason: "a name cannot pass for a login"})
		f.NoError(err)
		f.deleteStatement("b")
		f.repairDay(testDate)
		f.runFullPass(testDate)
		f.NoError(f.DB.DiscardRestatement(f.Ctx, f.runPreview().Number, author))
		report := f.reconcileLedger(ledger{"a 1, b 3, c 1"})
		f.NoError(f.applyRestatement(report.Number))
		f.NoError(
			f.DB.ApplyRestatement(
				f.Ctx,
				db.ApplyOptions{Number: report.Number, Void: true, Actor: "another", Reason: "later"},
			),
		)
		f.pruneDay(testDate)
		expectedSeal := f.closeBooks(testDate)
		f.reopenDays(testDate)

		f.Equal([]string{
			"admin: change setting batch_rows from 10000 to 50 (a test)",
			`admin: change setting name from "" to "books" (a test)`,
			"admin: add consumer ledger (a test)",
			"-: drop consumer ledger (-)",
			"admin: set flag fees to 12.5% (a trial)",
			"admin: unset flag fees (done)",
			"admin: expect a size of 4 (-)",
			"-: change setting source from false to true (-)",
			"-: change setting source_from from null to " +
				f.QueryValue[string](`SELECT to_jsonb(source_from)::text FROM daybook.settings`) + " (-)",
			"feeder: import a file (-)",
			"on-call: replace row 5: a (a test)",
			"on-call: keep row 6: b (a test)",
			"on-call: dismiss row 7: c (a test)",
			"someone (login another): void c (a name cannot pass for a login)",
			"on-call: repair b (a test)",
			"previewer: preview restatement 1, through 2026-01-15 (-)",
			"admin: discard restatement 1 (a test)",
			"reconciler: reconcile restatement 2, through 2026-01-15 (-)",
			"applier: apply restatement 2: 1 of its changes (a test)",
			"another: void restatement 2: 1 of its changes (later)",
			"-: prune 4 of its pool rows (-)",
			"controller: close seal " + string(expectedSeal) + " (month end)",
			"controller: reopen the books were closed through 2026-01-15 (month end)",
		}, f.listAuditEvents())
		f.Equal([]string{"drop consumer", "change setting", "change setting"},
			f.QueryValue[[]string](`SELECT array_agg(act) FROM daybook.audit_log WHERE login = session_user`),
			"only these came from the test's own SQL")
	})

	t.Run("starts_at_midnight_in_deployment_zone", func(t *testing.T) {
		f := newPooledFixture(t)
		f.Exec(`
			UPDATE daybook.settings SET zone = 'Asia/Tokyo';
			INSERT INTO daybook.audit_events (happened_at, act, subject)
			VALUES ('2026-01-14 14:59:59Z', 'prune', 'before'), ('2026-01-14 15:00:00Z', 'prune', 'after')`)
		var subjects []string
		f.NoError(
			f.DB.StreamAuditEvents(f.Ctx, testDate,
				func(a db.AuditEvent) error { subjects = append(subjects, a.Subject); return nil }),
		)
		f.Equal([]string{"after", `zone from "UTC" to "Asia/Tokyo"`}, subjects)
	})

	t.Run("includes_events_from_format_2", func(t *testing.T) {
		t.Parallel()
		f := newFormatTwoFixture(t)
		f.NoError(f.runSetup())
		f.Subset(
			f.QueryValue[[]string](`SELECT array_agg(DISTINCT act) FROM daybook.audit_log WHERE login IS NOT NULL`),
			[]string{"add consumer", "apply", "import", "keep", "preview", "replace", "set flag"},
		)
		f.True(f.QueryValue[bool](`SELECT bool_and(login IS NULL) FROM daybook.audit_log WHERE act = 'expect'`),
			"existing expected counts must not be attributed to the upgrade's login")
	})
}

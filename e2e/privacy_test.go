package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestRedaction(t *testing.T) {
	t.Parallel()

	t.Run("workflow_history_has_no_statement_data", func(t *testing.T) {
		d := newDeployment(t, "batch_attempts = 2", "batch_rows = 1")
		d.startWorker("eu")
		d.InsertPoolRows(testDate, `'SECRET-fine', 'SECRET-account', 'EUR', 7654321.98, 0, 0, '{"note": "SECRET"}'`,
			`'SECRET-fine', 'SECRET-account', 'EUR', 7654321.97, 0, 0, NULL`,
			`'SECRET-invalid', 'SECRET-account', 'JPY', 7654321.98, 0, 0, NULL`,
			`'SECRET-panics', 'panics', 'EUR', 1, 0, 0, NULL`,
			`'SECRET-processor', 'SECRET-account', 'EUR', 1, 0, 0, NULL`,
			`'SECRET-trigger', 'SECRET-account', 'EUR', 1, 0, 0, NULL`)
		d.hook.setHandler(func(_ context.Context, c processorCall) error {
			if slices.Contains(c.ids, "SECRET-processor") {
				return errors.New("no luck with SECRET-processor")
			}
			return nil
		})
		d.Exec(`
		CREATE FUNCTION reject() RETURNS trigger LANGUAGE plpgsql AS
		    $$ BEGIN RAISE 'not %', NEW USING ERRCODE = '42501'; END $$;
		CREATE TRIGGER reject BEFORE INSERT ON daybook.statements
		    FOR EACH ROW WHEN (NEW.id = 'SECRET-trigger') EXECUTE FUNCTION reject()`)
		d.GreaterOrEqual(d.runDay(exitFailure, testDate).Waiting, int64(1))
		d.hook.setHandler(
			func(_ context.Context, c processorCall) error { return errors.New("no luck with " + c.ids[0]) },
		)
		d.runDay(exitFailure, testDate)
		d.hook.setHandler(nil)
		d.Exec(`DROP TRIGGER reject ON daybook.statements`)
		d.runDay(exitOpenExceptions, testDate)
		d.waitForWorkflowCount(
			6,
			"TaskQueue = 'daybook' AND ExecutionStatus != 'Running'",
		) // three runs, and an alarm for each

		histories := d.dumpHistories()
		d.Contains(histories, "the Processor returned an error")
		d.Contains(histories, "42501")
		d.Contains(histories, `\"recorded\":1`, "payloads are readable in this text")
		d.NotContains(histories, "SECRET")
		d.NotContains(histories, "7654321.9")
	})

	t.Run("output_has_no_credentials", func(t *testing.T) {
		d := newDeployment(t)
		address := d.Stack.Postgres.Address
		var output strings.Builder
		for _, url := range []string{
			"postgres://daybook:SECRET@" + address + "/" + d.Name,
			"postgres://daybook:SECRET@" + address + "/" + d.Name + "?sslmode=sometimes",
			"postgres://daybook:SECRET%zz@" + address + "/" + d.Name,
			"postgres://daybook@" + address + "/" + d.Name + "?password=SECRET&connect_timeout=soon",
			"host=127.0.0.1 port=none password = SECRET",
			"daybook:SECRET@" + address,
		} {
			d.Env = append(d.Env, "DATABASE_URL="+url, "TEMPORAL_API_KEY=SECRET")
			for _, args := range [][]string{{"status"}, {"doctor", "--json"}, {"setup"}, {"run", "--help"}} {
				result := d.tryStarter(args...)
				d.True(result.Status != exitOK || args[1] == "--help")
				output.WriteString(result.Stdout + result.Stderr)
			}
			w := d.launchWorker("worker", "eu")
			d.WaitUntil("the worker has logged an error",
				func() bool { return w.HasExited() || strings.Contains(w.Log(), "waiting for PostgreSQL") })
			w.Kill()
			output.WriteString(w.Log())
		}
		d.Contains(output.String(), "password authentication failed")
		d.Contains(output.String(), "DATABASE_URL is invalid")
		d.NotContains(output.String(), "SECRET")
	})
}

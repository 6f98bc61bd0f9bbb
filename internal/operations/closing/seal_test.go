package closing

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations/check"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/internal/operations/retention"
	"github.com/daybook/daybook/internal/seal"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
	"github.com/daybook/daybook/statement"
)

// verifyAgainstSeal verifies the range from five days before jan15 to the day after it against savedSeal.
func (f *fixture) verifyAgainstSeal(savedSeal seal.Hash) check.RangeVerification {
	verified, err := check.VerifyRange(
		f.Ctx,
		f.Deployment,
		check.VerifyInput{
			DateRange: model.DateRange{First: optest.Jan15.AddDays(-5), Last: optest.Jan15.AddDays(1)},
			Seal:      savedSeal,
		},
	)
	f.NoError(err)
	return verified
}

// closeMixedDays records and closes jan15 and the next day. The second day has one statement of each kind: unchanged,
// replaced, voided, moved from the first day, deleted and restored, and written by another program.
func (f *fixture) closeMixedDays() seal.Hash {
	f.recordDay(0)
	insertRow := func(date, id, credits, details string) {
		f.Exec(`
			INSERT INTO daybook.pool (business_date, id, account, currency, region, opening, credits, debits, details)
			VALUES ($1, $2, 'Åke''s, "main"', 'EUR', 'eu', 100, $3, 0, nullif($4, '')::jsonb)`,
			date, id, credits, details)
	}
	insertRow("2026-01-15", "moved", "1", "")
	f.NoError(f.RunPass(optest.Jan15))
	for _, id := range []string{"plain", "replaced", "voided", "moved", "restored", "Zoë", "ärger"} {
		insertRow("2026-01-16", id, "10.50", `{"memo": "line\nbreak ☃", "rate": 1.10}`)
	}
	insertRow("2026-01-16", "replaced", "20", `"text"`)
	f.NoError(f.RunPass(optest.Jan15.AddDays(1)))
	_, err := f.DB.DecideMatchingExceptions(
		f.Ctx,
		model.Decision{Resolution: "replaced", Author: model.Author{Actor: "on-call", Reason: "two\nlines"}},
		db.ExceptionFilter{Date: optest.Jan15.AddDays(1)},
	)
	f.NoError(err)
	_, err = f.DB.VoidStatements(f.Ctx, []string{"voided"}, model.Author{Actor: "on-call", Reason: "a test"})
	f.NoError(err)
	f.Exec(`
		DELETE FROM daybook.statements WHERE id = 'restored';
		INSERT INTO daybook.statements
		    (id, business_date, account, currency, region, opening, credits, debits, closing, details)
		VALUES ('foreign', '2026-01-16', '', 'xxx', '', -1e40, 0.000000000000000000000000000000000010, 0, 0, 'null')`)
	f.NoError(f.RunPass(optest.Jan15.AddDays(1)))

	closed := f.closeDays(optest.Jan15.AddDays(1))
	f.NoError(closed.Err())
	return closed.Seal
}

// computeSealByScript returns the seal that the independent script, examples/seal/seal.py, computes.
func (f *fixture) computeSealByScript(t *testing.T) seal.Hash {
	psql, err := testutil.Shared.Postgres.NewToolCommand(f.Ctx, "psql")
	f.NoError(err)
	for _, program := range []string{"python3", psql.Path} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skip("the script needs python3 and psql: ", err)
		}
	}
	script := exec.CommandContext(f.Ctx, "python3", "../../../examples/seal/seal.py", "2026-01-16")
	script.Env = slices.Concat(psql.Env, []string{
		"PATH=" + filepath.Dir(psql.Path) + ":" + os.Getenv("PATH"),
		"DATABASE_URL=" + testutil.Shared.Postgres.URL(f.SQL.Config().ConnConfig.Database),
	})
	result := testdeploy.RunCommand(script)
	f.NoError(result.Err())
	return seal.Hash(strings.TrimSpace(result.Stdout))
}

func TestSealScript(t *testing.T) {
	t.Parallel()

	t.Run("computes_same_seal", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.Equal(savedSeal, f.computeSealByScript(t))

		f.execWithoutTriggers(
			`UPDATE daybook.versions SET statement = statement || '{"debits": 1}' WHERE id = 'restored'`,
		)
		f.reopenDays(optest.Jan15)
		newSeal := f.closeDays(optest.Jan15.AddDays(1)).Seal
		f.NotEqual(savedSeal, newSeal)
		f.Equal(newSeal, f.computeSealByScript(t))
	})

	t.Run("computes_same_seal_after_erasure_and_expiry", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.eraseAccount(`Åke's, "main"`)
		f.Equal(savedSeal, f.computeSealByScript(t))
		f.True(f.verifyAgainstSeal(savedSeal).OK)

		for _, through := range []statement.Date{optest.Jan15, optest.Jan15.AddDays(1)} {
			f.Exec(
				`UPDATE daybook.settings SET keep_statements = (daybook.get_last_ended_day(now()) - $1) || 'd'`,
				through,
			)
			step, err := retention.ExpireDueDays(f.Ctx, f.Deployment, "run")
			f.NoError(err)
			f.Contains(step.Expired, through)
			f.Equal(savedSeal, f.computeSealByScript(t))
			f.True(f.verifyAgainstSeal(savedSeal).OK)
		}

		f.execWithoutTriggers(`UPDATE daybook.sealed_days SET totals = jsonb_set(totals, '{0, credits}', '"1"')`)
		f.NotEqual(savedSeal, f.computeSealByScript(t))
		f.True(f.verifyAgainstSeal(savedSeal).SealCheck.ChainRewritten)
	})
}

func (f *fixture) eraseAccount(account string) {
	erased, err := retention.EraseDetails(
		f.Ctx,
		f.Deployment,
		retention.EraseInput{Account: account, Apply: true, Author: optest.OnCall},
	)
	f.NoError(err)
	f.NoError(erased.Err())
}

func TestVerifySeal(t *testing.T) {
	t.Parallel()

	t.Run("detects_changes_to_erased_statements", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.eraseAccount(`Åke's, "main"`)
		f.Exec(`
		CREATE TABLE saved_statements AS TABLE daybook.statements;
		CREATE TABLE saved_versions AS TABLE daybook.versions`)
		const erasureCondition = ` WHERE id = 'plain' AND is_erasure`
		for _, sql := range []string{
			`UPDATE daybook.statements SET details = '"other"' WHERE id = 'plain'` + forgeDigestSQL,
			`UPDATE daybook.statements SET region = 'us' WHERE id = 'plain'` + forgeDigestSQL,
			`UPDATE daybook.versions SET statement = statement || '{"credits": 20}'` + erasureCondition,
			`UPDATE daybook.versions SET made_by = 'someone'` + erasureCondition,
			`UPDATE daybook.versions SET business_date = '2026-02-01'` + erasureCondition,
			`UPDATE daybook.versions SET erased_hash = NULL WHERE id = 'plain'`,
		} {
			f.execWithoutTriggers(sql)
			f.ErrorContains(f.verifyAgainstSeal(savedSeal).Err(), "2026-01-16 is the first day that differs", sql)
			f.NotEqual(savedSeal, f.computeSealByScript(t), sql)
			f.execWithoutTriggers(`
			UPDATE daybook.statements AS s
			SET (details, region, row_digest) = (
			    SELECT details, region, row_digest FROM saved_statements WHERE id = s.id
			);
			UPDATE daybook.versions AS v
			SET (statement, made_by, business_date, erased_hash) = (
			    SELECT statement, made_by, business_date, erased_hash
			    FROM saved_versions
			    WHERE (id, version) = (v.id, v.version)
			)`)
			f.True(f.verifyAgainstSeal(savedSeal).OK)
		}
	})

	t.Run("identifies_day_modified_by_superuser", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.Exec(`
		CREATE TABLE saved_statements AS TABLE daybook.statements;
		CREATE TABLE saved_versions AS TABLE daybook.versions`)
		buildStatementUpdate := func(change string) string {
			return `UPDATE daybook.statements SET ` + change + ` WHERE id = 'plain'` + forgeDigestSQL
		}
		buildVersionUpdate := func(id, change string) string {
			return `UPDATE daybook.versions SET ` + change + ` WHERE id || ' ' || version = '` + id + `'`
		}
		buildInsert := func(date string) string {
			return `
				INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
				VALUES ('new', '` + date + `', 'acct', 'EUR', 0, 0, 0, 0)`
		}
		const second = "2026-01-16"
		for _, c := range []struct{ day, parts, sql string }{
			{second, "totals, statements", buildStatementUpdate(`credits = credits + 1, closing = closing + 1`)},
			{second, "statements", buildStatementUpdate(`account = 'another'`)},
			{second, "statements", buildStatementUpdate(`region = NULL`)},
			{second, "statements", buildStatementUpdate(`details = '{}'`)},
			{second, "statements", buildStatementUpdate(`id = 'plain 2'`)},
			{"2026-01-15", "totals, statements", buildStatementUpdate(`business_date = '2026-01-15'`)},
			{second, "totals, statements", `DELETE FROM daybook.statements WHERE id = 'plain'`},
			{second, "totals, statements", `DELETE FROM daybook.statements WHERE id = 'foreign'`},
			{second, "totals, statements", buildInsert(second)},
			{"2026-01-12", "totals, statements", buildInsert("2026-01-12")},
			{second, "versions", buildVersionUpdate("replaced 2", `made_by = 'someone else'`)},
			{second, "versions", buildVersionUpdate("replaced 2", `made_why = 'another reason'`)},
			{second, "versions", buildVersionUpdate("replaced 2", `made_at = made_at + '1 microsecond'`)},
			{second, "versions", buildVersionUpdate("replaced 1", `made_by = 'someone'`)},
			{second, "versions", buildVersionUpdate("replaced 1", `statement = statement || '{"credits": 20}'`)},
			{second, "versions", buildVersionUpdate("restored 1", `statement = statement || '{"credits": 20}'`)},
			{second, "versions", buildVersionUpdate("voided 2", `voided = 'gone'`)},
			{
				"2026-01-15", "versions",
				buildVersionUpdate("moved 1", `statement = statement || '{"account": "another"}'`),
			},
			{second, "statements, versions", `DELETE FROM daybook.versions WHERE id = 'replaced'`},
			{second, "statements", `
			INSERT INTO daybook.versions (id, version, kind, business_date, statement, made_by)
			SELECT id, 2, 'replaced', '2026-02-01', to_jsonb(s), 'someone'
			FROM daybook.statements AS s
			WHERE id = 'plain'`},
			{"2026-01-15", "versions", `DELETE FROM daybook.versions WHERE (id, version) = ('moved', 1)`},
		} {
			f.True(f.verifyAgainstSeal(savedSeal).OK)
			f.execWithoutTriggers(c.sql)
			verified := f.verifyAgainstSeal(savedSeal)
			f.False(verified.OK, c.sql)
			f.ErrorContains(verified.Err(),
				c.day+" is the first day that differs from the seal (in: "+c.parts+")", c.sql)

			f.execWithoutTriggers(`
			DELETE FROM daybook.statements; INSERT INTO daybook.statements TABLE saved_statements;
			DELETE FROM daybook.versions;
			INSERT INTO daybook.versions (
			    id, version, kind, business_date, pool_seq, statement, made_at, made_by, made_why,
			    previous_date, previous_seq, position, ordinal, voided
			)
			SELECT id, version, kind, business_date, pool_seq, statement, made_at, made_by, made_why,
			       previous_date, previous_seq, position, ordinal, voided
			FROM saved_versions`)
		}
	})

	t.Run("ignores_unsealed_metadata", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.execWithoutTriggers(`
		UPDATE daybook.statements SET recorded_at = now(), pool_seq = pool_seq + 1000, credits = credits * 1.0;
		UPDATE daybook.versions SET made_at = now() WHERE made_by IS NULL;
		DELETE FROM daybook.versions WHERE id = 'restored';
		INSERT INTO daybook.versions (id, version, kind, business_date, statement)
		SELECT id, 1, 'recorded', business_date, to_jsonb(s) FROM daybook.statements AS s WHERE id = 'plain'`)
		f.NoError(f.verifyAgainstSeal(savedSeal).SealCheck.Err())
	})

	t.Run("detects_rewritten_hash_chain", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		f.execWithoutTriggers(`UPDATE daybook.versions SET made_by = 'someone else' WHERE made_by IS NOT NULL`)
		f.ErrorContains(f.verifyAgainstSeal("").Err(), "2026-01-16 is the first day that differs")

		// The owner updates the day's stored hash to match the change.
		forged, err := f.DB.HashDay(f.Ctx, optest.Jan15.AddDays(1))
		f.NoError(err)
		f.execWithoutTriggers(`UPDATE daybook.sealed_days SET versions_hash = '` + string(forged.Versions) + `'
	                   WHERE business_date = '2026-01-16'`)
		f.ErrorContains(f.verifyAgainstSeal(savedSeal).Err(), "the chain was rewritten")

		// The owner then rewrites the stored seal too. Only the externally saved seal detects that.
		days, err := f.DB.ListSealedDays(f.Ctx, 1)
		f.NoError(err)
		f.execWithoutTriggers(
			`UPDATE daybook.closings SET seal = '` + string(seal.Compute(days, optest.Jan15.AddDays(1))) + `'`,
		)
		f.True(f.verifyAgainstSeal("").OK)
		f.ErrorContains(f.verifyAgainstSeal(savedSeal).Err(), "the chain was rewritten")
	})

	t.Run("ignores_database_search_path", func(t *testing.T) {
		f := newFixture(t)
		savedSeal := f.closeMixedDays()
		// This operator would exclude the forged row from every date range query.
		f.execWithoutTriggers(`
		INSERT INTO daybook.statements (id, business_date, account, currency, opening, credits, debits, closing)
		VALUES ('new', '2026-01-12', 'acct', 'EUR', 0, 0, 0, 0);
		CREATE FUNCTION public.hide(a date, b date) RETURNS boolean
		RETURN a OPERATOR(pg_catalog.>=) greatest(b, '2026-01-13');
		CREATE OPERATOR public.>= (LEFTARG = date, RIGHTARG = date, FUNCTION = public.hide);
		ALTER DATABASE ` + f.SQL.Config().ConnConfig.Database + ` SET search_path = public, pg_catalog`)
		f.DB.ResetConnections()
		f.ErrorContains(f.verifyAgainstSeal(savedSeal).Err(), "2026-01-12 is the first day that differs")
	})

	t.Run("rejects_range_after_closing_date", func(t *testing.T) {
		f := newFixture(t)
		f.recordDay(0)
		f.recordDay(1)
		savedSeal := f.closeDays(optest.Jan15).Seal
		_, err := check.VerifyRange(
			f.Ctx,
			f.Deployment,
			check.VerifyInput{
				DateRange: model.DateRange{First: optest.Jan15, Last: optest.Jan15.AddDays(1)},
				Seal:      savedSeal,
			},
		)
		optest.RequireInputError(f.Assertions, err, "covers the days through 2026-01-15")
		f.True(f.verifyAgainstSeal("").OK, "without a seal, open days are only verified")
	})
}

const forgeDigestSQL = `;
	UPDATE daybook.statements AS s SET row_digest = daybook.compute_row_digest(s) WHERE pool_seq IS NOT NULL`

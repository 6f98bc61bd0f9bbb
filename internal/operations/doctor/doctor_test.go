package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/optest"
	"github.com/daybook/daybook/internal/operations/setup"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/statement"
)

// listFailedChecks returns the names of the failed checks, and asserts that exactly those have a remedy.
func listFailedChecks(t *testing.T, diagnosis Diagnosis) (names []string) {
	require.NotEmpty(t, diagnosis)
	for _, result := range diagnosis {
		require.Equal(t, result.OK, result.Remedy == "", result.Check)
		if !result.OK {
			names = append(names, result.Check)
		}
	}
	require.Equal(t, names == nil, diagnosis.Err() == nil)
	return names
}

func TestDiagnose(t *testing.T) {
	t.Parallel()

	t.Run("each_fault_fails_one_check", func(t *testing.T) {
		t.Parallel()
		now := time.Now()
		type state struct {
			db.ServerInfo
			db.Defects
			schedule setup.Schedule
			regions  []string
		}
		for _, c := range []struct {
			fault  func(*state)
			failed []string
		}{
			{func(*state) {}, nil},
			{func(s *state) { s.Writable = false }, []string{"writable"}},
			{func(s *state) { s.Durable = false }, []string{"durability"}},
			{func(s *state) { s.Now = now.Add(maxClockDrift) }, []string{"clock"}},
			{func(s *state) { s.Now = now.Add(-maxClockDrift) }, []string{"clock"}},
			{func(s *state) { s.UniqueKey = false }, []string{"unique key"}},
			{func(s *state) { s.AppendOnly = false }, []string{"pool"}},
			{func(s *state) { s.SequenceIsBehind = true }, []string{"sequence"}},
			{func(s *state) { s.ReusedSeqs = []statement.Date{optest.Jan15} }, []string{"sequence"}},
			{func(s *state) { s.PublicFunctions = []string{"prune"} }, []string{"rights"}},
			{func(s *state) { s.RolesLackPermissions = true }, []string{"rights"}},
			{func(s *state) { s.schedule.Next = nil }, []string{"schedule"}},
			{func(s *state) { s.regions = nil }, []string{"workers"}},
		} {
			s := state{
				Now: now, Writable: true, Durable: true, UniqueKey: true, AppendOnly: true,
				schedule: setup.Schedule{Next: &now},
				regions:  []string{"eu"},
			}
			c.fault(&s)
			diagnosis := slices.Concat(checkServer(s.ServerInfo, now), checkTables(s.ServerInfo), Diagnosis{
				checkSequence(s.Defects, nil), checkPermissions(s.Defects, nil),
				checkSchedule([]setup.Schedule{s.schedule}, nil), checkWorkers(s.regions),
			})
			require.Equal(t, c.failed, listFailedChecks(t, diagnosis))
		}
	})

	t.Run("checks_database_when_temporal_is_unavailable", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.Exec(`ALTER TABLE daybook.pool DISABLE TRIGGER append_only`)
		// The test server runs with durability disabled.
		f.Equal([]string{"durability", "pool", "temporal"}, listFailedChecks(t, Diagnose(f.Ctx, f.Deployment, Input{})))
	})

	t.Run("warns_of_shared_roles", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.NoError(f.DB.CreateRoles(f.Ctx))
		f.Empty(checkSharedRoles(f.Ctx, f.Deployment))

		other := testutil.New(t)
		f.NoError(other.DB.CreateRoles(f.Ctx))
		found := checkDatabase(f.Ctx, f.Deployment, nil)
		warning := found[len(found)-1]
		f.True(warning.OK && warning.Warning)
		f.Contains(warning.Message, other.Name)
	})

	t.Run("checks_temporal_without_database", func(t *testing.T) {
		t.Parallel()
		d := operations.Deployment{Connect: func(context.Context) (operations.Temporal, error) {
			return operations.Temporal{}, optest.ErrTemporalUnavailable
		}}
		diagnosis := Diagnose(t.Context(), d, Input{OpenError: errors.New("no\n\tURL")})
		require.Equal(t, []string{"database", "temporal"}, listFailedChecks(t, diagnosis))

		encoded, err := json.Marshal(diagnosis[0])
		require.NoError(t, err)
		require.Regexp(t, `^{"check":"database","ok":false,"found":"no URL","mend":".+"}$`, string(encoded))
	})
}

func TestCompareWithCutoffs(t *testing.T) {
	// buildTimes returns the end of each consecutive day from jan15, offset by the corresponding element of hours.
	buildTimes := func(hours ...time.Duration) (timestamps []time.Time) {
		for i, late := range hours {
			timestamps = append(timestamps, optest.Jan15.AddDays(i+1).Time().Add(late*time.Hour))
		}
		return timestamps
	}
	cutoffs := buildTimes(0, 0, 0)
	require.True(t, compareWithCutoffs(optest.Jan15, cutoffs, cutoffs).OK)
	for expected, triggerTimes := range map[string][]time.Time{
		"2026-01-16 ends at 2026-01-17 00:00:00 UTC, but the schedule fires at 2026-01-16 23:00": buildTimes(0, -1, -1),
		"2026-01-17 ends at 2026-01-18 00:00:00 UTC, but the schedule fires at 2026-01-18 01:00": buildTimes(0, 0, 1),
		"fires at no time near that": buildTimes(0, 0),
	} {
		result := compareWithCutoffs(optest.Jan15, cutoffs, triggerTimes)
		require.False(t, result.OK)
		require.Contains(t, result.Message, expected)
	}

	require.False(t, compareCronWithCutoffs(optest.Jan15, cutoffs, buildTimes(2, 1, 0)).Warning)
	isPremature := compareCronWithCutoffs(optest.Jan15, cutoffs, buildTimes(0, -1, -1))
	require.True(t, isPremature.OK && isPremature.Warning)
	require.Contains(t, isPremature.Message, "2026-01-16 ends at")
}

func TestCheckQuery(t *testing.T) {
	t.Parallel()

	t.Run("fails_unconfirmed_row_security_and_counts_trial_rows", func(t *testing.T) {
		f := optest.NewFixture(t)
		login := f.SQL.Config().ConnConfig.Database
		f.Exec(`
		CREATE TABLE public.source_rows AS SELECT n AS id, CASE WHEN n < 9 THEN '1' ELSE 'x' END AS credits
		FROM generate_series(1, 20) AS n;
		ALTER TABLE source_rows ENABLE ROW LEVEL SECURITY;
		CREATE POLICY some_rows ON source_rows USING (id <= 10);
		CREATE ROLE ` + login + `;
		GRANT SELECT ON source_rows TO ` + login)
		const sql = `SELECT *, $1 AS business_date FROM source_rows ORDER BY id`
		url := f.SQL.Config().ConnString() + "&role=" + login
		query, err := sqlsource.New("the URL", url, sql)
		f.NoError(err)
		refused := checkQuery(f.Ctx, f.Deployment, Input{Query: query})
		f.Error(refused.Err())
		f.Contains(refused[0].Message, "row-level security")

		query, err = sqlsource.New("the URL", url, sql+" -- daybook:confirm row-security")
		f.NoError(err)
		results := checkQuery(f.Ctx, f.Deployment, Input{Query: query, Trial: true, TrialDate: optest.Jan15})
		f.NoError(results.Err(), results)
		f.Len(results, 2)
		trial := results[1].Trial
		f.Equal([]int64{10, 2}, []int64{trial.Rows, trial.Invalid})
		var sampled []string
		for _, row := range trial.Sample {
			sampled = append(sampled, row.ID)
		}
		f.Equal([]string{"1", "2", "3", "4", "5", "9"}, sampled)

		optest.RequireInputError(f.Assertions, Input{Trial: true}.Validate(), "--trial needs a query")
		optest.RequireInputError(f.Assertions, Input{Query: query, TrialDate: optest.Jan15}.Validate(), "add --trial")
	})

	t.Run("fails_date_column_under_early_cutoff", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.Exec(`CREATE TABLE public.ledger (id text, booked_on date); UPDATE daybook.settings SET day_ends = '17:00'`)
		query, err := sqlsource.New(
			"the URL",
			f.SQL.Config().ConnString(),
			`SELECT id FROM ledger WHERE booked_on = $1`,
		)
		f.NoError(err)

		results := checkQuery(f.Ctx, f.Deployment, Input{Query: query})
		f.Error(results.Err())
		f.Contains(results[0].Message, "days end at 17:00 UTC")
	})
}

package flags_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/statement"
)

const accountCount = 20_000

// listEnabledAccounts returns the set of account numbers for which the flag name is enabled at percent.
func listEnabledAccounts(name string, percent flags.Percent) map[int]bool {
	rule, enabled := flags.Rule{Name: name, Percent: percent}, map[int]bool{}
	for i := range accountCount {
		if rule.IsEnabled(&statement.Statement{Account: fmt.Sprint("ACCT-", i)}) {
			enabled[i] = true
		}
	}
	return enabled
}

func countIntersection(x, y map[int]bool) (count int) {
	for account := range x {
		if y[account] {
			count++
		}
	}
	return count
}

func TestRule(t *testing.T) {
	t.Run("enables_percentage_of_accounts", func(t *testing.T) {
		require.Empty(t, listEnabledAccounts("new-fees", 0))
		require.Len(t, listEnabledAccounts("new-fees", flags.All), accountCount)
		for percent, expected := range map[flags.Percent]int{1_00: 200, 10_00: 2000, 50_00: 10_000} {
			require.InEpsilon(t, expected, len(listEnabledAccounts("new-fees", percent)), 0.15, "%s%%", percent)
		}
	})

	t.Run("increasing_percentage_only_adds_accounts", func(t *testing.T) {
		before := listEnabledAccounts("new-fees", 50)
		require.NotEmpty(t, before)
		for _, percent := range []flags.Percent{1_00, 5_00, 50_00, 99_00, flags.All} {
			after := listEnabledAccounts("new-fees", percent)
			require.Equal(t, len(before), countIntersection(before, after), "%s%%", percent)
			require.Greater(t, len(after), len(before))
			before = after
		}
	})

	t.Run("buckets_are_independent_between_flags", func(t *testing.T) {
		shared := countIntersection(listEnabledAccounts("new-fees", 10_00), listEnabledAccounts("new-tax", 10_00))
		require.InEpsilon(t, accountCount/100, shared, 0.25, "independent 10% samples overlap in 1% of the accounts")
	})

	// Changing the hash would change the enabled accounts of every partial rollout. The expected bucket is the first
	// four bytes of the SHA-256 of "new-fees:ACCT-1", modulo 10000.
	t.Run("bucket_is_stable_across_releases", func(t *testing.T) {
		const bucket = 943
		s := &statement.Statement{Account: "ACCT-1"}
		require.False(t, (&flags.Rule{Name: "new-fees", Percent: bucket}).IsEnabled(s))
		require.True(t, (&flags.Rule{Name: "new-fees", Percent: bucket + 1}).IsEnabled(s))
	})

	t.Run("requires_all_conditions", func(t *testing.T) {
		amount := statement.MustAmount
		rule := flags.Rule{Percent: flags.All, Regions: []string{"eu", "us"}, MaxAmount: amount("100")}
		for name, c := range map[string]struct {
			region          string
			credits, debits statement.Amount
			expected        bool
		}{
			"at the limit":      {"eu", amount("60"), amount("40.00"), true},
			"the second region": {"us", amount("0"), amount("0"), true},
			"over the limit":    {"eu", amount("60"), amount("40.01"), false},
			"an amount not set": {"eu", amount("1"), statement.Amount{}, false},
			"another region":    {"ap", amount("1"), amount("1"), false},
			"uppercase region":  {"EU", amount("1"), amount("1"), false},
			"no region":         {"", amount("1"), amount("1"), false},
		} {
			s := &statement.Statement{Region: c.region, Credits: c.credits, Debits: c.debits}
			require.Equal(t, c.expected, rule.IsEnabled(s), name)
			require.True(t, (&flags.Rule{Percent: flags.All}).IsEnabled(s), "%s, with no conditions", name)

			disabled := rule
			disabled.Percent = 0
			require.False(t, disabled.IsEnabled(s), "%s, at 0%%", name)
		}
	})

	t.Run("string_includes_all_conditions", func(t *testing.T) {
		rule := flags.Rule{Percent: 2_50}
		require.Equal(t, "2.5% of accounts", rule.String())

		rule.Regions, rule.MaxAmount = []string{"eu", "us"}, statement.MustAmount("1000")
		rule.Guard, rule.GuardSample = new(flags.Percent(50)), 100
		require.Equal(t, "2.5% of accounts, in eu or us, credits + debits up to 1000; "+
			"switches back above 0.5% exceptions, in a sample of 100 or more", rule.String())
	})
}

func TestPercent(t *testing.T) {
	t.Run("parses_up_to_two_decimals", func(t *testing.T) {
		for text, expected := range map[string]flags.Percent{
			"0": 0, "0.01": 1, "0.1": 10, "2.5%": 2_50, "007": 7_00, "10.05": 10_05,
			"100": flags.All, "100.00%": flags.All,
		} {
			actual, err := flags.ParsePercent(text)
			require.NoError(t, err, text)
			require.Equal(t, expected, actual, text)
		}
		for _, text := range []string{
			"", "%", "-1", "100.01", "1000", "0.001", ".5", "5.", "1e1", "2,5", " 5", "5\n", "5%%",
		} {
			_, err := flags.ParsePercent(text)
			require.ErrorContains(t, err, "is not a percentage from 0 to 100", text)
		}
	})

	t.Run("round_trips_through_string", func(t *testing.T) {
		for percent := range flags.All + 1 {
			actual, err := flags.ParsePercent(percent.String())
			require.NoError(t, err)
			require.Equal(t, percent, actual)
		}
		text, err := json.Marshal([]flags.Percent{0, 5, 2_50, 10_00, flags.All})
		require.NoError(t, err)
		require.Equal(t, "[0,0.05,2.5,10,100]", string(text))
	})
}

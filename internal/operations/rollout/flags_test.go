package rollout

import (
	"testing"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/operations/optest"
)

func TestSetFlag(t *testing.T) {
	t.Parallel()

	t.Run("rejects_invalid_input_without_changes", func(t *testing.T) {
		f := optest.NewFixture(t)
		const name = flags.InsertFirst
		fivePercent := new("5")
		for expectedError, in := range map[string]SetFlagInput{
			"did you mean insert-first":  {Name: "insert-frist", Percent: fivePercent},
			"to turn off":                {Name: "unheard-of", Percent: new("0")},
			"not a valid flag name":      {Name: "Insert_First", Percent: fivePercent},
			"--percent: ":                {Name: name, Percent: new("500")},
			"not an amount":              {Name: name, MaxAmount: new("1,000")},
			"of 0 or more":               {Name: name, MaxAmount: new("-1")},
			"a list of names":            {Name: name, Regions: new([]string{})},
			`invalid --regions "eu,u s"`: {Name: name, Regions: &[]string{"eu", "u s"}},
			"specify --percent":          {Name: name},
			"a percentage below 100":     {Name: name, Percent: fivePercent, Guard: new("100")},
			"--guard-sample":             {Name: name, Percent: fivePercent, GuardSample: new(0)},
		} {
			_, err := SetFlag(f.Ctx, f.Deployment, in)
			optest.RequireInputError(f.Assertions, err, expectedError)
		}
		_, err := UnsetFlag(f.Ctx, f.Deployment, "unheard-of", optest.OnCall)
		optest.RequireInputError(f.Assertions, err, "there is no flag")

		history, err := ListFlagHistory(f.Ctx, f.Deployment, "")
		f.NoError(err)
		f.Len(history, 1, "only the built-in flag's first rule")

		_, err = SetFlag(f.Ctx, f.Deployment, SetFlagInput{Name: "insert-frist", Percent: fivePercent, New: true})
		f.NoError(err)
	})

	t.Run("accepts_unknown_region_with_warning", func(t *testing.T) {
		f := optest.NewFixture(t)
		f.LoadPool(sample.Pool{Date: optest.Jan15, Statements: 30})
		change, err := SetFlag(f.Ctx, f.Deployment, SetFlagInput{Name: "new-fees", Regions: &[]string{"eu", " ue"}})
		f.NoError(err)
		f.Equal([]string{"eu", "ue"}, change.Regions)
		f.Contains(f.GetReports(), `the region "ue"`)
		f.NotContains(f.GetReports(), `the region "eu"`)
	})

	t.Run("replaces_conditions_and_preserves_guard", func(t *testing.T) {
		f := optest.NewFixture(t)
		set := func(in SetFlagInput) db.FlagChange {
			in.Name = "new-fees"
			change, err := SetFlag(f.Ctx, f.Deployment, in)
			f.NoError(err)
			return change
		}
		set(SetFlagInput{Percent: new("1"), MaxAmount: new("10"), Guard: new("2"), GuardSample: new(7)})

		widened := set(SetFlagInput{Regions: &[]string{"eu"}})
		f.Equal(flags.All, widened.Percent)
		f.False(widened.MaxAmount.IsSet())
		f.Equal(new(flags.Percent(200)), widened.Guard)
		f.Equal(7, widened.GuardSample)
		f.Equal("no reason given", widened.Reason)

		f.Nil(set(SetFlagInput{Percent: new("5"), Guard: new("off")}).Guard)
	})
}

func TestUnsetFlag(t *testing.T) {
	t.Parallel()

	t.Run("disables_custom_flag_and_resets_built_in_flag", func(t *testing.T) {
		f := optest.NewFixture(t)
		for name, expectedOn := range map[string]bool{"new-fees": false, flags.InsertFirst: true} {
			// Start from the opposite of the state expected after UnsetFlag.
			percent := map[bool]string{false: "100", true: "0"}[expectedOn]
			_, err := SetFlag(f.Ctx, f.Deployment, SetFlagInput{Name: name, Percent: &percent})
			f.NoError(err)
			change, err := UnsetFlag(f.Ctx, f.Deployment, name, optest.OnCall)
			f.NoError(err)
			f.Equal(!expectedOn, change.Retired)

			var on bool
			f.NoError(f.SQL.QueryRow(f.Ctx, `SELECT daybook.flag_on($1, 'acct', 'eu', 1)`, name).Scan(&on))
			f.Equal(expectedOn, on, name)
		}
	})
}

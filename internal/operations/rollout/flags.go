package rollout

import (
	"context"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/statement"
)

// DefaultGuardSample is the number of statements that a new flag's guard must observe before it may disable the flag.
const DefaultGuardSample = 100

const maxGuardSample = 1_000_000_000

// SetFlagInput is a flag's new rule, as unparsed operator input. A nil field was not specified.
type SetFlagInput struct {
	Name string
	// Percent, Regions and MaxAmount are the conditions. They replace all of the flag's earlier conditions.
	Percent   *string
	Regions   *[]string
	MaxAmount *string
	// Guard is a percentage or "off". It and GuardSample keep their stored values if they are not given.
	Guard       *string
	GuardSample *int
	// New creates the flag even if its name looks mistyped.
	New    bool
	Author model.Author
}

// Validate checks the name and the syntax of every value.
func (in SetFlagInput) Validate() error {
	_, err := in.parseRule()
	return err
}

// parseRule converts the input to a rule, with the defaults of a new flag.
func (in SetFlagInput) parseRule() (rule flags.Rule, err error) {
	rule = flags.Rule{Name: in.Name, Percent: flags.All, GuardSample: DefaultGuardSample}
	if !flags.NamePattern.MatchString(in.Name) {
		return rule, operations.InputErrorf(`%.80q is not a valid flag name; `+
			`use up to 63 lower-case letters, digits and "-", beginning with a letter`, in.Name)
	}
	if err := in.parseConditions(&rule); err != nil {
		return rule, err
	}
	return rule, in.parseGuard(&rule)
}

func (in SetFlagInput) parseConditions(rule *flags.Rule) (err error) {
	if in.Percent == nil && in.Regions == nil && in.MaxAmount == nil {
		return operations.InputErrorf("the flag has no condition; " +
			"specify --percent, --regions or --max-amount (--percent 100 turns it on for every statement)")
	}
	if in.Regions != nil {
		for _, region := range *in.Regions {
			rule.Regions = append(rule.Regions, strings.TrimSpace(region))
		}
		isInvalid := func(region string) bool { return !model.RegionNamePattern.MatchString(region) }
		if len(rule.Regions) == 0 || slices.ContainsFunc(rule.Regions, isInvalid) {
			return operations.InputErrorf("invalid --regions %.80q: expected a list of names, such as eu,us",
				strings.Join(*in.Regions, ","))
		}
	}
	if in.Percent != nil {
		if rule.Percent, err = flags.ParsePercent(*in.Percent); err != nil {
			return operations.InputErrorf("--percent: %w; expected a number such as 5 or 0.25", err)
		}
	}
	if in.MaxAmount != nil {
		if rule.MaxAmount, err = statement.ParseAmount(*in.MaxAmount); err != nil || rule.MaxAmount.Sign() < 0 {
			return operations.InputErrorf(
				"--max-amount: %.40q is not an amount of 0 or more; expected a decimal such as 1000.00",
				*in.MaxAmount,
			)
		}
	}
	return nil
}

func (in SetFlagInput) parseGuard(rule *flags.Rule) error {
	if in.GuardSample != nil {
		if rule.GuardSample = *in.GuardSample; rule.GuardSample < 1 || rule.GuardSample > maxGuardSample {
			return operations.InputErrorf("invalid --guard-sample %d: expected a number of statements from 1 to %d",
				rule.GuardSample, maxGuardSample)
		}
	}
	if in.Guard != nil && *in.Guard != "off" {
		limit, err := flags.ParsePercent(*in.Guard)
		if err != nil || limit == flags.All {
			return operations.InputErrorf(`invalid --guard %.40q: expected a percentage below 100, or "off"`, *in.Guard)
		}
		rule.Guard = &limit
	}
	return nil
}

// SetFlag stores a flag's rule, and returns the new entry in the flag's history.
func SetFlag(ctx context.Context, d operations.Deployment, in SetFlagInput) (db.FlagChange, error) {
	rule, err := in.parseRule()
	if err != nil {
		return db.FlagChange{}, err
	}
	existing, err := d.DB.ListFlags(ctx)
	if err != nil {
		return db.FlagChange{}, err
	}
	if current := findRule(existing, rule.Name); current != nil {
		d.Reportf("Until now, %s was on for %s", rule.Name, current)
		if in.Guard == nil {
			rule.Guard = current.Guard
		}
		if in.GuardSample == nil {
			rule.GuardSample = current.GuardSample
		}
	} else {
		if err := checkNewFlag(rule, existing); err != nil && !in.New {
			return db.FlagChange{}, err
		}
		d.Reportf("%s is a new flag. It has an effect only where a Processor or a job checks exactly this name.",
			rule.Name)
	}
	unknownRegions, _ := d.DB.FindUnknownRegions(
		ctx,
		rule.Regions,
	) // a failed advisory query must not prevent the change
	for _, region := range unknownRegions {
		d.Reportf(
			"Warning: no recent pool row has the region %q; check that it is spelled as in the statements.",
			region,
		)
	}
	if err := d.DB.SetFlag(
		ctx,
		rule,
		model.Author{Actor: in.Author.Actor, Reason: operations.FormatReason(in.Author)},
	); err != nil {
		return db.FlagChange{}, err
	}
	return getLastFlagChange(ctx, d, rule.Name)
}

// checkNewFlag rejects a probably mistyped name. Otherwise an operator who intends to disable a flag during an incident
// could create a new flag instead, and leave the original enabled.
func checkNewFlag(rule flags.Rule, existing []flags.Rule) error {
	for _, other := range existing {
		if levenshtein.ComputeDistance(rule.Name, other.Name) <= min(2, len(other.Name)/3) {
			return operations.InputErrorf("there is no flag %s; did you mean %s? To create %[1]s anyway, add --new",
				rule.Name, other.Name)
		}
	}
	if rule.Percent == 0 {
		return operations.InputErrorf(`there is no flag %s to turn off; run "starter flags status" to see the flags, `+
			`or add --new to create it`, rule.Name)
	}
	return nil
}

// UnsetFlag retires a flag, and returns the new entry in the flag's history. A retired flag is off, so the built-in
// flag is instead reset to its default, which is on.
func UnsetFlag(ctx context.Context, d operations.Deployment, name string, author model.Author) (db.FlagChange, error) {
	existing, err := d.DB.ListFlags(ctx)
	switch {
	case err != nil:
	case findRule(existing, name) == nil:
		err = operations.InputErrorf(`there is no flag %.80q; run "starter flags status" to see the flags`, name)
	case name == flags.InsertFirst:
		on := flags.Rule{Name: name, Percent: flags.All, GuardSample: DefaultGuardSample}
		err = d.DB.SetFlag(ctx, on, model.Author{Actor: author.Actor, Reason: operations.FormatReason(author)})
	default:
		err = d.DB.UnsetFlag(ctx, name, model.Author{Actor: author.Actor, Reason: operations.FormatReason(author)})
	}
	if err != nil {
		return db.FlagChange{}, err
	}
	return getLastFlagChange(ctx, d, name)
}

// ListFlagHistory returns the changes to one flag, or to all flags if name is "", oldest first. It returns an
// [operations.InputError] if there are none.
func ListFlagHistory(ctx context.Context, d operations.Deployment, name string) ([]db.FlagChange, error) {
	changes, err := d.DB.ListFlagChanges(ctx, name)
	if err == nil && len(changes) == 0 {
		err = operations.InputErrorf(
			`there has never been a flag %.80q; run "starter flags history" to see every flag`,
			name,
		)
	}
	return changes, err
}

func getLastFlagChange(ctx context.Context, d operations.Deployment, name string) (db.FlagChange, error) {
	changes, err := ListFlagHistory(ctx, d, name)
	if err != nil {
		return db.FlagChange{}, err
	}
	return changes[len(changes)-1], nil
}

func findRule(rules []flags.Rule, name string) *flags.Rule {
	if i := slices.IndexFunc(rules, func(r flags.Rule) bool { return r.Name == name }); i >= 0 {
		return &rules[i]
	}
	return nil
}

package cli

import (
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/pflag"

	"github.com/daybook/daybook/internal/flags"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// settingHelp maps each setting's flag name to its usage string. pflag uses a backquoted word as the value placeholder.
var settingHelp = map[string]string{
	"name": "`text` that names this deployment in its alarms, such as payments-production",
	"min-size-percent": "report a day as short if it has less than this `percent` of the statements " +
		"that its weekday usually has; 0 turns this off",
	"zone": "time `zone` of the cutoff, such as America/New_York",
	"day-ends": "the cutoff: the `time` of day, as HH:MM, at which a business date ends; " +
		"a time before 12:00 means the following morning, so with 02:00, 15 January ends on the 16th",
	"cron": "cron `expression`, in UTC, for when to run the day that has just ended; unless you set it, each day " +
		"runs at its cutoff, so set it only to run later; to undo that, specify the default if the cutoff is " +
		`00:00 UTC, and "" otherwise`,
	"sweep": "cron `expression`, in UTC, for extra runs that record statements that arrive late; " +
		`"" turns them off`,
	"ahead": "cron `expression`, in UTC, for runs that record the current day so far, " +
		`so that less is left to do at the cutoff; "" turns them off`,
	"deadline": "how long a day's run may take before an alarm is raised; the run continues",
	"routing": "`mode` of distributing batches among regions: " +
		`"load" lets any worker take any batch, and "region" prefers the workers in the statements' own region`,
	"patience": "with --routing region, how long a region may go without finishing a batch " +
		"before other regions take its batches",
	"batch-rows":    "maximum rows in a batch, which is the unit of work that one worker writes in one transaction",
	"batch-bytes":   "target maximum size of a batch, in bytes",
	"window":        "maximum batches of a day that are queued or in progress at once",
	"attempts":      "maximum attempts for each batch or listing before the day fails",
	"batch-timeout": "how long one attempt at a batch may take before it counts as failed",
	"call-timeout":  "how long one call of your Processor may take before it counts as failed",
	"continuity": "check that each statement's opening balance is its account's previous closing balance; " +
		"--continuity=false turns this off",
	"housekeeping": "cron `expression`, in UTC, for the daily housekeeping; " +
		`"" means twelve hours after the cutoff`,
	"verify-budget": "maximum time that housekeeping spends verifying older days",
	"reconcile-days": "have housekeeping compare this `number` of the latest days with the source; " +
		"0 turns this off",
	"auto-apply": "have housekeeping and close store the source's changes to an open day without an operator, " +
		"if they touch at most this `percent` of its statements; 0 turns this off",
	"keep-pool": "have housekeeping prune the pool rows of days older than this `period`, such as 30d; " +
		`"" keeps them indefinitely`,
	"keep-statements": "have housekeeping delete the statements of closed days older than this `period`, such as 7y, " +
		`and at least 30d; "" keeps them indefinitely`,
	"processor": "refuse workers that have no Processor (your own Go code that runs on each statement); " +
		"the first worker that has one turns this on, and --processor=false turns it off",
	"source": "settle a day only after its statements have been fetched from the source (your query or function); " +
		"the first worker that has a source turns this on, and --source=false turns it off",
	"source-from": "first `date`, as YYYY-MM-DD, whose statements must be fetched from the source " +
		"(default: the next day that is due when the source is turned on)",
}

// newSettingFlagSet returns a flag for each setting, bound to the corresponding field of s. It does not modify s.
//
// The usage strings include the defaults, because pflag would omit a default of false or "", and format 1m as 1m0s.
func newSettingFlagSet(s *model.Settings) *pflag.FlagSet {
	set := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	defaults := reflect.ValueOf(model.DefaultSettings())
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		name := field.Tag.Get("flag")
		help, defaultValue := settingHelp[name], defaults.FieldByIndex(field.Index)
		if minValue := field.Tag.Get("min"); minValue != "" && field.Tag.Get("max") != maxInteger {
			help += fmt.Sprintf("; from %s to %s", minValue, field.Tag.Get("max"))
		}
		switch setting := value.Addr().Interface().(type) {
		case *string:
			set.StringVar(setting, name, *setting, fmt.Sprintf("%s (default %q)", help, defaultValue.String()))
		case *model.RetentionPeriod:
			set.StringVar((*string)(setting), name, string(*setting),
				fmt.Sprintf("%s (default %q)", help, defaultValue))
		case *int:
			set.IntVar(setting, name, *setting, fmt.Sprintf("%s (default %d)", help, defaultValue.Int()))
		case *float64:
			set.Var((*percentValue)(setting), name, fmt.Sprintf("%s (default %g)", help, defaultValue.Float()))
		case *bool:
			set.BoolVar(setting, name, *setting, fmt.Sprintf("%s (default %t)", help, defaultValue.Bool()))
		case *time.Duration:
			help = fmt.Sprintf("%s (default %s)", help, formatDuration(time.Duration(defaultValue.Int())))
			set.DurationVar(setting, name, *setting, help)
		case *statement.Date:
			set.TextVar(setting, name, *setting, help)
		}
	}
	return set
}

// percentValue is a [pflag.Value] for a percentage, in the syntax of [flags.ParsePercent].
type percentValue float64

func (v *percentValue) String() string { return fmt.Sprint(float64(*v)) }

func (v *percentValue) Type() string { return "percent" }

func (v *percentValue) Set(text string) error {
	hundredths, err := flags.ParsePercent(text)
	*v = percentValue(hundredths) / 100
	return err
}

// maxInteger is the max tag of a setting that is limited only by its column type. The help omits that limit.
const maxInteger = "2147483647"

// formatDuration formats d without trailing zero units: 1m for 1m0s, and 1h for 1h0m0s.
func formatDuration(d time.Duration) string {
	switch {
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

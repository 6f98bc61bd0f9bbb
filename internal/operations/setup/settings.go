package setup

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
)

// SettingsChange is a partial update of the stored settings.
type SettingsChange struct {
	// Names are the settings to change, each by its flag tag in [model.Settings]. Other names are ignored.
	Names []string
	// Values holds the new values. Its other fields are ignored.
	Values model.Settings
}

// Apply returns stored with the change applied, or an [operations.InputError] if the result is invalid.
//
// A daily schedule that triggers at the cutoff follows the cutoff when that changes. Such a schedule is stored as
// [model.MidnightCron] for the default cutoff, and as an empty cron otherwise.
func (c SettingsChange) Apply(stored model.Settings) (model.Settings, error) {
	changed := stored
	for field, value := range reflect.ValueOf(&changed).Elem().Fields() {
		if slices.Contains(c.Names, field.Tag.Get("flag")) {
			value.Set(reflect.ValueOf(c.Values).FieldByIndex(field.Index))
		}
	}
	switch wasDefault, isDefault := hasDefaultCutoff(stored), hasDefaultCutoff(changed); {
	case wasDefault && !isDefault && changed.Cron == model.MidnightCron && !slices.Contains(c.Names, "cron"):
		changed.Cron = ""
	case !wasDefault && isDefault && changed.Cron == "":
		changed.Cron = model.MidnightCron
	}
	return changed, validateSettings(changed)
}

// hasDefaultCutoff reports whether days end at 00:00 UTC.
func hasDefaultCutoff(s model.Settings) bool { return s.Cutoff() == model.Cutoff{} }

// validName matches a deployment name. It excludes U+FFFD, which also represents invalid UTF-8.
var validName = regexp.MustCompile(`^[^\p{C}\p{Zl}\p{Zp}\x{FFFD}]*$`)

// validateSettings checks the cutoff, the name, and each setting against its tags. Temporal checks the crons.
func validateSettings(s model.Settings) error {
	if _, err := s.Cutoff().Parse(); err != nil {
		return operations.InputError{Err: err}
	}
	if s.Cron == "" && hasDefaultCutoff(s) {
		return operations.InputErrorf(
			`--cron cannot be empty while the cutoff is 00:00 UTC; specify %q to start days at the `+
				`cutoff, or run "starter schedule pause" to stop starting them`,
			model.MidnightCron,
		)
	}
	if !validName.MatchString(s.Name) || utf8.RuneCountInString(s.Name) > 100 {
		return operations.InputErrorf("invalid --name %.40q: expected at most 100 printable characters", s.Name)
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		name := field.Tag.Get("flag")
		switch setting := value.Interface().(type) {
		case string:
			choices := strings.Fields(field.Tag.Get("oneof"))
			if len(choices) > 0 && !slices.Contains(choices, setting) {
				return operations.InputErrorf(
					`invalid --%s %.40q: expected "%s"`,
					name,
					setting,
					strings.Join(choices, `" or "`),
				)
			}
		case model.RetentionPeriod:
			if err := setting.Validate(); err != nil {
				return operations.InputErrorf("invalid --%s %.40q: %w", name, setting, err)
			}
		case int:
			// A missing or malformed tag parses as 0, which would reject the setting's default value.
			minimum, _ := strconv.Atoi(field.Tag.Get("min"))
			maximum, _ := strconv.Atoi(field.Tag.Get("max"))
			if setting < minimum || setting > maximum {
				return operations.InputErrorf(
					"invalid --%s %d: expected a number from %d to %d",
					name,
					setting,
					minimum,
					maximum,
				)
			}
		case time.Duration:
			if setting < time.Millisecond {
				return operations.InputErrorf(
					"invalid --%s %s: expected a duration of at least 1ms, such as 30s",
					name,
					setting,
				)
			}
		}
	}
	if s.StatementRetention != "" && s.StatementRetention.CountDays() < model.MinRetentionDays {
		return operations.InputErrorf(
			"invalid --keep-statements %s: expected at least %dd, because expiry is irreversible",
			s.StatementRetention,
			model.MinRetentionDays,
		)
	}
	return nil
}

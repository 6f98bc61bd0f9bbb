package worker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/serverconfig"
	"github.com/daybook/daybook/internal/telemetry"
	"github.com/daybook/daybook/statement"
)

// Options has the same fields as daybook.Options, which documents them. The root package converts one type to the
// other, so the compiler reports any difference between them.
type Options struct {
	Source      statement.Source
	Processor   statement.Processor
	Region      string
	Release     string
	DatabaseURL string
	Temporal    client.Options
	Concurrency int
	Listen      string
	WebhookURL  string
	Logger      *zap.Logger
}

const (
	defaultRegion      = "default"
	defaultConcurrency = 2
	maxConcurrency     = 1000
	maxReleaseLength   = 200
)

// errInvalidOptions marks a usage error, as opposed to a runtime failure.
var errInvalidOptions = errors.New("invalid settings")

// withDefaults returns o with defaults for the unset options, and validates all options.
func (o Options) withDefaults() (Options, error) {
	o.Region = cmp.Or(o.Region, defaultRegion)
	o.Release = cmp.Or(o.Release, serverconfig.GetRelease())
	o.Concurrency = cmp.Or(o.Concurrency, defaultConcurrency)
	if o.Logger == nil {
		o.Logger = telemetry.NewLogger(os.Stderr, zap.InfoLevel)
	}
	o.Logger = o.Logger.With(zap.String("region", o.Region))
	switch {
	case !model.RegionNamePattern.MatchString(o.Region):
		return o, fmt.Errorf(`invalid region %.80q: expected up to 63 letters, digits, "_", "." and "-", `+
			"starting with a letter or a digit", o.Region)
	case len(o.Release) > maxReleaseLength || strings.ContainsFunc(o.Release, isUnprintable):
		return o, fmt.Errorf("invalid release name: expected printable text of up to %d bytes", maxReleaseLength)
	case o.Concurrency < 1 || o.Concurrency > maxConcurrency:
		return o, fmt.Errorf("concurrency must be from 1 to %d, got %d", maxConcurrency, o.Concurrency)
	}
	return o, alarm.Webhook(o.WebhookURL).Validate()
}

func isUnprintable(r rune) bool { return !unicode.IsGraphic(r) || r == utf8.RuneError }

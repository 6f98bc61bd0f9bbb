package worker

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/sqlsource"
)

// invocation is the result of running the command with a stub worker, which opens no connections.
type invocation struct {
	status         int
	stdout, stderr string
	// options and query are the stub worker's arguments. options is nil if it was not called.
	options *Options
	query   *sqlsource.Query
}

// invokeCommand runs the command with a stub worker that returns workerErr immediately.
func invokeCommand(options Options, workerErr error, args ...string) (actual invocation) {
	var stdout, stderr strings.Builder
	args = append([]string{"/bin/worker"}, args...)
	actual.status = executeCommand(options, args, &stdout, &stderr, func(o Options, query *sqlsource.Query) error {
		actual.options, actual.query = &o, query
		return workerErr
	})
	actual.stdout, actual.stderr = stdout.String(), stderr.String()
	return actual
}

// setEnvironment sets the variables, which are given as NAME=value, and clears any others that a worker reads.
func setEnvironment(t *testing.T, variables ...string) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "DAYBOOK_") || strings.HasPrefix(name, "TEMPORAL_") || name == "DATABASE_URL" {
			t.Setenv(name, "") // so that it is restored after the test
			require.NoError(t, os.Unsetenv(name))
		}
	}
	for _, variable := range append(variables, "TEMPORAL_CONFIG_FILE="+os.DevNull) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestExecuteCommand(t *testing.T) {
	t.Run("precedence_is_flags_then_environment_then_options", func(t *testing.T) {
		codeOptions := Options{
			Region: "code", Release: "code", Listen: "code:1", Concurrency: 1, DatabaseURL: "code", WebhookURL: "code",
			Temporal: client.Options{HostPort: "code:1", Namespace: "code"},
		}
		requireAllFrom := func(from string, number int, webhook string, args ...string) {
			t.Helper()
			actual := invokeCommand(codeOptions, nil, args...)
			require.Zero(t, actual.status, actual.stderr)
			o, address := actual.options, fmt.Sprintf("%s:%d", from, number)
			require.Equal(t, []string{from, from}, []string{o.Region, o.Release})
			require.Equal(t, []string{from, from}, []string{o.DatabaseURL, o.Temporal.Namespace})
			require.Equal(t, []string{address, address}, []string{o.Listen, o.Temporal.HostPort})
			require.Equal(t, number, o.Concurrency)
			require.Equal(t, webhook, o.WebhookURL)
		}

		setEnvironment(t, "DAYBOOK_REGION=") // an empty variable counts as not set
		requireAllFrom("code", 1, "code")

		setEnvironment(t, "DAYBOOK_REGION=env", "DAYBOOK_RELEASE=env", "DAYBOOK_LISTEN=env:2", "DAYBOOK_CONCURRENCY=2",
			"DATABASE_URL=env\n", "DAYBOOK_WEBHOOK_URL=env", "TEMPORAL_ADDRESS=env:2", "TEMPORAL_NAMESPACE=env")
		requireAllFrom("env", 2, "env")
		requireAllFrom("flag", 3, "env", "--region=flag", "--release=flag", "--listen=flag:3", "--concurrency=3",
			"--database-url=flag", "--address=flag:3", "--namespace=flag")
	})

	t.Run("reads_log_level_from_flag_or_environment", func(t *testing.T) {
		getLevel := func(args ...string) string {
			return invokeCommand(Options{}, nil, args...).options.Logger.Level().String()
		}
		setEnvironment(t)
		require.Equal(t, "info", getLevel())
		setEnvironment(t, "DAYBOOK_LOG_LEVEL=warn")
		require.Equal(t, "warn", getLevel())
		require.Equal(t, "debug", getLevel("--log-level=debug"))
	})

	t.Run("reads_source_query_from_environment", func(t *testing.T) {
		setEnvironment(t, "DATABASE_URL="+newUnreachableURL(t))
		require.Nil(t, invokeCommand(Options{}, nil).query)
		t.Setenv("DAYBOOK_SOURCE_QUERY", "SELECT 1")
		require.NotNil(t, invokeCommand(Options{}, nil).query)
	})

	t.Run("usage_error_exits_before_worker_runs", func(t *testing.T) {
		for expected, c := range map[string]struct{ variable, arg string }{
			"unknown flag: --regoin":       {"DAYBOOK_REGION=eu", "--regoin=eu"},
			`unknown command "start"`:      {"DAYBOOK_REGION=eu", "start"},
			`invalid log level "loud"`:     {"DAYBOOK_REGION=eu", "--log-level=loud"},
			"DAYBOOK_CONCURRENCY: invalid": {"DAYBOOK_CONCURRENCY=many", "--region=eu"},
		} {
			setEnvironment(t, c.variable)
			actual := invokeCommand(Options{}, nil, c.arg)
			require.Equal(t, 2, actual.status, expected)
			require.Contains(t, actual.stderr, "worker: "+expected)
			require.Contains(t, actual.stderr, `run "worker --help"`)
			require.Nil(t, actual.options)
		}
	})

	t.Run("exit_status_distinguishes_failure_from_usage_error", func(t *testing.T) {
		setEnvironment(t)
		require.Equal(t, 0, invokeCommand(Options{}, nil).status)
		require.Equal(t, 2, invokeCommand(Options{}, fmt.Errorf("%w: no", errInvalidOptions)).status)
		require.Equal(t, 2, invokeCommand(Options{}, fmt.Errorf("%w: no", db.ErrURLSetting)).status)

		failed := invokeCommand(Options{}, errors.New("no"))
		require.Equal(t, 1, failed.status)
		require.Equal(t, "worker: no\n", failed.stderr)
	})

	t.Run("help_lists_variables_and_omits_secrets", func(t *testing.T) {
		const secret = "hunter2"
		setEnvironment(t, "DATABASE_URL="+secret, "DAYBOOK_WEBHOOK_URL="+secret)
		actual := invokeCommand(Options{DatabaseURL: secret, WebhookURL: secret}, nil, "--help")
		require.Zero(t, actual.status)
		require.Nil(t, actual.options)
		require.NotContains(t, actual.stdout, secret)
		for _, variable := range []string{
			"DATABASE_URL", "TEMPORAL_ADDRESS", "TEMPORAL_NAMESPACE", "DAYBOOK_SOURCE_QUERY", "DAYBOOK_SOURCE_URL",
			"DAYBOOK_WEBHOOK_URL", "DAYBOOK_REGION", "DAYBOOK_CONCURRENCY", "DAYBOOK_RELEASE", "DAYBOOK_LISTEN",
			"DAYBOOK_LOG_LEVEL",
		} {
			require.Contains(t, actual.stdout, variable)
		}
	})
}

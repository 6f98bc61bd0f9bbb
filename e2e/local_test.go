package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/daybook/daybook/internal/demo/incident"
	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// newIsolatedCommand returns a starter command that runs in an empty directory. Its environment refers to another
// deployment, which the command must ignore.
func (d *deployment) newIsolatedCommand(args ...string) *exec.Cmd {
	command := d.newStarterProcess(append(args, "--json")...)
	command.Dir, command.Env = d.T.TempDir(), append(command.Env, "PGPASSWORD=another", "PGDATABASE=another")
	return command
}

type demoOutput struct {
	Executions int
	Days       []dayReport
	Totals     []model.Total
	Reconciled reconcileCounts
	Delivered  struct{ Recorded, Replaced int }
	Closed     struct{ Seal string }
}

func TestDemo(t *testing.T) {
	t.Parallel()

	t.Run("reports_correct_counts_in_isolation", func(t *testing.T) {
		d := newDeployment(t)
		result := testdeploy.RunCommand(d.newIsolatedCommand("demo", "--statements", "5000"))
		d.NoError(result.Err())
		actual := decodeJSON[demoOutput](d, result.Stdout)
		d.Equal(1, actual.Executions)
		d.Equal(model.Counts{Recorded: 5001, Duplicates: 5, Exceptions: 5}, actual.Days[0].Counts)
		d.Len(actual.Totals, 4)
		d.Equal(reconcileCounts{Restatement: 1, Added: 1, Unchanged: 5000, Rejected: 5}, actual.Reconciled)
		d.Equal(5001, actual.Delivered.Recorded)
		d.Equal(1, actual.Delivered.Replaced)
		d.True(actual.Days[0].Closed)
		d.Len(actual.Closed.Seal, 64)
		d.Zero(d.QueryValue[int](`SELECT count(*) FROM daybook.pool`))
	})

	t.Run("runs_every_day_in_files_and_sets_exit_status", func(t *testing.T) {
		d := newDeployment(t)
		example, err := filepath.Abs("../examples/pool.csv")
		d.NoError(err)
		result := testdeploy.RunCommand(
			d.newIsolatedCommand("demo", example, d.writeTempFile("bare.csv", "id,business_date\nbare,2026-01-16\n")),
		)
		d.Equal(exitOpenExceptions, result.Status, result.Stderr)
		days := decodeJSON[demoOutput](d, result.Stdout).Days
		d.Len(days, 2)
		d.Equal(days[0].Pool, days[0].Recorded)
		d.Equal(model.Counts{Exceptions: 1}, days[1].Counts)
	})
}

func TestDrillReproducesIncidentsOnlyInOldDesign(t *testing.T) {
	d := newDeployment(t)
	result := testdeploy.RunCommand(d.newIsolatedCommand("drill", "--skew", "2s", "--statements", "200"))
	d.NoError(result.Err())
	seen := decodeJSON[[]incident.Observation](d, result.Stdout)
	d.Len(seen, 5)
	for _, o := range seen {
		d.Equal(o.Expected, o.Daybook, o.Metric)
		d.Equal(o.Metric == "statements stored", o.Old == o.Expected, "%s: only the unique key holds in the old design",
			o.Metric)
	}
}

func TestDevPersistsDataAndStopsOnSIGINT(t *testing.T) {
	d := newDeployment(t)
	dir, err := os.MkdirTemp("/tmp", "daybook-dev-") // as root, PostgreSQL's user must be able to access it
	d.NoError(err)
	defer func() { require.NoError(t, os.RemoveAll(dir)) }()

	flags, ports := []string{"dev", "--dir", filepath.Join(dir, "data")}, []string{}
	for _, flag := range []string{"--postgres-port", "--temporal-port", "--ui-port"} {
		port, err := localstack.FindFreePort()
		d.NoError(err)
		flags, ports = append(flags, flag, fmt.Sprint(port)), append(ports, fmt.Sprint(port))
	}
	_, portInUse, err := net.SplitHostPort(d.Stack.Temporal.Address)
	d.NoError(err)
	d.Contains(
		d.runStarterProcess(exitFailure, append(flags, "--temporal-port", portInUse)...).Stderr,
		"Temporal cannot listen on port "+portInUse,
	)
	d.Contains(
		d.runStarterProcess(exitFailure, append(flags, "--ui-port", ports[0])...).Stderr,
		"web UI cannot listen on port "+ports[0],
	)

	runDevSession := func(commands ...[]string) (last string) {
		dev := d.newIsolatedCommand(flags...)
		stdout, err := dev.StdoutPipe()
		d.NoError(err)
		d.NoError(os.Chmod(dir, 0o711))
		d.NoError(dev.Start())
		var endpoints struct {
			DatabaseURL     string `json:"database_url"`
			TemporalAddress string `json:"temporal_address"`
			WebUI           string `json:"web_ui"`
		}
		d.NoError(json.NewDecoder(bufio.NewReader(stdout)).Decode(&endpoints))
		for i, address := range []string{endpoints.DatabaseURL, endpoints.TemporalAddress, endpoints.WebUI} {
			d.Contains(address, "127.0.0.1:"+ports[i])
		}
		d.waitForHTTPStatus(endpoints.WebUI, 200)
		for _, args := range commands {
			args = append(
				args,
				"--database-url",
				endpoints.DatabaseURL,
				"--address",
				endpoints.TemporalAddress,
				"--namespace",
				"default",
			)
			last = d.runStarter(exitOK, args...).Stdout
		}

		d.NoError(dev.Process.Signal(os.Interrupt))
		d.NoError(dev.Wait())
		postgres, err := url.Parse(endpoints.DatabaseURL)
		d.NoError(err)
		for _, address := range []string{postgres.Host, endpoints.TemporalAddress} {
			listener, err := net.Listen("tcp", address)
			d.NoError(err, "a server is still listening")
			d.NoError(listener.Close())
		}
		return last
	}
	runDevSession([]string{"import", "../examples/pool.csv"}, []string{"run", testDate.String()})
	repeated := decodeJSON[dayReport](d, runDevSession([]string{"run", testDate.String(), "--json"}))
	d.False(repeated.Started)
	d.Positive(repeated.Recorded)
}

package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/operations/setup"
	"github.com/daybook/daybook/internal/sqlsource"
	"github.com/daybook/daybook/internal/temporalclient"
	"github.com/daybook/daybook/statement"
)

// CheckResult is the outcome of one of the doctor's checks.
type CheckResult struct {
	// Check is the check's name, which scripts match.
	Check   string `json:"check"`
	OK      bool   `json:"ok"`
	Message string `json:"found"`
	// Warning is true if the check passed but found a possible misconfiguration.
	Warning bool `json:"warning,omitempty"`
	// Remedy describes how to resolve a failure or warning. The JSON field keeps its released name.
	Remedy string `json:"mend,omitempty"`
	// Trial is set only by the trial listing.
	Trial *Trial `json:"trial,omitempty"`
}

// PermissionsCheck is the released name of the check of the database's permissions.
const PermissionsCheck = "rights"

const schemaCheck = "schema"

// Diagnosis holds the results of the checks in execution order.
type Diagnosis []CheckResult

// Err returns an error if any check failed.
func (d Diagnosis) Err() error {
	failed := 0
	for _, result := range d {
		if !result.OK {
			failed++
		}
	}
	if failed == 0 {
		return nil
	}
	return fmt.Errorf(`%s failed; apply the remedy listed for each, then run "starter doctor" again`,
		operations.FormatCount(failed, "check"))
}

// checkSpec describes a check before its outcome is known.
type checkSpec struct{ name, successMessage, remedy string }

// buildResult returns a failed result if err is not nil, and a passed result otherwise.
func (c checkSpec) buildResult(err error) CheckResult {
	if db.IsPermissionError(err) {
		c.remedy = `have the database's owner give this login the role daybook_operator, after "starter setup --roles"`
	}
	if err != nil {
		oneLine := strings.Join(strings.Fields(err.Error()), " ")
		return CheckResult{Check: c.name, Message: oneLine, Remedy: c.remedy}
	}
	return CheckResult{Check: c.name, OK: true, Message: c.successMessage}
}

// requireTrue returns a result that fails with the message problem unless ok is true.
func (c checkSpec) requireTrue(ok bool, problem string) CheckResult {
	if ok {
		return c.buildResult(nil)
	}
	return c.buildResult(errors.New(problem))
}

// newWarning returns a passed result with a warning for the operator to review.
func newWarning(name, message, remedy string) CheckResult {
	return CheckResult{Check: name, OK: true, Warning: true, Message: message, Remedy: remedy}
}

// Input holds the parts of the calling program's configuration that [Diagnose] checks.
type Input struct {
	// OpenError is the error from opening DATABASE_URL. If it is set, [operations.Deployment.DB] is nil.
	OpenError error
	// Query is the source query from the environment, or nil. QueryError is the error from parsing its URL.
	Query      *sqlsource.Query
	QueryError error
	// Trial enables a trial listing of TrialDate, which defaults to the last day that has ended.
	Trial     bool
	TrialDate statement.Date
}

// Validate rejects Trial without a query, and TrialDate without Trial.
func (in Input) Validate() error {
	switch {
	case !in.Trial && !in.TrialDate.IsZero():
		return operations.InputErrorf("a DATE is only for a trial listing; add --trial, or omit the date")
	case in.Trial && in.Query == nil && in.QueryError == nil:
		return operations.InputErrorf(
			"--trial needs a query; set DAYBOOK_SOURCE_QUERY, and DAYBOOK_SOURCE_URL if the workers have it",
		)
	}
	return nil
}

// Diagnose checks every dependency of a deployment, and skips checks whose prerequisite failed. It checks Temporal even
// if PostgreSQL is unreachable, and the source query even if Temporal is unreachable.
func Diagnose(ctx context.Context, d operations.Deployment, in Input) Diagnosis {
	results := checkDatabase(ctx, d, in.OpenError)
	var settings *model.Settings // nil if unreadable, which the database checks have already reported
	if slices.ContainsFunc(results, func(r CheckResult) bool { return r.Check == schemaCheck && r.OK }) {
		if stored, err := d.DB.GetSettings(ctx); err == nil {
			settings = &stored
		}
	}
	results = append(results, checkTemporal(ctx, d, settings)...)
	if settings == nil {
		return results
	}
	return append(results, checkQuery(ctx, d, in)...)
}

func checkDatabase(ctx context.Context, d operations.Deployment, openError error) Diagnosis {
	var server db.ServerInfo
	err := openError
	if err == nil {
		server, err = d.DB.GetServerInfo(ctx)
	}
	results := Diagnosis{checkSpec{
		name:           "database",
		successMessage: fmt.Sprintf("PostgreSQL %s, TLS %t", server.Version, server.TLS),
		remedy:         "check DATABASE_URL, and that the server is up",
	}.buildResult(err)}
	if err != nil {
		return results
	}
	results = append(results, checkServer(server, time.Now())...)

	err = d.DB.CheckSchema(ctx)
	results = append(results, checkSpec{
		name:           schemaCheck,
		successMessage: fmt.Sprintf("version %d", db.SchemaVersion),
		remedy:         `run "starter setup", using the newest release`,
	}.buildResult(err))
	if err != nil {
		return results
	}
	results = append(results, checkTables(server)...)
	defects, err := d.DB.FindDefects(ctx)
	results = append(results, checkSequence(defects, err), checkPermissions(defects, err))
	return slices.Concat(results, checkIDs(ctx, d), checkSharedRoles(ctx, d))
}

// checkSharedRoles warns if the logins of one deployment on this server can access the data of another.
func checkSharedRoles(ctx context.Context, d operations.Deployment) Diagnosis {
	const name = "shared roles"
	switch others, err := d.DB.ListDatabasesSharingLogins(ctx); {
	case err != nil:
		return Diagnosis{newWarning(name, "cannot determine whether another deployment shares the roles: "+err.Error(),
			"let this login read pg_roles, pg_database and pg_shdepend, or run the check as the schema's owner")}
	case len(others) > 0:
		return Diagnosis{newWarning(name,
			fmt.Sprintf("the daybook roles are also in use in %s on this server (%.200s), "+
				"and one deployment's logins can reach another's data",
				operations.FormatCount(len(others), "other database"), strings.Join(others, ", ")),
			"in each database, revoke CONNECT from PUBLIC and grant it only to that deployment's own logins "+
				"(see docs/security.md)")}
	}
	return nil
}

// maxClockDrift is the tolerated difference between the local clock and the database server's clock.
const maxClockDrift = 2 * time.Second

func checkServer(server db.ServerInfo, now time.Time) Diagnosis {
	drift := now.Sub(server.Now).Round(time.Millisecond).Abs()
	driftText := fmt.Sprintf("this machine's clock differs from the database's by %s", drift)
	return Diagnosis{
		checkSpec{
			name:           "writable",
			successMessage: "the server is the primary",
			remedy:         "point DATABASE_URL at the primary, or list the hosts with target_session_attrs=read-write",
		}.requireTrue(server.Writable, "the server is read-only"),
		checkSpec{
			name:           "durability",
			successMessage: "a commit survives a crash",
			remedy:         "turn on both fsync and synchronous_commit in PostgreSQL's configuration",
		}.requireTrue(server.Durable, "fsync or synchronous_commit is off, so a crash could lose recorded statements"),
		checkSpec{
			name:           "clock",
			successMessage: driftText,
			remedy: `turn on time synchronisation; no day's date depends on it, ` +
				`but logs and "status --check" do`,
		}.requireTrue(drift < maxClockDrift, driftText),
	}
}

func checkTables(server db.ServerInfo) Diagnosis {
	return Diagnosis{
		checkSpec{
			name:           "unique key",
			successMessage: "on daybook.statements (id)",
			remedy: `run "starter schedule pause", remove any rows that repeat an ID, ` +
				`then run ALTER TABLE daybook.statements ADD PRIMARY KEY (id)`,
		}.requireTrue(server.UniqueKey, "daybook.statements has no unique key on id"),
		checkSpec{
			name:           "pool",
			successMessage: "append-only",
			remedy:         "run ALTER TABLE daybook.pool ENABLE TRIGGER append_only",
		}.requireTrue(server.AppendOnly, "the trigger append_only is disabled, so pool rows can be changed or deleted"),
	}
}

func checkSequence(defects db.Defects, err error) CheckResult {
	switch {
	case err != nil:
	case defects.SequenceIsBehind:
		err = errors.New("the pool's sequence is behind its rows")
	case len(defects.ReusedSeqs) > 0:
		err = fmt.Errorf("rows of %.200s have row numbers that were already used", fmt.Sprint(defects.ReusedSeqs))
	}
	return checkSpec{
		name:           "sequence",
		successMessage: "ahead of every pool row",
		remedy:         `run "starter setup"`,
	}.buildResult(
		err,
	)
}

func checkPermissions(defects db.Defects, err error) CheckResult {
	switch {
	case err != nil:
	case len(defects.PublicFunctions) > 0:
		err = fmt.Errorf("every login may call %s", strings.Join(defects.PublicFunctions, ", "))
	case defects.RolesLackPermissions:
		err = errors.New("the daybook roles have lost their permissions")
	}
	return checkSpec{
		name:           PermissionsCheck,
		successMessage: "as setup grants them",
		remedy:         `run "starter setup"; add --roles if this server does not have the daybook roles`,
	}.buildResult(err)
}

func checkTemporal(ctx context.Context, d operations.Deployment, settings *model.Settings) Diagnosis {
	temporal, err := d.Connect(ctx)
	results := Diagnosis{checkSpec{
		name:           "temporal",
		successMessage: "the server answers",
		remedy:         "check TEMPORAL_ADDRESS, and the TEMPORAL_TLS settings or TEMPORAL_API_KEY",
	}.buildResult(err)}
	if err != nil {
		return results
	}

	regions, err := temporalclient.ListPollingRegions(ctx, temporal.Client)
	results = append(results, checkSpec{
		name:           "namespace",
		successMessage: temporal.Namespace,
		remedy: fmt.Sprintf(`check TEMPORAL_NAMESPACE, or run "temporal operator namespace create --namespace %s"`,
			temporal.Namespace),
	}.buildResult(err))
	if err != nil {
		return results
	}

	results = append(results, checkBinding(ctx, d, temporal)...)
	schedules, err := setup.ListSchedules(ctx, d)
	results = append(results, checkSchedule(schedules, err))
	if settings == nil {
		return append(results, checkWorkers(regions))
	}
	if err == nil {
		results = append(results, checkCutoffs(ctx, d, temporal, *settings))
	}
	return append(results, checkWorkers(regions), checkSourceWorkers(ctx, temporal, *settings))
}

func checkBinding(ctx context.Context, d operations.Deployment, temporal operations.Temporal) Diagnosis {
	if d.DB == nil {
		return nil
	}
	database, err := d.DB.GetIdentity(ctx)
	if err != nil {
		return nil // the database check has already reported the error
	}
	return Diagnosis{checkSpec{
		name:           "binding",
		successMessage: "the namespace is used only with " + database.String(),
		remedy:         "check that DATABASE_URL and TEMPORAL_NAMESPACE belong to the same deployment",
	}.buildResult(temporalclient.CheckBinding(ctx, temporal.Client, database))}
}

func checkWorkers(regions []string) CheckResult {
	return checkSpec{
		name:           "workers",
		successMessage: "polling from " + strings.Join(regions, ", "),
		remedy: "start a worker with the same TEMPORAL_ADDRESS and TEMPORAL_NAMESPACE; " +
			"if one is running, its log says what it is waiting for",
	}.requireTrue(len(regions) > 0, "no worker is polling")
}

package setup

import (
	"context"
	"fmt"
	"strings"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/internal/operations"
	"github.com/daybook/daybook/internal/temporalclient"
)

// Input holds the changes that [InstallDeployment] applies. The zero value upgrades and repairs a deployment, and
// changes no setting.
type Input struct {
	Settings SettingsChange
	// Roles creates the least-privilege database roles.
	Roles bool
	// TakeOver binds the namespace to this database even if it is bound to another.
	TakeOver bool
	// Author is recorded with each changed setting.
	Author model.Author
}

// Result is the state of the deployment after setup.
type Result struct {
	SchemaVersion int
	Settings      model.Settings
}

// InstallDeployment installs or upgrades a deployment. It is idempotent, and holds a database lock throughout, so
// concurrent calls from several regions are safe. In order, it:
//
//  1. migrates the schema;
//  2. validates the changed settings;
//  3. creates the roles, if in.Roles is set;
//  4. creates or updates the schedules;
//  5. stores the settings;
//  6. handles a day that a new cutoff has begun or ended;
//  7. terminates the workflows on task queues that no worker polls any more.
//
// The schedules are updated before the settings because only Temporal can validate a cron expression, and an invalid
// one must not be stored.
func InstallDeployment(ctx context.Context, d operations.Deployment, in Input) (result Result, err error) {
	defer d.ReportLockWaits(ctx)()
	result.SchemaVersion = db.SchemaVersion
	err = d.DB.Setup(ctx, func() (err error) {
		if err := applyConfiguration(ctx, d, in); err != nil {
			return err
		}
		if err := terminateOnRemovedQueues(ctx, d); err != nil {
			return err
		}
		result.Settings, err = d.DB.GetSettings(ctx) // the database sets some, such as the source's first date
		return err
	})
	return result, err
}

// applyConfiguration performs the steps of [InstallDeployment] that follow the schema migration.
func applyConfiguration(ctx context.Context, d operations.Deployment, in Input) error {
	stored, err := d.DB.GetSettings(ctx)
	if err != nil {
		return err
	}
	desired, err := in.Settings.Apply(stored)
	if err != nil {
		return err
	}
	if desired.Zone != stored.Zone { // the check makes PostgreSQL read every zone file
		if err := d.DB.ValidateZone(ctx, desired.Zone); err != nil {
			return err
		}
	}
	if err := validateSourceFrom(ctx, d, stored, desired); err != nil {
		return err
	}
	if in.Roles {
		if err := createRoles(ctx, d); err != nil {
			return err
		}
	}
	temporal, err := d.Connect(ctx)
	if err != nil {
		return err
	}
	afterSaving, err := prepareCutoffChange(ctx, d, temporal, stored, desired)
	if err != nil {
		return err
	}
	if err := installSchedules(ctx, d, temporal, desired, in.TakeOver); err != nil {
		return err
	}
	if err := reportShorterRetention(ctx, d, stored, desired); err != nil {
		return err
	}
	if err := d.DB.UpdateSettings(ctx, stored, desired, in.Author); err != nil {
		return err
	}
	if stored.Source && desired.Cutoff() != stored.Cutoff() {
		d.Reportf(`If the source query selects by a date, as booked_at::date does, listings may refuse it under the ` +
			`new cutoff. Run "starter doctor" with DAYBOOK_SOURCE_QUERY set, to check it before the next day ends.`)
	}
	if desired.Continuity && !stored.Continuity {
		operations.RequestContinuityCheck(ctx, d) // otherwise unchecked days are reported until the next run
	}
	if err := afterSaving(); err != nil {
		return err
	}
	return reportUnlistedDays(ctx, d)
}

// terminateOnRemovedQueues must come after the schedules are updated, or one could start another such workflow.
func terminateOnRemovedQueues(ctx context.Context, d operations.Deployment) error {
	starter, err := d.NewStarter(ctx)
	if err == nil {
		err = starter.TerminateOnRemovedQueues(ctx, func(message string) { d.Reportf("%s", message) })
	}
	if err != nil {
		return fmt.Errorf("cannot clear the removed task queues: %w; it is safe to repeat the command", err)
	}
	return nil
}

func createRoles(ctx context.Context, d operations.Deployment) error {
	if err := d.DB.CreateRoles(ctx); err != nil {
		return fmt.Errorf("cannot create the roles: %w; --roles needs a login that may create roles", err)
	}
	missing, err := d.DB.ListMissingRoles(ctx)
	if len(missing) > 0 {
		d.Reportf("Warning: this login may not create %s. Have an administrator run CREATE ROLE for each, "+
			"and then run setup again.", strings.Join(missing, " and "))
	}
	return err
}

// prepareCutoffChange must be called before the schedules and the settings change, because it reads both. The caller
// must call afterSaving once the new cutoff is stored.
func prepareCutoffChange(
	ctx context.Context, d operations.Deployment, temporal operations.Temporal, before, after model.Settings,
) (afterSaving func() error, err error) {
	if after.Cutoff() == before.Cutoff() {
		return func() error { return nil }, nil
	}
	installed, err := temporalclient.IsInstalled(ctx, temporal.Client)
	if err != nil {
		return nil, err
	}
	if !installed {
		// A new database uses the current UTC date as its first day, which may differ from this cutoff's open day.
		return func() error { return d.DB.InitFirstDueDay(ctx) }, nil
	}
	endedBefore, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
	if err != nil {
		return nil, err
	}
	return func() error {
		ended, err := d.DB.GetLastEndedDayWithLag(ctx, 0)
		if err != nil || !ended.After(endedBefore) || !after.IsScheduledAtCutoff() {
			return err
		}
		// That day's cutoff has moved into the past, so the schedule would not start it until tomorrow.
		d.Reportf("With the new cutoff, %s has already ended, so the schedule will start it now, unless it is paused.",
			ended)
		return temporalclient.TriggerSchedule(ctx, temporal.Client)
	}, nil
}

func installSchedules(
	ctx context.Context,
	d operations.Deployment,
	t operations.Temporal,
	settings model.Settings,
	takeOver bool,
) error {
	if err := temporalclient.RegisterSearchAttributes(ctx, t.Client, t.Namespace); err != nil {
		d.Reportf("Warning: cannot register Temporal's search attributes: %v. Runs work without them. To filter runs "+
			"by date and outcome, have an administrator add DaybookDate and DaybookOutcome, of type Keyword.", err)
	}
	database, err := d.DB.GetIdentity(ctx)
	if err != nil {
		return err
	}
	installer := temporalclient.Installer{Temporal: t.Client, Database: database, TakeOver: takeOver}
	err = installer.InstallSchedules(ctx, settings)
	if temporalclient.IsInvalidCron(err) {
		return operations.InputErrorf(`%w; expected a cron expression such as "0 0 * * *"`, err)
	}
	return err
}

// Package setup installs, upgrades and configures a deployment.
//
// [InstallDeployment] migrates the schema, creates the roles and the Temporal schedules, and stores a [SettingsChange].
// It is idempotent. [ListSchedules], [PauseSchedules] and [ResumeSchedules] manage the schedules, and need only
// Temporal.
package setup

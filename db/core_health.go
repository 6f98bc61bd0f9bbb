package db

import (
	"context"
	"fmt"
	"time"

	"github.com/daybook/daybook/internal/model"
)

// Readiness is the deployment state that a worker refreshes with each readiness check.
type Readiness struct {
	// Name is the deployment's name.
	Name string
	// SettledUntil is the cutoff of the newest settled day, or nil if no day has settled.
	SettledUntil *time.Time
}

// CheckReadiness returns an error if a worker could not write a batch now, including the errors of [DB.CheckSchema].
// hasProcessor is whether the worker has a Processor.
func (db *DB) CheckReadiness(ctx context.Context, hasProcessor bool) (Readiness, error) {
	if err := db.newMigrator(db.probe).CheckVersion(ctx); err != nil {
		return Readiness{}, translateError(err)
	}
	state, err := queryRow[struct {
		Readiness
		ReadOnly, Processor bool
	}](ctx, db.probe, `
		SELECT current_setting('transaction_read_only')::boolean AS read_only,
		       processor,
		       name,
		       daybook.day_end((SELECT max(business_date) FROM daybook.passes WHERE state = 'settled')) AS settled_until
		FROM daybook.settings`)
	switch {
	case state.ReadOnly:
		err = errReadOnly
	case state.Processor && !hasProcessor:
		err = ErrNeedsProcessor
	case err == nil && db.pool.Stat().TotalConns() == 0:
		// The probe's connection was already open, so it does not prove that the main pool can open one.
		err = db.pool.Ping(ctx)
	}
	return state.Readiness, err
}

// GetGauges returns the counts that the workers share, and recomputes them first if they are stale. It returns nil
// until the first computation has finished.
func (db *DB) GetGauges(ctx context.Context) (*model.Gauges, error) {
	return queryValue[*model.Gauges](ctx, db.pool, `daybook.read_gauges()`)
}

// ServerInfo holds the properties of the PostgreSQL server that Daybook's guarantees depend on.
type ServerInfo struct {
	Version string
	Now     time.Time
	TLS     bool
	// Writable is false on a standby.
	Writable bool
	// Durable is false if a crash could lose a commit.
	Durable bool
	// UniqueKey is whether daybook.statements has a valid unique index on id alone.
	UniqueKey bool
	// AppendOnly is whether the trigger that keeps the pool append-only is enabled.
	AppendOnly bool
}

// GetServerInfo inspects the server. It does not require Daybook's schema.
func (db *DB) GetServerInfo(ctx context.Context) (ServerInfo, error) {
	return queryRow[ServerInfo](ctx, db.pool, `
		SELECT current_setting('server_version') AS version,
		       clock_timestamp() AS now,
		       coalesce((SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()), false) AS tls,
		       NOT current_setting('transaction_read_only')::boolean AS writable,
		       current_setting('fsync')::boolean AND current_setting('synchronous_commit') <> 'off' AS durable,
		       EXISTS (
		           SELECT
		           FROM pg_index
		           JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
		           WHERE indrelid = to_regclass('daybook.statements')
		             AND attname = 'id' AND indnkeyatts = 1
		             AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
		       ) AS unique_key,
		       EXISTS (
		           SELECT
		           FROM pg_trigger
		           WHERE tgrelid = to_regclass('daybook.pool') AND tgname = 'append_only' AND tgenabled IN ('O', 'A')
		       ) AS append_only`)
}

// ListDatabasesSharingLogins returns the other databases on this server whose deployments are not isolated from this
// one.
//
// Roles are cluster-wide, so a login that has one of Daybook's roles has it in every deployment's database. Only the
// CONNECT privilege restricts it. An administrator, who can act as the owner of both databases, is ignored.
func (db *DB) ListDatabasesSharingLogins(ctx context.Context) ([]string, error) {
	return queryValue[[]string](ctx, db.pool, `
		WITH roles AS (
		    SELECT oid
		    FROM pg_roles
		    WHERE rolname ~ '^daybook_(feeder|reader|worker|operator|consumer)$'
		), deployments AS (
		    SELECT oid, datname, datdba
		    FROM pg_database
		    WHERE datallowconn AND oid IN (SELECT dbid FROM pg_shdepend WHERE refobjid IN (TABLE roles))
		), logins AS (
		    SELECT oid
		    FROM pg_roles AS login
		    WHERE rolcanlogin AND EXISTS (SELECT FROM roles WHERE pg_has_role(login.oid, roles.oid, 'MEMBER'))
		)
		SELECT ARRAY(
		    SELECT other.datname::text
		    FROM deployments AS own, deployments AS other
		    WHERE own.datname = current_database() AND other.oid <> own.oid
		      AND (has_database_privilege('public', own.oid, 'CONNECT') OR EXISTS (
		          SELECT
		          FROM logins
		          WHERE has_database_privilege(logins.oid, own.oid, 'CONNECT')
		            AND has_database_privilege(logins.oid, other.oid, 'CONNECT')
		            AND NOT (pg_has_role(logins.oid, own.datdba, 'MEMBER')
		                     AND pg_has_role(logins.oid, other.datdba, 'MEMBER'))
		      ))
		    ORDER BY 1
		)`)
}

// Identity distinguishes a database from copies made by a dump, a template or logical replication.
// A physical copy, such as a standby, has the same identity as its original.
type Identity struct {
	// ID is the cluster's system identifier and the database's OID.
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (i Identity) String() string { return fmt.Sprintf("the database %q (%s)", i.Name, i.ID) }

// GetIdentity returns the database's identity. It does not require Daybook's schema.
func (db *DB) GetIdentity(ctx context.Context) (Identity, error) {
	return queryRow[Identity](ctx, db.pool, `
		SELECT system_identifier || '/' || oid AS id, datname AS name
		FROM pg_control_system(), pg_database
		WHERE datname = current_database()`)
}

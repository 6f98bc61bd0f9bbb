package testdeploy

import (
	"context"
	"fmt"
	"strings"

	"github.com/daybook/daybook/internal/localstack"
)

// Owner is the login that owns each deployment's database and schema, and that its programs use. It is not a superuser,
// because managed PostgreSQL services provide none.
const Owner = "schema_owner"

// createOwner creates the login [Owner] if it does not exist.
func createOwner(ctx context.Context, server *localstack.Postgres) error {
	return server.Exec(ctx, fmt.Sprintf(`
		SELECT pg_advisory_xact_lock(0); -- deployments are created concurrently
		DO $$
		BEGIN
		    IF to_regrole('%[1]s') IS NULL THEN
		        CREATE ROLE %[1]s LOGIN CREATEROLE PASSWORD '%[2]s';
		    END IF;
		END $$`, Owner, server.Password))
}

// grantTablesSQL grants [Owner] access to the tables that a test creates through [Deployment.SQL], such as a source's.
const grantTablesSQL = `
	ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO ` + Owner + `;
	ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON SEQUENCES TO ` + Owner

// URL returns the [Owner]'s URL of the deployment's database.
func (d *Deployment) URL() string {
	return strings.Replace(d.SuperuserURL(), "//daybook@", "//"+Owner+"@", 1)
}

// SuperuserURL returns the superuser's URL of the deployment's database.
func (d *Deployment) SuperuserURL() string { return d.Stack.Postgres.URL(d.Name) }

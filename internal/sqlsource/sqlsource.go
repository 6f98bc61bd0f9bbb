// Package sqlsource is the built-in source, which lists a day's statements with a query on the user's PostgreSQL
// database. It is not part of the supported API.
//
// The query is in DAYBOOK_SOURCE_QUERY. Its parameter $1 is the business date, and its columns are named like the
// pool's:
//
//	SELECT id, account, currency, opening, credits, debits FROM ledger WHERE booked_on = $1
//
// Each listing opens a dedicated connection, and waits for WAL replay if the server is a standby. A run's listing also
// waits for open write transactions. The query then runs in a read-only transaction configured with the day's time zone
// and bounds. Invalid columns, a row selection that can lose rows, or a server error fail the whole listing. An
// unparsable value rejects only the statement that contains it.
package sqlsource

import (
	"context"
	"crypto/sha256"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/internal/model"
	"github.com/daybook/daybook/statement"
)

// Query is a user-defined SQL query and the server to run it on.
type Query struct {
	// config is parsed from url, which is the value of the environment variable envName.
	config       *pgx.ConnConfig
	envName, url string
	sql          string
	// stallTimeout is [defaultStallTimeout], except in tests.
	stallTimeout time.Duration
}

// NewFromEnv returns the query in DAYBOOK_SOURCE_QUERY, or nil if that is empty. The query runs on DAYBOOK_SOURCE_URL,
// which defaults to databaseURL. NewFromEnv does not connect.
func NewFromEnv(databaseURL string) (*Query, error) {
	sql, url := strings.TrimSpace(os.Getenv("DAYBOOK_SOURCE_QUERY")), os.Getenv("DAYBOOK_SOURCE_URL")
	if sql == "" {
		return nil, nil
	}
	if url == "" {
		return New("DATABASE_URL", databaseURL, sql)
	}
	return New("DAYBOOK_SOURCE_URL", url, sql)
}

// New returns a query that runs on the server at url. Errors refer to the URL as envName.
func New(envName, url, sql string) (*Query, error) {
	config, err := parseURL(envName, url)
	if err != nil {
		return nil, err
	}
	return &Query{config: config, envName: envName, url: url, sql: sql, stallTimeout: defaultStallTimeout}, nil
}

// parseURL returns the configuration for one connection to the source, with its current credentials.
func parseURL(envName, url string) (*pgx.ConnConfig, error) {
	config, err := db.ParseURL(envName, "daybook source", url)
	if err != nil {
		return nil, err
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // compatible with every PgBouncer version and mode
	return config.ConnConfig, nil
}

// BuildOrigin returns an origin that identifies the query by its SHA-256, since its text may contain a secret.
func (q Query) BuildOrigin() db.Origin {
	sum := sha256.Sum256([]byte(q.sql))
	return db.Origin{Name: "DAYBOOK_SOURCE_QUERY", SHA256: sum[:]}
}

// List runs the query for a day, and passes each row to add. It returns the time zone that the query ran in.
func (q Query) List(
	ctx context.Context, scope model.ListingScope, add func(*statement.Statement) error,
) (zone string, err error) {
	err = q.withSession(ctx, scope, func(s session) error {
		zone = s.zone
		columns, err := s.validateQuery(ctx)
		if err != nil {
			return err
		}
		return s.runQuery(ctx, columns, add)
	})
	return zone, err
}

// selectZone returns the time zone in which to list a day, or "" for the connection's default.
func (q Query) selectZone(scope model.ListingScope) string {
	if scope.ListedZone == "" && q.hasURLZone() {
		return ""
	}
	return scope.ResolveZone()
}

// hasURLZone reports whether the URL sets a time zone, as a timezone parameter or within the options parameter.
func (q Query) hasURLZone() bool {
	for name, value := range q.config.RuntimeParams {
		if strings.EqualFold(name, "timezone") ||
			name == "options" && strings.Contains(strings.ToLower(value), "timezone=") {
			return true
		}
	}
	return false
}

package db

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const connectTimeout = 5 * time.Second

// DB is a pool of connections to Daybook's database.
type DB struct {
	// Release identifies this program in the receipts that it writes.
	Release string

	pool pool
	// probe has one connection, for checks such as [DB.CheckReadiness] that must distinguish an exhausted pool from an
	// unreachable server.
	probe pool
	// schemaFiles and schemaVersion are the embedded files and [SchemaVersion], except in upgrade tests.
	schemaFiles   fs.FS
	schemaVersion int
	// hostOffset is the index of the URL's host that new connections try first, and probeOffset is its value at the
	// probe's latest connection attempt. See [DB.TryNextHost].
	hostOffset, probeOffset atomic.Uint32
}

// Open returns a DB that uses up to maxConnections connections, or the URL's pool_max_conns if that is higher, and one
// more for health checks. It connects lazily.
func Open(url string, maxConnections int) (*DB, error) {
	return OpenWithApplicationName("daybook", url, maxConnections)
}

// OpenWithApplicationName is [Open] with an application_name for the sessions. One in the URL takes precedence.
func OpenWithApplicationName(name, url string, maxConnections int) (*DB, error) {
	if url == "" {
		return nil, errors.New("DATABASE_URL is not set; set it to a URL such as postgres://user@host/daybook")
	}
	const variable = "DATABASE_URL"
	config, err := ParseURL(variable, name, url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 0 // discard pgx's default, which is the number of CPUs
	}
	config.MaxConns = max(config.MaxConns, int32(maxConnections))
	// Named prepared statements are session state, which PgBouncer does not preserve.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.PingTimeout = connectTimeout
	config.AfterConnect = func(_ context.Context, conn *pgx.Conn) error {
		registerSeqsArray(conn.TypeMap())
		return nil
	}
	db := &DB{schemaFiles: schemaFiles, schemaVersion: SchemaVersion}
	prepare := func(config *pgx.ConnConfig, offset uint32) error {
		current, err := ParseURL(variable, name, url)
		if err != nil {
			return err
		}
		config.Config = current.ConnConfig.Config
		rotateHosts(config, int(offset))
		return nil
	}
	config.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
		return prepare(config, db.hostOffset.Load())
	}
	probeConfig := config.Copy()
	probeConfig.BeforeConnect = func(_ context.Context, config *pgx.ConnConfig) error {
		offset := db.hostOffset.Load()
		db.probeOffset.Store(offset)
		return prepare(config, offset)
	}
	probeConfig.MaxConns, probeConfig.MinConns, probeConfig.MinIdleConns = 1, 0, 0
	var probeErr error
	db.pool.Pool, err = pgxpool.NewWithConfig(context.Background(), config)
	db.probe.Pool, probeErr = pgxpool.NewWithConfig(context.Background(), probeConfig)
	if err := errors.Join(err, probeErr); err != nil {
		return nil, newURLError(variable, err)
	}
	return db, nil
}

// Close closes the connections.
func (db *DB) Close() {
	db.pool.Close()
	db.probe.Close()
}

// ParseURL parses a connection URL, and uses name as the application_name unless the URL has one.
// An error names the environment variable that the URL came from, and never quotes the URL.
//
// pgx reads the password file and the root certificates only while parsing, so call ParseURL for each new connection to
// load rotated credentials. Use the entire resulting pgconn.Config: it stores the client certificate under the identity
// of its *tls.Config, so a TLSConfig that is copied into another configuration sends no certificate.
func ParseURL(variable, name, url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, newURLError(variable, err)
	}
	session := config.ConnConfig
	session.ConnectTimeout = cmp.Or(session.ConnectTimeout, connectTimeout)
	session.RuntimeParams["client_encoding"] = "UTF8"
	session.RuntimeParams["application_name"] = cmp.Or(session.RuntimeParams["application_name"], name)
	return config, nil
}

// newURLError replaces pgx's error, which quotes the URL. pgx cannot reliably redact the password in a malformed URL.
func newURLError(variable string, err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s names a file that cannot be read: %w", variable, file)
	}
	_, cause, _ := strings.Cut(err.Error(), "`: ")
	for _, setting := range []string{"sslmode", "invalid port", "connect_timeout", "target_session_attrs", "pool_"} {
		if strings.Contains(cause, setting) {
			return fmt.Errorf("%s is invalid: check its %s setting, and that the password is percent-encoded",
				variable, strings.TrimPrefix(setting, "invalid "))
		}
	}
	return fmt.Errorf("%s is invalid: expected postgres://user:password@host:5432/database, "+
		"with the password percent-encoded", variable)
}

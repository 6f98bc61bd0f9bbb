package db

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// pool is a connection pool that continues with its existing connections when the server refuses new ones.
type pool struct{ *pgxpool.Pool }

// conn is a connection from a [pool].
type conn struct{ *pgxpool.Conn }

// acquire returns a connection. On too_many_connections it sleeps and retries, if the pool has at least one connection.
func (p pool) acquire(ctx context.Context) (conn, error) {
	for {
		c, err := p.Acquire(ctx)
		if GetSQLState(err) != codeTooManyConnections || p.Stat().AcquiredConns()+p.Stat().IdleConns() == 0 {
			return conn{c}, err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (p pool) sendPipeline(ctx context.Context, pipeline *pgx.Batch) error {
	c, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer c.Release()
	return c.sendPipeline(ctx, pipeline)
}

func (c conn) sendPipeline(ctx context.Context, pipeline *pgx.Batch) error {
	return c.SendBatch(ctx, pipeline).Close()
}

// ResetConnections closes every connection, so that new ones reach the current primary after a failover.
func (db *DB) ResetConnections() {
	db.pool.Reset()
	db.probe.Reset()
}

// TryNextHost calls [DB.ResetConnections], and makes new connections start with the next of the URL's hosts and of
// their addresses. By default pgx always starts with the first host, and waits for a timeout if that host does not
// respond.
//
// The next host is relative to the one that the probe tried last. Several checks can fail while one connection attempt
// is timing out. If each advanced the offset, every attempt could start with the same unreachable host.
func (db *DB) TryNextHost() {
	db.hostOffset.Store(db.probeOffset.Load() + 1)
	db.ResetConnections()
}

// SkipHost is [DB.TryNextHost] for a program that does not probe and makes one attempt at a time. Each call advances
// the host offset by one.
func (db *DB) SkipHost() {
	db.hostOffset.Add(1)
	db.ResetConnections()
}

// rotateHosts rotates the hosts in config, which must be a new connection's private copy, by offset.
func rotateHosts(config *pgx.ConnConfig, offset int) {
	// A host may have two entries, with TLS and then without, which must stay in that order.
	var hosts [][]*pgconn.FallbackConfig
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	for _, entry := range slices.Insert(config.Fallbacks, 0, first) {
		last := len(hosts) - 1
		if last >= 0 && hosts[last][0].Host == entry.Host && hosts[last][0].Port == entry.Port {
			hosts[last] = append(hosts[last], entry)
		} else {
			hosts = append(hosts, []*pgconn.FallbackConfig{entry})
		}
	}
	entries := slices.Concat(rotateSlice(hosts, offset)...)
	first, config.Fallbacks = entries[0], entries[1:]
	config.Host, config.Port, config.TLSConfig = first.Host, first.Port, first.TLSConfig

	// Each host's addresses rotate by one after every full rotation of the hosts.
	lookup := config.LookupFunc
	config.LookupFunc = func(ctx context.Context, host string) ([]string, error) {
		addresses, err := lookup(ctx, host)
		return rotateSlice(addresses, offset/len(hosts)), err
	}
}

func rotateSlice[T any](list []T, offset int) []T {
	offset %= max(len(list), 1)
	return slices.Concat(list[offset:], list[:offset])
}

// Package localstack runs a real PostgreSQL server and a real Temporal server on this machine, without Docker. The pair
// is called a [Stack]. The commands "starter dev", "starter demo" and "starter drill" use it, as do the tests and the
// benchmark.
//
//	stack, err := localstack.Start(ctx, localstack.Options{Progress: os.Stderr})
//	if err != nil {
//		return err
//	}
//	defer stack.Close()
//	fmt.Println(stack.Postgres.URL("daybook"), stack.Temporal.Address)
//
// By default the servers listen on free loopback ports, so several stacks can run at once. A server that is not
// installed is downloaded or built on first use, and kept in the user's cache. Tests can crash and restart either
// server, and fail over to a [Standby].
//
// This package is not part of the supported API.
package localstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

// Regions are the regions that a local deployment simulates.
var Regions = []string{"eu", "us", "ap"}

// Options configure a [Stack].
type Options struct {
	// Dir is the directory in which the servers' data persists across restarts. Defaults to a temporary directory,
	// which [Stack.Close] deletes.
	Dir string
	// Ports are the servers' listening ports. Defaults to free ports.
	Ports Ports
	// DurableTemporal keeps Temporal's state on disk, where it survives a restart. Setting Dir implies it.
	DurableTemporal bool
	// TemporalConfig has values for Temporal's dynamic configuration, each as KEY=JSON.
	TemporalConfig []string
	// NoTemporal starts only PostgreSQL, and NoPostgres starts only Temporal.
	NoTemporal, NoPostgres bool
	// NoDurability tunes PostgreSQL for tests, with fsync off. Its data may then not survive a crash.
	NoDurability bool
	// NoUI starts Temporal without its web UI.
	NoUI bool
	// Progress receives a line about each program that has to be installed first. It may be nil.
	Progress io.Writer
}

// Stack is a running PostgreSQL server and Temporal server. A server that the [Options] disable is nil.
type Stack struct {
	Postgres *Postgres
	Temporal *Temporal

	releaseDir func() error
}

// Start installs any missing programs and starts the servers. Canceling ctx interrupts the start, but does not stop
// the servers once Start has returned.
func Start(ctx context.Context, options Options) (*Stack, error) {
	dir, release, err := acquireDir(options.Dir)
	if err != nil {
		return nil, err
	}
	if err := options.Ports.checkAvailable(); err != nil {
		return nil, errors.Join(err, release())
	}
	s := &Stack{releaseDir: release}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if !options.NoPostgres {
			s.Postgres, err = startPostgres(ctx, dir, options)
		}
		return err
	})
	group.Go(func() (err error) {
		if !options.NoTemporal {
			s.Temporal, err = startTemporal(ctx, dir, options)
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops the servers.
func (s *Stack) Close() error {
	var err error
	if s.Temporal != nil {
		s.Temporal.Stop()
	}
	if s.Postgres != nil {
		err = s.Postgres.Close()
	}
	return errors.Join(err, s.releaseDir())
}

// acquireDir locks dir so that no other stack uses it, or creates a temporary directory if dir is empty. release
// unlocks or deletes the directory. Its mode is 0711 because PostgreSQL may run as another user, who must be able to
// traverse it.
func acquireDir(dir string) (path string, release func() error, err error) {
	if dir == "" {
		parent := ""
		if os.Geteuid() == 0 {
			parent = "/tmp" // root's temporary directory may not be accessible to that user
		}
		if dir, err = os.MkdirTemp(parent, "daybook-"); err != nil {
			return "", nil, err
		}
		return dir, func() error { return os.RemoveAll(dir) }, os.Chmod(dir, 0o711)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return "", nil, fmt.Errorf("cannot lock the directory %s: %w; choose a writable --dir", dir, err)
	}
	if !locked {
		return "", nil, fmt.Errorf(`another "starter dev" is using %s; stop it, or choose another --dir`, dir)
	}
	return dir, lock.Unlock, nil
}

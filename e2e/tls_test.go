package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// newCertificate returns a self-signed certificate for 127.0.0.1, which is valid for a server or a client.
func (d *deployment) newCertificate(commonName string) (certPEM, keyPEM string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	d.NoError(err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	d.NoError(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	d.NoError(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// writeServerFile writes a file in PostgreSQL's data directory, owned by the server's user.
func (d *deployment) writeServerFile(name, text string) {
	directory, err := os.Stat(d.Stack.Postgres.DataDir)
	d.NoError(err)
	path := filepath.Join(d.Stack.Postgres.DataDir, name)
	d.NoError(os.WriteFile(path, []byte(text), 0o600))
	d.NoError(os.Chown(path, int(directory.Sys().(*syscall.Stat_t).Uid), -1))
}

// enableTLS turns on TLS in PostgreSQL, and returns the server's certificate.
func (d *deployment) enableTLS() (certPEM string) {
	cert, key := d.newCertificate("daybook test")
	d.writeServerFile("server.crt", cert)
	d.writeServerFile("server.key", key)
	d.Exec(`ALTER SYSTEM SET ssl = on`)
	d.Exec(`SELECT pg_reload_conf()`)
	d.WaitForQuery(`SELECT current_setting('ssl')::boolean`)
	return cert
}

// requireClientCertificate makes PostgreSQL authenticate the schema's owner only by this certificate.
func (d *deployment) requireClientCertificate(certPEM string) {
	d.writeServerFile("clients.crt", certPEM)
	d.writeServerFile("pg_hba.conf", `
		host    all daybook       127.0.0.1/32 scram-sha-256
		hostssl all `+testdeploy.Owner+` 127.0.0.1/32 cert
	`)
	d.Exec(`ALTER SYSTEM SET ssl_ca_file = 'clients.crt'`)
	d.Exec(`SELECT pg_reload_conf()`)
}

func TestPostgresClientCertificate(t *testing.T) {
	markParallel(t)
	d := newEmptyDeployment(t, startServers(t, dedicatedServers{postgres: true}, nil))
	caPath := d.writeTempFile("ca", d.enableTLS())
	// Nothing listens on port 1, so pgx connects with the TLS configuration of a fallback host.
	for i, otherHosts := range []string{"", "127.0.0.1:1,"} {
		t.Logf("other hosts: %q", otherHosts)
		date := testDate.AddDays(2 * i)
		urlWithoutCertificate := fmt.Sprintf("postgres://%s@%s%s/%s?sslmode=verify-full&sslrootcert=%s",
			testdeploy.Owner, otherHosts, d.Stack.Postgres.Address, d.Name, caPath)
		certPath, keyPath := d.writeTempFile("cert", ""), d.writeTempFile("key", "")
		url := urlWithoutCertificate + "&sslcert=" + certPath + "&sslkey=" + keyPath
		rotateCertificate := func() {
			cert, key := d.newCertificate(testdeploy.Owner)
			d.NoError(os.WriteFile(certPath, []byte(cert), 0o600))
			d.NoError(os.WriteFile(keyPath, []byte(key), 0o600))
			d.requireClientCertificate(cert)
			d.WaitUntil("the server accepts the new certificate", func() bool {
				conn, err := pgx.Connect(d.Ctx, url)
				return err == nil && conn.Close(d.Ctx) == nil
			})
		}
		rotateCertificate()
		d.Contains(d.runStarter(exitFailure, "setup", "--database-url", urlWithoutCertificate).Stderr, "SQLSTATE 28000")

		d.Env = append(d.Env, "DATABASE_URL="+url, "DAYBOOK_SOURCE_URL="+url, `DAYBOOK_SOURCE_QUERY=
				SELECT $1::text AS id, 'acct' AS account, 'EUR' AS currency, 0 AS opening, 0 AS credits, 0 AS debits`)
		d.runSetup("--cron", neverCron, "--housekeeping", neverCron)
		worker := d.startDefaultWorker("eu")
		d.EqualValues(1, d.runDay(exitOK, date).Recorded)
		d.runStarter(exitOK, "doctor", "--trial", date.String())

		// The running worker must reconnect, and the server no longer trusts the certificate that it started with.
		rotateCertificate()
		d.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1`, testdeploy.Owner)
		d.EqualValues(1, d.runDay(exitOK, date.AddDays(1)).Recorded)
		d.drainWorker(worker)
	}
}

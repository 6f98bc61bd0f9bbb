package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/daybook/daybook/db"
	"github.com/daybook/daybook/db/migrate"
	"github.com/daybook/daybook/internal/demo/sample"
	"github.com/daybook/daybook/internal/testutil"
	"github.com/daybook/daybook/internal/testutil/testdeploy"
)

// The development server has no TLS, so the test connects through a reverse proxy that requires the credentials.
func TestTemporalAuthentication(t *testing.T) {
	markParallel(t)
	for _, mutual := range []bool{true, false} {
		t.Run(fmt.Sprint("mutual_tls=", mutual), func(t *testing.T) {
			d := newDeployment(t)
			cert, key := d.newCertificate("daybook test")
			pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
			d.NoError(err)

			upstream := &http.Transport{Protocols: new(http.Protocols)}
			upstream.Protocols.SetUnencryptedHTTP2(true)
			proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.Stack.Temporal.Address})
			proxy.Transport, proxy.ErrorLog = upstream, log.New(io.Discard, "", 0)
			proxy.ModifyResponse = func(r *http.Response) error { // gRPC puts an error with no body in the headers
				for _, name := range []string{"Grpc-Status", "Grpc-Message", "Grpc-Status-Details-Bin"} {
					if value := r.Header.Get(name); value != "" {
						r.Trailer = setHeader(r.Trailer, name, value)
						r.Header.Del(name)
					}
				}
				r.Header.Del("Content-Length")
				return nil
			}
			gateway := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !mutual && r.Header.Get("Authorization") != "Bearer SECRET-key" {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				if strings.Contains(r.URL.Path, "grpc.health") { // as Temporal Cloud does for a namespace's key
					w.WriteHeader(http.StatusForbidden)
					return
				}
				proxy.ServeHTTP(w, r)
			}))
			gateway.EnableHTTP2, gateway.Config.ErrorLog = true, proxy.ErrorLog
			gateway.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
			var accepted atomic.Pointer[string] // the only client certificate that is currently valid
			accepted.Store(&cert)
			certPath, keyPath := d.writeTempFile("cert", cert), d.writeTempFile("key", key)
			credentials := []string{"TEMPORAL_API_KEY=SECRET-key"}
			if mutual {
				gateway.TLS.ClientAuth, gateway.TLS.SessionTicketsDisabled = tls.RequireAnyClientCert, true
				gateway.TLS.VerifyPeerCertificate = func(chain [][]byte, _ [][]*x509.Certificate) error {
					if block, _ := pem.Decode([]byte(*accepted.Load())); !bytes.Equal(chain[0], block.Bytes) {
						return errors.New("the certificate has expired")
					}
					return nil
				}
				credentials = []string{
					"TEMPORAL_TLS_CLIENT_CERT_PATH=" + certPath,
					"TEMPORAL_TLS_CLIENT_KEY_PATH=" + keyPath,
				}
			}
			gateway.StartTLS()
			defer gateway.Close()

			d.Env = append(d.Env, "TEMPORAL_ADDRESS="+gateway.Listener.Addr().String(),
				"TEMPORAL_TLS_SERVER_CA_CERT_PATH="+d.writeTempFile("ca", cert))
			d.Contains(d.runStarter(exitFailure, "schedule", "show").Stderr, "cannot reach Temporal")
			d.Env = append(d.Env, credentials...)
			d.runSetup()
			w, baseURL := d.startWorkerWithHTTP("DAYBOOK_LOG_LEVEL=debug")
			defer w.Kill()
			d.waitForHTTPStatus(baseURL+"/readyz", http.StatusOK)

			// The certificate is renewed while the worker runs, and the worker must reconnect.
			renewed, renewedKey := d.newCertificate("daybook test")
			d.NoError(os.WriteFile(certPath, []byte(renewed), 0o600))
			d.NoError(os.WriteFile(keyPath, []byte(renewedKey), 0o600))
			accepted.Store(&renewed)
			gateway.CloseClientConnections()
			d.LoadPool(smallMixedPool)
			d.runDay(exitOpenExceptions, testDate)
			d.requireRecordedOnce(smallMixedPool)
			d.NotContains(w.Log(), "SECRET")
		})
	}
}

func setHeader(header http.Header, name, value string) http.Header {
	if header == nil {
		header = http.Header{}
	}
	header.Set(name, value)
	return header
}

func TestRoleLogins(t *testing.T) {
	t.Parallel()

	t.Run("run_with_least_privilege_over_tls", func(t *testing.T) {
		markParallel(t)
		d := newEmptyDeployment(t, testutil.Shared)
		cert := d.enableTLS()

		urls := map[string]string{}
		createLogin := func(name, privileges string) {
			d.Exec(fmt.Sprintf(`CREATE ROLE %s_%s LOGIN PASSWORD 'SECRET' %s`, d.Name, name, privileges))
			urls[name] = fmt.Sprintf("postgres://%s_%s:SECRET@%s/%[1]s?sslmode=verify-full&sslrootcert=%[4]s",
				d.Name, name, d.Stack.Postgres.Address, d.writeTempFile("ca", cert))
		}
		useLogin := func(name string) { d.Env = append(d.Env, "DATABASE_URL="+urls[name]) }
		execAsLogin := func(name, sql string) error {
			conn, err := pgx.Connect(d.Ctx, urls[name])
			d.NoError(err)
			defer func() { _ = conn.Close(d.Ctx) }()
			_, err = conn.Exec(d.Ctx, migrate.FormatVersionDeclaration(db.SchemaVersion)+";"+sql)
			return err
		}

		createLogin("owner", "CREATEROLE")
		d.Exec(fmt.Sprintf(`GRANT CREATE ON DATABASE %s TO %[1]s_owner`, d.Name))
		useLogin("owner")
		d.runSetup("--roles", "--cron", neverCron)
		for _, role := range []string{"feeder", "worker", "operator", "reader", "consumer"} {
			createLogin(role, "IN ROLE daybook_"+role)
		}

		useLogin("feeder")
		d.runStarter(exitOK, "import", "../examples/pool.csv")
		d.NoError(execAsLogin("feeder", `SELECT daybook.expect('2026-01-15', 3);
		INSERT INTO daybook.pool (id, business_date, account, currency, opening, credits, debits)
		VALUES ('twice', '2026-01-15', 'acct', 'EUR', 1, 0, 0),
		       ('twice', '2026-01-15', 'acct', 'EUR', 2, 0, 0),
		       ('bare', '2026-01-15', NULL, NULL, 0, 0, 0);
		SELECT daybook.expect('2062-01-01', 1);
		INSERT INTO daybook.pool (id, business_date) VALUES ('far', '2062-01-01')`))
		useLogin("worker")
		w := d.startWorker("eu", d.startSource(sample.Pool{Date: testDate, Statements: 5}).buildEnv("eu"))
		useLogin("operator")
		d.runStarter(exitOK, "flags", "set", "marked", "--percent", "50", "--guard", "50")
		d.runDay(exitOpenExceptions, testDate)
		d.runDay(exitOpenExceptions, testDate, "--again")
		for _, e := range d.listExceptions() {
			verb := map[string]string{"conflict": "replace", "invalid": "dismiss"}[e.Kind]
			d.runStarter(exitOK, "exceptions", verb, fmt.Sprint(e.Row), "--reason", "a test")
		}
		useLogin("consumer")
		d.runStarter(exitOK, "consumers", "add", "ledger", "--from", "2026-01-15")
		d.NotEmpty(d.readChanges("ledger"))
		useLogin("operator")
		for _, command := range []string{
			"show twice", "consumers drop ledger", "run 2026-01-15 --relist", "verify 2026-01-15",
			"exceptions summary", "exceptions keep --date 2026-01-15 --reason none",
			"restate preview 2026-01-15 --flag marked=on", "restate apply 1 --reason marked",
			"restate preview 2026-01-15", "restate discard 2", "restate list",
			"reconcile 2026-01-15", "restate apply 3 --void --reason unmarked", "void twice --reason none",
			"verify 2026-01-14 --continuity", "breaks list 2026-01-15", "breaks accept 2026-01-15 --all --reason none",
			"repair 2026-01-15 --accept-losses --reason none",
			"prune --apply", "export 2026-01-15", "status --check", "flags status",
			"run --pending", "status", "exceptions set-aside 2062-01-01 --reason typo",
		} {
			d.runStarter(exitOK, strings.Fields(command)...)
		}
		d.Empty(d.listFailedChecks())
		d.Contains(d.tryStarter("doctor").Stdout, "TLS true")
		d.NoError(execAsLogin("reader", `SELECT * FROM daybook.statements; SELECT * FROM daybook.days`))
		d.NoError(execAsLogin("worker", `
		SELECT daybook.note_continuity_error('a test'); SELECT daybook.abort_reconciliation(3, NULL);
		SELECT daybook.record_source_copy_error(3, NULL, NULL, 'a test');
		SELECT daybook.read_gauges(); SELECT daybook.terminate_idle_lock_holders();
			SELECT * FROM daybook.list_dates('2026-01-15')`))
		d.WaitForQuery(`SELECT daybook.count_breaks($1) IS NOT NULL`, testDate)
		d.NotContains(w.Log(), "permission denied")

		for role, forbidden := range map[string][]string{
			"feeder": {
				`SELECT * FROM daybook.pool`,
				`SELECT * FROM daybook.statements`,
				`SELECT daybook.prune_day('2026-01-15', 1, true, NULL, NULL)`,
			},
			"worker": {
				`DELETE FROM daybook.statements`,
				`UPDATE daybook.receipts SET recorded = 0`,
				`SELECT daybook.discard_restatement(1, NULL, NULL)`,
				`SELECT daybook.void_statements('{twice}', 'a worker', 'none')`,
				`SELECT daybook.repair_day('2026-01-15', NULL, 'a worker', 'none')`,
			},
			"operator": {
				`UPDATE daybook.statements SET debits = 0`,
				`DELETE FROM daybook.exceptions`,
				`SELECT daybook.settle_pass('2026-01-15', 1, NULL)`,
			},
			"consumer": {
				`SELECT * FROM daybook.pool`,
				`DELETE FROM daybook.subscriptions`,
				`SELECT daybook.unsubscribe('ledger')`,
			},
			"reader": {
				`SELECT daybook.next_changes('ledger')`,
				`SELECT * FROM daybook.pool`,
				`SELECT daybook.expect('2026-01-15', 1)`,
				`SELECT daybook.increment_revision('{2026-01-15}')`,
			},
		} {
			for _, sql := range forbidden {
				d.ErrorContains(execAsLogin(role, sql), "permission denied", "%s: %s", role, sql)
			}
		}
	})
}

func TestVersionAndCompletion(t *testing.T) {
	d := newDeployment(t)
	version := fmt.Sprintf(` version \S+ \(needs schema version %d\)\n$`,
		d.QueryValue[int](`SELECT version FROM daybook.schema_version`))
	d.Regexp("^starter"+version, d.runStarterProcess(exitOK, "--version").Stdout)
	d.Regexp("^worker"+version, testdeploy.RunCommand(d.NewCommand(d.Ctx, binDir+"/worker", "--version")).Stdout)
	d.Contains(d.runStarterProcess(exitOK, "completion", "bash").Stdout, "complete ")
	d.Contains(d.runStarterProcess(exitOK, "__complete", "exceptions", "").Stdout, "dismiss")
}

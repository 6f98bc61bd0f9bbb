// Package serverconfig holds the configuration that the starter and worker programs share: the connection settings of
// PostgreSQL and Temporal, and the program version. It is not part of the supported API.
package serverconfig

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
)

// Servers holds the connection settings of PostgreSQL and Temporal. Its flags override the environment.
type Servers struct {
	databaseURL, address, namespace string
}

// AddFlags declares the flags. The environment's values are not used as the flags' defaults, because help would then
// print the database's password.
func (s *Servers) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.databaseURL, "database-url", "",
		"PostgreSQL connection `URL`, such as postgres://user@host/daybook (default $DATABASE_URL)")
	flags.StringVar(&s.address, "address", "",
		"`host:port` of the Temporal server (default $TEMPORAL_ADDRESS, or else localhost:7233)")
	flags.StringVar(&s.namespace, "namespace", "",
		"`name` of the Temporal namespace (default $TEMPORAL_NAMESPACE, or else \"default\")")
}

// DatabaseURL returns --database-url, or $DATABASE_URL if the flag is empty. It trims whitespace, because a Kubernetes
// Secret created from a file ends in a newline.
func (s *Servers) DatabaseURL() string {
	return strings.TrimSpace(cmp.Or(s.databaseURL, os.Getenv("DATABASE_URL")))
}

// LoadTemporalOptions returns options, overridden first by the SDK's standard configuration (the TEMPORAL_* variables
// and its configuration file) and then by the flags.
func (s *Servers) LoadTemporalOptions(options client.Options) (client.Options, error) {
	envOptions, err := loadEnvOptions()
	if err != nil {
		return options, fmt.Errorf("cannot load Temporal's client configuration: %w; "+
			"correct the TEMPORAL_* environment variables or the file that they name", err)
	}
	options.HostPort = cmp.Or(s.address, envOptions.HostPort, options.HostPort, client.DefaultHostPort)
	options.Namespace = cmp.Or(s.namespace, envOptions.Namespace, options.Namespace, client.DefaultNamespace)
	options.Credentials = cmp.Or(envOptions.Credentials, options.Credentials)
	if envOptions.HeadersProvider != nil {
		options.HeadersProvider = envOptions.HeadersProvider
	}
	connection := envOptions.ConnectionOptions
	if connection.TLS != nil || connection.TLSDisabled {
		options.ConnectionOptions.TLS, options.ConnectionOptions.TLSDisabled = connection.TLS, connection.TLSDisabled
	}
	options.ConnectionOptions.Authority = cmp.Or(connection.Authority, options.ConnectionOptions.Authority)
	return options, nil
}

// loadEnvOptions loads the SDK's standard configuration. The SDK reads the client certificate files only once, so the
// returned options reload them for each new connection, and a renewed certificate needs no restart.
func loadEnvOptions() (client.Options, error) {
	profile, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{})
	if err != nil {
		return client.Options{}, err
	}
	options, err := profile.ToClientOptions(envconfig.ToClientOptionsRequest{})
	if config := options.ConnectionOptions.TLS; config != nil && profile.TLS != nil &&
		profile.TLS.ClientCertPath != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(profile.TLS.ClientCertPath, profile.TLS.ClientKeyPath)
			return &certificate, err
		}
	}
	return options, err
}

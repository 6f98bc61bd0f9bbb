package temporalclient_test

import (
	"context"
	"strings"
	"testing"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"

	"github.com/daybook/daybook/internal/localstack"
	"github.com/daybook/daybook/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m, localstack.Options{}) }

// fixture is a database and a namespace with no worker. A workflow that is started stays open until it is terminated.
type fixture struct{ *testutil.Fixture }

func newFixture(t *testing.T) *fixture { return &fixture{testutil.NewFixture(t)} }

// newEmptyFixture is [newFixture] without the schema, for tests that use only Temporal.
func newEmptyFixture(t *testing.T) *fixture {
	t.Parallel()
	return &fixture{testutil.NewEmptyFixture(t)}
}

func decodePayload[T any](f *fixture, payload *common.Payload) (value T) {
	f.NoError(converter.GetDefaultDataConverter().FromPayload(payload, &value))
	return value
}

// newInterceptedClient returns a client that calls hook before each RPC named rpcName. An error from hook fails the
// RPC.
func (f *fixture) newInterceptedClient(rpcName string, hook func() error) client.Client {
	intercept := func(
		ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker,
		options ...grpc.CallOption,
	) error {
		if strings.HasSuffix(method, "/"+rpcName) {
			if err := hook(); err != nil {
				return err
			}
		}
		return call(ctx, method, in, out, conn, options...)
	}
	options := f.Stack.Temporal.NewClientOptions(f.Name)
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(intercept)}
	c, err := client.DialContext(f.Ctx, options)
	f.NoError(err)
	f.T.Cleanup(c.Close)
	return c
}

package daybook_test

import (
	"context"
	"log"
	"strings"

	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/interceptor"

	"github.com/daybook/daybook"
	"github.com/daybook/daybook/statement"
)

// This is a complete worker. Its Processor removes the spaces from account numbers, but only in the statements for
// which the runtime flag "tidy-accounts" is enabled.
func ExampleMain() {
	removeSpaces := func(ctx context.Context, s *statement.Statement) error {
		if statement.Flag(ctx, "tidy-accounts", s) {
			s.Account = strings.ReplaceAll(s.Account, " ", "")
		}
		return nil
	}
	daybook.Main(daybook.Options{Processor: statement.Each(removeSpaces)})
}

// This worker sends an OpenTelemetry trace for each run, with a span for each batch. The context that is passed to a
// Source or a Processor carries the current span.
func ExampleMain_traces() {
	exporter, err := stdouttrace.New() // or otlptracegrpc.New, for a collector
	if err != nil {
		log.Fatal(err)
	}
	provider := trace.NewTracerProvider(trace.WithBatcher(exporter))
	tracer := provider.Tracer("daybook")
	tracing, err := opentelemetry.NewTracingInterceptor(opentelemetry.TracerOptions{Tracer: tracer})
	if err != nil {
		log.Fatal(err)
	}
	daybook.Main(daybook.Options{Temporal: client.Options{Interceptors: []interceptor.ClientInterceptor{tracing}}})
	if err := provider.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
}

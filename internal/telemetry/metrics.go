package telemetry

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.uber.org/zap"

	"github.com/daybook/daybook/internal/alarm"
	"github.com/daybook/daybook/internal/model"
)

// secondsBuckets are the buckets of every histogram, from 5 ms to 41 s.
var secondsBuckets = prometheus.ExponentialBuckets(0.005, 2, 14)

// Metrics holds one worker's metrics, including the Temporal SDK's. All are labelled with the worker's region.
type Metrics struct {
	// SDK receives the Temporal SDK's metrics, and Handler serves all metrics to Prometheus.
	SDK     client.MetricsHandler
	Handler http.Handler

	rows, alarms             *prometheus.CounterVec
	batchSeconds             prometheus.Histogram
	databaseUp, settledUntil prometheus.Gauge
	gauges                   gauges
}

// NewMetrics returns a worker's metrics, in a dedicated registry.
func NewMetrics(region string, logger *zap.Logger) (*Metrics, error) {
	registry := prometheus.NewRegistry()
	regional := prometheus.WrapRegistererWith(prometheus.Labels{"region": region}, registry)
	regional.MustRegister(collectors.NewGoCollector())
	regional.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	sdk, err := newSDKMetricsHandler(regional, logger)
	if err != nil {
		return nil, err
	}

	factory := promauto.With(regional)
	m := &Metrics{
		SDK:     sdk,
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		rows: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "daybook_rows_total",
			Help: "Pool rows that this worker has handled, by outcome: recorded, duplicate or exception.",
		}, []string{"outcome"}),
		alarms: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "daybook_alarms_total",
			Help: "Alarms that this worker has raised, by kind.",
		}, []string{"kind"}),
		batchSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "daybook_batch_seconds",
			Help:    "Time taken to read, process and write a batch.",
			Buckets: secondsBuckets,
		}),
		databaseUp: factory.NewGauge(prometheus.GaugeOpts{
			Name: "daybook_database_up",
			Help: "1 if this worker can write to PostgreSQL, and 0 if it cannot.",
		}),
		settledUntil: factory.NewGauge(prometheus.GaugeOpts{
			Name: "daybook_settled_until_timestamp_seconds",
			Help: "Unix time of the cutoff of the newest settled day, or 0 if no day has settled.",
		}),
	}
	regional.MustRegister(&m.gauges)
	// Initialize every counter to 0. Prometheus computes no increase for a series whose first sample is 1.
	for _, kind := range alarm.Kinds {
		m.alarms.WithLabelValues(string(kind))
	}
	m.countRows(model.Counts{})
	return m, nil
}

// newSDKMetricsHandler returns a handler that exports the Temporal SDK's metrics to registry.
func newSDKMetricsHandler(registry prometheus.Registerer, logger *zap.Logger) (client.MetricsHandler, error) {
	reader, err := exporter.New(
		exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, err
	}
	// OpenTelemetry's default buckets suit milliseconds, but the SDK reports seconds.
	secondsView := metric.NewView(
		metric.Instrument{Kind: metric.InstrumentKindHistogram},
		metric.Stream{Aggregation: metric.AggregationExplicitBucketHistogram{Boundaries: secondsBuckets}})
	provider := metric.NewMeterProvider(metric.WithReader(reader), metric.WithView(secondsView))
	return opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter:                provider.Meter("temporal-sdk-go"),
		OnError:              func(err error) { logger.Warn("could not record a Temporal metric", zap.Error(err)) },
		UseMonotonicCounters: true,
	}), nil
}

// RecordBatch records the row counts and the duration of a written batch.
func (m *Metrics) RecordBatch(counts model.Counts, duration time.Duration) {
	m.countRows(counts)
	m.batchSeconds.Observe(duration.Seconds())
}

func (m *Metrics) countRows(counts model.Counts) {
	m.rows.WithLabelValues("recorded").Add(float64(counts.Recorded))
	m.rows.WithLabelValues("duplicate").Add(float64(counts.Duplicates))
	m.rows.WithLabelValues("exception").Add(float64(counts.Exceptions))
}

// CountAlarm increments the alarm counter for kind.
func (m *Metrics) CountAlarm(kind alarm.Kind) { m.alarms.WithLabelValues(string(kind)).Inc() }

// SetDatabaseUp records that the worker can write to PostgreSQL. settledUntil is the cutoff of the newest settled day,
// or nil.
func (m *Metrics) SetDatabaseUp(settledUntil *time.Time) {
	m.databaseUp.Set(1)
	if settledUntil != nil {
		m.settledUntil.Set(float64(settledUntil.Unix()))
	}
}

// SetDatabaseDown records that the worker cannot write to PostgreSQL.
func (m *Metrics) SetDatabaseDown() { m.databaseUp.Set(0) }

package telemetry

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/daybook/daybook/internal/model"
)

// gauges is a Prometheus collector for the deployment-wide gauges. It exports nothing while they cannot be read,
// because in a max() across workers a stale value could mask the other workers' current values.
type gauges struct{ atomic.Pointer[model.Gauges] }

// Describe sends no descriptors, which makes this an unchecked collector whose set of series may vary.
func (*gauges) Describe(chan<- *prometheus.Desc) {}

func (g *gauges) Collect(out chan<- prometheus.Metric) {
	counts := g.Load()
	if counts == nil {
		return
	}
	emitGauge := func(name string, value float64, labels prometheus.Labels, help string) {
		description := prometheus.NewDesc(name, help, nil, labels)
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value)
	}
	emitGauge("daybook_open_exceptions", counts.OpenExceptions, nil,
		"Exceptions that are waiting for an operator's decision.")
	emitGauge("daybook_waiting_rows", counts.WaitingRows, nil,
		"Pool rows that no run has handled yet, including those of the open day.")
	emitGauge("daybook_unsettled_days", counts.UnsettledDays, nil,
		"Days that have failed, or have ended and are not settled.")
	emitGauge("daybook_short_days", counts.ShortDays, nil,
		"Days that have settled with fewer statements than were declared or are usual.")
	emitGauge("daybook_damaged_statements", counts.Damaged, nil,
		"Statements that are known to be missing or altered.")
	emitGauge("daybook_last_run_seconds", counts.LastRunSeconds, nil,
		"Duration of the last pass that settled a day, or 0 if there has been none.")
	emitGauge("daybook_continuity_breaks", counts.Breaks, nil,
		"Statements whose opening balance differs from the account's previous closing balance, unless accepted.")
	emitGauge("daybook_continuity_stalled", counts.ContinuityStalled, nil,
		"1 if the continuity check fails repeatedly or a day has waited 30 minutes for it, and otherwise 0.")
	emitGauge("daybook_housekeeping_failed", counts.HousekeepingFailed, nil,
		"1 if the latest housekeeping failed, and otherwise 0.")
	emitGauge(
		"daybook_failed_verifications",
		counts.FailedVerifications,
		nil,
		"Days that housekeeping has found to differ from their seal, or to fail verification persistently.",
	)
	emitGauge("daybook_source_differs", counts.SourceDiffers, nil,
		"1 while a difference from the source that housekeeping has found is open, and otherwise 0.")
	emitGauge("daybook_unfinished_erasures", counts.UnfinishedErasures, nil,
		"Erasures that have begun and have not finished.")
	emitGauge("daybook_expiry_overdue_days", counts.ExpiryOverdueDays, nil,
		"Number of days by which the expiry of the oldest retained day is overdue.")

	emitTimestamp := func(name string, timestamp time.Time, help string) {
		if !timestamp.IsZero() {
			emitGauge(name, float64(timestamp.Unix()), nil, help)
		}
	}
	emitTimestamp("daybook_counted_timestamp_seconds", counts.CountedAt,
		"Unix time at which the deployment-wide gauges were last computed.")
	emitTimestamp("daybook_next_due_timestamp_seconds", counts.NextDueAt,
		"Unix time of the cutoff of the day after the newest settled day.")
	emitTimestamp("daybook_housekeeping_timestamp_seconds", counts.HousekeepingEndedAt,
		"Unix time at which the latest housekeeping ended or, before the first, at which setup added housekeeping.")
	emitTimestamp("daybook_closed_until_timestamp_seconds", counts.ClosedUntil,
		"Unix time of the cutoff of the last closed day.")
	for _, lag := range counts.Consumers {
		consumer := prometheus.Labels{"consumer": lag.Name}
		emitGauge("daybook_consumer_lag_changes", lag.Changes, consumer,
			"Changes that the consumer has not read yet.")
		emitGauge("daybook_consumer_lag_seconds", lag.Seconds, consumer,
			"Age of the oldest change that the consumer has not read, or 0 if it has read them all.")
	}
}

// SetGauges sets the deployment-wide gauges. If counts is nil, none are exported.
func (m *Metrics) SetGauges(counts *model.Gauges) { m.gauges.Store(counts) }

# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: an alarm pages, and then stops
    interval: 1m
    input_series:
      - {series: 'daybook_alarms_total{kind="late",region="eu"}', values: 0x4 1x30}
      - {series: 'daybook_alarms_total{kind="failed",region="eu"}', values: 0x35}
    alert_rule_test:
      - {eval_time: 4m, alertname: DaybookAlarm}
      - eval_time: 6m
        alertname: DaybookAlarm
        exp_alerts:
          - exp_labels: {kind: late, severity: page}
            exp_annotations:
              summary: Daybook raised the alarm late; a worker's error log names the day
              runbook: docs/runbook.md#find-the-section
      - {eval_time: 30m, alertname: DaybookAlarm}

  - name: a day that does not settle pages until it does
    interval: 1m
    input_series:
      - {series: 'daybook_next_due_timestamp_seconds{region="eu"}', values: 3600x69 90000x20}
    alert_rule_test:
      - {eval_time: 59m, alertname: DaybookDayNotSettled}
      - {eval_time: 1h4m, alertname: DaybookDayNotSettled}
      - eval_time: 1h6m
        alertname: DaybookDayNotSettled
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: The last day has not settled, five minutes after its end
              runbook: docs/runbook.md#a-day-was-missed
      - {eval_time: 1h15m, alertname: DaybookDayNotSettled}

  - name: one region down is a ticket, and all of them a page
    interval: 1m
    input_series:
      - {series: 'daybook_database_up{region="eu"}', values: 1x4 stale}
      - {series: 'daybook_database_up{region="us"}', values: 1x19 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: DaybookRegionDown}
      - eval_time: 15m
        alertname: DaybookRegionDown
        exp_alerts:
          - exp_labels: {region: eu, severity: ticket}
            exp_annotations:
              summary: No worker in eu can write; other regions take its share
              runbook: docs/runbook.md#a-region-or-a-server-is-down
      - {eval_time: 15m, alertname: DaybookNoWorkerCanWrite}
      - eval_time: 25m
        alertname: DaybookNoWorkerCanWrite
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: No Daybook worker is up and able to write to PostgreSQL
              runbook: docs/runbook.md#a-region-or-a-server-is-down

  - name: what needs a person is one ticket, however many workers serve it
    interval: 1m
    input_series:
      - {series: 'daybook_unsettled_days{region="eu"}', values: 1x1 0x8 2x40 0x10}
      - {series: 'daybook_open_exceptions{region="eu"}', values: 0x9 7x40 0x10}
      - {series: 'daybook_open_exceptions{region="us"}', values: 0x9 7x40 0x10}
      - {series: 'daybook_last_run_seconds{region="eu"}', values: 19x9 50x50}
      - {series: 'daybook_consumer_lag_seconds{consumer="ledger",region="eu"}', values: 3000+60x60}
      - {series: 'daybook_consumer_lag_seconds{consumer="audit",region="eu"}', values: 0x60}
      - {series: 'daybook_counted_timestamp_seconds{region="eu"}', values: 0+60x20 1200x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: DaybookDaysUnsettled}
      - eval_time: 45m
        alertname: DaybookDaysUnsettled
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: 2 days have failed, were missed or have late rows
              runbook: docs/runbook.md#a-day-was-missed
      - eval_time: 45m
        alertname: DaybookExceptionsOpen
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: 7 exceptions wait for a decision
              runbook: docs/runbook.md#there-are-exceptions
      - {eval_time: 55m, alertname: DaybookExceptionsOpen}
      - {eval_time: 5m, alertname: DaybookRunNearDeadline}
      - eval_time: 15m
        alertname: DaybookRunNearDeadline
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The last run took 50 s
              runbook: docs/runbook.md#a-day-is-late
      - {eval_time: 5m, alertname: DaybookConsumerBehind}
      - eval_time: 15m
        alertname: DaybookConsumerBehind
        exp_alerts:
          - exp_labels: {consumer: ledger, severity: ticket}
            exp_annotations:
              summary: The consumer ledger is over an hour behind
              runbook: docs/runbook.md#a-consumer-is-behind
      - {eval_time: 30m, alertname: DaybookGaugesStale}
      - eval_time: 45m
        alertname: DaybookGaugesStale
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The deployment's gauges are old or missing, so the rules on them are blind
              runbook: docs/runbook.md#a-region-or-a-server-is-down

  - name: a day that has settled and is wrong alerts until it is put right
    interval: 1m
    input_series:
      - {series: 'daybook_short_days{region="eu"}', values: 0x9 2x40 0x10}
      - {series: 'daybook_damaged_statements{region="eu"}', values: 0x9 3x40 0x10}
      - {series: 'daybook_continuity_breaks{region="eu"}', values: 0x9 2700x40 0x10}
      - {series: 'daybook_continuity_stalled{region="eu"}', values: 0x9 1x40 0x10}
    alert_rule_test:
      - eval_time: 45m
        alertname: DaybookDaysShort
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: 2 days have fewer statements than were declared or are usual
              runbook: docs/runbook.md#a-feed-is-short
      - {eval_time: 55m, alertname: DaybookDaysShort}
      - eval_time: 11m
        alertname: DaybookStatementsDamaged
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: 3 statements have been deleted or altered by hand
              runbook: docs/runbook.md#a-statement-is-missing-or-altered
      - {eval_time: 55m, alertname: DaybookStatementsDamaged}
      - eval_time: 45m
        alertname: DaybookBreaksOpen
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: 2700 continuity breaks are neither resolved nor accepted
              runbook: docs/runbook.md#there-are-continuity-breaks
      - {eval_time: 55m, alertname: DaybookBreaksOpen}
      - eval_time: 30m
        alertname: DaybookContinuityStalled
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The continuity check keeps failing or is far behind, so breaks go unnoticed
              runbook: docs/runbook.md#the-continuity-check-has-stalled
      - {eval_time: 55m, alertname: DaybookContinuityStalled}

  - name: what housekeeping has found alerts until it is put right
    interval: 1m
    input_series:
      - {series: 'daybook_failed_verifications{region="eu"}', values: 0x9 2x40 0x30}
      - {series: 'daybook_source_differs{region="eu"}', values: 0x9 1x40 0x30}
      - {series: 'daybook_housekeeping_failed{region="eu"}', values: 0x9 1x40 0x30}
      - {series: 'daybook_unfinished_erasures{region="eu"}', values: 0x9 1x65 0x5}
    alert_rule_test:
      - eval_time: 11m
        alertname: DaybookVerificationFailed
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: 2 days differ from their seal, or fail their verification in another way
              runbook: docs/runbook.md#a-day-differs-from-its-seal
      - {eval_time: 55m, alertname: DaybookVerificationFailed}
      - eval_time: 45m
        alertname: DaybookSourceDiffers
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The source has changed since a day was recorded
              runbook: docs/runbook.md#the-source-has-changed
      - {eval_time: 55m, alertname: DaybookSourceDiffers}
      - eval_time: 45m
        alertname: DaybookHousekeepingFailed
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The latest housekeeping failed
              runbook: docs/runbook.md#housekeeping-is-not-getting-done
      - {eval_time: 55m, alertname: DaybookHousekeepingFailed}
      - {eval_time: 45m, alertname: DaybookErasureUnfinished}
      - eval_time: 1h12m
        alertname: DaybookErasureUnfinished
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: An erasure has begun and has not finished
              runbook: docs/runbook.md#an-erasure-has-not-finished

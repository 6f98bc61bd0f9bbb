# Prometheus alert rules for Daybook's workers. Each names its section of docs/runbook.md.
groups:
  - name: daybook
    rules:
      - alert: DaybookAlarm
        expr: sum by (kind) (increase(daybook_alarms_total[15m])) > 0
        labels:
          severity: page
        annotations:
          summary: "Daybook raised the alarm {{ $labels.kind }}; a worker's error log names the day"
          runbook: docs/runbook.md#find-the-section

      # This needs no run, so it also catches a schedule that is paused and a Temporal that is down.
      # It waits for a first day to have settled. With a --cron that is later than the cutoff, add that delay.
      - alert: DaybookDayNotSettled
        expr: time() - max(daybook_next_due_timestamp_seconds) > 300
        labels:
          severity: page
        annotations:
          summary: The last day has not settled, five minutes after its end
          runbook: docs/runbook.md#a-day-was-missed

      - alert: DaybookNoWorkerCanWrite
        expr: absent(daybook_database_up == 1)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: No Daybook worker is up and able to write to PostgreSQL
          runbook: docs/runbook.md#a-region-or-a-server-is-down

      - alert: DaybookRegionDown
        expr: max by (region) (max_over_time(daybook_database_up[1d])) unless max by (region) (daybook_database_up == 1)
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: "No worker in {{ $labels.region }} can write; other regions take its share"
          runbook: docs/runbook.md#a-region-or-a-server-is-down

      # Every worker serves the same counts for the whole deployment, hence max().
      # These alerts keep firing until the cause is repaired.
      - alert: DaybookDaysUnsettled
        expr: max(daybook_unsettled_days) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} days have failed, were missed or have late rows"
          runbook: docs/runbook.md#a-day-was-missed

      - alert: DaybookExceptionsOpen
        expr: max(daybook_open_exceptions) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} exceptions wait for a decision"
          runbook: docs/runbook.md#there-are-exceptions

      # Set this to the number of rows that a run can record within your deadline: see docs/performance.md.
      - alert: DaybookTooManyRowsWait
        expr: max(daybook_waiting_rows) > 2000000
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: More rows are waiting than a run may record in time
          runbook: docs/runbook.md#a-day-is-late

      # Three quarters of the default --deadline.
      - alert: DaybookRunNearDeadline
        expr: max(daybook_last_run_seconds) > 45
        labels:
          severity: ticket
        annotations:
          summary: "The last run took {{ $value }} s"
          runbook: docs/runbook.md#a-day-is-late

      - alert: DaybookConsumerBehind
        expr: max by (consumer) (daybook_consumer_lag_seconds) > 3600
        labels:
          severity: ticket
        annotations:
          summary: "The consumer {{ $labels.consumer }} is over an hour behind"
          runbook: docs/runbook.md#a-consumer-is-behind

      - alert: DaybookDaysShort
        expr: max(daybook_short_days) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} days have fewer statements than were declared or are usual"
          runbook: docs/runbook.md#a-feed-is-short

      - alert: DaybookStatementsDamaged
        expr: max(daybook_damaged_statements) > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} statements have been deleted or altered by hand"
          runbook: docs/runbook.md#a-statement-is-missing-or-altered

      - alert: DaybookBreaksOpen
        expr: max(daybook_continuity_breaks) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} continuity breaks are neither resolved nor accepted"
          runbook: docs/runbook.md#there-are-continuity-breaks

      - alert: DaybookContinuityStalled
        expr: max(daybook_continuity_stalled) > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The continuity check keeps failing or is far behind, so breaks go unnoticed
          runbook: docs/runbook.md#the-continuity-check-has-stalled

      - alert: DaybookVerificationFailed
        expr: max(daybook_failed_verifications) > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} days differ from their seal, or fail their verification in another way"
          runbook: docs/runbook.md#a-day-differs-from-its-seal

      - alert: DaybookSourceDiffers
        expr: max(daybook_source_differs) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: The source has changed since a day was recorded
          runbook: docs/runbook.md#the-source-has-changed

      - alert: DaybookHousekeepingFailed
        expr: max(daybook_housekeeping_failed) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: The latest housekeeping failed
          runbook: docs/runbook.md#housekeeping-is-not-getting-done

      # This allows for one that is missed, as when daylight saving skips its time.
      - alert: DaybookHousekeepingStopped
        expr: time() - max(daybook_housekeeping_timestamp_seconds) > 50 * 3600
        labels:
          severity: ticket
        annotations:
          summary: No housekeeping has ended for over two days
          runbook: docs/runbook.md#housekeeping-is-not-getting-done

      # A month is closed only after its end, so some delay is usual.
      # Waiting a day lets housekeeping act on a new setting.
      - alert: DaybookExpiryHeldBack
        expr: max(daybook_expiry_overdue_days) >= 45
        for: 1d
        labels:
          severity: ticket
        annotations:
          summary: "A day has been kept for {{ $value }} days longer than --keep-statements says"
          runbook: docs/runbook.md#expiry-is-held-back

      - alert: DaybookErasureUnfinished
        expr: max(daybook_unfinished_erasures) > 0
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: An erasure has begun and has not finished
          runbook: docs/runbook.md#an-erasure-has-not-finished

      - alert: DaybookGaugesStale
        expr: time() - max(daybook_counted_timestamp_seconds) > 900 or absent(daybook_counted_timestamp_seconds)
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: The deployment's gauges are old or missing, so the rules on them are blind
          runbook: docs/runbook.md#a-region-or-a-server-is-down

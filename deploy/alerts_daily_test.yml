# promtool test rules deploy/alerts_daily_test.yml
# These cases span days, so they have a file of their own in which the rules are evaluated less often.
rule_files: [alerts.yml]
evaluation_interval: 15m
tests:
  - name: a usual day's rows are no ticket
    interval: 1m
    input_series:
      - {series: 'daybook_waiting_rows{region="eu"}', values: 0+1000x1439 0+2000x1800}
    alert_rule_test:
      - {eval_time: 40h, alertname: DaybookTooManyRowsWait}
      - eval_time: 51h
        alertname: DaybookTooManyRowsWait
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: More rows are waiting than a run may record in time
              runbook: docs/runbook.md#a-day-is-late

  - name: housekeeping may miss one day, and an expiry may wait for a month's closing
    interval: 1m
    input_series:
      - {series: 'daybook_housekeeping_timestamp_seconds{region="eu"}', values: 0x3200}
      - {series: 'daybook_expiry_overdue_days{region="eu"}', values: 44x1499 45x1700}
    alert_rule_test:
      - {eval_time: 49h, alertname: DaybookHousekeepingStopped}
      - eval_time: 51h
        alertname: DaybookHousekeepingStopped
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: No housekeeping has ended for over two days
              runbook: docs/runbook.md#housekeeping-is-not-getting-done
      - {eval_time: 48h, alertname: DaybookExpiryHeldBack}
      - eval_time: 51h
        alertname: DaybookExpiryHeldBack
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: A day has been kept for 45 days longer than --keep-statements says
              runbook: docs/runbook.md#expiry-is-held-back

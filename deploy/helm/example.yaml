# One region of a deployment that has a source, a retention, the least-privilege roles, and mutual TLS to Temporal.
image: {repository: registry.example.com/finance/daybook, tag: 1.4.0}
region: eu

temporal: {address: "temporal.example.com:7233", namespace: daybook}

env:
  DAYBOOK_SOURCE_QUERY: >-
    SELECT to_char(booked_on, 'YYYYMMDD-') || ref AS id, account, currency, opening, credits, debits
    FROM ledger WHERE booked_on = $1
  TEMPORAL_TLS_CLIENT_CERT_PATH: /certs/tls.crt
  TEMPORAL_TLS_CLIENT_KEY_PATH: /certs/tls.key
volumes: [{name: certs, secret: {secretName: daybook-temporal}}]
volumeMounts: [{name: certs, mountPath: /certs, readOnly: true}]

secrets:
  DATABASE_URL: {name: daybook, key: worker-url}
  DAYBOOK_WEBHOOK_URL: {name: daybook, key: webhook-url}

setup:
  args:
    - --roles
    - --name=finance-production
    - --sweep=*/15 * * * *
    - --reconcile-days=7
    - --keep-pool=30d
    - --keep-statements=7y # closed days are then deleted for good
  secrets:
    DATABASE_URL: {name: daybook, key: owner-url}

check:
  enabled: true
  secrets:
    DATABASE_URL: {name: daybook, key: auditor-url}

# Daybook with three regions, for one machine. See docs/containers.md.
name: daybook

x-password: &password ${POSTGRES_PASSWORD:-daybook}

x-settings: &settings
  DATABASE_URL: postgres://daybook@postgres/daybook?sslmode=disable
  PGPASSWORD: *password
  TEMPORAL_ADDRESS: temporal:7233

x-worker: &worker
  build: .
  environment:
    <<: *settings
    DAYBOOK_LISTEN: 0.0.0.0:9464 # on the Compose network only
    DAYBOOK_WEBHOOK_URL: ${DAYBOOK_WEBHOOK_URL:-}
    DAYBOOK_SOURCE_QUERY: ${DAYBOOK_SOURCE_QUERY:-}
    DAYBOOK_SOURCE_URL: ${DAYBOOK_SOURCE_URL:-}
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9464/readyz"]
    interval: 10s
    start_period: 30s
  stop_grace_period: 30s
  restart: unless-stopped

services:
  postgres:
    image: postgres:${POSTGRES_VERSION:-19.0}
    command: [postgres, -c, shared_buffers=1GB, -c, max_wal_size=8GB, -c, max_connections=300]
    shm_size: 256m
    environment:
      POSTGRES_USER: daybook
      POSTGRES_PASSWORD: *password
      PGDATA: /var/lib/postgresql/data # the image's default depends on its version
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"] # leaves 5432 free for a local PostgreSQL
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, daybook] # over TCP, which is closed while the image initialises
      interval: 3s
      retries: 40
    restart: unless-stopped

  temporal-schema:
    image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.33.0}
    environment:
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: daybook
      PGPASSWORD: *password # read by the driver; Temporal's own variables garble spaces, quotes and backslashes
    entrypoint: [/bin/sh, /temporal-schema.sh]
    volumes: ["./deploy/temporal-schema.sh:/temporal-schema.sh:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.33.0}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: daybook
      PGPASSWORD: *password # as above
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: config/dynamicconfig/daybook.yaml
    ports: ["127.0.0.1:7233:7233"]
    volumes: ["./deploy/temporal-config.yaml:/etc/temporal/config/dynamicconfig/daybook.yaml:ro"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, nc, -z, localhost, "7233"]
      interval: 3s
      retries: 60
    restart: unless-stopped

  # Makes the namespace, and stays up for: docker compose exec admin-tools temporal ...
  admin-tools:
    image: temporalio/admin-tools:${TEMPORAL_VERSION:-1.33.0}
    init: true
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint:
      - /bin/sh
      - -c
      - |
        until temporal operator namespace describe -n default; do
          temporal operator namespace create -n default --retention 720h
          sleep 2
        done
        exec tail -f /dev/null
    depends_on:
      temporal: {condition: service_healthy}
    healthcheck:
      test: [CMD, temporal, schedule, list, -n, default]
      interval: 5s
      retries: 40
    restart: unless-stopped

  # docker compose run --rm tctl workflow describe -w statements-2026-12-24
  tctl:
    image: temporalio/admin-tools:1.29.1-tctl-1.18.4-cli-1.5.0 # from 1.30 on, the image has no tctl
    profiles: [tools]
    entrypoint: [tctl]
    environment:
      TEMPORAL_CLI_ADDRESS: temporal:7233

  ui:
    image: temporalio/ui:2.61.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      temporal: {condition: service_healthy}
    restart: unless-stopped

  # docker compose run --rm setup status
  setup:
    build: .
    entrypoint: [starter]
    command: setup ${DAYBOOK_SETUP_FLAGS:-} # such as --name staging --reconcile-days 7 --keep-pool 30d
    environment: *settings
    depends_on:
      admin-tools: {condition: service_healthy}

  worker-eu:
    <<: *worker
    command: [worker, --region, eu]
  worker-us:
    <<: *worker
    command: [worker, --region, us]
  worker-ap:
    <<: *worker
    command: [worker, --region, ap]

volumes:
  postgres:

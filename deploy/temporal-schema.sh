#!/bin/sh
# Creates or updates Temporal's two databases for docker-compose.yml. Each step is safe to repeat.
# The variables SQL_HOST, SQL_PORT, SQL_USER and PGPASSWORD say where.
set -eu

for pair in temporal:temporal temporal_visibility:visibility; do
    export SQL_PLUGIN=postgres12 SQL_DATABASE="${pair%:*}"
    temporal-sql-tool create
    temporal-sql-tool setup-schema --version 0.0
    temporal-sql-tool update-schema --schema-name "postgresql/v12/${pair#*:}"
done

apiVersion: v2
name: daybook
description: One region's Daybook workers, for an existing PostgreSQL and Temporal
type: application
version: 1.1.0

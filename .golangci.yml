version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    rules:
      # Nothing but this deprecated request lists the pollers of every partition.
      - {path: internal/temporalclient/pollers.go, linters: [staticcheck], text: SA1019}
  settings:
    # golines cannot wrap a comment or a string, so this reports those.
    lll: {line-length: 120, tab-width: 4}
    misspell:
      ignore-rules: [canceled, cancelled]
    depguard:
      # Imports run down the table in docs/architecture.md. A package with no rule of its own is a leaf.
      rules:
        everywhere:
          deny:
            - {pkg: go.temporal.io/server, desc: it holds the SDK back and is 210 MB linked}
        leaves:
          list-mode: lax
          files:
            - $all
            - "!$test"
            - "!${base-path}/*.go"
            - "!${base-path}/{starter,worker,examples,e2e,workflows,activities,db,feed,statement}/**"
            - "!${base-path}/bench/**"
            - "!${base-path}/internal/{cli,demo,localstack,testutil,worker,temporalclient,operations,serverconfig,sqlsource}/**"
          deny: &project [{pkg: github.com/daybook/daybook, desc: imports run downward}]
          allow:
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/currency
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/details
            - github.com/daybook/daybook/internal/importer
            - github.com/daybook/daybook/statement
        statement:
          list-mode: strict
          files: ["${base-path}/statement/**", "!$test"]
          allow:
            - $gostd
            - github.com/quagmt/udecimal
            - github.com/daybook/daybook/internal/currency
            - github.com/daybook/daybook/internal/details
        db:
          list-mode: lax
          files: ["${base-path}/db/**", "!$test"]
          deny:
            - {pkg: github.com/daybook/daybook, desc: imports run downward}
            - {pkg: go.temporal.io, desc: the package feed imports this one}
          allow:
            - github.com/daybook/daybook/db/migrate
            - github.com/daybook/daybook/db/pgwire
            - github.com/daybook/daybook/internal/currency
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/details
            - github.com/daybook/daybook/internal/flags
            - github.com/daybook/daybook/internal/seal
            - github.com/daybook/daybook/statement
        feed:
          list-mode: strict # a consumer must not have to build Temporal's SDK
          files: ["${base-path}/feed/**", "!$test"]
          allow:
            - $gostd
            - github.com/jackc/pgx/v5
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/statement
        serverconfig:
          list-mode: lax
          files: ["${base-path}/internal/serverconfig/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/db
        sqlsource:
          list-mode: lax
          files: ["${base-path}/internal/sqlsource/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/statement
        activities:
          list-mode: lax
          files: ["${base-path}/activities/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/activities/isolate
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/flags
            - github.com/daybook/daybook/internal/sqlsource
            - github.com/daybook/daybook/internal/telemetry
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/statement
        workflows:
          list-mode: strict # deterministic code: no client, no database, no I/O
          files: ["${base-path}/workflows/**", "!$test"]
          allow:
            - cmp
            - errors
            - fmt
            - math
            - slices
            - strings
            - time
            - go.temporal.io/api/enums
            - go.temporal.io/sdk/temporal
            - go.temporal.io/sdk/workflow
            - github.com/daybook/daybook/activities
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/statement
        temporalclient:
          list-mode: lax
          files: ["${base-path}/internal/temporalclient/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/activities
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/statement
            - github.com/daybook/daybook/workflows
        operations:
          list-mode: lax
          files: ["${base-path}/internal/operations/**", "!$test", "!**/optest/**"]
          deny:
            - {pkg: github.com/daybook/daybook, desc: imports run downward}
            - {pkg: github.com/spf13, desc: flags belong to the commands}
          allow:
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/feed
            - github.com/daybook/daybook/internal/terminal
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/temporalclient
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/flags
            - github.com/daybook/daybook/internal/importer
            - github.com/daybook/daybook/internal/operations
            - github.com/daybook/daybook/internal/seal
            - github.com/daybook/daybook/internal/sqlsource
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/statement
            - github.com/daybook/daybook/workflows
        worker:
          list-mode: lax
          files: ["${base-path}/internal/worker/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/activities
            - github.com/daybook/daybook/db
            - github.com/daybook/daybook/internal/alarm
            - github.com/daybook/daybook/internal/temporalclient
            - github.com/daybook/daybook/internal/model
            - github.com/daybook/daybook/internal/operations
            - github.com/daybook/daybook/internal/serverconfig
            - github.com/daybook/daybook/internal/sqlsource
            - github.com/daybook/daybook/internal/telemetry
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/statement
            - github.com/daybook/daybook/workflows
        root:
          list-mode: lax
          files: ["${base-path}/*.go", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/internal/worker
            - github.com/daybook/daybook/statement
        users-of-the-api:
          list-mode: lax
          files: ["${base-path}/{worker,examples}/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook$
            - github.com/daybook/daybook/feed
            - github.com/daybook/daybook/statement
        testworker:
          list-mode: lax
          files: ["${base-path}/e2e/**", "!$test"]
          deny: *project
          allow:
            - github.com/daybook/daybook/internal/timeouts
            - github.com/daybook/daybook/internal/worker
            - github.com/daybook/daybook/statement
        commands-and-local-deployments:
          files: ["${base-path}/{starter,bench,internal/cli,internal/demo,internal/localstack,internal/testutil}/**"]
          deny:
            - {pkg: github.com/daybook/daybook/internal/worker, desc: a worker is run through the root package}
formatters:
  enable: [gofmt, golines]
  settings:
    golines: {max-len: 120, tab-len: 4, reformat-tags: false}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

# The team's own image, which has its worker and starter. The Dockerfile builds the stock ones.
image:
  repository: registry.example.com/daybook
  tag: latest
imagePullSecrets: []
commands:
  worker: [worker]
  starter: [starter]

# The workers' region. Give each cluster its own.
region: default
replicas: 2
concurrency: 2

temporal:
  address: temporal-frontend:7233
  namespace: default

# Variables of every container, such as DAYBOOK_SOURCE_QUERY. They are taken as written.
env: {}

# Variables from existing Secrets, such as TEMPORAL_API_KEY, DAYBOOK_WEBHOOK_URL and DAYBOOK_SOURCE_URL.
secrets:
  DATABASE_URL: {name: daybook, key: database-url}

# Runs "starter setup" before each install and upgrade. It is safe to run from all clusters at once. The settings apply
# to the whole deployment, so give them in one cluster only, or give the same in all.
setup:
  enabled: true
  # Such as [--roles, --name, payments, --zone, America/New_York, --day-ends, "17:00"]. The workers' daily housekeeping
  # is set here too, and needs no CronJob: [--keep-pool, 30d, --keep-statements, 7y].
  # A setting that you take out keeps its value. To keep statements for ever again, give [--keep-statements, ""].
  args: []
  # These override the top-level secrets of the same name. DATABASE_URL here must be that of the schema's owner.
  secrets: {}

# Runs "starter status --check --strict" on a schedule. Its Job fails when a day needs a person.
check:
  enabled: false
  schedule: "*/5 * * * *"
  args: [] # such as [--grace, 5m], or [--strict=false] so that warnings do not fail it
  # These override the top-level secrets of the same name. The login needs the role daybook_auditor, which only reads.
  secrets: {}

# A worker that is told to stop takes up to 25 s to finish its work.
terminationGracePeriodSeconds: 35

# See Sizing in docs/deployment.md. A CPU limit would only make batches miss their heartbeats.
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 512Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65534
  runAsGroup: 65534
  seccompProfile: {type: RuntimeDefault}

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9464"

# For certificates, or a folder that a Processor writes to: the root is read-only.
volumes: []
volumeMounts: []

# An existing service account. The chart cannot create one, because the setup hook runs first.
serviceAccountName: ""
nodeSelector: {}
tolerations: []
affinity: {}

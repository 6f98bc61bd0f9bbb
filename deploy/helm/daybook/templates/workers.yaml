apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "daybook.name" . }}
  labels: {{- include "daybook.labels" (list . "worker") | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "daybook.labels" (list . "worker") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "daybook.labels" (list . "worker") | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "daybook.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "daybook.labels" (list . "worker") | nindent 14 }}
      containers:
        - name: worker
          command: {{ toJson .Values.commands.worker }}
          args:
            - --region={{ .Values.region }}
            - --concurrency={{ .Values.concurrency }}
            - --listen=0.0.0.0:9464
          ports:
            - {name: metrics, containerPort: 9464}
          # A worker waits for its servers by itself, so only readiness depends on them.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          {{- include "daybook.container" (list . dict) | nindent 10 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "daybook.name" . }}
  labels: {{- include "daybook.labels" (list . "worker") | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # otherwise an outage of PostgreSQL would block every node's drain
  selector:
    matchLabels: {{- include "daybook.labels" (list . "worker") | nindent 6 }}

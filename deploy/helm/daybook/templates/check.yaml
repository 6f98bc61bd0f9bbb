{{- if .Values.check.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "daybook.name" . }}-check
  labels: {{- include "daybook.labels" (list . "check") | nindent 4 }}
spec:
  schedule: {{ quote .Values.check.schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0 # a failure means that a day needs attention, so do not retry
      activeDeadlineSeconds: 240
      template:
        metadata:
          labels: {{- include "daybook.labels" (list . "check") | nindent 12 }}
        spec:
          {{- include "daybook.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: check
              command: {{ toJson .Values.commands.starter }}
              args: {{- include "daybook.args" (concat (list "status" "--check" "--strict") .Values.check.args) | trim | nindent 16 }}
              {{- include "daybook.container" (list . .Values.check.secrets) | nindent 14 }}
{{- end }}

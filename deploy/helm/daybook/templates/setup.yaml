{{- if .Values.setup.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "daybook.name" . }}-setup
  labels: {{- include "daybook.labels" (list . "setup") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation # keeps the Job's log until the next install or upgrade
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "daybook.labels" (list . "setup") | nindent 8 }}
    spec:
      {{- include "daybook.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: setup
          command: {{ toJson .Values.commands.starter }}
          args: {{- include "daybook.args" (prepend .Values.setup.args "setup") | trim | nindent 12 }}
          {{- include "daybook.container" (list . .Values.setup.secrets) | nindent 10 }}
{{- end }}

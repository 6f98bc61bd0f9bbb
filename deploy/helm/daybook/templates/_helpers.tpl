{{/* A CronJob's name may have at most 52 characters, including the suffix "-check". */}}
{{- define "daybook.name" -}}
{{ ternary .Release.Name (printf "%s-daybook" .Release.Name) (contains "daybook" .Release.Name) | trunc 46 | trimSuffix "-" }}
{{- end }}

{{/* A value as it was written. Helm would print 4194304 as 4.194304e+06. */}}
{{- define "daybook.text" -}}
{{ ternary . (toJson .) (kindIs "string" .) }}
{{- end }}

{{- define "daybook.args" -}}
{{- range . }}
- {{ include "daybook.text" . | quote }}
{{- end }}
{{- end }}

{{- define "daybook.image" -}}
{{ .Values.image.repository }}:{{ include "daybook.text" .Values.image.tag }}
{{- end }}

{{/* Takes (list $ COMPONENT). The component keeps the Jobs' pods out of the Deployment and its budget. */}}
{{- define "daybook.labels" -}}
app.kubernetes.io/name: daybook
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* What all pods have. */}}
{{- define "daybook.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key := list "serviceAccountName" "imagePullSecrets" "volumes" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What all containers have. Takes (list $ SECRETS), which override the common ones. */}}
{{- define "daybook.container" -}}
{{- $values := (first .).Values -}}
image: {{ include "daybook.image" (first .) | quote }}
resources: {{ toJson $values.resources }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- with $values.volumeMounts }}
volumeMounts: {{ toJson . }}
{{- end }}
env:
{{- $env := dict "TEMPORAL_ADDRESS" $values.temporal.address "TEMPORAL_NAMESPACE" $values.temporal.namespace "DAYBOOK_RELEASE" (include "daybook.image" (first .)) }}
{{- range $name, $value := mergeOverwrite $env $values.env }}
  - name: {{ quote $name }}
    {{- /* Kubernetes would expand $(NAME), and make $ of $$. It leaves $1 alone. */}}
    value: {{ regexReplaceAll `\$(\$\d)` (include "daybook.text" $value | replace "$" "$$") "${1}" | quote }}
{{- end }}
{{- range $name, $secret := mergeOverwrite (deepCopy $values.secrets) (last .) }}
  - name: {{ quote $name }}
    valueFrom:
      secretKeyRef: {{ toJson $secret }}
{{- end }}
{{- end }}

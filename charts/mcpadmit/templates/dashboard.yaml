{{- $settings := .Values.metrics.dashboard }}
{{- if $settings.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcpadmit.fullname" . }}-dashboard
  namespace: {{ default .Release.Namespace $settings.namespace | quote }}
  labels: {{- merge (include "mcpadmit.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
  {{- with $settings.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  mcpadmit.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}

{{- $settings := .Values.metrics.serviceMonitor }}
{{- if $settings.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "guard.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "guard.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "guard.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $settings.interval }}
{{- end }}

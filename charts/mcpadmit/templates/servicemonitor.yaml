{{- $settings := .Values.metrics.serviceMonitor }}
{{- if $settings.enabled }}
{{- if not .Values.metrics.enabled }}{{ fail "metrics.serviceMonitor needs metrics.enabled" }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mcpadmit.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "mcpadmit.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mcpadmit.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $settings.interval }}
      scheme: {{ ternary "https" "http" .Values.metrics.secure }}
      {{- if .Values.metrics.secure }}
      {{- if $settings.tokenSecret }}
      authorization:
        credentials: {name: {{ $settings.tokenSecret | quote }}, key: token}
      {{- else }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      tlsConfig:
        {{- if $settings.tlsConfig }}
        {{- toYaml $settings.tlsConfig | nindent 8 }}
        {{- else if .Values.metrics.certificateSecret }}
        serverName: {{ include "mcpadmit.fullname" . }}-metrics.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ .Values.metrics.certificateSecret | quote }}, key: ca.crt}
        {{- else }}
        {{- /* Each pod makes its own certificate when it starts, so there is nothing to verify against. */}}
        insecureSkipVerify: true
        {{- end }}
      {{- end }}
{{- end }}
{{- if and $settings.enabled (.Values.guard).enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "mcpadmit.fullname" . }}-guards
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "mcpadmit.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
spec:
  namespaceSelector: {{ ternary (dict "any" true) (dict "matchNames" .Values.watchNamespaces) (empty .Values.watchNamespaces) | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/name: mcpadmit-guard, app.kubernetes.io/managed-by: mcpadmit}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $settings.interval }}
{{- end }}

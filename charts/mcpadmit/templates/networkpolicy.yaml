{{- $settings := .Values.networkPolicy }}
{{- if $settings.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "mcpadmit.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "mcpadmit.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if $settings.egress }}, Egress{{ end }}]
  ingress:
    {{- /* Probes come from the node, which no selector names. */}}
    - ports: [{port: health, protocol: TCP}]
    {{- if .Values.metrics.enabled }}
    {{- /* In Istio's ambient mode, all traffic of the mesh arrives on 15008. */}}
    - ports: [{port: metrics, protocol: TCP}, {port: 15008, protocol: TCP}]
      {{- with $settings.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $settings.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

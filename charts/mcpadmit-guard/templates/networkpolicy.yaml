{{- $settings := .Values.networkPolicy }}
{{- if $settings.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "guard.fullname" . }}-server
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "guard.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $settings.serverPodLabels | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "guard.selectorLabels" . | nindent 14 }}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $settings.operatorNamespace | quote }}}
          podSelector:
            matchLabels: {app.kubernetes.io/name: mcpadmit}
    {{- include "guard.ambientProbes" . | nindent 4 }}
    {{- with $settings.extraServerIngress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
---
# Whoever reaches the guard reaches the server, so the guard is closed too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "guard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "guard.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* In Istio's ambient mode, all traffic of the mesh arrives on 15008. */}}
    - ports: [{port: 8000, protocol: TCP}, {port: 15008, protocol: TCP}]
      from: {{- toYaml $settings.callers | nindent 8 }}
    - ports: [{port: 9090, protocol: TCP}]
      {{- with $settings.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- include "guard.ambientProbes" . | nindent 4 }}
{{- end }}

{{- if and .Values.metrics.enabled .Values.metrics.secure .Values.metrics.readers }}
{{- if .Values.watchNamespaces }}
{{- fail "metrics.readers needs cluster-wide rights, which a release with watchNamespaces does not take; see docs/monitoring.md" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "mcpadmit.fullname" . }}-metrics-reader
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "mcpadmit.fullname" . }}-metrics-reader
subjects:
  {{- range .Values.metrics.readers }}
  - {kind: ServiceAccount, namespace: {{ .namespace | quote }}, name: {{ .name | quote }}}
  {{- end }}
{{- end }}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "mcpadmit.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "mcpadmit.boundRole" (list . "leader-election" .Release.Namespace) }}

{{- $scopes := default (list "") .Values.watchNamespaces }}
{{- range $scopes }}
{{- include "mcpadmit.boundRole" (list $ "manager" .) }}
{{- /* The parentheses allow for an upgrade with --reuse-values from a release without this key. */}}
{{- if ($.Values.readinessGates).enabled }}
{{- include "mcpadmit.boundRole" (list $ "readiness-gates" .) }}
{{- end }}
{{- if ($.Values.guard).enabled }}
{{- include "mcpadmit.boundRole" (list $ "guards" .) }}
{{- end }}
{{- end }}

{{- if .Values.watchNamespaces }}
{{- range .Values.allowExports }}
{{- $scopes = append $scopes (splitList "=" . | last | trimSuffix ":prefixed") }}
{{- end }}
{{- end }}
{{- range $gateway, $settings := .Values.gateways }}
{{- if $settings.enabled }}
{{- range uniq $scopes }}
{{- include "mcpadmit.boundRole" (list $ $gateway .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if not .Values.watchNamespaces }}
{{- include "mcpadmit.boundRole" (list . "policies" "") }}
{{- end }}

{{- if and .Values.metrics.enabled .Values.metrics.secure (not .Values.watchNamespaces) }}
{{- include "mcpadmit.boundRole" (list . "metrics-auth" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mcpadmit.fullname" . }}-metrics-reader
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}

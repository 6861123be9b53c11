{{/* Leaves room for the longest suffix within 63 characters. A Service's name may have no dot. */}}
{{- define "guard.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-guard" .Release.Name) (contains "guard" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | replace "." "-" | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "guard.selectorLabels" -}}
app.kubernetes.io/name: mcpadmit-guard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "guard.labels" -}}
{{ include "guard.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "guard.metadata" -}}
name: {{ include "guard.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "guard.labels" . | nindent 2 }}
{{- end -}}

{{- define "guard.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* In Istio's ambient mode, the kubelet's probes come from these addresses. */}}
{{- define "guard.ambientProbes" -}}
- from:
    - ipBlock: {cidr: 169.254.7.127/32}
    - ipBlock: {cidr: "fd16:9254:7127:1337:ffff:ffff:ffff:ffff/128"}
{{- end -}}

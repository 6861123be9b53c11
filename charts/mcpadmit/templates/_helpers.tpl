{{/* Leaves room for the longest suffix within 63 characters. */}}
{{- define "mcpadmit.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-mcpadmit" .Release.Name) (contains "mcpadmit" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "mcpadmit.selectorLabels" -}}
app.kubernetes.io/name: mcpadmit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "mcpadmit.labels" -}}
{{ include "mcpadmit.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "mcpadmit.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}

{{/*
A role, with its rules from files/roles.yaml, and its binding.
Takes the root context, the role's name there, and a namespace, or "" for a ClusterRole.
*/}}
{{- define "mcpadmit.boundRole" -}}
{{- $root := index . 0 -}}
{{- $role := index . 1 -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
{{- $name := printf "%s-%s" (include "mcpadmit.fullname" $root) $role -}}
{{- $rules := list -}}
{{- range $root.Files.Get "files/roles.yaml" | splitList "\n---" -}}
{{- $generated := fromYaml . -}}
{{- if eq (dig "metadata" "name" "" $generated) (printf "mcpadmit-%s" $role) }}{{ $rules = $generated.rules }}{{ end -}}
{{- end -}}
{{- if not $rules }}{{ fail (printf "files/roles.yaml has no role %s" $role) }}{{ end -}}
{{- range $object := list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "mcpadmit.labels" $root | nindent 4 }}
{{- if eq $object $kind }}
rules: {{- toYaml $rules | nindent 2 }}
{{- else }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "mcpadmit.fullname" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
{{- end }}
{{- end -}}

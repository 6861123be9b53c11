{{- if .Values.crds.enabled }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- /* Deleting the CRD would delete every MCPBackend, its approvals and its catalog. */}}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ := set $crd.metadata "labels" (include "mcpadmit.labels" . | fromYaml) }}
{{- toYaml $crd }}
{{- end }}

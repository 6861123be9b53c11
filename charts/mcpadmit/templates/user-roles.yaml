{{- if and .Values.rbac.aggregate (not .Values.watchNamespaces) }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mcpadmit.fullname" $ }}-{{ $role }}
  labels: {{- include "mcpadmit.labels" $ | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  - apiGroups: [mcpadmit.dev]
    resources: [mcpbackends]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}

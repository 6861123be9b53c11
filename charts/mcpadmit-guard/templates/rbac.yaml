apiVersion: v1
kind: ServiceAccount
metadata: {{- include "guard.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "guard.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ printf "%s-catalog" .Values.backend | quote }}]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "guard.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "guard.fullname" . | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "guard.fullname" . | quote }}
    namespace: {{ .Release.Namespace | quote }}

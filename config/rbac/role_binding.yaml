apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcpadmit-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mcpadmit-manager
subjects:
- kind: ServiceAccount
  name: mcpadmit
  namespace: mcpadmit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcpadmit-policies
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mcpadmit-policies
subjects:
- kind: ServiceAccount
  name: mcpadmit
  namespace: mcpadmit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mcpadmit-metrics-auth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mcpadmit-metrics-auth
subjects:
- kind: ServiceAccount
  name: mcpadmit
  namespace: mcpadmit-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcpadmit-leader-election
  namespace: mcpadmit-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcpadmit-leader-election
subjects:
- kind: ServiceAccount
  name: mcpadmit
  namespace: mcpadmit-system

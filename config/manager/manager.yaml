apiVersion: v1
kind: Namespace
metadata:
  name: mcpadmit-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcpadmit
  namespace: mcpadmit-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mcpadmit
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcpadmit
        # A sidecar may send a request for one pod to another.
        sidecar.istio.io/inject: "false"
        kuma.io/sidecar-injection: disabled
      annotations:
        linkerd.io/inject: disabled
        consul.hashicorp.com/connect-inject: "false"
    spec:
      serviceAccountName: mcpadmit
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: manager
        image: mcpadmit:0.1.0
        args:
        - --leader-elect
        - --health-probe-bind-address=:8081
        - --metrics-bind-address=:8443
        env:
        - name: CONTAINER_MEMORY_LIMIT # the manager derives GOMEMLIMIT from it
          valueFrom:
            resourceFieldRef: {resource: limits.memory}
        ports:
        - {name: metrics, containerPort: 8443}
        - {name: health, containerPort: 8081}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
        resources:
          requests: {cpu: 50m, memory: 128Mi}
          limits: {memory: 768Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}

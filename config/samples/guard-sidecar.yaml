# An MCP server with the guard as a sidecar. docs/guard-install.md explains it.
#
#   gateways use       http://orders.shop.svc:8000/mcp, the guard
#   the operator lists http://orders.shop.svc:8080/mcp, the server itself
#
# Replace the two images, and the namespaces in the NetworkPolicy. The readiness gate needs the operator's readinessGates.enabled.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orders
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orders-catalog-reader
  namespace: shop
rules:
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [orders-catalog]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orders-catalog-reader
  namespace: shop
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: orders-catalog-reader}
subjects:
- {kind: ServiceAccount, name: orders, namespace: shop}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: orders
  namespace: shop
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {app: orders}
  template:
    metadata:
      labels:
        app: orders
        # In Istio's ambient mode, the NetworkPolicy below could not keep the two ports apart. See docs/neighbours.md.
        istio.io/dataplane-mode: none
    spec:
      readinessGates:
      - conditionType: mcpadmit.dev/admitted
      serviceAccountName: orders
      # Only the guard gets a token, from the volume below.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      initContainers:
      - name: guard
        # This makes it a sidecar, which starts before the server and stops after it.
        restartPolicy: Always
        image: mcpadmit:0.1.0
        command: [/guard]
        args:
        - --backend=shop/orders
        - --upstream=http://127.0.0.1:8080
        - --listen=:8000
        - --admin-listen=:9090
        env:
        - name: CONTAINER_MEMORY_LIMIT # the guard derives GOMEMLIMIT from it
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        ports:
        - {name: guarded, containerPort: 8000}
        - {name: guard-metrics, containerPort: 9090}
        livenessProbe:
          httpGet: {path: /healthz, port: 9090}
          timeoutSeconds: 5
        # The guard is ready without a catalog, so the first pod can be listed.
        readinessProbe:
          httpGet: {path: /readyz, port: 9090}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: guard-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      containers:
      - name: server
        # It must listen on every address: the guard dials 127.0.0.1, and the operator dials the pod's address.
        image: registry.example.com/orders:1.0.0
        ports:
        - {name: unguarded, containerPort: 8080}
        readinessProbe:
          tcpSocket: {port: unguarded}
          periodSeconds: 5
          timeoutSeconds: 5
        # The pod goes on serving while it is taken out of the Service.
        lifecycle:
          preStop:
            sleep: {seconds: 5}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
      volumes:
      - name: guard-token
        projected:
          sources:
          - serviceAccountToken: {path: token}
          - configMap: {name: kube-root-ca.crt}
---
apiVersion: v1
kind: Service
metadata:
  name: orders
  namespace: shop
spec:
  selector: {app: orders}
  ports:
  # By number, since Kubernetes before 1.33 does not find a port that is named in a sidecar.
  - {name: guarded, port: 8000, targetPort: 8000}
  - {name: unguarded, port: 8080, targetPort: unguarded}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: orders
  namespace: shop
spec:
  podSelector:
    matchLabels: {app: orders}
  policyTypes: [Ingress]
  ingress:
  # Gateways reach the guard.
  - ports: [{port: 8000}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: mcp-gateway}
  # Only the operator reaches the server itself.
  - ports: [{port: 8080}]
    from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: mcpadmit-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: mcpadmit}
  # Anyone may read the guard's metrics.
  - ports: [{port: 9090}]
---
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata:
  name: orders
  namespace: shop
spec:
  url: http://orders.shop.svc:8080/mcp
  guard: {mode: External}

image:
  # No image is published. Build one with "make image", push it, and name it here.
  repository: mcpadmit
  # By default the chart's appVersion.
  tag: ""
  # If set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica is the leader and does the work. The others stand by.
replicas: 2

crds:
  # Install and upgrade the CRDs. Uninstalling the chart keeps them, and so keeps every MCPBackend and MCPPolicy.
  enabled: true

# Private address ranges that backend URLs may point to, as [NAMESPACE=]CIDR. A Service with a selector
# in the backend's own namespace needs no entry.
allowCIDRs: []
clusterDomain: cluster.local

# An egress proxy for backends outside the cluster. Services and the API server bypass it.
proxy:
  url: ""
  noProxy: []

approval:
  # Install a ValidatingAdmissionPolicy under which only callers with the verb "approve" can approve tools, and a ClusterRole with that verb.
  requireVerb: false

catalogs:
  # Install a ValidatingAdmissionPolicy under which only the manager and cluster administrators can write catalog ConfigMaps.
  # If this is null, it is on unless watchNamespaces is set, since the policy is a cluster-wide object.
  protect: null

guard:
  # Grants the RBAC to run a guard, from this release's image, for each MCPBackend that has spec.guard.
  enabled: false
  # The other values apply to every such guard. The author of a backend cannot change them.
  # The limit leaves room for 2,000 open calls or streams. Raise it for more, or with --max-body-bytes.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 256Mi
  shutdown:
    # How long a terminating pod goes on serving, while it is taken out of the Service.
    delaySeconds: 5
    # How long it then waits for calls that are under way. Keep it above the time that your slowest tool takes.
    timeoutSeconds: 20
  # NetworkPolicy peers that may reach the metrics port of a guard with spec.guard.callers. By default all may.
  metricsFrom: []
  # More flags, such as --max-body-bytes=16777216, and variables, such as HTTPS_PROXY. Every namespace with a guard can read them.
  extraArgs: []
  extraEnv: []
  # These must exist in each backend's namespace. By default they are the names in imagePullSecrets.
  imagePullSecrets: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # By default, a guard's replicas prefer different nodes.
  affinity: {}

readinessGates:
  # Grants the RBAC to patch pods/status, so that pods with the readiness gate mcpadmit.dev/admitted can be let in.
  enabled: false

gateways:
  # Each grants the RBAC to write that gateway's allow-list objects.
  toolhive:
    enabled: false
  agentgateway:
    enabled: false
# Lets the backends in namespace FROM write gateway objects in namespace TO, as FROM=TO. FROM may be "*".
# With FROM=TO:prefixed, such as "*=mcp-gateway:prefixed", object names must start with the backend's namespace and a dot.
allowExports: []
# How long to wait before newly admitted tools are added to a gateway object, so that several
# go in one update. Exclusions are written at once.
exportSettle: 15s

# Handle only these namespaces, with Roles in place of ClusterRoles. The manager then reads no MCPPolicies.
watchNamespaces: []
# Handle only the backends that match, so that several releases can shard a fleet.
watchLabelSelector: ""

rbac:
  # Add MCPBackends to the built-in roles view, edit and admin. Does not apply with watchNamespaces.
  aggregate: true
serviceAccount:
  annotations: {}

metrics:
  enabled: true
  port: 8443
  # Serve metrics over HTTPS, and only to callers whose RBAC allows get on /metrics.
  secure: true
  # A Secret with tls.crt and tls.key. By default the certificate is self-signed.
  certificateSecret: ""
  # ServiceAccounts that may get /metrics, as {namespace, name}. List the one that Prometheus uses.
  # It cannot be combined with watchNamespaces.
  readers: []

  serviceMonitor:
    enabled: false
    # The labels by which your Prometheus selects ServiceMonitors.
    labels: {}
    interval: 30s
    # A Secret whose key "token" is sent in place of Prometheus's own token.
    tokenSecret: ""
    # By default a certificateSecret is verified against its ca.crt, and a self-signed certificate is not verified.
    tlsConfig: {}

  prometheusRule:
    enabled: false
    # The labels by which your Prometheus selects PrometheusRules.
    labels: {}
    # Added to every alert, for routing.
    alertLabels: {}
    # MCPAdmitBackendStale fires when the last successful listing is older than this. Keep it above the longest spec.interval.
    staleSeconds: 3600
    # Settings for single alerts, by name, such as MCPAdmitToolsHeld: {enabled: true, for: 4h, severity: warning}.
    overrides: {}

  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # By default the release's namespace.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    annotations: {}

networkPolicy:
  # Allow incoming traffic to the metrics and health ports only.
  enabled: false
  # NetworkPolicy peers that may reach the metrics port. By default all may.
  metricsFrom: []
  # NetworkPolicy egress rules. By default egress is open. Allow DNS, the API server and every backend.
  egress: []

podDisruptionBudget:
  # Has no effect with fewer than two replicas.
  enabled: true
  maxUnavailable: 1

logLevel: info
extraArgs: []
extraEnv: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 768Mi

fullnameOverride: ""
# The pods stay out of sidecar meshes, unless these say otherwise. With a sidecar, the manager checks URLs and no pods.
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, replicas prefer different nodes.
affinity: {}

image:
  # No image is published. Build one with "make image", push it, and name it here.
  repository: mcpadmit
  # By default the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One works, and the others stand by.
replicas: 2

crds:
  # Install and upgrade the CRDs. They are kept on uninstall, and every MCPBackend and MCPPolicy with them.
  enabled: true

# Private ranges that backends may be at, as [NAMESPACE=]CIDR. A Service with a selector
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
  protect: false

readinessGates:
  # Grants the RBAC to patch pods/status, so that pods with the readiness gate mcpadmit.dev/admitted can be let in.
  enabled: false

gateways:
  # Each grants the RBAC to write that gateway's allow-list objects.
  toolhive:
    enabled: false
  agentgateway:
    enabled: false
# Exports to another namespace, as FROM=TO. FROM may be "*". With FROM=TO:prefixed, such as
# "*=mcp-gateway:prefixed", names must start with the backend's namespace and a dot.
allowExports: []
# How long new tools must stand before they go to a gateway. Exclusions never wait.
exportSettle: 15s

# Handle only these namespaces, with Roles in place of ClusterRoles. The manager then reads no MCPPolicies.
watchNamespaces: []
# Handle only the backends that match, so that several releases can shard a fleet.
watchLabelSelector: ""

rbac:
  # Let the built-in roles view, edit and admin do the same with MCPBackends. Not with watchNamespaces.
  aggregate: true
serviceAccount:
  annotations: {}

metrics:
  enabled: true
  port: 8443
  # HTTPS, for callers that may get /metrics.
  secure: true
  # A Secret with tls.crt and tls.key. By default the certificate is self-signed.
  certificateSecret: ""
  # ServiceAccounts that may get /metrics, as {namespace, name}: name Prometheus's. Not with watchNamespaces.
  readers: []

  serviceMonitor:
    enabled: false
    # Those that your Prometheus selects ServiceMonitors by.
    labels: {}
    interval: 30s
    # A Secret whose key "token" is sent in place of Prometheus's own token.
    tokenSecret: ""
    # By default a certificateSecret is verified against its ca.crt, and a self-signed certificate is not verified.
    tlsConfig: {}

  prometheusRule:
    enabled: false
    # Those that your Prometheus selects PrometheusRules by.
    labels: {}
    # Added to every alert, for routing.
    alertLabels: {}
    # How old the last good listing may be. Keep it above the longest spec.interval.
    staleSeconds: 3600
    # By alert name, such as MCPAdmitToolsHeld: {enabled: true, for: 4h, severity: warning}.
    overrides: {}

  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    # By default the release's.
    namespace: ""
    labels:
      grafana_dashboard: "1"
    annotations: {}

networkPolicy:
  # Admit traffic to the metrics and health ports only.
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
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, replicas prefer different nodes.
affinity: {}

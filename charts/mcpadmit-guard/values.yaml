# Required. The name of the MCPBackend whose catalog the guard enforces. Install the chart in its namespace.
backend: ""
# Required. The server's URL, which is usually the backend's spec.url, such as http://orders.shop.svc:8080/mcp.
upstream: ""

# For an https upstream.
upstreamTLS:
  # A ConfigMap or a Secret with the CA certificates to trust, in place of the public ones.
  caConfigMap: ""
  caSecret: ""
  # Its key. No other key is mounted.
  caKey: ca.crt
  # The name to expect in the server's certificate. By default it is the upstream's host.
  serverName: ""

# Log and count what would be refused, and refuse nothing.
audit: false
# Ask callers of older protocols, too, for the headers that a tool declares.
requireHeaders: false
# More flags, such as --preserve-host, --allowed-hosts=mcp.example.com or --max-body-bytes=16777216.
extraArgs: []
extraEnv: []

image:
  # The operator's image, which holds the guard too. None is published: build one with "make image", push it, and name it here.
  repository: mcpadmit
  # By default the chart's appVersion.
  tag: ""
  # Takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

service:
  port: 8000
  # ClientIP keeps a caller on one guard pod. If the server's Service has ClientIP affinity too, the caller's session
  # then stays on one server pod. None spreads the load better, and is safe for a server with one pod or without sessions.
  sessionAffinity: ClientIP
  # For gateways that look for one, such as agentgateway.dev/mcp.
  appProtocol: ""
  labels: {}
  annotations: {}

shutdown:
  # How long a terminating pod goes on serving, while it is taken out of the Service.
  delaySeconds: 5
  # How long it then waits for calls that are under way. Keep it above the time that your slowest tool takes.
  timeoutSeconds: 20

networkPolicy:
  # Let only the guard and the operator reach the server's pods, and only your gateways reach the guard.
  enabled: false
  # Required if enabled. The labels of the server's pods, which must be in the release's namespace.
  serverPodLabels: {}
  # Required if enabled. NetworkPolicy peers that may call the guard. Include the operator if spec.verify names the guard itself.
  callers: []
  # Where the operator runs. It must reach each of the server's pods, to list and probe it.
  operatorNamespace: mcpadmit-system
  # More ingress rules for the server's pods, such as one for their metrics port.
  extraServerIngress: []
  # NetworkPolicy peers that may reach the guard's metrics port. By default all may.
  metricsFrom: []

metrics:
  serviceMonitor:
    enabled: false
    # Those that your Prometheus selects ServiceMonitors by.
    labels: {}
    interval: 30s

podDisruptionBudget:
  # Has no effect with fewer than two replicas.
  enabled: true
  maxUnavailable: 1

# The limit leaves room for 2,000 open calls or streams. Raise it for more, or with --max-body-bytes.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

fullnameOverride: ""
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# By default, replicas prefer different nodes.
affinity: {}

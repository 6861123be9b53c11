apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata:
  name: billing
  namespace: shop
spec:
  url: https://billing.shop.svc:8443/mcp
  interval: 5m
  timeout: 30s
  staleAfter: 24h
  auth:
    oauth2:
      tokenURL: https://login.example.com/oauth/token
      clientID: mcp-gateway
      clientSecret: {name: billing-oauth, key: client-secret}
      scopes: [tools.read]
    headers:
    - name: X-Tenant-Key
      valueFrom: {name: billing-tenant, key: key}
  tls:
    caBundle:
      configMap: {name: internal-ca, key: ca.crt}
    clientCertificate: {name: billing-client}
    serverName: billing.example.com
  tools:
    include: ["*"]
    exclude: ["delete_*"]
  content:
    exclude: ["prompt/debug_*"]
  rules:
  - {name: HeaderUnverified, action: Warn, tools: ["report_*"]}
  probes:
    enabled: true
    interval: 6h
  hiddenTools:
    declared:
    - name: purge_job
      inputSchema:
        type: object
        properties:
          job: {type: string, x-mcp-header: Job}
    referenceAuth:
      bearerToken: {name: billing-admin, key: token}
  approval:
    required: true
    digests: {} # kubectl mcpadmit approve billing -n shop --all -f full.yaml
  guard:
    mode: External # a guard that the operator runs cannot use a client certificate
  calls:
  - name: small-refunds
    tools: ["refund_*"]
    expression: arguments.amount <= 100
    message: A refund over 100 needs a person.
  gateways:
  - name: billing-admitted
    toolhive: {}
  - name: billing-admitted
    namespace: mcp-gateway
    agentgateway: {backendName: shop, target: billing}
  verify:
  - url: http://gateway.mcp-gateway.svc/mcp
    toolPrefix: billing_

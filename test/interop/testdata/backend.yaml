# true_sibling breaks clients, and would not be probed under the default.
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata: {name: interop}
spec:
  url: http://127.0.0.1:1/mcp
  rules:
  - {name: BreaksClients, action: Warn}

# Namespaces labelled mcp-access=read-only may offer only tools that declare themselves read-only.
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPPolicy
metadata:
  name: read-only
spec:
  namespaceSelector:
    matchLabels: {mcp-access: read-only}
  # Change this to Enforce once "kubectl mcpadmit why -A" shows nothing that you need.
  mode: Audit
  validations:
  - name: read-only
    expression: hints.readOnly
    message: This namespace may offer only tools with readOnlyHint set to true.

# No namespace may offer a destructive tool without an exception. A tool without annotations counts as destructive.
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPPolicy
metadata:
  name: no-destructive-tools
spec:
  namespaceSelector: {}
  # Change this to Enforce once "kubectl mcpadmit why -A" shows nothing that you need.
  mode: Audit
  validations:
  - name: no-destructive
    expression: "!hints.destructive"
    message: Destructive tools need an exception. If this one destroys nothing, set readOnlyHint to true or destructiveHint to false.
  exceptions:
  - backend: shop/orders
    tools: ["refund_*"]
    waives: [no-destructive]
    reason: Refunds need a second person's confirmation in the payment system.
    expiresAt: "2030-01-01T00:00:00Z"

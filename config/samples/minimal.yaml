apiVersion: mcpadmit.dev/v1alpha1
kind: MCPBackend
metadata:
  name: orders
  namespace: shop
spec:
  url: http://orders.shop.svc:8080/mcp
  guard: {}

# MongoDB's aggregate tool may call itself read-only, and still replace a collection.
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPPolicy
metadata:
  name: no-writing-pipelines
spec:
  namespaceSelector: {}
  # In Enforce mode, a backend without spec.guard loses these tools. "kubectl mcpadmit why -A" shows which would.
  mode: Audit
  calls:
  - name: no-writes
    tools: ["aggregate*"]
    expression: '!arguments.pipeline.exists(stage, "$out" in stage || "$merge" in stage)'
    message: A pipeline may not write.

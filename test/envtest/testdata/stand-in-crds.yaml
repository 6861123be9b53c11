apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mcptoolconfigs.toolhive.stacklok.dev}
spec:
  group: toolhive.stacklok.dev
  names: {kind: MCPToolConfig, plural: mcptoolconfigs}
  scope: Namespaced
  versions:
  - name: v1beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: agentgatewaypolicies.agentgateway.dev}
spec:
  group: agentgateway.dev
  names: {kind: AgentgatewayPolicy, plural: agentgatewaypolicies}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}

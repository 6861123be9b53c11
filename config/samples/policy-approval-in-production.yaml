# In namespaces labelled env=prod, a person approves every new or changed tool, and no backend can relax the rules that matter most.
# Install the chart with approval.requireVerb=true, or a backend's editors can approve their own tools.
apiVersion: mcpadmit.dev/v1alpha1
kind: MCPPolicy
metadata:
  name: production
spec:
  namespaceSelector:
    matchLabels: {env: prod}
  # Change this to Enforce once "kubectl mcpadmit why -A" shows nothing that you need.
  mode: Audit
  requireApproval: true
  maxCatalogAge: 2h
  rules:
  - {name: HiddenCharacters, action: Exclude}
  - {name: CredentialEchoed, action: Exclude}
  - {name: BreaksClients, action: Exclude}
  - {name: HeaderNotEnforced, action: Exclude}
  - {name: OrphanHeaderAccepted, action: Exclude}

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
# Generated. The roles for guards, gateways and readiness gates are in it, and grant nothing until you bind them.
- role.yaml
- service_account.yaml
- role_binding.yaml

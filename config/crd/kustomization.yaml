apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/mcpadmit.dev_mcpbackends.yaml
- bases/mcpadmit.dev_mcppolicies.yaml

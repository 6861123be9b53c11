apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mcpadmit-system
resources:
- ../crd
- ../rbac
- ../manager
- protect-catalogs.yaml

apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcpadmit
  namespace: mcpadmit-system

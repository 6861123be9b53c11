metrics:
  certificateSecret: metrics-tls
  readers: [{namespace: default, name: prometheus}]
  serviceMonitor: {enabled: true, labels: {release: prometheus}}
  prometheusRule: {enabled: true, labels: {release: prometheus}, alertLabels: {team: platform}}
  dashboard: {enabled: true, namespace: default, annotations: {grafana_folder: MCP}}
networkPolicy:
  enabled: true
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}}]
  egress: [{ports: [{port: 443}, {port: 53, protocol: UDP}]}]
podDisruptionBudget: {maxUnavailable: 50%}

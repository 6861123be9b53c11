{{- /* These checks are not in the schema, whose errors cannot say what to do. No message quotes the upstream, which may hold a password. */}}
{{- $tls := .Values.upstreamTLS }}
{{- $policy := .Values.networkPolicy }}

{{- if not .Values.backend }}
{{- fail "Set backend to the name of the MCPBackend whose catalog the guard enforces, as in --set backend=orders." }}
{{- else if not (regexMatch `^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$` .Values.backend) }}
{{- fail "backend must be the name of an MCPBackend, without a namespace. Install the chart in the backend's namespace." }}
{{- end }}

{{- if not .Values.upstream }}
{{- fail "Set upstream to the server's URL, as in --set upstream=http://orders.shop.svc:8080/mcp." }}
{{- else if not (regexMatch `^https?://([-._a-zA-Z0-9]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(/[^?#\s]*)?$` .Values.upstream) }}
{{- fail "upstream must be an http:// or https:// URL with a host, and with no user and no query." }}
{{- end }}

{{- if and $tls.caConfigMap $tls.caSecret }}
{{- fail "Set only one of upstreamTLS.caConfigMap and upstreamTLS.caSecret." }}
{{- end }}
{{- if and (or $tls.caConfigMap $tls.caSecret $tls.serverName) (not (hasPrefix "https://" .Values.upstream)) }}
{{- fail "upstreamTLS needs an https:// upstream." }}
{{- end }}

{{- if eq (int .Values.service.port) 9090 }}
{{- fail "service.port cannot be 9090, which is the port of the guard's metrics." }}
{{- end }}

{{- if and $policy.enabled (not $policy.serverPodLabels) }}
{{- fail "Set networkPolicy.serverPodLabels to the labels of the server's pods. Without them, the policy would close every pod in the namespace." }}
{{- end }}
{{- if and $policy.enabled (not $policy.callers) }}
{{- fail "Set networkPolicy.callers to the NetworkPolicy peers that may call the guard. [{namespaceSelector: {}}] lets every pod in the cluster call it." }}
{{- end }}

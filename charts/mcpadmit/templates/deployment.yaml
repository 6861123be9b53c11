apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "mcpadmit.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "mcpadmit.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      {{- /* A sidecar may send a request for one pod to another. */}}
      {{- $noSidecarLabels := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
      {{- $noSidecarAnnotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
      labels: {{- merge (include "mcpadmit.labels" . | fromYaml) .Values.podLabels $noSidecarLabels | toYaml | nindent 8 }}
      annotations: {{- merge dict .Values.podAnnotations $noSidecarAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "mcpadmit.fullname" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: manager
          image: {{ include "mcpadmit.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --zap-log-level={{ .Values.logLevel }}
            - --cluster-domain={{ .Values.clusterDomain }}
            - --export-settle={{ .Values.exportSettle }}
            {{- if .Values.metrics.enabled }}
            - --metrics-bind-address=:{{ .Values.metrics.port }}
            - --metrics-secure={{ .Values.metrics.secure }}
            {{- if .Values.metrics.certificateSecret }}
            - --metrics-cert-path=/etc/mcpadmit/metrics
            {{- end }}
            {{- end }}
            {{- range .Values.allowCIDRs }}
            - {{ printf "--allow-cidr=%s" . | quote }}
            {{- end }}
            {{- range .Values.allowExports }}
            - {{ printf "--allow-export=%s" . | quote }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with .Values.watchLabelSelector }}
            - {{ printf "--watch-label-selector=%s" . | quote }}
            {{- end }}
            {{- if (.Values.guard).enabled }}
            {{- $guard := omit .Values.guard "enabled" }}
            {{- $_ := set $guard "imagePullSecrets" (default .Values.imagePullSecrets $guard.imagePullSecrets) }}
            {{- $_ := set $guard "imagePullPolicy" .Values.image.pullPolicy }}
            {{- $_ := set $guard "operatorNamespace" .Release.Namespace }}
            - {{ printf "--guard-image=%s" (include "mcpadmit.image" .) | quote }}
            {{- /* A $(NAME) in it is for the guard's pod to expand. */}}
            - {{ printf "--guard-settings=%s" (toJson $guard | replace "$" "$$") | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            {{- /* The manager derives GOMEMLIMIT from it. Without a limit, this is the node's memory. */}}
            - name: CONTAINER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
            {{- with .Values.proxy.url }}
            - {name: HTTP_PROXY, value: {{ . | quote }}}
            - {name: HTTPS_PROXY, value: {{ . | quote }}}
            - {name: NO_PROXY, value: {{ prepend $.Values.proxy.noProxy "$(KUBERNETES_SERVICE_HOST)" | join "," | quote }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8081}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- with .Values.metrics.certificateSecret }}
          volumeMounts:
            - {name: metrics-certificate, mountPath: /etc/mcpadmit/metrics, readOnly: true}
      volumes:
        - name: metrics-certificate
          secret: {secretName: {{ . | quote }}}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "mcpadmit.selectorLabels" . | nindent 20 }}
      {{- end }}

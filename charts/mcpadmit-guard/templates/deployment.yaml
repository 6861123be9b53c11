{{- $tls := .Values.upstreamTLS }}
{{- $hasCA := or $tls.caConfigMap $tls.caSecret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "guard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "guard.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "guard.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "guard.fullname" . | quote }}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.timeoutSeconds 5 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: guard
          image: {{ include "guard.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/guard]
          args:
            - --backend={{ .Release.Namespace }}/{{ .Values.backend }}
            - {{ printf "--upstream=%s" .Values.upstream | quote }}
            - --listen=:8000
            - --admin-listen=:9090
            - --shutdown-delay={{ int .Values.shutdown.delaySeconds }}s
            - --shutdown-timeout={{ int .Values.shutdown.timeoutSeconds }}s
            {{- if .Values.audit }}
            - --audit
            {{- end }}
            {{- if .Values.requireHeaders }}
            - --require-headers
            {{- end }}
            {{- if $hasCA }}
            - --upstream-ca-file=/etc/mcpadmit/upstream/ca.crt
            {{- end }}
            {{- with $tls.serverName }}
            - {{ printf "--upstream-server-name=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            {{- /* The guard derives GOMEMLIMIT from it. Without a limit, this is the node's memory. */}}
            - name: CONTAINER_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: metrics, containerPort: 9090}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      {{- if $hasCA }}
          volumeMounts:
            - {name: upstream-ca, mountPath: /etc/mcpadmit/upstream, readOnly: true}
      volumes:
        - name: upstream-ca
          {{- if $tls.caSecret }}
          secret:
            secretName: {{ $tls.caSecret | quote }}
          {{- else }}
          configMap:
            name: {{ $tls.caConfigMap | quote }}
          {{- end }}
            items: [{key: {{ $tls.caKey | quote }}, path: ca.crt}]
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
                  matchLabels: {{- include "guard.selectorLabels" . | nindent 20 }}
      {{- end }}

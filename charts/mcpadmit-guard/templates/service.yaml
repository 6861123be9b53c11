{{- $settings := .Values.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "guard.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "guard.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
  {{- with $settings.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "guard.selectorLabels" . | nindent 4 }}
  sessionAffinity: {{ $settings.sessionAffinity }}
  {{- if eq $settings.sessionAffinity "ClientIP" }}
  {{- /* The longest that Kubernetes allows, so that it never ends before the affinity of the server's Service. */}}
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
  {{- end }}
  ports:
    - name: http
      port: {{ $settings.port }}
      targetPort: http
      {{- with $settings.appProtocol }}
      appProtocol: {{ . | quote }}
      {{- end }}
    - name: metrics
      port: 9090
      targetPort: metrics

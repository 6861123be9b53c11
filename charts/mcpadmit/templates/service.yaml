{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "mcpadmit.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "mcpadmit.labels" . | nindent 4 }}
spec:
  selector: {{- include "mcpadmit.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
{{- end }}

{{- $settings := .Values.metrics.prometheusRule }}
{{- if $settings.enabled }}
{{- if not .Values.metrics.enabled }}{{ fail "metrics.prometheusRule needs metrics.enabled" }}{{ end }}
{{- /* The Prometheus operator names the job after the Service. */}}
{{- $job := printf "%s-metrics" (include "mcpadmit.fullname" .) }}
{{- $file := .Files.Get "files/alerts.yaml"
  | replace `job="mcpadmit"` (printf "job=%q,namespace=%q" $job .Release.Namespace)
  | replace "> 3600" (printf "> %d" (int64 $settings.staleSeconds))
  | fromYaml }}
{{- $rules := list }}
{{- $unused := deepCopy $settings.overrides }}
{{- range $rule := (first $file.groups).rules }}
{{- $override := default dict (get $settings.overrides $rule.alert) }}
{{- $_ := unset $unused $rule.alert }}
{{- $_ := mergeOverwrite $rule (pick $override "for") }}
{{- $_ := mergeOverwrite $rule.labels (dict "job" $job "namespace" $.Release.Namespace) $settings.alertLabels (pick $override "severity") }}
{{- if dig "enabled" true $override }}{{ $rules = append $rules $rule }}{{ end }}
{{- end }}
{{- with $unused }}{{ fail (printf "metrics.prometheusRule.overrides: no alert is named %s" (keys . | sortAlpha | join ", ")) }}{{ end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "mcpadmit.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "mcpadmit.labels" . | fromYaml) $settings.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: mcpadmit
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}

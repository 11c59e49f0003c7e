{{- if .Values.prometheusRule.enabled }}
{{- $groups := (.Files.Get "rules/alerts.yaml" | fromYaml).groups }}
{{- $unknown := .Values.prometheusRule.disabled }}
{{- range $group := $groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- if not (has .alert $.Values.prometheusRule.disabled) }}{{ $kept = append $kept . }}{{ end }}
{{- $unknown = without $unknown .alert }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}
{{- fail (printf "prometheusRule.disabled: there is no alert %s" (join ", " .)) }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "warpwatch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warpwatch.textMap" (merge (include "warpwatch.labels" . | fromYaml) (.Values.prometheusRule.labels | default dict)) | nindent 4 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}

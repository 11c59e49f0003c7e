{{- if and .Values.serviceMonitor.enabled .Values.podMonitor.enabled }}
{{- fail "serviceMonitor and podMonitor together would scrape everything twice; enable one" }}
{{- end }}
{{- range $kind, $monitor := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" .Values.podMonitor }}
{{- if $monitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  name: {{ include "warpwatch.name" $ }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "warpwatch.textMap" (merge (include "warpwatch.labels" $ | fromYaml) ($monitor.labels | default dict)) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warpwatch.selector" $ | nindent 6 }}
  {{ ternary "endpoints" "podMetricsEndpoints" (eq $kind "ServiceMonitor") }}:
    - port: metrics
      interval: {{ $monitor.interval }}
      honorLabels: {{ $monitor.honorLabels }}
      {{- with $monitor.relabelings }}
      relabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}

{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "warpwatch.name" $ }}-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace | quote }}
  labels:
    {{- include "warpwatch.textMap" (merge (include "warpwatch.labels" $ | fromYaml) ($.Values.dashboards.labels | default dict)) | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- include "warpwatch.textMap" . | nindent 4 }}
  {{- end }}
data:
  # Grafana's sidecar keeps all files in one directory.
  warpwatch-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}

{{- define "warpwatch.name" -}}
{{- ternary .Release.Name (printf "%s-warpwatch" .Release.Name) (contains "warpwatch" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside any namespace, so that two releases do not collide. */}}
{{- define "warpwatch.clusterWideName" -}}
{{ include "warpwatch.name" . }}-{{ .Release.Namespace }}
{{- end -}}

{{- define "warpwatch.selector" -}}
app.kubernetes.io/name: warpwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "warpwatch.labels" -}}
{{ include "warpwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "warpwatch.nvidiaAccess" -}}
{{- if ne .Values.nvidia.access "auto" -}}
{{ .Values.nvidia.access }}
{{- else if lookup "node.k8s.io/v1" "RuntimeClass" "" .Values.nvidia.runtimeClassName -}}
runtimeClass
{{- else if and (.Capabilities.APIVersions.Has "nvidia.com/v1") (not (lookup "v1" "Namespace" "" "kube-system")) -}}
{{- /* Rendered away from the cluster, as by Argo CD, for one that has the GPU Operator. */ -}}
runtimeClass
{{- else if contains "-gke." .Capabilities.KubeVersion.Version -}}
privileged
{{- else -}}
defaultRuntime
{{- end -}}
{{- end -}}

{{/* A value as its author wrote it: YAML makes a float of 20251009, and a boolean of true. */}}
{{- define "warpwatch.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{- define "warpwatch.textMap" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}{{ $_ := set $texts $key (include "warpwatch.text" $value) }}{{ end }}
{{- toYaml $texts -}}
{{- end -}}

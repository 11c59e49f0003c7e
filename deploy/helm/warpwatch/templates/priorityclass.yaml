{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "warpwatch.clusterWideName" . }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
value: 1000000
preemptionPolicy: Never
description: The GPU agent is evicted late, but never evicts a workload to make room for itself.
{{- end }}

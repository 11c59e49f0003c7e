{{- if or .Values.service.enabled .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warpwatch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
spec:
  # Each agent has its own node's data, so there is nothing to balance.
  clusterIP: None
  selector:
    {{- include "warpwatch.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.port }}
      targetPort: metrics
{{- end }}

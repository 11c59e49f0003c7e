{{- $access := include "warpwatch.nvidiaAccess" . }}
{{- $tls := .Values.otlp.tls }}
{{- $variables := dict
  "WARPWATCH_LISTEN" (printf ":%d" (int .Values.port))
  "WARPWATCH_HOST_ROOT" "/proc/1/root"
  "WARPWATCH_CLUSTER_NAME" .Values.agent.clusterName
  "WARPWATCH_POD_LABELS" (join "," .Values.agent.podLabels)
  "WARPWATCH_EXCLUDE_NAMESPACES" (join "," .Values.agent.excludeNamespaces)
  "WARPWATCH_TRAINING_RUN_ID" .Values.agent.trainingRunId
  "WARPWATCH_TRAINING_GROUP_ID" .Values.agent.trainingGroupId
  "WARPWATCH_CUDA" (ternary "" "off" .Values.agent.cuda)
  "WARPWATCH_COMPAT" (join "," .Values.agent.compat)
  "WARPWATCH_CUDA_API" .Values.agent.cudaApi
  "WARPWATCH_KERNEL_NAMES" (int .Values.agent.kernelNames)
  "WARPWATCH_TRACE_WINDOW" (include "warpwatch.text" .Values.agent.traceWindow)
  "WARPWATCH_TRACE_PERIOD" (include "warpwatch.text" .Values.agent.tracePeriod)
  "WARPWATCH_TRACE_SPANS" (include "warpwatch.text" .Values.agent.traceSpans)
  "WARPWATCH_TIMING" (toString .Values.agent.timing)
  "WARPWATCH_COMMAND_LINES" (ternary "on" "" .Values.agent.commandLines)
  "WARPWATCH_HOST_METRICS" (include "warpwatch.text" .Values.agent.hostMetrics)
  "WARPWATCH_EXIT_IF_NVML_FAILS_FOR" (include "warpwatch.text" .Values.nvidia.restartAfter)
  "WARPWATCH_LOG_LEVEL" .Values.agent.logLevel
  "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.otlp.endpoint
  "OTEL_EXPORTER_OTLP_PROTOCOL" .Values.otlp.protocol
  "OTEL_METRIC_EXPORT_INTERVAL" (printf "%d000" (int .Values.otlp.intervalSeconds)) }}
{{- if has $access (list "defaultRuntime" "runtimeClass") }}
{{- $_ := merge $variables (dict "NVIDIA_VISIBLE_DEVICES" "all" "NVIDIA_DRIVER_CAPABILITIES" "utility") }}
{{- if .Values.nvidia.migMonitor }}
{{- if ne .Values.capabilities "sysAdmin" }}
{{- fail "nvidia.migMonitor needs capabilities: sysAdmin, or NVIDIA's runtime refuses to start the container" }}
{{- end }}
{{- $_ := set $variables "NVIDIA_MIG_MONITOR_DEVICES" "all" }}
{{- end }}
{{- end }}
{{- if and $tls.secretName $tls.trustCa }}
{{- $_ := set $variables "OTEL_EXPORTER_OTLP_CERTIFICATE" "/etc/warpwatch/tls/ca.crt" }}
{{- end }}
{{- if $tls.clientCertificate }}
{{- $_ := required "otlp.tls.clientCertificate needs otlp.tls.secretName" $tls.secretName }}
{{- $_ := set $variables "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE" "/etc/warpwatch/tls/tls.crt" }}
{{- $_ := set $variables "OTEL_EXPORTER_OTLP_CLIENT_KEY" "/etc/warpwatch/tls/tls.key" }}
{{- end }}
{{- range .Values.extraEnv }}
{{- $_ := unset $variables .name }}
{{- end }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if eq $access "cdi" }}
{{- /* CRI-O reads the first. containerd reads neither, but the GPU Operator's NRI plugin reads the second. */}}
{{- $_ := set $annotations "cdi.k8s.io/warpwatch" .Values.nvidia.cdiDevice }}
{{- $_ := set $annotations "nvidia.cdi.k8s.io/container.warpwatch" .Values.nvidia.cdiDevice }}
{{- end }}
{{- $architectures := list "amd64" "arm64" }}
{{- $selector := merge (deepCopy (.Values.nodeSelector | default dict)) (dict "kubernetes.io/os" "linux") }}
{{- range $key, $supported := dict "kubernetes.io/os" (list "linux") "kubernetes.io/arch" $architectures }}
{{- if and (hasKey $selector $key) (not (has (get $selector $key) $supported)) }}
{{- fail (printf "nodeSelector: the agent runs only where %s is %s" $key (join " or " $supported)) }}
{{- end }}
{{- end }}
{{- $choosesNodes := omit $selector "kubernetes.io/os" "kubernetes.io/arch" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "warpwatch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warpwatch.selector" . | nindent 6 }}
  # No surge: two agents on one node would both export its calls.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "warpwatch.textMap" (merge (include "warpwatch.labels" . | fromYaml) (.Values.podLabels | default dict)) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- include "warpwatch.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "warpwatch.name" . }}
      hostPID: true
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | default (include "warpwatch.clusterWideName" .) | quote }}
      {{- if eq $access "runtimeClass" }}
      runtimeClassName: {{ quote .Values.nvidia.runtimeClassName }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: warpwatch
          image: {{ printf "%s:%s" .Values.image.repository (include "warpwatch.text" (.Values.image.tag | default .Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- with .Values.otlp.headersSecret.name }}
            - name: OTEL_EXPORTER_OTLP_HEADERS
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.otlp.headersSecret.key }}}}
            {{- end }}
            {{- range $name, $value := $variables }}
            {{- if $value }}
            - name: {{ $name }}
              value: {{ quote $value }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - name: {{ quote .name }}
              {{- if .valueFrom }}
              valueFrom: {{ toJson .valueFrom }}
              {{- else }}
              value: {{ include "warpwatch.text" .value | quote }}
              {{- end }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # The kubelet's socket admits only root.
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- with .Values.seLinuxType }}
            seLinuxOptions: {type: {{ quote . }}}
            {{- end }}
            {{- if eq $access "privileged" }}
            privileged: true
            {{- else }}
            seccompProfile: {type: RuntimeDefault}
            # The runtime's own profile hides the libraries of privileged pods, and the node's root.
            appArmorProfile: {type: Unconfined}
            {{- if eq .Values.capabilities "bpf" }}
            allowPrivilegeEscalation: false
            {{- end }}
            capabilities:
              drop: [ALL]
              add:
                {{- if eq .Values.capabilities "bpf" }}
                # Loads the BPF programs.
                - BPF
                # Attaches them, and lets them read a call's arguments.
                - PERFMON
                # Opens a library that was deleted while a process still maps it.
                - CHECKPOINT_RESTORE
                {{- else }}
                # Loads and attaches the BPF programs. Before Linux 6.6 nothing less can make a uprobe.
                - SYS_ADMIN
                {{- end }}
                # Sees which libraries other users' processes map.
                - SYS_PTRACE
                # Reads libraries in directories that only their owner may enter.
                - DAC_READ_SEARCH
            {{- end }}
          volumeMounts:
            # The directory and not the socket, which the kubelet makes anew when it restarts.
            - name: pod-resources
              mountPath: /var/lib/kubelet/pod-resources
              readOnly: true
            {{- if $tls.secretName }}
            - name: tls
              mountPath: /etc/warpwatch/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: pod-resources
          hostPath:
            path: {{ printf "%s/pod-resources" (trimSuffix "/" .Values.kubeletRoot) | quote }}
        {{- with $tls.secretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
      nodeSelector:
        {{- include "warpwatch.textMap" $selector | nindent 8 }}
      {{- if .Values.affinity }}
      affinity:
        {{- toYaml .Values.affinity | nindent 8 }}
      {{- else if and .Values.gpuNodeLabels (not $choosesNodes) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              {{- range .Values.gpuNodeLabels }}
              - matchExpressions:
                  - key: {{ quote .key }}
                    {{- if .values }}
                    operator: In
                    values: {{ toJson .values }}
                    {{- else }}
                    operator: Exists
                    {{- end }}
                  - {key: kubernetes.io/arch, operator: In, values: {{ toJson $architectures }}}
              {{- end }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}

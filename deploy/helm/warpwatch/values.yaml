# No image is published: build the Dockerfile, push it, and name it here.
image:
  repository: warpwatch
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

otlp:
  # With none, nothing is pushed. $(NODE_IP) is this node's address, for a Collector on each node.
  endpoint: ""
  # grpc or http/protobuf. If empty: grpc on port 4317 or with agent.compat openlit, else http/protobuf.
  protocol: ""
  intervalSeconds: 60
  # A Secret whose key holds "name=value,name=value".
  headersSecret:
    name: ""
    key: headers
  tls:
    # A Secret with ca.crt, and for a client certificate tls.crt and tls.key.
    secretName: ""
    trustCa: true
    clientCertificate: false

# The agent's flags. An empty one keeps its default.
agent:
  clusterName: ""
  # These two take a regular expression or a list of them.
  podLabels: ""
  excludeNamespaces: ""
  trainingRunId: ""
  trainingGroupId: ""
  # Any of dcgm, ingero and openlit: their metrics are then exported too, under their own names.
  compat: []
  cuda: true
  cudaApi: ""
  timing: ""
  # Count the launches of each workload's N busiest kernels by name.
  kernelNames: 0
  # For pods with the label warpwatch.io/trace=calls. If empty: 1s in each 1m, and 10000 spans for each process.
  traceWindow: ""
  tracePeriod: ""
  traceSpans: ""
  # Command lines may hold secrets.
  commandLines: false
  # true or false. If empty: off, unless compat has ingero or openlit.
  hostMetrics: ""
  logLevel: ""
extraEnv: []

# sysAdmin works on every kernel. bpf has no CAP_SYS_ADMIN, and needs Linux 6.6 on every GPU node.
# On Bottlerocket, NVIDIA's runtime serves only a pod that has CAP_SYS_ADMIN.
capabilities: sysAdmin
# Where SELinux enforces: spc_t, or super_t on Bottlerocket.
seLinuxType: ""

nvidia:
  # How the pod gets NVML and the device nodes without requesting a GPU:
  #   defaultRuntime  the node's default runtime is NVIDIA's
  #   runtimeClass    through runtimeClassName
  #   cdi             through cdiDevice
  #   privileged      where none of those exists, as on GKE
  #   none            for nodes with only AMD or Intel GPUs
  #   auto            runtimeClass if that class exists, privileged on GKE, else defaultRuntime
  access: auto
  runtimeClassName: nvidia
  cdiDevice: management.nvidia.com/gpu=all
  # Lets the agent see every MIG slice and its Xids. NVIDIA's runtime grants that only with capabilities: sysAdmin.
  migMonitor: false
  # A container can lose its device nodes, and only a new one gets them back. So the agent exits when an NVML that
  # had worked has failed for this long. Or "off".
  restartAfter: 5m

kubeletRoot: /var/lib/kubelet
port: 9464

service:
  enabled: false
# For the Prometheus Operator. Use one of the two, and neither if the same Prometheus also receives the OTLP.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # With agent.compat dcgm: whether its labels pod, namespace and container stay, or become exported_pod and so on.
  honorLabels: false
  relabelings: []
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
  honorLabels: false
  relabelings: []
# The alerts of rules/alerts.yaml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}
  # The names of those to leave out.
  disabled: []

# One ConfigMap for each, with the label that Grafana's sidecar looks for.
dashboards:
  enabled: true
  # The release's own if empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

resources:
  requests:
    cpu: 10m
    memory: 96Mi
  limits:
    memory: 512Mi

# If empty, the chart makes a high class that never preempts a workload.
priorityClassName: ""

tolerations:
  - operator: Exists
    effect: NoSchedule

# The agent runs on each node that has any of these labels, unless nodeSelector or affinity is set.
# A label with no values may have any. An empty list means every node.
gpuNodeLabels:
  - {key: nvidia.com/gpu.present, values: ["true"]}
  - {key: feature.node.kubernetes.io/pci-10de.present}
  - {key: feature.node.kubernetes.io/pci-0300_10de.present}
  - {key: feature.node.kubernetes.io/pci-0302_10de.present}
  - {key: cloud.google.com/gke-accelerator}
  - {key: k8s.amazonaws.com/accelerator}
  - {key: eks.amazonaws.com/instance-gpu-manufacturer, values: [nvidia]}
  - {key: karpenter.k8s.aws/instance-gpu-manufacturer, values: [nvidia]}
  - {key: kubernetes.azure.com/accelerator, values: [nvidia]}
  - {key: feature.node.kubernetes.io/amd-gpu}
  - {key: feature.node.kubernetes.io/amd-vgpu}
  - {key: amd.com/gpu.device-id}
  - {key: intel.feature.node.kubernetes.io/gpu}
# With an image of one architecture on a cluster of two, set kubernetes.io/arch here. gpuNodeLabels then still apply.
nodeSelector: {}
affinity: {}

podAnnotations: {}
podLabels: {}

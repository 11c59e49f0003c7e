apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "warpwatch.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "warpwatch.clusterWideName" . }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
rules:
  # This node's pods, and its own labels.
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  # The owners of a pod's owner.
  - apiGroups: [apps]
    resources: [replicasets, statefulsets, deployments]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # The UUIDs of GPUs that pods claim through dynamic resource allocation.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "warpwatch.clusterWideName" . }}
  labels:
    {{- include "warpwatch.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "warpwatch.clusterWideName" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "warpwatch.name" . }}
    namespace: {{ quote .Release.Namespace }}

apiVersion: v2
name: warpwatch
description: Counts CUDA calls and reads the GPUs on every GPU node, for each pod
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

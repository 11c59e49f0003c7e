# Prometheus alerting rules for warpwatch. The chart's PrometheusRule holds this same file.
groups:
  - name: warpwatch-devices
    rules:
      # By its time, because a counter's first value shows no increase.
      - alert: GpuXid
        expr: time() - max by (k8s_node_name, gpu_index, hw_id, gpu_xid_code) (gpu_xid_last_timestamp_seconds) < 600
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} raised Xid {{ $labels.gpu_xid_code }}.
          action: The agent's log has its meaning and the pods on the GPU. Drain the node if it is the hardware's fault, or comes back with other jobs.

      - alert: GpuLost
        expr: max by (k8s_node_name, gpu_index, hw_id) (hw_status{hw_state="failed", hw_parent=""}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} is lost, hangs or needs a reset.
          action: Drain the node, and reset the GPU or reboot. Replace the board if it happens again.

      - alert: GpuUncorrectedEccErrors
        expr: max by (k8s_node_name, gpu_index, hw_id) (hw_errors_total{error_type="uncorrected"}) > 0
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} has had uncorrected memory errors.
          action: Restart its jobs from a checkpoint on another node, and reset the GPU, which also clears this alert.

      - alert: GpuRowRemapPending
        expr: max by (k8s_node_name, gpu_index, hw_id) (gpu_memory_remap_pending) == 1
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} has a bad memory row that awaits remapping.
          action: Reset the GPU between two jobs, so that a spare row takes its place.

      - alert: GpuRowRemapFailed
        expr: max by (k8s_node_name, gpu_index, hw_id) (gpu_memory_remap_failed) == 1
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} could not remap a bad memory row.
          action: Drain the node, and have the board replaced.

      - alert: GpuThermalThrottling
        expr: |
          max by (k8s_node_name, gpu_index, hw_id) (
            rate(gpu_clock_throttled_time_seconds_total{gpu_clock_throttle_reason=~"sw_thermal|hw_thermal"}[5m])
          ) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Heat slows GPU {{ $labels.gpu_index }} on {{ $labels.k8s_node_name }} for over a tenth of the time.
          action: Check the node's fans, airflow and inlet temperature. In a distributed job every rank waits for this GPU.

  - name: warpwatch-workloads
    rules:
      # The second half is for the first error, whose series has no earlier value.
      - alert: CudaOutOfMemory
        expr: |
          group by (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) (
              increase(gpu_cuda_call_errors_total{error_type=~"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY"}[10m]) > 0
            or
              gpu_cuda_call_errors_total{error_type=~"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY"}
              unless last_over_time(gpu_cuda_call_errors_total[10m] offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.k8s_pod_name $labels.service_name }} on {{ $labels.k8s_node_name }} ran out of GPU memory.'
          action: Lower the batch size, or see who else holds memory on the GPU. A job that survives it is slowed by emptying its cache.

      - alert: GpuHeldButIdle
        expr: |
          sum by (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) (rate(gpu_workload_idle_time_seconds_total[15m]))
          / sum by (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) (rate(gpu_workload_allocated_time_seconds_total[15m]))
          > 0.95
        for: 45m
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.k8s_namespace_name }}/{{ $labels.k8s_pod_name }} holds GPUs and has not used them for most of an hour.'
          action: Ask its owner to stop it or scale it down, or to move it to a shared GPU.

      - alert: CudaCallHung
        expr: max by (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) (gpu_cuda_call_pending_age_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.k8s_pod_name $labels.service_name }} on {{ $labels.k8s_node_name }} has been in one CUDA call for over five minutes.'
          action: Look for NcclRankLagging and GpuXid in the same job. The rank that is not hung is usually the cause.

      # Against the leader's past, because nodes are read at different moments. A run that crashed leaves unequal totals,
      # so the communicator must have been in use lately, by a pod that has NCCL loaded, and the rank's pod stand still.
      - alert: NcclRankLagging
        expr: |
          (
              max by (nccl_communicator) (
                sum by (nccl_communicator, nccl_rank) (
                  gpu_nccl_calls_total{nccl_communicator!="", nccl_rank!="", nccl_operation!~"ncclSend|ncclRecv"} offset 3m
                )
              )
            - on (nccl_communicator) group_right ()
              sum by (nccl_communicator, nccl_rank, k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) (
                gpu_nccl_calls_total{nccl_communicator!="", nccl_rank!="", nccl_operation!~"ncclSend|ncclRecv"}
              )
            > 0
          )
          and on (nccl_communicator) (
            (increase(gpu_nccl_calls_total[1h]) > 0 or (gpu_nccl_calls_total unless gpu_nccl_calls_total offset 1h))
            and on (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) process_nccl_info
          )
          unless on (k8s_node_name, k8s_namespace_name, k8s_pod_name, service_name) increase(gpu_nccl_calls_total[3m]) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Rank {{ $labels.nccl_rank }}, in {{ or $labels.k8s_pod_name $labels.service_name }} on {{ $labels.k8s_node_name }}, is minutes behind its peers.
          action: The others wait for it. Run warpwatch explain on its node, and look at its log and its data loader.

  - name: warpwatch-agents
    rules:
      # NVML is not missed on a node that has other GPUs and on which it has not worked for a day.
      - alert: WarpwatchSourceDown
        expr: |
          min by (k8s_node_name, source) (warpwatch_source_up) == 0
          unless (
            max by (k8s_node_name, source) (max_over_time(warpwatch_source_up{source="nvml"}[1d])) == 0
            and on (k8s_node_name) hw_status{hw_vendor!="NVIDIA"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The source {{ $labels.source }} of the agent on {{ $labels.k8s_node_name }} is down.
          action: Run warpwatch doctor in the agent's pod on that node. It gives the cause and the fix.

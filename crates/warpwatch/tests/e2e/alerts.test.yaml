# For `promtool test rules`: each alert is silent, fires, and clears. Samples are a minute apart.
rule_files: [../../../../deploy/helm/warpwatch/rules/alerts.yaml]
tests:
  - name: the first Xid of each code fires, and clears after ten minutes
    input_series:
      - series: 'gpu_xid_last_timestamp_seconds{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_xid_code="31"}'
        values: _x5 290x30
      - series: 'gpu_xid_last_timestamp_seconds{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_xid_code="62"}'
        values: _x5 295x30
    promql_expr_test:
      - expr: ALERTS{alertname="GpuXid", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="GpuXid", alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuXid", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_xid_code="31", severity="warning"}'}
          - {value: 1, labels: 'ALERTS{alertname="GpuXid", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_xid_code="62", severity="warning"}'}
      - expr: ALERTS{alertname="GpuXid", alertstate="firing"}
        eval_time: 15m
        exp_samples: []

  - name: a lost GPU fires once, and not for its slices
    input_series:
      - series: 'hw_status{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", hw_state="failed"}'
        values: 0x4 1x9 0x10
      - series: 'hw_status{k8s_node_name="n1", hw_id="MIG-0", hw_parent="GPU-0", hw_state="failed"}'
        values: 0x4 1x9 0x10
    promql_expr_test:
      - expr: ALERTS{alertname="GpuLost", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="GpuLost", alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuLost", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", severity="critical"}'}
      - expr: ALERTS{alertname="GpuLost", alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: uncorrected errors fire until the reset, and corrected ones never
    input_series:
      - series: 'hw_errors_total{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", error_type="uncorrected"}'
        values: 0x4 1x9 0x10
      - series: 'hw_errors_total{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", error_type="corrected"}'
        values: 1+1x25
    promql_expr_test:
      - expr: ALERTS{alertname="GpuUncorrectedEccErrors", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="GpuUncorrectedEccErrors", alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuUncorrectedEccErrors", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", severity="critical"}'}
      - expr: ALERTS{alertname="GpuUncorrectedEccErrors", alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: a pending remap
    input_series:
      - series: 'gpu_memory_remap_pending{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0"}'
        values: 0x4 1x9 0x10
    promql_expr_test:
      - expr: ALERTS{alertname="GpuRowRemapPending", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="GpuRowRemapPending", alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuRowRemapPending", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", severity="warning"}'}
      - expr: ALERTS{alertname="GpuRowRemapPending", alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: a failed remap
    input_series:
      - series: 'gpu_memory_remap_failed{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0"}'
        values: 0x4 1x9 0x10
    promql_expr_test:
      - expr: ALERTS{alertname="GpuRowRemapFailed", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="GpuRowRemapFailed", alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuRowRemapFailed", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", severity="critical"}'}
      - expr: ALERTS{alertname="GpuRowRemapFailed", alertstate="firing"}
        eval_time: 16m
        exp_samples: []

  - name: heat fires, and the power limit does not
    input_series:
      - series: 'gpu_clock_throttled_time_seconds_total{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_clock_throttle_reason="sw_thermal"}'
        values: 0x9 0+30x10 300x20
      - series: 'gpu_clock_throttled_time_seconds_total{k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", gpu_clock_throttle_reason="sw_power_cap"}'
        values: 0+60x40
    promql_expr_test:
      - expr: ALERTS{alertname="GpuThermalThrottling", alertstate="firing"}
        eval_time: 10m
        exp_samples: []
      - expr: ALERTS{alertname="GpuThermalThrottling", alertstate="firing"}
        eval_time: 19m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuThermalThrottling", alertstate="firing", k8s_node_name="n1", gpu_index="0", hw_id="GPU-0", severity="warning"}'}
      - expr: ALERTS{alertname="GpuThermalThrottling", alertstate="firing"}
        eval_time: 27m
        exp_samples: []

  - name: the first and a later lack of memory fire, and other errors do not
    input_series:
      - series: 'gpu_cuda_call_errors_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", error_type="cudaErrorMemoryAllocation"}'
        values: _x5 1x19 2x20
      - series: 'gpu_cuda_call_errors_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", error_type="CUDA_ERROR_OUT_OF_MEMORY"}'
        values: _x5 1x40
      - series: 'gpu_cuda_call_errors_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="c", service_name="train", error_type="cudaErrorInvalidValue"}'
        values: 1+1x45
    promql_expr_test:
      - expr: ALERTS{alertname="CudaOutOfMemory", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="CudaOutOfMemory", alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CudaOutOfMemory", alertstate="firing", k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", severity="warning"}'}
          - {value: 1, labels: 'ALERTS{alertname="CudaOutOfMemory", alertstate="firing", k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", severity="warning"}'}
      - expr: ALERTS{alertname="CudaOutOfMemory", alertstate="firing"}
        eval_time: 20m
        exp_samples: []
      - expr: ALERTS{alertname="CudaOutOfMemory", alertstate="firing"}
        eval_time: 25m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CudaOutOfMemory", alertstate="firing", k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", severity="warning"}'}
      - expr: ALERTS{alertname="CudaOutOfMemory", alertstate="firing"}
        eval_time: 36m
        exp_samples: []

  - name: an idle holder fires until it works, and one that pauses does not
    input_series:
      - series: 'gpu_workload_allocated_time_seconds_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 0+60x80
      - series: 'gpu_workload_allocated_time_seconds_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train"}'
        values: 0+60x80
      - series: 'gpu_workload_idle_time_seconds_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 0+60x60 3600x20
      - series: 'gpu_workload_idle_time_seconds_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train"}'
        values: 0+50x80
    promql_expr_test:
      - expr: ALERTS{alertname="GpuHeldButIdle", alertstate="firing"}
        eval_time: 40m
        exp_samples: []
      - expr: ALERTS{alertname="GpuHeldButIdle", alertstate="firing"}
        eval_time: 55m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="GpuHeldButIdle", alertstate="firing", k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", severity="info"}'}
      - expr: ALERTS{alertname="GpuHeldButIdle", alertstate="firing"}
        eval_time: 65m
        exp_samples: []

  - name: a hung call fires while it lasts
    input_series:
      - series: 'gpu_cuda_call_pending_age_seconds{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 0+60x10 0x5
    promql_expr_test:
      - expr: ALERTS{alertname="CudaCallHung", alertstate="firing"}
        eval_time: 4m
        exp_samples: []
      - expr: ALERTS{alertname="CudaCallHung", alertstate="firing"}
        eval_time: 7m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CudaCallHung", alertstate="firing", k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", severity="warning"}'}
      - expr: ALERTS{alertname="CudaCallHung", alertstate="firing"}
        eval_time: 12m
        exp_samples: []

  - name: the rank that stops fires, and neither one that is read later nor a job that has ended
    input_series:
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", nccl_communicator="c1", nccl_rank="0", nccl_operation="ncclAllReduce"}'
        values: 1000+1000x9 10001x9 11000+1000x10
      - series: 'gpu_nccl_calls_total{k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="c1", nccl_rank="1", nccl_operation="ncclAllReduce"}'
        values: 100+1000x9 10000x9 10100+1000x10
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", nccl_communicator="c1", nccl_rank="0", nccl_operation="ncclSend"}'
        values: 0+9000x30
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="x", service_name="train", nccl_communicator="c2", nccl_rank="0", nccl_operation="ncclAllReduce"}'
        values: 9x30
      - series: 'gpu_nccl_calls_total{k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="y", service_name="train", nccl_communicator="c2", nccl_rank="1", nccl_operation="ncclAllReduce"}'
        values: 7x30
      - series: 'process_nccl_info{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 1x30
    promql_expr_test:
      - expr: ALERTS{alertname="NcclRankLagging", alertstate="firing"}
        eval_time: 9m
        exp_samples: []
      - expr: ALERTS{alertname="NcclRankLagging", alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="NcclRankLagging", alertstate="firing", k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="c1", nccl_rank="1", severity="warning"}'}
      - expr: ALERTS{alertname="NcclRankLagging", alertstate="firing"}
        eval_time: 22m
        exp_samples: []

  - name: a source that is down fires, but not NVML on a node that only has other GPUs
    input_series:
      - series: 'warpwatch_source_up{k8s_node_name="n1", source="cuda"}'
        values: 1x4 0x14 1x10
      - series: 'warpwatch_source_up{k8s_node_name="amd", source="nvml"}'
        values: 0x30
      - series: 'hw_status{k8s_node_name="amd", hw_vendor="AMD"}'
        values: 1x30
      - series: 'warpwatch_source_up{k8s_node_name="both", source="nvml"}'
        values: 1x4 0x14 1x10
      - series: 'hw_status{k8s_node_name="both", hw_vendor="Intel"}'
        values: 1x30
    promql_expr_test:
      - expr: ALERTS{alertname="WarpwatchSourceDown", alertstate="firing"}
        eval_time: 12m
        exp_samples: []
      - expr: ALERTS{alertname="WarpwatchSourceDown", alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WarpwatchSourceDown", alertstate="firing", k8s_node_name="n1", source="cuda", severity="warning"}'}
          - {value: 1, labels: 'ALERTS{alertname="WarpwatchSourceDown", alertstate="firing", k8s_node_name="both", source="nvml", severity="warning"}'}
      - expr: ALERTS{alertname="WarpwatchSourceDown", alertstate="firing"}
        eval_time: 21m
        exp_samples: []

  - name: no rank lags in a job that crashed and runs again in the same pods
    input_series:
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", nccl_communicator="old", nccl_rank="0", nccl_operation="ncclAllReduce"}'
        values: 0+1000x4 5001x20
      - series: 'gpu_nccl_calls_total{k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="old", nccl_rank="1", nccl_operation="ncclAllReduce"}'
        values: 0+1000x4 5000x20
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", nccl_communicator="new", nccl_rank="0", nccl_operation="ncclAllReduce"}'
        values: _x7 0+1000x18
      - series: 'gpu_nccl_calls_total{k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="new", nccl_rank="1", nccl_operation="ncclAllReduce"}'
        values: _x7 0+1000x18
      - series: 'process_nccl_info{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 1x25
    promql_expr_test:
      - expr: ALERTS{alertname="NcclRankLagging"}
        eval_time: 15m
        exp_samples: []

  - name: an old lack of memory does not fire again after a failed scrape
    input_series:
      - series: 'gpu_cuda_call_errors_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", error_type="cudaErrorMemoryAllocation"}'
        values: 1x19 stale 1x20
    promql_expr_test:
      - expr: ALERTS{alertname="CudaOutOfMemory"}
        eval_time: 30m
        exp_samples: []

  - name: a rank lags in a job that hangs before its first scrape
    input_series:
      - series: 'gpu_nccl_calls_total{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train", nccl_communicator="c1", nccl_rank="0", nccl_operation="ncclAllReduce"}'
        values: 11x10
      - series: 'gpu_nccl_calls_total{k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="c1", nccl_rank="1", nccl_operation="ncclAllReduce"}'
        values: 10x10
      - series: 'process_nccl_info{k8s_node_name="n1", k8s_namespace_name="ml", k8s_pod_name="a", service_name="train"}'
        values: 1x10
    promql_expr_test:
      - expr: ALERTS{alertname="NcclRankLagging"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="NcclRankLagging", alertstate="firing", k8s_node_name="n2", k8s_namespace_name="ml", k8s_pod_name="b", service_name="train", nccl_communicator="c1", nccl_rank="1", severity="warning"}'}

  - name: a program that lacks memory again in a later run fires again
    input_series:
      - series: 'gpu_cuda_call_errors_total{service_name="train", error_type="cudaErrorMemoryAllocation"}'
        values: 1x5 stale _x53 1x5
    promql_expr_test:
      - expr: ALERTS{alertname="CudaOutOfMemory"}
        eval_time: 62m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="CudaOutOfMemory", alertstate="firing", service_name="train", severity="warning"}'}

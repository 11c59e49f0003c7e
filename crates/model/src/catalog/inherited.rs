//! The names that `--compat` adds, with the units and types that their tools gave them.

/// Takes the native groups, since all metrics are one enum.
macro_rules! catalog_with_inherited {
    ($($native:tt)*) => {
        catalog! {
            $($native)*
            Dcgm {
                DcgmSmClock = "DCGM_FI_DEV_SM_CLOCK", Gauge, "", [],
                    "The multiprocessors' clock, in MHz.";
                DcgmMemoryClock = "DCGM_FI_DEV_MEM_CLOCK", Gauge, "", [],
                    "The memory's clock, in MHz.";
                DcgmGpuTemperature = "DCGM_FI_DEV_GPU_TEMP", Gauge, "", [],
                    "The GPU's temperature, in degrees Celsius.";
                DcgmMemoryTemperature = "DCGM_FI_DEV_MEMORY_TEMP", Gauge, "", [],
                    "The memory's temperature, in degrees Celsius.";
                DcgmPower = "DCGM_FI_DEV_POWER_USAGE", Gauge, "", [],
                    "Watts that the board draws.";
                DcgmEnergy = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", Meter, "", [],
                    "Millijoules that the board has used.";
                DcgmGpuUtilization = "DCGM_FI_DEV_GPU_UTIL", Gauge, "", [],
                    "Percent of the time in which the GPU was busy.";
                DcgmMemoryUtilization = "DCGM_FI_DEV_MEM_COPY_UTIL", Gauge, "", [],
                    "Percent of the time in which its memory was read or written.";
                DcgmEncoderUtilization = "DCGM_FI_DEV_ENC_UTIL", Gauge, "", [],
                    "Percent of the time in which the video encoder was busy.";
                DcgmDecoderUtilization = "DCGM_FI_DEV_DEC_UTIL", Gauge, "", [],
                    "Percent of the time in which the video decoder was busy.";
                DcgmMemoryUsed = "DCGM_FI_DEV_FB_USED", Gauge, "", [],
                    "MiB of device memory in use.";
                DcgmMemoryFree = "DCGM_FI_DEV_FB_FREE", Gauge, "", [],
                    "MiB of device memory that are free.";
                DcgmMemoryReserved = "DCGM_FI_DEV_FB_RESERVED", Gauge, "", [],
                    "MiB of device memory that the driver reserves.";
                DcgmXid = "DCGM_FI_DEV_XID_ERRORS", Gauge, "", [ERR_CODE, ERR_MSG],
                    "The code of the latest Xid error, or 0.";
                DcgmPcieReplays = "DCGM_FI_DEV_PCIE_REPLAY_COUNTER", Meter, "", [],
                    "PCIe packets that were sent again.";
                DcgmCorrectableRows = "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", Meter, "", [],
                    "Rows replaced after corrected errors.";
                DcgmUncorrectableRows = "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", Meter, "", [],
                    "Rows replaced after uncorrected errors.";
                DcgmRemapFailure = "DCGM_FI_DEV_ROW_REMAP_FAILURE", Gauge, "", [],
                    "1 once a bad row could not be replaced.";
                DcgmNvlinkBandwidth = "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", Meter, "", [],
                    "Thousands of KiB a second on all NVLinks, both ways. A rate, despite its type.";
                DcgmLicense = "DCGM_FI_DEV_VGPU_LICENSE_STATUS", Gauge, "", [],
                    "1 while a virtual GPU has its licence.";
                DcgmVolatileCorrected = "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", Meter, "", [],
                    "Corrected memory errors since the driver was loaded.";
                DcgmVolatileUncorrected = "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", Meter, "", [],
                    "Uncorrected memory errors since the driver was loaded.";
                DcgmLifetimeCorrected = "DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", Meter, "", [],
                    "Corrected memory errors in the board's life.";
                DcgmLifetimeUncorrected = "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", Meter, "", [],
                    "Uncorrected memory errors in the board's life.";
                DcgmPowerViolation = "DCGM_FI_DEV_POWER_VIOLATION", Meter, "", [],
                    "Nanoseconds for which the power limit held the clocks down.";
                DcgmThermalViolation = "DCGM_FI_DEV_THERMAL_VIOLATION", Meter, "", [],
                    "Nanoseconds for which heat held the clocks down.";
                DcgmGraphicsActive = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", Gauge, "", [],
                    "Share of the time in which the graphics and compute engine was busy.";
                DcgmSmActive = "DCGM_FI_PROF_SM_ACTIVE", Gauge, "", [],
                    "Share of the multiprocessors that were busy.";
                DcgmSmOccupancy = "DCGM_FI_PROF_SM_OCCUPANCY", Gauge, "", [],
                    "Active warps divided by the most that fit.";
                DcgmTensorActive = "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", Gauge, "", [],
                    "Share of the time in which the tensor pipe was used.";
                DcgmFp16Active = "DCGM_FI_PROF_PIPE_FP16_ACTIVE", Gauge, "", [],
                    "Share of the time in which the FP16 pipe was used.";
                DcgmFp32Active = "DCGM_FI_PROF_PIPE_FP32_ACTIVE", Gauge, "", [],
                    "Share of the time in which the FP32 pipe was used.";
                DcgmFp64Active = "DCGM_FI_PROF_PIPE_FP64_ACTIVE", Gauge, "", [],
                    "Share of the time in which the FP64 pipe was used.";
                DcgmDramActive = "DCGM_FI_PROF_DRAM_ACTIVE", Gauge, "", [],
                    "Share of the memory's peak bandwidth that was used.";
                DcgmPcieSent = "DCGM_FI_PROF_PCIE_TX_BYTES", Gauge, "", [],
                    "Bytes a second that the GPU sent over PCIe.";
                DcgmPcieReceived = "DCGM_FI_PROF_PCIE_RX_BYTES", Gauge, "", [],
                    "Bytes a second that it received over PCIe.";
            }
            Ingero {
                IngeroDuration = "gpu_cuda_operation_duration_microseconds", Gauge, "", [SOURCE, OPERATION, PERCENTILE],
                    "Percentiles of an operation's last thousand or more timed calls.";
                IngeroOperations = "gpu_cuda_operation_count", Counter, "", [SOURCE, OPERATION],
                    "Calls on the whole node.";
                IngeroOperationsTotal = "gpu_cuda_operation_count_total", Counter, "", [SOURCE, OPERATION],
                    "The same, under the name that Ingero's cluster dashboards ask for.";
                IngeroAnomalies = "ingero_anomaly_count", Counter, "", [],
                    "Timed calls that took over three times their operation's median.";
                IngeroCopiedBytes = "gpu_memcpy_bytes_total", Counter, "", [DIRECTION],
                    "Bytes that copies asked for.";
                IngeroCopyDuration = "gpu_memcpy_duration_ms", Histogram(Buckets::INGERO_MILLISECONDS), "", [DIRECTION],
                    "Milliseconds that each timed copy took on the CPU.";
                IngeroMemoryUsed = "gpu_memory_used_bytes", Gauge, "", [GPU_UUID],
                    "Device memory in use.";
                IngeroMemoryFree = "gpu_memory_free_bytes", Gauge, "", [GPU_UUID],
                    "Device memory that is free.";
                IngeroMemoryTotal = "gpu_memory_total_bytes", Gauge, "", [GPU_UUID],
                    "Device memory in all.";
                IngeroFragmentation = "gpu_memory_fragmentation_estimate", Gauge, "", [GPU_UUID],
                    "Reserved memory divided by all memory.";
                IngeroProcessMemory = "gpu_memory_process_allocated_bytes", Gauge, "", [GPU_UUID, PID],
                    "Device memory of one process.";
                IngeroPowerThrottled = "gpu_throttle_power_active", Gauge, "", [GPU_UUID],
                    "1 while the power limit or the power brake holds the clocks down.";
                IngeroThermalThrottled = "gpu_throttle_thermal_active", Gauge, "", [GPU_UUID],
                    "1 while heat holds the clocks down.";
                IngeroSwThrottled = "gpu_throttle_sw_active", Gauge, "", [GPU_UUID],
                    "1 while the driver holds the clocks down.";
                IngeroHwThrottled = "gpu_throttle_hw_active", Gauge, "", [GPU_UUID],
                    "1 while the hardware holds the clocks down.";
                IngeroPowerThrottles = "gpu_throttle_power_event_total", Counter, "", [GPU_UUID],
                    "Times that gpu_throttle_power_active rose.";
                IngeroThermalThrottles = "gpu_throttle_thermal_event_total", Counter, "", [GPU_UUID],
                    "Times that gpu_throttle_thermal_active rose.";
                IngeroSwThrottles = "gpu_throttle_sw_event_total", Counter, "", [GPU_UUID],
                    "Times that gpu_throttle_sw_active rose.";
                IngeroHwThrottles = "gpu_throttle_hw_event_total", Counter, "", [GPU_UUID],
                    "Times that gpu_throttle_hw_active rose.";
                IngeroCollectives = "gpu_nccl_collective_count", Counter, "", [OP_TYPE],
                    "NCCL operations.";
                IngeroCollectiveBytes = "gpu_nccl_collective_bytes_total", Counter, "", [OP_TYPE],
                    "Their bytes.";
                IngeroBarriers = "gpu_nccl_collective_barrier_events", Counter, "", [OP_TYPE],
                    "Stream synchronizations that were their thread's first since the operation.";
                IngeroNcclLoaded = "gpu_nccl_process_loaded", Gauge, "", [PID, COMM, LIBNCCL_PATH, LIBNCCL_VERSION],
                    "1 for each NCCL that a process has loaded.";
                IngeroNcclProcesses = "gpu_nccl_processes_total", Gauge, "", [],
                    "Processes that have loaded NCCL.";
                IngeroLaunches = "gpu_kernel_launch_count", Counter, "", [PID],
                    "One process's kernel launches.";
                IngeroBlockSize = "gpu_kernel_launch_threads_per_block", Histogram(Buckets::BLOCK), "", [PID],
                    "Threads in each launch's blocks.";
                IngeroGridSize = "gpu_kernel_launch_grid_blocks", Histogram(Buckets::GRID), "", [PID],
                    "Blocks in each launch's grid.";
                IngeroCpuUtilization = "system_cpu_utilization", Gauge, "", [],
                    "Share of all CPUs' time that was not idle.";
                IngeroMemoryUtilization = "system_memory_utilization", Gauge, "", [],
                    "Share of the node's memory that is in use.";
                IngeroMemoryAvailable = "system_memory_usage_available", Gauge, "", [],
                    "Bytes of the node's memory that are free or hold caches.";
            }
            Openlit {
                OpenlitUp = "hw.gpu.up", Gauge, "1", [],
                    "0 for a device that has failed, else 1.";
                OpenlitAllocated = "hw.gpu.allocated", Gauge, "1", [],
                    "1 while a process holds memory on the device, or it is at least 5% busy.";
                OpenlitIdle = "hw.gpu.idle", Gauge, "1", [],
                    "One less the utilization.";
                OpenlitThrottled = "hw.gpu.throttled", Gauge, "1", [THROTTLE_REASONS],
                    "1 if anything held the clocks down.";
                OpenlitMemoryFree = "hw.gpu.memory.free", UpDown, "By", [],
                    "Device memory that is free.";
                OpenlitTemperature = "hw.gpu.temperature", Gauge, "Cel", [SENSOR],
                    "Temperature of the die or of the memory.";
                OpenlitFanSpeed = "hw.gpu.fan_speed", Gauge, "{rpm}", [],
                    "The first fan's speed.";
                OpenlitPower = "hw.gpu.power.draw", Gauge, "W", [],
                    "Power that the board draws.";
                OpenlitPowerLimit = "hw.gpu.power.limit", Gauge, "W", [],
                    "The power limit in force.";
                OpenlitEnergy = "hw.gpu.energy.consumed", Meter, "J", [],
                    "Energy that the board has used.";
                OpenlitGraphicsClock = "hw.gpu.clock.graphics", Gauge, "MHz", [],
                    "The processor's clock.";
                OpenlitMemoryClock = "hw.gpu.clock.memory", Gauge, "MHz", [],
                    "The memory's clock.";
                OpenlitPcieThroughput = "hw.gpu.pcie.throughput", Gauge, "By/s", [NETWORK_DIRECTION],
                    "PCIe traffic.";
                OpenlitLinkThroughput = "hw.gpu.interconnect.throughput", Gauge, "By/s", [NETWORK_DIRECTION, INTERCONNECT_TYPE],
                    "Traffic on all NVLinks.";
                OpenlitProcessActive = "process.gpu.sm_active", Gauge, "1", [HW_ID, PROCESS_PID, EXECUTABLE_NAME],
                    "Share of the time in which the device worked for one process.";
                OpenlitLaunches = "gpu.kernel.launch.calls", Counter, "{call}", [KERNEL_NAME, CAPTURED],
                    "Kernel launches.";
                OpenlitGridSize = "gpu.kernel.grid.size", Histogram(Buckets::GRID), "{thread}", [],
                    "Blocks in each launch's grid.";
                OpenlitBlockSize = "gpu.kernel.block.size", Histogram(Buckets::BLOCK), "{thread}", [],
                    "Threads in each launch's blocks.";
                OpenlitSharedMemory = "gpu.kernel.shared_memory", Histogram(Buckets::SHARED_BYTES), "By", [],
                    "Dynamic shared memory of each launch's blocks.";
                OpenlitAllocatedBytes = "gpu.memory.allocations", Counter, "By", [],
                    "Device memory that was allocated.";
                OpenlitCopies = "gpu.memory.copies", Histogram(Buckets::BYTES), "By", [MEMCPY_KIND],
                    "Size of each copy. Its kind is HostToDevice or the like.";
            }
        }
    };
}

//! The agent's own names.

use serde::{Deserialize, Serialize};

use crate::Kind::{Counter, Gauge, Histogram, Meter, UpDown};
use crate::keys::*;
use crate::{Buckets, Definition, Group};

catalog_with_inherited! {
    Calls {
        KernelLaunches = "gpu.cuda.kernel.launch.calls", Counter, "", [KERNEL_NAME, CAPTURED],
            "Kernel launches, whatever they returned.";
        GraphLaunches = "gpu.cuda.graph.launch.calls", Counter, "", [CAPTURED],
            "Graph launches, whatever they returned.";
        GridSize = "gpu.cuda.kernel.grid.size", Histogram(Buckets::GRID), "1", [],
            "Blocks in each launch's grid: x times y times z.";
        BlockSize = "gpu.cuda.kernel.block.size", Histogram(Buckets::BLOCK), "1", [],
            "Threads in each launch's blocks: x times y times z.";
        SharedMemory = "gpu.cuda.kernel.shared_memory", Histogram(Buckets::SHARED_BYTES), "By", [],
            "Dynamic shared memory of each launch's blocks.";
        Copies = "gpu.cuda.memory.copies", Histogram(Buckets::BYTES), "By", [MEMCPY_KIND],
            "Size of each copy that was asked for. A batch is one copy.";
        AllocatedBytes = "gpu.cuda.memory.allocations", Counter, "By", [],
            "Device memory allocated by calls that succeeded.";
        FreedBytes = "gpu.cuda.memory.free.bytes", Counter, "By", [],
            "Device memory freed by calls that succeeded, where the allocation was seen too.";
        LiveBytes = "gpu.cuda.memory.usage", UpDown, "By", [],
            "Device memory that running processes were seen to allocate and have not freed.";
        MemsetBytes = "gpu.cuda.memset.bytes", Counter, "By", [],
            "Bytes that memset calls were asked to fill.";
        RegisteredBytes = "gpu.cuda.host.register.bytes", Counter, "By", [],
            "Host memory that calls asked to page-lock.";
        HostAllocatedBytes = "gpu.cuda.host.allocations", Counter, "By", [],
            "Page-locked host memory that calls asked to allocate.";
        StreamCreates = "gpu.cuda.stream.create.calls", Counter, "", [],
            "Calls that create a stream.";
        StreamDestroys = "gpu.cuda.stream.destroy.calls", Counter, "", [],
            "Calls that destroy a stream.";
        StreamSynchronizes = "gpu.cuda.stream.synchronize.calls", Counter, "", [],
            "Calls that wait for a stream.";
        EventRecords = "gpu.cuda.event.record.calls", Counter, "", [],
            "Calls that record an event.";
        EventSynchronizes = "gpu.cuda.event.synchronize.calls", Counter, "", [],
            "Calls that wait for an event.";
        DeviceSynchronizes = "gpu.cuda.device.synchronize.calls", Counter, "", [],
            "Calls that wait for a whole device or context.";
        Calls = "gpu.cuda.calls", Counter, "{call}", [CUDA_FUNCTION],
            "Calls, each under the name of the outermost function that it passed through.";
        CallDuration = "gpu.cuda.call.duration", Histogram(Buckets::SECONDS), "s", [CUDA_FUNCTION, MEMCPY_KIND],
            "Time that the calling thread spent in each timed call. Only copies have a kind.";
        CallErrors = "gpu.cuda.call.errors", Counter, "{error}", [CUDA_FUNCTION, ERROR_TYPE],
            "Timed calls that failed.";
        PendingAge = "gpu.cuda.call.pending.age", Gauge, "s", [],
            "Age of the oldest timed call that has not returned, or 0.";
        NcclCalls = "gpu.nccl.calls", Counter, "{call}", [NCCL_OPERATION, NCCL_COMMUNICATOR, NCCL_RANK, NCCL_RANKS],
            "Collective and point-to-point operations that were enqueued, whatever the call returned.";
        NcclBytes = "gpu.nccl.bytes", Counter, "By", [NCCL_OPERATION, NCCL_COMMUNICATOR, NCCL_RANK, NCCL_RANKS],
            "Their counts times the size of their types.";
        NcclWaits = "gpu.nccl.synchronize.calls", Counter, "{call}", [NCCL_OPERATION],
            "Stream synchronizations that were their thread's first since this operation.";
        NcclLibrary = "process.nccl.info", Gauge, "{library}", [PROCESS_PID, EXECUTABLE_NAME, NCCL_PATH, NCCL_VERSION],
            "1 for each NCCL that a process has loaded.";
    }
    Devices {
        GpuUtilization = "hw.gpu.utilization", Gauge, "1", [HW_GPU_TASK],
            "Share of the time in which the engine was busy.";
        GpuMemoryUsage = "hw.gpu.memory.usage", UpDown, "By", [],
            "Device memory in use, without what the driver reserves.";
        GpuMemoryLimit = "hw.gpu.memory.limit", UpDown, "By", [],
            "Device memory in all.";
        GpuMemoryReserved = "gpu.memory.reserved", UpDown, "By", [],
            "Device memory that the driver and firmware reserve.";
        GpuMemoryUtilization = "hw.gpu.memory.utilization", Gauge, "1", [],
            "Memory usage divided by the limit.";
        GpuMemoryActivity = "gpu.memory.activity", Gauge, "1", [],
            "Share of the time in which device memory was read or written. For a MIG slice, of its peak bandwidth.";
        MemoryBandwidth = "gpu.memory.bandwidth.utilization", Gauge, "1", [],
            "Share of the memory's peak bandwidth that was used.";
        GraphicsActivity = "gpu.graphics.activity", Gauge, "1", [],
            "Share of the time in which the graphics and compute engine was busy, by the hardware's counters.";
        SmActivity = "gpu.sm.activity", Gauge, "1", [],
            "Share of the multiprocessors that were busy.";
        SmOccupancy = "gpu.sm.occupancy", Gauge, "1", [],
            "Active warps divided by the most that the multiprocessors can hold.";
        PipeActivity = "gpu.pipe.activity", Gauge, "1", [GPU_PIPE],
            "Share of the time in which the multiprocessors used an arithmetic pipe.";
        GpuIo = "hw.gpu.io", Meter, "By", [NETWORK_DIRECTION],
            "PCIe traffic, summed from the rates that the driver measures.";
        NvlinkIo = "gpu.nvlink.io", Meter, "By", [NVLINK_INDEX, NETWORK_DIRECTION],
            "Data that one NVLink has carried.";
        Power = "hw.power", Gauge, "W", [HW_TYPE],
            "Power that the board draws.";
        PowerLimit = "gpu.power.limit", Gauge, "W", [],
            "The power limit in force.";
        Energy = "hw.energy", Meter, "J", [HW_TYPE],
            "Energy that the board has used: its own meter, or where it has none the sum of its power readings.";
        Temperature = "hw.temperature", Gauge, "Cel", [HW_SENSOR_LOCATION],
            "Temperature of a sensor on the board.";
        TemperatureLimit = "hw.temperature.limit", Gauge, "Cel", [HW_SENSOR_LOCATION, HW_LIMIT_TYPE],
            "Temperature at which the board slows down or shuts down.";
        FanSpeedRatio = "hw.fan.speed_ratio", Gauge, "1", [FAN_INDEX],
            "The speed that a fan is set to, as a share of its highest.";
        FanSpeed = "hw.fan.speed", Gauge, "rpm", [FAN_INDEX],
            "A fan's revolutions per minute.";
        ClockFrequency = "gpu.clock.frequency", Gauge, "Hz", [CLOCK_TYPE],
            "Present frequency of a clock.";
        Throttled = "gpu.clock.throttled", UpDown, "1", [THROTTLE_REASON],
            "1 if this reason held the clocks down at any reading since the last export or scrape.";
        ThrottledTime = "gpu.clock.throttled.time", Meter, "s", [THROTTLE_REASON],
            "Time for which this reason held the clocks down.";
        HardwareStatus = "hw.status", UpDown, "1", [HW_TYPE, HW_STATE],
            "1 for the state that the device is in, 0 for the others.";
        HardwareErrors = "hw.errors", Meter, "{error}", [HW_TYPE, ERROR_TYPE],
            "Memory errors that ECC found since the driver was loaded.";
        LifetimeErrors = "gpu.memory.lifetime_errors", Meter, "{error}", [ERROR_TYPE],
            "Memory errors that ECC found in the board's whole life.";
        NvlinkErrors = "gpu.nvlink.errors", Meter, "{error}", [NVLINK_INDEX, ERROR_TYPE],
            "Errors on one NVLink.";
        PcieReplays = "gpu.pcie.replays", Meter, "{replay}", [],
            "PCIe packets that had to be sent again.";
        RemappedRows = "gpu.memory.remapped_rows", Gauge, "{row}", [ERROR_TYPE],
            "Memory rows that were replaced by spares, by the kind of error that caused it.";
        RemapPending = "gpu.memory.remap.pending", UpDown, "1", [],
            "1 while a bad row awaits the reset that replaces it.";
        RemapFailed = "gpu.memory.remap.failed", UpDown, "1", [],
            "1 once a bad row could not be replaced.";
        VgpuLicensed = "gpu.vgpu.licensed", UpDown, "1", [],
            "1 while a virtual GPU has its licence. Absent where none is needed.";
        XidErrors = "gpu.xid.errors", Counter, "{error}", [XID_CODE],
            "Xid errors that the driver reported.";
        XidLastTimestamp = "gpu.xid.last_timestamp", Gauge, "s", [XID_CODE],
            "Unix time of the latest Xid error with this code.";
    }
    Use {
        Allocation = "gpu.allocation", Gauge, "{device}", [HW_ID],
            "1 for each device that the kubelet gave the container, whether or not it is used.";
        WorkloadMemory = "gpu.workload.memory.usage", UpDown, "By", [HW_ID],
            "Device memory of the workload's processes, as the driver measures it.";
        WorkloadUtilization = "gpu.workload.utilization", Gauge, "1", [HW_ID],
            "Share of the time in which the device worked for the workload's processes.";
        AllocatedTime = "gpu.workload.allocated.time", Counter, "s", [HW_ID],
            "Time for which the container has held the device.";
        IdleTime = "gpu.workload.idle.time", Counter, "s", [HW_ID],
            "Time for which it held the device with no measured use and no CUDA call.";
        WorkloadEnergy = "gpu.workload.energy", Counter, "J", [HW_ID],
            "The workload's share of the board's energy.";
        ProcessMemory = "process.gpu.memory.usage", UpDown, "By", [HW_ID, PROCESS_PID, EXECUTABLE_NAME],
            "Device memory of one process, as the driver measures it.";
        ProcessUtilization = "process.gpu.utilization", Gauge, "1", [HW_ID, PROCESS_PID, EXECUTABLE_NAME],
            "Share of the time in which the device worked for one process.";
        ProcessInfo = "process.gpu.info", Gauge, "{process}",
            [HW_ID, PROCESS_PID, EXECUTABLE_NAME, PROCESS_OWNER, PROCESS_STATE, PROCESS_FRAMEWORK, COMMAND_LINE],
            "1 for each process on the device.";
    }
    Host {
        CpuUtilization = "system.cpu.utilization", Gauge, "1", [CPU_MODE],
            "Share of all CPUs' time that was spent in each mode.";
        CpuCount = "system.cpu.logical.count", UpDown, "{cpu}", [],
            "Logical CPUs that are online.";
        LoadAverage = "system.cpu.load_average.1m", Gauge, "{thread}", [],
            "Threads that ran or waited for a CPU or a disk, over the last minute.";
        MemoryUsage = "system.memory.usage", UpDown, "By", [MEMORY_STATE],
            "The node's memory in each state.";
        MemoryUtilization = "system.memory.utilization", Gauge, "1", [MEMORY_STATE],
            "Share of the node's memory in each state.";
        DiskIo = "system.disk.io", Meter, "By", [SYSTEM_DEVICE, DISK_DIRECTION],
            "Bytes that a disk has read or written.";
        DiskOperations = "system.disk.operations", Meter, "{operation}", [SYSTEM_DEVICE, DISK_DIRECTION],
            "Reads or writes that a disk has completed.";
        FilesystemUsage = "system.filesystem.usage", UpDown, "By",
            [SYSTEM_DEVICE, FILESYSTEM_MOUNTPOINT, FILESYSTEM_TYPE, FILESYSTEM_STATE],
            "A local file system's space in each state.";
        FilesystemUtilization = "system.filesystem.utilization", Gauge, "1",
            [SYSTEM_DEVICE, FILESYSTEM_MOUNTPOINT, FILESYSTEM_TYPE],
            "Used space divided by used and free space.";
        NetworkIo = "system.network.io", Meter, "By", [NETWORK_INTERFACE, NETWORK_DIRECTION],
            "Bytes that a network interface has carried.";
        NetworkErrors = "system.network.errors", Meter, "{error}", [NETWORK_INTERFACE, NETWORK_DIRECTION],
            "Errors on a network interface.";
        OwnCpuTime = "process.cpu.time", Meter, "s", [CPU_MODE],
            "CPU time that the agent has used.";
        OwnCpuUtilization = "process.cpu.utilization", Gauge, "1", [CPU_MODE],
            "The agent's share of all CPUs' time.";
        OwnMemory = "process.memory.usage", UpDown, "By", [],
            "The agent's resident memory.";
        OwnVirtualMemory = "process.memory.virtual", UpDown, "By", [],
            "The agent's virtual memory.";
        OwnThreads = "process.thread.count", UpDown, "{thread}", [],
            "The agent's threads.";
        OwnDescriptors = "process.unix.file_descriptor.count", UpDown, "{file_descriptor}", [],
            "The agent's open file descriptors.";
    }
    Agent {
        Info = "warpwatch.info", Gauge, "{agent}", [VERSION],
            "Always 1.";
        AgentCpuTime = "warpwatch.cpu.time", Meter, "s", [],
            "CPU time of the agent's threads. The probes run on the workloads'.";
        AgentMemory = "warpwatch.memory.usage", UpDown, "By", [],
            "The agent's resident memory, without its BPF maps.";
        SourceUp = "warpwatch.source.up", Gauge, "{source}", [SOURCE],
            "1 while a source works and 0 while it does not; the log says why. Absent for one that is switched off.";
        Dropped = "warpwatch.dropped", Counter, "{item}", [REASON],
            "What could not be recorded because a limit was reached or an input was unreadable.";
        UnattributedProcesses = "warpwatch.unattributed.processes", Gauge, "{process}", [REASON],
            "Processes that the driver lists and that could not be identified.";
        UnresolvedDevices = "warpwatch.unresolved.devices", Gauge, "{device}", [],
            "GPUs that the kubelet lists under an id that matches no device.";
        UncoveredProcesses = "warpwatch.uncovered.processes", Gauge, "{process}", [],
            "The workload's GPU processes that map no probed file, so that their calls are not counted.";
        ProbedFiles = "warpwatch.probe.files", Gauge, "{file}", [],
            "Libraries and programs that carry probes.";
        UnprobedFunctions = "warpwatch.probe.unprobed.functions", Gauge, "{function}", [REASON],
            "CUDA functions that were found in mapped files and carry no probe.";
        ProbeFeature = "warpwatch.probe.feature", Gauge, "{feature}", [FEATURE],
            "1 for each way of probing that is in use, 0 for each that is not.";
        TableEntries = "warpwatch.probe.table.entries", Gauge, "{entry}", [TABLE],
            "Entries in the kernel tables.";
        ExportedPoints = "warpwatch.otlp.points", Counter, "{point}", [OUTCOME],
            "Data points offered to the OTLP receiver.";
        ExportedLogRecords = "warpwatch.otlp.log_records", Counter, "{log_record}", [OUTCOME],
            "Log records offered to the OTLP receiver.";
        ExportedSpans = "warpwatch.otlp.spans", Counter, "{span}", [OUTCOME],
            "Spans offered to the OTLP receiver.";
    }
}

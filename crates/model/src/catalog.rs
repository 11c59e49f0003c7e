//! Every metric, defined once. OTLP, `/metrics` and docs/metrics.md are all made from this table.

use serde::{Deserialize, Serialize};

use crate::Kind::{Counter, Gauge, Histogram, Meter, UpDown};
use crate::keys::*;
use crate::{Buckets, Definition, Group};

macro_rules! catalog {
    ($($group:ident {
        $($metric:ident = $name:literal, $kind:expr, $unit:literal, [$($key:ident),*], $description:literal;)*
    })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Metric {
            $($(#[doc = $description] #[serde(rename = $name)] $metric,)*)*
        }

        impl Metric {
            pub const ALL: &[Metric] = &[$($(Metric::$metric,)*)*];

            pub fn definition(self) -> &'static Definition {
                match self {
                    $($(Metric::$metric => &Definition {
                        group: Group::$group,
                        name: $name,
                        kind: $kind,
                        unit: $unit,
                        attributes: &[$($key),*],
                        description: $description,
                    },)*)*
                }
            }
        }
    };
}

catalog! {
    Calls {
        KernelLaunches = "gpu.cuda.kernel.launch.calls", Counter, "", [],
            "Kernel launches, whatever they returned.";
        GraphLaunches = "gpu.cuda.graph.launch.calls", Counter, "", [],
            "Graph launches, whatever they returned.";
        GridSize = "gpu.cuda.kernel.grid.size", Histogram(Buckets::GRID), "1", [],
            "Blocks in each launch's grid: x times y times z.";
        BlockSize = "gpu.cuda.kernel.block.size", Histogram(Buckets::BLOCK), "1", [],
            "Threads in each launch's blocks: x times y times z.";
        Copies = "gpu.cuda.memory.copies", Histogram(Buckets::BYTES), "By", [MEMCPY_KIND],
            "Size of each copy that was asked for.";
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
        CallDuration = "gpu.cuda.call.duration", Histogram(Buckets::SECONDS), "s", [CUDA_FUNCTION],
            "Time that the calling thread spent in each timed call.";
        CallErrors = "gpu.cuda.call.errors", Counter, "{error}", [CUDA_FUNCTION, ERROR_TYPE],
            "Timed calls that failed.";
    }
    Devices {
        GpuUtilization = "hw.gpu.utilization", Gauge, "1", [HW_GPU_TASK],
            "Share of the driver's last sampling period in which the engine was busy.";
        GpuMemoryUsage = "hw.gpu.memory.usage", UpDown, "By", [],
            "Device memory in use, without what the driver reserves.";
        GpuMemoryLimit = "hw.gpu.memory.limit", UpDown, "By", [],
            "Device memory in all.";
        GpuMemoryReserved = "gpu.memory.reserved", UpDown, "By", [],
            "Device memory that the driver and firmware reserve.";
        GpuMemoryUtilization = "hw.gpu.memory.utilization", Gauge, "1", [],
            "Memory usage divided by the limit.";
        GpuMemoryActivity = "gpu.memory.activity", Gauge, "1", [],
            "Share of the driver's last sampling period in which device memory was read or written.";
        Power = "hw.power", Gauge, "W", [HW_TYPE],
            "Power that the board draws.";
        Energy = "hw.energy", Meter, "J", [HW_TYPE],
            "Energy that the board has used since the driver was loaded.";
        Temperature = "hw.temperature", Gauge, "Cel", [HW_SENSOR_LOCATION],
            "Temperature of a sensor on the board.";
    }
    Use {
        Allocation = "gpu.allocation", Gauge, "{device}", [HW_ID],
            "1 for each device that the kubelet gave the container, whether or not it is used.";
        WorkloadMemory = "gpu.workload.memory.usage", UpDown, "By", [HW_ID],
            "Device memory of the workload's processes, as the driver measures it.";
        ProcessMemory = "process.gpu.memory.usage", UpDown, "By", [HW_ID, PROCESS_PID, EXECUTABLE_NAME],
            "Device memory of one process, as the driver measures it.";
    }
    Agent {
        Info = "warpwatch.info", Gauge, "{agent}", [VERSION],
            "Always 1.";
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
    }
}

impl Metric {
    /// Whether a device's reading goes under its holder's resource while exactly one container holds the device.
    pub fn follows_holder(self) -> bool {
        use Metric::*;
        matches!(
            self,
            GpuUtilization
                | GpuMemoryUsage
                | GpuMemoryLimit
                | GpuMemoryReserved
                | GpuMemoryUtilization
                | GpuMemoryActivity
        )
    }
}

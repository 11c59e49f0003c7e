//! Every flag, defined once. The command line, its help and docs/settings.md are made from this table.

pub struct Flag {
    pub name: &'static str,
    pub value: &'static str,
    /// Variables that other tools use, read after the flag's own.
    pub also: &'static [&'static str],
    /// In words. The value is where the setting is read.
    pub default: &'static str,
    pub help: &'static str,
}

impl Flag {
    pub fn variable(&self) -> String {
        format!("WARPWATCH_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// The words that it takes, for a shell to offer.
    pub fn choices(&self) -> Vec<&'static str> {
        match self.name == COMPAT.name {
            true => vec!["dcgm", "ingero", "openlit"],
            false => self.value.split('|').filter(|word| word.chars().all(|it| it.is_ascii_lowercase())).collect(),
        }
    }

    /// Given with no value, it means on.
    pub fn is_switch(&self) -> bool {
        self.value == "on|off"
    }
}

macro_rules! flags {
    ($($constant:ident = $name:literal $value:literal, $also:expr, $default:literal, $help:literal;)*) => {
        $(pub const $constant: &Flag = &Flag { name: $name, value: $value, also: &$also, default: $default, help: $help };)*
        pub const FLAGS: &[&Flag] = &[$($constant),*];
    };
}

flags! {
    LISTEN = "listen" "ADDR|off", [], "127.0.0.1:9464",
        "Where the agent serves /metrics, and where top, explain and doctor find it. A bare port listens on loopback, :PORT on every address";
    NODE_NAME = "node-name" "NAME", ["K8S_NODE_NAME", "NODE_NAME", "OTEL_RESOURCE_ATTRIBUTES_NODE_NAME"], "the host name",
        "This node's name in Kubernetes";
    CLUSTER_NAME = "cluster-name" "NAME", ["K8S_CLUSTER_NAME"], "what the node's labels tell",
        "The value of k8s.cluster.name";
    KUBERNETES = "kubernetes" "auto|on|off", [], "auto",
        "Whether to watch this node's pods. auto: in a pod, or when KUBECONFIG is set";
    POD_RESOURCES_SOCKET = "pod-resources-socket" "PATH", ["POD_RESOURCES_SOCKET"], "under the known kubelet roots",
        "The kubelet's socket that says which container holds each GPU";
    POD_LABELS = "pod-labels" "REGEX", [], "none",
        "The pod labels to export, each as k8s.pod.label.KEY";
    TRAINING_RUN_ID = "training-run-id" "label:KEY|annotation:KEY", [], "none",
        "Where a pod has the value of training.run_id";
    TRAINING_GROUP_ID = "training-group-id" "label:KEY|annotation:KEY", [], "none",
        "Where a pod has the value of training.group_id";
    EXCLUDE_NAMESPACES = "exclude-namespaces" "REGEX", [], "none",
        "The namespaces whose pods are not recorded, like those with the label warpwatch.io/collect=false";
    COMPAT = "compat" "LIST", [], "none",
        "Also export the metrics of any of dcgm, ingero and openlit, under their own names";
    CUDA = "cuda" "on|off", ["OTEL_GPU_EBPF_ENABLED", "OTEL_EBPF_INSTRUMENT_CUDA"], "on",
        "Whether to capture CUDA calls";
    CUDA_API = "cuda-api" "both|driver|runtime", [], "both",
        "Which of libcuda and libcudart to probe";
    TIMING = "timing" "sampled|all|off", [], "sampled; all under --compat ingero",
        "Which calls get a return probe, for durations, errors and allocations. sampled: all but the hot ones, and from Linux 6.13 one in 32 of those";
    KERNEL_NAMES = "kernel-names" "N", [], "0",
        "Count the launches of each workload's N busiest kernels by name, and the rest as other. At most 100";
    TRACE_WINDOW = "trace-window" "TIME", [], "1s",
        "For how long at a time the calls of a pod with the label warpwatch.io/trace=calls are recorded. From 10ms to 1m";
    TRACE_PERIOD = "trace-period" "TIME", [], "1m",
        "From the start of one such window to that of the next. At least 1s, and longer than the window";
    TRACE_SPANS = "trace-spans" "N", [], "10000; 200000 for warpwatch trace",
        "The most spans in one window of one process. At most 1000000";
    ALLOW_SINGLE_STEP = "allow-single-step" "on|off", [], "off",
        "Also probe functions that have no instruction which the kernel emulates, at several times the cost, and on arm64 at a risk to the workload";
    PROBE_LINGER = "probe-linger" "TIME", [], "5m",
        "How long a library keeps its probes after its last user has exited";
    WORKLOAD_RETENTION = "workload-retention" "TIME", [], "5m",
        "How long a workload's totals are exported after it has ended";
    NVML_LIBRARY = "nvml-library" "PATH", [], "the loader's path, then the known driver roots",
        "libnvidia-ml.so.1, or the directory that holds it";
    EXIT_IF_NVML_FAILS_FOR = "exit-if-nvml-fails-for" "TIME|off", [], "off",
        "Exit with status 1, so as to be restarted, when an NVML that had worked has failed as a whole for this long";
    COMMAND_LINES = "command-lines" "on|off", ["OTEL_GPU_PROCESS_CMDLINE"], "off",
        "Export the first 1,024 bytes of each GPU process's command line, which may hold secrets";
    HOST_METRICS = "host-metrics" "on|off", ["OPENLIT_HOST_METRICS"], "off; on under --compat ingero or openlit",
        "Export the node's system.* metrics and the agent's own process.*";
    PROC_ROOT = "proc-root" "PATH", [], "/proc",
        "Where the node's proc file system is";
    SYS_ROOT = "sys-root" "PATH", [], "/sys",
        "Where the node's sys file system is";
    HOST_ROOT = "host-root" "PATH", [], "/",
        "Where the node's root file system is, for finding the driver, the kubelet, user names, cgroups and file systems";
    DISABLE_KERNEL_FEATURES = "disable-kernel-features" "LIST", [], "none",
        "Use the fallbacks for any of uprobe_sessions, uprobe_multi, attach_cookies, mmap_events and find_vma, as on a kernel without them";
    LOG_LEVEL = "log-level" "error|warn|info|debug", [], "info",
        "How much to write to standard error";
}

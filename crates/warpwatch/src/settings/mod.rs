//! Reads all settings from flags and variables. A flag beats its variable.

pub mod flags;
pub mod values;

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use warpwatch_compat::Profile;
use warpwatch_export::otlp;
use warpwatch_model::settings::{BadSettings, Given, Reader, boolean, pairs};
use warpwatch_model::{Attributes, LedgerLimits, keys};
use warpwatch_pods::{MetadataKey, Pattern};
use warpwatch_probe::{Api, Selection, Timing, Tracing};
use warpwatch_process::ProcRoot;

use self::flags::Flag;

/// All traced processes of a node share this many in each window, and as many may wait for the receiver.
pub const MOST_SPANS_AT_ONCE: u32 = 100_000;

#[derive(Debug)]
pub struct Settings {
    pub listen: Option<SocketAddr>,
    pub pods: warpwatch_pods::Options,
    pub pod_resources_socket: Option<PathBuf>,
    /// The node's resource.
    pub node: Attributes,
    pub kubernetes: bool,
    pub profiles: Vec<Profile>,
    pub cuda: bool,
    pub probe: warpwatch_probe::Options,
    pub devices: warpwatch_devices::Options,
    pub exit_if_nvml_fails_for: Option<Duration>,
    pub host: Option<warpwatch_host::Options>,
    /// The node's `/sys/fs/cgroup`.
    pub cgroups: PathBuf,
    pub limits: LedgerLimits,
    pub otlp: Option<otlp::Settings>,
    pub otlp_logs: Option<otlp::Destination>,
    pub otlp_traces: Option<otlp::Destination>,
    /// As the user stated it, since `warpwatch trace` has a default of its own.
    pub trace_spans: Option<u32>,
    pub log_level: LevelFilter,
}

struct Sources<'a> {
    flags: &'a dyn Fn(&str) -> Option<String>,
    reader: Reader<'a>,
}

impl Sources<'_> {
    fn get<T>(&mut self, flag: &Flag, parser: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let text = (self.flags)(flag.name).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        let given = text.map(|text| Given { origin: format!("--{}", flag.name), text });
        let given = given.or_else(|| self.reader.variable(&[&[flag.variable().as_str()], flag.also].concat()));
        self.reader.parse(given, parser)
    }
}

impl Settings {
    pub fn read(
        flags: &dyn Fn(&str) -> Option<String>,
        environment: &dyn Fn(&str) -> Option<OsString>,
    ) -> Result<Self, BadSettings> {
        let mut given = Sources { flags, reader: Reader::new(environment) };
        let host_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // The kubelet lowercases the host name too.
        let node_name = given.get(flags::NODE_NAME, values::node_name).unwrap_or_else(|| host_name.to_lowercase());
        let in_a_pod = given.reader.variable(&["KUBERNETES_SERVICE_HOST"]).is_some();
        let has_kubeconfig = given.reader.variable(&["KUBECONFIG"]).is_some();
        let proc = given.get(flags::PROC_ROOT, values::directory).map(ProcRoot::new).unwrap_or_default();
        let stated_sys_root = given.get(flags::SYS_ROOT, values::directory);
        let host_root = given.get(flags::HOST_ROOT, values::directory).unwrap_or_else(|| "/".into());
        // A container's /sys is the node's, but for the cgroups.
        let cgroups = stated_sys_root.clone().unwrap_or_else(|| host_root.join("sys")).join("fs/cgroup");
        let sys_root = stated_sys_root.unwrap_or_else(|| "/sys".into());
        let kernel_names = given.get(flags::KERNEL_NAMES, values::kernel_names).unwrap_or(0);
        let default_limits = LedgerLimits::default();
        let profiles = given.get(flags::COMPAT, values::profiles).unwrap_or_default();
        assume_defaults_of(&profiles, &mut given.reader);
        let kubernetes =
            given.get(flags::KUBERNETES, values::switch_or_auto).flatten().unwrap_or(in_a_pod || has_kubeconfig);
        let otlp_traces = otlp::Destination::read(&mut given.reader, otlp::Signal::Traces);
        let trace_spans = given.get(flags::TRACE_SPANS, values::trace_spans);
        let tracing = tracing(&mut given, trace_spans);

        let settings = Self {
            listen: given
                .get(flags::LISTEN, values::listen_address)
                .unwrap_or(Some((Ipv4Addr::LOCALHOST, 9464).into())),
            // A pod's host name is the pod's own.
            node: node_resource(&mut given, &node_name, if in_a_pod { &node_name } else { &host_name }),
            pods: warpwatch_pods::Options {
                node_name,
                pod_labels: given.get(flags::POD_LABELS, Pattern::parse),
                exclude_namespaces: given.get(flags::EXCLUDE_NAMESPACES, Pattern::parse),
                training_run_id: given.get(flags::TRAINING_RUN_ID, MetadataKey::parse),
                training_group_id: given.get(flags::TRAINING_GROUP_ID, MetadataKey::parse),
            },
            pod_resources_socket: given
                .get(flags::POD_RESOURCES_SOCKET, |text| Ok(text.trim_start_matches("unix://").into())),
            kubernetes,
            profiles,
            cuda: given.get(flags::CUDA, values::switch_or_auto).flatten().unwrap_or(true),
            probe: warpwatch_probe::Options {
                proc: proc.clone(),
                sys_root: sys_root.clone(),
                timing: given.get(flags::TIMING, values::timing).unwrap_or(Timing::Sampled),
                selection: Selection {
                    api: given.get(flags::CUDA_API, values::api).unwrap_or(Api::Both),
                    kernel_names: kernel_names > 0,
                },
                allow_single_step: given.get(flags::ALLOW_SINGLE_STEP, boolean).unwrap_or(false),
                linger: given.get(flags::PROBE_LINGER, values::time).unwrap_or(Duration::from_secs(300)),
                disabled: given.get(flags::DISABLE_KERNEL_FEATURES, values::features).unwrap_or_default(),
                tracing: (kubernetes && otlp_traces.is_some()).then_some(tracing),
            },
            host: given.get(flags::HOST_METRICS, boolean).unwrap_or(false).then(|| warpwatch_host::Options {
                proc_root: proc.path().into(),
                sys_root: sys_root.clone(),
                host_root: host_root.clone(),
            }),
            devices: warpwatch_devices::Options {
                // It need not exist yet: the driver may be installed later.
                library: given.get(flags::NVML_LIBRARY, |text| Ok(text.into())),
                command_lines: given.get(flags::COMMAND_LINES, boolean).unwrap_or(false),
                host_root,
                sys_root,
                proc,
            },
            exit_if_nvml_fails_for: given.get(flags::EXIT_IF_NVML_FAILS_FOR, values::time_or_off).flatten(),
            cgroups,
            limits: LedgerLimits {
                retention: given.get(flags::WORKLOAD_RETENTION, values::retention).unwrap_or(default_limits.retention),
                kernel_names,
                ..default_limits
            },
            otlp: otlp::Settings::read(&mut given.reader),
            otlp_logs: otlp::Destination::read(&mut given.reader, otlp::Signal::Logs),
            otlp_traces,
            trace_spans,
            log_level: given.get(flags::LOG_LEVEL, values::log_level).unwrap_or(LevelFilter::INFO),
        };
        given.reader.finish().map(|()| settings)
    }
}

fn tracing(given: &mut Sources, most_spans: Option<u32>) -> Tracing {
    let window = given.get(flags::TRACE_WINDOW, values::trace_window).unwrap_or(Duration::from_secs(1));
    let period = given.get(flags::TRACE_PERIOD, values::trace_period).unwrap_or(Duration::from_secs(60));
    if period <= window {
        given.reader.complain("--trace-period", format!("{period:?} is not longer than the window of {window:?}"));
    }
    let most_spans = most_spans.unwrap_or(10_000);
    Tracing { window, period: Some(period), most_spans, most_spans_at_once: MOST_SPANS_AT_ONCE }
}

/// What the other tools do without being asked.
fn assume_defaults_of(profiles: &[Profile], reader: &mut Reader) {
    if profiles.contains(&Profile::Ingero) {
        reader.assume(&flags::TIMING.variable(), "all");
        reader.assume(&flags::HOST_METRICS.variable(), "on");
    }
    if profiles.contains(&Profile::Openlit) {
        reader.assume("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
        reader.assume(&flags::HOST_METRICS.variable(), "on");
    }
}

fn node_resource(given: &mut Sources, node_name: &str, host_name: &str) -> Attributes {
    let detected = Attributes::of(keys::SERVICE_NAME, "warpwatch")
        .with(keys::SERVICE_INSTANCE_ID, node_name)
        .with(keys::HOST_NAME, host_name)
        .with(keys::NODE_NAME, node_name)
        .with_optional(keys::CLUSTER_NAME, given.get(flags::CLUSTER_NAME, |text| Ok(text.to_owned())));
    let stated = given.reader.parse_variable(&["OTEL_RESOURCE_ATTRIBUTES"], pairs).unwrap_or_default();
    let service_name = given.reader.variable(&["OTEL_SERVICE_NAME"]).map(|name| name.text);
    stated
        .into_iter()
        .fold(detected, |all, (key, value)| all.with(key, value))
        .with_optional(keys::SERVICE_NAME, service_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli;

    fn read(arguments: &str, variables: &[(&str, &str)]) -> Result<Settings, BadSettings> {
        let words = format!("warpwatch {arguments}").split_whitespace().map(OsString::from).collect();
        let matches = cli::definition().try_get_matches_from(cli::separate_switches(words)).unwrap();
        let environment =
            |wanted: &str| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.into());
        cli::settings(&matches, &environment)
    }

    #[test]
    fn a_flag_beats_its_variable_which_beats_another_tools() {
        let variables = [("WARPWATCH_NODE_NAME", "own"), ("NODE_NAME", "other")];
        assert_eq!(read("--node-name flag", &variables).unwrap().pods.node_name, "flag");
        assert_eq!(read("inspect 1 --node-name flag", &variables).unwrap().pods.node_name, "flag");
        assert_eq!(read("", &variables).unwrap().pods.node_name, "own");
        assert_eq!(read("", &[("WARPWATCH_NODE_NAME", ""), variables[1]]).unwrap().pods.node_name, "other");
    }

    #[test]
    fn switches_take_a_value_or_none() {
        for arguments in ["--allow-single-step", "--allow-single-step inspect 7", "inspect --allow-single-step 7"] {
            assert!(read(arguments, &[]).unwrap().probe.allow_single_step);
        }
        assert!(!read("--cuda=No", &[]).unwrap().cuda);
        assert!(!read("", &[("OTEL_GPU_EBPF_ENABLED", "false")]).unwrap().cuda);
        assert!(read("", &[("OTEL_EBPF_INSTRUMENT_CUDA", "auto")]).unwrap().cuda);
    }

    #[test]
    fn a_profile_changes_defaults_and_nothing_that_was_set() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:55680");
        let shown = |arguments, variables: &[_]| {
            let it = read(arguments, &[variables, &[endpoint]].concat()).unwrap();
            format!(
                "{:?} {:?} {} {:?}",
                it.profiles,
                it.probe.timing,
                it.host.is_some(),
                it.otlp.unwrap().destination.endpoint.protocol
            )
        };
        assert_eq!(shown("--compat DCGM-Exporter", &[]), "[Dcgm] Sampled false HttpProtobuf");
        assert_eq!(shown("--compat ingero --compat openlit", &[]), "[Ingero, Openlit] All true Grpc");
        let stated = [("OPENLIT_HOST_METRICS", "no"), ("OTEL_EXPORTER_OTLP_METRICS_PROTOCOL", "http/protobuf")];
        assert_eq!(shown("--compat ingero,openlit --timing off", &stated), "[Ingero, Openlit] Off false HttpProtobuf");
        assert_eq!(shown("", &[("WARPWATCH_COMPAT", " dcgm, ingero ")]), "[Dcgm, Ingero] All true HttpProtobuf");
        assert!(read("--compat dcmg", &[]).unwrap_err().0[0].ends_with("is not one of: dcgm, ingero, openlit"));
    }

    #[test]
    fn kubernetes_is_on_in_a_pod_or_with_a_kubeconfig() {
        assert!(!read("", &[]).unwrap().kubernetes);
        assert!(read("", &[("KUBECONFIG", "/k")]).unwrap().kubernetes);
        assert!(read("", &[("KUBERNETES_SERVICE_HOST", "h")]).unwrap().kubernetes);
        assert!(!read("--kubernetes off", &[("KUBECONFIG", "/k")]).unwrap().kubernetes);
    }

    #[test]
    fn tracing_needs_pods_a_receiver_and_a_pause_between_windows() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4317");
        let tracing = |arguments, variables: &[_]| read(arguments, variables).unwrap().probe.tracing;
        let chosen =
            tracing("--kubernetes on --trace-window 250ms --trace-period 30 --trace-spans 20,000", &[endpoint]);
        let (window, period) = (Duration::from_millis(250), Some(Duration::from_secs(30)));
        assert_eq!(chosen, Some(Tracing { window, period, most_spans: 20_000, most_spans_at_once: 100_000 }));
        assert_eq!([tracing("", &[endpoint]), tracing("--kubernetes on", &[])], [None, None]);
        assert_eq!(tracing("--kubernetes on", &[endpoint, ("OTEL_TRACES_EXPORTER", "none")]), None);
        for (arguments, problem) in [
            ("--trace-window 5s --trace-period 5s", "--trace-period: 5s is not longer than the window of 5s"),
            ("--trace-window 0", "--trace-window: \"0\" is not a time from 10ms to 1m"),
            ("--trace-spans 1.5", "--trace-spans: \"1.5\" is not a number from 1 to 1000000"),
        ] {
            assert_eq!(read(arguments, &[]).unwrap_err().0, [problem]);
        }
    }

    #[test]
    fn stated_resource_attributes_beat_detected_ones() {
        let stated = ("OTEL_RESOURCE_ATTRIBUTES", "host.name=a%2Cb,service.name=listed");
        let node = read("--node-name n1", &[stated, ("OTEL_SERVICE_NAME", "named")]).unwrap().node;
        assert_eq!(
            [keys::HOST_NAME, keys::SERVICE_NAME, keys::NODE_NAME].map(|key| node.text(key).unwrap()),
            ["a,b", "named", "n1"]
        );
    }
}

//! The command line: its commands, and a flag for each entry in the table of settings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgGroup, ArgMatches, ValueHint, value_parser};
use clap_complete::Shell;
use warpwatch_model::settings::BadSettings;
use warpwatch_terminal::explain;

use crate::settings::flags::*;
use crate::settings::{Settings, values};
use crate::trace::{self, Target};

const NAME: &str = "warpwatch";
const EXAMPLES: &str = "\
Each flag --a-b is also read from the variable WARPWATCH_A_B.
Set OTEL_EXPORTER_OTLP_ENDPOINT to push OTLP; the other standard OTEL_* variables apply too.

Examples:
  sudo warpwatch                                 Run the agent, with /metrics on 127.0.0.1:9464
  sudo warpwatch --compat dcgm --listen :9400    Stand in for dcgm-exporter
  warpwatch explain --pod ml/train-0             Ask the running agent why a pod is slow";

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Agent,
    Top { once: bool },
    Explain(explain::Options),
    Doctor { json: bool },
    Inspect { pid: u32, json: bool },
    Trace(trace::Options),
    Completions(Shell),
}

pub fn definition() -> clap::Command {
    with_flags(argument)
}

/// The script that makes `shell` complete commands, flags and their words.
pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    // Only here do flags know their words: the agent takes more spellings than it offers.
    let mut definition = with_flags(|flag| match flag.choices() {
        _ if flag.value == "PATH" => argument(flag).value_hint(ValueHint::AnyPath),
        choices if choices.is_empty() => argument(flag).value_hint(ValueHint::Other),
        choices => argument(flag).value_parser(choices),
    });
    clap_complete::generate(shell, &mut definition, NAME, &mut script);
    script
}

fn with_flags(argument: impl Fn(&Flag) -> Arg) -> clap::Command {
    let switch =
        |name: &'static str, help: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    let json = || switch("json", "Print JSON");
    let pid = || Arg::new("pid").value_name("PID").value_parser(value_parser!(u32).range(1..));
    let pod = || Arg::new("pod").long("pod").value_name("[NAMESPACE/]NAME");
    let duration = || Arg::new("duration").long("duration").value_name("TIME").default_value("5s");
    // Every command takes every flag, and its help shows those that bear on it.
    let command = |name: &'static str, about: &'static str, shown: &[&Flag]| {
        let flags = FLAGS.iter().map(|flag| argument(flag).hide(shown.iter().all(|shown| shown.name != flag.name)));
        clap::Command::new(name).about(about).args(flags)
    };
    let top = command("top", "Show GPUs, pods, processes and calls, live from the agent on this node", &[LISTEN])
        .arg(switch("once", "Print one plain snapshot, as it does without a terminal"))
        .after_help(
            "Keys: Tab or 1 to 4 choose a table, up and down a row, left and right the order, and r reverses it.\n\
             Enter opens a row, Esc goes back, and q quits.\n\n\
             On a cluster: kubectl -n warpwatch exec -it POD -- warpwatch top",
        );
    let explain = command("explain", "Watch for a few seconds, and say why each workload is slow", &[LISTEN])
        .arg(pod().help("Only this pod"))
        .arg(pid().long("pid").help("Only the workload of this process, by its pid on the node"))
        .arg(
            (duration().value_parser(values::watching_time))
                .help("How long to watch. It should span several steps of the workload"),
        )
        .arg(json());
    let of_node = [NODE_NAME, KUBERNETES, PROC_ROOT];
    let checked = [&[LISTEN, POD_RESOURCES_SOCKET, NVML_LIBRARY, SYS_ROOT, HOST_ROOT][..], &of_node].concat();
    let doctor =
        command("doctor", "Check what the agent needs on this node, and say how to fix what is missing", &checked)
            .arg(json())
            .after_help(
                "Run it as the agent runs: in its pod, or as root with its settings. It exits with 1 if a check fails.",
            );
    let inspect = command("inspect", "Show how one process is attributed and probed", &of_node)
        .arg(pid().required(true).help("The process, by its pid on the node"))
        .arg(json());
    let about = "Record each CUDA and NCCL call under its PyTorch operator, into a file for Perfetto";
    let trace = command("trace", about, &[&[TRACE_SPANS, TIMING, CUDA_API][..], &of_node].concat())
        .arg(pid().long("pid").help("This process, by its pid on the node"))
        .arg(pod().value_parser(values::pod).help("The processes of this pod that make calls"))
        .group(ArgGroup::new("target").args(["pid", "pod"]).required(true))
        .arg(duration().value_parser(values::tracing_time).help("How long to record. Ctrl-C ends it early"))
        .arg(
            (Arg::new("output").long("output").short('o').value_name("FILE").required(true))
                .value_parser(value_parser!(PathBuf))
                .help("Where to write Chrome trace JSON, or - for standard output"),
        )
        .after_help(
            "It needs the agent's privileges, but no running agent.\n\n\
             On a cluster: kubectl -n warpwatch exec POD -- warpwatch trace --pod ml/train-0 -o - >trace.json",
        );
    let completions = command("completions", "Print the completion script for a shell", &[])
        .arg(Arg::new("shell").value_name("SHELL").required(true).ignore_case(true).value_parser(value_parser!(Shell)))
        .after_help("For example, in ~/.bashrc: source <(warpwatch completions bash)");
    clap::Command::new(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .about("Counts CUDA calls and reads the GPUs, for each pod. With no command, runs the agent.")
        .after_help(EXAMPLES)
        .max_term_width(110)
        .args_override_self(true)
        .subcommands([top, explain, trace, doctor, inspect, completions])
        .args(FLAGS.iter().map(|flag| argument(flag)))
}

/// A switch takes the next word as its value, unless that is plainly a command or a pid.
pub fn separate_switches(mut words: Vec<OsString>) -> Vec<OsString> {
    for at in 1..words.len() {
        let is_switch = FLAGS.iter().any(|flag| flag.is_switch() && words[at - 1] == *format!("--{}", flag.name));
        let next = words[at].to_string_lossy();
        if is_switch && (next.parse::<u32>().is_ok_and(|pid| pid > 1) || definition().find_subcommand(&*next).is_some())
        {
            words[at - 1].push("=on");
        }
    }
    words
}

pub fn command(matches: &ArgMatches) -> Command {
    const SURE: &str = "clap requires it or has a default";
    match matches.subcommand() {
        None => Command::Agent,
        Some(("top", own)) => Command::Top { once: own.get_flag("once") },
        Some(("explain", own)) => Command::Explain(explain::Options {
            pod: own.get_one::<String>("pod").map(|pod| pod.trim().into()).filter(|pod: &String| !pod.is_empty()),
            pid: own.get_one("pid").copied(),
            duration: *own.get_one::<Duration>("duration").expect(SURE),
            json: own.get_flag("json"),
        }),
        Some(("trace", own)) => Command::Trace(trace::Options {
            target: (own.get_one("pid").copied().map(Target::Pid))
                .unwrap_or_else(|| Target::Pod(own.get_one::<String>("pod").expect(SURE).clone())),
            duration: *own.get_one("duration").expect(SURE),
            output: own.get_one::<PathBuf>("output").expect(SURE).clone(),
        }),
        Some(("doctor", own)) => Command::Doctor { json: own.get_flag("json") },
        Some(("inspect", own)) => {
            Command::Inspect { pid: *own.get_one("pid").expect(SURE), json: own.get_flag("json") }
        }
        Some((_, own)) => Command::Completions(*own.get_one("shell").expect(SURE)),
    }
}

pub fn settings(matches: &ArgMatches, environment: &dyn Fn(&str) -> Option<OsString>) -> Result<Settings, BadSettings> {
    let flags = |name: &str| matches.get_many::<String>(name).map(|texts| Vec::from_iter(texts.cloned()).join(","));
    Settings::read(&flags, environment)
}

fn argument(flag: &Flag) -> Arg {
    let help = format!("{} [default: {}]", flag.help, flag.default);
    let argument =
        Arg::new(flag.name).long(flag.name).value_name(flag.value).help(help).global(true).help_heading("Settings");
    match flag.value {
        _ if flag.is_switch() => argument.num_args(0..=1).default_missing_value("on"),
        "LIST" => argument.action(ArgAction::Append),
        _ => argument,
    }
}

//! The command line: its commands, and a flag for each entry in the table of settings.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use warpwatch_model::settings::BadSettings;

use crate::settings::{FLAGS, Flag, Settings};

#[derive(Debug, PartialEq, Eq)]
pub enum Command {
    Agent,
    Inspect { pid: u32, json: bool },
}

pub fn definition() -> clap::Command {
    let inspect = clap::Command::new("inspect")
        .about("Show how one process is attributed and probed")
        .arg(
            Arg::new("pid")
                .value_name("PID")
                .help("The process, by its pid on the node")
                .required(true)
                .value_parser(value_parser!(u32).range(1..)),
        )
        .arg(Arg::new("json").long("json").action(ArgAction::SetTrue).help("Print JSON"));
    clap::Command::new("warpwatch")
        .version(env!("CARGO_PKG_VERSION"))
        .about("Counts CUDA calls and reads the GPUs, for each pod. With no command, runs the agent.")
        .after_help(
            "Each flag --a-b is also read from the variable WARPWATCH_A_B.\n\
             Set OTEL_EXPORTER_OTLP_ENDPOINT to push OTLP; the other standard OTEL_* variables apply too.",
        )
        .max_term_width(110)
        .args_override_self(true)
        .subcommand(inspect)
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

pub fn parse(
    matches: &ArgMatches,
    environment: &dyn Fn(&str) -> Option<OsString>,
) -> Result<(Command, Settings), BadSettings> {
    let command = match matches.subcommand() {
        Some((_, inspect)) => {
            Command::Inspect { pid: *inspect.get_one("pid").expect("clap requires it"), json: inspect.get_flag("json") }
        }
        None => Command::Agent,
    };
    let flags = |name: &str| matches.get_one::<String>(name).cloned();
    Ok((command, Settings::read(&flags, environment)?))
}

fn argument(flag: &Flag) -> Arg {
    let help = format!("{} [default: {}]", flag.help, flag.default);
    let argument =
        Arg::new(flag.name).long(flag.name).value_name(flag.value).help(help).global(true).help_heading("Settings");
    if flag.is_switch() { argument.num_args(0..=1).default_missing_value("on") } else { argument }
}

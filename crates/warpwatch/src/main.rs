//! Parses the command line, and runs the agent or another command.
#![forbid(unsafe_code)]

mod agent;
mod cli;
mod doctor;
mod inspect;
#[cfg(test)]
mod reference;
mod settings;
mod survey;
mod trace;

use std::process::ExitCode;

use anyhow::Error;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use warpwatch_terminal::text::{print, without_control_characters};
use warpwatch_terminal::{Client, explain, top};

use crate::cli::Command;
use crate::settings::Settings;

const BAD_USAGE: u8 = 2;

fn main() -> ExitCode {
    let matches = cli::definition().get_matches_from(cli::separate_switches(std::env::args_os().collect()));
    let command = cli::command(&matches);
    // A shell's start must not depend on the agent's variables.
    let uses_variables = !matches!(command, Command::Completions(_));
    let settings = match cli::settings(&matches, &|name| std::env::var_os(name).filter(|_| uses_variables)) {
        Ok(settings) => settings,
        Err(problems) => {
            problems.0.iter().for_each(|problem| eprintln!("error: {problem}"));
            return ExitCode::from(BAD_USAGE);
        }
    };
    // The other commands say in their own output what the log would.
    if command == Command::Agent || settings.log_level == LevelFilter::DEBUG {
        start_logging(settings.log_level);
    }
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            let outcome = runtime.block_on(run(command, settings));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", without_control_characters(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command, settings: Settings) -> anyhow::Result<()> {
    let client = || Client::new(settings.listen).map_err(Error::msg);
    match command {
        Command::Agent => agent::run(settings).await,
        Command::Top { once } => top::run(&client()?, once).await.map_err(Error::msg),
        Command::Explain(options) => explain::run(&client()?, &options).await.map_err(Error::msg),
        Command::Doctor { json } => doctor::run(&settings, json).await,
        Command::Inspect { pid, json } => inspect::run(&settings, pid, json).await,
        Command::Trace(options) => trace::run(&settings, options).await,
        Command::Completions(shell) => Ok(print(cli::completions(shell))?),
    }
}

/// Only the agent's own messages: its libraries repeat what it reports, and at their finer levels show headers.
fn start_logging(level: LevelFilter) {
    let output = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(output).with(Targets::new().with_target("warpwatch", level)).init();
}

//! Runs the real agent binary, and reads it as its users do.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::process::Signal;

use crate::daemon::Daemon;
use crate::{Points, SimulatedGpu, eventually, eventually_eq, http};

pub struct AgentBuilder {
    words: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

pub struct Agent {
    daemon: Daemon,
    address: String,
}

impl AgentBuilder {
    /// On node `n1`, with a free port, and with no NVML even where the machine has one.
    pub fn new(binary: impl AsRef<OsStr>) -> Self {
        let builder = Self { words: vec![binary.as_ref().into()], variables: Vec::new() };
        builder
            .flags("--listen 127.0.0.1:0 --node-name n1")
            .env("WARPWATCH_NVML_LIBRARY", "/nonexistent/libnvidia-ml.so.1")
    }

    pub fn flags(mut self, flags: &str) -> Self {
        self.words.extend(flags.split_whitespace().map(OsString::from));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn gpu(self, gpu: &SimulatedGpu) -> Self {
        let (name, directory) = gpu.variable();
        self.env("WARPWATCH_NVML_LIBRARY", &gpu.library).env(name, directory)
    }

    /// Exports five times a second.
    pub fn otlp(self, endpoint: &str, protocol: &str) -> Self {
        self.env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_METRIC_EXPORT_INTERVAL", "200")
    }

    /// For a command that asks a running agent.
    pub fn asking(self, agent: &Agent, command: &str) -> Self {
        self.flags(&format!("--listen {} {command}", agent.address))
    }

    /// Runs it through a command that ends by executing its remaining arguments.
    pub fn under(mut self, prefix: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.splice(..0, prefix.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Returns once it is ready.
    #[track_caller]
    pub fn start(self) -> Agent {
        let daemon = Daemon::start(&mut self.command());
        let address = daemon.wait_for_log("listening on").rsplit("http://").next().unwrap_or_default().trim().into();
        let agent = Agent { daemon, address };
        eventually("the agent to be ready", || (agent.get("/readyz").0 == 200).then_some(()));
        agent
    }
}

impl Agent {
    pub fn pid(&self) -> u32 {
        self.daemon.pid()
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        self.get_as("tests", path)
    }

    /// The agent tells scrapers on one address apart by their User-Agent.
    pub fn get_as(&self, user_agent: &str, path: &str) -> (u16, String) {
        http::get(&self.address, user_agent, path).expect("the agent answers")
    }

    pub fn scrape(&self) -> Points {
        Points::from_prometheus(&self.get("/metrics").1)
    }

    /// Waits until the series of `name` that have these labels add up to `expected`, and returns that scrape.
    #[track_caller]
    pub fn wait_for(&self, name: &str, labels: &[(&str, &str)], expected: f64) -> Points {
        let mut scrape = Points::default();
        eventually_eq(Some(expected), || {
            scrape = self.scrape();
            scrape.having(labels).total(name)
        });
        scrape
    }

    /// Waits until [`Points::table`] gives `expected`, and returns that scrape.
    #[track_caller]
    pub fn wait_for_table(&self, name: &str, keys: &[&str], expected: &str) -> Points {
        let mut scrape = Points::default();
        eventually_eq(expected.to_owned(), || {
            scrape = self.scrape();
            scrape.table(name, keys)
        });
        scrape
    }

    pub fn threads(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/task", self.pid())).expect("the agent runs").count()
    }

    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.daemon.wait_for_exit()
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) -> String {
        self.daemon.wait_for_log(text)
    }

    #[track_caller]
    pub fn wait_until_probed(&self, file: &Path) {
        self.wait_for_log(&format!("functions in {file:?}"));
    }

    pub fn while_stopped(&self, work: impl FnOnce()) {
        self.daemon.signal(Signal::STOP);
        work();
        self.daemon.signal(Signal::CONT);
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.daemon.terminate()
    }
}

impl Drop for Agent {
    /// The kernel removes a killed agent's perf events one by one, which takes far longer.
    fn drop(&mut self) {
        if self.daemon.is_running() && self.log().contains("probing with PerfEvents") {
            self.daemon.signal(Signal::CONT);
            self.terminate();
        }
    }
}

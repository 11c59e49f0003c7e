//! A running `warpwatch trace`, whose window lasts until the test ends it.

use std::fs;

use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::daemon::Daemon;
use crate::{AgentBuilder, Span};

pub struct TraceCommand {
    daemon: Daemon,
    file: NamedTempFile,
}

impl AgentBuilder {
    /// Returns once the window is open. `target` is `--pid` or `--pod` with its value.
    #[track_caller]
    pub fn trace(self, target: &str) -> TraceCommand {
        let file = NamedTempFile::new().expect("a temporary file");
        let daemon = Daemon::start(self.flags(&format!("trace {target} --duration 1h -o")).command().arg(file.path()));
        daemon.wait_for_log("Recording...");
        TraceCommand { daemon, file }
    }
}

impl TraceCommand {
    /// As Ctrl-C does. Returns the spans, and what the command said in one line.
    #[track_caller]
    pub fn interrupt(self) -> (Vec<Span>, String) {
        self.daemon.signal(Signal::INT);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> (Vec<Span>, String) {
        assert!(self.daemon.wait_for_exit().success());
        let file = serde_json::from_slice(&fs::read(&self.file).expect("our own file")).expect("JSON");
        (Span::from_chrome(&file), self.daemon.log().replace('\n', " "))
    }
}

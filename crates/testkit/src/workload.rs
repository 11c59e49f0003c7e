//! A running test program, which answers each line with one line.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

pub struct Workload {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Workload {
    /// Returns once the program has said that it is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let mut workload = Self { input: child.stdin.take(), output, child };
        assert_eq!(workload.reply(), "ready", "{command:?}");
        workload
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn tell(&mut self, line: impl AsRef<[u8]>) {
        let input = self.input.as_mut().expect("it is piped");
        input.write_all(&[line.as_ref(), b"\n"].concat()).expect("the workload is alive");
    }

    #[track_caller]
    pub fn reply(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).expect("replies are text");
        assert!(
            !line.is_empty() && !line.starts_with("error"),
            "the workload failed: {line} {:?}",
            self.child.try_wait()
        );
        line.trim_end().into()
    }

    #[track_caller]
    pub fn ask(&mut self, line: impl AsRef<[u8]>) -> String {
        self.tell(line);
        self.reply()
    }

    #[track_caller]
    pub fn load(&mut self, library: &Path) {
        self.ask([b"load ", library.as_os_str().as_encoded_bytes()].concat());
    }

    /// Returns the last call's status. `call` is the function's name and its arguments.
    #[track_caller]
    pub fn call(&mut self, count: u64, call: &str) -> i32 {
        self.ask(format!("call {count} {call}")).parse().expect("a status")
    }

    /// Makes these calls, parted by ` / `, once in each such time from now on.
    #[track_caller]
    pub fn pace(&mut self, microseconds: u32, calls: &str) {
        assert_eq!(self.ask(format!("pace {microseconds} {calls}")), "pacing");
    }

    /// It stays a zombie until it is dropped.
    pub fn kill(&mut self) {
        self.child.kill().expect("it is our child");
    }

    /// Ends its input, at which it exits.
    pub fn finish(mut self) -> ExitStatus {
        self.input = None;
        self.child.wait().expect("it is our child")
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

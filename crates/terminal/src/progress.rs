//! What a command is busy with: a bar on a terminal's standard error, and elsewhere one line for each stage.

use std::io::{self, IsTerminal};

const BAR_WIDTH: usize = 40;
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct Progress {
    stage: Option<&'static str>,
}

impl Progress {
    pub fn show(&mut self, stage: &'static str, share_done: Option<f64>) {
        let is_new = self.stage.replace(stage) != Some(stage);
        if io::stderr().is_terminal() {
            eprint!("{ERASE_LINE}{stage}{}", share_done.map_or("...".into(), bar));
        } else if is_new {
            eprintln!("{stage}...");
        }
    }

    pub fn clear(&mut self) {
        if self.stage.take().is_some() && io::stderr().is_terminal() {
            eprint!("{ERASE_LINE}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}

fn bar(share: f64) -> String {
    let share = share.clamp(0.0, 1.0);
    format!(" [{:-<BAR_WIDTH$}] {:3.0}%", "#".repeat((share * BAR_WIDTH as f64) as usize), share * 100.0)
}

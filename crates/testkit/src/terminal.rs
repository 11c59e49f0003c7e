//! A real terminal of 80 by 24: a tmux server of the test's own, with a shell in it.

use std::process::Command;

use crate::build::{Workshop, run};
use crate::eventually;

pub struct Terminal(Workshop);

impl Terminal {
    /// Runs `command`, and afterwards shows its exit status and whether the terminal echoes again.
    pub fn running(command: &Command) -> Self {
        let terminal = Self(Workshop::default());
        let script = r#""$@"; echo "status $? $(stty -a | grep -o -- ' -*echo ')."; read -r _"#;
        let variables =
            command.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
        let mut tmux = terminal.tmux("-u -f /dev/null new-session -d -x 80 -y 24 sh -c");
        run(tmux.args([script, "sh", "env"]).args(variables).arg(command.get_program()).args(command.get_args()));
        terminal
    }

    /// In tmux's names, such as `Down Enter q`.
    pub fn press(&self, keys: &str) {
        run(&mut self.tmux(&format!("send-keys {keys}")));
    }

    pub fn screen(&self) -> String {
        run(&mut self.tmux("-u capture-pane -p"))
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        eventually(&format!("{text:?} on the screen"), || Some(self.screen()).filter(|screen| screen.contains(text)))
    }

    fn tmux(&self, words: &str) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.arg("-S").arg(self.0.path("socket")).args(words.split(' ')).env("LC_ALL", "C.UTF-8");
        tmux
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let screen = self.tmux("-u capture-pane -p").output().map(|output| output.stdout).unwrap_or_default();
            eprintln!("--- the screen:\n{}", String::from_utf8_lossy(&screen));
        }
        let _ = self.tmux("kill-server").status();
    }
}

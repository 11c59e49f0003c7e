//! Cgroups named as the kubelet names them, in a subtree of the v2 hierarchy that goes when the test does.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::eventually;

pub struct Cgroups(PathBuf);

#[derive(Clone)]
pub struct Container {
    pub pod_uid: String,
    pub id: String,
    directory: PathBuf,
}

impl Default for Cgroups {
    fn default() -> Self {
        let mounts = fs::read_to_string("/proc/self/mounts").expect("a proc file system");
        let mut v2 =
            mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>()).filter(|fields| fields[2] == "cgroup2");
        let root = Path::new(v2.next().expect("these tests need cgroup v2 mounted")[1]).to_owned();
        let made = tempfile::Builder::new().prefix("warpwatch-test-").tempdir_in(root);
        Self(made.expect("these tests need root, to make cgroups").keep())
    }
}

impl Cgroups {
    /// The only container of a pod with a made-up UID.
    pub fn pod(&self, number: u32) -> Container {
        self.container(&format!("{number:08x}-0000-4000-8000-000000000000"), number)
    }

    /// Even numbers are laid out as by the cgroupfs driver, odd ones as by the systemd driver.
    pub fn container(&self, pod_uid: &str, number: u32) -> Container {
        let id = format!("{number:08x}").repeat(8);
        let path = match number % 2 {
            0 => format!("kubepods/burstable/pod{pod_uid}/{id}"),
            _ => format!("kubepods.slice/kubepods-pod{}.slice/cri-containerd-{id}.scope", pod_uid.replace('-', "_")),
        };
        self.at(&path, pod_uid, &id)
    }

    pub fn at(&self, path: &str, pod_uid: &str, id: &str) -> Container {
        let directory = self.0.join(path);
        fs::create_dir_all(&directory).expect("our own subtree");
        Container { pod_uid: pod_uid.into(), id: id.into(), directory }
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        fn remove(directory: &Path) -> std::io::Result<()> {
            let mut children =
                fs::read_dir(directory)?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
            children.try_for_each(|child| remove(&child)).and_then(|()| fs::remove_dir(directory))
        }
        // A process that has just been killed takes a moment to leave.
        eventually("the test's cgroups to empty", || remove(&self.0).ok());
    }
}

impl Container {
    /// The words that, put before a command, run it in this cgroup.
    pub fn prefix(&self) -> [String; 4] {
        let procs = self.directory.join("cgroup.procs").display().to_string();
        ["sh".into(), "-c".into(), r#"echo $$ > "$0" && exec "$@""#.into(), procs]
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let [shell, arguments @ ..] = self.prefix();
        let mut command = Command::new(shell);
        // The real libcudart must find no driver, also on a machine that has one.
        command.args(arguments).arg(program).env("CUDA_VISIBLE_DEVICES", "");
        command
    }
}

//! Compiles the simulator and the test programs into a directory that goes when the test does.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub struct Workshop(TempDir);

impl Default for Workshop {
    fn default() -> Self {
        let directory = tempfile::Builder::new().prefix("warpwatch-").tempdir().expect("a temporary directory");
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).expect("our own directory");
        Self(directory)
    }
}

impl Workshop {
    /// Makes the directories above it.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().expect("it is inside the workshop")).expect("a writable directory");
        path
    }

    /// A new file with the same contents, which no probe has touched.
    pub fn copy(&self, file: &Path, name: impl AsRef<Path>) -> PathBuf {
        let copy = self.path(name);
        fs::copy(file, &copy).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        copy
    }

    /// `inputs` are further sources, libraries to link and find at run time, and options.
    pub fn compile(&self, file: &str, output: &str, inputs: &[&dyn AsRef<OsStr>]) -> PathBuf {
        let output = self.path(output);
        let mut command = compiler(file);
        command.arg("-o").arg(&output).args(inputs.iter().map(|input| input.as_ref())).args(["-ldl", "-pthread"]);
        let libraries = inputs.iter().map(|input| Path::new(input.as_ref())).filter(|path| path.is_absolute());
        command.args(libraries.filter_map(Path::parent).map(|directory| format!("-Wl,-rpath,{}", directory.display())));
        run(&mut command);
        output
    }

    pub fn library(&self, file: &str, name: &str, inputs: &[&dyn AsRef<OsStr>]) -> PathBuf {
        let soname = format!("-Wl,-soname,{name}");
        self.compile(file, name, &[&[&"-shared" as &dyn AsRef<OsStr>, &"-fPIC", &soname], inputs].concat())
    }

    pub fn caller(&self) -> PathBuf {
        self.compile("programs/caller.c", "caller", &[])
    }

    /// The simulated libcudart and libcuda.
    pub fn simulated_cuda(&self) -> [PathBuf; 2] {
        let driver = self.library("simulator/libcuda.c", "libcuda.so.1", &[]);
        [self.library("simulator/libcudart.c", "libcudart.so.12", &[&driver]), driver]
    }

    /// Makes `python` run programs/train.py on simulated libraries.
    pub fn training(&self, mut python: Command) -> Command {
        let [runtime, driver] = self.simulated_cuda();
        let libraries = [runtime, self.library("simulator/libnccl.c", "libnccl.so.2", &[&driver])];
        python.arg(source("programs/train.py")).args(libraries);
        python
    }
}

/// A file of this crate.
pub fn source(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(file)
}

/// Unoptimized, so that each function starts by pushing the frame pointer and makes no tail call, like NVIDIA's.
pub fn compiler(file: &str) -> Command {
    let mut command = Command::new(if file.ends_with(".cpp") { "c++" } else { "cc" });
    command
        .args(["-O0", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter", "-I"])
        .arg(source("simulator"))
        .arg(source(file));
    command
}

/// Returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

//! Where a trace goes. It is tried before anything is recorded, and a failed recording leaves it as it was.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub struct Output {
    /// `None` for standard output.
    file: Option<(File, PathBuf)>,
    is_new_and_empty: bool,
}

impl Output {
    pub fn prepare(path: &Path) -> anyhow::Result<Self> {
        if path == Path::new("-") {
            ensure!(!io::stdout().is_terminal(), "-o - needs a file or a pipe; with kubectl exec, leave out -t");
            return Ok(Self { file: None, is_new_and_empty: false });
        }
        let new = File::create_new(path);
        let is_new_and_empty = new.is_ok();
        let file = new.or_else(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => File::options().write(true).open(path),
            _ => Err(error),
        });
        let file = file.with_context(|| format!("cannot write {} (-o - writes to standard output)", path.display()))?;
        Ok(Self { file: Some((file, path.into())), is_new_and_empty })
    }

    pub fn name(&self) -> String {
        self.file.as_ref().map_or("standard output".into(), |(_, path)| path.display().to_string())
    }

    pub fn write(mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let Some((file, _)) = &self.file else { return write(&mut BufWriter::new(io::stdout().lock())) };
        if file.metadata()?.is_file() {
            file.set_len(0)?;
        }
        write(&mut BufWriter::new(file))?;
        self.is_new_and_empty = false;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some((_, path)) = self.file.as_ref().filter(|_| self.is_new_and_empty) {
            let _ = fs::remove_file(path);
        }
    }
}

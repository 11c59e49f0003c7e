//! Says which of a process's files hold CUDA functions and where their probes go. It attaches nothing.

use std::collections::HashSet;
use std::io;

use serde::Serialize;
use warpwatch_process::Mapping;

use crate::Options;
use crate::library::{Elf, Library, MappedFile, has_nvidias_name};

#[derive(Debug, Serialize)]
pub struct FileReport {
    pub path: String,
    /// Whether the file may carry return probes.
    pub timed: bool,
    pub functions: Vec<FunctionReport>,
    /// Why the file is listed though it has no functions.
    pub note: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FunctionReport {
    pub symbol: &'static str,
    pub function: &'static str,
    /// Bytes into the function. `None` where it gets no probe.
    pub probe_offset: Option<u64>,
    pub emulated: bool,
}

pub fn inspect(options: &Options, pid: u32) -> io::Result<Vec<FileReport>> {
    let mut mappings = options.proc.code_mappings(pid)?;
    let mut seen = HashSet::new();
    mappings.retain(|mapping| seen.insert((mapping.device, mapping.inode)));
    let reports = mappings.iter().filter_map(|mapping| {
        inspect_file(options, pid, mapping).unwrap_or_else(|error| {
            has_nvidias_name(&mapping.path).then(|| note(mapping, format!("it cannot be read: {error}")))
        })
    });
    Ok(reports.collect())
}

fn inspect_file(options: &Options, pid: u32, mapping: &Mapping) -> io::Result<Option<FileReport>> {
    let file = MappedFile::find(&options.proc, pid, mapping)?.open()?;
    let Some(elf) = Elf::open(&file)? else { return Ok(None) };
    let Some(library) = Library::examine(&elf, &mapping.path, options.api)? else {
        let explanation =
            "it holds GPU code but defines no CUDA function; its calls count in the library that they reach";
        return Ok(elf.has_section(".nv_fatbin")?.then(|| note(mapping, explanation.into())));
    };
    let functions = library.sites.iter().map(|site| FunctionReport {
        symbol: &site.symbol.name,
        function: site.symbol.function().name,
        probe_offset: site.probe_offset(options).map(|offset| offset - site.function_offset),
        emulated: site.emulated_at.is_some(),
    });
    let path = mapping.path.to_string_lossy().into_owned();
    Ok(Some(FileReport { path, timed: library.may_be_timed, functions: functions.collect(), note: None }))
}

fn note(mapping: &Mapping, note: String) -> FileReport {
    let path = mapping.path.to_string_lossy().into_owned();
    FileReport { path, timed: false, functions: Vec::new(), note: Some(note) }
}

//! Decides from a file's contents, not its name, whether it holds CUDA functions and where they can be probed.

mod elf;
mod open;
#[cfg(test)]
mod tests;
mod x86;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::elf::Elf;
pub use self::open::{MappedFile, Stamp};
use crate::functions::Symbol;
use crate::{Api, Options};

/// Defined by NVIDIA's runtime and by its driver, and not by the libraries that wrap them.
const NVIDIA_MARKERS: [&[u8]; 2] = [b"cudaGetExportTable", b"cudbgGetAPIVersion"];
const NVIDIA_NAMES: [&[u8]; 2] = [b"libcudart", b"libcuda.so"];

#[derive(Clone, Debug)]
pub struct Site {
    pub symbol: &'static Symbol,
    /// Where the function starts in the file.
    pub function_offset: u64,
    /// How far into the function the kernel can emulate an instruction, if anywhere.
    pub emulated_at: Option<u64>,
}

impl Site {
    /// Where in the file the probe goes, if the user's options give it one.
    pub fn probe_offset(&self, options: &Options) -> Option<u64> {
        Some(self.function_offset + self.emulated_at.or(options.allow_single_step.then_some(0))?)
    }
}

#[derive(Clone, Debug)]
pub struct Library {
    /// Launches first and the old 32-bit forms last, for when there are not links enough for all.
    pub sites: Vec<Site>,
    /// It is not NVIDIA's, and may pass calls on to the real functions.
    pub is_shim: bool,
    /// A return probe turns an exception that crosses it into an abort. NVIDIA's C entry points throw none, and a
    /// file that takes their library's name promises the same. Any other file gets no return probe.
    pub may_be_timed: bool,
}

impl Library {
    /// `None` if the file defines none of the functions.
    pub fn examine(elf: &Elf, path: &Path, api: Api) -> io::Result<Option<Self>> {
        let meaning =
            |name: &[u8]| if NVIDIA_MARKERS.contains(&name) { Some(None) } else { Symbol::named(name).map(Some) };
        let mut functions = elf.functions(meaning)?;
        let is_shim = functions.iter().all(|function| function.meaning.is_some());
        // A function is in both symbol tables, and a linker may fold two into one.
        functions.retain(|function| function.meaning.is_some());
        functions.sort_by_key(|function| function.file_offset);
        functions.dedup_by_key(|function| function.file_offset);

        let mut sites = Vec::new();
        for function in &functions {
            let Some(symbol) = function.meaning.filter(|symbol| api.includes(symbol.function().layer())) else {
                continue;
            };
            let emulated_at = x86::emulated_site(&elf.code(function)?).map(|offset| offset as u64);
            sites.push(Site { symbol, function_offset: function.file_offset, emulated_at });
        }
        sites.sort_by_key(|site| (!site.symbol.is_launch(), site.symbol.narrow, &site.symbol.name));
        let may_be_timed = !is_shim || has_nvidias_name(path);
        Ok((!sites.is_empty()).then_some(Self { sites, is_shim, may_be_timed }))
    }
}

pub fn has_nvidias_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    NVIDIA_NAMES.iter().any(|prefix| name.starts_with(prefix))
}

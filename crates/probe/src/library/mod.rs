//! Decides from a file's contents, not its name, whether it holds CUDA functions and where they can be probed.

mod arm64;
mod elf;
mod open;
mod operators;
mod site;
#[cfg(test)]
mod tests;
mod x86;

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use self::elf::Search;
pub use self::elf::{Architecture, Elf};
pub use self::open::{MappedFile, Stamp};
pub use self::operators::{Operator, operators};
pub use self::site::{Entry, Returns};
use crate::functions::Symbol;
use crate::{Layer, Selection};

const SEARCH: Search = Search { prefixes: &[b"cu", b"__cudaGet", b"nccl"], longest_name: 64, most: 2048 };
/// Defined by NVIDIA's runtime, its driver and NCCL, and not by the libraries that wrap them.
const NVIDIA_MARKERS: [&[u8]; 3] = [b"cudaGetExportTable", b"cudbgGetAPIVersion", b"ncclResetDebugInit"];
const NVIDIA_NAMES: [&[u8]; 3] = [b"libcudart", b"libcuda.so", b"libnccl.so"];

#[derive(Clone, Debug)]
pub struct Site {
    pub symbol: &'static Symbol,
    /// Where the function starts in the file.
    pub function_offset: u64,
    /// An instruction that the kernel emulates, if the function has one that will do.
    pub emulated: Option<Entry>,
    /// Its first instruction, for when it has none.
    first: Entry,
}

impl Site {
    /// Where the probe goes, if anywhere.
    pub fn entry(&self, allow_single_step: bool) -> Option<&Entry> {
        self.emulated.as_ref().or(allow_single_step.then_some(&self.first))
    }
}

#[derive(Clone, Debug)]
pub struct Library {
    /// By rank, for when there are not links enough for all.
    pub sites: Vec<Site>,
    /// It is not NVIDIA's, and may pass calls on to the real functions.
    pub is_shim: bool,
    /// A return probe turns an exception that crosses it into an abort. NVIDIA's C entry points throw none, and a
    /// file that takes their library's name promises the same. Any other file gets no return probe.
    pub may_be_timed: bool,
    /// If it is NCCL, with its version where it states one.
    pub nccl: Option<Option<String>>,
}

impl Library {
    /// `None` if the file defines none of the functions.
    pub fn examine(elf: &Elf, path: &Path, selection: Selection) -> io::Result<Option<Self>> {
        let meaning =
            |name: &[u8]| if NVIDIA_MARKERS.contains(&name) { Some(None) } else { Symbol::named(name).map(Some) };
        let mut functions = elf.functions(&SEARCH, meaning)?;
        let is_shim = functions.iter().all(|function| function.meaning.is_some());
        // A function is in both symbol tables, and a linker may fold two into one.
        functions.retain(|function| function.meaning.is_some());
        functions.sort_by_key(|function| function.file_offset);
        functions.dedup_by_key(|function| function.file_offset);

        let mut sites = Vec::new();
        for function in &functions {
            let Some(symbol) = function.meaning.filter(|symbol| selection.includes(symbol.function())) else {
                continue;
            };
            let emulated = emulated_site(elf.architecture, &elf.code(function)?, symbol.function().arguments_read());
            let first = Entry::first(match elf.architecture {
                Architecture::X86_64 => Returns::Trampoline,
                Architecture::Arm64 => Returns::Unseen,
            });
            sites.push(Site { symbol, function_offset: function.file_offset, emulated, first });
        }
        sites.sort_by_key(|site| (site.symbol.rank(), site.symbol.narrow, &site.symbol.name));
        let may_be_timed = !is_shim || has_nvidias_name(path);
        let is_nccl = may_be_timed && sites.iter().any(|site| site.symbol.function().layer() == Layer::Nccl);
        let nccl = is_nccl.then(|| elf.version_after(b"NCCL version ")).transpose()?;
        Ok((!sites.is_empty()).then_some(Self { sites, is_shim, may_be_timed, nccl }))
    }
}

fn emulated_site(architecture: Architecture, code: &[u8], arguments_read: u8) -> Option<Entry> {
    match architecture {
        Architecture::X86_64 => x86::emulated_site(code),
        Architecture::Arm64 => arm64::emulated_site(code, arguments_read),
    }
}

pub fn has_nvidias_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    NVIDIA_NAMES.iter().any(|prefix| name.starts_with(prefix))
}

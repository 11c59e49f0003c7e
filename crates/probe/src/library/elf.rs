//! Looks up functions in an ELF file that a workload controls: in bounded memory, with reads and never a mapping.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::pod::{Pod, slice_from_bytes};
use object::read::elf::FileHeader;

/// Tables above this are refused. PyTorch's are under a quarter of it.
const LARGEST_TABLE: u64 = 512 << 20;
const LONGEST_MANGLED_NAME: usize = 4096;
const LONGEST_FUNCTION: u64 = 64 << 10;
/// A multiple of a symbol's size.
const CHUNK: usize = 24 * 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    X86_64,
    Arm64,
}

impl Architecture {
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };
}

pub struct Elf<'a> {
    pub architecture: Architecture,
    file: &'a File,
    sections: Vec<SectionHeader64<LE>>,
    section_names: usize,
}

pub struct Search {
    pub prefixes: &'static [&'static [u8]],
    pub longest_name: usize,
    pub most: usize,
}

/// A function that the file defines.
pub struct Definition<T> {
    pub meaning: T,
    pub file_offset: u64,
    size: u64,
}

impl<'a> Elf<'a> {
    /// `None` for anything but an ELF file that this machine runs.
    pub fn open(file: &'a File) -> io::Result<Option<Self>> {
        Ok(Self::open_any(file)?.filter(|elf| elf.architecture == Architecture::NATIVE))
    }

    pub fn open_any(file: &'a File) -> io::Result<Option<Self>> {
        let bytes = read_up_to(file, 0, size_of::<FileHeader64<LE>>())?;
        let Ok(header) = FileHeader64::<LE>::parse(&*bytes) else { return Ok(None) };
        let architecture = match header.e_machine(LE) {
            _ if header.e_shoff(LE) == 0 => return Ok(None),
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_AARCH64 => Architecture::Arm64,
            _ => return Ok(None),
        };
        let length = usize::from(header.e_shnum(LE)) * size_of::<SectionHeader64<LE>>();
        let sections = records(&read_up_to(file, header.e_shoff(LE), length)?).to_vec();
        Ok(Some(Self { architecture, file, sections, section_names: header.e_shstrndx(LE).into() }))
    }

    /// The functions whose names fit `search` and have a `meaning`. Static linking leaves them in `.symtab` only.
    pub fn functions<T: Clone>(
        &self,
        &Search { prefixes, longest_name, most }: &Search,
        meaning: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<Vec<Definition<T>>> {
        let mut found = Vec::new();
        for (symbols, names) in self.symbol_tables() {
            let mut wanted = HashMap::new();
            // A linker may store one name as the tail of another, so a name can start anywhere.
            self.read_table(names, longest_name, |base, chunk| {
                for start in prefixes.iter().flat_map(|prefix| memchr::memmem::find_iter(chunk, prefix)) {
                    let rest = &chunk[start..chunk.len().min(start + longest_name)];
                    let known = memchr::memchr(0, rest).and_then(|end| meaning(&rest[..end]));
                    wanted.extend(known.filter(|_| wanted.len() < most).map(|known| (base + start as u64, known)));
                }
            })?;
            if wanted.is_empty() {
                continue;
            }
            self.read_table(symbols, 0, |_, chunk| {
                let defined = records::<Sym64<LE>>(chunk).iter().filter_map(|symbol| {
                    let meaning = wanted.get(&symbol.st_name.get(LE).into())?.clone();
                    Some(Definition { meaning, file_offset: self.code_offset(symbol)?, size: symbol.st_size.get(LE) })
                });
                found.extend(defined.take(most - found.len()));
            })?;
        }
        Ok(found)
    }

    /// The mangled names of the functions that start at these offsets in the file.
    pub fn function_names(&self, offsets: &HashSet<u64>) -> io::Result<HashMap<u64, Vec<u8>>> {
        let mut found = HashMap::new();
        for (symbols, names) in self.symbol_tables() {
            self.read_table(symbols, 0, |_, chunk| {
                let starts =
                    records::<Sym64<LE>>(chunk).iter().filter_map(|it| Some((self.code_offset(it)?, it.st_name)));
                found.extend(
                    starts.filter(|(at, _)| offsets.contains(at)).map(|(at, name)| (at, (names, name.get(LE)))),
                );
            })?;
        }
        found.into_iter().map(|(offset, (names, name))| Ok((offset, self.name(names, name)?))).collect()
    }

    /// The first `most` pointer-sized variables in `.bss`: each one's distance from the code at `code_offset` in the
    /// file, as they are loaded, and a key to its name.
    pub fn pointer_variables(&self, code_offset: u64, most: usize) -> io::Result<Vec<(u64, u32)>> {
        let is_code = |it: &&SectionHeader64<LE>| it.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0;
        let (code, table) = (self.sections.iter().find(is_code), self.symbol_tables().last());
        let Some((code, (symbols, _))) = code.zip(table) else { return Ok(Vec::new()) };
        let origin = code.sh_addr.get(LE).wrapping_sub(code.sh_offset.get(LE)).wrapping_add(code_offset);
        let mut found = Vec::new();
        self.read_table(symbols, 0, |_, chunk| {
            let variables = records::<Sym64<LE>>(chunk).iter().filter(|symbol| {
                let section = self.sections.get(usize::from(symbol.st_shndx.get(LE)));
                let is_zeroed = section.is_some_and(|section| section.sh_type.get(LE) == elf::SHT_NOBITS);
                is_zeroed && symbol.st_type() == elf::STT_OBJECT && symbol.st_size.get(LE) == 8
            });
            let variables =
                variables.map(|symbol| (symbol.st_value.get(LE).wrapping_sub(origin), symbol.st_name.get(LE)));
            found.extend(variables.take(most - found.len()));
        })?;
        Ok(found)
    }

    pub fn variable_name(&self, key: u32) -> io::Result<Vec<u8>> {
        self.symbol_tables().last().map_or(Ok(Vec::new()), |(_, names)| self.name(names, key))
    }

    fn name(&self, names: &SectionHeader64<LE>, offset: u32) -> io::Result<Vec<u8>> {
        let mut name =
            read_up_to(self.file, names.sh_offset.get(LE).saturating_add(offset.into()), LONGEST_MANGLED_NAME)?;
        name.truncate(memchr::memchr(0, &name).unwrap_or(name.len()));
        Ok(name)
    }

    pub fn code<T>(&self, function: &Definition<T>) -> io::Result<Vec<u8>> {
        // Hand-written assembly may state no size.
        let size = if function.size == 0 { 32 } else { function.size.min(LONGEST_FUNCTION) };
        read_up_to(self.file, function.file_offset, size as usize)
    }

    pub fn has_section(&self, name: &str) -> io::Result<bool> {
        Ok(self.section(name)?.is_some())
    }

    /// The first version number that follows `prefix` in the file's constants.
    pub fn version_after(&self, prefix: &[u8]) -> io::Result<Option<String>> {
        const LONGEST: usize = 16;
        let constants = self.section(".rodata")?.filter(|section| section.sh_size.get(LE) <= LARGEST_TABLE);
        let (Some(constants), mut found) = (constants, None) else { return Ok(None) };
        self.read_table(constants, prefix.len() + LONGEST, |_, chunk| {
            let starts = memchr::memmem::find_iter(chunk, prefix).take_while(|&start| start < CHUNK);
            let mut versions = starts.map(|start| -> String {
                let rest = chunk[start + prefix.len()..].iter().take(LONGEST);
                rest.take_while(|byte| byte.is_ascii_digit() || **byte == b'.').map(|&byte| char::from(byte)).collect()
            });
            found = found.take().or_else(|| versions.find(|version| version.contains('.')));
        })?;
        Ok(found)
    }

    fn section(&self, name: &str) -> io::Result<Option<&SectionHeader64<LE>>> {
        let Some(table) = self.sections.get(self.section_names) else { return Ok(None) };
        let names = read_up_to(self.file, table.sh_offset.get(LE), table.sh_size.get(LE).min(CHUNK as u64) as usize)?;
        Ok(self.sections.iter().find(|section| {
            let own = names.get(section.sh_name.get(LE) as usize..).unwrap_or_default();
            own.split(|&byte| byte == 0).next() == Some(name.as_bytes())
        }))
    }

    /// The first table of each kind, with its names.
    fn symbol_tables(&self) -> impl Iterator<Item = (&SectionHeader64<LE>, &SectionHeader64<LE>)> {
        [elf::SHT_DYNSYM, elf::SHT_SYMTAB].into_iter().filter_map(|kind| {
            let symbols = self.sections.iter().find(|section| section.sh_type.get(LE) == kind)?;
            Some((symbols, self.sections.get(symbols.sh_link.get(LE) as usize)?))
        })
    }

    fn code_offset(&self, symbol: &Sym64<LE>) -> Option<u64> {
        let section = self.sections.get(usize::from(symbol.st_shndx.get(LE)))?;
        let is_code = section.sh_flags.get(LE) & u64::from(elf::SHF_EXECINSTR) != 0;
        let within = symbol.st_value.get(LE).checked_sub(section.sh_addr.get(LE))?;
        if symbol.st_type() != elf::STT_FUNC || !is_code || within >= section.sh_size.get(LE) {
            return None;
        }
        section.sh_offset.get(LE).checked_add(within)
    }

    /// Visits a table in chunks, each with its position and `overlap` bytes of the next.
    fn read_table(
        &self,
        table: &SectionHeader64<LE>,
        overlap: usize,
        mut visit: impl FnMut(u64, &[u8]),
    ) -> io::Result<()> {
        let size = table.sh_size.get(LE);
        if size > LARGEST_TABLE {
            let problem = format!("it has a symbol table of {size} bytes, and the limit is {LARGEST_TABLE}");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
        }
        for base in (0..size).step_by(CHUNK) {
            let length = (size - base).min((CHUNK + overlap) as u64) as usize;
            let chunk = read_up_to(self.file, table.sh_offset.get(LE).saturating_add(base), length)?;
            visit(base, &chunk);
            if chunk.len() < length {
                break;
            }
        }
        Ok(())
    }
}

fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}

/// Fewer bytes if the file ends first.
fn read_up_to(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    if offset > i64::MAX as u64 - length as u64 {
        return Ok(Vec::new());
    }
    let (mut bytes, mut filled) = (vec![0; length], 0);
    while filled < length {
        match file.read_at(&mut bytes[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    bytes.truncate(filled);
    Ok(bytes)
}

//! Finds PyTorch's operators in libtorch_cpu, and the function that runs each node of a backward pass.

use std::io;
use std::sync::Arc;

use super::elf::Search;
use super::{Elf, Entry, emulated_site};

const OPERATORS: &str = "_ZN2at4_ops";
const ENGINE: &str = "_ZN5torch8autograd6Engine17evaluate_functionE";
/// PyTorch has some 3,100, and each is in both symbol tables.
const SEARCH: Search =
    Search { prefixes: &[OPERATORS.as_bytes(), ENGINE.as_bytes()], longest_name: 1024, most: 16_384 };
const LONGEST_NAME: usize = 128;
/// PyTorch's take a tenth of this.
const MOST_CODE_BYTES: usize = 32 << 20;
/// The engine itself, the task and the node.
const ENGINE_ARGUMENTS: u8 = 3;

#[derive(Debug)]
pub struct Operator {
    /// `None` for the engine's function, where each node has its own.
    pub name: Option<Arc<str>>,
    pub function_offset: u64,
    pub entry: Entry,
}

/// Those that have an instruction which the kernel emulates.
pub fn operators(elf: &Elf) -> io::Result<Vec<Operator>> {
    let mut functions = elf.functions(&SEARCH, name_of)?;
    functions.sort_by_key(|function| function.file_offset);
    functions.dedup_by_key(|function| function.file_offset);
    let (mut found, mut code_bytes) = (Vec::new(), 0);
    for function in functions {
        let arguments = if function.meaning.is_none() { ENGINE_ARGUMENTS } else { 0 };
        let code = elf.code(&function)?;
        code_bytes += code.len();
        if code_bytes > MOST_CODE_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, "they have more than 32 MiB of code"));
        }
        let entry = emulated_site(elf.architecture, &code, arguments);
        found.extend(entry.map(|entry| Operator {
            name: function.meaning,
            function_offset: function.file_offset,
            entry,
        }));
    }
    Ok(found)
}

/// `at::_ops::NAME::call` is `aten::NAME`.
fn name_of(symbol: &[u8]) -> Option<Option<Arc<str>>> {
    // A dot marks a piece that the compiler split off, such as `.cold`.
    let symbol = str::from_utf8(symbol).ok().filter(|symbol| !symbol.contains('.'))?;
    if symbol.starts_with(ENGINE) {
        return Some(None);
    }
    let rest = symbol.strip_prefix(OPERATORS)?;
    let (length, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let (name, rest) = rest.split_at_checked(length.parse().ok().filter(|&length| length <= LONGEST_NAME)?)?;
    rest.starts_with("4callE").then(|| Some(format!("aten::{name}").into()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_call_of_an_operator_and_the_engine_are_taken() {
        let name = |symbol: &str| name_of(symbol.as_bytes()).map(|name| name.as_deref().map(String::from));
        assert_eq!(name("_ZN2at4_ops10add_Tensor4callERKNS_6TensorE"), Some(Some("aten::add_Tensor".into())));
        assert_eq!(name(&format!("{ENGINE}RSt10shared_ptr")), Some(None));
        assert_eq!(name(&format!("{OPERATORS}129{}4callEv", "a".repeat(129))), None);
        for other in ["_ZN2at4_ops2mm10redispatchEv", "_ZN2at4_ops2mm4callEv.cold", "_ZN2at4_ops99mm4callEv"] {
            assert_eq!(name(other), None, "{other}");
        }
    }

    proptest! {
        #[test]
        fn any_symbol_gives_a_part_of_itself_or_nothing(tail in "[0-9]{0,22}[a-zé]{0,9}(4callE)?") {
            let name = name_of(format!("{OPERATORS}{tail}").as_bytes()).flatten();
            prop_assert!(name.is_none_or(|name| tail.contains(&name["aten::".len()..])));
        }
    }
}

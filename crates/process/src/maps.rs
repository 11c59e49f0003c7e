//! Parses `/proc/PID/maps` as bytes: the procfs crate gives up on the whole file at one path that is not UTF-8.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use crate::without_deleted_mark;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub executable: bool,
    pub offset: u64,
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    pub path: PathBuf,
    pub deleted: bool,
}

pub fn read(mut maps: impl BufRead, mut visit: impl FnMut(Mapping)) -> io::Result<()> {
    let mut line = Vec::new();
    while maps.read_until(b'\n', &mut line)? > 0 {
        if let Some(mapping) = parse(line.strip_suffix(b"\n").unwrap_or(&line)) {
            visit(mapping);
        }
        line.clear();
    }
    Ok(())
}

fn parse(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (range, permissions, offset, device, inode) = (text()?, text()?, text()?, text()?, text()?);
    let path = fields.next()?.trim_ascii_start();
    if !path.starts_with(b"/") {
        return None;
    }
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    let (path, deleted) = without_deleted_mark(OsStr::from_bytes(path));
    Some(Mapping {
        start: hex(start)?,
        end: hex(end)?,
        executable: permissions.contains('x'),
        offset: hex(offset)?,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: inode.parse().ok()?,
        path: unescape_newlines(path.as_bytes()).into(),
        deleted,
    })
}

/// A newline is the one character that the kernel escapes here.
fn unescape_newlines(mut path: &[u8]) -> OsString {
    let mut plain = Vec::with_capacity(path.len());
    while let Some((&byte, rest)) = path.split_first() {
        let (byte, rest) = path.strip_prefix(br"\012").map_or((byte, rest), |rest| (b'\n', rest));
        plain.push(byte);
        path = rest;
    }
    OsString::from_vec(plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn odd_lines_cost_only_themselves() {
        let maps = b"1000-2000 r-xp 00003000 fd:01 42     /opt/a b/\xff\\012.so (deleted)\n\
                     2000-3000 rw-p 00000000 00:00 0 \n\
                     3000-4000 r-xp 00000000 00:00 0      [vdso]\n\
                     nonsense\n\
                     4000-5000 rw-s 00000000 00:01 7      /SYSVx\n";
        let mut found = Vec::new();
        read(&maps[..], |mapping| found.push(mapping)).unwrap();
        assert_eq!(
            found[0],
            Mapping {
                start: 0x1000,
                end: 0x2000,
                executable: true,
                offset: 0x3000,
                device: (0xfd, 1),
                inode: 42,
                path: OsStr::from_bytes(b"/opt/a b/\xff\n.so").into(),
                deleted: true,
            }
        );
        assert_eq!((found.len(), found[1].executable), (2, false));
    }

    proptest! {
        #[test]
        fn any_path_comes_back_whole(name in prop::collection::vec(prop_oneof![1..b'\\', b']'..=255], 0..40)) {
            let escaped = name.iter().flat_map(|&byte| if byte == b'\n' { br"\012".to_vec() } else { vec![byte] });
            let line: Vec<u8> = b"1-2 r-xp 0 0:1 5    /".iter().copied().chain(escaped).collect();
            let path = parse(&line).unwrap().path;
            prop_assert_eq!(&path.as_os_str().as_bytes()[1..], name);
        }
    }
}

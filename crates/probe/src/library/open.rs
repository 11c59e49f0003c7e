//! Opens the file behind another process's mapping, without letting that process choose what else gets opened.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, StatxFlags};
use warpwatch_process::{Mapping, ProcRoot};

/// Tells one version of a file from the next. It is the same through every overlay mount of that file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    modified: (i64, u32),
    changed: (i64, u32),
}

impl Stamp {
    /// Unlinking a file or changing its mode leaves this true.
    pub fn has_same_contents(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

/// A regular file that is held but not yet open for reading.
#[derive(Debug)]
pub struct MappedFile {
    handle: OwnedFd,
    pub stamp: Stamp,
    pub mount_id: u64,
}

impl MappedFile {
    pub fn find(proc: &ProcRoot, pid: u32, mapping: &Mapping) -> io::Result<Self> {
        // This link leads to the very file, even a deleted one, but following it takes CAP_CHECKPOINT_RESTORE.
        let link = proc.entry(pid, format!("map_files/{:x}-{:x}", mapping.start, mapping.end));
        let handle = match rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Ok(handle) => handle,
            Err(error) if mapping.deleted => return Err(error.into()),
            Err(_) => find_under_root(&proc.entry(pid, "root"), &mapping.path)?,
        };
        let (stamp, mount_id) = describe(&handle)?;
        Ok(Self { handle, stamp, mount_id })
    }

    pub fn open(&self) -> io::Result<File> {
        // Without NONBLOCK, a lease on the file would hold this up for most of a minute.
        Ok(rustix::fs::open(self.path(), OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    /// A path by which the kernel reaches this file and no other.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }

    pub fn current_stamp(&self) -> io::Result<Stamp> {
        Ok(describe(&self.handle)?.0)
    }
}

/// Resolves a path as the process would: no link and no `..` leads out of its root.
pub(super) fn find_under_root(root_link: &Path, path: &Path) -> io::Result<OwnedFd> {
    let root = rustix::fs::open(root_link, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    // After a chroot, the kernel shows paths with the new root in front.
    let inside = fs::read_link(root_link).ok().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path);
    let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
    Ok(rustix::fs::openat2(root, inside, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), confined)?)
}

pub(super) fn describe(handle: impl AsFd) -> io::Result<(Stamp, u64)> {
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::MNT_ID;
    let status = rustix::fs::statx(handle, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)?;
    if FileType::from_raw_mode(status.stx_mode.into()) != FileType::RegularFile {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let stamp = Stamp {
        inode: status.stx_ino,
        size: status.stx_size,
        modified: (status.stx_mtime.tv_sec, status.stx_mtime.tv_nsec),
        changed: (status.stx_ctime.tv_sec, status.stx_ctime.tv_nsec),
    };
    Ok((stamp, status.stx_mnt_id))
}

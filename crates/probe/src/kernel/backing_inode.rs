//! Tells whether two opened files are one to the kernel's uprobes, which go by the inode beneath any overlay.
//!
//! `stat` cannot: each overlay mount of a file has a device of its own, and inode numbers alone collide.

use std::fs::File;
use std::{io, ptr};

use libbpf_rs::ProgramInput;
use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use rustix::mm::{MapFlags, ProtFlags};
use tracing::debug;
use warpwatch_process::ProcRoot;

use super::skeletons::backing_inode::{BackingInodeSkel, BackingInodeSkelBuilder};
use super::skeletons::storage;

/// Unique for as long as the file is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileId {
    KernelInode(u64),
    /// A device and an inode number. Before Linux 6.8, `/proc/PID/maps` shows those of an overlay's backing file.
    Shown((u32, u32), u64),
}

pub struct FileIdentifier(Option<BackingInodeSkel<'static>>);

impl FileIdentifier {
    /// `bpf_find_vma` came with Linux 5.17.
    pub fn new(use_find_vma: bool) -> Self {
        let load = || BackingInodeSkelBuilder::default().open(storage())?.load();
        Self(
            use_find_vma
                .then(load)
                .and_then(|loaded| loaded.inspect_err(|error| debug!("no find_vma: {error:#}")).ok()),
        )
    }

    pub fn uses_find_vma(&self) -> bool {
        self.0.is_some()
    }

    pub fn identify(&self, file: &File) -> io::Result<FileId> {
        if self.0.is_none() && rustix::fs::fstatfs(file)?.f_type != libc::OVERLAYFS_SUPER_MAGIC {
            // Unlike `maps`, this tells btrfs subvolumes apart.
            let status = rustix::fs::fstat(file)?;
            return Ok(FileId::Shown(
                (rustix::fs::major(status.st_dev), rustix::fs::minor(status.st_dev)),
                status.st_ino,
            ));
        }
        // SAFETY: the kernel picks an unused address, and the page allows no access.
        let page = unsafe { rustix::mm::mmap(ptr::null_mut(), 1, ProtFlags::empty(), MapFlags::PRIVATE, file, 0)? };
        let id = match &self.0 {
            Some(skeleton) => ask_kernel(skeleton, page as u64),
            None => ask_proc(page as u64),
        };
        // SAFETY: this is the mapping made above, and nothing refers to it.
        unsafe { rustix::mm::munmap(page, 1)? };
        id
    }
}

fn ask_kernel(skeleton: &BackingInodeSkel, address: u64) -> io::Result<FileId> {
    // The helper gives up while another of the agent's threads changes the address space.
    for _ in 0..1000 {
        let mut argument = address.to_ne_bytes();
        let input = ProgramInput { context_in: Some(&mut argument), ..Default::default() };
        if skeleton.progs.find_backing_inode.test_run(input).map_err(io::Error::other)?.return_value == 0 {
            let result = skeleton.maps.bss_data.as_deref().expect("the program has a result");
            // SAFETY: it is a live, aligned reference. The read is volatile because the kernel wrote it.
            return Ok(FileId::KernelInode(unsafe { ptr::read_volatile(&raw const result.backing_inode) }));
        }
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    Err(io::Error::other("its backing inode was not found"))
}

fn ask_proc(address: u64) -> io::Result<FileId> {
    let mut id = None;
    ProcRoot::default().visit_mappings(std::process::id(), |mapping| {
        if mapping.start == address {
            id = Some(FileId::Shown(mapping.device, mapping.inode));
        }
    })?;
    id.ok_or_else(|| io::Error::other("its backing inode was not found"))
}

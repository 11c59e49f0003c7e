//! Opens and closes the windows in which a process's calls are sent one by one, and probes its operators meanwhile.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{io, thread};

use libbpf_rs::{MapCore, MapFlags, MapHandle, RingBuffer, RingBufferBuilder, libbpf_sys as sys};
use plain::Plain;
use tracing::debug;

use super::attach::site_bits;
use super::tables::{announce_orders, records};
use super::types::{cookie, span_news, window};
use super::{Error, Programs};
use crate::library::Operator;

// SAFETY: it is integers only, with no padding.
unsafe impl Plain for span_news {}
// SAFETY: as above.
unsafe impl Plain for window {}

pub struct Windows {
    windows: MapHandle,
    versions: MapHandle,
    scopes: MapHandle,
    ring: MapHandle,
    /// `None` without uprobe_multi.
    operator_entry: Option<OwnedFd>,
}

/// Dropping this detaches them.
#[derive(Debug)]
pub struct OperatorProbes(OwnedFd);

pub struct SpanRing(Mutex<RingBuffer<'static>>);

impl Programs {
    pub fn windows(&self) -> Result<Windows, Error> {
        let (maps, program) = (&self.skeleton.maps, &self.skeleton.progs.operator_entry);
        Ok(Windows {
            windows: MapHandle::try_from(&maps.windows)?,
            versions: MapHandle::try_from(&maps.versions)?,
            scopes: MapHandle::try_from(&maps.scopes)?,
            ring: MapHandle::try_from(&maps.span_ring)?,
            operator_entry: program.autoload().then(|| program.as_fd().try_clone_to_owned()).transpose()?,
        })
    }
}

impl Windows {
    /// `id` is not zero, and not that of the process's last window.
    pub fn open(&self, pid: u32, id: u32, most_spans: u32) -> Result<(), Error> {
        let window = window { id: id.into(), room: most_spans.into(), dropped_calls: 0 };
        // SAFETY: it has no padding, so all its bytes are initialized.
        self.windows.update(&pid.to_ne_bytes(), unsafe { plain::as_bytes(&window) }, MapFlags::ANY)?;
        announce_orders(&self.versions)
    }

    /// Returns how many calls found no room.
    pub fn close(&self, pid: u32) -> Result<u64, Error> {
        let last = self.window_of(pid);
        self.windows.delete(&pid.to_ne_bytes())?;
        announce_orders(&self.versions)?;
        Ok(last.map_or(0, |window| window.dropped_calls))
    }

    pub fn has_room(&self, pid: u32) -> bool {
        self.window_of(pid).is_some_and(|window| window.room > 0)
    }

    /// Frees what was kept for each traced thread. For when no window is open.
    pub fn forget_threads(&self) {
        Vec::from_iter(self.scopes.keys()).iter().for_each(|thread| drop(self.scopes.delete(thread)));
    }

    fn window_of(&self, pid: u32) -> Option<window> {
        records(&self.windows.lookup(&pid.to_ne_bytes(), MapFlags::ANY).ok()??).next()
    }

    /// `receive` gets each record with the text that follows it.
    pub fn ring(&self, receive: impl Fn(span_news, &[u8]) + Send + 'static) -> Result<SpanRing, Error> {
        let mut builder = RingBufferBuilder::new();
        builder.add(&self.ring, move |bytes| {
            let text = bytes.get(size_of::<span_news>()..).unwrap_or_default().split(|&byte| byte == 0).next();
            records(bytes).take(1).for_each(|news| receive(news, text.unwrap_or_default()));
            0
        })?;
        Ok(SpanRing(builder.build()?.into()))
    }

    pub fn can_probe_operators(&self) -> bool {
        self.operator_entry.is_some()
    }

    /// In one process only. Each operator's number is its place in the list.
    pub fn probe_operators(&self, pid: u32, file: &Path, operators: &[Operator]) -> io::Result<OperatorProbes> {
        let program = self.operator_entry.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let probe = |(number, operator): (u16, &Operator)| {
            let node = if operator.name.is_none() { cookie::COOKIE_BACKWARD_NODE.0.into() } else { 0 };
            (operator.function_offset + operator.entry.offset, site_bits(number, &operator.entry) | node)
        };
        let (offsets, cookies): (Vec<u64>, Vec<u64>) = (0..=u16::MAX).zip(operators).map(probe).unzip();
        let path = CString::new(file.as_os_str().as_bytes())?;
        let mut options =
            sys::bpf_link_create_opts { sz: size_of::<sys::bpf_link_create_opts>() as _, ..Default::default() };
        let sites = (path.as_ptr(), offsets.as_ptr(), cookies.as_ptr(), offsets.len() as u32);
        // SAFETY: the union is all zeros, and the arrays have the stated length and outlive the call.
        let link = unsafe {
            let multi = &mut options.__bindgen_anon_1.uprobe_multi;
            (multi.path, multi.offsets, multi.cookies, multi.cnt) = sites;
            multi.pid = pid;
            sys::bpf_link_create(program.as_raw_fd(), 0, sys::BPF_TRACE_UPROBE_MULTI, &options)
        };
        if link < 0 {
            return Err(io::Error::from_raw_os_error(-link));
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(OperatorProbes(unsafe { OwnedFd::from_raw_fd(link) }))
    }
}

impl OperatorProbes {
    /// Detaching takes long enough for the ring to fill. If no thread can be had, it is done here.
    pub fn detach_in_background(self) {
        let _ = thread::Builder::new().name("detach".into()).spawn(move || {
            let began = Instant::now();
            drop(self.0);
            debug!("removed the probes from a process's operators in {:?}", began.elapsed());
        });
    }
}

impl SpanRing {
    pub fn drain(&self) -> Result<(), Error> {
        Ok(self.0.lock().unwrap_or_else(PoisonError::into_inner).consume()?)
    }
}

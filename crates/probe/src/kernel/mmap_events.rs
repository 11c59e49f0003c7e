//! Hears from the kernel whenever a process maps a file as code. No other system call pays for this.

use std::collections::{BTreeSet, HashMap};
use std::ffi::c_void;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::{self, NonNull};
use std::{io, slice};

use libbpf_rs::{MapHandle, MapType, libbpf_sys as sys};

const PAGES_PER_CPU: u64 = 8;
/// The kernel tells of dropped records only with the next one, so a ring this full is taken to have dropped some.
const NEARLY_FULL: usize = PAGES_PER_CPU as usize * 4096 - 1024;
/// Waking the reader interrupts the process that wrote the record. For each record, that slows a program's start by a tenth.
const BYTES_THAT_WAKE: u32 = PAGES_PER_CPU as u32 * 4096 / 4;

#[derive(Default)]
struct Heard {
    pids: BTreeSet<u32>,
    bytes_by_cpu: HashMap<i32, usize>,
    overflowed: bool,
}

pub struct MmapEvents {
    buffer: NonNull<sys::perf_buffer>,
    heard: NonNull<Heard>,
    _events: MapHandle,
}

impl MmapEvents {
    pub fn open() -> io::Result<Self> {
        let cpus = libbpf_rs::num_possible_cpus().map_err(io::Error::other)? as u32;
        let options = sys::bpf_map_create_opts { sz: size_of::<sys::bpf_map_create_opts>() as _, ..Default::default() };
        let events = MapHandle::create(MapType::PerfEventArray, Some("mmap_events"), 4, 4, cpus, &options);
        let events = events.map_err(io::Error::other)?;

        let mut attributes = sys::perf_event_attr {
            type_: sys::PERF_TYPE_SOFTWARE,
            size: size_of::<sys::perf_event_attr>() as u32,
            config: sys::PERF_COUNT_SW_DUMMY.into(),
            ..Default::default()
        };
        attributes.set_mmap(1);
        attributes.set_watermark(1);
        attributes.__bindgen_anon_2.wakeup_watermark = BYTES_THAT_WAKE;

        let heard = NonNull::from(Box::leak(Box::<Heard>::default()));
        // SAFETY: the map is open, and `heard` stays valid until the buffer has been freed.
        let buffer = unsafe {
            let (map, context) = (events.as_fd().as_raw_fd(), heard.as_ptr().cast());
            sys::perf_buffer__new_raw(map, PAGES_PER_CPU, &raw mut attributes, Some(on_record), context, ptr::null())
        };
        Ok(Self { buffer: NonNull::new(buffer).ok_or_else(io::Error::last_os_error)?, heard, _events: events })
    }

    /// The processes that have mapped code since the last call, or `None` if the kernel dropped some records.
    pub fn take(&mut self) -> Option<BTreeSet<u32>> {
        let heard = std::mem::take(self.drain());
        (!heard.overflowed).then_some(heard.pids)
    }

    /// Whether there is something to take. Makes no system call.
    pub fn has_news(&mut self) -> bool {
        let heard = self.drain();
        heard.overflowed || !heard.pids.is_empty()
    }

    fn drain(&mut self) -> &mut Heard {
        // SAFETY: the callback runs only within `consume`, so nothing else refers to `heard` afterwards.
        let heard = unsafe {
            sys::perf_buffer__consume(self.buffer.as_ptr());
            self.heard.as_mut()
        };
        heard.bytes_by_cpu.clear();
        heard
    }
}

/// Readable only when a ring is filling up.
impl AsFd for MmapEvents {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the buffer keeps this descriptor open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(sys::perf_buffer__epoll_fd(self.buffer.as_ptr())) }
    }
}

impl Drop for MmapEvents {
    fn drop(&mut self) {
        // SAFETY: both were allocated in `open`, and are freed only here.
        unsafe {
            sys::perf_buffer__free(self.buffer.as_ptr());
            drop(Box::from_raw(self.heard.as_ptr()));
        }
    }
}

unsafe extern "C" fn on_record(
    heard: *mut c_void,
    cpu: i32,
    header: *mut sys::perf_event_header,
) -> sys::bpf_perf_event_ret {
    // SAFETY: libbpf passes the context from `open`, and one whole record that starts with its header.
    let (heard, kind, record) = unsafe {
        (
            &mut *heard.cast::<Heard>(),
            (*header).type_,
            slice::from_raw_parts(header.cast::<u8>(), (*header).size.into()),
        )
    };
    let bytes = heard.bytes_by_cpu.entry(cpu).or_default();
    *bytes += record.len();
    heard.overflowed |= *bytes > NEARLY_FULL;
    match kind {
        sys::PERF_RECORD_MMAP => heard.pids.extend(mapper_of_a_file(record)),
        sys::PERF_RECORD_LOST => heard.overflowed = true,
        _ => {}
    }
    sys::LIBBPF_PERF_EVENT_CONT
}

/// After its header a record has the pid, the thread id, three words about the range, and the path.
fn mapper_of_a_file(record: &[u8]) -> Option<u32> {
    let pid = u32::from_ne_bytes(record.get(8..12)?.try_into().ok()?);
    let path = record.get(40..)?;
    // Just-in-time compilers map anonymous code all day.
    (pid != 0 && path.starts_with(b"/") && !path.starts_with(b"//anon")).then_some(pid)
}

//! Reads and prunes the tables that the programs fill.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::{io, ptr};

use libbpf_rs::{MapCore, MapFlags, MapHandle, RingBuffer, RingBufferBuilder, libbpf_sys as sys};
use plain::Plain;

use super::Error;
use super::types::{announcement, cell, cell_key, kernel_news, loss, object, object_key, process, thread};

// SAFETY: each of these is integers only, with no padding that is not a named field.
unsafe impl Plain for process {}
// SAFETY: as above.
unsafe impl Plain for cell_key {}
// SAFETY: as above.
unsafe impl Plain for cell {}
// SAFETY: as above.
unsafe impl Plain for object_key {}
// SAFETY: as above.
unsafe impl Plain for object {}
// SAFETY: as above.
unsafe impl Plain for thread {}
// SAFETY: as above.
unsafe impl Plain for kernel_news {}
// SAFETY: as above.
unsafe impl Plain for announcement {}

const BATCH_BYTES: usize = 32 << 10;

pub struct Tables {
    pub(super) processes: MapHandle,
    pub(super) cells: MapHandle,
    pub(super) threads: MapHandle,
    pub(super) objects: MapHandle,
    pub(super) kernel_ring: MapHandle,
    pub(super) losses: MapHandle,
    pub(super) muted: MapHandle,
    pub(super) versions: MapHandle,
    pub(super) announcements: MapHandle,
}

impl Tables {
    pub fn processes(&self, mut visit: impl FnMut(&process)) -> io::Result<()> {
        visit_all(&self.processes, |_: &u32, process| visit(process))
    }

    pub fn cells(&self, visit: impl FnMut(&cell_key, &cell)) -> io::Result<()> {
        visit_all(&self.cells, visit)
    }

    pub fn delete_cells(&self, keys: &[cell_key]) {
        delete(&self.cells, keys);
    }

    pub fn threads(&self, mut visit: impl FnMut(&thread)) -> io::Result<()> {
        visit_all(&self.threads, |_: &u32, thread| visit(thread))
    }

    pub fn delete_objects(&self, doomed: impl Fn(&object_key) -> bool) -> io::Result<()> {
        let mut keys = Vec::new();
        visit_all(&self.objects, |key, _: &object| keys.extend(doomed(key).then_some(*key)))?;
        delete(&self.objects, &keys);
        Ok(())
    }

    /// Stops or resumes the recording of one process's calls.
    pub fn set_muted(&self, (tgid, generation): (u32, u32), muted: bool) -> Result<(), Error> {
        let key = [tgid.to_ne_bytes(), generation.to_ne_bytes()].concat();
        if muted { self.muted.update(&key, &[1], MapFlags::ANY) } else { self.muted.delete(&key) }?;
        announce_orders(&self.versions)
    }

    pub fn lost(&self, kind: loss) -> Result<u64, Error> {
        let mut count = [0; 8];
        self.losses.lookup_into(&kind.0.to_ne_bytes(), &mut count, MapFlags::ANY)?;
        Ok(u64::from_ne_bytes(count))
    }

    pub fn news(&self) -> Result<NewsFeed, Error> {
        let (processes, received) = mpsc::channel();
        let kernels = processes.clone();
        let mut builder = RingBufferBuilder::new();
        builder.add(&self.announcements, move |bytes| {
            records(bytes).for_each(|it| _ = processes.send(News::Process(Box::new(it))));
            0
        })?;
        builder.add(&self.kernel_ring, move |bytes| {
            let name = bytes.get(size_of::<kernel_news>()..).unwrap_or_default().split(|&byte| byte == 0).next();
            records(bytes).take(1).for_each(|it| _ = kernels.send(News::Kernel(it, name.unwrap_or_default().into())));
            0
        })?;
        Ok(NewsFeed { rings: builder.build()?, received })
    }
}

/// Has every thread look up again whether it is muted or traced. Two of the agent's threads do this, and no number
/// may come twice.
pub(super) fn announce_orders(versions: &MapHandle) -> Result<(), Error> {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    Ok(versions.update(&[0; 4], &NEXT.fetch_add(1, Ordering::Relaxed).to_ne_bytes(), MapFlags::ANY)?)
}

pub enum News {
    Process(Box<announcement>),
    /// With the kernel's name, if this is the part that has it.
    Kernel(kernel_news, Vec<u8>),
}

pub struct NewsFeed {
    rings: RingBuffer<'static>,
    received: mpsc::Receiver<News>,
}

impl NewsFeed {
    pub fn take(&self) -> Result<impl Iterator<Item = News>, Error> {
        self.rings.consume()?;
        Ok(self.received.try_iter())
    }
}

pub(super) fn records<T: Plain + Default>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(|bytes| {
        let mut record = T::default();
        record.copy_from_bytes(bytes).expect("the chunk has the record's size");
        record
    })
}

/// libbpf-rs takes any short batch for the last one, but a hash table ends only at ENOENT.
fn visit_all<K, V>(map: &MapHandle, mut visit: impl FnMut(&K, &V)) -> io::Result<()>
where
    K: Plain + Default + Clone,
    V: Plain + Default + Clone,
{
    assert_eq!((map.key_size() as usize, map.value_size() as usize), (size_of::<K>(), size_of::<V>()));
    let batch = BATCH_BYTES / (size_of::<K>() + size_of::<V>());
    let (mut keys, mut values) = (vec![K::default(); batch], vec![V::default(); batch]);
    let (mut position, mut started) = (0u64, false);
    loop {
        let mut count = batch as u32;
        let next = (&raw mut position).cast();
        let from = if started { next } else { ptr::null_mut() };
        // SAFETY: both arrays hold `count` records of the map's own sizes, and any bytes are valid in them.
        let status = unsafe {
            let (keys, values) = (keys.as_mut_ptr().cast(), values.as_mut_ptr().cast());
            sys::bpf_map_lookup_batch(map.as_fd().as_raw_fd(), from, next, keys, values, &raw mut count, ptr::null())
        };
        if status != 0 && status != -libc::ENOENT {
            return Err(io::Error::from_raw_os_error(-status));
        }
        keys.iter().zip(&values).take(count as usize).for_each(|(key, value)| visit(key, value));
        if status != 0 {
            return Ok(());
        }
        started = true;
    }
}

fn delete<K: Plain>(map: &MapHandle, keys: &[K]) {
    for key in keys {
        // SAFETY: keys have no padding, so all their bytes are initialized.
        let bytes = unsafe { plain::as_bytes(key) };
        // It can only fail for a key that is already gone.
        let _ = map.delete(bytes);
    }
}
